"""Rotation-vibration levels with their species, weights, quanta and errors."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mlpes.molecules.elements import formula
from mlpes.molecules.isotopes import isotope_names
from mlpes.molecules.writing import error_text
from mlpes.runtime.errors import InputError
from mlpes.spectra.thermal import SECOND_RADIATION, HarmonicRotor
from mlpes.vibration.modes import Mode, label

_EQUAL = 1e-4  # the relative difference within which two rotational constants are those of a symmetric top


@dataclass(frozen=True, eq=False)
class RovibrationalLevels:
    """The result of `rovibrational_levels`. Arrays have one entry for each level, by J and then by energy.

    A degenerate level has one entry. Energies are in cm-1.

    Attributes
    ----------
    J : ndarray of int
    energies : ndarray
        Term values, from the lowest level of J = 0.
    symmetries : list of str
        Species in the molecular symmetry group, under the names of the `point_group`.
    spin_weights : ndarray of int
        Nuclear-spin weights with all spins counted, as in ExoMol and HITRAN; 0 for a forbidden level.
    errors, surface_errors : ndarray
        What a larger basis may change, and one standard deviation from the uncertainty of a model.
    quanta : ndarray of shape (levels, modes)
        The leading quanta of the `modes`, whose share of the level is in `weights`.
    Ka, Kc : ndarray of int
        The leading angular momentum about the axes a and c. A prolate top's K is `Ka`, an oblate top's `Kc`,
        and a linear molecule's vibrational angular momentum l is `Ka`.
    species_weights : dict
        The spin weight of each species that a level can have.
    zero_point : float
    tolerance, surface_tolerance : float
        The largest errors of a level that is `converged`.
    max_energy, max_J
        No level within both is missing.
    numbers, masses, minimum
        Atomic numbers, masses in dalton, and the geometry at the bottom of the well in Angstrom.
    modes : tuple of Mode
    """

    J: np.ndarray
    energies: np.ndarray
    symmetries: list[str]
    spin_weights: np.ndarray
    errors: np.ndarray
    surface_errors: np.ndarray
    quanta: np.ndarray
    weights: np.ndarray
    Ka: np.ndarray
    Kc: np.ndarray
    species_weights: dict[str, int]
    zero_point: float
    tolerance: float
    surface_tolerance: float
    max_energy: float
    max_J: int
    numbers: np.ndarray
    masses: np.ndarray
    minimum: np.ndarray
    point_group: str
    modes: tuple[Mode, ...]
    rigid: HarmonicRotor = field(repr=False)

    def __len__(self) -> int:
        return len(self.energies)

    def __repr__(self) -> str:
        return f"<{len(self)} RovibrationalLevels up to {self.max_energy:g} cm-1 and J = {self.max_J}>"

    @property
    def isotopologue(self) -> str:
        """As ExoMol writes it, such as "(1H)2(16O)": the isotopes in the order of the formula."""
        names, elements = (
            isotope_names(self.numbers, self.masses),
            re.findall("[A-Z][a-z]?", formula(self.numbers)),
        )
        counts = Counter(
            sorted(names, key=lambda name: (elements.index(name.lstrip("0123456789")), len(name), name))
        )
        return "".join(f"({name}){count if count > 1 else ''}" for name, count in counts.items())

    @property
    def degeneracies(self) -> np.ndarray:
        """The whole weight of each level: its spin weight times 2J + 1."""
        return self.spin_weights * (2 * self.J + 1)

    @property
    def assignments(self) -> list[str]:
        """The leading vibrational quanta as text, such as "v2+2v3"."""
        distinct, places = np.unique(self.quanta, axis=0, return_inverse=True)
        return np.array([label(quanta) for quanta in distinct])[places].tolist()

    @property
    def rotational_quanta(self) -> dict[str, np.ndarray]:
        """Those that suit the molecule: Ka and Kc, or K, or l. A diatomic and a spherical top have none."""
        a, b, c = self.rigid.constants
        if np.isinf(a):
            return {"l": self.Ka} if len(self.numbers) > 2 else {}
        prolate, oblate = b - c < _EQUAL * b, a - b < _EQUAL * b
        if prolate or oblate:
            return {} if prolate and oblate else {"K": self.Ka if prolate else self.Kc}
        return {"Ka": self.Ka, "Kc": self.Kc}

    @property
    def converged(self) -> np.ndarray:
        """Whether both errors of each level are within their tolerance."""
        return (self.errors <= self.tolerance) & (self.surface_errors <= self.surface_tolerance)

    @property
    def shortfalls(self) -> list[str]:
        """What keeps levels from being converged, and what to do about it."""
        found = []
        for cause, errors, limit, remedy in (
            (
                "basis",
                self.errors,
                self.tolerance,
                "Lower maxEnergy (max_energy) or maxJ (max_J), or accept a larger tolerance",
            ),
            (
                "surface",
                self.surface_errors,
                self.surface_tolerance,
                "Train on more points, or with less noise",
            ),
        ):
            if (limited := errors > limit).any():
                found.append(
                    f"the {cause} limits {limited.sum()} of {len(self)} levels, from "
                    f"{self.energies[limited].min():.0f} cm-1 up: their errors exceed {limit:g} cm-1, and "
                    f"reach {error_text(errors.max())}. {remedy}"
                )
        return found

    def partition_function(self, temperature: ArrayLike = 296.0) -> Any:
        """The internal partition function, with all nuclear spins, from the lowest level of J = 0.

        Parameters
        ----------
        temperature : float or array of float
            In kelvin.

        Returns
        -------
        float or ndarray
            The sum over these levels, and for those beyond them that of a rigid rotor with harmonic
            vibrations.
        """
        temperatures = np.asarray(temperature, float)
        if not (temperatures > 0).all():
            raise InputError(f"a temperature must be above 0 K, not {temperatures.min()}")
        gas = self.rigid.gas(temperatures.max())
        beyond = gas.beyond(self.max_energy, self.max_J)
        totals = [
            self._summed(one) + beyond @ np.exp(gas.energies * (1 / gas.thermal - SECOND_RADIATION / one))
            for one in temperatures.ravel()
        ]
        return np.reshape(totals, temperatures.shape)[()]

    def missed_partition(self, temperature: float = 296.0) -> float:
        """The share of the `partition_function` at this temperature that lies beyond these levels."""
        return float(1 - self._summed(temperature) / self.partition_function(temperature))

    def _summed(self, temperature: float) -> float:
        return float(self.degeneracies @ np.exp(-SECOND_RADIATION * self.energies / temperature))
