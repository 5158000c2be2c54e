"""The hyperparameters of greatest marginal likelihood, on a subset of the data."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from mlpes.krr.cholesky import SingularKernel
from mlpes.krr.likelihood import negative_log_likelihood
from mlpes.krr.points import Points, own_directions
from mlpes.runtime.progress import Advance
from mlpes.runtime.threads import blas_for
from mlpes.surface.tuning.problem import LIKELIHOOD_ROWS, Hyperparameters, Problem

_EVALUATIONS = 45
PRIOR_WIDTH = 1.5  # in the logarithm of a shape or scale; it matters only for small sets
LOG_RIDGES = (-29.0, 2.0)  # below, the derivatives drown in rounding errors
STRETCH = 5.0  # of the ridges' variables, to which the likelihood is far less sensitive
SHAPE_STEP = 1e-4


def maximise_likelihood(start: Hyperparameters, problem: Problem, advance: Advance) -> Hyperparameters:
    objective = _Objective(start, problem)
    if not objective.points(start.shapes).targets().any():
        return start
    return objective.unpack(descend(objective, objective.bounds(), advance))


def descend(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    bounds: list[tuple[float, ...]],
    advance: Advance,
) -> np.ndarray:
    """The offsets from zero at which an objective, which gives its gradient too, is least."""

    def counted(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        advance()
        return objective(offsets)

    options = {"maxfun": _EVALUATIONS, "maxcor": 30, "ftol": 0.0, "gtol": 1e-3}
    best = minimize(
        counted, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return best.x


def feature_bounds(start: Hyperparameters) -> list[tuple[float, ...]]:
    """On the offsets of the log shapes, the log scales, and one more factor on all scales."""
    shapes = [(-3.0, 1.5) if kind == "distance" else (-4.0, 4.0) for kind in start.valence.class_kinds]
    return [*shapes, *[(-6.0, 4.0)] * len(shapes), (-3.0, 4.0)]


def growth_bounds(start: Hyperparameters) -> tuple[float, float]:
    """On its stretched offset. A ridge that does not grow at the start never does."""
    return -start.growth / STRETCH, 3.0 if start.growth else 0.0


class _Objective:
    """A function of offsets from `start`.

    They are: the log shapes, the log scales, one more factor on all scales, both log ridges, their growth.
    """

    def __init__(self, start: Hyperparameters, problem: Problem):
        self.start, self.problem, self.count = start, problem, len(start.shapes)
        self.rows = problem.subset(LIKELIHOOD_ROWS, alike=True)
        self.examples = examples = problem.examples[self.rows]
        self.bases = self.slopes = None
        if problem.slopes_tune and examples.gradients is not None:
            self.bases = own_directions(start.descriptor.jacobians(examples.xyz), examples.freedom)
            self.slopes = (self.bases @ examples.gradients.reshape(len(self.rows), -1, 1))[:, :, 0]

    def unpack(self, offsets: np.ndarray) -> Hyperparameters:
        start = self.start
        ridge, slope_ridge, growth = STRETCH * offsets[-3:]
        return replace(
            start,
            shapes=start.shapes * np.exp(offsets[: self.count]),
            scales=start.scales * np.exp(offsets[self.count : -4] + offsets[-4]),
            log_ridge=start.log_ridge + ridge,
            log_slope_ridge=start.log_slope_ridge + slope_ridge,
            growth=start.growth + growth,
        )

    def bounds(self) -> list[tuple[float, ...]]:
        start, given = self.start, self.problem.options
        bounds = feature_bounds(start)
        for first, idle in (
            (start.log_ridge, self.problem.values_ignored),
            (start.log_slope_ridge, given.gradient_ridge is not None),
        ):
            free = tuple((end - first) / STRETCH for end in LOG_RIDGES)
            bounds.append((0.0, 0.0) if idle or given.ridge is not None else free)
        return [*bounds, growth_bounds(start)]

    def points(self, shapes: np.ndarray) -> Points:
        descriptor, examples = self.start.valence.descriptor(shapes, self.start.lengths), self.examples
        tangents = None if self.bases is None else self.bases @ descriptor.jacobians(examples.xyz)
        y = examples.energies - examples.energies.mean()
        return Points(descriptor.features(examples.xyz), y, tangents, self.slopes)

    def __call__(self, offsets: np.ndarray) -> tuple[float, np.ndarray]:
        chosen = self.unpack(offsets)
        estimator, noise = self.problem.estimator(chosen), self.problem.noise(chosen.growth)[self.rows]
        points = estimator.masked(replace(self.points(chosen.shapes), noise=noise))
        ridges = estimator.ridges(points)
        try:
            with blas_for(points.rows):
                value, (through,), by_ridges = negative_log_likelihood(estimator.terms, points, ridges)
        except SingularKernel:
            return 1e3, np.zeros(len(offsets))
        # A feature depends on its own shape alone, so one difference gives all their rates of change.
        up, down = (self.points(chosen.shapes * math.exp(sign * SHAPE_STEP)) for sign in (1, -1))
        by_shapes = through.along(up.x - down.x, up.known_tangents - down.known_tangents) / (2 * SHAPE_STEP)
        by_scales = through.along(points.x, points.known_tangents)
        by_growth = by_ridges @ points.per_row(self.problem.heights[self.rows])
        of_ridges = np.array([by_ridges[: len(points)].sum(), by_ridges[len(points) :].sum(), by_growth])
        per_class = [np.bincount(chosen.valence.classes, part) for part in (by_shapes, by_scales)]
        gradient = np.concatenate([*per_class, [by_scales.sum()], STRETCH * of_ridges])
        pull = np.append(offsets[:-3], np.zeros(3)) / (PRIOR_WIDTH**2 * points.rows)
        return value + 0.5 * pull @ offsets, gradient + pull
