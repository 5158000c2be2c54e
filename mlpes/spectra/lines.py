"""A list of lines, with the levels that they join."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mlpes.runtime.files import FilePath
from mlpes.spectra import exomol, hitran
from mlpes.spectra.intensities import EINSTEIN, line_intensities
from mlpes.spectra.levels import RovibrationalLevels
from mlpes.spectra.store import LineStore
from mlpes.vibration.solving import require_positive


@dataclass(frozen=True, eq=False)
class LineList:
    """The result of `line_list`: electric dipole lines by ascending wavenumber, without forbidden levels.

    The lines lie in a temporary file, and the arrays are read from it as they are used.

    Attributes
    ----------
    states : RovibrationalLevels
    upper, lower : ndarray of int
        Each line's levels, as indices into the `states`.
    wavenumbers : ndarray
        In cm-1.
    einstein_a : ndarray
        In 1/s.
    """

    states: RovibrationalLevels
    store: LineStore = field(repr=False)

    def __len__(self) -> int:
        return len(self.store)

    @property
    def upper(self) -> np.ndarray:
        return self.store.column("upper")

    @property
    def lower(self) -> np.ndarray:
        return self.store.column("lower")

    @property
    def wavenumbers(self) -> np.ndarray:
        return self.store.column("wavenumbers")

    @property
    def einstein_a(self) -> np.ndarray:
        return self.store.column("einstein_a")

    @property
    def strengths(self) -> np.ndarray:
        """Line strengths in debye^2, summed over all M, without spin weights and for one of any partners."""
        return self.einstein_a * (2 * self.states.J[self.upper] + 1) / (EINSTEIN * self.wavenumbers**3)

    def intensities_at(self, temperature: float) -> np.ndarray:
        """Each line's absorption in cm per molecule of this isotopologue, at a temperature in kelvin."""
        return np.concatenate([intensities for _, intensities in self.batches(temperature)])

    def batches(self, temperature: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The lines a few at a time: records with the four attributes as fields, and their intensities."""
        require_positive(temperature=temperature)
        weights, partition = self.states.degeneracies, self.states.partition_function(temperature)
        for lines in self.store:
            lower = self.states.energies[lines["lower"]]
            yield lines, line_intensities(lines, weights[lines["upper"]], lower, temperature, partition)

    def write_exomol(self, stem: FilePath) -> list[str]:
        """Write the list as ExoMol does.

        Parameters
        ----------
        stem : str or path
            The files' name without the endings .states, .trans, .pf and .def. Existing ones are replaced.

        Returns
        -------
        list of str
            The names of the files.
        """
        return exomol.write(os.fspath(stem), self.states, self.store, self._known_up_to)

    def write_hitran(self, path: FilePath) -> None:
        """Write the list in HITRAN's format of 160 characters, with intensities at 296 K.

        Parameters
        ----------
        path : str or path
            An existing file is replaced.
        """
        hitran.write(path, self.states, self.batches(hitran.TEMPERATURE))

    @property
    def _known_up_to(self) -> float:
        """The temperature, in kelvin, for which the lines were chosen; 0 if they are all that there are."""
        return 0.0
