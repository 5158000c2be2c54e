"""Curvilinear coordinates for any small molecule, and its exact kinetic energy in them.

A tree of bonds joins the atoms. The coordinates are the bond lengths, followed by bends that set the bonds'
directions. With mu the inverse mass matrix of the bond vectors, the kinetic energy for J = 0 is
KINETIC * sum_ij mu_ij <grad_i psi . grad_j psi>, which needs first derivatives only.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.transform import Rotation

from mlpes.geometry.rigid import best_rotation
from mlpes.molecules.bonds import spanning_tree, stretch_matrix

KINETIC = 16.857629191640  # hbar^2 / 2, in cm-1 dalton Angstrom^2


@dataclass(frozen=True, eq=False)
class Coordinates:
    """`bonds` (n, 2) are (parent, child) atoms, with `lengths` and unit vectors `axes` at the reference.

    Bends turn each bond along a great circle: `turns` (bends, n, 3) is the arc for one unit of each bend.
    They hold no net rotation, which keeps the molecule's symmetry and puts singularities far away. A linear
    molecule keeps both components of each bend, as consecutive pairs.
    """

    masses: np.ndarray
    bonds: np.ndarray
    lengths: np.ndarray
    axes: np.ndarray
    turns: np.ndarray
    linear: bool

    @property
    def origin(self) -> np.ndarray:
        return np.concatenate([self.lengths, np.zeros(len(self.turns))])

    @property
    def inverse_masses(self) -> np.ndarray:
        incidence = np.eye(len(self.masses))[self.bonds[:, 1]] - np.eye(len(self.masses))[self.bonds[:, 0]]
        return incidence / self.masses @ incidence.T

    def combined(self, matrix: np.ndarray) -> "Coordinates":
        """New bends: one unit of bend k is `matrix[:, k]` of the present ones."""
        return replace(self, turns=np.tensordot(matrix.T, self.turns, 1))

    def directions(self, bends: np.ndarray) -> np.ndarray:
        """(..., bonds, 3) unit vectors. Complex bends are welcome, for derivatives."""
        arcs = np.tensordot(bends, self.turns, 1)
        angles = np.sqrt((arcs * arcs).sum(axis=-1, keepdims=True))
        return np.cos(angles) * self.axes + np.sinc(angles / np.pi) * arcs

    def geometries(self, points: np.ndarray) -> np.ndarray:
        """(..., atoms, 3) for (..., coordinates)."""
        count = len(self.bonds)
        vectors = points[..., :count, None] * self.directions(points[..., count:])
        xyz = np.zeros((*points.shape[:-1], count + 1, 3))
        for bond, (parent, child) in enumerate(self.bonds):
            xyz[..., child, :] = xyz[..., parent, :] + vectors[..., bond, :]
        return xyz

    def locate(self, xyz: np.ndarray) -> np.ndarray:
        """The coordinates of geometries (n, atoms, 3) in any orientation."""
        vectors = xyz[:, self.bonds[:, 1]] - xyz[:, self.bonds[:, 0]]
        lengths = np.linalg.norm(vectors, axis=2)
        return np.hstack([lengths, self._bends(vectors / lengths[..., None])])

    def _bends(self, units: np.ndarray) -> np.ndarray:
        units = units @ best_rotation(units, self.axes)
        inverse_inertia = np.linalg.pinv(len(self.axes) * np.eye(3) - self.axes.T @ self.axes, 1e-8)
        for _ in range(12):
            cosines = (units * self.axes).sum(axis=2, keepdims=True).clip(-1 + 1e-9, 1)
            arcs = (units - cosines * self.axes) / np.sinc(np.arccos(cosines) / np.pi)
            spin = np.cross(self.axes, arcs).sum(axis=1) @ inverse_inertia
            units = units @ Rotation.from_rotvec(spin).as_matrix()
        return arcs.reshape(len(arcs), -1) @ np.linalg.pinv(self.turns.reshape(-1, self.axes.size))

    def slopes(self, bends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """d bend / d direction, (n, bends, bonds, 3), and the logarithm of the volume element, (n,)."""
        count = bends.shape[1]
        moves = self.directions(bends[:, None] + 1e-20j * np.eye(count)).imag * 1e20
        spins = np.cross(np.eye(3)[: 2 if self.linear else 3, None], self.directions(bends)[:, None])
        sizes = np.append(np.linalg.norm(self.turns, axis=(1, 2)), np.ones(spins.shape[1]))
        jacobian = np.concatenate([moves, spins], axis=1).reshape(len(bends), len(sizes), -1) / sizes[:, None]
        squares, frames = np.linalg.eigh(jacobian @ jacobian.transpose(0, 2, 1))
        squares = (squares**8 + 0.02**8) ** 0.125  # finite at a singularity, unchanged away from it
        inverse = frames / squares[:, None] @ frames.transpose(0, 2, 1) @ jacobian / sizes[:, None]
        return inverse[:, :count].reshape(len(bends), count, -1, 3), np.log(squares).sum(axis=1) / 2

    def angular_gradients(self, bends: np.ndarray) -> np.ndarray:
        """(n, bends + 1, bonds, 3): the factors of each d/d bend, then of 1, in a bond's angular gradient.

        The last one comes from taking the volume element into the wavefunction.
        """
        slopes = self.slopes(bends)[0]
        steps = 1e-4 * np.eye(bends.shape[1]) / np.linalg.norm(self.turns, axis=(1, 2))
        constant = np.zeros((len(bends), *self.axes.shape))
        for bend, step in enumerate(steps):
            growth = (self.slopes(bends + step)[1] - self.slopes(bends - step)[1]) / (2 * step[bend])
            constant -= growth[:, None, None] * slopes[:, bend] / 2
        return np.concatenate([slopes, constant[:, None]], axis=1)

    def bend_metric(self, bends: np.ndarray) -> np.ndarray:
        """Wilson's G among the bends, (n, bends, bends), at the reference lengths."""
        slopes = self.slopes(bends)[0] / self.lengths[:, None]
        return np.einsum("naix,ij,nbjx->nab", slopes, self.inverse_masses, slopes)


