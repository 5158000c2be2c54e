"""The search for sigma and lambda: MLatom's nested grids on request, otherwise a scan and a descent."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from mlpes.krr.cholesky import SingularKernel
from mlpes.krr.distances import DOT, MANHATTAN
from mlpes.krr.kernels import Kernel
from mlpes.krr.layer import KernelRidge
from mlpes.krr.matrices import distance_matrix
from mlpes.krr.points import Points
from mlpes.krr.settings import Axis, Grid, Settings
from mlpes.krr.term import Term
from mlpes.krr.validation import (
    Splits,
    error_size,
    held_out_errors,
    in_farthest_point_order,
    random_folds,
    shuffled_points,
)
from mlpes.runtime.errors import FitError, InputError
from mlpes.runtime.progress import progress
from mlpes.runtime.threads import blas_for

MOST_SEARCHED_ROWS = 6000
_STAGES = (250, 1200, MOST_SEARCHED_ROWS)  # rows in the subsets that the default search climbs through
_WORTHWHILE = 0.995  # a step must bring the loss below this share
_STILL_FALLING = 0.95  # and a round of moves below this one to be repeated

Place = tuple[float, float]  # log2 of the kernel's free parameter (sigma or c) and of lambda
Loss = Callable[[Place], float]


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """The estimators that the settings leave open, for features of this `width` permuted by `columns`."""

    settings: Settings
    width: int
    columns: np.ndarray | None = None
    values_ignored: bool = False

    @property
    def name(self) -> str:
        return (self.settings.kernel or "gaussian").lower()

    @property
    def kernel_is_open(self) -> bool:
        parameter = {"linear": 0.0, "polynomial": self.settings.c}.get(self.name, self.settings.sigma)
        return parameter is None

    @property
    def ridge_is_open(self) -> bool:
        return self.settings.ridge is None and not (
            self.values_ignored and self.settings.gradient_ridge is not None
        )

    def estimator(self, place: Place = (0.0, 0.0)) -> KernelRidge:
        given = self.settings
        free, ridge = 2.0 ** place[0], 2.0 ** place[1] if given.ridge is None else given.ridge
        sigma, c = (free if value is None else value for value in (given.sigma, given.c))
        kernel = Kernel(self.name, sigma, given.nn, c, given.degree, given.period, given.sigmap)
        slope_ridge = ridge if given.gradient_ridge is None else given.gradient_ridge
        term = Term.plain(kernel, self.width, self.columns)
        return KernelRidge([term], None if self.values_ignored else ridge, slope_ridge, given.prior or 0.0)


def search(
    space: SearchSpace, points: Points, near: KernelRidge | None = None
) -> tuple[KernelRidge, float | None]:
    """The best estimator and its validation loss, which is None if nothing was open.

    With `near`, only that estimator's kernel and narrower ones are scanned.
    """
    if not (space.kernel_is_open or space.ridge_is_open):
        return space.estimator(), None
    if len(points) < 3:
        raise InputError(f"searching sigma and lambda needs at least 3 points, not {len(points)}; give both")
    settings = space.settings
    with progress("Searching sigma and lambda") as advance:
        if settings.grid is not None:
            loss = _loss(space, points, choose_splits(space, points), advance)
            place = _nested_grids(space, settings.grid, loss)
        elif near is not None:
            loss = _loss(space, points, choose_splits(space, points), advance)
            place = _descend(space, loss, min(_narrower(space, near), key=loss), finest=0.5)
        else:
            place, loss = _climb(space, points, advance)
    if not math.isfinite(loss(place)):
        raise FitError(
            "the kernel matrix is singular wherever the search looked; raise lambda or lower sigma"
        )
    return space.estimator(place), loss(place)


def choose_splits(space: SearchSpace, points: Points) -> Splits | None:
    """The user's validation. By default leave-one-out (None), or the end of a farthest-point list.

    Such a list begins with isolated points, whose errors say nothing about the points left unchosen.
    """
    validation, count = space.settings.validation, len(points)
    if isinstance(validation, int):
        return random_folds(points, validation, space.settings.seed)
    if validation is None and in_farthest_point_order(space.estimator().terms[0].first_view(points.x[:500])):
        return [(np.arange(count * 4 // 5), np.arange(count * 4 // 5, count))]
    return None if isinstance(validation, str) else validation


def _narrower(space: SearchSpace, estimator: KernelRidge) -> list[Place]:
    kernel = estimator.terms[0].kernel
    free = math.log2(abs(kernel.c if space.name == "polynomial" else kernel.sigma) or 1.0)
    frees = [free, free - 1.5, free - 3] if space.kernel_is_open else [0.0]
    ridge = math.log2(estimator.slope_ridge or 1.0)
    return list(product(frees, [ridge, 0.5 * ridge, 0.0] if space.ridge_is_open else [0.0]))


def _loss(space: SearchSpace, points: Points, splits: Splits | None, advance: Callable[[], None]) -> Loss:
    @cache
    def loss(place: Place) -> float:
        advance()
        if max(map(abs, place)) > 90:
            return math.inf
        try:
            with blas_for(points.rows):
                values, slopes = held_out_errors(space.estimator(place), points, splits)
        except SingularKernel:
            return math.inf
        of_values = error_size(values, space.settings.loss)
        if not len(slopes):
            return of_values
        of_slopes = error_size(slopes, space.settings.loss)
        # MLatom's grid judges by the gradients alone.
        return of_slopes if space.values_ignored or space.settings.grid else math.sqrt(of_values * of_slopes)

    return loss


def _nested_grids(space: SearchSpace, grid: Grid, loss: Loss) -> Place:
    def refine(axis: Axis | None, score: Callable[[float], float]) -> float:
        """Each round spans the last one's best point and its two neighbours."""
        if axis is None:
            return 0.0
        low, high = axis.low, axis.high
        for _ in range(grid.depth):
            best = min(np.linspace(low, high, axis.points).tolist(), key=score)
            step = (high - low) / max(axis.points - 1, 1)
            low, high = best - step, best + step
        return best

    def best_ridge(free: float) -> Place:
        axis = (grid.ridge or Axis(-35, -6)) if space.ridge_is_open else None
        return free, refine(axis, lambda ridge: loss((free, ridge)))

    if space.name == "polynomial":
        axis = grid.c or Axis(2, 9, 11)
    else:
        axis = grid.sigma or (Axis(5, 12) if space.name in ("laplacian", "exponential") else Axis(2, 9))
    return best_ridge(refine(axis if space.kernel_is_open else None, lambda free: loss(best_ridge(free))))


