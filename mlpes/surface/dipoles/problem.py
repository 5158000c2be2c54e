"""What a dipole surface has to learn, and the hyperparameters that it may choose."""

import math
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from mlpes.geometry.exchanges import Symmetry
from mlpes.krr.components import Components
from mlpes.surface.tuning.problem import Hyperparameters, Problem

_UNBONDED = 0.05  # the first guess at a coupling between atoms without a bond, where a bond's is 1
_FIRST_LOG_RIDGE = -14.0


@dataclass(frozen=True, eq=False)
class DipoleHyperparameters(Hyperparameters):
    """Each pair of atoms shifts charge between them, with the variance that `couplings` gives its class."""

    couplings: np.ndarray = field(kw_only=True)

    def stiffer(self) -> DipoleHyperparameters:
        """With ten times the ridge."""
        return replace(self, log_ridge=self.log_ridge + math.log(10))

    @cached_property
    def mixing(self) -> np.ndarray:
        """(atoms, atoms): it turns independent functions into charges with that covariance.

        The covariance is the Laplacian of the couplings, and this is its symmetric square root, which
        commutes with the permutations.
        """
        atoms = self.valence.permutations.shape[1]
        pairs, weights = np.triu_indices(atoms, 1), np.zeros((atoms, atoms))
        weights[pairs] = weights[pairs[::-1]] = self.couplings[self.valence.classes[: len(pairs[0])]]
        variances, axes = np.linalg.eigh(np.diag(weights.sum(axis=1)) - weights)
        return (axes[:, 1:] * np.sqrt(variances[1:])) @ axes[:, 1:].T  # The first is the total charge.


@dataclass(frozen=True, eq=False)
class DipoleProblem:
    """The `dipoles` at the geometries of `base` and in its order, about the centre of nuclear charge.

    `base` knows which geometries repeat, and their heights on the energy surface.
    """

    base: Problem
    symmetry: Symmetry
    dipoles: np.ndarray

    @property
    def xyz(self) -> np.ndarray:
        return self.base.examples.xyz

    @property
    def size(self) -> int:
        return rows_of_dipole(self.xyz.shape[1])

    def subset(self, rows: int) -> np.ndarray:
        """Random points with at most so many rows, none of which is a repeat or a suspect."""
        return self.base.candidates[: rows // self.size]

    def without(self, suspects: np.ndarray) -> DipoleProblem:
        """With these points set aside, in place of any that were."""
        return replace(self, base=replace(self.base, suspects=suspects))

    def first_guess(self) -> DipoleHyperparameters:
        """The kernel that an energy surface starts from, and charges that shift along bonds."""
        guess = self.base.first_guess(self.symmetry)
        bonded = self.symmetry.bonds[np.triu_indices(self.xyz.shape[1], 1)]
        couplings = np.empty(guess.valence.classes[: len(bonded)].max() + 1)
        couplings[guess.valence.classes[: len(bonded)]] = np.where(bonded, 1.0, _UNBONDED)
        guess = replace(guess, log_ridge=_FIRST_LOG_RIDGE)
        shared = {one.name: getattr(guess, one.name) for one in fields(guess)}
        return DipoleHyperparameters(**shared, couplings=couplings)

    def components(self, chosen: DipoleHyperparameters, rows: np.ndarray) -> Components:
        """The points at `rows`, with their dipoles along the `axes`."""
        return Components(
            chosen.descriptor.features(self.xyz[rows]),
            self.positions(rows) @ chosen.mixing,
            self.along_axes(self.dipoles[rows], rows),
            math.exp(chosen.log_ridge) * self.base.noise(chosen.growth)[rows],
            self.symmetry.permutations,
        )

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """(rows, size, atoms): the atoms' coordinates along the `axes`."""
        return self.axes[rows] @ self._centred[rows].swapaxes(1, 2)

    def along_axes(self, vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.einsum("igk,ik->ig", self.axes[rows], vectors)

    def error_vectors(self, errors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(rows, 3) from errors along the `axes`. What a label has across them is an error too."""
        estimates = errors + self.along_axes(self.dipoles[rows], rows)
        return np.einsum("igk,ig->ik", self.axes[rows], estimates) - self.dipoles[rows]

    @cached_property
    def axes(self) -> np.ndarray:
        """(n, size, 3): orthonormal directions that span each geometry."""
        return np.linalg.eigh(self._centred.swapaxes(1, 2) @ self._centred)[1][:, :, -self.size :].swapaxes(
            1, 2
        )

    @cached_property
    def _centred(self) -> np.ndarray:
        return self.xyz - self.xyz.mean(axis=1, keepdims=True)


def rows_of_dipole(atoms: int) -> int:
    """A diatomic's dipole lies along its bond, and a triatomic's in its plane."""
    return min(3, atoms - 1)
