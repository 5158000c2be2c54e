"""The bonds and the group of like-atom permutations that a set of geometries shows.

Exchanging like atoms never changes an energy, so any such group is exact. What is found here is the part
that is worth its cost: the exchanges that turn bond graphs in the data into themselves or into each other.
"""

from dataclasses import dataclass

import numpy as np

from mlpes.molecules.bonds import find_bonds, spread_sample
from mlpes.molecules.elements import atom_names
from mlpes.molecules.graphs import closeness, distinct_graphs, inversions, isomorphisms, misfits
from mlpes.molecules.permutations import close_group, orbits

_FRAMES = 2000
_MOST_GRAPHS = 10
_RARE_GRAPH = 0.002
_RARE_BOND = 0.05
_PROBES = 6
_SAMPLES = 200
_ALIKE = 0.002  # the squared distance within which two geometries count as the same shape


@dataclass(frozen=True, eq=False)
class Symmetry:
    """`bonds` (atoms, atoms) connect all atoms and are closed under the group `permutations` (P, atoms).

    `bond_shares` is the share of geometries with each bond, averaged over the group.
    """

    bonds: np.ndarray
    permutations: np.ndarray
    bond_shares: np.ndarray
    summary: str


def find_symmetry(
    numbers: np.ndarray,
    xyz: np.ndarray,
    limit: int = 120,
    affordable: int = 24,
    permutations: np.ndarray | None = None,
) -> Symmetry:
    """Find the bonds and, unless `permutations` are given, the group, from (n, atoms, 3) geometries alone.

    A group of up to `affordable` permutations is kept whole. Of a larger one, those are kept that respect
    the handedness of the data: up to `limit` that map the data onto itself, the closest first, and up to
    twice `affordable` with those that only lead to conformers it lacks.
    """
    numbers = np.asarray(numbers)
    xyz = np.reshape(xyz, (-1, len(numbers), 3))
    xyz = spread_sample(xyz, max(50, min(_FRAMES, 2_000_000 // len(numbers) ** 2)))
    graphs = find_bonds(numbers, xyz, connect=True)
    kinds = distinct_graphs(graphs)[:_MOST_GRAPHS]
    kinds = kinds[:1] + [frames for frames in kinds[1:] if len(frames) >= _RARE_GRAPH * len(xyz)]
    remark = " (as given)"
    if permutations is None:
        permutations, remark = _find_group(numbers, xyz, graphs, kinds, limit, min(affordable, limit))
    shares = _images(graphs.mean(axis=0), permutations)
    bonds = _images(graphs[kinds[0][0]], permutations).any(axis=0) | (shares.max(axis=0) >= _RARE_BOND)
    return Symmetry(bonds, permutations, shares.mean(axis=0), _summary(numbers, bonds, permutations) + remark)


def _images(matrix: np.ndarray, permutations: np.ndarray) -> np.ndarray:
    return matrix[permutations[:, :, None], permutations[:, None, :]]


def _find_group(
    numbers: np.ndarray,
    xyz: np.ndarray,
    graphs: np.ndarray,
    kinds: list[np.ndarray],
    limit: int,
    affordable: int,
) -> tuple[np.ndarray, str]:
    shapes = [xyz[spread_sample(frames, _SAMPLES)] for frames in kinds]
    near, bonds = [closeness(numbers, shape) for shape in shapes], [graphs[frames[0]] for frames in kinds]
    exchanges = []
    for one in range(len(kinds)):
        # Maps onto the first graph of the same shape generate those onto all the others.
        for other in range(one + 1):
            orders = isomorphisms(numbers, bonds[one], bonds[other], near[one][0], near[other])
            if len(orders):
                exchanges.append((orders, one, other))
                break
    everything = np.concatenate([orders for orders, _, _ in exchanges])
    if (whole := close_group(everything, affordable)) is not None:
        return whole, ""
    candidates, distances = [], []
    for orders, one, other in exchanges:
        candidates.append(orders[inversions(orders, shapes[one], shapes[other], bonds[other]) == 0])
        distances.append(_distances(candidates[-1], near[one], near[other]))
    distance = np.concatenate(distances)
    ranked = np.concatenate(candidates)[np.argsort(distance, kind="stable")]
    group = _grow(np.arange(len(numbers))[None], ranked[: np.count_nonzero(distance <= 1)], limit)
    group = _grow(group, ranked, min(2 * affordable, limit))
    if close_group(everything, len(group)) is not None:
        return group, ""
    if close_group(ranked, len(group)) is not None:
        return group, " (those of a larger group that keep the handedness of the data)"
    return group, " (the most useful of a larger group, which would be too slow)"


def _distances(orders: np.ndarray, moved: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """How far each order takes geometries from the samples; up to 1 is as near as these are to each other."""
    identity = np.arange(orders.shape[1])[None]
    probes = range(0, len(samples), -(-len(samples) // _PROBES)) if len(samples) > 1 else ()
    gaps = [misfits(identity, samples[probe], np.delete(samples, probe, axis=0))[0] for probe in probes]
    reach = max(1.5 * float(np.mean(gaps or [0.0])), _ALIKE)
    return (
        np.mean([misfits(orders, probe, samples) for probe in spread_sample(moved, _PROBES)], axis=0) / reach
    )


def _grow(group: np.ndarray, candidates: np.ndarray, limit: int) -> np.ndarray:
    """Add each candidate in turn that keeps the group within the limit."""
    settled = set(map(bytes, group))
    for candidate in candidates:
        if 2 * len(group) > limit:  # A larger group is at least twice the size.
            break
        if bytes(candidate) not in settled:
            larger = close_group([*group, candidate], limit)
            group = group if larger is None else larger
            settled.update(map(bytes, candidate[group]))
    return group


def _summary(numbers: np.ndarray, bonds: np.ndarray, permutations: np.ndarray) -> str:
    names = atom_names(numbers)
    listed = " ".join(f"{names[one]}-{names[other]}" for one, other in np.argwhere(np.triu(bonds)))
    if len(permutations) == 1:
        return f"bonds {listed or 'none'}; no exchangeable atoms"
    sets = ", ".join(" ".join(names[atom] for atom in atoms) for atoms in orbits(permutations))
    return f"bonds {listed}; {len(permutations)} permutations of {sets}"
