"""What is known about the errors of one level of a surface."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mlpes.krr.outliers import very_high
from mlpes.surface.theory_level import TheoryLevel

if TYPE_CHECKING:
    from mlpes.krr.posterior import Posterior
    from mlpes.surface.design import Design


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """All of this is rebuilt from the level's examples on first use, being far larger than a model."""

    level: TheoryLevel
    numbers: np.ndarray
    permutations: np.ndarray
    bonds: np.ndarray

    @cached_property
    def design(self) -> Design:
        from mlpes.surface.design import find_design

        return find_design(self.numbers, self.level.examples.xyz, self.permutations, self.bonds)

    @property
    def has_posterior(self) -> bool:
        terms = self.level.regression.layers[0].estimator.terms
        return len(self.level.examples.xyz) >= 3 and all(term.kernel.positive for term in terms)

    @cached_property
    def posterior(self) -> Posterior:
        from mlpes.krr.posterior import Posterior

        level = self.level
        estimator, errors = level.regression.layers[0].estimator, level.regression.held_out_errors
        return Posterior(estimator, level.examples.points(level.descriptor), errors, self.design.groups)

    def held_out_errors(self) -> np.ndarray | None:
        """Estimate - label at each example, from a fit that lacked what a new geometry would."""
        singly = self.level.regression.held_out_errors
        if singly is None or self.design.kind == "scattered" or not self.has_posterior:
            return singly
        # A point in several groups counts where it was hardest to predict.
        found, deviations = self.posterior.held_out, self.posterior.held_out_deviations
        order, (errors, expected) = np.argsort(deviations), np.full((2, len(singly)), np.nan)
        errors[found.rows[order]], expected[found.rows[order]] = found.errors[order], deviations[order]
        ordinary = np.isfinite(errors) & ~very_high(self.level.examples.energies)
        if self.design.probes is not None and ordinary.any():
            # New geometries lie in gaps half as wide as a missing plane leaves, but far from any cut.
            new = self.posterior.deviations(*self._features_and_values(self.design.probes))
            errors[ordinary] *= np.sqrt(np.mean(new**2) / np.mean(expected[ordinary] ** 2))
        # In a sparse sample of a grid, the lonely points at the rim are harder than any plane.
        return np.where(np.isnan(errors) | (np.abs(singly) > np.abs(errors)), singly, errors)

    def uncertainties(self, xyz: np.ndarray) -> np.ndarray:
        """Where the guard moves the energy, the move is part of the doubt."""
        x, values = self._features_and_values(xyz)
        guarded = values.copy()
        if self.level.guard is not None:
            self.level.guard.apply(x, guarded, x[:0])
        return np.hypot(self.posterior.deviations(x, values), guarded - values)

    def covariances(self, xyz: np.ndarray) -> np.ndarray:
        return self.posterior.covariances(*self._features_and_values(xyz))

    def variances_of_sums(self, xyz: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each column of `weights` (n, sums), the variance of that sum of the energies at `xyz`."""
        return self.posterior.variances_of_sums(*self._features_and_values(xyz), weights)

    def residuals(self, xyz: np.ndarray) -> np.ndarray:
        """Estimate - label at the nearest example.

        A covariance takes what a fit leaves for noise, which averages out. Where the kernel is too stiff for
        the labels it does not, and averages of these residuals show by how much.
        """
        examples = self.level.examples
        if not examples.has_energies:
            return np.zeros(len(xyz))
        rows, places = np.unique(
            self.posterior.nearest(self.level.descriptor.features(xyz)), return_inverse=True
        )
        return (self._features_and_values(examples.xyz[rows])[1] - examples.energies[rows])[places]

    def _features_and_values(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = self.level.descriptor.features(xyz)
        return x, self.level.regression.predict(x)
