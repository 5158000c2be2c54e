"""The dipole hyperparameters of greatest marginal likelihood, on a subset of the data."""

import math
from dataclasses import replace

import numpy as np

from mlpes.krr.cholesky import SingularKernel
from mlpes.krr.components import component_likelihood
from mlpes.runtime.progress import Advance
from mlpes.runtime.threads import blas_for
from mlpes.surface.dipoles.problem import DipoleHyperparameters, DipoleProblem
from mlpes.surface.tuning.marginal_likelihood import (
    LOG_RIDGES,
    PRIOR_WIDTH,
    SHAPE_STEP,
    STRETCH,
    descend,
    feature_bounds,
    growth_bounds,
)

_LOG_COUPLINGS = (-5.0, 5.0)  # about their first guesses


def most_likely(
    start: DipoleHyperparameters, problem: DipoleProblem, rows: np.ndarray, advance: Advance
) -> DipoleHyperparameters:
    """The best for the points at `rows`, under a weak prior about `start`."""
    if not problem.along_axes(problem.dipoles[rows], rows).any():
        return start
    objective = _DipoleObjective(start, problem, rows)
    return objective.unpack(descend(objective, objective.bounds(), advance))


class _DipoleObjective:
    """A function of offsets from `start`.

    They are: the log shapes, the log scales, one more factor on all scales, the log couplings, the log ridge
    and its growth.
    """

    def __init__(self, start: DipoleHyperparameters, problem: DipoleProblem, rows: np.ndarray):
        self.start, self.problem, self.rows = start, problem, rows

    def unpack(self, offsets: np.ndarray) -> DipoleHyperparameters:
        start, count = self.start, len(self.start.shapes)
        shapes, scales, common, couplings, ridge = np.split(offsets, [count, 2 * count, 2 * count + 1, -2])
        return replace(
            start,
            shapes=start.shapes * np.exp(shapes),
            scales=start.scales * np.exp(scales + common),
            couplings=start.couplings * np.exp(couplings),
            log_ridge=start.log_ridge + STRETCH * ridge[0],
            growth=start.growth + STRETCH * ridge[1],
        )

    def bounds(self) -> list[tuple[float, ...]]:
        start = self.start
        ridge = tuple((end - start.log_ridge) / STRETCH for end in LOG_RIDGES)
        return [*feature_bounds(start), *[_LOG_COUPLINGS] * len(start.couplings), ridge, growth_bounds(start)]

    def __call__(self, offsets: np.ndarray) -> tuple[float, np.ndarray]:
        chosen, problem, rows = self.unpack(offsets), self.problem, self.rows
        points = problem.components(chosen, rows)
        try:
            with blas_for(points.rows):
                value, by_x, by_loadings, by_ridges = component_likelihood(chosen.term, points)
        except SingularKernel:
            return 1e3, np.zeros(len(offsets))
        # A feature depends on its own shape alone, so one difference gives all their rates of change.
        up, down = (
            chosen.valence.descriptor(chosen.shapes * math.exp(step), chosen.lengths).features(
                problem.xyz[rows]
            )
            for step in (SHAPE_STEP, -SHAPE_STEP)
        )
        by_shapes, by_scales = (
            np.bincount(chosen.valence.classes, (by_x * change).sum(axis=0))
            for change in ((up - down) / (2 * SHAPE_STEP), points.x)
        )
        by_couplings = _by_log_couplings(
            chosen, np.einsum("iga,igb->ab", problem.positions(rows), by_loadings)
        )
        of_ridges = STRETCH * np.array([by_ridges.sum(), by_ridges @ problem.base.heights[rows]])
        gradient = np.concatenate([by_shapes, by_scales, [by_scales.sum()], by_couplings, of_ridges])
        pull = np.append(offsets[:-2], np.zeros(2)) / (PRIOR_WIDTH**2 * points.rows)
        return value + 0.5 * pull @ offsets, gradient + pull


def _by_log_couplings(chosen: DipoleHyperparameters, by_mixing: np.ndarray) -> np.ndarray:
    """The derivatives in the log couplings, from those in their square root S.

    The likelihood depends on the Laplacian S S alone. If its derivatives there are G, then those in S are
    2 G S, and a pair's coupling has G_aa + G_bb - 2 G_ab.
    """
    atoms = len(by_mixing)
    # S lacks the total charge, on which nothing depends, and filling that in makes it regular.
    by_laplacian = 0.5 * by_mixing @ np.linalg.inv(chosen.mixing + 1 / atoms)
    a, b = np.triu_indices(atoms, 1)
    of_pairs = by_laplacian[a, a] + by_laplacian[b, b] - by_laplacian[a, b] - by_laplacian[b, a]
    return chosen.couplings * np.bincount(chosen.valence.classes[: len(a)], of_pairs)
