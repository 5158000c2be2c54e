"""How a model's error falls with the size of its training set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


def mean_and_deviation(values: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """The mean of some repeats and their sample standard deviation, which is NaN for a single one."""
    return float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else float("nan")


@dataclass(frozen=True, eq=False)
class LearningCurve:
    """Test errors against the number of training points.

    Attributes
    ----------
    sizes : ndarray of shape (sizes,)
        The numbers of training points, ascending.
    errors : ndarray of shape (sizes, repeats)
        The error of each fit, in the unit of the labels.
    """

    sizes: np.ndarray
    errors: np.ndarray

    @property
    def means(self) -> np.ndarray:
        """(sizes,): the mean error over the repeats."""
        return self.errors.mean(axis=1)

    @property
    def deviations(self) -> np.ndarray:
        """(sizes,): the standard deviation over the repeats; NaN without any."""
        return np.array([mean_and_deviation(repeats)[1] for repeats in self.errors])

    @property
    def power_law(self) -> tuple[float, float]:
        """The offset a and the slope b of log error = log a - b log N."""
        slope, intercept = np.polyfit(np.log(self.sizes), np.log(self.means.clip(1e-300)), 1)
        return float(np.exp(intercept)), float(-slope)
