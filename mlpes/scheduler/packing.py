"""Packing tasks into jobs by their predicted times."""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mlpes.runtime.errors import InputError
from mlpes.scheduler.dispatch import RULES
from mlpes.scheduler.estimates import Estimates, believed, stated
from mlpes.scheduler.plan import METHODS, Cluster, Plan, Task
from mlpes.scheduler.sorted_tasks import SortedTasks

_DAY = 86400.0
_USUAL_SLACK = 1.08  # the time that jobs offer over the work that they get done
_KILLED_AT_LIMIT = 0.98  # a run this close to the whole of a job would not fare better in another


def pack(tasks: Sequence[Task], cluster: Cluster | None = None, method: str = "auto") -> Plan:
    """Assign tasks to one round of jobs, by their predicted times.

    First-fit decreasing takes the tasks from the longest down, and puts each on the first core where it ends
    within the time limit.

    Parameters
    ----------
    tasks : sequence of Task
        Each with a name of its own.
    cluster : Cluster, optional
        The default is any number of jobs of one core. One without a time limit gets the recommended limit.
    method : {"auto", "ffd"}, default "auto"
        "ffd" packs by the predictions alone, as in the reference. "auto" also leaves room for their
        uncertainty, with the margins of the tasks on one core added in quadrature.

    Returns
    -------
    Plan
        Its `bins` list the indices into `tasks` of each job.

    Raises
    ------
    InputError
        If the method is unknown or a name is repeated.

    References
    ----------
    Heinen, Schwilk, von Rudorff and von Lilienfeld, Mach. Learn.: Sci. Technol. 1, 025002 (2020).
    """
    if method not in METHODS:
        raise InputError(f"unknown packing method {method!r}; expected one of {', '.join(METHODS)}")
    repeated = [name for name, count in Counter(task.name for task in tasks).items() if count > 1]
    if repeated:
        raise InputError(f"several tasks are named {repeated[0]!r}")
    cluster = cluster or Cluster()
    if cluster.time_limit is None:
        cluster = replace(cluster, time_limit=recommended_limit(stated(tasks), cluster))
    return _with_bins(Plan(list(tasks), [], cluster, method))


def replan(
    plan: Plan,
    finished: Mapping[str, float],
    killed: Mapping[str, float] | None = None,
    dropped: Collection[str] = (),
) -> Plan:
    """The next round, given the seconds that tasks took and that killed ones had run, by name."""
    killed, dropped = killed or {}, set(dropped)
    runs = [(task.predicted, task.upper, finished[task.name]) for task in plan.tasks if task.name in finished]
    left = [
        replace(task, at_least=max(task.at_least, killed[task.name])) if task.name in killed else task
        for task in plan.tasks
        if task.name not in finished and task.name not in dropped
    ]
    return _with_bins(Plan(left, [], plan.cluster, plan.method, history=[*plan.history, *runs]))


def _with_bins(plan: Plan) -> Plan:
    estimates = believed(plan, plan.tasks)
    hopeless = estimates.at_least >= _KILLED_AT_LIMIT * plan.cluster.usable
    kept = np.flatnonzero(~hopeless)
    bins, rounds = assign(estimates[kept], plan.cluster, plan.method)
    unfit = tuple(np.flatnonzero(hopeless).tolist())
    return replace(plan, bins=[kept[places].tolist() for places in bins], rounds=rounds, unfit=unfit)


def recommended_limit(estimates: Estimates, cluster: Cluster) -> float:
    """A time limit that the longest task keeps, and in which start-up and idle cores cost little.

    With a bound on the allocations it is as long as finishing in one round takes, up to a day.
    """
    if not len(estimates):
        return cluster.startup + 300.0
    longest = 1.25 * float(estimates.exceeded(0.01).max())
    typical = estimates.typical
    all_work = 1.25 * typical.sum() / (cluster.slots * (cluster.allocations or 1)) + longest
    efficient = max(100 * cluster.startup, 20 * typical.mean() if cluster.slots > 1 else 0)
    wanted = all_work if cluster.allocations else min(all_work, efficient)
    seconds = max(longest + cluster.startup, min(wanted + cluster.startup, _DAY))
    step = 60 if seconds < 900 else 900 if seconds < 4 * 3600 else 3600
    return float(step * math.ceil(seconds / step))


def assign(estimates: Estimates, cluster: Cluster, method: str) -> tuple[list[np.ndarray], int]:
    """The indices in each bin of the next round, and how many rounds the whole work should need."""
    if not len(estimates):
        return [], 0
    sizes = RULES[method].sizes(estimates)
    expected = estimates.typical if method == "auto" else sizes
    typical = np.minimum(expected, cluster.usable)
    allowed = cluster.allocations or len(sizes)
    jobs = typical.sum() / (cluster.slots * cluster.usable)
    if jobs > allowed:
        return _deal_in_turn(sizes, allowed), math.ceil(_USUAL_SLACK * jobs / allowed)

    lanes = _first_fit(expected, np.maximum(sizes - expected, 0), cluster.usable)
    count = needed = math.ceil(len(lanes) / cluster.slots)
    if cluster.allocations:
        # More jobs finish sooner, until the longest task or the start-up decides how long each takes.
        shortest_job = max(float(typical.max()), min(50 * cluster.startup, cluster.usable / 2))
        count = max(needed, int(typical.sum() / (cluster.slots * shortest_job)))
    if count == needed <= allowed and (method == "ffd" or cluster.slots == 1):
        starts = range(0, len(lanes), cluster.slots)
        return [np.concatenate(lanes[start : start + cluster.slots]) for start in starts], 1
    return _deal_evenly(typical, min(count, allowed)), math.ceil(needed / allowed)


def _first_fit(times: np.ndarray, margins: np.ndarray, usable: float) -> list[list[int]]:
    """First-fit decreasing onto single cores. The margins of the tasks on a core add in quadrature."""
    order = np.argsort(-(times + margins), kind="stable")  # so that the loop walks through memory in order
    unplaced, task_of = SortedTasks((times + margins)[order]), order.tolist()
    time_of, margin_of = times[order].tolist(), margins[order].tolist()
    lanes = []
    while unplaced:
        lane, load, variance = [], 0.0, 0.0
        task = unplaced.largest()
        while task is not None:
            unplaced.remove(task)
            lane.append(task_of[task])
            load += time_of[task]
            variance += margin_of[task] ** 2
            task = unplaced.largest(usable - load - math.sqrt(variance))
        lanes.append(lane)
    return lanes


def _deal_evenly(times: np.ndarray, count: int) -> list[np.ndarray]:
    """Longest first, each task to the bin with the least work."""
    bins: list[list[int]] = [[] for _ in range(min(count, len(times)))]
    loads = [(0.0, number) for number in range(len(bins))]
    order = np.argsort(-times, kind="stable")
    for task, seconds in zip(order.tolist(), times[order].tolist()):
        load, number = loads[0]
        heapq.heapreplace(loads, (load + seconds, number))
        bins[number].append(task)
    return [np.array(tasks) for tasks in bins]


def _deal_in_turn(sizes: np.ndarray, count: int) -> list[np.ndarray]:
    """Give every bin the same mix of long and short tasks, by dealing forwards and backwards."""
    order = np.argsort(-sizes, kind="stable")
    turn = 2 * count
    return [
        np.concatenate([order[number::turn], order[turn - 1 - number :: turn]]) for number in range(count)
    ]
