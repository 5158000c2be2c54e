"""Wrong labels, repeats, shifted labels and very high points."""

import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_chemistry import HARTREE, NUMBERS, water_energy, water_geometries
from toy_surfaces import toy_data

import mlpes
from mlpes.runtime.errors import InputError
from mlpes.surface.suspects import SuspectLabels

pytestmark = pytest.mark.filterwarnings("ignore::mlpes.surface.suspects.SuspectLabels")


def water(xyz, extra=0.0):
    return mlpes.Dataset(NUMBERS, xyz, (water_energy(xyz) + extra) / HARTREE - 76)


def error(model):
    new = water(water_geometries(200, seed=99, spread=0.05))
    return np.sqrt(np.mean((model.energies(new.xyz) - new.energies) ** 2)) * HARTREE


def named(model):
    return [suspect.index for suspect in model.suspects]


@settings(max_examples=4)
@given(st.integers(0, 1000), st.integers(0, 5))
def test_just_the_wrong_labels_are_set_aside(seed, count):
    random, xyz, extra = np.random.default_rng(seed), water_geometries(150, seed), np.zeros(150)
    wrong = np.sort(random.choice(np.flatnonzero(water_energy(xyz) < 8000), count, replace=False))
    extra[wrong] = random.choice([-1, 1], count) * 10 ** random.uniform(1.7, 4.5, count)
    model = mlpes.fit(water(xyz, extra))
    assert named(model) == wrong.tolist()
    np.testing.assert_allclose([suspect.deviation for suspect in model.suspects], extra[wrong], atol=5)
    assert error(model) < 1


def test_suspects_are_announced_stored_and_leave_the_indices_alone(tmp_path):
    data = water(water_geometries(100))
    data.energies[[0, 41]] = 0.0  # What a failed calculation often leaves.
    with pytest.warns(SuspectLabels, match="points 1 .*, 42 "):
        mlpes.fit(data).save(tmp_path / "m.npz")
    model = mlpes.load(tmp_path / "m.npz")
    assert named(model) == [0, 41]
    np.testing.assert_array_equal(model.training_xyz, data.xyz)
    assert np.flatnonzero(np.isnan(model.held_out_errors)).tolist() == [0, 41]
    assert model.leave_one_out_errors[41] == pytest.approx(-76, abs=0.2)
    with warnings.catch_warnings(action="error"):
        assert not mlpes.fit(data, check_labels=False).suspects


def test_of_two_permuted_copies_the_wrong_one_goes_even_if_it_comes_first():
    xyz = water_geometries(100)
    xyz = np.concatenate([xyz, xyz[:6, [0, 2, 1]] @ np.diag([1, -1, -1]) + 3])
    extra = np.zeros(106)
    extra[[1, 103]] = 200
    model = mlpes.fit(water(xyz, extra))
    assert [(suspect.index, suspect.reason) for suspect in model.suspects] == [(1, "repeat"), (103, "repeat")]


@pytest.mark.parametrize(("count", "expected"), [(4, [2, 4]), (11, [2])])
def test_of_two_copies_in_a_small_set_the_first_is_not_favoured(count, expected):
    data = toy_data("hydrogen", count)[[*range(count), 2]]
    data.energies[2] += 300 / HARTREE
    assert named(mlpes.fit(replace(data, unit="hartree"))) == expected


def test_noise_is_not_taken_for_wrong_labels():
    xyz = water_geometries(150)
    xyz = np.concatenate([xyz, xyz[:20]])
    assert not mlpes.fit(water(xyz, np.random.default_rng(0).normal(0, 10, 170))).suspects


def test_a_wrong_gradient_is_found():
    data = toy_data("water", 60, gradients=True)
    data.gradients[np.argsort(data.energies)[20]] *= -1
    (suspect,) = mlpes.fit(data).suspects
    assert (suspect.index, suspect.reason) == (np.argsort(data.energies)[20], "gradient")


def test_the_classic_model_names_a_wrong_label_and_learns_it():
    xyz = water_geometries(150)
    wrong = int(np.argsort(water_energy(xyz))[40])
    data = water(xyz, 500.0 * (np.arange(150) == wrong))
    checked, plain = (mlpes.fit(data, sigma=0.3, ridge=1e-8, check_labels=check) for check in (True, False))
    assert named(checked) == [wrong]
    np.testing.assert_array_equal(checked.energies(xyz), plain.energies(xyz))


def test_a_wrong_cheap_label_spoils_neither_level():
    xyz = water_geometries(150)
    wrong = int(np.argsort(water_energy(xyz[:50]))[10])
    costly = replace(water(xyz[:50]), energies=water_energy(xyz[:50], refinement=1) / HARTREE - 76.2)
    model = mlpes.fit_delta([water(xyz, 900.0 * (np.arange(150) == wrong)), costly])
    assert [(suspect.level, suspect.index) for suspect in model.suspects] == [(0, wrong)]
    assert model.energies(xyz[wrong]) == pytest.approx(costly.energies[wrong], abs=1 / HARTREE)


def grid():
    first, second, angle = np.array(
        list(product(*[np.linspace(0.8, 1.2, 6)] * 2, np.linspace(1.4, 2.3, 7)))
    ).T
    xyz = np.zeros((len(angle), 3, 3))
    xyz[:, 1, 0], xyz[:, 2, 0], xyz[:, 2, 1] = first, second * np.cos(angle), second * np.sin(angle)
    return xyz


@pytest.mark.parametrize("keywords", [{}, {"sigma": 0.5, "ridge": 1e-10}])
@pytest.mark.parametrize("shift", [1, -1])
def test_labels_shifted_by_a_line_are_refused(keywords, shift):
    data = water(water_geometries(120))
    with pytest.raises(
        InputError, match=f"shifted by one line: each fits the {'previous' if shift > 0 else 'next'}"
    ):
        mlpes.fit(replace(data, energies=np.roll(data.energies, shift)), **keywords)


def test_labels_shifted_along_a_grid_or_shuffled_are_refused():
    data = water(grid())
    with pytest.raises(InputError, match="shifted by one line"):
        mlpes.fit(replace(data, energies=np.roll(data.energies, 1)))
    with pytest.raises(InputError, match="most labels contradict"):
        mlpes.fit(replace(data, energies=np.random.default_rng(0).permutation(data.energies)))


def test_one_geometry_with_many_energies_is_refused():
    data = water(water_geometries(30))
    with pytest.raises(InputError, match="most points repeat a geometry"):
        mlpes.fit(replace(data, xyz=data.xyz[[0] * 30], unit="hartree"))


def test_very_high_points_leave_the_well_alone():
    xyz, crushed = water_geometries(150), water_geometries(6, seed=1)
    crushed[:, 1] = crushed[:, 0] + 0.5 * (crushed[:, 1] - crushed[:, 0])
    extra = np.append(np.zeros(150), np.random.default_rng(0).uniform(1e5, 1e6, 6))
    model = mlpes.fit(water(np.concatenate([xyz, crushed]), extra))
    assert not model.suspects
    assert error(model) < 1.5 * error(mlpes.fit(water(xyz))) + 0.02
