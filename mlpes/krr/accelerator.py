"""What the regression asks of a GPU, and which one `mlpes.set_device` has chosen.

The regression knows only this protocol, so the GPU's code can build on the regression without a circle.
"""

from typing import TYPE_CHECKING, Protocol

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Sequence

    from mlpes.krr.cholesky import Cholesky
    from mlpes.krr.points import Points
    from mlpes.krr.term import Term


class KernelSum(Protocol):
    """The arrays of an `Expansion`."""

    @property
    def term(self) -> Term: ...
    @property
    def centres(self) -> np.ndarray: ...
    @property
    def weights(self) -> np.ndarray: ...
    @property
    def directions(self) -> np.ndarray | None: ...


class Accelerator(Protocol):
    """A device that may take work off the CPU. It declines a piece of work by returning None or False."""

    def chunk_size(self, term: Term) -> int | None:
        """How many points to predict at once."""

    def add_to(self, expansion: KernelSum, x: np.ndarray, values: np.ndarray, gradients: np.ndarray) -> bool:
        """As `Expansion.add_to`."""

    def factorise(
        self, terms: Sequence[Term], points: Points, ridges: np.ndarray
    ) -> tuple[Cholesky, np.ndarray] | None:
        """The factor of the kernel matrix with its ridges, and the matrix's own diagonal."""


_chosen: Accelerator | None = None


def accelerator() -> Accelerator | None:
    """The device in use, or None for the CPU alone."""
    return _chosen


def use_accelerator(device: Accelerator | None) -> None:
    """Offer work to `device` from now on, in every thread of the process."""
    global _chosen
    _chosen = device
