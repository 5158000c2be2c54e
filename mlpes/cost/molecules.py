"""Molecules of differing size and composition, in flat arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlpes.molecules.dataset import Dataset
from mlpes.molecules.elements import SYMBOLS
from mlpes.molecules.frames import Frame
from mlpes.molecules.plausibility import coincident_atoms
from mlpes.molecules.structures import is_ase_atoms, one_or_many
from mlpes.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Molecules:
    """`numbers` (all atoms,) and `xyz` (all atoms, 3), in Angstrom, of molecules with `sizes` atoms each."""

    numbers: np.ndarray
    xyz: np.ndarray
    sizes: np.ndarray

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: Any) -> Molecules:
        """The molecules chosen by a slice, a mask or 0-based indices."""
        sizes, starts = np.atleast_1d(self.sizes[index], self.starts[:-1][index])
        atoms = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        return Molecules(self.numbers[atoms], self.xyz[atoms], sizes)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each molecule's atoms begin, and last where they all end."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @cached_property
    def elements(self) -> np.ndarray:
        """The atomic numbers that occur, ascending."""
        return np.flatnonzero(np.bincount(self.numbers))

    @property
    def electrons(self) -> np.ndarray:
        """The electrons of each molecule, taken to be neutral."""
        return self.total(self.numbers)

    def total(self, per_atom: np.ndarray) -> np.ndarray:
        """The sum over each molecule's atoms, along the first axis."""
        return np.add.reduceat(per_atom, self.starts[:-1], axis=0, dtype=float)

    def batches(self, values: float, power: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Molecules of one size (m,) and their atoms' indices (m, size), for m size**power near `values`."""
        for size in np.unique(self.sizes).tolist():
            chosen, step = np.flatnonzero(self.sizes == size), max(1, int(values / size**power))
            for start in range(0, len(chosen), step):
                batch = chosen[start : start + step]
                yield batch, self.starts[batch, None] + np.arange(size)


def as_molecules(source: Any, refuse: Callable[[int, str], InputError] | None = None) -> Molecules:
    """A Dataset, or one or many of ase.Atoms, frames and (numbers, xyz) pairs, as `Molecules`.

    `refuse(index, problem)` makes the error for a bad molecule.
    """
    if isinstance(source, Molecules):
        return source
    refuse = refuse or (lambda index, problem: InputError(f"molecule {index + 1}: {problem}"))
    if isinstance(source, Dataset):
        pairs = [(source.numbers, xyz) for xyz in source.xyz]
    else:
        pairs = [_pair(item) for item in one_or_many(source)]
    if not pairs:
        raise InputError("there are no molecules")
    for index, (numbers, xyz) in enumerate(pairs):
        if not len(numbers) or np.shape(xyz) != (len(numbers), 3):
            raise refuse(index, f"{len(numbers)} atoms, but coordinates of shape {np.shape(xyz)}")
    numbers, xyz = (np.concatenate(part) for part in zip(*pairs))
    if not (np.isfinite(xyz).all() and np.isin(numbers, range(1, len(SYMBOLS))).all()):
        raise InputError("molecules need finite coordinates and the atomic numbers of elements")
    molecules = Molecules(numbers.astype(np.int64), xyz.astype(float), np.array([len(z) for z, _ in pairs]))
    for batch, atoms in molecules.batches(1e6, 1):
        if found := coincident_atoms(molecules.xyz[atoms]):
            raise refuse(
                int(batch[found[0]]), f"atoms {found[1] + 1} and {found[2] + 1} are in the same place"
            )
    return molecules


def _pair(item: Any) -> tuple[Any, Any]:
    if isinstance(item, Frame) or (isinstance(item, Molecules) and len(item) == 1):
        return item.numbers, item.xyz
    if is_ase_atoms(item):
        return item.numbers, item.positions
    if isinstance(item, tuple | list) and len(item) == 2:
        return item[0], item[1]
    raise InputError(
        f"expected ase.Atoms, a frame or (numbers, xyz) as a molecule, not {type(item).__name__}"
    )
