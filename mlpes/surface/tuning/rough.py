"""The automatic model before any tuning, which is good enough to tell grossly wrong labels."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from mlpes.krr.cholesky import SingularKernel
from mlpes.krr.outliers import Pursuit, most_wrong
from mlpes.molecules.dataset import Dataset
from mlpes.runtime.threads import blas_for
from mlpes.surface.options import FitOptions
from mlpes.surface.suspects import Suspect, renumbered
from mlpes.surface.theory_level import Examples
from mlpes.surface.tuning.pairing import refuse_shifted_labels, refuse_unrelated_labels
from mlpes.surface.tuning.problem import Hyperparameters, Problem
from mlpes.surface.tuning.screening import FEWEST, ROUGH_ROWS, screen

_SCAN_ROWS, _SCAN_SCALES, _SCAN_LOG_RIDGES = 400, (0.5, 1.0, 2.0), (-28.0, -20.0, -13.0, -6.0)


def rough_guess(start: Hyperparameters, problem: Problem) -> Hyperparameters:
    """The width and ridge that suit most labels, by a scan that a few wrong ones cannot sway."""
    rows = problem.subset(_SCAN_ROWS)
    rows = rows[~problem.very_high[rows]]
    if len(rows) < FEWEST or not (np.ptp(problem.examples.energies[rows]) or problem.values_ignored):
        return start
    guesses = [
        replace(start, scales=scale * start.scales, log_ridge=ridge, log_slope_ridge=ridge + 2)
        for scale, ridge in product(_SCAN_SCALES, _SCAN_LOG_RIDGES)
    ]
    return min(guesses, key=lambda guess: robust_likelihood_loss(guess, problem, rows))


def robust_likelihood_loss(chosen: Hyperparameters, problem: Problem, rows: np.ndarray) -> float:
    """The negative log likelihood of the examples at `rows`, of which a few may be given up at a price."""
    points = replace(problem.examples, noise=problem.noise(chosen.growth))[rows].points(chosen.descriptor)
    try:
        with blas_for(points.rows):
            return Pursuit(problem.estimator(chosen), points).candidates(most_wrong(len(rows)), rows[:0])[1]
    except SingularKernel:
        return np.inf


def rough_suspects(
    numbers: np.ndarray, examples: Examples, unit: str, correction: bool = False, check_shift: bool = True
) -> list[Suspect]:
    """A verdict in a fraction of the time of tuning. It misses errors near the rough model's own.

    Raises InputError if the labels do not belong to their geometries.
    """
    learn: Any = "values" if examples.gradients is None else "both" if examples.has_energies else "gradients"
    options = FitOptions(learn=learn, correction=correction, check_shift=check_shift)
    problem, symmetry = Problem.of(numbers, examples, options, unit)
    start = problem.first_guess(symmetry)
    refuse_shifted_labels(start, problem)
    screening = screen(rough_guess(start, problem), problem, ROUGH_ROWS)
    refuse_unrelated_labels(screening, problem)
    return renumbered(screening.suspects, problem.places)


def require_unshifted(data: Dataset) -> None:
    """Refuse a data set whose energies are shifted by a line against its geometries.

    Only a file's own order shows that. So before fitting samples of a file, check all of it, and give the
    fits `check_shift=False`.

    Parameters
    ----------
    data : Dataset
        In the order of its file. One that lacks some energies passes unchecked.

    Raises
    ------
    InputError
        If the labels fit the next or the previous geometry far better than their own.
    """
    if data.energies is None or not np.isfinite(data.energies).all():
        return
    examples = Examples(np.asarray(data.xyz, float), np.asarray(data.energies, float))
    problem, symmetry = Problem.of(np.asarray(data.numbers), examples, FitOptions(learn="values"), data.unit)
    refuse_shifted_labels(problem.first_guess(symmetry), problem)
