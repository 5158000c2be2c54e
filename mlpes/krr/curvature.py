"""The compiled loop that gives an expansion's second derivatives.

With u = ds/dx, a centre of weight w and direction d, along which the distance changes at the rate a, adds
(w f'' + a f''') u u + m f'' (u d + d u) + h (w f' + a f'') I.
"""

import numpy as np

from mlpes.krr.distances import BLOCK, aligned, block_distances, curvatures
from mlpes.krr.radial import RADIAL_ROWS, radial
from mlpes.krr.sums import add_products, dot, fill_along
from mlpes.runtime.borrowing import borrowed
from mlpes.runtime.compiled import compiled

_SCRATCH_ROWS = RADIAL_ROWS + 2


@compiled
def add_curvatures(
    metric: int,
    shape: int,
    table: np.ndarray,
    blocks: np.ndarray,
    directions: np.ndarray,
    weights: np.ndarray,
    views: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out` (n, P, width, width) gets the Hessian at each of the `views`, in its own features."""
    width = views.shape[2]
    rows = aligned((_SCRATCH_ROWS + 2 * width) * BLOCK).reshape(-1, BLOCK)
    for i in range(len(views)):
        for p in range(views.shape[1]):
            view, half = views[i, p : p + 1], out[i, p]
            for b in range(len(blocks)):
                own = weights[b * BLOCK : (b + 1) * BLOCK]
                _add_half(metric, shape, table, blocks[b], directions[b : b + 1], own, view, half, rows)
            for f in range(width):
                for g in range(f + 1):
                    half[f, g] = half[g, f] = half[f, g] + half[g, f]


@compiled
def _add_half(
    metric: int,
    shape: int,
    table: np.ndarray,
    block: np.ndarray,
    directions: np.ndarray,
    weights: np.ndarray,
    view: np.ndarray,
    half: np.ndarray,
    rows: np.ndarray,
) -> None:
    """One block's share of a matrix that, added to its transpose, is the Hessian."""
    block, rows = borrowed(block), borrowed(rows)
    (h, m), count, width, directed = curvatures(metric), len(weights), len(block), len(directions) > 0
    factors, along = rows[RADIAL_ROWS], rows[RADIAL_ROWS + 1]
    slopes, weighted = rows[_SCRATCH_ROWS : _SCRATCH_ROWS + width], rows[_SCRATCH_ROWS + width :]
    block_distances(metric, view, block, count, rows[RADIAL_ROWS:])
    radial(shape, table, factors, count, 2 + int(directed), rows)
    diagonal = dot(weights, rows[1], count)
    for k in range(count):
        factors[k] = 0.5 * weights[k] * rows[2, k]
    if directed:
        fill_along(metric, view[0], block, directions[0], count, along)
        diagonal += dot(along, rows[2], count)
        for k in range(count):
            factors[k] += 0.5 * along[k] * rows[3, k]
    for f in range(width):
        own, centres, u, target = h * view[0, f], block[f], slopes[f], weighted[f]
        for k in range(count):
            u[k] = own + m * centres[k]
            target[k] = factors[k] * u[k]
        if directed:
            direction = directions[0, f]
            for k in range(count):
                target[k] += m * rows[2, k] * direction[k]
        half[f, f] += 0.5 * h * diagonal
    add_products(1.0, weighted, slopes, count, half)
