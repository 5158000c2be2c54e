"""The distances that kernels are functions of, from one vector to a block of others.

For the squared distance and the dot product s(x, z) the derivatives share one form,
ds/dx = h x + m z and ds/dz = h z + m x, so that two numbers (h, m) describe them all.
"""

import numpy as np
from numba.extending import register_jitable

from mlpes.runtime.compiled import compiled, inner

SQUARED, MANHATTAN, DOT = range(3)
METRICS = {"squared": SQUARED, "manhattan": MANHATTAN, "dot": DOT}
BLOCK = 256  # vectors in a block: with their features they stay in the first-level cache
GROUP = 6  # vectors that are compared with a block in one go


@register_jitable
def aligned(size: int) -> np.ndarray:
    """An empty array that starts on a cache line. Vector loads that straddle two lines take twice as long."""
    space = np.empty(size + 8)
    start = (8 - np.int64(space.ctypes.data % 64) // 8) % 8
    return space[start : start + size]


def to_blocks(vectors: np.ndarray) -> np.ndarray:
    """(n, D) as (blocks, D, BLOCK), padded with zeros, so that loops run along the vectors."""
    count, width = vectors.shape
    padded = np.zeros((-(-count // BLOCK) * BLOCK, width))
    padded[:count] = vectors
    blocks = aligned(padded.size).reshape(-1, width, BLOCK)
    blocks[:] = padded.reshape(-1, BLOCK, width).transpose(0, 2, 1)
    return blocks


@inner
def curvatures(metric: int) -> tuple[float, float]:
    """(h, m): the second derivative of the distance in x twice, and in x and z."""
    if metric == SQUARED:
        return 2.0, -2.0
    return 0.0, (1.0 if metric == DOT else 0.0)


@inner
def part(metric: int, x: float, z: float) -> float:
    """One feature's share of the distance."""
    if metric == SQUARED:
        return (x - z) * (x - z)
    return abs(x - z) if metric == MANHATTAN else x * z


@inner
def slope(metric: int, x: float, z: float) -> float:
    """The derivative of `part` in x."""
    if metric == SQUARED:
        return 2.0 * (x - z)
    if metric == MANHATTAN:
        return (1.0 if x > z else 0.0) - (1.0 if x < z else 0.0)
    return z


@compiled
def block_distances(metric: int, views: np.ndarray, block: np.ndarray, count: int, out: np.ndarray) -> None:
    """Fill out[v, :count] with the distances from each of up to GROUP `views` to a block (D, BLOCK)."""
    width = views.shape[1]
    for v in range(len(views)):
        for k in range(count):
            out[v, k] = 0.0
    done = width - width % 5 if metric == SQUARED else 0
    # Memory traffic costs more than the arithmetic, so a pass serves five features and two views.
    for f in range(0, done, 5):
        z = block.reshape(block.size)[f * BLOCK :]
        for v in range(0, len(views) - 1, 2):
            x, y, to_x, to_y = _five(views[v], f), _five(views[v + 1], f), out[v], out[v + 1]
            for k in range(count):
                to_x[k], to_y[k] = _add_five(to_x[k], x, z, k), _add_five(to_y[k], y, z, k)
        if len(views) % 2:
            x, to_x = _five(views[-1], f), out[len(views) - 1]
            for k in range(count):
                to_x[k] = _add_five(to_x[k], x, z, k)
    for f in range(done, width):
        for v in range(len(views)):
            own, z, to_x = views[v, f], block[f], out[v]
            if metric == MANHATTAN:
                for k in range(count):
                    to_x[k] += part(MANHATTAN, own, z[k])
            else:
                for k in range(count):
                    to_x[k] += part(SQUARED, own, z[k]) if metric == SQUARED else part(DOT, own, z[k])


@inner
def _five(x: np.ndarray, f: int) -> tuple[float, ...]:
    return x[f], x[f + 1], x[f + 2], x[f + 3], x[f + 4]


@inner
def _add_five(total: float, x: tuple[float, ...], z: np.ndarray, k: int) -> float:
    """`z` holds five rows of a block, one after the other."""
    for n in range(5):
        total += part(SQUARED, x[n], z[n * BLOCK + k])
    return total
