"""A pruned product basis for a group of coordinates, and exact matrices of polynomial operators in it."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mlpes.runtime.compiled import compiled
from mlpes.vibration.variational.axes import CoordinateAxis
from mlpes.vibration.variational.polynomials import places, row_keys, simplex

NONE = -1
# Polynomial coefficients for each (coordinate differentiated on the left, on the right); NONE for neither.
Operator = dict[tuple[int, int], np.ndarray]


class Primitives:
    """Products of the axes' functions, of at most `margin` quanta more than the highest level can hold.

    `quanta` (functions, axes) are sorted by `heights`, which run from 0 to 1 at the edge of the basis. A
    smaller margin gives a part of this basis.
    """

    def __init__(self, axes: Sequence[CoordinateAxis], margin: float):
        self.axes, self.margin = axes, margin
        self.limits = np.array([axis.quanta + margin for axis in axes])
        self._tails = [self._sorted(self.limits[first:]) for first in range(len(axes) + 1)]
        self.quanta = self._tails[0]
        self.heights = self.quanta @ (1 / self.limits)

    @staticmethod
    def _sorted(limits: np.ndarray) -> np.ndarray:
        rows = simplex(limits)
        return rows[np.argsort((rows @ (1 / limits)).round(11), kind="stable")]

    def __len__(self) -> int:
        return len(self.quanta)

    def find(self, quanta: np.ndarray) -> np.ndarray:
        """The place of each row of quanta in this basis, or -1."""
        return places(self.quanta, quanta)

    def raising(self, axis: int) -> sparse.csr_array:
        """An oscillator's operator that adds one quantum to an axis."""
        raised = self.find(self.quanta + np.eye(len(self.axes), dtype=int)[axis])
        (kept,) = np.nonzero(raised >= 0)
        return sparse.csr_array(
            (np.sqrt(self.quanta[kept, axis] + 1), (raised[kept], kept)), (len(self),) * 2
        )

    def product_matrix(self, factors: dict[int, np.ndarray]) -> np.ndarray:
        """The matrix of a product of operators on single axes."""
        others = row_keys(np.delete(self.quanta, list(factors), axis=1), int(self.quanta.max()) + 1)
        rows, columns = np.nonzero(others[:, None] == others)
        matrix = np.zeros((len(self), len(self)))
        parts = [
            factor[self.quanta[rows, axis], self.quanta[columns, axis]] for axis, factor in factors.items()
        ]
        matrix[rows, columns] = np.prod(parts, axis=0)
        return matrix

    def matrix(self, operator: Operator, powers: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """The matrix of an operator whose polynomials have these `powers`, in lexical order.

        Axes are summed over one at a time, last first, so that each element costs only a few operations.
        """
        partial_sums: Operator = {key: part.astype(dtype).reshape(-1, 1, 1) for key, part in operator.items()}
        for column in reversed(range(len(self.axes))):
            heads = np.flatnonzero(powers[:, column] == 0)
            starts, rows = np.append(heads, len(powers)), self._tails[column]
            first, rest = rows[:, 0].copy(), places(self._tails[column + 1], rows[:, 1:])
            offsets = np.append(0, np.cumsum(np.bincount(first)))
            summed: Operator = {}
            while partial_sums:
                (left, right), source = partial_sums.popitem()
                table = self.axes[column].integrals[int(left == column), int(right == column)].astype(dtype)
                key = (left if left < column else NONE, right if right < column else NONE)
                if key not in summed:
                    summed[key] = np.zeros((len(heads), len(rows), len(rows)), dtype)
                _add_axis(table, source, starts, first, rest, offsets, summed[key])
            partial_sums, powers = summed, powers[heads]
        return partial_sums[NONE, NONE][0]


@compiled
def _add_axis(
    table: np.ndarray,
    source: np.ndarray,
    starts: np.ndarray,
    first: np.ndarray,
    rest: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[h, i, j] += sum over m of table[first[i], first[j], m] * source[starts[h] + m, rest[i], rest[j]].

    The rests that go with one value of `first` are 0, 1, 2, ..., so each sum runs over contiguous memory.
    """
    slots = np.empty(len(first), np.uint32)
    for j in range(len(first)):
        slots[j] = offsets[first[j]] + rest[j]
    line = np.empty(len(first), out.dtype)
    for head in range(len(starts) - 1):
        for i in range(len(first)):
            for j in range(len(line)):
                line[j] = 0
            for other in range(len(offsets) - 1):
                offset, count = np.uint64(offsets[other]), np.uint64(offsets[other + 1] - offsets[other])
                for power in range(starts[head + 1] - starts[head]):
                    factor = table[first[i], other, power]
                    if factor != 0:
                        term, row = np.uint64(starts[head] + power), np.uint64(rest[i])
                        for j in range(count):
                            line[offset + j] += factor * source[term, row, j]
            for j in range(len(line)):
                out[head, i, j] += line[slots[j]]
