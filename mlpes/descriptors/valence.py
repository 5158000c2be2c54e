"""The valence descriptor: Morse variables, bond angles, torsions and out-of-plane bends.

Every feature is a smooth function of the distances, also where atoms lie on a line or in a plane.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, compress

import numpy as np

from mlpes.descriptors.cartesian import CartesianWriter
from mlpes.descriptors.descriptor import Descriptor
from mlpes.descriptors.formula import Value
from mlpes.descriptors.operations import ARCCOS, EXP
from mlpes.geometry.internals import ValenceCoordinate, canonical, measure, valence_coordinates

_LEAST_SPREAD = 0.02  # Angstrom or radian: less than any zero-point motion
MORSE_EXPONENT = 2.0  # 1/Angstrom; those of covalent bonds lie between about 1.7 and 2.5
_LONGEST_BOND = 1.8  # Angstrom, as C-Cl; longer distances are mostly between atoms that are not bonded
_ANGLE_ROUNDING = 0.05  # leaves an angle nearly as it is until about 160 degrees


@dataclass(frozen=True, eq=False)
class Valence:
    """`features` in classes of those that the `permutations` exchange."""

    features: list[ValenceCoordinate]
    permutations: np.ndarray

    @classmethod
    def of_bonds(cls, bonds: np.ndarray, permutations: np.ndarray) -> Valence:
        """All the `valence_coordinates` of an (atoms, atoms) matrix of bonds."""
        return cls(valence_coordinates(bonds), permutations)

    def only(self, kept: np.ndarray) -> Valence:
        """With the classes that the mask `kept` selects."""
        return Valence(list(compress(self.features, kept[self.classes])), self.permutations)

    @cached_property
    def columns(self) -> np.ndarray:
        places = {feature: place for place, feature in enumerate(self.features)}
        return np.array(
            [
                [
                    places[canonical(kind, tuple(order[atom] for atom in atoms))]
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
            np.median(measure(xyz, [atoms])) if kind == "distance" else 1.0 for kind, atoms in self.features
        ]
        return self.class_means(np.array(lengths))

    def spreads(self, features: np.ndarray) -> np.ndarray:
        """The standard deviation of each class; one that never varies is taken to vary a little."""
        squares = np.einsum("ij,ij->j", features, features) / len(features)  # without copying a large grid
        variances = self.class_means(squares) - self.class_means(features.mean(0)) ** 2
        return np.sqrt(np.maximum(variances, _LEAST_SPREAD**2))

    def default_shapes(self, lengths: np.ndarray) -> np.ndarray:
        """Morse exponents near those of real bonds, softer for longer distances, and nearly true angles."""
        exponents = MORSE_EXPONENT / np.maximum(lengths / _LONGEST_BOND, 1) ** 2
        return np.where(self.class_kinds == "distance", exponents, _ANGLE_ROUNDING)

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
