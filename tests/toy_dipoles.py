"""Point charges that flow along the bonds as those stretch, whose exact dipoles fits are compared with."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation
from toy_surfaces import SHAPES, springs

import mlpes

DEBYE = 4.80320471  # in e Angstrom
QUICK = {"descriptor": "ID", "sigma": 1.0, "ridge": 1e-10, "prior": "mean"}  # energies that take no tuning


def charges(numbers, xyz, charge=0, strength=1.0):
    """(n, atoms): each atom draws from those of lower atomic number, and more from the near ones."""
    distances = np.linalg.norm(xyz[:, :, None] - xyz[:, None], axis=3)
    pulls = np.sqrt(numbers) + 0.5 * np.exp(-distances).sum(axis=2)
    flows = (pulls[:, None] - pulls[:, :, None]) * np.exp(-1.5 * distances)
    return 0.6 * strength * flows.sum(axis=2) + charge / len(numbers)


def point_dipoles(numbers, xyz, charge=0, strength=1.0):
    """In debye, about the origin."""
    return DEBYE * np.einsum("na,nak->nk", charges(numbers, xyz, charge, strength), xyz)


def polar_data(name, count, seed=0, charge=0, strength=1.0, numbers=None):
    """Geometries of a toy molecule anywhere in space, with energies and dipoles."""
    random, (usual, minimum) = np.random.default_rng(seed), SHAPES[name]
    numbers = np.array(numbers or usual)
    xyz = minimum + random.normal(scale=0.06, size=(count, len(numbers), 3))
    xyz = xyz @ Rotation.random(count, rng=random).as_matrix() + random.normal(size=(count, 1, 3))
    data = mlpes.Dataset(numbers, xyz, springs(name, xyz)[0] - 1.0, unit="hartree", charge=charge)
    return replace(data, dipoles=point_dipoles(numbers, xyz, charge, strength))
