"""Slicing a grid by distance from the equilibrium, so that each shell gets its share of the points."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mlpes.runtime.errors import InputError


def shares(total: int, slices: int) -> list[int]:
    """Equal shares of `total`, the last taking the remainder."""
    return [total // slices] * (slices - 1) + [total // slices + total % slices]


def cut(x: np.ndarray, centre: np.ndarray, slices: int) -> tuple[list[np.ndarray], np.ndarray]:
    """The rows of each slice, nearest `centre` first, and every row's Euclidean distance from it."""
    if not 1 <= slices <= len(x):
        raise InputError(f"cannot cut {len(x)} points into {slices} slices")
    distances = np.linalg.norm(x - centre, axis=1)
    return np.split(np.argsort(distances, kind="stable"), np.cumsum(shares(len(x), slices))[:-1]), distances


def quotas(count: int, sizes: Sequence[int]) -> list[int]:
    """Each slice's share of `count` points. What one cannot hold goes inwards, and failing that outwards."""
    if count > sum(sizes):
        raise InputError(f"cannot choose {count} points from {sum(sizes)}")
    wanted = shares(count, len(sizes))
    for full, neighbour in pairwise([*range(len(sizes) - 1, 0, -1), *range(len(sizes))]):
        excess = max(0, wanted[full] - sizes[full])
        wanted[full] -= excess
        wanted[neighbour] += excess
    return wanted


def in_rotation(lists: Sequence[np.ndarray]) -> np.ndarray:
    """One entry from each list in turn, skipping those that are exhausted."""
    turns = np.concatenate([np.arange(len(entries)) for entries in lists])
    return np.concatenate(lists)[np.argsort(turns, kind="stable")]


def merge(members: Sequence[np.ndarray], picks: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The chosen and the other rows, each in rotation. `picks` count within each slice's `members`."""
    chosen = in_rotation([rows[picked] for rows, picked in zip(members, picks)])
    return chosen, in_rotation([np.delete(rows, picked) for rows, picked in zip(members, picks)])
