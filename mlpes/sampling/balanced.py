"""Balanced sampling: points that cover both the rim of a grid and its crowded well, from structures alone."""

from collections.abc import Sequence

import numpy as np

from mlpes.descriptors.valence import Valence
from mlpes.geometry.exchanges import find_symmetry
from mlpes.krr.neighbours import neighbour_distances
from mlpes.runtime.errors import InputError
from mlpes.runtime.progress import progress
from mlpes.sampling.picking import Picker

_NEIGHBOUR = 10  # whose distance is the local spacing
_LANDMARKS = 3000  # points among which neighbours are sought, so that the cost is linear in the grid


def balanced(
    numbers: np.ndarray,
    xyz: np.ndarray,
    count: int,
    chosen: Sequence[int] | np.ndarray = (),
    permutations: np.ndarray | None = None,
) -> np.ndarray:
    """`count` more indices beside those already `chosen`. Any prefix of the list is a balanced sample too.

    Picks alternate between the point farthest from all chosen ones and their symmetry copies, and the point
    for which that distance is largest relative to the grid's own spacing there.
    """
    taken = np.unique(np.asarray(chosen, dtype=np.int64))
    if not 0 <= count <= len(xyz) - len(taken):
        raise InputError(f"cannot choose {count} more of {len(xyz)} points when {len(taken)} are taken")
    features, columns = _features(numbers, xyz, permutations)
    landmarks = features[np.random.default_rng(0).permutation(len(xyz))[:_LANDMARKS]]
    spacing = neighbour_distances(features, landmarks, columns, min(_NEIGHBOUR, len(landmarks)))
    spacing = np.maximum(spacing, 1e-3 * spacing.mean() or 1.0)
    picks = [] if len(taken) or not count else [int(spacing.argmin())]
    start = [*taken.tolist(), *picks]
    pickers = [
        Picker(features, permutations=columns, weights=weights, chosen=start)
        for weights in (1 / spacing, None)
    ]
    with progress("Sampling", count - len(picks)) as advance:
        while len(picks) < count:
            turn = (len(taken) + len(picks)) % 2
            picks.append(pickers[turn].pick())
            pickers[1 - turn].add(picks[-1])
            advance()
    return np.array(picks, dtype=np.int64)


def _features(
    numbers: np.ndarray, xyz: np.ndarray, permutations: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Valence features, each kind with the same variance in all, and how the permutations reorder them."""
    symmetry = find_symmetry(numbers, xyz, permutations=permutations)
    valence = Valence.of_bonds(symmetry.bonds, symmetry.permutations)
    lengths = valence.typical_lengths(xyz)
    features = valence.descriptor(valence.default_shapes(lengths), lengths).features(xyz)
    kinds = valence.class_kinds[valence.classes]
    counts = (kinds == kinds[:, None]).sum(1)
    features /= valence.spreads(features)[valence.classes] * np.sqrt(counts)
    return features, valence.columns
