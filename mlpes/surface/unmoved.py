"""Directions in which the training geometries never moved, so that a model can know nothing about them.

Each is a linear relation c . q = constant among internal coordinates q that all the data obeys: a fixed
angle, two equal bonds, atoms in a plane. How far the data strays from it, in Angstrom, is
sqrt(c^T Cov(q) c / c^T M c), where M says how much q changes when the atoms are displaced at random (Taubin,
IEEE Trans. Pattern Anal. Mach. Intell. 13, 1115 (1991)).
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from mlpes.geometry.internals import Internals
from mlpes.molecules.bonds import pair_distances, spread_sample

_STILL = 4e-4  # Angstrom; what coordinates with three or four decimals leave of an exact relation
_LEFT = 5e-3  # Angstrom from a relation, beyond which a geometry is outside
_KICK = 0.01  # Angstrom
_INSENSITIVE = 0.1  # per Angstrom; a combination that changes more slowly is redundant, not unmoved
_FEWEST, _MOST = 3, 1000  # geometries


@dataclass(frozen=True, eq=False)
class Unmoved:
    """`relations` (k, coordinates) times the `internals` equal `values` in all the data; `names` say which.

    Relations are scaled so that a departure from them is in Angstrom.
    """

    internals: Internals
    permutations: np.ndarray
    relations: np.ndarray
    values: np.ndarray
    names: list[str]

    @classmethod
    def of(cls, numbers: np.ndarray, xyz: np.ndarray, permutations: np.ndarray, bonds: np.ndarray) -> Unmoved:
        """For training geometries (n, atoms, 3), each of which stands for its permuted copies too."""
        internals = Internals.of(numbers, bonds)
        some = spread_sample(xyz, _MOST)
        some = np.concatenate([some[:, order] for order in spread_sample(permutations, 12)])
        q = internals.values(some)
        kicked = internals.values(some + _KICK * np.random.default_rng(0).normal(size=some.shape))
        defined = np.isfinite(q).all(axis=0)
        q, changes = np.nan_to_num(q) * defined, np.nan_to_num((kicked - q) / _KICK) * defined
        sensitivity = changes.T @ changes / len(q)
        found = _relations(q, changes, internals, len(xyz)) if len(xyz) >= _FEWEST else {}
        relations = np.array([c / np.sqrt(c @ sensitivity @ c) for c in found.values()]).reshape(
            -1, q.shape[1]
        )
        whole = cls(internals, permutations, relations, relations @ q.mean(axis=0), list(found))
        # A few points that leave a relation may have been missed by the sample.
        kept = whole._departures(xyz).max(axis=0, initial=0) < _LEFT
        names = [name for name, keep in zip(found, kept) if keep]
        return cls(internals, permutations, relations[kept], whole.values[kept], names)

    def __bool__(self) -> bool:
        return bool(self.names)

    def __str__(self) -> str:
        more = f", and {len(self.names) - 4} more" * (len(self.names) > 4)
        return "in all training geometries, " + "; ".join(self.names[:4]) + more

    def left_by(self, xyz: np.ndarray) -> np.ndarray:
        """Whether each geometry has moved where the data never did."""
        return self._departures(xyz).max(axis=1, initial=0) > _LEFT

    def kept_by_symmetry(self, xyz: np.ndarray) -> bool:
        """Whether symmetry alone forbids a force along these directions at one geometry, on any surface.

        It does if a spring between every two atoms, alike only for like pairs, pulls along none of them.
        """
        first, second = np.triu_indices(len(xyz), 1)
        pairs = np.sort([self.permutations[:, first], self.permutations[:, second]], axis=0)
        kinds = (pairs[0] * len(xyz) + pairs[1]).min(axis=0)
        springs = np.zeros((len(xyz), len(xyz)))
        springs[first, second] = springs[second, first] = np.cos(3 * pair_distances(xyz) + kinds)
        pull = springs @ xyz - springs.sum(axis=1)[:, None] * xyz
        return not self.left_by(np.array([xyz, xyz + 0.15 * pull / np.abs(pull).max()])).any()

    def _departures(self, xyz: np.ndarray) -> np.ndarray:
        if not len(self.relations):
            return np.zeros((len(xyz), 0))
        parts = np.array_split(xyz, 1 + len(xyz) // 10_000)
        sums = [np.nan_to_num(self.internals.values(part)) @ self.relations.T for part in parts]
        return np.abs(np.concatenate(sums) - self.values)


def _relations(q: np.ndarray, changes: np.ndarray, internals: Internals, count: int) -> dict[str, np.ndarray]:
    """Independent relations by name, the simplest first: fixed coordinates, equal ones, then any others.

    `changes` are those of the coordinates `q` for each Angstrom of a random displacement.
    """
    sensitivity = changes.T @ changes / len(q)
    covariance, unit, means = np.atleast_2d(np.cov(q.T)), np.eye(q.shape[1]), q.mean(axis=0)
    fixed = {}
    for i in np.flatnonzero(covariance.diagonal() < _STILL**2 * sensitivity.diagonal()).tolist():
        length = len(internals.tuples[i]) == 2
        value = f"{means[i]:.4f} Angstrom" if length else f"{np.degrees(means[i]):.1f} degrees"
        fixed[f"the {internals.name(i)} is {value}"] = i
    candidates = {name: unit[i] for name, i in fixed.items() if i < internals.bonded}
    for i, j in combinations(range(internals.bonded), 2):
        if abs(means[i] - means[j]) < _LEFT and len(internals.tuples[i]) == len(internals.tuples[j]):
            candidates[f"the {internals.name(i)} equals the {internals.name(j)}"] = unit[i] - unit[j]
    candidates |= {name: unit[i] for name, i in fixed.items()}
    # Too few points obey linear relations by chance.
    if count > 2 * internals.bonded:
        sizes, axes = np.linalg.eigh(sensitivity[: internals.bonded, : internals.bonded])
        basis = (
            unit[:, : internals.bonded] @ (axes / np.sqrt(np.abs(sizes) + 1e-300))[:, sizes > _INSENSITIVE**2]
        )
        for c in (basis @ np.linalg.eigh(basis.T @ covariance @ basis)[1]).T:
            leading = np.sort(
                np.argsort(-np.abs(c))[: min(3, int((np.abs(c) > 0.2 * np.abs(c).max()).sum()))]
            )
            candidates.setdefault(
                f"the {' and the '.join(map(internals.name, leading))} are tied together", c
            )
    found: dict[str, np.ndarray] = {}
    for name, c in candidates.items():
        size = c @ sensitivity @ c
        # The median, since dihedral angles that must add up to a turn seem not to where one passes 180
        # degrees.
        if c @ covariance @ c < _STILL**2 * size and np.median((changes @ c) ** 2) > _INSENSITIVE**2 * (
            c @ c
        ):
            known = np.array(list(found.values())).reshape(-1, len(c))
            overlaps = known @ sensitivity @ c
            if overlaps @ np.linalg.solve(known @ sensitivity @ known.T, overlaps) < 0.95 * size:
                found[name] = c
    return found
