"""Units of energy, length, angle and dipole moment (CODATA 2018)."""

import re
import unicodedata

from mlpes.runtime.errors import InputError

BOHR = 0.529177210903  # Angstrom

_HARTREE, _EV = 219474.6313632, 8065.543937349
_WAVENUMBERS = {
    "hartree": _HARTREE,
    "eV": _EV,
    "kcal/mol": 349.7550881443,
    "kJ/mol": 83.59347231651,
    "cm-1": 1.0,
    "Ry": _HARTREE / 2,
    "mEh": _HARTREE / 1e3,
    "uEh": _HARTREE / 1e6,
    "mRy": _HARTREE / 2e3,
    "meV": _EV / 1e3,
    "aJ": 50341.16567543,
    "K": 0.6950348004861,
}
ENERGY_UNITS = tuple(_WAVENUMBERS)
_OTHER_SPELLINGS = {
    "hartree": "hartrees ha eh e_h au a.u. a.u",
    "eV": "electronvolt electronvolts",
    "kcal/mol": "kcal kcal/mole kcalmol",
    "kJ/mol": "kj kj/mole kjmol",
    "cm-1": "cm^-1 1/cm /cm cm1 wavenumber wavenumbers",
    "Ry": "ryd rydberg rydbergs",
    "mEh": "mha mh me_h mhartree millihartree millihartrees",
    "uEh": "μeh μha uha microhartree microhartrees",
    "mRy": "mryd",
    "aJ": "attojoule",
    "K": "kelvin",
}
ENERGY_SPELLINGS = {
    spelling: name
    for name in _WAVENUMBERS
    for spelling in (name.lower(), *_OTHER_SPELLINGS.get(name, "").split())
}
_ANGSTROMS = {"Angstrom": 1.0, "bohr": BOHR, "pm": 0.01, "nm": 10.0}
LENGTH_SPELLINGS = {
    **dict.fromkeys(("angstrom", "angstroms", "ångström", "angs", "ang", "aa", "a", "å"), "Angstrom"),
    **dict.fromkeys(("bohr", "bohrs", "a0", "a_0", "au", "a.u.", "a.u"), "bohr"),
    "pm": "pm",
    "nm": "nm",
}
ANGLE_SPELLINGS = {
    **dict.fromkeys(("degree", "degrees", "deg", "°"), "degree"),
    **dict.fromkeys(("radian", "radians", "rad"), "radian"),
}
_E_ANGSTROM = 1.602176634 * 2.99792458  # debye: e in 1e-19 C times c in 1e8 m/s, both exact
_DEBYES = {"debye": 1.0, "e*bohr": _E_ANGSTROM * BOHR, "e*Angstrom": _E_ANGSTROM}
DIPOLE_UNITS = tuple(_DEBYES)
# Without the blanks, dots and signs that people put between the charge and the length.
_DIPOLE_SPELLINGS = {
    **dict.fromkeys(("debye", "debyes", "d"), "debye"),
    **dict.fromkeys(("ebohr", "ebohrs", "ea0", "au", "atomicunit", "atomicunits"), "e*bohr"),
    **{f"e{length}": "e*Angstrom" for length, unit in LENGTH_SPELLINGS.items() if unit == "Angstrom"},
}


class AssumedUnit(str):
    """A unit that nobody has stated, such as a default. It must be verified before it is used."""


ASSUMED_HARTREE = AssumedUnit("hartree")


def energy_unit(spelling: str) -> str:
    """The standard name of an energy unit."""
    if spelling.lower() not in ENERGY_SPELLINGS:
        raise InputError(f"unknown energy unit {spelling!r}; expected one of {', '.join(_WAVENUMBERS)}")
    return ENERGY_SPELLINGS[spelling.lower()]


def conversion(source: str, target: str) -> float:
    """The factor that turns an energy in one unit into another, by the constants of CODATA 2018.

    Parameters
    ----------
    source, target : str
        Each one of `ENERGY_UNITS`, such as "hartree", "eV", "kcal/mol" or "cm-1", in any usual spelling.

    Returns
    -------
    float
        The number of `target` units in one `source` unit.

    Raises
    ------
    InputError
        If a unit is unknown.
    """
    return _WAVENUMBERS[energy_unit(source)] / _WAVENUMBERS[energy_unit(target)]


def length_in_angstrom(spelling: str) -> float:
    """The size of a unit of length."""
    if spelling.lower() not in LENGTH_SPELLINGS:
        raise InputError(f"unknown length unit {spelling!r}; expected one of {', '.join(_ANGSTROMS)}")
    return _ANGSTROMS[LENGTH_SPELLINGS[spelling.lower()]]


def gradient_conversion(source: str, target: str) -> float:
    """The factor that turns a gradient in `source`, such as hartree/bohr, into `target` per Angstrom."""
    energy, _, length = ("hartree/bohr" if source.lower() in ("au", "a.u.") else source).rpartition("/")
    if energy.lower() not in ENERGY_SPELLINGS or length.lower() not in LENGTH_SPELLINGS:
        raise InputError(f"unknown gradient unit {source!r}; expected one like hartree/bohr or eV/Angstrom")
    return conversion(energy, target) / length_in_angstrom(length)


def known_dipole_unit(spelling: str) -> str | None:
    """The standard name of a unit of dipole moments, or None if the text is not one."""
    return _DIPOLE_SPELLINGS.get(re.sub(r"[\s*·⋅×._|-]", "", unicodedata.normalize("NFKC", spelling).lower()))


def standard_dipole_unit(spelling: str) -> str:
    """The standard name of a unit of dipole moments, such as e*bohr for "a.u." or "e a0"."""
    if (unit := known_dipole_unit(spelling)) is None:
        raise InputError(f"unknown dipole unit {spelling!r}; expected debye, e*bohr (or au) or e*Angstrom")
    return unit


def dipole_in_debye(spelling: str) -> float:
    """The size of a unit of dipole moments."""
    return _DEBYES[standard_dipole_unit(spelling)]
