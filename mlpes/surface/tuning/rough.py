"""The automatic model before any tuning, which is good enough to tell grossly wrong labels."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from mlpes.descriptors.valence import Valence
from mlpes.geometry.exchanges import find_symmetry
from mlpes.krr.cholesky import SingularKernel
from mlpes.krr.outliers import Pursuit, most_wrong
from mlpes.runtime.threads import blas_for
from mlpes.surface.options import FitOptions
from mlpes.surface.suspects import Suspect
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
    numbers: np.ndarray, examples: Examples, unit: str, correction: bool = False
) -> list[Suspect]:
    """A verdict in a fraction of the time of tuning. It misses errors near the rough model's own.

    Raises InputError if the labels do not belong to their geometries.
    """
    start, problem = _untuned(numbers, examples, unit, correction)
    refuse_shifted_labels(start, problem)
    screening = screen(rough_guess(start, problem), problem, ROUGH_ROWS)
    refuse_unrelated_labels(screening, problem)
    return screening.suspects


def require_unshifted(numbers: np.ndarray, xyz: np.ndarray, energies: np.ndarray, unit: str) -> None:
    """Refuse labels that are shifted by a line. Only a file's own order shows that, and no sample of it."""
    refuse_shifted_labels(*_untuned(numbers, Examples(xyz, energies), unit, correction=False))


def _untuned(
    numbers: np.ndarray, examples: Examples, unit: str, correction: bool
) -> tuple[Hyperparameters, Problem]:
    symmetry = find_symmetry(numbers, examples.xyz)
    learn: Any = "values" if examples.gradients is None else "both" if examples.has_energies else "gradients"
    options = FitOptions(permutations=symmetry.permutations, learn=learn, correction=correction)
    problem = Problem.of(numbers, examples, options, unit)
    return problem.first_guess(Valence.of_bonds(symmetry.bonds, symmetry.permutations)), problem
