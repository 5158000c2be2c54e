"""Putting atoms into the order of a model, or of a file's first geometry."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from mlpes.molecules.bonds import find_bonds, spread_sample
from mlpes.molecules.elements import SYMBOLS, formula
from mlpes.molecules.graphs import closeness, distinct_graphs, inversions, isomorphisms, misfits
from mlpes.runtime.errors import InputError

_SAMPLES = 300
_MOST_GRAPHS = 8
_CLEARLY_CLOSER = 9.0  # in squared distance


class _Template:
    """Geometries in the wanted order of atoms, the typical one first, and the orders that do not matter."""

    def __init__(self, numbers: np.ndarray, xyz: np.ndarray, permutations: np.ndarray | None):
        xyz = np.reshape(xyz, (-1, len(numbers), 3))
        self.numbers, self.xyz = numbers, np.concatenate([xyz[:1], spread_sample(xyz[1:], _SAMPLES)])
        self.group = np.arange(len(numbers))[None] if permutations is None else permutations
        self.bonds = find_bonds(numbers, self.xyz[0], connect=True)

    def like_atoms_are_alike(self) -> bool:
        """Whether every order of like atoms gives the same bonds, as in CH3Cl but not in ethanol."""
        same = self.numbers[:, None] == self.numbers
        pairs = same @ (1 - np.eye(len(same), dtype=int)) @ same
        return bool((same @ self.bonds.astype(int) @ same == pairs)[self.bonds].all())

    @cached_property
    def isomers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The most common bond graphs, and that of the first geometry, each with its geometries."""
        bonds = find_bonds(self.numbers, self.xyz, connect=True)
        kinds = [
            frames
            for rank, frames in enumerate(distinct_graphs(bonds))
            if rank < _MOST_GRAPHS or frames[0] == 0
        ]
        return [(bonds[frames[0]], self.xyz[frames]) for frames in kinds]

    @cached_property
    def samples(self) -> np.ndarray:
        return closeness(self.numbers, self.xyz)

    def ranked_orders(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The orders that give a geometry known bonds, least moved first, and their misfits to the data."""
        bonds, near = find_bonds(self.numbers, xyz, connect=True), closeness(self.numbers, xyz)
        found = []
        for graph, shapes in self.isomers:
            orders = isomorphisms(self.numbers, bonds, graph, near, self.samples)
            if len(orders) > len(self.group) > 1:  # The model knows only one handedness.
                inverted = inversions(orders, xyz[None], shapes, graph)
                orders = orders[inverted == inverted.min()]
            found.append(orders)
        orders = np.concatenate(found)
        orders = orders[np.argsort((orders != np.arange(len(xyz))).sum(axis=1), kind="stable")]
        # Orders that differ by one of the model's permutations are one choice, as good as its best member.
        names = [min(map(bytes, order[self.group].astype(np.uint16))) for order in orders]
        best: dict[bytes, float] = {}
        for name, misfit in zip(names, misfits(orders, near, self.samples)):
            best[name] = min(best.get(name, np.inf), misfit)
        return orders[[names.index(name) for name in best]], np.array(list(best.values()))


def _is_complete(numbers: np.ndarray, permutations: np.ndarray | None) -> bool:
    """Whether no order of like atoms differs from another."""
    orders = math.prod(math.factorial(count) for count in Counter(numbers.tolist()).values())
    return orders == 1 or (permutations is not None and len(permutations) >= orders)


def order_by_element(found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The order that sorts elements as wanted and keeps like atoms in sequence."""
    return np.argsort(found, axis=-1, kind="stable")[..., np.argsort(np.argsort(wanted, kind="stable"))]


def match_atoms(
    numbers: np.ndarray,
    xyz: np.ndarray,
    model_numbers: np.ndarray,
    model_xyz: np.ndarray,
    permutations: np.ndarray | None = None,
) -> np.ndarray:
    """The order that makes `xyz[order]` a geometry for the model; raises where that is in doubt.

    `model_xyz` is one geometry, or a stack with the most typical first. Like atoms are told apart by their
    bonds, then by their geometry. Atoms that are already where the model has them stay there.
    """
    numbers, model_numbers = np.asarray(numbers), np.asarray(model_numbers)
    if sorted(numbers) != sorted(model_numbers):
        raise InputError(f"the atoms are {formula(numbers)}, but the model is for {formula(model_numbers)}")
    order = order_by_element(numbers, model_numbers)
    if _is_complete(model_numbers, permutations):
        return order
    like = (model_numbers[:, None] == model_numbers).sum(axis=1) > 1
    in_place = (order == np.arange(len(order)))[like].all()
    template = _Template(model_numbers, model_xyz, permutations)
    orders, misfit = template.ranked_orders(xyz[order])
    if in_place:
        return order[orders[_choose(orders, misfit, template)]] if len(orders) else order
    if len(orders) == 1 or (len(orders) and _CLEARLY_CLOSER * misfit.min() < np.sort(misfit)[1] - 1e-6):
        return order[orders[misfit.argmin()]]
    cause = (
        "its energy depends on the order of atoms that look alike" if len(orders) else "their bonds differ"
    )
    raise InputError(_doubt(model_numbers, cause))


def _choose(orders: np.ndarray, misfit: np.ndarray, template: _Template) -> int:
    """The order that moves least, unless another is clearly closer to the data.

    A model without permutations takes the user's order at its word wherever that gives known bonds.
    """
    unmoved = (orders[0] == np.arange(orders.shape[1])).all()
    if unmoved and (len(template.group) == 1 or misfit[0] <= _CLEARLY_CLOSER * misfit.min() + 1e-6):
        return 0
    return int(misfit.argmin())


def _doubt(numbers: np.ndarray, cause: str) -> str:
    order = " ".join(SYMBOLS[z] for z in numbers)
    return f"the atoms cannot be matched to the model's without doubt, since {cause}; give them as {order}"


def match_frames(
    found: np.ndarray,
    xyz: np.ndarray,
    numbers: np.ndarray,
    model_xyz: np.ndarray | None = None,
    permutations: np.ndarray | None = None,
    error: Callable[[str, int], InputError] | None = None,
) -> np.ndarray | None:
    """(n, atoms) orders for frames with the elements `found`, or None if no atom needs to move.

    Without `model_xyz` the frames that list their elements as `numbers` does set the order. Frames with the
    same elements and bonds get the same order. Like atoms that bonds do not tell apart stay in sequence.
    """
    moved = (found != numbers).any(axis=1)
    if not moved.any() and (model_xyz is None or _is_complete(numbers, permutations)):
        return None
    template = _Template(numbers, xyz[~moved] if model_xyz is None else model_xyz, permutations)
    settled = _is_complete(numbers, permutations) or (
        len(template.group) == 1 and template.like_atoms_are_alike()
    )
    if settled and not moved.any():
        return None
    orders = order_by_element(found, numbers)
    if not settled:
        if model_xyz is None and moved.mean() > 0.5:  # Shuffled throughout: only the first frame is a guide.
            template = _Template(numbers, xyz[0], None)
        unmatched = np.zeros(len(xyz), bool)
        for frames in _frames_by_bonds(numbers, xyz, orders):
            choices, misfit = template.ranked_orders(xyz[frames[0], orders[frames[0]]])
            unmatched[frames] = len(choices) == 0
            if len(choices):
                orders[frames] = orders[frames][:, choices[_choose(choices, misfit, template)]]
        for frame in _follow_majority(found, orders, unmatched):
            if error is not None and moved[frame] and not template.like_atoms_are_alike():
                raise error(_doubt(numbers, "their bonds differ"), frame)
    return None if (orders == np.arange(len(numbers))).all() else orders


def _frames_by_bonds(numbers: np.ndarray, xyz: np.ndarray, orders: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, 2_000_000 // len(numbers) ** 2)
    for start in range(0, len(xyz), step):
        part = np.take_along_axis(xyz[start : start + step], orders[start : start + step, :, None], axis=1)
        yield from (start + frames for frames in distinct_graphs(find_bonds(numbers, part, connect=True)))


def _follow_majority(found: np.ndarray, orders: np.ndarray, unmatched: np.ndarray) -> Iterator[int]:
    """Give frames with unknown bonds the order of most frames with their elements; yield those left over."""
    for elements in np.unique(found[unmatched], axis=0) if unmatched.any() else ():
        alike = (found == elements).all(axis=1)
        votes = Counter(map(tuple, spread_sample(orders[alike & ~unmatched], 100).tolist()))
        if votes and votes.most_common(1)[0][1] > 0.8 * votes.total():
            orders[alike & unmatched] = votes.most_common(1)[0][0]
        else:
            yield int((alike & unmatched).argmax())
