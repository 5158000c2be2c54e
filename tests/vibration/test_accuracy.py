"""Levels against exact results, published tables and independent calculations."""

import numpy as np
import pytest
from ase import Atoms
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import LinearOperator, eigsh
from vibration import potentials

from mlpes import vibrational_levels
from mlpes.geometry.curvilinear import NormalBends, bond_coordinates
from mlpes.molecules.elements import isotope_masses
from mlpes.vibration import molecule
from mlpes.vibration.variational import ladder
from mlpes.vibration.variational.resolution import resolution


@settings(max_examples=8)
@given(st.floats(8000, 80000), st.floats(1.5, 2.6), st.floats(1.3, 2.5), st.floats(1, 40), st.floats(1, 40))
def test_morse_levels_are_exact(depth, steepness, length, first, second):
    def potential(xyz):
        return potentials.morse(potentials.distance(xyz, 0, 1), depth, steepness, length) - 1234.5

    atoms = Atoms("HCl", [(0, 0, 0), (0.9 * length, 0, 0)])
    levels = vibrational_levels(potential, 0.6 * depth, atoms=atoms, masses=[first, second])
    exact = potentials.morse_levels(depth, steepness, [first, second], len(levels) + 1)
    assert np.abs(levels.zero_point + levels.energies - exact[:-1]).max() < 1e-3
    assert exact[-1] - exact[0] > 0.6 * depth
    assert levels.quanta[:, 0].tolist() == list(range(len(levels)))


def test_hydrogen_sulphide_matches_the_published_levels(shared_data):
    potential, atoms, masses, published = potentials.published_h2s(shared_data)
    levels = vibrational_levels(potential, 7300, atoms=atoms, masses=masses)
    assert np.abs(levels.energies[1:] - published).max() < 0.03
    assert levels.zero_point == pytest.approx(3291.16, abs=0.01)
    assert levels.assignments[:5] == ["0", "v2", "2v2", "v1", "v3"]


def test_formaldehyde_matches_the_published_levels(shared_data):
    potential, atoms, masses, published = potentials.published_h2co(shared_data)
    levels = vibrational_levels(potential, 3960, atoms=atoms, masses=masses)
    assert np.abs(levels.zero_point + levels.energies - published).max() < 0.1
    assert levels.converged.all()


def jacobi_levels(potential, masses, count):
    """HCN on a direct grid in Jacobi coordinates, with the textbook kinetic energy operator."""
    hydrogen, carbon, nitrogen = masses
    radii = np.linspace(0.98, 1.40, 17), np.linspace(1.25, 2.35, 25)
    reduced = 1 / (1 / carbon + 1 / nitrogen), 1 / (1 / hydrogen + 1 / (carbon + nitrogen))
    kinetic = []
    for grid, mass in zip(radii, reduced):
        apart = np.subtract.outer(np.arange(len(grid)), np.arange(len(grid)))
        sinc = np.where(apart, 2.0 * (-1.0) ** apart / np.maximum(apart**2, 1), np.pi**2 / 3)
        kinetic.append(potentials.KINETIC / mass * sinc / (grid[1] - grid[0]) ** 2)
    cosines, weights = np.polynomial.legendre.leggauss(44)
    j = np.arange(44)
    to_grid = np.polynomial.legendre.legvander(cosines, 43) * np.sqrt(np.outer(weights, j + 0.5))
    rotation, cosines = (to_grid * j * (j + 1) @ to_grid.T)[:13, :13], cosines[:13]
    r, big_r, cosine = np.meshgrid(*radii, cosines, indexing="ij")
    xyz = np.zeros((*r.shape, 3, 3))
    xyz[..., 0, 0], xyz[..., 0, 2] = big_r * np.sqrt(1 - cosine**2), big_r * cosine
    xyz[..., 1, 2], xyz[..., 2, 2] = -r * nitrogen / (carbon + nitrogen), r * carbon / (carbon + nitrogen)
    values = potential(xyz).clip(max=60000)
    inertia = potentials.KINETIC * (1 / (reduced[0] * r**2) + 1 / (reduced[1] * big_r**2))

    def apply(vector):
        psi = vector.reshape(r.shape)
        return (
            np.tensordot(kinetic[0], psi, 1) + kinetic[1] @ psi + inertia * (psi @ rotation) + values * psi
        ).ravel()

    return np.sort(
        eigsh(LinearOperator((r.size,) * 2, apply), count, which="SA", tol=1e-9, v0=np.ones(r.size))[0]
    )


def test_a_linear_triatomic_matches_a_grid_in_other_coordinates():
    potential, atoms = potentials.hydrogen_cyanide()
    levels = vibrational_levels(potential, 3400, atoms=atoms)
    expected = jacobi_levels(potential, isotope_masses(atoms.numbers), 5)
    assert levels.zero_point + levels.energies == pytest.approx(expected, abs=0.02)
    assert levels.assignments == ["0", "2v2", "v3", "4v2", "v1"]


def test_the_bends_of_longer_linear_molecules_agree_with_the_triatomic_angle(monkeypatch):
    potential, atoms = potentials.hydrogen_cyanide()
    expected = vibrational_levels(potential, 3600, atoms=atoms)

    def paired_bends(*arguments, **keywords):
        found = bond_coordinates(*arguments, **keywords)
        turns = np.array([[axis, axis] for axis in np.eye(3)[:2]])
        return NormalBends(**vars(found), turns=turns, wavenumbers=np.ones(2))

    monkeypatch.setattr(ladder, "resolution", lambda atoms, *others: resolution(4, *others))
    monkeypatch.setattr(molecule, "bond_coordinates", paired_bends)
    levels = vibrational_levels(potential, 3600, atoms=atoms)
    assert levels.zero_point == pytest.approx(expected.zero_point, abs=0.005)
    assert levels.energies == pytest.approx(expected.energies, abs=0.02)
    assert levels.assignments == expected.assignments


