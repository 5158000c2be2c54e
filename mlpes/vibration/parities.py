"""The part of a molecule's symmetry that splits its Hamiltonian into blocks.

Operations that commute and undo themselves (D2h and its subgroups) only exchange bonds and change the signs
of bends. A function is even or odd under each generator, so its block is a number with one bit for each, and
the block of a product is the exclusive or of its factors' blocks. Partners of a degenerate level fall into
different blocks.
"""

from dataclasses import dataclass

import numpy as np

from mlpes.geometry.curvilinear import Coordinates
from mlpes.geometry.point_groups import PointGroup

_EQUAL = 1e-3  # between elements of the operations' matrices, which are of size 1


@dataclass(frozen=True, eq=False)
class Parities:
    """Generator g turns coordinate c into `signs[g, c]` times coordinate `images[g, c]`."""

    images: np.ndarray
    signs: np.ndarray

    @classmethod
    def of(cls, actions: list[np.ndarray], coordinates: int) -> Parities:
        """From the generators' matrices, each of which has one element of 1 or -1 in a row."""
        stack = np.reshape(actions, (len(actions), coordinates, coordinates))
        return cls(np.abs(stack).argmax(axis=2), np.rint(stack.sum(axis=2)).astype(int))

    @property
    def blocks(self) -> int:
        return 2 ** len(self.images)

    def part(self, start: int, stop: int) -> Parities:
        """The action on a range of coordinates that it does not leave."""
        return Parities(self.images[:, start:stop] - start, self.signs[:, start:stop])

    def block_of(self, powers: np.ndarray) -> np.ndarray:
        """The block of each product (rows, coordinates) of powers of bends, or of their quanta."""
        return (powers @ (self.signs < 0).T % 2) @ 2 ** np.arange(len(self.signs))

    def operations(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The images and signs of every product of generators."""
        found = [(np.arange(self.images.shape[1]), np.ones(self.images.shape[1], int))]
        for images, signs in zip(self.images, self.signs):
            found += [(before[images], signs * sign[images]) for before, sign in found]
        return found


def commuting_involutions(group: PointGroup, coordinates: Coordinates) -> list[tuple[np.ndarray, np.ndarray]]:
    """Generators, as orders and matrices, of a largest such subgroup that the coordinates can follow."""
    identity = np.eye(len(coordinates.origin))
    candidates = []
    for operation in zip(group.orders, group.matrices):
        action = coordinates.action(*operation)
        if action is not None and _same(action @ action, identity):
            candidates.append((operation, action))
    # Operations that move many bonds come first: they leave the fewest distinct terms to compute.
    candidates.sort(key=lambda candidate: candidate[1].diagonal()[: len(coordinates.bonds)].sum())
    best: list[tuple[np.ndarray, np.ndarray]] = []
    for first in range(len(candidates)):
        generators, members = [], [identity]
        for operation, action in candidates[first:] + candidates[:first]:
            if all(_same(action @ one, one @ action) and not _same(action, one) for one in members):
                generators.append(operation)
                members += [one @ action for one in members]
        best = max(best, generators, key=len)
    return best


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    return bool(np.abs(one - other).max() < _EQUAL)
