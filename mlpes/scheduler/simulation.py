"""A cluster in simulation: what a way of scheduling costs, given the tasks' real times.

A job is charged on all its cores from its start to the end of its last task, or to the time limit. A task
that the limit cuts off starts afresh in a later job.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from mlpes.runtime.errors import InputError
from mlpes.scheduler.dispatch import RULES
from mlpes.scheduler.estimates import Estimates, believed, corrected, stated
from mlpes.scheduler.order import FileOrder, Order
from mlpes.scheduler.packing import assign, pack
from mlpes.scheduler.plan import Cluster, Plan, Task

SCHEDULES = ("array", "steps", "ffd", "auto")
_LARGE_OVERHEAD = 0.25  # Well-sized jobs on real timings lose a tenth or less.


@dataclass(frozen=True)
class ClusterUsage:
    """What it takes to get all tasks done.

    Attributes
    ----------
    charged, useful : float
        The core seconds that the jobs are charged, and those of them that go into finished tasks.
    time_to_solution : float
        The seconds until all is done.
    jobs : float
        The number of jobs.
    """

    charged: float
    useful: float
    time_to_solution: float
    jobs: float

    @property
    def overhead(self) -> float:
        """Charged over useful core time, less one."""
        return self.charged / self.useful - 1


def simulate(
    tasks: Sequence[Task],
    real_seconds: Sequence[float] | np.ndarray,
    cluster: Cluster,
    method: str = "auto",
    shuffles: int = 100,
    seed: int = 0,
) -> ClusterUsage:
    """Run the tasks by one of `SCHEDULES`. The packed ones see only predictions and finished runs.

    "array" sends one task to each core of a job. "steps" is one job over all allocations, whose free cores
    take the next task. Both give the mean of `shuffles` random orders, or with 0 the order given.
    """
    if method not in SCHEDULES:
        raise InputError(f"unknown schedule {method!r}; expected one of {', '.join(SCHEDULES)}")
    real = np.asarray(real_seconds, float)
    if real.shape != (len(tasks),) or not len(real) or not (np.isfinite(real) & (real > 0)).all():
        raise InputError(f"expected a positive real time for each of the {len(tasks)} tasks")
    plan = pack(tasks, cluster) if cluster.time_limit is None or method == "steps" else None
    cluster = plan.cluster if plan else cluster
    if cluster.startup + real.max() > (cluster.time_limit or math.inf):
        raise InputError(
            f"task {tasks[int(real.argmax())].name!r} takes {real.max():g} s and can never finish: "
            f"the time limit leaves {cluster.usable:g} s after start-up"
        )
    if method in RULES:
        return _packed(stated(tasks), real, cluster, method)
    if plan and method == "steps":
        cluster = _joined(cluster, cluster.allocations or len(plan.bins))
    generator = np.random.default_rng(seed)
    orders = (generator.permutation(real) for _ in range(shuffles)) if shuffles else [real]
    return _mean([(_job_array if method == "array" else _job_steps)(times, cluster) for times in orders])


def forecast(plan: Plan, draws: int = 5, seed: int = 0) -> ClusterUsage:
    """Simulate a plan to its end, with real times drawn from its predictions.

    Parameters
    ----------
    plan : Plan
        As `pack` returns it.
    draws : int, default 5
        The number of simulations that are averaged.
    seed : int, default 0
        The seed of the drawn times.

    Returns
    -------
    ClusterUsage
        The mean over the simulations.

    Raises
    ------
    InputError
        If the plan has no task left to run.
    """
    estimates = believed(plan, [plan.tasks[index] for indices in plan.bins for index in indices])
    if not len(estimates):
        raise InputError("the plan has no task left to run")
    generator = np.random.default_rng(seed)
    times = (drawn_times(estimates, plan.cluster, generator) for _ in range(draws))
    return _mean([_packed(estimates, real, plan.cluster, plan.method) for real in times])


def better_size(plan: Plan, outcome: ClusterUsage, seed: int = 0) -> tuple[Cluster, ClusterUsage] | None:
    """Smaller jobs and their forecast, if the plan's `outcome` has a large overhead that they would halve.

    Cores idle where a job has more of them than its memory or its tasks can keep busy. The size is halved
    until the overhead is small, since the largest such job leaves the least waiting in the queue.
    """
    if outcome.overhead <= _LARGE_OVERHEAD:
        return None
    slots, tried = plan.cluster.slots, []
    while slots:
        cluster = replace(plan.cluster, cores=slots * plan.cluster.threads)
        if cluster.cores < plan.cluster.cores:
            tried.append((cluster, forecast(replace(plan, cluster=cluster), 1, seed)))
            if tried[-1][1].overhead <= _LARGE_OVERHEAD / 2:
                break
        slots //= 2
    best = min(tried, key=lambda pair: pair[1].overhead, default=None)
    return best if best and best[1].overhead <= outcome.overhead / 2 else None


def drawn_times(estimates: Estimates, cluster: Cluster, generator: np.random.Generator) -> np.ndarray:
    """Times that the tasks might take, kept within the time limit."""
    times = estimates.exceeded(generator.uniform(1e-3, 1, len(estimates)))
    return times.clip(1e-6, cluster.usable * (1 - 1e-9))


def _joined(cluster: Cluster, nodes: int) -> Cluster:
    """One job over several nodes. No task spans two, so each node brings only its own slots."""
    return replace(cluster, cores=cluster.cores * nodes, memory=1, node_memory=cluster.slots * nodes)


def _mean(outcomes: list[ClusterUsage]) -> ClusterUsage:
    return ClusterUsage(*np.mean([astuple(outcome) for outcome in outcomes], axis=0).tolist())


def _run_job(rule: Order, real: list[float], cluster: Cluster) -> tuple[float, list[int], dict[int, float]]:
    """The job's length, the tasks that finished, and how long each killed one ran."""
    limit = cluster.time_limit or math.inf
    running: list[tuple[float, int, float]] = []
    finished: list[int] = []
    now = cluster.startup
    while True:
        while len(running) < cluster.slots and (task := rule.take(now)) is not None:
            heapq.heappush(running, (now + real[task], task, now))
        if not running:
            return now, finished, {}
        if running[0][0] > limit:
            return limit, finished, {task: limit - start for _, task, start in running}
        now, task, _ = heapq.heappop(running)
        rule.finish(task, real[task])
        finished.append(task)


