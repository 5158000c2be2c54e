"""Reading a data set: geometries of one molecule, with labels from the same file or from others."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mlpes.molecules.bonds import spread_sample
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.elements import formula
from mlpes.molecules.formats.dispatch import read_parts, read_source
from mlpes.molecules.formats.source import NO_AXES, ReadRequest, Source
from mlpes.molecules.labels import (
    converted_dipoles,
    converted_gradients,
    place_labels,
    read_dipoles,
    read_gradients,
    read_weights,
)
from mlpes.molecules.matching import match_frames
from mlpes.molecules.plausibility import coincident_atoms, has_usual_bond, require_angstrom
from mlpes.molecules.tables import column_with_unit, read_table, require_no_missing_row
from mlpes.molecules.unit_checks import prefers_unit, verify_energy_unit, verify_length_unit
from mlpes.molecules.units import (
    ASSUMED_HARTREE,
    AssumedUnit,
    energy_unit,
    length_in_angstrom,
    standard_dipole_unit,
)
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_MOST_ATOMS = 200
_PART = 40_000  # geometries
NO_DIPOLES = "none"  # as the dipoles' key


class ReferenceMolecule(Protocol):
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
    path: FilePath, *, like: ReferenceMolecule | None = None, limit: int | None = None, **layout: Any
) -> Dataset:
    """Geometries alone, whatever labels their file has.

    The options are those of `read`; `layout` stands for `length_unit`, `atoms`, `zmatrix` and `columns`.
    """
    return next(_checked_parts(path, like, limit, math.inf, layout))


def geometry_parts(
    path: FilePath, *, like: ReferenceMolecule, limit: int | None = None, **layout: Any
) -> Iterator[Dataset]:
    """As `read_geometries`, in bounded memory. A later part may still show that the file is wrong."""
    return _checked_parts(path, like, limit, _PART, layout)


def _checked_parts(
    path: FilePath, like: ReferenceMolecule | None, limit: int | None, size: float, layout: dict[str, Any]
) -> Iterator[Dataset]:
    wanted = ReadRequest(known_atoms=() if like is None else list(like.numbers), **layout)
    samples: list[np.ndarray] = []
    for source in read_parts(path, wanted, limit, size):
        data = _geometries(source, wanted.length_unit, like, limit)
        samples.append(spread_sample(data.xyz, 50 if samples or not source.last else 500).copy())
        if source.last and data.length_unit is None:
            require_angstrom(data.numbers, np.concatenate(samples), path)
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
    gradient_key: str | None = None,
    forces: bool = False,
    negate_gradients: bool = False,
    dipole_key: str | None = None,
    dipole_unit: str | None = None,
    dipole_file: FilePath | None = None,
    atoms: str | Sequence[str] | None = None,
    zmatrix: FilePath | None = None,
    columns: Sequence[str] | None = None,
    weights: FilePath | None = None,
    rows: np.ndarray | None = None,
    like: ReferenceMolecule | None = None,
    limit: int | None = None,
    require_labels: bool = False,
) -> Dataset:
    """Read geometries of one molecule and their labels, which are in the same file or in files of their own.

    A unit that neither the arguments nor the files state is verified from the data. The program's keyword for
    each argument is in parentheses.

    Parameters
    ----------
    geometries : path
        (XYZfile) Plain or extended XYZ, a NumPy archive, any file that ASE reads, or a table of bond lengths
        and angles.
    values : path, optional
        (Yfile) A list or table of energies. By default they come from the geometry file, if it has any.
    gradients : path, optional
        (YgradXYZfile) Gradients in frames laid out like XYZ.
    key : str, optional
        (Ykey) The energy's name in the comment lines, or the name or number (from 1) of its column.
    unit : str, optional
        (Yunit) The unit of the energies in the file, such as "hartree", "eV" or "cm-1".
    length_unit : {"Angstrom", "bohr"}, optional
        (XYZunit) The unit of the coordinates in the file.
    gradient_unit : str, optional
        (YgradUnit) An energy per length, such as "hartree/bohr".
    gradient_key : str, optional
        (YgradKey) The name of the forces or gradients in the geometry file.
    forces : bool, default False
        (YgradForces) Whether `gradients`, or the unnamed columns 5 to 7, hold forces.
    negate_gradients : bool, default False
        (YgradNegate) Reverse their sign, as for gradients that a file calls forces.
    dipole_key : str, optional
        (dipoleKey) The dipoles' name in the comment lines or the archive, or the stem of their columns, such
        as "mu" for mu_x, mu_y and mu_z; or three names or numbers, such as "2,3,4". By default what the
        geometry file calls `dipole` is read, unless `values` is given. "none" reads no dipoles.
    dipole_unit : {"debye", "e*bohr", "e*Angstrom"}, optional
        (dipoleUnit) In any usual spelling, such as "D" or "au". It is needed unless the file states it, or
        is ASE's or PhysNet's.
    dipole_file : path, optional
        (dipoleFile) A table with x, y and z of a dipole in each row, along the axes of its geometry.
    atoms : str or sequence of str, optional
        (atoms) The two or three atoms of a table of bond lengths and angles, such as "H,O,H".
    zmatrix : path, optional
        (Zmatrix) A Z-matrix whose variables are the columns of such a table.
    columns : sequence of str, optional
        (Xcolumns) The table's coordinates in order, where their headings do not tell.
    weights : path, optional
        (weightsFile) A positive weight for each point.
    rows : array of int of shape (m,), optional
        (iTrainIn) Indices from 0. A label file of length m labels just these points, in this order, and the
        others get NaN.
    like : Surface, optional
        A model into whose order of atoms the geometries are put. Another molecule is refused.
    limit : int, optional
        (Nuse) Keep only the first that many geometries.
    require_labels : bool, default False
        Whether files without energies or gradients are refused.

    Returns
    -------
    Dataset
        Geometries in Angstrom, energies in the file's unit, gradients in that unit per Angstrom, and dipoles
        in debye.

    Raises
    ------
    InputError
        With the `path` and `line` at fault, if a file cannot be understood, the files differ in their counts
        or atoms, the data contradict a unit that was not stated, or dipoles lack their unit or axes.
    """
    # An assumed unit, such as a model's, only takes the place of the format's own default.
    fallback = unit if isinstance(unit, AssumedUnit) else None
    unit, key = None if fallback else unit and energy_unit(unit), None if key is None else str(key)
    values = None if values is not None and Path(values) == Path(geometries) else values
    named_twice = gradients is not None and Path(gradients) == Path(geometries)
    gradients = None if named_twice else gradients
    inline = gradients is None and bool(
        named_twice or gradient_unit or gradient_key or forces or negate_gradients
    )
    slopes = inline or (None if values is None and gradients is None else False)
    known = () if like is None else list(like.numbers)
    wanted = ReadRequest(
        values is None, key, slopes, gradient_key, unit, length_unit, atoms, zmatrix, columns, known
    )
    wanted = _with_dipoles(wanted, dipole_key, dipole_unit, dipole_file)
    dipole_file = None if dipole_file is not None and Path(dipole_file) == Path(geometries) else dipole_file
    source = read_source(geometries, wanted if dipole_file is None else replace(wanted, dipoles=False), limit)
    data = _geometries(source, length_unit, like, limit)
    if values is not None:
        source.energies, named = _read_values(values, source, wanted, rows, limit)
        source.unit = named or fallback or ASSUMED_HARTREE
    elif fallback and isinstance(source.unit, AssumedUnit):
        source.unit = fallback
    if gradients is not None:
        source.gradients, source.signed = read_gradients(gradients, source, rows, limit), False
    if inline and source.gradients is None:
        raise InputError("gradients are asked for, but the file has none", geometries)
    if require_labels and source.energies is None and source.gradients is None:
        offer = f"$Ykey= one of {', '.join(source.keys)}" if source.keys else "$Ykey= for the comment lines"
        raise InputError("no energies are given", geometries, remedy=f"add $Yfile=, or {offer}")
    data = replace(data, energies=source.energies, unit=unit or source.unit)
    if weights is not None:
        listed = read_weights(weights)
        data = replace(
            data, weights=place_labels(listed, "weights", weights, len(data), geometries, rows, limit)
        )
    if source.gradients is not None:
        found, reading = converted_gradients(
            source, data.unit, length_unit, gradient_unit, forces, negate_gradients
        )
        data = replace(data, gradients=_reordered(found, data.orders), gradient_reading=reading)
    data = _verified(data, source, values or geometries)
    return replace(
        data, dipoles=_dipoles(source, wanted, dipole_file, rows, limit), dipoles_asked=bool(wanted.dipoles)
    )


def _with_dipoles(
    wanted: ReadRequest, key: str | None, unit: str | None, path: FilePath | None
) -> ReadRequest:
    """Unasked, a geometry file's dipoles go only with its own energies."""
    if key is not None and key.lower() == NO_DIPOLES:
        return wanted
    asked = True if key or unit or path else None if wanted.energies else False
    return replace(wanted, dipoles=asked, dipole_key=key, dipole_unit=unit and standard_dipole_unit(unit))