def _climb(space: SearchSpace, points: Points, advance: Callable[[], None]) -> tuple[Place, Loss]:
    """Scan the whole plane on a small subset, then follow the optimum as the subset grows."""
    order = shuffled_points(points, space.settings.seed)
    splits, place, trusted = choose_splits(space, points), (0.0, 0.0), False
    for rows in _STAGES:
        count = len(points) if points.rows < 1.5 * rows else max(8, rows * len(points) // points.rows)
        whole = count >= len(points)
        subset = points if whole else points[order[:count]]
        loss = _loss(space, subset, splits if whole else None, advance)
        if not trusted:
            place = min(_scan(space, subset, sparse=rows == _STAGES[-1]), key=loss)
        place = _descend(space, loss, place, finest=0.25 if whole or rows == _STAGES[-1] else 0.5)
        if whole:
            break
        # A subset too sparse to show the function says nothing about where the optimum lies.
        unlearned = np.std(subset.known_slopes) if len(subset.sloped) else 0.0
        trusted = loss(place) < 0.5 * max(np.std(subset.y), unlearned)
    return place, loss


def _scan(space: SearchSpace, points: Points, sparse: bool) -> list[Place]:
    """From below the spacing of the points to far above their extent, and every useful lambda."""
    term = space.estimator().terms[0]
    x = term.first_view(points.x[:1500])
    frees, size = np.zeros(1), 1.0
    if term.kernel.metric == DOT:
        size = float(np.mean(x**2)) * x.shape[1] or 1.0
        frees = math.log2(size) + np.arange(-8.0, 9, 4)
    elif space.name == "periodic":
        frees = np.arange(-5.0, 6, 2)
    else:
        manhattan = term.kernel.metric == MANHATTAN
        distances = distance_matrix("manhattan" if manhattan else "squared", x) ** (1 if manhattan else 0.5)
        if extent := distances.max():
            spacing = np.median(np.where(distances > 1e-9 * extent, distances, extent).min(1))
            frees = np.arange(math.log2(spacing), math.log2(extent) + 6, 3 if sparse else 1.5)
    places = []
    for free in frees.tolist() if space.kernel_is_open else [0.0]:
        size = float(np.abs(space.estimator((free, 0)).terms[0].own_values(points.x[:50])).mean()) or 1.0
        ridges = math.log2(size) + np.arange(-44.0, 1, 20 if sparse else 10)
        places += list(product([free], ridges.tolist() if space.ridge_is_open else [0.0]))
    return places


def pattern_search(
    loss: Callable[[Any], float],
    place: tuple[float, ...],
    moves: Sequence[Sequence[float]],
    steps: Sequence[float],
) -> Any:
    """Walk along each move while it lowers the loss, with each step length in turn. `loss` is cached."""
    for step in steps:
        while True:
            before = loss(place)
            for move, sign in product(moves, (step, -step)):
                while loss(there := tuple(a + sign * b for a, b in zip(place, move))) < _WORTHWHILE * loss(
                    place
                ):
                    place = there
            if not loss(place) < _STILL_FALLING * before:
                break
    return place


def _descend(space: SearchSpace, loss: Loss, place: Place, finest: float) -> Place:
    """The first move follows the valley along which wider kernels want less lambda."""
    moves = [(1.0, -8.0)] * (space.kernel_is_open and space.ridge_is_open)
    moves += [(1.0, 0.0)] * space.kernel_is_open + [(0.0, 6.0)] * space.ridge_is_open
    # More points make the matrix worse conditioned, so the last stage's optimum may now be singular.
    while not math.isfinite(loss(place)) and max(map(abs, place)) < 90:
        place = (place[0], place[1] + 3) if space.ridge_is_open else (place[0] - 0.5, place[1])
    return pattern_search(loss, place, moves, (2 * finest, finest))
