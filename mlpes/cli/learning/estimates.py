"""Finding which estimates a run needs, and writing those that its keywords name."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mlpes.cli.learning.points import InputPoints
from mlpes.cli.run import Run
from mlpes.molecules import writing
from mlpes.surface.estimates import Estimates

OUTPUTS = {
    "YestFile": "values",
    "YestT": "values",
    "YgradXYZestFile": "gradients",
    "YgradXYZestT": "gradients",
    "YgradEstFile": "gradients",
    "YuncertaintyFile": "uncertainties",
    "iOutsideOut": "outside",
    "hessianEstFile": "hessians",
    "dipoleEstFile": "dipoles",
    "selfCorrect": "layers",
}
_OF_GEOMETRIES = (
    "YgradXYZestFile",
    "YgradXYZestT",
    "hessianEstFile",
    "YuncertaintyFile",
    "iOutsideOut",
    "dipoleEstFile",
)
_HESSIAN_ELEMENTS_AT_ONCE = 1_000_000
_MOST_CHECKED = 10_000  # Checking the range of a classic model adds half to the time of predicting.


def requested(run: Run, points: InputPoints) -> set[str]:
    """The quantities that output files need for every point."""
    if points.molecules is None:
        for name in run.given(*_OF_GEOMETRIES):
            raise run.error(name, f"{name} needs geometries (XYZfile); XfileIn has YestFile and YgradEstFile")
    elif run.given("YgradEstFile"):
        raise run.error("YgradEstFile", "YgradEstFile needs XfileIn; for geometries, use YgradXYZestFile")
    return {OUTPUTS[name] for name in run.given(*OUTPUTS)}


def reported(points: InputPoints, classic: bool) -> set[str]:
    """The quantities that the report needs besides values."""
    checked = not classic or len(points) <= _MOST_CHECKED
    polar = points.molecules is not None and points.molecules.dipoles is not None
    wanted = {"outside": checked, "gradients": points.gradients is not None, "dipoles": polar}
    return {name for name in wanted if wanted[name]}


def write_estimates(run: Run, points: InputPoints, estimates: Estimates, model: Any) -> None:
    for name, pieces in output_texts(run, points, estimates, model):
        writing.write_text(run[name], pieces)


def output_texts(
    run: Run, points: InputPoints, estimates: Estimates, model: Any, earlier: int = 0
) -> Iterator[tuple[str, Iterator[str]]]:
    """Each output keyword with its text, for points that follow `earlier` ones in the input file.

    Gradients and Hessians have each frame's atoms in the order of that file.
    """
    data, baseline = points.molecules, points.baseline
    if "hessianEstFile" in run:  # First, since some kernels refuse it.
        yield "hessianEstFile", _hessian_text(model, points)
    for name in run.given("YestFile", "YuncertaintyFile", "dipoleEstFile"):
        yield name, writing.value_text(estimates[OUTPUTS[name]])
    if "YgradEstFile" in run:  # In the file's order of columns, unless Xcolumns lists them.
        order = slice(None) if run.given("Xcolumns") else np.argsort(points.columns)
        yield "YgradEstFile", writing.value_text(estimates["gradients"][:, order])
    if baseline is not None and "YestT" in run:
        yield "YestT", writing.value_text(estimates["values"] + baseline.values)
    if data is None:
        return
    if "YgradXYZestFile" in run:
        yield "YgradXYZestFile", writing.gradient_text(data.in_file_order(estimates["gradients"]))
    if baseline is not None and "YgradXYZestT" in run:
        totals = estimates["gradients"] + baseline.gradients
        yield "YgradXYZestT", writing.gradient_text(data.in_file_order(totals))
    if "iOutsideOut" in run:
        yield "iOutsideOut", writing.index_text(earlier + np.flatnonzero(estimates["outside"] > 0))


def _hessian_text(model: Any, points: InputPoints) -> Iterator[str]:
    assert points.molecules is not None
    atoms = points.inputs.shape[1]
    step = max(1, _HESSIAN_ELEMENTS_AT_ONCE // (3 * atoms) ** 2)
    for start in range(0, len(points), step):
        part = points.molecules[start : start + step]
        hessians = model.hessians(part.xyz)
        for _ in range(2):  # Reorder the rows, then the columns.
            rows = part.in_file_order(hessians.reshape(len(part), atoms, 3, -1))
            hessians = rows.reshape(hessians.shape).transpose(0, 2, 1)
        yield from writing.hessian_text(hessians)


def stem(path: str) -> str:
    """A file's name without folder and endings, from which MLatom derives the names of side files."""
    return Path(path.removesuffix(".gz")).stem


def layer_files(count: int, label_stem: str | None) -> dict[str, tuple[str, int]]:
    """MLatom's files for self-correction: name -> what it holds, and of which layer (from 0)."""
    files = {f"ylayer{layer + 1}.dat": ("sum", layer) for layer in range(count)}
    files |= {f"yest{layer + 1}.dat": ("own", layer) for layer in range(1, count)}
    if label_stem is not None:
        files |= {
            f"deltaRef-{label_stem}_layer{layer + 1}.dat": ("left", layer) for layer in range(count - 1)
        }
    return files


def claim_side_files(run: Run, names: Collection[str]) -> list[str]:
    """The derived files that may be written: all but those that the run reads or writes under a keyword."""
    free = [name for name in names if not run.touches(name)]
    for name in free:
        run.claim(name, side_file=True)
    for name in sorted(set(names) - set(free)):
        run.note(f"The side file {name} is not written, since this run uses that name.")
    return free


def write_layers(
    files: dict[str, tuple[str, int]], points: InputPoints, sums: np.ndarray, labelled: np.ndarray
) -> None:
    """`labelled` are the rows that the label file lists, in its order."""
    for path, (content, layer) in files.items():
        if layer >= sums.shape[1]:
            continue
        if content == "left":
            assert points.values is not None
            writing.write_values(path, (points.values - sums[:, layer])[labelled])
        else:
            writing.write_values(path, sums[:, layer] - (sums[:, layer - 1] if content == "own" else 0))
