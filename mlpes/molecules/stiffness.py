"""How stiff a data set's molecule is, compared with a usual one. A wrong unit shows as a wrong stiffness.

The usual molecule has a spring between every two atoms, with the constant of Badger's rule,
k = 1.86 / (r - d)^3 mdyn/Angstrom, where d depends on the two atoms' rows of the periodic table. The labels
are regressed on the springs' energies. Terms linear in the distances are fitted too, so what is compared is
the curvature, which depends neither on the range of the data nor on whether they surround a minimum.
"""

import math
from typing import NamedTuple

import numpy as np

from mlpes.molecules.bonds import pair_distances, spread_sample
from mlpes.molecules.elements import COVALENT_RADII, NOBLE_GASES

_BADGER = 1.86 * 6.2415  # eV Angstrom
_ROW_OFFSETS = np.array([0.0, 0.335, 0.60, 0.72, 0.86, 0.92, 1.0])  # each atom's share of d, in Angstrom
_LEAST_GAP = 0.35  # of r, for r - d: the rule diverges for the short multiple bonds of metals
# Morse's exponent per Angstrom is near 2 in most covalent bonds. In soft ones, such as those of Li2 and
# NaCl, it is about this many cube roots of the force constant in eV per square Angstrom.
_MORSE_RANGE, _SOFT_MORSE_RANGE = 2.0, 0.7
# The tabulated radii of the smallest atoms are too small for the bonds of H2, H3+, HeH+ and F2.
_RADII = COVALENT_RADII.copy()
_RADII[[1, 2, 9, 10]] = 0.37, 0.46, 0.64, 0.67

BONDED, _PARTLY_BONDED = 1.2, 1.7  # of a single bond's length; hydrogen bonds lie beyond both
_GEOMETRIES, _DISTANCES = 400, 200_000  # at most, in a sample
_STRAIN_AN_ATOM = 1.5  # eV; beyond it springs describe no molecule
_BINDING = 2.0  # eV: more than torsions, hydrogen bonds or a singly charged ion's attraction add
_STIFFEST = 5.0  # times the usual springs
FEWEST_POINTS, _ENOUGH = 5, 12
_LEAST_AMPLITUDE = 0.01  # of the widest motion, for another to count as sampled
_STANDARD_ERRORS = 2.5
_CROSSTALK = 0.03  # the share of the other springs' energy that may pass for that of one kind
_GROSS, _WRONG = 30.0, 4.0  # labels this many usual deviations off are left out: before and after a fit


class StiffnessRatio(NamedTuple):
    """The data's stiffness over the usual one, if the labels are in eV: `value` ± `uncertainty`."""

    value: float = 0.0
    uncertainty: float = math.inf

    def between(self, factor: float = 1.0) -> tuple[float, float]:
        """The least and the most that it can be, if one unit of the labels is `factor` eV."""
        return (self.value - self.uncertainty) * factor, (abs(self.value) + self.uncertainty) * factor

    @property
    def measured(self) -> bool:
        """Whether the data fix it to within a factor of about two."""
        return self.uncertainty < self.value / 2


class Stiffness(NamedTuple):
    """The ratio for `bonds`, for `bends` (atoms bonded to the same one) and for all other `contacts`.

    Where motions cannot be told apart, `rise` still holds: how far the middle energy lies above the lowest
    ones, over the most that any molecule would allow.
    """

    bonds: StiffnessRatio = StiffnessRatio()
    bends: StiffnessRatio = StiffnessRatio()
    contacts: StiffnessRatio = StiffnessRatio()
    rise: float = 0.0


def single_bond_lengths(numbers: np.ndarray) -> np.ndarray:
    """In Angstrom, for each pair in the order of `pair_distances`."""
    first, second = np.triu_indices(len(numbers), 1)
    return _RADII[numbers[first]] + _RADII[numbers[second]]


