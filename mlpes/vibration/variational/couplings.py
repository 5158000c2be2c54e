"""Sums of products of a stretch and a bend operator, in the contracted functions."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from mlpes.runtime.compiled import compiled, compiled_sum
from mlpes.runtime.threads import run_chunks, serial_blas
from mlpes.vibration.variational.axes import CoordinateAxis
from mlpes.vibration.variational.expansions import Expansion
from mlpes.vibration.variational.kinetic import KineticTerm
from mlpes.vibration.variational.primitives import Primitives
from mlpes.vibration.variational.resolution import Resolution

_LANES = 8  # The terms are padded to a whole number of the processor's vectors.
_CHUNK = 1_000_000  # matrix elements that are worth a thread's while


@dataclass(frozen=True, eq=False)
class Contracted:
    """Eigenfunctions of one group: `vectors` (primitives, functions), with their `energies`.

    They are sorted by `blocks`, and within each by `heights`, the mean of their primitives' heights.
    """

    primitives: Primitives
    vectors: np.ndarray
    energies: np.ndarray
    heights: np.ndarray
    blocks: np.ndarray

    def span(self, block: int) -> slice:
        """The functions of one block."""
        return slice(*np.searchsorted(self.blocks, [block, block + 1]).tolist())

    def to_content(self) -> dict[str, Any]:
        axes = [
            {field.name: getattr(axis, field.name) for field in fields(axis)} for axis in self.primitives.axes
        ]
        return vars(self) | {"primitives": {"axes": axes, "margin": self.primitives.margin}}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "Contracted":
        axes = [CoordinateAxis(**axis) for axis in content["primitives"]["axes"]]
        parts: dict[str, Any] = {"primitives": Primitives(axes, content["primitives"]["margin"])}
        return cls(**content | parts)


@dataclass(frozen=True, eq=False)
class Couplings:
    """The sum over k of `stretch[:, :, k]` x `bend[:, :, k]`. Single precision is ample for couplings."""

    stretch: np.ndarray
    bend: np.ndarray

    def diagonal(self) -> np.ndarray:
        """(stretch functions, bend functions)"""
        return np.diagonal(self.stretch).T @ np.diagonal(self.bend)

    def between(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The matrix between two lists (n, 2) of pairs of a stretch and a bend function."""
        matrix = np.empty((len(rows), len(columns)), np.float32)
        pairs = np.ascontiguousarray(rows), np.ascontiguousarray(columns)
        run_chunks(
            partial(_fill, self.stretch, self.bend, *pairs, matrix), len(rows), _CHUNK // max(len(columns), 1)
        )
        return matrix

    def apply(
        self, pairs: np.ndarray, coefficients: np.ndarray, tiles: Sequence[tuple[slice, slice]]
    ) -> list[np.ndarray]:
        """The couplings times one vector over `pairs`, on each (bends, stretches) tile of all pairs.

        Pairs that share a stretch function are summed over their bend functions first, which leaves one
        column of a matrix product. High stretch functions occur only with a few low bend functions, so for
        those pairs the roles are exchanged.
        """
        by_stretch = _worth_a_column(pairs)
        summed_bends = _PartialSums(self.stretch, self.bend, pairs[by_stretch], coefficients[by_stretch])
        summed_stretches = _PartialSums(
            self.bend, self.stretch, pairs[~by_stretch, ::-1], coefficients[~by_stretch]
        )
        everything = slice(0, len(self.stretch))
        first, second = summed_bends.kept(everything), summed_stretches.summed(everything)
        return [
            summed_bends.summed(bends) @ first[stretches].T
            + summed_stretches.kept(bends) @ second[stretches].T
            for bends, stretches in tiles
        ]


class _PartialSums:
    """Both factors (functions, columns) of a vector's image, for `pairs` of a kept and a summed group."""

    def __init__(self, kept: np.ndarray, summed: np.ndarray, pairs: np.ndarray, coefficients: np.ndarray):
        order = np.argsort(pairs[:, 1], kind="stable")  # so that a row of `summed` is read once
        self._kept, self._summed = kept, summed
        self._members, slots = np.unique(pairs[order, 0], return_inverse=True)
        self._sources = slots, pairs[order, 1], coefficients[order].astype(np.float32)

    def kept(self, rows: slice) -> np.ndarray:
        return self._kept[self._members, rows].transpose(1, 0, 2).reshape(rows.stop - rows.start, -1)

    def summed(self, rows: slice) -> np.ndarray:
        count, terms = rows.stop - rows.start, self._summed.shape[2]
        sums = np.zeros((len(self._members), count * terms), np.float32)
        _add_rows(self._summed.reshape(len(self._summed), -1), *self._sources, rows.start * terms, sums)
        return sums.reshape(len(sums), count, terms).transpose(1, 0, 2).reshape(count, -1)


