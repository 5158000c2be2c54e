"""Closed forms for fits without some points, against really refitting."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mlpes.krr.kernels import Kernel
from mlpes.krr.layer import KernelRidge, fit_layer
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


@given(st.integers(0, 1000), st.booleans())
def test_points_set_aside_are_judged_as_by_refitting(seed, with_slopes):
    points, aside = waves(seed, with_slopes), np.array([3, 11, 30])
    deviations = Pursuit(ESTIMATOR, points).residuals(aside).deviations
    np.testing.assert_allclose(deviations[aside], without(points, aside).y, atol=1e-7)
    if not with_slopes:
        np.testing.assert_allclose(deviations[7], without(points, [7, *aside]).y[0], atol=1e-7)
