"""Broadening lines into a cross-section, in a time that hardly grows with their number.

Lines whose Doppler widths are alike are spread on a fine grid, and that is convolved with their one profile.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.signal import oaconvolve
from scipy.special import voigt_profile

from mlpes.runtime.errors import InputError

# ExoMol's defaults for lines whose broadening is unknown: cm-1 for each atm at 296 K, and the power of 296 K
# / T.
HALF_WIDTH, EXPONENT = 0.07, 0.5
_DOPPLER = (
    3.041555e-7  # sqrt(k / (dalton c^2)): the standard deviation over the wavenumber, at 1 K and 1 dalton
)
_WING, _WING_WIDTHS = (
    25.0,
    1000.0,
)  # A profile ends after so many cm-1, as is customary, or so many half-widths.
_FINE = 16  # steps in a half-width; spreading a line over two of them lowers its peak by 0.1 % at most
_ALIKE = 0.004  # the relative range of the half-widths of lines that share a profile
_SHOWN, _MOST_POINTS = 3, 20_000_000  # steps in a half-width of the default grid, and its limit


@dataclass(frozen=True)
class Broadening:
    """A `temperature` in kelvin, a `mass` in dalton, a `pressure` in atm, and a `resolution` in cm-1."""

    temperature: float
    mass: float
    pressure: float
    resolution: float

    def __post_init__(self) -> None:
        if not (0 <= self.pressure < np.inf and 0 <= self.resolution < np.inf):
            raise InputError(
                f"pressure and resolution must be at least 0, not {self.pressure} and {self.resolution}"
            )

    @property
    def lorentzian(self) -> float:
        """The half-width from collisions."""
        return HALF_WIDTH * self.pressure * (296 / self.temperature) ** EXPONENT

    def gaussian(self, wavenumbers: np.ndarray | float) -> np.ndarray:
        """The standard deviation from the motion and the instrument."""
        doppler = _DOPPLER * np.sqrt(self.temperature / self.mass) * wavenumbers
        return np.hypot(doppler, self.resolution / np.sqrt(8 * np.log(2)))

    def half_width(self, wavenumbers: np.ndarray | float) -> np.ndarray:
        """About that of the whole profile (Whiting, JQSRT 8, 1379 (1968))."""
        return self.lorentzian / 2 + np.hypot(
            self.lorentzian / 2, np.sqrt(2 * np.log(2)) * self.gaussian(wavenumbers)
        )

    def grid(self, highest: float) -> np.ndarray:
        """From 0 to `highest`, in round steps that show every line above a tenth of that."""
        step = self.half_width(highest / 10) / _SHOWN
        step = max(
            size for size in 10 ** np.floor(np.log10(step)) * np.array([1, 2, 5]) if size <= step * (1 + 1e-9)
        )
        if highest / step > _MOST_POINTS:
            raise InputError(
                f"lines this narrow need {highest / step:.1g} points, and the limit is {_MOST_POINTS:,}; "
                "raise the pressure or the resolution"
            )
        return step * np.arange(int(highest / step) + 1)

    def apply(self, sticks: Iterable[tuple[np.ndarray, np.ndarray]], grid: np.ndarray) -> np.ndarray:
        """The sum of the profiles on a `grid`, for batches of ascending wavenumbers and their intensities."""
        if grid.ndim != 1 or not (np.diff(grid) > 0).all():
            raise InputError("the wavenumbers of a cross-section must ascend")
        total = np.zeros(len(grid))
        for wavenumbers, intensities in sticks:
            kinds = np.floor(np.log(self.half_width(wavenumbers)) / _ALIKE)
            edges = np.flatnonzero(np.diff(kinds)) + 1
            for centres, areas in zip(np.split(wavenumbers, edges), np.split(intensities, edges)):
                if len(centres):
                    self._add(centres, areas, grid, total)
        return total

    def _add(self, centres: np.ndarray, areas: np.ndarray, grid: np.ndarray, total: np.ndarray) -> None:
        middle = (centres[0] + centres[-1]) / 2
        width = float(self.half_width(middle))
        step, wing = width / _FINE, max(min(_WING, _WING_WIDTHS * width), 4 * self.resolution)
        reached = slice(*np.searchsorted(grid, [centres[0] - wing, centres[-1] + wing]).tolist())
        if reached.start == reached.stop:
            return
        shares, places = np.modf((centres - centres[0]) / step)
        size, reach = int(places[-1]) + 2, int(wing / step)
        spread = np.bincount(places.astype(int), areas * (1 - shares), size)
        spread += np.bincount(places.astype(int) + 1, areas * shares, size)
        profile = voigt_profile(step * np.arange(-reach, reach + 1), self.gaussian(middle), self.lorentzian)
        fine = centres[0] + step * np.arange(-reach, size + reach)
        total[reached] += np.interp(grid[reached], fine, oaconvolve(spread, profile).clip(0), 0, 0)
