"""The molecular symmetry group: its blocks, species, selection rule and nuclear-spin weights.

For a molecule in one well it has the operations of the point group. A proper one exchanges nuclei, and an
improper one inverts the molecule as well. Either turns the body frame by its matrix times its determinant
(Bunker and Jensen, Molecular Symmetry and Spectroscopy, 1998).
"""

import numpy as np

from mlpes.geometry.eckart import EckartFrame
from mlpes.geometry.point_groups import PointGroup
from mlpes.molecules.isotopes import nuclear_spins
from mlpes.runtime.errors import FitError
from mlpes.vibration.molecule import Molecule

_EQUAL = 0.05  # between elements of the operations' matrices, which are of size 1


class MolecularSymmetry:
    """Blocks are numbered as in `Parities`, with further bits for operations that move no coordinate.

    Attributes
    ----------
    turns : (operations, 3, 3)
        How each operation turns the `frame`.
    signs : (generators, 3)
        The diagonals of the turns of the operations that tell the blocks apart.
    counts : (species, blocks)
        How many partners of a level lie in each block.
    homes : (species,)
        The block that each species is taken from, or -1 for one that no level has. They are among `solved`.
    dipole_block, opposites
        A line joins a block to its exclusive or with this one, and a species to its entry in `opposites`.
    spin_weights : (species,)
    """

    def __init__(self, molecule: Molecule):
        if not molecule.symmetric:
            raise FitError(
                f"the surface lacks the {molecule.group.name} symmetry of its minimum, so its rotational "
                "levels have no species; use the automatic model, or the invariant kernel"
            )
        self.group = group = molecule.group
        self.frame = EckartFrame.principal(
            molecule.coordinates, [matrix for _, matrix in molecule.generators]
        )
        hands = np.sign(np.linalg.det(group.matrices))
        self.turns = hands[:, None, None] * (self.frame.axes.T @ group.matrices @ self.frame.axes)
        members = self._subgroup(molecule)
        generators = members[2 ** np.arange(len(members).bit_length() - 1)]
        self.signs = np.rint(np.diagonal(self.turns[generators], axis1=1, axis2=2))
        masks = np.arange(len(members))
        parities = (-1.0) ** np.bitwise_count(masks[:, None] & masks)
        self.counts = np.rint(group.characters[:, members] @ parities / len(members)).astype(int)
        if group.linear:  # A turn about the axis is no operation at all.
            self.counts[[not name.startswith("Sigma") for name in group.species]] = 0
        self.dipole_block = int(2 ** np.arange(len(generators)) @ (hands[generators] < 0))
        self.opposites = (group.characters * hands @ group.characters.T).argmax(axis=1)
        self.homes = np.full(len(self.counts), -1)
        self.solved: list[int] = []
        for block in masks.tolist():
            if (self.homes[self.counts[:, block] > 0] < 0).any():
                for new in sorted({block, block ^ self.dipole_block}):
                    self.solved.append(new)
                    self.homes[(self.homes < 0) & (self.counts[:, new] > 0)] = new
        self.spin_weights = spin_weights(group, nuclear_spins(molecule.well.numbers, group.masses))

    def block_of_axes(self, *axes: int) -> int:
        """The block of a product of angular momenta about these axes."""
        return int(2 ** np.arange(len(self.signs)) @ (self.signs[:, list(axes)].prod(axis=1) < 0))

    def _subgroup(self, molecule: Molecule) -> np.ndarray:
        """The operations that make the blocks; member n is the product of the generators in the bits of n."""
        matrices, members = self.group.matrices, [0]

        def place(matrix: np.ndarray) -> int:
            return int(np.abs(matrices - matrix).max(axis=(1, 2)).argmin())

        still = []
        for at, (order, matrix) in enumerate(zip(self.group.orders, matrices)):
            action = molecule.coordinates.action(order, matrix)
            diagonal = np.abs(np.diag(self.turns[at])).min() > 1 - _EQUAL
            if diagonal and action is not None and np.allclose(action, np.eye(len(action)), atol=_EQUAL):
                still.append(at)
        for generator in [place(matrix) for _, matrix in molecule.generators] + still:
            if generator not in members:
                members += [place(matrices[member] @ matrices[generator]) for member in members]
        return np.array(members)


def spin_weights(group: PointGroup, spins: np.ndarray) -> np.ndarray:
    """For each species, the number of nuclear-spin states that Pauli's principle allows with one level.

    All spins count, as in ExoMol and HITRAN. A permutation has the character prod (2I + 1) (-1)^(2I (n - 1))
    over its cycles of n nuclei, doubled where both parities are at hand; an inversion has 0 (Landau and
    Lifshitz, Quantum Mechanics, section 105; Jonas, Spectrochim. Acta 45A, 1259 (1989)).
    """
    proper, characters = np.linalg.det(group.matrices) > 0, np.zeros(len(group))
    for at in np.flatnonzero(proper):
        characters[at], left = 1 if proper.all() else 2, set(range(len(spins)))
        while left:
            atom = left.pop()
            characters[at] *= 2 * spins[atom] + 1
            while (atom := int(group.orders[at, atom])) in left:
                left.remove(atom)
                characters[at] *= (-1) ** round(2 * spins[atom])
    return np.rint(group.characters @ characters / len(group)).astype(int)
