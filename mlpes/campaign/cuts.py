"""Finding a minimum and scanning cuts through it, from energies alone so that any program can serve."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mlpes.geometry.tree_coordinates import TreeCoordinate, TreeCoordinates
from mlpes.runtime.errors import FitError

Energies = Callable[[np.ndarray], np.ndarray]  # (n, atoms, 3) -> cm-1, NaN where a calculation failed

_DIFFERENCE = 0.005  # Angstrom or radian, as are the steps below
_LONGEST_STEP, _SHORTEST_STEP = 0.25, 1e-4
_SOFTEST = 1000.0  # cm-1 per square radian: about a nearly free methyl rotor
_CONVERGED = 0.01  # cm-1 still to gain
_MOST_STEPS = 80
_WIDEST_GAP = {"bond": 0.4, "angle": 0.3, "dihedral": 0.35, "bend": 0.3}
_POINTS_AT_ONCE = 3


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
            self.gap *= 1.25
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


def _differences(
    tree: TreeCoordinates, point: np.ndarray, energies: Energies
) -> tuple[float, np.ndarray, np.ndarray]:
    steps = _DIFFERENCE * np.eye(len(point))
    found = energies(tree.geometries(np.vstack([point, point + steps, point - steps])))
    ahead, behind = found[1:].reshape(2, -1)
    return found[0], (ahead - behind) / (2 * _DIFFERENCE), (ahead + behind - 2 * found[0]) / _DIFFERENCE**2


def minimise(numbers: np.ndarray, xyz: np.ndarray, energies: Energies) -> Minimum:
    """The stationary point below `xyz`, by BFGS on central differences. A step is one batch of energies."""
    tree = TreeCoordinates(numbers, xyz)
    point, reach = tree.reference, _LONGEST_STEP
    energy, gradient, curvatures = _differences(tree, point, energies)
    if np.isnan(gradient).any() or np.isnan(energy):
        raise FitError("calculations at the starting geometry failed")
    hessian = np.diag(np.maximum(np.abs(curvatures), _SOFTEST))
    for _ in range(_MOST_STEPS):
        step = -np.linalg.solve(hessian, gradient)
        if -step @ gradient / 2 < _CONVERGED or reach < _SHORTEST_STEP:
            break
        step *= min(1.0, reach / np.abs(step).max())
        new_energy, new_gradient, _ = _differences(tree, point + step, energies)
        change, pushed = new_gradient - gradient, hessian @ step
        if change @ step > 0.05 * step @ pushed:
            hessian += np.outer(change, change) / (change @ step) - np.outer(pushed, pushed) / (step @ pushed)
        elif new_energy < energy:  # The surface is much softer this way than was thought.
            hessian -= 0.7 * np.outer(pushed, pushed) / (step @ pushed)
        if new_energy < energy and not np.isnan(new_gradient).any():
            point, energy, gradient, reach = (
                point + step,
                new_energy,
                new_gradient,
                min(2 * reach, _LONGEST_STEP),
            )
        else:
            reach = np.abs(step).max() / 3
    else:
        raise FitError(
            f"no minimum was found in {_MOST_STEPS} steps; the molecule may not be bound by this method"
        )
    xyz = tree.geometries(point[None])[0]
    tree = TreeCoordinates(numbers, xyz)  # An angle may have become linear on the way.
    energy, _, curvatures = _differences(tree, tree.reference, energies)
    return Minimum(xyz, energy, tree, np.fmax(np.abs(curvatures), _SOFTEST))


def scan(minimum: Minimum, energies: Energies, ceiling: float) -> list[Arm]:
    """Both arms of the cut along every coordinate, out to `ceiling` cm-1 above the minimum."""
    arms = [
        Arm(column, coordinate, sign, gap=float(np.sqrt(2 * ceiling / minimum.curvatures[column])) / 6)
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

    distances = np.linspace(0, arm.distances[-1], 129)
    # The root of the energy is nearly linear in the distance, so a few points interpolate it well.
    curve = PchipInterpolator(arm.distances, np.sqrt(np.maximum(arm.energies, 0)))(distances)
    wanted = np.sqrt(energies)
    below = curve <= wanted[:, None]
    crossings = np.cumsum(below[:, :-1] != below[:, 1:], axis=1, dtype=np.int8)
    segment = np.argmax(crossings > np.floor(chance * crossings[:, -1])[:, None], axis=1)
    share = (wanted - curve[segment]) / np.where(crossings[:, -1] > 0, np.diff(curve)[segment], 1)
    found = np.where(crossings[:, -1] > 0, distances[segment] + share * distances[1], chance * distances[-1])
    return arm.coordinate.value + arm.sign * found
