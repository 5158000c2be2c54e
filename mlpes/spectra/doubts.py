"""How far the levels of one J may be off, by the basis and by the surface."""

import numpy as np

from mlpes.spectra.basis import VibrationalBasis
from mlpes.spectra.rotor import Rotor
from mlpes.vibration.variational.davidson import LEAST_GAP
from mlpes.vibration.variational.pairs import PairHamiltonian
from mlpes.vibration.variational.selection import BlockLevels

# These were set so that the estimates cover the change to a much larger basis in `benchmarks/line_lists.py`.
_EDGE_HEIGHT, _EDGE_SHARE = (
    0.8,
    0.88,
)  # States beyond this height, or share of the highest, are the last layer.
_NEXT_LAYER = 0.5  # of the last layer's gain is still to come
_HIGHER_ORDERS = 0.1  # of the second-order gains; what perturbation theory misses of them
_OF_LACKING = 0.5  # of what a level is given for the states that it lacks, since its couplings are its own


class Doubts:
    """What is known about the errors of the basis's states, and of the levels of one J that they make."""

    def __init__(self, basis: VibrationalBasis):
        self._basis, levels, functions = basis, basis.levels, basis.functions
        spare = 1 - basis.sources.sum(axis=0)
        slowest = min(mode.wavenumber for mode in levels.modes)
        # A spare state's error grows about with the square of the quanta by which it exceeds the levels.
        growth = (1 + (basis.terms - levels.energies[-1]).clip(0) / max(slowest, levels.energies[-1])) ** 2
        rough = max(basis.spare_error, levels.errors.max()) * growth
        self._of_basis = levels.errors[1:] @ basis.sources[1:] + spare * rough
        self._of_surface = levels.surface_errors[1:] @ basis.sources[1:] + spare * levels.surface_errors.max()
        heights = (
            functions.stretches.heights[functions.pairs[:, 0]],
            functions.bends.heights[functions.pairs[:, 1]],
        )
        edge = (np.maximum(*heights) @ functions.vectors**2 > _EDGE_HEIGHT) | (
            basis.terms > _EDGE_SHARE * basis.terms.max()
        )
        self._edge = edge * spare

    def lacking(self, vibrations: np.ndarray, rotations: np.ndarray, gains: np.ndarray) -> np.ndarray:
        """What levels with these shares (functions, levels) would gain from states beyond the highest.

        For a state of term value E, that is about what the ground state `gains` from those beyond the highest
        less E.
        """
        terms = self._basis.terms
        beyond = terms > terms.max() - terms.clip(max=self._basis.levels.energies[-1])[:, None]
        return ((beyond @ gains @ rotations) * vibrations).sum(axis=0)

    def of_basis(self, vibrations: np.ndarray, levels: BlockLevels, lacking: np.ndarray) -> np.ndarray:
        """Of the `levels`, once they have been lowered by what they were `lacking`."""
        further = np.maximum(_OF_LACKING * lacking, _NEXT_LAYER * self._edge @ levels.owed[: len(self._edge)])
        return self._of_basis @ vibrations + further + _HIGHER_ORDERS * levels.neglected

    def of_surface(self, vibrations: np.ndarray, rotations: np.ndarray, rotor: Rotor) -> np.ndarray:
        """One standard deviation: the band origin's, and that of the rotational constants times <J_a^2>."""
        squares = np.array([np.diag(rotor.product(axis, axis)) for axis in range(3)])
        with np.errstate(invalid="ignore"):  # A model without uncertainties has infinite ones.
            errors = np.hypot(
                self._of_surface @ vibrations, self._basis.constant_errors @ squares @ rotations
            )
        return np.nan_to_num(errors, nan=np.inf, posinf=np.inf)


def ground_gains(hamiltonian: PairHamiltonian) -> np.ndarray:
    """(states, rotor functions): by how much each state lowers the ground state's levels, in second order."""
    first, second, couplings = hamiltonian.first, hamiltonian.second, hamiltonian.couplings
    elements = np.tensordot(couplings.first[:, 0], couplings.second, (1, 2))
    elements *= first.blocks[:, None, None] == second.blocks[:, None] ^ second.blocks
    elements[0] = 0
    return (elements**2).sum(axis=1) / (first.energies - first.energies[0]).clip(LEAST_GAP)[:, None]
