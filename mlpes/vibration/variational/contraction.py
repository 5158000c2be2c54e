"""Stretches and bends solved apart, each in the other's mean field, and the couplings that remain.

With <X> the mean in the lowest product function, every term S x B of the Hamiltonian is

    <B> S + <S> B - <S><B> + (S - <S>) x (B - <B>).

The first three parts go into the two groups' own Hamiltonians. Their eigenfunctions are the contracted basis
(Carter and Handy, Comput. Phys. Commun. 51, 49 (1988)), and the last part couples them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from mlpes.vibration.parities import Parities
from mlpes.vibration.variational.couplings import Contracted, project_couplings
from mlpes.vibration.variational.expansions import Expansion
from mlpes.vibration.variational.operators import Operators
from mlpes.vibration.variational.pairs import PairHamiltonian
from mlpes.vibration.variational.polynomials import means
from mlpes.vibration.variational.primitives import NONE, Operator, Primitives
from mlpes.vibration.variational.resolution import Margins, Resolution
from mlpes.vibration.variational.symmetrised import block_bases

_MOST_KEPT = 2400  # The couplings of so many functions take a gigabyte.
_IN_RANGE = 1.1  # times the highest level; a function below that is kept whatever its quanta
_EDGE = 0.8  # the height from which a function of low energy is an artefact of the polynomials


@dataclass(frozen=True, eq=False)
class Hamiltonian(PairHamiltonian):
    """That of the stretches, which come first, and the bends. `potential` is the expansion behind it."""

    first: Contracted
    second: Contracted
    potential: Expansion


def contract(
    operators: Operators, groups: Sequence[Primitives], resolution: Resolution, max_energy: float
) -> Hamiltonian:
    """The Hamiltonian in products of the eigenfunctions of the stretch group and of the bend group."""
    (stretches, bends), molecule = groups, operators.molecule
    potential, (kinetic, powers) = operators.potential(groups, resolution), operators.kinetic(resolution)
    cuts = {at: axis.matrix(axis.cut) for at, axis in enumerate(bends.axes) if axis.cut.any()}
    own = sum(axis.energies[quanta] for axis, quanta in zip(stretches.axes, stretches.quanta.T))
    matrix = potential.mean_field(0) + np.diag(own + sum(cut[0, 0] for cut in cuts.values()))
    field: Operator = {(NONE, NONE): np.zeros(len(powers))}
    for term in kinetic:
        if term.parity > 0:  # An antisymmetric factor has no mean.
            bend_mean = sum(2 * means(bends.axes, powers, key) @ part for key, part in term.bend.items())
            matrix += bend_mean * stretches.product_matrix(term.stretch)
            stretch_mean = np.prod([factor[0, 0] for factor in term.stretch.values()])
            field |= {key: field.get(key, 0) + stretch_mean * part for key, part in term.bend.items()}
    bonds, parities = len(stretches.axes), molecule.parities
    stretch_functions = _solve_group(
        stretches, matrix, resolution.stretches, max_energy, parities.part(0, bonds)
    )

    matrix = bends.matrix(field, powers)
    matrix += matrix.T
    matrix += potential.mean_field(1)
    for at, cut in cuts.items():
        matrix += bends.product_matrix({at: cut})
    matrix[np.diag_indices(len(bends))] -= matrix[0, 0]  # The stretches hold the constant already.
    parities, axial = parities.part(bonds, bonds + len(bends.axes)), molecule.axial
    bend_functions = _solve_group(bends, matrix, resolution.bends, max_energy, parities, axial)
    del matrix
    functions = stretch_functions, bend_functions
    return Hamiltonian(
        *functions, project_couplings(functions, resolution, [potential], kinetic, powers), potential
    )


def _solve_group(
    group: Primitives,
    matrix: np.ndarray,
    margins: Margins,
    max_energy: float,
    parities: Parities,
    axial: bool = False,
) -> Contracted:
    """Diagonalise block by block, and keep eigenfunctions by their quanta, not their energy.

    That serves the couplings better, and it passes over the artefacts that a polynomial can grow at the very
    edge of the basis.
    """
    bases = block_bases(group, parities, axial)
    solved = [
        eigh(basis.T @ (basis.T @ matrix).T, overwrite_a=True, check_finite=False, driver="evd")
        for basis in bases
    ]
    measures = np.array([group.heights, group.quanta @ (1 / (group.limits - margins.full + margins.kept))])
    heights, ranks = np.hstack(
        [measures @ basis.power(2) @ vectors**2 for basis, (_, vectors) in zip(bases, solved)]
    )
    energies = np.concatenate([values for values, _ in solved])
    blocks = np.repeat(np.arange(len(bases)), [len(values) for values, _ in solved])
    ranks[(energies - energies[ranks.argmin()] < _IN_RANGE * max_energy) & (heights < _EDGE)] = 0
    kept = np.argsort(ranks, kind="stable")[: min((ranks <= 1).sum(), _MOST_KEPT)]
    kept = kept[np.lexsort((heights[kept], blocks[kept]))]
    starts = np.searchsorted(blocks, np.arange(len(bases)))
    vectors = [
        basis @ found[:, kept[blocks[kept] == block] - start]
        for block, (basis, (_, found), start) in enumerate(zip(bases, solved, starts))
    ]
    return Contracted(energies[kept], heights[kept], blocks[kept], group, np.hstack(vectors))
