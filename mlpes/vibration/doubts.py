"""What a fitted surface leaves uncertain about its levels."""

import numpy as np

from mlpes.vibration.barriers import BeyondDataError, mend_holes
from mlpes.vibration.levels import MOST_OUTSIDE
from mlpes.vibration.molecule import Molecule
from mlpes.vibration.variational.roughness import Probe
from mlpes.vibration.variational.wavefunctions import COARSE, Sample, Wavefunctions

_ERROR_POINTS = 1200  # in the quadrature of a surface error, to which n points add 1 / sqrt(n) of a point's


def surface_errors(molecule: Molecule, functions: Wavefunctions, sample: Sample) -> np.ndarray:
    """To first order, an error dV of the surface moves the term value n by <n|dV|n> - <0|dV|0>.

    It moves the zero point by <0|dV|0> - dV(minimum).
    """
    if not molecule.well.potential.fitted:
        return np.zeros(len(functions))
    sample = sample[:_ERROR_POINTS]
    weights = np.vstack([functions.amplitudes(sample, COARSE) ** 2, np.zeros(len(functions))])
    weights[:, 1:] -= weights[:, :1]
    weights[-1, 0] = -1.0
    xyz = np.concatenate([functions.coordinates.geometries(sample.points), molecule.xyz[None]])
    return molecule.well.uncertainties_of_averages(xyz, weights)


def share_outside(
    molecule: Molecule,
    functions: Wavefunctions,
    terms: np.ndarray,
    probe: Probe,
    max_energy: float,
    extrapolate: bool,
) -> np.ndarray:
    """Look at the surface where the levels live: for holes, and for the end of the training data."""
    xyz = functions.coordinates.geometries(probe.sample.points)
    mend_holes(molecule, probe.sample.points, probe.energies.copy(), max_energy)
    shares = molecule.well.potential.outside(xyz) @ functions.amplitudes(probe.sample, COARSE) ** 2
    if shares.max() > MOST_OUTSIDE and not extrapolate:
        first = terms[(shares > MOST_OUTSIDE).argmax()]
        cause = (
            f"levels from {first:.0f} cm-1 up reach beyond the training data, "
            f"with up to {shares.max():.0%} of their probability"
        )
        raise BeyondDataError(cause, 0.97 * first - 1)
    return shares
