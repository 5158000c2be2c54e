"""Checking that the well holds the levels: no hole, no way over or through a barrier, no broken bond."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mlpes.geometry.bases import KINETIC
from mlpes.geometry.rigid import best_rotation
from mlpes.runtime.errors import FitError
from mlpes.vibration.molecule import Molecule

_STEPS, _STRIDE = 48, 6  # along a path, and how many of them are evaluated at once
_HOLE = -5.0  # cm-1 below the minimum
_TWIN = 60.0  # cm-1; a well as deep as this one is in resonance with it
_WEAKEST_BOND = 2000.0  # cm-1; a chemical bond seems weaker only in another unit
# The least tunnelling action, in hbar, that hides what lies behind a barrier. A twin well splits a level by
# about 300 exp(-action) cm-1 and any other well shifts it by 300 exp(-2 action); a hole has no bottom.
_OPAQUE = {"hole": 7.0, "twin": 8.0, "well": 4.0}
_FALLEN = 0.9  # of the highest energy so far; a shallower dip is a wiggle of the surface, and no well
_BENT = 0.75  # of the way to a straight angle; lower levels of water keep their accuracy when they rotate
_BOUND = 0.995  # of a dissociation energy; levels above it are too wide for any box
_LONGEST_BOND = 12.0  # Angstrom added to a bond, by which it has broken
_FAR_STRETCH, _FAR_SQUEEZE = 1.3, 0.5  # the ends of a ray: Angstrom added to a bond, or its share taken away
_RANDOM_RAYS = 6  # for each coordinate; they find what no pair of coordinates leads to
_OFF_AXIS = 0.4  # Angstrom; round a nearly straight angle, a turn never leaves the well
_CHIRAL = 0.1  # in any coordinate; a mirror image that is nearer is the same well
_SIMILAR = 0.2, 300.0  # Limits within this share of each other, plus so many cm-1, count as one.
_ENERGY_STEPS = 200  # in which the range is searched for the first level that leaks
_HOLES_AT_ONCE = 500  # A refusal usually comes from the first of these batches.


class ReachError(FitError):
    """The levels asked for reach where they cannot be computed. Those up to `safe_energy` (cm-1) do not."""

    def __init__(self, cause: str, safe_energy: float, remedy: str = ""):
        self.safe_energy = float(np.floor(safe_energy / 10) * 10)
        remedies = (
            [f"keep maxEnergy (max_energy) at or below {self.safe_energy:.0f}"]
            if self.safe_energy > 0
            else []
        )
        remedies += [remedy] if remedy else []
        super().__init__(f"{cause}; {', or '.join(remedies) or 'not even the lowest level can be computed'}")


class BeyondDataError(ReachError):
    """The levels reach where a model has no training data."""

    def __init__(self, cause: str, safe_energy: float):
        super().__init__(cause, safe_energy, "add training points at higher energy")


@dataclass(frozen=True, eq=False)
class Leak:
    """A way out of the well, which levels above `safe_energy` take."""

    safe_energy: float
    cause: str
    exit: np.ndarray  # the geometry at the top of the barrier


def check_well(molecule: Molecule, max_energy: float) -> None:
    """Follow many paths from the minimum, and raise if a level of this energy can escape along one."""
    origin, bonds = molecule.coordinates.origin, len(molecule.coordinates.bonds)
    leaks = [leak for bond in range(bonds) for leak in _along_bond(molecule, bond, max_energy)]
    if len(origin) > 1:
        leaks += _follow(molecule, _rays(molecule, _far_points(molecule)), max_energy, "bend")
    if len(origin) > 3:
        leaks += _follow(molecule, _torsions(molecule), max_energy, "torsion")
        mirrored = molecule.coordinates.locate(-molecule.xyz[None])
        if np.abs(mirrored - origin).max() > _CHIRAL:
            leaks += _follow(
                molecule, _rays(molecule, origin + 1.1 * (mirrored - origin)), max_energy, "inversion"
            )
    _raise_for(molecule, leaks, max_energy)


def require_bent(molecule: Molecule, max_energy: float) -> None:
    """Refuse rotating levels of a bent triatomic that come near the line, about which its G is infinite."""
    if len(molecule.xyz) == 3 and not molecule.coordinates.linear:
        barrier = molecule.cut(2, np.array([-1.0])).item()
        if max_energy > (safe := _BENT * (barrier - molecule.slowest[2] / 2)):
            cause = (
                f"the molecule becomes linear at {barrier:.0f} cm-1, and rotation cannot be treated near that"
            )
            raise ReachError(cause, safe)


def mend_holes(molecule: Molecule, points: np.ndarray, values: np.ndarray, max_energy: float) -> np.ndarray:
    """Raise if the levels reach a point that lies below the minimum; if they do not, wall it off."""
    (holes,) = np.nonzero(values < _HOLE)
    for at in range(0, len(holes), _HOLES_AT_ONCE):
        paths = _rays(molecule, points[holes[at : at + _HOLES_AT_ONCE]])
        _raise_for(molecule, _follow(molecule, paths, max_energy, "bend"), max_energy)
        values[holes[at : at + _HOLES_AT_ONCE]] = molecule.well.energies(paths).max(axis=1)
    return values


def _raise_for(molecule: Molecule, leaks: list[Leak], max_energy: float) -> None:
    """Name the cause that comes last among those that set about the lowest limit: it is the most specific."""
    limit = min((leak.safe_energy for leak in leaks), default=np.inf)
    if limit >= max_energy:
        return
    similar = min(limit + _SIMILAR[0] * abs(limit) + _SIMILAR[1], max_energy)
    leak = [leak for leak in leaks if leak.safe_energy < similar][-1]
    if molecule.well.potential.fitted and molecule.well.potential.outside(leak.exit[None])[0]:
        raise BeyondDataError(f"the levels reach beyond the training data, and there {leak.cause}", limit)
    raise ReachError(leak.cause, limit)


def _along_bond(molecule: Molecule, bond: int, max_energy: float) -> list[Leak]:
    origin, name = molecule.coordinates.origin, molecule.bond_name(bond)
    stretch = np.eye(len(origin))[bond] * _LONGEST_BOND * np.linspace(0, 1, 300)[:, None] ** 2
    paths = molecule.coordinates.geometries(origin + stretch)[None]
    values = molecule.well.energies(paths)
    top = values.max()
    if values[0, -1] < _FALLEN * top or values.min() < _HOLE:
        return _follow(molecule, paths, max_energy, f"stretch of {name}")
    cause = f"the levels reach the dissociation of the {name} bond, {top:.0f} cm-1 above the minimum"
    if not molecule.well.potential.fitted and top < _WEAKEST_BOND:
        cause += " (does the function return cm-1?)"
    return [Leak(_BOUND * top - _zero_points(values, _path_lengths(molecule, paths))[0], cause, paths[0, -1])]


def _far_points(molecule: Molecule) -> np.ndarray:
    """Ends of rays along each coordinate, each pair of them and at random, well beyond the levels' reach."""
    coordinates = molecule.coordinates
    count, bonds = len(coordinates.origin), len(coordinates.bonds)
    first, second = np.triu_indices(count, 1)
    unit = np.eye(count)
    mixed = np.random.default_rng(0).normal(size=(_RANDOM_RAYS * count, count))
    directions = np.vstack([unit, unit[first] + unit[second], unit[first] - unit[second], mixed])
    directions = np.vstack([directions, -directions])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    steps = np.where(directions[:, :bonds] > 0, _FAR_STRETCH, _FAR_SQUEEZE * coordinates.lengths)
    steps *= directions[:, :bonds]
    return np.hstack([coordinates.lengths + steps, coordinates.far_bends(directions[:, bonds:])])


