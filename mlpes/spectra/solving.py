"""From a surface or any function of geometries to its rotation-vibration levels."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from mlpes.geometry.rigid import rotational_constants
from mlpes.molecules.isotopes import Masses, nuclear_spins
from mlpes.runtime.errors import InputError
from mlpes.runtime.progress import progress
from mlpes.runtime.threads import serial_blas
from mlpes.spectra.basis import VibrationalBasis
from mlpes.spectra.levels import RovibrationalLevels
from mlpes.spectra.manifold import Manifold, ManifoldSolver
from mlpes.spectra.symmetry import MolecularSymmetry
from mlpes.spectra.thermal import HarmonicRotor
from mlpes.vibration.barriers import require_bent
from mlpes.vibration.molecule import Molecule
from mlpes.vibration.solving import LevelRequest, above_fundamentals, prepared, require_positive

# What a few gigabytes and about an hour allow: levels in one symmetry block of one J, in all, and J itself.
MOST_IN_BLOCK, MOST_IN_ALL, HIGHEST_J = 2000, 500_000, 300
_TRIALS = 30  # lower energies, among which a refusal looks for one that would do
_FINEST = 1e-3  # cm-1; the couplings are held in single precision


def rovibrational_levels(
    potential: Any,
    max_energy: float | None,
    max_J: int,
    *,
    atoms: Any = None,
    masses: Masses | None = None,
    tolerance: float | None = None,
    extrapolate: bool = False,
) -> RovibrationalLevels:
    """The variational rotation-vibration levels of a semi-rigid molecule of two to five atoms.

    The kinetic energy is exact, and the electronic state is taken to be a totally symmetric singlet.
    docs/theory.md has the equations.

    Parameters
    ----------
    potential : Surface or callable
        A model, or a function from Angstrom to cm-1 that takes (n, atoms, 3) or (atoms, 3).
    max_energy : float or None
        The highest term value in cm-1, rotation included. None is enough for every fundamental.
    max_J : int
        The highest rotational quantum number.
    atoms, masses, tolerance, extrapolate
        As for `vibrational_levels`. The tolerance is at least 0.001 by default.

    Returns
    -------
    RovibrationalLevels
        A warning says so if some are not converged.

    Raises
    ------
    InputError
        If the levels would be too many.
    ReachError, FitError
        As for `vibrational_levels`, and if the surface lacks the symmetry of its minimum.

    Examples
    --------
    >>> states = mlpes.rovibrational_levels(mlpes.load("water.npz"), 4000, 5)
    >>> states.J, states.energies, states.symmetries, states.spin_weights
    """
    require_positive(max_energy=max_energy, tolerance=tolerance)
    molecule = prepared(potential, atoms, masses, rotating=True)
    calculation = RotationRequest(molecule, max_energy, max_J, tolerance, extrapolate)
    for _ in calculation.manifolds():
        pass
    return calculation.levels()


def harmonic_rotor(molecule: Molecule) -> HarmonicRotor:
    """The molecule at its simplest."""
    masses = molecule.coordinates.masses
    spin_states = (
        np.prod(2 * nuclear_spins(molecule.well.numbers, masses) + 1) / molecule.group.symmetry_number
    )
    wavenumbers = np.abs(molecule.harmonic.wavenumbers).clip(1.0)
    return HarmonicRotor(wavenumbers, rotational_constants(molecule.xyz, masses), float(spin_states))


class RotationRequest:
    """One calculation. What cannot be done is refused when it is made, and `manifolds` does the work.

    The levels reach `max_lower` beyond the energy that was asked for. `counts` is about how many each J has.
    """

    symmetry: MolecularSymmetry
    rigid: HarmonicRotor
    max_energy: float
    max_J: int
    counts: np.ndarray
    _request: LevelRequest
    _tolerance: float

    def __init__(
        self,
        molecule: Molecule,
        max_energy: float | None,
        max_J: int,
        tolerance: float | None,
        extrapolate: bool,
        max_lower: float = 0.0,
    ):
        if not isinstance(max_J, Integral) or max_J < 0:
            raise InputError(f"max_J must be a whole number of at least 0, not {max_J}")
        self.symmetry, self.rigid = MolecularSymmetry(molecule), harmonic_rotor(molecule)
        self.max_energy, self.max_J = (max_energy or above_fundamentals(molecule)) + max_lower, int(max_J)
        require_bent(molecule, self.max_energy)
        self.counts = self.rigid.counts(self.max_energy, self.max_J)
        self._refuse_too_many(max_lower)
        self._request = LevelRequest.of(molecule, self.max_energy, tolerance, extrapolate)
        self._tolerance = tolerance or max(self._request.tolerance, _FINEST)
        if molecule.well.potential.open_shell:
            warnings.warn(
                "the molecule has unpaired electrons, but its levels are those of a totally symmetric "
                "singlet: they lack fine structure, and their spin weights may be wrong. If it is an ion, "
                "state its charge",
                stacklevel=3,
            )
        self._columns: list[dict[str, np.ndarray]] = []

    @cached_property
    def basis(self) -> VibrationalBasis:
        with self._blas():
            return VibrationalBasis(self._request, self.symmetry)

    def _blas(self) -> AbstractContextManager[Any]:
        """The matrices of two and three atoms are too small to be worth waking BLAS's threads."""
        return serial_blas() if self._request.molecule.size <= 3 else nullcontext()

    def manifolds(self) -> Iterator[Manifold]:
        """The levels of each J in turn, for as long as there are any. Only their columns are kept."""
        solver = ManifoldSolver(self.basis, self.max_energy, self._tolerance)
        with (
            progress("Rotational levels, J by J", int(np.count_nonzero(self.counts))) as advance,
            self._blas(),
        ):
            for J in range(self.max_J + 1):
                if not len(manifold := solver.solve(J)):
                    return
                self._columns.append(manifold.columns | {"J": np.full(len(manifold), J)})
                yield manifold
                advance()

    def levels(self) -> RovibrationalLevels:
        """Those of all manifolds so far, with a warning if some are not converged."""
        columns = {name: np.concatenate([one[name] for one in self._columns]) for name in self._columns[0]}
        columns["energies"][0] = 0.0
        species, symmetry, bands = columns.pop("species"), self.symmetry, self.basis.levels
        names = symmetry.group.species
        levels = RovibrationalLevels(
            **columns,
            symmetries=np.array(names)[species].tolist(),
            spin_weights=symmetry.spin_weights[species],
            species_weights={
                names[kind]: int(symmetry.spin_weights[kind]) for kind in np.flatnonzero(symmetry.homes >= 0)
            },
            zero_point=bands.zero_point,
            tolerance=self._tolerance,
            surface_tolerance=bands.surface_tolerance,
            max_energy=self.max_energy,
            max_J=self.max_J,
            numbers=bands.numbers,
            masses=bands.masses,
            minimum=bands.minimum,
            point_group=bands.point_group,
            modes=bands.modes,
            rigid=self.rigid,
        )
        for shortfall in levels.shortfalls:
            warnings.warn(shortfall, stacklevel=3)
        if bands.extrapolated.any():
            first = bands.energies[bands.extrapolated][0]
            warnings.warn(f"the bands from {first:.0f} cm-1 up reach beyond the training data", stacklevel=3)
        return levels

    def _refuse_too_many(self, max_lower: float) -> None:
        if (excess := self._excess(self.counts)) is None:
            return
        trials = (
            np.floor(np.linspace(1, 0, _TRIALS, endpoint=False) * (self.max_energy - max_lower) / 10) * 10
        )
        safe = (
            one
            for one in trials[trials > 0]
            if not self._excess(self.rigid.counts(one + max_lower, self.max_J))
        )
        remedies = [f"keep maxEnergy (max_energy) at or below {one:.0f}" for one in islice(safe, 1)]
        remedies.append("lower maxJ (max_J)" + " or the temperature" * (max_lower > 0))
        raise InputError(
            f"up to {self.max_energy:.0f} cm-1 and J = {self.max_J}, {excess}; {', or '.join(remedies)}"
        )

    def _excess(self, counts: np.ndarray) -> str | None:
        """Which limit so many levels of each J would break, if any."""
        blocks = np.count_nonzero(self.symmetry.counts.any(axis=0))
        for count, text, limit in (
            (np.count_nonzero(counts) - 1, "J would reach {:,.0f}", HIGHEST_J),
            (counts.max() / blocks, "one symmetry block of one J has about {:,.0f} levels", MOST_IN_BLOCK),
            (counts.sum(), "there are about {:,.0f} levels", MOST_IN_ALL),
        ):
            if count > limit:
                return f"{text.format(count)}, and the limit is {limit:,}"
        return None
