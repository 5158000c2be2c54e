"""The linear system of one regression: building it, solving it, and leaving points out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpes.krr.accelerator import accelerator
from mlpes.krr.cholesky import Cholesky, Indefinite, SingularKernel
from mlpes.krr.expansion import Expansion
from mlpes.krr.matrices import add_term, zero_triangle, zeros
from mlpes.krr.points import Points
from mlpes.krr.repeats import repeat_labels
from mlpes.krr.slope_rows import add_slope_rows
from mlpes.krr.term import Term
from mlpes.runtime.errors import InputError
from mlpes.runtime.memory import require_memory, usable_bytes

MOST_EXACT_ROWS, MOST_ROWS = 50_000, 2_000_000
_SPOT_ROWS_AT_ONCE = 400
_LARGEST_ROUNDING = 1e-3  # share of the targets' spread that rounding errors in predictions may reach


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Errors (estimate - label) and variances at `points`, each from a fit without it or without its group.

    `slope_errors` has a row for each of them that has slopes. Where values are masked, `errors` are the
    changes from the whole fit's estimates, and `variances` mean nothing.
    """

    points: np.ndarray
    errors: np.ndarray
    variances: np.ndarray
    slope_errors: np.ndarray


def exact_limit() -> int:
    """The most rows that are solved exactly. A triangle of doubles takes four bytes a square row."""
    return min(MOST_EXACT_ROWS, int((usable_bytes() / 4.5) ** 0.5))


def require_room(rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"a fit takes at most {MOST_ROWS:,} values and gradient components, not {rows:,}")


def cross_rows(terms: Sequence[Term], points: Points, others: Points) -> np.ndarray:
    """The kernel matrix between all rows of two sets, with zeros for the masked values of `others`."""
    matrix = zeros(points.rows, others.rows)
    for term in terms:
        add_term(term, points.x, others.x, matrix, lower=False)
        if len(points.sloped):
            add_slope_rows(term, points, others, matrix[len(points) :], lower=False)
        if len(others.sloped):
            add_slope_rows(
                term, others, Points(points.x, points.y), matrix[: len(points), len(others) :].T, lower=False
            )
    if not others.fit_values:
        matrix[:, : len(others)] = 0.0
    return matrix


def kernel_triangle(terms: Sequence[Term], points: Points) -> np.ndarray:
    """The lower triangle of the kernel matrix between all rows."""
    matrix = zero_triangle(points.rows)
    for term in terms:
        add_term(term, points.x, points.x, matrix, lower=True)
        if len(points.sloped):
            add_slope_rows(term, points, points, matrix[len(points) :], lower=True)
    if not points.fit_values:
        matrix[len(points) :, : len(points)] = 0.0
    return matrix


def factorise(terms: Sequence[Term], points: Points, ridges: np.ndarray) -> tuple[Cholesky, np.ndarray]:
    """The factor of the kernel matrix with its ridges, and the matrix's own diagonal."""
    if (gpu := accelerator()) and (found := gpu.factorise(terms, points, ridges)):
        return found
    matrix = kernel_triangle(terms, points)
    diagonal = matrix.diagonal().copy()
    return Cholesky(matrix, ridges), diagonal


