"""Molecular dynamics with ASE's integrators. Times are in fs, velocities in Angstrom/fs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from ase import Atoms, units

from mlpes.geometry.rigid import internal_basis
from mlpes.molecules.isotopes import Masses, atom_masses, listed_masses
from mlpes.molecules.units import conversion
from mlpes.runtime.errors import FitError, InputError
from mlpes.runtime.progress import progress

if TYPE_CHECKING:
    from mlpes.surface.model import Surface

_STEPS_AT_ONCE = 500
_BLOWN_UP = 5.0  # eV of drift per atom


@dataclass(frozen=True)
class Andersen:
    """Andersen's thermostat, which now and then redraws a velocity component from Maxwell's distribution.

    Parameters
    ----------
    temperature : float, default 300
        In K.
    rate : float, default 0.2
        Draws of each component per fs, so that a step of dt draws it with the chance 1 - exp(-rate dt).

    References
    ----------
    Andersen, J. Chem. Phys. 72, 2384 (1980).
    """

    temperature: float = 300.0
    rate: float = 0.2


@dataclass(frozen=True)
class NoseHoover:
    """A Nose-Hoover chain, which holds the vibrations' temperature by a friction that evolves with them.

    Parameters
    ----------
    temperature : float, default 300
        In K.
    frequency : float, default 0.0625
        The inverse of the thermostats' time constant, per fs.
    length : int, default 3
        The number of thermostats in the chain.
    substeps : int, default 3
        The steps in which the chain is integrated within one of the atoms'.

    References
    ----------
    Martyna, Klein and Tuckerman, J. Chem. Phys. 97, 2635 (1992).
    """

    temperature: float = 300.0
    frequency: float = 0.0625
    length: int = 3
    substeps: int = 3


@dataclass(frozen=True, eq=False)
class TrajectorySegment:
    """Consecutive frames of a trajectory.

    Attributes
    ----------
    times : array of shape (n,)
        In fs.
    xyz, velocities, gradients : array of shape (n, atoms, 3)
        In Angstrom, Angstrom/fs, and the surface's unit per Angstrom.
    potential, kinetic : array of shape (n,)
        Energies in the surface's unit.
    temperatures : array of shape (n,)
        2 E_kinetic / (f k_B) in K, with f = 3 atoms under Andersen's thermostat and else `vibration_count`.
    """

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


def random_velocities(xyz: np.ndarray, masses: Masses, temperature: float, seed: int = 0) -> np.ndarray:
    """Velocities from Maxwell's distribution, without translation or rotation, at exactly one temperature.

    They are scaled to the kinetic energy f k_B T / 2, where f is 3 atoms - 6, or 1 for a diatomic.

    Parameters
    ----------
    xyz : array of shape (atoms, 3)
        The geometry in Angstrom.
    masses : array of shape (atoms,), or sequence of str, or str
        Masses in dalton or names of isotopes, as in "13C,O,D,D".
    temperature : float
        In K.
    seed : int, default 0
        The seed of the draw.

    Returns
    -------
    array of shape (atoms, 3)
        In Angstrom/fs.

    Raises
    ------
    InputError
        If a mass is not positive or an isotope is unknown.
    """
    masses = listed_masses(masses)
    drawn = np.random.default_rng(seed).normal(size=xyz.shape) / np.sqrt(masses)[:, None]
    velocities = without_drift(xyz, drawn, masses)
    wanted = vibration_count(len(xyz)) * units.kB * temperature
    return velocities * np.sqrt(wanted / (masses @ velocities**2).sum()) * units.fs


def run_dynamics(
    surface: Surface,
    xyz: np.ndarray,
    velocities: np.ndarray,
    time_step: float,
    steps: int,
    thermostat: Andersen | NoseHoover | None = None,
    masses: Masses | None = None,
    stride: int = 1,
    seed: int = 0,
) -> Iterator[TrajectorySegment]:
    """Integrate Newton's equations on a surface, by velocity Verlet or with a thermostat.

    The steps are taken as the result is iterated over, so a long run needs no more memory than a short one.

    Parameters
    ----------
    surface : Surface
        A whole surface, not a bare correction.
    xyz : array of shape (atoms, 3)
        The start in Angstrom, in the surface's order of atoms.
    velocities : array of shape (atoms, 3)
        In Angstrom/fs. A Nose-Hoover chain first takes translation and rotation out of them.
    time_step : float
        In fs.
    steps : int
        The number of steps after the start.
    thermostat : Andersen or NoseHoover, optional
        Without one, the energy is conserved.
    masses : sequence of float or str, or str, optional
        Masses in dalton or names of isotopes, as in "13C,O,D,D". The default is the most abundant isotopes.
    stride : int, default 1
        Keep the start and every `stride`th step.
    seed : int, default 0
        The seed of Andersen's thermostat.

    Yields
    ------
    TrajectorySegment
        The frames that are kept of up to 500 steps.

    Raises
    ------
    InputError
        If the masses do not suit the atoms, or the Nose-Hoover chain is too fast for the time step.
    FitError
        If the energy runs away, from too long a step or a hole in the surface.
    """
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
