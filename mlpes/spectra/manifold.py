"""All levels of one J, with their species, quanta and errors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from mlpes.runtime.threads import run_blas_chunks, thread_count
from mlpes.spectra.axial import solve_axial_block
from mlpes.spectra.basis import VibrationalBasis
from mlpes.spectra.doubts import Doubts, ground_gains
from mlpes.spectra.rotor import Rotor
from mlpes.vibration.variational.davidson import LEAST_GAP
from mlpes.vibration.variational.pairs import Couplings, PairHamiltonian, interleaved
from mlpes.vibration.variational.selection import BlockLevels, Candidates, Window, solve_block
from mlpes.vibration.variational.species import join_partners

_BEYOND = 15.0  # cm-1 above the range that are solved too, so that no cluster or set of partners is cut
_DISTORTED = 3.0  # An excited bend distorts up to so many times as much as the ground state.
_UNFORESEEN = 0.3  # of that distortion, which second order may miss
_CLUSTER = 0.3  # cm-1; the errors of the expansion break the symmetry by less, and mix only closer levels
# Times the tolerance, which is left to perturbation theory. That is right to a few percent where a molecule
# turns slowly, and small ones are cheap.
_NEGLECT = {2: 0.4, 3: 0.4, 4: 1.0, 5: 3.0}
_LEAST_ERROR = 0.1  # of the tolerance, since the operators' matrices neglect about that much


class Part(NamedTuple):
    """Wavefunctions in one block, as `vectors` over `pairs`. `owners` are their levels within the J."""

    pairs: np.ndarray
    vectors: np.ndarray
    owners: np.ndarray


@dataclass(frozen=True, eq=False)
class Manifold:
    """The levels' `columns`, by ascending energy, and their wavefunctions in `parts`, by block."""

    rotor: Rotor
    columns: dict[str, np.ndarray]
    parts: dict[int, Part]

    def __len__(self) -> int:
        return len(self.columns["energies"])


