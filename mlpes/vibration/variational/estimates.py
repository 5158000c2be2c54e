"""What the changes from rung to rung say about the error that is left."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import median_filter

# These were set so that the estimates cover the change to a much larger basis in `benchmarks/levels.py`.
_SLOWEST_RATIO = 0.6  # Changes that shrink more slowly are roughness, which goes nowhere.
_CAUTION = 1.5  # on the rest of the series, whose ratio tends to grow
_LEAST_SHARE = 0.2  # of the last change, however fast the series falls
_NEIGHBOURS, _OF_NEIGHBOURS = 9, 0.7  # One level may stand still by chance while those around it move.
_OF_MEDIAN = 0.6  # No level is trusted much more than the typical one.
_HIGHER_ORDERS = 0.25  # of the second-order gains; what perturbation theory misses of them

Energies = Sequence[np.ndarray]  # those of each block


def basis_errors(history: Sequence[Energies], neglected: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The errors of the zero point and the other term values, for some `levels` of the last rung.

    If the changes d fall by a ratio q from rung to rung, d q / (1 - q) is still to come. To that is added a
    share of the gains that the last rung `neglected`.
    """
    if len(history) < 2:
        return np.full(len(levels), np.inf)
    last, earlier = changes(history[-2], history[-1])[levels], None
    if len(history) > 2:
        earlier = changes(history[-3], aligned(history[-2], history[-1]))[levels].mean()
    factor = still_to_come(last.mean(), earlier)
    around = median_filter(last, size=min(_NEIGHBOURS, len(levels)), mode="mirror")
    errors = factor * np.maximum(last, _OF_NEIGHBOURS * around) + _HIGHER_ORDERS * neglected[levels]
    return np.maximum(errors, _OF_MEDIAN * np.median(errors))


def still_to_come(last: float, earlier: float | None) -> float:
    """The sum of all further changes, over the `last` one."""
    if earlier is None:
        return 1.0
    ratio = min(last / (earlier + 1e-12), _SLOWEST_RATIO)
    return max(_CAUTION * ratio / (1 - ratio), _LEAST_SHARE)


def changes(other: Energies, energies: Energies) -> np.ndarray:
    """How far the zero point and the other term values lie from those of the `other` rung."""
    moves = np.concatenate(energies) - np.concatenate(aligned(other, energies))
    moves[1:] -= moves[0]
    return np.abs(moves)


def aligned(other: Energies, energies: Energies) -> list[np.ndarray]:
    """The `other` values for as many levels in each block. One that it lacks counts as its highest."""
    highest = np.concatenate(other).max()
    return [np.append(old, np.full(len(new), highest))[: len(new)] for old, new in zip(other, energies)]
