"""The sets of points that reports and plots of errors are about."""

import numpy as np

from mlpes.cli.learning.points import InputPoints
from mlpes.molecules.units import conversion
from mlpes.surface.estimates import Estimates

# A set of points: its name, the estimates that it is judged by, and its rows. The last set matters most.
Judged = tuple[str, Estimates, np.ndarray]

_TITLES = {"cross_validation": "cross-validation"}


def title(name: str) -> str:
    return _TITLES.get(name, name)


def heights_above_lowest(points: InputPoints) -> np.ndarray:
    """Energies above the lowest label in cm-1; values without a unit stay as they are."""
    heights = points.heights
    assert heights is not None
    return (heights - np.nanmin(heights)) * conversion(points.unit, "cm-1") if points.unit else heights
