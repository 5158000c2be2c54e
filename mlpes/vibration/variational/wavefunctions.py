"""The levels' wavefunctions: their values, and samples of where they live."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from mlpes.geometry.curvilinear import Coordinates
from mlpes.runtime.threads import run_blas_chunks
from mlpes.vibration.variational.couplings import Contracted
from mlpes.vibration.variational.polynomials import products
from mlpes.vibration.variational.primitives import Primitives

FINE, COARSE = 2e-3, 0.01  # coefficients below which functions are left out, for about 1 % and 5 % in a value
_BATCH = 500  # points, whose tables then stay in the cache
_CANDIDATES = 4  # points drawn for each that is kept
_PRICE_OF_TAILS = 1.4  # the factor on the variance of ordinary averages that a sample of the tails may cost
_FLATTENING = 0.8  # a power on the populations, so that the few levels with many quanta get their points


@dataclass(frozen=True, eq=False)
class Sample:
    """`points` (n, coordinates) on the axes' grids, drawn in proportion to `density`."""

    points: np.ndarray
    density: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: slice) -> Sample:
        return Sample(self.points[rows], self.density[rows])


@dataclass(frozen=True, eq=False)
class Wavefunctions:
    """Levels as `vectors` (pairs, levels) over `pairs` (pairs, 2) of a stretch and a bend function.

    They hold the root of the volume element, so integrals over the coordinates need no weight.
    """

    coordinates: Coordinates
    stretches: Contracted
    bends: Contracted
    pairs: np.ndarray
    vectors: np.ndarray

    def __len__(self) -> int:
        return self.vectors.shape[1]

    def combined(self, matrix: np.ndarray) -> Wavefunctions:
        """New levels, one for each column of `matrix`."""
        return replace(self, vectors=self.vectors @ matrix)

    @property
    def blocks(self) -> np.ndarray:
        """The symmetry block of each level."""
        leading = self.pairs[np.abs(self.vectors).argmax(axis=0)]
        return self.stretches.blocks[leading[:, 0]] ^ self.bends.blocks[leading[:, 1]]

    def truncated(self, floor: float) -> Wavefunctions:
        """Without the pairs and primitives whose coefficients all lie below `floor`, or unused functions."""
        sizes = np.abs(self.vectors).max(axis=1)
        groups, places = zip(
            *(
                _used_part(group, functions, sizes[sizes >= floor], floor)
                for group, functions in zip((self.stretches, self.bends), self.pairs[sizes >= floor].T)
            )
        )
        return Wavefunctions(
            self.coordinates, groups[0], groups[1], np.column_stack(places), self.vectors[sizes >= floor]
        )

    def to_content(self) -> dict[str, Any]:
        return vars(self) | {
            name: getattr(self, name).to_content() for name in ("coordinates", "stretches", "bends")
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Wavefunctions:
        groups = (Contracted.from_content(content[name]) for name in ("stretches", "bends"))
        coordinates = Coordinates.from_content(content["coordinates"])
        return cls(coordinates, next(groups), next(groups), content["pairs"], content["vectors"])

    def sample(self, count: int, seed: int = 0, tails: bool = False) -> Sample:
        """Points for Monte Carlo integrals over all the levels, in random order.

        Candidates come from a product of one-dimensional densities. They are thinned in proportion to
        sqrt(sum_n psi_n^4), which gives the levels' averages the least variance in all. For a function
        that is largest in the far `tails`, both densities are raised to a power p < 1. With Gaussians, that
        multiplies the variance of other averages by (p (2 - p))^(-coordinates / 2).
        """
        random = np.random.default_rng(seed)
        dimensions = len(self.stretches.primitives.axes) + len(self.bends.primitives.axes)
        power = 1 - np.sqrt(1 - _PRICE_OF_TAILS ** (-2 / dimensions)) if tails else 1.0
        drawn = self._from_product(_CANDIDATES * count, power, random)
        wanted = np.linalg.norm(self.amplitudes(drawn, COARSE) ** 2, axis=1) * drawn.density
        chances = wanted**power / drawn.density + 1e-300
        ranked = np.sort(chances)[::-1]
        # The scale at which `count` points are kept, if none can be kept more than once.
        scale = ((count - np.arange(count)) / np.cumsum(ranked[::-1])[::-1][:count]).max()
        chances = np.minimum(scale * chances, 1)
        kept = np.searchsorted(np.cumsum(chances), np.arange(count) + random.random()).clip(
            max=len(drawn) - 1
        )
        return Sample(drawn.points[kept], (drawn.density * chances)[kept])

    def _from_product(self, count: int, power: float, random: np.random.Generator) -> Sample:
        shares, columns, density = (self.vectors**2).mean(axis=1), [], np.ones(count)
        for group, functions in zip((self.stretches, self.bends), self.pairs.T):
            populations = group.vectors**2 @ np.bincount(functions, shares, len(group.energies))
            for axis, quanta in zip(group.primitives.axes, group.primitives.quanta.T):
                flattened = np.bincount(quanta, populations, axis.values.shape[1]) ** _FLATTENING
                along = (axis.values**2 @ flattened) ** power
                along /= along @ axis.weights
                strata = (random.permutation(count) + random.random(count)) / count
                chosen = np.searchsorted(np.cumsum(along * axis.weights), strata).clip(max=len(along) - 1)
                columns.append(axis.grid[chosen])
                density *= along[chosen]
        return Sample(np.column_stack(columns), density)

    def amplitudes(self, sample: Sample, floor: float) -> np.ndarray:
        """(points, levels), whose squares add up to 1 for each level."""
        amplitudes = self.values(sample.points, floor) / np.sqrt(sample.density)[:, None]
        return amplitudes / np.linalg.norm(amplitudes, axis=0)

    def values(self, points: np.ndarray, floor: float) -> np.ndarray:
        """(points, levels) values, without the functions whose coefficients all lie below `floor`."""
        sizes = np.abs(self.vectors).max(axis=1)
        vectors, columns = (
            self.vectors[sizes > floor].astype(np.float32),
            np.hsplit(points, [len(self.coordinates.bonds)]),
        )
        groups = [
            _GroupValues(group, functions, sizes[sizes > floor], floor, part)
            for group, functions, part in zip(
                (self.stretches, self.bends), self.pairs[sizes > floor].T, columns
            )
        ]
        result = np.empty((len(points), len(self)))

        def work(start: int, stop: int) -> None:
            result[start:stop] = (groups[0].at(start, stop) * groups[1].at(start, stop)).T @ vectors

        run_blas_chunks(work, len(points), _BATCH)
        return result


def used_functions(
    group: Contracted, functions: np.ndarray, sizes: np.ndarray
) -> tuple[Contracted, np.ndarray, np.ndarray]:
    """The distinct `functions`, the place of each among them, and each primitive's largest coefficient.

    `sizes` has the largest coefficient of each of the `functions` in a level.
    """
    distinct, places = np.unique(functions, return_inverse=True)
    largest, used = np.zeros(len(distinct)), group.only(distinct)
    np.maximum.at(largest, places, sizes)
    return used, places, np.abs(used.vectors * largest).max(axis=1)


def _used_part(
    group: Contracted, functions: np.ndarray, sizes: np.ndarray, floor: float
) -> tuple[Contracted, np.ndarray]:
    """The distinct `functions` in the narrowest primitives that hold all coefficients from `floor` up."""
    used, places, coefficients = used_functions(group, functions, sizes)
    primitives, needed = group.primitives, group.primitives.quanta[coefficients >= floor]
    for margin in np.arange(1.0, primitives.margin, 0.5) if floor else ():
        if (needed @ (1 / (primitives.limits - primitives.margin + margin))).max() <= 1:
            narrow = Primitives(primitives.axes, margin)
            return replace(
                used, primitives=narrow, vectors=used.vectors[primitives.find(narrow.quanta)]
            ), places
    return used, places


class _GroupValues:
    """One group's `functions` at points; each has a coefficient of at most its entry in `sizes`."""

    def __init__(
        self, group: Contracted, functions: np.ndarray, sizes: np.ndarray, floor: float, points: np.ndarray
    ):
        used, self._places, coefficients = used_functions(group, functions, sizes)
        rows = coefficients > floor / 4
        self._mixing = used.vectors[rows].T.astype(np.float32)
        self._quanta, self._tables = group.primitives.quanta[rows], []
        for axis, column, count in zip(group.primitives.axes, points.T, self._quanta.max(axis=0) + 1):
            spline = CubicHermiteSpline(axis.grid, axis.values[:, :count], axis.slopes[:, :count])
            self._tables.append(np.nan_to_num(spline(column, extrapolate=False)).T.astype(np.float32))

    def at(self, start: int, stop: int) -> np.ndarray:
        """(functions, points)"""
        tables = [table[:, start:stop] for table in self._tables]
        return (self._mixing @ products(tables, self._quanta, stop - start))[self._places]
