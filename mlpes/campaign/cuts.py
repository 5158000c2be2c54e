"""Finding a minimum and scanning cuts through it, from energies alone so that any program can serve."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mlpes.descriptors.valence import MORSE_EXPONENT
from mlpes.geometry.tree_coordinates import TreeCoordinate, TreeCoordinates
from mlpes.runtime.errors import FitError

Energies = Callable[[np.ndarray], np.ndarray]  # (n, atoms, 3) -> cm-1, NaN where a calculation failed

# Angstrom or radian. It moves an energy by far more than an SCF's noise of 0.01 cm-1, and its cubic error
# shifts a minimum by only 2e-5 Angstrom.
_DIFFERENCE = 0.005
_REACH = 0.8  # Angstrom or radian in one descent; further away, the bonds and curvatures are found anew.
_SOFTEST = 1000.0  # cm-1 per square radian: about a nearly free methyl rotor
_CONVERGED = 0.01  # cm-1 still to gain, which is the noise of an energy
_MOST_STEPS, _MOST_DESCENTS = 40, 6  # A bound molecule takes about ten steps, and one or two descents.
_FAILED = 1e9  # cm-1; stands in for an energy that failed, so that the line search backs away from it

# Angstrom or radian between the points of a cut: still six to each period of a threefold torsion.
_WIDEST_GAP = {"bond": 0.4, "angle": 0.3, "dihedral": 0.35, "bend": 0.3}
_FIRST_GAP = 1 / 6  # Of the distance at which a harmonic cut would reach the ceiling.
_GAP_GROWTH = 1.25  # With that first gap, a harmonic arm has five points.
_POINTS_AT_ONCE = 3  # For each arm. More would take fewer batches, but waste points above the ceiling.
_TABLE = 129  # Points on which an arm is inverted linearly; the error is far below that of the cut itself.


@dataclass(frozen=True, eq=False)
class Minimum:
    """A geometry with its energy in cm-1, its own coordinates, and the second derivative along each."""

    xyz: np.ndarray
    energy: float
    tree: TreeCoordinates
    curvatures: np.ndarray


@dataclass(eq=False)
class Arm:
    """One side of a cut: `energies` above the minimum at `distances` from it, towards `sign`."""

    column: int
    coordinate: TreeCoordinate
    sign: int
    gap: float
    distances: list[float] = field(default_factory=lambda: [0.0])
    energies: list[float] = field(default_factory=lambda: [0.0])
    open: bool = True

    @property
    def values(self) -> np.ndarray:
        """The coordinate at each point."""
        return self.coordinate.value + self.sign * np.array(self.distances)

    def next_distances(self) -> list[float]:
        """A few more points, ever further apart, up to the end of the coordinate's range."""
        end = abs(
            (self.coordinate.highest if self.sign > 0 else self.coordinate.lowest) - self.coordinate.value
        )
        distances = [self.distances[-1]]
        while len(distances) <= _POINTS_AT_ONCE and distances[-1] < end:
            distances.append(min(end, distances[-1] + min(self.gap, _WIDEST_GAP[self.coordinate.kind])))
            self.gap *= _GAP_GROWTH
        return distances[1:]

    def extend(self, distance: float, energy: float, ceiling: float) -> None:
        """Add a point. A bond's energy that turns down again shows that the method has broken down."""
        if (
            not self.open
            or np.isnan(energy)
            or (self.coordinate.kind == "bond" and 0 < energy < self.energies[-1])
        ):
            self.open = False
            return
        self.distances.append(distance)
        self.energies.append(energy)
        self.open = energy < ceiling


class _Differences(NamedTuple):
    """An energy in cm-1 with its first and second derivatives along each coordinate; NaN where unknown."""

    energy: float
    slopes: np.ndarray
    curvatures: np.ndarray


def _differences(
    tree: TreeCoordinates, point: np.ndarray, energies: Energies, expected: np.ndarray | float = 0.0
) -> _Differences:
    """By central differences, in one batch. Where one side fails, the `expected` curvature replaces it."""
    steps = _DIFFERENCE * np.eye(len(point))
    found = energies(tree.geometries(np.vstack([point, point + steps, point - steps])))
    ahead, behind = found[1:].reshape(2, -1) - found[0]
    curvatures, both = (ahead + behind) / _DIFFERENCE**2, expected * _DIFFERENCE**2
    rise = np.where(np.isnan(ahead), both - behind, ahead) - np.where(np.isnan(behind), both - ahead, behind)
    return _Differences(found[0], rise / (2 * _DIFFERENCE), curvatures)


def minimise(numbers: np.ndarray, xyz: np.ndarray, energies: Energies) -> Minimum:
    """The stationary point below `xyz`. Each step is one batch of 2 energies a coordinate, and one more.

    Parameters
    ----------
    numbers : ndarray of shape (atoms,)
        Atomic numbers.
    xyz : ndarray of shape (atoms, 3)
        The start, in Angstrom.
    energies : callable
        From geometries (n, atoms, 3) to cm-1, with NaN for a calculation that failed. It should remember its
        results, since some geometries are asked for twice.

    Returns
    -------
    Minimum
        A symmetric start may end on a saddle point, which the cuts through it then show.

    Raises
    ------
    FitError
        If the calculations at the start fail, or the energy does not come to rest.
    """
    settled = False
    for descent in range(_MOST_DESCENTS + 1):
        tree = TreeCoordinates(numbers, xyz)  # An angle may have become linear on the way.
        start = _differences(tree, tree.reference, energies)
        if settled:
            return Minimum(xyz, start.energy, tree, np.fmax(np.abs(start.curvatures), _SOFTEST))
        if np.isnan(start.slopes).any():
            raise FitError(
                f"calculations {'on the way down' if descent else 'at the starting geometry'} failed"
            )
        if descent < _MOST_DESCENTS:
            point, settled = _descend(tree, start, energies)
            xyz = tree.geometries(point[None])[0]
    raise FitError("no minimum was found; the molecule may not be bound by this method")


