"""Rough states above the levels. They take up what rotation does to the levels, and need not be eigenstates.

They diagonalise the Hamiltonian among the lowest pairs, in the part of that space which is orthogonal to the
levels. Since the levels are eigenstates, the Hamiltonian does not join the two.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, qr

from mlpes.vibration.variational.pairs import PairHamiltonian
from mlpes.vibration.variational.polynomials import distinct, places
from mlpes.vibration.variational.selection import Candidates
from mlpes.vibration.variational.wavefunctions import Wavefunctions

_PAIRS_A_STATE = 3.0  # The higher pairs relax the states that are kept.
_LEAST_PAIRS = 800  # in a block; so few are diagonalised in no time
_SPLIT = 30.0  # cm-1; states that are closer may be partners, which must be kept or dropped together


class Core(NamedTuple):
    """The lowest `pairs` of one block, and the Hamiltonian's `matrix` in them."""

    pairs: np.ndarray
    matrix: np.ndarray


class Completed(NamedTuple):
    """The levels and then the spare states: `functions`, their `energies`, and how far those may be `off`."""

    functions: Wavefunctions
    energies: np.ndarray
    off: float


@dataclass(frozen=True)
class Spares:
    """A request for states up to the term value `top`, but for no more than `most` with the levels."""

    top: float
    most: int

    def cores(self, hamiltonian: PairHamiltonian, count: int) -> list[Core]:
        """One for each of `count` blocks."""
        blocks = [Candidates(hamiltonian, block) for block in range(count)]
        diagonal = np.sort(np.concatenate([block.diagonal for block in blocks]))
        states = min(self.most, np.searchsorted(diagonal, diagonal[0] + self.top))
        cut = _gap_near(diagonal, int(max(_PAIRS_A_STATE * states, _LEAST_PAIRS * min(count, 4))))
        chosen = [block.pairs[block.diagonal < cut] for block in blocks]
        return [Core(pairs, hamiltonian.among(pairs)) for pairs in chosen]

    def complete(self, levels: Wavefunctions, energies: np.ndarray, cores: Sequence[Core]) -> Completed:
        """The `levels`, which have these ascending `energies` above the minimum, with the spare states."""
        pairs = distinct(np.vstack([levels.pairs, *(core.pairs for core in cores)]))
        vectors = np.zeros((len(pairs), len(levels)))
        vectors[places(pairs, levels.pairs)] = levels.vectors
        solved, off, blocks = [], 0.0, levels.blocks
        for block, core in enumerate(cores):
            rows = places(pairs, core.pairs)
            known = vectors[np.ix_(rows, blocks == block)]
            turn = qr(known)[0] if known.size else np.eye(len(rows))
            inside, free = np.hsplit(turn, [known.shape[1]])
            solved.append((rows, free, *eigh(free.T @ core.matrix @ free, driver="evd")))
            # What the levels would lose in these pairs alone shows what the spare states lack.
            alone = np.linalg.eigvalsh(inside.T @ core.matrix @ inside)
            off = max(off, np.abs(alone - energies[blocks == block]).max(initial=0))
        spare = np.sort(np.concatenate([values for _, _, values, _ in solved]))
        wanted = min(
            np.searchsorted(spare, energies[0] + self.top), max(self.most - len(levels), len(levels))
        )
        cut, columns, all_energies = _gap_near(spare, int(wanted)), [vectors], [energies]
        for rows, free, values, mixing in solved:
            columns.append(np.zeros((len(pairs), (values < cut).sum())))
            columns[-1][rows] = free @ mixing[:, values < cut]
            all_energies.append(values[values < cut])
        functions = replace(levels, pairs=pairs, vectors=np.hstack(columns))
        return Completed(functions, np.concatenate(all_energies), float(off))


def _gap_near(energies: np.ndarray, count: int) -> float:
    """The middle of the widest gap that leaves about `count` of the ascending `energies` below it."""
    if count >= len(energies):
        return np.inf
    start = max(count - 1, 0)
    near = energies[start : np.searchsorted(energies, energies[count] + _SPLIT) + 2]
    widest = np.diff(near).argmax() if len(near) > 1 else 0
    return float(near[widest : widest + 2].mean())
