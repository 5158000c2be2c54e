from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from mlpes.krr import blocks, cholesky, stack, system
from mlpes.krr.kernels import Kernel
from mlpes.krr.layer import KernelRidge, fit_layer
from mlpes.krr.likelihood import negative_log_likelihood
from mlpes.krr.low_rank import fit_low_rank
from mlpes.krr.points import Points
from mlpes.krr.regression import regress
from mlpes.krr.settings import Settings
from mlpes.krr.system import cross_rows, kernel_triangle
from mlpes.krr.term import Term
from mlpes.krr.validation import in_farthest_point_order
from mlpes.runtime.errors import InputError
from mlpes.sampling.picking import Picker

SWAP = np.array([[0, 1, 2], [1, 0, 2]])


def wave(count, seed=0, slopes=False):
    """sin(x0 + x1) cos(x2), which the swap leaves unchanged, with slopes along two random directions."""
    random = np.random.default_rng(seed)
    x, tangents = random.uniform(-1.5, 1.5, (count, 3)), random.normal(size=(count, 2, 3))
    total = x[:, 0] + x[:, 1]
    along = np.cos(total) * np.cos(x[:, 2])
    gradients = np.column_stack([along, along, -np.sin(total) * np.sin(x[:, 2])])
    y = np.sin(total) * np.cos(x[:, 2])
    return Points(x, y, tangents, np.einsum("igd,id->ig", tangents, gradients)) if slopes else Points(x, y)


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def test_predictions_equal_a_plain_solve():
    points, new = wave(400), wave(50, 1)
    model = regress(points.x, points.y + 3, Settings(sigma=0.8, ridge=1e-4, prior="mean"))
    weights = np.linalg.solve(
        np.exp(-(cdist(points.x, points.x) ** 2) / 1.28) + 1e-4 * np.eye(400), points.y - points.y.mean()
    )
    expected = 3 + points.y.mean() + np.exp(-(cdist(new.x, points.x) ** 2) / 1.28) @ weights
    np.testing.assert_allclose(model.predict(new.x), expected, atol=1e-9)


@pytest.mark.parametrize("name", ["gaussian", "periodic"])
def test_leave_one_out_equals_refitting_also_where_some_points_lack_slopes(name):
    points = wave(14, slopes=True)
    points.slopes[::3] = np.nan
    estimator = KernelRidge([Term.plain(Kernel(name, 1.0, period=9.0), 3, SWAP)], 1e-4, 1e-3)
    left_out = fit_layer(estimator, points).leave_one_out()
    refits = [fit_layer(estimator, points[np.arange(14) != k]).layer.left_of(points[[k]]) for k in range(14)]
    np.testing.assert_allclose(left_out.errors, [-part.y[0] for part in refits], atol=1e-8)
    np.testing.assert_allclose(
        left_out.slope_errors, [-refits[k].slopes[0] for k in points.sloped], atol=1e-8
    )


def test_repeats_and_permuted_copies_are_left_out_together():
    points = wave(40)
    twice = np.vstack([points.x, points.x[:, SWAP[1]]]), np.tile(points.y, 2)
    once = regress(points.x, points.y, Settings(sigma=1.0, ridge=1e-6, cross_validate=True), SWAP)
    both = regress(*twice, Settings(sigma=1.0, ridge=2e-6, cross_validate=True), SWAP)
    np.testing.assert_allclose(both.held_out_errors, np.tile(once.held_out_errors, 2), atol=1e-7)


def test_the_matrix_between_two_sets_agrees_with_the_triangle():
    points, terms = wave(9, slopes=True), [Term.plain(Kernel("matern", 0.7), 3, SWAP)]
    points.slopes[2] = np.nan
    full = cross_rows(terms, points, points)
    np.testing.assert_allclose(full, full.T, atol=1e-13)
    np.testing.assert_allclose(np.tril(full), np.tril(kernel_triangle(terms, points)), atol=1e-13)


