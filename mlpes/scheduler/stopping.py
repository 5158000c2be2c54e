"""Restartable optimisations: stopping before a step that the time limit would cut off."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlpes.runtime.errors import InputError
from mlpes.scheduler.plan import Cluster

POLICIES = ("killed", "predicted", "auto")
_MARGIN = 1.5  # single steps run well above the median of their neighbours
_RECENT_STEPS = 5


@dataclass
class StopRule:
    """Expects the next step's seconds from the predicted `first` and `later` ones and those `measured`."""

    first: float | None = None
    later: float | None = None
    measured: list[float] = field(default_factory=list)

    def expected(self) -> float:
        """The median time of the next step; 0 while nothing is known."""
        if not self.measured:
            return self.first or self.later or 0.0
        evidence = self.measured[1:][-_RECENT_STEPS:]
        if not evidence and self.later:
            evidence = [self.later, self.later * self.measured[0] / (self.first or self.measured[0])]
        return statistics.median(evidence or self.measured)

    def fits(self, time_left: float) -> bool:
        """Whether the next step should start."""
        return _MARGIN * self.expected() <= time_left


def optimise_within(
    optimiser: Any,
    seconds: float,
    fmax: float = 0.05,
    steps: int = 100_000,
    rule: StopRule | None = None,
    clock: Callable[[], float] = time.monotonic,
) -> bool:
    """Run an ASE optimiser until it converges, or until its next step may not end in time.

    The atoms stay at the last geometry evaluated. The first evaluation and one step always run, so that a
    chain of jobs advances.

    Parameters
    ----------
    optimiser : ase.optimize.optimize.Optimizer
        Such as `BFGS(atoms)`.
    seconds : float
        The time available from now.
    fmax : float, default 0.05
        The largest force on an atom at convergence, in eV/Angstrom.
    steps : int, default 100000
        The most steps.
    rule : StopRule, optional
        Holds predicted times of steps, and collects the measured ones. By default only these count.
    clock : callable, optional
        Returns the time in seconds.

    Returns
    -------
    bool
        Whether the optimisation has converged.

    Raises
    ------
    InputError
        If `seconds` is not positive.
    """
    if not seconds > 0:
        raise InputError(f"the time to optimise in must be positive, not {seconds}")
    rule = rule or StopRule()
    start = last = clock()
    for taken, converged in enumerate(optimiser.irun(fmax=fmax, steps=steps)):
        now = clock()
        rule.measured.append(now - last)
        last = now
        if converged:
            return True
        if taken and not rule.fits(seconds - (now - start)):
            break
    return False


@dataclass(frozen=True)
class TimedOptimisation:
    """The real seconds of each step, the predictions for them, and the seconds that a restart takes."""

    steps: Sequence[float]
    first: float
    later: float
    restart: float = 0.0


@dataclass(frozen=True)
class Restarts:
    """Seconds `charged` and of `useful` steps, the number of `jobs`, and how many used the long queue."""

    charged: float
    useful: float
    jobs: int
    long_jobs: int

    @property
    def waste(self) -> float:
        """Charged over useful time, less one."""
        return self.charged / self.useful - 1


def simulate_restarts(
    optimisations: Sequence[TimedOptimisation],
    cluster: Cluster,
    policy: str = "auto",
    long_limit: float = 86400.0,
) -> Restarts:
    """Run each optimisation as a chain of single-core jobs, which lose the step that the limit cuts off.

    "killed" runs until the limit, and takes a step's third try to a queue with `long_limit`. "predicted" is
    the paper's rule: stop when the predicted step does not fit. "auto" asks a `StopRule`. These two go to
    the long queue after one kill, or when a step is expected to outlast a whole job.
    """
    if policy not in POLICIES:
        raise InputError(f"unknown policy {policy!r}; expected one of {', '.join(POLICIES)}")
    if not optimisations:
        raise InputError("there are no optimisations to simulate")
    for run in optimisations:
        if max(run.steps) + run.restart + cluster.startup > max(long_limit, cluster.time_limit or math.inf):
            raise InputError(f"a step of {max(run.steps):g} s fits no job, even in the long queue")
    jobs = [job for run in optimisations for job in _chain(run, cluster, policy, long_limit)]
    useful = sum(sum(run.steps) for run in optimisations)
    return Restarts(sum(length for length, _ in jobs), useful, len(jobs), sum(long for _, long in jobs))


def _chain(
    run: TimedOptimisation, cluster: Cluster, policy: str, long_limit: float
) -> list[tuple[float, bool]]:
    """The length of each job, and whether it was in the long queue."""
    rule, short_limit = StopRule(run.first, run.later), cluster.time_limit or math.inf
    done, kills, jobs = rule.measured, 0, []
    while len(done) < len(run.steps):
        clock = cluster.startup + (run.restart if done else 0.0)
        expected = {"killed": 0.0, "predicted": run.later if done else run.first, "auto": rule.expected()}
        long = kills >= (2 if policy == "killed" else 1) or clock + expected[policy] > short_limit
        limit = max(long_limit, short_limit) if long else short_limit
        for seconds in run.steps[len(done) :]:
            if clock + seconds > limit:
                clock, kills = limit, kills + 1
                break
            clock, kills = clock + seconds, 0
            done.append(seconds)
            if not {
                "killed": True,
                "predicted": clock + run.later <= limit,
                "auto": rule.fits(limit - clock),
            }[policy]:
                break
        jobs.append((clock, long))
    return jobs
