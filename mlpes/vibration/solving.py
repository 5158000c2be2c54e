"""From a surface or any function of geometries to its vibrational levels."""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from ase import Atoms

from mlpes.geometry.function import as_dipole, as_potential
from mlpes.molecules.elements import formula
from mlpes.molecules.isotopes import Masses, atom_masses
from mlpes.runtime.errors import InputError
from mlpes.vibration.bands import band_intensities, level_constants
from mlpes.vibration.barriers import BeyondDataError, ReachError, check_well, mend_holes
from mlpes.vibration.levels import Levels
from mlpes.vibration.modes import harmonic_counts
from mlpes.vibration.molecule import Molecule, prepare
from mlpes.vibration.quadrature import Quadrature, require_within_data
from mlpes.vibration.states import States
from mlpes.vibration.variational.assignment import assign
from mlpes.vibration.variational.convergence import Converged, converge
from mlpes.vibration.variational.ladder import Rung
from mlpes.vibration.variational.roughness import Probe
from mlpes.vibration.variational.spares import Spares
from mlpes.vibration.variational.species import join_partners, level_species, partner_means
from mlpes.vibration.variational.wavefunctions import COARSE, Wavefunctions
from mlpes.vibration.well import Well

TOLERANCES = {2: 1e-4, 3: 0.01, 4: 0.05, 5: 0.3}  # cm-1, by the number of atoms
# By default a surface need not be better than this (cm-1), which few ab initio methods could reward.
SURFACE_TOLERANCE = 0.1
MOST_LEVELS = 1200  # whose vectors and gains fit into a few gigabytes
_MODEL_ROUNDING = 1e-3  # cm-1; no basis settles further on a model, whose energies are rounded by as much
_ABOVE_HARMONIC = 1.03  # A fundamental may lie a little above its harmonic wavenumber.


def vibrational_levels(
    potential: Any,
    max_energy: float | None = None,
    *,
    atoms: Any = None,
    masses: Masses | None = None,
    tolerance: float | None = None,
    steps: int | None = None,
    extrapolate: bool = False,
    dipole: Any = None,
) -> Levels:
    """The variational J = 0 levels of a semi-rigid molecule of two to five atoms.

    The kinetic energy is exact. The minimum, the symmetry, the coordinates and the basis are found from the
    potential alone, and the basis grows until the levels stand still; docs/theory.md has the equations.

    Parameters
    ----------
    potential : Surface or callable
        A model, or a function from Angstrom to cm-1 that takes (n, atoms, 3) or (atoms, 3).
    max_energy : float, optional
        The highest term value in cm-1. Default: enough for every fundamental.
    atoms : ase.Atoms, str or sequence of str, optional
        A geometry near the minimum, or just the elements. A function needs this.
    masses : sequence of float or str, optional
        In dalton or by the names of isotopes, such as "13C,O,D,D". Default: the most abundant isotopes.
    tolerance : float, optional
        The largest basis error and surface error of a converged level, in cm-1. Default: 0.0001, 0.01, 0.05
        and 0.3 for two to five atoms; for a model at least 0.001, and 0.1 for its surface errors.
    steps : int, optional
        Go through exactly so many bases, which lets the errors of two surfaces cancel.
    extrapolate : bool
        List and mark levels that reach beyond a model's training data, instead of refusing them.
    dipole : callable or Surface, optional
        A function from Angstrom to debye, for the bands' intensities. Default: the model's dipoles, if any.

    Returns
    -------
    Levels
        A warning says so if some are not converged.

    Raises
    ------
    ReachError
        If the levels reach a hole, another well, dissociation or the end of the training data, or are too
        many. Its `safe_energy` is a `max_energy` at which they do not.
    FitError
        If there is no minimum, or the levels do not settle.

    Examples
    --------
    >>> levels = mlpes.vibrational_levels(mlpes.load("water.npz"), 4000, masses="O,D,D")
    >>> levels.energies, levels.symmetries, levels.assignments
    """
    require_positive(tolerance=tolerance, max_energy=max_energy)
    if steps is not None and not (isinstance(steps, Integral) and steps > 0):
        raise InputError(f"steps must be a whole number of at least 1, not {steps}")
    molecule = prepared(potential, atoms, masses)
    dipole = as_dipole(molecule.well.potential, dipole)
    request = LevelRequest.of(molecule, max_energy, tolerance, extrapolate)
    levels = request.levels(request.converged(steps))
    for shortfall in levels.shortfalls:
        warnings.warn(shortfall, stacklevel=2)
    partners = levels.energies, levels.symmetries
    constants = partner_means(level_constants(molecule, levels.states, levels.quanta), *partners)
    if dipole is None:
        return replace(levels, rotational_constants=constants)
    intensities = partner_means(band_intensities(levels.states, levels.energies, dipole), *partners)
    return replace(levels, rotational_constants=constants, intensities=intensities)


def require_positive(**values: float | None) -> None:
    """Refuse any of the named arguments that is given, but is no positive number."""
    for name, value in values.items():
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"{name} must be a positive number, not {value}")


def prepared(potential: Any, atoms: Any, masses: Masses | None, rotating: bool = False) -> Molecule:
    """The molecule that the arguments of `vibrational_levels` describe."""
    well = Well(*as_potential(potential, atoms))
    return prepare(well, _checked_masses(well.numbers, masses, atoms), rotating)


