"""Geometries from a table of bond lengths and angles, one geometry a row."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlpes.molecules.elements import SYMBOLS, atom_names, atomic_number, isotope_masses
from mlpes.molecules.formats.dipoles import dipole_columns, leave_out, table_dipoles
from mlpes.molecules.formats.small_molecules import (
    SmallMolecule,
    coordinate_columns,
    is_angle,
    is_length,
    parse_atoms,
)
from mlpes.molecules.formats.source import NO_AXES, ReadRequest, Source
from mlpes.molecules.formats.zmatrix import ANGLE, LENGTH, ZMatrix, find_zmatrix
from mlpes.molecules.headings import base_name, named_unit, stated_energy_unit, unit_in_titles
from mlpes.molecules.tables import Table, energy_columns, input_columns, read_table
from mlpes.molecules.text import quoted, read_lines
from mlpes.molecules.units import ANGLE_SPELLINGS, ENERGY_SPELLINGS, LENGTH_SPELLINGS, length_in_angstrom
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_ATOMS_LINE = re.compile(r"[#!\s\"]*atoms\s*[:=]\s*([^\"#]*\w)[\s\",;]*", re.IGNORECASE)
_CHARGE_LINE = re.compile(r"[#!\s\"]*charge\s*[:=]\s*([-+]?\d+)[\s\",;]*", re.IGNORECASE)
# Atomic units in a title are as often those of the energies alone.
_LENGTHS_IN_TITLES = {name: unit for name, unit in LENGTH_SPELLINGS.items() if name not in ENERGY_SPELLINGS}
_ROUNDING = 1e-3  # of a printed angle in radians, or of a distance in Angstrom
_log = logging.getLogger("mlpes")


class _TableGeometries(NamedTuple):
    """Geometries in Angstrom, the `columns` that they came from, and whether their unit was `stated`.

    `has_axes` says that the columns are Cartesian.
    """

    numbers: Sequence[int]
    xyz: np.ndarray
    columns: list[int]
    stated: bool
    has_axes: bool = False


def read_coordinate_table(path: FilePath, wanted: ReadRequest, limit: int | None) -> Source:
    """A table whose atoms are given by `wanted`, by its own title lines, or by a diatomic model."""
    table = read_table(path).first(limit)
    key = wanted.key if wanted.energies else None
    if wanted.dipoles and _from_cartesian(table, wanted) is None:
        raise InputError(NO_AXES, path)
    numbers, xyz, columns, stated, has_axes = _build(table, wanted, key)
    source = Source(path, np.tile(numbers, (len(xyz), 1)), xyz, np.array(table.lines), converted=True)
    source.length_unit = "Angstrom" if stated else None
    source.has_axes = has_axes
    try:
        if has_axes and (places := dipole_columns(table, wanted, columns)):
            source.dipoles, columns = table_dipoles(table, places), [*columns, *places]
    except InputError as error:
        leave_out(error, wanted)
    source.charge = next(
        (int(found[1]) for line in table.titles if (found := _CHARGE_LINE.fullmatch(line))), 0
    )
    others = [at for at in table.numeric if at not in columns and (not table.names or table.names[at])]
    source.keys = tuple(table.names[at] if table.names else str(at + 1) for at in others)
    named = energy_columns(table, [at for at in range(table.width) if at not in columns])
    values = [table.column(key)] if key else named or others
    if wanted.energies and len(values) == 1:
        source.energies = table.numbers(values)[:, 0]
        heading = table.names[values[0]] if table.names else ""
        source.unit = stated_energy_unit(heading, table.titles, path, not wanted.unit) or source.unit
    return source


def read_single_zmatrix(path: FilePath, wanted: ReadRequest, limit: int | None) -> Source:
    """The one geometry of a Z-matrix that gives all its variables a value."""
    zmatrix = _zmatrix_in(path)
    if missing := [name for name in zmatrix.kinds if name not in zmatrix.values]:
        raise InputError(f"the variable {missing[0]} has no value; give it a line {missing[0]} = ...", path)
    numbers = np.array([[number for number in zmatrix.numbers if number]])
    return Source(path, numbers, zmatrix.geometries({}, 1), has_axes=False).require_finite()


def _zmatrix_in(path: FilePath) -> ZMatrix:
    zmatrix = find_zmatrix(read_lines(path), path)
    if zmatrix is None:
        raise InputError("expected a Z-matrix, which starts with two lines such as 'O' and 'H 1 r'", path)
    return zmatrix


def _build(table: Table, wanted: ReadRequest, key: str | None) -> _TableGeometries:
    if wanted.atoms is not None and wanted.zmatrix is not None:
        raise InputError("give atoms= or Zmatrix=, not both", table.path)
    if wanted.zmatrix is not None:
        return _from_zmatrix(table, _zmatrix_in(wanted.zmatrix), wanted, key)
    if cartesian := _from_cartesian(table, wanted):
        return cartesian
    atoms = wanted.atoms or next((m[1] for line in table.titles if (m := _ATOMS_LINE.fullmatch(line))), None)
    if atoms is None:
        above = [line.lstrip("#! \t") for line in table.titles if line.strip()]
        if zmatrix := find_zmatrix(above[:-1] if table.names else above, table.path):
            return _from_zmatrix(table, zmatrix, wanted, key)
    if atoms is None and len(wanted.known_atoms) == 2:
        atoms = ",".join(SYMBOLS[number] for number in wanted.known_atoms)
    if atoms is None:
        line, text = next(
            (n, line) for n, line in enumerate([*table.titles, table.rows[0]], 1) if line.strip()
        )
        raise InputError(
            f"expected the number of atoms, as in XYZ, found {quoted(text)}; if this is a table of bond "
            "lengths and angles, name its atoms, as in atoms=H,Br or atoms=H,O,H, or give Zmatrix=",
            table.path,
            line,
        )
    return _from_atoms(
        table, parse_atoms(atoms if isinstance(atoms, str) else ",".join(map(str, atoms))), wanted, key
    )


def _from_cartesian(table: Table, wanted: ReadRequest) -> _TableGeometries | None:
    """Columns such as O1_x, O1_y, O1_z, which `completeGrid` writes."""
    labels = [name[:-2] for name in table.names if name.endswith("_x") and atomic_number(name[:-2])]
    names = [f"{label}_{axis}" for label in labels for axis in "xyz"]
    if not labels or not set(names) <= set(table.names):
        return None
    columns = [table.column(name) for name in names]
    xyz = table.numbers(columns).reshape(-1, len(labels), 3) * length_in_angstrom(
        wanted.length_unit or "Angstrom"
    )
    return _TableGeometries(
        [atomic_number(label) for label in labels],
        xyz,
        columns,
        wanted.length_unit is not None,
        has_axes=True,
    )


def _from_atoms(table: Table, atoms: SmallMolecule, wanted: ReadRequest, key: str | None) -> _TableGeometries:
    columns, has_angle = coordinate_columns(table, atoms, wanted.columns, key)
    lengths, stated = _lengths(table, columns[:-1] if has_angle else columns, wanted.length_unit)
    chain = np.zeros((len(lengths), len(atoms.chain), 3))
    chain[:, 0, 2] = lengths[:, 0]
    if len(atoms.chain) == 3:
        angles = _angles(table, columns[2:], [ANGLE])[:, 0] if has_angle else _enclosed_angles(table, lengths)
        bond = lengths[:, 1:2] * np.column_stack([np.sin(angles), np.zeros(len(angles)), np.cos(angles)])
        if atoms.jacobi:  # The origin is the diatomic's centre of mass, and the angle is 0 with B towards A.
            b, c = isotope_masses([atoms.numbers[atom] for atom in atoms.chain[1:]])
            chain[:, 1], chain[:, 2] = bond * c / (b + c), -bond * b / (b + c)
        else:
            chain[:, 2] = bond
        _announce(table, atoms, columns, has_angle)
    return _TableGeometries(atoms.numbers, chain[:, np.argsort(atoms.chain)], columns, stated)


def _announce(table: Table, atoms: SmallMolecule, columns: list[int], has_angle: bool) -> None:
    a, b, c = (atom_names(atoms.numbers)[atom] for atom in atoms.chain)
    meanings = [f"{a}-{b}", f"{b}-{c}", f"{a}-{b}-{c}" if has_angle else f"{a}-{c}"]
    if atoms.jacobi:
        meanings = [f"{a} to the centre of mass of {b}-{c}", f"{b}-{c}", f"0 with {b} towards {a}"]
    names = [table.names[at] if table.names else f"column {at + 1}" for at in columns]
    _log.info("%s: %s", table.path, ", ".join(f"{name} is {text}" for name, text in zip(names, meanings)))


def _enclosed_angles(table: Table, lengths: np.ndarray) -> np.ndarray:
    _require_rows(
        table, 2 * lengths.max(axis=1) <= lengths.sum(axis=1) + _ROUNDING, "three sides of a triangle"
    )
    first, second, across = lengths.T
    return np.arccos(np.clip((first**2 + second**2 - across**2) / (2 * first * second), -1, 1))


def _from_zmatrix(table: Table, zmatrix: ZMatrix, wanted: ReadRequest, key: str | None) -> _TableGeometries:
    kinds, numbers = zmatrix.kinds, [number for number in zmatrix.numbers if number]
    places = _variable_columns(table, zmatrix, wanted.columns, key)
    distances = [name for name in places if kinds[name] == LENGTH]
    turns = [name for name in places if kinds[name] != LENGTH]
    lengths, stated = _lengths(table, [places[name] for name in distances], wanted.length_unit)
    angles = _angles(table, [places[name] for name in turns], [kinds[name] for name in turns])
    units = {_length_unit(table, places[name]) for name in distances} - {None, "Angstrom"}
    if units and wanted.length_unit is None and zmatrix.has_fixed_length(distances):
        problem = f"the table has lengths in {units.pop()}, and the Z-matrix has fixed lengths of its own"
        raise InputError(f"{problem}; give their unit with XYZunit=bohr or XYZunit=Angstrom", table.path)
    variables = dict(zip([*distances, *turns], np.column_stack([lengths, angles]).T))
    xyz = zmatrix.geometries(variables, len(table.rows), length_in_angstrom(wanted.length_unit or "Angstrom"))
    expected = "no dihedral that is measured from three atoms on a line (a dummy atom X avoids this)"
    _require_rows(table, np.isfinite(xyz).all(axis=(1, 2)), expected)
    return _TableGeometries(numbers, xyz, list(places.values()), stated)


def _variable_columns(
    table: Table, zmatrix: ZMatrix, chosen: Sequence[str] | None, key: str | None
) -> dict[str, int]:
    """By name. Unnamed or `chosen` columns are the variables in the order of their first use."""
    variables = list(zmatrix.kinds)
    if chosen or not table.names:
        columns = input_columns(table, chosen, key)
        for names in variables, [name for name in variables if name not in zmatrix.values]:
            if names and (
                len(columns) == len(names) or (not chosen and not key and len(columns) == len(names) + 1)
            ):
                return dict(zip(names, columns))
        raise InputError(
            f"{len(columns)} columns, but the Z-matrix has the variables {', '.join(variables)}; "
            "head the columns with these names, or list them in this order with Xcolumns=",
            table.path,
        )
    places = {name: place for name in variables if (place := table.find(name)) is not None}
    for name, place in list(places.items()):  # R and r may be two variables, of which one has a column.
        if base_name(table.names[place]) != name and base_name(table.names[place]) in variables:
            del places[name]
    missing = [name for name in variables if name not in places and name not in zmatrix.values]
    # A coordinate under another name must not leave its variable at the Z-matrix's own value.
    atoms = [number for number in zmatrix.numbers if number]
    unused = [
        heading
        for at, heading in enumerate(table.names)
        if at not in places.values() and (is_angle(heading, atoms) or is_length(heading, atoms))
    ]
    fixed = [name for name in variables if name not in places]
    if missing or not places or (unused and fixed):
        raise InputError(
            f"no column is named after the Z-matrix's variable {(missing or fixed or ['(it has none)'])[0]}; "
            f"the columns are {', '.join(table.names)}. Rename them, or list them with Xcolumns= in the "
            f"order {', '.join(variables)}",
            table.path,
        )
    return places


def _length_unit(table: Table, column: int) -> str | None:
    heading = table.names[column] if table.names else ""
    return named_unit(heading, LENGTH_SPELLINGS) or unit_in_titles(table.titles, _LENGTHS_IN_TITLES)


def _lengths(table: Table, columns: list[int], given: str | None) -> tuple[np.ndarray, bool]:
    """(rows, columns) in Angstrom, and whether their unit is stated. One heading may speak for all."""
    if not columns:
        return np.empty((len(table.rows), 0)), given is not None
    units = [_length_unit(table, column) for column in columns]
    shared = next(filter(None, [*units, given]), None)
    lengths = table.numbers(columns) * [length_in_angstrom(unit or shared or "Angstrom") for unit in units]
    _require_rows(table, (lengths > 0).all(axis=1), "positive lengths")
    return lengths, shared is not None


def _angles(table: Table, columns: list[int], kinds: list[int]) -> np.ndarray:
    """(rows, columns) in radians. Without a unit in the heading or the title, their size tells."""
    if not columns:
        return np.empty((len(table.rows), 0))
    values, bends = table.numbers(columns), np.array(kinds) == ANGLE
    headings = [table.names[column] if table.names else "" for column in columns]
    units = [
        "cosine" if heading.lower().startswith("cos") else named_unit(heading, ANGLE_SPELLINGS)
        for heading in headings
    ]
    shared = next(filter(ANGLE_SPELLINGS.__contains__, units), None) or unit_in_titles(
        table.titles, ANGLE_SPELLINGS
    )
    if shared is None and np.abs(values).max() > 2 * np.pi + _ROUNDING:
        shared = "degree"
    elif shared is None and 1 < values[:, bends].max(initial=0) <= np.pi + _ROUNDING:
        shared = "radian"  # No bond angle is as small as that in degrees.
    elif shared is None and None in units:
        name = base_name(headings[units.index(None)]) or "theta"
        problem = "the angles may be in degrees or in radians"
        raise InputError(f"{problem}; head their column {name}(deg) or {name}(rad)", table.path)
    for place, unit in enumerate(unit or shared for unit in units):
        if unit == "cosine":
            _require_rows(table, np.abs(values[:, place]) <= 1, "a cosine between -1 and 1")
            values[:, place] = np.arccos(values[:, place])
        elif unit == "degree":
            values[:, place] = np.radians(values[:, place])
    possible = (values[:, bends] >= 0) & (values[:, bends] <= 2 * np.pi)
    _require_rows(table, np.all(possible, axis=1), "bond angles from 0 to 360 degrees")
    return values


def _require_rows(table: Table, valid: np.ndarray, expected: str) -> None:
    if not valid.all():
        row = int(valid.argmin())
        raise InputError(
            f"expected {expected}, found {quoted(table.rows[row])}", table.path, table.lines[row]
        )
