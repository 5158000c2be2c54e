"""learningCurve, with MLatom's folders and tables."""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from mlpes import __version__
from mlpes.cli.learning.plots import plot_curve
from mlpes.cli.learning.points import read_points
from mlpes.cli.learning.subsets import SUBSETS, Split
from mlpes.cli.learning.trainer import Trainer
from mlpes.cli.run import Run
from mlpes.krr.curves import mean_and_deviation
from mlpes.molecules.units import conversion
from mlpes.molecules.writing import write_indices
from mlpes.runtime.files import atomic_write
from mlpes.runtime.progress import progress
from mlpes.sampling.splits import count_of
from mlpes.surface.assessment import fit_and_score, repeat_seed

FORMAT_VERSION = 1
_TABLES = {
    "lcy.csv": ("rmse", "RMSE"),
    "lcygradxyz.csv": ("gradient_rmse", "RMSE"),
    "lctimetrain.csv": ("training_seconds", "Time"),
    "lctimepredict.csv": ("prediction_seconds", "Time"),
}


def learning_curve(run: Run) -> None:
    points = read_points(run, training=True)
    run.say(points.describe())
    trainer = Trainer(run, points)
    trainer.options = replace(trainer.options, learn_dipoles=False)  # They would not be scored.
    plan = _plan(run, trainer)
    learns_gradients = points.gradients is not None and trainer.options.learn != "values"
    name = ("mlatomf_KREG_en" if trainer.options.classic else "mlpes_auto_en") + "_grad" * learns_gradients
    folder, checksum = Path(run["lcDir"]) / name, _checksum(run, trainer)
    resumed = any(folder.glob("Ntrain_*/*/result.json"))
    for table in (*_TABLES, "results.json"):
        run.claim(folder / table, side_file=True, resumed=resumed)
    folder.mkdir(parents=True, exist_ok=True)
    results: dict[int, list[dict[str, Any]]] = {count: [] for count in plan}
    with progress("Learning curve", sum(plan.values())) as advance:
        for count, repeats in plan.items():
            for repeat in range(repeats):
                results[count].append(_repeat(trainer, folder, count, repeat, checksum))
                advance()
    _write_tables(folder, results)
    _report(run, trainer, results)
    run.say(f"Tables and index lists are in {run['lcDir']}")


def _plan(run: Run, trainer: Trainer) -> dict[int, int]:
    """Repeats for each size."""
    total, repeats = len(trainer.points), run["lcNrepeats"]
    counts = [count_of(size, total) for size in run["lcNtrains"]]
    if len(repeats) not in (1, len(counts)):
        raise run.error(
            "lcNrepeats", f"lcNrepeats needs one number, or one for each of the {len(counts)} sizes"
        )
    plan = {count: repeats[min(place, len(repeats) - 1)] for place, count in enumerate(counts)}
    usable = {count: plan[count] for count in sorted(plan) if 2 <= count < total}
    if len(usable) < len(plan) and ("lcNtrains" in run or not usable):
        raise run.error(
            "lcNtrains", f"each size in lcNtrains must be from 2 to {total - 1}, to leave test points"
        )
    if trainer.chooser.method == "user-defined":
        raise run.error(
            "sampling", "learningCurve chooses its own points, so sampling cannot be user-defined"
        )
    if trainer.chooser.method == "random":
        return usable
    if "lcNrepeats" in run and max(repeats) > 1:
        run.note(f"sampling={trainer.chooser.method} always chooses the same points, so each size runs once.")
    return dict.fromkeys(usable, 1)


def _checksum(run: Run, trainer: Trainer) -> str:
    """Everything but the subsets that a result depends on."""
    settings = [
        __version__,
        asdict(trainer.options),
        trainer.points.unit,
        run["Nperm"],
        run["baselineNtrain"],
    ]
    settings.append(run.given("LOOopt"))
    digest = hashlib.sha256(json.dumps(settings, default=np.ndarray.tolist).encode())
    points = trainer.points
    arrays = [points.inputs, points.values, points.gradients]
    for data in ([points.molecules] if points.molecules else []) + trainer.baselines:
        arrays += [data.numbers, data.xyz, data.energies, data.gradients, data.weights]
    for array in arrays:
        digest.update(b"-" if array is None else array.tobytes())
    return digest.hexdigest()


