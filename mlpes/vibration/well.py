"""A `Potential` as the level solver sees it: in cm-1 above the minimum, for arrays of any shape."""

import numpy as np

from mlpes.geometry.function import repeated, rounding_error
from mlpes.geometry.potential import Potential
from mlpes.molecules.units import conversion

_TRIALS, _SPREAD = 12, 0.06  # geometries, and their distance in Angstrom: about the zero-point motion
_SAME = 0.003  # cm-1; a smaller asymmetry splits no level visibly


class Well:
    """Energies of `potential` in cm-1 above `floor`. `start` is a geometry near the minimum, if one is known.

    The wall that guards a model beyond its data would push on the levels' tails. Where so little of them
    lies, the model's own smooth continuation is the better guess, so the wall is left out.
    """

    def __init__(self, potential: Potential, start: np.ndarray | None):
        potential.require_whole("vibrational levels")
        potential.require_all_directions("vibrational levels")
        self.potential, self.numbers, self.start = potential, np.asarray(potential.numbers), start
        self.floor = 0.0
        self._used = self._bare = potential.without_guard()
        self._scale = conversion(potential.unit, "cm-1")

    def energies(self, xyz: np.ndarray) -> np.ndarray:
        """Energies of geometries (..., atoms, 3)."""
        values = self._used.energies(xyz.reshape(-1, *xyz.shape[-2:]))
        return (values * self._scale - self.floor).reshape(xyz.shape[:-2])

    def restore_wall(self) -> None:
        """Use the model with its guard from now on."""
        self._used = self.potential

    def uncertainties_of_averages(self, xyz: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """In cm-1, of `weights.T @ energies(xyz)`. What a restored wall adds is doubt too."""
        doubt = self.potential.uncertainties_of_sums(xyz, weights, averages=True)
        if self._used is not self._bare:
            doubt = np.hypot(doubt, (self._used.energies(xyz) - self._bare.energies(xyz)) @ weights)
        return self._scale * doubt

    def repeated(self, xyz: np.ndarray, count: int) -> np.ndarray:
        """(..., count) energies of each geometry that differ only in rounding."""
        return repeated(self.energies, xyz, count)

    def noise(self, xyz: np.ndarray) -> float:
        """The rounding error of one energy."""
        return rounding_error(self.energies, xyz)

    def is_invariant(self, xyz: np.ndarray, order: np.ndarray, matrix: np.ndarray) -> bool:
        """Whether geometries about `xyz` have the energies of their images `xyz[order] @ matrix`."""
        trials = xyz + _SPREAD * np.random.default_rng(0).normal(size=(_TRIALS, *xyz.shape))
        before, after = self.energies(np.array([trials, trials[:, order] @ matrix]))
        difference = np.abs(before - after).mean()
        return bool(difference < _SAME or difference < 3 * self.noise(xyz))
