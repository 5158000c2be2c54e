"""A molecule prepared for its levels: its minimum, symmetry, coordinates and normal modes."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mlpes.geometry.bases import CEILING
from mlpes.geometry.curvilinear import Coordinates, NormalBends, bond_coordinates
from mlpes.geometry.point_groups import PointGroup, point_group
from mlpes.molecules.elements import atom_names
from mlpes.molecules.units import conversion
from mlpes.runtime.errors import FitError
from mlpes.simulation.harmonic import NormalModes, harmonic_analysis
from mlpes.vibration.bends import normal_bends
from mlpes.vibration.minimum import find_minimum, straightened
from mlpes.vibration.modes import Mode, name_modes
from mlpes.vibration.parities import Parities, commuting_involutions
from mlpes.vibration.well import Well

_FLAT = 0.1  # cm-1; a surface whose stiffest mode is softer has no well
_QUIET = 1e-3  # cm-1; rounding errors below this are left alone
_SYMMETRIC = 5e-3  # Angstrom; a fit that does not know of a symmetry finds it about this well
_MUCH = 0.15  # the share of a normal stretch from which it counts as moving a bond


@dataclass(frozen=True, eq=False)
class Molecule:
    """The well at the geometry `xyz`.

    `group` is that geometry's. The potential has all of its symmetry if it is `symmetric`, and in any case
    that of the `parities`, which come from the operations `generators`. If it is `axial`, only states without
    angular momentum about its line count. Each `harmonic` vibration has one of the `mode_places` among the
    `modes`. `slowest` is, for each coordinate, the lowest wavenumber of a mode that moves it much.
    `normal_slopes` are the derivatives of the true normal coordinates, which mix stretches and bends, in the
    coordinates. Each of those adds its row of `normal_quanta` to the quanta of the `modes`.
    """

    well: Well
    xyz: np.ndarray
    coordinates: Coordinates
    group: PointGroup
    symmetric: bool
    parities: Parities
    generators: list[tuple[np.ndarray, np.ndarray]]
    axial: bool
    harmonic: NormalModes
    modes: tuple[Mode, ...]
    mode_places: np.ndarray
    slowest: np.ndarray
    normal_slopes: np.ndarray
    normal_quanta: np.ndarray

    @property
    def size(self) -> int:
        """The atoms by which the basis is planned. A triatomic with both parts of its bend counts as four."""
        return len(self.xyz) + (len(self.coordinates.origin) == 4)

    @cached_property
    def noise(self) -> float:
        return self.well.noise(self.xyz)

    def energies(self, points: np.ndarray, budget: int = 0) -> np.ndarray:
        """Energies at (n, coordinates). Up to `budget` evaluations go into averaging their rounding away."""
        xyz = self.coordinates.geometries(points)
        repeats = int(min(budget / max(len(points), 1), (self.noise / _QUIET) ** 2) / 2)
        return self.well.repeated(xyz, repeats).mean(axis=-1) if repeats else self.well.energies(xyz)

    def cut(self, coordinate: int, grid: np.ndarray, budget: int = 0) -> np.ndarray:
        """Energies along one coordinate, with the others at the minimum."""
        points = np.tile(self.coordinates.origin, (len(grid), 1))
        points[:, coordinate] = grid
        return self.energies(points, budget).clip(max=CEILING)

    def bond_name(self, bond: int) -> str:
        names = atom_names(self.well.numbers)
        return "-".join(names[atom] for atom in sorted(self.coordinates.bonds[bond]))


def prepare(well: Well, masses: np.ndarray, rotating: bool = False) -> Molecule:
    """Find the minimum, and choose coordinates that nearly separate the motion about it.

    A linear molecule that is to be `rotating` keeps its states with angular momentum about the axis.
    """
    xyz = find_minimum(well)
    line = straightened(well, xyz)
    xyz = _exact_group(well, xyz if line is None else line, masses).xyz
    coordinates = bond_coordinates(well.numbers, xyz, masses, line is not None, rotating)
    xyz = coordinates.geometries(coordinates.origin)
    harmonic = harmonic_analysis(well.potential, xyz, masses, coordinates.linear)
    if not harmonic.wavenumbers.max() > _FLAT:
        raise FitError("the potential is flat or undefined about the starting geometry, so it has no levels")
    hessian = well.potential.hessians(xyz[None])[0] * conversion(well.potential.unit, "cm-1")
    group, exact = point_group(well.numbers, xyz, masses, _SYMMETRIC), _exact_group(well, xyz, masses)
    generators, bonds = commuting_involutions(exact, coordinates), len(coordinates.bonds)
    if isinstance(coordinates, NormalBends) and len(coordinates.turns):
        moves = _moves(coordinates)[bonds:]
        actions = [action[bonds:, bonds:] for action in _actions(coordinates, generators)]
        coordinates = normal_bends(well, coordinates, moves @ hessian @ moves.T, actions)
    parities = Parities.of(_actions(coordinates, generators), len(coordinates.origin))

    mixing, steps = _normal_stretches(coordinates, hessian)
    modes, places, matched = name_modes(harmonic, group, coordinates.geometries(coordinates.origin + steps))
    slowest = np.abs([modes[place].wavenumber for place in matched])
    slowest[:bonds] = np.where(mixing**2 > _MUCH, slowest[:bonds], np.inf).min(axis=1)
    weighted = (harmonic.displacements * masses[:, None]).reshape(len(places), -1)
    ladders = coordinates.ladders(weighted @ _moves(coordinates).T, np.eye(len(modes), dtype=int)[places])
    symmetry = group, len(exact) == len(group), parities, generators, coordinates.linear and not rotating
    return Molecule(well, xyz, coordinates, *symmetry, harmonic, modes, places, slowest, *ladders)


def _exact_group(well: Well, xyz: np.ndarray, masses: np.ndarray) -> PointGroup:
    """The operations that leave the potential unchanged too."""
    return point_group(well.numbers, xyz, masses, _SYMMETRIC, allowed=partial(well.is_invariant, xyz))


def _actions(coordinates: Coordinates, operations: list[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
    return [action for operation in operations if (action := coordinates.action(*operation)) is not None]


def _moves(coordinates: Coordinates) -> np.ndarray:
    """(coordinates, 3 atoms): how the atoms move with each coordinate."""
    step, unit = 1e-5, np.eye(len(coordinates.origin))
    up, down = (coordinates.geometries(coordinates.origin + sign * step * unit) for sign in (1, -1))
    return (up - down).reshape(len(unit), -1) / (2 * step)


def _normal_stretches(coordinates: Coordinates, hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The orthogonal mixing of the bonds' quanta, and a small step along each such mix and each bend."""
    bonds = len(coordinates.bonds)
    moves = _moves(coordinates)[:bonds]
    forces = moves @ hessian @ moves.T
    metric = coordinates.inverse_masses * (coordinates.axes @ coordinates.axes.T)
    widths = (np.diag(metric) / np.abs(np.diag(forces)).clip(1e-6)) ** 0.25
    mixing = np.linalg.eigh(metric / np.outer(widths, widths) + forces * np.outer(widths, widths))[1]
    steps = np.eye(len(coordinates.origin))
    steps[:bonds, :bonds] = mixing.T * widths / widths.max()
    steps[bonds:] *= -np.copysign(1, coordinates.origin)  # A cosine of -1 can only grow.
    return mixing, 1e-4 * steps