def _job_array(real: np.ndarray, cluster: Cluster) -> ClusterUsage:
    lengths = np.maximum.reduceat(real, np.arange(0, len(real), cluster.slots)) + cluster.startup
    slots = [0.0] * min(cluster.allocations or len(lengths), len(lengths))
    for length in lengths.tolist():
        heapq.heapreplace(slots, slots[0] + cluster.queue + length)
    return ClusterUsage(lengths.sum() * cluster.cores, real.sum() * cluster.threads, max(slots), len(lengths))


def _job_steps(real: np.ndarray, cluster: Cluster) -> ClusterUsage:
    rule, times, lengths = FileOrder(len(real)), real.tolist(), []
    while rule.waiting:
        length, _, killed = _run_job(rule, times, cluster)
        rule.waiting.extendleft(sorted(killed, reverse=True))
        lengths.append(length)
    total = sum(lengths)
    return ClusterUsage(
        total * cluster.cores,
        real.sum() * cluster.threads,
        total + len(lengths) * cluster.queue,
        len(lengths),
    )


def _packed(estimates: Estimates, real: np.ndarray, cluster: Cluster, method: str) -> ClusterUsage:
    """Rounds of jobs as the runner submits them: what one round leaves is packed again for the next."""
    estimates = replace(estimates, at_least=estimates.at_least.copy())
    done = np.zeros(len(real), bool)
    charged, clock, jobs = 0.0, 0.0, 0
    while not done.all():
        waiting, past = np.flatnonzero(~done), np.flatnonzero(done)
        current = estimates[waiting]
        if method == "auto":
            current = corrected(current, estimates[past], real[past])
        lengths = []
        for places in assign(current, cluster, method)[0]:
            tasks = waiting[places]
            rule = RULES[method](current[places], cluster)
            length, finished, killed = _run_job(rule, real[tasks].tolist(), cluster)
            done[tasks[finished]] = True
            cut = tasks[list(killed)]
            estimates.at_least[cut] = np.maximum(estimates.at_least[cut], list(killed.values()))
            lengths.append(length)
        charged += sum(lengths) * cluster.cores
        clock += cluster.queue + max(lengths)
        jobs += len(lengths)
    return ClusterUsage(charged, float(real.sum()) * cluster.threads, float(clock), jobs)
