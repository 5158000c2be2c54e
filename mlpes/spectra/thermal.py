"""A rigid rotor with harmonic vibrations, which foresees how many levels there are and which a gas fills."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlpes.vibration.modes import harmonic_counts

SECOND_RADIATION = 1.438776877  # h c / k, in cm K
_BINS = 2000
_COLD = 40.0  # kT; beyond this energy no gas has anything
_HIGHEST_J = 1000  # Beyond it the molecule would fly apart, or the request is refused anyway.


@dataclass(frozen=True, eq=False)
class HarmonicRotor:
    """`wavenumbers` has one for each vibration, and `constants` are A, B and C; A is infinite for a line.

    `spin_states` is the mean nuclear-spin weight: all spin states, over the symmetry number.
    """

    wavenumbers: np.ndarray
    constants: np.ndarray
    spin_states: float

    @cached_property
    def _top(self) -> tuple[float, float]:
        """The constants across and along the axis of the symmetric top with the same partition function."""
        a, b, c = self.constants
        return (np.sqrt(b * c), a) if a - b > b - c else (np.sqrt(a * b), c)

    def rotational_energies(self, J: int) -> np.ndarray:
        across, along = self._top
        return across * J * (J + 1) + (
            (along - across) * np.arange(-J, J + 1) ** 2 if np.isfinite(along) else np.zeros(1)
        )

    def counts(self, max_energy: float, max_J: int) -> np.ndarray:
        """About how many levels each J has up to this term value, partners included."""
        step = max_energy / _BINS
        below = np.append(np.cumsum(harmonic_counts(self.wavenumbers, step, _BINS + 1)), 0)
        left = (max_energy - self.rotational_energies(J) for J in range(min(max_J, _HIGHEST_J) + 1))
        return np.array([below[np.floor(energies / step).astype(int).clip(-1)].sum() for energies in left])

    def gas(self, temperature: float) -> Gas:
        thermal = temperature / SECOND_RADIATION
        step, rows = _COLD * thermal / _BINS, []
        vibrations = harmonic_counts(self.wavenumbers[self.wavenumbers < _COLD * thermal], step, _BINS)
        for J in range(_HIGHEST_J + 1):
            energies = self.rotational_energies(J)
            if energies.min() > _COLD * thermal / 2:
                break
            rotations = np.bincount(np.rint(energies / step).astype(int).clip(max=_BINS), minlength=_BINS)
            rows.append((2 * J + 1) * rotations[:_BINS])
        energies = step * np.arange(_BINS)
        factors = np.exp(-energies / thermal)
        spectra = np.fft.rfft(rows * factors, 2 * _BINS) * np.fft.rfft(vibrations * factors, 2 * _BINS)
        return Gas(energies, self.spin_states * np.fft.irfft(spectra)[:, :_BINS].clip(0), thermal)


@dataclass(frozen=True, eq=False)
class Gas:
    """The terms (J, `energies`) of the partition function, as `populations`, at the `thermal` energy kT."""

    energies: np.ndarray
    populations: np.ndarray
    thermal: float

    @cached_property
    def absorbers(self) -> np.ndarray:
        """Shares of the intensity. Both in rotation and in hot bands, a level absorbs as its energy."""
        weights = self.populations * (self.energies + self.thermal)
        return weights / weights.sum()

    def beyond(self, max_energy: float, max_J: int) -> np.ndarray:
        """At each energy, the part of the partition function that levels within these limits leave out."""
        return self.populations[max_J + 1 :].sum(axis=0) + self.populations[: max_J + 1].sum(axis=0) * (
            self.energies > max_energy
        )

    def missed_intensity(self, max_lower: float, max_J: int) -> float:
        """The share that lines from within these limits leave out. The last J lacks its R branch."""
        return max(1 - float(self.absorbers[:max_J, self.energies <= max_lower].sum()), 0.0)

    def needed(self, share: float) -> tuple[float, int]:
        """The lower energy and the J, each of which leaves out this share of the intensity."""
        energy, J = (
            np.searchsorted(np.cumsum(self.absorbers.sum(axis=axis)), 1 - share) for axis in range(2)
        )
        return float(self.energies[energy]), int(J) + 1
