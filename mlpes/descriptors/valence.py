"""The valence descriptor: Morse variables, bond angles, torsions and out-of-plane bends.

Every feature is a smooth function of the distances, also where atoms lie on a line or in a plane.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, compress, product

import numpy as np

from mlpes.descriptors.cartesian import CartesianWriter
from mlpes.descriptors.descriptor import Descriptor
from mlpes.descriptors.formula import ARCCOS, EXP, Value

_ALL_ANGLES_UP_TO = 5  # atoms; beyond that their number outgrows their use

Feature = tuple[str, tuple[int, ...]]


def _canonical(kind: str, atoms: tuple[int, ...]) -> Feature:
    """A chain reads the same from both ends; a centre's three neighbours have no order."""
    return kind, (atoms[0], *sorted(atoms[1:])) if kind == "plane" else min(atoms, atoms[::-1])


@dataclass(frozen=True, eq=False)
class Valence:
    """`features` in classes of those that the `permutations` exchange."""

    features: list[Feature]
    permutations: np.ndarray

    @classmethod
    def of_bonds(cls, bonds: np.ndarray, permutations: np.ndarray) -> "Valence":
        """Every distance, and what the bonds give; in a small molecule, the angles of every three atoms."""
        all_angles = len(bonds) <= _ALL_ANGLES_UP_TO
        neighbours = [np.flatnonzero(row).tolist() for row in bonds]
        found: list[Feature] = [("distance", pair) for pair in combinations(range(len(neighbours)), 2)]
        for centre, around in enumerate(neighbours):
            ends = [atom for atom in range(len(bonds)) if atom != centre] if all_angles else around
            found += [("angle", (i, centre, k)) for i, k in combinations(ends, 2)]
        for j, k in np.argwhere(np.triu(bonds)).tolist():
            chains = [(i, j, k, m) for i, m in product(neighbours[j], neighbours[k])]
            found += [_canonical("torsion", chain) for chain in chains if len(set(chain)) == 4]
        for centre, around in enumerate(neighbours):
            if len(around) == 3 or all_angles:
                found += [("plane", (centre, *three)) for three in combinations(around, 3)]
        return cls(found, permutations)

    def only(self, kept: np.ndarray) -> "Valence":
        """With the classes that the mask `kept` selects."""
        return Valence(list(compress(self.features, kept[self.classes])), self.permutations)

    @cached_property
    def columns(self) -> np.ndarray:
        places = {feature: place for place, feature in enumerate(self.features)}
        return np.array(
            [
                [
                    places[_canonical(kind, tuple(order[atom] for atom in atoms))]
                    for kind, atoms in self.features
                ]
                for order in self.permutations.tolist()
            ]
        )

    @cached_property
    def classes(self) -> np.ndarray:
        """The class of each feature, counted from 0."""
        return np.unique(self.columns.min(0), return_inverse=True)[1]

    @cached_property
    def class_kinds(self) -> np.ndarray:
        return np.array([self.features[first][0] for first in np.unique(self.classes, return_index=True)[1]])

    def class_means(self, per_feature: np.ndarray) -> np.ndarray:
        return np.bincount(self.classes, per_feature) / np.bincount(self.classes)

    def typical_lengths(self, xyz: np.ndarray) -> np.ndarray:
        """The median distance in each class of distances; 1 for the other classes."""
        lengths = [
            np.median(np.linalg.norm(xyz[:, atoms[0]] - xyz[:, atoms[1]], axis=1))
            if kind == "distance"
            else 1.0
            for kind, atoms in self.features
        ]
        return self.class_means(np.array(lengths))

    def spreads(self, features: np.ndarray) -> np.ndarray:
        """The standard deviation of each class; one that never varies is taken to vary a little."""
        squares = np.einsum("ij,ij->j", features, features) / len(features)  # without copying a large grid
        variances = self.class_means(squares) - self.class_means(features.mean(0)) ** 2
        return np.sqrt(np.maximum(variances, 0.02**2))

    def default_shapes(self, lengths: np.ndarray) -> np.ndarray:
        """Morse exponents near those of real bonds, softer for longer distances, and nearly true angles."""
        return np.where(self.class_kinds == "distance", 2.0 / np.maximum(lengths / 1.8, 1) ** 2, 0.05)

    def write(self, writer: CartesianWriter, shapes: np.ndarray, lengths: np.ndarray) -> list[Value]:
        """The features, given a shape and a typical length for each class.

        A distance r becomes exp(-shape (r - length)) / shape. An angle becomes arccos(k cos) / k with
        k = exp(-shape): the angle itself for a small shape, but rounded off at 180 degrees, and its cosine
        for a large one. A torsion is its cosine times the sines of its two angles. A plane is the
        squared volume spanned by three unit bond vectors of one centre.
        """
        return self._shaped(self._measures(writer), shapes, lengths)

    def descriptor(self, shapes: np.ndarray, lengths: np.ndarray) -> Descriptor:
        writer, measures = self._measured[0].writer.continued(self._measured)
        return Descriptor(writer.finish(self._shaped(measures, shapes, lengths)), self.columns)

    @cached_property
    def _measured(self) -> list[Value]:
        """Tuning asks for hundreds of descriptors, which differ in their last steps alone."""
        return self._measures(CartesianWriter(self.permutations.shape[1]))

    def _measures(self, writer: CartesianWriter) -> list[Value]:
        """The distances, the cosines of the angles, and the other features as they are."""
        values = []
        for kind, atoms in self.features:
            if kind == "distance":
                values.append(writer.distance(*atoms))
            elif kind == "angle":
                i, centre, k = atoms
                values.append(writer.cosine((centre, i), (centre, k)))
            elif kind == "torsion":
                i, j, k, m = atoms
                bends = writer.cosine((j, i), (j, k)) * writer.cosine((k, j), (k, m))
                values.append(writer.cosine((j, i), (k, m)) + bends)
            else:
                a, b, c = (writer.cosine((atoms[0], i), (atoms[0], k)) for i, k in combinations(atoms[1:], 2))
                values.append((1 - (a * a + b * b + c * c)).plus(2.0, a * b * c))
        return values

    def _shaped(self, measures: list[Value], shapes: np.ndarray, lengths: np.ndarray) -> list[Value]:
        values = []
        for (kind, _), value, own in zip(self.features, measures, self.classes):
            shape = shapes[own]
            if kind == "distance":
                value = value.linear(-shape, shape * lengths[own] - np.log(shape)).apply(EXP)
            elif kind == "angle":
                value = (value * np.exp(-shape)).apply(ARCCOS) * np.exp(shape)
            values.append(value)
        return values
