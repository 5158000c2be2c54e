"""Linear algebra in place on blocks of a matrix in Fortran order, which SciPy's wrappers would copy.

OpenBLAS's threaded symmetric update, and so its Cholesky routine, crashes or returns NaN from about 20,000
rows. Neither is given more than `WIDTH` rows here, and general products do the rest at the same speed.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address

WIDTH = 8192


@cache
def _routine(library: str, name: str, count: int) -> Callable[..., None]:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(address)


def _call(library: str, name: str, *arguments: str | int | float | np.ndarray | ctypes.c_int) -> None:
    """Fortran takes everything by reference, and a matrix followed by the distance between its columns."""
    references: list[object] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            assert argument.dtype == float
            assert argument.strides[0] == 8 or len(argument) == 1
            distance = max(argument.strides[1] // 8, len(argument))
            references += [argument.ctypes.data, ctypes.byref(ctypes.c_int(distance))]
        elif isinstance(argument, str):
            references.append(argument.encode())
        elif isinstance(argument, float):
            references.append(ctypes.byref(ctypes.c_double(argument)))
        else:
            references.append(ctypes.byref(ctypes.c_int(argument) if isinstance(argument, int) else argument))
    _routine(library, name, len(references))(*references)


def divide(upper: np.ndarray, b: np.ndarray) -> None:
    """b = upper^-T b."""
    if b.size:
        _call("blas", "dtrsm", "L", "U", "T", "N", *b.shape, 1.0, upper, b)


def add_square(target: np.ndarray, sign: float, a: np.ndarray) -> None:
    """target += sign a^T a, in the upper triangle alone. `a` may be in either order."""
    upright = a.strides[0] == 8
    left, right = "TN" if upright else "NT"
    for start in range(0, len(target), WIDTH):
        own = slice(start, start + WIDTH)
        earlier, strip = (part if upright else part.T for part in (a[:, :start], a[:, own]))
        corner, above = target[own, own], target[:start, own]
        _call("blas", "dsyrk", "U", left, len(corner), len(a), sign, strip, 1.0, corner)
        if start:
            _call("blas", "dgemm", left, right, *above.shape, len(a), sign, earlier, strip, 1.0, above)


def factorise(matrix: np.ndarray) -> bool:
    """Overwrite the upper triangle with U, where the matrix is U^T U. False if there is no such factor."""
    step = WIDTH if len(matrix) <= WIDTH else WIDTH // 4
    for start in range(0, len(matrix), step):
        own, later, failed = slice(start, start + step), slice(start + step, None), ctypes.c_int()
        corner = matrix[own, own]
        _call("lapack", "dpotrf", "U", len(corner), corner, failed)
        if failed.value:
            return False
        divide(corner, matrix[own, later])
        add_square(matrix[later, later], -1.0, matrix[own, later])
    return True
