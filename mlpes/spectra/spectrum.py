"""From a surface with dipoles to its spectrum at a temperature."""

import warnings
from typing import Any

import numpy as np

from mlpes.molecules.isotopes import Masses
from mlpes.runtime.errors import InputError
from mlpes.spectra.absorption import Spectrum
from mlpes.spectra.listing import LineSearch, required_dipole
from mlpes.spectra.solving import RotationRequest, harmonic_rotor
from mlpes.vibration.barriers import ReachError
from mlpes.vibration.solving import above_fundamentals, prepared, require_positive

# The shares of the intensity that are left out. More J cost little, but five atoms have many more bands
# higher up.
_LEFT_BY_ENERGY, _LEFT_BY_J = {2: 1e-5, 3: 5e-4, 4: 2e-3, 5: 5e-3}, 1e-3
_MUCH_MISSED = 0.05  # of the intensity, from which a warning is due
_BRANCH = 6.0  # sqrt(B kT), which is how far a band's lines reach from its origin


def spectrum(
    potential: Any,
    max_energy: float | None = None,
    *,
    temperature: float = 296.0,
    max_J: int | None = None,
    min_intensity: float = 1e-30,
    dipole: Any = None,
    atoms: Any = None,
    masses: Masses | None = None,
    tolerance: float | None = None,
    extrapolate: bool = False,
) -> Spectrum:
    """The absorption lines of a gas, from as many levels as its temperature needs.

    Parameters
    ----------
    potential : Surface or callable
        A model, or a function from Angstrom to cm-1.
    max_energy : float, optional
        The highest wavenumber of a line, in cm-1. The levels reach further, by the energy of the highest that
        absorbs. Default: enough for the branches of every fundamental.
    temperature : float, default 296
        In kelvin.
    max_J : int, optional
        Default: such that 0.1 % of the intensity is left out.
    min_intensity : float, default 1e-30
        In cm/molecule. Weaker lines are left out.
    dipole, atoms, masses, tolerance, extrapolate
        As for `line_list`.

    Returns
    -------
    Spectrum
        It says what share of the partition function and of the intensity it may have missed, and a warning
        does if that is over 5 %.

    Raises
    ------
    InputError, ReachError, FitError
        As for `line_list`. If the surface holds levels up to `max_energy` but not all the way beyond, fewer
        levels absorb instead.

    Examples
    --------
    >>> result = mlpes.spectrum(mlpes.load("water.npz"), 4200)
    >>> result.write_hitran("water.par")
    >>> wavenumbers, cross_section = result.cross_section()
    """
    require_positive(max_energy=max_energy, temperature=temperature, tolerance=tolerance)
    if not min_intensity >= 0:
        raise InputError(f"min_intensity must be at least 0, not {min_intensity}")
    molecule = prepared(potential, atoms, masses, rotating=True)
    dipole, rigid = required_dipole(molecule, dipole), harmonic_rotor(molecule)
    gas = rigid.gas(temperature)
    if max_energy is None:
        branch = _BRANCH * np.sqrt(rigid.constants[1] * gas.thermal)
        max_energy = above_fundamentals(molecule) + 50 * round(branch / 50)
    max_lower = 50 * float(np.ceil(gas.needed(_LEFT_BY_ENERGY[len(molecule.xyz)])[0] / 50 + 1e-9))
    max_J = gas.needed(_LEFT_BY_J)[1] if max_J is None else max_J
    while True:
        try:
            request = RotationRequest(molecule, max_energy, max_J, tolerance, extrapolate, max_lower)
            search = LineSearch(request, dipole, max_energy, max_lower, temperature, min_intensity)
            store = search.store()
            break
        except ReachError as error:
            if not max_energy < error.safe_energy < max_energy + max_lower:
                raise
            max_lower = error.safe_energy - max_energy
    missed = min(gas.missed_intensity(max_lower, max_J) + search.dropped / (search.total or 1), 1.0)
    if missed > _MUCH_MISSED:
        warnings.warn(
            f"up to {missed:.0%} of the intensity at {temperature:g} K may be missing: only levels up to "
            f"{max_lower:.0f} cm-1 and J = {max_J} absorb, with lines from {min_intensity:g} cm/molecule. "
            "Raise maxJ (max_J), train to higher energy, or lower maxEnergy (max_energy) or minIntensity",
            stacklevel=2,
        )
    return Spectrum(request.levels(), store, float(temperature), float(max_energy), max_lower, missed)
