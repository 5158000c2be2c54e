"""Following the levels from round to round, without solving for them again.

More points change a surface by little. So a round takes the wavefunctions of the one before, with the
energies that the surface before had where they live, and needs only its own energies there. No error of the
basis enters the change that it finds.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpes.geometry.potential import Potential
from mlpes.vibration.levels import MOST_OUTSIDE, Levels
from mlpes.vibration.quadrature import Quadrature
from mlpes.vibration.well import Well

_POINTS = 3000  # They give a change to about a tenth of its size.
_STALE = 10.0  # cm-1; once levels have moved so far, their wavefunctions have changed by about a hundredth


@dataclass(frozen=True, eq=False)
class FollowedLevels:
    """The zero point and the term values of one surface, as `values`, and its `energies` on the quadrature.

    `solved` are the values on the surface that the wavefunctions belong to. All are in cm-1.
    """

    quadrature: Quadrature
    energies: np.ndarray
    values: np.ndarray
    solved: np.ndarray

    @classmethod
    def of(cls, levels: Levels, surface: Potential, seed: int) -> FollowedLevels:
        quadrature = Quadrature.of(levels.states.functions, levels.minimum, _POINTS, seed)
        values = np.append(levels.zero_point, levels.energies[1:])
        return cls(quadrature, Well(surface, None).energies(quadrature.functional()[0]), values, values)

    def on(self, surface: Potential) -> FollowedLevels:
        """The same levels on the next surface, to first order."""
        xyz, weights = self.quadrature.functional()
        energies = Well(surface, None).energies(xyz)
        values = self.values + (energies - self.energies) @ weights
        return FollowedLevels(self.quadrature, energies, values, self.solved)

    def hold_for(self, surface: Potential) -> bool:
        """Whether the wavefunctions still serve. If not, a solution finds new ones, or says what is wrong."""
        inside = self.quadrature.outside(Well(surface, None)).max() <= MOST_OUTSIDE
        return bool(inside and np.abs(self.values - self.solved).max() < _STALE)

    def surface_error(self, surface: Potential) -> float:
        """That of the worst level."""
        return float(self.quadrature.surface_errors(Well(surface, None)).max())

    def to_content(self) -> dict[str, Any]:
        return vars(self) | {"quadrature": vars(self.quadrature)}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> FollowedLevels:
        quadrature = Quadrature(**content["quadrature"])
        return cls(quadrature, content["energies"], content["values"], content["solved"])
