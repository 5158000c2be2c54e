"""How levels answer a small change of their surface, and so how uncertain a fitted surface leaves them.

To first order, a change dV moves the term value n by <n|dV|n> - <0|dV|0>, and the zero point by
<0|dV|0> - dV(minimum). The errors of a fit are too rough for polynomials, so the means are taken on a sample.
"""

from dataclasses import dataclass

import numpy as np

from mlpes.vibration.barriers import BeyondDataError
from mlpes.vibration.levels import MOST_OUTSIDE
from mlpes.vibration.variational.wavefunctions import COARSE, Wavefunctions
from mlpes.vibration.well import Well

_ERROR_POINTS = 1200  # in a surface error, to which n points add 1 / sqrt(n) of the error at one point
_SAFELY_BELOW = 0.97  # of the first level beyond the data, which a smaller basis may place a little lower


@dataclass(frozen=True, eq=False)
class Quadrature:
    """Geometries `xyz` in random order, with each level's `shares` (points, levels), and the `minimum`."""

    xyz: np.ndarray
    shares: np.ndarray
    minimum: np.ndarray

    @classmethod
    def of(
        cls, functions: Wavefunctions, minimum: np.ndarray, count: int = _ERROR_POINTS, seed: int = 0
    ) -> Quadrature:
        """The points favour the levels' tails, where the errors of a fit grow faster than the levels fall."""
        sample = functions.sample(count, seed, tails=True)
        xyz = functions.coordinates.geometries(sample.points)
        return cls(xyz, functions.amplitudes(sample, COARSE) ** 2, minimum)

    def functional(self, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Geometries and weights such that `dV(geometries) @ weights` are the shifts, from `count` points."""
        shares = self.shares[:count] / self.shares[:count].sum(axis=0)
        weights = np.vstack([shares, np.zeros(shares.shape[1])])
        weights[:, 1:] -= weights[:, :1]
        weights[-1, 0] = -1.0
        return np.concatenate([self.xyz[:count], self.minimum[None]]), weights

    def surface_errors(self, well: Well) -> np.ndarray:
        """One standard deviation of the zero point and of the other term values."""
        return well.uncertainties_of_averages(*self.functional(_ERROR_POINTS))

    def outside(self, well: Well) -> np.ndarray:
        """Each level's probability beyond the training data."""
        return well.potential.outside(self.xyz) @ self.shares


def require_within_data(outside: np.ndarray, terms: np.ndarray) -> None:
    """Refuse levels, of these ascending term values, that have too much probability `outside` the data."""
    if outside.max() > MOST_OUTSIDE:
        first = terms[(outside > MOST_OUTSIDE).argmax()]
        cause = (
            f"levels from {first:.0f} cm-1 up reach beyond the training data, "
            f"with up to {outside.max():.0%} of their probability"
        )
        raise BeyondDataError(cause, _SAFELY_BELOW * first - 1)
