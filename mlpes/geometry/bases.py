"""Basis functions along one coordinate. Energies are in cm-1."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.polynomial import legendre

KINETIC = 16.857629191640  # hbar^2 / 2, in cm-1 dalton Angstrom^2
CEILING = 3e5  # higher walls change no level and only cost precision

_MORSE_RANGE = 1.0  # 1/Angstrom; softer than a real bond's, so that slowly decaying couplings fit too
_LONGEST_STRETCH = 12.0  # Angstrom; every bond has broken by then
# A box ends where the highest level has decayed by exp(-action): 1e-6 in probability, and more with a margin.
_ACTION, _ACTION_PER_QUANTUM = 7.0, 0.5
_EXTRA_WAVES = 30  # beyond the classical count, so that the functions that are kept are exact
_MOST_SOFTENING = 1.5  # A mode that is slower still belongs mostly to other coordinates.
_CUT_BUDGET = 3000  # evaluations that may go into averaging a potential's rounding along a bond


class Cut(Protocol):
    """The potential along one coordinate. Up to `budget` evaluations go into averaging its rounding."""

    def __call__(self, grid: np.ndarray, budget: int = 0) -> np.ndarray: ...


@dataclass(frozen=True)
class Demand:
    """What one coordinate's basis must hold: levels up to `max_energy`, and `margin` quanta more.

    `slowest` is the lowest wavenumber of a normal mode that moves the coordinate much. The box is as wide as
    suits a margin of `box` quanta.
    """

    max_energy: float
    slowest: float
    margin: float
    box: float

    def softened(self, wavenumber: float) -> float:
        """A level holds more quanta of a coordinate than its cut suggests, when others move with it."""
        return self.max_energy * float(np.clip(wavenumber / max(self.slowest, 1.0), 1, _MOST_SOFTENING))


@dataclass(frozen=True, eq=False)
class Basis:
    """Orthonormal functions (`values` and `slopes`, (grid, functions)) on a quadrature `grid` with `weights`.

    `quanta` is how many of this coordinate alone reach the highest level wanted. Smooth functions of the
    coordinate are nearly polynomials in `variable`. Functions that solve a `cut` of the potential have
    `energies`, and a few `spare` ones beyond the basis; for others these are zero and empty.
    """

    grid: np.ndarray
    weights: np.ndarray
    values: np.ndarray
    slopes: np.ndarray
    variable: np.ndarray
    quanta: float
    cut: np.ndarray
    energies: np.ndarray
    spare: np.ndarray

    def matrix(self, function: np.ndarray | float, derivative: bool = False) -> np.ndarray:
        """<n| function |n'>, with the `derivative` of the left function if asked."""
        return (self.slopes if derivative else self.values).T * (self.weights * function) @ self.values


def stretch_basis(cut: Cut, length: float, inverse_mass: float, demand: Demand) -> Basis:
    """Eigenfunctions of a bond's own cut, from the sine waves of a box that only just holds the levels."""
    step = 0.02
    curvature = cut(length + step * np.arange(-1, 2)) @ np.array([1, -2, 1]) / step**2
    wavenumber = np.sqrt(2 * KINETIC * inverse_mass * abs(curvature))
    max_energy = demand.softened(wavenumber)
    top = max_energy + wavenumber / 2
    paths = length * np.linspace(1, 0.1, 150), length + _LONGEST_STRETCH * np.linspace(0, 1, 400) ** 2
    start, end = (path[_reach(cut(path), path / np.sqrt(inverse_mass), top, demand.box)] for path in paths)
    width = end - start
    count = int(
        width * np.sqrt(4 * top / (KINETIC * inverse_mass)) / np.pi + 2 * demand.margin + _EXTRA_WAVES
    )
    points = 2 * count + 40
    phases, waves = np.pi * (np.arange(points) + 0.5) / points, np.arange(1, count + 1)
    grid = start + width * phases / np.pi
    waves_in_box = _Primitive(
        grid,
        np.full(points, width / points),
        np.sqrt(2 / width) * np.sin(np.outer(phases, waves)),
        np.sqrt(2 / width) * np.cos(np.outer(phases, waves)) * waves * np.pi / width,
        -np.expm1(-_MORSE_RANGE * (grid - length)),
    )
    return waves_in_box.solve(inverse_mass, cut(grid, _CUT_BUDGET), max_energy, demand.margin)


