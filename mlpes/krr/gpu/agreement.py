"""Comparing the GPU's numbers with the CPU's."""

import numpy as np

from mlpes.runtime.errors import MlpesError

_TOLERANCE = 1e-9  # far above rounding in double precision, and far below it in single


def require_agreement(what: str, found: np.ndarray, expected: np.ndarray) -> None:
    """Raise unless the two agree, relative to the largest expected entry."""
    difference, size = np.abs(found - expected).max(initial=0), np.abs(expected).max(initial=0)
    if not difference <= _TOLERANCE * size:
        raise MlpesError(
            f"the GPU and the CPU disagree on {what} (by {difference:.1e} in {size:.1e}); use device=cpu"
        )
