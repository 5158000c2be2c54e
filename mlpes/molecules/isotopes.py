"""Atomic masses, given as numbers or by the names of isotopes."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from mlpes.molecules.elements import SYMBOLS, atom_names, atomic_number, isotope_masses
from mlpes.runtime.errors import InputError

type Masses = str | Sequence[float | str] | np.ndarray

_NAME = re.compile(r"(?:(\d{1,3})-?)?([a-z]{1,2})|([a-z]{1,2})-?(\d{1,3})")
_HYDROGENS = {"d": "2h", "t": "3h"}
_EXPECTED = "expected a mass in dalton, an element, or an isotope such as D, 13C or Cl-37"


def atom_masses(numbers: Sequence[int] | np.ndarray, masses: Masses | None = None) -> np.ndarray:
    """The mass of each atom of a molecule.

    Parameters
    ----------
    numbers : array of shape (atoms,)
        Atomic numbers.
    masses : sequence of float or str, or str, optional
        One entry for each atom in order, or one string that joins them with commas, as "13C,O,D,D". An entry
        is a mass in dalton, an isotope (13C, C13, C-13, D or T, in any letter case), or an element, which
        stands for its most abundant isotope. By default every atom is its most abundant isotope.

    Returns
    -------
    array of shape (atoms,)
        Masses of the neutral atoms in dalton.

    Raises
    ------
    InputError
        If the count is wrong, a mass is not positive, or an isotope is unknown or of another element.
    """
    if masses is None:
        return isotope_masses(numbers)
    entries = _entries(masses)
    atoms = atom_names(numbers)
    if len(entries) != len(atoms):
        count = "1 mass is" if len(entries) == 1 else f"{len(entries)} masses are"
        raise InputError(f"{count} given for the {len(atoms)} atoms {', '.join(atoms)}")
    found = np.empty(len(atoms))
    for place, entry in enumerate(entries):
        element, found[place] = element_and_mass(entry)
        if element not in (None, numbers[place]):
            raise InputError(
                f"{entry.strip()} is no isotope of atom {atoms[place]}; "
                f"masses follow the order {', '.join(atoms)}"
            )
    return found


def listed_masses(masses: Masses) -> np.ndarray:
    """As `atom_masses`, where the atoms are not known and so cannot be checked."""
    return np.array([element_and_mass(entry)[1] for entry in _entries(masses)])


def isotope_names(numbers: np.ndarray, masses: np.ndarray) -> list[str]:
    """Such as "16O" and "2H", with the mass number that is nearest to each mass."""
    return [f"{round(mass)}{SYMBOLS[number]}" for number, mass in zip(numbers, masses)]


def nuclear_spins(numbers: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The spin of each nucleus, of the isotope that is nearest to its mass."""
    from periodictable import elements

    spins = []
    for number, nucleons, name in zip(map(int, numbers), map(round, masses), isotope_names(numbers, masses)):
        element = elements[number]
        known = element.neutron is not None and nucleons in element.isotopes  # Asking loads the spins.
        spin = getattr(element[nucleons], "nuclear_spin", "") if known else ""
        if not spin and (not known or number % 2 or nucleons % 2):
            raise InputError(f"the nuclear spin of {name} is not known, so its levels have no weights")
        spins.append(float(Fraction(spin or 0)))
    return np.array(spins)


def _entries(masses: Masses) -> np.ndarray:
    return np.array(masses.split(",") if isinstance(masses, str) else masses, object, ndmin=1)


def element_and_mass(entry: float | str) -> tuple[int | None, float]:
    """The atomic number that one entry of `masses` names (None for a number), and its mass in dalton."""
    try:
        mass = float(entry)
    except TypeError, ValueError:
        return _named(str(entry).strip())
    if not 0 < mass < math.inf:
        raise InputError(f"masses must be positive numbers in dalton, not {entry}")
    return None, mass


def _named(name: str) -> tuple[int, float]:
    match = _NAME.fullmatch(_HYDROGENS.get(name.lower(), name.lower()))
    if not match or not (element := atomic_number(match[2] or match[3])):
        raise InputError(f"unknown isotope {name[:40]!r}; {_EXPECTED}")
    usual = float(isotope_masses([element])[0])
    nucleons = int(match[1] or match[4] or round(usual))
    # The two tables differ in their last digits, and H beside 1H must not break a molecule's symmetry.
    if nucleons == round(usual):
        return element, usual
    from periodictable import elements

    known = elements[element].isotopes
    if nucleons not in known:
        raise InputError(
            f"unknown isotope {name!r}; the mass numbers of {SYMBOLS[element]} go from {min(known)} "
            f"to {max(known)}"
        )
    return element, float(elements[element][nucleons].mass)