@pytest.mark.parametrize("frequency, size", [(1e-4, 1e3), (1.0, 1.0), (1e4, 1e-3)])
def test_the_default_search_is_as_good_as_a_dense_grid_at_any_scale(frequency, size):
    points = wave(120)
    x, y = points.x / frequency, size * (points.y + np.random.default_rng(0).normal(scale=0.02, size=120))
    found = regress(x, y, Settings(cross_validate=True))
    grid = [
        rmse(
            regress(x, y, Settings(sigma=sigma / frequency, ridge=ridge, cross_validate=True)).held_out_errors
        )
        for sigma in 2.0 ** np.arange(-1, 3, 0.5)
        for ridge in 10.0 ** np.arange(-10, 0)
    ]
    assert rmse(found.held_out_errors) < 1.03 * min(grid)


def test_the_search_finds_a_function_that_a_small_subset_cannot_show():
    x = np.random.default_rng(0).random((1000, 1))
    model = regress(x[:900], np.sin(700 * x[:900, 0]), Settings())
    assert np.median(np.abs(model.predict(x[900:]) - np.sin(700 * x[900:, 0]))) < 1e-3


def test_only_a_farthest_point_list_is_taken_for_one():
    x = wave(3000).x
    assert in_farthest_point_order(x[Picker(x).take(500)])
    assert not in_farthest_point_order(x[:500])
    assert not in_farthest_point_order(1 / np.linspace(1, 5, 500)[:, None])


def test_repeated_points_without_a_ridge_give_a_sound_model_and_a_warning():
    points, new = wave(150), wave(30, 1)
    y = np.concatenate([points.y, points.y + 1e-3])
    with pytest.warns(UserWarning, match="singular with lambda = 0"):
        model = regress(np.vstack([points.x, points.x]), y, Settings(sigma=1.5, ridge=0.0))
    assert rmse(model.predict(new.x) - new.y) < 0.01


def test_each_layer_learns_what_the_earlier_ones_left():
    points, settings = wave(60), Settings(sigma=1.0, ridge=0.1)
    first = regress(points.x, points.y, settings)
    second = regress(points.x, points.y - first.predict(points.x), settings)
    both = regress(points.x, points.y, replace(settings, layers=2))
    new = wave(20, 1).x
    np.testing.assert_allclose(both.predict(new), first.predict(new) + second.predict(new), atol=1e-12)
    assert both.reports[1]["training_rmse"] == pytest.approx(rmse(both.predict(points.x) - points.y))


def test_a_searched_second_layer_finds_detail_that_the_first_leaves():
    x = np.random.default_rng(0).random((400, 1))
    y = 30 * x[:, 0] ** 2 + np.exp(-(((x[:, 0] - 0.5) / 0.02) ** 2))
    model = regress(x[:300], y[:300], Settings(ridge=1e-2, layers=2))
    first, second = (rmse(values - y[300:]) for values in model.running_sums(x[300:]))
    assert second < 0.5 * first


@pytest.mark.parametrize(("values", "slopes"), [(True, False), (True, True), (False, True)])
def test_the_likelihoods_derivatives_equal_differences(values, slopes):
    points = replace(wave(25, slopes=slopes), fit_values=values)
    ridges, stretch = points.ridges(1e-3, 1e-2), np.array([0.3, 0.3, -0.7])

    def value(scale=0.0, amplitude=0.0, ridge=0.0):
        term = Term(Kernel("matern", 0.5, 3), SWAP, np.exp(scale * stretch), np.exp(amplitude))
        return negative_log_likelihood([term], points, ridges * np.exp(ridge))

    _, (through,), by_ridges = value()
    analytic = {
        "scale": through.along(points.x, points.known_tangents) @ stretch,
        "amplitude": through.by_log_amplitude,
        "ridge": by_ridges.sum(),
    }
    for name, derivative in analytic.items():
        assert derivative == pytest.approx(
            (value(**{name: 1e-5})[0] - value(**{name: -1e-5})[0]) / 2e-5, rel=1e-5
        )


@pytest.mark.parametrize("slopes", [False, True])
def test_a_low_rank_fit_beats_an_exact_one_of_its_rank_and_reports_its_error(slopes):
    points, new = wave(2500, slopes=slopes), wave(1000, 1)
    estimator = KernelRidge([Term(Kernel("matern", 1.0, 4), SWAP, np.ones(3))], 1e-10, 1e-10)
    fit = fit_low_rank(estimator, points, rank=150)
    exact = fit_layer(estimator, points[: 50 if slopes else 150]).layer
    error = rmse(fit.layer.left_of(new).y)
    assert error < 0.5 * rmse(exact.left_of(new).y)
    assert 0.4 * error < np.sqrt(np.nanmean(fit.held_out_errors**2)) < 2.5 * error


