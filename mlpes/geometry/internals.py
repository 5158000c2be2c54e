"""Valence internal coordinates: which ones a molecule's bonds define, their values, and their names."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from mlpes.molecules.bonds import find_bonds
from mlpes.molecules.elements import atom_names, isotope_masses
from mlpes.molecules.placement import unit_vectors

_ALL_ANGLES_UP_TO = 5  # atoms; beyond that their number outgrows their use
# The product of the sines of a chain's two angles. Below it one angle is within about 3 degrees of linear,
# and the least motion of an atom swings the dihedral angle round.
_STRAIGHT = 0.05

# A kind and its atoms. A "distance", an "angle" and a "torsion" are chains of two, three and four atoms.
# A "plane" is a centre followed by three of its neighbours.
ValenceCoordinate = tuple[str, tuple[int, ...]]


def canonical(kind: str, atoms: tuple[int, ...]) -> ValenceCoordinate:
    """A chain reads the same from both ends; a centre's three neighbours have no order."""
    return kind, (atoms[0], *sorted(atoms[1:])) if kind == "plane" else min(atoms, atoms[::-1])


def valence_coordinates(bonds: np.ndarray) -> list[ValenceCoordinate]:
    """A redundant set of coordinates for an (atoms, atoms) matrix of bonds, each in its `canonical` form.

    They are every distance, the angles between bonds, the torsions about bonds, and the plane at each atom
    with three neighbours. A small molecule also gets the angles of every three atoms, and the planes of any
    three neighbours. The set is closed under every permutation that keeps the bonds.
    """
    all_angles = len(bonds) <= _ALL_ANGLES_UP_TO
    neighbours = [np.flatnonzero(row).tolist() for row in bonds]
    found: list[ValenceCoordinate] = [("distance", pair) for pair in combinations(range(len(bonds)), 2)]
    for centre, around in enumerate(neighbours):
        ends = [atom for atom in range(len(bonds)) if atom != centre] if all_angles else around
        found += [("angle", (i, centre, k)) for i, k in combinations(ends, 2)]
    for j, k in np.argwhere(np.triu(bonds)).tolist():
        chains = [(i, j, k, m) for i, m in product(neighbours[j], neighbours[k])]
        found += [canonical("torsion", chain) for chain in chains if len(set(chain)) == 4]
    for centre, around in enumerate(neighbours):
        if len(around) == 3 or all_angles:
            found += [("plane", (centre, *three)) for three in combinations(around, 3)]
    return found


def measure(xyz: np.ndarray, chains: Sequence[tuple[int, ...]], straight: float = 0.0) -> np.ndarray:
    """The distance, angle or dihedral angle along each chain of two, three or four atoms.

    With b1, b2 and b3 the unit vectors from each atom to the next, an angle is atan2(|b1 x b2|, -b1 . b2) and
    a dihedral angle atan2(b1 . (b2 x b3), (b1 x b2) . (b2 x b3)), which has IUPAC's sign. Unlike an arc
    cosine, these keep their precision at 0 and 180 degrees.

    Parameters
    ----------
    xyz : ndarray of shape (n, atoms, 3)
        Geometries, in Angstrom.
    chains : sequence of tuples
        The atoms of each coordinate, counted from 0.
    straight : float
        A dihedral angle is NaN unless the product of the sines of its two angles exceeds this.

    Returns
    -------
    ndarray of shape (n, chains)
        Values in Angstrom and radians.
    """
    sizes = np.array([len(chain) for chain in chains])
    values = np.empty((len(xyz), len(chains)))
    for size in np.unique(sizes):
        atoms = np.array([chain for chain in chains if len(chain) == size])
        steps = np.moveaxis(np.diff(xyz[:, atoms], axis=2), 2, 0)
        if size == 2:
            values[:, sizes == size] = np.linalg.norm(steps[0], axis=-1)
            continue
        units = unit_vectors(steps)
        normals = np.cross(units[:-1], units[1:])
        sines = np.linalg.norm(normals, axis=-1)
        if size == 3:
            values[:, sizes == size] = np.arctan2(sines[0], np.vecdot(-units[0], units[1]))
        else:
            dihedrals = np.arctan2(np.vecdot(units[0], normals[1]), np.vecdot(normals[0], normals[1]))
            values[:, sizes == size] = np.where(sines.prod(axis=0) > straight, dihedrals, np.nan)
    return values


