"""From the sampling keywords to an order of points."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from mlpes.cli.learning.descriptor import descriptor_options, reference_geometry, symmetry_override, vectors
from mlpes.cli.learning.points import InputPoints
from mlpes.cli.run import Run
from mlpes.molecules.tables import input_columns, matching_columns, read_table
from mlpes.runtime.errors import InputError
from mlpes.sampling import slices
from mlpes.sampling.choosing import sample
from mlpes.sampling.splits import without
from mlpes.surface.options import FitOptions

NOTHING = np.empty(0, int)


def sampling_method(run: Run) -> str:
    listed = run.given("iTrainIn", "iTestIn", "iCVtestPrefIn")
    return run["sampling"] or (
        "user-defined" if listed else "structure-based" if "nslices" in run else "random"
    )


def read_centre(run: Run, width: int, names: Sequence[str] = ()) -> np.ndarray:
    """The vector of eqXfileIn, or else all ones, which is the equilibrium of RE."""
    if "eqXfileIn" not in run:
        return np.ones(width)
    table = read_table(run["eqXfileIn"])
    centre = table.numbers(matching_columns(table, names, input_columns(table), chosen=False))
    if centre.shape != (1, width):
        found = f"{len(centre)} of length {centre.shape[1]}"
        raise InputError(f"expected one vector of length {width}, found {found}", run["eqXfileIn"])
    return centre[0]


class Chooser:
    """Chooses points as the keywords say. `options` are the model's, where there is one to be fitted."""

    def __init__(self, run: Run, points: InputPoints, options: FitOptions | None = None) -> None:
        self.run, self.points, self._model_options = run, points, options
        self.method = sampling_method(run)
        self.slices = (run["nslices"] or 1) if self.method != "user-defined" else 1
        if self.method == "balanced" and (points.molecules is None or self.slices > 1):
            raise run.error("sampling", "sampling=balanced needs geometries (XYZfile), and takes no nslices")
        if self.slices > len(points):
            raise run.error("nslices", f"cannot cut {len(points)} points into {self.slices} slices")

    def describe(self) -> str:
        return self.method + (f" in {self.slices} slices" if self.slices > 1 else "")

    def choose(self, count: int, chosen: np.ndarray = NOTHING, seed: int | None = None) -> np.ndarray:
        """`count` points that extend the `chosen` ones, in the order of choice."""
        seed = self.run["seed"] if seed is None else seed
        data = self.points.molecules
        if self.method == "balanced" and data is not None:
            return sample(data, count, chosen=chosen, permutations=symmetry_override(self.run, data.numbers))
        if self.method in ("random", "none") and self.slices == 1:
            return sample(self.points.inputs, count, self.method, chosen=chosen, seed=seed)
        manhattan = self.method not in ("random", "none") and self.run["kernel"] == "Laplacian"
        centre = self._centre if self.slices > 1 else None
        options = {"chosen": chosen, "slices": self.slices, "reference": centre, "manhattan": manhattan}
        return sample(self._vectors, count, self.method, seed=seed, **options)  # type: ignore[arg-type]

    def rest(self, taken: np.ndarray) -> np.ndarray:
        """The other points, in the order from which a test set is drawn."""
        if self.method == "random":
            return self.choose(len(self.points) - len(taken), taken)
        if self.slices > 1:
            members, _ = slices.cut(self._vectors, self._centre, self.slices)
            return slices.in_rotation([without(rows, taken) for rows in members])
        return without(np.arange(len(self.points)), taken)

    @cached_property
    def descriptor(self) -> FitOptions:
        """The classic model's descriptor; otherwise RE, with a reference that needs no labels."""
        if self._model_options is None:
            return descriptor_options(self.run, self.points)
        if self._model_options.classic:
            return self._model_options
        return FitOptions(reference=reference_geometry(self.run, self.points, by_value=False))

    @cached_property
    def _one_block(self) -> FitOptions:
        """Permuted blocks reorder the first, so it alone gives the same distances up to a factor."""
        if self.descriptor.arrangement != "permuted":
            return self.descriptor
        return replace(self.descriptor, arrangement=None, invariant_kernel=False)

    @cached_property
    def _vectors(self) -> np.ndarray:
        inputs = self.points.inputs
        return vectors(self.points, self._one_block, inputs) if self.points.molecules else inputs

    @cached_property
    def _centre(self) -> np.ndarray:
        if self.points.molecules is None or self.descriptor.reference is not None:
            return read_centre(self.run, self._vectors.shape[1], self.points.names)
        reference = reference_geometry(self.run, self.points, by_value=False)
        return vectors(self.points, self._one_block, reference[None])[0]
