"""How the training geometries were laid out, and so what a new geometry would lack.

A point left out of a product grid still has neighbours that share each of its coordinates, and a frame left
out of a trajectory lies between two others. Leave-one-out errors then flatter a model by orders of magnitude.
So whole planes of a grid, and whole stretches of a trajectory, are held out together.
"""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal

import numpy as np

from mlpes.descriptors.classic import pair_columns
from mlpes.geometry.internals import Internals
from mlpes.geometry.rigid import best_rotation
from mlpes.krr.matrices import distance_matrix
from mlpes.krr.neighbours import neighbour_distances
from mlpes.krr.repeats import distinct as first_copies
from mlpes.krr.validation import LARGEST_GROUP
from mlpes.molecules.bonds import pair_distances, spread_sample
from mlpes.molecules.elements import isotope_masses
from mlpes.surface.theory_level import Examples

_SAME = 4e-4  # Angstrom or radians; what coordinates with four decimals leave of an exact value
_APART = 10 * _SAME  # the least step of a grid
_FEWEST_SHARING = 4  # points with one value of a coordinate; fewer happen by chance or by symmetry
_MOST_VALUES = 40  # of one coordinate; a finer grid leaves no gap that its neighbours do not show
_MOST_GROUPS, _MOST_WORK = 60, 1.2  # each costs a solve; together, as much as so many of the whole set
_STRETCHES = 12  # into which a trajectory is cut
_FEWEST_FRAMES = 30
_SHORT_STEP = 0.5  # of the distance between two random frames, below which frames in a file follow each other
# Along a line the fourth neighbour is twice as far as the second. In d dimensions the ratio is 2^(1/d).
_IN_LINE = 1.7
_MOST_NODES = 2000
_PROBES = 400


@dataclass(frozen=True, eq=False)
class Design:
    """`groups` of training points that are held out together, as 0-based indices; they may overlap.

    A "grid" is any set in which many points share a coordinate, also cuts and scans. Without a plane it has
    gaps twice as wide as a new geometry meets, so its `probes` (n, atoms, 3) stand for new geometries.
    """

    kind: Literal["scattered", "grid", "trajectory"] = "scattered"
    groups: list[np.ndarray] = field(default_factory=list)
    probes: np.ndarray | None = None


def find_design(numbers: np.ndarray, xyz: np.ndarray, permutations: np.ndarray, bonds: np.ndarray) -> Design:
    """The design of geometries (n, atoms, 3), for a model that the `permutations` leave unchanged.

    Their order counts in one case: where each is close to the one before, it is taken for the order in time.
    That is data too, since successive frames can be correlated without lying along a visible line.
    """
    places = Examples(xyz, np.zeros(len(xyz))).canonical_order()
    xyz = xyz[places]
    distances = pair_distances(xyz)
    distinct = first_copies(distances, pair_columns(list(combinations(range(len(numbers)), 2)), permutations))
    if len(numbers) == 2 or len(distinct) < 3 * _FEWEST_SHARING:
        return Design()
    internals = Internals.of(numbers, bonds)
    values = np.hstack([internals.values(xyz), _principal_components(numbers, xyz)])
    shared = [_shared_values(column[distinct]) for column in values.T]
    if any(len(levels) > 1 for levels in shared):
        planes = [np.sort(places[plane]) for plane in _planes(values, shared, internals, permutations)]
        return Design("grid", planes, _probes(xyz[distinct], bonds))
    path = _path(distances, distinct, places)
    return Design() if path is None else Design("trajectory", np.array_split(places[path], _STRETCHES))


def _principal_components(numbers: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """These are the coordinates of a grid along normal modes, if its frames share one orientation."""
    moves = ((xyz - xyz.mean(axis=0)) * np.sqrt(isotope_masses(numbers))[:, None]).reshape(len(xyz), -1)
    return moves @ np.linalg.eigh(moves.T @ moves)[1][:, -min(moves.shape[1] - 5, 10) :]


def _shared_values(values: np.ndarray) -> np.ndarray:
    """The values that several points share, if a third of the points or more do so; else none."""
    ordered = np.sort(values[np.isfinite(values)])
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > _SAME)
    sizes = np.diff(starts, append=len(ordered))
    if not len(ordered):
        return ordered
    low, high = ordered[starts], ordered[starts + sizes - 1]
    # By chance a band of this width holds its share of the points about it, so it must hold most of those.
    around = np.searchsorted(ordered, high + _APART) - np.searchsorted(ordered, low - _APART)
    sharp = (sizes >= _FEWEST_SHARING) & (high - low < 2 * _SAME) & (sizes > 0.8 * around)
    if sizes[sharp].sum() < len(values) / 3 or sharp.sum() > _MOST_VALUES:
        return ordered[:0]
    # One value that some points share and others leave is the mark of cuts; their ends count as values too.
    ends = [end for end in ordered[[0, -1]] if np.abs(end - low[sharp]).min() > _APART]
    return np.sort([*(low + high)[sharp] / 2, *ends])


