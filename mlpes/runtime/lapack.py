"""SciPy's BLAS and LAPACK, called as Fortran is: in place, also on blocks that its wrappers would copy."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address


@cache
def _routine(library: str, name: str, count: int) -> Callable[..., None]:
    """A routine of scipy.linalg's public Cython interface, which takes `count` pointers."""
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(address)


def blas(name: str, *arguments: str | int | float | np.ndarray) -> None:
    """A matrix, whose columns must be contiguous, stands for itself and its leading dimension."""
    _call("blas", name, *arguments)


def lapack(name: str, *arguments: str | int | np.ndarray) -> bool:
    """As `blas`; returns whether the routine succeeded."""
    status = ctypes.c_int()
    _call("lapack", name, *arguments, status)
    return not status.value


def _call(library: str, name: str, *arguments: str | int | float | np.ndarray | ctypes.c_int) -> None:
    references: list[object] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            assert argument.dtype == float
            assert argument.strides[0] == 8 or len(argument) <= 1 or not argument.size
            distance = max(argument.strides[1] // 8, len(argument), 1)
            references += [argument.ctypes.data, ctypes.byref(ctypes.c_int(distance))]
        elif isinstance(argument, str):
            references.append(argument.encode())
        elif isinstance(argument, float):
            references.append(ctypes.byref(ctypes.c_double(argument)))
        else:
            references.append(ctypes.byref(ctypes.c_int(argument) if isinstance(argument, int) else argument))
    _routine(library, name, len(references))(*references)