def _worth_a_column(pairs: np.ndarray) -> np.ndarray:
    """The pairs of the commonest stretch functions: so many that the rest have the fewest bends to add."""
    counts = np.bincount(pairs[:, 0])
    ranks = np.argsort(np.argsort(-counts, kind="stable"))[pairs[:, 0]]
    last = np.full(pairs[:, 1].max() + 1, -1)
    np.maximum.at(last, pairs[:, 1], ranks)
    columns = np.arange(len(counts) + 1)
    bends_left = len(last) - np.searchsorted(np.sort(last), columns)
    return ranks < (columns + bends_left).argmin()


def project_couplings(
    groups: tuple[Contracted, Contracted],
    resolution: Resolution,
    function: Expansion,
    kinetic: Sequence[KineticTerm] = (),
    powers: np.ndarray | None = None,
) -> Couplings:
    """The products of a function, and any `kinetic` terms with these `powers`, each factor less its mean."""
    count = function.rank + len(kinetic)
    stretch = _Projector(groups[0], resolution.stretches.coupled, count)
    bend = _Projector(groups[1], resolution.bends.coupled, count)

    def work(k: int, _: int) -> None:
        if k < function.rank:
            stretch.put(k, function.factor(k, 0, stretch.primitives), 1, 0.5)
            bend.put(k, function.factor(k, 1, bend.primitives), 1, 0.5)
        elif powers is not None:
            term = kinetic[k - function.rank]
            stretch.put(k, stretch.primitives.product_matrix(term.stretch), term.parity, 0.5)
            bend.put(k, bend.primitives.matrix(term.bend, powers, np.float32), term.parity, 1.0)

    with serial_blas():
        run_chunks(work, count, 1, "Coupling stretches and bends")
    return Couplings(stretch.interleaved(), bend.interleaved())


class _Projector:
    """Collects matrices in one group's contracted functions."""

    def __init__(self, group: Contracted, margin: float, count: int):
        self.primitives = Primitives(group.primitives.axes, margin)
        vectors = group.vectors[group.primitives.find(self.primitives.quanta)].astype(np.float32)
        self._parts = []  # A block's functions are zero on most primitives, which are left out.
        for span in map(group.span, np.unique(group.blocks)):
            (rows,) = np.nonzero(vectors[:, span].any(axis=1))
            self._parts.append((span, rows, vectors[rows, span]))
        self._matrices = np.zeros((-(-count // _LANES) * _LANES, *[len(group.energies)] * 2), np.float32)

    def put(self, term: int, matrix: np.ndarray, parity: int, scale: float) -> None:
        """Set a term to scale * (X + parity * X^T), for X the `matrix` less its mean."""
        matrix[np.diag_indices(len(matrix))] -= matrix[0, 0]
        matrix = matrix.astype(np.float32, copy=False)
        half = np.hstack([matrix[rows].T @ vectors for _, rows, vectors in self._parts])
        whole = np.vstack([vectors.T @ half[rows] for _, rows, vectors in self._parts])
        self._matrices[term] = scale * (whole.T + parity * whole)

    def interleaved(self) -> np.ndarray:
        """(functions, functions, terms), so that a matrix element of the whole is one short dot product."""
        return np.ascontiguousarray(self._matrices.transpose(1, 2, 0))


@compiled_sum
def _fill(
    stretch: np.ndarray,
    bend: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        s, b = np.uint64(rows[i, 0]), np.uint64(rows[i, 1])
        for j in range(len(columns)):
            t, c = np.uint64(columns[j, 0]), np.uint64(columns[j, 1])
            total = np.float32(0)
            for k in range(stretch.shape[2]):
                total += stretch[s, t, k] * bend[b, c, k]
            out[i, j] = total


@compiled
def _add_rows(
    table: np.ndarray, slots: np.ndarray, rows: np.ndarray, factors: np.ndarray, first: int, out: np.ndarray
) -> None:
    """out[slots[i], c] += factors[i] * table[rows[i], first + c]"""
    for i in range(len(slots)):
        target, source, factor = out[slots[i]], table[rows[i], first:], factors[i]
        for c in range(len(target)):
            target[c] += factor * source[c]
