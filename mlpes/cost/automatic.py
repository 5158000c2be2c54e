"""The default cost model: a power law in the molecule's size, times a correction that a kernel learns.

Both act on the logarithm of the cost, so predictions are positive and are medians. Runs are weighted as
under Student's t distribution, which leaves wild timings almost no say.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from mlpes.cost.features import Features, size_terms
from mlpes.cost.molecules import Molecules
from mlpes.krr.cholesky import Cholesky
from mlpes.krr.kernels import Kernel
from mlpes.krr.layer import KernelRidge, Layer, fit_stably
from mlpes.krr.likelihood import negative_log_likelihood
from mlpes.krr.matrices import kernel_matrix
from mlpes.krr.points import Points
from mlpes.krr.system import leave_one_out
from mlpes.krr.term import Term
from mlpes.runtime.threads import run_chunks, serial_blas

_KERNEL = Kernel("matern", nn=1)
_FEWEST_FOR_KERNEL = 8
_TUNING_RUNS = 700
MOST_RUNS = 12_000  # timings are noisy, so more runs would add time and little accuracy
_ROWS = 512  # molecules predicted at a time
_FREEDOM = 4.0  # of the t distribution
_EXPONENTS, _EXPONENT_DOUBT = np.array([2.5, 0.0, 0.0]), np.array([1.5, 1.0, 1.0])
_GROWTH_DOUBT = 0.7  # of the size's exponent, beyond the sizes seen
_UNKNOWN_SCATTER = 0.3


@dataclass(frozen=True, eq=False)
class Trend:
    """log cost = `level` + (size terms - `centre`) . `exponents`, with errors of about `scatter`."""

    centre: np.ndarray
    level: float
    exponents: np.ndarray
    scatter: float
    smallest: np.ndarray
    largest: np.ndarray

    @classmethod
    def fitted(cls, sizes: np.ndarray, logs: np.ndarray) -> Trend:
        """Exponents that the molecules do not settle keep values usual in quantum chemistry."""
        centre, doubt = sizes.mean(axis=0), np.append(_EXPONENT_DOUBT, np.inf)
        terms = np.column_stack([sizes - centre, np.ones(len(logs))])
        excess = logs - terms[:, :-1] @ _EXPONENTS
        errors = excess - np.median(excess)
        for _ in range(12):
            weighted = terms.T * _weights(errors) / _scatter(errors) ** 2
            found = np.linalg.solve(weighted @ terms + np.diag(doubt**-2), weighted @ excess)
            errors = excess - terms @ found
        size_range = np.quantile(_extent(sizes), [0.01, 0.97], axis=0)
        return cls(centre, float(found[-1]), _EXPONENTS + found[:-1], _scatter(errors), *size_range)

    def __call__(self, sizes: np.ndarray) -> np.ndarray:
        """Beyond the usual sizes, the cost never falls with size."""
        growth = np.maximum(sizes[:, 0] - self.largest[0], 0) * max(-self.exponents[0], 0)
        return self.level + (sizes - self.centre) @ self.exponents + growth

    def doubt(self, sizes: np.ndarray) -> np.ndarray:
        """The variance that leaving the usual sizes adds."""
        beyond = _extent(sizes) - _extent(sizes).clip(self.smallest, self.largest)
        return ((_GROWTH_DOUBT * beyond) ** 2).max(axis=1)


def _extent(sizes: np.ndarray) -> np.ndarray:
    """The logarithms of the basis functions and of the electrons."""
    return np.cumsum(sizes[:, :2], axis=1)


def _scatter(errors: np.ndarray) -> float:
    """A standard deviation that ignores outliers, and that a handful of runs cannot shrink to nothing."""
    trust = len(errors) ** 2 / (len(errors) ** 2 + 25)
    return max(trust * 1.48 * float(np.median(np.abs(errors))) + (1 - trust) ** 2 * _UNKNOWN_SCATTER, 1e-4)


def _weights(errors: np.ndarray) -> np.ndarray:
    """The t distribution's, and falling faster still for errors that even it cannot explain."""
    squared = (errors / _scatter(errors)) ** 2
    return (_FREEDOM + 1) / (_FREEDOM + squared) / (1 + (squared / 100) ** 2)