def _repeat(trainer: Trainer, folder: Path, count: int, repeat: int, checksum: str) -> dict[str, Any]:
    """One fit and its test, or the stored result of exactly the same one."""
    run, chooser, place = trainer.run, trainer.chooser, Path(f"Ntrain_{count}", str(repeat))
    train = chooser.choose(count, seed=repeat_seed(run["seed"], repeat))
    split = trainer.validated(Split(train, np.setdiff1d(np.arange(len(trainer.points)), train)))
    subsets = json.dumps([checksum, train, split.validation()], default=np.ndarray.tolist)
    identity = {"format_version": FORMAT_VERSION, "checksum": hashlib.sha256(subsets.encode()).hexdigest()}
    lists, path = folder.parent / place, folder / place / "result.json"
    lists.mkdir(parents=True, exist_ok=True)
    for subset in SUBSETS:
        if getattr(split, subset) is not None and not run.touches(lists / f"i{subset}.dat"):
            write_indices(lists / f"i{subset}.dat", getattr(split, subset))
    try:
        stored = json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        stored = {}
    if isinstance(stored, dict) and identity.items() <= stored.items():
        return {**stored, "reused": True}
    points = trainer.points
    result = identity | fit_and_score(
        lambda: trainer.fit(split), points.inputs, points.values, points.gradients, points.unit, split.test
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as stream:
        json.dump(result, stream, indent=1)
    return result


def _write_tables(folder: Path, results: dict[int, list[dict[str, Any]]]) -> None:
    with atomic_write(folder / "results.json") as stream:
        json.dump({"format_version": FORMAT_VERSION, "results": results}, stream, indent=1)
    for name, (key, word) in _TABLES.items():
        columns = {
            count: [result[key] for result in found if key in result] for count, found in results.items()
        }
        if all(columns.values()):
            with atomic_write(folder / name) as stream:
                stream.write(f"Ntrain, mean{word}, SD, Nrepeats, {word}s\n")
                for count, values in columns.items():
                    mean, spread = mean_and_deviation(values)
                    stream.write(f'{count},{mean:.6g},{spread:.6g},{len(values)},"{values}"\n')


def _report(run: Run, trainer: Trainer, results: dict[int, list[dict[str, Any]]]) -> None:
    unit, key = trainer.points.unit, "rmse" if trainer.points.values is not None else "gradient_rmse"
    curve: list[dict[str, Any]] = []
    for count, found in results.items():
        errors = [result.get(key, float("nan")) for result in found]
        mean, spread = mean_and_deviation(errors)
        curve.append({"Ntrain": count, "rmse": mean, "sd": spread, "rmses": errors})
    reused = sum("reused" in result for found in results.values() for result in found)
    model = "classic" if trainer.options.classic else "automatic"
    run.results |= {"unit": unit, "model": {"model": model}, "curve": curve, "reused": reused}
    run.say(
        f"Model: {model}; sampling: {trainer.chooser.describe()}"
        + f"; {reused} finished fits reused" * bool(reused)
    )
    run.say(f"\nTest RMSE of {'values' if key == 'rmse' else 'gradient components, per Angstrom'}")
    units = {unit or "": 1.0} | ({"cm-1": conversion(unit, "cm-1")} if unit else {})
    rows = [
        [f"{size['Ntrain']:,}", len(size["rmses"])]
        + [
            None if np.isnan(size[part]) else size[part] * factor
            for factor in units.values()
            for part in ("rmse", "sd")
        ]
        for size in curve
    ]
    run.table(
        ["Ntrain", "Repeats", *(word for name in units for word in (f"Mean {name}".strip(), "SD"))], rows
    )
    if "plotOut" in run:
        plot_curve(run, curve, unit)
