"""Designs, directions that were never moved, and the errors of levels and frequencies."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from toy_chemistry import HARTREE, NUMBERS, water_energy, water_geometries
from toy_surfaces import SHAPES, toy_data

import mlpes
from mlpes.geometry.exchanges import find_symmetry
from mlpes.surface.design import find_design
from mlpes.surface.unmoved import Unmoved

SWAP = np.array([[0, 1, 2], [0, 2, 1]])


def design_of(xyz):
    return find_design(NUMBERS, xyz, SWAP, find_symmetry(NUMBERS, xyz).bonds)


def bent(first, second, angle):
    xyz = np.zeros((len(angle), 3, 3))
    xyz[:, 1, 0], xyz[:, 2, 0], xyz[:, 2, 1] = first, second * np.cos(angle), second * np.sin(angle)
    return xyz


def disguised(xyz, seed):
    """Shuffled, each turned its own way, and written with six decimals."""
    turns = Rotation.random(len(xyz), random_state=seed).as_matrix()
    return (np.random.default_rng(seed).permutation(xyz) @ turns).round(6)


def trajectory(count, start=0):
    phases = (start + np.arange(count))[:, None] * np.array([0.151, 0.173, 0.067])
    return bent(*(np.array([0.98, 0.98, 1.82]) + np.sin(phases) * [0.12, 0.12, 0.3]).T)


@given(st.integers(0, 1000), st.integers(5, 8))
def test_a_grid_is_known_in_any_order_and_orientation(seed, side):
    lengths, angles = np.linspace(0.8, 1.2, side), np.linspace(1.4, 2.3, side)
    design = design_of(disguised(bent(*np.array(list(product(lengths, lengths, angles))).T), seed))
    assert design.kind == "grid"
    assert {side**2, 2 * side**2 - side} <= {len(group) for group in design.groups}


def test_trajectories_and_scattered_points_are_told_apart():
    assert design_of(trajectory(200)).kind == "trajectory"
    assert design_of(disguised(trajectory(150), 0)).kind == "trajectory"
    for count in (15, 100, 3000):
        assert design_of(water_geometries(count).round(4)).kind == "scattered"


def test_the_reported_error_of_a_trajectory_is_that_of_its_continuation():
    xyz, later = trajectory(150), trajectory(600, start=150)
    model = mlpes.fit(mlpes.Dataset(NUMBERS, xyz, water_energy(xyz) / HARTREE - 76))
    errors = model.energies(later) - water_energy(later) / HARTREE + 76
    assert np.mean(np.abs(errors) < 1.96 * model.uncertainties(later)) > 0.85
    sizes = [np.median(np.abs(one)) for one in (model.leave_one_out_errors, model.held_out_errors, errors)]
    assert 3 * sizes[0] < sizes[2] < 5 * sizes[1]


def unmoved(numbers, xyz):
    symmetry = find_symmetry(numbers, xyz)
    return Unmoved.of(np.array(numbers), xyz, symmetry.permutations, symmetry.bonds)


@pytest.mark.parametrize("name", ["H2O", "C2H2", "NH3", "H2CO", "CH3Cl", "CH4", "C2H4", "C6H6", "CH3CH2OH"])
@pytest.mark.parametrize(("count", "spread"), [(6, 0.05), (40, 0.01), (300, 0.1)])
def test_no_direction_is_unmoved_in_a_shaken_molecule(name, count, spread):
    atoms = molecule(name)
    xyz = atoms.positions + np.random.default_rng(0).normal(0, spread, (count, len(atoms), 3))
    assert unmoved(atoms.numbers, xyz).names == []


@pytest.mark.parametrize(
    ("name", "frozen", "words"), [("formaldehyde", [1], "180.0"), ("hydrogen cyanide", [0, 1], "180.0")]
)
def test_planar_and_linear_data_never_left_their_plane_or_line(name, frozen, words):
    data = toy_data(name, 60)
    xyz = data.xyz.copy()
    xyz[:, :, frozen] = 0
    found = unmoved(data.numbers, disguised(xyz, 0))
    assert words in found.names[0]
    assert not found.left_by(xyz).any()
    assert found.left_by(data.xyz).mean() > 0.8
    assert found.kept_by_symmetry(np.array(SHAPES[name][1], float))


def test_bonds_that_moved_only_in_step_are_tied():
    step, angle = np.random.default_rng(0).uniform([-0.1, 2.5], [0.1, 3.1], (50, 2)).T
    found = unmoved([6, 1, 7], bent(1.07 + step, 1.15 - 0.5 * step, angle))
    assert found.names == ["the distance C1-H2 and the distance C1-N3 are tied together"]
    assert not found.kept_by_symmetry(bent([1.07], [1.15], np.array([3.0]))[0])


@pytest.mark.filterwarnings("ignore:the surface limits")
@pytest.mark.parametrize("keywords", [{}, {"kernel": "matern", "prior": "mean"}])
def test_surface_errors_are_the_scatter_of_levels_and_frequencies_under_noise(keywords):
    start = Atoms(NUMBERS, water_geometries(1, spread=0)[0])
    exact, ratios = mlpes.vibrational_levels(water_energy, 3900, atoms=start), []
    assert not exact.surface_errors.any()
    harmonic = np.sort([mode.wavenumber for mode in exact.modes])
    for seed in range(4):
        xyz = water_geometries(150, seed)
        labels = water_energy(xyz) + np.random.default_rng(seed).normal(0, 3, 150)
        model = mlpes.fit(mlpes.Dataset(NUMBERS, xyz, labels / HARTREE - 76), **keywords)
        levels = mlpes.vibrational_levels(model, 3900, tolerance=0.05)
        modes = mlpes.normal_modes(model, levels.minimum)
        moves = np.append(levels.zero_point - exact.zero_point, (levels.energies - exact.energies)[1:])
        ratios.append(
            [*moves / levels.surface_errors, *(modes.wavenumbers - harmonic) / modes.surface_errors]
        )
        assert not levels.converged.any()
    for part in np.hsplit(np.array(ratios), [len(exact)]):
        assert 0.15 < np.sqrt(np.mean(part**2)) < 1.5


def test_cuts_do_not_determine_a_coupling():
    along = np.linspace(-1, 1, 15)[:, None, None] * np.diag([0.2, 0.2, 0.5])
    xyz = bent(*(along.reshape(-1, 3) + np.array([0.96, 0.96, np.radians(104.5)])).T)
    model = mlpes.fit(mlpes.Dataset(NUMBERS, xyz, water_energy(xyz) / HARTREE - 76))
    new = water_geometries(200, spread=0.05)
    errors = np.abs(model.energies(new) - water_energy(new) / HARTREE + 76)
    assert np.mean(errors < 1.96 * model.uncertainties(new)) > 0.85


@pytest.mark.parametrize("has_energies", [False, True])
def test_a_model_of_gradients_alone_has_errors_of_its_own_size(has_energies):
    data, new = toy_data("formaldehyde", 8, gradients=True), toy_data("formaldehyde", 200, 1)
    model = mlpes.fit(data if has_energies else replace(data, energies=None), learn="gradients")
    offset = np.mean(model.energies(data.xyz) - data.energies)
    ratios = np.abs(model.energies(new.xyz) - offset - new.energies) / model.uncertainties(new.xyz)
    assert np.mean(ratios < 1.96) > 0.85
    assert np.median(ratios) > 0.05
