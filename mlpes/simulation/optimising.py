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

_LONGEST_STEP = 0.25  # Angstrom; a bond's curvature changes by its own size over about this distance.
_LEAST_TRUST = 1e-3  # Angstrom; a radius that kept shrinking, as at a kink, would stall the search.
_FLAT = 2e-3  # eV/Angstrom^2; smaller curvatures, about 20 cm-1 for a hydrogen atom, have no sign.
_TOLERABLE_SURPRISE = 0.5  # The share of a gradient that the quadratic model may miss, and still be trusted.
_STALLED, _PUSH = 0.25, 0.5  # Shares of the trust radius: a step that gets nowhere, and one that does.
_TINY = 1e-12  # Keeps a quotient finite where a slope and a curvature, or a whole step, vanish.


@dataclass(frozen=True, eq=False)
class Optimisation:
    """The course and the outcome of a search for a stationary point.

    Attributes
    ----------
    path : ndarray of shape (n, atoms, 3)
        The start and the geometry after each accepted step, in Angstrom.
    energies : ndarray of shape (n,)
        Their energies, in the surface's unit.
    force : float
        The largest force on an atom at the end, in eV/Angstrom.
    converged : bool
        Whether the search met its criteria within the steps that it was allowed.
    """

    path: np.ndarray
    energies: np.ndarray
    force: float
    converged: bool

    @property
    def xyz(self) -> np.ndarray:
        """The last geometry, (atoms, 3) in Angstrom."""
        return self.path[-1]


def largest_force(surface: Potential, xyz: np.ndarray) -> float:
    """The largest force on an atom, in eV/Angstrom."""
    return float(
        np.linalg.norm(surface.gradients(xyz[None])[0], axis=1).max() * conversion(surface.unit, "eV")
    )


def optimise(
    surface: Potential, xyz: np.ndarray, saddle: bool = False, fmax: float = 1e-4, steps: int = 200
) -> Optimisation:
    """Find a minimum or a transition state by following the eigenvectors of the Hessian.

    Parameters
    ----------
    surface : Potential
        A fitted model, or any other potential.
    xyz : ndarray of shape (atoms, 3)
        The start in Angstrom, in the surface's order of atoms.
    saddle : bool, default False
        Whether to climb the softest mode to a first-order saddle point. Start near the barrier.
    fmax : float, default 1e-4
        The largest force on an atom, in eV/Angstrom, at which the search may end.
    steps : int, default 200
        The most steps to try, rejected ones included.

    Returns
    -------
    Optimisation
        It has `converged` if no force exceeds `fmax` and no curvature is negative, or exactly one at a saddle
        point. Running out of steps raises nothing.

    Raises
    ------
    InputError
        If the surface is only a correction to another.
    FitError
        If the result rests on a direction that the training data never moved.

    See Also
    --------
    follow_eigenvectors : The method, with its equation and source.
    """
    surface.require_whole("a geometry optimisation")
    result = follow_eigenvectors(surface, xyz, saddle, fmax, steps)
    surface.require_all_directions("the optimised geometry", result.xyz)
    return result


def follow_eigenvectors(
    surface: Potential, xyz: np.ndarray, saddle: bool = False, fmax: float = 1e-4, steps: int = 200
) -> Optimisation:
    """The search behind `optimise`, which takes the surface at its word.

    Parameters
    ----------
    surface : Potential
        Asked for one Hessian and one gradient at each step.
    xyz : ndarray of shape (atoms, 3)
        The start, in Angstrom.
    saddle : bool, default False
        Whether to seek a first-order saddle point instead of a minimum.
    fmax : float, default 1e-4
        The largest force on an atom at convergence, in eV/Angstrom.
    steps : int, default 200
        The most steps to try.

    Returns
    -------
    Optimisation

    Notes
    -----
    The Hessian is diagonalised without translations and rotations. Along an eigenvector with the curvature b
    and the slope g, the step is::

        h = -2 g / (|b| + sqrt(b^2 + (2 g / R)^2))

    and the opposite along the one mode that is climbed. This is Wales's step [1]_, with lengths in units of
    the trust radius R. It is Newton's step -g / |b| near a stationary point, and never longer than R. The
    radius doubles after a step whose new gradient the quadratic model foresaw, and otherwise falls to half
    that step's length. On the way to a minimum, a step that raises the energy is rejected.

    References
    ----------
    .. [1] D. J. Wales, J. Chem. Phys. 101, 3750 (1994).
    """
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
        size = max(np.linalg.norm(slopes), np.linalg.norm(curvatures * step))
        trusted = np.linalg.norm(surprise) < _TOLERABLE_SURPRISE * size
        # The last steps change the energy by less than its rounding, so the gradients decide as well.
        rose = not saddle and energy > energies[-1] and (gradient + trial_gradient).ravel() @ modes @ step > 0
        shrunk = max(float(np.linalg.norm(step)) / 2, _LEAST_TRUST)
        trust = min(2 * trust, _LONGEST_STEP) if trusted and not rose else shrunk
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
    step = np.where(uphill, 2, -2) * slopes / (sizes + np.hypot(sizes, 2 * slopes / trust) + _TINY)
    # Symmetry can leave no slope along a mode whose curvature is wrong; only a push gets off that ridge.
    push = wrong & (np.abs(step).max() < _STALLED * trust)
    step[push] = np.copysign(_PUSH * trust, step[push])
    return step * min(1.0, trust / (float(np.linalg.norm(step)) + _TINY))


def optimise_with_ase(
    surface: Surface, xyz: np.ndarray, optimizer: str = "BFGS", fmax: float = 1e-4, steps: int = 200
) -> Optimisation:
    """Find a minimum from gradients alone, with the class of `ase.optimize` that `optimizer` names.

    The other parameters and the result are those of `optimise`, but curvatures are not looked at. An unknown
    name raises InputError.
    """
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
