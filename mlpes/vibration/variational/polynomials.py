"""Interpolation by polynomials in many variables on a sparse grid: one point for each term."""

from collections.abc import Sequence

import numpy as np

from mlpes.runtime.compiled import compiled
from mlpes.vibration.variational.axes import CoordinateAxis


def simplex(limits: Sequence[float] | np.ndarray) -> np.ndarray:
    """All rows of whole numbers n with sum(n / limits) <= 1, in lexical order."""
    rows, used = np.zeros((1, 0), np.int64), np.zeros(1)
    for limit in limits:
        totals = used[:, None] + np.arange(int(limit) + 1) / limit
        parents, numbers = np.nonzero(totals <= 1 + 1e-9)
        rows, used = np.column_stack([rows[parents], numbers]), totals[parents, numbers]
    return rows


def row_keys(rows: np.ndarray, base: int) -> np.ndarray:
    """One integer for each row of numbers below `base`, ordered as the rows are lexically."""
    return rows @ base ** np.arange(rows.shape[1] - 1, -1, -1)


def distinct(rows: np.ndarray) -> np.ndarray:
    """Each row once, in lexical order."""
    return rows[np.unique(row_keys(rows, int(rows.max(initial=0)) + 1), return_index=True)[1]]


def places(rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each of the `wanted` rows is among the `rows`, or -1."""
    base = int(max(rows.max(initial=0), wanted.max(initial=0))) + 1
    keys, wanted_keys = row_keys(rows, base), row_keys(wanted, base)
    order = np.argsort(keys)
    found = order[np.searchsorted(keys, wanted_keys, sorter=order).clip(max=len(keys) - 1)]
    return np.where(keys[found] == wanted_keys, found, -1)


def node_points(axes: Sequence[CoordinateAxis], powers: np.ndarray) -> np.ndarray:
    """The (terms, coordinates) points that determine the terms with these `powers`."""
    points = np.empty(powers.shape)
    for column, axis in enumerate(axes):
        points[:, column] = axis.grid[axis.nodes[powers[:, column]]]
    return points


def interpolate(axes: Sequence[CoordinateAxis], powers: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Coefficients of the axes' polynomials from `values` (terms, ...) at `node_points`.

    With each term, `powers` must hold all that are lower in any variable. Triangular transforms along one
    variable after another then never need a point that is missing.
    """
    return _along_axes(powers, values, [[axis.interpolation[stage] for axis in axes] for stage in range(2)])


def surpluses(axes: Sequence[CoordinateAxis], powers: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The terms of Newton's form of the same polynomial, each as its root mean square where levels live."""
    matrices = [
        newton * np.linalg.norm(back, axis=0)[:, None]
        for newton, back in (axis.interpolation for axis in axes)
    ]
    return _along_axes(powers, values, [matrices])


def _along_axes(powers: np.ndarray, values: np.ndarray, stages: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """Apply each stage's triangular matrix for each axis in turn."""
    sizes, result = powers.max(axis=0) + 1, values.reshape(len(values), -1)
    lines = [
        np.unique(row_keys(np.delete(powers, column, axis=1), sizes.max()), return_inverse=True)[1]
        for column in range(len(sizes))
    ]
    for matrices in stages:
        for matrix, size, line, power in zip(matrices, sizes, lines, powers.T):
            padded = np.zeros((size, line.max() + 1, result.shape[1]))
            padded[power, line] = result
            result = np.tensordot(matrix[:size, :size], padded, 1)[power, line]
    return result.reshape(values.shape)


def means(axes: Sequence[CoordinateAxis], powers: np.ndarray, key: tuple[int, int] = (-1, -1)) -> np.ndarray:
    """Each term's mean in the lowest product function, with derivatives along the (left, right) `key`."""
    tables = [
        axis.integrals[int(key[0] == at), int(key[1] == at), 0, 0, :, None] for at, axis in enumerate(axes)
    ]
    return products(tables, powers)[:, 0]


def products(tables: Sequence[np.ndarray], rows: np.ndarray, count: int = 1) -> np.ndarray:
    """(rows, count) products over coordinates of `table[number]`, for tables of shape (numbers, count)."""
    result = np.ones((len(rows), count), tables[0].dtype if len(tables) else float)
    if len(tables):
        starts = np.cumsum([0, *map(len, tables[:-1])])
        _multiply(np.ascontiguousarray(np.concatenate(tables)), np.ascontiguousarray(rows + starts), result)
    return result


@compiled
def _multiply(table: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        product = out[i]
        for row in rows[i]:
            factor = table[row]
            for k in range(len(product)):
                product[k] *= factor[k]
