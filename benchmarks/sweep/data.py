"""Writes a case's files into the current folder: jittered geometries with the labels of a toy force field."""

import sys

import numpy as np
from ase.build import molecule
from scipy.sparse.csgraph import shortest_path

from mlpes.molecules.bonds import find_bonds, pair_distances
from mlpes.molecules.elements import isotope_masses
from mlpes.molecules.writing import write_gradients, write_values, write_vectors, write_xyz
from mlpes.simulation.dynamics import random_velocities
from sweep.cases import MOLECULES, Case


def morse_springs(numbers, shape, xyz):
    """Hartree and hartree/Angstrom. Like pairs get like springs, so the symmetry of the bonds holds."""
    first, second = np.triu_indices(len(numbers), 1)
    bonds_apart = shortest_path(find_bonds(numbers, shape))[first, second]
    kinds = bonds_apart * 1e4 + numbers[first] * numbers[second]
    alike = kinds == kinds[:, None]
    lengths = alike @ pair_distances(shape) / alike.sum(1)
    depths, rates = np.interp(bonds_apart, (1, 2, 3), (0.12, 0.08, 0.005)), 1.9 / bonds_apart**0.5
    offsets = xyz[:, first] - xyz[:, second]
    distances = np.linalg.norm(offsets, axis=2)
    decay = np.exp(-rates * (distances - lengths))
    pulls = (2 * depths * rates * decay * (1 - decay) / distances)[:, :, None] * offsets
    ends = np.eye(len(numbers))[first] - np.eye(len(numbers))[second]
    return (1 - decay) ** 2 @ depths, ends.T @ pulls


def write(case):
    atoms = molecule(MOLECULES[case.atoms][0])
    numbers, shape, random = atoms.numbers, atoms.positions, np.random.default_rng(case.atoms)
    widths = random.uniform(0.03, 0.12, (case.grid, 1, 1))
    xyz = shape + widths * random.normal(size=(case.grid, *shape.shape))
    energies, gradients = morse_springs(numbers, shape, xyz)
    np.savez("arrays.npz", numbers=numbers, shape=shape, xyz=xyz, energies=energies, gradients=gradients)
    for name, count in (
        ("grid", case.grid),
        ("train", case.rows),
        ("few", case.few),
        ("forces", case.frames),
    ):
        write_xyz(f"{name}.xyz", numbers, xyz[:count])
        write_values(f"{name}.dat", energies[:count])
    write_gradients("forces.grad", gradients[: case.frames])
    write_values("low.dat", morse_springs(numbers, 1.01 * shape, xyz[: case.rows])[0])
    write_values("guess.dat", energies + 1e-4 * random.normal(size=case.grid))
    write_vectors("x.dat", pair_distances(shape) / pair_distances(xyz))
    write_vectors("eq.x", np.ones((1, len(pair_distances(shape)))))
    write_xyz("eq.xyz", numbers, shape)
    starts = shape + 0.02 * random.normal(size=(max(1, case.grid // 20_000), *shape.shape))
    write_xyz("starts.xyz", numbers, starts)
    write_gradients("eq.vxyz", random_velocities(shape, isotope_masses(numbers), 300)[None])
    write_values("costs.dat", np.exp(0.05 * random.normal(size=case.rows) + energies[: case.rows]))


if __name__ == "__main__":
    write(Case(int(sys.argv[1]), sys.argv[2]))
