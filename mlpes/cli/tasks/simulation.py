"""The tasks geomopt, ts and freq."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mlpes.cli.geometries import file_layout
from mlpes.cli.run import Run
from mlpes.cli.tasks.harmonic import frequency_options, report_frequencies
from mlpes.cli.tasks.on_surface import energy_comments, file_order, load_surface, note_outside
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.reading import read_geometries
from mlpes.molecules.units import conversion
from mlpes.molecules.writing import write_xyz
from mlpes.runtime.errors import FitError
from mlpes.simulation.optimising import Optimisation, optimise, optimise_with_ase

if TYPE_CHECKING:
    from mlpes.surface.model import Surface


def find_minima(run: Run) -> None:
    _optimise_all(run, saddle=False)


def find_transition_states(run: Run) -> None:
    _optimise_all(run, saddle=True)


def frequencies(run: Run) -> None:
    surface = load_surface(run)
    data = read_geometries(run["XYZfile"], like=surface, **file_layout(run))
    options = frequency_options(run, data)
    run.results["unit"] = surface.unit
    run.results["geometries"] = [
        report_frequencies(run, surface, data, frame, options) for frame in range(len(data))
    ]
    note_outside(run, surface, data.xyz)


def _optimise_all(run: Run, saddle: bool) -> None:
    surface = load_surface(run)
    data = read_geometries(run["XYZfile"], like=surface, **file_layout(run))
    options = frequency_options(run, data) if run["freq"] else None
    paths = [f"opttraj{frame + 1}.xyz" for frame in range(len(data))] if run["dumpOptTrajs"] else []
    for path in paths:
        run.claim(path, side_file=True)
    optimizer = _optimizer(run, saddle)
    limits = run["ase.fmax"], run["ase.steps"]
    results = [
        optimise_with_ase(surface, xyz, optimizer, *limits)
        if optimizer
        else optimise(surface, xyz, saddle, *limits)
        for xyz in data.xyz
    ]
    for frame, (path, result) in enumerate(zip(paths, results)):
        order = file_order(data, frame)
        write_xyz(
            path, data.numbers[order], result.path[:, order], energy_comments(result.energies, surface.unit)
        )
    data = replace(data, xyz=np.array([result.xyz for result in results]))
    _report_optimisations(run, surface, data, results)
    if failed := [str(frame + 1) for frame, result in enumerate(results) if not result.converged]:
        goal = "transition state" if saddle else "minimum"
        raise FitError(
            f"no {goal} was reached from geometry {', '.join(failed[:10])} within {run['ase.steps']} steps "
            f"({run['optXYZ']} has the last step); start closer, or raise ase.steps or ase.fmax"
        )
    if options is not None:
        for frame, entry in enumerate(run.results["geometries"]):
            entry.update(report_frequencies(run, surface, data, frame, options))


def _optimizer(run: Run, saddle: bool) -> str | None:
    """The name of the optimiser of ASE to use, or None to follow the Hessian."""
    if saddle and "ase.optimizer" in run:
        raise run.error("ase.optimizer", "ASE's optimisers find minima only; leave ase.optimizer out for ts")
    if "optProg" in run and (saddle or run["optProg"] != "ASE"):
        run.note(f"optProg={run['optProg']} is not started: mlpes optimises by itself.")
    return run["ase.optimizer"] or ("BFGS" if run["optProg"] == "ASE" and not saddle else None)


def _report_optimisations(run: Run, surface: Surface, data: Dataset, results: list[Optimisation]) -> None:
    numbers = data.in_file_order(np.tile(data.numbers, (len(data), 1)))
    xyz, energies = data.in_file_order(data.xyz), np.array([result.energies[-1] for result in results])
    write_xyz(run["optXYZ"], numbers, xyz, energy_comments(energies, surface.unit))
    if run["printAll"] and not run["printMin"]:
        steps = [
            (i, step, f"{e:.10f}") for i, r in enumerate(results, 1) for step, e in enumerate(r.energies)
        ]
        run.table(["geometry", "step", f"energy / {surface.unit}"], steps)
    run.table(
        ["geometry", "steps", f"energy / {surface.unit}", "largest force / (eV/A)", "converged"],
        [
            (
                frame,
                len(r.path) - 1,
                f"{r.energies[-1]:.10f}",
                f"{r.force:.1e}",
                "yes" if r.converged else "NO",
            )
            for frame, r in enumerate(results, 1)
        ],
    )
    run.say(f"Geometries written to {run['optXYZ']}.")
    run.results["unit"] = surface.unit
    run.results["geometries"] = [
        {"energy": r.energies[-1], "xyz": positions, "steps": len(r.path) - 1, "converged": r.converged}
        for r, positions in zip(results, xyz)
    ]
    note_outside(run, surface, data.xyz)
    if "plotOut" in run:
        with run.figure() as (axes,):
            for result in results:
                axes.plot((result.energies - energies.min()) * conversion(surface.unit, "cm-1"), marker=".")
            axes.set(xlabel="step", ylabel="energy / cm$^{-1}$")
