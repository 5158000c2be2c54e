"""One fitted layer: a prior plus kernel expansions, with the estimator that made it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from mlpes.krr.cholesky import SingularKernel
from mlpes.krr.expansion import Expansion
from mlpes.krr.points import Points
from mlpes.krr.system import IGNORED, LeftOut, System
from mlpes.krr.term import Term
from mlpes.runtime.errors import FitError
from mlpes.runtime.threads import run_chunks


@dataclass(frozen=True, eq=False)
class KernelRidge:
    """Everything that fixes a layer but its data. A `ridge` of IGNORED learns from slopes alone."""

    terms: Sequence[Term]
    ridge: float
    slope_ridge: float
    prior: float | Literal["mean"] = 0.0

    def system(self, points: Points) -> System:
        return System(self.terms, points, points.ridges(self.ridge, self.slope_ridge))

    def centred(self, points: Points) -> tuple[float, np.ndarray]:
        """The prior and the targets less it."""
        prior = float(points.y.mean()) if self.prior == "mean" or self.ridge == IGNORED else float(self.prior)
        return prior, replace(points, y=points.y - prior).targets()

    def stiffer(self, points: Points) -> "KernelRidge":
        """With ten times the ridges, and at least what rounding the kernel's own size amounts to."""
        least = 1e-15 * sum(float(np.abs(term.own_values(points.x)).max()) for term in self.terms)
        ridge = IGNORED if self.ridge == IGNORED else max(10 * self.ridge, least)
        return replace(self, ridge=ridge, slope_ridge=max(10 * self.slope_ridge, least))


@dataclass(frozen=True, eq=False)
class Layer:
    prior: float
    expansions: Sequence[Expansion]
    ridge: float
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
        return {**vars(self), "expansions": [expansion.to_content() for expansion in self.expansions]}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "Layer":
        return cls(**{**content, "expansions": list(map(Expansion.from_content, content["expansions"]))})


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
        if self.estimator.ridge == IGNORED:
            return replace(left_out, errors=left_out.errors - left_out.errors.mean())
        return left_out

    def spot_check(self, chosen: np.ndarray) -> np.ndarray:
        """As `System.spot_check`."""
        errors = self.system.spot_check(self.coefficients, chosen)
        return errors - np.nanmean(errors) if self.estimator.ridge == IGNORED else errors


def fit_layer(estimator: KernelRidge, points: Points, system: System | None = None) -> Fit:
    """Fit exactly this estimator, reusing its factorised `system` if given. Raises SingularKernel."""
    system = system or estimator.system(points)
    prior, targets = estimator.centred(points)
    coefficients = system.solve(targets)
    n, left = len(points), system.ridges * coefficients
    if estimator.ridge == IGNORED:
        # Slopes fix no constant: take the one that makes the mean error zero.
        prior += float(left[:n].mean())
        left[:n] -= left[:n].mean()
    remainder = replace(points, y=left[:n])
    if points.slopes is not None and len(points.sloped):
        slopes = points.slopes.copy()
        slopes[points.sloped] = left[n:].reshape(len(points.sloped), -1)
        remainder = replace(remainder, slopes=slopes)
    layer = Layer(prior, system.expansions(coefficients), estimator.ridge, estimator.slope_ridge)
    return Fit(estimator, layer, system, coefficients, remainder)


def fit_stably(estimator: KernelRidge, points: Points, system: System | None = None) -> Fit:
    """As `fit_layer`, raising the ridges until the system can be solved. The layer records the ones used."""
    for _ in range(20):
        try:
            return fit_layer(estimator, points, system)
        except SingularKernel:
            estimator, system = estimator.stiffer(points), None
    raise FitError("the kernel matrix is singular whatever lambda is; check the kernel's parameters")
