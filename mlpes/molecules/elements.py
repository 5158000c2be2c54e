"""The elements. Tables are indexed by atomic number."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

SYMBOLS = (
    "X", "H", "He", "Li", "Be", "B", "C", "N", "O", "F", "Ne", "Na", "Mg", "Al", "Si", "P", "S", "Cl",
    "Ar", "K", "Ca", "Sc", "Ti", "V", "Cr", "Mn", "Fe", "Co", "Ni", "Cu", "Zn", "Ga", "Ge", "As", "Se",
    "Br", "Kr", "Rb", "Sr", "Y", "Zr", "Nb", "Mo", "Tc", "Ru", "Rh", "Pd", "Ag", "Cd", "In", "Sn", "Sb",
    "Te", "I", "Xe", "Cs", "Ba", "La", "Ce", "Pr", "Nd", "Pm", "Sm", "Eu", "Gd", "Tb", "Dy", "Ho", "Er",
    "Tm", "Yb", "Lu", "Hf", "Ta", "W", "Re", "Os", "Ir", "Pt", "Au", "Hg", "Tl", "Pb", "Bi", "Po", "At",
    "Rn", "Fr", "Ra", "Ac", "Th", "Pa", "U", "Np", "Pu", "Am", "Cm", "Bk", "Cf", "Es", "Fm", "Md", "No",
    "Lr", "Rf", "Db", "Sg", "Bh", "Hs", "Mt", "Ds", "Rg", "Cn", "Nh", "Fl", "Mc", "Lv", "Ts", "Og",
)  # fmt: skip

# Angstrom, as tabulated in ase.data, which is too slow to import for every file read. It ends at curium.
COVALENT_RADII = np.array([
    0.00, 0.31, 0.28, 1.28, 0.96, 0.84, 0.76, 0.71, 0.66, 0.57, 0.58, 1.66, 1.41, 1.21, 1.11, 1.07,
    1.05, 1.02, 1.06, 2.03, 1.76, 1.70, 1.60, 1.53, 1.39, 1.39, 1.32, 1.26, 1.24, 1.32, 1.22, 1.22,
    1.20, 1.19, 1.20, 1.20, 1.16, 2.20, 1.95, 1.90, 1.75, 1.64, 1.54, 1.47, 1.46, 1.42, 1.39, 1.45,
    1.44, 1.42, 1.39, 1.39, 1.38, 1.39, 1.40, 2.44, 2.15, 2.07, 2.04, 2.03, 2.01, 1.99, 1.98, 1.98,
    1.96, 1.94, 1.92, 1.92, 1.89, 1.90, 1.87, 1.87, 1.75, 1.70, 1.62, 1.51, 1.44, 1.41, 1.36, 1.36,
    1.32, 1.45, 1.46, 1.48, 1.40, 1.50, 1.50, 2.60, 2.21, 2.15, 2.06, 2.00, 1.96, 1.90, 1.87, 1.80,
    1.69,
    *[1.70] * 22,
])  # fmt: skip

NOBLE_GASES = (2, 10, 18, 36, 54, 86)
# The customary order of writing them, after the metals.
_NONMETALS = (
    "Rn", "Xe", "Kr", "Ar", "Ne", "He", "B", "Ge", "Si", "C", "Sb", "As", "P", "N", "H", "Te", "Se", "S",
    "At", "I", "Br", "Cl", "O", "F",
)  # fmt: skip

_NUMBERS = {name: z for z in range(1, len(SYMBOLS)) for name in (SYMBOLS[z].lower(), str(z))}
_LABEL = re.compile(r"([a-z]{1,2})(?:[_-]?\d+[a-z']?|\(\d+\))?|(\d+)(?:\.0*)?")


def atomic_number(label: str) -> int:
    """The element of a symbol in any case, a label such as H1, or an atomic number; 0 if it is none."""
    match = _LABEL.fullmatch(label.lower())
    return _NUMBERS.get(match[1] or match[2], 0) if match else 0


def isotope_masses(numbers: Sequence[int] | np.ndarray) -> np.ndarray:
    """The mass of each atom's most abundant isotope, in dalton."""
    from ase.data import atomic_masses_common

    return atomic_masses_common[np.asarray(numbers)]


def formula(numbers: Sequence[int] | np.ndarray, charge: int = 0) -> str:
    """The formula as chemists write it, such as CH3Cl, HCl, NH2, NaOH, H3+ or SO4^2-.

    Compounds of carbon follow Hill's order, and the others that of electronegativity.

    Parameters
    ----------
    numbers : array of int of shape (atoms,)
        Atomic numbers, in any order.
    charge : int, default 0
        The total charge.

    Returns
    -------
    str
    """
    counts = Counter(SYMBOLS[z] for z in numbers)
    names = sorted(counts, key=lambda name: (_NONMETALS.index(name) if name in _NONMETALS else -1, name))
    if "C" in counts:
        names = sorted(counts, key=lambda name: (name not in ("C", "H"), name))
    elif "H" in counts and "O" in counts:
        names.remove("H")
        hydroxide = names[0] not in _NONMETALS or counts.total() == 2
        noble = sum(SYMBOLS[number] in counts for number in NOBLE_GASES)
        names.insert(len(names) if hydroxide else noble, "H")
    size = f"^{abs(charge)}" if abs(charge) > 1 else ""
    sign = "+" if charge > 0 else "-" if charge else ""
    return "".join(name + (str(counts[name]) if counts[name] > 1 else "") for name in names) + size + sign


def atom_names(numbers: Sequence[int] | np.ndarray) -> list[str]:
    """Symbols with positions counted from 1, such as C1, Cl2, H3."""
    return [f"{SYMBOLS[z]}{position}" for position, z in enumerate(numbers, 1)]
