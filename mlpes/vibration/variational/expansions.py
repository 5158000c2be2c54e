"""A function of the coordinates as a sum of products of a stretch and a bend operator.

Both forms give each group's mean field, averaged over the other group's lowest product function, and the
`rank` products that couple the groups. A few coordinates afford a full grid; more need a sparse one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlpes.vibration.parities import Parities
from mlpes.vibration.variational.axes import CoordinateAxis
from mlpes.vibration.variational.polynomials import distinct, interpolate, means, places, products
from mlpes.vibration.variational.primitives import NONE, Primitives

_MOST_COUPLINGS = 160  # more would describe only the roughness of a surface
_RELATIVE = 1e-5  # of the largest coefficient; the sparse grid itself is rarely more accurate
_ROUNDING = 1e-11  # of a constant, what interpolating it leaves in the other coefficients
_BATCH = 250  # points, whose table of terms then stays in the cache

type Expansion = GridExpansion | SparseExpansion


class Slope(NamedTuple):
    """The `group` and its `axis` along which an operator differentiates the function on its left."""

    group: int = NONE
    axis: int = NONE

    def key(self, group: int) -> tuple[int, int]:
        """The key of the operator's factor in one group."""
        return self.axis if group == self.group else NONE, NONE


NO_SLOPE = Slope()


def has_full_grid(axes: Sequence[CoordinateAxis]) -> bool:
    """Whether functions on these axes are expanded as a `GridExpansion`."""
    return len(axes) <= 3 and all(axis.spare.size for axis in axes)


def full_grid(axes: Sequence[CoordinateAxis]) -> np.ndarray:
    """(n, coordinates): every combination of the axes' quadrature points."""
    points = np.meshgrid(*(axis.quadrature[0] for axis in axes), indexing="ij")
    return np.stack(points, axis=-1).reshape(-1, len(axes))


