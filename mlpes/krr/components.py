"""Regression of a function with several outputs, of which the labels show only weighted sums.

The outputs f_a(x) are independent but for symmetry: a permutation of the features permutes them too. A row is
the linear functional sum_a L[a] f_a(x), with known loadings L. Between two rows the kernel is therefore

    sum over the copies p of k(x_p, z) sum_a L[orders[p, a]] M[a],

where M are the loadings at z. This is a kernel for vector-valued functions (Alvarez, Rosasco and Lawrence,
Found. Trends Mach. Learn. 4, 195 (2012)), summed over a group.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlpes.krr.cholesky import Cholesky
from mlpes.krr.likelihood import likelihood_weights
from mlpes.krr.matrices import distance_matrix, kernel_matrix, zero_triangle
from mlpes.krr.outliers import Pursuit, Residuals
from mlpes.krr.outputs import OutputExpansion
from mlpes.krr.term import Term
from mlpes.runtime.threads import run_blas_chunks

_POINTS_PER_CHUNK = 16


@dataclass(frozen=True, eq=False)
class Components:
    """At the features `x` (n, D), `targets[i, g]` is the sum over a of `loadings[i, g, a]` f_a(x_i).

    `ridges` (n,) go on the diagonal of each point's rows, which follow one another in the linear system.
    The outputs of copy p of the features are f[orders[p]].
    """

    x: np.ndarray
    loadings: np.ndarray
    targets: np.ndarray
    ridges: np.ndarray
    orders: np.ndarray

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: np.ndarray) -> Components:
        parts = {name: getattr(self, name)[index] for name in ("x", "loadings", "targets", "ridges")}
        return replace(self, **parts)

    @property
    def size(self) -> int:
        """The rows that each point has."""
        return self.loadings.shape[1]

    @property
    def rows(self) -> int:
        return len(self) * self.size

    def permuted_loadings(self) -> np.ndarray:
        """(n, size * outputs, copies)."""
        return self.loadings[:, :, self.orders.T].reshape(len(self), -1, len(self.orders))


def component_triangle(term: Term, points: Components) -> np.ndarray:
    """The lower triangle of the kernel matrix between all rows. The term is not normalised."""
    matrix, size, centres = zero_triangle(points.rows), points.size, term.first_view(points.x)
    own, partners = points.permuted_loadings(), np.ascontiguousarray(term.amplitude * points.loadings.T)

    def fill(start: int, stop: int) -> None:
        views = term.views(points.x[start:stop])
        kernels = kernel_matrix(term.kernel, views.reshape(-1, views.shape[2]), centres[:stop])
        sums = (own[start:stop] @ kernels.reshape(*views.shape[:2], stop)).reshape(-1, len(partners), stop)
        for g in range(size):
            target = matrix[start * size : stop * size, g : stop * size : size]
            target[:] = np.einsum("raj,aj->rj", sums, partners[:, g, :stop])

    run_blas_chunks(fill, len(points), _POINTS_PER_CHUNK)
    return matrix


class ComponentSystem:
    """(K + ridges) `coefficients` = targets, solved. Raises SingularKernel where that fails."""

    def __init__(self, term: Term, points: Components):
        self.term, self.points = term, points
        matrix = component_triangle(term, points)
        self._magnitudes = np.sqrt(np.abs(matrix.diagonal()))
        self.factor = Cholesky(matrix, np.repeat(points.ridges, points.size))
        self.coefficients = self.factor.solve(points.targets.ravel())

    @property
    def rounding(self) -> float:
        """The typical rounding error of a predicted row."""
        terms = np.linalg.norm(self.coefficients * self._magnitudes)
        return float(np.finfo(float).eps * self._magnitudes.max() * terms)

    def expansion(self) -> OutputExpansion:
        term, points = self.term, self.points
        weights = np.einsum("ig,iga->ia", self.coefficients.reshape(len(points), -1), points.loadings)
        return OutputExpansion(term, points.orders, term.first_view(points.x), term.amplitude * weights)

    def leave_one_out(self, count: int | None = None) -> np.ndarray:
        """(count, size): estimate - target at the last points, each left out alone. This spends the factor.

        Without the rows G, their errors are -inv(inv(A)[G, G]) coefficients[G]. For the last rows, inv(A)
        follows from the last corner of the factor, so half the points cost an eighth of all.
        """
        size = self.points.size
        rows = size * (count or len(self.points))
        blocks = self.factor.corner(rows).inverse_blocks(size)
        return -np.linalg.solve(blocks, self.coefficients[-rows:].reshape(-1, size, 1))[:, :, 0]

    def leave_out(self, groups: Sequence[np.ndarray]) -> np.ndarray:
        """(n, size): each point's largest error without a group that holds it, or NaN. As above otherwise."""
        size = self.points.size
        errors = np.full((len(self.points), size), np.nan)
        for group in groups:
            rows = (size * group[:, None] + np.arange(size)).ravel()
            found = -np.linalg.solve(self.factor.inverse_block(rows), self.coefficients[rows])
            found = found.reshape(-1, size)
            larger = ~(np.linalg.norm(found, axis=1) <= np.linalg.norm(errors[group], axis=1))
            errors[group[larger]] = found[larger]
        return errors


def component_likelihood(term: Term, points: Components) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """As `negative_log_likelihood`: the value, and its derivatives in `x`, `loadings` and each log ridge.

    The kernel is one of the squared distance.
    """
    system, (count, size, outputs) = ComponentSystem(term, points), points.loadings.shape
    value, weights = likelihood_weights(system.factor, points.targets.ravel(), np.ones(points.rows, bool))
    by_log_ridges = 0.5 * weights.diagonal().reshape(count, size).sum(1) * points.ridges / points.rows
    views, centres = term.views(points.x), term.first_view(points.x)
    distances = distance_matrix("squared", views.reshape(-1, views.shape[2]), centres)
    values, slopes = term.kernel.derivatives(distances, 1).reshape(2, count, -1, count)
    # pulled[i, (g, a), j] is the weight of k(x_i, x_j) times one loading of point i.
    pulled = (points.loadings.swapaxes(1, 2) @ weights.reshape(count, size, -1)).reshape(
        count, outputs, count, size
    )
    pulled = np.ascontiguousarray(pulled.transpose(2, 3, 1, 0)).reshape(count, -1, count)
    slopes *= points.permuted_loadings().swapaxes(1, 2) @ pulled
    by_views = 2 * (views * slopes.sum(2, keepdims=True) - slopes @ centres) * term.scales
    by_permuted = (values @ pulled.swapaxes(1, 2)).reshape(count, -1, size, outputs)
    by_x, by_loadings = np.zeros(points.x.shape), np.zeros(points.loadings.shape)
    for copy, (columns, order) in enumerate(zip(term.columns, points.orders)):
        by_x[:, columns] += by_views[:, copy]
        by_loadings[:, :, order] += by_permuted[:, copy]
    share = term.amplitude / points.rows
    return value, share * by_x, share * by_loadings, by_log_ridges


class ComponentPursuit(Pursuit):
    """A pursuit among points that have no values, so that all their rows count as slopes do there."""

    def __init__(self, term: Term, points: Components):
        owners = np.repeat(np.arange(len(points)), points.size)
        factor = ComponentSystem(term, points).factor
        self._prepare(factor, points.targets.ravel(), owners, np.ones(points.rows, bool))

    def _of_points(self, deviations: np.ndarray, variances: np.ndarray, scores: np.ndarray) -> Residuals:
        largest = self._largest(np.abs(deviations))
        return Residuals(np.zeros(len(scores)), self._largest(variances), scores, largest)
