"""Bag of Bonds: the entries of the Coulomb matrix, sorted within each pair of elements."""

from itertools import combinations_with_replacement

import numpy as np

from mlpes.cost.molecules import Molecules
from mlpes.runtime.memory import require_memory


def largest_counts(*groups: Molecules) -> dict[int, int]:
    """For each element, the most atoms of it in any one molecule."""
    counts: dict[int, int] = {}
    for molecules in groups:
        for z in molecules.elements.tolist():
            counts[z] = max(counts.get(z, 0), int(molecules.total(molecules.numbers == z).max()))
    return dict(sorted(counts.items()))


def bag_of_bonds(molecules: Molecules, counts: dict[int, int]) -> np.ndarray:
    """One row a molecule, with room for `counts[z]` atoms of each element z and padded with zeros.

    In the order of `counts`, an element's Z^2.4 / 2 come first, then its bags of Z Z' / r, descending, with
    itself and each later element.
    """
    places = np.zeros(max(counts) + 1, int)
    places[list(counts)] = range(len(counts))
    room = list(counts.values())
    diagonal, bag_start, width = np.zeros(len(room), int), np.zeros((len(room),) * 2, int), 0
    for a, b in combinations_with_replacement(range(len(room)), 2):
        if a == b:
            diagonal[a], width = width, width + room[a]
        bag_start[a, b] = bag_start[b, a] = width
        width += room[a] * (room[a] - 1) // 2 if a == b else room[a] * room[b]
    require_memory(24.0 * len(molecules) * width, "Bag of Bonds for these molecules", "use the default model")

    bags = np.zeros((len(molecules), width))
    for batch, atoms in molecules.batches(1e6, 2):
        numbers, xyz = molecules.numbers[atoms], molecules.xyz[atoms]
        i, j = np.triu_indices(atoms.shape[1], 1)
        kinds = places[numbers]
        pairs = numbers[:, i] * numbers[:, j] / np.linalg.norm(xyz[:, i] - xyz[:, j], axis=2)
        values = np.hstack([0.5 * numbers**2.4, pairs])
        starts = np.hstack([diagonal[kinds], bag_start[kinds[:, i], kinds[:, j]]])
        order = np.lexsort((-values, starts))
        values, starts = np.take_along_axis(values, order, 1), np.take_along_axis(starts, order, 1)
        position = np.arange(starts.shape[1])
        opened = np.maximum.accumulate(np.where(np.diff(starts, prepend=-1) > 0, position, 0), axis=1)
        bags[batch[:, None], starts + position - opened] = values
    return bags