def test_a_set_beyond_the_exact_limit_is_solved_at_low_rank(monkeypatch):
    monkeypatch.setattr(stack, "exact_limit", lambda: 100)
    points, new = wave(400), wave(50, 1)
    model = regress(points.x, points.y, Settings(sigma=1.5, ridge=1e-10))
    assert "Too large for an exact fit" in model.remarks()[0]
    assert rmse(model.predict(new.x) - new.y) < 1e-3


def test_a_large_matrix_is_factorised_by_blocks_to_the_same_result(monkeypatch):
    monkeypatch.setattr(blocks, "WIDTH", 300)
    points = wave(1100)
    matrix = np.exp(-cdist(points.x, points.x))
    factor = cholesky.Cholesky(np.tril(matrix), 0.01)
    inverse = np.linalg.inv(matrix + 0.01 * np.eye(1100))
    np.testing.assert_allclose(factor.solve(points.y), inverse @ points.y, atol=1e-9)
    np.testing.assert_allclose(factor.inverse_diagonal(), inverse.diagonal(), rtol=1e-9)
    with pytest.raises(cholesky.SingularKernel):
        cholesky.Cholesky(np.tril(matrix), -1.0)


@given(st.integers(1, 30), st.integers(1, 30), st.sampled_from("CF"))
def test_a_square_is_added_by_blocks_to_one_triangle(rows, columns, order):
    a = np.array(np.random.default_rng(rows).normal(size=(rows, columns)), order=order)
    target = np.ones((columns, columns), order="F")
    with patch.object(blocks, "WIDTH", 7):
        blocks.add_square(target, -1.0, a)
    np.testing.assert_allclose(target, 1 - np.triu(a.T @ a), atol=1e-12)


@pytest.mark.parametrize(("name", "slopes"), [("gaussian", False), ("gaussian", True), ("periodic", False)])
def test_a_spot_check_equals_leave_one_out_where_it_looks(monkeypatch, name, slopes):
    monkeypatch.setattr(system, "_SPOT_ROWS_AT_ONCE", 7)
    points, chosen = wave(60, slopes=slopes)[np.arange(70) % 60], np.arange(65, 0, -3)
    estimator = KernelRidge([Term.plain(Kernel(name, 1.0, period=9.0), 3, SWAP)], 1e-4, 1e-3)
    errors = fit_layer(estimator, points).spot_check(chosen)
    known = ~np.isnan(errors)
    assert known[chosen].all()
    assert known.sum() < 35
    expected = fit_layer(estimator, points).leave_one_out().errors
    np.testing.assert_allclose(errors[known], expected[known], atol=1e-9)


@pytest.mark.parametrize(("layers", "expected"), [(1, 20), (2, 40)])
def test_only_a_large_fit_that_allows_it_is_spot_checked(monkeypatch, layers, expected):
    monkeypatch.setattr(stack, "_SPOT_CHECK_FROM", 150)
    monkeypatch.setattr(stack, "_SPOT_ROWS", 20)

    def checked(count, allowed):
        points = wave(count)
        settings = Settings(sigma=1.0, ridge=1e-6, layers=layers, cross_validate=True, spot_check=allowed)
        return np.isfinite(regress(points.x, points.y, settings).held_out_errors).sum()

    assert (checked(100, True), checked(200, False), checked(200, True)) == (100, 200, expected)


def test_a_set_beyond_every_limit_is_refused_at_once():
    with pytest.raises(InputError, match="at most 2,000,000"):
        regress(np.zeros((2_000_001, 1)), np.zeros(2_000_001), Settings())


@pytest.mark.parametrize(("count", "validation"), [(400, None), (60, 4)])
def test_the_search_draws_the_same_subsets_and_folds_in_any_order(count, validation):
    points, order = wave(count), np.random.default_rng(1).permutation(count)
    y = points.y + np.random.default_rng(0).normal(scale=0.02, size=count)
    given, shuffled = (
        regress(points.x[rows], y[rows], Settings(validation=validation)).reports[0]
        for rows in (np.arange(count), order)
    )
    for name in ("sigma", "lambda", "validation_error"):
        assert shuffled[name] == pytest.approx(given[name], rel=1e-6)
