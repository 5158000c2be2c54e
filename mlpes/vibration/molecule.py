"""A molecule prepared for the variational calculation: its minimum, coordinates and normal modes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigh
from scipy.optimize import linear_sum_assignment, minimize_scalar

from mlpes.molecules.elements import atom_names
from mlpes.molecules.units import conversion
from mlpes.runtime.errors import FitError
from mlpes.simulation.harmonic import NormalModes, harmonic_analysis
from mlpes.vibration.coordinates import KINETIC, Coordinates, Triatomic, bond_coordinates
from mlpes.vibration.minimum import find_minimum, straightened, symmetry_operations
from mlpes.vibration.potential import Well

_SOFTEST = 25.0  # cm-1
_FLAT = 0.1  # cm-1
_QUIET = 1e-3  # cm-1; rounding errors below this are left alone
_DEGENERATE = 3e-4  # the relative gap below which frequencies are one


@dataclass(frozen=True)
class Mode:
    """A normal mode, or a degenerate set of them, with its harmonic `wavenumber`."""

    wavenumber: float
    degeneracy: int
    motion: str


@dataclass(frozen=True, eq=False)
class Molecule:
    """With four or more atoms the bends are dimensionless normal coordinates of `bend_wavenumbers`.

    The columns of `stretch_modes` combine the bonds into normal stretches. `mode_of` says which of the
    `modes` each normal stretch and each bend is. `operations` are those of `symmetry_operations`.
    `normal_slopes` are the derivatives of the true normal coordinates, which mix stretches and bends, in the
    coordinates. Each of those adds its row of `normal_quanta` to the quanta of the `modes`.
    """

    well: Well
    xyz: np.ndarray
    coordinates: Coordinates
    bend_wavenumbers: np.ndarray
    stretch_modes: np.ndarray
    modes: tuple[Mode, ...]
    mode_of: np.ndarray
    operations: list[tuple[np.ndarray, np.ndarray]]
    normal_slopes: np.ndarray
    normal_quanta: np.ndarray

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
        return self.energies(points, budget)

    @cached_property
    def slowest(self) -> np.ndarray:
        """For each coordinate, the lowest wavenumber of a mode that moves it much."""
        wavenumbers = np.array([abs(self.modes[mode].wavenumber) for mode in self.mode_of])
        bonds = len(self.stretch_modes)
        wavenumbers[:bonds] = np.where(self.stretch_modes**2 > 0.15, wavenumbers[:bonds], np.inf).min(axis=1)
        return wavenumbers

    def bond_name(self, bond: int) -> str:
        names = atom_names(self.well.numbers)
        return "-".join(names[atom] for atom in sorted(self.coordinates.bonds[bond]))


def prepare(well: Well, masses: np.ndarray) -> Molecule:
    """Find the minimum, and choose coordinates that nearly separate the motion about it."""
    xyz = find_minimum(well)
    line = straightened(well, xyz)
    xyz = xyz if line is None else line
    coordinates = bond_coordinates(well.numbers, xyz, masses, linear=line is not None)
    xyz = coordinates.geometries(coordinates.origin)
    surface = well.potential
    harmonic = harmonic_analysis(surface, xyz, masses, coordinates.linear)
    if not harmonic.wavenumbers.max() > _FLAT:
        raise FitError("the potential is flat or undefined about the starting geometry, so it has no levels")
    hessian = surface.hessians(xyz[None])[0] * conversion(surface.unit, "cm-1")
    wavenumbers = np.zeros(0)
    if len(coordinates.turns) > 1:
        coordinates, wavenumbers = _normal_bends(well, coordinates, hessian)
    stretch_modes, stretch_steps = _normal_stretches(coordinates, hessian)
    steps = np.eye(len(coordinates.origin))
    steps[: len(stretch_steps), : len(stretch_steps)] = stretch_steps
    if isinstance(coordinates, Triatomic):
        steps[2] *= -np.copysign(1, coordinates.origin[2])
    operations = symmetry_operations(xyz, masses + 1000 * well.numbers)
    modes, mode_of = _name_modes(
        harmonic, coordinates.geometries(coordinates.origin + 1e-4 * steps), operations
    )
    normal = _normal_coordinates(harmonic, coordinates, modes)
    return Molecule(well, xyz, coordinates, wavenumbers, stretch_modes, modes, mode_of, operations, *normal)


def _normal_coordinates(
    harmonic: NormalModes, coordinates: Coordinates, modes: tuple[Mode, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """`Molecule.normal_slopes` and `normal_quanta`."""
    weighted = (harmonic.displacements * harmonic.masses[:, None]).reshape(len(harmonic.wavenumbers), -1)
    slopes = weighted @ _moves(coordinates).T
    nearest = np.abs(harmonic.wavenumbers[:, None] - [mode.wavenumber for mode in modes]).argmin(axis=1)
    quanta = np.eye(len(modes), dtype=int)[nearest]
    if isinstance(coordinates, Triatomic) and coordinates.linear:
        # The cosine stands for both parts of the bend, and climbs two quanta at a time: odd ones need
        # rotation.
        *_, bend, first, second = np.argsort(np.abs(harmonic.displacements[:, :, 2]).sum(axis=1))
        slopes = np.array([[*slopes[first, :2], 0], [*slopes[second, :2], 0], [0, 0, 1]])
        quanta = np.array([quanta[first], quanta[second], 2 * quanta[bend]])
    return slopes, quanta


def _moves(coordinates: Coordinates) -> np.ndarray:
    """(coordinates, 3 atoms): how the atoms move with each coordinate."""
    steps = 1e-5 * np.eye(len(coordinates.origin))
    up, down = (coordinates.geometries(coordinates.origin + sign * steps) for sign in (1, -1))
    return (up - down).reshape(len(steps), -1) / 2e-5


def _force_constants(coordinates: Coordinates, hessian: np.ndarray, part: slice) -> np.ndarray:
    moves = _moves(coordinates)[part]
    return moves @ hessian @ moves.T


def _normal_stretches(coordinates: Coordinates, hessian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The orthogonal mixing of the bonds' quanta, and the (modes, bonds) changes of length that it means."""
    forces = _force_constants(coordinates, hessian, slice(len(coordinates.bonds)))
    metric = coordinates.inverse_masses * (coordinates.axes @ coordinates.axes.T)
    widths = (np.diag(metric) / np.abs(np.diag(forces)).clip(1e-6)) ** 0.25
    mixing = np.linalg.eigh(metric / np.outer(widths, widths) + forces * np.outer(widths, widths))[1]
    return mixing, mixing.T * widths / widths.max()


