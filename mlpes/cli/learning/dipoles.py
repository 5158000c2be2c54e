"""The report on a model's dipoles and their errors."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mlpes.cli.learning.judged import Judged, title
from mlpes.cli.learning.points import InputPoints
from mlpes.cli.run import Run
from mlpes.surface.dipoles.origins import origin_shift
from mlpes.surface.statistics import dipole_error_sizes

if TYPE_CHECKING:
    from mlpes.surface.model import Surface

_HELD_OUT = {"grid": "whole planes of the grid, which errs on the high side", "trajectory": "whole stretches"}


def require_dipoles(run: Run, available: bool) -> None:
    """Before any work."""
    if run.given("dipoleEstFile") and not available:
        raise run.error(
            "dipoleEstFile",
            "dipoleEstFile needs a model that is trained with dipoles; see dipoleKey and dipoleFile",
        )


def report_dipole_model(run: Run, model: Surface) -> None:
    """What each level of dipoles was learned from."""
    assert model.dipole_surface is not None
    levels = [level.info for level in model.dipole_surface.levels]
    run.results["dipole_model"] = levels
    for number, info in enumerate(levels):
        subject = "A correction to the dipoles" if number else "Dipoles"
        share = f" of {info['given']:,}" * (info["points"] < info["given"])
        run.say(f"  {subject} learned from {info['points']:,}{share} points over {info['highest']:,.0f} cm-1")
        if model.charge and info["origin"] != "coordinates":
            run.say(f"  These were about the centre of {info['origin']}; estimates are about the origin")


def report_dipole_errors(
    run: Run, model: Any, points: InputPoints, sets: list[Judged], aside: list[int] | None = None
) -> None:
    """The errors in each set that has dipoles. If only the training set has any, held-out errors follow.

    A run that has trained the model lists the points whose dipoles it set `aside`.
    """
    if points.molecules is None or not model.has_dipoles:
        return
    last, data = model.dipole_surface.levels[-1], points.molecules
    errors = {}
    if data.dipoles is not None:
        origin = run.get("dipoleOrigin") or last.info["origin"]
        labels = data.dipoles + origin_shift(data.numbers, data.xyz, model.charge, origin, "coordinates")
        labels[aside or []] = np.nan
        errors = {name: (found["dipoles"] - labels)[rows] for name, found, rows in sets if "dipoles" in found}
    sizes = {name: found for name, part in errors.items() if (found := dipole_error_sizes(part))}
    held_out = aside is not None and set(sizes) <= {"training"} and dipole_error_sizes(last.held_out_errors)
    if held_out:
        sizes["cross_validation"] = held_out
    for name, found in sizes.items():
        run.results.setdefault(name, {})["dipoles"] = found
    if sizes:
        run.say("\nErrors of dipoles (length of estimate - reference)")
        lines = [
            [title(name), f"{s['n']:,}", "debye", s["rmse"], s["mae"], s["largest"]]
            for name, s in sizes.items()
        ]
        run.table(["Set", "Points", "Unit", "RMSE", "MAE", "Largest"], lines)
    if held_out and last.info["design"] in _HELD_OUT:
        run.say(f"Cross-validation of the dipoles holds out {_HELD_OUT[last.info['design']]}.")
    if held_out and len(model.dipole_surface.levels) > 1:
        cheaper = [dipole_error_sizes(level.held_out_errors) for level in model.dipole_surface.levels[:-1]]
        run.results["cheaper_dipole_levels"] = cheaper
        listed = ", ".join(f"{level['rmse']:.3g}" for level in cheaper if level)
        run.note(f"That covers the last correction; cheaper levels have an RMSE of {listed} debye.")
