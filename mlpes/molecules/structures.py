"""Telling apart the objects in which Python callers hand over single molecules."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeGuard

from mlpes.molecules.frames import Frame

if TYPE_CHECKING:
    from ase import Atoms


def is_ase_atoms(item: object) -> TypeGuard[Atoms]:
    """Whether this is an `ase.Atoms`. ASE is slow to import, and whoever has one has imported it."""
    return "ase" in sys.modules and isinstance(item, sys.modules["ase"].Atoms)


def one_or_many(molecules: Any) -> Iterable[Any]:
    """A single `ase.Atoms` or frame of an XYZ file as a list of one, and any collection as it is."""
    return [molecules] if isinstance(molecules, Frame) or is_ase_atoms(molecules) else molecules
