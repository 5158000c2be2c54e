"""Kernel matrices between values."""

import mmap
from collections.abc import Sequence

import numpy as np

from mlpes.krr.distances import BLOCK, GROUP, METRICS, aligned, block_distances, to_blocks
from mlpes.krr.kernels import Kernel
from mlpes.krr.radial import POWER, RADIAL_ROWS, radial
from mlpes.krr.term import Term
from mlpes.runtime.borrowing import borrowed
from mlpes.runtime.compiled import compiled, variable
from mlpes.runtime.threads import run_chunks

_ROWS_PER_CHUNK = 128
_SMALL_PAGES_FROM = 6000  # rows


def kernel_matrix(kernel: Kernel, x: np.ndarray, z: np.ndarray | None = None) -> np.ndarray:
    """k(x_i, z_j); `z` defaults to `x`."""
    return cross_matrix([Term.plain(kernel, x.shape[1])], x, x if z is None else z)


def distance_matrix(metric: str, x: np.ndarray, z: np.ndarray | None = None) -> np.ndarray:
    """The "squared" or "manhattan" distances, or the "dot" products."""
    z = x if z is None else z
    out, identity = zeros(len(x), len(z)), (METRICS[metric], POWER, np.array([[0.0, 1.0]]))
    _add_sums(
        identity, np.require(x, float, ("C", "W"))[:, None], z, np.ones(len(x)), np.ones(len(z)), out, False
    )
    return out


def cross_matrix(terms: Sequence[Term], x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The summed terms between the values at `x` and at `z`."""
    out = zeros(len(x), len(z))
    for term in terms:
        add_term(term, x, z, out, lower=False)
    return out


def remoteness(terms: Sequence[Term], x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """k(z, z) - 2 k(x, z), which ranks the `z` by their distance from each x in the kernel's own measure."""
    return sum(term.own_values(z) for term in terms) - 2 * cross_matrix(terms, x, z)


def add_term(term: Term, x: np.ndarray, z: np.ndarray, out: np.ndarray, lower: bool) -> None:
    """Add one term to the leading rows and columns of `out`, or only to their `lower` triangle."""
    x, z = np.require(x, float, ("C", "W")), np.require(z, float, ("C", "W"))
    left, right = term.amplitude * term.norms(x)[0], term.norms(z)[0]
    _add_sums(
        term.kernel.form, np.ascontiguousarray(term.views(x)), term.first_view(z), left, right, out, lower
    )


def zero_triangle(size: int) -> np.ndarray:
    """A square matrix of zeros of which only the lower triangle will be used.

    Pages that are never touched take no memory, so a large one costs what packed storage would, while
    LAPACK's fast routines for full storage apply. NumPy would ask for huge pages, which span whole rows.
    """
    if size < _SMALL_PAGES_FROM:
        return zeros(size, size)
    pages = mmap.mmap(-1, 8 * size * size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    matrix = np.frombuffer(pages).reshape(size, size)
    run_chunks(lambda start, stop: matrix[start:stop, :stop].fill(0.0), size, _ROWS_PER_CHUNK)
    return matrix


def zeros(rows: int, columns: int) -> np.ndarray:
    """Written at once: adding to pages that were only promised faults twice, and stalls every thread."""
    return np.full((rows, columns), 0.0)


def _add_sums(
    form: tuple[int, int, np.ndarray],
    views: np.ndarray,
    centres: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
    lower: bool,
) -> None:
    blocks = to_blocks(centres)
    large = len(views) * centres.size * views.shape[1] > 2e7
    run_chunks(
        lambda start, stop: _add_rows(*form, views, blocks, left, right, out, lower, start, stop),
        len(views),
        _ROWS_PER_CHUNK if large else len(views),
    )


@compiled
def _add_rows(
    metric: int,
    shape: int,
    table: np.ndarray,
    views: np.ndarray,
    blocks: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
    lower: bool,
    start: int,
    stop: int,
) -> None:
    copies = views.shape[1]
    rows = aligned((RADIAL_ROWS + GROUP) * BLOCK).reshape(-1, BLOCK)
    for b in range(len(blocks)):
        first = max(start, b * BLOCK) if lower else start
        flat = views[first:stop].reshape(-1, views.shape[2])
        _add_block(
            metric, shape, table, flat, copies, blocks[b], left, right, out, lower, first, b * BLOCK, rows
        )


@compiled
def _add_block(
    metric: int,
    shape: int,
    table: np.ndarray,
    views: np.ndarray,
    copies: int,
    block: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    out: np.ndarray,
    lower: bool,
    first_row: int,
    first_column: int,
    rows: np.ndarray,
) -> None:
    """`views` has a row for each copy of each point from `first_row` on."""
    table, views, block = borrowed(table), borrowed(views), borrowed(block)
    out, rows = borrowed(out), borrowed(rows)
    count, distances, factors = (
        min(BLOCK, len(right) - first_column),
        rows[RADIAL_ROWS:],
        right[first_column:],
    )
    for v in range(len(views)):
        if v % GROUP == 0:
            block_distances(metric, views[v : v + GROUP], block, count, distances)
        i = first_row + v // copies
        wanted = min(count, i + 1 - first_column) if lower else count
        radial(shape, table, distances[v % GROUP], wanted, variable(0), rows)
        target, factor = out[i][first_column:], left[i]
        for k in range(wanted):
            target[k] += factor * factors[k] * rows[0, k]
