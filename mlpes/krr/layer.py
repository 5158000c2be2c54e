"""One fitted layer: a prior plus kernel expansions, with the estimator that made it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from mlpes.krr.cholesky import SingularKernel
from mlpes.krr.expansion import Expansion
from mlpes.krr.points import Points
from mlpes.krr.system import LeftOut, System
from mlpes.krr.term import Term
from mlpes.runtime.errors import FitError
from mlpes.runtime.threads import run_chunks

_NO_RIDGE_IN_FILES = 1e30  # how the model file spells a ridge of None


@dataclass(frozen=True, eq=False)
class KernelRidge:
    """A kernel ridge regression before it has data: f(x) = `prior` + sum_i c_i k(x, x_i).

    The kernel k is the sum of the `terms`, and (K + ridges) c = targets - prior. Values have the `ridge` and
    slopes the `slope_ridge`. With a `ridge` of None, the values are not fitted, but for their mean.
    """

    terms: Sequence[Term]
    ridge: float | None
    slope_ridge: float
    prior: float | Literal["mean"] = 0.0

    def masked(self, points: Points) -> Points:
        """The points, with their values masked unless those are fitted."""
        return replace(points, fit_values=False) if self.ridge is None else points

    def ridges(self, points: Points) -> np.ndarray:
        """One for each row. That of a masked value only keeps its own block of the matrix regular."""
        if self.ridge is not None:
            return points.ridges(self.ridge, self.slope_ridge)
        return np.where(self.masked(points).fitted, points.ridges(0.0, self.slope_ridge), self._size(points))

    def system(self, points: Points) -> System:
        return System(self.terms, self.masked(points), self.ridges(points))

    def centred(self, points: Points) -> tuple[float, np.ndarray]:
        """The prior and the targets less it."""
        prior = float(points.y.mean()) if self.prior == "mean" or self.ridge is None else float(self.prior)
        return prior, self.masked(replace(points, y=points.y - prior)).targets()

    def stiffer(self, points: Points) -> KernelRidge:
        """With ten times the ridges, and at least what rounding the kernel's own size amounts to."""
        return self.with_ridges_from(1e-15 * self._size(points), factor=10)

    def with_ridges_from(self, least: float, factor: float = 1.0) -> KernelRidge:
        """With `factor` times the ridges, and none below `least`."""
        ridge = None if self.ridge is None else max(factor * self.ridge, least)
        return replace(self, ridge=ridge, slope_ridge=max(factor * self.slope_ridge, least))

    @property
    def main_ridge(self) -> float:
        """What a user calls lambda: the values' ridge, or the slopes' if those alone are fitted."""
        return self.slope_ridge if self.ridge is None else self.ridge

    def _size(self, points: Points) -> float:
        return sum(float(np.abs(term.own_values(points.x)).max()) for term in self.terms)


@dataclass(frozen=True, eq=False)
class Layer:
    prior: float
    expansions: Sequence[Expansion]
    ridge: float | None
    slope_ridge: float

    @property
    def estimator(self) -> KernelRidge:
        return KernelRidge(
            [expansion.term for expansion in self.expansions], self.ridge, self.slope_ridge, self.prior
        )

    def add_to(self, x: np.ndarray, values: np.ndarray, gradients: np.ndarray) -> None:
        """As `Expansion.add_to`. The prior comes last, since it may dwarf the rest."""
        for expansion in self.expansions:
            expansion.add_to(x, values, gradients)
        values += self.prior

    def left_of(self, points: Points) -> Points:
        """The points with this layer's predictions taken off their labels."""
        x, values = points.x, np.zeros(len(points))
        gradients = np.zeros(x.shape if len(points.sloped) else (0, 0))
        chunk = self.expansions[0].chunk_size()
        run_chunks(lambda a, b: self.add_to(x[a:b], values[a:b], gradients[a:b]), len(x), chunk)
        if points.tangents is None or not len(points.sloped):
            return replace(points, y=points.y - values)
        slopes = points.slopes - np.einsum("igd,id->ig", points.tangents, gradients)
        return replace(points, y=points.y - values, slopes=slopes)

    def to_content(self) -> dict[str, Any]:
        return vars(self) | {
            "expansions": [expansion.to_content() for expansion in self.expansions],
            "ridge": _NO_RIDGE_IN_FILES if self.ridge is None else self.ridge,
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Layer:
        ridge = None if content["ridge"] == _NO_RIDGE_IN_FILES else content["ridge"]
        expansions = list(map(Expansion.from_content, content["expansions"]))
        return cls(**{**content, "expansions": expansions, "ridge": ridge})


@dataclass(frozen=True, eq=False)
class Fit:
    """A layer with the system that it solves and the `remainder` of the labels that it leaves."""

    estimator: KernelRidge
    layer: Layer
    system: System
    coefficients: np.ndarray
    remainder: Points

    def leave_one_out(self) -> LeftOut:
        """This spends the system's factor."""
        return self.leave_out(())

    def leave_out(self, groups: Sequence[np.ndarray]) -> LeftOut:
        """As `System.leave_out`."""
        left_out = self.system.leave_out(self.coefficients, groups)
        return replace(left_out, errors=self._value_errors(left_out.errors, left_out.points))

    def spot_check(self, chosen: np.ndarray) -> np.ndarray:
        """As `System.spot_check`."""
        return self._value_errors(self.system.spot_check(self.coefficients, chosen), slice(None))

    def _value_errors(self, found: np.ndarray, points: np.ndarray | slice) -> np.ndarray:
        """Of masked values the system knows only how their estimates change, and no constant."""
        if self.estimator.ridge is not None:
            return found
        errors = found - self.remainder.y[points]
        return errors - np.nanmean(errors)


def fit_layer(estimator: KernelRidge, points: Points, system: System | None = None) -> Fit:
    """Fit exactly this estimator, reusing its factorised `system` if given. Raises SingularKernel."""
    system = system or estimator.system(points)
    prior, targets = estimator.centred(points)
    coefficients = system.solve(targets)
    n, left = len(points), system.ridges * coefficients
    layer = Layer(prior, system.expansions(coefficients), estimator.ridge, estimator.slope_ridge)
    if estimator.ridge is None:
        # Slopes fix no constant: take the one that makes the mean error zero.
        left[:n] = layer.left_of(Points(points.x, points.y)).y
        layer = replace(layer, prior=prior + float(left[:n].mean()))
        left[:n] -= left[:n].mean()
    remainder = replace(points, y=left[:n])
    if points.slopes is not None and len(points.sloped):
        slopes = points.slopes.copy()
        slopes[points.sloped] = left[n:].reshape(len(points.sloped), -1)
        remainder = replace(remainder, slopes=slopes)
    return Fit(estimator, layer, system, coefficients, remainder)


def fit_stably(estimator: KernelRidge, points: Points, system: System | None = None) -> Fit:
    """As `fit_layer`, raising the ridges until the system can be solved. The layer records the ones used."""
    for _ in range(20):
        try:
            return fit_layer(estimator, points, system)
        except SingularKernel:
            estimator, system = estimator.stiffer(points), None
    raise FitError("the kernel matrix is singular whatever lambda is; check the kernel's parameters")
