"""Geometries and the labels stored with them, as a file has them, whatever its format."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlpes.molecules.elements import SYMBOLS
from mlpes.molecules.units import ASSUMED_HARTREE
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

PERIODIC = "the geometry has a periodic cell, but mlpes models molecules; remove the cell if it is only a box"
NO_AXES = (
    "distances and angles do not say how the molecule lay along the axes of its dipoles; "
    "give the Cartesian geometries for which the dipoles were computed"
)
_VECTOR_WORDS = ("forces", "force", "gradients", "gradient", "grad")


class FileDipoles(NamedTuple):
    """(n, 3) `values`, NaN where missing, and the `unit` that the file states or its format implies."""

    values: np.ndarray
    unit: str | None


@dataclass(eq=False)
class Source:
    """`numbers` (n, atoms) may differ from frame to frame, and nothing is checked yet.

    `unit` is the energy unit that the file states, or an `AssumedUnit` that its format implies.
    `length_unit` is that of `xyz` if the file states it; `converted` says that they are in Angstrom already,
    having been computed from internal coordinates.
    `gradient_length` is the length unit of the gradients; None means that of the coordinates.
    `signed` is False where the gradients may as well be forces.
    `has_axes` is False where the file gives only distances and angles, so that mlpes chose the axes.
    `keys` are the names under which the file offers values.
    A part of a file follows `earlier` geometries, and may not be the `last`.
    """

    path: FilePath
    numbers: np.ndarray
    xyz: np.ndarray
    lines: np.ndarray | None = None
    energies: np.ndarray | None = None
    gradients: np.ndarray | None = None
    unit: str = ASSUMED_HARTREE
    length_unit: str | None = None
    converted: bool = False
    gradient_length: str | None = None
    signed: bool = True
    charge: int = 0
    spin: int = 0
    keys: tuple[str, ...] = ()
    earlier: int = 0
    last: bool = True
    dipoles: FileDipoles | None = None
    has_axes: bool = True

    def error(self, message: str, frame: int, atom: int | None = None) -> InputError:
        """An error that names the line of a frame or of one of its atoms."""
        if self.lines is None:
            return InputError(f"geometry {frame + 1}: {message}", self.path)
        below = 0 if atom is None or self.converted else atom + 2
        return InputError(message, self.path, self.lines[frame] + below)

    def require_finite(self) -> Source:
        """The source itself, if it has geometries, real elements and finite numbers."""
        if self.xyz.size == 0:
            raise InputError("the file holds no geometry", self.path)
        unknown = (self.numbers < 1) | (self.numbers >= len(SYMBOLS))
        if unknown.any():
            raise self.error(f"{self.numbers[unknown][0]} is no atomic number", int(unknown.any(1).argmax()))
        for name, values in ("coordinate", self.xyz), ("energy", self.energies), ("force", self.gradients):
            if values is not None and not np.isfinite(values).all():
                frame = int(np.argwhere(~np.isfinite(values))[0, 0])
                raise self.error(f"a {name} is not a finite number", frame)
        return self


@dataclass(frozen=True)
class ReadRequest:
    """What to take from a geometry file, and what the user says of it; see `mlpes.read`.

    `gradients` None takes those that belong to the energies, and `dipoles` None those that are plainly named
    so. `known_atoms` are those of a model.
    """

    energies: bool = False
    key: str | None = None
    gradients: bool | None = False
    gradient_key: str | None = None
    unit: str | None = None
    length_unit: str | None = None
    atoms: str | Sequence[str] | None = None
    zmatrix: FilePath | None = None
    columns: Sequence[str] | None = None
    known_atoms: Sequence[int] = ()
    dipoles: bool | None = False
    dipole_key: str | None = None
    dipole_unit: str | None = None


def vector_name(
    wanted: ReadRequest, vectors: Collection[str], values: Collection[str], path: FilePath
) -> str | None:
    """Which of a file's per-atom `vectors` holds the wanted forces or gradients, if any.

    Those of REF_energy are REF_forces. Unasked, no others are taken; when gradients are asked for, a single
    set will do, unless it belongs to another of the file's `values`.
    """
    if wanted.gradients is False:
        return None
    if wanted.gradient_key is not None:
        if found := _named(wanted.gradient_key, vectors):
            return found
        known = ", ".join(vectors) or "none"
        raise InputError(f"no forces or gradients named {wanted.gradient_key!r}; the file has {known}", path)
    found = _partner(wanted.key or "energy", vectors)
    if found or not wanted.gradients:
        return found
    offered = [name for name in vectors if re.search("force|grad|^f$", name, re.IGNORECASE)]
    if not wanted.energies and (found := _partner("energy", vectors)):
        return found
    taken = {_partner(name, vectors) for name in values} if wanted.energies else set()
    if len(offered) == 1 and offered[0] not in taken:
        return offered[0]
    if offered:
        raise InputError(
            f"gradients are asked for, but none are named after {wanted.key or 'the energy'}; "
            f"choose with YgradKey= one of {', '.join(offered)}",
            path,
        )
    return None


def gradient_sign(name: str) -> float:
    """The factor that turns the vectors of this name into gradients."""
    return -1.0 if re.search(r"force|(?<![a-z])f(?![a-z])", name, re.IGNORECASE) else 1.0


def _partner(key: str, vectors: Collection[str]) -> str | None:
    key = key.lower()
    if re.search("energ(?:y|ies)", key):
        names = [re.sub("energ(?:y|ies)", word, key) for word in _VECTOR_WORDS]
    else:
        short = [re.sub(r"(?<![a-z])e(?![a-z])", word, key) for word in ("f", *_VECTOR_WORDS)]
        joined = [name for word in _VECTOR_WORDS for name in (f"{key}_{word}", f"{word}_{key}")]
        names = [name for name in (*short, *joined) if name != key]
    return next((found for name in names if (found := _named(name, vectors))), None)


def _named(name: str, names: Collection[str]) -> str | None:
    return next((other for other in names if other.lower() == name.lower()), None)
