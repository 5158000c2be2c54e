"""Reading a data set: geometries of one molecule, with labels from the same file or from others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from mlpes.errors import InputError
from mlpes.files import FilePath
from mlpes.molecules.bonds import spread_sample
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.elements import SYMBOLS, formula
from mlpes.molecules.frames import scan_frames, split_atom_line
from mlpes.molecules.matching import match_frames
from mlpes.molecules.plausibility import coincident_atoms, require_angstrom, require_unit
from mlpes.molecules.sources import Source, Wanted, read_parts, read_source
from mlpes.molecules.tables import read_column, read_table, value_column
from mlpes.molecules.text import to_number
from mlpes.molecules.units import energy_unit, gradient_conversion, length_in_angstrom

_MOST_ATOMS = 200
_PART = 40_000  # geometries


class Molecule(Protocol):
    """What a file's atoms are matched against; a surface is one."""

    @property
    def numbers(self) -> np.ndarray: ...
    @property
    def reference(self) -> np.ndarray: ...
    @property
    def training_xyz(self) -> np.ndarray: ...
    @property
    def permutations(self) -> np.ndarray: ...


def read_geometries(
    path: FilePath, *, length_unit: str | None = None, like: Molecule | None = None, limit: int | None = None
) -> Dataset:
    """Geometries alone, whatever labels their file has. The options are those of `read`."""
    return _geometries(read_source(path, Wanted(), limit), length_unit, like, limit)


def geometry_parts(
    path: FilePath, *, length_unit: str | None = None, like: Molecule, limit: int | None = None
) -> Iterator[Dataset]:
    """As `read_geometries`, in bounded memory. A later part may still show that the file is wrong."""
    samples: list[np.ndarray] = []
    for source in read_parts(path, Wanted(), limit, _PART):
        data = _geometries(source, length_unit, like, limit, samples)
        samples.append(spread_sample(data.xyz, 50).copy())
        yield data


def read(
    geometries: FilePath,
    values: FilePath | None = None,
    gradients: FilePath | None = None,
    *,
    key: str | None = None,
    unit: str | None = None,
    length_unit: str | None = None,
    gradient_unit: str | None = None,
    forces: bool = False,
    weights: FilePath | None = None,
    rows: np.ndarray | None = None,
    like: Molecule | None = None,
    limit: int | None = None,
    require_labels: bool = False,
) -> Dataset:
    """Read geometries and their labels, which come from the geometry file unless `values` is given.

    The options, with the program's keyword for each:
    `key` (Ykey) names the value in the comment lines or the column of `values`.
    `unit` (Yunit), `length_unit` (XYZunit) and `gradient_unit` (YgradUnit) are those of the files.
    `forces` (YgradForces) says that `gradients`, or the unnamed columns 5 to 7, hold forces.
    `weights` (weightsFile) lists a positive weight for each point.
    `rows` (iTrainIn) are 0-based indices: a label file of their length labels just those points, in that
    order, and the others get NaN.
    `like` is a model into whose atom order the geometries are put; another molecule is refused.
    `limit` (Nuse) keeps the first geometries only.
    """
    unit, key = unit and energy_unit(unit), None if key is None else str(key)
    values = None if values is not None and Path(values) == Path(geometries) else values
    named_twice = gradients is not None and Path(gradients) == Path(geometries)
    gradients = None if named_twice else gradients
    inline = gradients is None and (named_twice or gradient_unit is not None or forces)
    wanted = Wanted(values is None, key, inline or (None if values is None and gradients is None else False))
    source = read_source(geometries, wanted, limit)
    data = _geometries(source, length_unit, like, limit)
    if values is not None:
        listed, stated = read_column(values, key)
        source.energies = place_labels(listed, "values", values, len(data), geometries, rows, limit)
        source.unit, source.unit_stated = stated or "hartree", stated is not None
    if gradients is not None:
        source.gradients, source.signed = _read_gradients(gradients, source, rows, limit), False
    if inline and source.gradients is None:
        raise InputError("gradients are asked for, but the file has none", geometries)
    if require_labels and source.energies is None and source.gradients is None:
        offer = f"Ykey= one of {', '.join(source.keys)}" if source.keys else "Ykey= for the comment lines"
        raise InputError(f"no energies are given; add Yfile=, or {offer}", geometries)
    if unit is None and not source.unit_stated:
        _check_assumed_unit(source, data, values or geometries)
    data = replace(data, energies=source.energies, unit=unit or source.unit)
    if weights is not None:
        data = replace(
            data,
            weights=place_labels(
                read_weights(weights), "weights", weights, len(data), geometries, rows, limit
            ),
        )
    return replace(data, gradients=_gradients(source, data, length_unit, gradient_unit, forces))


