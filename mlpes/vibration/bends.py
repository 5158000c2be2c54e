"""Choosing bends that nearly separate the motion about a minimum."""

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import minimize_scalar

from mlpes.geometry.bases import KINETIC
from mlpes.geometry.curvilinear import NormalBends
from mlpes.runtime.errors import FitError
from mlpes.vibration.well import Well

_SOFTEST, _STIFFEST = 25.0, 8000.0  # cm-1; the range in which a bend's oscillator is sought
_TRIAL_STEP = 0.25  # in the logarithm of the wavenumber
# Partners of a degenerate bend agree to this share of their wavenumber, given a Hessian's rounding.
_DEGENERATE = 3e-4


def normal_bends(
    well: Well, coordinates: NormalBends, forces: np.ndarray, actions: list[np.ndarray]
) -> NormalBends:
    """The normal modes at fixed bond lengths, scaled for the oscillator functions that suit their cuts best.

    `forces` are the force constants among the bends. Each new bend is even or odd under the commuting
    `actions`.
    """
    bends = slice(len(coordinates.bonds), len(coordinates.origin))
    inertia = np.linalg.inv(coordinates.metric(coordinates.origin[None])[0, bends, bends])
    # With weights of 1, 2 and 4, each choice of signs has an eigenvalue of its own.
    labelling = sum((2.0**bit * action for bit, action in enumerate(actions)), np.zeros(forces.shape))
    stride = 2 if coordinates.linear else 1  # The y parts of a linear molecule copy the x parts.
    curvatures, modes = _modes_by_parity(*(part[::stride, ::stride] for part in (forces, inertia, labelling)))
    curvatures, coordinates = (
        np.repeat(curvatures, stride),
        coordinates.combined(np.kron(modes, np.eye(stride))),
    )
    harmonic, wavenumbers = np.sqrt(2 * KINETIC * np.abs(curvatures)), np.empty(len(curvatures))
    apart = np.abs(np.diff(harmonic)) > _DEGENERATE * harmonic[1:] + 0.1
    for members in np.split(np.arange(len(harmonic)), np.flatnonzero(apart) + 1):
        wavenumbers[members] = _best_wavenumber(well, coordinates, members)
    if wavenumbers.min() < _SOFTEST:
        raise FitError(
            f"a torsion or bend of this molecule is all but free (below {_SOFTEST:.0f} cm-1); "
            "such a large-amplitude motion cannot be treated"
        )
    return coordinates.scaled(wavenumbers)


def _modes_by_parity(
    forces: np.ndarray, inertia: np.ndarray, labelling: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's GF problem within each eigenspace of `labelling`, by ascending curvature."""
    labels, spaces = np.linalg.eigh(labelling)
    curvatures, modes = [], []
    for label in np.unique(labels.round()):
        space = spaces[:, labels.round() == label]
        values, vectors = eigh(space.T @ forces @ space, space.T @ inertia @ space)
        curvatures.append(values)
        modes.append(space @ vectors)
    order = np.argsort(np.concatenate(curvatures))
    return np.concatenate(curvatures)[order], np.hstack(modes)[:, order]


def _best_wavenumber(well: Well, coordinates: NormalBends, members: np.ndarray) -> float:
    """The oscillator whose two lowest functions have the least energy along these mass-weighted bends."""
    nodes, weights = np.polynomial.hermite.hermgauss(8)
    weights = weights * (1 + 2 * nodes**2) / np.sqrt(np.pi)
    steps = np.eye(len(coordinates.origin))[len(coordinates.bonds) + members, None] * nodes[:, None]

    def energy(logarithm: float) -> float:
        points = coordinates.origin + steps * np.sqrt(2 * KINETIC / np.exp(logarithm))
        values = well.energies(coordinates.geometries(points)).clip(0)
        return float(np.exp(logarithm) + values.mean(axis=0) @ weights)

    # Going down from a stiff oscillator finds the optimum of this well, not one that reaches into others.
    trials = np.arange(np.log(_STIFFEST), np.log(_SOFTEST / 2), -_TRIAL_STEP)
    for upper, middle, lower in zip(trials, trials[1:], trials[2:]):
        if energy(lower) > energy(middle):
            return float(np.exp(minimize_scalar(energy, bounds=(lower, upper), options={"xatol": 1e-3}).x))
    return 0.0
