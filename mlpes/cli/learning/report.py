"""The report on a model and its errors, in text and in the run's results."""

from typing import Any

import numpy as np

from mlpes.cli.learning.dipoles import report_dipole_model
from mlpes.cli.learning.judged import Judged, heights_above_lowest, title
from mlpes.cli.learning.points import InputPoints
from mlpes.cli.run import Run
from mlpes.molecules.units import conversion
from mlpes.surface.estimates import Estimates
from mlpes.surface.statistics import error_sizes, error_statistics, errors_by_range, interval_coverage
from mlpes.surface.suspects import Suspect, describe_suspects

_MEASURES = {"rmse": "RMSE", "mae": "MAE", "mse": "Mean", "largest": "Largest"}
_PARAMETERS = {
    "sigma": "sigma",
    "c": "c",
    "lambda": "lambda",
    "gradient_lambda": "lambdaGradXYZ",
    "prior": "prior",
}
_HELD_OUT = {
    "grid": "The points form a grid or cuts. Cross-validation holds out whole planes, and is "
    "scaled to the gaps between them.",
    "trajectory": "The points lie along a trajectory. Cross-validation holds out whole stretches of it.",
}


def report_model(run: Run, model: Any, heading: str = "Model") -> None:
    """Name the model, and say what it found and chose."""
    info = run.results["model"] = model.info
    run.say(f"{heading}: {info['model']}")
    for line in info.get("summary", ()):
        run.say(f"  {line}")
    if unmoved := getattr(model, "unmoved", None):
        run.results["unmoved"] = unmoved.names
        run.note(
            f"{unmoved}. The model knows nothing of geometries that differ in this, and gives no frequencies."
        )
    for number, layer in enumerate(info.get("layers", ()) if info["model"] != "automatic" else (), 1):
        values = [f"{name} = {layer[key]:.6g}" for key, name in _PARAMETERS.items() if layer.get(key)]
        if layer.get("validation_error") is not None:
            values.append(f"validation error = {layer['validation_error']:.4g}")
        run.say("  " + f"Layer {number}: " * (len(info["layers"]) > 1) + ", ".join(values))
    if getattr(model, "has_dipoles", False):
        report_dipole_model(run, model)


def report_suspects(run: Run, suspects: list[Suspect], set_aside: bool, key: str = "suspects") -> None:
    run.results[key] = [suspect.counted_from_one() for suspect in suspects]
    if suspects:
        run.note(describe_suspects(suspects, set_aside) + ".")


def report_design(run: Run, model: Any) -> None:
    """Say what cross-validation held out, unless that was single points."""
    kind = run.results["design"] = model.error_models[-1].design.kind
    if kind != "scattered":
        run.say(_HELD_OUT[kind])


def report_cheaper_levels(run: Run, model: Any) -> None:
    """A model of several levels is cross-validated level by level, so the last one's errors are not all."""
    held_out = [one.held_out_errors() for one in model.error_models[:-1]]
    found = [error_sizes(errors[~np.isnan(errors)], model.unit) for errors in held_out if errors is not None]
    run.results["cheaper_levels"] = found
    listed = ", ".join(f"{level['rmse_cm1']:.4g}" for level in found)
    run.note(f"Cross-validation covers the last correction; cheaper levels add their RMSE of {listed} cm-1.")


def report_outside(run: Run, estimates: Estimates) -> None:
    """Count the predictions that are extrapolations."""
    if "outside" in estimates:
        flags = estimates["outside"]
        report_outside_count(run, int(np.nansum(flags)), int((~np.isnan(flags)).sum()))


def report_outside_count(run: Run, count: int, total: int) -> None:
    run.results["outside"] = count
    if total:
        hint = "; iOutsideOut lists them" if count and not run.given("iOutsideOut") else ""
        run.say(f"Outside the training data: {count:,} of {total:,} predictions{hint}")


