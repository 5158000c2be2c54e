"""XYZ files: plain, extended (ASE's) and ORCA's .allxyz."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from mlpes.molecules.comments import (
    are_bare_values,
    comment_fields,
    comment_values,
    is_periodic,
    numeric_keys,
)
from mlpes.molecules.electrons import states_of
from mlpes.molecules.formats.dipoles import CommentDipoles
from mlpes.molecules.formats.source import PERIODIC, ReadRequest, Source, gradient_sign, vector_name
from mlpes.molecules.frames import Block, Frame, scan_frames, split_atom_line
from mlpes.molecules.headings import is_unit, named_unit, stated_energy_unit
from mlpes.molecules.text import quoted, to_number
from mlpes.molecules.units import ASSUMED_HARTREE, LENGTH_SPELLINGS, AssumedUnit, conversion
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_ORCA_ENERGY = re.compile(r"Coordinates\sfrom\sORCA-job\s.*\sE\s+-?\d")
_WORD_AFTER_VALUE = r"[\s=:]+[-+.\d]\S*\s+([^\s=:,;]+)(?![^\s,;])(?!\s*[=:\d-])"
_SAME_ENERGY = 1e-7  # relative; the constants of ASE and of mlpes differ by less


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
    unit: str


def read_xyz(path: FilePath, wanted: ReadRequest, limit: int | None, size: float) -> Iterator[Source]:
    """The first `limit` geometries, in parts of about `size` to twice that many.

    Dipoles come only with a whole file.
    """
    blocks = scan_frames(path, limit)
    first = next(blocks)
    layout, comment = _find_layout(first, wanted), first.comments[0]
    parsed: list[tuple[np.ndarray, ...]] = []
    dipoles = CommentDipoles(first, wanted, _is_extended(comment))
    earlier = waiting = 0
    for block in chain([first], blocks):
        parsed.append(_parse_block(block, layout))
        dipoles.add(block)
        waiting += len(block.counts)
        # Half stays behind, since atoms are matched by majority and the last part must not be tiny.
        if waiting >= 2 * size and (half := len(parsed) // 2):
            source, parsed = _joined(path, parsed[:half], layout, comment), parsed[half:]
            yield replace(source, earlier=earlier, last=False)
            earlier, waiting = earlier + len(source.xyz), waiting - len(source.xyz)
    source, parsed = _joined(path, parsed, layout, comment), []
    yield replace(source, earlier=earlier, dipoles=dipoles.result())


def _joined(path: FilePath, parsed: list[tuple[np.ndarray, ...]], layout: _Layout, comment: str) -> Source:
    numbers, values, lines, energies = map(np.concatenate, zip(*parsed))
    source = Source(
        path, numbers, values[:, :, :3], lines, unit=layout.unit, keys=tuple(numeric_keys(comment))
    )
    source.energies = energies if layout.has_energies else None
    if len(layout.columns) > 3:
        source.gradients, source.signed = layout.sign * values[:, :, 3:], layout.sign < 0
        source.gradient_length = None if layout.properties else "bohr"
    fields = comment_fields(comment)
    stated = fields.get("length_unit") or fields.get("unit") or fields.get("units") or ""
    # Atomic units in a comment are as often those of the energy alone.
    source.length_unit = None if named_unit(f"[{stated}]") else named_unit(f"[{stated}]", LENGTH_SPELLINGS)
    with suppress(InputError):  # Only a calculation needs them to be right, and it asks again.
        source.charge, source.spin = states_of(Frame(numbers[0], values[0, :, :3], comment, 1))[0].numbers
    return source


def _has_ase_energy(comment: str) -> bool:
    """Outside extended XYZ, only ASE's own spelling is taken for its energy in eV."""
    fields = comment_fields(comment)
    return "energy" in fields and (
        "properties" in fields or re.search(r"(?<!\S)energy\s*=", comment) is not None
    )


def _is_extended(comment: str) -> bool:
    fields = comment_fields(comment)
    return "properties" in fields or "pbc" in fields or _has_ase_energy(comment)