# The zero point and the term values by the first release, which used no symmetry, a fixed grid and no
# perturbation theory, converged to 0.007 cm-1 for four atoms and 0.015 for five.
PINNED = {
    "phosphine": (
        lambda: potentials.pyramid("PH3", 1.41, 93.5, 36000), 2500, 0.01,
        [5441.6791, 1066.0345, *[1096.0863] * 2, 2112.7674, *[2163.3330] * 2, 2174.1753, *[2188.9716] * 2,
         2443.8107, *[2449.8417] * 2],
        "A1 A1 E E A1 E E A1 E E A1 E E",
    ),
    "diazene": (
        lambda: potentials.chain(18000), 2000, 0.01,
        [6342.7832, 1383.3817, 1386.6507, 1433.6441, 1768.5318],
        "Ag Ag Bu Au Ag",
    ),
    "acetylene": (
        potentials.acetylene, 2100, 0.01,
        [5803.8107, 1232.6486, 1366.9576, 1386.3453, 1513.6960, 1989.7091],
        "Sigma_g+ Sigma_g+ Sigma_u+ Sigma_u- Sigma_g+ Sigma_g+",
    ),
    "methyl chloride": (
        potentials.methyl_chloride, 1600, 0.1,
        [8137.3278, 718.6086, *[968.7115] * 2, *[1387.2013] * 2, 1399.8877, 1445.1139],
        "A1 A1 E E E E A1 A1",
    ),
    "methane": (
        potentials.methane, 1700, 0.1,
        [9671.8784, *[1297.2820] * 3, *[1460.8013] * 2],
        "A1 T2 T2 T2 E E",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", PINNED)
def test_four_and_five_atoms_keep_their_levels(name):
    case, max_energy, tolerance, expected, species = PINNED[name]
    potential, atoms = case()
    levels = vibrational_levels(potential, max_energy, atoms=atoms, tolerance=tolerance)
    assert [levels.zero_point, *levels.energies[1:]] == pytest.approx(expected, abs=tolerance)
    assert levels.symmetries == species.split()
    species_at = dict(zip(levels.energies, levels.symmetries))
    for mode, fundamental in zip(levels.modes, levels.fundamentals):
        assert np.isnan(fundamental) or species_at[fundamental] == mode.symmetry
    assert (levels.splittings <= levels.errors).all()


@pytest.mark.filterwarnings("ignore:.*did not converge")
def test_a_level_that_starts_above_the_range_is_not_lost():
    potential, atoms = potentials.methyl_chloride()
    assert vibrational_levels(potential, 730, atoms=atoms, tolerance=5, steps=1).assignments == ["0", "v3"]


@pytest.mark.parametrize("case", [potentials.carbon_dioxide, lambda: potentials.chain(18000)])
def test_error_estimates_cover_the_change_that_a_larger_basis_brings(case):
    potential, atoms = case()
    levels = vibrational_levels(potential, 3600, atoms=atoms, tolerance=0.5)
    finer = vibrational_levels(potential, 3600, atoms=atoms, tolerance=0.02, steps=levels.steps + 2)
    assert np.mean(levels.errors[1:] >= np.abs(levels.energies - finer.energies)[1:]) >= 0.9
    assert levels.errors[0] >= abs(levels.zero_point - finer.zero_point)


def test_wiggles_too_fine_for_the_sparse_grid_are_averaged_out():
    potential, atoms = potentials.pyramid("PH3", 1.41, 93.5, 36000)

    def wiggly(xyz):
        return (
            potential(xyz) + 2 * np.sin(90 * (potentials.distance(xyz, 1, 2) - atoms.get_distance(1, 2))) ** 4
        )

    smooth = vibrational_levels(potential, 1200, atoms=atoms, tolerance=0.3)
    levels = vibrational_levels(wiggly, 1200, atoms=atoms, tolerance=0.3)
    assert levels.zero_point - smooth.zero_point == pytest.approx(2 * 3 / 8, abs=0.15)
    assert levels.energies == pytest.approx(smooth.energies, abs=0.15)


@settings(max_examples=5)
@given(st.permutations(range(3)), st.floats(1.0, 3.1))
def test_the_order_of_atoms_does_not_matter(order, mass):
    potential, atoms = potentials.water()
    masses = np.array([16.0, 1.0, mass])
    plain = vibrational_levels(potential, 3000, atoms=atoms, masses=masses)
    back = np.argsort(order)
    moved = vibrational_levels(
        lambda xyz: potential(xyz[:, back]), 3000, atoms=atoms[order], masses=masses[order]
    )
    assert moved.energies == pytest.approx(plain.energies, abs=0.01)


def test_samples_predict_how_a_change_of_potential_moves_the_levels():
    potential, atoms = potentials.water()

    def change(xyz):
        return 30 * potentials.cosine(xyz, 1, 0, 2) ** 2 + 20 * potentials.distance(xyz, 1, 2) ** 2

    before = vibrational_levels(potential, 4000, atoms=atoms)
    after = vibrational_levels(lambda xyz: potential(xyz) + change(xyz), 4000, atoms=atoms)
    xyz, amplitudes = before.sample(20000)
    shifts = change(xyz) @ amplitudes**2
    assert after.energies - before.energies == pytest.approx(shifts - shifts[0], abs=0.25)
    assert np.abs(shifts - shifts[0]).max() > 1.5
