"""Molecular dynamics with ASE's integrators. Times are in fs, velocities in Angstrom/fs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from ase import Atoms, units

from mlpes.geometry.rigid import internal_basis
from mlpes.molecules.isotopes import Masses, atom_masses
from mlpes.molecules.units import conversion
from mlpes.runtime.errors import FitError, InputError
from mlpes.runtime.progress import progress

if TYPE_CHECKING:
    from mlpes.surface.model import Surface

_STEPS_AT_ONCE = 500
_BLOWN_UP = 5.0  # eV of drift per atom


@dataclass(frozen=True)
class Andersen:
    """Each velocity component is drawn afresh `rate` times a femtosecond."""

    temperature: float = 300.0
    rate: float = 0.2


@dataclass(frozen=True)
class NoseHoover:
    """A chain of `length` thermostats of `frequency` per fs, integrated in `substeps`."""

    temperature: float = 300.0
    frequency: float = 0.0625
    length: int = 3
    substeps: int = 3


@dataclass(frozen=True, eq=False)
class TrajectorySegment:
    """Consecutive frames of a trajectory. Energies and gradients are in the surface's unit."""

    times: np.ndarray
    xyz: np.ndarray
    velocities: np.ndarray
    gradients: np.ndarray
    potential: np.ndarray
    kinetic: np.ndarray
    temperatures: np.ndarray


class _FreeMolecule(Atoms):
    """Atoms whose thermostat is told that translation and rotation take no share of the heat."""

    def get_number_of_degrees_of_freedom(self) -> int:
        return vibration_count(len(self))


def vibration_count(atoms: int) -> int:
    """The degrees of freedom of a molecule with neither linear nor angular momentum."""
    return max(3 * atoms - 6, 1)


def without_drift(xyz: np.ndarray, velocities: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The velocities less their overall translation and rotation."""
    basis, roots = internal_basis(xyz, masses), np.sqrt(masses)[:, None]
    return (basis @ (basis.T @ (velocities * roots).ravel())).reshape(-1, 3) / roots


def random_velocities(xyz: np.ndarray, masses: np.ndarray, temperature: float, seed: int = 0) -> np.ndarray:
    """Velocities of exactly this temperature, without translation or rotation."""
    drawn = np.random.default_rng(seed).normal(size=xyz.shape) / np.sqrt(masses)[:, None]
    velocities = without_drift(xyz, drawn, masses)
    wanted = vibration_count(len(xyz)) * units.kB * temperature
    return velocities * np.sqrt(wanted / (masses @ velocities**2).sum()) * units.fs


def run_dynamics(
    surface: "Surface",
    xyz: np.ndarray,
    velocities: np.ndarray,
    time_step: float,
    steps: int,
    thermostat: Andersen | NoseHoover | None = None,
    masses: Masses | None = None,
    stride: int = 1,
    seed: int = 0,
) -> Iterator[TrajectorySegment]:
    """Yield every `stride`th step from t = 0, in segments, so that a long run needs no more memory."""
    from mlpes.surface.calculator import Calculator

    surface.require_whole("dynamics")
    masses = atom_masses(surface.numbers, masses)
    atoms = _FreeMolecule(surface.numbers, xyz, masses=masses, calculator=Calculator(surface))
    if isinstance(thermostat, NoseHoover):
        velocities = without_drift(xyz, velocities, masses)
    atoms.set_velocities(velocities / units.fs)
    integrator = _integrator(atoms, time_step, thermostat, seed)
    freedom = xyz.size if isinstance(thermostat, Andersen) else vibration_count(len(xyz))
    start, frames = atoms.get_total_energy(), []
    allowed = len(xyz) * (_BLOWN_UP + (30 * units.kB * thermostat.temperature if thermostat else 0))
    with progress("Dynamics", steps // _STEPS_AT_ONCE + 1) as advance:
        for step in range(steps + 1):
            try:
                if step:
                    integrator.step()
            except InputError as error:  # The calculator refuses a geometry without a finite energy.
                raise _blown_up(step * time_step) from error
            if step % stride == 0:
                state = atoms.get_positions(), atoms.get_velocities(), atoms.get_forces()
                frames.append((step * time_step, *state, atoms.get_potential_energy()))
            if step % _STEPS_AT_ONCE == _STEPS_AT_ONCE - 1 or step == steps:
                if frames:
                    yield _segment(frames, masses, freedom, conversion("eV", surface.unit))
                if not abs(atoms.get_total_energy() - start) < allowed:
                    raise _blown_up(step * time_step)
                frames = []
                advance()


def _blown_up(time: float) -> FitError:
    return FitError(
        f"the dynamics blew up before {time:g} fs: the time step is too long, "
        "or the molecule has fallen into a hole of the surface"
    )


def _integrator(atoms: Atoms, time_step: float, thermostat: Andersen | NoseHoover | None, seed: int) -> Any:
    from ase.md import andersen, nose_hoover_chain, verlet

    step = time_step * units.fs
    if thermostat is None:
        return verlet.VelocityVerlet(atoms, step)
    if isinstance(thermostat, Andersen):
        chance, rng = -np.expm1(-thermostat.rate * time_step), np.random.default_rng([seed, 1])
        return andersen.Andersen(atoms, step, thermostat.temperature, chance, fixcm=False, rng=rng)
    if thermostat.frequency * time_step > thermostat.substeps / 3:
        raise InputError("the Nose-Hoover thermostat is too fast for this time step; lower NHCfreq or dt")
    return nose_hoover_chain.NoseHooverChainNVT(
        atoms,
        step,
        thermostat.temperature,
        units.fs / thermostat.frequency,
        thermostat.length,
        thermostat.substeps,
    )


def _segment(frames: list[tuple], masses: np.ndarray, freedom: int, to_unit: float) -> TrajectorySegment:
    times, xyz, velocities, forces, potential = map(np.array, zip(*frames))
    kinetic = 0.5 * np.einsum("a,nax->n", masses, velocities**2)
    temperatures = 2 * kinetic / (freedom * units.kB)
    return TrajectorySegment(
        times,
        xyz,
        velocities * units.fs,
        -forces * to_unit,
        potential * to_unit,
        kinetic * to_unit,
        temperatures,
    )
