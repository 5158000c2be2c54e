"""The atomic FCHL kernel of 2018, with one-, two- and three-body terms, as matrix products.

An atom is a sum of Gaussians over its neighbours' distances and places in the periodic table, and two atoms
are compared by the overlap of these sums. On a grid of distances that overlap is a dot product, which
replaces the double loop over neighbours. The constants are qmllib's defaults.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, eigh

from mlpes.cost.molecules import Molecules
from mlpes.krr.radial import exp_negative
from mlpes.runtime.compiled import inner_sum
from mlpes.runtime.memory import require_memory
from mlpes.runtime.threads import run_chunks, serial_blas

_CUTOFF = 5.0  # Angstrom
_WIDTH = 0.2  # Angstrom
_SPACING = 0.17  # the sum over the grid is then within 3e-6 of the integral
_GRID = np.arange(0.0, _CUTOFF + 3.5 * _WIDTH, _SPACING)
_TABLE_WIDTH = 1.6  # rows and columns of the periodic table
_TWO_BODY = math.sqrt(8) / 16
_THREE_BODY = 1.6 / math.sqrt(8)  # the first Fourier order's weight is 1/4, against the 2 x 2 of its terms
_NEGLIGIBLE = 1e-3  # the sum of squares, over all atoms, of a direction that may be left out
_BLOCK_ATOMS = 384


@dataclass(frozen=True)
class _Atoms:
    """Each atom's vector and, from before any compression, its overlap with itself."""

    molecules: Molecules
    kinds: np.ndarray
    vectors: np.ndarray
    own_overlap: np.ndarray


def fchl_kernels(first: Molecules, second: Molecules | None, sigmas: Sequence[float]) -> np.ndarray:
    """(sigmas, first, second): the sum over pairs of atoms of exp(-distance^2 / 2 sigma^2).

    Without `second`, the symmetric matrices of `first`.
    """
    other = first if second is None else second
    elements = np.union1d(first.elements, other.elements)
    likeness = _likeness(elements)
    width = len(_GRID) * len(elements) * (1 + 2 * len(elements))
    atoms = len(first.numbers) + (0 if second is None else len(second.numbers))
    pairs = len(first.numbers) * len(other.numbers) / (2 if second is None else 1)
    compress = pairs > (2 * atoms + 4 * width) * width
    vectors = 3 * width**2 + atoms * width / 4 if compress else atoms * width
    needed = 8.0 * (len(sigmas) * len(first) * len(other) + vectors)
    require_memory(needed, f"FCHL for {len(elements)} elements", "use fewer molecules or the default model")

    smaller = min(first, other, key=lambda molecules: len(molecules.numbers))
    basis = _leading_directions(smaller, elements, width) if compress else None
    rows = _describe(first, elements, width, basis)
    columns = rows if second is None else _describe(second, elements, width, basis)
    kernels = np.zeros((len(sigmas), len(first), len(other)))
    rates = 0.5 / np.asarray(sigmas, float) ** 2
    step = max(1, int(_BLOCK_ATOMS / first.sizes.mean()))
    with serial_blas():
        run_chunks(
            lambda start, stop: _fill(rows, columns, likeness, rates, kernels, start, stop),
            len(first),
            step,
            "FCHL kernel",
        )
    if second is None:
        for kernel in kernels:
            kernel[:] = np.tril(kernel) + np.tril(kernel, -1).T
    return kernels


def _likeness(elements: np.ndarray) -> np.ndarray:
    places = np.array([_table_place(z) for z in elements.tolist()])
    return np.exp(-((places[:, None] - places) ** 2).sum(axis=2) / (4 * _TABLE_WIDTH**2))


def _table_place(z: int) -> tuple[int, int]:
    """The period, and a column: 1 to 8 for the main groups, 9 to 18 for the d block, then the f block."""
    ends = (0, 2, 10, 18, 36, 54, 86, 118)
    period = next(row for row, end in enumerate(ends) if z <= end)
    before, after = z - ends[period - 1], ends[period] - z
    if before <= 2 and z != 2:
        return period, before
    if after < 6:
        return period, 8 - after
    return period, 24 - after if after < 15 or period < 6 else before + 16


