"""Keeping very high points from spoiling the well.

Where atoms are pushed together, energies rise faster than a kernel that suits the well can follow, and a fit
through them rings everywhere. They still say that there is a wall, so they are not dropped. Each is given a
noise in proportion to its distance from the surface through the other points, as a Student-t likelihood
would.
"""

from dataclasses import replace

import numpy as np

from mlpes.krr.layer import fit_stably
from mlpes.krr.validation import groups_among
from mlpes.runtime.threads import blas_for
from mlpes.surface.tuning.problem import Hyperparameters, Problem
from mlpes.surface.tuning.screening import Screening

_SHARES = (0.0, 1e-3, 1e-2, 0.1, 1.0, 10.0)  # of that distance, which the noise's deviation may be
_AS_GOOD = 1.03  # times the least held-out error of the other points
_ROWS = 2000


def softened_noise(chosen: Hyperparameters, problem: Problem, screening: Screening) -> np.ndarray:
    """Factors on each point's ridge: for the walls, the smallest that leave the others' errors alone."""
    noise, walls = problem.noise(chosen.growth), screening.walls
    if not len(walls):
        return noise
    estimator = problem.estimator(chosen)
    whole = np.zeros(len(noise))
    whole[walls] = (screening.deviations[walls] / screening.amplitude) ** 2 / max(estimator.main_ridge, 1e-16)
    errors = [error_of_the_well(chosen, problem, noise + share**2 * whole) for share in _SHARES]
    share = next(share for share, error in zip(_SHARES, errors) if error <= _AS_GOOD * min(errors))
    return noise + share**2 * whole


def error_of_the_well(chosen: Hyperparameters, problem: Problem, noise: np.ndarray) -> float:
    """Held-out, of the other points in a fit with the walls; a geometric mean, so that the bottom counts."""
    others = problem.subset(_ROWS)
    rows = np.append(others, problem.walls[: len(others) // 3])
    points = replace(problem.examples, noise=noise)[rows].points(chosen.descriptor)
    with blas_for(points.rows):
        found = fit_stably(problem.estimator(chosen), points).leave_out(groups_among(problem.groups, rows))
    return float(np.exp(np.log(np.abs(found.errors[found.points < len(others)]) + 1e-300).mean()))
