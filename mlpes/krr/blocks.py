"""Linear algebra in place on blocks of a matrix in Fortran order.

OpenBLAS's threaded symmetric update, and so its Cholesky routine, crashes or returns NaN from about 20,000
rows. Neither is given more than `WIDTH` rows here, and general products do the rest at the same speed.
"""

import numpy as np

from mlpes.runtime.lapack import blas, lapack

WIDTH = 8192


def divide(upper: np.ndarray, b: np.ndarray, transposed: bool = True) -> None:
    """b = upper^-T b, or upper^-1 b."""
    blas("dtrsm", "L", "U", "T" if transposed else "N", "N", *b.shape, 1.0, upper, b)


def add_square(target: np.ndarray, sign: float, a: np.ndarray) -> None:
    """target += sign a^T a, in the upper triangle alone. `a` may be in either order."""
    upright = a.strides[0] == 8
    left, right = "TN" if upright else "NT"
    for start in range(0, len(target), WIDTH):
        own = slice(start, start + WIDTH)
        earlier, strip = (part if upright else part.T for part in (a[:, :start], a[:, own]))
        corner, above = target[own, own], target[:start, own]
        blas("dsyrk", "U", left, len(corner), len(a), sign, strip, 1.0, corner)
        if start:
            blas("dgemm", left, right, *above.shape, len(a), sign, earlier, strip, 1.0, above)


def factorise(matrix: np.ndarray) -> bool:
    """Overwrite the upper triangle with U, where the matrix is U^T U. False if there is no such factor."""
    step = WIDTH if len(matrix) <= WIDTH else WIDTH // 4
    for start in range(0, len(matrix), step):
        own, later = slice(start, start + step), slice(start + step, None)
        corner = matrix[own, own]
        if not lapack("dpotrf", "U", len(corner), corner):
            return False
        divide(corner, matrix[own, later])
        add_square(matrix[later, later], -1.0, matrix[own, later])
    return True
