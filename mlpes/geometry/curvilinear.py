"""Curvilinear coordinates for a small molecule, with their body frame and their exact G matrix.

A tree of bonds joins the atoms. The coordinates are the bond lengths r_i, followed by bends that set the
bonds' directions u_i in a body frame. With mu the inverse mass matrix of the bond vectors, Wilson's matrix is

    G_ab = sum_ij mu_ij s_ai . s_bj,

where s_ai is the gradient of coordinate a, or of the frame's rotation about axis a, in bond vector i (Wilson,
Decius and Cross, Molecular Vibrations, 1955; Sorensen, Top. Curr. Chem. 82, 97 (1979)). A kind of coordinates
says how its bends turn the bonds, and which basis functions suit them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.transform import Rotation

from mlpes.geometry.bases import KINETIC, Basis, Cut, Demand, cosine_basis, oscillator_basis, stretch_basis
from mlpes.geometry.rigid import best_rotation
from mlpes.molecules.bonds import bond_tree

_DIFFERENCE = 1e-4  # radians, in the derivative of the volume element
_SINGULAR = 0.02  # the least squared singular value of the Jacobian, which keeps G finite at a singularity
_ALIGNMENTS = 12  # each cuts the net rotation by about the square of the largest arc
_TRIANGLE = 0.25  # The cosine of an angle below 75 degrees, whose ends are bonded too.
_WIDEST_ARC = 1.7  # radians, well beyond what a semi-rigid molecule's levels reach


@dataclass(frozen=True, eq=False)
class Coordinates(ABC):
    """`bonds` (n, 2) are (parent, child) atoms, with `lengths` and unit vectors `axes` at the reference."""

    masses: np.ndarray
    bonds: np.ndarray
    lengths: np.ndarray
    axes: np.ndarray
    linear: bool

    @property
    @abstractmethod
    def origin(self) -> np.ndarray:
        """The coordinates of the reference geometry."""

    @abstractmethod
    def directions(self, bends: np.ndarray) -> np.ndarray:
        """(..., bonds, 3) unit vectors in the body frame, for (..., bends)."""

    @abstractmethod
    def bends_of(self, units: np.ndarray) -> np.ndarray:
        """(n, bends) for unit vectors (n, bonds, 3) in any orientation."""

    @abstractmethod
    def gradients(self, bends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of the bends, then of the frame's rotations, in each direction: (n, angles, bonds, 3).

        Also the logarithm of the volume element, (n,).
        """

    @abstractmethod
    def bend_basis(self, bend: int, cut: Cut, demand: Demand) -> Basis:
        """Functions for one bend, counted from 0."""

    @abstractmethod
    def far_bends(self, steps: np.ndarray) -> np.ndarray:
        """(n, bends) far from the origin, in the direction of `steps` of up to 1."""

    @abstractmethod
    def bend_action(self, exchange: np.ndarray, matrix: np.ndarray) -> np.ndarray | None:
        """As `action`, for the bends, when the bond vectors become `exchange @ vectors @ matrix`."""

    def ladders(self, slopes: np.ndarray, quanta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the normal modes, with these `slopes` in the coordinates, those that the basis can climb.

        Each step up one of them adds its row of `quanta` to those of the modes.
        """
        return slopes, quanta

    @property
    def inverse_masses(self) -> np.ndarray:
        """The matrix mu of the bond vectors."""
        return self._incidence / self.masses @ self._incidence.T

    @property
    def _incidence(self) -> np.ndarray:
        """The matrix that takes the atoms' positions to the vectors whose lengths and directions count."""
        return self._tree

    @property
    def _tree(self) -> np.ndarray:
        return np.eye(len(self.masses))[self.bonds[:, 1]] - np.eye(len(self.masses))[self.bonds[:, 0]]

    def geometries(self, points: np.ndarray) -> np.ndarray:
        """(..., atoms, 3) in the body frame, about the centre of mass, for (..., coordinates)."""
        count = len(self.bonds)
        vectors = points[..., :count, None] * self.directions(points[..., count:])
        return np.linalg.inv(np.vstack([self._incidence, self.masses]))[:, :count] @ vectors

    def locate(self, xyz: np.ndarray) -> np.ndarray:
        """The coordinates of geometries (n, atoms, 3) in any orientation."""
        vectors = self._incidence @ xyz
        lengths = np.linalg.norm(vectors, axis=2)
        return np.hstack([lengths, self.bends_of(vectors / lengths[..., None])])

    def metric(self, points: np.ndarray) -> np.ndarray:
        """The whole G matrix at (n, coordinates): the coordinates, then the rotations about x, y and z.

        The classical kinetic energy is p.G.p / 2, with the angular momentum in the body frame among the p.
        """
        count = len(self.bonds)
        lengths, bends = points[:, :count], points[:, count:]
        stretching = np.eye(count)[:, :, None] * self.directions(bends)[:, None]
        vectors = np.concatenate([stretching, self.gradients(bends)[0] / lengths[:, None, :, None]], axis=1)
        return np.einsum("naix,ij,nbjx->nab", vectors, self.inverse_masses, vectors, optimize=True)

    def angular_gradients(self, bends: np.ndarray) -> np.ndarray:
        """(n, bends + 1, bonds, 3): the factors of each d/d bend, then of 1, in a bond's angular gradient.

        The last one comes from taking the root of the volume element into the wavefunction.
        """
        count = bends.shape[1]
        slopes = self.gradients(bends)[0][:, :count]
        constant = np.zeros((len(bends), *self.axes.shape))
        origin = self.origin[len(self.bonds) :]
        sizes = _DIFFERENCE * np.abs(self.far_bends(np.eye(count)) - origin).max(axis=0)
        for bend, step in enumerate(np.diag(sizes)):
            growth = (self.gradients(bends + step)[1] - self.gradients(bends - step)[1]) / (2 * sizes[bend])
            constant -= growth[:, None, None] * slopes[:, bend] / 2
        return np.concatenate([slopes, constant[:, None]], axis=1)

    def basis(self, coordinate: int, cut: Cut, demand: Demand) -> Basis:
        """Functions for one coordinate. `cut` gives the potential along it, with the others at the origin."""
        if coordinate >= len(self.bonds):
            return self.bend_basis(coordinate - len(self.bonds), cut, demand)
        inverse_mass = self.inverse_masses[coordinate, coordinate]
        return stretch_basis(cut, self.lengths[coordinate], inverse_mass, demand)

    def action(self, order: np.ndarray, matrix: np.ndarray) -> np.ndarray | None:
        """The matrix that takes coordinates to those of the image `xyz[order] @ matrix`.

        None if there is no such matrix, as when the operation moves the gap of a ring.
        """
        exchange = (self._tree[:, np.argsort(order)] @ self._tree.T / 2).round(3)
        exchange *= np.abs(exchange) == 1
        if not exchange.any(axis=1).all() or (bends := self.bend_action(exchange, matrix)) is None:
            return None
        count = len(exchange)
        whole = np.zeros((count + len(bends),) * 2)
        whole[:count, :count], whole[count:, count:] = np.abs(exchange), bends
        return whole

    def to_content(self) -> dict[str, Any]:
        return {"kind": type(self).__name__, **vars(self)}

    @staticmethod
    def from_content(content: dict[str, Any]) -> Coordinates:
        kinds = {kind.__name__: kind for kind in (NormalBends, BondAngle, RadauAngle)}
        return kinds[content["kind"]](**{name: part for name, part in content.items() if name != "kind"})


@dataclass(frozen=True, eq=False)
class NormalBends(Coordinates):
    """Bends that turn each bond along a great circle: `turns` (bends, bonds, 3) is the arc of one unit.

    The body frame is the one in which the arcs hold no net rotation, sum_i axis_i x arc_i = 0. That keeps the
    molecule's symmetry and puts singularities far away. The bends are dimensionless coordinates of
    oscillators with these `wavenumbers`. A linear molecule lies along z and has no rotation about it; it
    keeps the x and y parts of each bend, as consecutive pairs.
    """

    turns: np.ndarray
    wavenumbers: np.ndarray

    @property
    def origin(self) -> np.ndarray:
        return np.concatenate([self.lengths, np.zeros(len(self.turns))])

    def combined(self, matrix: np.ndarray) -> NormalBends:
        """New bends: one unit of bend k is `matrix[:, k]` of the present ones."""
        return replace(self, turns=np.tensordot(matrix.T, self.turns, 1))

    def scaled(self, wavenumbers: np.ndarray) -> NormalBends:
        """Mass-weighted bends made dimensionless for oscillators of these wavenumbers."""
        return replace(self.combined(np.diag(np.sqrt(2 * KINETIC / wavenumbers))), wavenumbers=wavenumbers)

    def directions(self, bends: np.ndarray) -> np.ndarray:
        arcs = np.tensordot(bends, self.turns, 1)
        angles = np.sqrt(
            (arcs * arcs).sum(axis=-1, keepdims=True)
        )  # not a norm, so that bends may be complex
        return np.cos(angles) * self.axes + np.sinc(angles / np.pi) * arcs

    def bends_of(self, units: np.ndarray) -> np.ndarray:
        units = units @ best_rotation(units, self.axes)
        inverse_inertia = np.linalg.pinv(len(self.axes) * np.eye(3) - self.axes.T @ self.axes, 1e-8)
        for _ in range(_ALIGNMENTS):
            cosines = (units * self.axes).sum(axis=2, keepdims=True).clip(-1 + 1e-9, 1)
            arcs = (units - cosines * self.axes) / np.sinc(np.arccos(cosines) / np.pi)
            spin = np.cross(self.axes, arcs).sum(axis=1) @ inverse_inertia
            units = units @ Rotation.from_rotvec(spin).as_matrix()
        return self._bends_of_arcs(arcs)

    def _bends_of_arcs(self, arcs: np.ndarray) -> np.ndarray:
        return arcs.reshape(-1, self.axes.size) @ np.linalg.pinv(self.turns.reshape(-1, self.axes.size))

    def gradients(self, bends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of the Jacobian of the directions, whose derivatives come from a complex step."""
        moves = self.directions(bends[:, None] + 1e-20j * np.eye(bends.shape[1])).imag * 1e20
        spins = np.cross(np.eye(3)[: 2 if self.linear else 3, None], self.directions(bends)[:, None])
        sizes = np.append(np.linalg.norm(self.turns, axis=(1, 2)), np.ones(spins.shape[1]))
        jacobian = np.concatenate([moves, spins], axis=1).reshape(len(bends), len(sizes), -1) / sizes[:, None]
        squares, frames = np.linalg.eigh(jacobian @ jacobian.transpose(0, 2, 1))
        squares = (squares**8 + _SINGULAR**8) ** 0.125  # a high power leaves regular points unchanged
        inverse = frames / squares[:, None] @ frames.transpose(0, 2, 1) @ jacobian / sizes[:, None]
        return inverse.reshape(len(bends), len(sizes), -1, 3), np.log(squares).sum(axis=1) / 2

    def bend_basis(self, bend: int, cut: Cut, demand: Demand) -> Basis:
        return oscillator_basis(self.wavenumbers[bend], demand)

    def far_bends(self, steps: np.ndarray) -> np.ndarray:
        return steps * _WIDEST_ARC / np.linalg.norm(self.turns, axis=2).max(axis=1, initial=0)

    def bend_action(self, exchange: np.ndarray, matrix: np.ndarray) -> np.ndarray | None:
        if self.linear and abs(matrix[0, 1]) > 0.5:  # It would mix the x and y parts.
            return None
        return self._bends_of_arcs(exchange @ self.turns @ matrix).T


@dataclass(frozen=True, eq=False)
class BondAngle(Coordinates):
    """Three atoms bend in the cosine of their angle, which is regular up to and at linearity.

    The body frame has x along the bisector of the angle, and y across the plane.
    """

    @property
    def origin(self) -> np.ndarray:
        return np.append(self.lengths, np.clip(self.axes[0] @ self.axes[1], -1, 1))

    def directions(self, bends: np.ndarray) -> np.ndarray:
        cosine = bends.clip(-1, 1)
        units = np.zeros((*cosine.shape[:-1], 2, 3))
        units[..., 0], units[..., 2] = np.sqrt((1 + cosine) / 2), np.sqrt((1 - cosine) / 2) * [1, -1]
        return units

    def bends_of(self, units: np.ndarray) -> np.ndarray:
        return (units[:, 0] * units[:, 1]).sum(axis=1, keepdims=True)

    def gradients(self, bends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        units, across = self.directions(bends), np.eye(3)[1]
        with np.errstate(divide="ignore", invalid="ignore"):  # A straight molecule cannot turn about z.
            about_x, about_z = -across / (2 * units[..., 2:]), across / (2 * units[..., :1])
        bending, about_y = units[:, ::-1] - bends[..., None] * units, np.cross(across, units) / 2
        return np.stack([bending, about_x, about_y, about_z], axis=1), np.zeros(len(bends))

    def bend_basis(self, bend: int, cut: Cut, demand: Demand) -> Basis:
        def metric(cosines: np.ndarray) -> np.ndarray:
            return self.metric(np.column_stack([np.tile(self.lengths, (len(cosines), 1)), cosines]))[:, 2, 2]

        return cosine_basis(cut, self.origin[2], metric, demand)

    def far_bends(self, steps: np.ndarray) -> np.ndarray:
        return self.origin[2] + 0.98 * steps * np.abs(np.copysign(1, steps) - self.origin[2])

    def bend_action(self, exchange: np.ndarray, matrix: np.ndarray) -> np.ndarray | None:
        return np.ones((1, 1))

    def ladders(self, slopes: np.ndarray, quanta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A linear molecule's cosine stands for both parts of the bend, and climbs two quanta at a time."""
        if not self.linear:
            return slopes, quanta
        *_, bend, first, second = np.argsort(np.linalg.norm(slopes[:, :2], axis=1))
        slopes = np.array([[*slopes[first, :2], 0], [*slopes[second, :2], 0], [0, 0, 1]])
        return slopes, np.array([quanta[first], quanta[second], 2 * quanta[bend]])


@dataclass(frozen=True, eq=False)
class RadauAngle(BondAngle):
    """For a triangle, whose third side ties the angle to both bonds. Radau's vectors nearly undo that.

    They are the mixtures of the bond vectors, closest to these, that no kinetic energy couples (Radau, Ann.
    Sci. Ec. Norm. Sup. 5, 311 (1868)).
    """

    @property
    def _incidence(self) -> np.ndarray:
        inverse_masses = self._tree / self.masses @ self._tree.T
        scales = np.sqrt(np.diag(inverse_masses))
        values, vectors = np.linalg.eigh(inverse_masses / np.outer(scales, scales))
        return scales[:, None] * (vectors / np.sqrt(values) @ vectors.T) / scales @ self._tree

    def about(self, xyz: np.ndarray) -> RadauAngle:
        """With the lengths and directions that the vectors have in this geometry."""
        vectors = self._incidence @ xyz
        lengths = np.linalg.norm(vectors, axis=1)
        return replace(self, lengths=lengths, axes=vectors / lengths[:, None])


def bond_coordinates(
    numbers: np.ndarray, xyz: np.ndarray, masses: np.ndarray, linear: bool, rotating: bool = False
) -> Coordinates:
    """Coordinates about the geometry `xyz`, which lies on the z axis if it is `linear`.

    `NormalBends` start as orthonormal arcs, to be `combined` and `scaled` once the potential is known. A
    linear triatomic that is `rotating` gets them too, since its one angle holds no angular momentum.
    """
    bonds = bond_tree(numbers, xyz)
    vectors = xyz[bonds[:, 1]] - xyz[bonds[:, 0]]
    lengths = np.linalg.norm(vectors, axis=1)
    axes = vectors / lengths[:, None]
    if len(xyz) == 3 and axes[0] @ axes[1] > _TRIANGLE:
        return RadauAngle(masses, bonds, lengths, axes, linear).about(xyz)
    if len(xyz) == 3 and not (linear and rotating):
        return BondAngle(masses, bonds, lengths, axes, linear)
    if linear:
        turns = np.einsum("kb,cx->kcbx", null_space(axes[None, :, 2]).T, np.eye(3)[:2])
    else:
        stretching = np.eye(len(axes))[:, :, None] * axes
        turning = np.cross(np.eye(3)[:, None], axes)
        turns = null_space(np.concatenate([stretching, turning]).reshape(-1, axes.size)).T
    turns = turns.reshape(-1, *axes.shape)
    return NormalBends(masses, bonds, lengths, axes, linear, turns, np.ones(len(turns)))
