"""Climbing the ladder of calculations, and what its steps say about the error that is left."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import median_filter

from mlpes.runtime.errors import InputError
from mlpes.runtime.memory import require_memory
from mlpes.vibration.axes import build_axes
from mlpes.vibration.contraction import contract
from mlpes.vibration.coupled import Solution, solve_coupled
from mlpes.vibration.expansions import SparseExpansion
from mlpes.vibration.molecule import Molecule
from mlpes.vibration.polynomials import simplex
from mlpes.vibration.primitives import Primitives
from mlpes.vibration.resolution import Resolution
from mlpes.vibration.roughness import correct_for_roughness

MOST_LEVELS = 1200
_MOST_PRIMITIVES = 8500


def climb(molecule: Molecule, max_energy: float, rungs: Sequence[Resolution]) -> Iterator[Solution]:
    """The solution on each rung, for as long as the basis stays within bounds. Two rungs always do."""
    bonds = len(molecule.coordinates.bonds)
    for number, rung in enumerate(rungs):
        axes = build_axes(molecule, max_energy, rung)
        ahead = rungs[max(number, min(1, len(rungs) - 1))]
        groups = (axes[:bonds], ahead.stretches), (axes[bonds:], ahead.bends)
        size = max(len(simplex([axis.quanta + margins.full for axis in group])) for group, margins in groups)
        if size > _MOST_PRIMITIVES:
            if number:
                return
            raise InputError(
                f"levels up to {max_energy:g} cm-1 need too large a basis for this molecule; "
                "lower maxEnergy (max_energy)"
            )
        require_memory(
            80.0 * size**2, "the next basis for the levels", "raise the tolerance or lower maxEnergy"
        )
        primitives = Primitives(axes[:bonds], rung.stretches.full), Primitives(axes[bonds:], rung.bends.full)
        hamiltonian = contract(molecule, primitives, rung, max_energy)
        solution = solve_coupled(hamiltonian, max_energy, rung.neglect)
        if len(molecule.xyz) > 3 and isinstance(hamiltonian.potential, SparseExpansion) and solution.sound:
            solution = correct_for_roughness(molecule, hamiltonian.potential, solution, rung.neglect, number)
        del hamiltonian
        yield solution


def estimate_errors(history: Sequence[np.ndarray], neglected: np.ndarray, count: int) -> np.ndarray:
    """The errors of the zero point and of the other term values.

    `history` holds each rung's energies, less what its selection of pairs `neglected`. What is still to come
    is the rest of a geometric series that continues the last changes, plus the last rung's neglect.
    """
    if len(history) < 2:
        return np.full(count, np.inf)
    last, factor = changes(history[-2], history[-1], count), 1.0
    if len(history) > 2:
        ratio = min(last.mean() / (changes(history[-3], history[-2], count).mean() + 1e-12), 0.6)
        factor = max(1.5 * ratio / (1 - ratio), 0.4)
    # One level may stand still by chance while its neighbours move.
    around = median_filter(last, size=min(9, count), mode="mirror")
    errors = factor * np.maximum(last, 0.7 * around) + 2 * neglected[:count]
    return np.maximum(errors, 0.6 * np.median(errors))


def changes(before: np.ndarray, after: np.ndarray, count: int) -> np.ndarray:
    """How far the zero point and the other term values moved."""
    moves = np.pad(after, (0, count), "edge")[:count] - np.pad(before, (0, count), "edge")[:count]
    moves[1:] -= moves[0]
    return np.abs(moves)
