"""A molecule as a rigid body: its free motions and rotational constants, and how two shapes are aligned."""

import numpy as np

TOLERANCE = 0.02  # Angstrom; typed and loosely optimised geometries have their symmetry to about this
_ROTATIONAL = 16.857629192  # h / (8 pi^2 c) in cm-1 dalton Angstrom^2 (CODATA 2018)


def is_linear(xyz: np.ndarray) -> bool:
    """Whether all atoms lie on one line."""
    centred = xyz - xyz.mean(axis=0)
    across = np.linalg.svd(centred)[2][1:]
    return bool(np.linalg.norm(centred @ across.T, axis=1).max() < TOLERANCE / 2)


def rotational_constants(xyz: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The constants h / (8 pi^2 c I) of a rigid rotor, from its principal moments of inertia I.

    Parameters
    ----------
    xyz : ndarray of shape (atoms, 3)
        In Angstrom.
    masses : ndarray of shape (atoms,)
        In dalton.

    Returns
    -------
    ndarray of shape (3,)
        A >= B >= C in cm-1. A linear molecule has an infinite A.
    """
    xyz, masses = np.asarray(xyz, float), np.asarray(masses, float)
    centred = xyz - masses @ xyz / masses.sum()
    second = (masses * centred.T) @ centred
    moments = np.linalg.eigvalsh(np.trace(second) * np.eye(3) - second)
    return np.array([np.inf if is_linear(xyz) else _ROTATIONAL / moments[0], *(_ROTATIONAL / moments[1:])])


def internal_basis(xyz: np.ndarray, masses: np.ndarray, linear: bool | None = None) -> np.ndarray:
    """Orthonormal mass-weighted displacements, (3 atoms, vibrations), free of translation and rotation."""
    centred = xyz - masses @ xyz / masses.sum()
    motions = [np.tile(axis, (len(xyz), 1)) for axis in np.eye(3)] + [
        np.cross(axis, centred) for axis in np.eye(3)
    ]
    weighted = (np.array(motions) * np.sqrt(masses)[:, None]).reshape(6, -1)
    rigid = 5 if (is_linear(xyz) if linear is None else linear) else 6
    return np.linalg.svd(weighted)[2][rigid:].T


def best_rotation(moved: np.ndarray, fixed: np.ndarray, handedness: int | np.ndarray = 1) -> np.ndarray:
    """Kabsch's (..., 3, 3) matrix of that determinant which brings `moved @ matrix` closest to `fixed`."""
    left, _, right = np.linalg.svd(np.swapaxes(moved, -1, -2) @ fixed)
    left[..., 2] *= (handedness * np.linalg.det(left @ right))[..., None]
    return left @ right
