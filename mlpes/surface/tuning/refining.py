"""Refining the common scale, the ridges, their growth and the kernel's order by held-out error."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from mlpes.krr.cholesky import SingularKernel
from mlpes.krr.layer import fit_layer
from mlpes.krr.points import Points
from mlpes.krr.search import pattern_search
from mlpes.krr.validation import groups_among
from mlpes.runtime.progress import Advance
from mlpes.runtime.threads import blas_for
from mlpes.surface.tuning.problem import LIKELIHOOD_ROWS, Hyperparameters, Problem

_ORDERS = (2, 3, 5, 8)  # of the Matern kernel; Hessians need at least 2
_LEAST_LOG_RIDGE = -32.0
_BANDS, _FEWEST_IN_BAND = 4, 5
# Rows, and the bands' share of the score. In a small set the whole error is that of one or two end points.
_BAND_SHARES = (50, 200), (0.9, 0.25)
_CAUTION, _WIDTHS = 8.0, (1.0, 6.0, 6.0, 8.0, 2.0)  # points; and a plausible change in each entry of a place

Place = tuple[float, ...]  # changes in the log scale, both log ridges, the growth and the place in _ORDERS


def refined(
    start: Hyperparameters, problem: Problem, rows: np.ndarray, advance: Advance, thorough: bool
) -> Hyperparameters:
    """The best hyperparameters near `start` for these points; if `thorough`, every order is tried."""
    points = problem.examples[rows].points(start.descriptor)
    if len(points) < 5:
        return start

    caution = _CAUTION * max(1 / points.rows - 1 / LIKELIHOOD_ROWS, 0.0)

    def limited(place: Place) -> Place:
        scale, ridge, slope_ridge, growth, order = place
        return (
            scale,
            max(start.log_ridge + ridge, _LEAST_LOG_RIDGE),
            max(start.log_slope_ridge + slope_ridge, _LEAST_LOG_RIDGE),
            max(start.growth + growth, 0.0),
            _ORDERS[int(np.clip(_ORDERS.index(start.order) + order, 0, len(_ORDERS) - 1))],
        )

    def unpack(values: Place) -> Hyperparameters:
        scale, ridge, slope_ridge, growth, order = values
        scales = start.scales * math.exp(scale)
        return Hyperparameters(
            start.valence, start.lengths, start.shapes, scales, int(order), ridge, slope_ridge, growth
        )

    @cache
    def score(values: Place) -> float:
        advance()
        return held_out_score(unpack(values), problem, rows, points)

    def loss(place: Place) -> float:
        # Few points can be fitted by the choice itself, so there a move from the likeliest must earn its
        # place.
        moved = sum((step / width) ** 2 for step, width in zip(place, _WIDTHS))
        return score(limited(place)) * math.exp(min(caution * moved, 50))

    place: Place = (0.0,) * 5
    while not math.isfinite(loss(place)) and place[0] < 5:
        place = (place[0] + 0.5, place[1] + 2, place[2] + 2, 0, 0)
    guesses, moves = _guesses_and_moves(start, problem, thorough)
    return unpack(limited(pattern_search(loss, min([place, *guesses], key=loss), moves, [1.0])))


def _guesses_and_moves(
    start: Hyperparameters, problem: Problem, thorough: bool
) -> tuple[list[Place], list[Place]]:
    guesses: list[Place] = []
    moves: list[Place] = [(0.3, 0, 0, 0, 0)]
    if problem.options.ridge is None:
        moves.append((0, -2.5, -2.5, 0, 0))
        if problem.heights.any():
            moves.append((0, 1, 1, -4, 0))
        if thorough and problem.options.learn == "both":
            moves.append((0, 0, 2.5, 0, 0))
        if start.growth:
            # What passed for noise at high energy in a subset is often detail that more points resolve.
            guesses.append((0, 2.5, 2.5, -start.growth, 0))
    if thorough:
        # Rougher kernels want to be wider, so a plain step in the order would always look worse.
        guesses += [(0.5 * step, 1.5 * min(step, 0), 1.5 * min(step, 0), 0, step) for step in (-2, -1, 1)]
    return guesses, [*moves, (0.4, 0, 0, 0, 1)]


def held_out_score(
    chosen: Hyperparameters, problem: Problem, rows: np.ndarray, points: Points | None = None
) -> float:
    """A geometric mean of held-out errors, raised where predictions would carry too much rounding.

    `points` are the examples at `rows` in the chosen descriptor, if those are at hand.
    """
    points = problem.examples[rows].points(chosen.descriptor) if points is None else points
    try:
        with blas_for(points.rows):
            fit = fit_layer(
                problem.estimator(chosen), replace(points, noise=problem.noise(chosen.growth)[rows])
            )
            left_out = fit.leave_out(groups_among(problem.groups, rows))
    except SingularKernel:
        return math.inf
    judged = rows[left_out.points]
    weights = problem.judged[judged] / problem.noise(0.0)[judged]
    weights = weights if weights.any() else np.ones(len(judged))
    squares = (weights * left_out.errors**2 + 1e-300)[weights > 0]
    # The whole set's error is all rim, so each band of energy also counts by itself.
    by_height = squares[np.argsort(problem.heights[judged][weights > 0])]
    bands = np.array_split(by_height, int(np.clip(len(squares) // _FEWEST_IN_BAND, 1, _BANDS)))
    of_bands = np.mean([np.log(band.mean()) for band in bands])
    share = np.interp(points.rows, *_BAND_SHARES)
    sizes = [(1 - share) * np.log(squares.mean()) + share * of_bands]
    if len(left_out.slope_errors):
        of_slopes = np.log(
            np.mean(weights[problem.examples.sloped[judged], None] * left_out.slope_errors**2) + 1e-300
        )
        sizes = [of_slopes] if problem.values_ignored else [*sizes, of_slopes]
    excess = fit.system.rounding(fit.coefficients) / problem.tolerable_rounding
    return math.exp(0.5 * np.mean(sizes)) * max(1.0, excess)
