"""The normal modes by which levels are named."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from mlpes.geometry.point_groups import PointGroup
from mlpes.simulation.harmonic import NormalModes
from mlpes.simulation.numbering import mode_numbers, mode_species


@dataclass(frozen=True)
class Mode:
    """A normal mode, or a degenerate set of them.

    Attributes
    ----------
    wavenumber : float
        Harmonic, in cm-1.
    degeneracy : int
    motion : str
        "stretch" or "bend", whichever it mostly is.
    symmetry : str
        Its species, such as "A1", "E" or "Pi_u".
    """

    wavenumber: float
    degeneracy: int
    motion: str
    symmetry: str


def name_modes(
    harmonic: NormalModes, group: PointGroup, displaced: np.ndarray
) -> tuple[tuple[Mode, ...], np.ndarray, np.ndarray]:
    """The modes in the customary order, and the place among them of each harmonic one and each displacement.

    `displaced` has a geometry for each coordinate, the stretches first.
    """
    species = mode_species(group, harmonic.displacements)
    places = mode_numbers(harmonic.numbers, group, species, harmonic.displacements) - 1
    weighted = (
        harmonic.displacements * harmonic.masses[:, None] / np.sqrt(harmonic.reduced_masses)[:, None, None]
    )
    overlaps = np.tensordot(displaced - harmonic.xyz, weighted, ((1, 2), (1, 2))) ** 2
    shares = overlaps @ (places[:, None] == places) / overlaps.sum(axis=1, keepdims=True)
    matched = places[linear_sum_assignment(shares, maximize=True)[1]]
    modes = []
    for place in range(places.max() + 1):
        (members,) = np.nonzero(places == place)
        motion = "bend" if place in matched[len(harmonic.xyz) - 1 :] else "stretch"
        wavenumber = float(harmonic.wavenumbers[members].mean())
        modes.append(Mode(wavenumber, len(members), motion, group.species[species[members[0]]]))
    return tuple(modes), places, matched


def harmonic_counts(wavenumbers: np.ndarray, step: float, bins: int) -> np.ndarray:
    """How many harmonic levels lie at 0, `step`, 2 `step` and so on (Beyer and Swinehart, 1973)."""
    counts = np.eye(1, bins)[0]
    for wavenumber in wavenumbers:
        stride = max(round(wavenumber / step), 1)
        counts = np.pad(counts, (0, -bins % stride)).reshape(-1, stride).cumsum(axis=0).ravel()[:bins]
    return counts


def label(quanta: np.ndarray) -> str:
    """Such as "v2+2v3", and "0" for no quanta."""
    return "+".join(f"{n if n > 1 else ''}v{mode}" for mode, n in enumerate(quanta, 1) if n) or "0"