def _descend(tree: TreeCoordinates, start: _Differences, energies: Energies) -> tuple[np.ndarray, bool]:
    """The lowest point that SciPy's SLSQP finds within reach, and whether the search came to rest there.

    SLSQP is a damped BFGS method within bounds, whose first Hessian is the identity. Its variables x make
    that a good guess: a bond enters as the Morse variable y = (1 - exp(-a (r - r0))) / a, in which its energy
    is nearly a parabola, an angle as its own change y, and x = y sqrt(d2E/dy2). Following eigenvectors would
    need the whole Hessian, which takes as many energies as a step does for every two coordinates.
    """
    from scipy.optimize import Bounds, minimize

    origin, is_bond = tree.reference, np.array([one.kind == "bond" for one in tree.coordinates])
    scales = np.sqrt(np.fmax(np.abs(start.curvatures + MORSE_EXPONENT * is_bond * start.slopes), _SOFTEST))
    known = np.nan_to_num(start.curvatures)
    visited = [(start.energy, origin)]

    def variables(move: float) -> np.ndarray:
        return scales * np.where(is_bond, -np.expm1(-MORSE_EXPONENT * move) / MORSE_EXPONENT, move)

    def energy_and_gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
        decay = 1 - MORSE_EXPONENT * is_bond * x / scales  # dy/dr, which is 1 for an angle
        point = origin + np.where(is_bond, -np.log(decay) / MORSE_EXPONENT, x / scales)
        found = _differences(tree, point, energies, known) if x.any() else start
        if np.isnan(found.slopes).any():
            return _FAILED, np.zeros(len(x))
        np.copyto(known, found.curvatures, where=~np.isnan(found.curvatures))
        visited.append((found.energy, point))
        return found.energy - start.energy, found.slopes / (scales * decay)

    result = minimize(
        energy_and_gradient,
        np.zeros(len(origin)),
        jac=True,
        method="SLSQP",
        bounds=Bounds(variables(-_REACH), variables(_REACH)),
        # The tolerance is on the slope times the step, which is twice what a Newton step gains.
        options={"ftol": 2 * _CONVERGED, "maxiter": _MOST_STEPS},
    )
    lowest, point = min(visited, key=lambda visit: visit[0])
    within_reach = np.abs(point - origin).max() < _REACH - _DIFFERENCE
    return point, bool(result.success and within_reach) or start.energy - lowest < _CONVERGED


def scan(minimum: Minimum, energies: Energies, ceiling: float) -> list[Arm]:
    """Both arms of the cut along every coordinate, out to `ceiling` cm-1 above the minimum."""
    arms = [
        Arm(
            column,
            coordinate,
            sign,
            gap=float(np.sqrt(2 * ceiling / minimum.curvatures[column])) * _FIRST_GAP,
        )
        for column, coordinate in enumerate(minimum.tree.coordinates)
        for sign in (-1, 1)
    ]
    while wanted := [(arm, distance) for arm in arms if arm.open for distance in arm.next_distances()]:
        points = np.tile(minimum.tree.reference, (len(wanted), 1))
        for point, (arm, distance) in zip(points, wanted):
            point[arm.column] += arm.sign * distance
        for (arm, distance), energy in zip(
            wanted, energies(minimum.tree.geometries(points)) - minimum.energy
        ):
            arm.extend(distance, float(energy), ceiling)
    return arms


def arm_geometries(tree: TreeCoordinates, arm: Arm) -> np.ndarray:
    """The geometry at each point of an arm, the minimum first."""
    points = np.tile(tree.reference, (len(arm.distances), 1))
    points[:, arm.column] = arm.values
    return tree.geometries(points)


def invert(arm: Arm, energies: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """The coordinate at which the arm has each energy. `chance` in [0, 1) picks among several such places.

    An energy above the whole arm, as beyond a torsion's barrier, may be anywhere on it.
    """
    from scipy.interpolate import PchipInterpolator

    distances = np.linspace(0, arm.distances[-1], _TABLE)
    # The root of the energy is nearly linear in the distance, so a few points interpolate it well.
    curve = PchipInterpolator(arm.distances, np.sqrt(np.maximum(arm.energies, 0)))(distances)
    wanted = np.sqrt(energies)
    below = curve <= wanted[:, None]
    crossings = np.cumsum(below[:, :-1] != below[:, 1:], axis=1, dtype=np.int8)
    segment = np.argmax(crossings > np.floor(chance * crossings[:, -1])[:, None], axis=1)
    share = (wanted - curve[segment]) / np.where(crossings[:, -1] > 0, np.diff(curve)[segment], 1)
    found = np.where(crossings[:, -1] > 0, distances[segment] + share * distances[1], chance * distances[-1])
    return arm.coordinate.value + arm.sign * found
