"""Which atoms are bonded, judged by distances in units of the two covalent radii."""

import numpy as np

from mlpes.molecules.elements import COVALENT_RADII

BOND_LIMIT = 1.25  # Single-bond lengths. Atoms that only share a neighbour are mostly beyond 1.4.


def spread_sample(points: np.ndarray, count: int) -> np.ndarray:
    """At most `count` entries from all over an array, the same on every call."""
    if len(points) <= count:
        return points
    # Steps of the golden ratio cannot fall in with the period of a nested scan.
    return points[np.sort((np.arange(count) * 0.6180339887498949 % 1 * len(points)).astype(int))]


def pair_distances(xyz: np.ndarray) -> np.ndarray:
    """(..., pairs) distances in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    first, second = np.triu_indices(xyz.shape[-2], 1)
    offsets = xyz[..., first, :] - xyz[..., second, :]
    return np.sqrt(np.einsum("...x,...x->...", offsets, offsets))


def radius_sums(numbers: np.ndarray) -> np.ndarray:
    """The length of a single bond for each pair, in the order of `pair_distances`."""
    first, second = np.triu_indices(len(numbers), 1)
    return COVALENT_RADII[numbers[first]] + COVALENT_RADII[numbers[second]]


def stretch_matrix(numbers: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """(..., atoms, atoms) distances over single-bond lengths, infinite on the diagonal."""
    numbers = np.asarray(numbers)
    first, second = np.triu_indices(len(numbers), 1)
    stretch = np.full((*xyz.shape[:-2], len(numbers), len(numbers)), np.inf)
    stretch[..., first, second] = stretch[..., second, first] = pair_distances(xyz) / radius_sums(numbers)
    return stretch


def find_bonds(numbers: np.ndarray, xyz: np.ndarray, connect: bool = False) -> np.ndarray:
    """The (..., atoms, atoms) bond matrix of one geometry or of many.

    With `connect`, fragments are joined by their least stretched contacts, so that a long bond still counts.
    """
    stretch = stretch_matrix(numbers, np.asarray(xyz, float))
    bonds = stretch < BOND_LIMIT
    return bonds | spanning_tree(stretch) if connect else bonds


def spanning_tree(lengths: np.ndarray) -> np.ndarray:
    """The tree of least total length for each (..., atoms, atoms) matrix, by Prim's method."""
    atoms = lengths.shape[-1]
    stack = lengths.reshape(-1, atoms, atoms)
    rows, tree = np.arange(len(stack)), np.zeros(stack.shape, bool)
    outside = np.tile(np.arange(atoms) > 0, (len(stack), 1))
    nearest, parents = stack[:, 0].copy(), np.zeros((len(stack), atoms), int)
    for _ in range(atoms - 1):
        added = np.where(outside, nearest, np.inf).argmin(axis=1)
        tree[rows, added, parents[rows, added]] = True
        outside[rows, added] = False
        closer = stack[rows, added] < nearest
        nearest, parents = np.minimum(nearest, stack[rows, added]), np.where(closer, added[:, None], parents)
    return (tree | tree.transpose(0, 2, 1)).reshape(lengths.shape)


def bond_tree(numbers: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    """The least stretched bonds that join all atoms, breadth first from the best-connected atom.

    Parameters
    ----------
    numbers : ndarray of shape (atoms,)
        Atomic numbers. Of equally well connected atoms, the one with the highest is the root.
    xyz : ndarray of shape (atoms, 3)
        One geometry, in Angstrom.

    Returns
    -------
    ndarray of shape (atoms - 1, 2)
        The parent and the child of each bond. Every parent is the root or an earlier child, and the children
        of one parent follow each other in the order of the atoms. A ring is open at its most stretched bond.
    """
    tree = spanning_tree(stretch_matrix(numbers, xyz))
    reached = [max(range(len(tree)), key=lambda atom: (tree[atom].sum(), numbers[atom]))]
    pairs = []
    for parent in reached:  # The list grows on the way.
        children = [child for child in np.flatnonzero(tree[parent]).tolist() if child not in reached]
        reached += children
        pairs += [(parent, child) for child in children]
    return np.array(pairs, int).reshape(-1, 2)
