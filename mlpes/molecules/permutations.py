"""Permutations of atoms, as (P, atoms) arrays counted from 0. A permutation p means the geometry xyz[p]."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mlpes.molecules.elements import atom_names
from mlpes.molecules.tables import read_table
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

MOST_PERMUTATIONS = 40_320


def parse_groups(text: str, numbers: np.ndarray, keyword: str = "permInvGroups") -> list[list[list[int]]]:
    """Sets (joined by ".") of exchangeable ("-") groups of atoms (","), from numbers counted from 1."""
    if not re.fullmatch(r"\d{1,6}([-,.]\d{1,6})*", text):
        example = "2-3.5-6" if keyword == "permInvNuclei" else "1,2,3-4,5,6"
        raise InputError(f"{keyword}={text}: expected atom numbers joined as in {example}", setting=keyword)
    sets = [[[int(a) - 1 for a in group.split(",")] for group in part.split("-")] for part in text.split(".")]
    listed = [atom for groups in sets for group in groups for atom in group]
    for atom in listed:
        if not 0 <= atom < len(numbers):
            raise InputError(
                f"{keyword}={text}: there is no atom {atom + 1} among {len(numbers)}", setting=keyword
            )
        if listed.count(atom) > 1:
            raise InputError(f"{keyword}={text}: atom {atom + 1} is listed twice", setting=keyword)
    names = atom_names(numbers)
    for first, *others in sets:
        if not others:
            raise InputError(
                f"{keyword}={text}: each set needs at least two members, joined by -", setting=keyword
            )
        for group in others:
            if [numbers[atom] for atom in group] != [numbers[atom] for atom in first]:
                one, other = (",".join(names[atom] for atom in atoms) for atoms in (first, group))
                raise InputError(
                    f"{keyword}={text}: {one} and {other} are not alike and cannot be exchanged",
                    setting=keyword,
                )
    return sets


def parse_sets(text: str, numbers: np.ndarray) -> list[list[int]]:
    """The sets of interchangeable atoms that permInvNuclei names."""
    if "," in text:
        raise InputError(
            f"permInvNuclei={text}: expected atom numbers joined as in 2-3.5-6", setting="permInvNuclei"
        )
    return [[atom for (atom,) in groups] for groups in parse_groups(text, numbers, "permInvNuclei")]


def _block_orders(items: list[list[int]]) -> Iterator[list[int]]:
    """Every order of the items, flattened, as MLatom lists them: 123, 132, 213, 231, 321, 312."""
    if not items:
        yield []
    for place in range(len(items)):
        swapped = list(items)
        swapped[0], swapped[place] = swapped[place], swapped[0]
        yield from (swapped[0] + rest for rest in _block_orders(swapped[1:]))


def parse_permutations(
    numbers: np.ndarray, nuclei: str | None = None, groups: str | None = None
) -> np.ndarray:
    """The permutations of permInvNuclei and permInvGroups, in MLatom's block order, the identity first."""
    sets = parse_groups(groups, numbers) if groups else []
    sets += [[[atom] for atom in atoms] for atoms in parse_sets(nuclei, numbers)] if nuclei else []
    count = math.prod(math.factorial(len(members)) for members in sets)
    if count > MOST_PERMUTATIONS:
        raise InputError(
            f"permInvNuclei and permInvGroups give {count} permutations; the limit is {MOST_PERMUTATIONS}",
            setting="permInvNuclei" if nuclei else "permInvGroups",
        )
    permutations = np.arange(len(numbers))[None]
    for members in sets:
        orders = np.array(list(_block_orders(members)))
        moves = np.tile(np.arange(len(numbers)), (len(orders), 1))
        moves[:, orders[0]] = orders
        permutations = permutations[:, moves].reshape(-1, len(numbers))
    return permutations


def read_permutations(path: FilePath, numbers: np.ndarray) -> np.ndarray:
    """The permutations listed in a file (permIndIn), one a line, counted from 1."""
    table = read_table(path)
    rows = table.numbers(range(table.width)) - 1
    for row, line in zip(rows, table.lines):
        if sorted(row) != list(range(len(numbers))):
            raise InputError(f"expected each of the numbers 1 to {len(numbers)} once", path, line)
        if (numbers[row.astype(int)] != numbers).any():
            raise InputError("this permutation exchanges atoms of different elements", path, line)
    return rows.astype(int)


def close_group(
    generators: Iterable[Sequence[int]] | np.ndarray, limit: int = MOST_PERMUTATIONS
) -> np.ndarray | None:
    """The group that the permutations generate, the identity first; None if larger than `limit`."""
    listed = np.asarray(generators).tolist()
    elements = [tuple(range(len(listed[0])))]
    known, needed = set(elements), []
    for generator in listed:
        if tuple(generator) in known:
            continue
        needed.append(generator)
        for element in elements:  # The list grows while it is walked.
            for step in needed:
                product = tuple([element[atom] for atom in step])
                if product not in known:
                    known.add(product)
                    elements.append(product)
            if len(elements) > limit:
                return None
    return np.array(sorted(elements))


def orbits(permutations: np.ndarray) -> list[list[int]]:
    """The sets of atoms that a group moves into each other, leaving out the atoms that it fixes."""
    lowest = permutations.min(axis=0)
    sets = [np.flatnonzero(lowest == atom).tolist() for atom in range(len(lowest))]
    return [atoms for atoms in sets if len(atoms) > 1]
