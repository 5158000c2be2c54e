"""One coordinate: its basis functions, and the polynomials that operators are expanded in along it."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import solve_triangular

from mlpes.geometry.bases import Basis, Demand
from mlpes.vibration.molecule import Molecule
from mlpes.vibration.variational.resolution import AxisSize

# The density falls by so many decades over the quanta of the levels and so many more. That is about how the
# coefficients of the levels fall, so polynomials are accurate where it counts.
_DECADES, _FURTHER_QUANTA = 5.0, 7.5
_ROUNDING = 1e-11  # integrals below this are zero by symmetry or orthogonality, and are skipped in sums


@dataclass(frozen=True, eq=False)
class CoordinateAxis(Basis):
    """A basis with polynomials up to `degree` in its `variable`."""

    degree: int

    @cached_property
    def density(self) -> np.ndarray:
        """Where accuracy matters: the functions' densities, the higher ones counting ever less."""
        decades = _DECADES * np.arange(self.values.shape[1]) / (self.quanta + _FURTHER_QUANTA)
        return self.values**2 @ 10.0**-decades + 1e-30

    @cached_property
    def polynomials(self) -> np.ndarray:
        """(grid, degree + 1) polynomials that are orthonormal under the density, by Stieltjes' procedure."""
        measure = self.density * self.weights / (self.density @ self.weights)
        table = np.ones((len(self.grid), self.degree + 1))
        for order in range(1, self.degree + 1):
            new = self.variable * table[:, order - 1]
            for _ in range(2):
                new -= table[:, :order] @ (new * measure @ table[:, :order])
            table[:, order] = new / np.sqrt(new**2 @ measure)
        return table

    @cached_property
    def mirrored(self) -> bool:
        """Whether the axis looks the same in both directions."""
        return bool(
            np.allclose(self.grid, -self.grid[::-1]) and np.allclose(self.density, self.density[::-1])
        )

    @cached_property
    def nodes(self) -> np.ndarray:
        """Weighted Leja points as indices into the grid: every prefix is a stable set to interpolate on.

        Each maximises sqrt(density) times the product of its distances from those before (Narayan and
        Jakeman, SIAM J. Sci. Comput. 36, A2952 (2014)). On a mirrored axis they are 0, a, -a, b, -b and so
        on, so that symmetric geometries are among the nodes too.
        """
        score = np.sqrt(self.density)
        chosen: list[int] = []
        for order in range(self.degree + 1):
            if self.mirrored and order % 2 == 0:
                chosen.append(len(score) - 1 - chosen[-1] if order else len(score) // 2)
            else:
                chosen.append(int(np.argmax(score > score.max() * (1 - 1e-9))))
            score = score * np.abs(self.variable - self.variable[chosen[-1]])
        return np.array(chosen)

    @cached_property
    def interpolation(self) -> tuple[np.ndarray, np.ndarray]:
        """Triangular matrices that take values at the nodes to Newton's form, and that to the polynomials."""
        upper, lower = self.polynomials[self.nodes], np.eye(self.degree + 1)
        for pivot in range(self.degree):
            lower[pivot + 1 :, pivot] = upper[pivot + 1 :, pivot] / upper[pivot, pivot]
            upper[pivot + 1 :] -= np.outer(lower[pivot + 1 :, pivot], upper[pivot])
        identity = np.eye(len(lower))
        return solve_triangular(lower, identity, lower=True), solve_triangular(upper, identity)

    @cached_property
    def integrals(self) -> np.ndarray:
        """[left, right, n, n', m] = <n| polynomial m |n'>, differentiated on the left or right if 1."""
        forms, weighted = np.array([self.values, self.slopes]), self.polynomials * self.weights[:, None]
        table = np.einsum("lga,rgb,gm->lrabm", forms, forms, weighted, optimize=True)
        return np.where(np.abs(table) > _ROUNDING, table, 0.0)

    @cached_property
    def quadrature(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points x, a matrix T with which <n| f |n'> is nearly sum T[n] f(x) T[n'], and T of the slopes.

        The points are the eigenvalues of the coordinate (Harris, Engerholm and Gwinn, J. Chem. Phys. 43, 1515
        (1965)). The spare functions make it accurate for the highest functions too.
        """
        functions = np.hstack([self.values, self.spare])
        points, transform = np.linalg.eigh(functions.T * (self.weights * self.grid) @ functions)
        return points, transform[: self.values.shape[1]], self.slopes.T * self.weights @ functions @ transform


def build_axes(molecule: Molecule, max_energy: float, axis_size: AxisSize) -> list[CoordinateAxis]:
    """An axis for each coordinate. Bonds that symmetry exchanges share theirs."""
    axes: list[CoordinateAxis] = []
    twins = np.min([images for images, _ in molecule.parities.operations()], axis=0)
    for coordinate, twin in enumerate(twins):
        if twin < coordinate:
            axes.append(axes[twin])
            continue
        demand = Demand(max_energy, molecule.slowest[coordinate], axis_size.margin, axis_size.box)
        basis = molecule.coordinates.basis(coordinate, partial(molecule.cut, coordinate), demand)
        axes.append(CoordinateAxis(**vars(basis), degree=axis_size.degree))
    return axes
