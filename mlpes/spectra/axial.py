"""Linear molecules, whose angular momentum about the axis is all vibrational: K = l.

Only those combinations of pairs are states that a turn about the axis leaves unchanged (Hougen, J. Chem.
Phys. 36, 519 (1962)). They are few, so each block is simply diagonalised.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from mlpes.spectra.rotor import Rotor
from mlpes.vibration.variational.matrices import OperatorMatrices
from mlpes.vibration.variational.pairs import PairHamiltonian
from mlpes.vibration.variational.resolution import Resolution
from mlpes.vibration.variational.selection import BlockLevels
from mlpes.vibration.variational.wavefunctions import Wavefunctions

_WHOLE = 0.05  # A state whose l is further from a whole number lacks part of its shell, and is dropped.


class AxialStates(NamedTuple):
    """States of definite `l`, as columns of `mixing` over the given ones, with their `energies` and `blocks`.

    The generator of turns takes the first state of each pair to l times its entry in `partners`. The second
    states, and those of l = 0, have -1 there.
    """

    mixing: np.ndarray
    energies: np.ndarray
    blocks: np.ndarray
    l: np.ndarray  # noqa: E741
    partners: np.ndarray


def axial_states(functions: Wavefunctions, energies: np.ndarray, resolution: Resolution) -> AxialStates:
    """Sort states by their angular momentum, and give partners the mean of their Hamiltonians."""
    bonds, blocks = len(functions.coordinates.bonds), functions.blocks

    def turning(points: np.ndarray) -> np.ndarray:
        field = np.zeros((len(points), 1, points.shape[1]))
        field[:, 0, bonds::2], field[:, 0, bonds + 1 :: 2] = -points[:, bonds + 1 :: 2], points[:, bonds::2]
        return field

    (generator,) = OperatorMatrices(functions, resolution, 0.0).of_flows(turning, 0)
    found, count = [], 0
    for block in np.unique(blocks):
        columns = np.eye(len(blocks))[:, blocks == block]
        squares, turn = np.linalg.eigh((generator @ columns).T @ generator @ columns)
        momenta = np.sqrt(squares.clip(0))
        for momentum in np.unique(np.rint(momenta)).astype(int):
            parts = [columns @ turn[:, np.abs(momenta - momentum) < _WHOLE]]
            if not parts[0].size:
                continue
            homes = [block]
            if momentum:
                left, _, right = np.linalg.svd(generator @ parts[0], full_matrices=False)
                parts.append(left @ right)
                homes.append(blocks[np.abs(parts[1][:, 0]).argmax()])
            if homes[-1] < block:
                continue
            values, mixing = np.linalg.eigh(sum(part.T * energies @ part for part in parts) / len(parts))
            for first, part, home in zip((momentum > 0, False), parts, homes):
                count += len(values)
                partners = count + np.arange(len(values)) if first else np.full(len(values), -1)
                labels = np.full(len(values), home), np.full(len(values), momentum)
                found.append((part @ mixing, values, *labels, partners))
    mixing, values, blocks, momenta, partners = (np.concatenate(part, axis=-1) for part in zip(*found))
    order = np.lexsort((values, blocks))
    partners = np.where(partners < 0, -1, np.argsort(order)[partners])
    return AxialStates(mixing[:, order], values[order], blocks[order], momenta[order], partners[order])


def solve_axial_block(
    hamiltonian: PairHamiltonian, states: AxialStates, rotor: Rotor, block: int, highest: float
) -> BlockLevels:
    """The levels of one block up to the energy `highest`."""
    leading = (states.partners >= 0) | (states.l == 0)
    allowed = (states.l[:, None] == rotor.Ka) & (states.blocks[:, None] ^ rotor.blocks == block)
    pairs = np.argwhere(allowed & leading[:, None])
    (turning,) = np.nonzero(states.l[pairs[:, 0]])
    vibrations, rotations = pairs[turning].T
    others = np.abs(rotor.generators[2]).argmax(axis=0)[rotations]
    signs = np.sign(rotor.generators[2][others, rotations])
    second = sparse.csr_array((signs, (np.arange(len(turning)), turning)), (len(turning), len(pairs)))
    combinations = sparse.vstack([sparse.eye_array(len(pairs)), second]).toarray()
    combinations /= np.linalg.norm(combinations, axis=0)
    pairs = np.vstack([pairs, np.column_stack([states.partners[vibrations], others])])
    energies, mixing = eigh(combinations.T @ hamiltonian.among(pairs) @ combinations, driver="evd")
    energies, vectors = energies[energies <= highest], combinations @ mixing[:, energies <= highest]
    owed = np.zeros((len(states.l) + len(rotor.Ka), len(energies)))
    np.add.at(owed, pairs[:, 0], vectors**2 * np.abs(hamiltonian.uncoupled(pairs)[:, None] - energies))
    return BlockLevels(pairs, vectors, energies, np.zeros(len(energies)), owed)
