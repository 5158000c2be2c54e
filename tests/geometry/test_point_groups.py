"""Point groups, characters and the species of normal modes, against textbook tables."""

from collections import Counter

import numpy as np
import pytest
from ase.build import molecule
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mlpes.geometry.point_groups import point_group
from mlpes.geometry.rigid import internal_basis
from mlpes.molecules.isotopes import atom_masses

# Herzberg, Molecular Spectra and Molecular Structure II, with Mulliken's axes.
VIBRATIONS = {
    "H2O": ("C2v", "2 A1, 1 B2"),
    "H2CO": ("C2v", "3 A1, 1 B1, 2 B2"),
    "H2CCl2": ("C2v", "4 A1, 1 A2, 2 B1, 2 B2"),
    "NH3": ("C3v", "2 A1, 2 E"),
    "CH3Cl": ("C3v", "3 A1, 3 E"),
    "CH4": ("Td", "1 A1, 1 E, 2 T2"),
    "BF3": ("D3h", "1 A1', 1 A2'', 2 E'"),
    "C2H4": ("D2h", "3 Ag, 1 Au, 2 B3g, 1 B3u, 1 B2g, 2 B2u, 2 B1u"),
    "C2H6": ("D3d", "3 A1g, 1 A1u, 2 A2u, 3 Eg, 3 Eu"),
    "C3H4_D2d": ("D2d", "3 A1, 1 B1, 3 B2, 4 E"),
    "C6H6": ("D6h", "2 A1g, 1 A2g, 1 A2u, 2 B1u, 2 B2g, 2 B2u, 1 E1g, 3 E1u, 4 E2g, 2 E2u"),
    "butadiene": ("C2h", "9 Ag, 4 Au, 3 Bg, 8 Bu"),
    "HCOOH": ("Cs", "7 A', 2 A''"),
    "H2O2": ("C2", "4 A, 2 B"),
    "HCN": ("Cinfv", "2 Sigma+, 1 Pi"),
    "C2H2": ("Dinfh", "2 Sigma_g+, 1 Sigma_u+, 1 Pi_g, 1 Pi_u"),
    "N2": ("Dinfh", "1 Sigma_g+"),
    "C60": ("Ih", "2 Ag, 1 Au, 3 T1g, 4 T1u, 4 T2g, 5 T2u, 6 Gg, 6 Gu, 8 Hg, 7 Hu"),
}


def vibrations(numbers, xyz, masses=None, tolerance=0.02):
    masses = atom_masses(numbers, masses)
    group = point_group(numbers, xyz, masses, tolerance)
    basis = internal_basis(group.xyz, masses).T.reshape(-1, len(numbers), 3)
    counts = group.projectors @ (group.images(basis) * basis).sum(axis=(1, 2, 3)) / group.dimensions
    assert counts == pytest.approx(counts.round(), abs=1e-6)
    return group.name, ", ".join(f"{n:.0f} {name}" for n, name in zip(counts, group.species) if n > 0.5)


@pytest.mark.parametrize("name", VIBRATIONS)
def test_vibrations_have_the_species_of_the_textbooks(name):
    atoms = molecule(name)
    assert (
        vibrations(atoms.numbers, atoms.positions, tolerance=0.1 if name == "C60" else 0.02)
        == VIBRATIONS[name]
    )


@settings(max_examples=25)
@given(st.sampled_from([name for name in VIBRATIONS if name != "C60"]), st.integers(0, 1000))
def test_orientation_order_and_small_errors_do_not_matter(name, seed):
    atoms, random = molecule(name), np.random.default_rng(seed)
    atoms = atoms[random.permutation(len(atoms))]
    xyz = Rotation.random(rng=random).apply(atoms.positions) + random.uniform(-1e-3, 1e-3, (len(atoms), 3))
    assert vibrations(atoms.numbers, xyz + 3) == VIBRATIONS[name]


@pytest.mark.parametrize(
    "name, masses, expected",
    [
        ("CH4", "C,D,H,H,H", ("C3v", "3 A1, 3 E")),
        ("CH4", "C,D,H,D,H", ("C2v", "4 A1, 1 A2, 2 B1, 2 B2")),
        ("C2H2", "C,C,H,D", ("Cinfv", "3 Sigma+, 2 Pi")),
        ("H2O", "O,H,D", ("Cs", "3 A'")),
    ],
)
def test_isotopes_lower_the_symmetry(name, masses, expected):
    atoms = molecule(name)
    assert vibrations(atoms.numbers, atoms.positions, masses) == expected


def _orbit(matrices, *seeds):
    points = np.concatenate([np.array(seed, float) @ matrices for seed in seeds])
    return np.repeat(np.arange(len(seeds)) + 6, len(matrices)), points


def test_groups_with_complex_characters_or_eightfold_axes():
    def powers(fold, reflect):
        step = Rotation.from_rotvec([0, 0, 2 * np.pi / fold]).as_matrix() @ np.diag(
            [1, 1, -1 if reflect else 1]
        )
        return np.array([np.linalg.matrix_power(step, n) for n in range(fold)])

    seeds = (1.9, 0, 0.5), (2.6, 1.1, 1.2)
    assert vibrations(*_orbit(powers(3, False), *seeds)) == ("C3", "4 A, 4 E")
    assert vibrations(*_orbit(powers(4, True), *seeds)) == ("S4", "5 A, 5 B, 4 E")
    crown = ("D4d", "2 A1, 1 B1, 1 B2, 2 E1, 3 E2, 2 E3")  # that of S8
    assert vibrations(*_orbit(powers(8, True), seeds[0])) == crown
    octahedron = np.vstack([np.zeros(3), 1.56 * np.eye(3), -1.56 * np.eye(3)])
    assert vibrations(np.array([16] + 6 * [9]), octahedron) == ("Oh", "1 A1g, 1 Eg, 2 T1u, 1 T2g, 1 T2u")


def test_the_character_table_of_methane():
    atoms = molecule("CH4")
    group = point_group(atoms.numbers, atoms.positions, atom_masses(atoms.numbers))
    assert group.species == ["A1", "A2", "E", "T1", "T2"]
    assert Counter(map(tuple, group.characters.T.round(6))) == {
        (1, 1, 2, 3, 3): 1,
        (1, 1, -1, 0, 0): 8,
        (1, 1, 2, -1, -1): 3,
        (1, -1, 0, 1, -1): 6,
        (1, -1, 0, -1, 1): 6,
    }
