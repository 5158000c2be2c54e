"""From a surface with dipoles to its lines."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpes.geometry.function import as_dipole
from mlpes.molecules.isotopes import Masses
from mlpes.runtime.errors import InputError
from mlpes.spectra.intensities import EINSTEIN, line_intensities
from mlpes.spectra.lines import LineList
from mlpes.spectra.manifold import Manifold
from mlpes.spectra.solving import RotationRequest
from mlpes.spectra.store import RECORD, LineStore
from mlpes.spectra.transitions import Transitions
from mlpes.vibration.bands import Dipole
from mlpes.vibration.molecule import Molecule
from mlpes.vibration.solving import prepared, require_positive

MOST_LINES = 200_000_000  # They take 10 GB of temporary files.
_LEAST_WAVENUMBER = 1e-6  # cm-1; the last digit of the files


def line_list(
    potential: Any,
    max_energy: float | None,
    max_J: int,
    *,
    dipole: Any = None,
    atoms: Any = None,
    masses: Masses | None = None,
    tolerance: float | None = None,
    extrapolate: bool = False,
) -> LineList:
    """All electric dipole lines between the rotation-vibration levels of a molecule of two to five atoms.

    Parameters
    ----------
    potential, max_energy, max_J
        As for `rovibrational_levels`: `max_energy` bounds the levels, in cm-1.
    dipole : callable or Surface, optional
        A function from Angstrom to debye that takes (n, atoms, 3) or (atoms, 3). Default: the model's
        dipoles.
    atoms, masses, tolerance, extrapolate
        As for `vibrational_levels`.

    Returns
    -------
    LineList

    Raises
    ------
    InputError
        If there is no dipole, or the levels or lines would be too many.
    ReachError, FitError
        As for `rovibrational_levels`.

    Examples
    --------
    >>> lines = mlpes.line_list(mlpes.load("water.npz"), 4000, 5)
    >>> lines.wavenumbers, lines.einstein_a, lines.states.J[lines.upper]
    """
    require_positive(max_energy=max_energy, tolerance=tolerance)
    molecule = prepared(potential, atoms, masses, rotating=True)
    dipole = required_dipole(molecule, dipole)
    request = RotationRequest(molecule, max_energy, max_J, tolerance, extrapolate)
    store = LineSearch(request, dipole, request.max_energy, request.max_energy).store()
    return LineList(request.levels(), store)


def required_dipole(molecule: Molecule, dipole: Any) -> Dipole:
    if (found := as_dipole(molecule.well.potential, dipole)) is None:
        remedy = (
            "train the model with dipoles (dipoleKey= or dipoleFile=)"
            if molecule.well.potential.fitted
            else "give dipole="
        )
        raise InputError(f"lines need a dipole surface; {remedy}")
    return found


@dataclass(eq=False)
class LineSearch:
    """The lines up to `max_wavenumber` from levels up to `max_lower`, but for those below `min_intensity`.

    Of the `total` intensity at the `temperature`, these have `dropped`.
    """

    request: RotationRequest
    dipole: Dipole
    max_wavenumber: float
    max_lower: float
    temperature: float = 296.0
    min_intensity: float = 0.0
    total: float = 0.0
    dropped: float = 0.0

    def store(self) -> LineStore:
        request = self.request
        lower = request.rigid.counts(self.max_lower, request.max_J)
        # Each level reaches one species in three manifolds, and half of those levels lie below it.
        count = 1.5 * lower @ request.counts / len(request.symmetry.group)
        if count > MOST_LINES:
            raise InputError(
                f"there would be about {count:.1g} lines, and the limit is {MOST_LINES:,}; lower maxEnergy "
                "(max_energy), maxJ (max_J) or the temperature"
            )
        return LineStore(self._batches(), self.max_wavenumber)

    def _batches(self) -> Iterator[np.ndarray]:
        """Only two manifolds are held at a time. Each comes with the number of the levels before it."""
        request, before = self.request, None
        transitions = Transitions(
            request.symmetry, request.basis.dipole_matrices(self.dipole), self.max_lower
        )
        # The cut on the intensities cannot wait for the true partition function.
        partition = request.rigid.gas(self.temperature).populations.sum()
        for manifold in request.manifolds():
            this = manifold, 0 if before is None else before[1] + len(before[0])
            for upper, lower in [(this, this)] + ([] if before is None else [(this, before), (before, this)]):
                for found in transitions.between(upper[0], lower[0]):
                    lines = self._strong_lines(upper[0], lower[0], *found, partition)
                    lines["upper"] += upper[1]
                    lines["lower"] += lower[1]
                    yield lines
            before = this

    def _strong_lines(
        self,
        upper: Manifold,
        lower: Manifold,
        ups: np.ndarray,
        downs: np.ndarray,
        strengths: np.ndarray,
        partition: float,
    ) -> np.ndarray:
        lines, states, energies = (
            np.empty(len(ups), RECORD),
            2 * upper.rotor.J + 1,
            lower.columns["energies"][downs],
        )
        lines["upper"], lines["lower"] = ups, downs
        lines["wavenumbers"] = wavenumbers = upper.columns["energies"][ups] - energies
        lines["einstein_a"] = EINSTEIN * wavenumbers**3 * strengths / states
        weights = states * self.request.symmetry.spin_weights[upper.columns["species"][ups]]
        intensities = line_intensities(lines, weights, energies, self.temperature, partition)
        wanted = (wavenumbers > _LEAST_WAVENUMBER) & (wavenumbers <= self.max_wavenumber)
        self.total += float(intensities[wanted].sum())
        self.dropped += float(intensities[wanted & (intensities < self.min_intensity)].sum())
        return lines[wanted & (intensities >= self.min_intensity)]
