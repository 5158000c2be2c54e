from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr
from toy_surfaces import SHAPES, differences, springs, toy_data

import mlpes
from mlpes.runtime.errors import InputError
from mlpes.sampling.balanced import balanced
from mlpes.surface.options import FitOptions
from mlpes.surface.theory_level import Examples
from mlpes.surface.tuning.problem import Problem

CM = 219474.63


def error(model, data):
    return np.sqrt(np.mean((model.energies(data.xyz) - data.energies) ** 2)) * CM


@pytest.fixture(scope="module")
def model(ch3cl):
    return mlpes.fit(ch3cl[balanced(ch3cl.numbers, ch3cl.xyz[:5000], 450)])


@pytest.fixture(scope="module")
def far_away(ch3cl):
    random = np.random.default_rng(0)
    return ch3cl.xyz[:10_000] + random.normal(size=(10_000, 5, 3)) * random.uniform(0.1, 1.5, (10_000, 1, 1))


def test_it_is_far_better_than_searched_kreg_on_the_same_points(ch3cl, model):
    examples, new = model.levels[0].examples, ch3cl[5000:7000]
    data = replace(ch3cl, xyz=examples.xyz, energies=examples.energies)
    kreg = mlpes.fit(data, invariant_kernel=True, permutations=model.permutations, prior="mean")
    assert len(model.permutations) == 6
    assert error(model, new) < error(kreg, new) / 3


def test_uncertainties_hold_the_errors_of_new_points(ch3cl, model):
    new = ch3cl[5000:7000]
    errors, deviations = np.abs(model.energies(new.xyz) - new.energies), model.uncertainties(new.xyz)
    assert 0.88 < np.mean(errors < 1.96 * deviations) < 0.995
    assert spearmanr(errors, deviations)[0] > 0.5
    np.testing.assert_allclose(model.covariances(new.xyz[:5]).diagonal(), deviations[:5] ** 2, rtol=1e-3)


def test_there_is_no_hole_beyond_the_data(model, far_away):
    bottom = mlpes.optimise(model, model.reference)
    assert model.energies(far_away).min() > model.energies(bottom.xyz)[0]
    assert model.outside(far_away).mean() > 0.5
    assert not model.outside(model.training_xyz).any()


def test_derivatives_are_exact_inside_the_data_in_the_wall_and_between(model, far_away):
    level = model.levels[0]
    densities = level.guard.density.values(level.descriptor.features(far_away)) / level.guard.threshold
    for density in (1e3, 0.1, 1e-3, 1e-30):
        xyz = far_away[np.abs(np.log(densities / density)).argmin()]
        gradient, hessian = model.gradients(xyz).ravel(), model.hessians(xyz)[0]
        np.testing.assert_allclose(
            gradient, differences(model.energies, xyz, 1e-4)[:, 0], atol=1e-3 * abs(gradient).max()
        )
        np.testing.assert_allclose(
            hessian, differences(model.gradients, xyz, 1e-4), atol=1e-3 * abs(hessian).max()
        )


def test_energies_ignore_rotation_reflection_and_permutation(model, far_away):
    xyz = np.concatenate([model.training_xyz[:50], far_away[:50]])
    moved = -xyz[:, [0, 1, 4, 2, 3]] @ Rotation.random(rng=0).as_matrix() + 3.0
    np.testing.assert_allclose(model.energies(moved), model.energies(xyz), rtol=1e-9, atol=0.01 / CM)


@pytest.mark.parametrize("name", SHAPES)
def test_linear_planar_and_diatomic_molecules_are_smooth_at_their_minimum(name):
    fitted, minimum = mlpes.fit(toy_data(name, 120)), np.array(SHAPES[name][1], dtype=float)
    assert error(fitted, toy_data(name, 200, 1, spread=0.04)) < 3
    exact = differences(lambda xyz: springs(name, xyz)[1], minimum)
    np.testing.assert_allclose(fitted.hessians(minimum)[0], exact, atol=0.02 * abs(exact).max())


def test_the_minimum_may_lie_below_every_label():
    data = toy_data("water", 300)
    fitted = mlpes.fit(data[data.energies > np.quantile(data.energies, 0.3)])
    found = minimize(
        lambda flat: CM * (fitted.energies(flat.reshape(3, 3))[0] + 1),
        fitted.reference.ravel(),
        method="Powell",
    )
    assert found.fun == pytest.approx(0, abs=2)


def test_gradients_help_and_suffice():
    data, new = toy_data("formaldehyde", 25, gradients=True), toy_data("formaldehyde", 200, 1, spread=0.04)
    plain = error(mlpes.fit(data, learn="values"), new)
    assert error(mlpes.fit(data), new) < plain / 5
    alone = mlpes.fit(replace(data, energies=None))
    assert np.std(alone.energies(new.xyz) - new.energies) * CM < plain / 5


def test_a_low_weight_silences_a_wrong_label_whatever_the_weights_scale():
    data, new = toy_data("water", 60), toy_data("water", 100, 1, spread=0.04)
    data.energies[0] += 0.01
    weighted = replace(data, weights=1e-12 * np.where(np.arange(60) == 0, 1e-14, 1.0))
    silenced, trusted = (mlpes.fit(one, check_labels=False) for one in (weighted, data))
    assert error(silenced, new) < error(trusted, new) / 10