def report_errors(run: Run, points: InputPoints, sets: list[Judged]) -> None:
    """Errors of values and gradients for each set, and the details of the last."""
    run.results["unit"] = points.unit
    valued = _report_quantity(run, points, sets, "values")
    if valued:
        _report_layers(run, points, valued)
        _report_details(run, points, valued[-1])
        if "plotOut" in run:
            from mlpes.cli.learning.plots import plot_errors

            plot_errors(run, points, valued)
    _report_quantity(run, points, sets, "gradients")


def _report_quantity(run: Run, points: InputPoints, sets: list[Judged], quantity: str) -> list[Judged]:
    """The table for one kind of label. Returns the sets that have such labels, cut down to them."""
    labels, judged, lines = getattr(points, quantity), [], []
    if labels is None:
        return []
    per = "/Angstrom" if quantity == "gradients" else ""
    for name, estimates, rows in sets:
        rows = rows[~np.isnan(labels.reshape(len(labels), -1)[rows, 0])]
        if quantity not in estimates or not len(rows):
            continue
        found = error_statistics(estimates[quantity], labels, points.unit, rows)
        for point in (found["largest_positive"], found["largest_negative"], *found["outliers"]):
            point["index"] += 1  # Reports count as files do.
        run.results.setdefault(name, {}).update({"gradients": found} if per else found)
        judged.append((name, estimates, rows))
        lines.append(
            [
                title(name),
                f"{len(rows):,}",
                points.unit + per if points.unit else "",
                *(found[key] for key in _MEASURES),
            ]
        )
        if points.unit not in (None, "cm-1"):
            lines.append(["", "", f"cm-1{per}", *(found[f"{key}_cm1"] for key in _MEASURES)])
    if lines:
        subject = "gradient components" if per else "the correction" if points.baseline else "values"
        run.say(f"\nErrors of {subject} (estimate - reference)")
        run.table(["Set", "Points", "Unit" if points.unit else "", *_MEASURES.values()], lines)
    return judged


def _shown(points: InputPoints) -> tuple[str, str]:
    """The ending of the result keys that details are shown in, and words for their unit."""
    return ("_cm1", ", cm-1") if points.unit else ("", "")


def _report_layers(run: Run, points: InputPoints, sets: list[Judged]) -> None:
    assert points.values is not None
    ending, unit = _shown(points)
    columns = {}
    for name, estimates, rows in sets:
        if "layers" in estimates and estimates["layers"].shape[1] > 1:
            errors = estimates["layers"][rows] - points.values[rows, None]
            columns[name] = run.results[name]["layers"] = [
                error_sizes(layer, points.unit) for layer in errors.T
            ]
    if columns:
        run.say(f"\nRMSE after each layer{unit}")
        lines = [
            [number, *(found[f"rmse{ending}"] for found in layer)]
            for number, layer in enumerate(zip(*columns.values()), 1)
        ]
        run.table(["Layer", *map(title, columns)], lines)


def _report_details(run: Run, points: InputPoints, judged: Judged) -> None:
    assert points.values is not None
    name, estimates, rows = judged
    errors, results = estimates["values"][rows] - points.values[rows], run.results[name]
    ending, unit = _shown(points)
    results["ranges"] = errors_by_range(errors, heights_above_lowest(points)[rows], points.unit)
    if len(results["ranges"]) > 1:
        axis = "energy above the lowest point" if points.unit else "value"
        run.say(f"\n{title(name).capitalize()} errors by {axis}{unit}")
        lines = [
            [
                f"{found['from']:,.10g} to {found['to']:,.10g}",
                f"{found['n']:,}",
                *(found[key + ending] for key in _MEASURES),
            ]
            for found in results["ranges"]
        ]
        run.table(["Range", "Points", *_MEASURES.values()], lines)
    factor = conversion(points.unit, "cm-1") if points.unit else 1.0
    worst = ", ".join(f"{point['index']} ({point['error'] * factor:+.4g})" for point in results["outliers"])
    run.say(f"\nWorst points by index (error{unit}): {worst}")
    if "uncertainties" in estimates:
        results["coverage"] = interval_coverage(errors, estimates["uncertainties"][rows])
        run.say(f"Errors inside the 95 % interval: {100 * results['coverage']:.1f} %")
