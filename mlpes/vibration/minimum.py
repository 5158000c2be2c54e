"""The minimum that the levels belong to."""

import numpy as np

from mlpes.molecules.bonds import pair_distances, radius_sums
from mlpes.molecules.elements import COVALENT_RADII
from mlpes.molecules.units import conversion
from mlpes.runtime.errors import FitError
from mlpes.simulation.optimising import follow_eigenvectors
from mlpes.vibration.well import Well

_STRAIGHT = 0.15  # Angstrom from the line, within which a molecule may be linear but for a small hump
_HUMP = 150.0  # cm-1; well below the zero point of any bend, so that the levels do not notice it
_AIM, _AT_REST = 5e-5, 2e-3  # eV/Angstrom: the force sought, and the most that a noisy surface may leave
_MOST_STEPS = 60  # Newton's method needs about ten, so more means that it is falling into a hole.
_NOISY, _REPEATS = 1e-4, 500  # cm-1 of rounding error, above which the floor is a mean of so many pairs
# In single-bond lengths: the least distance in a molecule, the longest contact that holds it together, and
# the distance within which two atoms of a guess count as bonded.
_CLOSEST, _LOOSEST, _BONDED = 0.45, 5.0, 1.35
_GUESSED_LENGTHS = 0.85, 1.1  # in single-bond lengths, from a triple bond to a long single one


def find_minimum(well: Well) -> np.ndarray:
    """Descend from the potential's own start, or else from the best of many guesses; set its floor there."""
    starts = _guesses(well) if well.start is None else [well.start]
    found = [follow_eigenvectors(well.potential, start, fmax=_AIM, steps=_MOST_STEPS) for start in starts]
    minima = [end for end in found if end.force < _AT_REST and _is_molecule(well.numbers, end.xyz)]
    if not minima:
        fall = (found[0].energies[0] - found[0].energies[-1]) * conversion(well.potential.unit, "cm-1")
        advice = "give atoms= as an ase.Atoms near the minimum" if well.start is None else "try another start"
        raise FitError(
            f"no minimum was found: the energy fell by {fall:.0f} cm-1 without coming to rest in a bound "
            f"molecule, so the surface has a hole or is not smooth; {advice}"
        )
    best = min(minima, key=lambda end: end.energies[-1])
    well.floor += well.repeated(best.xyz, _REPEATS if well.noise(best.xyz) > _NOISY else 1).mean()
    return best.xyz


def straightened(well: Well, xyz: np.ndarray) -> np.ndarray | None:
    """The minimum laid on the z axis, if it is linear or all but linear."""
    centred = xyz - xyz.mean(axis=0)
    along = centred @ np.linalg.svd(centred)[2].T
    if np.linalg.norm(along[:, 1:], axis=1).max() > _STRAIGHT:
        return None
    order = np.argsort(along[:, 0])
    line = np.zeros_like(xyz)
    line[order[1:], 2] = np.cumsum(np.linalg.norm(np.diff(xyz[order], axis=0), axis=1))
    return line if well.energies(line) < _HUMP else None


def _is_molecule(numbers: np.ndarray, xyz: np.ndarray) -> bool:
    stretch = pair_distances(xyz) / radius_sums(numbers)
    return bool(stretch.min() > _CLOSEST and np.sort(stretch)[len(xyz) - 2] < _LOOSEST)


def _guesses(well: Well, tries: int = 4000, kept: int = 8) -> np.ndarray:
    """The lowest of many random trees of bonds of about the usual length."""
    numbers, random = well.numbers, np.random.default_rng(0)
    orders = random.permuted(np.tile(np.arange(len(numbers)), (tries, 1)), axis=1)
    xyz, rows = np.zeros((tries, len(numbers), 3)), np.arange(tries)
    for placed in range(1, len(numbers)):
        atom, parent = orders[:, placed], orders[rows, random.integers(placed, size=tries)]
        length = (COVALENT_RADII[numbers[atom]] + COVALENT_RADII[numbers[parent]]) * random.uniform(
            *_GUESSED_LENGTHS, tries
        )
        bond = random.normal(size=(tries, 3))
        xyz[rows, atom] = xyz[rows, parent] + bond * (length / np.linalg.norm(bond, axis=1))[:, None]
    # A fitted potential may have holes wherever atoms crowd, so only roomy guesses count.
    xyz = xyz[((pair_distances(xyz) / radius_sums(numbers)) < _BONDED).sum(axis=1) == len(numbers) - 1]
    ranked = xyz[np.argsort(well.energies(xyz))]
    return ranked[np.geomspace(1, len(ranked) / 4, kept).astype(int) + np.arange(kept) - 1]
