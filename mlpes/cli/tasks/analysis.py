"""analyze: the errors of estimates that are already in files."""

import numpy as np

from mlpes.cli.geometries import advising, file_layout
from mlpes.cli.learning.points import InputPoints
from mlpes.cli.learning.report import report_errors
from mlpes.cli.run import Run
from mlpes.molecules.labels import read_gradient_frames
from mlpes.molecules.reading import read
from mlpes.molecules.tables import read_column
from mlpes.molecules.units import conversion
from mlpes.runtime.errors import InputError
from mlpes.surface.estimates import Estimates


def analyze(run: Run) -> None:
    estimates: Estimates = {}
    values = gradients = unit = None
    if "YestFile" in run:
        values, unit, source = _reference_values(run)
        with advising(Ykey="YestKey"):
            found, own = read_column(run["YestFile"], run["YestKey"])
        found = found * (conversion(own, run["Yunit"] or unit or "hartree") if own else 1)
        values, estimates["values"] = _paired(run, values, source, found, "YestFile")
    if "YgradXYZestFile" in run:
        if "YgradXYZfile" not in run:
            raise run.error("YgradXYZestFile", "YgradXYZestFile needs YgradXYZfile to be compared with")
        gradients = read_gradient_frames(run["YgradXYZfile"])[0]
        found = read_gradient_frames(run["YgradXYZestFile"], gradients.shape[1])[0]
        gradients, estimates["gradients"] = _paired(
            run, gradients, run["YgradXYZfile"], found, "YgradXYZestFile"
        )
        gradients[np.isnan(estimates["gradients"])] = np.nan
    counts = sorted({len(part) for part in estimates.values()})
    if len(counts) > 1:
        raise InputError(
            f"{len(estimates['gradients'])} gradients, but {len(estimates['values'])} values",
            run["YgradXYZfile"],
        )
    points = InputPoints(
        "", np.empty((counts[0], 0)), None, values, gradients, run["Yunit"] or unit or "hartree"
    )
    report_errors(run, points, [("all", estimates, np.arange(len(points)))])
    if values is not None:
        line = run.results["all"]
        run.say(f"estimate = {line['a']:.6g} + {line['b']:.8g} x reference; R^2 = {line['r2']:.10f}")


def _reference_values(run: Run) -> tuple[np.ndarray, str | None, str]:
    """The values, the unit that their file implies, and its name."""
    if "Yfile" in run:
        return *read_column(run["Yfile"], run["Ykey"]), run["Yfile"]
    if "XYZfile" in run:
        data = read(
            run["XYZfile"], key=run["Ykey"], unit=run["Yunit"], require_labels=True, **file_layout(run)
        )
        if data.energies is not None:
            return data.energies, data.unit, run["XYZfile"]
    raise run.error("YestFile", "YestFile needs Yfile to be compared with")


def _paired(
    run: Run, labels: np.ndarray, source: str, found: np.ndarray, name: str
) -> tuple[np.ndarray, np.ndarray]:
    limit = run["Nuse"]
    for part, path in ((labels, source), (found, run[name])):
        if limit is not None and len(part) < limit:
            raise InputError(f"{len(part)} entries, fewer than Nuse={limit}", path)
    if len(found[:limit]) != len(labels[:limit]):
        raise InputError(f"{len(found)} estimates, but {source} has {len(labels)} entries", run[name])
    return labels[:limit], found[:limit]
