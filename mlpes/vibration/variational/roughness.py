"""What the polynomial misses of a surface, put back by Monte Carlo integration.

A sparse grid trusts a few points a great deal, so wiggles of 1 cm-1, such as a model of scarce data has, move
the levels by as much. Points drawn from the wavefunctions average them out.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mlpes.vibration.variational.selection import Block
from mlpes.vibration.variational.solution import Solution
from mlpes.vibration.variational.wavefunctions import COARSE, Sample, Wavefunctions

PILOT = 2000
_MOST_POINTS, _MOST_VALUES = 100_000, 20_000_000  # what time and memory allow
_LARGEST_MISS = 1000.0  # cm-1; a polynomial misses more only in a far tail, where no level cares
_SIGNIFICANT = 4.0  # the squared shifts, over their variance


class Probe:
    """A `sample` of where the levels live with its `energies`, which all rungs share. It grows on demand."""

    def __init__(self, functions: Wavefunctions, energies: Callable[[np.ndarray], np.ndarray]):
        self._function = energies
        self.sample = functions.sample(PILOT)
        self.energies = energies(self.sample.points)

    def grow(self, functions: Wavefunctions, count: int) -> None:
        """Have at least `count` points."""
        if count > 1.5 * len(self.sample):
            more = functions.sample(count - len(self.sample), seed=len(self.sample))
            # Each part is a quadrature of its own; they are joined in proportion to their sizes.
            parts = [
                part.density
                * (functions.values(part.points, COARSE) ** 2).mean(axis=1).dot(1 / part.density)
                / len(part)
                for part in (self.sample, more)
            ]
            self.sample = Sample(np.vstack([self.sample.points, more.points]), np.concatenate(parts))
            self.energies = np.append(self.energies, self._function(more.points))


def correct_for_roughness(
    solution: Solution, probe: Probe, expanded: Callable[[np.ndarray], np.ndarray], goal: float
) -> Solution:
    """Solve again among the levels found, if the probe shows shifts beyond its noise and `goal` cm-1."""
    functions = solution.wavefunctions()

    def missed() -> tuple[np.ndarray, np.ndarray]:
        misses = (probe.energies - expanded(probe.sample.points)).clip(-_LARGEST_MISS, _LARGEST_MISS)
        return functions.amplitudes(probe.sample, COARSE), misses

    amplitudes, misses = missed()
    shifts = misses @ amplitudes**2
    variance = ((misses[:, None] - shifts) ** 2 * amplitudes**4).sum(axis=0).mean()
    if np.mean(shifts**2) < max(_SIGNIFICANT * variance, goal**2):
        return solution
    before = len(probe.sample)
    probe.grow(
        functions, int(min(before * variance / (goal / 2) ** 2, _MOST_POINTS, _MOST_VALUES / len(functions)))
    )
    if len(probe.sample) > before:
        amplitudes, misses = missed()
    ends = np.cumsum([len(block.energies) for block in solution.blocks])[:-1]
    blocks = [_shifted(*pair, misses) for pair in zip(solution.blocks, np.hsplit(amplitudes, ends))]
    return replace(solution, blocks=blocks)


def _shifted(block: Block, amplitudes: np.ndarray, misses: np.ndarray) -> Block:
    overlaps, turn = np.linalg.eigh(amplitudes.T @ amplitudes)
    amplitudes = amplitudes @ (turn / np.sqrt(overlaps) @ turn.T)  # orthonormal on the sample, after Loewdin
    return block.perturbed(amplitudes.T @ (misses[:, None] * amplitudes))
