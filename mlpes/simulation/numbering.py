"""The species of normal modes, and the numbers by which the literature knows them."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from mlpes.geometry.point_groups import PointGroup
from mlpes.geometry.rigid import TOLERANCE
from mlpes.molecules.bonds import bond_tree


def mode_species(group: PointGroup, displacements: np.ndarray) -> np.ndarray:
    """For each of the normal `displacements` (modes, atoms, 3), its place among the group's species.

    A surface that lacks the symmetry slightly can mix two close modes, so each species gets exactly as many
    modes as it has in all.
    """
    weighted = displacements * np.sqrt(group.masses)[:, None]
    overlaps = (group.images(weighted) * weighted).sum(axis=(2, 3)) / (weighted**2).sum(axis=(1, 2))
    shares = group.projectors @ overlaps
    slots = np.repeat(np.arange(len(shares)), np.ceil(shares.sum(axis=1) - 0.25).astype(int))
    return slots[linear_sum_assignment(shares[slots].T, maximize=True)[1]]


def mode_numbers(
    numbers: np.ndarray, group: PointGroup, species: np.ndarray, displacements: np.ndarray
) -> np.ndarray:
    """Herzberg's number of each mode, from 1: by species, then by falling wavenumber.

    The modes come by ascending wavenumber. Partners in a degenerate mode share their number.
    """
    sets = []
    for kind, dimension in enumerate(group.dimensions):
        members = np.flatnonzero(species == kind)[::-1]
        sets += [members[at : at + dimension] for at in range(0, len(members), dimension)]
    if len(numbers) == 3 and len(sets) == 3:
        sets = [sets[at] for at in _triatomic_order(numbers, group, displacements[[one[0] for one in sets]])]
    found = np.empty(len(species), int)
    for number, members in enumerate(sets, 1):
        found[members] = number
    return found


def _triatomic_order(numbers: np.ndarray, group: PointGroup, displacements: np.ndarray) -> list[int]:
    """By custom the bend is v2, and isotopologues such as HDO keep the symmetric stretch as v1."""
    if group.name == "C2v":
        return [0, 1, 2]
    bonds = bond_tree(numbers, group.xyz)
    centre, ends = bonds[0, 0], bonds[:, 1]
    vectors, moves = group.xyz[ends] - group.xyz[centre], displacements[:, ends] - displacements[:, [centre]]
    lengths = np.linalg.norm(vectors, axis=1)
    stretching = (moves * vectors).sum(axis=2) / lengths
    bend = int(((stretching**2).sum(axis=1) / (moves**2).sum(axis=(1, 2))).argmin())
    first, third = (at for at in range(3) if at != bend)
    alike = numbers[ends[0]] == numbers[ends[1]] and np.ptp(lengths) < TOLERANCE
    if alike and stretching[first].prod() < stretching[third].prod():
        first, third = third, first
    return [first, bend, third]
