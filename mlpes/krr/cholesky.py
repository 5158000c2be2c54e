"""The Cholesky factor of a kernel matrix, in the matrix's own memory."""

import copy
from functools import cached_property, partial

import numpy as np

from mlpes.krr import blocks
from mlpes.runtime.errors import FitError
from mlpes.runtime.lapack import lapack


class SingularKernel(FitError):
    """The kernel matrix with its ridge is not positive definite to working precision."""


def _columns(b: np.ndarray) -> np.ndarray:
    return b[:, None] if b.ndim == 1 else b


class Cholesky:
    """Factorises `matrix` + diag(`ridge`) = L L^T in place, reading and writing the lower triangle only.

    The `inverse` methods overwrite the factor, so solve first. The `diagonal` of L holds the standard
    deviation of each row, given those before it.
    """

    def __init__(self, matrix: np.ndarray, ridge: float | np.ndarray = 0.0):
        np.einsum("ii->i", matrix)[:] += ridge
        # LAPACK sees the transpose, in which the same triangle is the upper one.
        self._upper = np.require(matrix.T, float, ("F", "W"))
        if not blocks.factorise(self._upper) or not np.isfinite(self._upper.diagonal()).all():
            raise SingularKernel("the kernel matrix is singular; raise lambda")
        self.diagonal = self._upper.diagonal().copy()
        self._log_determinant = 2 * float(np.log(self.diagonal).sum())
        self._inverted = False

    def solve(self, y: np.ndarray) -> np.ndarray:
        return self.unwhiten(self.whiten(y))

    def whiten(self, b: np.ndarray, overwrite: bool = False) -> np.ndarray:
        """L^-1 b."""
        assert not self._inverted
        b = np.array(b, float, order="F", copy=None if overwrite else True)
        first = 0 if b[0].any() else int(_columns(b).any(1).argmax())  # leading rows of zeros stay so
        blocks.divide(self._upper[first:, first:], _columns(b)[first:])
        return b

    def unwhiten(self, b: np.ndarray) -> np.ndarray:
        """L^-T b."""
        assert not self._inverted
        b = np.array(b, float, order="F")
        blocks.divide(self._upper, _columns(b), transposed=False)
        return b

    def log_determinant(self, rows: np.ndarray | None = None) -> float:
        """Of the matrix, or of the block of a mask of `rows` that nothing couples to the others."""
        return self._log_determinant if rows is None else 2 * float(np.log(self.diagonal[rows]).sum())

    def inverse_factor(self) -> np.ndarray:
        """L^-1, in the lower triangle of the result."""
        if not self._inverted:
            lapack("dtrtri", "U", "N", len(self._upper), self._upper)
            self._inverted = True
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

    def inverse_blocks(self, size: int) -> np.ndarray:
        """The (rows / size, size, size) blocks along the inverse's diagonal."""
        factor, step = self.inverse_factor(), 128 * size
        blocks = np.zeros((len(factor) // size, size, size))
        for start in range(0, len(factor), step):
            strip = np.tril(factor[start : start + step, : start + step], start)
            columns = strip.reshape(len(strip), -1, size).swapaxes(0, 1)
            blocks[: len(columns)] += columns.swapaxes(1, 2) @ columns
        return blocks

    def corner(self, rows: int) -> Cholesky:
        """The factor for the last `rows` given all before them, whose inverse is that corner of the whole.

        It shares this factor's memory, so to invert it spends both.
        """
        assert not self._inverted
        corner = copy.copy(self)
        corner._upper, corner.diagonal = self._upper[-rows:, -rows:], self.diagonal[-rows:]
        corner._log_determinant = 2 * float(np.log(corner.diagonal).sum())
        return corner

    def inverse_block(self, rows: np.ndarray) -> np.ndarray:
        """The inverse's entries among `rows`."""
        factor = self.inverse_factor()
        columns = factor[:, rows] * (np.arange(len(factor))[:, None] >= rows)
        return columns.T @ columns

    def inverse(self) -> np.ndarray:
        """The whole inverse. Nothing else can be asked afterwards."""
        matrix = self.inverse_factor()
        lapack("dlauum", "U", len(matrix), matrix.T)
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
        from scipy.linalg.lapack import dgetrf, dgetrs

        np.einsum("ii->i", matrix)[:] += ridge
        full = np.tril(matrix) + np.tril(matrix, -1).T
        self._factors, pivots, failed = dgetrf(full, overwrite_a=1)
        self._solve = partial(dgetrs, self._factors, pivots)
        if failed:
            raise SingularKernel("the kernel matrix is singular; raise lambda")

    def solve(self, y: np.ndarray) -> np.ndarray:
        return self._solve(y)[0]

    @cached_property
    def _inverse(self) -> np.ndarray:
        return self.solve(np.eye(len(self._factors)))

    def inverse(self) -> np.ndarray:
        return self._inverse

    def inverse_diagonal(self) -> np.ndarray:
        return self._inverse.diagonal()

    def inverse_block(self, rows: np.ndarray) -> np.ndarray:
        return self._inverse[np.ix_(rows, rows)]