class ManifoldSolver:
    """Finds the levels up to the term value `max_energy`, one J at a time."""

    def __init__(self, basis: VibrationalBasis, max_energy: float, tolerance: float):
        self.basis, self._max_energy, self._tolerance = basis, max_energy, tolerance
        self._symmetry, self._doubts = basis.symmetry, Doubts(basis)
        self._labels, places = np.unique(basis.levels.quanta, axis=0, return_inverse=True)
        self._label_shares = (places == np.arange(len(self._labels))[:, None]) @ basis.sources

    def solve(self, J: int) -> Manifold:
        rotor = self.basis.rotor(J)
        hamiltonian = self.basis.hamiltonian(rotor)
        gains = ground_gains(hamiltonian)
        blocks, solved = self._symmetry.solved, {}

        def work(start: int, stop: int) -> None:
            for block in blocks[start:stop]:
                levels = self._solve_block(hamiltonian, rotor, block, gains.sum(axis=0))
                if levels and len(levels.energies):
                    levels, species = self._sorted_by_species(levels, rotor, block)
                    solved[block] = levels, self._described(levels, species, rotor, block, gains)

        # Eigenproblems of this size gain little from a second thread, so few threads take a block each.
        run_blas_chunks(work, len(blocks), 1 if thread_count() <= 2 * len(blocks) else len(blocks))
        return self._gathered(rotor, dict(sorted(solved.items())))

    def _solve_block(
        self, hamiltonian: PairHamiltonian, rotor: Rotor, block: int, distortions: np.ndarray
    ) -> BlockLevels | None:
        ground, wanted = self.basis.states.energies[0], self._max_energy + _BEYOND
        if self.basis.axial:
            return solve_axial_block(hamiltonian, self.basis.axial, rotor, block, ground + wanted)
        candidates = Candidates(hamiltonian, block)
        # Second order overshoots where the distortion is large, and no level falls by half its rotation.
        falls = np.minimum(_DISTORTED * distortions, rotor.energies / 2)[candidates.pairs[:, 1]]
        core = candidates.diagonal - falls < ground + wanted + LEAST_GAP
        if not core.any():
            return None
        window = Window(wanted, wanted + _UNFORESEEN * falls[core].max() / _DISTORTED)
        levels = solve_block(
            candidates, core, window, _NEGLECT[self.basis.molecule.size] * self._tolerance, ground, weak=True
        )
        return levels.only(levels.energies <= ground + wanted)

    def _sorted_by_species(
        self, levels: BlockLevels, rotor: Rotor, block: int
    ) -> tuple[BlockLevels, np.ndarray]:
        """Each level's species. Within a cluster, the Hamiltonian first loses what joins two species."""
        (possible,) = np.nonzero(self._symmetry.counts[:, block])
        if len(possible) == 1:
            return levels, np.full(len(levels.energies), possible[0])
        projections = self._projections(levels, rotor, possible)
        count, energies = len(levels.energies), levels.energies
        turn, species = np.eye(count), projections.diagonal(axis1=1, axis2=2).argmax(axis=0)
        for cluster in np.split(
            np.arange(count), np.flatnonzero(np.diff(energies) > max(_CLUSTER, self._tolerance)) + 1
        ):
            if len(cluster) > 1:
                inside = projections[:, cluster[:, None], cluster]
                sizes = np.sqrt(inside.sum(axis=0).diagonal().clip(1e-6))
                pure = np.linalg.eigh(
                    np.tensordot(np.arange(len(inside)), inside, 1) / np.outer(sizes, sizes)
                )[1]
                species[cluster] = np.einsum("an,sab,bn->sn", pure, inside, pure).argmax(axis=0)
                for kind in np.unique(species[cluster]):
                    space = pure[:, species[cluster] == kind]
                    mixing = np.linalg.eigh(space.T * energies[cluster] @ space)[1]
                    turn[np.ix_(cluster, cluster[species[cluster] == kind])] = space @ mixing
        order = np.argsort(energies @ turn**2, kind="stable")
        return levels.combined(turn[:, order]), possible[species[order]]

    def _projections(self, levels: BlockLevels, rotor: Rotor, species: np.ndarray) -> np.ndarray:
        """(species, levels, levels): the projectors, from the levels' parts on converged states."""
        places, operations = self.basis.representation
        rows = np.full(len(self.basis.terms), -1)
        rows[places] = np.arange(len(places))
        known = rows[levels.pairs[:, 0]] >= 0
        vibrations, rotations = rows[levels.pairs[known, 0]], levels.pairs[known, 1]
        pairs, vectors = np.column_stack([vibrations, rotations]), levels.vectors[known].astype(np.float32)
        turns, found = np.array([rotor.turn(turn) for turn in self._symmetry.turns]), []
        for weights in self._symmetry.group.projectors[species]:
            projector = Couplings(interleaved(operations), interleaved(weights[:, None, None] * turns))
            found.append(vectors.T @ (projector.between(pairs, pairs) @ vectors))
        return np.array(found, float)

    def _described(
        self, levels: BlockLevels, species: np.ndarray, rotor: Rotor, block: int, gains: np.ndarray
    ) -> dict[str, np.ndarray]:
        vibrations, rotations = (
            summing(functions, count) @ levels.vectors**2
            for functions, count in zip(levels.pairs.T, (len(self.basis.terms), len(rotor.Ka)))
        )
        lacking = self._doubts.lacking(vibrations, rotations, gains)
        errors = self._doubts.of_basis(vibrations, levels, lacking).clip(_LEAST_ERROR * self._tolerance)
        energies = levels.energies - lacking - self.basis.states.energies[0]
        partners = self._symmetry.counts[species, block]
        shares = self._label_shares @ vibrations
        return {
            "energies": join_partners(energies, species, partners, errors + _CLUSTER)[0],
            "species": species,
            "errors": errors,
            "surface_errors": self._doubts.of_surface(vibrations, rotations, rotor),
            "quanta": self._labels[shares.argmax(axis=0)],
            "weights": shares.max(axis=0).clip(max=1),
            **self._rotational_quanta(rotor, rotations),
        }

    def _rotational_quanta(self, rotor: Rotor, rotations: np.ndarray) -> dict[str, np.ndarray]:
        """Those of the leading function. The two functions of a symmetric top's K count together."""
        b, c, a = self.basis.constants
        telling = rotor.Ka if self.basis.axial or a - b > b - c else rotor.Kc
        K = (summing(telling, rotor.J + 1) @ rotations).argmax(axis=0)
        leading = (rotations * (telling[:, None] == K)).argmax(axis=0)
        return {"Ka": rotor.Ka[leading], "Kc": rotor.Kc[leading]}

    def _gathered(
        self, rotor: Rotor, solved: dict[int, tuple[BlockLevels, dict[str, np.ndarray]]]
    ) -> Manifold:
        """One row for each level, from its species' home, and the level of every wavefunction."""
        rows = []
        for block, (_, found) in solved.items():
            home = (self._symmetry.homes[found["species"]] == block) & (found["energies"] <= self._max_energy)
            keys = np.column_stack([found["energies"], found["species"], self._sets(found, block)])
            firsts = np.flatnonzero(home)[np.unique(keys[home], axis=0, return_index=True)[1]]
            rows.append({name: column[firsts] for name, column in found.items()})
        if not rows:
            return Manifold(rotor, {"energies": np.zeros(0)}, {})
        columns = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
        order = np.argsort(columns["energies"], kind="stable")
        columns = {name: column[order] for name, column in columns.items()}
        parts = {}
        for block, (levels, found) in solved.items():
            owners = self._owners(columns, found, block)
            parts[block] = Part(
                levels.pairs, levels.vectors[:, owners >= 0].astype(np.float32), owners[owners >= 0]
            )
        return Manifold(rotor, columns, parts)

    def _sets(self, found: dict[str, np.ndarray], block: int) -> np.ndarray:
        """Numbers that tell apart levels of one energy, unless they may be partners within the block."""
        return np.where(
            self._symmetry.counts[found["species"], block] > 1, 0, np.arange(len(found["species"]))
        )

    def _owners(self, columns: dict[str, np.ndarray], found: dict[str, np.ndarray], block: int) -> np.ndarray:
        """The level of each wavefunction in a block: the nearest of its species, or -1 beyond the range."""
        owners = np.full(len(found["species"]), -1)
        for kind in np.unique(found["species"]):
            (members,) = np.nonzero(found["species"] == kind)
            slots = np.repeat(np.flatnonzero(columns["species"] == kind), self._symmetry.counts[kind, block])
            distances = (found["energies"][members, None] - columns["energies"][slots]) ** 2
            matched, places = linear_sum_assignment(distances.clip(max=_BEYOND**2))
            near = distances[matched, places] < _BEYOND**2
            owners[members[matched[near]]] = slots[places[near]]
        return owners


def summing(groups: np.ndarray, count: int) -> sparse.csr_array:
    """The matrix that adds up the rows of each of `count` groups."""
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (count, len(groups)))
