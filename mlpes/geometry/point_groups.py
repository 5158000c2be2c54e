"""The point group of a geometry: its operations, characters and species."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from mlpes.geometry.mulliken import Notation, notation
from mlpes.geometry.rigid import TOLERANCE, best_rotation, is_linear
from mlpes.molecules.bonds import find_bonds
from mlpes.molecules.graphs import closeness, isomorphisms

# Operations of one group differ by far more in some element of their matrices, even about a twelvefold axis.
_SAME_MATRIX = 0.2
# A fourfold axis stands in for a linear molecule's: the least that tells Sigma, Pi and Delta apart.
_LINEAR_FOLD = 4
_AVERAGINGS = 3  # each squares the asymmetry that is left


@dataclass(frozen=True, eq=False)
class PointGroup:
    """The operations that leave a geometry unchanged, the identity first.

    Operation g takes any geometry `x` (atoms, 3) to `x[orders[g]] @ matrices[g]`. `xyz` is the geometry
    itself, centred and made exactly symmetric. A linear molecule has the operations of C4v or D4h, under the
    names of the infinite groups.
    """

    xyz: np.ndarray
    masses: np.ndarray
    orders: np.ndarray
    matrices: np.ndarray
    linear: bool

    def __len__(self) -> int:
        return len(self.orders)

    @property
    def name(self) -> str:
        """Schoenflies' symbol, such as "C3v" or "Dinfh"."""
        return self._table[0].group

    @property
    def species(self) -> list[str]:
        """Mulliken's symbols, such as "A1", "E", "A2''" or "Sigma_u+", in the order that numbers modes."""
        return self._table[0].species

    @property
    def characters(self) -> np.ndarray:
        """(species, operations). Two complex species that are always degenerate count as one."""
        return self._table[1]

    @property
    def dimensions(self) -> np.ndarray:
        """The degeneracy of each species."""
        return np.rint(self.characters[:, 0]).astype(int)

    @property
    def projectors(self) -> np.ndarray:
        """(species, operations): the sum of these times a function's images is its part of that species."""
        return self.characters * (self.dimensions / (self.characters**2).sum(axis=1))[:, None]

    @property
    def symmetry_number(self) -> int:
        """How many orders of the atoms a rotation can bring about."""
        return len(np.unique(self.orders[np.linalg.det(self.matrices) > 0], axis=0))

    def images(self, xyz: np.ndarray) -> np.ndarray:
        """(operations, n, atoms, 3) from geometries or displacements (n, atoms, 3)."""
        return np.array([xyz[:, order] @ matrix for order, matrix in zip(self.orders, self.matrices)])

    @cached_property
    def _table(self) -> tuple[Notation, np.ndarray]:
        characters = _characters(_products(self.matrices))
        found = notation(self.xyz, self.masses, self.orders, self.matrices, characters, self.linear)
        return found, characters[found.rows]


def point_group(
    numbers: np.ndarray,
    xyz: np.ndarray,
    masses: np.ndarray,
    tolerance: float = TOLERANCE,
    allowed: Callable[[np.ndarray, np.ndarray], bool] | None = None,
) -> PointGroup:
    """Find the point group of one geometry.

    Parameters
    ----------
    numbers, xyz, masses
        Atomic numbers, positions (atoms, 3) in Angstrom, and masses. Only atoms of equal mass are exchanged.
    tolerance
        How far, in Angstrom, an operation may leave any atom from its place.
    allowed
        A further test of each operation's order and matrix.
    """
    centred, linear = xyz - xyz.mean(axis=0), is_linear(xyz)
    bonds, near = find_bonds(numbers, xyz), closeness(numbers, xyz)
    orders = isomorphisms(numbers, bonds, bonds, near, near[None])
    orders = orders[(masses[orders] == masses).all(axis=1)]
    if linear:
        turns = _about_line(centred)
        matrices, orders = np.tile(turns, (len(orders), 1, 1)), np.repeat(orders, len(turns), axis=0)
    else:
        matrices = np.concatenate([best_rotation(centred[orders], centred, hand) for hand in (1, -1)])
        orders = np.vstack([orders, orders])
    misses = np.linalg.norm(centred[orders] @ matrices - centred, axis=2).max(axis=1)
    misses[0] = -1.0  # the identity
    kept = [at for at in np.argsort(misses, kind="stable") if misses[at] < tolerance]
    kept = [at for at in kept if allowed is None or not at or allowed(orders[at], matrices[at])]
    # Operations that barely pass need not form a group.
    while (_products(matrices[kept]) < 0).any():
        kept.pop()
    orders, matrices = orders[sorted(kept)], matrices[sorted(kept)]
    for _ in range(_AVERAGINGS):
        centred = (centred[orders] @ matrices).mean(axis=0)
        if not linear:
            matrices = best_rotation(centred[orders], centred, np.sign(np.linalg.det(matrices)))
    return PointGroup(centred, masses, orders, matrices, linear)


def _about_line(centred: np.ndarray) -> np.ndarray:
    """The matrices of D4h about a linear molecule's axis, the identity first."""
    line = np.linalg.svd(centred)[2][0]
    across = np.cross(line, np.eye(3)[np.abs(line).argmin()])
    mirror = np.eye(3) - 2 * np.outer(across, across) / (across @ across)
    turns = Rotation.from_rotvec(np.outer(np.arange(_LINEAR_FOLD) * 2 * np.pi / _LINEAR_FOLD, line))
    upright = np.concatenate([turns.as_matrix(), turns.as_matrix() @ mirror])
    return np.concatenate([upright, -upright])


def _products(matrices: np.ndarray) -> np.ndarray:
    """The multiplication table, with -1 for a product that is not among the matrices."""
    flat = matrices.reshape(-1, 9)
    products = (matrices[:, None] @ matrices).reshape(len(flat), len(flat), 9)
    nearest = (products @ flat.T).argmax(axis=2)
    return np.where(np.abs(products - flat[nearest]).max(axis=2) < _SAME_MATRIX, nearest, -1)


def _characters(products: np.ndarray) -> np.ndarray:
    """The character table from the multiplication table, by Burnside's method.

    A function of the classes, taken as an operator on the group itself, is a constant on all that belongs to
    one species. With random values its eigenspaces are therefore the species. The projector on one of rank
    d^2 has the row d chi / |G|. Giving a class and its inverse one value joins complex pairs (rank 2).
    """
    size = len(products)
    inverses = (products == 0).argmax(axis=1)
    classes = products[products, inverses[:, None]].min(axis=0)
    values = np.random.default_rng(0).random(size)[np.minimum(classes, classes[inverses])]
    eigenvalues, vectors = np.linalg.eigh(values[products[inverses]])
    rows = []
    for space in np.split(vectors, np.flatnonzero(np.diff(eigenvalues) > 1e-9) + 1, axis=1):
        rank = space.shape[1]
        rows.append(size * (space @ space[0]) / (1 if rank == 2 else np.sqrt(rank)))
    return np.array(rows)
