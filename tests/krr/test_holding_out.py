"""Closed forms for fits without some points, against really refitting."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlpes.krr.kernels import Kernel
from mlpes.krr.layer import KernelRidge, Layer, fit_layer
from mlpes.krr.outliers import Pursuit
from mlpes.krr.points import Points
from mlpes.krr.term import Term

ESTIMATOR = KernelRidge([Term.plain(Kernel("matern", 0.7, 3), 2)], 1e-6, 1e-6)


def waves(seed, with_slopes):
    x = np.random.default_rng(seed).uniform(-2, 2, (31, 2))
    y = np.sin(x).sum(axis=1)
    slopes = (np.tile(np.eye(2), (31, 1, 1)), np.cos(x)) if with_slopes else ()
    return Points(x, y - np.median(y), *slopes)


def without(points, group):
    return fit_layer(ESTIMATOR, points[np.delete(np.arange(len(points)), group)]).layer.left_of(points[group])


@given(st.integers(0, 1000), st.booleans())
def test_groups_are_left_out_as_by_refitting(seed, with_slopes):
    points, groups = waves(seed, with_slopes), [np.arange(8), np.arange(5, 20, 2)]
    found, expected = (
        fit_layer(ESTIMATOR, points).leave_out(groups),
        [without(points, group) for group in groups],
    )
    np.testing.assert_array_equal(found.points, np.concatenate(groups))
    np.testing.assert_allclose(-found.errors, np.concatenate([part.y for part in expected]), atol=1e-7)
    if with_slopes:
        np.testing.assert_allclose(
            -found.slope_errors, np.vstack([part.slopes for part in expected]), atol=1e-7
        )


def test_values_that_are_not_fitted_change_nothing_but_the_constant():
    points, estimator = waves(0, with_slopes=True), replace(ESTIMATOR, ridge=None)
    wild = replace(points, y=1e20 * np.cos(np.arange(31)))
    fit = fit_layer(estimator, points)
    np.testing.assert_array_equal(fit_layer(estimator, wild).coefficients, fit.coefficients)
    assert not fit.coefficients[:31].any()
    np.testing.assert_allclose(fit.layer.left_of(points).y, 0, atol=0.01 * np.ptp(points.y))
    assert fit.layer.to_content()["ridge"] == 1e30  # as in stored models
    assert Layer.from_content(fit.layer.to_content()).ridge is None


@pytest.mark.parametrize("how", ["singly", "in groups", "by a spot check"])
def test_a_fit_to_slopes_alone_is_held_out_as_by_refitting(how):
    points, estimator = waves(1, with_slopes=True), replace(ESTIMATOR, ridge=None)
    points.slopes[4] = np.nan
    groups = [np.arange(8), np.arange(5, 20, 2)] if how == "in groups" else list(np.arange(31)[:, None])
    fit, expected = fit_layer(estimator, points), []
    for group in groups:
        layer = fit_layer(estimator, points[np.delete(np.arange(31), group)]).layer
        errors = -layer.left_of(points).y
        expected += list(errors[group] - errors.mean())
    if how == "by a spot check":
        found = fit.spot_check(np.arange(31))
    else:
        found = fit.leave_out(groups if how == "in groups" else ()).errors
    np.testing.assert_allclose(found, expected - np.mean(expected), atol=1e-7)


@given(st.integers(0, 1000), st.booleans())
def test_points_set_aside_are_judged_as_by_refitting(seed, with_slopes):
    points, aside = waves(seed, with_slopes), np.array([3, 11, 30])
    deviations = Pursuit(ESTIMATOR, points).residuals(aside).deviations
    np.testing.assert_allclose(deviations[aside], without(points, aside).y, atol=1e-7)
    if not with_slopes:
        np.testing.assert_allclose(deviations[7], without(points, [7, *aside]).y[0], atol=1e-7)
