"""Naming a level by the quanta of the normal modes that make up most of it.

The basis has a ladder a+ for each bond and bend, but a normal mode mixes them all. If its dimensionless
coordinate is q = A x in theirs, its raising operator is the Bogoliubov transform

    b+ = ((A + A^-T) a+ + (A - A^-T) a) / 2.

Products of these, applied to the computed ground state and made orthonormal from the lowest up, are the
normal-mode states. For a harmonic molecule they are its levels exactly. For a real one they bend with the
well, so that a weight below 1 means mixing, and not merely that a bond is a Morse oscillator.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from mlpes.vibration.molecule import Molecule
from mlpes.vibration.variational.couplings import Contracted
from mlpes.vibration.variational.wavefunctions import Wavefunctions, used_functions

_FLOOR = 0.01  # smaller coefficients hardly change a weight's second decimal
_NEW = 0.15  # of a state's norm must lie in the basis and outside the lower states, or it is passed over
_BEYOND = 1.1  # times the highest level, up to which the harmonic energy of a state may lead it


def assign(molecule: Molecule, functions: Wavefunctions, top: float) -> tuple[np.ndarray, np.ndarray]:
    """The leading (levels, modes) quanta, and their weights, summed over a degenerate mode's parts.

    The first level is the ground state, and `top` is the highest term value.
    """
    vectors = functions.vectors
    used = np.abs(vectors).max(axis=1) > _FLOOR / 4
    labels, states = map(np.array, zip(*_normal_states(molecule, functions, top, used)))
    order = np.argsort(labels @ [abs(mode.wavenumber) for mode in molecule.modes], kind="stable")
    labels, states = labels[order], states[order]
    for place, state in enumerate(states):
        for _ in range(2):
            state -= (states[:place] @ state) @ states[:place]
        size = np.linalg.norm(state)
        state *= 1 / size if size > _NEW else 0.0
    distinct, places = np.unique(labels, axis=0, return_inverse=True)
    weights = np.zeros((len(distinct), len(functions)))
    np.add.at(weights, places, (states @ vectors[used]) ** 2)
    return distinct[weights.argmax(axis=0)], np.minimum(weights.max(axis=0), 1.0)


def _normal_states(
    molecule: Molecule, functions: Wavefunctions, top: float, used: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The quanta of each state up to the highest level, and its coefficients on the `used` pairs."""
    sizes = np.abs(functions.vectors[used]).max(axis=1)
    stretches, bends = (
        _Ladders(group, members, sizes)
        for group, members in zip((functions.stretches, functions.bends), functions.pairs[used].T)
    )
    mixing = molecule.normal_slopes * np.append(stretches.widths, bends.widths)
    inverse = np.linalg.inv(mixing).T
    # Any scale of a mode gives the same orthonormal states, and this one stays closest to the basis.
    balance = np.sqrt(np.linalg.norm(inverse, axis=1) / np.linalg.norm(mixing, axis=1))[:, None]
    up, down = mixing * balance + inverse / balance, mixing * balance - inverse / balance
    bonds = len(stretches.widths)
    raising = [
        (stretches.combined(one[:bonds], other[:bonds]), bends.combined(one[bonds:], other[bonds:]))
        for one, other in zip(up, down)
    ]
    wavenumbers = np.array([abs(mode.wavenumber) for mode in molecule.modes])
    highest = _BEYOND * max(stretches.softening, bends.softening) * top + (_BEYOND - 1) * wavenumbers.max()

    def climb(state: np.ndarray, quanta: np.ndarray, first: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield quanta, (stretches.vectors.T @ state @ bends.vectors)[stretches.places, bends.places]
        for mode in range(first, len(raising)):
            more = quanta + molecule.normal_quanta[mode]
            if more @ wavenumbers <= highest:
                raised = raising[mode][0] @ state + (raising[mode][1] @ state.T).T
                if size := np.linalg.norm(raised):
                    yield from climb(raised / size, more, mode)

    ground = np.zeros((stretches.vectors.shape[1], bends.vectors.shape[1]), np.float32)
    ground[stretches.places, bends.places] = functions.vectors[used, 0]
    return climb(stretches.vectors @ ground @ bends.vectors.T, np.zeros(len(wavenumbers), int), 0)


class _Ladders:
    """The part of one group's basis that the levels use, and the ladder operators of its axes there.

    `members` are the group's functions in each pair, and `sizes` the pairs' largest coefficients. `widths`
    are the axes' units of length. `softening` is how far an evenly spaced ladder overshoots the highest
    level.
    """

    def __init__(self, group: Contracted, members: np.ndarray, sizes: np.ndarray):
        used, self.places, coefficients = used_functions(group, members, sizes)
        rows, axes = coefficients > _FLOOR / 4, group.primitives.axes
        ladders = [group.primitives.raising(axis) for axis in range(len(axes))]
        for _ in range(group.primitives.quanta.sum(axis=1).max()):  # A ladder needs every rung below.
            rows |= sum(ladder.T @ rows for ladder in ladders) > 0
        self.vectors = used.vectors[rows].astype(np.float32)
        self._ladders = [ladder[rows][:, rows] for ladder in ladders]
        self.widths = np.array([np.sqrt(2) * axis.matrix(axis.grid)[0, 1] for axis in axes])
        self.softening = 1.0
        for axis in axes:
            heights = axis.energies - axis.energies[0]
            if reached := np.interp(axis.quanta, np.arange(len(heights)), heights):
                self.softening = max(self.softening, axis.quanta * heights[1] / reached)

    def combined(self, up: np.ndarray, down: np.ndarray) -> sparse.csr_array:
        """The sum of each axis's raising operator times `up` and its lowering operator times `down`."""
        terms = (one * ladder + other * ladder.T for one, other, ladder in zip(up, down, self._ladders))
        return sparse.csr_array(sum(terms, sparse.csr_array((len(self.vectors),) * 2)), dtype=np.float32)
