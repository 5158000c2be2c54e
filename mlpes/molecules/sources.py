"""Geometries and the labels stored with them, as a file has them: XYZ, `.npz`, or whatever ASE reads."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mlpes.errors import InputError
from mlpes.files import FilePath
from mlpes.molecules.comments import (
    are_bare_values,
    comment_fields,
    comment_values,
    is_periodic,
    numeric_keys,
)
from mlpes.molecules.elements import SYMBOLS
from mlpes.molecules.frames import Block, scan_frames, split_atom_line
from mlpes.molecules.text import is_compressed, quoted, to_number
from mlpes.molecules.units import unit_in_name

_PERIODIC = (
    "the geometry has a periodic cell, but mlpes models molecules; remove the cell if it is only a box"
)


@dataclass(eq=False)
class Source:
    """`numbers` (n, atoms) may differ from frame to frame, and nothing is converted or checked yet.

    `unit` is the energy unit that the format implies, or that the file states if `unit_stated`.
    `gradient_length` is the length unit of the gradients; None means that of the coordinates.
    `signed` is False where the gradients may as well be forces.
    `keys` are the names under which the file offers values.
    A part of a file follows `earlier` geometries, and may not be the `last`.
    """

    path: FilePath
    numbers: np.ndarray
    xyz: np.ndarray
    lines: np.ndarray | None = None
    energies: np.ndarray | None = None
    gradients: np.ndarray | None = None
    unit: str = "hartree"
    unit_stated: bool = False
    length_unit: str | None = None
    gradient_length: str | None = None
    signed: bool = True
    keys: tuple[str, ...] = ()
    earlier: int = 0
    last: bool = True

    def error(self, message: str, frame: int, atom: int | None = None) -> InputError:
        """An error that names the line of a frame or of one of its atoms."""
        if self.lines is None:
            return InputError(f"geometry {frame + 1}: {message}", self.path)
        return InputError(message, self.path, self.lines[frame] + (0 if atom is None else atom + 2))


@dataclass(frozen=True)
class Wanted:
    """The labels to take from a geometry file. `gradients` None takes those that belong to the energies."""

    energies: bool = False
    key: str | None = None
    gradients: bool | None = False


def read_source(path: FilePath, wanted: Wanted, limit: int | None = None) -> Source:
    """Read the first `limit` geometries, in the format that the file's name says."""
    return next(read_parts(path, wanted, limit, math.inf))


def read_parts(path: FilePath, wanted: Wanted, limit: int | None, size: float) -> Iterator[Source]:
    """As `read_source`, but a long XYZ file comes in parts of about `size` to twice that many geometries."""
    suffix = Path(Path(path).stem if is_compressed(path) else path).suffix.lower()
    if suffix == ".npz":
        return iter([_read_npz(path, wanted, limit)])
    if suffix in (".xyz", ".extxyz", ".dat", ".txt") or _starts_like_xyz(path):
        return _read_xyz(path, wanted, limit, size)
    return iter([_read_with_ase(path, wanted, limit)])


def _starts_like_xyz(path: FilePath) -> bool:
    if not Path(path).is_file():  # A pipe can be read only once.
        return not Path(path).is_dir()
    try:
        next(scan_frames(path, limit=1)).parse(0, (1, 2, 3))
    except InputError:
        return False
    return True


@dataclass(frozen=True)
class _Layout:
    """What the first frame of an XYZ file says of all. `columns` hold the coordinates, then any gradients."""

    atoms: int
    properties: str | None
    element: int
    columns: list[int]
    has_energies: bool
    key: str | None
    sign: float


