"""The kinetic energy as a sum of products of a stretch and a bend operator."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from mlpes.geometry.bases import KINETIC
from mlpes.vibration.molecule import Molecule
from mlpes.vibration.variational.axes import CoordinateAxis
from mlpes.vibration.variational.polynomials import interpolate, node_points
from mlpes.vibration.variational.primitives import NONE, Operator


@dataclass(frozen=True, eq=False)
class KineticTerm:
    """The product of the `stretch` factors (a matrix for each bond in it), times X + `parity` * X^T.

    X is the `bend` operator.
    """

    stretch: dict[int, np.ndarray]
    bend: Operator
    parity: int


def kinetic_terms(
    molecule: Molecule, axes: Sequence[CoordinateAxis], powers: np.ndarray, angular: np.ndarray
) -> list[KineticTerm]:
    """All of the kinetic energy but each bond's own d^2/dr^2, which the stretch functions have solved.

    The kinetic energy is KINETIC sum_ij mu_ij <grad_i psi . grad_j psi>, over the bond vectors i and j. For a
    wavefunction that is multiplied by every bond length, the gradient along bond i is

        u_i d/dr_i + (Lambda_i - u_i) / r_i,

    with u_i its direction and Lambda_i its `angular` gradient, given at the nodes of the `powers`. Pairs of
    bonds that symmetry exchanges have the same elements within a block, so one stands for them all.
    """
    bend_axes = axes[len(molecule.coordinates.bonds) :]
    units = molecule.coordinates.directions(node_points(bend_axes, powers))
    slots = [*range(len(bend_axes)), NONE]
    factors = KINETIC * molecule.coordinates.inverse_masses * _pair_counts(molecule)
    terms = []

    def add(stretch: dict[int, np.ndarray], fields: Operator, parity: int = 1) -> None:
        coefficients = interpolate(bend_axes, powers, np.column_stack(list(fields.values())))
        terms.append(KineticTerm(stretch, dict(zip(fields, coefficients.T)), parity))

    for i, j in zip(*np.nonzero(np.triu(factors))):
        left, right = angular[:, :, i].copy(), angular[:, :, j].copy()
        if i == j:
            stretch = {i: factors[i, i] * axes[i].matrix(axes[i].grid ** -2) / 2}
        else:
            stretch = {
                i: factors[i, j] * axes[i].matrix(1 / axes[i].grid),
                j: axes[j].matrix(1 / axes[j].grid),
            }
            left[:, NONE] -= units[:, i]
            right[:, NONE] -= units[:, j]
            slopes = {i: factors[i, j] * axes[i].matrix(1.0, True), j: axes[j].matrix(1.0, True).T}
            add(slopes, {(NONE, NONE): (units[:, i] * units[:, j]).sum(axis=1)})
            for pulled, turned in (i, j), (j, i):
                mixed = np.einsum("nx,nax->an", units[:, pulled], angular[:, :-1, turned])
                pull = -factors[i, j] * axes[pulled].matrix(1.0, True)
                fields = {(slot, NONE): field for slot, field in enumerate(mixed)}
                add({pulled: pull, turned: axes[turned].matrix(1 / axes[turned].grid)}, fields, -1)
        metric = np.einsum("nax,nbx->abn", left, right)
        pairs = combinations_with_replacement(slots, 2)
        add(stretch, {(a, b): metric[a, a] if a == b else metric[a, b] + metric[b, a] for a, b in pairs})
    return terms


def _pair_counts(molecule: Molecule) -> np.ndarray:
    """For the first of each set of equivalent pairs i <= j of bonds, how many they are; 0 for the others."""
    counts = np.zeros((len(molecule.coordinates.bonds),) * 2)
    operations = molecule.parities.operations()
    for pair in combinations_with_replacement(range(len(counts)), 2):
        counts[min(tuple(sorted(images[list(pair)])) for images, _ in operations)] += 1
    return counts
