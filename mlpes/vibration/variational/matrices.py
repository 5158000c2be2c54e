"""The matrix of a function of the geometry between levels, by the same expansion as the potential's."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mlpes.vibration.parities import Parities
from mlpes.vibration.variational.couplings import Contracted, project_couplings
from mlpes.vibration.variational.expansions import Expansion, GridExpansion, SparseExpansion, has_full_grid
from mlpes.vibration.variational.polynomials import node_points
from mlpes.vibration.variational.resolution import Resolution
from mlpes.vibration.variational.wavefunctions import Wavefunctions

_PANEL = 1024  # rows of the matrix between pairs that are held at once


def expand(
    functions: Wavefunctions,
    resolution: Resolution,
    function: Callable[[np.ndarray], np.ndarray],
    weakest: float | None = None,
    parities: Parities | None = None,
) -> Expansion:
    """A `function` of (n, coordinates) as a sum of products, down to those of size `weakest`."""
    groups = functions.stretches.primitives, functions.bends.primitives
    axes = [*groups[0].axes, *groups[1].axes]
    if has_full_grid(axes):
        return GridExpansion(groups, function)
    return SparseExpansion(
        groups, lambda powers: function(node_points(axes, powers)), resolution.degree, weakest, parities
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
