"""A molecule's potential and kinetic energy on one set of axes, at any resolution."""

from collections.abc import Sequence

import numpy as np

from mlpes.geometry.bases import CEILING
from mlpes.vibration.barriers import mend_holes
from mlpes.vibration.molecule import Molecule
from mlpes.vibration.variational.axes import build_axes
from mlpes.vibration.variational.expansions import (
    Expansion,
    GridExpansion,
    SparseExpansion,
    full_grid,
    has_full_grid,
)
from mlpes.vibration.variational.kinetic import KineticTerm, kinetic_terms
from mlpes.vibration.variational.nodes import NodeValues
from mlpes.vibration.variational.polynomials import node_points, simplex
from mlpes.vibration.variational.primitives import Primitives
from mlpes.vibration.variational.resolution import AxisSize, Resolution
from mlpes.vibration.variational.sparse_grid import SparseGrid

_LEAST_BUDGET = 600  # evaluations, at least, that may go into averaging the rounding of one kind of node


class Operators:
    """Keeps the values at the nodes, so that each rung adds only its new ones."""

    def __init__(self, molecule: Molecule, max_energy: float, axis_size: AxisSize):
        self.molecule, self.axis_size, self._max_energy = molecule, axis_size, max_energy
        self.axes = build_axes(molecule, max_energy, axis_size)
        bonds = len(molecule.coordinates.bonds)
        self.groups = self.axes[:bonds], self.axes[bonds:]
        self._grid = SparseGrid(self.axes, self._at_nodes, molecule.parities)
        self._gradients = NodeValues(
            lambda powers: molecule.coordinates.angular_gradients(node_points(self.groups[1], powers))
        )

    def potential(self, groups: Sequence[Primitives], resolution: Resolution) -> Expansion:
        """The potential less the axes' own cuts."""
        if has_full_grid(self.axes):
            return GridExpansion(groups, self._on_grid(full_grid(self.axes)))
        self._grid.grow(resolution.nodes)
        return SparseExpansion(
            groups, self._grid.powers, self._grid.values, resolution.weakest, self.molecule.parities
        )

    def kinetic(self, resolution: Resolution) -> tuple[list[KineticTerm], np.ndarray]:
        """The terms, and the powers of the polynomials in their bend operators."""
        powers = simplex([resolution.degree] * len(self.groups[1]))
        if not self.groups[1]:
            return [], powers
        return kinetic_terms(self.molecule, self.axes, powers, self._gradients(powers)), powers

    def cuts(self, points: np.ndarray) -> np.ndarray:
        """The sum of the axes' cuts, at points on their grids."""
        return np.sum(
            [axis.cut[np.searchsorted(axis.grid, x)] for axis, x in zip(self.axes, points.T)], axis=0
        )

    def _at_nodes(self, powers: np.ndarray) -> np.ndarray:
        points = node_points(self.axes, powers)
        values, moved = np.empty(len(points)), np.count_nonzero(powers, axis=1)
        for count in np.unique(moved):  # The few nodes that move few coordinates carry most of the weight.
            budget = max(len(points) // 4, _LEAST_BUDGET)
            values[moved == count] = self.molecule.energies(points[moved == count], budget)
        return self._mended(points, values) - self.cuts(points)

    def _on_grid(self, points: np.ndarray) -> np.ndarray:
        values = self._mended(points, self.molecule.energies(points))
        if len(self.axes) == 1:  # The cut is all there is, and its rounding has been averaged.
            return np.zeros(len(points))
        for coordinate, column in enumerate(points.T):
            distinct, places = np.unique(column, return_inverse=True)
            values -= self.molecule.cut(coordinate, distinct)[places]
        return values

    def _mended(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        return mend_holes(self.molecule, points, values, self._max_energy).clip(max=CEILING)