def _read_xyz(path: FilePath, wanted: Wanted, limit: int | None, size: float) -> Iterator[Source]:
    blocks = scan_frames(path, limit)
    first = next(blocks)
    layout, comment = _find_layout(first, wanted), first.comments[0]
    parsed: list[tuple[np.ndarray, ...]] = []
    earlier = waiting = 0
    for block in chain([first], blocks):
        parsed.append(_parse_block(block, layout))
        waiting += len(block.counts)
        # Half stays behind, since atoms are matched by majority and the last part must not be tiny.
        if waiting >= 2 * size and (half := len(parsed) // 2):
            source, parsed = _joined(path, parsed[:half], layout, comment), parsed[half:]
            yield replace(source, earlier=earlier, last=False)
            earlier, waiting = earlier + len(source.xyz), waiting - len(source.xyz)
    source, parsed = _joined(path, parsed, layout, comment), []
    yield replace(source, earlier=earlier)


def _joined(path: FilePath, parsed: list[tuple[np.ndarray, ...]], layout: _Layout, comment: str) -> Source:
    numbers, values, lines, energies = map(np.concatenate, zip(*parsed))
    source = Source(path, numbers, values[:, :, :3], lines, keys=tuple(numeric_keys(comment)))
    source.energies = energies if layout.has_energies else None
    if len(layout.columns) > 3:
        source.gradients, source.signed = layout.sign * values[:, :, 3:], layout.properties is not None
        source.gradient_length = None if source.signed else "bohr"
    fields = comment_fields(comment)
    if stated := unit_in_name(fields.get("energy_unit") or fields.get("unit") or layout.key or ""):
        source.unit, source.unit_stated = stated, True
    elif (layout.key or "energy").lower() == "energy" and (layout.properties or _has_ase_energy(comment)):
        source.unit = "eV"
    return source


def _has_ase_energy(comment: str) -> bool:
    """Outside extended XYZ, only ASE's own spelling is taken for its energy in eV."""
    fields = comment_fields(comment)
    return "energy" in fields and (
        "properties" in fields or re.search(r"(?<!\S)energy\s*=", comment) is not None
    )


def _find_layout(first: Block, wanted: Wanted) -> _Layout:
    fields = comment_fields(first.comments[0])
    if is_periodic(first.comments[0]):
        raise InputError(_PERIODIC, first.path, first.lines[0] + 1)
    properties = fields.get("properties")
    places = _property_columns(properties or "species:S:1:pos:R:3", first)
    key = wanted.key or ("energy" if _has_ase_energy(first.comments[0]) else None)
    bare = key is None and are_bare_values(first.comments[:10])
    extra, sign = None, 1.0
    if properties and wanted.gradients is not False:
        # The forces of REF_energy are REF_forces; a value with another kind of name has none.
        energy = "energy" if wanted.gradients or key is None else key.lower()
        names = [energy.replace("energy", kind) for kind in ("forces", "force", "gradients", "gradient")]
        name = next((name for name in names if name in places and name != energy), "")
        extra, sign = places.get(name), -1.0 if "force" in name else 1.0
    elif wanted.gradients or (wanted.gradients is None and bare):
        cells = split_atom_line(first.atom_lines[0])
        extra = 4 if wanted.gradients or (len(cells) == 7 and to_number(cells[4]) is not None) else None
    columns = [start + axis for start in (places["pos"], extra) if start is not None for axis in range(3)]
    has_energies = wanted.energies and (bare or key is not None)
    return _Layout(first.counts[0], properties, places["species"], columns, has_energies, key, sign)


def _parse_block(block: Block, layout: _Layout) -> tuple[np.ndarray, ...]:
    _require_like_first(block, layout.atoms, layout.properties)
    numbers, values = block.parse(layout.element, layout.columns)
    energies = np.empty(0)
    if layout.has_energies:
        energies = comment_values(block.comments, layout.key, block.path, block.lines)
    shape = len(block.counts), layout.atoms
    return numbers.reshape(shape), values.reshape(*shape, -1), block.lines, energies


def _require_like_first(block: Block, atoms: int, properties: str | None) -> None:
    if (block.counts != atoms).any():
        frame = int((block.counts != atoms).argmax())
        problem = f"this geometry has {block.counts[frame]} atoms, but the first has {atoms}"
        raise InputError(f"{problem}; a surface is for one molecule", block.path, block.lines[frame])
    for comment, line in zip(block.comments if properties else (), block.lines.tolist()):
        if f"{properties} " not in comment and comment_fields(comment).get("properties") != properties:
            raise InputError(f"expected Properties={properties}, as in the first frame", block.path, line + 1)


def _property_columns(properties: str, first: Block) -> dict[str, int]:
    """The first column of each per-atom property of extended XYZ."""
    parts, places, column = properties.lower().split(":"), {}, 0
    for name, width in zip(parts[::3], parts[2::3]):
        if not (width.isdecimal() and len(width) < 5):
            break
        places[{"positions": "pos", "z": "species"}.get(name, name)] = column
        column += int(width)
    else:
        if "species" in places and "pos" in places and len(parts) % 3 == 0:
            return places
    problem = f"expected Properties like species:S:1:pos:R:3, found {quoted(properties)}"
    raise InputError(problem, first.path, first.lines[0] + 1)


def _read_npz(path: FilePath, wanted: Wanted, limit: int | None) -> Source:
    """sGDML's layout (z, R, E, F) or rMD17's. Both are in kcal/mol unless they say otherwise."""
    try:
        with open(path, "rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
            z, r, e, f = "zREF" if "R" in arrays else ("nuclear_charges", "coords", "energies", "forces")
            xyz = arrays[r].astype(float)
            xyz = xyz.reshape(len(xyz), len(arrays[z]), 3)
            numbers = np.broadcast_to(arrays[z].astype(int), xyz.shape[:2])
            source = Source(
                path, numbers[:limit], xyz[:limit], unit="kcal/mol", keys=(e,) if e in arrays else ()
            )
            if wanted.energies and (e in arrays or wanted.key):
                source.energies = arrays[wanted.key or e].astype(float).reshape(len(xyz))[:limit]
            if f in arrays and (wanted.gradients or (wanted.gradients is None and wanted.key in (None, e))):
                source.gradients = -arrays[f].astype(float).reshape(xyz.shape)[:limit]
            stated = {name: str(arrays[name].astype(str)) for name in ("e_unit", "r_unit") if name in arrays}
            periodic = "lattice" in arrays
    except FileNotFoundError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        KeyError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        problem = f"expected sGDML's arrays z (atoms), R (n, atoms, 3), E (n) and F (n, atoms, 3): {error}"
        raise InputError(problem, path) from error
    if periodic:
        raise InputError(_PERIODIC, path)
    if unit := unit_in_name(stated.get("e_unit", "")):
        source.unit, source.unit_stated = unit, True
    source.length_unit = "bohr" if "bohr" in stated.get("r_unit", "").lower() else None
    return _require_finite(source)


def _read_with_ase(path: FilePath, wanted: Wanted, limit: int | None) -> Source:
    import ase.io

    try:
        images: Any = ase.io.read(Path(path), slice(0, limit), do_not_split_by_at_sign=True)
        first = images[0]
    except Exception as error:  # ASE's many parsers raise whatever the broken line happens to cause.
        raise InputError(
            f"neither XYZ nor a file that ASE reads ({type(error).__name__}: {error})", path
        ) from error
    for frame, atoms in enumerate(images, 1):
        if len(atoms) != len(first):
            raise InputError(f"geometry {frame} has {len(atoms)} atoms, but the first has {len(first)}", path)
        if atoms.pbc.any():
            raise InputError(f"geometry {frame}: {_PERIODIC}", path)
    source = Source(path, np.array([a.numbers for a in images]), np.array([a.positions for a in images]))
    results = [{**atoms.info, **getattr(atoms.calc, "results", {})} for atoms in images]
    source.keys = tuple(name for name, value in results[0].items() if isinstance(value, float))
    key = wanted.key or "energy"
    if wanted.energies and (wanted.key or any(key in result for result in results)):
        values = [to_number(str(result.get(key))) for result in results]
        if None in values:
            raise source.error(f"no finite value named {key!r}", values.index(None))
        source.energies, source.unit = np.array(values), "eV" if key == "energy" else "hartree"
    _require_finite(source)
    if wanted.gradients is not False and key == "energy" and any("forces" in result for result in results):
        missing = np.full((len(first), 3), np.nan)
        source.gradients, source.unit = -np.array([result.get("forces", missing) for result in results]), "eV"
    return source


def _require_finite(source: Source) -> Source:
    if source.xyz.size == 0:
        raise InputError("the file holds no geometry", source.path)
    unknown = (source.numbers < 1) | (source.numbers >= len(SYMBOLS))
    if unknown.any():
        raise source.error(
            f"{source.numbers[unknown][0]} is no atomic number", int(unknown.any(axis=1).argmax())
        )
    for name, values in (
        ("coordinate", source.xyz),
        ("energy", source.energies),
        ("force", source.gradients),
    ):
        if values is not None and not np.isfinite(values).all():
            raise source.error(
                f"a {name} is not a finite number", int(np.argwhere(~np.isfinite(values))[0, 0])
            )
    return source
