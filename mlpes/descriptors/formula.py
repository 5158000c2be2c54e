"""Functions written as ordinary arithmetic and kept as a list of elementary steps.

A descriptor states each feature once. Values, first and second derivatives and exported source code all
come from the list of steps.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpes.descriptors.operations import (
    LINEAR,
    POWER,
    PRODUCT,
)


@dataclass(frozen=True, eq=False)
class Formula:
    """Slots 0 to `inputs` - 1 hold the arguments, and step k fills slot `inputs` + k.

    `codes[k]` is (operation, a, b), `constants[k]` is (p, q, c), and `outputs` lists the results' slots.
    """

    inputs: int
    codes: np.ndarray
    constants: np.ndarray
    outputs: np.ndarray

    def values(self, arguments: np.ndarray) -> np.ndarray:
        """(n, inputs) to (n, outputs)."""
        out = np.empty((len(arguments), len(self.outputs)))
        _steps().fill_values(self.codes, self.constants, self.outputs, arguments, out)
        return out

    def pull_back(self, arguments: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The gradient of the outputs summed with `weights` (n, outputs), as (n, inputs)."""
        out = np.empty(arguments.shape)
        _steps().fill_gradients(self.codes, self.constants, self.outputs, arguments, weights, out)
        return out

    def jacobians(self, arguments: np.ndarray) -> np.ndarray:
        """(n, inputs, outputs)."""
        out = np.empty((*arguments.shape, len(self.outputs)))
        _steps().fill_jacobians(self.codes, self.constants, self.outputs, arguments, out)
        return out

    def hessians(self, arguments: np.ndarray, weights: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
        """(n, inputs, inputs), of a function of the outputs with those gradients and second derivatives."""
        jacobians = self.jacobians(arguments)
        out = jacobians @ curvatures @ jacobians.swapaxes(1, 2)
        _steps().add_hessians(self.codes, self.constants, self.outputs, arguments, weights, out)
        return out

    def to_content(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("inputs", "codes", "constants", "outputs")}


def _steps() -> Any:
    from mlpes.descriptors import steps  # loads numba, which writing a formula does not need

    return steps


class Writer:
    """Records the arithmetic done on its `arguments`. A step that repeats is recorded once."""

    def __init__(self, inputs: int):
        self.arguments = [Value(self, slot) for slot in range(inputs)]
        self._slots: dict[tuple[int, int, int, float, float, float], int] = {}

    def step(self, operation: int, a: Value, b: Value, p: float = 0, q: float = 0, c: float = 0) -> Value:
        key = (operation, a.slot, b.slot, p, q, c)
        return Value(self, self._slots.setdefault(key, len(self.arguments) + len(self._slots)))

    def continued(self, values: Sequence[Value]) -> tuple[Writer, list[Value]]:
        """A copy to go on writing in, and these values in it."""
        other = Writer(len(self.arguments))
        other._slots = self._slots.copy()
        return other, [Value(other, value.slot) for value in values]

    def finish(self, outputs: Sequence[Value]) -> Formula:
        table = np.array(list(self._slots), float).reshape(-1, 6)
        slots = np.array([value.slot for value in outputs], dtype=np.int64)
        return Formula(len(self.arguments), table[:, :3].astype(np.int64), table[:, 3:].copy(), slots)


@dataclass(slots=True)
class Value:
    """A number in a formula that is being written."""

    writer: Writer
    slot: int

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the methods below

    def linear(self, factor: float, offset: float = 0.0) -> Value:
        return self.writer.step(LINEAR, self, self, factor, 0.0, offset)

    def plus(self, factor: float, other: Value) -> Value:
        return self.writer.step(LINEAR, self, other, 1.0, factor)

    def apply(self, operation: int) -> Value:
        return self.writer.step(operation, self, self)

    def __add__(self, other: Value | float) -> Value:
        return self.plus(1.0, other) if isinstance(other, Value) else self.linear(1.0, other)

    def __sub__(self, other: Value | float) -> Value:
        return self.plus(-1.0, other) if isinstance(other, Value) else self.linear(1.0, -other)

    def __mul__(self, other: Value | float) -> Value:
        return self.writer.step(PRODUCT, self, other) if isinstance(other, Value) else self.linear(other)

    def __rsub__(self, other: float) -> Value:
        return self.linear(-1.0, other)

    def __pow__(self, exponent: float) -> Value:
        assert math.isfinite(exponent)
        return self.writer.step(POWER, self, self, exponent)

    __radd__ = __add__
    __rmul__ = __mul__
