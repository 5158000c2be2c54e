"""Writing a line list in HITRAN's format of 160 characters (Rothman et al., JQSRT 96, 139 (2005))."""

import csv
import warnings
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from mlpes.molecules.bonds import find_bonds
from mlpes.molecules.formatting import filled
from mlpes.molecules.isotopes import isotope_names
from mlpes.molecules.writing import write_text
from mlpes.runtime.files import FilePath
from mlpes.runtime.progress import progress
from mlpes.spectra.levels import RovibrationalLevels
from mlpes.spectra.profiles import EXPONENT, HALF_WIDTH

TEMPERATURE = 296.0
_ROWS = 20_000  # that are held as Python objects at once
_WEAKEST = 1e-99  # A smaller number has too long an exponent for its field.


class Isotopologue(NamedTuple):
    """HITRAN's numbers of a `molecule` and of an isotopologue, with that one's `abundance` on Earth."""

    molecule: int
    number: str
    abundance: float


UNLISTED = Isotopologue(99, "1", 1.0)


def identify(numbers: np.ndarray, masses: np.ndarray, xyz: np.ndarray) -> Isotopologue:
    """Look a molecule up by the isotopes at the ends of its bonds, which tell isomers apart."""
    names = isotope_names(numbers, masses)
    pairs = np.argwhere(np.triu(find_bonds(numbers, xyz, connect=True), 1))
    bonds = sorted(sorted(names[atom] for atom in pair) for pair in pairs)
    text = (files("mlpes") / "data" / "hitran_isotopologues.csv").read_text()
    for row in csv.DictReader(line for line in text.splitlines() if not line.startswith("#")):
        if sorted(sorted(bond.split("-")) for bond in row["bonds"].split()) == bonds:
            return Isotopologue(int(row["molecule"]), row["isotopologue"], float(row["abundance"]))
    return UNLISTED


def write(
    path: FilePath, states: RovibrationalLevels, batches: Iterable[tuple[np.ndarray, np.ndarray]]
) -> None:
    """From batches of lines with their intensities at 296 K."""
    listed = identify(states.numbers, states.masses, states.minimum)
    if listed == UNLISTED:
        warnings.warn(
            f"HITRAN has no number for {states.isotopologue}, so the file calls it molecule "
            f"{listed.molecule}, with an abundance of 1",
            stacklevel=3,
        )
    write_text(path, _records(listed, states, batches))


def _records(
    listed: Isotopologue, states: RovibrationalLevels, batches: Iterable[tuple[np.ndarray, np.ndarray]]
) -> Iterator[str]:
    width = f"{HALF_WIDTH:.4f}"[1:] + f"{HALF_WIDTH:.3f}"  # in air, and in the gas itself
    template = (
        f"{listed.molecule:2d}{listed.number}%12.6f%10.3E%10.3E{width}%10.4f{EXPONENT:4.2f}0.000000"
        f"%15s%15s%-15s%-15s000000{' 0' * 6} %7.1f%7.1f\n"
    )
    vibrations, rotations = _quanta(states)
    weights = states.degeneracies.astype(float)
    with progress("Writing the lines") as advance:
        for lines, intensities in batches:
            upper, lower = lines["upper"], lines["lower"]
            numbers = (
                np.maximum(values, _WEAKEST)
                for values in (listed.abundance * intensities, lines["einstein_a"])
            )
            columns = (
                lines["wavenumbers"], *numbers, states.energies[lower], vibrations[upper], vibrations[lower],
                rotations[upper], rotations[lower], weights[upper], weights[lower],
            )  # fmt: skip
            for start in range(0, len(lines), _ROWS):
                yield from filled(
                    template, np.array([column[start : start + _ROWS] for column in columns], object).T
                )
            advance()


def _quanta(states: RovibrationalLevels) -> tuple[np.ndarray, np.ndarray]:
    """For each level, the quanta of the modes, and J with the rotational quanta and the species."""
    digits = "%2d" if len(states.modes) < 8 else "%d"
    vibrations = [(digits * len(quanta) % tuple(quanta))[-15:] for quanta in states.quanta.tolist()]
    turning = np.column_stack([states.J, *states.rotational_quanta.values()]).tolist()
    rotations = [
        f"{'%3d' * len(row) % tuple(row)} {name}"[:15] for row, name in zip(turning, states.symmetries)
    ]
    return np.array(vibrations, object), np.array(rotations, object)
