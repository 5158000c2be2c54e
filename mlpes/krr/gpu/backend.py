"""The work that the regression hands to the GPU: which is worth it, and moving its arrays there and back."""

import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cupy
import numpy as np

from mlpes.krr.accelerator import KernelSum
from mlpes.krr.expansion import Expansion
from mlpes.krr.gpu import loops
from mlpes.krr.gpu.agreement import require_agreement
from mlpes.krr.gpu.factor import STRIP, GpuCholesky
from mlpes.krr.points import Points
from mlpes.krr.system import kernel_triangle
from mlpes.krr.term import Term

MOST_ROWS = 46_340  # CuPy calls cuSOLVER with 32-bit sizes, which must hold the square
MOST_WIDTH = 512  # features; every thread keeps its own copy of them
_BUSY_THREADS = 65_536
_CHUNK_NUMBERS = 4_000_000  # features that one CPU thread prepares at once
_CHECKED_POINTS = 4
_turn = threading.Lock()  # CPU threads compute descriptors side by side, and queue for the GPU


@dataclass(eq=False)
class Gpu:
    """Smaller systems than `least_rows`, and sums of fewer kernels than `least_kernels`, stay on the CPU."""

    least_rows: int = 500
    least_kernels: int = 1_000_000
    _checked: set[tuple[loops.Variant, bool, bool]] = field(default_factory=set)

    def chunk_size(self, term: Term) -> int | None:
        """How many points to predict at once, or None if that is left to the CPU."""
        return min(_BUSY_THREADS, _CHUNK_NUMBERS // term.columns.shape[1]) if _fits(term) else None

    def add_to(self, expansion: KernelSum, x: np.ndarray, values: np.ndarray, gradients: np.ndarray) -> bool:
        """As `Expansion.add_to`. False means that it is left to the CPU."""
        kernels = len(x) * len(expansion.centres) * len(expansion.term.columns)
        if len(x) <= _CHECKED_POINTS or kernels < self.least_kernels or not _fits(expansion.term):
            return False
        kind = loops.Variant.of(expansion.term), expansion.directions is not None, len(gradients) > 0
        if kind not in self._checked:
            _check_sums(expansion, len(gradients) > 0)
            self._checked.add(kind)
        _add_sums(expansion, x, values, gradients)
        return True

    def factorise(
        self, terms: Sequence[Term], points: Points, ridges: np.ndarray
    ) -> tuple[GpuCholesky, np.ndarray] | None:
        """The factor and the kernel matrix's diagonal. None means that it is left to the CPU."""
        if points.rows < self.least_rows:
            return None
        if points.rows <= MOST_ROWS:
            try:
                return _factorise(terms, points, ridges)
            except MemoryError:
                pass
        warnings.warn(
            f"a fit to {points.rows:,} rows is too large for the GPU, so it runs on the CPU", stacklevel=2
        )
        return None


def _fits(term: Term) -> bool:
    return term.columns.shape[1] <= MOST_WIDTH


def _upload(*arrays: np.ndarray) -> list[Any]:
    return [cupy.asarray(np.ascontiguousarray(array)) for array in arrays]


def _add_sums(expansion: KernelSum, x: np.ndarray, values: np.ndarray, gradients: np.ndarray) -> None:
    term, centres, directions = expansion.term, expansion.centres, expansion.directions
    wanted, lanes = len(gradients) > 0, min(-(-_BUSY_THREADS // len(x)), -(-len(centres) // loops.RUN))
    basis = centres, centres if directions is None else directions, np.atleast_2d(expansion.weights)
    with _turn:
        loop = loops.sum_loop(loops.Variant.of(term), directions is not None, wanted)
        out = cupy.zeros((lanes, 1 + wanted * x.shape[1], len(x)))
        arguments = _upload(*term.form[2:], *basis, x)
        loop[loops.GRID](*arguments, out)
        sums = cupy.asnumpy(out.sum(axis=0))
    norms, log_slopes = term.norms(x)
    values += norms * sums[0]
    if wanted:
        gradients += norms[:, None] * (sums[1:].T + sums[0][:, None] * log_slopes)


def _check_sums(expansion: KernelSum, with_gradients: bool) -> None:
    """Try a newly compiled loop near a few centres, with weights that do not cancel as fitted ones do."""
    term, centres, random = expansion.term, expansion.centres, np.random.default_rng(0)
    directions = None if expansion.directions is None else random.normal(size=centres.shape)
    unscaled = replace(term, scales=np.ones(centres.shape[1]))
    probe = Expansion(unscaled, centres, random.uniform(1, 2, len(centres)), directions)
    x = np.zeros((_CHECKED_POINTS, 1 + term.columns.max()))
    x[:, term.columns] = centres[random.integers(len(centres), size=len(x)), None]
    x *= random.uniform(0.99, 1.01, x.shape)
    results = []
    for add in (_add_sums, Expansion.add_to):  # the second keeps so few points on the CPU
        values, gradients = np.zeros(len(x)), np.zeros((len(x) * with_gradients, x.shape[1]))
        add(probe, x, values, gradients)
        results.append(np.append(values, gradients * np.abs(x).max()))
    require_agreement("a sum of kernels", *results)


def _factorise(terms: Sequence[Term], points: Points, ridges: np.ndarray) -> tuple[GpuCholesky, np.ndarray]:
    matrix = _kernel_triangle(terms, points)
    diagonal = cupy.asnumpy(matrix.diagonal().copy())
    factor = GpuCholesky(matrix, ridges)
    _check_factor(factor, terms, points, ridges)
    return factor, diagonal


def _kernel_triangle(terms: Sequence[Term], points: Points) -> Any:
    matrix = cupy.zeros((points.rows, points.rows))
    if len(points.sloped) or not all(map(_fits, terms)):
        built = kernel_triangle(terms, points)
        for start in range(0, len(built), STRIP):  # CuPy stages each upload in pinned memory
            matrix[start : start + STRIP] = cupy.asarray(built[start : start + STRIP])
        return matrix
    x = np.require(points.x, float, ("C", "W"))
    for term in terms:
        norms = term.norms(x)[0]
        arguments = _upload(term.form[2], term.views(x), term.first_view(x).T, term.amplitude * norms, norms)
        with _turn:
            loops.matrix_loop(loops.Variant.of(term))[loops.GRID](*arguments, matrix)
    return matrix


def _check_factor(factor: GpuCholesky, terms: Sequence[Term], points: Points, ridges: np.ndarray) -> None:
    """L L^T must give back the CPU's kernel values, however ill conditioned the matrix is."""
    rows = np.unique(np.linspace(0, len(points) - 1, 16).astype(int))
    lower = kernel_triangle(terms, Points(points.x[rows], points.y[rows]))
    expected = lower + np.tril(lower, -1).T + np.diag(ridges[rows])
    sizes = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    require_agreement("a factorised kernel matrix", factor.product_block(rows) / sizes, expected / sizes)