def _normal_bends(
    well: Well, coordinates: Coordinates, hessian: np.ndarray
) -> tuple[Coordinates, np.ndarray]:
    """Normal bends at fixed bond lengths, scaled for the oscillator functions that suit their cuts best."""
    forces = _force_constants(coordinates, hessian, slice(len(coordinates.bonds), None))
    inertia = np.linalg.inv(coordinates.bend_metric(np.zeros((1, len(forces))))[0])
    if coordinates.linear:
        curvatures, modes = eigh(forces[::2, ::2], inertia[::2, ::2])
        curvatures, modes = np.repeat(curvatures, 2), np.kron(modes, np.eye(2))
    else:
        curvatures, modes = eigh(forces, inertia)
    coordinates, wavenumbers = coordinates.combined(modes), np.empty(len(curvatures))
    for members in _degenerate_sets(np.sqrt(np.abs(curvatures))):
        wavenumbers[members] = _best_wavenumber(well, coordinates, members)
    if wavenumbers.min() < _SOFTEST:
        raise FitError(
            f"a torsion or bend of this molecule is all but free (below {_SOFTEST:.0f} cm-1); "
            "such a large-amplitude motion cannot be treated"
        )
    return coordinates.combined(np.diag(np.sqrt(2 * KINETIC / wavenumbers))), wavenumbers


def _best_wavenumber(well: Well, coordinates: Coordinates, members: np.ndarray) -> float:
    """The oscillator whose two lowest functions have the least energy along these mass-weighted bends."""
    nodes, weights = np.polynomial.hermite.hermgauss(8)
    weights = weights * (1 + 2 * nodes**2) / np.sqrt(np.pi)
    steps = np.eye(len(coordinates.origin))[len(coordinates.bonds) + members, None] * nodes[:, None]

    def energy(logarithm: float) -> float:
        points = coordinates.origin + steps * np.sqrt(2 * KINETIC / np.exp(logarithm))
        values = well.energies(coordinates.geometries(points)).clip(0)
        return float(np.exp(logarithm) + values.mean(axis=0) @ weights)

    # Going down from a stiff oscillator finds the optimum of this well, not one that reaches into others.
    trials = np.arange(np.log(8000), np.log(_SOFTEST / 2), -0.25)
    for upper, middle, lower in zip(trials, trials[1:], trials[2:]):
        if energy(lower) > energy(middle):
            return float(np.exp(minimize_scalar(energy, bounds=(lower, upper), options={"xatol": 1e-3}).x))
    return 0.0


def _degenerate_sets(wavenumbers: np.ndarray) -> list[np.ndarray]:
    apart = np.abs(np.diff(wavenumbers)) > _DEGENERATE * np.abs(wavenumbers[1:]) + 0.02
    return np.split(np.arange(len(wavenumbers)), np.flatnonzero(apart) + 1)


def _name_modes(
    harmonic: NormalModes, displaced: np.ndarray, operations: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[tuple[Mode, ...], np.ndarray]:
    """The modes in the usual order, and the one that each of the `displaced` geometries moves along most."""
    masses, xyz, vectors = harmonic.masses, harmonic.xyz, harmonic.displacements
    weighted = vectors * masses[:, None] / np.sqrt(harmonic.reduced_masses)[:, None, None]
    overlaps = np.tensordot(displaced - xyz, weighted, ((1, 2), (1, 2))) ** 2
    sets = _degenerate_sets(harmonic.wavenumbers)
    if harmonic.linear and len(xyz) > 2:  # A fitted surface may split the two components of a bend slightly.
        bends = np.flatnonzero(np.linalg.norm(vectors[:, :, 2], axis=1) < 0.5)
        sets = [*bends.reshape(-1, 2), *np.setdiff1d(np.arange(len(vectors)), bends)[:, None]]
    set_of = np.empty(len(vectors), int)
    for index, members in enumerate(sets):
        set_of[members] = index
    shares = overlaps @ (set_of[:, None] == set_of) / overlaps.sum(axis=1, keepdims=True)
    matched = set_of[linear_sum_assignment(shares, maximize=True)[1]]
    modes, ranks = [], []
    for index, members in enumerate(sets):
        vector, bent = vectors[members[0]], index in matched[len(xyz) - 1 :]
        symmetric = all(np.vdot(vector[order] @ matrix, vector) > 0.9 for order, matrix in operations)
        modes.append(
            Mode(float(harmonic.wavenumbers[members].mean()), len(members), "bend" if bent else "stretch")
        )
        ranks.append((len(members), not symmetric, -modes[-1].wavenumber))
    order = sorted(range(len(sets)), key=ranks.__getitem__)
    if len(xyz) == 3 and len(order) == 3:  # By custom a triatomic's bend is its second mode.
        order.remove(matched[2])
        order.insert(1, matched[2])
    return tuple(modes[index] for index in order), np.argsort(order)[matched]