def test_repeated_geometries_do_not_narrow_the_trusted_region():
    data, new = toy_data("water", 60), toy_data("water", 100, 1, spread=0.04)
    assert error(mlpes.fit(data[np.repeat(np.arange(60), 2)]), new) < 3


def test_the_users_choices_override():
    data = toy_data("water", 40)
    fitted = mlpes.fit(data, permutations=[[0, 1, 2]], ridge=1e-6, prior=-1.0, layers=2)
    first, _ = fitted.info["layers"]
    assert (len(fitted.permutations), first["lambda"], first["prior"]) == (1, 1e-6, -1.0)
    np.testing.assert_allclose(fitted.layer_energies(data.xyz)[-1], fitted.energies(data.xyz), atol=1e-10)


@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_handful_of_points_is_fitted(count):
    data = toy_data("water", count)
    # No constant does better than the mean, whose error is the standard deviation.
    assert error(mlpes.fit(data), data) < 1e-3 * CM * np.std(data.energies) + 1e-6


@pytest.mark.parametrize("nested", [True, False])
def test_delta_learning_gives_one_whole_surface(nested, tmp_path):
    def costly(data):
        """In eV, and off by a smooth function of the geometry."""
        size = np.linalg.norm(data.xyz[:, 1:] - data.xyz[:, :1], axis=2).sum(1)
        return replace(data, energies=27.211386246 * (data.energies + 0.02 * size - 7), unit="eV")

    cheap, new = toy_data("water", 150), costly(toy_data("water", 100, 1, spread=0.04))
    few = costly(cheap[:12] if nested else toy_data("water", 12, 2))
    mlpes.fit_delta([cheap, few]).save(tmp_path / "delta")
    combined = mlpes.load(tmp_path / "delta")
    assert combined.unit == "eV"
    assert error(combined, new) < error(mlpes.fit(few), new) / 3
    np.testing.assert_allclose(
        combined.gradients(new.xyz[0]).ravel(),
        differences(combined.energies, new.xyz[0], 1e-3)[:, 0],
        atol=1e-3,
    )
    with pytest.raises(InputError, match="whole surface"):
        mlpes.Calculator(mlpes.fit(few, correction=True))


def test_balanced_samples_nest_extend_and_skip_symmetry_copies(ch3cl):
    xyz = ch3cl.xyz[:1500]
    picks = balanced(ch3cl.numbers, xyz, 200)
    np.testing.assert_array_equal(balanced(ch3cl.numbers, xyz, 80), picks[:80])
    np.testing.assert_array_equal(balanced(ch3cl.numbers, xyz, 120, chosen=picks[:80]), picks[80:])
    low, high = np.quantile(ch3cl.energies[:1500], [0.1, 0.97])
    assert min((ch3cl.energies[picks] < low).sum(), (ch3cl.energies[picks] > high).sum()) >= 10
    doubled = np.concatenate([xyz, xyz[:, [0, 1, 3, 4, 2]]])
    assert len(set(balanced(ch3cl.numbers, doubled, 200) % 1500)) == 200


def test_a_farthest_point_sample_is_judged_by_its_late_picks_in_any_order(ch3cl):
    def judged(data):
        problem, _ = Problem.of(data.numbers, Examples(data.xyz, data.energies), FitOptions(), data.unit)
        return problem.places[problem.for_design(()).judged]

    picks = judged(ch3cl[mlpes.sample(ch3cl[:5000], 500, "structure-based")[::-1]])
    assert len(picks) == 250
    assert np.mean(picks < 250) > 0.6
    assert len(judged(ch3cl[:500])) == 500


def product_grid():
    stretches = np.array(list(product(np.linspace(0.88, 1.15, 5), repeat=3)))
    xyz = np.array(SHAPES["water"][1], float) * np.ones((len(stretches), 1, 1))
    angles = np.arctan2(0.76, 0.59) * stretches[:, 2]
    for atom, side in (1, 1), (2, -1):
        directions = np.column_stack([side * np.sin(angles), np.cos(angles)])
        xyz[:, atom, :2] = 0.96 * stretches[:, atom - 1, None] * directions
    return replace(toy_data("water", 1), xyz=xyz, energies=springs("water", xyz)[0] - 1)


@pytest.mark.filterwarnings("ignore::mlpes.surface.suspects.SuspectLabels")
@pytest.mark.parametrize("design", ["scattered", "grid"])
def test_the_order_of_the_rows_changes_nothing_but_the_indices(design):
    data, new = toy_data("water", 90) if design == "scattered" else product_grid(), toy_data("water", 50, 1)
    wrong = np.sort(np.argsort(data.energies)[[10, 30]])
    data.energies[wrong] += 0.01
    order = np.random.default_rng(0).permutation(len(data))
    given, shuffled = mlpes.fit(data), mlpes.fit(data[order])
    assert shuffled.error_models[0].design.kind == design
    assert shuffled.info["layers"] == given.info["layers"]
    np.testing.assert_array_equal(shuffled.energies(new.xyz), given.energies(new.xyz))
    assert set(wrong) <= {suspect.index for suspect in given.suspects}
    assert {order[one.index] for one in shuffled.suspects} == {one.index for one in given.suspects}
    np.testing.assert_array_equal(shuffled.training_xyz, data.xyz[order])
    np.testing.assert_array_equal(shuffled.leave_one_out_errors, given.leave_one_out_errors[order])
