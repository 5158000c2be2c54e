"""slice, sampleFromSlices and mergeSlices: MLatom's three steps, which `sample nslices=` does in one."""

from pathlib import Path

import numpy as np

from mlpes.cli.learning.chooser import read_centre
from mlpes.cli.learning.subsets import cut_validation, sizes, write_index_files
from mlpes.cli.run import Run
from mlpes.molecules import writing
from mlpes.molecules.tables import input_columns, input_names, read_indices, read_table, read_vectors
from mlpes.runtime.errors import InputError
from mlpes.sampling import slices
from mlpes.sampling.choosing import from_vectors


def _folders(run: Run) -> list[Path]:
    return [Path(f"slice{number}") for number in range(1, run["nslices"] + 1)]


def cut_slices(run: Run) -> None:
    table = read_table(run["XfileIn"])
    columns = input_columns(table)
    x = table.numbers(columns)[: run["Nuse"]]
    centre = read_centre(run, x.shape[1], input_names(table, columns))
    with run.blaming("nslices"):
        members, distances = slices.cut(x, centre, run["nslices"])
    names = ("x.dat", "slice_indices.dat", "slice_distances.dat")
    files = {
        tuple(map(Path, ("xordered.dat", "indices_ordered.dat", "distances_ordered.dat"))): np.concatenate(
            members
        )
    }
    files |= {tuple(folder / name for name in names): rows for folder, rows in zip(_folders(run), members)}
    for paths in files:
        for path in paths:
            run.claim(path, side_file=True)
    lines = table.rows
    for (vectors, indices, radii), rows in files.items():
        vectors.parent.mkdir(exist_ok=True)
        writing.write_text(vectors, ["".join(f"{lines[row]}\n" for row in rows.tolist())])
        writing.write_indices(indices, rows)
        writing.write_vectors(radii, distances[rows, None])
    found = [{"points": len(rows), "from": distances[rows[0]], "to": distances[rows[-1]]} for rows in members]
    run.results["slices"] = found
    run.table(
        ["Folder", "Points", "Nearest", "Farthest"],
        [(f, *entry.values()) for f, entry in zip(_folders(run), found)],
    )


def _read_slices(run: Run, name: str) -> list[Path]:
    """The file `name` in each slice's folder."""
    paths = [folder / name for folder in _folders(run)]
    for path in paths:
        if not path.exists():
            step = "sampleFromSlices" if name == "itrain.dat" else "slice"
            raise InputError(f"no such file; run {step} with nslices={run['nslices']} first", path)
        run.protect(path)
    return paths


def _members(run: Run) -> list[np.ndarray]:
    members = [read_indices(path) for path in _read_slices(run, "slice_indices.dat")]
    joined = np.sort(np.concatenate(members))
    if not np.array_equal(joined, np.arange(len(joined))) or len(joined) != len(
        read_indices("indices_ordered.dat")
    ):
        raise run.error(
            "nslices", f"the points were not cut into {run['nslices']} slices; give the nslices of slice"
        )
    return members


def sample_slices(run: Run) -> None:
    parts = [read_vectors(path) for path in _read_slices(run, "x.dat")]
    counts = [len(rows) for rows in _members(run)]
    wanted = slices.quotas(sizes(run, ("Ntrain", ""), sum(counts))[0], counts)
    if min(wanted) < 1:
        raise run.error("Ntrain", f"Ntrain must give each of the {len(parts)} slices a point")
    paths = [folder / "itrain.dat" for folder in _folders(run)]
    for path in paths:
        run.claim(path, side_file=True)
    method, rng = run["sampling"], np.random.default_rng(run["seed"])
    manhattan = method not in ("random", "none") and run["kernel"] == "Laplacian"
    for path, x, count in zip(paths, parts, wanted):
        writing.write_indices(path, from_vectors(x, count, method, manhattan=manhattan, rng=rng))
    run.results |= {"sampling": method, "chosen": wanted}
    run.say(f"Sampling: {method}; {' + '.join(map(str, wanted))} points, in each slice's itrain.dat")


def merge_slices(run: Run) -> None:
    members = _members(run)
    picks = [read_indices(path, len(rows)) for path, rows in zip(_read_slices(run, "itrain.dat"), members)]
    chosen, others = slices.merge(members, picks)
    count = sizes(run, ("Ntrain", ""), len(chosen) + len(others))[0]
    if count > len(chosen):
        raise run.error("Ntrain", f"Ntrain asks for {count} points, but sampleFromSlices chose {len(chosen)}")
    subtrain, validate = cut_validation(run, chosen[:count], sliced=True)
    lists = {
        "itrain.dat": chosen[:count],
        "isubtrain.dat": subtrain,
        "ivalidate.dat": validate,
        "itest.dat": np.concatenate([chosen[count:], others]),
    }
    for path in lists:
        run.claim(path)
    write_index_files(lists)
    run.results |= {path[1:-4]: indices + 1 for path, indices in lists.items()}
    run.say("Wrote " + ", ".join(f"{path} ({len(indices):,})" for path, indices in lists.items()))
