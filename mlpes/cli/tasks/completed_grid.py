"""The task completeGrid."""

from collections import Counter
from dataclasses import replace

import numpy as np

from mlpes.cli.geometries import dipole_options, file_layout
from mlpes.cli.run import Run
from mlpes.cli.tasks.on_surface import load_surface
from mlpes.molecules.elements import atom_names
from mlpes.molecules.reading import read
from mlpes.molecules.tables import read_indices
from mlpes.molecules.writing import dipole_fields, energy_fields, write_text, write_xyz
from mlpes.vibration.grid import CompletedGrid, complete_grid


def write_completed_grid(run: Run) -> None:
    surface = load_surface(run)
    rows = read_indices(run["iTrainIn"]) if "iTrainIn" in run else None
    grid = read(
        run["XYZfile"], run["Yfile"], key=run["Ykey"], unit=run["Yunit"], rows=rows, like=surface,
        require_labels=True, **file_layout(run), **dipole_options(run),
    )  # fmt: skip
    if rows is not None and grid.energies is not None:
        rows = read_indices(run["iTrainIn"], len(grid))  # Only now can their range be checked.
        listed = np.isin(np.arange(len(grid)), rows)
        grid = replace(grid, energies=np.where(listed, grid.energies, np.nan))
    completed = complete_grid(surface, grid)
    _write(run["gridOut"], completed)
    counts = Counter(completed.sources.tolist())
    run.results.update({source: counts[source] for source in ("computed", "predicted", "extrapolated")})
    run.say(
        f"Wrote {len(grid)} points to {run['gridOut']}, in {completed.data.unit}: "
        f"{counts['computed']} computed, {counts['predicted']} predicted, "
        f"and {counts['extrapolated']} extrapolated beyond the training data."
    )


def _write(path: str, completed: CompletedGrid) -> None:
    """Atoms are in the model's order throughout, since other programs expect one order."""
    data = completed.data
    assert data.energies is not None
    labels = list(zip(data.energies.tolist(), completed.sources.tolist()))
    if not path.lower().removesuffix(".gz").endswith(".csv"):
        comments = [f"{energy_fields(energy, data.unit)} source={source}" for energy, source in labels]
        if data.dipoles is not None:
            comments = [text + dipole_fields(dipole) for text, dipole in zip(comments, data.dipoles)]
        write_xyz(path, data.numbers, data.xyz, comments)
        return
    columns = [f"{atom}_{axis}" for atom in atom_names(data.numbers) for axis in "xyz"]
    vectors = data.xyz.reshape(len(data), -1)
    if data.dipoles is not None:
        columns += [f"dipole_{axis} (debye)" for axis in "xyz"]
        vectors = np.hstack([vectors, data.dipoles])
    row = "%.10f," * len(columns) + "%r,%s\n"
    lines = (row % (*values, *label) for values, label in zip(vectors.tolist(), labels))
    write_text(path, [",".join([*columns, f"energy ({data.unit})", "source\n"]), "".join(lines)])
