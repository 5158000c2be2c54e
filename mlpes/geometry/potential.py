"""What optimisers, harmonic analysis and the level solvers may ask of a potential energy surface."""

from typing import Protocol, runtime_checkable

import numpy as np


@runtime_checkable
class Potential(Protocol):
    """A potential energy surface of one molecule. A fitted model is one, and so is a wrapped function.

    Every method takes geometries (n, atoms, 3) in Angstrom. No client looks behind these methods, so a new
    kind of surface needs nothing else.
    """

    @property
    def numbers(self) -> np.ndarray:
        """The atomic numbers, in the order of the geometries."""

    @property
    def unit(self) -> str:
        """The unit of energy."""

    @property
    def reference(self) -> np.ndarray | None:
        """A geometry (atoms, 3) near the minimum, if one is known."""

    @property
    def fitted(self) -> bool:
        """Whether the energies are estimates, with uncertainties and a region beyond the data."""

    @property
    def open_shell(self) -> bool:
        """Whether the molecule is known to have unpaired electrons."""

    @property
    def has_dipoles(self) -> bool:
        """Whether `dipoles` can be asked for."""

    def dipoles(self, xyz: np.ndarray) -> np.ndarray:
        """(n, 3) dipole moments in debye. An ion's are about the origin of the coordinates."""

    def dipole_derivatives(self, xyz: np.ndarray) -> np.ndarray:
        """(n, atoms, 3, 3) in debye per Angstrom: by atom, direction of its move, and dipole component."""

    def energies(self, xyz: np.ndarray) -> np.ndarray:
        """(n,) energies."""

    def gradients(self, xyz: np.ndarray) -> np.ndarray:
        """(n, atoms, 3) first derivatives."""

    def energies_and_gradients(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both at once, which may be cheaper."""

    def hessians(self, xyz: np.ndarray) -> np.ndarray:
        """(n, 3 atoms, 3 atoms) second derivatives."""

    def outside(self, xyz: np.ndarray) -> np.ndarray:
        """(n,) whether each energy is a mere guess."""

    def uncertainties_of_sums(
        self, xyz: np.ndarray, weights: np.ndarray, averages: bool = False
    ) -> np.ndarray:
        """One standard deviation of `weights.T @ energies(xyz)`, for `weights` (n, sums)."""

    def without_guard(self) -> Potential:
        """The same surface without any artificial wall that keeps trajectories within its data."""

    def require_whole(self, purpose: str) -> None:
        """Raise if this is only a correction to another surface."""

    def require_smooth(self) -> None:
        """Raise if the surface has cusps, whose curvature no Hessian shows."""

    def require_all_directions(self, purpose: str, stationary: np.ndarray | None = None) -> None:
        """Raise if the surface is unknown in some direction.

        That does no harm to a `stationary` geometry whose symmetry forbids any force in that direction.
        """