def above_fundamentals(molecule: Molecule) -> float:
    """A round term value that no fundamental exceeds."""
    return float(np.ceil(_ABOVE_HARMONIC * max(mode.wavenumber for mode in molecule.modes) / 50) * 50)


@dataclass(frozen=True, eq=False)
class LevelRequest:
    """What was asked for, and how a solution becomes the answer."""

    molecule: Molecule
    max_energy: float
    tolerance: float
    surface_tolerance: float
    extrapolate: bool

    @classmethod
    def of(
        cls, molecule: Molecule, max_energy: float | None, tolerance: float | None, extrapolate: bool
    ) -> LevelRequest:
        """With the defaults. Levels that are too many, or that the well cannot hold, are refused."""
        max_energy, usual = max_energy or above_fundamentals(molecule), TOLERANCES[len(molecule.xyz)]
        _refuse_too_many(molecule, max_energy)
        try:
            check_well(molecule, max_energy)
        except BeyondDataError:
            if not extrapolate:
                raise
            molecule.well.restore_wall()
        of_basis = tolerance or max(usual, _MODEL_ROUNDING * molecule.well.potential.fitted)
        return cls(molecule, max_energy, of_basis, tolerance or max(usual, SURFACE_TOLERANCE), extrapolate)

    def converged(self, steps: int | None = None, spares: Spares | None = None) -> Converged:
        """Climb the ladder of bases."""
        return converge(self.molecule, self.max_energy, self.tolerance, steps, self._check, spares)

    def _check(self, rung: Rung) -> None:
        """Refuse from the first rung what the last would be refused for."""
        levels, energies = rung.solution.below(self.max_energy), rung.solution.energies
        self._look_around(rung.solution.wavefunctions(levels), energies[levels] - energies[0], rung.probe)

    def levels(self, found: Converged) -> Levels:
        """The levels with their species, partners, quanta and the doubts about the surface."""
        molecule, solution, group = self.molecule, found.solution, self.molecule.group
        functions = solution.wavefunctions(found.levels)
        probe = Probe(functions, molecule.energies)
        species = level_species(functions, group, probe.sample)
        dimensions = group.dimensions[species] if molecule.symmetric else np.ones(len(species), int)
        energies, splittings = join_partners(
            solution.energies[found.levels], species, dimensions, found.errors
        )
        order = np.argsort(energies, kind="stable")
        functions, terms = solution.wavefunctions(found.levels[order]), energies[order] - energies[0]
        outside = self._look_around(functions, terms, probe)
        quanta, weights = assign(molecule, functions, terms[-1])
        return Levels(
            zero_point=float(energies[0]),
            energies=terms,
            symmetries=[group.species[kind] for kind in species[order]],
            errors=np.maximum(found.errors, splittings / 2)[order],
            surface_errors=Quadrature.of(functions, molecule.xyz).surface_errors(molecule.well),
            degeneracies=dimensions[order],
            splittings=splittings[order],
            quanta=quanta,
            weights=weights,
            outside=outside,
            tolerance=self.tolerance,
            surface_tolerance=self.surface_tolerance,
            max_energy=self.max_energy,
            steps=found.steps,
            numbers=molecule.well.numbers,
            minimum=molecule.xyz,
            point_group=group.name,
            modes=molecule.modes,
            states=States(functions, solution.resolution),
        )

    def _look_around(self, functions: Wavefunctions, terms: np.ndarray, probe: Probe) -> np.ndarray:
        """Look at the surface where the levels live: for holes, and for the share of each beyond the data."""
        mend_holes(self.molecule, probe.sample.points, probe.energies.copy(), self.max_energy)
        xyz = functions.coordinates.geometries(probe.sample.points)
        outside = self.molecule.well.potential.outside(xyz) @ functions.amplitudes(probe.sample, COARSE) ** 2
        if not self.extrapolate:
            require_within_data(outside, terms)
        return outside


def _checked_masses(numbers: np.ndarray, masses: Masses | None, atoms: Any) -> np.ndarray:
    if len(numbers) not in TOLERANCES:
        size = "too large" if len(numbers) > 5 else "too small"
        raise InputError(
            f"{formula(numbers)} is {size}: levels are for molecules of 2 to 5 atoms, not {len(numbers)}"
        )
    # Only masses that were set count: ASE's own are averages over isotopes.
    if masses is None and isinstance(atoms, Atoms):
        masses = atoms.arrays.get("masses")
    return atom_masses(numbers, masses)


def _refuse_too_many(molecule: Molecule, max_energy: float) -> None:
    step, quanta = max_energy / 2000, []
    for mode in molecule.modes:
        paired = molecule.axial and mode.degeneracy == 2
        quanta += [2 * mode.wavenumber] if paired else [mode.wavenumber] * mode.degeneracy
    counts = harmonic_counts(np.maximum(np.abs(quanta), 100), step, 2001)
    if counts.sum() > MOST_LEVELS:
        cause = (
            f"about {counts.sum():.0f} levels lie below {max_energy:g} cm-1, and the limit is {MOST_LEVELS}"
        )
        raise ReachError(cause, step * (np.searchsorted(np.cumsum(counts), 0.9 * MOST_LEVELS) - 1))
