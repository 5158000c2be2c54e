"""Running a batch on this machine's cores: a laptop, or a job that the user submitted."""

import math
import os
import shutil
import time
from dataclasses import replace

from mlpes.runtime.errors import InputError, MlpesError
from mlpes.runtime.memory import MEGABYTE, usable_bytes
from mlpes.runtime.progress import Advance, progress
from mlpes.runtime.threads import thread_count
from mlpes.scheduler import queue
from mlpes.scheduler.order import FileOrder, Order
from mlpes.scheduler.plan import Cluster, Plan, Task
from mlpes.scheduler.runner import Runner
from mlpes.scheduler.work import Batch, Unfinished
from mlpes.scheduler.worker import Pool


def allocation_time_left() -> float:
    """The seconds left to the Slurm job in which this process runs; infinite outside one."""
    if "SLURM_JOB_ID" not in os.environ or not shutil.which("squeue"):
        return math.inf
    from mlpes.cost.durations import parse_duration

    query = ["squeue", "--noheader", "--jobs", os.environ["SLURM_JOB_ID"], "--format=%L"]
    # The last element of an array has the number of the whole array, which then lists every element.
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        query[3] = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    try:
        answer = queue.call(*query).strip()
    except MlpesError:  # The job's number may be left over in the environment of a shell.
        return math.inf
    return parse_duration(answer) if answer[:1].isdigit() else math.inf


class Local:
    """The engine that runs tasks on this machine: a laptop, or a node within the user's own job.

    Parameters
    ----------
    cores : int, optional
        The cores to use. The default is all, or the number given to `set_threads`.
    threads : int, default 1
        The cores that each task takes.
    time_limit : float, optional
        No task starts unless it is predicted to end within so many seconds from now, or within what is left
        of the surrounding Slurm job. One that has started is allowed to finish.
    memory : int, optional
        The MB that a task needs. No more tasks run at once than fit in memory.

    Raises
    ------
    InputError
        If `threads` is below 1 or above `cores`.
    """

    def __init__(
        self,
        cores: int | None = None,
        threads: int = 1,
        time_limit: float | None = None,
        memory: int | None = None,
    ):
        cores = max(thread_count(), threads) if cores is None else cores
        if not 1 <= threads <= cores:
            raise InputError(f"a task cannot have {threads} threads on {cores} cores")
        self.threads, self._cores, self._memory = threads, cores, memory
        self.slots = self._slots_for(memory)
        self._pool: Pool | None = None
        self._end = time.monotonic() + min(
            math.inf if time_limit is None else time_limit, allocation_time_left()
        )

    def run(self, batch: Batch) -> set[str]:
        """Finish the batch or raise `Unfinished`. Returns the names of the tasks that this call ran."""
        pending = batch.pending()
        if not pending:
            return set()
        batch = replace(batch, work=replace(batch.work, memory=self._memory or batch.work.memory))
        with progress(batch.label, len(pending)) as advance:
            if batch.ordered and self._end == math.inf:
                return self._work(batch, batch.unpredicted(pending), FileOrder(len(pending)), advance)
            ran: set[str] = set()
            while pending and time.monotonic() < self._end:
                ran |= self._one_round(batch, advance)
                before, pending = pending, batch.pending()
                if len(pending) == len(before):
                    break
        if pending:
            raise Unfinished(
                f"{len(pending)} of {len(batch.commands)} tasks did not fit in the time limit; "
                "the same command carries on with them, and a task longer than the limit needs a longer one"
            )
        return ran

    def preview(self, batch: Batch) -> list[str]:
        """Lines that say what `run` would do. Nothing is run."""
        slots = self._slots_for(self._memory or batch.work.memory)
        return [f"Would run {len(batch.pending())} tasks here, {slots} at a time."]

    def _slots_for(self, memory: int | None) -> int:
        """One task always runs, since what it is allowed may be more than it will use."""
        by_cores = self._cores // self.threads
        return max(1, min(by_cores, usable_bytes() // (memory * MEGABYTE))) if memory else by_cores

    def _one_round(self, batch: Batch, advance: Advance) -> set[str]:
        from mlpes.scheduler.dispatch import Dispatcher

        slots = self._slots_for(batch.work.memory)
        predicted = batch.plan(Cluster(slots, math.inf, 1, startup=0, queue=0))
        left = max(self._end - time.monotonic(), 1e-9)
        if predicted is None:
            pilot = batch.pilot(slots)
            return self._work(batch, pilot, FileOrder(len(pilot), left), advance)
        fitting = [index for index, task in enumerate(predicted.tasks) if task.predicted <= left]
        if not fitting:
            return set()
        cluster = Cluster(slots, left, 1, startup=0, queue=0)
        plan = Plan(predicted.tasks, [fitting], cluster, predicted.method, history=predicted.history)
        return self._work(batch, plan.tasks, Dispatcher(plan, 0), advance)

    def _work(self, batch: Batch, tasks: list[Task], order: Order, advance: Advance) -> set[str]:
        slots = self._slots_for(batch.work.memory)
        if self._pool is None or self._pool.work != batch.work:
            self._pool = Pool(batch.work, self.threads, slots)
        runner = Runner(self._pool, tasks, slots, time.monotonic())
        runner.run(order, advance)
        return runner.ran
