"""Vibrational wavefunctions, and the matrices of operators between them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mlpes.geometry.curvilinear import Coordinates
from mlpes.runtime.errors import InputError
from mlpes.vibration.variational.matrices import Tabulated, matrix_between
from mlpes.vibration.variational.resolution import Resolution
from mlpes.vibration.variational.wavefunctions import FINE, Wavefunctions

_LEAST_NODES = 16_000  # A simple potential does not make every other function simple.


@dataclass(frozen=True, eq=False, repr=False)
class States:
    """The real, orthonormal wavefunctions of `Levels`, in the same order. They need no potential.

    Attributes
    ----------
    coordinates : Coordinates
        What they are functions of. `coordinates.metric` is the whole G matrix in their body frame.
    """

    functions: Wavefunctions
    resolution: Resolution

    def __len__(self) -> int:
        return len(self.functions)

    def __repr__(self) -> str:
        return f"<{len(self)} States in {len(self.functions.pairs)} functions>"

    @property
    def coordinates(self) -> Coordinates:
        return self.functions.coordinates

    def matrix(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The matrix elements <m| function |n> of a smooth function of the geometry.

        The function is expanded as the potential was, and the integrals over that expansion are exact.

        Parameters
        ----------
        function : callable
            Takes geometries (n, atoms, 3) in Angstrom, in the body frame with the centre of mass at the
            origin. Returns (n,) values, or (n, ...) for several components such as those of a dipole.

        Returns
        -------
        ndarray of shape (..., levels, levels)

        Raises
        ------
        InputError
            If the function does not return finite values, one for each geometry.

        Examples
        --------
        >>> bond = levels.states.matrix(lambda xyz: np.linalg.norm(xyz[:, 1] - xyz[:, 0], axis=1))
        >>> bond.diagonal()  # its mean length in each level
        """
        shapes = []

        def components(points: np.ndarray) -> np.ndarray:
            values = checked_values(function, self.coordinates.geometries(points))
            shapes.append(values.shape[1:])
            return values.reshape(len(points), -1)

        table = Tabulated(self.functions, components, max(self.resolution.nodes, _LEAST_NODES))
        parts = (table.expansion(column) for column in range(table.columns))
        matrices = [matrix_between(self.functions, self.resolution, [part]) for part in parts]
        return np.reshape(matrices, (*shapes[0], len(self), len(self)))

    def sample(self, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Geometries where the levels live, as a Monte Carlo quadrature.

        Parameters
        ----------
        count : int
            How many geometries.
        seed : int
            Of the random numbers.

        Returns
        -------
        xyz : ndarray of shape (count, atoms, 3)
            In Angstrom.
        amplitudes : ndarray of shape (count, levels)
            Their squares add up to 1 for each level, so `f(xyz) @ amplitudes**2` estimates the means of any
            f, even one that is too rough for `matrix`.
        """
        sample = self.functions.sample(count, seed)
        return self.coordinates.geometries(sample.points), self.functions.amplitudes(sample, FINE)

    def to_content(self) -> dict[str, Any]:
        return {"functions": self.functions.to_content(), "resolution": asdict(self.resolution)}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> States:
        return cls(
            Wavefunctions.from_content(content["functions"]), Resolution.from_content(content["resolution"])
        )


def checked_values(function: Callable[[np.ndarray], np.ndarray], xyz: np.ndarray) -> np.ndarray:
    values = np.asarray(function(xyz), float)
    if values.ndim == 0:
        values = np.full(len(xyz), values)
    if len(values) != len(xyz) or not values.size or not np.isfinite(values).all():
        raise InputError(
            f"the function must return a finite value, or an array of them, for each of the {len(xyz)} "
            f"geometries that it is given; it returned the shape {values.shape}"
        )
    return values
