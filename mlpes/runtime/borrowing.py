"""Arrays without reference counts, for compiled loops that take many views of their arguments.

numba counts every view, and every array that is passed to a function, with an atomic instruction. That costs
a kernel some percent of its time. An array that `numba.carray` lays over the same memory is not counted.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import intrinsic, overload


def borrowed(array: np.ndarray) -> np.ndarray:
    """The same array, which in compiled code does not keep its memory alive.

    Use it only on a function's own arguments, which the caller holds until the function returns, and let no
    view of the result outlive the call.
    """
    return array


@overload(borrowed, strict=False)  # A lambda cannot repeat the annotations.
def _compile_borrowed(array: Any) -> Callable[[Any], Any]:
    if array.layout != "C":
        return lambda array: array
    return lambda array: carray(_as_pointer(array.ctypes.data), array.shape, array.dtype)  # type: ignore[call-arg]


@intrinsic
def _as_pointer(typing_context: Any, address: Any) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.voidptr(address), generate
