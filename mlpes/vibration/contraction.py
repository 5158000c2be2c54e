"""Stretches and bends solved apart, each in the other's mean field, and the couplings that remain."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import eigh, null_space

from mlpes.runtime.threads import run_chunks, serial_blas
from mlpes.vibration.coordinates import Triatomic
from mlpes.vibration.expansions import GridExpansion, SparseExpansion
from mlpes.vibration.kinetic import KineticTerm, kinetic_terms
from mlpes.vibration.molecule import Molecule
from mlpes.vibration.polynomials import means, row_keys, simplex
from mlpes.vibration.primitives import NONE, Operator, Primitives
from mlpes.vibration.resolution import Margins, Resolution

_MOST_KEPT = 1500


@dataclass(frozen=True, eq=False)
class Contracted:
    """Eigenfunctions of one group: `vectors` (primitives, functions), with `energies`, by mean `heights`."""

    primitives: Primitives
    vectors: np.ndarray
    energies: np.ndarray
    heights: np.ndarray


@dataclass(frozen=True, eq=False)
class Hamiltonian:
    """The groups' energies plus the sum over k of `stretch_factors[:, :, k]` x `bend_factors[:, :, k]`."""

    stretches: Contracted
    bends: Contracted
    stretch_factors: np.ndarray
    bend_factors: np.ndarray
    potential: GridExpansion | SparseExpansion


def contract(
    molecule: Molecule, groups: Sequence[Primitives], resolution: Resolution, max_energy: float
) -> Hamiltonian:
    """The Hamiltonian in products of the eigenfunctions of the stretch group and of the bend group."""
    stretches, bends = groups
    expansion = GridExpansion if isinstance(molecule.coordinates, Triatomic) else SparseExpansion
    potential = expansion(molecule, groups, resolution, max_energy)
    powers = simplex([axis.degree for axis in bends.axes])
    kinetic = kinetic_terms(molecule, [*stretches.axes, *bends.axes], powers)

    matrix = potential.mean_field(0)
    matrix += np.diag(sum(axis.energies[quanta] for axis, quanta in zip(stretches.axes, stretches.quanta.T)))
    field: Operator = {(NONE, NONE): np.zeros(len(powers))}
    for term in kinetic:
        if term.parity > 0:
            bend_mean = sum(2 * means(bends.axes, powers, key) @ part for key, part in term.bend.items())
            matrix += bend_mean * stretches.product_matrix(term.stretch)
            stretch_mean = np.prod([factor[0, 0] for factor in term.stretch.values()])
            field |= {key: field.get(key, 0) + stretch_mean * part for key, part in term.bend.items()}
    stretch_functions = _solve_group(stretches, matrix, resolution.stretches, max_energy)

    matrix = bends.matrix(field, powers)
    matrix += matrix.T
    matrix += potential.mean_field(1)
    matrix[np.diag_indices(len(bends))] -= matrix[0, 0]  # Both groups hold the mean field's constant.
    allowed = (
        _without_angular_momentum(bends) if molecule.coordinates.linear and len(bends.axes) > 1 else None
    )
    bend_functions = _solve_group(bends, matrix, resolution.bends, max_energy, allowed)
    del matrix
    stretch_factors, bend_factors = _couplings(
        (stretch_functions, bend_functions), powers, potential, kinetic, resolution
    )
    return Hamiltonian(stretch_functions, bend_functions, stretch_factors, bend_factors, potential)


def _solve_group(
    group: Primitives,
    matrix: np.ndarray,
    margins: Margins,
    max_energy: float,
    allowed: sparse.csr_array | None = None,
) -> Contracted:
    """Keep eigenfunctions by their quanta, not their energy.

    That serves the couplings better, and it passes over the artefacts that a polynomial can grow at the very
    edge of the basis.
    """
    if allowed is None:
        energies, vectors = eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
    else:
        energies, vectors = eigh(allowed.T @ matrix @ allowed)
        vectors = allowed @ vectors
    weights = vectors**2
    heights = group.heights @ weights
    kept_limits = group.limits - margins.full + margins.kept
    ranks = group.quanta @ (1 / kept_limits) @ weights
    ranks[(energies - energies[ranks.argmin()] < 1.1 * max_energy) & (heights < 0.8)] = 0
    kept = np.argsort(ranks, kind="stable")[: min((ranks <= 1).sum(), _MOST_KEPT)]
    kept = kept[np.argsort(heights[kept])]
    return Contracted(group, vectors[:, kept], energies[kept], heights[kept])


def _without_angular_momentum(bends: Primitives) -> sparse.csr_array:
    """The combinations of a linear molecule's bend functions that do not turn about its axis (J = 0)."""
    swaps = [bends.raising(x) @ bends.raising(x + 1).T for x in range(0, len(bends.axes), 2)]
    turning = sparse.csr_array(sum(swap - swap.T for swap in swaps))
    shells = row_keys(bends.quanta[:, ::2] + bends.quanta[:, 1::2], int(bends.quanta.max()) + 1)
    members = [np.flatnonzero(shells == shell) for shell in np.unique(shells)]
    blocks = [null_space(turning[rows][:, rows].toarray()) for rows in members]
    return sparse.csr_array(sparse.block_diag(blocks))[np.argsort(np.concatenate(members))]


def _couplings(
    groups: tuple[Contracted, Contracted],
    powers: np.ndarray,
    potential: GridExpansion | SparseExpansion,
    kinetic: list[KineticTerm],
    resolution: Resolution,
) -> list[np.ndarray]:
    """Each term's two factors, less their means."""
    count, low = potential.rank + len(kinetic), powers.sum(axis=1) < resolution.degree
    stretch = _Projector(groups[0], resolution.stretches.coupled, count)
    bend = _Projector(groups[1], resolution.bends.coupled, count)

    def work(k: int, _: int) -> None:
        if k < potential.rank:
            stretch.put(k, potential.factor(k, 0, stretch.primitives), 1, 0.5)
            bend.put(k, potential.factor(k, 1, bend.primitives), 1, 0.5)
        elif k < count:
            term = kinetic[k - potential.rank]
            operator = {key: part[low] for key, part in term.bend.items()}
            stretch.put(k, stretch.primitives.product_matrix(term.stretch), term.parity, 0.5)
            bend.put(k, bend.primitives.matrix(operator, powers[low], np.float32), term.parity, 1.0)

    with serial_blas():
        run_chunks(work, count, 1, "Coupling stretches and bends")
    return [stretch.interleaved(), bend.interleaved()]


class _Projector:
    """Collects matrices in one group's contracted functions. Single precision is ample for couplings."""

    def __init__(self, group: Contracted, margin: float, count: int):
        self.primitives = Primitives(group.primitives.axes, margin)
        self._vectors = group.vectors[group.primitives.find(self.primitives.quanta)].astype(np.float32)
        self._matrices = np.zeros((-(-count // 16) * 16, *[len(group.energies)] * 2), np.float32)

    def put(self, term: int, matrix: np.ndarray, parity: int, scale: float) -> None:
        """Set a term to scale * (X + parity * X^T), for X the `matrix` less its mean."""
        matrix[np.diag_indices(len(matrix))] -= matrix[0, 0]
        half = self._vectors.T @ (matrix.astype(np.float32, copy=False) @ self._vectors)
        self._matrices[term] = scale * (half + parity * half.T)

    def interleaved(self) -> np.ndarray:
        """(functions, functions, terms), so that a matrix element of the whole is one short dot product."""
        return np.ascontiguousarray(self._matrices.transpose(1, 2, 0))
