"""The variational solution in those products of a stretch and a bend function that matter."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import block_diag, eigh

from mlpes.runtime.compiled import inner_sum
from mlpes.runtime.threads import run_chunks, serial_blas
from mlpes.vibration.contraction import Contracted, Hamiltonian

_MOST_PAIRS = 36_000  # their matrix takes 2.6 GB
_HIGHEST = 1.25  # the sum of two functions' heights, each 1 at the edge of its own basis
_OVERSHOOT = 150.0  # cm-1 beyond the span, up to which the core's levels are asked how far they will fall
_PANEL = 512
_BAND = 48
_FLOOR = 3e-3  # times the root of what may be neglected: smaller coefficients point to no new pair


@dataclass(frozen=True, eq=False)
class Solution:
    """Levels as `vectors` (pairs, levels) over `pairs` (pairs, 2) of a stretch and a bend function.

    `energies` ascend from the minimum of the potential, and go on beyond the levels that have a vector.
    `neglected` estimates how much lower each level would lie with the pairs that were left out.
    """

    stretches: Contracted
    bends: Contracted
    pairs: np.ndarray
    vectors: np.ndarray
    energies: np.ndarray
    neglected: np.ndarray

    @property
    def full(self) -> bool:
        return len(self.pairs) >= _MOST_PAIRS

    @property
    def sound(self) -> bool:
        """Whether the lowest level is the ground state, and no artefact at the edge of the basis."""
        return bool(self.energies[0] > 0 and self.vectors[0, 0] ** 2 > 0.3 and not self.pairs[0].any())


def solve_coupled(hamiltonian: Hamiltonian, max_energy: float, neglect: float) -> Solution:
    """Start from the pairs of low energy, and add those that perturbation theory points to, a few times over.

    Perturbation theory only chooses: the energies are eigenvalues of the Hamiltonian in the chosen pairs.
    """
    stretches, bends = hamiltonian.stretches, hamiltonian.bends
    diagonal = bends.energies[:, None] + stretches.energies
    diagonal += np.diagonal(hamiltonian.bend_factors).T @ np.diagonal(hamiltonian.stretch_factors)
    heights = bends.heights[:, None] + stretches.heights
    span = 1.08 * max_energy + 100
    low = (diagonal < diagonal[0, 0] + span + 500) & (heights <= _HIGHEST)
    candidates = (heights <= _HIGHEST) & ~low
    if candidates.sum() < 600:
        low, candidates = low | candidates, np.zeros_like(low)
    matrix = _Matrix(hamiltonian, np.argwhere(low)[:, ::-1], 1.01 * max_energy + 20, span)
    neglected = np.zeros(1)
    for looseness in (30, 1, 1, 1, 1) if candidates.any() else ():
        pairs = np.argwhere(candidates)[:, ::-1]
        gains = matrix.gains(candidates, diagonal[candidates], _FLOOR * np.sqrt(neglect))
        # What a late round finds is small, and as well counted as included.
        enough = len(matrix.pairs) > low.sum() and gains.sum(axis=0).max() < 1.7 * neglect
        chosen = _choose(gains, looseness * neglect, 0 if enough else _MOST_PAIRS - len(matrix.pairs))
        neglected = gains[~chosen].sum(axis=0)
        if chosen.any():
            matrix.extend(pairs[chosen], diagonal[candidates][chosen], looseness * neglect / 12)
            candidates[pairs[chosen, 1], pairs[chosen, 0]] = False
        settled = looseness == 1 and chosen.sum() < 0.3 * len(matrix.pairs)
        if settled or not candidates.any() or matrix.energies[0] < 0:
            break
    neglected = np.pad(neglected, (0, len(matrix.energies) - len(neglected)), "edge")
    return Solution(stretches, bends, matrix.pairs, matrix.vectors, matrix.energies, neglected)


def _choose(gains: np.ndarray, neglect: float, room: int) -> np.ndarray:
    """The fewest candidates such that the rest gain no level more than `neglect`.

    Gains are summed over levels, which treats the partners of a degenerate level alike.
    """
    emphasis, chosen = np.ones(gains.shape[1], np.float32), np.zeros(len(gains), bool)
    if room <= 0:
        return chosen
    for _ in range(3):
        order = np.argsort(gains @ emphasis)
        lost = np.cumsum(gains[order], axis=0)
        spared = max(int(np.searchsorted(lost.max(axis=1), neglect)), len(gains) - room)
        if spared:
            emphasis *= np.maximum(lost[spared - 1] / (lost[spared - 1].max() + 1e-30), 0.3)
    chosen[order[spared:]] = True
    return chosen


class _Matrix:
    """The Hamiltonian in a growing list of pairs, and its eigenpairs up to `span` above the lowest.

    Only those up to `wanted` are converged, and those that more pairs would bring down to it. The first pairs
    are a core that is diagonalised in full; the others enter by Davidson's corrections.
    """

    def __init__(self, hamiltonian: Hamiltonian, core: np.ndarray, wanted: float, span: float):
        self._wanted = wanted
        self._hamiltonian, self._span, self.pairs = hamiltonian, span, core
        self._core = self._couplings(core, core) + np.diag(self._uncoupled(core))
        self._panels: list[np.ndarray] = []
        self._diagonal = np.zeros(0)
        self.energies, vectors = eigh(self._core, driver="evd")
        self.vectors = vectors[:, : self._count(span + _OVERSHOOT)]
        self._followed: int | None = None

    def _count(self, term_value: float) -> int:
        return int((self.energies <= self.energies[0] + term_value).sum())

    def _uncoupled(self, pairs: np.ndarray) -> np.ndarray:
        return (
            self._hamiltonian.stretches.energies[pairs[:, 0]] + self._hamiltonian.bends.energies[pairs[:, 1]]
        )

    def _couplings(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        block = np.empty((len(rows), len(columns)), np.float32)
        factors = self._hamiltonian.stretch_factors, self._hamiltonian.bend_factors
        work = partial(_fill, *factors, np.ascontiguousarray(rows), np.ascontiguousarray(columns), block)
        run_chunks(work, len(rows), max(32, 1_000_000 // len(columns)))
        return block

    def gains(self, candidates: np.ndarray, diagonal: np.ndarray, floor: float) -> np.ndarray:
        """(candidates, levels): by how much each pair in a (bends, stretches) mask would lower each level.

        A level can start a sixth too high, and would stay above the range unless it had its say here.
        """
        count = self._count(self._wanted)
        if self._followed is None:
            above = np.r_[0, count : self.vectors.shape[1]]
            self._followed = self._coming_down(above, self._gains(above, candidates, diagonal, floor))
            self.vectors = self.vectors[:, : max(self._followed, self._count(self._span))]
        levels = np.arange(max(count, self._followed))
        gains = self._gains(levels, candidates, diagonal, floor)
        self._followed = self._coming_down(levels, gains)
        return gains[:, : max(count, self._followed)]

    def _coming_down(self, levels: np.ndarray, gains: np.ndarray) -> int:
        """How many levels there are up to the last of these that its gains may bring within the range."""
        totals = gains.sum(axis=0)
        expected = self.energies[levels] - 1.1 * totals - (self.energies[0] - totals[0])
        return int(levels[expected <= self._wanted].max(initial=0)) + 1

    def _gains(
        self, levels: np.ndarray, candidates: np.ndarray, diagonal: np.ndarray, floor: float
    ) -> np.ndarray:
        """Second-order perturbation theory, from the pairs that have a coefficient above `floor`."""
        sources = np.abs(self.vectors[:, levels]).max(axis=1) > floor
        pairs, vectors = self.pairs[sources], self.vectors[np.ix_(sources, levels)].astype(np.float32)
        parts = {}

        def work(first: int, stop: int) -> None:
            parts[first] = self._pushes(pairs, vectors, candidates[first:stop], first)

        with serial_blas():
            run_chunks(work, len(candidates), _BAND, "Choosing the basis")
        gains = np.vstack([parts.pop(first) for first in sorted(parts)]) ** 2
        gaps = diagonal.astype(np.float32)[:, None] - self.energies[levels].astype(np.float32)
        gains /= np.abs(gaps).clip(100)
        return gains

    def _pushes(self, pairs: np.ndarray, vectors: np.ndarray, band: np.ndarray, first: int) -> np.ndarray:
        """The couplings times `vectors` over `pairs`, in the `band` of the mask from bend `first` on."""
        band = band[:, : np.flatnonzero(band.any(axis=0)).max(initial=0) + 1]
        stretch = self._hamiltonian.stretch_factors[:, : band.shape[1]].transpose(0, 2, 1).copy()
        bend = self._hamiltonian.bend_factors[:, first : first + len(band)]
        pushes = np.zeros((vectors.shape[1], band.size), np.float32)
        block = np.empty((_PANEL // 2, *band.shape), np.float32)
        for at in range(0, len(pairs), len(block)):
            part = pairs[at : at + len(block)]
            for row, (s, b) in zip(block, part):
                np.matmul(bend[b], stretch[s], out=row)
            pushes += vectors[at : at + len(part)].T @ block[: len(part)].reshape(len(part), -1)
        return pushes.T[band.ravel()]

    def extend(self, pairs: np.ndarray, diagonal: np.ndarray, precision: float) -> None:
        """Add pairs, and solve again until no level has more than `precision` left to gain."""
        known, self.pairs = len(self.pairs), np.vstack([self.pairs, pairs])
        self._diagonal = np.append(self._diagonal, diagonal)
        for at in range(known, len(self.pairs), _PANEL):
            self._panels.append(self._couplings(self.pairs[at : at + _PANEL], self.pairs[: at + _PANEL]))
        size = len(self._core)
        border = np.vstack([panel[:, :size] for panel in self._panels])
        new = np.pad(self.vectors[size:], ((0, len(pairs)), (0, 0)))
        if known == size:
            new = border @ self.vectors / (self._diagonal[:, None] - self.energies[: new.shape[1]]).clip(200)
        space = images = np.zeros((len(border), 0))
        small = self._core
        for _ in range(25):
            new = _orthonormal(new, space)
            space, images = np.hstack([space, new]), np.hstack([images, self._apply(new)])
            rows = np.hstack([new.T.astype(np.float32) @ border, new.T @ images])
            small = np.block([[small, rows[:, : len(small)].T], [rows]])
            self.energies, mixing = eigh(small, driver="evd")
            mixing = mixing[:, : max(self._followed or 0, self._count(self._span))]
            energies, outer = self.energies[: mixing.shape[1]], space @ mixing[size:]
            self.vectors = np.vstack([mixing[:size], outer])
            residuals = border @ mixing[:size].astype(np.float32) + images @ mixing[size:] - outer * energies
            new = residuals / (self._diagonal[:, None] - energies).clip(200)
            # A level above the range matters only if it may yet come down into it.
            excess = (energies - energies[0] - self._wanted).clip(0)
            left = (new * residuals).sum(axis=0) / (precision + excess / 20)
            if left.max() < 1 or energies[0] < 0:
                break
            new = new[:, left > 0.5]
            if space.shape[1] > 2.5 * len(energies):
                turn = np.linalg.qr(mixing[size:])[0]
                space, images, both = space @ turn, images @ turn, block_diag(np.eye(size), turn)
                small = both.T @ small @ both

    def _apply(self, vectors: np.ndarray) -> np.ndarray:
        """The Hamiltonian outside the core, times vectors."""
        size, single = len(self._core), vectors.astype(np.float32)
        result = np.zeros_like(single)
        for panel in self._panels:
            stop = panel.shape[1] - size
            start = stop - len(panel)
            result[start:stop] += panel[:, size:] @ single[:stop]
            result[:start] += panel[:, size : size + start].T @ single[start:stop]
        return result + self._uncoupled(self.pairs[size:])[:, None] * vectors


def _orthonormal(new: np.ndarray, space: np.ndarray) -> np.ndarray:
    """An orthonormal basis of what the `new` vectors add to an orthonormal `space`."""
    new = new / (np.linalg.norm(new, axis=0) + 1e-300)
    for _ in range(2):
        new -= space @ (space.T @ new)
        squares, turn = np.linalg.eigh(new.T @ new)
        new = new @ (turn[:, squares > 1e-8] / np.sqrt(squares[squares > 1e-8]))
        if squares.min(initial=1) > 1e-3:
            break
    return new


@inner_sum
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
