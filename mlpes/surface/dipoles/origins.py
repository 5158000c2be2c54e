"""The points that an ion's dipole may be given about."""

import numpy as np

from mlpes.molecules.elements import isotope_masses
from mlpes.molecules.units import dipole_in_debye

E_ANGSTROM = dipole_in_debye("e*Angstrom")


def origin_points(numbers: np.ndarray, xyz: np.ndarray, origin: str) -> np.ndarray:
    """(n, 3): the origin of the "coordinates", or each geometry's centre of "mass" or of nuclear "charge"."""
    if origin == "coordinates":
        return np.zeros((len(xyz), 3))
    weights = isotope_masses(numbers) if origin == "mass" else numbers
    return weights @ xyz / weights.sum()


def origin_shift(numbers: np.ndarray, xyz: np.ndarray, charge: int, given: str, wanted: str) -> np.ndarray:
    """(n, 3) in debye: what turns dipoles about the `given` origin into those about the `wanted` one."""
    return charge * E_ANGSTROM * (origin_points(numbers, xyz, given) - origin_points(numbers, xyz, wanted))
