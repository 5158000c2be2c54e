"""Vibrational levels (J = 0) with their errors, names and wavefunctions."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlpes.molecules.writing import error_text
from mlpes.runtime.archive import write_archive
from mlpes.runtime.files import FilePath
from mlpes.vibration.modes import Mode, label
from mlpes.vibration.states import States

MOST_OUTSIDE = 0.03  # of a level's probability may lie beyond a model's training data
_MORE_DATA = "Train on more points, scattered over the energies that the levels reach, or with less noise"
_NO_UNCERTAINTIES = "This model defines no uncertainties; use the Gaussian kernel or the automatic model"


@dataclass(frozen=True, eq=False)
class Levels:
    """The result of `vibrational_levels`. Energies are in cm-1, and arrays have an entry for each level.

    Attributes
    ----------
    zero_point : float
        The lowest level above the minimum.
    energies : ndarray
        Term values. They ascend from 0, and degenerate ones are repeated.
    symmetries : list of str
        Species in the `point_group`, such as "A1", "E", "A2''" or "Sigma_u+".
    errors : ndarray
        What a larger basis would change. The first entry is the zero point's, here and in `surface_errors`.
    surface_errors : ndarray
        One standard deviation from the uncertainty of a model; 0 for a function.
    degeneracies, splittings : ndarray
        The number of partners, and how far apart they came out before they were joined.
    quanta : ndarray of shape (levels, modes)
        The leading quanta of the `modes`, whose share of the level is in `weights`.
    outside : ndarray
        The probability beyond a model's training data.
    tolerance, surface_tolerance : float
        The largest errors of a level that is `converged`.
    max_energy : float
        No level up to this term value is missing.
    steps : int
        The number of the basis that gave the result.
    numbers : ndarray of shape (atoms,)
        Atomic numbers.
    minimum : ndarray of shape (atoms, 3)
        The geometry at the bottom of the well, in Angstrom.
    modes : tuple of Mode
        The normal modes v1, v2, ... in the customary order.
    states : States
        The wavefunctions.
    rotational_constants : ndarray of shape (levels, 3)
        A, B and C of each level. A linear molecule's A is NaN.
    intensities : ndarray or None
        Of the band from the lowest level, in km/mol, if there is a dipole. Partners have equal shares of it.
    """

    zero_point: float
    energies: np.ndarray
    symmetries: list[str]
    errors: np.ndarray
    surface_errors: np.ndarray
    degeneracies: np.ndarray
    splittings: np.ndarray
    quanta: np.ndarray
    weights: np.ndarray
    outside: np.ndarray
    tolerance: float
    surface_tolerance: float
    max_energy: float
    steps: int
    numbers: np.ndarray
    minimum: np.ndarray
    point_group: str
    modes: tuple[Mode, ...]
    states: States = field(repr=False)
    rotational_constants: np.ndarray | None = None
    intensities: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.energies)

    @property
    def converged(self) -> np.ndarray:
        """Whether both errors of each level are within their tolerance, and it lies within the data."""
        small = (self.errors <= self.tolerance) & (self.surface_errors <= self.surface_tolerance)
        return small & ~self.extrapolated

    @property
    def shortfalls(self) -> list[str]:
        """What keeps levels from being converged, and what to do about it."""
        found = []
        if count := int((self.errors > self.tolerance).sum()):
            found.append(
                f"the basis limits {count} of {len(self)} levels: they did not converge to "
                f"{self.tolerance:g} cm-1, and the worst may be off by {error_text(self.errors.max())}. "
                "Lower maxEnergy (max_energy), or accept a larger tolerance"
            )
        if count := int((self.surface_errors > self.surface_tolerance).sum()):
            worst = self.surface_errors.max()
            found.append(
                f"the surface limits {count} of {len(self)} levels: their surface errors exceed "
                f"{self.surface_tolerance:g} cm-1, and reach {error_text(worst)}. "
                + (_MORE_DATA if np.isfinite(worst) else _NO_UNCERTAINTIES)
            )
        return found

    @property
    def extrapolated(self) -> np.ndarray:
        """Whether each level reaches too far beyond the training data to be trusted."""
        return self.outside > MOST_OUTSIDE

    @property
    def masses(self) -> np.ndarray:
        """Of the atoms, in dalton."""
        return self.states.coordinates.masses

    @property
    def basis_size(self) -> int:
        """The number of products of a stretch and a bend function, in all symmetry blocks."""
        return len(self.states.functions.pairs)

    @property
    def assignments(self) -> list[str]:
        """The leading quanta as text, such as "v2+2v3"."""
        return [label(quanta) for quanta in self.quanta]

    @property
    def harmonic(self) -> np.ndarray:
        """The term value of each level's quanta in the harmonic approximation."""
        return self.quanta @ np.array([mode.wavenumber for mode in self.modes])

    @property
    def fundamentals(self) -> np.ndarray:
        """For each mode, the term value that is most purely one quantum of it; NaN if there is none."""
        pure = (self.quanta.T == 1) & (self.quanta.sum(axis=1) == 1)
        return np.where(pure.any(axis=1), self.energies[(pure * self.weights).argmax(axis=1)], np.nan)

    def sample(self, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Geometries (count, atoms, 3) where the levels live, and amplitudes, as `States.sample`."""
        return self.states.sample(count, seed)

    def save(self, path: FilePath) -> None:
        """Write the levels with their wavefunctions to one file, which `mlpes.load` reads."""
        parts = {"modes": list(map(vars, self.modes)), "states": self.states.to_content()}
        write_archive(path, "levels", vars(self) | parts)

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Levels:
        modes = tuple(Mode(**mode) for mode in content["modes"])
        parts: dict[str, Any] = {"modes": modes, "states": States.from_content(content["states"])}
        return cls(**content | parts)
