"""The stages of tuning a dipole surface.

The marginal likelihood of a subset decides every hyperparameter, and that model gives the verdict on every
dipole. In a larger set, held-out error then refines the few numbers whose best values change with its size.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from mlpes.krr.search import pattern_search
from mlpes.runtime.progress import Advance
from mlpes.surface.dipoles.likelihood import most_likely
from mlpes.surface.dipoles.problem import DipoleHyperparameters, DipoleProblem
from mlpes.surface.dipoles.screening import ROUGH_ROWS, wrong_dipoles
from mlpes.surface.dipoles.solving import sound_system

_MOST_TUNINGS = 3
_REFINING_ROWS = 2400
_MOVES = ((0.3, 0.0), (0.0, 2.5))  # in the log of the common scale, and in the log ridge


def tune_dipoles(problem: DipoleProblem, advance: Advance) -> tuple[DipoleHyperparameters, dict[int, float]]:
    """The hyperparameters, and the `wrong_dipoles`. The first tuning does without the problem's suspects.

    A model that has bent to wrong dipoles takes them for noise and shows only the worst, so it is tuned again
    without those. So is one of a small set that went without some right ones.
    """
    start, wrong = problem.first_guess(), {}
    for _ in range(_MOST_TUNINGS):
        rows = problem.subset(ROUGH_ROWS)
        chosen = most_likely(start, problem, rows, advance)
        if problem.base.options.check_labels:
            wrong = wrong_dipoles(chosen, problem)
        problem = problem.without(np.array(list(wrong), int))
        missed = len(problem.subset(ROUGH_ROWS)) > len(rows)
        if not (missed or np.isin(rows, list(wrong)).any()):
            break
    more = problem.subset(_REFINING_ROWS)
    return _refined(chosen, problem, more, advance) if len(more) > len(rows) else chosen, wrong


def _refined(
    start: DipoleHyperparameters, problem: DipoleProblem, rows: np.ndarray, advance: Advance
) -> DipoleHyperparameters:
    """The scale and ridge of least leave-one-out error. More points show finer detail, and finer noise."""

    def unpack(place: tuple[float, ...]) -> DipoleHyperparameters:
        return replace(start, scales=start.scales * math.exp(place[0]), log_ridge=start.log_ridge + place[1])

    @cache
    def loss(place: tuple[float, ...]) -> float:
        advance()
        if (system := sound_system(unpack(place), problem, rows)) is None:
            return math.inf
        # The mean square is all rim and the geometric mean all bulk, so both count.
        squares = (system.leave_one_out() ** 2).sum(axis=1) + 1e-300
        return float(math.sqrt(squares.mean()) * math.exp(0.5 * np.log(squares).mean())) ** 0.5

    return unpack(pattern_search(loss, (0.0, 0.0), _MOVES, [1.0]))
