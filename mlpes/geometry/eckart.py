"""The body frame in which vibration and rotation couple least.

Eckart's frame (Phys. Rev. 47, 552 (1935)) is turned so that a geometry lies as close to the reference as it
can, with the masses as weights. If the coordinates' own frame must be turned by R(q) for that, a small
rotation of the new frame is R^T dw + sum_a A_a dq_a, where A_a is the axial vector of R^T dR/dq_a. The G
matrix follows as any metric does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from mlpes.geometry.curvilinear import Coordinates
from mlpes.geometry.rigid import best_rotation

_STEP = 1e-5  # in any coordinate; the rotation is exact to 1e-16, and its third derivatives are of size 1


@dataclass(frozen=True, eq=False)
class EckartFrame:
    """The columns of `axes` are the frame's x, y and z at the origin of the `coordinates`, in their frame."""

    coordinates: Coordinates
    axes: np.ndarray

    @classmethod
    def principal(cls, coordinates: Coordinates, mirrors: Sequence[np.ndarray] = ()) -> EckartFrame:
        """With x, y and z along the axes b, c and a. The commuting operations `mirrors` become diagonal."""
        if coordinates.linear:
            return cls(coordinates, np.eye(3))
        xyz = coordinates.geometries(coordinates.origin)
        spread = xyz.T * coordinates.masses @ xyz
        # Symmetry operations commute with the inertia, so adding them only chooses among equal moments.
        telling = sum(0.37**power * matrix for power, matrix in enumerate(mirrors, 1))
        axes = np.linalg.eigh(spread / np.trace(spread) + telling)[1]
        axes = axes[:, np.argsort(np.diag(axes.T @ spread @ axes))[[1, 0, 2]]]
        return cls(coordinates, axes * [1, 1, np.sign(np.linalg.det(axes))])

    @cached_property
    def reference(self) -> np.ndarray:
        """The geometry (atoms, 3) at the origin of the coordinates."""
        return self.coordinates.geometries(self.coordinates.origin) @ self.axes

    def geometries(self, points: np.ndarray) -> np.ndarray:
        """(n, atoms, 3) about the centre of mass, for (n, coordinates)."""
        return self.coordinates.geometries(points) @ self._rotations(points)

    def metric(self, points: np.ndarray) -> np.ndarray:
        """As `Coordinates.metric`, in this frame. There are always three rotations."""
        own, rotations, count = self.coordinates.metric(points), self._rotations(points), points.shape[1]
        change = np.tile(np.eye(count + 3, own.shape[1]), (len(points), 1, 1))
        change[:, count:, count:] = rotations.transpose(0, 2, 1)[:, :, : own.shape[1] - count]
        for coordinate, step in enumerate(_STEP * np.eye(count)):
            turn = rotations.transpose(0, 2, 1) @ (
                self._rotations(points + step) - self._rotations(points - step)
            )
            change[:, count:, coordinate] = turn[:, [2, 0, 1], [1, 2, 0]] / (2 * _STEP)
        return change @ own @ change.transpose(0, 2, 1)

    def _rotations(self, points: np.ndarray) -> np.ndarray:
        xyz, weighted = self.coordinates.geometries(points), self.reference * self.coordinates.masses[:, None]
        if not self.coordinates.linear:
            return best_rotation(xyz, weighted)
        # A line fixes only the z axis (Sayvetz, J. Chem. Phys. 7, 383 (1939)). The least turn brings that
        # about.
        line = weighted[:, 2] @ xyz
        halfway = line / np.linalg.norm(line, axis=1, keepdims=True) + [0, 0, 1]
        return Rotation.from_quat(np.column_stack([np.cross([0, 0, 1], halfway), halfway[:, 2]])).as_matrix()
