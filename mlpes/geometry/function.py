"""A Python function of geometries as a `Potential`."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mlpes.geometry.potential import Potential
from mlpes.molecules.elements import atomic_number
from mlpes.runtime.errors import InputError

WALL = 1e7  # cm-1; stands in for an energy that is infinite or undefined
_BATCH = 50_000  # geometries in one call, which bounds the function's own temporary arrays
_JITTER = 1e-7  # Angstrom; moves an energy by next to nothing, but changes how it is rounded
_NOISE_PAIRS = 40  # enough to know the rounding error within a tenth
_STEPS = (0.004, 0.04)  # Angstrom; the range of a finite difference, which grows with the rounding error
_TRIALS = 7  # geometries in the trial batch: no molecule's count of axes, so shapes cannot be confused


class FunctionPotential:
    """A function from Angstrom to cm-1, with derivatives by central differences of fourth order.

    The function takes a batch (n, atoms, 3) or one geometry (atoms, 3); a trial tells which.
    """

    unit, fitted, has_dipoles, open_shell = "cm-1", False, False, False

    def __init__(self, function: Callable[..., Any], numbers: np.ndarray, reference: np.ndarray | None):
        self.numbers, self.reference, self._function = numbers, reference, function
        self._batched: bool | None = None
        self._near: np.ndarray | None = reference

    def energies(self, xyz: np.ndarray) -> np.ndarray:
        """Energies of geometries (..., atoms, 3). Those that are undefined count as a high wall."""
        flat = np.ascontiguousarray(xyz.reshape(-1, *xyz.shape[-2:]))
        with np.errstate(all="ignore"):
            if self._batched is None:
                self._batched = _takes_batches(self._function, flat[0], 1)
            if self._batched:
                parts = [self._function(flat[at : at + _BATCH].copy()) for at in range(0, len(flat), _BATCH)]
            else:
                parts = [self._function(one.copy()) for one in flat]
        try:
            values = np.concatenate([np.ravel(part) for part in parts]).reshape(len(flat)) * 1.0
        except (TypeError, ValueError) as error:
            raise InputError("the potential must return one number for each geometry") from error
        return np.nan_to_num(values, nan=WALL, posinf=WALL, neginf=-WALL).reshape(xyz.shape[:-2])

    def energies_and_gradients(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.energies(xyz), self.gradients(xyz)

    def gradients(self, xyz: np.ndarray) -> np.ndarray:
        along = self._along(xyz, np.eye(xyz[0].size))
        return (along @ np.array([1, -8, 8, -1]) / (12 * self._step)).reshape(xyz.shape)

    def hessians(self, xyz: np.ndarray) -> np.ndarray:
        """From the curvatures c_ij along (e_i + e_j) / 2, as H_ij = 2 c_ij - (c_ii + c_jj) / 2."""
        size = xyz[0].size
        first, second = np.triu_indices(size)
        along = self._along(xyz, (np.eye(size)[first] + np.eye(size)[second]) / 2)
        rises = along - self.energies(xyz)[:, None, None]
        mixed = np.empty((len(xyz), size, size))
        mixed[:, first, second] = mixed[:, second, first] = (
            rises @ np.array([-1, 16, 16, -1]) / (12 * self._step**2)
        )
        pure = np.diagonal(mixed, axis1=1, axis2=2)
        return 2 * mixed - (pure[:, :, None] + pure[:, None]) / 2

    def dipoles(self, xyz: np.ndarray) -> np.ndarray:
        raise InputError("a function of energies has no dipoles")

    def dipole_derivatives(self, xyz: np.ndarray) -> np.ndarray:
        return self.dipoles(xyz)

    def outside(self, xyz: np.ndarray) -> np.ndarray:
        return np.zeros(len(xyz), bool)

    def uncertainties_of_sums(
        self, xyz: np.ndarray, weights: np.ndarray, averages: bool = False
    ) -> np.ndarray:
        return np.zeros(weights.shape[1])

    def without_guard(self) -> FunctionPotential:
        return self

    def require_whole(self, purpose: str) -> None:
        """A function is taken at its word."""

    def require_smooth(self) -> None:
        """A function is taken at its word."""

    def require_all_directions(self, purpose: str, stationary: np.ndarray | None = None) -> None:
        """A function is taken at its word."""

    @cached_property
    def _step(self) -> float:
        assert self._near is not None
        return float(np.clip(np.sqrt(rounding_error(self.energies, self._near) / 2), *_STEPS))

    def _along(self, xyz: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """(geometries, directions, 4) energies at -2, -1, 1 and 2 steps."""
        self._near = xyz[0] if self._near is None else self._near
        shifts = directions[:, None] * np.array([-2, -1, 1, 2])[:, None] * self._step
        return self.energies(xyz[:, None, None] + shifts.reshape(len(directions), 4, -1, 3))


class FunctionDipole:
    """A function from Angstrom to debye, of a batch (n, atoms, 3) or of one geometry, as one of batches."""

    def __init__(self, function: Callable[..., Any]):
        if not callable(function):
            raise InputError(f"dipole= must be a function of geometries, not {type(function).__name__}")
        self._function = function
        self._batched: bool | None = None

    def __call__(self, xyz: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            if self._batched is None:
                self._batched = _takes_batches(self._function, xyz[0], 3)
            parts = (
                self._function(xyz.copy()) if self._batched else [self._function(one) for one in xyz.copy()]
            )
        values = np.asarray(parts, float)
        if values.size != 3 * len(xyz) or not np.isfinite(values).all():
            raise InputError("the dipole function must return three finite numbers for each geometry")
        return values.reshape(-1, 3)


def as_dipole(potential: Potential, dipole: Any = None) -> Callable[[np.ndarray], np.ndarray] | None:
    """The `dipole` that is given as a function or a model, else the potential's own, if it has one."""
    if isinstance(dipole, Potential):
        if not dipole.has_dipoles or not np.array_equal(dipole.numbers, potential.numbers):
            raise InputError(
                "the model of the dipoles must have dipoles, and the same atoms in the same order"
            )
        return dipole.dipoles
    if dipole is not None:
        return FunctionDipole(dipole)
    return potential.dipoles if potential.has_dipoles else None


