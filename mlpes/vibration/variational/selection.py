"""The levels in those pairs of functions that matter, block by block.

By second-order perturbation theory a pair p outside the chosen ones would lower level n by its gain

    |<p|H|n>|^2 / (H_pp - E_n).

Pairs are added until the gains of all others sum to little, and that sum is then taken off the level (Huron,
Malrieu and Rancurel, J. Chem. Phys. 58, 5745 (1973), with Epstein and Nesbet's denominators).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mlpes.runtime.threads import run_chunks, serial_blas
from mlpes.vibration.variational.davidson import LEAST_GAP, PairMatrix
from mlpes.vibration.variational.pairs import PairHamiltonian

_MOST_PAIRS = 30_000  # in one block; their matrix takes 1.8 GB
_FEW_PAIRS = 600  # So few are simply diagonalised.
_HIGHEST = 1.25  # the sum of two functions' heights, each 1 at the edge of its own basis
CORE = 500.0  # cm-1 above the levels, up to which every pair is taken: couplings move them about so far
_BAND = 96  # second functions in a tile, whose partial sums then stay in the cache
# Coefficients below a floor are left out of the gains. With 1 cm-1 to be neglected, this floor changes their
# sum by a fifth at most, and that share stays as it is if the floor follows this power of the neglect.
_FLOOR, _FLOOR_POWER = 6e-4, 0.75
_ROUGH = 8.0  # times the floor, for gains that only point to pairs
_HIGHEST_FLOOR = 0.02  # Even a level that is only watched needs its leading coefficients.
_FIRST_LOOSENESS = 10.0  # The core's gains are rough, so the first choice takes only the plain cases.
_CARRIED_LOOSENESS = 0.3  # A coarser solution knows only part of the pairs that will matter.
_SLACK = 1.5  # Gains within this factor of what is allowed are not worth another round.
_ROUNDS = 5  # Three mostly suffice; more means that pairs keep pointing to new ones, as near a hole.
_PRECISION = 1 / 40  # of the neglect, to which eigenvalues are converged
_WATCHED = 1 / 40  # of its height above the wanted range, by which a level that is only watched may be off
_SCORES = 256  # bins in which candidates are ranked


@dataclass(frozen=True, eq=False)
class BlockLevels:
    """Levels of one block, as `vectors` (pairs, levels) over `pairs` (pairs, 2), with ascending `energies`.

    The energies hold the gains of the pairs that were left out, whose sums are `neglected`. `owed`
    (functions, levels) is the gain of all pairs with each first function, then with each second one.
    """

    pairs: np.ndarray
    vectors: np.ndarray
    energies: np.ndarray
    neglected: np.ndarray
    owed: np.ndarray

    @property
    def full(self) -> bool:
        return len(self.pairs) >= _MOST_PAIRS

    def perturbed(self, matrix: np.ndarray) -> BlockLevels:
        """The eigenvectors among these levels, once `matrix` is added to the Hamiltonian."""
        energies, mixing = np.linalg.eigh(np.diag(self.energies) + matrix)
        return replace(self.combined(mixing), energies=energies)

    def combined(self, mixing: np.ndarray) -> BlockLevels:
        """New levels, one for each of the orthonormal columns of `mixing`."""
        means = (values @ mixing**2 for values in (self.energies, self.neglected, self.owed))
        return BlockLevels(self.pairs, self.vectors @ mixing, *means)

    def only(self, kept: np.ndarray) -> BlockLevels:
        return BlockLevels(
            self.pairs,
            *(values[..., kept] for values in (self.vectors, self.energies, self.neglected, self.owed)),
        )


@dataclass(frozen=True)
class Window:
    """Term values up to `wanted` are converged, and those up to `watched` followed in case they come down."""

    wanted: float
    watched: float


class Candidates:
    """All `pairs` (first, second) of one block, tile by tile, with the `hamiltonian`'s `diagonal`."""

    def __init__(self, hamiltonian: PairHamiltonian, block: int):
        self.hamiltonian, first, second = hamiltonian, hamiltonian.first, hamiltonian.second
        self._tiles, self._masks, pairs = [], [], [np.zeros((0, 2), int)]
        for second_block in np.unique(second.blocks):
            rows, columns = second.span(second_block), first.span(second_block ^ block)
            for start in range(rows.start, rows.stop, _BAND):
                band = slice(start, min(start + _BAND, rows.stop))
                mask = second.heights[band, None] + first.heights[columns] <= _HIGHEST
                if width := int(mask[0].sum()):
                    self._tiles.append((band, slice(columns.start, columns.start + width)))
                    self._masks.append(mask[:, :width])
                    pairs.append(np.argwhere(mask)[:, ::-1] + (columns.start, start))
        self.pairs = np.vstack(pairs)
        diagonal = first.energies[:, None] + second.energies + hamiltonian.couplings.diagonal()
        self.diagonal = diagonal[tuple(self.pairs.T)]

    def pushes(self, matrix: PairMatrix, floors: np.ndarray) -> np.ndarray:
        """(levels, candidates): <p|H|n>, from the coefficients above each level's floor."""
        pushes = np.empty((len(matrix.energies), len(self.pairs)), np.float32)

        def work(level: int, _: int) -> None:
            used = np.abs(matrix.vectors[:, level]) > floors[level]
            tiles = self.hamiltonian.couplings.apply(
                matrix.pairs[used], matrix.vectors[used, level], self._tiles
            )
            np.concatenate([tile[mask] for tile, mask in zip(tiles, self._masks)], out=pushes[level])

        with serial_blas():
            run_chunks(work, len(pushes), 1, "Choosing the basis")
        return pushes

    def by_function(self, pairs: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The sums (functions, levels) of `values` (levels, pairs) over each first, then second function."""
        sizes = len(self.hamiltonian.first.energies), len(self.hamiltonian.second.energies)
        sums = np.zeros((len(values), sum(sizes)))
        for row, out in zip(values, sums):
            out[:] = np.concatenate([np.bincount(part, row, size) for part, size in zip(pairs.T, sizes)])
        return sums.T

    def gaps(self, energies: np.ndarray) -> np.ndarray:
        """(levels, candidates): the denominators."""
        gaps = self.diagonal.astype(np.float32) - energies.astype(np.float32)[:, None]
        return np.maximum(gaps, LEAST_GAP, out=gaps)


def solve_block(
    candidates: Candidates,
    core: np.ndarray,
    window: Window,
    neglect: float,
    ground: float | None,
    start: tuple[np.ndarray, np.ndarray] | None = None,
    weak: bool = False,
) -> BlockLevels:
    """The levels of one block. `ground` is the lowest level, unless it lies in this block.

    `core` marks the candidates that may lead a level. `start` has the energies of a coarser solution and its
    (levels, candidates) coefficients.
    If the couplings are `weak`, the core's gains are trusted, so that one round mostly suffices.
    """
    rough_rounds = 0 if weak else 1
    taken = core | ((~core).sum() < _FEW_PAIRS)
    matrix = PairMatrix(candidates.hamiltonian, candidates.pairs[taken])

    def allowances(energies: np.ndarray) -> np.ndarray:
        excess = energies - (energies[0] if ground is None else ground) - window.wanted
        return neglect + _WATCHED * excess.clip(0)

    def perturb(roughness: float) -> tuple[np.ndarray, np.ndarray]:
        """First-order coefficients (levels, candidates), and their denominators."""
        floors = np.minimum(roughness * _FLOOR * allowances(matrix.energies) ** _FLOOR_POWER, _HIGHEST_FLOOR)
        gaps, pushes = candidates.gaps(matrix.energies), candidates.pushes(matrix, floors)
        pushes[:, taken] = 0
        return np.divide(-pushes, gaps, out=pushes), gaps

    if taken.all():
        expected = matrix.energies[: _count(matrix.energies, ground, window)]
        coefficients = gaps = np.zeros((len(expected), len(taken)), np.float32)
    elif start is None:
        (coefficients, gaps), looseness = (perturb(1), 1.0) if weak else (perturb(_ROUGH), _FIRST_LOOSENESS)
        expected = matrix.energies - np.einsum("np,np,np->n", coefficients, coefficients, gaps)
        expected = expected[: _count(expected, ground, window)]
    else:
        expected, coefficients = start[0][: len(matrix.energies)], start[1] * ~taken
        gaps, looseness = candidates.gaps(expected), _CARRIED_LOOSENESS
    matrix.keep(len(expected))
    coefficients, gaps = coefficients[: len(expected)], gaps[: len(expected)]
    for number in range(_ROUNDS if len(expected) and not taken.all() else 0):
        gains, allowed = coefficients**2 * gaps, looseness * allowances(expected)
        if number > rough_rounds and (
            (gains.sum(axis=1) < _SLACK * allowed).all() or len(matrix.pairs) >= _MOST_PAIRS
        ):
            break
        chosen = _choose(gains, allowed, _MOST_PAIRS - len(matrix.pairs))
        if len(chosen):
            taken[chosen] = True
            guesses = coefficients[:, chosen].T
            matrix.extend(
                candidates.pairs[chosen], candidates.diagonal[chosen], guesses, _PRECISION * allowed
            )
        (coefficients, gaps), expected, looseness = (
            perturb(_ROUGH if number < rough_rounds else 1),
            matrix.energies,
            1.0,
        )
        if matrix.energies[0] < 0:  # The polynomial has a hole.
            break
    return _finished(candidates, matrix, coefficients, gaps)


def _finished(
    candidates: Candidates, matrix: PairMatrix, coefficients: np.ndarray, gaps: np.ndarray
) -> BlockLevels:
    """The levels lowered by the pairs left out. Close levels share those, so the gains form a matrix."""
    pushes = coefficients * gaps
    gains = (coefficients @ pushes.T).astype(float)
    inside = matrix.vectors**2 * np.abs(
        candidates.hamiltonian.uncoupled(matrix.pairs)[:, None] - matrix.energies
    )
    owed = candidates.by_function(matrix.pairs, inside.T)
    owed += candidates.by_function(candidates.pairs, np.multiply(coefficients, pushes, out=pushes))
    block = BlockLevels(matrix.pairs, matrix.vectors, matrix.energies, gains.diagonal(), owed)
    return block.perturbed(-(gains + gains.T) / 2)


def _count(energies: np.ndarray, ground: float | None, window: Window) -> int:
    """How many levels there are up to the last that is watched."""
    inside = energies <= (energies[:1] if ground is None else ground) + window.watched
    return int(np.flatnonzero(inside).max(initial=-1)) + 1


def _choose(gains: np.ndarray, allowed: np.ndarray, room: int) -> np.ndarray:
    """Few candidates, such that the `gains` (levels, candidates) of the rest stay within what is `allowed`.

    Candidates are ranked by a weighted sum of their gains. Levels that have gains to spare get less weight.
    """
    emphasis, size = (1 / allowed).astype(np.float32), gains.shape[1]
    for _ in range(3):
        scores = np.log(emphasis @ gains + 1e-12)
        bins = np.digitize(scores, np.linspace(scores.min(), scores.max(), _SCORES)[1:-1])
        members = sparse.csc_array((np.ones(size, np.float32), bins, np.arange(size + 1)), (_SCORES, size))
        lost = np.cumsum([members @ row for row in gains], axis=1) / allowed[:, None]
        spared = int(np.searchsorted(lost.max(axis=0), 1))
        if spared:
            emphasis *= np.maximum(lost[:, spared - 1] / (lost[:, spared - 1].max() + 1e-30), 0.3)
    count = min(int((bins >= spared).sum()), max(room, 0))
    return np.sort(np.argsort(-scores, kind="stable")[:count])
