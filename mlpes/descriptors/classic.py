"""MLatom's descriptors: RE (reference distance over distance), ID (inverse distances), Coulomb matrix."""

from collections.abc import Sequence
from itertools import combinations, product
from typing import Protocol

import numpy as np

from mlpes.descriptors.cartesian import CartesianWriter
from mlpes.descriptors.descriptor import Descriptor, Sorting
from mlpes.descriptors.formula import Formula, Value
from mlpes.runtime.errors import InputError

_BOHR = 0.52917721092  # the value in MLatom, whose Coulomb matrices ours must equal


class Choices(Protocol):
    """The fitting options that concern the descriptor."""

    @property
    def descriptor(self) -> str | None: ...
    @property
    def arrangement(self) -> str | None: ...
    @property
    def invariant_kernel(self) -> bool: ...
    @property
    def permutations(self) -> np.ndarray | None: ...
    @property
    def sorted_sets(self) -> Sequence[Sequence[int]] | None: ...


def classic_descriptor(numbers: np.ndarray, choices: Choices, reference: np.ndarray | None) -> Descriptor:
    """The descriptor that `choices` name. Only RE needs the `reference` geometry.

    For the invariant kernel the reference distances are averaged over the permutations, so that the model is
    invariant whatever the reference. Without that kernel a permuted descriptor is all copies, joined.
    """
    name, atoms = (choices.descriptor or "RE").upper(), len(numbers)
    if name not in ("RE", "ID", "CM"):
        raise InputError(f"unknown descriptor {choices.descriptor!r}; expected RE, ID or CM")
    if atoms < 2:
        raise InputError("a descriptor needs at least two atoms")
    permuted = choices.arrangement == "permuted" or choices.invariant_kernel
    permutations = (
        choices.permutations if permuted and choices.permutations is not None else np.arange(atoms)[None]
    )
    pairs = list(product(range(atoms), range(atoms)) if name == "CM" else combinations(range(atoms), 2))
    columns = pair_columns(pairs, np.asarray(permutations))
    sorting = None
    if choices.arrangement == "sorted" and name != "ID":
        sorting = (
            _row_norm_sorting(numbers) if name == "CM" else _repulsion_sorting(numbers, choices.sorted_sets)
        )
    writer = CartesianWriter(atoms, more=atoms if sorting else 0)
    if name == "CM":
        features = _coulomb_matrix(writer, numbers, pairs)
    else:
        lengths = np.ones(len(pairs)) if name == "ID" else _reference_lengths(reference, atoms, sorting)
        if choices.invariant_kernel:
            lengths = np.sort(lengths[columns], axis=0).mean(0)
        features = [writer.inverse_distance(*pair) * length for pair, length in zip(pairs, lengths)]
    formula = writer.finish(features)
    if choices.invariant_kernel:
        return Descriptor(formula, columns)
    joined = Formula(formula.inputs, formula.codes, formula.constants, formula.outputs[columns.ravel()])
    return Descriptor(joined, np.arange(columns.size)[None], sorting)


def mlatom_vectors(
    numbers: np.ndarray, xyz: np.ndarray, choices: Choices, reference: np.ndarray | None
) -> np.ndarray:
    """The input vectors as MLatom writes them, with all permuted copies joined."""
    descriptor = classic_descriptor(numbers, choices, reference)
    return descriptor.features(xyz).take(descriptor.columns.ravel(), axis=1)


def sorted_orders(numbers: np.ndarray, xyz: np.ndarray, sets: Sequence[Sequence[int]] | None) -> np.ndarray:
    """The atom order (n, atoms) in which sorted RE sees each geometry."""
    return _repulsion_sorting(numbers, sets).orders(xyz)


def pair_columns(pairs: Sequence[tuple[int, int]], permutations: np.ndarray) -> np.ndarray:
    """For each permutation, the place in `pairs` that each pair's atoms came from."""
    first, second = np.array(pairs).T
    places = np.zeros((permutations.shape[1],) * 2, dtype=np.int64)
    places[second, first] = places[first, second] = np.arange(len(pairs))
    return places[permutations[:, first], permutations[:, second]]


def _reference_lengths(reference: np.ndarray | None, atoms: int, sorting: Sorting | None) -> np.ndarray:
    if reference is None or np.shape(reference) != (atoms, 3):
        raise InputError(f"the RE descriptor needs a reference geometry of shape ({atoms}, 3)")
    reference = np.asarray(reference, dtype=float)
    if sorting is not None:
        reference = reference[sorting.orders(reference[None])[0]]
    first, second = np.triu_indices(atoms, 1)
    return np.linalg.norm(reference[first] - reference[second], axis=1)


def _coulomb_matrix(
    writer: CartesianWriter, numbers: np.ndarray, pairs: list[tuple[int, int]]
) -> list[Value]:
    charges = writer.arguments[3 * len(numbers) :] or [writer.arguments[0].linear(0, z) for z in numbers]
    upper = {
        (i, j): charges[i] * charges[j] * _BOHR * writer.inverse_distance(i, j) for i, j in pairs if i < j
    }
    return [charges[i] ** 2.4 * 0.5 if i == j else upper[min(i, j), max(i, j)] for i, j in pairs]


def _repulsion_sorting(numbers: np.ndarray, sets: Sequence[Sequence[int]] | None) -> Sorting:
    charges = np.asarray(numbers, dtype=float)
    members = [[int(atom) for atom in group] for group in sets or [range(len(numbers))]]
    return Sorting(members, np.zeros(len(numbers)), np.outer(charges, charges), 1.0, charges)


def _row_norm_sorting(numbers: np.ndarray) -> Sorting:
    charges = np.asarray(numbers, dtype=float)
    couplings = (_BOHR * np.outer(charges, charges)) ** 2
    return Sorting([list(range(len(numbers)))], (0.5 * charges**2.4) ** 2, couplings, 2.0, charges)