def _vectors(molecules: Molecules, elements: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Atoms' indices with their vectors, over (grid distance, neighbour's element, term)."""
    values, directions = np.linalg.eigh(_likeness(elements))
    embedding = directions * np.sqrt(values.clip(0))
    for _, atoms in molecules.batches(2e5, 3) if molecules.sizes.max() > 12 else molecules.batches(2e4, 2):
        xyz, kinds = molecules.xyz[atoms], embedding[np.searchsorted(elements, molecules.numbers[atoms])]
        distances = np.linalg.norm(xyz[:, :, None] - xyz[:, None], axis=3)
        terms = np.zeros((*distances.shape, 1 + 2 * len(elements)))
        _neighbour_terms(distances, kinds, terms)
        channels = (kinds[:, None, :, :, None] * terms[:, :, :, None]).reshape(*distances.shape, -1)
        smeared = np.exp(
            -0.5 * (np.minimum(np.abs(distances[:, :, None] - _GRID[:, None]) / _WIDTH, 15)) ** 2
        )
        smeared *= math.sqrt(_SPACING / (_WIDTH * math.sqrt(math.pi)))
        yield atoms.ravel(), (smeared @ channels).reshape(atoms.size, -1)


@inner_sum
def _neighbour_terms(distances: np.ndarray, kinds: np.ndarray, terms: np.ndarray) -> None:
    """For centre i and neighbour j: 1 / r^4, then the cosines and sines of the angles to each element.

    An angle is weighted as the three atoms' Axilrod-Teller-Muto term, but with 1 / (r r r)^2.
    """
    count, elements = kinds.shape[1:]
    for m in range(len(distances)):
        r = distances[m]
        for i in range(count):
            for j in range(count):
                if j == i or r[i, j] >= _CUTOFF:
                    continue
                terms[m, i, j, 0] = math.sqrt(_TWO_BODY) / r[i, j] ** 4
                for k in range(count):
                    if k in (i, j) or r[i, k] >= _CUTOFF or r[j, k] >= _CUTOFF:
                        continue
                    a, b, c = r[i, j] ** 2, r[i, k] ** 2, r[j, k] ** 2
                    cosines = (a + b - c) * (a + c - b) * (b + c - a) / (8 * a * b * c)
                    weight = math.sqrt(_THREE_BODY) * (1 + 3 * cosines) / (a * b * c)
                    cosine = (a + b - c) / (2 * r[i, j] * r[i, k])
                    sine = math.sqrt(max(1 - cosine * cosine, 0.0))
                    for e in range(elements):
                        terms[m, i, j, 1 + e] += weight * cosine * kinds[m, k, e]
                        terms[m, i, j, 1 + elements + e] += weight * sine * kinds[m, k, e]


def _leading_directions(molecules: Molecules, elements: np.ndarray, width: int) -> np.ndarray:
    """The subspace that holds these atoms' vectors: real molecules fill a small part of the grid's."""
    moments = np.zeros((width, width), order="F")
    for _, vectors in _vectors(molecules, elements):
        blas.dsyrk(1.0, vectors.T, 1.0, moments, overwrite_c=1)
    return eigh(moments, lower=False, subset_by_value=(_NEGLIGIBLE, np.inf), overwrite_a=True)[1]


def _describe(molecules: Molecules, elements: np.ndarray, width: int, basis: np.ndarray | None) -> _Atoms:
    count = len(molecules.numbers)
    kept, own_overlap = np.empty((count, width if basis is None else basis.shape[1])), np.empty(count)
    for atoms, vectors in _vectors(molecules, elements):
        own_overlap[atoms] = 1 + np.einsum("af,af->a", vectors, vectors)
        kept[atoms] = vectors if basis is None else vectors @ basis
    return _Atoms(molecules, np.searchsorted(elements, molecules.numbers), kept, own_overlap)


def _fill(
    rows: _Atoms,
    columns: _Atoms,
    likeness: np.ndarray,
    rates: np.ndarray,
    kernels: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """The rows `start` to `stop`; of a symmetric matrix, only up to the diagonal."""
    row_starts, column_starts = rows.molecules.starts[start : stop + 1], columns.molecules.starts
    here = slice(row_starts[0], row_starts[-1])
    last = stop if rows is columns else len(columns.molecules)
    step = max(1, int(2 * _BLOCK_ATOMS / columns.molecules.sizes.mean()))
    for first in range(0, last, step):
        starts = column_starts[first : min(first + step, last) + 1]
        there = slice(starts[0], starts[-1])
        sums = np.zeros((len(rates), stop - start, starts[-1] - starts[0]))
        _add_gaussians(
            rows.vectors[here] @ columns.vectors[there].T,
            np.ascontiguousarray(likeness[:, columns.kinds[there]]),
            rows.kinds[here],
            rows.own_overlap[here],
            columns.own_overlap[there],
            np.repeat(np.arange(stop - start), np.diff(row_starts)),
            rates,
            sums,
        )
        kernels[:, start:stop, first : first + len(starts) - 1] = np.add.reduceat(
            sums, starts[:-1] - starts[0], 2
        )


@inner_sum
def _add_gaussians(
    products: np.ndarray,
    likeness: np.ndarray,
    kinds: np.ndarray,
    row_overlap: np.ndarray,
    column_overlap: np.ndarray,
    owners: np.ndarray,
    rates: np.ndarray,
    sums: np.ndarray,
) -> None:
    for a in range(len(products)):
        squared, alike, own = products[a], likeness[kinds[a]], row_overlap[a]
        for b in range(len(squared)):
            squared[b] = max(own + column_overlap[b] - 2 * alike[b] * (1 + squared[b]), 0.0)
        for s in range(len(rates)):
            total, rate = sums[s, owners[a]], rates[s]
            for b in range(len(squared)):
                total[b] += exp_negative(-rate * squared[b])
