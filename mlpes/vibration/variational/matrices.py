"""The matrix of a function of the geometry between levels, by the same expansion as the potential's."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mlpes.vibration.parities import Parities
from mlpes.vibration.variational.couplings import Contracted, project_couplings
from mlpes.vibration.variational.expansions import (
    Expansion,
    GridExpansion,
    SparseExpansion,
    full_grid,
    has_full_grid,
)
from mlpes.vibration.variational.polynomials import node_points
from mlpes.vibration.variational.resolution import Resolution
from mlpes.vibration.variational.sparse_grid import SparseGrid
from mlpes.vibration.variational.wavefunctions import Wavefunctions

_PANEL = 1024  # rows of the matrix between pairs that are held at once


def expansions(
    functions: Wavefunctions,
    function: Callable[[np.ndarray], np.ndarray],
    nodes: int,
    weakest: float | None = None,
    parities: Parities | None = None,
) -> Iterator[Expansion]:
    """Each component of a `function` from (n, coordinates) to (n, components), as a sum of products."""
    groups = functions.stretches.primitives, functions.bends.primitives
    axes = [*groups[0].axes, *groups[1].axes]
    if has_full_grid(axes):
        yield from (GridExpansion(groups, values) for values in function(full_grid(axes)).T)
    else:
        grid = SparseGrid(axes, lambda powers: function(node_points(axes, powers)), parities)
        grid.grow(nodes)
        yield from (
            SparseExpansion(groups, grid.powers, values, weakest, parities) for values in grid.values.T
        )


def matrix_between(functions: Wavefunctions, resolution: Resolution, expansion: Expansion) -> np.ndarray:
    """(levels, levels). The mean fields, which hold nearly all of it, are taken in double precision."""
    vectors, pairs = functions.vectors, functions.pairs
    (stretches, rows), (bends, columns) = (np.unique(part, return_inverse=True) for part in pairs.T)
    groups = _only(functions.stretches, stretches), _only(functions.bends, bends)
    pairs, images = np.column_stack([rows, columns]), np.zeros(vectors.shape)
    for number, group in enumerate(groups):
        field = expansion.mean_field(number)
        field[np.diag_indices(len(field))] -= number * field[0, 0]  # The stretches hold the constant already.
        field = group.vectors.T @ field @ group.vectors
        order = np.argsort(pairs[:, 1 - number], kind="stable")
        for alike in np.split(order, np.flatnonzero(np.diff(pairs[order, 1 - number])) + 1):
            images[alike] += field[np.ix_(pairs[alike, number], pairs[alike, number])] @ vectors[alike]
    matrix = vectors.T @ images
    if expansion.rank:
        couplings, single = project_couplings(groups, resolution, expansion), vectors.astype(np.float32)
        for start in range(0, len(pairs), _PANEL):
            stop = start + _PANEL
            panel = couplings.between(pairs[start:stop], pairs[:stop])
            panel[:, start:] /= 2  # Its transpose is added below.
            lower = vectors[start:stop].T @ (panel @ single[:stop])
            matrix += lower + lower.T
    return (matrix + matrix.T) / 2


def _only(group: Contracted, used: np.ndarray) -> Contracted:
    parts = {name: getattr(group, name)[..., used] for name in ("vectors", "energies", "heights", "blocks")}
    return replace(group, **parts)
