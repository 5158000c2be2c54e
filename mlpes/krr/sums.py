"""The compiled loops that give an expansion's values and gradients."""

import numpy as np

from mlpes.krr.distances import BLOCK, GROUP, MANHATTAN, aligned, block_distances, curvatures, slope
from mlpes.krr.radial import RADIAL_ROWS, radial
from mlpes.krr.term import fill_norms
from mlpes.runtime.borrowing import borrowed
from mlpes.runtime.compiled import compiled, compiled_sum, inner_sum

_TILE = 12  # points that share one pass over the centres


@inner_sum
def dot(a: np.ndarray, b: np.ndarray, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += a[k] * b[k]
    return total


@inner_sum
def _plus_five(totals: tuple[float, ...], factor: float, z: tuple[float, ...]) -> tuple[float, ...]:
    a, b, c, d, e = totals
    return a + factor * z[0], b + factor * z[1], c + factor * z[2], d + factor * z[3], e + factor * z[4]


@compiled_sum
def add_products(scale: float, left: np.ndarray, right: np.ndarray, count: int, out: np.ndarray) -> None:
    """out += scale left right^T, over the first `count` columns and as many rows of `left` as `out` has."""
    last = len(right) - 1
    # A pass serves two rows and five, to spare loads; a short one repeats its last row.
    for f in range(0, len(right), 5):
        z0, z1, z2 = right[f], right[min(f + 1, last)], right[min(f + 2, last)]
        z3, z4 = right[min(f + 3, last)], right[min(f + 4, last)]
        for v in range(0, len(out), 2):
            upper, lower = left[v], left[min(v + 1, len(out) - 1)]
            of_upper = of_lower = (0.0, 0.0, 0.0, 0.0, 0.0)
            for k in range(count):
                z = z0[k], z1[k], z2[k], z3[k], z4[k]
                of_upper, of_lower = _plus_five(of_upper, upper[k], z), _plus_five(of_lower, lower[k], z)  # type: ignore[assignment]
            for n in range(min(5, len(right) - f)):
                out[v, f + n] += scale * of_upper[n]
                if v + 1 < len(out):
                    out[v + 1, f + n] += scale * of_lower[n]


@compiled_sum
def _add_slopes(
    metric: int, views: np.ndarray, block: np.ndarray, factors: np.ndarray, count: int, slopes: np.ndarray
) -> None:
    """Add for each view the sum over the block of its row of `factors` times ds/dx."""
    h, m = curvatures(metric)
    for v in range(len(views)):
        own, total = factors[v], 0.0
        if metric == MANHATTAN:
            for f in range(len(block)):
                x, z, total = views[v, f], block[f], 0.0
                for k in range(count):
                    total += own[k] * slope(MANHATTAN, x, z[k])
                slopes[v, f] += total
            continue
        for k in range(count):
            total += own[k]
        for f in range(len(block)):
            slopes[v, f] += h * views[v, f] * total
    if metric != MANHATTAN:
        add_products(m, factors, block, count, slopes)


@compiled
def fill_along(
    metric: int, x: np.ndarray, block: np.ndarray, directions: np.ndarray, count: int, along: np.ndarray
) -> None:
    """How fast the distance from `x` changes as each centre moves in its direction."""
    h, m = curvatures(metric)
    for k in range(count):
        along[k] = 0.0
    for f in range(len(x)):
        own, centres, direction = m * x[f], block[f], directions[f]
        for k in range(count):
            along[k] += (h * centres[k] + own) * direction[k]


@compiled
def _sum_tile(
    metric: int,
    shape: int,
    table: np.ndarray,
    blocks: np.ndarray,
    directions: np.ndarray,
    weights: np.ndarray,
    views: np.ndarray,
    sums: np.ndarray,
    slopes: np.ndarray,
    rows: np.ndarray,
) -> None:
    """`views` and `slopes` have a row for each copy of each point in turn."""
    table, blocks, directions = borrowed(table), borrowed(blocks), borrowed(directions)
    weights, views, slopes, rows = borrowed(weights), borrowed(views), borrowed(slopes), borrowed(rows)
    wanted, directed, copies = slopes.size > 0, len(directions) > 0, len(views) // len(sums)
    # A view's distances give way to the factors of its gradient.
    factors, of_directions, along = rows[RADIAL_ROWS:], rows[RADIAL_ROWS + GROUP :], rows[-1]
    for b in range(len(blocks)):
        block, count = blocks[b], min(BLOCK, weights.shape[1] - b * BLOCK)
        for first in range(0, len(views), GROUP):
            group = views[first : first + GROUP]
            block_distances(metric, group, block, count, factors)
            for v in range(len(group)):
                i, s, rates = (first + v) // copies, factors[v], of_directions[v]
                own = weights[i if len(weights) > 1 else 0][b * BLOCK :]
                radial(shape, table, s, count, int(wanted) + int(directed), rows)
                sums[i] += dot(own, rows[0], count)
                if directed:
                    fill_along(metric, group[v], block, directions[b], count, along)
                    sums[i] += dot(along, rows[1], count)
                if wanted and directed:
                    for k in range(count):
                        s[k], rates[k] = own[k] * rows[1, k] + along[k] * rows[2, k], rows[1, k]
                elif wanted:
                    for k in range(count):
                        s[k] = own[k] * rows[1, k]
            if wanted:
                _add_slopes(metric, group, block, factors, count, slopes[first : first + GROUP])
            if wanted and directed:
                m = curvatures(metric)[1]
                add_products(m, of_directions, directions[b], count, slopes[first : first + GROUP])


@compiled
def accumulate(
    metric: int,
    shape: int,
    table: np.ndarray,
    columns: np.ndarray,
    scales: np.ndarray,
    normalised: bool,
    blocks: np.ndarray,
    directions: np.ndarray,
    weights: np.ndarray,
    x: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
) -> None:
    """`weights` has one row for all points, or a row for each."""
    copies, width = columns.shape
    wanted = len(gradients) > 0
    scratch = aligned((RADIAL_ROWS + 2 * GROUP + 1) * BLOCK).reshape(-1, BLOCK)
    for first in range(0, len(x), _TILE):
        tile = x[first : first + _TILE]
        views, sums = np.empty((len(tile) * copies, width)), np.zeros(len(tile))
        slopes = np.zeros((len(views), width if wanted else 0))
        for i in range(len(tile)):
            for p in range(copies):
                for f in range(width):
                    views[i * copies + p, f] = scales[f] * tile[i, columns[p, f]]
                    if not np.isfinite(views[i * copies + p, f]):
                        sums[i] = np.nan  # the kernel would vanish, and the prior pass for a prediction
        own = weights[first:] if len(weights) > 1 else weights
        _sum_tile(metric, shape, table, blocks, directions, own, views, sums, slopes, scratch)
        norms, log_slopes = np.ones(len(tile)), np.zeros(tile.shape)
        if normalised:
            fill_norms(metric, shape, table, columns, scales, tile, norms, log_slopes)
        for i in range(len(tile)):
            values[first + i] += norms[i] * sums[i]
            if wanted:
                for d in range(x.shape[1]):
                    gradients[first + i, d] += norms[i] * sums[i] * log_slopes[i, d]
                for p in range(copies):
                    for f in range(width):
                        gradients[first + i, columns[p, f]] += (
                            norms[i] * scales[f] * slopes[i * copies + p, f]
                        )