def cosine_basis(
    cut: Cut, cosine: float, metric: Callable[[np.ndarray], np.ndarray], demand: Demand
) -> Basis:
    """Eigenfunctions of a bend in its cosine, from Legendre polynomials on as much of its range as counts.

    `metric` gives Wilson's G element at each cosine.
    """
    angle, inverse_mass = np.arccos(cosine), metric(np.zeros(1)).item()
    top = demand.max_energy + demand.slowest
    # A bend's levels spread further than its cut suggests, since the bonds relax as it opens and closes.
    widest, narrowest = (
        path[_reach(cut(np.cos(path)), path / np.sqrt(inverse_mass), top, 1.5 * demand.box + 4)]
        for path in (np.linspace(angle, np.pi, 200), np.linspace(angle, 0.05, 200))
    )
    span = widest - narrowest
    count = int(span * np.sqrt(top / (KINETIC * inverse_mass)) + 2 * demand.margin + _EXTRA_WAVES)
    places, weights = legendre.leggauss(2 * count + 20)
    angles = widest - span * (places + 1) / 2
    grid, half = np.cos(angles), (np.cos(narrowest) - np.cos(widest)) / 2
    scaled, norms = (grid - np.cos(widest)) / half - 1, np.sqrt((np.arange(count) + 0.5) / half)
    polynomials = _Primitive(
        grid,
        weights * np.sin(angles) * span / 2,
        legendre.legvander(scaled, count - 1) * norms,
        legendre.legvander(scaled, count - 2) @ legendre.legder(np.diag(norms)) / half,
        scaled,
    )
    return polynomials.solve(metric(grid), cut(grid), demand.max_energy, demand.margin)


def oscillator_basis(wavenumber: float, demand: Demand) -> Basis:
    """Harmonic oscillator functions of a dimensionless coordinate, which keep degenerate partners alike."""
    quanta = demand.softened(wavenumber) / wavenumber
    count = int(quanta + demand.margin) + 1
    grid = np.linspace(-1, 1, 401) * (np.sqrt(2 * count) + 5)  # five widths beyond the last turning point
    values = np.zeros((len(grid), count + 1))
    values[:, 0] = np.exp(-(grid**2) / 2) / np.pi**0.25
    for n in range(1, count):
        values[:, n] = np.sqrt(2 / n) * grid * values[:, n - 1] - np.sqrt(1 - 1 / n) * values[:, n - 2]
    slopes = np.sqrt(2 * np.arange(count + 1)) * np.roll(values, 1, axis=1) - grid[:, None] * values
    weights, flat = np.full(len(grid), grid[1] - grid[0]), np.zeros(len(grid))
    return Basis(
        grid,
        weights,
        values[:, :count],
        slopes[:, :count],
        grid,
        quanta,
        flat,
        np.zeros(count),
        values[:, :0],
    )


def _reach(cut: np.ndarray, path: np.ndarray, energy: float, margin: float) -> int:
    """Where along a mass-weighted `path` a wave of this energy has died away, or a barrier peaks."""
    action = np.cumsum(np.sqrt((cut - energy).clip(0) / KINETIC) * np.abs(np.gradient(path)))
    falling = (np.maximum.accumulate(cut) > energy) & (cut < (np.maximum.accumulate(cut) + energy) / 2)
    ends = np.flatnonzero((action > _ACTION + _ACTION_PER_QUANTUM * margin) | falling)
    if not len(ends):
        return len(path) - 1
    return int(cut[: ends[0]].argmax() if falling[ends[0]] else ends[0])


@dataclass(frozen=True, eq=False)
class _Primitive:
    """Many simple functions, as in `Basis`, from which a few good ones are made."""

    grid: np.ndarray
    weights: np.ndarray
    values: np.ndarray
    slopes: np.ndarray
    variable: np.ndarray

    def solve(self, metric: np.ndarray | float, cut: np.ndarray, max_energy: float, margin: float) -> Basis:
        """The lowest eigenfunctions of -KINETIC d/dx metric d/dx + cut, signed like an oscillator's."""
        kinetic = self.slopes.T * (KINETIC * metric * self.weights) @ self.slopes
        energies, vectors = np.linalg.eigh(kinetic + self.values.T * (cut * self.weights) @ self.values)
        quanta = float(np.interp(max_energy, energies - energies[0], np.arange(len(energies))))
        count = int(quanta + margin) + 1
        spare = self.values @ vectors[:, count : count + 3 + int(margin / 2)]
        values, slopes = self.values @ vectors[:, :count], self.slopes @ vectors[:, :count]
        steps = np.einsum("g,gn,gn->n", self.weights * np.arange(len(cut)), values[:, 1:], values[:, :-1])
        signs = np.cumprod(np.append(1.0, np.copysign(1, steps)))
        functions = values * signs, slopes * signs
        return Basis(
            self.grid, self.weights, *functions, self.variable, quanta, cut, energies[: len(signs)], spare
        )