def _check_assumed_unit(source: Source, data: Dataset, path: FilePath) -> None:
    if source.energies is not None:
        known = ~np.isnan(source.energies)
        labelled = slice(None) if known.all() else known
        require_unit(data.numbers, data.xyz[labelled], source.energies[labelled], source.unit, path)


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


def _geometries(
    source: Source,
    length_unit: str | None,
    like: Molecule | None,
    limit: int | None,
    earlier_samples: Sequence[np.ndarray] = (),
) -> Dataset:
    """Geometries in Angstrom and in one order of atoms."""
    count = source.earlier + len(source.xyz)
    if source.last and limit is not None and count < limit:
        raise InputError(f"{count} geometries, fewer than Nuse={limit}", source.path)
    if source.xyz.shape[1] > _MOST_ATOMS:
        raise source.error(f"{source.xyz.shape[1]} atoms; a surface can have at most {_MOST_ATOMS}", 0)
    length_unit = length_unit or source.length_unit
    xyz = source.xyz if length_unit is None else source.xyz * length_in_angstrom(length_unit)
    numbers = source.numbers[0].astype(int) if like is None else like.numbers
    _require_composition(source, numbers, "the first geometry" if like is None else "the model")
    if (np.abs(xyz[[xyz.argmax() // xyz[0].size, xyz.argmin() // xyz[0].size]]) > 1e6).any():
        frame, atom, _ = np.argwhere(np.abs(xyz) > 1e6)[0]
        raise source.error("a coordinate beyond a million Angstrom cannot be meant", frame, atom)
    if (clash := coincident_atoms(xyz)) is not None:
        frame, first, second = clash
        raise source.error(f"atoms {first + 1} and {second + 1} are in the same place", frame, second)
    if like is None:
        orders = match_frames(source.numbers, xyz, numbers)
    else:
        known = np.concatenate([like.reference[None], like.training_xyz])
        orders = match_frames(source.numbers, xyz, numbers, known, like.permutations, source.error)
    data = Dataset(numbers, np.ascontiguousarray(_reordered(xyz, orders)), orders=orders)
    if length_unit is None and source.last:
        sample = spread_sample(data.xyz, 50 if earlier_samples else 500)
        require_angstrom(numbers, np.concatenate([*earlier_samples, sample]), source.path)
    return data


def _reordered(per_atom: np.ndarray, orders: np.ndarray | None) -> np.ndarray:
    return per_atom if orders is None else np.take_along_axis(per_atom, orders[:, :, None], axis=1)


def _require_composition(source: Source, numbers: np.ndarray, owner: str) -> None:
    frame, atom = 0, None
    if source.numbers.shape[1] == len(numbers):
        if (source.numbers == numbers).all():
            return
        foreign = (np.sort(source.numbers, axis=1) != np.sort(numbers)).any(axis=1)
        if not foreign.any():
            return
        frame = int(foreign.argmax())
        own = source.numbers[frame]
        surplus = (own[:, None] == own).sum(1) > (own[:, None] == numbers).sum(1)
        atom = int((surplus & (own != numbers)).argmax())
    found = formula(source.numbers[frame])
    problem = f"geometry {source.earlier + frame + 1} is {found}, but {owner} is {formula(numbers)}"
    raise source.error(problem, frame, atom)


def _read_gradients(path: FilePath, source: Source, rows: np.ndarray | None, limit: int | None) -> np.ndarray:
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


def _gradients(
    source: Source, data: Dataset, length_unit: str | None, gradient_unit: str | None, forces: bool
) -> np.ndarray | None:
    """The source's gradients in the data's unit per Angstrom, and in its order of atoms."""
    if source.gradients is None:
        return None
    # Unnamed columns are in atomic units, as in QM-22, only beside energies in hartree.
    length = source.gradient_length if data.unit == "hartree" else None
    implied = f"{data.unit}/{length or length_unit or source.length_unit or 'Angstrom'}"
    factor = gradient_conversion(gradient_unit or implied, data.unit)
    return _reordered(source.gradients, data.orders) * (-factor if forces and not source.signed else factor)
