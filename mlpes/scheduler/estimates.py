"""What is believed about run times: a log-logistic distribution per task, corrected by the finished runs.

The logistic's tails are heavier than a normal's, as those of real timings are, and its quantiles are closed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpes.scheduler.plan import UPPER_LEVEL, Plan, Task

_PRIOR_RUNS = 4.0  # the predictions count as this many finished runs
_MEAN_DEVIATION = 2 * math.log(2)  # of the standard logistic distribution
_UNKNOWN_SPREAD = 0.15  # an upper time of 1.56 times the median
_SPREAD_RANGE = (0.002, 0.7)
_KNOTS = 9
_WILD = 5.0  # an error beyond this many spreads counts as this many


@dataclass(frozen=True)
class Estimates:
    """The logarithm of each task's time is logistic about log(`median`), with the scale `spread`."""

    median: np.ndarray
    spread: np.ndarray
    at_least: np.ndarray

    def __len__(self) -> int:
        return len(self.median)

    def __getitem__(self, index: np.ndarray) -> Estimates:
        return Estimates(self.median[index], self.spread[index], self.at_least[index])

    def exceeded(self, chance: float | np.ndarray) -> np.ndarray:
        """The time that each task exceeds with this chance, given how long it has already run."""
        with np.errstate(divide="ignore"):
            log_odds = np.log(self.at_least / self.median) / self.spread
        log_tail = np.log(chance) - np.logaddexp(0, log_odds)
        return self.median * np.exp(self.spread * (np.log1p(-np.exp(log_tail)) - log_tail))

    @property
    def typical(self) -> np.ndarray:
        """The mean of each time, leaving out the far tail, which the time limit cuts off."""
        return self.exceeded(0.5) * np.exp(1.5 * self.spread**2)

    @property
    def safe(self) -> np.ndarray:
        """The time that each task keeps 95 times in 100."""
        return self.exceeded(1 - UPPER_LEVEL)


def stated(tasks: Sequence[Task]) -> Estimates:
    """The tasks' own predictions."""
    columns = np.array([(task.predicted, task.upper, task.at_least) for task in tasks], float).reshape(-1, 3)
    return _from_columns(*columns.T)


def believed(plan: Plan, tasks: Sequence[Task]) -> Estimates:
    """The estimates that the plan's method works with. The paper's takes its predictions as they are."""
    predicted, upper, seconds = np.array(plan.history, float).reshape(-1, 3).T
    past = _from_columns(predicted, upper, np.zeros_like(seconds))
    return corrected(stated(tasks), past, seconds) if plan.method == "auto" else stated(tasks)


def _from_columns(predicted: np.ndarray, upper: np.ndarray, at_least: np.ndarray) -> Estimates:
    spread = np.log(upper / predicted) / math.log(UPPER_LEVEL / (1 - UPPER_LEVEL))
    return Estimates(predicted, np.nan_to_num(spread, nan=_UNKNOWN_SPREAD).clip(*_SPREAD_RANGE), at_least)


def corrected(estimates: Estimates, past: Estimates, seconds: np.ndarray) -> Estimates:
    """Shift and widen the estimates as finished runs of a similar predicted length turned out to need."""
    if not len(seconds) or not len(estimates):
        return estimates
    place, past_place = np.log(estimates.median), np.log(past.median)
    error = np.log(np.maximum(seconds, 1e-6)) - past_place
    centre = np.median(error)
    trust = (len(error) - 1) / (len(error) - 1 + _PRIOR_RUNS)
    widening = 1 + trust * (np.median(np.abs(error - centre) / past.spread) / math.log(3) - 1)
    reach = _WILD * widening * past.spread
    error = error.clip(centre - reach, centre + reach)
    centre *= len(error) / (len(error) + 1)

    knots = np.quantile(place, np.linspace(0.02, 0.98, _KNOTS))
    width = 0.5 * np.std(np.concatenate([place, past_place])) + 1e-3
    near = np.exp(-0.5 * ((knots[:, None] - past_place) / width) ** 2)
    total = near.sum(axis=1) + _PRIOR_RUNS
    shift = (near @ error + _PRIOR_RUNS * centre) / total
    deviation = np.abs(error - np.interp(past_place, knots, shift)) / (_MEAN_DEVIATION * past.spread)
    widenings = (near @ deviation + _PRIOR_RUNS * widening) / total
    return Estimates(
        estimates.median * np.exp(np.interp(place, knots, shift)),
        (estimates.spread * np.interp(place, knots, widenings)).clip(*_SPREAD_RANGE),
        estimates.at_least,
    )
