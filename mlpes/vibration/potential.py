"""A model or a Python function, seen as one thing: wavenumbers for batches of geometries."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlpes.errors import InputError
from mlpes.molecules.elements import atomic_number
from mlpes.molecules.units import conversion

WALL = 1e7  # cm-1; stands in for an energy that is infinite or undefined
_BATCH = 50_000
_JITTER = 1e-7  # Angstrom; moves an energy by next to nothing, but changes how it is rounded


class Potential:
    """Energies in cm-1 above `floor`. `start` is a geometry near the minimum, if one is known."""

    def __init__(self, source: Any, atoms: Any = None):
        self.floor = 0.0
        self.start: np.ndarray | None
        self.model: Any = None
        self._scale, self._batched = 1.0, None
        if hasattr(source, "require_whole"):
            source.require_whole("vibrational levels")
            source.require_all_directions("vibrational levels")
            self.numbers, self.start = np.asarray(source.numbers), source.reference
            # The wall that guards a model beyond its data would push on the levels' tails. Where so little
            # of them lies, the model's own smooth continuation is the better guess.
            bare = self._bare = replace(
                source, levels=[replace(level, guard=None) for level in source.levels]
            )
            self._function, self._scale, self._batched = bare.energies, conversion(source.unit, "cm-1"), True
            self.model = source
            if atoms is not None:
                numbers, start = _read_atoms(atoms)
                if not np.array_equal(numbers, self.numbers):
                    raise InputError("atoms= must list the model's own atoms, in its order")
                self.start = self.start if start is None else start
        elif not callable(source):
            raise InputError(
                f"levels need a surface or a function of geometries, not {type(source).__name__}"
            )
        elif atoms is None:
            raise InputError("a function needs atoms=: an ase.Atoms near the minimum, or the element symbols")
        else:
            self._function = source
            self.numbers, self.start = _read_atoms(atoms)

    def energies(self, xyz: np.ndarray) -> np.ndarray:
        """Energies of geometries (..., atoms, 3)."""
        flat = np.ascontiguousarray(xyz.reshape(-1, *xyz.shape[-2:]))
        with np.errstate(all="ignore"):
            if self._batched is None:
                self._batched = self._takes_batches(flat[0])
            if self._batched:
                parts = [self._function(flat[at : at + _BATCH].copy()) for at in range(0, len(flat), _BATCH)]
            else:
                parts = [self._function(one.copy()) for one in flat]
            try:
                values = np.concatenate([np.ravel(part) for part in parts]).reshape(len(flat))
                values = values * self._scale - self.floor
            except (TypeError, ValueError) as error:
                raise InputError("the potential must return one number for each geometry") from error
        return np.nan_to_num(values, nan=WALL, posinf=WALL, neginf=-WALL).reshape(xyz.shape[:-2])

    def restore_wall(self) -> None:
        """Use the model with its guard from now on."""
        self._function = self.model.energies

    def uncertainties_of_averages(self, xyz: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """In cm-1, of `weights.T @ energies(xyz)` for a model. What a restored wall adds is doubt too."""
        walled = (self._function(xyz) - self._bare.energies(xyz)) @ weights
        return self._scale * np.hypot(self.model.uncertainties_of_sums(xyz, weights, averages=True), walled)

    def repeated(self, xyz: np.ndarray, count: int) -> np.ndarray:
        """(..., count) energies of each geometry that differ only in rounding, each the mean of two."""
        jitter = _JITTER * np.random.default_rng(0).normal(size=(count, 1, *xyz.shape[-2:]))
        pairs = jitter * np.array([1, -1])[:, None, None]
        return self.energies(xyz[..., None, None, :, :] + pairs).mean(axis=-1)

    def noise(self, xyz: np.ndarray) -> float:
        """The rounding error of one energy. A kernel model's huge coefficients can make it 1 cm-1."""
        return float(self.repeated(xyz, 40).std() * np.sqrt(2))

    def _takes_batches(self, xyz: np.ndarray) -> bool:
        """Whether the function maps (n, atoms, 3) to (n,), rather than (atoms, 3) to a number."""
        trial = xyz + 0.02 * np.random.default_rng(0).normal(size=(7, *xyz.shape))
        try:
            together = np.ravel(self._function(trial.copy()))
            apart = [np.ravel(self._function(one[None].copy()))[0] for one in trial]
        except Exception:  # If it fails on one geometry too, the caller sees that error.
            return False
        return len(together) == 7 and np.allclose(together, apart, rtol=1e-6, atol=0.1, equal_nan=True)

    def differentiable(self, near: np.ndarray) -> Any:
        """What the optimiser and the harmonic analysis need: the model, or differences of the function."""
        return self.model or _Differences(self, float(np.clip(np.sqrt(self.noise(near) / 2), 0.004, 0.04)))


class _Differences:
    """A function dressed as a surface, by differences of fourth order with this `step` in Angstrom."""

    unit, levels = "cm-1", ()

    def __init__(self, potential: Potential, step: float):
        self.numbers, self.energies, self._step = potential.numbers, potential.energies, step

    def require_whole(self, purpose: str) -> None:
        """A function is always a whole surface."""

    def energies_and_gradients(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.energies(xyz), self.gradients(xyz)

    def gradients(self, xyz: np.ndarray) -> np.ndarray:
        along = self._along(xyz, np.eye(xyz[0].size))
        return (along @ np.array([1, -8, 8, -1]) / (12 * self._step)).reshape(xyz.shape)

    def hessians(self, xyz: np.ndarray) -> np.ndarray:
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

    def _along(self, xyz: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """(geometries, directions, 4) energies at -2, -1, 1 and 2 steps."""
        shifts = directions[:, None] * np.array([-2, -1, 1, 2])[:, None] * self._step
        return self.energies(xyz[:, None, None] + shifts.reshape(len(directions), 4, -1, 3))


def _read_atoms(atoms: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Atomic numbers and, if it comes with them, a geometry."""
    if hasattr(atoms, "positions"):
        placed = len(np.unique(atoms.positions, axis=0)) == len(atoms.positions)
        return np.array(atoms.numbers), np.array(atoms.positions) if placed else None
    if isinstance(atoms, str):
        from ase.formula import Formula

        try:
            atoms = list(Formula("".join(atoms.replace(",", " ").split())))
        except ValueError as error:
            raise InputError(f"atoms={atoms!r} is not a chemical formula") from error
    numbers = np.array([atomic_number(str(label)) for label in atoms], int)
    if not numbers.all():
        raise InputError(f"atoms= holds {list(atoms)[numbers.argmin()]!r}, which is not an element")
    return numbers, None
