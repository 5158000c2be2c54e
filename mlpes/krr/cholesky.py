"""The Cholesky factor of a kernel matrix, in the matrix's own memory."""

from functools import cached_property
from typing import Any

import numpy as np

from mlpes.errors import FitError
from mlpes.krr import blocks


class SingularKernel(FitError):
    """The kernel matrix with its ridge is not positive definite to working precision."""


def _lapack() -> Any:
    from scipy.linalg import lapack  # a tenth of a second that predictions need not spend

    return lapack


class Cholesky:
    """Factorises `matrix` + diag(`ridge`) = L L^T in place, reading and writing the lower triangle only.

    The `inverse` methods overwrite the factor, so solve first.
    """

    def __init__(self, matrix: np.ndarray, ridge: float | np.ndarray = 0.0):
        np.einsum("ii->i", matrix)[:] += ridge
        # LAPACK sees the transpose, in which the same triangle is the upper one.
        self._upper = np.require(matrix.T, float, ("F", "W"))
        if not blocks.factorise(self._upper) or not np.isfinite(self._upper.diagonal()).all():
            raise SingularKernel("the kernel matrix is singular; raise lambda")
        self._log_determinant = 2 * float(np.log(self._upper.diagonal()).sum())
        self._inverted = False

    def solve(self, y: np.ndarray) -> np.ndarray:
        assert not self._inverted
        return _lapack().dpotrs(self._upper, y, lower=0)[0]

    def whiten(self, b: np.ndarray) -> np.ndarray:
        """L^-1 b."""
        assert not self._inverted
        whitened = np.array(b, float, order="F")
        columns = whitened[:, None] if whitened.ndim == 1 else whitened
        first = int(columns.any(1).argmax())  # leading rows of zeros stay so
        blocks.divide(self._upper[first:, first:], columns[first:])
        return whitened

    def unwhiten(self, b: np.ndarray) -> np.ndarray:
        """L^-T b."""
        assert not self._inverted
        return _lapack().dtrtrs(self._upper, b, lower=0)[0]

    def log_determinant(self) -> float:
        return self._log_determinant

    def inverse_factor(self) -> np.ndarray:
        """L^-1, in the lower triangle of the result."""
        if not self._inverted:
            self._upper, self._inverted = _lapack().dtrtri(self._upper, lower=0, overwrite_c=1)[0], True
        return self._upper.T

    def inverse_diagonal(self) -> np.ndarray:
        factor = self.inverse_factor()
        diagonal = np.zeros(len(factor))
        for start in range(0, len(factor), 128):
            stop = start + 128
            strip, corner = factor[start:stop, :start], np.tril(factor[start:stop, start:stop])
            diagonal[:start] += np.einsum("ij,ij->j", strip, strip)
            diagonal[start:stop] += np.einsum("ij,ij->j", corner, corner)
        return diagonal

    def inverse_block(self, rows: np.ndarray) -> np.ndarray:
        """The inverse's entries among `rows`."""
        factor = self.inverse_factor()
        columns = factor[:, rows] * (np.arange(len(factor))[:, None] >= rows)
        return columns.T @ columns

    def inverse(self) -> np.ndarray:
        """The whole inverse. Nothing else can be asked afterwards."""
        matrix = _lapack().dlauum(self.inverse_factor().T, lower=0, overwrite_c=1)[0].T
        del self._upper
        for start in range(0, len(matrix), 128):
            stop = start + 128
            matrix[:start, start:stop] = matrix[start:stop, :start].T
            corner = matrix[start:stop, start:stop]
            corner[:] = np.tril(corner) + np.tril(corner, -1).T
        return matrix


class Indefinite:
    """Stands in for `Cholesky` where a kernel has negative eigenvalues by nature, as periodic ones do."""

    def __init__(self, matrix: np.ndarray, ridge: float | np.ndarray):
        np.einsum("ii->i", matrix)[:] += ridge
        full = np.tril(matrix) + np.tril(matrix, -1).T
        self._factors, self._pivots, failed = _lapack().dgetrf(full, overwrite_a=1)
        if failed:
            raise SingularKernel("the kernel matrix is singular; raise lambda")

    def solve(self, y: np.ndarray) -> np.ndarray:
        return _lapack().dgetrs(self._factors, self._pivots, y)[0]

    @cached_property
    def _inverse(self) -> np.ndarray:
        return self.solve(np.eye(len(self._factors)))

    def inverse_diagonal(self) -> np.ndarray:
        return self._inverse.diagonal()

    def inverse_block(self, rows: np.ndarray) -> np.ndarray:
        return self._inverse[np.ix_(rows, rows)]
