"""Minima and transition states."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mlpes.geometry.potential import Potential
from mlpes.geometry.rigid import internal_basis
from mlpes.molecules.units import conversion
from mlpes.runtime.errors import InputError

if TYPE_CHECKING:
    from mlpes.surface.model import Surface

_LONGEST_STEP = 0.25  # Angstrom
_FLAT = 2e-3  # eV/Angstrom^2; smaller curvatures have no sign


@dataclass(frozen=True, eq=False)
class Optimisation:
    """Each step's geometry and energy, and the largest force that remains, in eV/Angstrom."""

    path: np.ndarray
    energies: np.ndarray
    force: float
    converged: bool

    @property
    def xyz(self) -> np.ndarray:
        return self.path[-1]


def largest_force(surface: Potential, xyz: np.ndarray) -> float:
    """The largest force on an atom, in eV/Angstrom."""
    return float(
        np.linalg.norm(surface.gradients(xyz[None])[0], axis=1).max() * conversion(surface.unit, "eV")
    )


def optimise(
    surface: Potential, xyz: np.ndarray, saddle: bool = False, fmax: float = 1e-4, steps: int = 200
) -> Optimisation:
    """Find a minimum, or a first-order `saddle` point, by following the eigenvectors of the analytic Hessian.

    It has converged when no force exceeds `fmax` (eV/Angstrom) and the curvatures have the right signs.
    Raises FitError if the result rests on a direction that the training data never moved.
    """
    surface.require_whole("a geometry optimisation")
    result = follow_eigenvectors(surface, xyz, saddle, fmax, steps)
    surface.require_all_directions("the optimised geometry", result.xyz)
    return result


def follow_eigenvectors(
    surface: Potential, xyz: np.ndarray, saddle: bool = False, fmax: float = 1e-4, steps: int = 200
) -> Optimisation:
    """As `optimise`, but taking the surface at its word."""
    to_ev = conversion(surface.unit, "eV")
    path, trust, followed = [np.array(xyz, float)], _LONGEST_STEP / 2, None
    (energy,), (gradient,) = surface.energies_and_gradients(path[0][None])
    energies, converged = [energy], False
    for attempt in range(steps + 1):
        basis = internal_basis(path[-1], np.ones(len(xyz)))
        curvatures, modes = np.linalg.eigh(basis.T @ surface.hessians(path[-1][None])[0] @ basis * to_ev)
        modes = basis @ modes
        uphill = np.zeros(len(curvatures), bool)
        if saddle:
            followed = _mode_to_follow(curvatures, modes, followed)
            uphill = np.arange(len(curvatures)) == np.abs(followed @ modes).argmax()
        wrong = np.where(uphill, curvatures > -_FLAT, curvatures < -_FLAT)
        force = float(np.linalg.norm(gradient, axis=1).max() * to_ev)
        converged = force <= fmax and not wrong.any()
        if converged or attempt == steps:
            break
        slopes = gradient.ravel() @ modes * to_ev
        step = _step(slopes, curvatures, uphill, wrong, trust)
        trial = path[-1] + (modes @ step).reshape(-1, 3)
        (energy,), (trial_gradient,) = surface.energies_and_gradients(trial[None])
        surprise = trial_gradient.ravel() @ modes * to_ev - slopes - curvatures * step
        trusted = np.linalg.norm(surprise) < 0.5 * max(
            np.linalg.norm(slopes), np.linalg.norm(curvatures * step)
        )
        # The last steps change the energy by less than its rounding, so the gradients decide as well.
        rose = not saddle and energy > energies[-1] and (gradient + trial_gradient).ravel() @ modes @ step > 0
        trust = min(2 * trust, _LONGEST_STEP) if trusted and not rose else max(np.linalg.norm(step) / 2, 1e-3)
        if not rose:
            path.append(trial)
            energies.append(energy)
            gradient = trial_gradient
    return Optimisation(np.array(path), np.array(energies), force, converged)


def _mode_to_follow(curvatures: np.ndarray, modes: np.ndarray, before: np.ndarray | None) -> np.ndarray:
    """The softest mode, but while no curvature is negative, the one most like that followed so far."""
    return modes[:, 0 if before is None or curvatures[0] < -_FLAT else np.abs(before @ modes).argmax()]


def _step(
    slopes: np.ndarray, curvatures: np.ndarray, uphill: np.ndarray, wrong: np.ndarray, trust: float
) -> np.ndarray:
    """Newton's step along each mode, turned the wanted way and damped so that none exceeds `trust`."""
    sizes = np.abs(curvatures)
    step = np.where(uphill, 2, -2) * slopes / (sizes + np.hypot(sizes, 2 * slopes / trust) + 1e-12)
    # Symmetry can leave no slope along a mode whose curvature is wrong; only a push gets off that ridge.
    push = wrong & (np.abs(step) < trust / 4) & (np.abs(step).max() < trust / 4)
    step[push] = np.copysign(trust / 2, step[push])
    return step * min(1.0, trust / (float(np.linalg.norm(step)) + 1e-300))


def optimise_with_ase(
    surface: "Surface", xyz: np.ndarray, optimizer: str = "BFGS", fmax: float = 1e-4, steps: int = 200
) -> Optimisation:
    """Find a minimum from gradients alone, with the class of `ase.optimize` that `optimizer` names."""
    import ase.optimize

    from mlpes.surface.calculator import Calculator

    if not isinstance(getattr(ase.optimize, optimizer, None), type):
        raise InputError(f"ASE has no optimiser named {optimizer!r}")
    surface.require_whole("a geometry optimisation")
    atoms = ase.Atoms(surface.numbers, xyz, calculator=Calculator(surface))
    visited = []
    # Some optimisers raise when they find no way down; the force that remains then tells the outcome.
    with getattr(ase.optimize, optimizer)(atoms, logfile=None) as search, suppress(RuntimeError):
        for _ in search.irun(fmax, steps):
            visited.append(atoms.get_positions())
    path = np.array(visited)
    surface.require_all_directions("the optimised geometry", path[-1])
    force = largest_force(surface, path[-1])
    return Optimisation(path, surface.energies(path), force, force <= fmax)
