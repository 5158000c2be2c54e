"""Geometries of one molecule, with whatever labels they have."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mlpes.molecules.units import ASSUMED_HARTREE, length_in_angstrom

_PER_POINT = ("xyz", "energies", "gradients", "weights", "orders", "dipoles")


class GradientReading(NamedTuple):
    """The `unit` that a file's gradients were taken to have, and what would give them the other sign."""

    unit: str
    sign_remedy: str


@dataclass(frozen=True, eq=False)
class Dataset:
    """Geometries of one molecule, with their labels. `len(data)` counts them, and `data[rows]` selects.

    A unit that is not given is assumed, and `fit` refuses data that contradict it.

    Parameters
    ----------
    numbers : array of int of shape (atoms,)
        Atomic numbers.
    xyz : array of shape (n, atoms, 3)
        Cartesian coordinates in Angstrom.
    energies : array of shape (n,), optional
        In `unit`.
    gradients : array of shape (n, atoms, 3), optional
        In `unit` per Angstrom. A geometry without a gradient has NaN throughout its entry.
    unit : str, optional
        The unit of energy, such as "eV" or "cm-1". Hartree is assumed.
    weights : array of shape (n,), optional
        Positive numbers that say how much each point counts in a fit.
    orders : array of int of shape (n, atoms), optional
        Set by `read` where a file's atoms had to be reordered: geometry k is its frame's atoms `orders[k]`.
    length_unit : {"Angstrom", "bohr"}, optional
        With "bohr", geometries and gradients are converted to Angstrom at once.
    charge : int, default 0
        The total charge, which appears in the molecule's formula.
    gradient_reading : GradientReading, optional
        Set by `read`: how the file's gradients were understood.
    spin : int, default 0
        The number of unpaired electrons.
    dipoles : array of shape (n, 3), optional
        In debye, from negative to positive charge, along the axes of `xyz`. A geometry without one has NaN.
    dipoles_asked : bool, default True
        Set by `read`. Dipoles that it found unasked never stop `fit`, which leaves faulty ones out.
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
    dipoles: np.ndarray | None = None
    dipoles_asked: bool = True

    def __post_init__(self) -> None:
        if self.length_unit is not None and (size := length_in_angstrom(self.length_unit)) != 1:
            object.__setattr__(self, "xyz", np.multiply(self.xyz, size))
            if self.gradients is not None:
                object.__setattr__(self, "gradients", np.divide(self.gradients, size))
            object.__setattr__(self, "length_unit", "Angstrom")

    def __len__(self) -> int:
        return len(self.xyz)

    def __getitem__(self, index: Any) -> Dataset:
        """The points chosen by a slice, a mask or 0-based indices."""
        rows = np.atleast_1d(np.arange(len(self))[index])
        per_point = {name: getattr(self, name) for name in _PER_POINT}
        return replace(self, **{name: part[rows] for name, part in per_point.items() if part is not None})

    def in_file_order(self, per_atom: np.ndarray) -> np.ndarray:
        """Put values for each atom, such as predicted gradients, back into the order of the file.

        Parameters
        ----------
        per_atom : array of shape (n, atoms, ...)
            In the order of `numbers`.

        Returns
        -------
        array of shape (n, atoms, ...)
            With the atoms of each geometry as its frame has them.
        """
        if self.orders is None:
            return per_atom
        return per_atom[np.arange(len(self))[:, None], np.argsort(self.orders, axis=1)]
