"""Sizes of subsets, and folds for cross-validation."""

import numpy as np

from mlpes.runtime.errors import InputError

DEFAULT_SHARE = 0.8


def count_of(size: float, total: int) -> int:
    """`size` as a count: itself from 1 up, else that fraction of `total`, rounded half up."""
    if not 0 <= size < np.inf or (size >= 1 and size != int(size)):
        raise InputError(f"{size:g} is neither a whole number nor a fraction between 0 and 1")
    return int(size) if size >= 1 else int(round(size * total, 9) + 0.5)


def pair_sizes(first: float | None, second: float | None, total: int) -> tuple[int, int]:
    """Sizes of two disjoint subsets. One implies the other as the remainder; neither gives 80 and 20 %."""
    other = None if second is None else count_of(second, total)
    if first is None and other is not None:
        one = total - other
    else:
        one = count_of(DEFAULT_SHARE if first is None else first, total)
    if one > total or (other is not None and (one + other > total or other > total)):
        wanted = " + ".join(str(count) for count, size in ((one, first), (other, second)) if size is not None)
        raise InputError(f"{wanted} points are asked for, but there are only {total}")
    if one < 1:
        raise InputError(f"this leaves none of the {total} points to fit")
    return one, total - one if other is None else other


def folds(indices: np.ndarray, count: int) -> list[np.ndarray]:
    """Consecutive pieces of a list; the first len(indices) mod `count` have one entry more."""
    if not 2 <= count <= len(indices):
        raise InputError(f"cannot split {len(indices)} points into {count} folds")
    return np.array_split(indices, count)


def without(indices: np.ndarray, removed: np.ndarray) -> np.ndarray:
    """The entries of `indices` that are not in `removed`, in their order."""
    return indices[~np.isin(indices, removed, kind="table")]
