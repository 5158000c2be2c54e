"""SciPy's BLAS and LAPACK, called as Fortran is: in place, also on blocks that its wrappers would copy."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from typing import Any

import numpy as np
import scipy

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def routines() -> dict[str, Any]:
    """The public tables of scipy.linalg's Cython interface. That package adds a sixth to a short run."""
    found: dict[str, Any] = {}
    for name in ("scipy.linalg.cython_blas", "scipy.linalg.cython_lapack"):
        if (module := sys.modules.get(name)) is None:
            spec: Any = PathFinder.find_spec(name, [f"{folder}/linalg" for folder in scipy.__path__])
            spec.loader.exec_module(module := module_from_spec(spec))
            sys.modules.pop(name, None)  # so that a later import binds it to its package
        found |= module.__pyx_capi__
    return found


@cache
def _routine(name: str, count: int) -> Callable[..., None]:
    capsule = routines()[name]
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(_address_in(capsule, _name_of(capsule)))


def blas(name: str, *arguments: str | int | float | np.ndarray | ctypes.c_int) -> None:
    """A matrix, whose columns must be contiguous, stands for itself and its leading dimension."""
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
    _routine(name, len(references))(*references)


def lapack(name: str, *arguments: str | int | np.ndarray) -> bool:
    """As `blas`; returns whether the routine succeeded."""
    status = ctypes.c_int()
    blas(name, *arguments, status)
    return not status.value
