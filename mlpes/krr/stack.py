"""Fitting self-correcting layers one after another: each learns what the earlier ones left."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mlpes.krr.layer import Fit, KernelRidge, Layer, fit_stably
from mlpes.krr.points import Points
from mlpes.krr.system import exact_limit
from mlpes.krr.validation import error_size, random_folds

_FOLDS = 5
_SPOT_CHECK_FROM, _SPOT_ROWS = 12_000, 3000  # rows in the fit, and rows left out in turn


class Stack:
    """The `layers` fitted to `points` so far, a report on each, and the `remainder` of the labels."""

    def __init__(self, points: Points):
        self.points = self.remainder = points
        self.layers: list[Layer] = []
        self.reports: list[dict[str, Any]] = []
        self._exact: Fit | None = None
        self._spot_checks: np.ndarray | None = None

    def add(self, estimator: KernelRidge, ridge_was_given: bool = False) -> None:
        """Fit one more layer, exactly where memory allows."""
        self.release()
        if self.points.rows <= exact_limit():
            self._exact = fit_stably(estimator, self.remainder)
            self._append(self._exact.layer, self._exact.remainder)
            if ridge_was_given and self._exact.estimator is not estimator:
                asked, used = estimator.main_ridge, self._exact.estimator.main_ridge
                message = f"the kernel matrix is singular with lambda = {asked:g}, so {used:g} was used"
                warnings.warn(message, stacklevel=2)
            return
        from mlpes.krr.low_rank import fit_low_rank

        fit = fit_low_rank(estimator, self.remainder)
        self._spot_checks = fit.held_out_errors
        self._append(fit.layer, fit.remainder)
        held_out_rmse = float(np.sqrt(np.nanmean(fit.held_out_errors**2)))
        self.reports[-1] |= {"rank": fit.rank, "held_out_rmse": held_out_rmse}

    def repeat(self) -> None:
        """One more layer of the last estimator, from its factorisation if that is at hand."""
        if self._exact is None:
            self.add(self.layers[-1].estimator)
        else:
            self._exact = fit_stably(self._exact.estimator, self.remainder, self._exact.system)
            self._append(self._exact.layer, self._exact.remainder)

    def release(self) -> None:
        """Free the last layer's matrix."""
        self._exact = None

    def held_out_errors(self, seed: int, spot_check: bool = False) -> np.ndarray | None:
        """Estimate - label by leave-one-out, or by five folds for several layers.

        A low-rank fit, and a large one if a `spot_check` will do, has them at random points; NaN elsewhere.
        """
        count, rows = len(self.points), self.points.rows
        if self._spot_checks is not None or count < 2:
            return self._spot_checks
        spot_check = spot_check and rows > _SPOT_CHECK_FROM
        if len(self.layers) == 1 and self._exact is not None:
            if not spot_check:
                return self._exact.leave_one_out().errors
            chosen = np.random.default_rng(seed).permutation(count)[: -(-_SPOT_ROWS * count // rows)]
            return self._exact.spot_check(chosen)
        # Later layers learn from every earlier label, so leaving a point out means refitting them all.
        self.release()
        errors, estimators = np.full(count, np.nan), [layer.estimator for layer in self.layers]
        for fitted, held in random_folds(self.points, min(_FOLDS, count), seed)[: 1 if spot_check else None]:
            errors[held] = -held_out_remainder(estimators, self.points, fitted, held).y[held]
        return errors

    def _append(self, layer: Layer, remainder: Points) -> None:
        kernel = layer.expansions[0].term.kernel
        report: dict[str, Any] = {"kernel": kernel.name}
        if kernel.name != "linear":
            report |= {"c": kernel.c} if kernel.name == "polynomial" else {"sigma": kernel.sigma}
        report |= {"lambda": layer.estimator.main_ridge, "prior": layer.prior}
        if len(remainder.sloped):
            report["gradient_lambda"] = layer.slope_ridge
        self.layers.append(layer)
        self.reports.append({**report, "training_rmse": error_size(remainder.y)})
        self.remainder = remainder


def held_out_remainder(
    estimators: Sequence[KernelRidge], points: Points, fitted: np.ndarray, held: np.ndarray
) -> Points:
    """What these layers, fitted to some of the points, leave of the labels there and at the `held` ones."""
    stack, outside = Stack(points[fitted]), points[held]
    for estimator in estimators:
        stack.add(estimator)
        outside = stack.layers[-1].left_of(outside)
    y, slopes = points.y.copy(), None if points.slopes is None else points.slopes.copy()
    for rows, part in ((fitted, stack.remainder), (held, outside)):
        y[rows] = part.y
        if slopes is not None:
            slopes[rows] = part.slopes
    return replace(points, y=y, slopes=slopes)
