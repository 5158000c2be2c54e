"""The vibrational states that every J is expanded in, and the operators that couple them to the rotation.

In Eckart's frame, with the G matrix of the coordinates q and the rotations, the Hamiltonian is

    H = H_vib + K sum_ab G_ab J_a J_b + K sum_a (M_a - M_a^T) L_a,   M_a = sum_q <d/dq| G_qa | >.

So it is a sum of at most nine products of a vibrational and a rotational matrix, and nothing is approximated.
"""

from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from mlpes.geometry.bases import KINETIC
from mlpes.spectra.axial import axial_states
from mlpes.spectra.rotor import Rotor
from mlpes.spectra.symmetry import MolecularSymmetry
from mlpes.vibration.bands import DIPOLE_NODES, Dipole
from mlpes.vibration.levels import Levels
from mlpes.vibration.solving import LevelRequest
from mlpes.vibration.variational.matrices import OperatorMatrices
from mlpes.vibration.variational.pairs import Couplings, Factors, PairHamiltonian, interleaved
from mlpes.vibration.variational.spares import Spares
from mlpes.vibration.variational.species import representation
from mlpes.vibration.variational.wavefunctions import FINE

# Rotation couples a level to states with one more quantum (centrifugal) and two more (Coriolis). Small
# molecules turn so fast that this goes on for several steps. By size: how many of the largest quanta are
# spanned.
_SPANNED = {2: 12.0, 3: 4.0, 4: 2.1, 5: 2.1}
_MOST_STATES = {2: 100, 3: 500, 4: 700, 5: 900}  # The time of every step grows with their square.
_FINER = 0.1  # of the tolerance, asked of two and three atoms: the larger basis serves the spare states
_FLOOR, _FLOOR_POWER = (
    3e-3,
    0.75,
)  # on coefficients at a tolerance of 1 cm-1, and how it follows the tolerance
_NODES = 4000  # of G, which is far smoother than a potential
_POINTS = 1200  # on which the surface errors of the rotational constants are taken