def _find_layout(first: Block, wanted: ReadRequest) -> _Layout:
    comment = first.comments[0]
    if is_periodic(comment):
        raise InputError(PERIODIC, first.path, first.lines[0] + 1)
    properties = comment_fields(comment).get("properties")
    places, vectors = _property_columns(properties or "species:S:1:pos:R:3", first)
    key = wanted.key or (
        "energy" if _has_ase_energy(comment) else "E" if _ORCA_ENERGY.search(comment) else None
    )
    bare = key is None and are_bare_values(first.comments[:10])
    extra, sign = None, 1.0
    if properties:
        name = vector_name(wanted, vectors, numeric_keys(comment), first.path)
        extra, sign = (places[name.lower()], gradient_sign(name)) if name else (None, 1.0)
    elif wanted.gradients or (wanted.gradients is None and bare):
        cells = split_atom_line(first.atom_lines[0])
        extra = 4 if wanted.gradients or (len(cells) == 7 and to_number(cells[4]) is not None) else None
    if key is not None and key.lower() == "energy" and extra is None and wanted.unit != "eV":
        key = _in_original_unit(comment) or key
    columns = [start + axis for start in (places["pos"], extra) if start is not None for axis in range(3)]
    has_energies = wanted.energies and (bare or key is not None)
    unit = _energy_unit(comment, key, first.path, strict=has_energies and wanted.unit is None)
    return _Layout(first.counts[0], properties, places["species"], columns, has_energies, key, sign, unit)


def _in_original_unit(comment: str) -> str | None:
    """The key, such as energy_hartree, under which mlpes repeats ASE's energy in the unit that it had."""
    values = {name: to_number(text) for name, text in comment_fields(comment).items()}
    in_ev = values.get("energy")
    for name, value in values.items():
        unit = named_unit(name) if name.startswith("energy_") else None
        # Another program may since have replaced the energy, and kept the other fields.
        if unit and in_ev and value and abs(value * conversion(unit, "eV") / in_ev - 1) < _SAME_ENERGY:
            return name
    return None


def _energy_unit(comment: str, key: str | None, path: FilePath, strict: bool) -> str:
    """The unit in the key's name, after its value or in a field of its own; else that of the format."""
    fields = comment_fields(comment)
    if stated := stated_energy_unit(key or "", (), path, strict):
        return stated
    after = re.search(rf"(?<!\w){re.escape(key or '')}{_WORD_AFTER_VALUE}", comment, re.IGNORECASE)
    if after and is_unit(after[1]) and (stated := named_unit(after[1])):
        return stated
    field = fields.get("energy_unit") or fields.get("unit") or fields.get("units")
    if field and (named_unit(f"[{field}]") or not named_unit(f"[{field}]", LENGTH_SPELLINGS)):
        stated = named_unit(f"[{field}]")
        if stated is None and strict:
            raise InputError(
                f"unknown energy unit {field!r} in the comment line", path, remedy="state it with $Yunit="
            )
    if stated or _ORCA_ENERGY.search(comment):
        return stated or "hartree"
    return AssumedUnit("eV") if _is_extended(comment) else ASSUMED_HARTREE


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


def _property_columns(properties: str, first: Block) -> tuple[dict[str, int], list[str]]:
    """The first column of each per-atom property of extended XYZ, and the names of its other vectors."""
    parts, places, vectors, column = properties.split(":"), {}, [], 0
    for name, width in zip(parts[::3], parts[2::3]):
        if not (width.isdecimal() and len(width) < 5):
            break
        known = {"positions": "pos", "z": "species"}.get(name.lower(), name.lower())
        places[known] = column
        vectors += [name] if int(width) == 3 and known != "pos" else []
        column += int(width)
    else:
        if "species" in places and "pos" in places and len(parts) % 3 == 0:
            return places, vectors
    problem = f"expected Properties like species:S:1:pos:R:3, found {quoted(properties)}"
    raise InputError(problem, first.path, first.lines[0] + 1)
