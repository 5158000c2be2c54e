"""The lowest eigenvectors of the Hamiltonian in a growing list of pairs, by Davidson's method.

The search space holds all of a small core of pairs, and vectors over the others. Each step adds the residuals
divided by (diagonal - energy) (Davidson, J. Comput. Phys. 17, 87 (1975)).
"""

import numpy as np
from scipy.linalg import block_diag

from mlpes.vibration.variational.pairs import PairHamiltonian

LEAST_GAP = 200.0  # cm-1; a smaller denominator would overshoot, since couplings are about this large
_PANEL = 512  # rows of the stored lower triangle that are kept together
_MOST_STEPS = 25  # About five suffice, unless the polynomial has a hole.
_RESTART = 2.5  # vectors for each level, beyond which the space shrinks to the levels themselves


class PairMatrix:
    """The Hamiltonian in `pairs`, which start with the `core`, and its lowest `energies` and `vectors`."""

    def __init__(self, hamiltonian: PairHamiltonian, core: np.ndarray):
        self._hamiltonian, self.pairs = hamiltonian, core
        self._core = hamiltonian.among(core)
        self._panels: list[np.ndarray] = []
        self._diagonal = np.zeros(0)
        self.energies, self.vectors = np.linalg.eigh(self._core)  # SciPy's would hold up other threads.

    def keep(self, count: int) -> None:
        """Follow only so many levels from now on."""
        self.energies, self.vectors = self.energies[:count], self.vectors[:, :count]

    def extend(self, pairs: np.ndarray, diagonal: np.ndarray, guesses: np.ndarray, goals: np.ndarray) -> None:
        """Add pairs with `guesses` of their coefficients; solve until no level can gain its goal."""
        known, self.pairs = len(self.pairs), np.vstack([self.pairs, pairs])
        self._diagonal = np.append(self._diagonal, diagonal)
        for at in range(known, len(self.pairs), _PANEL):
            rows = self.pairs[at : at + _PANEL]
            self._panels.append(self._hamiltonian.couplings.between(rows, self.pairs[: at + _PANEL]))
        size, count = len(self._core), len(self.energies)
        border = np.vstack([panel[:, :size] for panel in self._panels])
        new = np.vstack([np.pad(self.vectors[size:], ((0, 0), (0, guesses.shape[1] - count))), guesses])
        space = images = np.zeros((len(border), 0))
        small = self._core
        for _ in range(_MOST_STEPS):
            new = _orthonormal(new, space)
            space, images = np.hstack([space, new]), np.hstack([images, self._apply(new)])
            rows = np.hstack([new.T.astype(np.float32) @ border, new.T @ images])
            small = np.block([[small, rows[:, : len(small)].T], [rows]])
            energies, mixing = np.linalg.eigh(small)
            energies, mixing = energies[:count], mixing[:, :count]
            outer = space @ mixing[size:]
            self.energies, self.vectors = energies, np.vstack([mixing[:size], outer])
            residuals = border @ mixing[:size].astype(np.float32) + images @ mixing[size:] - outer * energies
            new = residuals / (self._diagonal[:, None] - energies).clip(LEAST_GAP)
            left = (new * residuals).sum(axis=0) / goals
            if left.max() < 1 or energies[0] < 0:
                break
            new = new[:, left > 0.5]
            if space.shape[1] > _RESTART * count:
                turn = np.linalg.qr(mixing[size:])[0]
                space, images, both = space @ turn, images @ turn, block_diag(np.eye(size), turn)
                small = both.T @ small @ both

    def _apply(self, vectors: np.ndarray) -> np.ndarray:
        """The Hamiltonian outside the core, times vectors."""
        size, single = len(self._core), vectors.astype(np.float32)
        result = np.zeros_like(single)
        for panel in self._panels:
            stop = panel.shape[1] - size
            start = stop - len(panel)
            result[start:stop] += panel[:, size:] @ single[:stop]
            result[:start] += panel[:, size : size + start].T @ single[start:stop]
        return result + self._hamiltonian.uncoupled(self.pairs[size:])[:, None] * vectors


def _orthonormal(new: np.ndarray, space: np.ndarray) -> np.ndarray:
    """An orthonormal basis of what the `new` vectors add to an orthonormal `space`."""
    new = new / (np.linalg.norm(new, axis=0) + 1e-300)
    for _ in range(2):
        new -= space @ (space.T @ new)
        squares, turn = np.linalg.eigh(new.T @ new)
        new = new @ (turn[:, squares > 1e-8] / np.sqrt(squares[squares > 1e-8]))
        if squares.min(initial=1) > 1e-3:  # Nothing cancelled, so a second pass would change nothing.
            break
    return new
