"""A molecule's charge and spin, as a method, a geometry file or an `ase.Atoms` states them."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mlpes.molecules.comments import comment_fields
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.elements import formula
from mlpes.molecules.frames import Block, Frame, scan_frames
from mlpes.molecules.structures import is_ase_atoms, one_or_many
from mlpes.molecules.text import quoted, to_number
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_CHARGE_KEYS = ("charge", "total_charge", "net_charge", "molecular_charge", "chrg")
_MULTIPLICITY_KEYS = ("multiplicity", "spin_multiplicity", "molecular_multiplicity", "mult")
_UNPAIRED_KEYS = ("unpaired", "unpaired_electrons", "uhf")
_KEY = "|".join((*_CHARGE_KEYS, *_MULTIPLICITY_KEYS, *_UNPAIRED_KEYS, "spin"))
_MENTION = re.compile(f"{_KEY}|initial_", re.IGNORECASE)
_WITHOUT_EQUALS = re.compile(rf"(?<![^\s,;])({_KEY})\s+([-+]?\d+)(?![^\s,;])", re.IGNORECASE)
_GAUSSIAN_LINE = re.compile(r"\s*([-+]?[0-4])[\s,]+([1-9])\s*")
_SUMS = {"initial_charges": "charge", "initial_magmoms": "unpaired"}  # ASE's values for each atom.
_ROUNDING = 0.01  # Of an electron, in a sum of values that were printed with few digits.


class ElectronicState(NamedTuple):
    """The total `charge`, and as `spin` the number of unpaired electrons. None where nothing is said."""

    charge: int | None = None
    spin: int | None = None

    @property
    def numbers(self) -> tuple[int, int]:
        """The charge and the spin, which are 0 unless stated."""
        return self.charge or 0, self.spin or 0

    @property
    def comment(self) -> str:
        """Fields for the comment line of an XYZ file, each after a blank. A neutral singlet needs none."""
        charge, spin = self.numbers
        return f" charge={charge} multiplicity={spin + 1}" if charge or spin else ""

    def completed_by(self, stated: ElectronicState) -> ElectronicState:
        """This state, with what a geometry has `stated` in its gaps. The two must not contradict."""
        for name, own, other in zip(self._fields, self, stated):
            if None not in (own, other) and own != other:
                meant = f"{other} unpaired electrons" if name == "spin" else f"the charge {other}"
                raise InputError(
                    f"{name} is {own}, but the geometry has {meant}; leave one of them out", setting=name
                )
        return ElectronicState(*(other if own is None else own for own, other in zip(self, stated)))


def check_electrons(numbers: np.ndarray, state: ElectronicState, place: int = 1) -> None:
    """Refuse a charge and spin that geometry number `place` cannot have."""
    charge, spin = state.numbers
    electrons = int(numbers.sum()) - charge
    if not 0 <= spin <= electrons or (electrons - spin) % 2:
        raise InputError(
            f"{formula(numbers)} (geometry {place}) with charge {charge} has {electrons} electrons, of "
            f"which {spin} cannot be unpaired; set charge and spin (the number of unpaired electrons)"
        )


def states_in_file(path: FilePath, geometries: Dataset | Sequence[Any]) -> list[ElectronicState]:
    """What a file states for each of the `geometries` read from it: a data set, or (numbers, xyz) pairs.

    XYZ files state it in the comment lines (`charge=1 multiplicity=2`, or `1 2` throughout), or in ASE's
    columns of initial charges and moments. Of other formats, those that ASE reads can state it.
    """
    if not os.path.isfile(path):  # A pipe cannot be read again.
        return states_of(geometries)
    try:
        blocks = list(scan_frames(path))
    except InputError:  # The geometries have been read, so this is no fault but another format.
        by_ase = _states_by_ase(path)
        return by_ase if len(by_ase) == len(geometries) else states_of(geometries)
    if isinstance(geometries, Dataset):
        numbers = [geometries.numbers] * len(geometries)
    else:
        numbers = [pair[0] for pair in geometries]
    comments = {comment for block in blocks for comment in block.comments}
    if len(comments) == 1 and (line := _GAUSSIAN_LINE.fullmatch(min(comments))):
        state = ElectronicState(int(line[1]), int(line[2]) - 1)
        if not any((own.sum() - sum(state.numbers)) % 2 for own in numbers):
            return [state] * len(numbers)
    if not any(map(_MENTION.search, comments)):
        return [ElectronicState()] * len(numbers)
    frames = (frame for block in blocks for frame in zip(_frame_fields(block), block.lines.tolist()))
    states = []
    for (fields, line), own in zip(frames, numbers):
        try:
            states.append(_state(fields, int(own.sum())))
        except InputError as error:
            raise InputError(error.message, path, line + 1) from None
    return states


def state_in_file(path: FilePath, geometries: Dataset) -> ElectronicState:
    """The one state that a file gives for the geometries of a molecule."""
    states = [state for state in states_in_file(path, geometries) if state != ElectronicState()]
    if len({state.numbers for state in states}) > 1:
        raise InputError("the geometries differ in charge or spin, but a surface is that of one state", path)
    return states[0] if states else ElectronicState()


def states_of(geometries: Any) -> list[ElectronicState]:
    """What each geometry states, of a data set or of one or many `ase.Atoms` or frames of an XYZ file."""
    if isinstance(geometries, Dataset):
        return [ElectronicState(geometries.charge or None, geometries.spin or None)] * len(geometries)
    return [_state_of(item) for item in one_or_many(geometries)]


def _state_of(molecule: Any) -> ElectronicState:
    if is_ase_atoms(molecule):
        sums = {key: molecule.arrays[name].sum(axis=0) for name, key in _SUMS.items() if molecule.has(name)}
        fields = _with_sums({name.lower(): value for name, value in molecule.info.items()}, sums)
    elif isinstance(molecule, Frame):
        fields = _comment_fields(molecule.comment)
    else:
        return ElectronicState()
    return _state(fields, int(molecule.numbers.sum()))


def _states_by_ase(path: FilePath) -> list[ElectronicState]:
    from ase.io import read

    try:
        images = [] if str(path).endswith(".npz") else read(str(path), ":", do_not_split_by_at_sign=True)
    except Exception:  # ASE raises all kinds for a format that only mlpes reads.
        images = []
    return states_of(images)


def _comment_fields(comment: str) -> dict[str, Any]:
    return {name.lower(): value for name, value in _WITHOUT_EQUALS.findall(comment)} | comment_fields(comment)


def _frame_fields(block: Block) -> list[dict[str, Any]]:
    frames, start = [], 0
    for comment, count in zip(block.comments, block.counts.tolist()):
        fields, sums, column = _comment_fields(comment), {}, 0
        rows = [line.split() for line in block.atom_lines[start : start + count]]
        for name, width in re.findall(r"(\w+):[SRIL]:(\d+)", fields.get("properties", "")):
            if name in _SUMS and width == "1":
                sums[_SUMS[name]] = sum(to_number("".join(row[column : column + 1])) or 0.0 for row in rows)
            column += int(width)
        frames.append(_with_sums(fields, sums))
        start += count
    return frames


def _with_sums(fields: dict[str, Any], sums: Mapping[str, Any]) -> dict[str, Any]:
    """ASE's values for each atom are only guesses: they count if they add up to whole electrons.

    They yield to a key that gives the same quantity, and a sum of zero states nothing.
    """
    rivals = {"charge": _CHARGE_KEYS, "unpaired": (*_MULTIPLICITY_KEYS, *_UNPAIRED_KEYS, "spin")}
    for key, total in sums.items():
        size = float(total if key == "charge" else np.linalg.norm(total))
        if round(size) and abs(size - round(size)) < _ROUNDING and not fields.keys() & rivals[key]:
            fields[key] = round(size)
    return fields


def _state(fields: Mapping[str, Any], protons: int) -> ElectronicState:
    charges = {_whole(fields, key) for key in _CHARGE_KEYS if key in fields}
    spins = {_whole(fields, key, 1) - 1 for key in _MULTIPLICITY_KEYS if key in fields}
    spins |= {_whole(fields, key, 0) for key in _UNPAIRED_KEYS if key in fields}
    if "spin" in fields:
        spins.add(_unpaired(fields, protons - min(charges) if charges else None, spins))
    if len(charges) > 1 or len(spins) > 1:
        keys = [f"{key}={value}" for key, value in fields.items() if re.fullmatch(_KEY, key)]
        raise InputError(f"these contradict each other: {' '.join(keys)}")
    return ElectronicState(min(charges, default=None), min(spins, default=None))


def _unpaired(fields: Mapping[str, Any], electrons: int | None, others: set[int]) -> int:
    """Programs write 2S, 2S + 1 or S under `spin`. The other keys, or the electrons' parity, tell which."""
    value = to_number(str(fields["spin"]))
    if value is not None and value > 0 and (value % 1 == 0.5 or 2 * value in others):
        return int(2 * value)
    spin = _whole(fields, "spin", 0)
    is_multiplicity = spin - 1 in others or (electrons is not None and (electrons - spin) % 2)
    return spin - 1 if spin and is_multiplicity else spin


def _whole(fields: Mapping[str, Any], key: str, least: float = -np.inf) -> int:
    value = to_number(str(fields[key]))
    if value is None or value < least or abs(value - round(value)) > _ROUNDING:
        bound = f" of at least {least}" if least >= 0 else ""
        raise InputError(f"expected a whole number{bound} for {key}, found {quoted(str(fields[key]))}")
    return round(value)