def _dipoles(
    source: Source, wanted: ReadRequest, path: FilePath | None, rows: np.ndarray | None, limit: int | None
) -> np.ndarray | None:
    """In debye, from the file at `path` or else from that of the geometries."""
    if wanted.dipoles is False:
        return None
    if wanted.dipoles and not source.has_axes:
        raise InputError(NO_AXES, source.path)
    found = source.dipoles if path is None else read_dipoles(path, source, wanted, rows, limit)
    return converted_dipoles(found, wanted, path or source.path)


def _read_values(
    path: FilePath, source: Source, wanted: ReadRequest, rows: np.ndarray | None, limit: int | None
) -> tuple[np.ndarray, str | None]:
    """The energies of a file of their own, one for each geometry of `source`, and the unit that it names."""
    table = read_table(path)
    listed, stated = column_with_unit(table, wanted.key, strict=wanted.unit is None)
    count = len(source.xyz)
    if table.gaps and (rows is None or len(rows) != len(listed)):
        require_no_missing_row(table, count if limit is None else _whole_count(source, wanted), source.path)
    return place_labels(listed, "values", path, count, source.path, rows, limit), stated


def _whole_count(source: Source, wanted: ReadRequest) -> int:
    """The count beyond any limit, which hides the one sign of a missing label: that its file is short."""
    if Path(source.path).is_file():
        with suppress(InputError):  # What lies beyond the limit need not be sound.
            return len(read_source(source.path, replace(wanted, gradients=False, dipoles=False)).xyz)
    return len(source.xyz)


