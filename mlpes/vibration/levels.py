"""Variational vibrational levels (J = 0) of a surface or of any function of geometries."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np

from mlpes.geometry.function import as_potential
from mlpes.molecules.elements import formula, isotope_masses
from mlpes.molecules.writing import error_text
from mlpes.runtime.errors import FitError, InputError
from mlpes.vibration.assignment import assign, label
from mlpes.vibration.barriers import BeyondDataError, ReachError, check_well, mend_holes
from mlpes.vibration.convergence import MOST_LEVELS, changes, climb, estimate_errors
from mlpes.vibration.degeneracy import degeneracies, join_partners
from mlpes.vibration.molecule import Mode, Molecule, prepare
from mlpes.vibration.potential import Well
from mlpes.vibration.resolution import ladder
from mlpes.vibration.wavefunctions import Wavefunctions

TOLERANCES = {2: 1e-4, 3: 0.01, 4: 0.05, 5: 0.3}  # cm-1, by the number of atoms
# By default a surface need not be better than this (cm-1), which few ab initio methods could reward.
SURFACE_TOLERANCE = 0.1
_MODEL_ROUNDING = 1e-3  # cm-1; no basis settles further on a model, whose energies are rounded by as much
MOST_OUTSIDE = 0.03
_ERROR_POINTS = (
    3000  # in the quadrature of a surface error, to which n points add 1 / sqrt(n) of a point's error
)
_MORE_DATA = "Train on more points, scattered over the energies that the levels reach, or with less noise"
_NO_UNCERTAINTIES = "This model defines no uncertainties; use the Gaussian kernel or the automatic model"
_HOPELESS = 30.0  # cm-1; with errors this large even the list of levels is in doubt


@dataclass(frozen=True, eq=False)
class Levels:
    """Levels in cm-1. `energies` are term values: they ascend from 0, and degenerate ones are repeated.

    Each level has two errors, of which the first entries are the zero point's. `errors` estimates what a
    larger basis would change. `surface_errors` is one standard deviation from the uncertainty of a model,
    and 0 for a function. A level is `converged` if they are within `tolerance` and `surface_tolerance`.

    `quanta` (levels, modes) are the leading quanta of the `modes`, and `weights` their share. `splittings`
    say how far apart degenerate partners came out before they were joined. `outside` is the probability
    beyond a model's training data. The result is that of basis number `steps`.
    """

    zero_point: float
    energies: np.ndarray
    errors: np.ndarray
    surface_errors: np.ndarray
    degeneracies: np.ndarray
    splittings: np.ndarray
    quanta: np.ndarray
    weights: np.ndarray
    outside: np.ndarray
    tolerance: float
    surface_tolerance: float
    max_energy: float
    steps: int
    _functions: Wavefunctions = field(repr=False)

    def __len__(self) -> int:
        return len(self.energies)

    @property
    def converged(self) -> np.ndarray:
        small = (self.errors <= self.tolerance) & (self.surface_errors <= self.surface_tolerance)
        return small & ~self.extrapolated

    @property
    def shortfalls(self) -> list[str]:
        """What keeps levels from being converged, and what to do about it."""
        found = []
        if count := int((self.errors > self.tolerance).sum()):
            found.append(
                f"the basis limits {count} of {len(self)} levels: they did not converge to "
                f"{self.tolerance:g} cm-1, and the worst may be off by {error_text(self.errors.max())}. "
                "Lower maxEnergy (max_energy), or accept a larger tolerance"
            )
        if count := int((self.surface_errors > self.surface_tolerance).sum()):
            worst = self.surface_errors.max()
            found.append(
                f"the surface limits {count} of {len(self)} levels: their surface errors exceed "
                f"{self.surface_tolerance:g} cm-1, and reach {error_text(worst)}. "
                + (_MORE_DATA if np.isfinite(worst) else _NO_UNCERTAINTIES)
            )
        return found

    @property
    def extrapolated(self) -> np.ndarray:
        return self.outside > MOST_OUTSIDE

    @property
    def numbers(self) -> np.ndarray:
        return self._functions.molecule.well.numbers

    @property
    def masses(self) -> np.ndarray:
        return self._functions.molecule.coordinates.masses

    @property
    def minimum(self) -> np.ndarray:
        """The geometry at the bottom of the well, in Angstrom."""
        return self._functions.molecule.xyz

    @property
    def modes(self) -> tuple[Mode, ...]:
        return self._functions.molecule.modes

    @property
    def basis_size(self) -> int:
        return len(self._functions.solution.pairs)

    @property
    def assignments(self) -> list[str]:
        return [label(quanta) for quanta in self.quanta]

    @property
    def harmonic(self) -> np.ndarray:
        """The term value of each level's quanta in the harmonic approximation."""
        return self.quanta @ np.array([mode.wavenumber for mode in self.modes])

    @property
    def fundamentals(self) -> np.ndarray:
        """For each mode, the term value that is most purely one quantum of it; NaN if there is none."""
        pure = (self.quanta.T == 1) & (self.quanta.sum(axis=1) == 1)
        return np.where(pure.any(axis=1), self.energies[(pure * self.weights).argmax(axis=1)], np.nan)

    def sample(self, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Geometries (count, atoms, 3) where the levels live, and amplitudes (count, levels).

        `amplitudes.T @ (f(xyz)[:, None] * amplitudes)` estimates the matrix of any f between the levels. So
        the squares, which add up to 1 for each level, turn a change of potential into the shifts of levels.
        """
        points, amplitudes = self._functions.sample(count, seed)
        return self._functions.molecule.coordinates.geometries(points), amplitudes


def vibrational_levels(
    potential: Any,
    max_energy: float | None = None,
    *,
    atoms: Any = None,
    masses: Sequence[float] | np.ndarray | None = None,
    tolerance: float | None = None,
    steps: int | None = None,
    extrapolate: bool = False,
) -> Levels:
    """All J = 0 levels up to `max_energy` cm-1 above the lowest, for two to five atoms.

    `potential` is a model, or a function from Angstrom to cm-1 that takes (n, atoms, 3) or (atoms, 3). A
    function needs `atoms`: an `ase.Atoms` near the minimum, or just the elements. `max_energy` defaults to
    what holds every fundamental, and `masses` (dalton) to the most abundant isotopes. The basis grows until
    every estimated error is below `tolerance` cm-1, or through exactly `steps` bases, which lets the
    errors of two surfaces cancel. A `tolerance` that is given holds for the surface errors too. Levels that
    reach beyond a model's training data are refused unless `extrapolate` is set.
    """
    source = Well(*as_potential(potential, atoms))
    masses = _checked_masses(source.numbers, masses, atoms)
    for name, value in ("tolerance", tolerance), ("max_energy", max_energy):
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"{name} must be a positive number, not {value}")
    if steps is not None and not (isinstance(steps, Integral) and steps > 0):
        raise InputError(f"steps must be a whole number of at least 1, not {steps}")
    molecule = prepare(source, masses)
    if max_energy is None:
        max_energy = float(np.ceil(1.03 * max(mode.wavenumber for mode in molecule.modes) / 50) * 50)
    _refuse_too_many(molecule, max_energy)
    surface_tolerance = tolerance or max(TOLERANCES[len(masses)], SURFACE_TOLERANCE)
    tolerance = tolerance or max(TOLERANCES[len(masses)], _MODEL_ROUNDING if source.potential.fitted else 0.0)
    try:
        check_well(molecule, max_energy)
    except BeyondDataError:
        if not extrapolate:
            raise
        source.restore_wall()
    functions, errors, steps = _converge(molecule, max_energy, tolerance, steps, extrapolate)
    dimensions, (quanta, weights) = degeneracies(functions), assign(functions)
    energies, splittings = join_partners(functions.solution.energies[: functions.count], dimensions, errors)
    per_level = {
        "energies": energies - energies[0],
        "errors": np.maximum(errors, splittings / 2),
        "surface_errors": _surface_errors(functions),
        "degeneracies": dimensions,
        "splittings": splittings,
        "quanta": quanta,
        "weights": weights,
        "outside": _share_outside(functions, max_energy, extrapolate),
    }
    order = np.argsort(energies, kind="stable")
    levels = Levels(
        zero_point=float(energies[0]),
        **{name: part[order] for name, part in per_level.items()},
        tolerance=tolerance,
        surface_tolerance=surface_tolerance,
        max_energy=max_energy,
        steps=steps,
        _functions=replace(
            functions, solution=replace(functions.solution, vectors=functions.solution.vectors[:, order])
        ),
    )
    for shortfall in levels.shortfalls:
        warnings.warn(shortfall, stacklevel=2)
    return levels


def _converge(
    molecule: Molecule, max_energy: float, tolerance: float, steps: int | None, extrapolate: bool
) -> tuple[Wavefunctions, np.ndarray, int]:
    """The last rung that improved on those before it, with its errors and its number.

    A surface that is rough, or has holes nearby, can make the finest polynomials the worse ones.
    """
    history: list[np.ndarray] = []
    best_errors, best_step = np.array([np.inf]), 0
    rungs = list(ladder(len(molecule.xyz), tolerance))[:steps]
    for step, solution in enumerate(climb(molecule, max_energy, rungs), 1):
        if not solution.sound:
            break
        history.append(solution.energies - solution.neglected)
        count = int((solution.energies - solution.energies[0] <= max_energy).sum())
        functions = Wavefunctions(molecule, solution, count)
        errors = estimate_errors(history, solution.neglected, count).clip(tolerance / 10)
        if step == 1:
            _share_outside(functions, max_energy, extrapolate)  # Better refused now than after the work.
        if steps or errors.max() <= best_errors.max():
            best, best_errors, best_step = functions, errors, step
        elif step == best_step + 1:
            best_errors = changes(history[-2], history[-1], best.count).clip(best_errors, 2 * best_errors)
        # Once the matrix is as large as it may be, a finer basis cannot make up for what is left out.
        stuck = solution.full and step > 2 and np.median(solution.neglected[:count] / errors) > 0.3
        if not steps and (errors.max() <= tolerance or step == best_step + 2 or stuck):
            break
    if not best_step or (not steps and np.median(best_errors) > _HOPELESS):
        raise FitError(
            "the levels do not settle as the basis grows: the surface is rough or has a hole near them, or a "
            "large-amplitude bend or torsion takes the molecule too far from its minimum; try a lower "
            "maxEnergy (max_energy)"
        )
    return best, best_errors, best_step


def _checked_masses(numbers: np.ndarray, masses: Any, atoms: Any) -> np.ndarray:
    if len(numbers) not in TOLERANCES:
        size = "too large" if len(numbers) > 5 else "too small"
        raise InputError(
            f"{formula(numbers)} is {size}: levels are for molecules of 2 to 5 atoms, not {len(numbers)}"
        )
    if masses is None:
        # Only masses that were set count: ASE's own are averages over isotopes.
        masses = getattr(atoms, "arrays", {}).get("masses", isotope_masses(numbers))
    masses = np.array(masses, float)
    if masses.shape != numbers.shape or not ((masses > 0) & np.isfinite(masses)).all():
        raise InputError(
            f"masses must be {len(numbers)} positive numbers in dalton, one for each atom in order"
        )
    return masses


def _refuse_too_many(molecule: Molecule, max_energy: float) -> None:
    """Count harmonic levels by Beyer and Swinehart's method, and refuse too many."""
    counts, step = np.eye(1, 2001)[0], max_energy / 2000
    for mode in molecule.modes:
        paired = molecule.coordinates.linear and mode.degeneracy == 2
        for quantum in [2 * mode.wavenumber] if paired else [mode.wavenumber] * mode.degeneracy:
            stride = max(round(max(abs(quantum), 100) / step), 1)
            for at in range(stride, len(counts)):
                counts[at] += counts[at - stride]
    if counts.sum() > MOST_LEVELS:
        cause = (
            f"about {counts.sum():.0f} levels lie below {max_energy:g} cm-1, and the limit is {MOST_LEVELS}"
        )
        raise ReachError(cause, step * (np.searchsorted(np.cumsum(counts), 0.9 * MOST_LEVELS) - 1))


def _surface_errors(functions: Wavefunctions) -> np.ndarray:
    """To first order, an error dV of the surface moves the term value n by <n|dV|n> - <0|dV|0>.

    It moves the zero point by <0|dV|0> - dV(minimum).
    """
    molecule = functions.molecule
    if not molecule.well.potential.fitted:
        return np.zeros(functions.count)
    points, amplitudes = functions.sample(_ERROR_POINTS, floor=0.01)
    weights = np.vstack([amplitudes**2, np.zeros(functions.count)])
    weights[:, 1:] -= weights[:, :1]
    weights[-1, 0] = -1.0
    xyz = np.concatenate([molecule.coordinates.geometries(points), molecule.xyz[None]])
    return molecule.well.uncertainties_of_averages(xyz, weights)


def _share_outside(functions: Wavefunctions, max_energy: float, extrapolate: bool) -> np.ndarray:
    """Look at the surface where the levels live: for holes, and for the end of the training data."""
    molecule = functions.molecule
    points, amplitudes = functions.sample(4000, floor=0.01)
    mend_holes(molecule, points, molecule.energies(points), max_energy)
    if not molecule.well.potential.fitted:
        return np.zeros(functions.count)
    shares = molecule.well.potential.outside(molecule.coordinates.geometries(points)) @ amplitudes**2
    if shares.max() > MOST_OUTSIDE and not extrapolate:
        energies = functions.solution.energies - functions.solution.energies[0]
        first = int((shares > MOST_OUTSIDE).argmax())
        cause = (
            f"levels from {energies[first]:.0f} cm-1 up reach beyond the training data, "
            f"with up to {shares.max():.0%} of their probability"
        )
        raise BeyondDataError(cause, 0.97 * energies[first] - 1)
    return shares