def _planes(
    values: np.ndarray, shared: list[np.ndarray], internals: Internals, permutations: np.ndarray
) -> list[np.ndarray]:
    """The points with each inner value of a coordinate or its symmetric images, and with two of them.

    The errors of all single planes of one coordinate follow from nearly one number, the highest difference of
    its few values, and tuning can make that vanish by chance. Slabs of two planes test the next as well.
    """
    places = {sites: place for place, one in enumerate(internals.tuples) for sites in (one, one[::-1])}
    planes: dict[bytes, tuple[np.ndarray, int, int]] = {}
    for column, levels in enumerate(shared):
        equivalent = {column}
        if column < len(internals.tuples) and max(sites := internals.tuples[column]) < permutations.shape[1]:
            equivalent = {places.get(tuple(order[list(sites)]), column) for order in permutations}
        for place, level in enumerate(levels):
            members = (np.abs(values[:, list(equivalent)] - level) < 2 * _SAME).any(axis=1)
            if _FEWEST_SHARING <= members.sum() <= LARGEST_GROUP * len(values):
                planes.setdefault(members.tobytes(), (members, column, place))
    # Other coordinates repeat along the lines of a grid, and lines lie within its planes.
    whole: list[np.ndarray] = []
    inner = {}
    for members, column, place in sorted(planes.values(), key=lambda plane: -plane[0].sum()):
        if not any(larger[members].all() for larger in whole):
            whole.append(members)
            if 0 < place < len(shared[column]) - 1 or len(shared[column]) < 3:
                inner[column, place] = members
    slabs = [
        members | inner[column, place + 1]
        for (column, place), members in inner.items()
        if (column, place + 1) in inner
    ]
    masks = [mask for mask in [*inner.values(), *slabs] if mask.mean() <= LARGEST_GROUP]
    work = sum(mask.mean() ** 3 for mask in masks)
    count = min(_MOST_GROUPS, int(len(masks) * _MOST_WORK / work) + 1) if masks else 0
    return [np.flatnonzero(masks[place]) for place in spread_sample(np.arange(len(masks)), count)]


def _probes(xyz: np.ndarray, bonds: np.ndarray) -> np.ndarray:
    """Geometries that lie from a point of the set part of the way towards two others.

    Lengths and directions of bonds are mixed apart, so that what a scan holds fixed stays so.
    """
    random = np.random.default_rng(0)
    children = _walk(1.0 - bonds)[1:]
    parents = {child: next(a for a in [0, *children] if bonds[a, child]) for child in children}
    chosen = xyz[random.integers(len(xyz), size=(3, _PROBES))]
    vectors = chosen[:, :, children] - chosen[:, :, list(parents.values())]
    lengths = np.linalg.norm(vectors, axis=3, keepdims=True)
    units = vectors / lengths
    units = units @ best_rotation(units, units[0])
    shares = random.uniform(0.1, 0.45, (3, _PROBES, 1, 1))
    shares[0] = 1 - shares[1] - shares[2]
    mixed = (shares * units).sum(axis=0)
    mixed *= (shares * lengths).sum(axis=0) / np.linalg.norm(mixed, axis=2, keepdims=True)
    probes = np.zeros(chosen.shape[1:])
    for bond, child in enumerate(children):
        probes[:, child] = probes[:, parents[child]] + mixed[:, bond]
    return probes


def _path(distances: np.ndarray, distinct: np.ndarray, places: np.ndarray) -> np.ndarray | None:
    """The points in the order of the path along which they lie, if any. They were given at `places`."""
    if len(distinct) < _FEWEST_FRAMES:
        return None
    x = np.log(distances)
    x = (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 0.02)
    steps = np.linalg.norm(np.diff(x[distinct[np.argsort(places[distinct])]], axis=0), axis=1)
    if np.median(steps) < _SHORT_STEP * np.sqrt(2 * x.var(axis=0).sum()):
        return np.argsort(places)
    some = spread_sample(distinct, _PROBES)
    second, fourth = (
        neighbour_distances(x[some], x[distinct], np.arange(x.shape[1])[None], k) for k in (3, 5)
    )
    if np.median(fourth / second) < _IN_LINE:
        return None
    nodes = x[spread_sample(distinct, _MOST_NODES)]
    ranks = np.argsort(_walk(distance_matrix("squared", nodes)))
    parts = np.array_split(x, 1 + len(x) // _MOST_NODES)
    nearest = np.concatenate([distance_matrix("squared", part, nodes).argmin(axis=1) for part in parts])
    return np.argsort(ranks[nearest], kind="stable")


def _walk(distances: np.ndarray) -> list[int]:
    """The order in which Prim's method joins points: each is the closest to those before it.

    `spanning_tree` has the same tree for stacks of small matrices, but not this order, which follows a path.
    """
    order, gaps = [0], distances[0].copy()
    free = np.arange(len(distances)) > 0
    while free.any():
        order.append(int(np.where(free, gaps, np.inf).argmin()))
        free[order[-1]], gaps = False, np.minimum(gaps, distances[order[-1]])
    return order
