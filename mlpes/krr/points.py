"""The data that a regression learns from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Points:
    """Features `x` (n, D) with values `y` (n,), and optionally slopes along directions in feature space.

    `slopes[i, a]` is the derivative of y along `tangents[i, a]` (D,); a point without slopes has NaN there.
    `noise` (n,) multiplies each point's ridge. The linear system's rows are all values, then the slopes.
    Without `fit_values`, the rows of the values are masked: they keep their places, but have no target and
    no coupling to the slopes, so that their coefficients are exactly zero.
    """

    x: np.ndarray
    y: np.ndarray
    tangents: np.ndarray | None = None
    slopes: np.ndarray | None = None
    noise: np.ndarray | None = None
    fit_values: bool = True

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: Any) -> Points:
        parts = {name: getattr(self, name) for name in ("x", "y", "tangents", "slopes", "noise")}
        return replace(self, **{name: part[index] for name, part in parts.items() if part is not None})

    @cached_property
    def sloped(self) -> np.ndarray:
        """The indices of the points that have slopes."""
        return np.empty(0, int) if self.slopes is None else np.flatnonzero(~np.isnan(self.slopes[:, 0]))

    @cached_property
    def known_tangents(self) -> np.ndarray:
        """The tangents of the `sloped` points."""
        return np.empty((0, 0, self.x.shape[1])) if self.tangents is None else self.tangents[self.sloped]

    @cached_property
    def known_slopes(self) -> np.ndarray:
        return np.empty((0, 0)) if self.slopes is None else self.slopes[self.sloped]

    @property
    def rows(self) -> int:
        return len(self) + self.known_slopes.size

    @property
    def fitted(self) -> np.ndarray:
        """(rows,): whether each row takes part in the fit."""
        return np.repeat([self.fit_values, True], [len(self), self.known_slopes.size])

    def targets(self) -> np.ndarray:
        return np.concatenate([self.y, self.known_slopes.ravel()]) * self.fitted

    def per_row(self, of_points: np.ndarray) -> np.ndarray:
        """Repeat one number per point over the rows that belong to it."""
        return np.concatenate([of_points, np.repeat(of_points[self.sloped], self.known_slopes.shape[1])])

    def ridges(self, of_values: float, of_slopes: float) -> np.ndarray:
        """What is added to the diagonal of the kernel matrix."""
        ridges = np.repeat([of_values, of_slopes], [len(self), self.known_slopes.size])
        return ridges if self.noise is None else ridges * self.per_row(self.noise)


def own_directions(jacobians: np.ndarray, count: int) -> np.ndarray:
    """(n, count, coordinates): the orthonormal directions in which features (n, coordinates, D) change most.

    The others (a molecule's translations and rotations) would add rows that no basis function can fit.
    """
    return np.linalg.eigh(jacobians @ jacobians.transpose(0, 2, 1))[1][:, :, -count:].transpose(0, 2, 1)