def believable(labels: np.ndarray) -> np.ndarray:
    """A mask of the labels that are known and not far off all others, as the zero of a failed run is."""
    known = labels[np.isfinite(labels)]
    if not len(known):
        return np.zeros(len(labels), bool)
    ordered = np.sort(known)
    low, middle, high = ordered[[len(known) // 5, len(known) // 2, -1 - len(known) // 5]]
    return np.abs(labels - middle) <= (_GROSS * (high - low) or math.inf)


def stiffness_from_energies(numbers: np.ndarray, xyz: np.ndarray, energies: np.ndarray) -> Stiffness:
    """Judge geometries (n, atoms, 3) in Angstrom by their energies, of which some may be NaN or wrong."""
    rows = _sample(np.flatnonzero(believable(energies)), len(numbers))
    if len(rows) < FEWEST_POINTS:
        return Stiffness()
    rows = rows[np.argsort(energies[rows], kind="stable")]
    springs = _Springs(numbers, xyz[rows])
    near, strains = springs.nearest(), springs.strains
    motions = _principal_motions(springs.stretches[near] * np.sqrt(springs.constants), len(numbers))
    # Errors grow with the energy, and the weights keep the few high points from deciding alone.
    heights = strains[near].sum(axis=1)
    weights = 1 / (heights + heights.mean() + 1e-30)
    kinds = np.column_stack([strains[near][:, springs.kinds == kind].sum(axis=1) for kind in range(3)])
    labels = energies[rows][near] - energies[rows[0]]
    bonds, bends, contacts = _regress(labels, kinds, motions, weights)
    if np.ptp(kinds[:, :2], axis=0).max() < _CROSSTALK * np.ptp(kinds[:, 2]):
        # In a relaxed scan, bonds and bends merely follow the torsion, and would share its coefficient.
        bonds = bends = StiffnessRatio()
        (contacts,) = _regress(labels, kinds[:, 2:], motions, weights)
    rise = energies[rows[len(rows) // 2]] - energies[rows[len(rows) // 20 + 1]]
    strained = np.sort((strains * springs.binding).sum(axis=1))
    return Stiffness(bonds, bends, contacts, rise / (_BINDING + _STIFFEST * strained[len(rows) * 3 // 4]))


def stiffness_from_gradients(numbers: np.ndarray, xyz: np.ndarray, gradients: np.ndarray) -> Stiffness:
    """Judge by the force on each atom that has one bond, along it. A few geometries of any size suffice."""
    rows = _sample(np.flatnonzero(np.isfinite(gradients[:, 0, 0])), len(numbers))
    if len(rows) < FEWEST_POINTS:
        return Stiffness()
    rows = rows[np.argsort((gradients[rows] ** 2).sum(axis=(1, 2)), kind="stable")]
    springs = _Springs(numbers, xyz[rows])
    near = springs.nearest()
    xyz, gradients = xyz[rows[near]], gradients[rows[near]]
    atoms = np.column_stack(np.triu_indices(len(numbers), 1))
    valences = np.bincount(atoms[springs.kinds == 0].ravel(), minlength=len(numbers))
    found, usual = [], []
    for pair in np.flatnonzero((springs.kinds == 0) & (valences[atoms].min(axis=1) == 1)):
        end, other = sorted(atoms[pair], key=lambda atom: valences[atom])
        bond, stretch = xyz[:, end] - xyz[:, other], springs.stretches[near, pair]
        found.append((gradients[:, end] * bond).sum(axis=1) / np.linalg.norm(bond, axis=1))
        usual.append(springs.constants[pair] * stretch * (1 - springs.ranges[pair] * stretch))
    if not found:
        return Stiffness()
    labels, slopes = (np.concatenate([part - part.mean() for part in parts]) for parts in (found, usual))
    # A rigid bond feels the other motions, which the regression cannot tell from its own stiffness.
    if slopes.std() ** 2 < _CROSSTALK * springs.strains[near].mean(axis=0).max() * springs.constants.max():
        return Stiffness()
    (bonds,) = _regress(labels, slopes[:, None], np.empty((len(labels), 0)), np.ones(len(labels)))
    return Stiffness(
        StiffnessRatio(abs(bonds.value), bonds.uncertainty)
    )  # Forces in place of gradients are as stiff.


def _sample(rows: np.ndarray, atoms: int) -> np.ndarray:
    return spread_sample(rows, min(_GEOMETRIES, _ENOUGH + 2 * _DISTANCES // atoms**2))


class _Springs:
    """The usual molecule's springs, at rest in the first of some geometries that are sorted by energy.

    `kinds` (pairs,) are 0 for bonds, 1 for bends and 2 for contacts. `stretches` (n, pairs) are in
    Angstrom, and level off at long range: as Morse's variable for bonds, else as the inverse distance.
    """

    def __init__(self, numbers: np.ndarray, xyz: np.ndarray) -> None:
        self.atoms, distances = len(numbers), pair_distances(xyz)
        first, second = np.triu_indices(self.atoms, 1)
        lengths = single_bond_lengths(numbers)
        lowest = distances[: max(3, len(xyz) // 10, 3 * self.atoms - 6)]
        if self.atoms == 2:  # A coarse curve has most of its low points on the soft outer limb.
            lowest = lowest.min(axis=0, keepdims=True)
        # Isomers, or frames with like atoms exchanged, have no common middle.
        bonded = lowest < BONDED * lengths
        typical = (bonded != (bonded.mean(axis=0) > 0.5)).sum(axis=1).argmin()
        alike = np.sort(lowest[(bonded == bonded[typical]).all(axis=1)], axis=0)
        rest, bonded = alike[len(alike) // 2], bonded[typical]

        graph = np.zeros((self.atoms, self.atoms))
        graph[first, second] = graph[second, first] = bonded
        self.kinds = np.where(bonded, 0, np.where((graph @ graph)[first, second] > 0, 1, 2))
        offsets = _ROW_OFFSETS[np.searchsorted(NOBLE_GASES, numbers)]
        self.constants = _BADGER / np.maximum(rest - offsets[first] - offsets[second], _LEAST_GAP * rest) ** 3
        self.ranges = np.minimum(_MORSE_RANGE, _SOFT_MORSE_RANGE * np.cbrt(self.constants))
        morse = -np.expm1(-self.ranges * np.where(bonded, distances - rest, 0)) / self.ranges
        self.stretches = np.where(bonded, morse, rest * (1 - rest / distances))
        self.strains = self.constants * self.stretches**2 / 2
        # Parting a contact costs no more than a complex's binding, whatever its spring says.
        self.binding = (self.kinds < 2) | (rest < _PARTLY_BONDED * lengths) | (self.stretches < 0)

    def nearest(self) -> np.ndarray:
        """The geometries that springs can describe."""
        totals = self.strains.sum(axis=1)
        count = max(int((totals < _STRAIN_AN_ATOM * (self.atoms - 1)).sum()), _ENOUGH + 6 * (self.atoms - 2))
        return np.argsort(totals, kind="stable")[:count]


def _principal_motions(displacements: np.ndarray, atoms: int) -> np.ndarray:
    """(n, motions): the widest independent displacements, as many as leave enough points to judge by."""
    motions, amplitudes, _ = np.linalg.svd(displacements - displacements.mean(axis=0), full_matrices=False)
    sampled = int((amplitudes > _LEAST_AMPLITUDE * amplitudes[0]).sum())
    return motions[:, : min(sampled, max(3 * atoms - 6, 1), (len(motions) - 1) // 2)]


def _regress(
    labels: np.ndarray, springs: np.ndarray, linear: np.ndarray, weights: np.ndarray
) -> list[StiffnessRatio]:
    """The coefficient of each column of `springs`, in a weighted fit that also has the `linear` columns."""
    sizes = np.ptp(springs, axis=0)
    moved = np.flatnonzero(sizes > 1e-6 * sizes.max())
    design = np.column_stack([springs[:, moved] / sizes[moved], linear, np.ones(len(labels))])
    design, labels = design * (weights / weights.max())[:, None], labels * weights / weights.max()
    ratios, spare = [StiffnessRatio()] * len(sizes), len(labels) - design.shape[1]
    if not len(moved) or spare < 2:
        return ratios
    kept = np.ones(len(labels), bool)
    for last in (False, False, True):
        inverse = np.linalg.inv(design[kept].T @ design[kept] + 1e-13 * np.eye(design.shape[1]))
        coefficients = inverse @ (design[kept].T @ labels[kept])
        errors = np.abs(labels - design @ coefficients)
        ordered = np.sort(errors)
        if not last:
            kept = errors <= max(_WRONG * ordered[len(errors) // 2], ordered[-1 - spare // 5])
    variance = (errors[kept] ** 2).sum() / (kept.sum() - design.shape[1])
    # A smooth scan leaves errors that are small but not random, so part of the whole signal counts too.
    signal = np.std(labels[kept] - design[kept, len(moved) :] @ coefficients[len(moved) :])
    noise = math.hypot(_STANDARD_ERRORS * math.sqrt(variance), _CROSSTALK * signal * math.sqrt(kept.sum()))
    for place, column in enumerate(moved):
        uncertainty = noise * math.sqrt(abs(inverse[place, place]))
        ratios[column] = StiffnessRatio(coefficients[place] / sizes[column], uncertainty / sizes[column])
    return ratios
