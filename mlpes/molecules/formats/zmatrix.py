"""Z-matrices with variables, as Gaussian, Molpro, CFOUR and Psi4 write them, and their geometries."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlpes.molecules.elements import atomic_number
from mlpes.molecules.placement import COLLINEAR, bond_vectors, is_along, polar_axes
from mlpes.molecules.text import quoted, to_number
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

LENGTH, ANGLE, DIHEDRAL = range(3)
_DUMMY = re.compile(r"(?:xx?|q|du)_?\d*", re.IGNORECASE)
_VARIABLE = re.compile(r"([+-]?)([^\W\d]\w*)\*?")  # CFOUR stars those that it optimises.


class Entry(NamedTuple):
    """A length or an angle to the earlier atom `partner`: `factor`, times a variable if it has a `name`."""

    partner: int
    factor: float
    name: str | None = None


@dataclass(frozen=True, eq=False)
class ZMatrix:
    """Each atom's atomic number (0 for a dummy) and up to three `entries`: length, angle and dihedral.

    `values` are those that the text gives its variables. Angles in the text are in degrees.
    """

    numbers: list[int]
    entries: list[list[Entry]]
    values: dict[str, float]

    @property
    def kinds(self) -> dict[str, int]:
        """LENGTH, ANGLE or DIHEDRAL for each variable, in the order of their first use."""
        found: dict[str, int] = {}
        for row in self.entries:
            for kind, entry in enumerate(row):
                if entry.name is not None:
                    found.setdefault(entry.name, kind)
        return found

    def has_fixed_length(self, variables: Sequence[str]) -> bool:
        """Whether the text gives any real atom's distance, beyond these variables."""
        return any(
            row and row[0].name not in variables and (number or self._is_partner(atom))
            for atom, (number, row) in enumerate(zip(self.numbers, self.entries))
        )

    def _is_partner(self, atom: int) -> bool:
        return any(row and row[0].partner == atom for row in self.entries)

    def geometries(self, variables: Mapping[str, np.ndarray], count: int, length: float = 1.0) -> np.ndarray:
        """(count, real atoms, 3) from `variables` in Angstrom and radians; NaN where a row fixes no shape.

        The other values come from the text, whose unit of length is `length` Angstrom.
        """
        xyz = np.zeros((count, len(self.numbers), 3))
        for atom, row in enumerate(self.entries):
            values = [np.zeros(count)] * 3
            for kind, (_, factor, name) in enumerate(row):
                if name is not None and name in variables:
                    values[kind] = factor * variables[name]
                else:
                    fixed = factor * (1.0 if name is None else self.values[name])
                    values[kind] = np.full(count, fixed * length if kind == LENGTH else np.radians(fixed))
            if row:
                xyz[:, atom] = _place(xyz[:, :atom], [entry.partner for entry in row], *values)
        return xyz[:, np.array(self.numbers) > 0]


def _place(
    earlier: np.ndarray, partners: list[int], length: np.ndarray, angle: np.ndarray, dihedral: np.ndarray
) -> np.ndarray:
    """The second atom lies on z and the third in the xz plane. Dihedrals have IUPAC's sign."""
    origin = earlier[:, partners[0]]
    if len(partners) == 1:
        return origin + length[:, None] * [0.0, 0.0, 1.0]
    side = earlier[:, partners[-1]] - earlier[:, partners[1]]
    axes = polar_axes(earlier[:, partners[1]] - origin, side)
    # With its three partners on a line, the dihedral fixes nothing. That is harmless only if the new atom
    # is on that line too, or if all earlier atoms are, so that any side gives the same shape.
    off_axis = np.linalg.norm(np.cross(earlier - origin[:, None], axes[:, 2:]), axis=2).max(axis=1)
    undefined = is_along(side, axes[:, 2]) & (off_axis > COLLINEAR) & (np.abs(np.sin(angle)) > COLLINEAR)
    return np.where(undefined[:, None], np.nan, origin + bond_vectors(axes, length, angle, dihedral))


def find_zmatrix(lines: Sequence[str], path: FilePath) -> ZMatrix | None:
    """The Z-matrix among some lines, if they have one. Titles, charge and spin, and headings are skipped."""
    rows = [
        (number, cells)
        for number, line in enumerate(lines, 1)
        for part in re.split(r"[;{}]", re.split(r"[!#]", line)[0])
        if (cells := re.sub(r"[,=]", " ", part).split())
    ]
    starts = (
        place
        for place, ((_, first), (_, second)) in enumerate(pairwise(rows))
        if len(first) == 1 and _is_atom(first[0]) and len(second) == 3 and _partner(second[1], first) == 0
    )
    if (start := next(starts, None)) is None:
        return None
    labels: list[str] = []
    zmatrix = ZMatrix([], [], {})
    for place, (line, cells) in enumerate(rows):
        is_row = place >= start and len(cells) > 2 and _partner(cells[1], labels) is not None
        if place == start or is_row or (place > start and len(cells) in (5, 7) and _is_atom(cells[0])):
            zmatrix.entries.append(_entries(cells, labels, path, line))
            zmatrix.numbers.append(atomic_number(cells[0]))
            labels.append(cells[0])
        elif len(cells) > 1 and (value := to_number(cells[1])) is not None:
            zmatrix.values[cells[0].rstrip("*")] = value
    # Most programs ignore the case of names.
    folded = {name.lower(): value for name, value in zmatrix.values.items() if name not in zmatrix.kinds}
    for name in zmatrix.kinds:
        if name.lower() in folded:
            zmatrix.values.setdefault(name, folded[name.lower()])
    return zmatrix


def _is_atom(label: str) -> bool:
    return bool(atomic_number(label) or _DUMMY.fullmatch(label))


def _partner(cell: str, labels: Sequence[str]) -> int | None:
    """The earlier atom that a number or a label means."""
    if cell.isdecimal():
        return int(cell) - 1 if 1 <= int(cell) <= len(labels) else None
    found = [place for place, label in enumerate(labels) if label.lower() == cell.lower()]
    return found[0] if len(found) == 1 else None


def _entries(cells: list[str], labels: list[str], path: FilePath, line: int) -> list[Entry]:
    count = min(len(labels), 3)
    if not _is_atom(cells[0]):
        raise InputError(f"expected an element, or X for a dummy atom, found {quoted(cells[0])}", path, line)
    if len(cells) != 1 + 2 * count and cells[1 + 2 * count :] != ["0"]:  # Gaussian may end a row with 0.
        expected = ", ".join(("a length", "an angle", "a dihedral")[:count])
        problem = f"atom {len(labels) + 1} needs {expected}, each after an earlier atom"
        raise InputError(f"{problem}; found {quoted(' '.join(cells))}", path, line)
    entries: list[Entry] = []
    for reference, text in zip(cells[1::2], cells[2::2]):
        partner, value, variable = _partner(reference, labels), to_number(text), _VARIABLE.fullmatch(text)
        if partner is None or partner in (entry.partner for entry in entries):
            raise InputError(f"expected another of the earlier atoms, found {quoted(reference)}", path, line)
        if value is not None:
            entries.append(Entry(partner, value))
        elif variable:
            entries.append(Entry(partner, -1.0 if variable[1] == "-" else 1.0, variable[2]))
        else:
            raise InputError(f"expected a number or the name of a variable, found {quoted(text)}", path, line)
    return entries
