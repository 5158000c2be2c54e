"""Placing an atom by a bond length, an angle and a dihedral angle, as one row of a Z-matrix does."""

import numpy as np

COLLINEAR = 1e-8  # The sine of an angle that counts as 0 or 180 degrees; well above rounding errors.


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    """Vectors (..., 3) scaled to length 1. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.finfo(float).tiny)


def perpendicular_part(vectors: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """What is left of `vectors` (..., 3) without their components along the unit vector `axis`."""
    return vectors - np.sum(vectors * axis, axis=-1, keepdims=True) * axis


def is_along(vectors: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Whether each of `vectors` (..., 3) is zero or parallel to the unit vector `axis`."""
    return np.linalg.norm(perpendicular_part(unit_vectors(vectors), axis), axis=-1) < COLLINEAR


def polar_axes(pole: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Orthonormal axes (..., 3, 3) in which an azimuth is a dihedral angle with IUPAC's sign.

    The last axis points along `pole` (..., 3), and the first towards `side` as seen along it. Where `side`
    lies along `pole`, the Cartesian axis that is furthest from the pole takes its place.
    """
    axis = unit_vectors(pole)
    side = np.where(is_along(side, axis)[..., None], np.eye(3)[np.abs(axis).argmin(axis=-1)], side)
    first = unit_vectors(perpendicular_part(side, axis))
    return np.stack([first, np.cross(first, axis), axis], axis=-2)


def bond_vectors(
    axes: np.ndarray, lengths: np.ndarray, angles: np.ndarray, dihedrals: np.ndarray
) -> np.ndarray:
    """r (sin a cos d, sin a sin d, cos a) in the `polar_axes` (n, 3, 3), for (n,) values in radians."""
    local = [np.sin(angles) * np.cos(dihedrals), np.sin(angles) * np.sin(dihedrals), np.cos(angles)]
    return np.einsum("n,kn,nkx->nx", lengths, local, axes)
