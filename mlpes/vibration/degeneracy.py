"""Which levels are degenerate by symmetry, as opposed to merely close."""

import numpy as np

from mlpes.vibration.wavefunctions import Wavefunctions

_FLOOR = 0.03


def degeneracies(functions: Wavefunctions) -> np.ndarray:
    """The dimension of each level's symmetry species; all 1 if the potential itself lacks the symmetry.

    Over a group, the mean square of <psi|operation|psi> is one over that dimension.
    """
    molecule, single = functions.molecule, np.ones(functions.count, int)
    if molecule.coordinates.linear or all(mode.degeneracy == 1 for mode in molecule.modes):
        return single
    points, amplitudes = functions.sample(1500, floor=_FLOOR)
    values, xyz = functions.values(points, _FLOOR), molecule.coordinates.geometries(points)
    copies = molecule.well.energies(np.array([xyz[:30, order] @ turn for order, turn in molecule.operations]))
    if np.median(copies.std(axis=0)) > 5 * molecule.noise + 0.01:
        return single
    weights = (np.linalg.norm(amplitudes, axis=1) / np.linalg.norm(values, axis=1).clip(1e-30))[:, None]
    values *= weights
    squares = []
    for order, turn in molecule.operations:
        images = weights * functions.values(molecule.coordinates.locate(xyz[:, order] @ turn), _FLOOR)
        squares.append((values * images).sum(axis=0) ** 2 / (values**2).sum(axis=0) / (images**2).sum(axis=0))
    return np.rint(1 / np.mean(squares, axis=0)).clip(1, 3).astype(int)


def join_partners(
    energies: np.ndarray, dimensions: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each degenerate level at the mean of its partners, and how far apart they were.

    The sparse grid is not symmetric, so its error splits them slightly. To first order the mean is what the
    symmetric part of the same expansion gives.
    """
    joined, splittings = energies.copy(), np.zeros(len(energies))
    for dimension in (2, 3):
        waiting = list(np.flatnonzero(dimensions == dimension))
        while len(waiting) >= dimension:
            partners = waiting[:dimension]
            together = np.ptp(energies[partners]) < 3 * errors[partners].max() + 0.01
            if together:
                joined[partners], splittings[partners] = energies[partners].mean(), np.ptp(energies[partners])
            del waiting[: dimension if together else 1]
    return joined, splittings
