import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from toy_dipoles import DEBYE, QUICK, point_dipoles, polar_data
from toy_surfaces import SHAPES, differences

import mlpes
from mlpes.krr.components import Components, ComponentSystem, component_likelihood
from mlpes.krr.kernels import Kernel
from mlpes.krr.term import Term
from mlpes.surface.dipoles import fitting

VECTORS = st.lists(st.floats(-3, 3), min_size=3, max_size=3).map(np.array)


def rms(errors):
    return np.sqrt(np.nanmean(np.sum(errors**2, axis=1)))


def exact_derivatives(numbers, xyz, charge=0):
    return differences(lambda moved: point_dipoles(numbers, moved, charge), xyz).reshape(-1, 3, 3)


def test_the_core_against_its_definition():
    """The kernel written out, refits for the held-out errors, and differences for the slopes."""
    random, orders = np.random.default_rng(0), np.array([[0, 1, 2], [1, 2, 0], [2, 0, 1]])
    x, loadings, targets = (random.normal(size=(7, *shape)) for shape in ((3,), (2, 3), (2,)))
    term = Term(Kernel("gaussian"), orders, np.full(3, 0.7), 0.4)
    points = Components(x, loadings, targets, np.full(7, 0.01), orders)
    matrix = 0.01 * np.eye(14)
    for order in orders:
        kernels = 0.4 * np.exp(-0.5 * 0.7**2 * ((x[:, None, order] - x) ** 2).sum(axis=2))
        matrix += np.einsum("ij,iga,jha->igjh", kernels, loadings[:, :, order], loadings).reshape(14, 14)
    system = ComponentSystem(term, points)
    assert system.coefficients == pytest.approx(np.linalg.solve(matrix, targets.ravel()))

    def refitted(left):
        outputs = ComponentSystem(term, points[np.delete(np.arange(7), left)]).expansion().values(x[left])
        return np.einsum("iga,ia->ig", loadings[left], outputs) - targets[left]

    assert system.leave_one_out(2) == pytest.approx(np.vstack([refitted([5]), refitted([6])]))
    assert ComponentSystem(term, points).leave_out([np.array([1, 3])])[[1, 3]] == pytest.approx(
        refitted([1, 3])
    )
    for name, slopes in zip(("x", "loadings"), component_likelihood(term, points)[1:]):

        def values(moved, name=name):
            return np.array([component_likelihood(term, replace(points, **{name: one}))[0] for one in moved])

        assert slopes.ravel() == pytest.approx(differences(values, getattr(points, name)).ravel(), abs=1e-7)


def test_new_geometries_have_the_held_out_error(cation):
    test = polar_data("formaldehyde", 300, seed=1, charge=1)
    error = rms(cation.dipoles(test.xyz) - test.dipoles)
    assert error < 1e-3 and 0.3 < rms(cation.held_out_dipole_errors) / error < 3


@given(turn=VECTORS, shift=VECTORS, mirrored=st.booleans(), swapped=st.booleans())
def test_dipoles_turn_shift_and_permute(cation, turn, shift, mirrored, swapped):
    xyz = polar_data("formaldehyde", 2, seed=2).xyz
    matrix = Rotation.from_rotvec(turn).as_matrix() * (-1 if mirrored else 1)
    moved = xyz[:, [0, 1, 3, 2] if swapped else slice(None)] @ matrix + shift
    assert cation.dipoles(moved) == pytest.approx(cation.dipoles(xyz) @ matrix + DEBYE * shift, abs=1e-6)


def test_derivatives_match_differences_the_sum_rule_and_the_truth_across_a_plane(cation):
    planar = np.array(SHAPES["formaldehyde"][1], float)
    for xyz in (polar_data("formaldehyde", 1, seed=3).xyz[0], planar):
        (derivatives,) = cation.dipole_derivatives(xyz)
        assert derivatives.reshape(12, 3) == pytest.approx(differences(cation.dipoles, xyz, 1e-3), abs=1e-4)
        assert derivatives.sum(axis=0) == pytest.approx(DEBYE * np.eye(3), abs=1e-6)
    assert derivatives == pytest.approx(exact_derivatives(cation.numbers, planar, 1), abs=3e-3)


@pytest.mark.parametrize(("name", "numbers"), [("hydrogen cyanide", None), ("hydrogen", [1, 8])])
def test_linear_molecules(name, numbers):
    model = mlpes.fit(polar_data(name, 40, numbers=numbers), **QUICK)
    linear = np.array(SHAPES[name][1], float)
    assert model.dipoles(linear) == pytest.approx(point_dipoles(model.numbers, linear[None]), abs=1e-4)
    assert model.dipole_derivatives(linear)[0] == pytest.approx(
        exact_derivatives(model.numbers, linear), abs=3e-3
    )


def test_a_molecule_without_a_dipole():
    data = polar_data("hydrogen", 20)
    for noise in (0.0, 1e-9):
        dipoles = np.random.default_rng(0).normal(scale=noise, size=(20, 3))
        assert np.abs(mlpes.fit(replace(data, dipoles=dipoles), **QUICK).dipoles(data.xyz)).max() < 1e-8


def test_some_rows_and_a_sample_of_many(water, monkeypatch):
    data, test = polar_data("water", 90, seed=4), polar_data("water", 50, seed=5)
    data.dipoles[::3] = np.nan
    monkeypatch.setattr(fitting, "_MOST_ROWS", 80)
    model = water.with_dipoles(replace(data, energies=None))
    known = ~np.isnan(model.held_out_dipole_errors[:, 0])
    assert known.sum() == 40 and not known[::3].any()
    assert rms(model.dipoles(test.xyz) - test.dipoles) < 1e-3
    assert np.array_equal(model.energies(test.xyz), water.energies(test.xyz))


def test_delta_learning_and_dipoles_of_the_cheap_level_alone():
    cheap, costly = polar_data("water", 50), polar_data("water", 8, strength=1.02)
    test = polar_data("water", 50, seed=6, strength=1.02)
    both, alone = (mlpes.fit_delta([cheap, one], **QUICK) for one in (costly, replace(costly, dipoles=None)))
    assert rms(both.dipoles(test.xyz) - test.dipoles) < 0.1 * rms(alone.dipoles(test.xyz) - test.dipoles)
    assert rms(alone.dipoles(test.xyz) - test.dipoles / 1.02) < 1e-3


def test_only_a_file_with_dipoles_has_the_newer_format(cation, water, tmp_path):
    for model, version in ((water, 1), (cation, 2)):
        model.save(tmp_path / "model.npz")
        with np.load(tmp_path / "model.npz") as arrays:
            header = json.loads(arrays["header"].tobytes())
        assert header["format_version"] == version and ("dipole_surface" in header["content"]) == (
            version == 2
        )
    loaded, xyz = mlpes.load(tmp_path / "model.npz"), cation.training_xyz
    assert np.array_equal(loaded.dipoles(xyz), cation.dipoles(xyz))
    assert np.array_equal(loaded.held_out_dipole_errors, cation.held_out_dipole_errors)
    with pytest.raises(mlpes.InputError, match="without dipoles"):
        water.dipoles(water.reference)
