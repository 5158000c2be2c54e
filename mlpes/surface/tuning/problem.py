"""What the automatic model has to learn, and the hyperparameters that it may choose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mlpes.descriptors.classic import classic_descriptor
from mlpes.descriptors.descriptor import Descriptor
from mlpes.descriptors.valence import Valence
from mlpes.geometry.exchanges import Symmetry, find_symmetry
from mlpes.krr.kernels import Kernel
from mlpes.krr.layer import KernelRidge
from mlpes.krr.neighbours import neighbour_distances
from mlpes.krr.outliers import very_high
from mlpes.krr.repeats import repeat_labels
from mlpes.krr.term import Term
from mlpes.molecules.bonds import pair_distances
from mlpes.molecules.units import conversion
from mlpes.surface.options import FitOptions
from mlpes.surface.theory_level import Examples

LIKELIHOOD_ROWS = 1000
_FEWEST_POINTS = 30  # in a subset, however many rows each brings
_TYPICAL_POINTS = 5000
_TOLERABLE_ROUNDING = 1.5e-3  # cm-1; more would show in finite differences and exported code
_ROUNDING_SHARE = 2e-8  # of the range of the energies, which is tolerated in any case
_FEWEST_SPACED, _SPACING_PROBES = 500, 1000  # points
# The first percentile of the distances to the nearest neighbour, over their median. Farthest-point samples of
# public data sets have about 0.9, and random or balanced ones at most 0.7.
_EVEN_SPACING = 0.85
_CROWD = 5  # the neighbour whose distance tells the late picks of such a sample from the early ones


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

    The `examples` are in their canonical order, so that no random subset depends on the order of a file, and
    all indices count in that order. Example i was given at `places[i]`.

    `repeats` gives for each point the first with its geometry; only those are tuned on, since the others
    would pass for perfect predictions. Nor are the `suspects` and the `walls` of a screening. Only errors at
    the `judged` points count, and `groups` of points are held out together.
    """

    examples: Examples
    places: np.ndarray
    options: FitOptions
    wavenumber: float
    repeats: np.ndarray
    judged: np.ndarray
    groups: Sequence[np.ndarray] = ()
    suspects: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    walls: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @classmethod
    def of(
        cls, numbers: np.ndarray, given: Examples, options: FitOptions, unit: str
    ) -> tuple[Problem, Symmetry]:
        """The problem of the `given` examples, and their symmetry, whose permutations join the options."""
        places = given.canonical_order()
        examples = given[places]
        symmetry = find_symmetry(numbers, examples.xyz, permutations=options.permutations)
        options = replace(options, permutations=symmetry.permutations)
        choices = FitOptions(descriptor="ID", invariant_kernel=True, permutations=symmetry.permutations)
        inverse = classic_descriptor(numbers, choices, None)
        x = inverse.features(examples.xyz)
        repeats, judged = repeat_labels(x, inverse.columns), np.ones(len(x), bool)
        return cls(examples, places, options, conversion("cm-1", unit), repeats, judged), symmetry

    def for_design(self, groups: Sequence[np.ndarray]) -> Problem:
        """Judged on single points, or on these `groups`, which count the examples as they were given."""
        if not groups:
            return replace(self, judged=_representative(self.examples.xyz))
        ranks = np.argsort(self.places)
        return replace(self, groups=[ranks[group] for group in groups])

    def first_guess(self, symmetry: Symmetry) -> Hyperparameters:
        """Shapes like those of real bonds, and every feature equally relevant."""
        valence = Valence.of_bonds(symmetry.bonds, symmetry.permutations)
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


def _representative(xyz: np.ndarray) -> np.ndarray:
    """Which points have errors like those of the points that were not chosen for training.

    That is all of them, unless their even spacing shows a farthest-point sample. Such a sample takes every
    isolated point at the rim and leaves those among others, so only its more crowded half counts.
    """
    if len(xyz) >= _FEWEST_SPACED:
        x = 1 / pair_distances(xyz)
        x, columns = x / x.mean(axis=0), np.arange(x.shape[1])[None]
        gaps = neighbour_distances(x[:_SPACING_PROBES], x, columns, rank=2)
        if np.quantile(gaps, 0.01) > _EVEN_SPACING * np.median(gaps):
            room = neighbour_distances(x, x, columns, rank=1 + _CROWD)
            return room <= np.median(room)
    return np.ones(len(xyz), bool)
