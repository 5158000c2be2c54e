"""The named coordinates in which people lay out grids and scans."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mlpes.descriptors.valence import Valence
from mlpes.molecules.elements import atom_names, isotope_masses

_STRAIGHT = 0.05  # the product of the sines of a chain's two angles, below which it has no dihedral angle


@dataclass(frozen=True, eq=False)
class Internals:
    """Distances, angles and dihedral angles between `sites`, which are weighted means of the atoms.

    `tuples` has two, three or four sites for each coordinate. The first `bonded` follow the bonds, and hardly
    depend on each other. The rest are further distances and angles, and a triatomic's Jacobi coordinates.
    """

    sites: np.ndarray
    site_names: list[str]
    tuples: list[tuple[int, ...]]
    bonded: int

    @classmethod
    def of(cls, numbers: np.ndarray, bonds: np.ndarray) -> "Internals":
        """For atoms with this (atoms, atoms) matrix of bonds."""
        count, names = len(numbers), list(atom_names(numbers))
        features = Valence.of_bonds(bonds, np.arange(count)[None]).features
        chains = [atoms for kind, atoms in features if kind != "plane"]
        bonded = [atoms for atoms in chains if bonds[atoms[:-1], atoms[1:]].all()]
        # The angle between two planes through one bond, such as folds H2CO and turns the H atoms of CH3Cl.
        bonded += [
            (b, a, centre, c) for kind, (centre, *ends) in features if kind == "plane" for a, b, c in [ends]
        ]
        others = [atoms for atoms in chains if atoms not in bonded and count <= 5]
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
        places, sizes = self.sites @ xyz, np.array([len(sites) for sites in self.tuples])
        values = np.empty((len(xyz), len(sizes)))
        for size in np.unique(sizes):
            chains = np.array([sites for sites in self.tuples if len(sites) == size])
            steps = np.moveaxis(np.diff(places[:, chains], axis=2), 2, 0)
            lengths = np.linalg.norm(steps, axis=3)
            if size == 2:
                values[:, sizes == size] = lengths[0]
                continue
            units = steps / np.maximum(lengths, 1e-12)[..., None]
            if size == 3:
                values[:, sizes == size] = _angles(-units[0], units[1])
            else:
                normals = np.cross(units[:2], units[1:])
                defined = np.linalg.norm(normals, axis=3).prod(axis=0) > _STRAIGHT
                values[:, sizes == size] = np.where(defined, _angles(*normals), np.nan)
        return values


def _angles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.arctan2(np.linalg.norm(np.cross(first, second), axis=-1), (first * second).sum(axis=-1))
