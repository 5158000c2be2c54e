"""Valence coordinates along a tree of bonds, which turn into geometries however far they are displaced."""

from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from mlpes.geometry.internals import measure
from mlpes.molecules.bonds import bond_tree
from mlpes.molecules.elements import atom_names
from mlpes.molecules.placement import bond_vectors, perpendicular_part, polar_axes, unit_vectors

_LINEAR = np.radians(170)  # Zero-point motion carries a wider angle through 180 degrees.
_WIDEST = np.radians(179)  # At 180 degrees an atom would no longer fix the azimuth of later ones.
_NARROWEST = np.radians(35)  # Below it, the ends of two equal bonds all but collide.
_NARROWING = 0.7  # Of its own value: how far an angle may close that is narrow already, as in a small ring.
_BOND_RANGE = (
    0.55,
    2.0,
)  # Of the length: from far up the repulsive wall to as good as broken.
_WIDEST_BEND = 1.5  # Radians. Two such bends together still leave an angle of about 60 degrees.
_OFF_AXIS = 0.25  # Angstrom from an axis, for an atom to fix the rotation about it.

Kind = Literal["bond", "angle", "dihedral", "bend"]


class TreeCoordinate(NamedTuple):
    """A length in Angstrom or an angle in radians, with its reference value and the range it may take."""

    name: str
    kind: Kind
    value: float
    lowest: float
    highest: float


@dataclass(frozen=True, eq=False)
class _Placement:
    """An atom's place in polar coordinates about the axis from `parent` to `pole`.

    The azimuth counts from the atom `side`, or else from the fixed direction `fixed`. A linear angle has no
    azimuth, and is described by two bends at right angles instead. The first bond has no pole, and keeps the
    direction `fixed`.
    """

    atom: int
    parent: int
    pole: int | None
    side: int | None
    fixed: np.ndarray
    linear: bool

    def axes(self, xyz: np.ndarray) -> np.ndarray:
        """The polar axes (..., 3, 3) in geometries that hold the earlier atoms."""
        origin = xyz[..., self.parent, :]
        side = self.fixed if self.side is None else xyz[..., self.side, :] - origin
        return polar_axes(xyz[..., self.pole, :] - origin, side)

    def bonds(self, xyz: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(n, 3) vectors from the parent to the atom, for the atom's own coordinates (n, 1 to 3)."""
        length, *angles = values.T
        if self.pole is None:
            return length[:, None] * self.fixed
        if self.linear:
            polar, azimuth = np.pi - np.hypot(*angles), np.arctan2(angles[1], angles[0])
        else:
            polar, azimuth = angles[0], angles[1] if len(angles) > 1 else np.zeros_like(length)
        return bond_vectors(self.axes(xyz), length, polar, azimuth)


class TreeCoordinates:
    """A Z-matrix that a molecule's bonds choose: 3N - 6 coordinates, or 3N - 5 if it is linear.

    Parameters
    ----------
    numbers : ndarray of shape (atoms,)
        Atomic numbers.
    xyz : ndarray of shape (atoms, 3)
        The reference geometry, in Angstrom. Its position and orientation are kept.

    Attributes
    ----------
    coordinates : list of TreeCoordinate
        Atom by atom, the bond to its parent, then an angle and a dihedral angle as far as they exist, or two
        bends in place of those at a linear centre.
    """

    def __init__(self, numbers: np.ndarray, xyz: np.ndarray):
        self._xyz, self._names = np.array(xyz, dtype=float), atom_names(numbers)
        self.coordinates: list[TreeCoordinate] = []
        self._placements: list[tuple[_Placement, slice]] = []
        pairs = bond_tree(numbers, self._xyz).tolist()
        self._parents: dict[int, int | None] = {pairs[0][0]: None}  # of the atoms placed so far, in order
        for parent, bonds in groupby(pairs, key=lambda pair: pair[0]):
            elements = {child: int(numbers[child]) for _, child in bonds}
            # An atom unlike its siblings makes the best pole, as it lies on their axis of symmetry.
            alike = list(elements.values()).count
            for atom in sorted(elements, key=lambda atom: (alike(elements[atom]), -elements[atom])):
                placement, start = self._placement(atom, parent), len(self.coordinates)
                self.coordinates += self._coordinates_of(placement)
                self._placements.append((placement, slice(start, len(self.coordinates))))
                self._parents[atom] = parent

    @property
    def reference(self) -> np.ndarray:
        """The coordinates of the geometry that was given."""
        return np.array([coordinate.value for coordinate in self.coordinates])

    def geometries(self, values: np.ndarray) -> np.ndarray:
        """(n, atoms, 3) in Angstrom from coordinates (n, dimensions)."""
        xyz = np.tile(self._xyz, (len(values), 1, 1))
        for place, columns in self._placements:
            xyz[:, place.atom] = xyz[:, place.parent] + place.bonds(xyz, values[:, columns])
        return xyz

    def _measure(self, *atoms: int) -> float:
        return measure(self._xyz[None], [atoms]).item()

    def _placement(self, atom: int, parent: int) -> _Placement:
        placed, direction = list(self._parents), unit_vectors(self._xyz[atom] - self._xyz[parent])
        if len(placed) == 1:
            return _Placement(atom, parent, None, None, direction, False)
        grandparent = self._parents[parent]
        pole = placed[1] if grandparent is None else grandparent
        axis = unit_vectors(self._xyz[pole] - self._xyz[parent])
        linear = self._measure(atom, parent, pole) > _LINEAR
        # A linear bond shows no side, so its bends count from whichever one `polar_axes` falls back on.
        fixed = polar_axes(axis, axis if linear else direction)[0]
        return _Placement(atom, parent, pole, self._side(parent, pole, axis), fixed, linear)

    def _side(self, parent: int, pole: int, axis: np.ndarray) -> int | None:
        """A sibling if there is one, so that a single dihedral turns a whole group."""
        distances = np.linalg.norm(perpendicular_part(self._xyz - self._xyz[parent], axis), axis=1)
        usable = [atom for atom in self._parents if distances[atom] > _OFF_AXIS]

        def remoteness(atom: int) -> int:
            at_pole = self._parents[atom] == pole or self._parents[pole] == atom
            return 0 if self._parents[atom] == parent else 1 if at_pole else 2

        return min(usable, key=remoteness, default=None)

    def _coordinates_of(self, place: _Placement) -> list[TreeCoordinate]:
        def named(atoms: tuple[int, ...], kind: Kind, *values: float) -> TreeCoordinate:
            return TreeCoordinate("-".join(self._names[atom] for atom in atoms), kind, *map(float, values))

        length = self._measure(place.parent, place.atom)
        bond = named((place.parent, place.atom), "bond", length, *np.multiply(_BOND_RANGE, length))
        if place.pole is None:
            return [bond]
        chain = (place.atom, place.parent, place.pole)
        polar = self._measure(*chain)
        if place.linear:
            across = place.axes(self._xyz)[:2] @ (self._xyz[place.atom] - self._xyz[place.parent])
            bends = (np.pi - polar) * unit_vectors(across)
            return [bond, *(named(chain, "bend", bend, -_WIDEST_BEND, _WIDEST_BEND) for bend in bends)]
        angle = named(chain, "angle", polar, min(_NARROWEST, _NARROWING * polar), _WIDEST)
        if place.side is None:
            return [bond, angle]
        turn = self._measure(*chain, place.side)
        return [bond, angle, named((*chain, place.side), "dihedral", turn, turn - np.pi, turn + np.pi)]