class VibrationalBasis:
    """The `levels` of J = 0 and spare states above them, as `states` that are sorted by block.

    `sources` (levels, states) is each state's share in each of the `levels`. Energies count from the minimum.
    """

    def __init__(self, request: LevelRequest, symmetry: MolecularSymmetry):
        self.molecule, self.symmetry = molecule, _ = request.molecule, symmetry
        fastest = max(mode.wavenumber for mode in molecule.modes)
        spares = Spares(request.max_energy + _SPANNED[molecule.size] * fastest, _MOST_STATES[molecule.size])
        if molecule.size <= 3:
            request = replace(request, tolerance=_FINER * request.tolerance)
        found = request.converged(spares=spares)
        self.levels: Levels = request.levels(found)
        known, resolution = self.levels.states.functions, self.levels.states.resolution
        functions, energies, self.spare_error = spares.complete(
            known, self.levels.zero_point + self.levels.energies, found.solution.cores
        )
        self.axial = axial_states(functions, energies, resolution) if molecule.coordinates.linear else None
        if self.axial is None:
            order = np.lexsort((energies, blocks := functions.blocks))
            self._mixing, energies, blocks = np.eye(len(order))[:, order], energies[order], blocks[order]
        else:
            self._mixing, energies, blocks = self.axial[:3]
        self.functions = functions.combined(self._mixing)
        self.states = Factors(energies, np.zeros(len(energies)), blocks)
        self.sources = self._mixing[: len(self.levels)] ** 2
        floor = _FLOOR * request.tolerance**_FLOOR_POWER
        self._matrices = OperatorMatrices(self.functions, resolution, floor)
        self._terms = self._rotational_terms()

    @property
    def terms(self) -> np.ndarray:
        """The states' energies above the lowest."""
        return self.states.energies - self.states.energies[0]

    @cached_property
    def constants(self) -> np.ndarray:
        """About x, y and z, those of the rigid rotor in the basis: the lowest state's means of K G."""
        means = np.array([self._terms[axis, axis][0, 0] for axis in range(3)])
        return np.array([1, 1, 0]) * means[:2].mean() if self.axial else means

    def rotor(self, J: int) -> Rotor:
        return Rotor.of(
            J, self.constants, self.symmetry.signs, int(self.axial.l.max()) if self.axial else None
        )

    def hamiltonian(self, rotor: Rotor) -> PairHamiltonian:
        """Only elements within a block are ever used, so one term from every block shares a product."""
        vibrational: list[np.ndarray] = []
        rotational: list[np.ndarray] = []
        used: dict[int, int] = {}
        for axes, matrix in self._terms.items():
            block = self.symmetry.block_of_axes(*axes)
            place = used[block] = used.get(block, -1) + 1
            if place == len(vibrational):
                vibrational.append(np.zeros(matrix.shape))
                rotational.append(np.zeros((len(rotor.energies),) * 2))
            rigid = self.constants[axes[0]] if axes == axes[:1] * 2 else 0.0
            vibrational[place] += matrix - rigid * np.eye(len(matrix))
            rotational[place] += rotor.product(*axes) if len(axes) == 2 else rotor.generators[axes[0]]
        return PairHamiltonian(
            self.states, rotor, Couplings(interleaved(vibrational), interleaved(rotational))
        )

    def dipole_matrices(self, dipole: Dipole) -> np.ndarray:
        """(3, states, states) in debye."""
        return self._matrices.of_functions(
            lambda points: dipole(self.symmetry.frame.geometries(points)), DIPOLE_NODES
        )

    @cached_property
    def representation(self) -> tuple[np.ndarray, np.ndarray]:
        """The places of the levels among the states, and the operations' matrices in the levels."""
        return self.sources.argmax(axis=1), representation(self.levels.states.functions, self.symmetry.group)

    @cached_property
    def constant_errors(self) -> np.ndarray:
        """One standard deviation of each of the `constants`, from the uncertainty of the surface.

        A change dV alters the mean of G by <0| dV |chi>, where chi = -2 sum_n |n> G_n0 / E_n.
        """
        if not self.molecule.well.potential.fitted:
            return np.zeros(3)
        responses = np.array([-2 * self._terms[axis, axis][0] for axis in range(3)]).T
        responses[0], responses[1:] = 0, responses[1:] / self.terms[1:, None]
        sizes = np.linalg.norm(responses, axis=0)
        ground = np.eye(len(responses), 1)
        # A diatomic has no G about its axis, and the ground state stands in for that response of size 0.
        functions = self.functions.combined(
            np.hstack([ground, np.where(sizes, responses / sizes.clip(1e-300), ground)])
        )
        sample = functions.sample(_POINTS, tails=True)
        amplitudes = functions.amplitudes(sample, FINE)
        weights = amplitudes[:, :1] * amplitudes[:, 1:] * sizes
        weights -= amplitudes[:, :1] ** 2 * weights.sum(axis=0)  # A constant changes nothing.
        return self.molecule.well.uncertainties_of_averages(
            functions.coordinates.geometries(sample.points), weights
        )

    def _rotational_terms(self) -> dict[tuple[int, ...], np.ndarray]:
        """The vibrational matrix that goes with each product of one or two angular momenta."""
        frame, blocks = self.symmetry.frame, self.states.blocks
        joined = blocks[:, None] ^ blocks
        # Terms of a block that no two states make, as across a triatomic's plane, are zero.
        possible = range(self.molecule.parities.blocks)
        products = [
            axes
            for axes in combinations_with_replacement(range(3), 2)
            if self.symmetry.block_of_axes(*axes) in possible
        ]
        flows = [axis for axis in range(3) if self.symmetry.block_of_axes(axis) in possible]
        rows, columns = np.array(products).T - 3
        factors = KINETIC * (1 + (rows != columns))
        matrices = [
            *self._matrices.of_functions(
                lambda points: factors * frame.metric(points)[:, rows, columns], _NODES
            )
        ]
        if flows:
            matrices += [
                *self._matrices.of_flows(
                    lambda points: 2 * KINETIC * frame.metric(points)[:, np.array(flows) - 3, :-3], _NODES
                )
            ]
        return {
            axes: matrix * (joined == self.symmetry.block_of_axes(*axes))
            for axes, matrix in zip([*products, *((axis,) for axis in flows)], matrices)
        }
