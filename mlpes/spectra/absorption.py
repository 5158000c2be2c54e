"""The spectrum of a gas at one temperature."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlpes.runtime.files import FilePath
from mlpes.spectra.lines import LineList
from mlpes.spectra.profiles import Broadening
from mlpes.vibration.modes import label

_AVOGADRO_KM = 6.02214076e18  # km/mol in 1 cm/molecule


class Band(NamedTuple):
    """The lines between two sets of leading quanta: their mean wavenumber, number and intensity in km/mol."""

    upper: str
    lower: str
    centre: float
    lines: int
    intensity: float


@dataclass(frozen=True, eq=False)
class Spectrum(LineList):
    """The result of `spectrum`: a `LineList` of the lines that count at one temperature.

    Attributes
    ----------
    temperature : float
        In kelvin.
    max_energy, max_lower : float
        The highest wavenumber of a line, and the highest term value of a level that absorbs, in cm-1.
    missed_intensity : float
        The share that may be missing, since its lower levels are too high or its lines too weak.
    """

    temperature: float
    max_energy: float
    max_lower: float
    missed_intensity: float

    @property
    def max_J(self) -> int:
        """The highest J of the levels."""
        return self.states.max_J

    @property
    def partition_function(self) -> float:
        """With all nuclear spins, as `RovibrationalLevels.partition_function`."""
        return self.states.partition_function(self.temperature)

    @property
    def missed_partition(self) -> float:
        """The share of the `partition_function` that is estimated, since it lies beyond the levels."""
        return self.states.missed_partition(self.temperature)

    @property
    def intensities(self) -> np.ndarray:
        """Each line's absorption in cm per molecule of this isotopologue."""
        return self.intensities_at(self.temperature)

    @property
    def bands(self) -> list[Band]:
        """The sums over the lines of each band, the strongest first."""
        quanta, places = np.unique(self.states.quanta, axis=0, return_inverse=True)
        sums = np.zeros((3, len(quanta) ** 2))
        for lines, intensities in self.batches(self.temperature):
            pairs = places[lines["upper"]] * len(quanta) + places[lines["lower"]]
            sums += [
                np.bincount(pairs, values, sums.shape[1])
                for values in (intensities, intensities * lines["wavenumbers"], None)
            ]
        bands = []
        for pair in np.argsort(-sums[0], kind="stable")[: np.count_nonzero(sums[0])]:
            (total, moment, count), (upper, lower) = sums[:, pair].tolist(), divmod(pair, len(quanta))
            bands.append(
                Band(
                    label(quanta[upper]),
                    label(quanta[lower]),
                    moment / total,
                    int(count),
                    _AVOGADRO_KM * total,
                )
            )
        return bands

    def cross_section(
        self, wavenumbers: np.ndarray | None = None, pressure: float = 1.0, resolution: float = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lines with Voigt profiles, which end 25 cm-1 from their centres.

        Parameters
        ----------
        wavenumbers : array, optional
            Where it is wanted, ascending, in cm-1. Default: from 0 to `max_energy`, in steps that show every
            line.
        pressure : float, default 1
            In atm. Every line has the Lorentzian half-width 0.07 (296 K / T)^0.5 cm-1 for each atm.
        resolution : float, default 0
            The full width at half height of an instrument's Gaussian, in cm-1.

        Returns
        -------
        wavenumbers, cross_section : ndarray
            The second is in cm^2 per molecule of this isotopologue.

        Raises
        ------
        InputError
            If a width is negative, or the default would have over 20 million points.
        """
        broadening = Broadening(self.temperature, float(self.states.masses.sum()), pressure, resolution)
        grid = broadening.grid(self.max_energy) if wavenumbers is None else np.asarray(wavenumbers, float)
        sticks = (
            (lines["wavenumbers"], intensities) for lines, intensities in self.batches(self.temperature)
        )
        return grid, broadening.apply(sticks, grid)

    def plot(self, path: FilePath, resolution: float | None = None) -> None:
        """Draw the cross-section, and below it every line on a logarithmic scale.

        Parameters
        ----------
        path : str or path
            Ends in .png, .pdf or .svg. An existing file is replaced.
        resolution : float, optional
            As for `cross_section`. Default: a thousandth of the range, which the picture can still show.
        """
        from mlpes.spectra.picture import draw

        resolution = float(f"{self.max_energy / 1000:.1g}") if resolution is None else resolution
        title = f"{self.states.isotopologue}, {self.temperature:g} K"
        curve = self.cross_section(resolution=resolution)
        sticks = (
            (lines["wavenumbers"], intensities) for lines, intensities in self.batches(self.temperature)
        )
        names = [(band.upper, band.centre, band.intensity) for band in self.bands if band.lower == "0"]
        draw(path, title, curve, resolution, sticks, names)

    @property
    def _known_up_to(self) -> float:
        return self.temperature
