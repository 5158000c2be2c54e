"""Harmonic frequencies and intensities from analytic derivatives, and the thermochemistry of an ideal gas."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from ase import Atoms, units
from ase.thermochemistry import IdealGasThermo

from mlpes.geometry.point_groups import PointGroup, point_group
from mlpes.geometry.potential import Potential
from mlpes.geometry.rigid import internal_basis, rotational_constants
from mlpes.molecules.isotopes import Masses, atom_masses
from mlpes.molecules.units import conversion
from mlpes.runtime.errors import FitError
from mlpes.simulation.numbering import mode_numbers, mode_species

_WAVENUMBER = units._hbar * units.J * units.s / units.invcm  # of a curvature of 1 eV/(Angstrom^2 dalton)
_MILLIDYNE = units._e * 1e18  # 1 eV/Angstrom^2 in mdyn/Angstrom
# N_A / (12 epsilon_0 c^2) in km/mol, for a squared dipole derivative of 1 debye^2 / (Angstrom^2 dalton)
_INTENSITY = units._Nav * units._mu0 / 12 * (units.Debye * units._e) ** 2 / units._amu / 1000
_HARMLESS = 150.0  # cm-1; a soft mode may have an error like its own size, and be listed with it
_SHORT_FROM = 400.0  # cm-1; softer modes take this one's step, since theirs would leave the harmonic region
_SOFTEST = 50.0  # cm-1; along flatter modes the stationary point does not move without bound


@dataclass(frozen=True, eq=False)
class NormalModes:
    """`wavenumbers` ascend, in cm-1, imaginary ones as negative numbers.

    `displacements` (modes, atoms, 3) are Cartesian, of length 1. `reduced_masses` are in dalton and
    `force_constants` in mdyn/Angstrom. `surface_errors` are one standard deviation of each wavenumber.
    The infrared `intensities` are in km/mol, one for each component of a degenerate mode, or None if the
    surface has no dipoles.
    """

    numbers: np.ndarray
    xyz: np.ndarray
    masses: np.ndarray
    wavenumbers: np.ndarray
    displacements: np.ndarray
    reduced_masses: np.ndarray
    force_constants: np.ndarray
    surface_errors: np.ndarray
    intensities: np.ndarray | None = None

    @property
    def rotational_constants(self) -> np.ndarray:
        """A >= B >= C of the geometry in cm-1; A is infinite if it is linear."""
        return rotational_constants(self.xyz, self.masses)

    @property
    def linear(self) -> bool:
        return len(self.wavenumbers) == self.xyz.size - 5

    @cached_property
    def point_group(self) -> PointGroup:
        """That of the geometry with these masses."""
        return point_group(self.numbers, self.xyz, self.masses)

    @property
    def symmetries(self) -> list[str]:
        """The species of each mode, such as "A1", "E" or "Pi_u"."""
        return [self.point_group.species[kind] for kind in self._species]

    @property
    def mode_numbers(self) -> np.ndarray:
        """The customary number of each mode, from 1: by species, then by falling wavenumber."""
        return mode_numbers(self.numbers, self.point_group, self._species, self.displacements)

    @cached_property
    def _species(self) -> np.ndarray:
        return mode_species(self.point_group, self.displacements)


@dataclass(frozen=True)
class Thermochemistry:
    """What is added to the potential energy of one molecule, in eV; the `entropy` is in eV/K."""

    zero_point: float
    enthalpy: float
    gibbs: float
    entropy: float
    symmetry_number: int


def normal_modes(
    surface: Potential, xyz: np.ndarray, masses: Masses | None = None, linear: bool | None = None
) -> NormalModes:
    """The harmonic vibrations about a stationary geometry, with their species, errors and intensities.

    They are the eigenvectors of the mass-weighted Hessian, with translation and rotation projected out. If
    the surface has dipoles, the mode Q has the infrared intensity N_A |d mu / d Q|^2 / (12 epsilon_0 c^2), in
    the double-harmonic approximation. No mode moves the centre of mass, so an ion's intensities are those
    of its dipole about that point.

    Parameters
    ----------
    surface : Potential
        A model, for instance from `mlpes.fit`.
    xyz : ndarray of shape (atoms, 3)
        A minimum or a saddle point, in Angstrom.
    masses : sequence of float or str, optional
        In dalton or by the names of isotopes. Default: the most abundant isotopes.
    linear : bool, optional
        Whether the molecule has two rotations and not three. Default: as the geometry shows.

    Returns
    -------
    NormalModes

    Raises
    ------
    FitError
        If the training data does not determine a frequency: it never moved in some direction, or the error is
        half the frequency itself.
    """
    surface.require_whole("frequencies")
    surface.require_all_directions("frequencies")
    modes = harmonic_analysis(surface, xyz, masses, linear)
    errors = _surface_errors(surface, modes)
    unknown = np.isfinite(errors) & (errors > np.maximum(np.abs(modes.wavenumbers) / 2, _HARMLESS))
    if unknown.any():
        mode = int(np.where(unknown, errors, 0).argmax())
        raise FitError(
            f"the training data does not determine the frequencies here: mode {mode + 1} would be "
            f"{modes.wavenumbers[mode]:.0f} +- {errors[mode]:.0f} cm-1. Add geometries scattered about "
            "this one, and train again"
        )
    intensities = _intensities(surface, modes) if surface.has_dipoles else None
    return replace(modes, surface_errors=errors, intensities=intensities)


def _intensities(surface: Potential, modes: NormalModes) -> np.ndarray:
    along = np.tensordot(modes.displacements, surface.dipole_derivatives(modes.xyz[None])[0], 2)
    return _INTENSITY * (along**2).sum(axis=1) / modes.reduced_masses


def harmonic_analysis(
    surface: Potential, xyz: np.ndarray, masses: Masses | None = None, linear: bool | None = None
) -> NormalModes:
    """As `normal_modes`, but taking the surface at its word."""
    surface.require_smooth()
    masses = atom_masses(surface.numbers, masses)
    basis = internal_basis(xyz, masses, linear) / np.sqrt(np.repeat(masses, 3))[:, None]
    hessian = surface.hessians(xyz[None])[0] * conversion(surface.unit, "eV")
    curvatures, modes = np.linalg.eigh(basis.T @ hessian @ basis)
    displacements = (basis @ modes).T
    reduced = 1 / (displacements**2).sum(axis=1)
    return NormalModes(
        surface.numbers,
        xyz,
        masses,
        np.sign(curvatures) * np.sqrt(np.abs(curvatures)) * _WAVENUMBER,
        (displacements * np.sqrt(reduced)[:, None]).reshape(len(reduced), -1, 3),
        reduced,
        curvatures * reduced * _MILLIDYNE,
        np.zeros(len(reduced)),
    )


def _surface_errors(surface: Potential, modes: NormalModes) -> np.ndarray:
    """To first order, an error dV of the surface changes the curvature V_kk along the normal mode k by

        dV_kk - sum_j V_kkj dV_j / V_jj,

    where the sum comes from the shift of the stationary point. Differences make that a sum of energies.
    """
    to_ev, count = conversion(surface.unit, "eV"), len(modes.wavenumbers)
    directions = modes.displacements / np.sqrt(modes.reduced_masses)[:, None, None]
    # Half the zero-point amplitude: short enough for a derivative, long enough to rise above rounding.
    steps = 0.5 * _WAVENUMBER * np.sqrt(units.invcm / np.maximum(np.abs(modes.wavenumbers), _SHORT_FROM))
    xyz = np.concatenate([modes.xyz + sign * steps[:, None, None] * directions for sign in (1, -1)])
    flat = directions.reshape(count, -1)
    up, down = ((flat @ surface.hessians(xyz)) * flat).sum(axis=2).reshape(2, count, count) * to_ev
    curvatures = (
        np.copysign(np.maximum(np.abs(modes.wavenumbers), _SOFTEST) ** 2, modes.wavenumbers) / _WAVENUMBER**2
    )
    shifts, own = (up - down) / (4 * steps**2 * curvatures)[:, None], np.diag(steps**-2.0)
    weights = np.vstack([own - shifts, own + shifts, -2 * steps**-2.0])
    errors = surface.uncertainties_of_sums(np.concatenate([xyz, modes.xyz[None]]), weights) * to_ev
    return np.sqrt(modes.wavenumbers**2 + errors * _WAVENUMBER**2) - np.abs(modes.wavenumbers)


def thermochemistry(
    modes: NormalModes,
    temperature: float = 298.15,
    pressure: float = 101325.0,
    multiplicity: int = 1,
    symmetry: int | None = None,
) -> Thermochemistry:
    """The thermochemistry of an ideal gas of rigid rotors and harmonic oscillators.

    Parameters
    ----------
    modes : NormalModes
        Imaginary modes are left out.
    temperature, pressure : float
        In kelvin and pascal.
    multiplicity : int
        Of the electronic spin.
    symmetry : int, optional
        The rotational symmetry number. Default: that of the point group.

    Returns
    -------
    Thermochemistry
    """
    symmetry = symmetry or modes.point_group.symmetry_number
    gas = IdealGasThermo(
        modes.wavenumbers[modes.wavenumbers > 0] * units.invcm,
        "linear" if modes.linear else "nonlinear",
        atoms=Atoms(modes.numbers, modes.xyz, masses=modes.masses),
        symmetrynumber=symmetry,
        spin=(multiplicity - 1) / 2,
        vib_selection="all",
    )
    with np.errstate(over="ignore"):  # A mode that is frozen out contributes 1 / infinity.
        enthalpy = float(gas.get_enthalpy(temperature, verbose=False))
        entropy = float(gas.get_entropy(temperature, pressure, verbose=False))
    return Thermochemistry(
        float(gas.get_ZPE_correction()), enthalpy, enthalpy - temperature * entropy, entropy, symmetry
    )
