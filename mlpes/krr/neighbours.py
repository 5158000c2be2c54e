"""Distances to the nearest of a set of points and their permuted copies."""

import numpy as np

from mlpes.krr.distances import BLOCK, GROUP, SQUARED, aligned, block_distances, to_blocks
from mlpes.runtime.borrowing import borrowed
from mlpes.runtime.compiled import compiled, variable
from mlpes.runtime.threads import run_chunks


def neighbour_distances(x: np.ndarray, others: np.ndarray, columns: np.ndarray, rank: int = 1) -> np.ndarray:
    """From each row of `x` to the `rank`-th nearest of `others`, each at its nearest copy under `columns`."""
    blocks, squares = to_blocks(others[:, columns[0]]), np.empty(len(x))

    def work(start: int, stop: int) -> None:
        _fill_ranked(x[start:stop].take(columns, axis=1), blocks, len(others), rank, squares[start:stop])

    run_chunks(work, len(x), 512, "Finding neighbours")
    return np.sqrt(squares)


@compiled
def _fill_ranked(views: np.ndarray, blocks: np.ndarray, count: int, rank: int, out: np.ndarray) -> None:
    nearest, scratch = np.empty(rank), aligned((GROUP + 1) * BLOCK).reshape(-1, BLOCK)
    for i in range(len(views)):
        for k in range(rank):
            nearest[k] = np.inf
        for b in range(len(blocks)):
            _rank_block(views[i], blocks[b], min(BLOCK, count - b * BLOCK), nearest, scratch)
        out[i] = nearest[-1]


@compiled
def _rank_block(
    views: np.ndarray, block: np.ndarray, count: int, nearest: np.ndarray, scratch: np.ndarray
) -> None:
    """Merge the block's squared distances into the ascending list `nearest`."""
    views, block, scratch = borrowed(views), borrowed(block), borrowed(scratch)
    least = scratch[GROUP]
    for k in range(count):
        least[k] = np.inf
    for p in range(len(views)):
        if p % GROUP == 0:
            block_distances(variable(SQUARED), views[p : p + GROUP], block, count, scratch)
        s = scratch[p % GROUP]
        for k in range(count):
            least[k] = s[k] if s[k] < least[k] else least[k]
    for k in range(count):
        place = len(nearest) - 1
        if least[k] < nearest[place]:
            while place and least[k] < nearest[place - 1]:
                nearest[place] = nearest[place - 1]
                place -= 1
            nearest[place] = least[k]
