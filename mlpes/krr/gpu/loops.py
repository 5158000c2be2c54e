"""The CUDA loops. They call the CPU's own distances and radial functions, one distance at a time.

A loop is compiled for one `Variant`, whose sizes are then constants, so that its small arrays are registers.
"""

from functools import cache
from typing import Any, NamedTuple

import numba.cuda
import numpy as np

from mlpes.krr.distances import curvatures, part, slope
from mlpes.krr.radial import RADIAL_ROWS, radial
from mlpes.krr.term import Term

cuda: Any = numba.cuda  # its intrinsics are not called as they are declared

GRID = 4096, 128  # blocks, and threads in each; a thread strides over its tasks
STRIP = 16  # rows of a kernel matrix that a thread fills in its column
RUN = 64  # centres that are summed apart: weights cancel, so one long sum would lose a digit more


class Variant(NamedTuple):
    metric: int
    shape: int
    table_rows: int
    table_columns: int
    width: int

    @classmethod
    def of(cls, term: Term) -> Variant:
        metric, shape, table, columns, _ = term.form
        return cls(metric, shape, table.shape[0], table.shape[1], columns.shape[1])


@cuda.jit(device=True)
def _load(source: Any, target: Any) -> None:
    for m in range(target.shape[0]):
        for n in range(target.shape[1]):
            target[m, n] = source[m, n]


@cache
def matrix_loop(variant: Variant) -> Any:
    """Adds left_i right_j sum_p k(views[i, p], centres[:, j]) to the lower triangle of `out`."""
    metric, shape, table_rows, table_columns, width = variant

    @cuda.jit
    def loop(parameters: Any, views: Any, centres: Any, left: Any, right: Any, out: Any) -> None:
        table = cuda.local.array((table_rows, table_columns), np.float64)
        z, s = cuda.local.array(width, np.float64), cuda.local.array(1, np.float64)
        rows = cuda.local.array((RADIAL_ROWS, 1), np.float64)
        _load(parameters, table)
        size = len(right)
        for task in range(cuda.grid(1), size * ((size + STRIP - 1) // STRIP), cuda.gridsize(1)):
            first, j = task // size * STRIP, task % size
            for f in range(width):
                z[f] = centres[f, j]
            for i in range(max(first, j), min(first + STRIP, size)):
                total = 0.0
                for p in range(views.shape[1]):
                    x, s[0] = views[i, p], 0.0
                    for f in range(width):
                        s[0] += part(metric, x[f], z[f])
                    radial(shape, table, s, 1, 0, rows)
                    total += rows[0, 0]
                out[i, j] += left[i] * right[j] * total

    return loop


@cache
def _run_sum(variant: Variant, directed: bool, with_gradients: bool) -> Any:
    """The sum over the centres from `first` to `stop` at one view `x`; its gradient is added to `slopes`."""
    metric, shape, _, _, width = variant
    order = int(directed) + int(with_gradients)

    @cuda.jit(device=True)
    def run_sum(
        table: Any, x: Any, centres: Any, directions: Any, weights: Any, first: int, stop: int, slopes: Any
    ) -> float:
        s, rows = cuda.local.array(1, np.float64), cuda.local.array((RADIAL_ROWS, 1), np.float64)
        mixed, value = curvatures(metric)[1], 0.0
        for k in range(first, stop):
            z, direction, s[0], along = centres[k], directions[k], 0.0, 0.0
            for f in range(width):
                s[0] += part(metric, x[f], z[f])
                if directed:
                    along += slope(metric, z[f], x[f]) * direction[f]
            radial(shape, table, s, 1, order, rows)
            value += weights[k] * rows[0, 0]
            if directed:
                value += along * rows[1, 0]
            if with_gradients:
                factor = weights[k] * rows[1, 0]
                if directed:
                    factor += along * rows[2, 0]
                for f in range(width):
                    slopes[f] += factor * slope(metric, x[f], z[f])
                    if directed:
                        slopes[f] += mixed * rows[1, 0] * direction[f]
        return value

    return run_sum


@cache
def sum_loop(variant: Variant, directed: bool, with_gradients: bool) -> Any:
    """Adds an expansion at `points`, without their norms, to `out` (lanes, 1 + D or 1, points).

    Each lane takes its share of the centres, so that few points still occupy the GPU. `weights` has one row
    for all points, or a row for each.
    """
    _, _, table_rows, table_columns, width = variant
    run_sum = _run_sum(variant, directed, with_gradients)

    @cuda.jit
    def loop(
        parameters: Any,
        columns: Any,
        scales: Any,
        centres: Any,
        directions: Any,
        weights: Any,
        points: Any,
        out: Any,
    ) -> None:
        table = cuda.local.array((table_rows, table_columns), np.float64)
        x, slopes = cuda.local.array(width, np.float64), cuda.local.array(width, np.float64)
        _load(parameters, table)
        lanes, count = len(out), len(points)
        for task in range(cuda.grid(1), lanes * count, cuda.gridsize(1)):
            lane, i = task // count, task % count
            own, value = weights[i if len(weights) > 1 else 0], 0.0
            for p in range(len(columns)):
                for f in range(width):
                    x[f] = scales[f] * points[i, columns[p, f]]
                for first in range(lane * RUN, len(centres), lanes * RUN):
                    for f in range(width):
                        slopes[f] = 0.0
                    stop = min(first + RUN, len(centres))
                    value += run_sum(table, x, centres, directions, own, first, stop, slopes)
                    if with_gradients:
                        for f in range(width):
                            out[lane, 1 + columns[p, f], i] += scales[f] * slopes[f]
            out[lane, 0, i] += value

    return loop
