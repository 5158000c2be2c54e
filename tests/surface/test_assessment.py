"""K-fold tests, learning curves and error statistics from Python."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from scipy.stats import linregress
from toy_surfaces import toy_data

import mlpes
from mlpes.runtime.errors import InputError
from mlpes.surface.assessment import cross_validate, learning_curve
from mlpes.surface.statistics import error_statistics, errors_by_range
from mlpes.surface.tuning import pairing

FIXED = {"sigma": 1.0, "ridge": 1e-9, "prior": "mean"}


def test_each_fold_is_estimated_by_a_model_that_lacks_it():
    data, folds = toy_data("water", 14, gradients=True), [np.arange(0, 12, 2), np.arange(1, 12, 2)]
    found = cross_validate(data, folds, **FIXED)
    for held, fitted in (folds, folds[::-1]):
        energies, gradients = mlpes.fit(data[fitted], **FIXED).energies_and_gradients(data.xyz[held])
        np.testing.assert_array_equal(found.values[held], energies)
        np.testing.assert_array_equal(found.gradients[held], gradients)
    assert np.isnan(found.values[12:]).all()
    errors = (found.gradients - data.gradients)[:12]
    assert found.gradient_statistics["mae"] == pytest.approx(np.abs(errors).mean())


def test_a_learning_curve_of_vectors_falls():
    x = np.random.default_rng(0).uniform(-2, 2, (200, 2))
    curve = learning_curve((x, np.sin(x).sum(axis=1)), [0.5, 10], repeats=2, **FIXED)
    assert (curve.sizes.tolist(), curve.errors.shape) == ([10, 100], (2, 2))
    assert curve.means[1] < curve.means[0] / 10
    assert curve.deviations.all()
    assert curve.power_law[1] == pytest.approx(np.log10(curve.means[0] / curve.means[1]))


def test_a_shift_is_looked_for_once_and_in_the_whole_set():
    data = toy_data("water", 40)
    with pytest.raises(InputError, match="shifted by one line"):
        learning_curve(replace(data, energies=np.roll(data.energies, 1), unit="hartree"), [20], **FIXED)
    with patch.object(pairing, "Pursuit", wraps=pairing.Pursuit) as fits:
        learning_curve(data, [14], repeats=1)
        assert not mlpes.fit(data, check_shift=False, **FIXED).suspects
    assert fits.call_count == 3  # as given, and shifted either way


@pytest.mark.parametrize("folds", [1, 11, [[0, 1]], [[0, 1], [1, 2]], [[0], [10]], [[0], []]])
def test_folds_that_cannot_test_are_refused(folds):
    with pytest.raises(InputError, match="folds"):
        cross_validate(toy_data("water", 10), folds, **FIXED)


def test_a_size_must_leave_test_points():
    with pytest.raises(InputError, match="from 2 to 9"):
        learning_curve(toy_data("water", 10), [5, 10], **FIXED)


def test_statistics_skip_missing_references_and_count_from_zero():
    references, estimates = np.array([np.nan, 1.0, 2.0, 3.0, 4.0]), np.array([9.0, 1.1, 2.0, 2.6, 4.2])
    found, line = error_statistics(estimates, references, "eV"), linregress(references[1:], estimates[1:])
    assert (found["n"], found["outliers"][0]["index"], found["largest_positive"]["index"]) == (4, 3, 4)
    assert found["largest_cm1"] == pytest.approx(-0.4 * 8065.544)
    np.testing.assert_allclose(
        [found[name] for name in ("b", "a", "r", "se_b", "se_a")],
        [line.slope, line.intercept, line.rvalue, line.stderr, line.intercept_stderr],
    )
    ranges = errors_by_range((estimates - references)[1:], np.array([0, 10, 250, 420]))
    assert [(one["from"], one["n"]) for one in ranges] == [(0, 2), (200, 1), (400, 1)]
