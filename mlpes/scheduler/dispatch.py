"""Which task a free core takes next. Real runs and the simulator share these rules."""

import math

import numpy as np

from mlpes.scheduler.estimates import Estimates, believed
from mlpes.scheduler.plan import Cluster, Plan
from mlpes.scheduler.sorted_tasks import SortedTasks

_WORTH_TRYING = 2 / 3
_PRIOR_RUNS = 20  # short runs finish first, so the first few say little about the node


class LongestFirst:
    """The paper's rule: take the longest task predicted to fit, and release the core when none is.

    A core's first task is the longest of all, as no later start could give it more time.
    """

    def __init__(self, estimates: Estimates, cluster: Cluster):
        self._waiting = SortedTasks(self.sizes(estimates))
        self._limit = cluster.time_limit or math.inf
        self._slots = cluster.slots
        self._first_tasks: set[int | None] = set()

    @staticmethod
    def sizes(estimates: Estimates) -> np.ndarray:
        """The time that must be left for each task to start."""
        return np.maximum(estimates.median, estimates.at_least)

    def take(self, elapsed: float) -> int | None:
        """The task to start `elapsed` seconds into the job, or None if the core should stay free."""
        if not self._waiting or elapsed >= self._limit:
            return None
        if len(self._first_tasks) < self._slots or self._limit == math.inf:
            task = self._waiting.largest()
            self._first_tasks.add(task)
        else:
            task = self._choose(elapsed)
        if task is not None:
            self._waiting.remove(task)
        return task

    def finish(self, task: int, seconds: float | None) -> None:
        """Note that a task has ended: after `seconds`, or with None if it failed or needed no run."""
        if seconds is None:
            self._first_tasks.discard(task)

    def _choose(self, elapsed: float) -> int | None:
        return self._waiting.largest(self._limit - elapsed)


class Cautious(LongestFirst):
    """The default: take the longest task that is safe to fit, else the shortest if it probably does.

    Where the job's finished runs show a slow node, the time left counts for less.
    """

    def __init__(self, estimates: Estimates, cluster: Cluster):
        super().__init__(estimates, cluster)
        self._median: list[float] = estimates.exceeded(0.5).tolist()
        self._probable: list[float] = estimates.exceeded(1 - _WORTH_TRYING).tolist()
        self._runs = _PRIOR_RUNS
        self._log_slowness = 0.0

    @staticmethod
    def sizes(estimates: Estimates) -> np.ndarray:
        return estimates.safe

    def finish(self, task: int, seconds: float | None) -> None:
        super().finish(task, seconds)
        if seconds:
            self._runs += 1
            self._log_slowness += (math.log(seconds / self._median[task]) - self._log_slowness) / self._runs

    def _choose(self, elapsed: float) -> int | None:
        left = (self._limit - elapsed) / math.exp(max(self._log_slowness, 0))
        task = self._waiting.largest(left)
        if task is None and self._probable[self._waiting.smallest()] <= left:
            return self._waiting.smallest()
        return task


RULES = {"auto": Cautious, "ffd": LongestFirst}


class Dispatcher:
    """Hands out the tasks of one bin of a plan, as indices into `plan.tasks`."""

    def __init__(self, plan: Plan, bin_number: int):
        self._indices = plan.bins[bin_number]
        self._places = {index: place for place, index in enumerate(self._indices)}
        estimates = believed(plan, [plan.tasks[index] for index in self._indices])
        self._rule = RULES[plan.method](estimates, plan.cluster)

    def take(self, elapsed: float) -> int | None:
        """The task to start `elapsed` seconds into the job, or None if the core should stay free."""
        place = self._rule.take(elapsed)
        return None if place is None else self._indices[place]

    def finish(self, index: int, seconds: float | None) -> None:
        """Note that a task has ended: after `seconds`, or with None if it failed or needed no run."""
        self._rule.finish(self._places[index], seconds)
