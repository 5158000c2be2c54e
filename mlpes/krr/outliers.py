"""Finding the labels that all the others contradict.

With A = K + ridges = L L^T, the chi-square of the labels y is |L^-1 y|^2. To leave out some rows is to let
their labels take any value, which projects the matching columns of L^-1 out of the whitened labels L^-1 y.
Taking the row with the largest standardised leave-one-out error again and again is therefore orthogonal
matching pursuit. Unlike a list of the largest errors, it is not misled by the neighbours that a wrong label
drags along.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlpes.krr.cholesky import Cholesky
from mlpes.krr.layer import KernelRidge
from mlpes.krr.matrices import remoteness
from mlpes.krr.points import Points
from mlpes.krr.system import factorise
from mlpes.krr.term import Term

_POINTS_A_PICK = 150  # Larger sets give up several points at once, since each step reads the whole matrix.
# What it costs in log likelihood to call a label wrong: odds of about 1 in 1,000, and a size that may lie
# anywhere in ten decades.
_OUTLIER_COST = 11.0
_LOOK_AHEAD = 12  # picks beyond twice the best number so far, since wrong labels can hide one another
_MOST_WRONG = 0.12  # share of the labels; more than that are noise, not exceptions
_NEIGHBOURS, _PEERS = 10, 20  # points nearest in place and in value, whose scores say what is usual
_FENCE = 3.0  # times the width of the labels' bulk, beyond which a label is very high


@dataclass(frozen=True, eq=False)
class Residuals:
    """For each point, from the fit without it and without the points set aside.

    `deviations` are label - estimate and `variances` their variances, in the kernel's own scale. `scores` are
    the largest of |deviation| / sqrt(variance) over a point's value and slopes, and `slope_deviations` the
    largest |deviation| of its slopes. A value that is not fitted has no deviation.
    """

    deviations: np.ndarray
    variances: np.ndarray
    scores: np.ndarray
    slope_deviations: np.ndarray


class Pursuit:
    """One factorised regression, from which points can be set aside cheaply. Raises SingularKernel."""

    def __init__(self, estimator: KernelRidge, points: Points):
        points = estimator.masked(points)
        factor = factorise(estimator.terms, points, estimator.ridges(points))[0]
        centred = replace(points, y=points.y - np.median(points.y)).targets()
        self._prepare(factor, centred, points.per_row(np.arange(len(points))), points.fitted)

    def _prepare(self, factor: Cholesky, targets: np.ndarray, owners: np.ndarray, used: np.ndarray) -> None:
        """Each row belongs to the point that `owners` names, and is `used` unless it is masked."""
        self._count, self._owners, self._used = int(owners.max()) + 1, owners, used
        self._log_determinant = factor.log_determinant(used)
        self._whitened = factor.whiten(targets)
        self._columns = factor.inverse_factor()
        for row, entries in enumerate(self._columns, 1):
            entries[row:] = 0.0  # The factor leaves its other triangle undefined.
        self._precisions = np.einsum("ij,ij->j", self._columns, self._columns)

    def candidates(self, most: int, first: np.ndarray) -> tuple[np.ndarray, float]:
        """Up to `most` points that fit worst, after the points `first`, and how well the rest then fit.

        That loss is the negative log likelihood where the pursuit is best cut short, at a price for each
        point given up. It compares the hyperparameters of one data set, whatever wrong labels it holds.
        """
        left, precisions = self._whitened.copy(), self._precisions.copy()
        basis, aside = np.empty((len(left), 0)), np.zeros(self._count, bool)
        rows_left, log_determinant, price, best = int(self._used.sum()), self._log_determinant, 0.0, np.inf
        picked, paying, enough = first, False, _LOOK_AHEAD
        while True:
            if len(rows := self._rows(picked)):
                columns = self._columns[:, rows]
                for _ in range(2):  # Once is not enough where columns are nearly parallel.
                    columns = columns - basis @ (basis.T @ columns)
                new, triangle = np.linalg.qr(columns)
                along, sizes = new.T @ left, np.abs(triangle.diagonal())
                left, basis = left - new @ along, np.hstack([basis, new])
                precisions -= ((new.T @ self._columns) ** 2).sum(axis=0)
                aside[picked], rows_left = True, rows_left - len(rows)
                log_determinant += 2 * np.log(sizes).sum()
                typical = np.sqrt(left @ left / rows_left) + 1e-300
                price += paying * (
                    np.log(np.hypot(along, typical) / sizes).sum() + _OUTLIER_COST * len(picked)
                )
            deviance = rows_left * (np.log(left @ left / rows_left + 1e-300) + 1) + log_determinant
            if deviance / 2 + price < best:
                best, enough = deviance / 2 + price, 2 * int(aside.sum()) + _LOOK_AHEAD
            room = min(most + len(first), enough) - int(aside.sum())
            if room <= 0:
                return np.flatnonzero(aside), best
            scores = self._largest(np.abs(left @ self._columns) / np.sqrt(self._resolved(precisions)))
            ranked = np.argsort(-np.where(aside, -1.0, scores), kind="stable")
            picked, paying = ranked[: min(room, 1 + self._count // _POINTS_A_PICK)], True

    def residuals(self, aside: np.ndarray) -> Residuals:
        """How every point compares with the fit to the others that are not `aside`."""
        left, precisions, rows = self._whitened, self._precisions, self._rows(aside)
        if len(rows):
            basis, triangle = np.linalg.qr(self._columns[:, rows])
            along = basis.T @ left
            left = left - basis @ along
            precisions = self._resolved(precisions - ((basis.T @ self._columns) ** 2).sum(axis=0))
        deviations, variances = left @ self._columns / precisions, 1 / precisions
        if len(rows):
            inverse = np.linalg.inv(triangle)
            deviations[rows], variances[rows] = inverse @ along, (inverse**2).sum(axis=1)
        return self._of_points(deviations, variances, self._largest(np.abs(deviations) / np.sqrt(variances)))

    def _of_points(self, deviations: np.ndarray, variances: np.ndarray, scores: np.ndarray) -> Residuals:
        """From the deviations and variances of the rows."""
        of_slopes = self._largest(np.abs(deviations) * (np.arange(len(deviations)) >= self._count))
        return Residuals(deviations[: self._count], variances[: self._count], scores, of_slopes)

    def _rows(self, points: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self._owners, points) & self._used)

    def _resolved(self, precisions: np.ndarray) -> np.ndarray:
        """What is left of a precision is a difference, which rounding can take to zero."""
        return np.maximum(precisions, 1e-14 * self._precisions)

    def _largest(self, of_rows: np.ndarray) -> np.ndarray:
        largest = np.zeros(self._count)
        np.maximum.at(largest, self._owners[self._used], of_rows[self._used])
        return largest


def very_high(values: np.ndarray) -> np.ndarray:
    """Which values lie far above the bulk: Tukey's outer fence, widened for skewed distributions."""
    low, high = np.quantile(values, [0.1, 0.75])
    return values > high + _FENCE * (high - low) if high > low else np.zeros(len(values), bool)


