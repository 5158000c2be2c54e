"""What keeps the automatic surface free of holes: beyond the data it turns smoothly into a rising wall."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpes.descriptors.cartesian import CartesianWriter
from mlpes.descriptors.formula import Formula, Value, Writer
from mlpes.descriptors.operations import LOG, SMOOTH_STEP, SOFT_PLUS
from mlpes.krr.expansion import Expansion
from mlpes.surface.coverage import SOFTNESS, Coverage, density_at

_BEGINS, _COMPLETE = 2.3, 3.1  # gaps from the data; new points from the same source rarely pass 2
_WALL = (3.5, 6.0)  # gaps between which the regression gives way altogether
_LEAST_DENSITY = math.exp(-250)  # well above where the kernel's exponential stops falling


@dataclass(frozen=True, eq=False)
class Guard:
    """The energy is blend(regression's value, `density`, the descriptor's last feature).

    Where the density is at least `threshold`, that is exactly the regression's value.
    """

    density: Expansion
    blend: Formula
    threshold: float

    def apply(self, x: np.ndarray, values: np.ndarray, gradients: np.ndarray) -> None:
        """Turn the regression's values, and its gradients unless they have no rows, into the guarded ones."""
        far, arguments = self._far(x, values)
        if not len(far):
            return
        values[far] = self.blend.values(arguments)[:, 0]
        if len(gradients):
            rates = self.blend.pull_back(arguments, np.ones((len(far), 1)))
            gradients[far] = np.einsum("ia,iad->id", rates, self._slopes(x[far], gradients[far]))

    def apply_with_hessians(
        self, x: np.ndarray, values: np.ndarray, gradients: np.ndarray, hessians: np.ndarray
    ) -> None:
        far, arguments = self._far(x, values)
        if not len(far):
            return
        ones, slopes = np.ones((len(far), 1)), self._slopes(x[far], gradients[far])
        of_value, of_density, _ = self.blend.pull_back(arguments, ones).T[:, :, None, None]
        own = slopes.swapaxes(1, 2) @ self.blend.hessians(arguments, ones, np.zeros((1, 1))) @ slopes
        hessians[far] = own + of_value * hessians[far] + of_density * self.density.hessians(x[far])
        self.apply(x, values, gradients)

    def _far(self, x: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points that the guard changes, and the blend's arguments there."""
        densities = self.density.values(x)
        far = (densities < self.threshold).nonzero()[0]
        return far, np.column_stack([values[far], densities[far], x[far, -1]]) if len(far) else far

    def _slopes(self, x: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """The gradients (n, 3, D) of the blend's three arguments."""
        of_density, of_last = np.zeros(x.shape), np.zeros(x.shape)
        self.density.add_to(x, np.zeros(len(x)), of_density)
        of_last[:, -1] = 1.0
        return np.stack([gradients, of_density, of_last], axis=1)

    def to_content(self) -> dict[str, Any]:
        return {
            "density": self.density.to_content(),
            "blend": self.blend.to_content(),
            "threshold": self.threshold,
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Guard:
        return cls(
            Expansion.from_content(content["density"]), Formula(**content["blend"]), content["threshold"]
        )


def guard_features(writer: CartesianWriter, coverage: Coverage) -> list[Value]:
    """What a guard needs at the end of a descriptor. The last is at most 1 within the data, and unbounded."""
    logs = coverage.write(writer)
    first, *others = (log * log for log in logs)
    return [*logs, sum(others, first) * (1 / max(coverage.reach, len(logs)))]


def make_guard(coverage: Coverage, first_column: int, energies: np.ndarray, correction: bool) -> Guard:
    """A surface turns into a wall above all its `energies`; a correction to one fades to their mean."""
    writer = Writer(3)
    learned, density, remoteness = writer.arguments
    squared_gaps = (density + _LEAST_DENSITY).apply(LOG) * (-2 * SOFTNESS**2)

    def towards(inner: Value, outer: Value, begins: float, complete: float) -> Value:
        share = ((squared_gaps - begins**2) * (1 / (complete**2 - begins**2))).apply(SMOOTH_STEP)
        return inner + share * (outer - inner)

    if correction:
        energy = towards(learned, learned.linear(0.0, energies.mean()), _BEGINS, _COMPLETE)
    else:
        # Dynamics may reach the first zone, where a steep wall would wreck its time step. So that zone only
        # lifts what lies below a gentle floor, and the steep wall comes further out.
        height, distance = float(np.ptp(energies)) or 1.0, squared_gaps * (1 / _BEGINS**2)
        floor = distance.plus(0.25, remoteness).linear(height, energies.max() - height)
        lifted = learned.plus(0.2 * height, ((floor - learned) * (5 / height)).apply(SOFT_PLUS))
        wall = (distance**2 + remoteness).linear(height, energies.max())
        energy = towards(towards(learned, lifted, _BEGINS, _COMPLETE), wall, *_WALL)
    return Guard(coverage.density(first_column), writer.finish([energy]), density_at(_BEGINS))
