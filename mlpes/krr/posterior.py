"""How uncertain a regression is: the Gaussian-process variance, calibrated on held-out errors."""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from mlpes.errors import FitError
from mlpes.krr.cholesky import Cholesky
from mlpes.krr.layer import Recipe, fit_stably
from mlpes.krr.matrices import cross_matrix
from mlpes.krr.points import Points
from mlpes.krr.system import IGNORED, cross_rows
from mlpes.threads import run_blas_chunks

_MOST_ROWS = 8000  # beyond this the variance comes from a subset, since each point costs rows**2
_LEAST_RIDGE = 2e-13  # of the kernel's size: smaller variances drown in rounding errors
_KNOTS = (0.0, 0.1, 0.35, 0.65, 1.0)  # shares of the labels' range
_CHUNK = 512
_COVERAGE = 0.96  # of held-out errors, which tuning has seen, so that 95 % of new ones are covered
_NORMAL_QUANTILE = 1.959964
_LEAST_FOR_TRENDS, _PULL = 30, 0.5


class Posterior:
    """Standard deviations such that 1.96 of them hold 95 % of the errors.

    Their logarithm is linear in the variance's logarithm, and piecewise linear in the predicted value.
    `errors` are the whole model's held-out errors at `points`, if known.
    """

    def __init__(self, recipe: Recipe, points: Points, errors: np.ndarray | None):
        if len(points) < 3:
            raise FitError("uncertainties need at least 3 training points to be calibrated on")
        kept = np.sort(
            np.random.default_rng(0).permutation(len(points))[: len(points) * _MOST_ROWS // points.rows]
        )
        self._floor = _LEAST_RIDGE * float(
            np.mean(sum(term.own_values(points.x[:100]) for term in recipe.terms))
        )
        if errors is None and min(recipe.ridge, recipe.slope_ridge) < self._floor:
            errors = np.full(len(points), np.nan)
            errors[kept] = fit_stably(recipe, points[kept]).leave_one_out().errors
        resolved = replace(
            recipe, ridge=max(recipe.ridge, self._floor), slope_ridge=max(recipe.slope_ridge, self._floor)
        )
        fit = fit_stably(resolved, points[kept])
        if not isinstance(fit.system.factor, Cholesky):
            raise FitError("this kernel is not positive definite, so it defines no uncertainties")
        self._terms, self._points = recipe.terms, fit.system.points
        self._factor = deepcopy(fit.system.factor)  # its inverse, which leaving out makes, is too inexact
        left_out = fit.leave_one_out()
        self._anchor = None
        if recipe.ridge == IGNORED:
            # Slopes leave the constant open, so only differences from the training points' mean are known.
            own = cross_matrix(self._terms, self._points.x, self._points.x).mean()
            self._anchor = own, self._whitened(self._points.x).mean(0)
            variances = self._variances(self._points.x)
        else:
            variances = left_out.variances - fit.system.ridges[: len(kept)]
        if errors is None:
            errors, labels = left_out.errors, self._points.y
        else:
            others = np.setdiff1d(np.flatnonzero(np.isfinite(errors)), kept)[:_MOST_ROWS]
            variances, kept = np.append(variances, self._variances(points.x[others])), np.append(kept, others)
            known = np.isfinite(errors[kept])
            variances, kept = variances[known], kept[known]
            errors, labels = errors[kept], points.y[kept]
        self._calibrate(variances, labels + errors, errors, labels)
        self.held_out_deviations = np.full(len(points), np.nan)
        self.held_out_deviations[kept] = self._calibrated(variances, labels + errors)

    def deviations(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        """At points `x` where the model predicts `values`."""
        return self._calibrated(self._variances(x), values)

    def covariances(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The posterior's correlations among `x`, scaled to the calibrated deviations."""
        whitened = self._whitened(x)
        matrix = cross_matrix(self._terms, x, x) - whitened @ whitened.T
        raw = np.sqrt(np.maximum(matrix.diagonal(), 0.05 * self._floor))
        factors = self.deviations(x, values) / raw
        return matrix * factors * factors[:, None]

    def _whitened(self, x: np.ndarray) -> np.ndarray:
        rows = cross_rows(self._terms, Points(x, np.zeros(len(x))), self._points)
        return self._factor.whiten(rows.T, overwrite=True).T

    def _variances(self, x: np.ndarray) -> np.ndarray:
        variances = np.empty(len(x))

        def work(start: int, stop: int) -> None:
            part = x[start:stop]
            prior, whitened = sum(term.own_values(part) for term in self._terms), self._whitened(part)
            if self._anchor is not None:
                prior = prior + self._anchor[0] - 2 * cross_matrix(self._terms, part, self._points.x).mean(1)
                whitened -= self._anchor[1]
            variances[start:stop] = prior - np.einsum("ij,ij->i", whitened, whitened)

        run_blas_chunks(work, len(x), _CHUNK, "Uncertainties")
        return variances

    def _predictors(self, variances: np.ndarray, values: np.ndarray) -> np.ndarray:
        low, high = self._range
        height = np.clip((values - low) / (high - low or 1.0), 0, 1)
        hats = [np.interp(height, _KNOTS, peak) for peak in np.eye(len(_KNOTS))]
        return np.column_stack([0.5 * np.log(np.maximum(variances, 0) + 0.05 * self._floor), *hats])

    def _calibrate(
        self, variances: np.ndarray, values: np.ndarray, errors: np.ndarray, labels: np.ndarray
    ) -> None:
        self._range = labels.min(), labels.max()
        predictors = self._predictors(variances, values)
        sizes = np.log(np.maximum(np.abs(errors), 1e-15 * np.abs(labels).max() + 1e-300))
        self._trends = np.eye(predictors.shape[1])[0]
        centred = predictors - predictors.mean(0)
        if len(errors) >= _LEAST_FOR_TRENDS:
            # Least squares first, then reweighted towards the trend of the largest errors, which decide the
            # coverage. A pull towards the last estimate steadies small sets.
            self._trends += np.linalg.solve(
                centred.T @ centred + np.eye(len(self._trends)), centred.T @ (sizes - centred[:, 0])
            )
            change = np.zeros(len(self._trends))
            for _ in range(50):
                excess = sizes - centred @ (self._trends + change)
                excess -= np.quantile(excess, _COVERAGE)
                weighted = centred.T * np.where(excess > 0, _COVERAGE, 1 - _COVERAGE) / np.hypot(excess, 0.1)
                change += np.linalg.solve(
                    weighted @ centred + _PULL * np.eye(len(self._trends)), weighted @ excess - _PULL * change
                )
            self._trends += change
            self._trends[0] = np.clip(self._trends[0], 0.25, 1.5)  # so that doubt still grows beyond the data
        self._trends[1:] += np.quantile(sizes - predictors @ self._trends, _COVERAGE, method="higher")
        # Where few points set the bound, it is more often too low than too high.
        self._trends[1:] += 1 / np.sqrt(1 + predictors[:, 1:].sum(0))

    def _calibrated(self, variances: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.exp(self._predictors(variances, values) @ self._trends) / _NORMAL_QUANTILE
