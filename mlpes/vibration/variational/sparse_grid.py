"""A sparse grid that grows where its function needs it.

Each node brings one term of the polynomial, and its surplus is what that term adds to those before it. A node
is added next to those with large surpluses (Gerstner and Griebel, Computing 71, 65 (2003)).
"""

from collections.abc import Callable, Sequence

import numpy as np

from mlpes.vibration.parities import Parities
from mlpes.vibration.variational.axes import CoordinateAxis
from mlpes.vibration.variational.nodes import BASE, NodeValues
from mlpes.vibration.variational.polynomials import distinct, places, row_keys, simplex, surpluses

_GROWTH = 0.25  # the share of new nodes after which the surpluses are looked at again
_ROUNDING = 1e-13  # of the largest value; smaller surpluses are no part of the function
# A surplus that symmetry makes zero would hide those behind it. So the grid holds all terms in any number of
# coordinates up to a degree, and those in three, two and one up to degrees that rise with its size.
_LEAST_DEGREE = 4
_DEGREE_PER_DOUBLING, _FIRST_SIZE = 0.5, 4000


class SparseGrid:
    """`function` takes rows of powers, and gives (nodes, ...) values. It is asked once for each node."""

    def __init__(
        self,
        axes: Sequence[CoordinateAxis],
        function: Callable[[np.ndarray], np.ndarray],
        parities: Parities | None = None,
    ):
        self._axes, self._known = axes, NodeValues(function, parities)
        self.powers = simplex([_LEAST_DEGREE] * len(axes))

    @property
    def values(self) -> np.ndarray:
        return self._known(self.powers)

    def grow(self, size: int) -> None:
        """Have `size` nodes, unless fewer give the function exactly."""
        degree = _LEAST_DEGREE + int(_DEGREE_PER_DOUBLING * np.log2(max(size / _FIRST_SIZE, 1)))
        self.powers = distinct(np.vstack([self.powers, _few_coordinates(len(self._axes), degree)]))
        while len(self.powers) < size:
            candidates, promise = self._candidates()
            count = min(int(_GROWTH * len(self.powers)), size - len(self.powers), -(-len(candidates) // 2))
            if not count:
                return
            self.powers = np.vstack([self.powers, candidates[np.argsort(-promise, kind="stable")[:count]]])

    def _candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes whose lower neighbours are all in the grid, with a mean of those neighbours' surpluses.

        The mean is that of the roots: between the largest, which wastes nodes, and the least, which stalls.
        """
        values, steps = self.values, np.eye(len(self._axes), dtype=int)
        sizes = np.linalg.norm(surpluses(self._axes, self.powers, values).reshape(len(values), -1), axis=1)
        sizes[sizes < _ROUNDING * np.abs(values).max()] = 0
        above = (self.powers[:, None] + steps).reshape(-1, len(steps))
        _, firsts, groups, counts = np.unique(row_keys(above, BASE), True, True, True)
        above, promise = above[firsts], np.bincount(groups, np.repeat(np.sqrt(sizes), len(steps))) / counts
        wanted = (counts == np.count_nonzero(above, axis=1)) & (promise > 0)
        wanted &= (above <= [axis.degree for axis in self._axes]).all(axis=1)
        wanted[wanted] = places(self.powers, above[wanted]) < 0
        return above[wanted], promise[wanted]


def _few_coordinates(count: int, degree: int) -> np.ndarray:
    """All powers up to `degree`, with one more in three coordinates, three in two and five in one."""
    rows = np.zeros((1, 0), int)
    limits = degree + np.array([5, 5, 3, 1, *[0] * count])
    for _ in range(count):
        rows = np.column_stack(
            [np.repeat(rows, degree + 6, axis=0), np.tile(np.arange(degree + 6), len(rows))]
        )
        rows = rows[rows.sum(axis=1) <= limits[np.count_nonzero(rows, axis=1)]]
    return rows
