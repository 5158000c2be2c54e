"""Scoring an estimator on points that it was not fitted to."""

from collections.abc import Sequence

import numpy as np

from mlpes.krr.layer import KernelRidge, fit_layer
from mlpes.krr.matrices import distance_matrix
from mlpes.krr.points import Points
from mlpes.runtime.errors import InputError

Splits = Sequence[tuple[np.ndarray, np.ndarray]]
LARGEST_GROUP = 0.66  # share of the points that may be held out at once; the rest must still teach something


def shuffled(keys: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """Indices that put rows in a random order which depends on their `keys` (each (n,)), not their places."""
    order = np.argsort(keys[0])
    if not np.diff(keys[0][order]).all():  # Sorting by all keys takes far longer, and only ties need it.
        order = np.lexsort(keys[::-1])
    return np.random.default_rng(seed).permutation(order)


def shuffled_points(points: Points, seed: int) -> np.ndarray:
    """As `shuffled`, by the features and then the values."""
    return shuffled([*points.x.T, points.y], seed)


def random_folds(points: Points, folds: int, seed: int) -> Splits:
    """(fitted, held out) indices for each fold, of the same points in whatever order they come."""
    if not 2 <= folds <= len(points):
        raise InputError(f"{len(points)} points make from 2 to {len(points)} folds, not {folds}")
    order = shuffled_points(points, seed)
    return [(order[~np.isin(order, held)], held) for held in np.array_split(order, folds)]


def groups_among(groups: Sequence[np.ndarray], rows: np.ndarray) -> list[np.ndarray]:
    """Groups of points to hold out, as places in the subset `rows`."""
    places = [np.flatnonzero(np.isin(rows, group)) for group in groups]
    return [group for group in places if 0 < len(group) <= LARGEST_GROUP * len(rows)]


def in_farthest_point_order(x: np.ndarray) -> bool:
    """Whether points lie ever closer to their predecessors, without following the last as in a scan."""
    if len(x) < 500:
        return False
    distances = distance_matrix("squared", x)
    distances[np.triu_indices(len(x))] = np.inf
    later = np.arange(100, len(x))
    follows = distances[later].argmin(1) == later - 1
    ranks = distances[later].min(1).argsort(kind="stable").argsort()
    return bool(np.corrcoef(ranks, later)[0, 1] < -0.7 and follows.mean() < 0.2)


def held_out_errors(
    estimator: KernelRidge, points: Points, splits: Splits | None
) -> tuple[np.ndarray, np.ndarray]:
    """The pooled errors of values and of slopes; leave-one-out where `splits` is None."""
    if splits is None:
        left_out = fit_layer(estimator, points).leave_one_out()
        return left_out.errors, left_out.slope_errors.ravel()
    left = [fit_layer(estimator, points[fitted]).layer.left_of(points[held]) for fitted, held in splits]
    return -np.concatenate([part.y for part in left]), -np.concatenate(
        [part.known_slopes.ravel() for part in left]
    )


def error_size(errors: np.ndarray, loss: str = "rmse") -> float:
    return float(np.abs(errors).mean() if loss == "mae" else np.sqrt(np.mean(errors**2)))
