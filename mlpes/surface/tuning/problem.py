"""What the automatic model has to learn, and the hyperparameters that it may choose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mlpes.descriptors.classic import classic_descriptor
from mlpes.descriptors.descriptor import Descriptor
from mlpes.descriptors.valence import Valence
from mlpes.krr.kernels import Kernel
from mlpes.krr.layer import KernelRidge
from mlpes.krr.outliers import very_high
from mlpes.krr.repeats import repeat_labels
from mlpes.krr.term import Term
from mlpes.krr.validation import in_farthest_point_order
from mlpes.molecules.units import conversion
from mlpes.surface.options import FitOptions
from mlpes.surface.theory_level import Examples

LIKELIHOOD_ROWS = 1000
_FEWEST_POINTS = 30  # in a subset, however many rows each brings
_TYPICAL_POINTS = 5000
_TOLERABLE_ROUNDING = 1.5e-3  # cm-1; more would show in finite differences and exported code
_ROUNDING_SHARE = 2e-8  # of the range of the energies, which is tolerated in any case


@dataclass(frozen=True, eq=False)
class Hyperparameters:
    """A point's ridge is exp(log_ridge + growth * height), its height going from 0 to 1 over the labels."""

    valence: Valence
    lengths: np.ndarray
    shapes: np.ndarray
    scales: np.ndarray
    order: int = 5
    log_ridge: float = -20.0
    log_slope_ridge: float = -18.0
    growth: float = 2.0

    @cached_property
    def descriptor(self) -> Descriptor:
        return self.valence.descriptor(self.shapes, self.lengths)

    @property
    def term(self) -> Term:
        """Its sigma gives every order the curvature of a Gaussian of unit width."""
        kernel, columns = Kernel("matern", (2 * self.order - 1) ** -0.5, self.order), self.valence.columns
        return Term(kernel, columns, self.scales[self.valence.classes], 1 / len(columns))


@dataclass(frozen=True, eq=False)
class Problem:
    """What is to be learned. `wavenumber` is 1 cm-1 in the labels' unit.

    `repeats` gives for each point the first with its geometry; only those are tuned on, since the others
    would pass for perfect predictions. Nor are the `suspects` and the `walls` of a screening. Errors at
    points before `first_judged` do not count, and `groups` of points are held out together.
    """

    examples: Examples
    options: FitOptions
    wavenumber: float
    repeats: np.ndarray
    first_judged: int
    groups: Sequence[np.ndarray] = ()
    suspects: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    walls: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @classmethod
    def of(cls, numbers: np.ndarray, examples: Examples, options: FitOptions, unit: str) -> "Problem":
        """`options` must hold the permutations."""
        choices = FitOptions(descriptor="ID", invariant_kernel=True, permutations=options.permutations)
        inverse = classic_descriptor(numbers, choices, None)
        x = inverse.features(examples.xyz)
        # A farthest-point list begins with isolated points, whose errors say nothing about the unchosen ones.
        first_judged = len(x) // 2 if in_farthest_point_order(x[:500] / x.mean(0)) else 0
        return cls(
            examples, options, conversion("cm-1", unit), repeat_labels(x, inverse.columns), first_judged
        )

    def first_guess(self, valence: Valence) -> Hyperparameters:
        """Shapes like those of real bonds, and every feature equally relevant."""
        xyz = self.examples.xyz[self.order[~self.very_high[self.order]][:_TYPICAL_POINTS]]
        lengths = valence.typical_lengths(xyz)
        shapes = valence.default_shapes(lengths)
        spreads = valence.spreads(valence.descriptor(shapes, lengths).features(xyz))
        guess = Hyperparameters(valence, lengths, shapes, 0.2 / np.sqrt(len(valence.features)) / spreads)
        return guess if self.options.ridge is None and self.heights.any() else replace(guess, growth=0.0)

    @property
    def values_ignored(self) -> bool:
        return self.options.learn == "gradients"

    @cached_property
    def order(self) -> np.ndarray:
        """The points that repeat no earlier one, in a random order."""
        return np.random.default_rng(self.options.seed).permutation(np.unique(self.repeats))

    @cached_property
    def candidates(self) -> np.ndarray:
        """The points that tuning may use, in that order. A repeat stands in for a point that is set aside."""
        usable = np.delete(np.arange(len(self.repeats)), np.append(self.suspects, self.walls))[::-1]
        first_usable = np.full(len(self.repeats), -1)
        first_usable[self.repeats[usable]] = usable
        return first_usable[self.order][first_usable[self.order] >= 0]

    @cached_property
    def very_high(self) -> np.ndarray:
        """Which labels lie far above the bulk. A correction has no well, and so none."""
        return very_high(self.examples.energies) & (not self.options.correction and self.options.check_labels)

    @cached_property
    def _ordinary(self) -> np.ndarray:
        """The labels that set the scale."""
        return np.delete(self.examples.energies, np.append(self.suspects, np.flatnonzero(self.very_high)))

    @cached_property
    def heights(self) -> np.ndarray:
        return np.clip(
            (self.examples.energies - self._ordinary.min()) / (np.ptp(self._ordinary) or 1.0), 0, 1
        )

    @property
    def tolerable_rounding(self) -> float:
        """The rounding error that predictions may have, in the labels' unit."""
        spread = np.ptp(self.examples.energies[self.candidates])
        return max(_TOLERABLE_ROUNDING * self.wavenumber, _ROUNDING_SHARE * spread)

    def noise(self, growth: float) -> np.ndarray:
        given = self.examples.noise
        if given is not None and self.options.ridge is None:
            given = given / np.median(given)  # Tuned ridges are bounded, so the weights' scale must go.
        return np.exp(growth * self.heights) * (1.0 if given is None else given)

    def estimator(self, chosen: Hyperparameters) -> KernelRidge:
        """The user's lambdas and prior, where given, take the place of the chosen ones."""
        given = self.options
        ridge, slope_ridge = math.exp(chosen.log_ridge), math.exp(chosen.log_slope_ridge)
        if given.ridge is not None:
            ridge = slope_ridge = given.ridge
        return KernelRidge(
            [chosen.term],
            None if self.values_ignored else ridge,
            slope_ridge if given.gradient_ridge is None else given.gradient_ridge,
            self._mean if given.prior in (None, "mean") else given.prior,  # type: ignore[arg-type]
        )

    @cached_property
    def _mean(self) -> float:
        return float(np.delete(self.examples.energies, np.append(self.suspects, self.walls)).mean())

    def subset(self, rows: int, alike: bool = False) -> np.ndarray:
        """Random points with about so many rows. If `alike`, all have gradients, or no gradient counts."""
        order = self.candidates
        sloped = self.examples.sloped[order]
        if alike and not self.slopes_tune:
            return order[:rows]
        if alike:
            order, sloped = order[sloped], sloped[sloped]
        sizes = np.cumsum(1 + sloped * self.examples.freedom)
        return order if sizes[-1] < 1.3 * rows else order[: max(_FEWEST_POINTS, np.searchsorted(sizes, rows))]

    @property
    def slopes_tune(self) -> bool:
        """Whether the points with gradients say more than all the energies do."""
        sloped = self.examples.sloped[self.candidates]
        return bool(
            self.values_ignored or sloped.sum() * self.examples.freedom >= min(len(sloped), LIKELIHOOD_ROWS)
        )