@dataclass(frozen=True, eq=False)
class SubsetPosterior:
    """The regression on the tuning runs alone, whose variance tells cheaply how new a molecule is.

    This is the subset-of-data approximation of a Gaussian process: with k the kernel between a molecule and
    the `centres`, the estimate is k . `coefficients` and its variance 1 - k . `inverse` . k.
    """

    centres: np.ndarray
    coefficients: np.ndarray
    inverse: np.ndarray
    amplitude: float

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The estimates, and their variances in units of `amplitude`."""
        kernel = kernel_matrix(_KERNEL, x, self.centres)
        return kernel @ self.coefficients, (1 - np.einsum("ij,ij->i", kernel @ self.inverse, kernel)).clip(0)


@dataclass(frozen=True, eq=False)
class Correction:
    """The kernel regression of what the trend leaves. `usual` bounds the subset's variance in training."""

    features: Features
    scales: np.ndarray
    layer: Layer
    subset: SubsetPosterior
    usual: float
    limits: tuple[float, float]

    def __call__(self, molecules: Molecules) -> tuple[np.ndarray, np.ndarray]:
        """The correction, and the variance that it has beyond the usual."""
        values, variances = np.zeros((2, len(molecules)))

        def work(start: int, stop: int) -> None:
            x = self.features(molecules[start:stop]) * self.scales
            self.layer.add_to(x, values[start:stop], np.empty((0, x.shape[1])))
            variances[start:stop] = self.subset(x)[1]

        with serial_blas():
            run_chunks(work, len(molecules), _ROWS, "Predicting")
        return values.clip(*self.limits), self.subset.amplitude * (variances - self.usual).clip(0)

    def to_content(self) -> dict[str, Any]:
        return {
            "features": vars(self.features),
            "scales": self.scales,
            "layer": self.layer.to_content(),
            "sketch": vars(self.subset),
            "usual": self.usual,
            "limits": self.limits,
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Correction:
        features, subset = Features(**content["features"]), SubsetPosterior(**content["sketch"])
        layer = Layer.from_content(content["layer"])
        return cls(features, content["scales"], layer, subset, content["usual"], content["limits"])


@dataclass(frozen=True, eq=False)
class Automatic:
    """`scatter` is that of the held-out errors of the logarithm."""

    trend: Trend
    correction: Correction | None
    scatter: float

    def kernel(self, molecules: Molecules) -> np.ndarray | None:
        """The kernel matrix between these molecules, unless the model is the power law alone."""
        if self.correction is None:
            return None
        return kernel_matrix(_KERNEL, self.correction.features(molecules) * self.correction.scales)

    def estimate(self, molecules: Molecules) -> tuple[np.ndarray, np.ndarray]:
        """The costs, and how many times wider than in training their errors should be."""
        sizes = size_terms(molecules)
        logs, variances = self.trend(sizes), self.trend.doubt(sizes)
        if self.correction is not None:
            # Where the kernel knows less than the power law does, the power law takes over.
            values, excess = self.correction(molecules)
            share = self.trend.scatter**2 / (self.trend.scatter**2 + excess)
            logs, variances = logs + share * values, variances + (2 - share) ** 2 * share * excess
        return np.exp(logs), np.sqrt(1 + variances / self.scatter**2)

    @property
    def summary(self) -> str:
        law = f"Power law in the size (exponent {self.trend.exponents[0]:.2f})"
        return law if self.correction is None else f"{law} with a Matern kernel correction"

    def to_content(self) -> dict[str, Any]:
        return vars(self) | {
            "trend": vars(self.trend),
            "correction": self.correction and self.correction.to_content(),
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Automatic:
        correction = content["correction"] and Correction.from_content(content["correction"])
        return cls(Trend(**content["trend"]), correction, content["scatter"])


def fit_automatic(molecules: Molecules, costs: np.ndarray) -> tuple[Automatic, np.ndarray]:
    """The model of runs in random order, and each run's estimate by the others (NaN if it went unused)."""
    sizes, logs = size_terms(molecules), np.log(costs)
    trend = Trend.fitted(sizes, logs)
    left = (logs - trend(sizes))[:MOST_RUNS]
    features = Features.learned(molecules[:MOST_RUNS])
    if len(left) >= _FEWEST_FOR_KERNEL and len(features.group_of_column) and np.ptp(left) > 1e-6:
        correction, errors = _fit_correction(features, features(molecules[:MOST_RUNS]), left)
    else:
        correction, errors = None, -left * np.sqrt(len(left) / max(len(left) - 2, 1))
    held_out = np.full(len(costs), np.nan)
    held_out[: len(errors)] = np.exp(logs[: len(errors)] + errors)
    return Automatic(trend, correction, _scatter(errors)), held_out


def _fit_correction(features: Features, x: np.ndarray, y: np.ndarray) -> tuple[Correction, np.ndarray]:
    count = min(len(y), _TUNING_RUNS)
    with serial_blas():
        scales, ridge, weights = _tune(x[:count], y[:count], features.group_of_column)
        x = x * scales
        factor = Cholesky(kernel_matrix(_KERNEL, x[:count]), ridge / weights)
        coefficients = factor.solve(y[:count])
        errors, own_variances = leave_one_out(factor, coefficients)
        inverse = factor.inverse()
    subset = SubsetPosterior(x[:count], coefficients, inverse, float(coefficients @ y[:count]) / count)

    # A run is wild if the subset's fit, not having seen it, misses it by far more than its variance explains.
    estimates, variances = subset(x)
    estimates[:count], variances[:count] = y[:count] + errors, (own_variances - ridge / weights).clip(0)
    weights = _weights((y - estimates) / np.sqrt(1 + variances / ridge))

    fit = fit_stably(
        KernelRidge([Term.plain(_KERNEL, x.shape[1])], ridge, ridge), Points(x, y, noise=1 / weights)
    )
    fitted = y - fit.remainder.y
    errors = fit.leave_one_out().errors
    # Costs are skewed even in the logarithm, and the prediction is to be their median.
    shift = -float(np.median(errors)) * len(y) / (len(y) + 100)
    margin = 0.25 * np.ptp(fitted)
    limits = float(fitted.min() - margin), float(fitted.max() + margin)
    usual = float(np.quantile(variances, 0.98))
    return Correction(
        features, scales, replace(fit.layer, prior=shift), subset, usual, limits
    ), errors + shift


def _tune(x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """The features' scales, the ridge and the runs' weights, by marginal likelihood.

    A prior holds the groups' log scales together, so that noisy timings cannot single one out by chance.
    """
    columns, count = np.arange(x.shape[1])[None], groups.max() + 1
    prior = place = np.append(np.full(count, -2.5), -4.0)
    covariance = np.diag(np.append(np.full(count, 0.3**2), 4.0**2))
    covariance[:count, :count] += 1.5**2
    precision, weights = np.linalg.inv(covariance), _weights(y)

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        term = Term(_KERNEL, columns, np.exp(logs[groups]))
        value, (slopes,), by_ridge = negative_log_likelihood([term], Points(x, y), np.exp(logs[-1]) / weights)
        by_scale = np.bincount(groups, np.einsum("id,id->d", slopes.by_x, x), count)
        pull = precision @ (logs - prior)
        return len(y) * value + pull @ (logs - prior) / 2, len(y) * np.append(by_scale, by_ridge.sum()) + pull

    bounds = [(-7.0, 2.0)] * count + [(-18.0, 5.0)]
    for _ in range(2):
        place = minimize(
            objective, place, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 10}
        ).x
        scales, ridge = np.exp(place[groups]), float(np.exp(place[-1]))
        factor = Cholesky(kernel_matrix(_KERNEL, x * scales), ridge / weights)
        errors, variances = leave_one_out(factor, factor.solve(y))
        weights = _weights(errors / np.sqrt(1 + (variances - ridge / weights).clip(0) / ridge))
    return scales, ridge, weights