def _verified(data: Dataset, source: Source, labels_path: FilePath) -> Dataset:
    """Lengths come first, since the stiffness that verifies the energies depends on them."""
    verify_length_unit(data, source.path)
    if data.energies is None and data.gradients is None:
        return data
    stated = not isinstance(source.unit, AssumedUnit)
    if stated and source.unit != data.unit and not prefers_unit(data, source.unit):
        raise InputError(
            f"the file says that its energies are in {source.unit}",
            labels_path,
            remedy=f"leave out $Yunit={data.unit}, or correct the file",
        )
    verify_energy_unit(data, labels_path)
    return replace(data, unit=energy_unit(data.unit), length_unit="Angstrom")


def _geometries(
    source: Source, length_unit: str | None, like: ReferenceMolecule | None, limit: int | None
) -> Dataset:
    """Geometries in Angstrom and in one order of atoms."""
    count = source.earlier + len(source.xyz)
    if source.last and limit is not None and count < limit:
        raise InputError(f"{count} geometries, fewer than Nuse={limit}", source.path)
    if source.xyz.shape[1] > _MOST_ATOMS:
        raise source.error(f"{source.xyz.shape[1]} atoms; a surface can have at most {_MOST_ATOMS}", 0)
    length_unit = source.length_unit if source.converted else length_unit or source.length_unit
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
    # A model without a bond of usual length shows that such geometries are meant.
    settled = length_unit is not None or (like is not None and not has_usual_bond(numbers, like.reference))
    xyz = np.ascontiguousarray(_reordered(xyz, orders))
    return Dataset(
        numbers,
        xyz,
        orders=orders,
        length_unit="Angstrom" if settled else None,
        charge=source.charge or getattr(like, "charge", 0),
        spin=source.spin,
    )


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
