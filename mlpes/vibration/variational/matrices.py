"""The matrix of an operator between levels, by the same expansion as the potential's."""

from collections.abc import Callable, Sequence

import numpy as np

from mlpes.vibration.variational.couplings import project_couplings
from mlpes.vibration.variational.expansions import (
    NO_SLOPE,
    Expansion,
    GridExpansion,
    Slope,
    SparseExpansion,
    full_grid,
    has_full_grid,
)
from mlpes.vibration.variational.polynomials import node_points
from mlpes.vibration.variational.primitives import NONE
from mlpes.vibration.variational.resolution import Resolution
from mlpes.vibration.variational.sparse_grid import SparseGrid
from mlpes.vibration.variational.wavefunctions import Wavefunctions

_PANEL = 1024  # rows of the matrix between pairs that are held at once
# The terms that join stretches and bends are about a tenth of a function's variation, so in them a floor on
# the coefficients may be that much higher.
_COUPLED_FLOOR = 8.0
_WEAKEST = 0.1  # times the floor and a function's largest variation: the weakest coupling that is kept


class Tabulated:
    """A `function` from (n, coordinates) to (n, columns) on so many `nodes`, which suit the levels."""

    def __init__(self, functions: Wavefunctions, function: Callable[[np.ndarray], np.ndarray], nodes: int):
        self._groups = functions.stretches.primitives, functions.bends.primitives
        axes, self._powers = [*self._groups[0].axes, *self._groups[1].axes], None
        if has_full_grid(axes):
            self._values = function(full_grid(axes))
        else:
            grid = SparseGrid(axes, lambda powers: function(node_points(axes, powers)))
            grid.grow(nodes)
            self._powers, self._values = grid.powers, grid.values
        self.columns = self._values.shape[1]

    def expansion(
        self, column: int, weakest: float | None = None, slope: Slope = NO_SLOPE, scale: float = 1.0
    ) -> Expansion:
        """One column times `scale` as a sum of products, down to couplings of `weakest` before scaling."""
        values = scale * self._values[:, column]
        if self._powers is None:
            return GridExpansion(self._groups, values, slope)
        return SparseExpansion(self._groups, self._powers, values, weakest and scale * weakest, slope=slope)


class OperatorMatrices:
    """Matrices of many operators at once, with relative errors of about `floor` in their variation."""

    def __init__(self, functions: Wavefunctions, resolution: Resolution, floor: float):
        axes = [*functions.stretches.primitives.axes, *functions.bends.primitives.axes]
        self._floor = 0.0 if has_full_grid(axes) else floor
        self._functions, self._resolution = functions.truncated(self._floor), resolution
        self._coupled = self._functions.truncated(_COUPLED_FLOOR * self._floor)

    def of_functions(self, function: Callable[[np.ndarray], np.ndarray], nodes: int) -> np.ndarray:
        """(columns, levels, levels), of a function from (n, coordinates) to (n, columns)."""
        at_rest, weakest = self._size(function)
        table = Tabulated(self._functions, lambda points: function(points) - at_rest, nodes)
        matrices = [self._matrix([table.expansion(column, weakest)]) for column in range(table.columns)]
        return np.array(matrices) + at_rest[:, None, None] * np.eye(len(self._functions))

    def of_flows(self, field: Callable[[np.ndarray], np.ndarray], nodes: int) -> np.ndarray:
        """(fields, levels, levels): the antisymmetric part of sum_a <dm/dq_a| f_a |n>.

        `field` takes (n, coordinates) to the components f (n, fields, coordinates).
        """
        groups = self._functions.stretches.primitives, self._functions.bends.primitives
        slopes = [Slope(number, at) for number, group in enumerate(groups) for at in range(len(group.axes))]
        # A derivative is about the inverse of its coordinate's width, which makes the components comparable.
        rates = np.array(
            [np.linalg.norm(axis.matrix(1.0, True)[0]) for group in groups for axis in group.axes]
        )

        def scaled(points: np.ndarray) -> np.ndarray:
            return (field(points) * rates).reshape(len(points), -1)

        table, weakest, matrices = Tabulated(self._functions, scaled, nodes), self._size(scaled)[1], []
        for start in range(0, table.columns, len(slopes)):
            parts = [
                table.expansion(start + at, weakest, slope, 1 / rates[at]) for at, slope in enumerate(slopes)
            ]
            matrices.append(self._matrix(parts))
        return np.array(matrices)

    def _size(self, function: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, float]:
        """The value at the first node, and the weakest coupling that counts beside the variation."""
        axes = [*self._functions.stretches.primitives.axes, *self._functions.bends.primitives.axes]
        values = function(node_points(axes, np.eye(len(axes) + 1, len(axes), -1, dtype=int)))
        return values[0], _WEAKEST * self._floor * max(np.abs(values[1:] - values[0]).max(), 1e-3)

    def _matrix(self, parts: Sequence[Expansion]) -> np.ndarray:
        return _combined(_mean_fields(self._functions, parts), self._coupled, self._resolution, parts)


def matrix_between(
    functions: Wavefunctions, resolution: Resolution, parts: Sequence[Expansion]
) -> np.ndarray:
    """(levels, levels), of the sum of `parts`. Of parts with slopes it is the antisymmetric half."""
    used = functions.truncated(0.0)
    return _combined(_mean_fields(used, parts), used, resolution, parts)


def _mean_fields(functions: Wavefunctions, parts: Sequence[Expansion]) -> np.ndarray:
    """Each group's operator averaged over the other. These hold nearly all, so they get double precision."""
    vectors, pairs, images = functions.vectors, functions.pairs, np.zeros(functions.vectors.shape)
    for number, group in enumerate((functions.stretches, functions.bends)):
        # The antisymmetric half of a derivative has no mean.
        own = [part for part in parts if part.slope.group in (NONE, number)]
        if not own:
            continue
        field = sum((part.mean_field(number) for part in own[1:]), own[0].mean_field(number))
        field[np.diag_indices(len(field))] -= number * field[0, 0]  # The stretches hold the constant already.
        field = group.vectors.T @ field @ group.vectors
        order = np.argsort(pairs[:, 1 - number], kind="stable")
        for alike in np.split(order, np.flatnonzero(np.diff(pairs[order, 1 - number])) + 1):
            images[alike] += field[np.ix_(pairs[alike, number], pairs[alike, number])] @ vectors[alike]
    return vectors.T @ images


def _combined(
    means: np.ndarray, functions: Wavefunctions, resolution: Resolution, parts: Sequence[Expansion]
) -> np.ndarray:
    """The matrix of the `means` plus that of the couplings."""
    parity = 1 if parts[0].slope == NO_SLOPE else -1
    matrix, pairs = means / 2, functions.pairs
    if any(part.rank for part in parts):
        couplings = project_couplings((functions.stretches, functions.bends), resolution, parts)
        single = functions.vectors.astype(np.float32)
        for start in range(0, len(pairs), _PANEL):
            stop = start + _PANEL
            panel = couplings.between(pairs[start:stop], pairs[:stop])
            panel[:, start:] /= 2  # Its transpose is added below.
            matrix += single[start:stop].T @ (panel @ single[:stop])
    return matrix + parity * matrix.T
