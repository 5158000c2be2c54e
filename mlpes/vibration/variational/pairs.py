"""A Hamiltonian in pairs of functions from two sets: stretches and bends, or vibrations and rotations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mlpes.runtime.compiled import compiled, compiled_sum
from mlpes.runtime.threads import run_chunks

_LANES = 8  # The terms are padded to a whole number of the processor's vectors.
_CHUNK = 1_000_000  # matrix elements that are worth a thread's while


@dataclass(frozen=True, eq=False)
class Factors:
    """One set of functions, with their `energies` before they are coupled to the other set.

    They are sorted by `blocks`, and within each by `heights`, which are 1 at the edge of their basis.
    """

    energies: np.ndarray
    heights: np.ndarray
    blocks: np.ndarray

    def span(self, block: int) -> slice:
        """The functions of one block."""
        return slice(*np.searchsorted(self.blocks, [block, block + 1]).tolist())


@dataclass(frozen=True, eq=False)
class PairHamiltonian:
    """The energies of a `first` and a `second` function, plus their `couplings`."""

    first: Factors
    second: Factors
    couplings: Couplings

    def uncoupled(self, pairs: np.ndarray) -> np.ndarray:
        return self.first.energies[pairs[:, 0]] + self.second.energies[pairs[:, 1]]

    def among(self, pairs: np.ndarray) -> np.ndarray:
        """The whole matrix in a list (n, 2) of pairs."""
        return self.couplings.between(pairs, pairs) + np.diag(self.uncoupled(pairs))


@dataclass(frozen=True, eq=False)
class Couplings:
    """The sum over k of `first[:, :, k]` x `second[:, :, k]`. Single precision is ample for couplings."""

    first: np.ndarray
    second: np.ndarray

    def diagonal(self) -> np.ndarray:
        """(first functions, second functions)"""
        return np.diagonal(self.first).T @ np.diagonal(self.second)

    def between(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The matrix between two lists (n, 2) of pairs."""
        matrix = np.empty((len(rows), len(columns)), np.float32)
        pairs = np.ascontiguousarray(rows), np.ascontiguousarray(columns)
        run_chunks(
            partial(_fill, self.first, self.second, *pairs, matrix), len(rows), _CHUNK // max(len(columns), 1)
        )
        return matrix

    def apply(
        self, pairs: np.ndarray, coefficients: np.ndarray, tiles: Sequence[tuple[slice, slice]]
    ) -> list[np.ndarray]:
        """The couplings times one vector over `pairs`, on each (second, first) tile of all pairs.

        Pairs that share a first function are summed over their second functions beforehand, which leaves one
        column of a matrix product. High first functions occur only with a few low second ones, so for those
        pairs the roles are exchanged.
        """
        by_first = _worth_a_column(pairs)
        summed_seconds = _PartialSums(self.first, self.second, pairs[by_first], coefficients[by_first])
        summed_firsts = _PartialSums(self.second, self.first, pairs[~by_first, ::-1], coefficients[~by_first])
        everything = slice(0, len(self.first))
        kept, summed = summed_seconds.kept(everything), summed_firsts.summed(everything)
        return [
            summed_seconds.summed(seconds) @ kept[firsts].T + summed_firsts.kept(seconds) @ summed[firsts].T
            for seconds, firsts in tiles
        ]


def interleaved(matrices: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """(functions, functions, terms) for `Couplings`, so that an element is one short dot product."""
    terms = np.moveaxis(np.asarray(matrices), 0, 2)
    stack = np.zeros((*terms.shape[:2], len(matrices) + -len(matrices) % _LANES), np.float32)
    stack[..., : len(matrices)] = terms
    return stack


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
    """The pairs of the commonest first functions: so many that the rest have the fewest second ones."""
    counts = np.bincount(pairs[:, 0])
    ranks = np.argsort(np.argsort(-counts, kind="stable"))[pairs[:, 0]]
    last = np.full(pairs[:, 1].max() + 1, -1)
    np.maximum.at(last, pairs[:, 1], ranks)
    columns = np.arange(len(counts) + 1)
    seconds_left = len(last) - np.searchsorted(np.sort(last), columns)
    return ranks < (columns + seconds_left).argmin()


@compiled_sum
def _fill(
    first: np.ndarray,
    second: np.ndarray,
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
            for k in range(first.shape[2]):
                total += first[s, t, k] * second[b, c, k]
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
