"""How uncertain a regression is: the Gaussian-process covariance, calibrated on held-out errors.

With A = K + ridges = L L^T, the covariance of the errors at x and z is k(x, z) - (L^-1 k_x) . (L^-1 k_z)
(Rasmussen and Williams, Gaussian Processes for Machine Learning, 2006, eq. 2.24).
"""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from mlpes.krr.calibration import Calibration, HeldOut
from mlpes.krr.cholesky import Cholesky
from mlpes.krr.layer import Fit, KernelRidge, fit_stably
from mlpes.krr.matrices import cross_matrix, remoteness
from mlpes.krr.points import Points
from mlpes.krr.system import cross_rows
from mlpes.krr.validation import groups_among
from mlpes.runtime.errors import FitError
from mlpes.runtime.threads import run_blas_chunks

_MOST_ROWS = 8000  # beyond this the variance comes from a subset, since each point costs rows**2
_LEAST_RIDGE = 1e-14  # of the kernel's size: smaller variances drown in rounding errors
_CHUNK = 512


class Posterior:
    """Standard deviations such that 1.96 of them hold 95 % of the errors at new points.

    They are calibrated by holding out each of the `groups` of points, or without any, each point. `errors`
    are the whole model's leave-one-out errors, if known. `held_out` is what the calibration saw.
    """

    def __init__(
        self,
        estimator: KernelRidge,
        points: Points,
        errors: np.ndarray | None,
        groups: Sequence[np.ndarray] = (),
    ):
        if len(points) < 3:
            raise FitError("uncertainties need at least 3 training points to be calibrated on")
        self.kept = np.random.default_rng(0).permutation(len(points))
        self.kept = kept = self.kept[: len(points) * _MOST_ROWS // points.rows]
        groups = groups_among(groups, kept)
        self._floor = _LEAST_RIDGE * float(
            np.mean(sum(t.own_values(points.x[:100]) for t in estimator.terms))
        )
        if errors is None and not groups and min(estimator.main_ridge, estimator.slope_ridge) < self._floor:
            errors = np.full(len(points), np.nan)
            errors[kept] = fit_stably(estimator, points[kept]).leave_one_out().errors
        fit = fit_stably(estimator.with_ridges_from(self._floor), points[kept])
        if not isinstance(fit.system.factor, Cholesky):
            raise FitError("this kernel is not positive definite, so it defines no uncertainties")
        self._terms, self._points = estimator.terms, fit.system.points
        self._factor = deepcopy(fit.system.factor)  # its inverse, which leaving out makes, is too inexact
        self._anchor = None
        if estimator.ridge is None:
            # Slopes leave the constant open, so only differences from the training points' mean are known.
            own = cross_matrix(self._terms, self._points.x, self._points.x).mean()
            self._anchor = own, self._whitened(self._points.x).mean(0)
        used = self._points.fitted
        surprises = self._factor.whiten(fit.estimator.centred(self._points)[1])[used]
        if self._anchor is None or points.y.any():
            self.held_out = self._hold_out(fit, points, errors, groups)
        else:
            # No value is known to hold out. The later slopes, each foreseen from those before, set the scale.
            variances, last = self._variances(self._points.x), np.resize(surprises[::-1], len(kept))
            self.held_out = HeldOut(kept, last * np.sqrt(np.maximum(variances, 0) + self._floor), variances)
        nuggets = points.ridges(fit.estimator.main_ridge if self._anchor is None else self._floor, 0.0)[
            : len(points)
        ]
        self._calibration = Calibration(
            points.y, nuggets, self.held_out, surprises**2, self._factor.diagonal[used] ** 2
        )
        values = points.y[self.held_out.rows] + self.held_out.errors
        self.held_out_deviations = self._calibration.deviations(self.held_out.variances, values)

    def _hold_out(
        self, fit: Fit, points: Points, errors: np.ndarray | None, groups: Sequence[np.ndarray]
    ) -> HeldOut:
        left_out = fit.leave_out(groups)
        rows, variances = self.kept[left_out.points], left_out.variances - fit.system.ridges[left_out.points]
        if self._anchor is not None:
            variances = self._variances(points.x[rows])
        if errors is None or groups:
            return HeldOut(rows, left_out.errors, variances, len(groups))
        others = np.setdiff1d(np.flatnonzero(np.isfinite(errors)), rows)[:_MOST_ROWS]
        variances, rows = np.append(variances, self._variances(points.x[others])), np.append(rows, others)
        known = np.isfinite(errors[rows])
        return HeldOut(rows[known], errors[rows[known]], variances[known])

    def deviations(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        """At points `x` where the model predicts `values`."""
        return self._calibration.deviations(self._variances(x), values)

    def covariances(self, x: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Among new labels at `x`; the diagonal holds the squared `deviations`."""
        matrix = self._covariances(x)
        factors = self._calibration.factors(matrix.diagonal(), values)
        np.einsum("ii->i", matrix)[:] = np.maximum(matrix.diagonal(), 0) + self._calibration.nuggets(values)
        return matrix * factors * factors[:, None]

    def variances_of_sums(self, x: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The variance of weights[:, k] . f(x) for each k. Noise belongs to labels, and is no part of f."""
        matrix = self._covariances(x)
        factors = self._calibration.tail * self._calibration.factors(matrix.diagonal(), values)
        weights = weights * factors[:, None]
        rounding = 0.01 * self._floor * (weights**2).sum(axis=0)
        return np.maximum(np.einsum("ik,ik->k", weights, matrix @ weights), rounding)

    def nearest(self, x: np.ndarray) -> np.ndarray:
        """For each of `x`, the training point that is closest in the kernel's own measure."""
        return self.kept[remoteness(self._terms, x, self._points.x).argmin(axis=1)]

    def _covariances(self, x: np.ndarray) -> np.ndarray:
        prior, whitened = cross_matrix(self._terms, x, x), self._whitened(x)
        if self._anchor is not None:
            shared = cross_matrix(self._terms, x, self._points.x).mean(1)
            prior += self._anchor[0] - shared - shared[:, None]
            whitened -= self._anchor[1]
        return prior - whitened @ whitened.T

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
