"""The function learned at one level of theory. A surface is one, or in delta-learning a sum of several."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from mlpes.descriptors.descriptor import Descriptor
from mlpes.krr.points import Points, own_directions
from mlpes.krr.regression import Regression
from mlpes.krr.validation import shuffled
from mlpes.surface.guard import Guard
from mlpes.surface.suspects import Suspect, renumbered

_SAME_GEOMETRY = 6  # decimals, in Angstrom


def shared_rows(xyz: np.ndarray, others: np.ndarray) -> list[int] | None:
    """Where each geometry stands among those of another level, if that has them all."""

    def keys(geometries: np.ndarray) -> list[bytes]:
        return [one.tobytes() for one in np.round(geometries, _SAME_GEOMETRY) + 0.0]

    places = {key: row for row, key in enumerate(keys(others))}
    rows = [places.get(key, -1) for key in keys(xyz)]
    return rows if min(rows) >= 0 else None


@dataclass(frozen=True, eq=False)
class Examples:
    """The geometries and labels that a level learned, and factors on their ridge. Absent energies are 0."""

    xyz: np.ndarray
    energies: np.ndarray
    gradients: np.ndarray | None = None
    noise: np.ndarray | None = None
    has_energies: bool = True

    def __getitem__(self, rows: np.ndarray) -> Examples:
        return replace(self, **{name: part[rows] for name, part in vars(self).items() if np.ndim(part)})

    @property
    def freedom(self) -> int:
        """The number of internal coordinates, which is how many rows a gradient adds to a fit."""
        return max(1, self.xyz[0].size - 6)

    @property
    def sloped(self) -> np.ndarray:
        """Whether each geometry has a gradient."""
        return np.zeros(len(self.xyz), bool) if self.gradients is None else ~np.isnan(self.gradients[:, 0, 0])

    def canonical_order(self) -> np.ndarray:
        """Indices that give the same random order, whichever order the examples came in.

        The geometry's size decides first, so that other labels or orientations leave the order alone.
        """
        sizes = self.xyz.var(axis=1).sum(axis=1)
        parts = [self.xyz, self.energies, self.noise, self.gradients]
        ties = [key for part in parts if part is not None for key in part.reshape(len(sizes), -1).T]
        return shuffled([sizes, *ties], seed=0)

    def points(self, descriptor: Descriptor) -> Points:
        x = descriptor.features(self.xyz)
        if self.gradients is None:
            return Points(x, self.energies, noise=self.noise)
        jacobians = descriptor.jacobians(self.xyz)
        bases = own_directions(jacobians, self.freedom)
        slopes = (bases @ self.gradients.reshape(len(x), -1, 1))[:, :, 0]
        return Points(x, self.energies, bases @ jacobians, slopes, self.noise)


@dataclass(frozen=True, eq=False)
class TheoryLevel:
    """guard(regression(descriptor(geometry))). Geometries are C-ordered float arrays (n, atoms, 3).

    The `suspects`, at `suspect_xyz`, were given too but set aside, so they are not among the `examples`.
    """

    descriptor: Descriptor
    regression: Regression
    examples: Examples
    guard: Guard | None = None
    suspects: Sequence[Suspect] = ()
    suspect_xyz: np.ndarray | None = None

    def evaluate(self, xyz: np.ndarray, with_gradients: bool) -> tuple[np.ndarray, np.ndarray]:
        """Energies and Cartesian gradients (without rows unless asked for), on the calling thread."""
        x = self.descriptor.formula.values(self.descriptor.arguments(xyz)[0])
        values, gradients = self.regression.evaluate(x, with_gradients)
        if self.guard is not None:
            self.guard.apply(x, values, gradients)
        return values, self.descriptor.pull_back(xyz, gradients) if with_gradients else xyz[:0]

    def layer_energies(self, xyz: np.ndarray) -> np.ndarray:
        x = self.descriptor.features(xyz)
        sums = self.regression.running_sums(x)
        if self.guard is not None:
            for values in sums:
                self.guard.apply(x, values, x[:0])
        return sums

    def guarded(self, xyz: np.ndarray) -> np.ndarray:
        """Whether the guard changes the energy of each geometry."""
        if self.guard is None:
            return np.zeros(len(xyz), bool)
        return self.guard.density.values(self.descriptor.features(xyz)) < self.guard.threshold

    def hessians(self, xyz: np.ndarray) -> np.ndarray:
        x = self.descriptor.features(xyz)
        values, gradients = self.regression.evaluate(x, with_gradients=True)
        curvatures = self.regression.hessians(x)
        if self.guard is not None:
            self.guard.apply_with_hessians(x, values, gradients, curvatures)
        return self.descriptor.hessians(xyz, gradients, curvatures)

    def among_given(self, of_examples: np.ndarray, of_suspects: Any = np.nan) -> np.ndarray:
        """Something known for each example, in the order of the data that was given, suspects and all."""
        places = [suspect.index - before for before, suspect in enumerate(self.suspects)]
        return np.insert(of_examples, places, of_suspects, axis=0) if places else of_examples

    def reordered(self, places: np.ndarray) -> TheoryLevel:
        """The same function, as if point i of the given data had come at `places[i]`."""
        aside = np.array([suspect.index for suspect in self.suspects], int)
        rows, errors = np.argsort(np.delete(places, aside)), self.regression.held_out_errors
        return replace(
            self,
            regression=replace(self.regression, held_out_errors=None if errors is None else errors[rows]),
            examples=self.examples[rows],
            suspects=renumbered(self.suspects, places),
            suspect_xyz=None if self.suspect_xyz is None else self.suspect_xyz[np.argsort(places[aside])],
        )

    def to_content(self) -> dict[str, Any]:
        return {
            "descriptor": self.descriptor.to_content(),
            "regression": self.regression.to_content(),
            "examples": vars(self.examples),
            "guard": None if self.guard is None else self.guard.to_content(),
            "suspects": list(map(asdict, self.suspects)),
            "suspect_xyz": self.suspect_xyz,
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> TheoryLevel:
        return cls(
            Descriptor.from_content(content["descriptor"]),
            Regression.from_content(content["regression"]),
            Examples(**content["examples"]),
            None if content["guard"] is None else Guard.from_content(content["guard"]),
            [Suspect(**entry) for entry in content.get("suspects", ())],
            content.get("suspect_xyz"),
        )
