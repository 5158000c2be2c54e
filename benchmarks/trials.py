"""Seeded training sets as people really make them: a surface, a design of geometries, and spoiled labels."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product

import numpy as np
from scipy.optimize import brentq, minimize

import mlpes
from mlpes.molecules.units import conversion

DESIGNS = ("random", "grid", "thermal", "cuts", "scan", "ten")
SPOILAGES = ("none", "one wrong", "3 % wrong", "repeats", "noise 1", "noise 10", "very high")
TO_HARTREE = conversion("cm-1", "hartree")


@dataclass
class Molecule:
    """`energy` (cm-1) takes geometries, which `place` makes from internal coordinates within `limits`."""

    numbers: list[int]
    energy: Callable
    place: Callable
    guess: list[float]
    limits: list[tuple[float, float]]
    max_energy: float
    bonds: int

    @cached_property
    def minimum(self):
        def energy(q):
            return self.energy(self.place(q[None]))[0]

        return minimize(energy, self.guess, method="Powell", bounds=self.near_guess).x

    @property
    def near_guess(self):
        return [(max(low, q - 0.1), min(high, q + 0.1)) for q, (low, high) in zip(self.guess, self.limits)]

    def heights(self, q):
        return self.energy(self.place(q)) - self.energy(self.place(self.minimum[None]))

    def box(self, height):
        """(2, coordinates): where each cut reaches this height, or its limit."""
        ends = np.empty((2, len(self.minimum)))
        for axis, side in product(range(len(self.minimum)), (0, 1)):

            def excess(value, axis=axis):
                q = self.minimum.copy()
                q[axis] = value
                return self.heights(q[None])[0] - height

            limit = self.limits[axis][side]
            ends[side, axis] = brentq(excess, self.minimum[axis], limit) if excess(limit) > 0 else limit
        return ends

    @cached_property
    def levels(self):
        from ase import Atoms

        atoms = Atoms(self.numbers, self.place(self.minimum[None])[0])
        return mlpes.vibrational_levels(self.energy, 1.3 * self.max_energy, atoms=atoms)


def diatomic(q):
    return np.stack([0 * q, q], axis=1) * np.eye(3)[2]


def triatomic(q, order=(0, 1, 2)):
    """Two bonds from the first atom, and their angle."""
    xyz = np.zeros((len(q), 3, 3))
    xyz[:, 1, 0], xyz[:, 2, 0], xyz[:, 2, 1] = q[:, 0], q[:, 1] * np.cos(q[:, 2]), q[:, 1] * np.sin(q[:, 2])
    return xyz[:, list(order)]


def formaldehyde(q):
    """C-O, both C-H, both angles O-C-H, and the angle by which the planes of the two H fold."""
    xyz = np.zeros((len(q), 4, 3))
    xyz[:, 1, 2] = q[:, 0]
    for atom, side in (2, 1), (3, -1):
        r, angle, fold = q[:, atom - 1], q[:, atom + 1], q[:, 5] / 2
        across = r * np.sin(angle)
        xyz[:, atom] = np.column_stack(
            [side * across * np.cos(fold), across * np.sin(fold), r * np.cos(angle)]
        )
    return xyz


def analytic_molecules(folder):
    """The published surfaces that `folder`/surfaces.py evaluates."""
    sys.path.insert(0, str(folder))
    v = importlib.import_module("surfaces")
    bent, planar = (
        [(0.9, 2.0)] * 2 + [(0.9, 2.5)],
        [(0.9, 1.7), *[(0.75, 1.7)] * 2, *[(1.4, 2.8)] * 2, (-1.1, 1.1)],
    )
    return {
        "H2S": Molecule([16, 1, 1], v.v_h2s, triatomic, [1.336, 1.336, 1.61], bent, 2800, 2),
        "H2O": Molecule(
            [8, 1, 1], v.v_h2o, triatomic, [0.958, 0.958, 1.82], [(0.65, 1.6)] * 2 + [(0.9, 2.8)], 3900, 2
        ),
        "HCN": Molecule(
            [1, 6, 7], v.v_hcn, lambda q: triatomic(q, (1, 0, 2)), [1.066, 1.153, np.pi],
            [(0.78, 1.6), (0.95, 1.5), (2.1, np.pi)], 2400, 2,
        ),
        "H3+": Molecule(
            [1, 1, 1], v.v_h3plus, triatomic, [0.873, 0.873, 1.047], [(0.5, 1.7)] * 2 + [(0.55, 2.0)], 3400, 2
        ),
        "H2CO": Molecule(
            [6, 8, 1, 1], v.v_h2co, formaldehyde, [1.2, 1.1, 1.1, 2.125, 2.125, 0], planar, 1900, 3
        ),
    }  # fmt: skip


def random_diatomic(random):
    """An extended Rydberg curve with a shoulder far out: the model has Morse curves built in."""
    numbers = [[1, 9], [1, 35], [6, 8], [1, 17]][random.integers(4)]
    length = {9: 0.92, 35: 1.41, 8: 1.13, 17: 1.27}[numbers[1]]
    depth, rate, cubic, shoulder = random.uniform([30_000, 2.3, 0.03, -1000], [60_000, 3.2, 0.12, 1000])

    def energy(xyz):
        r = np.linalg.norm(xyz[:, 1] - xyz[:, 0], axis=1)
        x = rate * (r - length)
        return depth * (1 - (1 + x + cubic * x**3) * np.exp(-x)) + shoulder / (
            1 + np.exp(-4 * (r - length - 1.5))
        )

    return Molecule(numbers, energy, diatomic, [length], [(0.4 * length, length + 2)], 7000, 1)


def within(molecule, box, count, random):
    """Points in the box that thin out towards its corners, as a good sampler draws them."""
    size = len(molecule.minimum)
    directions = random.normal(size=(count, size))
    shares = (
        directions / np.linalg.norm(directions, axis=1, keepdims=True) * random.random((count, 1)) ** 0.45
    )
    sides = np.where(shares < 0, box[0], box[1]) - molecule.minimum
    sides = np.where(np.abs(sides) < 1e-3, box[0] - molecule.minimum, sides)  # A linear bend has one side.
    return molecule.minimum + np.abs(shares) * sides


def trajectory(molecule, count, stride, thermal_energy, random):
    """Langevin dynamics in the coordinates, with masses that give each a period of about 30 steps."""
    low, high = np.array(molecule.limits).T
    widths = np.abs(molecule.box(thermal_energy / 2) - molecule.minimum).max(axis=0)
    steps = widths * random.uniform(0.13, 0.25, len(widths))
    q, velocity, frames = molecule.minimum.copy(), random.normal(size=len(widths)), []
    probes = 1e-3 * np.vstack([np.diag(steps), -np.diag(steps)])
    for _ in range(count * stride):
        up, down = molecule.energy(molecule.place(q + probes)).reshape(2, -1)
        velocity = 0.98 * (velocity - (up - down) / 2e-3 / thermal_energy) + 0.2 * random.normal(size=len(q))
        velocity *= np.where((q + steps * velocity < low) | (q + steps * velocity > high), -1, 1)
        q = q + steps * velocity
        frames.append(q)
    return np.array(frames[::stride])


def geometries(molecule, design, random):
    """The coordinates of a design, and of new points that its owner would expect it to serve."""
    size = len(molecule.minimum)
    box = molecule.box(random.uniform(14_000, 24_000))
    count = int({1: 25, 3: 220, 6: 500}[size] * random.uniform(0.6, 1.4))
    tests = within(molecule, box, 300, random)
    if design in ("random", "ten"):
        return within(molecule, box, 10 if design == "ten" else count, random), tests
    if design == "grid":
        return np.array(list(product(*np.linspace(*box, random.integers(5, 10)).T))), tests
    if design == "thermal":
        heat, stride = random.uniform(2500, 3500), random.choice([1, 2, 8])
        frames = trajectory(molecule, max(count, 1000 // stride // 2), stride, heat, random)
        return frames, trajectory(molecule, 150, 8, heat, random)
    if size == 1:
        return np.linspace(*box, random.integers(12, 30)), tests
    if design == "scan":
        frozen = np.arange(size) >= 2 if size > 3 else np.arange(size) == random.choice([0, 2])
        q = np.tile(molecule.minimum, (144, 1))
        q[:, ~frozen] = list(product(*np.linspace(*box[:, ~frozen], 12).T))
        return q, np.where(frozen, molecule.minimum, tests)
    # Cuts along each coordinate, and in half of the trials coarser ones along each pair as well.
    parts = [((axis,), 15) for axis in range(size)]
    parts += [(pair, 6 if size == 3 else 4) for pair in combinations(range(size), 2)] * int(
        random.integers(2)
    )
    rows = []
    for axes, side in parts:
        rows.append(np.tile(molecule.minimum, (side ** len(axes), 1)))
        rows[-1][:, axes] = list(product(*np.linspace(*box[:, axes], side).T))
    return np.vstack(rows), tests


@dataclass
class Trial:
    """`clean` is `data` before it was spoiled. `wrong` lists the labels that are; `tests` are exact."""

    data: mlpes.Dataset
    clean: mlpes.Dataset
    wrong: np.ndarray
    tests: mlpes.Dataset


def make_trial(molecule, design, spoilage, random):
    def dataset(q, energies):
        return mlpes.Dataset(
            np.array(molecule.numbers), molecule.place(q).round(8), energies * TO_HARTREE - 100
        )

    q, tests = geometries(molecule, design, random)
    energies = molecule.heights(q)
    clean, count, wrong = dataset(q, energies), len(q), np.empty(0, int)
    if spoilage in ("one wrong", "3 % wrong"):
        wrong = random.choice(
            count, 1 if spoilage == "one wrong" else max(1, count * 3 // 100), replace=False
        )
    elif spoilage == "repeats":
        again = random.choice(count, max(1, count // 10), replace=False)
        q, energies = np.vstack([q, q[again]]), np.append(energies, energies[again])
        wrong = np.arange(count, len(q))
    elif spoilage.startswith("noise"):
        energies = energies + float(spoilage.split()[1]) * random.normal(size=count)
    elif spoilage == "very high":
        # Atoms pushed together, on a wall that is steeper than the surface's formula, as real ones are.
        high = q[random.choice(count, max(1, count // 25), replace=False)]
        squeeze = random.uniform(0.55, 0.7, len(high))
        bonds = random.integers(molecule.bonds, size=len(high))
        high[np.arange(len(high)), bonds] = squeeze * molecule.minimum[bonds]
        q, energies = np.vstack([q, high]), np.append(energies, 80_000 * (0.7 / squeeze) ** 10)
    energies = energies.copy()
    energies[wrong] += random.choice([-1, 1, 1], len(wrong)) * 10 ** random.uniform(1.5, 3.5, len(wrong))
    return Trial(dataset(q, energies), clean, wrong, dataset(tests, molecule.heights(tests)))