def _rays(molecule: Molecule, ends: np.ndarray) -> np.ndarray:
    origin = molecule.coordinates.origin
    return molecule.coordinates.geometries(
        origin + np.linspace(0, 1, _STEPS)[:, None] * (ends - origin)[:, None]
    )


def _torsions(molecule: Molecule) -> np.ndarray:
    """Full turns, each way, of the groups at the end of every inner bond."""
    xyz, bonds, paths = molecule.xyz, molecule.coordinates.bonds, []
    for (_, child), axis in zip(bonds, molecule.coordinates.axes):
        moved = [child]
        for upper, lower in bonds:
            moved += [lower] if upper in moved else []
        radii = np.linalg.norm(np.cross(xyz - xyz[child], axis), axis=1)
        if min(radii[moved].max(), np.delete(radii, moved).max()) > _OFF_AXIS:
            for sense in (1, -1):
                turns = Rotation.from_rotvec(
                    np.linspace(0, 2 * np.pi * sense, 2 * _STEPS)[:, None] * axis
                ).as_matrix()
                paths.append(np.tile(xyz, (len(turns), 1, 1)))
                paths[-1][:, moved] = xyz[child] + (xyz[moved] - xyz[child]) @ turns
    return np.array(paths)


def _path_lengths(molecule: Molecule, paths: np.ndarray) -> np.ndarray:
    """The mass-weighted length of each step, without the rotation in it."""
    masses = molecule.coordinates.masses
    weighted = (paths - (masses @ paths)[:, :, None] / masses.sum()) * np.sqrt(masses)[:, None]
    before, after = weighted[:, :-1], weighted[:, 1:]
    return np.linalg.norm(after @ best_rotation(after, before) - before, axis=(2, 3))