def _takes_batches(function: Callable[..., Any], xyz: np.ndarray, width: int) -> bool:
    """Whether a function maps (n, atoms, 3) to n rows of `width` numbers, rather than (atoms, 3) to one."""
    trial = xyz + 0.02 * np.random.default_rng(0).normal(size=(_TRIALS, *xyz.shape))
    try:
        together = np.ravel(function(trial.copy()))
        apart = np.concatenate([np.ravel(function(one[None].copy()))[:width] for one in trial])
    except Exception:  # If it fails on one geometry too, the caller sees that error.
        return False
    whole = len(together) == len(apart) == width * _TRIALS
    return whole and np.allclose(together, apart, rtol=1e-6, atol=0.1, equal_nan=True)


def repeated(energies: Callable[[np.ndarray], np.ndarray], xyz: np.ndarray, count: int) -> np.ndarray:
    """(..., count) energies of each geometry that differ only in rounding, each the mean of two."""
    jitter = _JITTER * np.random.default_rng(0).normal(size=(count, 1, *xyz.shape[-2:]))
    pairs = jitter * np.array([1, -1])[:, None, None]
    return energies(xyz[..., None, None, :, :] + pairs).mean(axis=-1)


def rounding_error(energies: Callable[[np.ndarray], np.ndarray], xyz: np.ndarray) -> float:
    """That of one energy near `xyz`. A kernel model's huge coefficients can make it 1 cm-1."""
    return float(repeated(energies, xyz, _NOISE_PAIRS).std() * np.sqrt(2))


def as_potential(source: Any, atoms: Any = None) -> tuple[Potential, np.ndarray | None]:
    """A model or a function as a `Potential`, and the geometry to start from, if one is known.

    `atoms` is an `ase.Atoms`, a formula or a list of elements. A function needs it.
    """
    numbers, start = (None, None) if atoms is None else _read_atoms(atoms)
    if isinstance(source, Potential):
        if numbers is not None and not np.array_equal(numbers, source.numbers):
            raise InputError("atoms= must list the model's own atoms, in its order")
        return source, source.reference if start is None else start
    if not callable(source):
        raise InputError(f"levels need a surface or a function of geometries, not {type(source).__name__}")
    if numbers is None:
        raise InputError("a function needs atoms=: an ase.Atoms near the minimum, or the element symbols")
    return FunctionPotential(source, numbers, start), start


def _read_atoms(atoms: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Atomic numbers and, if it comes with them, a geometry."""
    from ase import Atoms
    from ase.formula import Formula

    if isinstance(atoms, Atoms):
        placed = len(np.unique(atoms.positions, axis=0)) == len(atoms.positions)
        return np.array(atoms.numbers), np.array(atoms.positions) if placed else None
    if isinstance(atoms, str):
        try:
            atoms = list(Formula("".join(atoms.replace(",", " ").split())))
        except ValueError as error:
            raise InputError(f"atoms={atoms!r} is not a chemical formula") from error
    numbers = np.array([atomic_number(str(label)) for label in atoms], int)
    if not numbers.all():
        raise InputError(f"atoms= holds {list(atoms)[numbers.argmin()]!r}, which is not an element")
    return numbers, None
