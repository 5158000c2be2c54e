"""The tasks makeGrid and label."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mlpes.campaign.choice import METHOD_NAMES, choose_dipole_method, choose_method
from mlpes.campaign.labelling import Calculations, Labels, compute_labels, core_time, share_work
from mlpes.campaign.method import Method
from mlpes.cli.geometries import file_layout
from mlpes.cli.run import Run
from mlpes.cli.tasks.jobs import chosen_engine, only_looks, report_failures
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.electrons import ElectronicState, state_in_file, states_in_file
from mlpes.molecules.elements import formula
from mlpes.molecules.reading import read_geometries
from mlpes.molecules.writing import (
    dipole_fields,
    energy_fields,
    write_dipoles,
    write_text,
    write_values,
    write_xyz,
    xyz_text,
)
from mlpes.runtime.errors import FitError, InputError


def _method_settings(run: Run) -> dict[str, Any]:
    given = {name: run[name] for name in METHOD_NAMES if name in run}
    if "parameters" in given:
        from mlpes.campaign.yamlfile import inline_mapping

        with run.blaming("parameters"):
            given["parameters"] = inline_mapping(given["parameters"])
    return given


def _method(run: Run, states: Iterable[ElectronicState]) -> Method:
    """The method that the keywords give, which must not contradict the `states` in the geometry file."""
    given = _method_settings(run)
    try:
        method = choose_method(given)
        for state in dict.fromkeys(states):
            method.in_state(state)
    except InputError as error:
        blamed = error.setting if error.setting in given else next(iter(given))
        raise run.error(blamed, str(error)) from error
    return method


def make_grid(run: Run) -> None:
    """Draw a grid about the minimum nearest to a rough geometry."""
    from mlpes.campaign import grid as grids

    start = read_geometries(run["XYZfile"], **file_layout(run))
    if len(start) > 1:
        raise run.error("XYZfile", f"makeGrid starts from one geometry, but the file has {len(start):,}")
    stated = state_in_file(run["XYZfile"], start)
    method = _method(run, [stated]).in_state(stated)
    sizes = {"points": run["Npoints"], "max_energy": run["maxEnergy"], "seed": run["seed"]}
    running = {"engine": chosen_engine(run), "retry_failed": run["retryFailed"]}
    grid = grids.make_grid(start.numbers, start.xyz[0], method, run["workDir"], **sizes, **running)
    comments = [f"estimate={energy:.1f} unit=cm-1{method.state.comment}" for energy in grid.estimates]
    write_xyz(run["XYZfileOut"], start.numbers, grid.data.xyz, comments, decimals=8)
    run.say(
        f"Minimum of {formula(start.numbers, method.state.numbers[0])} by {method.title}: "
        f"{grid.minimum_energy:.8f} hartree"
    )
    rows = []
    for down, up in zip(grid.arms[::2], grid.arms[1::2]):
        values = np.array([up.coordinate.value, down.values[-1], up.values[-1]])
        shown = (
            [f"{value:.4f}" for value in values]
            if up.coordinate.kind == "bond"
            else [f"{value:.2f}" for value in np.degrees(values)]
        )
        rows.append([f"{up.coordinate.kind} {up.coordinate.name}", *shown])
    run.table(["Angstrom, degrees", "minimum", "cut from", "to"], rows)
    run.say(
        f"{run['XYZfileOut']} has {len(grid.data):,} geometries up to {run['maxEnergy']:,.0f} cm-1, with a "
        f"median of {np.median(grid.estimates):,.0f}.\n"
        f"Calculations: {grid.computed} computed, {grid.reused} reused, {grid.failed} failed."
    )
    counts = {name: getattr(grid, name) for name in ("minimum_energy", "computed", "reused", "failed")}
    run.results.update(counts, points=len(grid.data), minimum=grid.data.xyz[0])
    if "plotOut" in run:
        with run.figure() as (axes,):
            axes.hist(grid.estimates, bins=50)
            axes.set(xlabel="Estimated energy above the minimum / cm$^{-1}$", ylabel="Geometries")


def _geometries(run: Run) -> Any:
    """A data set of one molecule, or else frames of several."""
    from mlpes.cost.timings import read_molecules
    from mlpes.molecules.comments import is_periodic
    from mlpes.molecules.frames import read_frames

    path, unit = run["XYZfile"], run["XYZunit"]
    try:
        frames = read_frames(path)
    except InputError:
        frames = []  # Another format, or a fault that the data set's reader names.
    if len({frame.numbers.tobytes() for frame in frames}) < 2:
        return read_geometries(path, **file_layout(run))
    for frame in frames:
        if is_periodic(frame.comment):
            raise InputError("periodic cells are not supported; mlpes labels molecules", path, frame.line + 1)
    return [(frame.numbers, frame.xyz) for frame in read_molecules(path, unit).frames]


def _cost_model(run: Run) -> Any:
    if "costModelIn" not in run:
        return None
    from mlpes.cost.model import CostModel
    from mlpes.loading import load

    model = load(run["costModelIn"])
    if not isinstance(model, CostModel):
        raise run.error("costModelIn", "costModelIn needs a model from createCostModel")
    return model


def _calculations(run: Run, geometries: Any) -> tuple[Calculations, Calculations | None]:
    """Those of the energies, and those of the dipoles if another method gives them."""
    states = states_in_file(run["XYZfile"], geometries)
    method, dipole_method = _method(run, states), None
    if asking := [
        name for name in ("dipoleMethod", "dipolePattern", "dipoles", "dipoleFileOut") if name in run
    ]:
        with run.blaming(asking[0]):
            level = run["dipoleMethod"]
            source = True if level is None else choose_dipole_method(_method_settings(run), level)
            method, dipole_method = share_work(method, source)
    calculations = Calculations(geometries, method, run["workDir"], _cost_model(run), states)
    with run.blaming("dipoleMethod"):
        return calculations, calculations.by(dipole_method) if dipole_method else None


def label(run: Run) -> None:
    """Compute the labels that the work folder lacks, and write them all."""
    geometries = _geometries(run)
    (calculations, for_dipoles), engine = _calculations(run, geometries), chosen_engine(run)
    if run["checkLabels"] and not isinstance(geometries, Dataset):
        raise run.error(
            "checkLabels", "checkLabels needs geometries of one molecule, with the atoms in one order"
        )
    count = run["Npoints"]
    if count and count > len(geometries):
        raise run.error("Npoints", f"Npoints={count}, but the file has only {len(geometries):,} geometries")
    batch = calculations.batch(range(count or len(geometries)))
    if only_looks(run, batch, engine):
        if run["dryRun"] and (seconds := calculations.predicted_seconds(count)):
            run.say(f"Predicted cost: {core_time(seconds * engine.threads / 3600)}")
        if for_dipoles and not run["cancel"]:
            left = run.results["dipoles_pending"] = len(
                for_dipoles.batch(range(count or len(geometries))).pending()
            )
            run.say(f"Dipoles by {for_dipoles.method.title}: {left:,} pending")
        return
    labels = compute_labels(calculations, for_dipoles, engine, count, run["retryFailed"])
    if not len(labels.good):
        raise FitError(
            f"every calculation failed, the first with: {labels.failures[0]}. retryFailed tries again"
        )
    _report_labels(run, calculations, labels)
    if for_dipoles and labels.dipole_labels:
        _report_dipoles(run, for_dipoles.method, labels.dipole_labels)
    if run["dipoleFileOut"] and labels.dipoles is not None:
        write_dipoles(run["dipoleFileOut"], labels.dipoles)
    if run["YfileOut"]:
        write_values(run["YfileOut"], labels.energies)
    if run["XYZfileOut"]:
        frames = (_labelled_frame(geometries, labels, k, calculations.states[k]) for k in labels.good)
        write_text(run["XYZfileOut"], frames)
    if run["checkLabels"]:
        from mlpes.campaign.fitting import fit_checked

        found = fit_checked(geometries, [labels.energies])[1]
        run.results["contradicted"] = [
            {"geometry": one.index + 1, "deviation": one.deviation} for one in found
        ]
        run.results["suspects"] = [suspect.counted_from_one() for suspect in found]
        run.say(f"{len(found)} labels are contradicted by their neighbours.")
        for one in found:
            run.say(f"  geometry {one.index + 1} lies {one.deviation:+,.1f} cm-1 from what the others give")


def _labelled_frame(geometries: Any, labels: Labels, index: int, state: ElectronicState) -> str:
    numbers, xyz = (
        (geometries.numbers, geometries.xyz[index]) if isinstance(geometries, Dataset) else geometries[index]
    )
    energy = energy_fields(labels.energies[index], "hartree")
    dipole = dipole_fields(None if labels.dipoles is None else labels.dipoles[index])
    times = f"seconds={labels.seconds[index]:.4f} cpu_seconds={labels.cpu_seconds[index]:.4f}"
    return "".join(xyz_text(numbers, xyz, [f"{energy}{dipole}{state.comment} {times}"]))


def _report_labels(run: Run, calculations: Calculations, labels: Labels) -> None:
    method, states = calculations.method, sorted({state.numbers for state in calculations.states})
    if states != [(0, 0)]:
        run.say(
            f"Charge and unpaired electrons: {'; '.join(f'{charge}, {spin}' for charge, spin in states)}."
        )
    title = f"{method.title} with dipoles" if method.computes_dipoles else method.title
    run.results.update(_report_counts(run, title, labels))
    if labels.failed:
        run.note(
            "failed geometries are nan in YfileOut and left out of XYZfileOut; retryFailed tries them again."
        )
    if not run.given("YfileOut", "XYZfileOut", "dipoleFileOut"):
        run.note(f"the energies are kept in {run['workDir']}; YfileOut or XYZfileOut writes them out.")


def _report_dipoles(run: Run, method: Method, labels: Labels) -> None:
    if not len(labels.good):
        reason = next(iter(labels.failures.values()))
        raise FitError(f"every dipole failed, the first with: {reason}. retryFailed tries again")
    run.results["dipole_labels"] = _report_counts(run, f"Dipoles by {method.title}", labels)
    if labels.failed:
        run.note("a geometry whose dipole failed keeps its energy, and is nan in dipoleFileOut.")


def _report_counts(run: Run, title: str, labels: Labels) -> dict[str, Any]:
    """Say what one method computed, and return the same for the JSON."""
    seconds = float(np.nansum(labels.seconds))
    run.say(
        f"{title}: {labels.computed:,} computed, {labels.reused:,} reused, {labels.failed:,} failed; "
        f"{seconds / len(labels.good):.3g} s a calculation."
    )
    report_failures(run, {f"geometry {index + 1}": why for index, why in labels.failures.items()})
    counts = {name: getattr(labels, name) for name in ("computed", "reused", "failed")}
    failures = [{"geometry": index + 1, "reason": why} for index, why in labels.failures.items()]
    return {**counts, "seconds": seconds, "failures": failures}
