"""Checks that geometries can be what a file says: in Angstrom, and with atoms apart."""

import numpy as np

from mlpes.molecules.bonds import pair_distances, spread_sample
from mlpes.molecules.elements import COVALENT_RADII, NOBLE_GASES
from mlpes.molecules.stiffness import (
    BONDED,
    FEWEST_POINTS,
    believable,
    single_bond_lengths,
    stiffness_from_energies,
)
from mlpes.molecules.units import BOHR
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

LENGTH_REMEDY = "XYZunit=bohr or XYZunit=Angstrom"
_COINCIDENT = 0.01  # Angstrom
_SAMPLE = 500
# The shortest bond of a geometry, in single bonds. In bohr it is 1.46 for N2 and 2.1 for F2.
_SHORTEST_IN_BOHR, _USUAL_IN_BOHR = 1.15, (1.38, 2.3)
_LONGEST_HYDROGEN_BOND = 1.55  # that of H2+ is 1.43
_SOFTEST_BOND = 0.3  # of the usual stiffness; weakly bound atoms, read as bonds in bohr, stay below it
# Van der Waals radii in Angstrom: half the length of a noble gas's dimer, else the covalent one and a margin.
_CONTACT_RADII, _CONTACT_MARGIN = dict(zip(NOBLE_GASES, (1.48, 1.55, 1.88, 2.0, 2.18, 2.25))), 0.8
_LONGEST_CONTACT = 1.45  # times the sum of these, at a minimum


def coincident_atoms(xyz: np.ndarray) -> tuple[int, int, int] | None:
    """The first frame with two atoms in one place, and those atoms."""
    atoms = xyz.shape[1]
    step = max(1, 20_000 // atoms)
    for start in range(0, len(xyz), step):
        chunk = np.ascontiguousarray(xyz[start : start + step].transpose(1, 2, 0))
        found = []
        for atom in range(1, atoms):
            offsets = chunk[:atom] - chunk[atom]
            close = np.einsum("axn,axn->na", offsets, offsets) < _COINCIDENT**2
            if close.any():
                frame, other = np.argwhere(close)[0].tolist()
                found.append((start + frame, other, atom))
        if found:
            return min(found)
    return None


def require_angstrom(
    numbers: np.ndarray,
    xyz: np.ndarray,
    path: FilePath | None,
    energies: np.ndarray | None = None,
    remedy: str = LENGTH_REMEDY,
) -> None:
    """Refuse geometries that have no bond of a usual length, but would have if they were in bohr.

    With `energies` in eV, the bonds at the minimum decide, and a weak complex is told by its softness.
    """
    if energies is None:
        stretch = _stretch_throughout(numbers, _sample(xyz))
    else:
        rows = _sample(np.flatnonzero(believable(energies)), len(numbers))
        rows = rows[np.argsort(energies[rows], kind="stable")]
        if len(rows) < FEWEST_POINTS or len(numbers) < 2:
            stretch = _stretch_throughout(numbers, _sample(xyz))
        else:
            stretch = _stretch_at_minimum(numbers, xyz[rows], energies[rows])
    if stretch:
        raise InputError(
            f"the coordinates look like bohr: even the shortest bonds are {stretch:.1f} times their usual "
            f"length; say which they are with {remedy}",
            path,
        )


def has_usual_bond(numbers: np.ndarray, xyz: np.ndarray) -> bool:
    """Whether two atoms are as close as in a covalent bond, in one geometry or in any of several."""
    longest = _LONGEST_HYDROGEN_BOND if (numbers == 1).all() else BONDED
    return bool((_tightest(numbers, xyz) < longest).any())


def _sample(points: np.ndarray, atoms: int | None = None) -> np.ndarray:
    return spread_sample(points, min(_SAMPLE, 10 + 1_000_000 // (atoms or points.shape[1]) ** 2))


def _tightest(numbers: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    return (pair_distances(xyz) / single_bond_lengths(numbers)).min(axis=-1, initial=np.inf)


def _stretch_throughout(numbers: np.ndarray, xyz: np.ndarray) -> float:
    """The usual length of the shortest bond, in single bonds, if it suggests bohr; else 0."""
    bonding = ~np.isin(numbers, NOBLE_GASES)
    if bonding.sum() < 3 and (bonding.sum() < 2 or np.count_nonzero(numbers[bonding] == 1) == 2):
        return 0.0  # Nothing to judge by: the length of H2 in bohr is a common one in Angstrom too.
    tightest = np.sort(_tightest(numbers[bonding], xyz[:, bonding]))
    usual, (low, high) = tightest[len(tightest) // 2], _USUAL_IN_BOHR
    if (numbers == 1).all():
        low = _LONGEST_HYDROGEN_BOND
    in_bohr = tightest[0] > _SHORTEST_IN_BOHR and low < usual < high
    return float(usual) if in_bohr and (bonding.sum() > 2 or tightest[0] < 2.0) else 0.0


def _stretch_at_minimum(numbers: np.ndarray, xyz: np.ndarray, energies: np.ndarray) -> float:
    """As `_stretch_throughout`, for geometries that are sorted by their `energies`."""
    lowest = xyz[:3]  # Three, since a label may be wrong and a curve coarse.
    if has_usual_bond(numbers, lowest):
        return 0.0
    tightest, noble = _tightest(numbers, xyz), np.isin(numbers, NOBLE_GASES)
    stretch = throughout = _stretch_throughout(numbers, xyz)
    if tightest.min() < tightest[0] < tightest.max() and tightest[0] > _USUAL_IN_BOHR[0]:  # a long minimum
        stretch = float(tightest[0])
        radii = [_CONTACT_RADII.get(z, COVALENT_RADII[z] + _CONTACT_MARGIN) for z in numbers]
        contacts = np.add.outer(radii, radii)[np.triu_indices(len(radii), 1)]
        # A noble gas and a metal attract each other so little that they may lie at any distance.
        if noble.all() == noble.any() and (pair_distances(lowest) / contacts).min() > _LONGEST_CONTACT:
            return stretch
    if not stretch or not has_usual_bond(numbers, BOHR * lowest):
        return 0.0
    in_bohr = stiffness_from_energies(numbers, BOHR * xyz, energies)
    # The long bonds of H2+ and H3 count as contacts.
    bonds = (
        in_bohr.contacts if (numbers == 1).all() and np.isinf(in_bohr.bonds.uncertainty) else in_bohr.bonds
    )
    # Where the geometries alone do not suggest bohr, the energies must show it and not merely allow it.
    stiffness = bonds.between()[1] if throughout else bonds.value - bonds.uncertainty / 2
    return 0.0 if noble.all() or stiffness < _SOFTEST_BOND else stretch
