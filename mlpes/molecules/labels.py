"""Labels in files of their own: gradients, dipoles and weights, and the points that they belong to."""

import logging

import numpy as np

from mlpes.molecules.dataset import GradientReading
from mlpes.molecules.elements import SYMBOLS
from mlpes.molecules.formats.dipoles import dipole_columns, table_dipoles
from mlpes.molecules.formats.source import FileDipoles, ReadRequest, Source
from mlpes.molecules.frames import scan_frames, split_atom_line
from mlpes.molecules.tables import read_table, require_no_missing_row, value_column
from mlpes.molecules.text import to_number
from mlpes.molecules.units import AssumedUnit, dipole_in_debye, gradient_conversion
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_log = logging.getLogger("mlpes")


def place_labels(
    labels: np.ndarray,
    name: str,
    path: FilePath,
    count: int,
    points_path: FilePath,
    rows: np.ndarray | None = None,
    limit: int | None = None,
) -> np.ndarray:
    """One label for each of `count` points, from a list for all of them or for `rows` (NaN elsewhere)."""
    if len(labels) == count or (limit is not None and len(labels) > count):
        return labels[:count]
    if rows is None or len(labels) != len(rows):
        listed = "" if rows is None else f" and the training list {len(rows)}"
        raise InputError(f"{len(labels)} {name}, but {points_path} has {count} points{listed}", path)
    if np.max(rows) >= count:
        raise InputError(f"{count} points, but the training list has index {np.max(rows) + 1}", points_path)
    placed = np.full((count, *labels.shape[1:]), np.nan)
    placed[rows] = labels
    return placed


def read_weights(path: FilePath) -> np.ndarray:
    """A list of positive weights, or the column of a table that is named weight."""
    table = read_table(path)
    named = [place for place, name in enumerate(table.names) if name.lower() in ("w", "weight", "weights")]
    if not named and len(table.numeric) > 1:
        raise InputError("expected one weight a line, or a column named weight", path, table.lines[0])
    weights = table.numbers(named[:1] or [value_column(table, None)])[:, 0]
    if (weights <= 0).any():
        row = int((weights <= 0).argmax())
        raise InputError(f"expected a positive weight, found {weights[row]:g}", path, table.lines[row])
    return weights


def read_gradients(path: FilePath, source: Source, rows: np.ndarray | None, limit: int | None) -> np.ndarray:
    """A file's gradients for the geometries of `source`; see `place_labels`."""
    if source.converted:
        problem = f"Cartesian gradients need Cartesian geometries, but {source.path} is a table"
        raise InputError(problem, path)
    gradients, elements = read_gradient_frames(path, source.numbers.shape[1], limit)
    placed = place_labels(gradients, "gradients", path, len(source.xyz), source.path, rows, limit)
    numbers = source.numbers if len(gradients) == len(source.xyz) else source.numbers[rows]
    differs = (elements != numbers) & (elements > 0)
    if differs.any():
        frame, atom = np.argwhere(differs)[0]
        found, expected = SYMBOLS[elements[frame, atom]], SYMBOLS[numbers[frame, atom]]
        raise InputError(
            f"atom {atom + 1} of frame {frame + 1} is {found}, but {expected} in {source.path}", path
        )
    return placed


def read_gradient_frames(
    path: FilePath, atoms: int | None = None, limit: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """(n, atoms, 3) vectors in MLatom's gradient layout, and the elements written before them (else 0).

    A frame with the count 0 gives NaN.
    """
    counts, vectors, elements = [], [], []
    for block in scan_frames(path, limit, empty_frames=True):
        atoms = atoms or int(block.counts[(block.counts > 0).argmax()])
        wrong = (block.counts != atoms) & (block.counts != 0)
        if wrong.any():
            frame = int(wrong.argmax())
            raise InputError(f"expected {atoms} atoms, found {block.counts[frame]}", path, block.lines[frame])
        cells = split_atom_line(block.atom_lines[0].partition("#")[0]) if block.atom_lines else []
        if len(cells) > 4:
            problem = f"expected three numbers for each atom, found {len(cells)} columns"
            raise InputError(problem, path, block.atom_line_numbers[0])
        named = len(cells) == 4 and (cells[0].isdecimal() or to_number(cells[0]) is None)
        numbers, values = block.parse(0, (1, 2, 3)) if named else block.parse(None, (0, 1, 2))
        counts.append(block.counts)
        vectors.append(values)
        elements.append(numbers)
    present = np.concatenate(counts) > 0
    if not present.any() or not atoms:
        raise InputError("every frame is empty", path)
    gradients, numbers = np.full((len(present), atoms, 3), np.nan), np.zeros((len(present), atoms), int)
    gradients[present] = np.concatenate(vectors).reshape(-1, atoms, 3)
    numbers[present] = np.concatenate(elements).reshape(-1, atoms)
    return gradients, numbers


def converted_gradients(
    source: Source, unit: str, length_unit: str | None, gradient_unit: str | None, forces: bool, negate: bool
) -> tuple[np.ndarray, GradientReading]:
    """The source's gradients in `unit` per Angstrom, and how they were understood; see `mlpes.read`."""
    assert source.gradients is not None
    # Unnamed columns are in atomic units, as in QM-22, only beside energies in hartree.
    length = source.gradient_length if unit == "hartree" else None
    gradient_unit = gradient_unit or f"{unit}/{length or length_unit or source.length_unit or 'Angstrom'}"
    factor = gradient_conversion(gradient_unit, unit) * (-1) ** ((forces and not source.signed) + negate)
    if negate or source.signed:
        remedy = "leave out YgradNegate" if negate else "they are named forces; add YgradNegate"
    else:
        remedy = "leave out YgradForces" if forces else "if they are forces, add YgradForces"
    return source.gradients * factor, GradientReading(gradient_unit, remedy)


def read_dipoles(
    path: FilePath, source: Source, wanted: ReadRequest, rows: np.ndarray | None, limit: int | None
) -> FileDipoles:
    """A table's dipoles for the geometries of `source`; see `place_labels`."""
    table = read_table(path)
    columns = dipole_columns(table, wanted)
    assert columns is not None  # They are asked for.
    values, unit = table_dipoles(table, columns)
    if rows is None or len(rows) != len(values):
        require_no_missing_row(table, len(source.xyz), source.path)
    return FileDipoles(place_labels(values, "dipoles", path, len(source.xyz), source.path, rows, limit), unit)


def converted_dipoles(found: FileDipoles | None, wanted: ReadRequest, path: FilePath) -> np.ndarray | None:
    """A file's dipoles in debye. Their size cannot tell the unit, so unasked ones without it are left out."""
    if found is None or np.isnan(found.values).all():
        if wanted.dipoles:
            raise InputError("dipoles are asked for, but no geometry has one", path)
        return None
    given, stated = wanted.dipole_unit, None if isinstance(found.unit, AssumedUnit) else found.unit
    if given and stated and given != stated:
        remedy = f"leave out $dipoleUnit={given}, or correct the file"
        raise InputError(f"the file says that its dipoles are in {stated}", path, remedy=remedy)
    if unit := given or found.unit:
        return found.values * dipole_in_debye(unit)
    if wanted.dipoles:
        remedy = "add $dipoleUnit=debye, $dipoleUnit=au (e*bohr) or $dipoleUnit=eAngstrom"
        raise InputError("the file does not say which unit its dipoles have", path, remedy=remedy)
    _log.info("%s: its dipoles are left out, since it does not say their unit; dipoleUnit= reads them", path)
    return None