def structure_parameters(numbers: np.ndarray, xyz: np.ndarray) -> dict[tuple[int, ...], float]:
    """The bond lengths, bond angles and dihedral angles of one geometry, as papers list them.

    Parameters
    ----------
    numbers : ndarray of shape (atoms,)
        Atomic numbers.
    xyz : ndarray of shape (atoms, 3)
        In Angstrom.

    Returns
    -------
    dict
        For each chain of two, three or four bonded atoms, counted from 0, its value in Angstrom or degrees.
        A dihedral angle that a straight bond angle leaves undefined is left out.
    """
    chains = _bonded_chains(find_bonds(numbers, xyz, connect=True))
    values = measure(xyz[None], chains, _STRAIGHT)[0]
    return {
        chain: float(value if len(chain) == 2 else np.degrees(value))
        for chain, value in zip(chains, values)
        if np.isfinite(value)
    }


def _bonded_chains(bonds: np.ndarray) -> list[tuple[int, ...]]:
    chains = [atoms for kind, atoms in valence_coordinates(bonds) if kind != "plane"]
    return [atoms for atoms in chains if bonds[atoms[:-1], atoms[1:]].all()]


@dataclass(frozen=True, eq=False)
class Internals:
    """The named coordinates in which people lay out grids and scans.

    They are distances, angles and dihedral angles between `sites`, which are weighted means of the atoms.
    `tuples` has two, three or four sites for each coordinate. The first `bonded` follow the bonds, and hardly
    depend on each other. The rest are further distances and angles, and a triatomic's Jacobi coordinates.
    """

    sites: np.ndarray
    site_names: list[str]
    tuples: list[tuple[int, ...]]
    bonded: int

    @classmethod
    def of(cls, numbers: np.ndarray, bonds: np.ndarray) -> Internals:
        """For atoms with this (atoms, atoms) matrix of bonds."""
        count, names = len(numbers), list(atom_names(numbers))
        features = valence_coordinates(bonds)
        chains = [atoms for kind, atoms in features if kind != "plane"]
        bonded = _bonded_chains(bonds)
        # The angle between two planes through one bond, such as folds H2CO and turns the H atoms of CH3Cl.
        bonded += [
            (b, a, centre, c) for kind, (centre, *ends) in features if kind == "plane" for a, b, c in [ends]
        ]
        others = [atoms for atoms in chains if atoms not in bonded and count <= _ALL_ANGLES_UP_TO]
        sites, masses = list(np.eye(count)), isotope_masses(numbers)
        for i, j in combinations(range(3), 2) if count == 3 else ():
            sites.append((masses[i] * sites[i] + masses[j] * sites[j]) / (masses[i] + masses[j]))
            names.append(f"centre of {names[i]} and {names[j]}")
            others += [(3 - i - j, len(sites) - 1), (3 - i - j, len(sites) - 1, i)]
        return cls(np.array(sites), names, bonded + others, len(bonded))

    def name(self, coordinate: int) -> str:
        """Such as "angle H2-S1-H3"."""
        sites = self.tuples[coordinate]
        kind = ("distance", "angle", "dihedral angle")[len(sites) - 2]
        return f"{kind} {'-'.join(self.site_names[site] for site in sites)}"

    def values(self, xyz: np.ndarray) -> np.ndarray:
        """(n, coordinates) in Angstrom and radians. Dihedral angles are unsigned, or NaN if undefined."""
        return np.abs(measure(self.sites @ xyz, self.tuples, _STRAIGHT))
