"""The runner: it keeps worker processes busy with tasks, on a laptop or inside one job of a cluster."""

import selectors
import time
from collections import deque
from collections.abc import Sequence

from mlpes.runtime.errors import MlpesError
from mlpes.runtime.progress import Advance
from mlpes.scheduler.order import Order
from mlpes.scheduler.plan import Task
from mlpes.scheduler.records import task_key
from mlpes.scheduler.worker import Pool, Worker


class Runner:
    """Runs `tasks` on `slots` workers from `pool`. `began` is the monotonic start of the job."""

    def __init__(self, pool: Pool, tasks: Sequence[Task], slots: int, began: float):
        self.ran: set[str] = set()
        self._pool, self._work, self._tasks, self._slots, self._began = pool, pool.work, tasks, slots, began
        self._running: dict[Worker, tuple[int, float]] = {}
        self._again: deque[int] = deque()  # Held by another process, or interrupted once.
        self._stopped: dict[str, float] = {}  # How long the interrupted tasks had run, by key.
        self._failures, self._succeeded = 0, False

    def run(self, order: Order, advance: Advance = lambda: None) -> None:
        """Work until `order` offers nothing more and nothing is running."""
        self._work.records.folder.mkdir(parents=True, exist_ok=True)
        with selectors.DefaultSelector() as selector:
            try:
                while self._start_tasks(order, selector):
                    for ready, _ in selector.select():
                        selector.unregister(ready.data)
                        if self._collect(ready.data, order):
                            advance()
            finally:
                for worker in self._running:
                    worker.stop()

    def cut_short(self) -> dict[str, float]:
        """How long each task, by key, had been running when the runner was stopped."""
        now = time.monotonic()
        running = [(self._tasks[index], now - start) for index, start in self._running.values()]
        return {task_key(task.name, task.command): seconds for task, seconds in running} | self._stopped

    def _start_tasks(self, order: Order, selector: selectors.BaseSelector) -> bool:
        while len(self._running) < self._slots:
            index = order.take(time.monotonic() - self._began)
            wait = index is None  # With nothing else to do, wait for whoever holds the task.
            if index is None:
                if not self._again:
                    break
                index = self._again.popleft()
            worker = self._pool.take()
            self._running[worker] = index, time.monotonic()
            worker.send([self._tasks[index].name, self._tasks[index].command, wait])
            selector.register(worker, selectors.EVENT_READ, worker)
        return bool(self._running)

    def _collect(self, worker: Worker, order: Order) -> bool:
        """Take one reply, and say whether its task is settled."""
        outcome, detail = worker.receive()
        index, start = self._running.pop(worker)
        if outcome == "died":
            worker.stop()
        else:
            self._pool.give_back(worker)
        if outcome == "error":
            raise MlpesError(detail)
        task, seconds = self._tasks[index], time.monotonic() - start
        key = task_key(task.name, task.command)
        if outcome in ("died", "interrupted"):
            if key in self._stopped:
                outcome, detail = "failed", f"{detail} (on both of two tries)"
                self._record_failure(task, detail, seconds)
            self._stopped.setdefault(key, seconds)
        if outcome in ("busy", "died", "interrupted"):
            self._again.append(index)
            return False
        order.finish(index, detail if outcome == "done" else None)
        if outcome != "found":
            self.ran.add(task.name)
        self._succeeded |= outcome == "done"
        if outcome == "failed":
            self._count_failure(detail)
        return True

    def _record_failure(self, task: Task, reason: str, seconds: float) -> None:
        records, key = self._work.records, task_key(task.name, task.command)
        with records.claim(key, wait=True):
            if records.read(key) is None:
                times = {"seconds": seconds, "cpu_seconds": seconds}
                records.write(key, {"name": task.name, "command": task.command, "failure": reason, **times})

    def _count_failure(self, reason: str) -> None:
        self._failures += 1
        if self._succeeded or self._failures != self._work.give_up_after:
            return
        if all("failure" in record for record in self._work.records.read_many().values()):
            raise MlpesError(
                f"stopped after {self._failures} failures without one success; the last: {reason}. "
                "Mend the set-up and add retryFailed, or run again to go on with the other tasks"
            )
