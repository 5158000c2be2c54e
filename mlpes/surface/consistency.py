"""Whether gradients are the derivatives of the energies that come with them."""

import numpy as np

from mlpes.descriptors.classic import classic_descriptor
from mlpes.krr.kernels import Kernel
from mlpes.krr.layer import KernelRidge, fit_stably
from mlpes.krr.term import Term
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.units import gradient_conversion
from mlpes.runtime.errors import InputError
from mlpes.runtime.threads import serial_blas
from mlpes.surface.options import FitOptions
from mlpes.surface.theory_level import Examples

_ROWS, _FEWEST_POINTS, _MOST_POINTS = 700, 6, 80
_TOLERANCE = 1.45  # the smallest real mistake, bohr for Angstrom, is a factor of 1.89
_LEAST_CORRELATION, _STANDARD_ERRORS = 0.8, 4


def require_consistent_gradients(numbers: np.ndarray, examples: Examples, data: Dataset) -> None:
    """Integrate some of the gradients with a rough model, and compare the result with the energies.

    Only a clear proportion other than one is refused, since a poor match may be the rough model's fault.
    """
    rows = np.flatnonzero(examples.sloped)
    if not examples.has_energies or len(rows) < _FEWEST_POINTS:
        return
    # The rough model copes best with the low energies.
    count = min(_MOST_POINTS, max(2 * _FEWEST_POINTS, _ROWS // examples.freedom))
    rows = rows[np.argsort(examples.energies[rows])[: max(count, len(rows) // 2)]]
    some = examples[np.sort(np.random.default_rng(0).permutation(rows)[:count])]
    with serial_blas():
        points = some.points(classic_descriptor(numbers, FitOptions(descriptor="ID"), None))
        extent = float(np.sqrt(points.x.var(0).sum()))
        if not extent or not np.ptp(points.y):
            return
        term = Term.plain(Kernel("matern", 2 * extent, 3), points.x.shape[1])
        left = fit_stably(KernelRidge([term], None, 1e-9 / extent**2), points).remainder.y
    labels = points.y - points.y.mean()
    integrated = labels - left
    if not np.ptp(integrated) > 1e-9 * np.ptp(labels):
        return
    factor = float(labels @ integrated / (integrated @ integrated))
    correlation = abs(np.corrcoef(labels, integrated)[0, 1])
    doubt = (
        np.linalg.norm(labels - factor * integrated) / np.linalg.norm(integrated) / np.sqrt(len(labels) - 2)
    )
    plausible = 1 / _TOLERANCE < factor < _TOLERANCE or abs(factor - 1) < _STANDARD_ERRORS * doubt
    if correlation > _LEAST_CORRELATION and not plausible:
        raise InputError(
            f"the gradients contradict the energies, which change {factor:.3g} times as fast as they say; "
            f"{_likely_cause(factor, data)}"
        )


def _likely_cause(factor: float, data: Dataset) -> str:
    """The remedy is a keyword for gradients from a file, and a factor for arrays."""
    reading, causes = data.gradient_reading, []
    if factor < 0:
        causes.append(
            f"they have the opposite sign ({reading.sign_remedy if reading else 'are they forces?'})"
        )
    if not 1 / _TOLERANCE < abs(factor) < _TOLERANCE:
        taken = reading.unit if reading else f"{data.unit}/Angstrom"
        factors = {
            name: gradient_conversion(name, data.unit) / gradient_conversion(taken, data.unit)
            for energy in (data.unit, "hartree", "eV", "kcal/mol", "kJ/mol", "cm-1")
            for name in (f"{energy}/Angstrom", f"{energy}/bohr")
        }
        nearest = min(factors, key=lambda name: abs(np.log(factors[name] / abs(factor))))
        remedy = f"YgradUnit={nearest}" if reading else f"a factor of {factors[nearest]:.9g} for {nearest}"
        guess = f" ({remedy} would fit)" if 0.8 < factors[nearest] / abs(factor) < 1.25 else ""
        causes.append(f"their unit is not the {taken} that they were taken to have{guess}")
    return ", and ".join(causes)
