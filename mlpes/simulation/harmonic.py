"""Harmonic frequencies from the analytic Hessian, and the thermochemistry of an ideal gas."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from ase import Atoms, units
from ase.thermochemistry import IdealGasThermo

from mlpes.errors import InputError
from mlpes.molecules.elements import isotope_masses
from mlpes.molecules.rigid import internal_basis, symmetry_number
from mlpes.molecules.units import conversion

if TYPE_CHECKING:
    from mlpes.surface.model import Surface

_WAVENUMBER = units._hbar * units.J * units.s / units.invcm  # of a curvature of 1 eV/(Angstrom^2 dalton)
_MILLIDYNE = units._e * 1e18  # 1 eV/Angstrom^2 in mdyn/Angstrom


@dataclass(frozen=True, eq=False)
class NormalModes:
    """`wavenumbers` ascend, in cm-1, imaginary ones as negative numbers.

    `displacements` (modes, atoms, 3) are Cartesian, of length 1. `reduced_masses` are in dalton and
    `force_constants` in mdyn/Angstrom.
    """

    numbers: np.ndarray
    xyz: np.ndarray
    masses: np.ndarray
    wavenumbers: np.ndarray
    displacements: np.ndarray
    reduced_masses: np.ndarray
    force_constants: np.ndarray

    @property
    def linear(self) -> bool:
        return len(self.wavenumbers) == self.xyz.size - 5


@dataclass(frozen=True)
class Thermochemistry:
    """What is added to the potential energy of one molecule, in eV; the `entropy` is in eV/K."""

    zero_point: float
    enthalpy: float
    gibbs: float
    entropy: float
    symmetry_number: int


def normal_modes(
    surface: "Surface", xyz: np.ndarray, masses: np.ndarray | None = None, linear: bool | None = None
) -> NormalModes:
    """The vibrations about a stationary geometry. Masses default to the most abundant isotopes."""
    surface.require_whole("frequencies")
    _require_smooth(surface)
    masses = isotope_masses(surface.numbers) if masses is None else np.asarray(masses, float)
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
    )


def _require_smooth(surface: "Surface") -> None:
    """A Hessian knows nothing of the curvature that sits in kinks."""
    for level in surface.levels:
        kernel = level.regression.layers[0].expansions[0].term.kernel
        if not kernel.twice_differentiable:
            raise InputError(
                f"this model's {kernel.name} kernel has cusps, so it has no frequencies; "
                "train with the Gaussian kernel or the automatic model"
            )
        if level.descriptor.sorting is not None:
            warnings.warn(
                "a sorted descriptor has kinks wherever like atoms are equivalent, so at a symmetric "
                "geometry its frequencies are unreliable; the invariant kernel has none",
                stacklevel=3,
            )


def thermochemistry(
    modes: NormalModes,
    temperature: float = 298.15,
    pressure: float = 101325.0,
    multiplicity: int = 1,
    symmetry: int | None = None,
) -> Thermochemistry:
    """A rigid rotor and harmonic oscillators (the real ones only), at kelvin and pascal.

    The rotational `symmetry` number is found from the geometry unless given.
    """
    symmetry = symmetry or symmetry_number(modes.numbers, modes.xyz, modes.masses)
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
