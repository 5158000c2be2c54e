"""The levels of all blocks on one rung, starting from those of the rung before."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from mlpes.geometry.curvilinear import Coordinates
from mlpes.runtime.threads import run_blas_chunks
from mlpes.vibration.variational.contraction import Hamiltonian
from mlpes.vibration.variational.couplings import Contracted
from mlpes.vibration.variational.resolution import Resolution
from mlpes.vibration.variational.selection import CORE, BlockLevels, Candidates, Window, solve_block
from mlpes.vibration.variational.spares import Core
from mlpes.vibration.variational.wavefunctions import Wavefunctions

_LEADING = 0.3  # The lowest pair has at least this share of a true ground state.


@dataclass(frozen=True, eq=False)
class Solution:
    """The `blocks` of levels in one basis. Its arrays list the levels block after block.

    `cores` are where states above the levels come from, if any were asked for.
    """

    coordinates: Coordinates
    resolution: Resolution
    stretches: Contracted
    bends: Contracted
    blocks: Sequence[BlockLevels]
    cores: Sequence[Core] = ()

    @cached_property
    def energies(self) -> np.ndarray:
        """Above the minimum of the potential. The ground state is the first."""
        return np.concatenate([block.energies for block in self.blocks])

    @property
    def neglected(self) -> np.ndarray:
        return np.concatenate([block.neglected for block in self.blocks])

    @property
    def sound(self) -> bool:
        """Whether the lowest level is the ground state, and no artefact at the edge of the basis."""
        first = self.blocks[0]
        lowest = self.energies.min() == self.energies[0] > 0
        return bool(lowest and first.vectors[0, 0] ** 2 > _LEADING and not first.pairs[0].any())

    def below(self, term_value: float) -> np.ndarray:
        """The levels up to a term value, in ascending order."""
        order = np.argsort(self.energies, kind="stable")
        return order[self.energies[order] - self.energies[0] <= term_value]

    def wavefunctions(self, levels: np.ndarray | slice = slice(None)) -> Wavefunctions:
        pairs = np.vstack([block.pairs for block in self.blocks])
        vectors = block_diag(*(block.vectors for block in self.blocks))[:, levels]
        return Wavefunctions(self.coordinates, self.stretches, self.bends, pairs, vectors)


def solve_blocks(
    hamiltonian: Hamiltonian, count: int, window: Window, neglect: float, before: Solution | None
) -> list[BlockLevels]:
    """The levels of each of `count` blocks. Those of the solution `before` are the first guess."""
    blocks: list[BlockLevels] = []
    if before is not None:
        overlaps = (
            _overlaps(hamiltonian.first, before.stretches),
            _overlaps(hamiltonian.second, before.bends),
        )
    for number in range(count):
        candidates, start = Candidates(hamiltonian, number), None
        if before is not None:
            old = before.blocks[number]
            terms = old.energies[old.energies - before.energies[0] <= window.watched] - before.energies[0]
            energies = terms + (blocks[0].energies[0] if blocks else before.energies[0])
            start = energies, _carried_over(old, len(terms), overlaps, candidates.pairs)
        ground = blocks[0].energies[0] if blocks else None
        lowest = hamiltonian.first.energies[0] + hamiltonian.second.energies[0]
        core = candidates.diagonal < lowest + window.watched + CORE
        blocks.append(solve_block(candidates, core, window, neglect, ground, start))
    return blocks


def _overlaps(new: Contracted, old: Contracted) -> np.ndarray:
    """(new functions, old functions). Where the axes were built anew, this is only nearly right."""
    places = new.primitives.find(old.primitives.quanta)
    return (new.vectors[places[places >= 0]].T @ old.vectors[places >= 0]).astype(np.float32)


def _carried_over(
    old: BlockLevels, count: int, overlaps: Sequence[np.ndarray], pairs: np.ndarray
) -> np.ndarray:
    """The coefficients (levels, pairs) of the lowest old levels in the new functions."""
    found = np.empty((count, len(pairs)), np.float32)
    places, bends = pairs[:, 0] * len(overlaps[1]) + pairs[:, 1], overlaps[1].T.copy()
    stretches, rows = np.unique(old.pairs[:, 0], return_inverse=True)
    left = overlaps[0][:, stretches]

    def work(level: int, _: int) -> None:
        table = sparse.csr_array(
            (old.vectors[:, level].astype(np.float32), (rows, old.pairs[:, 1])), (len(stretches), len(bends))
        )
        found[level] = (left @ (table @ bends)).ravel()[places]

    run_blas_chunks(work, count, 1)
    return found


def group_gains(solution: Solution, before: Solution) -> list[list[np.ndarray]]:
    """About how much each level of each block owes to the new stretch functions, and to the new bend ones."""
    overlaps = _overlaps(solution.stretches, before.stretches), _overlaps(solution.bends, before.bends)
    novelties = block_diag(*((1 - (overlap.astype(float) ** 2).sum(axis=1)).clip(0) for overlap in overlaps))
    groups = (solution.stretches, before.stretches), (solution.bends, before.bends)
    return [
        [
            novelty @ block.owed + relaxed[block.pairs[:, number]] @ block.vectors**2
            for block in solution.blocks
        ]
        for number, (novelty, relaxed) in enumerate(zip(novelties, starmap(_relaxation, groups)))
    ]


def _relaxation(new: Contracted, old: Contracted) -> np.ndarray:
    """About what each function gains from new primitives: its share of them, times their distance."""
    added = old.primitives.find(new.primitives.quanta) < 0
    return (new.vectors[added] ** 2).sum(axis=0) * (old.energies.max() - new.energies).clip(0)
