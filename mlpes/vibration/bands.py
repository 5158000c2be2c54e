"""What a band shows beside its origin: its intensity and its rotational constants."""

from collections.abc import Callable

import numpy as np

from mlpes.geometry.bases import KINETIC
from mlpes.geometry.eckart import EckartFrame
from mlpes.vibration.molecule import Molecule
from mlpes.vibration.states import States
from mlpes.vibration.variational.matrices import OperatorMatrices

Dipole = Callable[[np.ndarray], np.ndarray]

KM_PER_MOL = 2.50664  # 8 pi^3 N_A / (3 h c), for a wavenumber in cm-1 and a transition moment in debye
# The floors on coefficients and the nodes that give intensities to 0.5 %, and the constants' shifts to 1 %.
_DIPOLE_FLOOR, DIPOLE_NODES = 1e-3, 6000
_INERTIA_FLOOR, _INERTIA_NODES = 4e-3, 1000
_ABC = [2, 0, 1]  # the frame's axes
_RESONANT = 5.0  # times the constant; between modes that are closer, Coriolis coupling shifts no constant


def band_intensities(states: States, energies: np.ndarray, dipole: Dipole) -> np.ndarray:
    """Of each level from the lowest, in km/mol: 2.507 E |<n| dipole |0>|^2, in Eckart's frame."""
    frame = EckartFrame.principal(states.coordinates)
    # Between a linear molecule's levels of J = 0, only the dipole along the axis counts.
    components = slice(2 * states.coordinates.linear, 3)
    matrices = OperatorMatrices(states.functions, states.resolution, _DIPOLE_FLOOR)
    moments = matrices.of_functions(
        lambda points: dipole(frame.geometries(points))[:, components], DIPOLE_NODES
    )
    return KM_PER_MOL * energies * (moments[:, 0] ** 2).sum(axis=0)


def level_constants(molecule: Molecule, states: States, quanta: np.ndarray) -> np.ndarray:
    """(levels, 3): A, B and C in cm-1, of levels with these `quanta`. A linear molecule has no A (NaN).

    Each is the level's exact mean of K G about that axis, plus the harmonic Coriolis shift of its quanta.
    """
    frame, linear = EckartFrame.principal(molecule.coordinates), molecule.coordinates.linear
    # A linear triatomic bends in the plane xz, and only the rotation within it is regular.
    axes = np.array([1] if linear else _ABC) - 3
    matrices = OperatorMatrices(states.functions, states.resolution, _INERTIA_FLOOR)
    means = matrices.of_functions(
        lambda points: KINETIC * frame.metric(points)[:, axes, axes], _INERTIA_NODES
    )
    counts = quanta + np.array([mode.degeneracy / 2 for mode in molecule.modes])
    constants = np.diagonal(means, axis1=1, axis2=2).T + counts @ _coriolis_shifts(molecule, frame, axes)
    return np.column_stack([np.full(len(quanta), np.nan), constants, constants]) if linear else constants


def _coriolis_shifts(molecule: Molecule, frame: EckartFrame, axes: np.ndarray) -> np.ndarray:
    """(modes, axes): 2 B^2 sum_l zeta_kl^2 (3 w_k^2 + w_l^2) / (w_k (w_k^2 - w_l^2)), for a quantum of k.

    The formula is Mills's (Molecular Spectroscopy: Modern Research, 1972).
    """
    harmonic = molecule.harmonic
    modes = harmonic.displacements @ frame.axes * np.sqrt(harmonic.masses)[:, None]
    modes /= np.linalg.norm(modes, axis=(1, 2), keepdims=True)
    zetas = np.cross(modes[:, None], modes).sum(axis=2)[:, :, axes]
    squares = harmonic.masses @ frame.reference**2
    constants = KINETIC / (squares.sum() - squares[axes])
    own, other = np.abs(harmonic.wavenumbers)[:, None, None], np.abs(harmonic.wavenumbers)[:, None]
    gaps = np.where(np.abs(own - other) > _RESONANT * constants, own**2 - other**2, np.inf)
    shifts = 2 * constants**2 * (zetas**2 * (3 * own**2 + other**2) / (own * gaps)).sum(axis=1)
    return np.array(
        [shifts[molecule.mode_places == place].mean(axis=0) for place in range(len(molecule.modes))]
    )
