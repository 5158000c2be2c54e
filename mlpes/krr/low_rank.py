"""The fit for sets too large for an exact one: least squares on the basis functions of chosen centres.

All rows count, in chunks, so memory grows with the square of the centres and time linearly with the rows.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from mlpes.krr.blocks import add_square
from mlpes.krr.cholesky import Cholesky, SingularKernel
from mlpes.krr.layer import KernelRidge, Layer
from mlpes.krr.matrices import zero_triangle
from mlpes.krr.neighbours import neighbour_distances
from mlpes.krr.points import Points
from mlpes.krr.system import cross_rows, exact_limit, expand, kernel_triangle
from mlpes.runtime.errors import FitError
from mlpes.runtime.progress import progress

_OPERATIONS = 2e13  # rows x rank**2, about the work of the largest exact fit
_LEAST_RANK = 8000
_CHUNK_ROWS = 4096
_HELD_OUT = 0.02
_ROUNDS = 12


@dataclass(frozen=True, eq=False)
class LowRankFit:
    """`held_out_errors` are those of a fit without a random few points there, and NaN elsewhere."""

    layer: Layer
    remainder: Points
    held_out_errors: np.ndarray
    rank: int


def fit_low_rank(estimator: KernelRidge, points: Points, rank: int | None = None) -> LowRankFit:
    """`rank` is the number of basis functions, by default what time and memory allow."""
    if not all(term.kernel.positive for term in estimator.terms):
        raise FitError("a set this large needs a positive definite kernel, such as the Gaussian")
    rank = rank or min(max(_LEAST_RANK, int(math.sqrt(_OPERATIONS / points.rows))), exact_limit() // 2)
    order = np.random.default_rng(0).permutation(len(points))
    held, fitted = np.split(order, [max(1, int(_HELD_OUT * len(points)))])
    centres = points[
        fitted[_spread_out(estimator, points.x[fitted], max(1, rank * len(points) // points.rows))]
    ]
    equations = _NormalEquations(estimator, centres, estimator.centred(points)[0])
    equations.add(points[fitted])
    errors = np.full(len(points), np.nan)
    errors[held] = -equations.layer().left_of(points[held]).y
    equations.add(points[held])
    layer = equations.layer()
    remainder = layer.left_of(points)
    if estimator.ridge is None:
        shift = float(remainder.y.mean())
        layer, remainder = (
            replace(layer, prior=layer.prior + shift),
            replace(remainder, y=remainder.y - shift),
        )
        errors -= errors[held].mean()
    return LowRankFit(layer, remainder, errors, centres.rows)


def _spread_out(estimator: KernelRidge, x: np.ndarray, count: int) -> np.ndarray:
    """Centres drawn in rounds that favour points far from the earlier ones, so the rim has its share."""
    term, random = estimator.terms[0], np.random.default_rng(0)
    scales = np.ones(x.shape[1])
    scales[term.columns] = term.scales
    x = x * scales
    distances, free, count = np.full(len(x), 1e100), np.ones(len(x), bool), min(count, len(x))
    for batch in filter(None, map(len, np.array_split(np.arange(count), _ROUNDS))):
        chances = free * (distances**3 + 1e-200)
        picks = random.choice(len(x), batch, replace=False, p=chances / chances.sum())
        free[picks] = False
        distances = np.minimum(distances, neighbour_distances(x, x[picks], term.columns))
    return np.flatnonzero(~free)


class _NormalEquations:
    """In the basis that the centres' Cholesky factor makes orthonormal, which keeps them well conditioned."""

    def __init__(self, estimator: KernelRidge, centres: Points, prior: float):
        floor = estimator.stiffer(centres)
        self._estimator = replace(
            estimator,
            ridge=floor.ridge if estimator.ridge == 0 else estimator.ridge,
            slope_ridge=estimator.slope_ridge or floor.slope_ridge,
        )
        self._centres, self._prior = centres, prior
        self._matrix, self._right = zero_triangle(centres.rows), np.zeros(centres.rows)
        for jitter in (1e-13, 1e-11, 1e-9):
            try:
                matrix = kernel_triangle(estimator.terms, centres)
                self._basis = Cholesky(matrix, jitter * matrix.diagonal() + 1e-300)
                return
            except SingularKernel:
                continue
        raise FitError("the kernel matrix of the centres is singular; check the kernel's parameters")

    def add(self, points: Points) -> None:
        step = max(1, _CHUNK_ROWS * len(points) // points.rows)
        with progress("Low-rank fit", -(-len(points) // step)) as advance:
            for start in range(0, len(points), step):
                part = points[start : start + step]
                weights = self._estimator.masked(part).fitted / np.sqrt(self._estimator.ridges(part))
                rows = cross_rows(self._estimator.terms, part, self._centres)
                columns = self._basis.whiten(rows.T, overwrite=True)
                columns *= weights
                add_square(self._matrix.T, 1.0, columns.T)
                targets = weights * replace(part, y=part.y - self._prior).targets()
                self._right += np.einsum("ij,j->i", columns, targets)
                advance()

    def layer(self) -> Layer:
        matrix = zero_triangle(len(self._right))
        for row in range(len(matrix)):
            matrix[row, : row + 1] = self._matrix[row, : row + 1]
        solution = Cholesky(matrix, 1.0 + 1e-14 * matrix.diagonal()).solve(self._right)
        coefficients = self._basis.unwhiten(solution)
        expansions = [expand(term, self._centres, coefficients) for term in self._estimator.terms]
        return Layer(self._prior, expansions, self._estimator.ridge, self._estimator.slope_ridge)