class SparseExpansion:
    """The polynomial through a sparse grid, which has one node for each term.

    `values` are those at the nodes with these `powers`. The coefficients c[m, n] of stretch polynomial m and
    bend polynomial n are split into products by their singular values, down to `weakest`, or else to a
    small share of the function's variation. With a `slope`, the operator is the function times that
    derivative.

    With `parities` the function is taken as symmetric. Each of its products is then one of two factors from
    the same block. Only matrix elements within a block are ever used, in which factors from different blocks
    give nothing, so one product from every block can be added up into a single term.
    """

    def __init__(
        self,
        groups: Sequence[Primitives],
        powers: np.ndarray,
        values: np.ndarray,
        weakest: float | None,
        parities: Parities | None = None,
        slope: Slope = NO_SLOPE,
    ):
        self.slope, self._groups, bonds = slope, groups, len(groups[0].axes)
        parts = powers[:, :bonds], powers[:, bonds:]
        orders = (
            [np.arange(bonds)]
            if parities is None
            else [images[:bonds] for images, _ in parities.operations()]
        )
        stretches = distinct(np.vstack([distinct(parts[0])[:, order] for order in orders]))
        self._powers = stretches, distinct(parts[1])
        coefficients = np.zeros([len(part) for part in self._powers])
        rows, columns = map(places, self._powers, parts)
        coefficients[rows, columns] = interpolate([*groups[0].axes, *groups[1].axes], powers, values)
        blocks = np.zeros(coefficients.shape[1], int)
        if parities is not None:
            blocks = parities.part(bonds, powers.shape[1]).block_of(self._powers[1])
            for bit, images in enumerate(parities.images[:, :bonds]):
                exchanged = coefficients[places(stretches, stretches[:, images])]
                coefficients = (coefficients + np.where(blocks >> bit & 1, -1, 1) * exchanged) / 2
        if weakest is None:
            weakest = max(
                _RELATIVE * np.abs(coefficients.ravel()[1:]).max(), _ROUNDING * abs(coefficients[0, 0])
            )
        # Most polynomials of high degree belong to one group alone, and need no place among the products.
        # That does not hold for those of the other group that go with a derivative.
        joint = ((rows > 0) | (slope.group == 0)) & ((columns > 0) | (slope.group == 1))
        used = np.vstack([parts[0][joint][:, order] for order in orders])
        self._low = np.union1d(0, places(stretches, used)), np.union1d(0, columns[joint])
        self._mixed = coefficients[np.ix_(*self._low)]
        self._alone = [coefficients[:, 0].copy(), coefficients[0].copy()]
        self._alone[slope.group != 1][0] = 0  # The constant counts once.
        for group, edge in enumerate((self._mixed[:, 0], self._mixed[0])):
            if slope.group == 1 - group:
                self._alone[group][:] = 0
            else:
                edge[:] = 0
        self._factors = _strongest_products(self._mixed, blocks[self._low[1]], weakest)
        self.rank = len(self._factors[0])

    def values(self, points: np.ndarray) -> np.ndarray:
        """The function as expanded, at points that lie on the axes' grids."""
        parts = []
        for batch in np.array_split(points, len(points) // _BATCH + 1):
            terms = []
            for group, powers, columns in zip(
                self._groups, self._powers, np.hsplit(batch, [len(self._groups[0].axes)])
            ):
                tables = [
                    axis.polynomials[np.searchsorted(axis.grid, column)].T.copy()
                    for axis, column in zip(group.axes, columns.T)
                ]
                terms.append(products(tables, powers, len(batch)))
            mixed = (self._mixed @ terms[1][self._low[1]] * terms[0][self._low[0]]).sum(axis=0)
            parts.append(mixed + self._alone[0] @ terms[0] + self._alone[1] @ terms[1])
        return np.concatenate(parts)

    def mean_field(self, group: int) -> np.ndarray:
        """The matrix in one group's primitives, averaged over the other group."""
        other = means(self._groups[1 - group].axes, self._powers[1 - group])
        field = self._alone[group].copy()
        field[0] += self._alone[1 - group] @ other
        field[self._low[group]] += (self._mixed.T if group else self._mixed) @ other[self._low[1 - group]]
        return self._groups[group].matrix({self.slope.key(group): field}, self._powers[group])

    def factor(self, term: int, group: int, primitives: Primitives) -> np.ndarray:
        """One group's factor in one of the `rank` products."""
        operator = {self.slope.key(group): self._factors[group][term]}
        return primitives.matrix(operator, self._powers[group][self._low[group]], np.float32)


def _strongest_products(
    matrix: np.ndarray, blocks: np.ndarray, weakest: float
) -> tuple[np.ndarray, np.ndarray]:
    """Rows of left and right factors: the singular vectors of each block of columns, added up by rank."""
    left, right, rank = np.zeros((_MOST_COUPLINGS, len(matrix))), np.zeros((_MOST_COUPLINGS, len(blocks))), 0
    for block in np.unique(blocks):
        before, strengths, after = np.linalg.svd(matrix[:, blocks == block], full_matrices=False)
        count = min(int((strengths > weakest).sum()), _MOST_COUPLINGS // (blocks.max() + 1))
        left[:count] += before.T[:count] * strengths[:count, None]
        right[:count, blocks == block], rank = after[:count], max(rank, count)
    return left[:rank], right[:rank]


class GridExpansion:
    """A full grid of quadrature points, whose positive weights put up with walls, caps and kinks.

    `values` are those on the `full_grid`. There is one product for each point of the bend.
    """

    def __init__(self, groups: Sequence[Primitives], values: np.ndarray, slope: Slope = NO_SLOPE):
        self._groups, self.slope = groups, slope
        # Each axis's transform of the functions on the left, and of those on the right.
        self._stretches, bends = (
            [
                (axis.quadrature[2 if slope == (number, at) else 1], axis.quadrature[1])
                for at, axis in enumerate(group.axes)
            ]
            for number, group in enumerate(groups)
        )
        self._bend = bends[0] if bends else (np.ones((1, 1)), np.ones((1, 1)))
        self._values = values.reshape(*(right.shape[1] for _, right in self._stretches), -1)
        self.rank = self._values.shape[-1]

    def mean_field(self, group: int) -> np.ndarray:
        """The matrix in one group's primitives, averaged over the other group."""
        if group == 0:
            return self._stretch_matrix(self._groups[0], self._values @ self._bend[1][0] ** 2)
        values = self._values
        for _, right in self._stretches:
            values = np.tensordot(right[0] ** 2, values, 1)
        return self._bend[0] * values @ self._bend[1].T

    def factor(self, term: int, group: int, primitives: Primitives) -> np.ndarray:
        """One group's factor in one of the `rank` products."""
        if group:
            return np.outer(self._bend[0][:, term], self._bend[1][:, term])
        return self._stretch_matrix(primitives, self._values[..., term])

    def _stretch_matrix(self, primitives: Primitives, values: np.ndarray) -> np.ndarray:
        for left, right in self._stretches:  # Each turns the first index, a point, into two last ones.
            values = np.tensordot(values, left[:, None] * right, (0, 2))
        return values[tuple(index for quanta in primitives.quanta.T for index in (quanta[:, None], quanta))]
