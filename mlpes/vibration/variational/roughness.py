"""What the polynomial misses of a surface, put back by Monte Carlo integration.

A sparse grid trusts a few points a great deal, so wiggles of 1 cm-1, such as a model of scarce data has, move
the levels by as much. Points drawn from the wavefunctions average them out.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mlpes.vibration.variational.selection import BlockLevels
from mlpes.vibration.variational.solution import Solution
from mlpes.vibration.variational.wavefunctions import COARSE, Sample, Wavefunctions

_PILOT = 2000  # points; they give a level's mean to about a twentieth of the spread of what is averaged
_MOST_POINTS, _MOST_VALUES = 100_000, 20_000_000  # what time and memory allow
_LARGEST_MISS = 1000.0  # cm-1; a polynomial misses more only in a far tail, where no level cares
_SIGNIFICANT = 4.0  # the squared shifts, over their variance
_STANDARD_ERRORS = 2.0  # in the error of a level, so that nineteen in twenty lie within it

Expanded = Callable[[np.ndarray], np.ndarray]


class Probe:
    """A `sample` of where the levels live with its `energies`, which all rungs share. It grows on demand."""

    def __init__(self, functions: Wavefunctions, energies: Callable[[np.ndarray], np.ndarray]):
        self._function = energies
        self.sample = functions.sample(_PILOT)
        self.energies = energies(self.sample.points)

    def grow(self, functions: Wavefunctions, count: float) -> bool:
        """Have `count` points, unless that would gain little. Returns whether there are new ones."""
        count = int(min(count, _MOST_POINTS, _MOST_VALUES / len(functions)))
        if count < 1.5 * len(self.sample):
            return False
        more = functions.sample(count - len(self.sample), seed=len(self.sample))
        # Each part is a quadrature of its own; they are joined in proportion to their sizes.
        densities = [
            part.density * np.mean((functions.values(part.points, COARSE) ** 2).mean(axis=1) / part.density)
            for part in (self.sample, more)
        ]
        self.sample = Sample(np.vstack([self.sample.points, more.points]), np.concatenate(densities))
        self.energies = np.append(self.energies, self._function(more.points))
        return True


class Misses:
    """What the `expanded` potential lacks at a probe's points, and what that does to a solution's levels."""

    def __init__(self, solution: Solution, probe: Probe, expanded: Expanded):
        self._solution = solution
        self._values = (probe.energies - expanded(probe.sample.points)).clip(-_LARGEST_MISS, _LARGEST_MISS)
        self._amplitudes = solution.wavefunctions().amplitudes(probe.sample, COARSE)
        self.shifts = self._values @ self._amplitudes**2
        self.variances = ((self._values[:, None] - self.shifts) ** 2 * self._amplitudes**4).sum(axis=0)
        # The typical size of a miss where the levels are, which falls with more nodes unless it is roughness.
        self.size = float(np.abs(self._values) @ (self._amplitudes**2).mean(axis=1))

    @property
    def significant(self) -> bool:
        """Whether the shifts stand out from the noise of the sample."""
        return bool(np.mean(self.shifts**2) > _SIGNIFICANT * self.variances.mean())

    @property
    def uncorrected(self) -> np.ndarray:
        """Each level's error if the shifts are not applied."""
        return np.abs(self.shifts) + np.sqrt(self.variances)

    @property
    def noise(self) -> np.ndarray:
        """Each level's error if they are."""
        return _STANDARD_ERRORS * np.sqrt(self.variances)

    def corrected(self) -> Solution:
        """The Hamiltonian with the misses, diagonalised among the levels of each block."""
        ends = np.cumsum([len(block.energies) for block in self._solution.blocks])[:-1]
        parts = zip(self._solution.blocks, np.hsplit(self._amplitudes, ends))
        return replace(self._solution, blocks=[_shifted(*part, self._values) for part in parts])


def _shifted(block: BlockLevels, amplitudes: np.ndarray, misses: np.ndarray) -> BlockLevels:
    overlaps, turn = np.linalg.eigh(amplitudes.T @ amplitudes)
    amplitudes = amplitudes @ (turn / np.sqrt(overlaps) @ turn.T)  # orthonormal on the sample, after Loewdin
    return block.perturbed(amplitudes.T @ (misses[:, None] * amplitudes))
