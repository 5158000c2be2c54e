"""A descriptor: features of a geometry, their derivatives, and how atom permutations reorder them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpes.descriptors.formula import Formula


@dataclass(frozen=True, eq=False)
class Sorting:
    """Atoms in descending order of a score, within each of `sets`.

    An atom's score is own[i] + the sum over the other atoms j of couplings[i, j] / r**power. Moved atoms
    take their nuclear charge along, which the formula reads as further arguments after the coordinates.
    """

    sets: list[list[int]]
    own: np.ndarray
    couplings: np.ndarray
    power: float
    charges: np.ndarray

    def orders(self, xyz: np.ndarray) -> np.ndarray:
        """(n, atoms): geometry k sorted is xyz[k, orders[k]]."""
        atoms = xyz.shape[1]
        scores = np.tile(self.own, (len(xyz), 1))
        for i in range(atoms):
            others = np.arange(atoms) != i
            distances = np.linalg.norm(xyz[:, others] - xyz[:, [i]], axis=2)
            scores[:, i] += distances**-self.power @ self.couplings[i, others]
        orders = np.tile(np.arange(atoms), (len(xyz), 1))
        for members in map(np.sort, self.sets):
            orders[:, members] = members[np.argsort(-scores[:, members], axis=1, kind="stable")]
        return orders


@dataclass(frozen=True, eq=False)
class Descriptor:
    """`formula` maps coordinates, after any `sorting`, to features.

    The features of the geometry under atom permutation p are `features[columns[p]]`.
    """

    formula: Formula
    columns: np.ndarray
    sorting: Sorting | None = None

    def arguments(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The formula's arguments for each geometry and, if sorted, where each coordinate went."""
        flat = xyz.reshape(len(xyz), 3 * xyz.shape[1])
        if self.sorting is None:
            return flat, None
        orders = self.sorting.orders(xyz)
        sources = (3 * orders[:, :, None] + np.arange(3)).reshape(flat.shape)
        moved = np.hstack([np.take_along_axis(flat, sources, 1), self.sorting.charges[orders]])
        return moved, np.argsort(sources, axis=1)

    def features(self, xyz: np.ndarray) -> np.ndarray:
        """(n, atoms, 3) to (n, D)."""
        return self.formula.values(self.arguments(np.require(xyz, float, ("C", "W")))[0])

    def jacobians(self, xyz: np.ndarray) -> np.ndarray:
        """(n, 3 atoms, D)."""
        arguments, places = self.arguments(np.require(xyz, float, ("C", "W")))
        jacobians = self.formula.jacobians(arguments)
        return jacobians if places is None else np.take_along_axis(jacobians, places[:, :, None], 1)

    def pull_back(self, xyz: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """Turn gradients in the features (n, D) into Cartesian ones (n, atoms, 3)."""
        arguments, places = self.arguments(xyz)
        flat = self.formula.pull_back(arguments, gradients)
        return (flat if places is None else np.take_along_axis(flat, places, 1)).reshape(xyz.shape)

    def hessians(self, xyz: np.ndarray, gradients: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
        """Turn first and second derivatives in the features into Cartesian Hessians."""
        arguments, places = self.arguments(xyz)
        hessians = self.formula.hessians(arguments, gradients, curvatures)
        if places is None:
            return hessians
        return hessians[np.arange(len(xyz))[:, None, None], places[:, :, None], places[:, None]]

    def to_content(self) -> dict[str, Any]:
        sorting = None if self.sorting is None else vars(self.sorting)
        return {"formula": self.formula.to_content(), "columns": self.columns, "sorting": sorting}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Descriptor:
        sorting = None if content["sorting"] is None else Sorting(**content["sorting"])
        return cls(Formula(**content["formula"]), content["columns"], sorting)