def _zero_points(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Roughly the zero-point energy along each path: where the potential meets the energy of confinement."""
    confinement = KINETIC / (np.cumsum(lengths, axis=1) ** 2 + 1e-12)
    return np.maximum(confinement, np.maximum.accumulate(values[:, 1:], axis=1)).min(axis=1)


def _energies_within_reach(
    molecule: Molecule, paths: np.ndarray, lengths: np.ndarray, max_energy: float
) -> np.ndarray:
    """Energies along the paths. One that has risen into an opaque barrier is taken as level from there on."""
    values, followed = np.empty(paths.shape[:2]), np.ones(len(paths), bool)
    for start in range(0, paths.shape[1], _STRIDE):
        stop = start + _STRIDE
        values[~followed, start:stop] = values[~followed, start - 1, None]
        if not followed.any():
            continue
        values[followed, start:stop] = molecule.well.energies(paths[followed, start:stop])
        known, steps = values[:, :stop], lengths[:, : stop - 1]
        highest = _zero_points(known, steps)[:, None] + max_energy
        action = (np.sqrt((known[:, 1:] - highest).clip(0) / KINETIC) * steps).sum(axis=1)
        followed &= (action < max(_OPAQUE.values())) | _fallen(known).any(axis=1)
    return values


def _fallen(values: np.ndarray) -> np.ndarray:
    """Where each path lies clearly below a point before it, or below the minimum."""
    return (values < _FALLEN * np.maximum.accumulate(values, axis=1) + _HOLE) | (values < _HOLE)


def _follow(molecule: Molecule, paths: np.ndarray, max_energy: float, motion: str) -> list[Leak]:
    """The worst leak along those of the (paths, steps, atoms, 3) that come down again, if there is one.

    A level of energy E tunnels through a barrier with the action of Wentzel, Kramers and Brillouin, the
    integral of sqrt((V - E) / KINETIC) along the mass-weighted path.
    """
    if not len(paths):
        return []
    lengths, leaks = _path_lengths(molecule, paths), []
    values = _energies_within_reach(molecule, paths, lengths, max_energy)
    fallen = _fallen(values)
    fallen[:, -1] |= motion == "torsion"  # A full turn ends in a well, however low its barrier.
    zero_points = _zero_points(values, lengths)
    for at in np.flatnonzero(fallen.any(axis=1)):
        path, bottom = values[at], values[at, fallen[at]].min()
        kind = "hole" if bottom < _HOLE else "twin" if bottom < _TWIN else "well"
        energies = zero_points[at] + np.linspace(0, max_energy, _ENERGY_STEPS + 1)[:, None]
        behind = fallen[at] & (path < energies)
        ahead = np.cumsum(behind, axis=1) == 0
        action = (np.sqrt((path - energies).clip(0) / KINETIC) * ahead)[:, 1:] @ lengths[at]
        leaking = behind.any(axis=1) & (action < _OPAQUE[kind])
        if leaking.any():
            top = path[ahead[leaking.argmax()]].argmax()
            cause = _describe(kind, motion, path[top], bottom)
            leaks.append(Leak((leaking.argmax() - 1) * max_energy / _ENERGY_STEPS, cause, paths[at, top]))
    return [min(leaks, key=lambda leak: leak.safe_energy)] if leaks else []


def _describe(kind: str, motion: str, barrier: float, bottom: float) -> str:
    if motion.startswith("stretch") or (kind == "hole" and motion == "bend"):
        where = "" if motion == "bend" else f" along the {motion}"
        return (
            f"the surface has a hole or another minimum{where}: behind a barrier of {barrier:.0f} cm-1 it "
            f"falls to {bottom:.0f} cm-1, within reach of the levels"
        )
    name = "motion (an inversion, a torsion or a change of isomer)" if motion == "bend" else motion
    return (
        f"a large-amplitude {name} leads over a barrier of about {barrier:.0f} cm-1 into another well or a "
        "hole, and the method treats one well only"
    )
