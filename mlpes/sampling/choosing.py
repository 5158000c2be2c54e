"""`mlpes.sample`: which points of a grid to label."""

from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from mlpes.molecules.dataset import Dataset
from mlpes.runtime.errors import InputError
from mlpes.sampling import slices as slicing
from mlpes.sampling.splits import count_of, without

METHODS = ("balanced", "structure-based", "farthest-point", "random", "none")
_PLAIN_RE = SimpleNamespace(
    descriptor="RE", arrangement=None, invariant_kernel=False, permutations=None, sorted_sets=None
)


def sample(
    data: Dataset | np.ndarray,
    count: float,
    method: str = "balanced",
    *,
    chosen: Sequence[int] | np.ndarray = (),
    slices: int = 1,
    reference: np.ndarray | None = None,
    permutations: np.ndarray | None = None,
    manhattan: bool = False,
    seed: int = 0,
) -> np.ndarray:
    """Choose which points to label, from their structures alone.

    The structural methods add, one at a time, the point whose distance to its nearest chosen point is
    largest. "structure-based" starts at the reference (Dral, Owens, Yurchenko and Thiel, J. Chem. Phys. 146,
    244108 (2017)), and "farthest-point" at the most distant pair; both measure in the RE descriptor.
    "balanced" counts permuted copies as the same point, and measures every second pick against the local
    spacing, so that the crowded well gets points as well as the rim.

    Parameters
    ----------
    data : Dataset or ndarray of shape (n, D)
        Geometries, whose labels are never looked at, or descriptor vectors.
    count : int or float
        How many points to add, or below 1 that fraction of all.
    method : {"balanced", "structure-based", "farthest-point", "random", "none"}, default "balanced"
        "none" takes the points in their order.
    chosen : sequence of int
        Points that are chosen already, and that the new ones extend.
    slices : int, default 1
        First cut the data into so many shells round the reference, and sample each alike.
    reference : ndarray of shape (atoms, 3) or (D,), optional
        The geometry of RE in Angstrom (by default the first), or the vector at the centre of the slices (by
        default all ones).
    permutations : ndarray of shape (P, atoms), optional
        The symmetry for "balanced", which otherwise finds it.
    manhattan : bool, default False
        Whether "structure-based" and "farthest-point" measure in the 1-norm.
    seed : int, default 0
        For "random".

    Returns
    -------
    ndarray of int, of shape (count,)
        The new points' indices from 0, in the order of choice.

    Raises
    ------
    InputError
        For an unknown method, more points than are left, or "balanced" with vectors or slices.
    """
    if method not in METHODS:
        raise InputError(f"unknown sampling {method!r}; expected one of {', '.join(METHODS)}")
    taken = _checked(chosen, len(data))
    count = count_of(count, len(data))
    if count + len(taken) > len(data):
        raise InputError(f"cannot choose {count} points from {len(data) - len(taken)}")
    if method == "balanced":
        if not isinstance(data, Dataset) or slices > 1:
            raise InputError("balanced sampling needs geometries, and takes no slices")
        from mlpes.sampling.balanced import balanced

        return balanced(data.numbers, data.xyz, count, taken, permutations)
    rng = np.random.default_rng(seed) if method == "random" else None
    if slices == 1 and method in ("random", "none"):
        return _in_order(len(data), count, taken, rng)
    x, centre = _vectors(data, reference)
    if slices == 1:
        return from_vectors(x, count, method, taken, manhattan)
    members, _ = slicing.cut(x, centre, slices)
    held = [np.flatnonzero(np.isin(rows, taken)) for rows in members]
    wanted = slicing.quotas(count, [len(rows) - len(old) for rows, old in zip(members, held)])
    picks = [
        from_vectors(x[rows], n, method, old, manhattan, rng) for rows, n, old in zip(members, wanted, held)
    ]
    return slicing.merge(members, picks)[0]


def from_vectors(
    x: np.ndarray,
    count: int,
    method: str,
    chosen: Sequence[int] | np.ndarray = (),
    manhattan: bool = False,
    rng: np.random.Generator | None = None,
) -> np.ndarray:
    """`count` new rows of `x` by any method but balanced. Random sampling needs `rng`."""
    if method in ("random", "none"):
        return _in_order(len(x), count, np.asarray(chosen, int), rng if method == "random" else None)
    from mlpes.sampling.structural import farthest_point, structure_based

    return (structure_based if method == "structure-based" else farthest_point)(x, count, chosen, manhattan)


def _in_order(total: int, count: int, taken: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    return without(np.arange(total) if rng is None else rng.permutation(total), taken)[:count]


def _checked(chosen: Sequence[int] | np.ndarray, total: int) -> np.ndarray:
    taken = np.asarray(chosen)
    if not taken.size:
        return np.empty(0, int)
    if taken.ndim != 1 or taken.dtype.kind not in "iu" or taken.min() < 0 or taken.max() >= total:
        raise InputError(f"chosen must list indices from 0 to {total - 1}")
    return np.array(list(dict.fromkeys(taken.tolist())))


def _vectors(data: Dataset | np.ndarray, reference: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Descriptor vectors, and that of the equilibrium."""
    if not isinstance(data, Dataset):
        x = np.asarray(data, float)
        if x.ndim != 2:
            raise InputError(f"expected a data set or vectors of shape (n, D), not shape {x.shape}")
        return x, np.ones(x.shape[1]) if reference is None else np.asarray(reference, float)
    from mlpes.descriptors.classic import mlatom_vectors

    x = mlatom_vectors(data.numbers, data.xyz, _PLAIN_RE, data.xyz[0] if reference is None else reference)
    return x, np.ones(x.shape[1])
