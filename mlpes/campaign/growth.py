"""Choosing the geometries whose energies would most reduce a surface's error where it matters."""

from typing import NamedTuple

import numpy as np

from mlpes.surface.model import Surface

_JITTER = 1e-9  # Of the typical variance. A candidate with less is known already, and would divide by noise.
_ROUNDING_MARGIN = 3  # Times the most negative variance: rounding errors above zero may be larger than it.


class Targets(NamedTuple):
    """Geometries (n, atoms, 3) at which the surface should be right, with weights that add up to 1."""

    xyz: np.ndarray
    weights: np.ndarray


class Offer(NamedTuple):
    """Rows of the candidates in order of merit, and the RMS uncertainty at the targets as it is now."""

    rows: list[int]
    uncertainty: float


def best_additions(
    surface: Surface, level: int, candidates: np.ndarray, targets: Targets, count: int
) -> Offer:
    """The `count` candidates for one level of theory (0 is the cheapest) that most help at the targets."""
    covariances = surface.covariances(np.concatenate([candidates, targets.xyz]), level)
    size = len(candidates)
    variance = max(float(targets.weights @ covariances.diagonal()[size:]), 0.0)
    linked = np.sqrt(targets.weights)[:, None] * covariances[size:, :size]
    return Offer(most_informative(covariances[:size, :size], linked, count), variance**0.5)


def most_informative(among: np.ndarray, linked: np.ndarray, count: int) -> list[int]:
    """Greedily, the candidates that most reduce the sum of the targets' variances.

    `among` are the covariances of the candidates, and `linked` (targets, candidates) those with the targets.
    Knowing candidate j lowers the variance of target i by C_ij^2 / C_jj. The covariances follow each pick as
    in a pivoted Cholesky factorisation, so neighbours and symmetric images of a pick are not taken as well.
    """
    from scipy.linalg.blas import dger

    variances, linked = among.diagonal().copy(), np.array(linked, float, order="F")
    # Variances are small differences of large numbers, and any below zero show the size of their rounding.
    floor = max(
        _JITTER * np.median(np.abs(variances)), -_ROUNDING_MARGIN * variances.min(), np.finfo(float).tiny
    )
    factor, free = np.zeros((min(count, len(among)), len(among))), np.ones(len(among), bool)
    chosen = []
    for step in range(len(factor)):
        gains = np.where(variances > floor, np.einsum("ij,ij->j", linked, linked), 0) / (
            np.abs(variances) + floor
        )
        best = int(np.where(free, gains, -1).argmax())
        free[best] = False
        chosen.append(best)
        if gains[best] > 0:
            deviation = np.sqrt(variances[best] + floor)
            factor[step] = (among[best] - factor[:step, best] @ factor[:step]) / deviation
            # In place: forming the outer product would take longer than all else here.
            linked = dger(-1.0, linked[:, best] / deviation, factor[step], a=linked, overwrite_a=True)
            variances -= factor[step] ** 2
            floor = max(floor, -_ROUNDING_MARGIN * variances.min())
    return chosen
