"""Running a batch on a Slurm cluster, in rounds of job arrays whose elements are the bins of a plan."""

import logging
import math
import os
import re
import shlex
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from mlpes.cost.sizes import parse_memory
from mlpes.runtime.errors import InputError, MlpesError
from mlpes.runtime.files import atomic_write
from mlpes.runtime.progress import progress
from mlpes.scheduler import limits, queue, sbatch
from mlpes.scheduler.plan import Cluster, Plan
from mlpes.scheduler.records import locked, read_json, write_json
from mlpes.scheduler.waiting import wait_for_jobs
from mlpes.scheduler.work import Batch, Unfinished, last_lines

_FRUITLESS_ROUNDS = 2
_log = logging.getLogger("mlpes")


@dataclass(frozen=True)
class Slurm:
    """The engine that packs tasks into Slurm jobs, submits them in rounds and waits for them.

    Parameters
    ----------
    time_limit : float
        The seconds of one job.
    cores : int, default 1
        The cores of one job.
    threads : int, default 1
        The cores that each task takes.
    max_jobs : int, default 100
        The most jobs at once.
    partition, account : str, optional
        As sbatch takes them.
    setup : sequence of str, optional
        Shell lines that a job runs first, such as `module load orca`.
    options : sequence of str, optional
        Further options of sbatch, such as "--qos=short".
    startup : float, default 30
        The seconds that a job's start and `setup` take.
    memory : int, optional
        The MB that a task needs. A job then asks for the memory of the tasks that it runs at once.
    node_memory : int, optional
        The MB that a job can have, which bounds those tasks. The default is what Slurm reports.

    Raises
    ------
    InputError
        If an option is refused, or a job is too small or too short for any task.
    """

    time_limit: float
    cores: int = 1
    threads: int = 1
    max_jobs: int = 100
    partition: str | None = None
    account: str | None = None
    setup: Sequence[str] = ()
    options: Sequence[str] = ()
    startup: float = 30.0
    memory: int | None = None
    node_memory: int | None = None
    created: float = field(default_factory=time.time, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not 0 < self.time_limit < math.inf:
            raise InputError("Slurm jobs need a time limit")
        if isinstance(self.setup, str) or isinstance(self.options, str):
            raise InputError("setup and options must be lists of text")
        for option in self.options:
            sbatch.check_option(option)
        if any(re.search(r"[\n\r]", text or "") for text in (self.partition, self.account, *self.options)):
            raise InputError("a partition, account or sbatch option cannot span several lines")
        self._cluster(self.max_jobs, self.memory)

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        return self.max_jobs * self._cluster(self.max_jobs, self.memory).slots

    def run(self, batch: Batch) -> set[str]:
        """Submit rounds until the batch is finished. Jobs of an earlier call are waited for, not repeated."""
        home = Path(batch.work.home)
        started_with = pending = batch.pending()
        fruitless, pauses = 0, iter(queue.PATIENT)
        while pending:
            (home / "slurm").mkdir(exist_ok=True)
            with locked(home / "slurm" / "submit.lock"):
                queue.stop_if_cancelled(home, self.created)
                earlier = queue.active_jobs(home, queue.PATIENT)
                try:
                    folder = None if earlier else self._submit(batch)
                except queue.Unreachable:
                    # Only the queue can tell whether the jobs were accepted, and it is asked next.
                    if (pause := next(pauses, None)) is None:
                        raise
                    time.sleep(pause)
                    continue
            if earlier:
                _log.info("Waiting for the %d Slurm jobs of an earlier run.", len(earlier))
            self._wait(batch, len(pending))
            before, pending = pending, batch.pending()
            if folder and pending:
                fruitless = fruitless + 1 if len(pending) == len(before) else 0
                _check_round(folder, fruitless)
        return set(started_with)

    def preview(self, batch: Batch) -> list[str]:
        """Write the next round's job script without submitting it, and describe the round."""
        cluster = self._cluster(self.max_jobs, self.memory or batch.work.memory)
        array_limit, nodes, lines = self.max_jobs, list[limits.Node](), []
        if queue.available():
            try:
                array_limit, nodes = self._ask_limits(pauses=())
            except MlpesError as error:
                lines = [f"The cluster's limits are not checked, since {error}."]
        plan = self._next_plan(batch, self._within(cluster, array_limit, nodes))
        if not plan.bins:
            return ["There is nothing to submit."]
        folder = Path(batch.work.home, "slurm", "dry-run")
        self._write_round(batch, plan, folder)
        script = (folder / "job.sh").read_text("utf-8", "replace")
        lines.append(f"Would submit {self._describe(plan)}, by {folder / 'job.sh'}:")
        return [*lines, "", *script.splitlines()]

    def _script(self, options: Sequence[str], folder: Path) -> str:
        runner = shlex.join([sys.executable, "-P", "-m", "mlpes.scheduler.job", str(folder)])
        lines = [
            "#!/bin/bash",
            *map(sbatch.directive, options),
            "set -e",
            f"cd {shlex.quote(os.getcwd())}",
            *self.setup,
            f'exec {runner} "$SLURM_ARRAY_TASK_ID" "$SECONDS"',
        ]
        return "\n".join(lines) + "\n"

    def _options(self, home: Path, folder: Path, plan: Plan) -> list[str]:
        """All that sbatch is told about a round."""
        cluster = plan.cluster
        asks_memory = cluster.memory and not self._memory_options()
        own = {
            "job-name": queue.job_name(home),
            "array": f"0-{len(plan.bins) - 1}",
            "nodes": "1",
            "ntasks": "1",
            "cpus-per-task": str(cluster.cores),
            "mem": f"{cluster.slots * (cluster.memory or 0)}M" if asks_memory else None,
            "time": str(math.ceil(self.time_limit / 60)),
            "output": sbatch.log_pattern(folder),
            "partition": self.partition,
            "account": self.account,
            # Also where only a variable names it, since later runs find the jobs by their scripts.
            "clusters": None if queue.clusters_in("\n".join(self.options)) else ",".join(self._clusters()),
        }
        return [*(f"--{name}={value}" for name, value in own.items() if value), *self.options]

    def _clusters(self) -> list[str]:
        exported = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS", "")
        return queue.clusters_in("\n".join(self.options)) or [name for name in exported.split(",") if name]

    def _memory_options(self) -> dict[str, str]:
        names = ("--mem", "--mem-per-cpu", "--mem-per-gpu")
        return {name: value for name in names if (value := sbatch.option_value(self.options, name))}

    def _cluster(self, jobs: int, memory: int | None) -> Cluster:
        """The jobs as the settings describe them. A job of one core grows to hold a task's threads."""
        cores = self.threads if self.cores == 1 else self.cores
        sizes = [self.node_memory] if self.node_memory else []
        for name, value in self._memory_options().items():
            if name != "--mem-per-gpu" and value.rstrip("KMGTB") != "0":  # 0 asks for all of the node.
                sizes.append(parse_memory(value) * (cores if name == "--mem-per-cpu" else 1))
        return Cluster(
            cores,
            60 * math.ceil(self.time_limit / 60),
            jobs,
            self.startup,
            threads=self.threads,
            memory=memory,
            node_memory=min(sizes, default=None),
        )

    def _ask_limits(self, pauses: Sequence[float]) -> tuple[int, list[limits.Node]]:
        chosen = sbatch.option_value(self.options, "--partition", "-p") or self.partition
        partition, clusters = chosen or os.environ.get("SBATCH_PARTITION"), self._clusters()
        array_limit = limits.array_limit(clusters, pauses)
        return array_limit, limits.partition_nodes(partition, clusters) if len(clusters) < 2 else []

    @staticmethod
    def _within(cluster: Cluster, array_limit: int, nodes: list[limits.Node]) -> Cluster:
        """The jobs cut down to what the cluster has."""
        cluster = replace(cluster, allocations=min(cluster.allocations or array_limit, array_limit))
        if not nodes:
            return cluster
        node = limits.smallest_node(nodes, cluster.cores, cluster.memory or 0)
        if node.memory is None:  # Such a cluster refuses every job that asks for memory.
            return replace(cluster, cores=cluster.slots * cluster.threads, memory=None, node_memory=None)
        largest = max(other.memory or 0 for other in nodes if other.cores >= cluster.cores)
        return replace(cluster, node_memory=min(cluster.node_memory or node.memory, largest))

    def _next_plan(self, batch: Batch, cluster: Cluster) -> Plan:
        plan = batch.plan(cluster, _cut_short(batch))
        if plan is None:
            pilot = batch.pilot(cluster.slots)
            count = min(cluster.allocations or 1, math.ceil(len(pilot) / cluster.slots))
            bins = [list(range(first, len(pilot), count)) for first in range(count)]
            return Plan(pilot, bins, cluster)
        if plan.unfit and not plan.bins:
            raise Unfinished(
                f"{len(plan.unfit)} tasks, such as {plan.tasks[plan.unfit[0]].name!r}, ran for the whole "
                "time limit of a job without finishing; raise the limit and run the same command again"
            )
        return plan

    def _describe(self, plan: Plan) -> str:
        tasks, minutes, cluster = sum(map(len, plan.bins)), math.ceil(self.time_limit / 60), plan.cluster
        at_once = f", {cluster.slots} tasks at a time" if cluster.slots < cluster.cores else ""
        size = f"{cluster.cores} cores, {minutes} min each{at_once}"
        return f"{tasks} tasks in an array of {len(plan.bins)} jobs ({size})"

    def _write_round(self, batch: Batch, plan: Plan, folder: Path) -> list[str]:
        """Write what the jobs of a round read, and return their options."""
        folder.mkdir(parents=True, exist_ok=True)
        plan.save(folder / "plan.json")
        work = replace(batch.work, memory=self.memory or batch.work.memory)
        write_json(folder / "work.json", {"work": asdict(work), "threads": self.threads})
        options = self._options(Path(work.home), folder, plan)
        with atomic_write(folder / "job.sh", "wb") as stream:
            stream.write(self._script(options, folder).encode("utf-8", "surrogateescape"))
        return options

    def _submit(self, batch: Batch) -> Path | None:
        cluster = self._cluster(self.max_jobs, self.memory or batch.work.memory)
        plan = self._next_plan(batch, self._within(cluster, *self._ask_limits(queue.BRIEF)))
        if not plan.bins:
            return None
        rounds = Path(batch.work.home, "slurm")
        last = max((int(path.name[6:]) for path in rounds.glob("round-[0-9]*")), default=0)
        folder = rounds / f"round-{last + 1:04d}"
        job = queue.submit(folder, sbatch.arguments(self._write_round(batch, plan, folder)))
        _log.info(
            "Submitted %s as Slurm job %s. Stopping mlpes leaves it running.", self._describe(plan), job
        )
        return folder

    def _wait(self, batch: Batch, total: int) -> None:
        shown = len(batch.commands) - total
        with progress(batch.label, total) as advance:
            for _ in wait_for_jobs(Path(batch.work.home), self.created):
                done = len(batch.work.records.keys().intersection(batch.keys.values()))
                for _ in range(done - shown):
                    advance()
                shown = max(shown, done)


def _cut_short(batch: Batch) -> dict[str, float]:
    """The longest that each task has run in a job that was then killed."""
    longest: dict[str, float] = {}
    for path in Path(batch.work.home, "slurm").glob("round-*/*.end.json"):
        ending = read_json(path) or {}
        if ending.get("work") == batch.work.name:
            for key, seconds in ending["cut_short"].items():
                longest[key] = max(seconds, longest.get(key, 0.0))
    return {name: longest[key] for name, key in batch.keys.items() if key in longest}


def _check_round(folder: Path, fruitless: int) -> None:
    """Stop where another round would end as this one did."""
    endings = [read_json(path) or {} for path in folder.glob("*.end.json")]
    for ending in endings:
        if ending.get("error"):
            raise MlpesError(ending["error"])
    if fruitless >= _FRUITLESS_ROUNDS:
        logs = sorted(folder.glob("*.log"))
        said = last_lines(logs[0].read_text("utf-8", "replace")) if logs else ""
        raise Unfinished(
            f"{fruitless} rounds of Slurm jobs in a row finished no task; check the set-up lines and the "
            f"time limit. The logs are in {folder}" + (f", and the first ends: {said}" if said else "")
        )
