"""A Cholesky factor that stays in the GPU's memory. Arguments and results are NumPy arrays."""

from typing import Any

import cupy
import cupyx
import numpy as np
from cupyx.scipy.linalg import solve_triangular

from mlpes.krr.cholesky import Cholesky, SingularKernel

STRIP = 2048  # columns that are inverted at once
_SINGULAR = "the kernel matrix is singular; raise lambda"


class GpuCholesky(Cholesky):
    """Takes the lower triangle of a CuPy `matrix`, and needs room for a second one."""

    def __init__(self, matrix: Any, ridge: np.ndarray):
        rows = cupy.arange(len(matrix))
        matrix[rows, rows] += cupy.asarray(ridge)
        try:
            with cupyx.errstate(linalg="raise"):
                self._lower = cupy.linalg.cholesky(matrix)
        except np.linalg.LinAlgError as error:
            raise SingularKernel(_SINGULAR) from error
        self.diagonal = cupy.asnumpy(self._lower[rows, rows])
        self._log_determinant = 2 * float(np.log(self.diagonal).sum())
        if not np.isfinite(self._log_determinant):
            raise SingularKernel(_SINGULAR)
        self._inverted = False

    def product_block(self, rows: np.ndarray) -> np.ndarray:
        """The entries of L L^T among `rows`."""
        assert not self._inverted
        chosen = cupy.asnumpy(self._lower[cupy.asarray(rows)])
        return chosen @ chosen.T

    def whiten(self, b: np.ndarray, overwrite: bool = False) -> np.ndarray:
        assert not self._inverted
        return cupy.asnumpy(_divide(self._lower, cupy.asarray(b)))

    def unwhiten(self, b: np.ndarray) -> np.ndarray:
        assert not self._inverted
        return cupy.asnumpy(solve_triangular(self._lower.T, cupy.asarray(b), lower=False))

    def inverse_factor(self) -> np.ndarray:
        return cupy.asnumpy(self._inverse_lower())

    def inverse_diagonal(self) -> np.ndarray:
        factor = self._inverse_lower()
        strips = (factor[start:, start : start + STRIP] for start in range(0, len(factor), STRIP))
        return np.concatenate([cupy.asnumpy((strip * strip).sum(axis=0)) for strip in strips])

    def inverse_block(self, rows: np.ndarray) -> np.ndarray:
        columns = self._inverse_lower()[:, cupy.asarray(rows)]
        return cupy.asnumpy(columns.T @ columns)

    def inverse(self) -> np.ndarray:
        factor = self._inverse_lower()
        return cupy.asnumpy(factor.T @ factor)

    def _inverse_lower(self) -> Any:
        """L^-1 in place of L: a strip of its columns needs only the part of L below and to the right."""
        if not self._inverted:
            self._inverted = True
            for start in range(0, len(self._lower), STRIP):
                rest = self._lower[start:, start:]
                rest[:, :STRIP] = _divide(rest, cupy.eye(len(rest), min(STRIP, len(rest))))
        return self._lower


def _divide(lower: Any, b: Any) -> Any:
    """lower^-1 b. CuPy would copy a matrix in C order, and takes its transpose as it is."""
    return solve_triangular(lower.T, b, trans="T", lower=False)
