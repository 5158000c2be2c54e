"""From line strengths to Einstein coefficients, and from those to intensities in a gas."""

import numpy as np

from mlpes.spectra.thermal import SECOND_RADIATION

EINSTEIN = (
    3.1361891e-7  # 64 pi^4 / (3 h): A = EINSTEIN nu^3 S / (2J' + 1) in 1/s, for nu in cm-1 and S in debye^2
)
LIGHT = 2.99792458e10  # cm/s


def line_intensities(
    lines: np.ndarray,
    upper_weights: np.ndarray,
    lower_energies: np.ndarray,
    temperature: float,
    partition: float,
) -> np.ndarray:
    """In cm/molecule: g' A exp(-c2 E'' / T) (1 - exp(-c2 nu / T)) / (8 pi c nu^2 Q), for records of lines.

    This is the form of Rothman et al. (JQSRT 60, 665 (1998)), without an abundance.
    """
    wavenumbers, coldness = lines["wavenumbers"], SECOND_RADIATION / temperature
    shares = np.exp(-coldness * lower_energies) * -np.expm1(-coldness * wavenumbers) / partition
    return upper_weights * lines["einstein_a"] * shares / (8 * np.pi * LIGHT * wavenumbers**2)
