"""Geometries of one molecule, with whatever labels they have."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mlpes.molecules.units import ASSUMED_HARTREE, length_in_angstrom

_PER_POINT = ("xyz", "energies", "gradients", "weights", "orders")


class GradientReading(NamedTuple):
    """The `unit` that a file's gradients were taken to have, and what would give them the other sign."""

    unit: str
    sign_remedy: str


@dataclass(frozen=True, eq=False)
class Dataset:
    """Geometries of one molecule, with their labels.

    `numbers` (atoms,) are atomic numbers and `xyz` (n, atoms, 3) is in Angstrom. `energies` (n,) are in
    `unit`, and `gradients` (n, atoms, 3) in `unit` per Angstrom; a geometry without a gradient has NaN
    throughout its entry. `weights` (n,) say how much each point counts.

    A unit that is not given is assumed, and `fit` refuses data that contradict it. With
    `length_unit="bohr"`, geometries and gradients are converted to Angstrom at once.

    `charge` appears in the molecule's formula. The rest describes the file that the data came from. Where
    its atoms had to be put in another order, geometry k is its frame's atoms `orders[k]`.
    `gradient_reading` says how its gradients were understood, and `spin` counts its unpaired electrons.
    """

    numbers: np.ndarray
    xyz: np.ndarray
    energies: np.ndarray | None = None
    gradients: np.ndarray | None = None
    unit: str = ASSUMED_HARTREE
    weights: np.ndarray | None = None
    orders: np.ndarray | None = None
    length_unit: str | None = None
    charge: int = 0
    gradient_reading: GradientReading | None = None
    spin: int = 0

    def __post_init__(self) -> None:
        if self.length_unit is not None and (size := length_in_angstrom(self.length_unit)) != 1:
            object.__setattr__(self, "xyz", np.multiply(self.xyz, size))
            if self.gradients is not None:
                object.__setattr__(self, "gradients", np.divide(self.gradients, size))
            object.__setattr__(self, "length_unit", "Angstrom")

    def __len__(self) -> int:
        return len(self.xyz)

    def __getitem__(self, index: Any) -> "Dataset":
        """The points chosen by a slice, a mask or 0-based indices."""
        rows = np.atleast_1d(np.arange(len(self))[index])
        per_point = {name: getattr(self, name) for name in _PER_POINT}
        return replace(self, **{name: part[rows] for name, part in per_point.items() if part is not None})

    def in_file_order(self, per_atom: np.ndarray) -> np.ndarray:
        """An (n, atoms, ...) array, such as predicted gradients, with each frame's atoms as in its file."""
        if self.orders is None:
            return per_atom
        return per_atom[np.arange(len(self))[:, None], np.argsort(self.orders, axis=1)]
