"""The species of each level in the molecule's whole point group, and which levels are partners."""

import numpy as np

from mlpes.geometry.point_groups import PointGroup
from mlpes.vibration.variational.wavefunctions import COARSE, FINE, Sample, Wavefunctions

_POINTS = 200  # A level of one species equals its projection at every point, so few suffice.
_POINTS_A_LEVEL = 6  # in a least-squares fit of the levels to their images
_APART = 3.0  # basis errors; partners that are further apart are not joined


def level_species(functions: Wavefunctions, group: PointGroup, sample: Sample) -> np.ndarray:
    """For each level the place of its species in the group: that whose projection holds most of it.

    The projection on species s is the sum over the operations g of `projectors[s, g]` psi(g x). Using values,
    not coefficients, also serves the operations that the basis cannot follow, such as the turn of a ring.
    """
    values = _at_images(functions, group, sample[:_POINTS], COARSE)
    return (group.projectors @ np.einsum("gxn,xn->gn", values, values[0])).argmax(axis=0)


def representation(functions: Wavefunctions, group: PointGroup) -> np.ndarray:
    """(operations, levels, levels): the V in psi_n(g x) = sum_m psi_m(x) V[g, m, n], to about 0.01."""
    values = _at_images(functions, group, functions.sample(_POINTS + _POINTS_A_LEVEL * len(functions)), FINE)
    return np.linalg.pinv(values[0]) @ values


def _at_images(functions: Wavefunctions, group: PointGroup, sample: Sample, floor: float) -> np.ndarray:
    """(operations, points, levels) values at the images of a sample, times the roots of its weights."""
    coordinates = functions.coordinates
    images = group.images(coordinates.geometries(sample.points))
    points, bonds = coordinates.locate(images.reshape(-1, *images.shape[2:])), len(coordinates.bonds)
    roots = points[:, :bonds].prod(axis=1) * np.exp(coordinates.gradients(points[:, bonds:])[1] / 2)
    values = (functions.values(points, floor) / roots[:, None]).reshape(len(group), len(sample), -1)
    return values * (roots[: len(sample)] / np.sqrt(sample.density))[:, None]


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


def partner_means(values: np.ndarray, energies: np.ndarray, symmetries: list[str]) -> np.ndarray:
    """The `values` (levels, ...) with those of joined partners replaced by their mean."""
    partners = (energies[:, None] == energies) & (np.array(symmetries)[:, None] == symmetries)
    return np.array([values[row].mean(axis=0) for row in partners])
