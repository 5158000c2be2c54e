"""From a Gaussian-process variance, which has no scale of its own, to a standard deviation that holds.

    sigma(x) = factor(value, variance) * sqrt(variance + nugget(value))

The nugget is the ridge that labels of that value were given: what the fit takes for noise. The factor is
measured on held-out points, as a function of the predicted value, since errors are larger at the rim than one
stationary kernel can express. Far from the data no held-out point can vouch for it, and there it grows to
what the labels themselves say of the function's amplitude.
"""

from dataclasses import dataclass

import numpy as np

from mlpes.krr.outliers import very_high

_KNOTS = (0.0, 0.1, 0.35, 0.65, 1.0)  # shares of the labels' range
_COVERAGE = 0.96  # of held-out errors, which tuning has seen, so that 95 % of new ones are covered
_NORMAL_QUANTILE = 1.959964
_LEAST_FOR_TRENDS, _LEAST_FOR_SLOPE = 30, 150  # held-out points
_PULL = 0.5  # towards the trend of the mean errors, which steadies that of the largest in small sets
_FEW_POINTS = 8.0  # n points give a factor of exp(8 / n): hyperparameters can fit so few by themselves
_FEW_GROUPS = 3.0  # likewise, since the errors within a group rise and fall together
# A scale that rests on few groups or points is itself uncertain, which fattens the tails as in Student's t. A
# 95 % interval hardly feels that, but a single result that must hold at four deviations does: its `tail`
# factor.
_TAIL = 6.0
_NUGGET_BANDS = 8
_FAR = (
    1.0,
    4.0,
)  # logarithms of the variance over the held-out points', between which the far factor sets in
_ALIKE = 3.0  # the width, in the logarithm, within which variances count as alike


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Errors (estimate - label) at the training points `rows`, and the variances there without any ridge.

    They were held out in so many `groups`, or singly if that is 0.
    """

    rows: np.ndarray
    errors: np.ndarray
    variances: np.ndarray
    groups: int = 0


class Calibration:
    """`ridges` go with the `labels`. `surprises` are the squared errors of predicting each label from those
    before it alone, over their `variances`; in a random order these span all variances from the prior's down.
    """

    def __init__(
        self,
        labels: np.ndarray,
        ridges: np.ndarray,
        held_out: HeldOut,
        surprises: np.ndarray,
        variances: np.ndarray,
    ):
        high = very_high(labels)
        low, top = labels.min(), labels[~high].max()
        self._knots = low + (top - low or 1.0) * np.array(_KNOTS)
        bands = np.array_split(np.argsort(labels), min(_NUGGET_BANDS, len(labels)))
        self._nuggets = np.array([np.median([labels[b], np.log(ridges[b])], axis=1) for b in bands]).T
        own = labels[held_out.rows]
        values = own + held_out.errors
        if high.any():
            # Very high points get a knot of their own, or they would set the errors at the top of the well.
            self._knots = np.append(self._knots, labels[high].min())
            values = np.where(high[held_out.rows], own, values)
        expected = np.maximum(held_out.variances, 0) + self.nuggets(values)
        sizes = np.log(np.maximum(np.abs(held_out.errors), 1e-15 * np.abs(labels).max() + 1e-300))
        # A point may be held out with several groups, and still says no more than once.
        shares = 1 / np.bincount(held_out.rows)[held_out.rows]
        # Large sets also show how much faster or slower than its root the error grows with the variance.
        self._span = np.quantile(
            np.log(expected),
            [0.0, 0.99] if not held_out.groups and len(shares) >= _LEAST_FOR_SLOPE else [0.5, 0.5],
        )
        self._trend = _bounding_trend(
            self._predictors(np.log(expected), values), sizes - 0.5 * np.log(expected), shares
        )
        self._trend[1:] += _FEW_POINTS / len(labels) - np.log(_NORMAL_QUANTILE)
        self._trend[1:] += _FEW_GROUPS / (held_out.groups + 2) if held_out.groups else 0.0
        self.tail = np.exp(_TAIL / ((held_out.groups or len(labels)) + 2))
        self._usual = np.log(np.quantile(expected, 0.9))
        grid = self._usual + np.arange(0.0, 40.0)
        nearness = np.exp(-np.abs(grid[:, None] - np.log(variances)) / _ALIKE)
        self._far = grid, 0.5 * np.log(nearness @ surprises / nearness.sum(axis=1) + 1e-300)

    def nuggets(self, values: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(values, *self._nuggets))

    def factors(self, variances: np.ndarray, values: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(variances, 0) + self.nuggets(values))
        near, far = self._predictors(logs, values) @ self._trend, np.interp(logs, *self._far)
        return np.exp(near + np.interp(logs - self._usual, _FAR, (0, 1)) * np.maximum(far - near, 0))

    def deviations(self, variances: np.ndarray, values: np.ndarray) -> np.ndarray:
        """One standard deviation of a new label about its estimate."""
        return self.factors(variances, values) * np.sqrt(np.maximum(variances, 0) + self.nuggets(values))

    def _predictors(self, log_variances: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The log deviation, within the span that was held out, and a hat function for each knot."""
        hats = [np.interp(values, self._knots, peak) for peak in np.eye(len(self._knots))]
        return np.column_stack([0.5 * (np.clip(log_variances, *self._span) - self._span.mean()), *hats])


def _bounding_trend(predictors: np.ndarray, sizes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Coefficients whose trend lies above `_COVERAGE` of the `sizes`: a steadied quantile regression.

    All `predictors` but the first add up to 1.
    """
    trend, unit = np.zeros(predictors.shape[1]), np.eye(predictors.shape[1])
    if shares.sum() >= _LEAST_FOR_TRENDS:
        # Least squares first, then reweighted towards the largest errors, which decide the coverage.
        centred = predictors - predictors.mean(axis=0)
        trend = np.linalg.solve(centred.T * shares @ centred + unit, centred.T * shares @ sizes)
        change = np.zeros(len(trend))
        for _ in range(50):
            excess = sizes - centred @ (trend + change)
            excess -= np.quantile(excess, _COVERAGE)
            weights = shares * np.where(excess > 0, _COVERAGE, 1 - _COVERAGE) / np.hypot(excess, 0.1)
            weighted = centred.T * weights
            change += np.linalg.solve(weighted @ centred + _PULL * unit, weighted @ excess - _PULL * change)
        trend += change
        trend[0] = np.clip(trend[0], -0.75, 0.5)  # so that doubt still grows with the variance
    trend[1:] += np.quantile(sizes - predictors @ trend, _COVERAGE, method="higher")
    # Where few points set the bound, it is more often too low than too high.
    trend[1:] += 1 / np.sqrt(1 + shares @ predictors[:, 1:])
    return trend