class System:
    """(K + diag(ridges)) coefficients = targets, factorised. Raises SingularKernel where that fails."""

    def __init__(self, terms: Sequence[Term], points: Points, ridges: np.ndarray):
        self.terms, self.points, self.ridges = terms, points, ridges
        work = f"an exact fit to {points.rows:,} values and gradient components"
        require_memory(4.2 * points.rows**2, work, "leave the search to its defaults, or use fewer points")
        self.factor: Cholesky | Indefinite
        if all(term.kernel.positive for term in terms):
            self.factor, diagonal = factorise(terms, points, ridges)
        else:
            matrix = kernel_triangle(terms, points)
            diagonal = matrix.diagonal().copy()
            self.factor = Indefinite(matrix, ridges)
        self._magnitudes = np.sqrt(np.abs(diagonal))

    def solve(self, targets: np.ndarray) -> np.ndarray:
        """The coefficients, unless they are so large that their sum would be mostly rounding error."""
        coefficients = self.factor.solve(targets)
        values = (
            targets[: len(self.points)] if self.points.fit_values else self.points.y - self.points.y.mean()
        )
        spread = max(
            np.ptp(values), 1e-6 * np.abs(values).max(), np.abs(self.points.known_slopes).max(initial=0)
        )
        if not self.rounding(coefficients) <= _LARGEST_ROUNDING * spread:
            raise SingularKernel("the kernel matrix is numerically singular; raise lambda")
        return coefficients

    def rounding(self, coefficients: np.ndarray) -> float:
        """The typical rounding error of a predicted value."""
        largest = self._magnitudes[: len(self.points)].max()
        return float(np.finfo(float).eps * largest * np.linalg.norm(coefficients * self._magnitudes))

    def expansions(self, coefficients: np.ndarray) -> list[Expansion]:
        return [expand(term, self.points, coefficients) for term in self.terms]

    def leave_one_out(self, coefficients: np.ndarray) -> LeftOut:
        """A point leaves with its slopes and its repeats. This spends the factor, so solve first."""
        influence = self._influence()
        errors, variances = leave_one_out(self.factor, coefficients)
        n, owners = len(self.points), self._owners()
        shared = np.flatnonzero(np.bincount(owners)[owners] > 1)
        for rows in _by_owner(shared, owners[shared]):
            covariance = _covariance(self.factor.inverse_block(rows))
            errors[rows] = _with_masked_values(-covariance @ coefficients[rows], rows, influence)
            variances[rows] = covariance.diagonal()
        slope_errors = errors[n:].reshape(self.points.known_slopes.shape)
        return LeftOut(np.arange(n), errors[:n], variances[:n], slope_errors)

    def leave_out(self, coefficients: np.ndarray, groups: Sequence[np.ndarray]) -> LeftOut:
        """Each group of points in turn, or without groups each point. This spends the factor.

        Without the rows G, their errors are -C coefficients[G] with the covariance C = inv(inv(A)[G, G]).
        """
        if not groups:
            return self.leave_one_out(coefficients)
        influence = self._influence()
        n, owners, inverse, parts = len(self.points), self._owners(), self.factor.inverse(), []
        for group in groups:
            rows = np.flatnonzero(np.isin(owners, owners[group]))
            covariance = _covariance(inverse[np.ix_(rows, rows)])
            errors = _with_masked_values(-covariance @ coefficients[rows], rows, influence)
            parts.append([rows, errors, covariance.diagonal()])
        rows, errors, variances = (np.concatenate(part) for part in zip(*parts))
        slope_errors = errors[rows >= n].reshape(-1, max(1, self.points.known_slopes.shape[1]))
        return LeftOut(rows[rows < n], errors[rows < n], variances[rows < n], slope_errors)

    def spot_check(self, coefficients: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The leave-one-out errors of the `chosen` values, and NaN elsewhere, without the whole inverse."""
        errors, owners = np.full(self.points.rows, np.nan), self._owners()
        if isinstance(self.factor, Indefinite):
            errors[chosen] = self.leave_one_out(coefficients).errors[chosen]
            return errors[: len(self.points)]
        influence = self._influence()
        batches = -(-len(chosen) * self.points.rows // (_SPOT_ROWS_AT_ONCE * len(self.points)))
        for batch in np.array_split(np.unique(owners[chosen]), batches):
            rows = np.flatnonzero(np.isin(owners, batch))
            units = np.zeros((self.points.rows, len(rows)), order="F")
            units[rows, np.arange(len(rows))] = 1.0
            columns = self.factor.whiten(units, overwrite=True)
            for places in _by_owner(np.arange(len(rows)), owners[rows]):
                own = columns[:, places]
                found = -_covariance(own.T @ own) @ coefficients[rows[places]]
                errors[rows[places]] = _with_masked_values(found, rows[places], influence)
        return errors[: len(self.points)]

    def _influence(self) -> np.ndarray | None:
        """(rows, n): how the estimate of each masked value changes with each target; None if none is masked.

        Every fit takes its constant from the mean of the values, so a change that all share does not count.
        """
        points = self.points
        if points.fit_values:
            return None
        kernels = cross_rows(self.terms, Points(points.x, points.y), points)
        return self.factor.solve((kernels - kernels.mean(axis=0)).T)

    def _owners(self) -> np.ndarray:
        """For each row, the first point that must leave with it."""
        return self.points.per_row(repeat_labels(self.points.x, self.terms[0].columns))


def _with_masked_values(errors: np.ndarray, rows: np.ndarray, influence: np.ndarray | None) -> np.ndarray:
    """Complete the errors of `rows` that left together with the changes in their masked values' estimates.

    A fit without some rows is the fit in which their targets have moved by their held-out errors.
    """
    if influence is not None:
        values = rows < influence.shape[1]
        errors[values] = errors @ influence[np.ix_(rows, rows[values])]
    return errors


def _by_owner(rows: np.ndarray, owners: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(owners, kind="stable")
    return np.split(rows[order], 1 + np.flatnonzero(np.diff(owners[order]))) if len(rows) else []


def leave_one_out(factor: Cholesky | Indefinite, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's error (estimate - target) and variance in the fit without it. This spends the factor.

    With A coefficients = targets, the variance is 1 / inv(A)[i, i] and the error -coefficients[i] times that
    (Rasmussen and Williams, Gaussian Processes for Machine Learning, 2006, eq. 5.12).
    """
    variances = 1 / factor.inverse_diagonal()
    return -coefficients * variances, variances


def _covariance(inverse_block: np.ndarray) -> np.ndarray:
    """Of some rows' errors in the fit without them."""
    balance = np.abs(inverse_block.diagonal()) ** -0.5
    try:
        return balance * np.linalg.inv(inverse_block * balance * balance[:, None]) * balance[:, None]
    except np.linalg.LinAlgError as error:
        raise SingularKernel("repeated points make the kernel matrix singular; raise lambda") from error


def expand(term: Term, points: Points, coefficients: np.ndarray) -> Expansion:
    """One term's share of the fitted function."""
    n, sloped = len(points), points.sloped
    norms, log_gradients = term.norms(points.x)
    factors, centres = term.amplitude * norms, term.first_view(points.x)
    if not len(sloped):
        return Expansion(term, centres, factors * coefficients)
    directions = np.zeros(points.x.shape)
    directions[sloped] = np.einsum(
        "ig,igd->id", coefficients[n:].reshape(len(sloped), -1), points.known_tangents
    )
    weights = coefficients[:n] + np.einsum("id,id->i", directions, log_gradients)
    return Expansion(term, centres, factors * weights, factors[:, None] * term.first_view(directions))
