"""The marginal likelihood of a regression, with its analytic derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from mlpes.krr.cholesky import Cholesky
from mlpes.krr.expansion import weighted_sums
from mlpes.krr.points import Points
from mlpes.krr.slope_rows import weighted_slope_sums
from mlpes.krr.system import factorise
from mlpes.krr.term import Term


@dataclass(frozen=True, eq=False)
class TermSlopes:
    """The objective's derivatives through one term: in its log amplitude, the features and the tangents."""

    by_log_amplitude: float
    by_x: np.ndarray
    by_tangents: np.ndarray

    def along(self, x: np.ndarray, tangents: np.ndarray) -> np.ndarray:
        """For each feature, the derivative as its column of x and of the tangents moves by these arrays."""
        return np.einsum("id,id->d", self.by_x, x) + np.einsum("igd,igd->d", self.by_tangents, tangents)


def negative_log_likelihood(
    terms: Sequence[Term], points: Points, ridges: np.ndarray
) -> tuple[float, list[TermSlopes], np.ndarray]:
    """Minus the log likelihood per row, and its derivatives through the terms and in each row's log ridge.

    The overall variance takes its best value, which leaves log(y A^-1 y) / 2 + log|A| / (2 rows) for
    A = K + diag(ridges). The values are centred already, and either all points have slopes or none has.
    See Rasmussen and Williams, Gaussian Processes for Machine Learning, 2006, eqs. 5.8 and 5.9.
    """
    rows = int(points.fitted.sum())
    value, weights = likelihood_weights(factorise(terms, points, ridges)[0], points.targets(), points.fitted)
    slopes = []
    for term in terms:
        if len(points.sloped):
            total, by_x, by_tangents = weighted_slope_sums(term, points, weights)
        else:
            sums, by_x = weighted_sums(term, points.x, weights)
            total, by_tangents = float(sums.sum()), points.known_tangents
        share = term.amplitude / rows
        slopes.append(TermSlopes(0.5 * share * total, share * by_x, share * by_tangents))
    return value, slopes, 0.5 * weights.diagonal() * ridges / rows


def likelihood_weights(factor: Cholesky, targets: np.ndarray, fitted: np.ndarray) -> tuple[float, np.ndarray]:
    """That value for the `fitted` rows, and W such that it changes by sum(W dA) / (2 rows).

    This spends the factor.
    """
    rows, coefficients = int(fitted.sum()), factor.solve(targets)
    quadratic = float(targets @ coefficients)
    value = 0.5 * (np.log(quadratic) + factor.log_determinant(fitted) / rows)
    weights = blas.dger(-rows / quadratic, coefficients, coefficients, a=factor.inverse().T, overwrite_a=1).T
    weights[~fitted] = 0.0
    return value, weights
