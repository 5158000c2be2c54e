"""useMLmodel, and estAccMLmodel with a saved model."""

import os
from contextlib import ExitStack
from itertools import chain
from typing import Any

import numpy as np

import mlpes
from mlpes.cli.keywords.surface import LAYERED_MODEL
from mlpes.cli.learning import estimates as estimating
from mlpes.cli.learning import subsets
from mlpes.cli.learning.chooser import Chooser
from mlpes.cli.learning.dipoles import report_dipole_errors, require_dipoles
from mlpes.cli.learning.estimates import requested, write_estimates
from mlpes.cli.learning.points import InputPoints, has_geometries_alone, read_in_parts, read_points
from mlpes.cli.learning.report import (
    Judged,
    report_errors,
    report_model,
    report_outside,
    report_outside_count,
)
from mlpes.cli.run import Run
from mlpes.molecules.writing import text_file
from mlpes.runtime.errors import InputError
from mlpes.runtime.progress import progress
from mlpes.surface.estimates import Estimates, estimate
from mlpes.surface.options import FitOptions

_MOST_PRINTED = 20


def use_model(run: Run) -> None:
    path = run["MLmodelIn"] or LAYERED_MODEL
    if "MLmodelIn" not in run:
        if not os.path.exists(path):
            raise run.error(
                "selfCorrect", f"there is no {path}, where selfCorrect saves by default; give MLmodelIn="
            )
        run.protect(path)
    model = mlpes.load(path)
    if not isinstance(model, mlpes.Surface) and _is_cost_model(model):
        from mlpes.cli.tasks.cost import use_cost_model

        use_cost_model(run, model)
        return
    to_files = run.given(*estimating.OUTPUTS) and not run.given("selfCorrect")
    if to_files and isinstance(model, mlpes.Surface) and has_geometries_alone(run):
        _predict_in_parts(run, model)
        return
    points = _points_for(run, model, training=False)
    written = requested(run, points)
    polar = points.molecules is not None and points.molecules.dipoles is not None
    if not (written or points.labelled.any() or polar or len(points) <= _MOST_PRINTED):
        raise run.error("", "useMLmodel needs a file for its estimates, such as YestFile=")
    estimates = _predict(run, model, points, written)
    sets: list[Judged] = [("test", estimates, np.arange(len(points)))]
    if points.labelled.any():
        report_errors(run, points, sets)
    elif not written and len(points) <= _MOST_PRINTED:
        run.results["estimates"] = estimates["values"]
        header = f"Estimate ({model.unit})" if points.molecules else "Estimate"
        run.table(
            ["Point", header], [(row, f"{value:.10f}") for row, value in enumerate(estimates["values"], 1)]
        )
    report_dipole_errors(run, model, points, sets)


def judge_saved_model(run: Run) -> None:
    """The data are split only if keywords say how, since a random split says nothing about a saved model."""
    for name in run.given("MLmodelOut", "CVtest", "LOOtest", "XfileOut", "XYZsortedFileOut"):
        raise run.error(name, f"{name} does not go with MLmodelIn, which tests a model without training")
    model = mlpes.load(run["MLmodelIn"])
    if type(model).__name__ == "CostModel":
        raise run.error("MLmodelIn", "this is a cost model; test it with useMLmodel and Yfile")
    points = _points_for(run, model, training=True)
    rows, lists = {"test": np.arange(len(points))}, {}
    outputs = ("iTrainOut", "iTestOut", "iSubtrainOut", "iValidateOut", "XYZtrainOut")
    if run.given("sampling", "Ntrain", "Ntest", "iTrainIn", "iTestIn", *outputs):
        chooser = Chooser(run, points, FitOptions())
        split = subsets.with_validation(run, chooser, subsets.main_split(run, chooser, hold_out=True))
        rows, lists = {"training": split.train, "test": split.test}, subsets.claim_index_files(run, [split])
        subsets.write_geometries(run, "XYZtrainOut", chooser, split.train)
    estimates = _predict(run, model, points, requested(run, points))
    subsets.write_index_files(lists)
    sets: list[Judged] = [(name, estimates, indices) for name, indices in rows.items()]
    report_errors(run, points, sets)
    report_dipole_errors(run, model, points, sets)


def _is_cost_model(model: object) -> bool:
    from mlpes.cost.model import CostModel

    return isinstance(model, CostModel)


def _points_for(run: Run, model: Any, training: bool) -> InputPoints:
    surface = isinstance(model, mlpes.Surface)
    if bool(run.given("XYZfile")) != surface:
        wanted, kind = ("XYZfile", "geometries") if surface else ("XfileIn", "vectors")
        raise run.error("MLmodelIn", f"the model was trained on {kind}, so it needs {wanted}")
    points = read_points(run, training=training, model=model)
    if not surface and points.inputs.shape[1] != model.width:
        raise InputError(
            f"vectors of length {points.inputs.shape[1]}, but the model takes {model.width}", points.path
        )
    run.say(points.describe())
    _introduce(run, model, points)
    return points


def _introduce(run: Run, model: Any, points: InputPoints) -> None:
    polar = points.molecules is not None and model.has_dipoles
    require_dipoles(run, polar)
    if not polar and points.molecules is not None and points.molecules.dipoles is not None:
        run.note("The data have dipoles, but the model was trained without any.")
    report_model(run, model)
    if model.is_correction and points.baseline is None:
        run.note("The model is a bare correction; deltaLearn with Yb and YestT adds it to a baseline.")


def _predict_in_parts(run: Run, model: Any) -> None:
    """Read, predict and write in turn, so that a grid of any length fits in memory."""
    parts = read_in_parts(run, model)
    points = next(parts)
    quantities = requested(run, points) | estimating.reported(points, model.info["model"] != "automatic")
    _introduce(run, model, points)
    done = outside = 0
    with ExitStack() as stack, progress("Parts of the grid") as advance:
        files = {name: stack.enter_context(text_file(run[name])) for name in run.given(*estimating.OUTPUTS)}
        for part in chain([points], parts):
            estimates = estimate(model, part.inputs, quantities)
            for name, pieces in estimating.output_texts(run, part, estimates, model, done):
                files[name](pieces)
            done, outside = done + len(part), outside + int(np.sum(estimates.get("outside", 0)))
            advance()
    run.say(points.describe(done))
    run.results["points"] = done
    if "outside" in quantities:
        report_outside_count(run, outside, done)


def _predict(run: Run, model: Any, points: InputPoints, written: set[str]) -> Estimates:
    layer_files = {}
    if "selfCorrect" in run:
        count = len(model.info["layers"])
        if "nlayers" in run and run["nlayers"] != count:
            raise run.error("nlayers", f"nlayers={run['nlayers']}, but the model has {count}")
        layer_files = estimating.layer_files(count, None)
        layer_files = {path: layer_files[path] for path in estimating.claim_side_files(run, layer_files)}
    estimates = estimate(
        model, points.inputs, written | estimating.reported(points, model.info["model"] != "automatic")
    )
    write_estimates(run, points, estimates, model)
    if layer_files:
        estimating.write_layers(layer_files, points, estimates["layers"], np.arange(len(points)))
    run.results["points"] = len(points)
    report_outside(run, estimates)
    return estimates