@dataclass(frozen=True, eq=False)
class Verdict:
    """The points that stay `aside`, with the `ratios` of their scores to the usual ones.

    The `residuals` are those without them, and `amplitude` is a typical score.
    """

    aside: np.ndarray
    ratios: np.ndarray
    residuals: Residuals
    amplitude: float


def contradicted(
    estimator: KernelRidge, points: Points, barred: np.ndarray, bar: float, negligible: tuple[float, float]
) -> Verdict:
    """The points whose score is `bar` times what is usual around them. Raises SingularKernel.

    The pursuit's candidates are set aside and then readmitted, the most harmless first, so that wrong labels
    neither hide behind each other nor set the standard. The `barred` points are judged, but never judge.
    Deviations of a value and of a slope that are `negligible` do not count.
    """
    return judge(Pursuit(estimator, points), estimator.terms, points, barred, bar, negligible)


def judge(
    pursuit: Pursuit,
    terms: Sequence[Term],
    points: Points,
    barred: np.ndarray,
    bar: float,
    negligible: tuple[float, float],
) -> Verdict:
    """As `contradicted`, for any pursuit. The `points` say which are near each other in place and value."""
    aside = pursuit.candidates(most_wrong(len(points)), barred)[0]
    apart = np.argsort(remoteness(terms, points.x[aside], points.x), axis=1)
    residuals, ratios = pursuit.residuals(aside), np.empty(0)
    for share in (0.5, 1.0):
        while len(aside):
            small = np.abs(residuals.deviations[aside]) < negligible[0]
            small &= residuals.slope_deviations[aside] < negligible[1]
            ratios = _excess_ratios(residuals, points.y, aside, apart) * ~small
            stays = (ratios > share * bar) | np.isin(aside, barred)
            if stays.all():
                break
            aside, apart, ratios = aside[stays], apart[stays], ratios[stays]
            residuals = pursuit.residuals(aside)
    return Verdict(aside, ratios, residuals, float(_root_mean_square(np.delete(residuals.scores, aside))))


def most_wrong(count: int) -> int:
    return int(_MOST_WRONG * count + 0.5)


def _excess_ratios(residuals: Residuals, y: np.ndarray, aside: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """The scores of the points `aside` over the usual ones. `apart` ranks all by distance from each."""
    scores, kept = residuals.scores, np.delete(np.arange(len(y)), aside)
    neighbours = apart[~np.isin(apart, aside)].reshape(len(aside), -1)[:, :_NEIGHBOURS]
    estimates = y[aside] - residuals.deviations[aside]
    peers = kept[np.argsort(np.abs(y[kept] - estimates[:, None]), axis=1)[:, :_PEERS]]
    local = np.maximum(_root_mean_square(scores[neighbours]), _root_mean_square(scores[peers]))
    # Right labels have heavier tails at the rim, where the variance is large, and in small sets.
    isolation = (residuals.variances[aside] / np.median(residuals.variances[kept])) ** 0.25
    leeway = np.clip(isolation / np.sqrt(2), 1, 3) * (1 + 15 / len(y))
    return scores[aside] / (leeway * np.maximum(local, _root_mean_square(scores[kept])) + 1e-300)


def _root_mean_square(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=-1))
