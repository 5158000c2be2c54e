"""The species of each level in the molecule's whole point group, and which levels are partners."""

import numpy as np

from mlpes.geometry.point_groups import PointGroup
from mlpes.vibration.variational.wavefunctions import COARSE, Sample, Wavefunctions

_POINTS = 200  # A level of one species equals its projection at every point, so few suffice.
_APART = 3.0  # basis errors; partners that are further apart are not joined


def level_species(functions: Wavefunctions, group: PointGroup, sample: Sample) -> np.ndarray:
    """For each level the place of its species in the group: that whose projection holds most of it.

    The projection on species s is the sum over the operations g of `projectors[s, g]` psi(g x). Using values,
    not coefficients, also serves the operations that the basis cannot follow, such as the turn of a ring.
    """
    coordinates, sample = functions.coordinates, sample[:_POINTS]
    images = group.images(coordinates.geometries(sample.points))
    points, bonds = coordinates.locate(images.reshape(-1, *images.shape[2:])), len(coordinates.bonds)
    roots = points[:, :bonds].prod(axis=1) * np.exp(coordinates.gradients(points[:, bonds:])[1] / 2)
    values = (functions.values(points, COARSE) / roots[:, None]).reshape(len(group), len(sample), -1)
    weights = roots[: len(sample)] ** 2 / sample.density
    return (group.projectors @ np.einsum("gxn,xn,x->gn", values, values[0], weights)).argmax(axis=0)


def join_partners(
    energies: np.ndarray, species: np.ndarray, dimensions: np.ndarray, errors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each degenerate level at the mean of its partners, and how far apart they were.

    The sparse grid lacks the symmetry that would join them, so its error splits them slightly. To first order
    the mean is what the symmetric part of the same expansion gives.
    """
    joined, splittings = energies.copy(), np.zeros(len(energies))
    for kind in np.unique(species[dimensions > 1]):
        waiting = list(np.flatnonzero(species == kind))
        size = dimensions[waiting[0]]
        while len(waiting) >= size:
            partners = waiting[:size]
            together = np.ptp(energies[partners]) < _APART * errors[partners].max() + 0.01
            if together:
                joined[partners], splittings[partners] = energies[partners].mean(), np.ptp(energies[partners])
            del waiting[: size if together else 1]
    return joined, splittings