class Triatomic(Coordinates):
    """Three atoms bend in the cosine of their angle, which is regular up to and at linearity."""

    @property
    def origin(self) -> np.ndarray:
        return np.append(self.lengths, np.clip(self.axes[0] @ self.axes[1], -1, 1))

    def directions(self, bends: np.ndarray) -> np.ndarray:
        cosine = bends[..., 0].clip(-1, 1)
        units = np.zeros((*cosine.shape, 2, 3))
        units[..., 0, 2], units[..., 1, 0], units[..., 1, 2] = 1, np.sqrt(1 - cosine**2), cosine
        return units

    def _bends(self, units: np.ndarray) -> np.ndarray:
        return (units[:, 0] * units[:, 1]).sum(axis=1, keepdims=True)

    def slopes(self, bends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        units = self.directions(bends)
        return (units[:, ::-1] - bends[..., None] * units)[:, None], np.zeros(len(bends))


def bond_coordinates(numbers: np.ndarray, xyz: np.ndarray, masses: np.ndarray, linear: bool) -> Coordinates:
    """Coordinates about the geometry `xyz`, which lies on the z axis if it is `linear`."""
    tree = spanning_tree(stretch_matrix(numbers, xyz))
    reached, pairs = [int(tree.sum(axis=1).argmax())], []
    for parent in reached:
        children = [int(child) for child in np.flatnonzero(tree[parent]) if child not in reached]
        reached += children
        pairs += [(parent, child) for child in children]
    bonds = np.array(pairs)
    vectors = xyz[bonds[:, 1]] - xyz[bonds[:, 0]]
    lengths = np.linalg.norm(vectors, axis=1)
    axes = vectors / lengths[:, None]
    if len(xyz) == 3:
        return Triatomic(masses, bonds, lengths, axes, np.ones((1, 2, 3)), linear)
    if linear:
        sideways = null_space(axes[None, :, 2]).T
        turns = np.einsum("kb,cx->kcbx", sideways, np.eye(3)[:2])
    else:
        stretching = np.eye(len(axes))[:, :, None] * axes
        rotating = np.cross(np.eye(3)[:, None], axes)
        turns = null_space(np.concatenate([stretching, rotating]).reshape(-1, axes.size)).T
    return Coordinates(masses, bonds, lengths, axes, turns.reshape(-1, *axes.shape), linear)
