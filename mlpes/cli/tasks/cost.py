"""The tasks that train, use and analyse cost models."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpes.cli.run import Run
from mlpes.cost.timings import Collection, read_costs, read_molecules, read_steps
from mlpes.molecules.elements import SYMBOLS

if TYPE_CHECKING:
    from mlpes.cost.model import CostModel

_MOST_PRINTED = 20
_MOST_DRAWN = 1500
_ONE_DEVIATION = 0.8413


def molecules_of(run: Run) -> Collection:
    """The molecules that XYZfile names, with a folder's files protected as inputs."""
    collection = read_molecules(run["XYZfile"], run["XYZunit"])
    for path in set(collection.files):
        run.protect(path)
    return collection


def _options(run: Run, collection: Collection) -> dict[str, Any]:
    """What the keywords for timed molecules ask of `fit_cost`."""
    options = {"sigma": run["sigma"], "ridge": run["lambda"]}
    options = {name: value for name, value in options.items() if value not in (None, "opt")}
    if "cpuKey" in run or "cpuFile" in run:
        options["cpu_times"] = read_costs(collection, run["cpuFile"] or run["Yfile"], run["cpuKey"])
        options["max_wall_excess"] = run["maxWallExcess"]
    elif "maxWallExcess" in run:
        raise run.error("maxWallExcess", "maxWallExcess needs the CPU times: give cpuKey= or cpuFile=")
    return options | {"seed": run["seed"]}


def create_cost_model(run: Run) -> None:
    collection = molecules_of(run)
    options = _options(run, collection)
    if "stepsFile" in run:
        if clash := run.given("Yfile", "Ykey"):
            raise run.error(clash[0], f"stepsFile has the costs, so leave out {clash[0]}")
        steps = read_steps(run["stepsFile"], collection.names).values()
        costs = np.array([times[0] for times in steps])
        options["later_steps"] = [times[1:].mean() if len(times) > 1 else np.nan for times in steps]
    else:
        costs = read_costs(collection, run["Yfile"], run["Ykey"])
    from mlpes.cost.fitting import fit_cost

    model = fit_cost(collection.molecules, costs, run["costModel"], **options)
    model.save(run["MLmodelOut"])
    sizes, used = collection.molecules.sizes, ~np.isnan(model.held_out)
    elements = " ".join(SYMBOLS[z] for z in model.elements)
    run.say(f"{len(costs):,} molecules of {sizes.min()} to {sizes.max()} atoms ({elements}).")
    timed = ~np.isnan(costs)
    if not timed.all():
        run.say(f"{np.count_nonzero(~timed):,} of them have no cost, and were left out.")
    if (timed & ~used).any():
        reason = " (see maxWallExcess)" if "cpu_times" in options else ""
        run.say(f"{np.count_nonzero(timed & ~used):,} runs were left out{reason}.")
    run.say(f"Model: {model.predictor.summary}.")
    run.results.update(model=model.name, molecules=len(costs), used=int(used.sum()))
    rows = {"leave-one-out": (model.held_out, model.costs)}
    if model.later is not None:
        rows = {"first step": rows["leave-one-out"], "later steps": (model.later.held_out, model.later.costs)}
        run.say("Errors by leave-one-out:")
    _report_errors(run, rows, collection.names)
    run.say(f"Saved {run['MLmodelOut']}.")


def _report_errors(run: Run, rows: dict[str, tuple[np.ndarray, np.ndarray]], names: list[str]) -> None:
    """A table of errors, then the worst molecules and the plot for its first row."""
    from mlpes.cost.analysis import relative_error

    table = []
    for title, (estimates, costs) in rows.items():
        median, share = float(np.median(costs[~np.isnan(estimates)])), relative_error(estimates, costs)
        table.append([title, median, share * median, 100 * share])
        figures = {"median": median, "mae": share * median, "mae_over_median": share}
        run.results.update(figures if len(table) == 1 else {"later": figures})
    run.table(["", "median cost", "MAE", "MAE / median, %"], table)
    estimates, costs = next(iter(rows.values()))
    known = np.flatnonzero(~np.isnan(estimates))
    worst = known[np.argsort(-np.abs(np.log(costs / estimates)[known]))[:3]]
    run.say(
        "Furthest off: "
        + "; ".join(f"{names[i]} cost {costs[i]:.4g}, not {estimates[i]:.4g}" for i in worst)
        + "."
    )
    if "plotOut" in run:
        with run.figure() as (axes,):
            axes.loglog(costs, estimates, ".", markersize=3, alpha=0.6)
            ends = [np.nanmin(costs), np.nanmax(costs)]
            axes.plot(ends, ends, color="grey", linewidth=0.8)
            axes.set(xlabel="real cost", ylabel="predicted cost")


def use_cost_model(run: Run, model: CostModel) -> None:
    from mlpes.molecules.writing import write_values
    from mlpes.scheduler.plan import UPPER_LEVEL
    from mlpes.scheduler.tables import write_predictions

    surface_only = ("XfileIn", "YgradXYZestFile", "YgradEstFile", "hessianEstFile", "iOutsideOut", "Nuse")
    if wrong := run.given(*surface_only):
        raise run.error(wrong[0], f"{wrong[0]} is for surfaces, but {run['MLmodelIn']} is a cost model")
    collection = molecules_of(run)
    real = read_costs(collection, run["Yfile"], run["Ykey"]) if "Yfile" in run or "Ykey" in run else None
    written = run.given("YestFile", "upperFile", "YuncertaintyFile", "tasksOut", "jsonOut")
    if not written and real is None and len(collection.names) > _MOST_PRINTED:
        raise run.error("", "useMLmodel needs a file for its estimates, such as tasksOut= or YestFile=")
    levels = UPPER_LEVEL, run["quantile"], 1 - _ONE_DEVIATION, _ONE_DEVIATION
    costs, upper, chosen, low, high = model.predict_with_quantiles(collection.molecules, *levels)
    columns = {"predicted": costs, "upper": upper}
    if model.later is not None:
        columns["later"] = model.later.predict(collection.molecules)
    for name, values in {
        "YestFile": costs,
        "upperFile": chosen,
        "YuncertaintyFile": (high - low) / 2,
    }.items():
        if name in run:
            write_values(run[name], values)
    if "tasksOut" in run:
        write_predictions(run["tasksOut"], collection.names, columns)
    run.results.update(names=collection.names, total=costs.sum(), **columns)
    what = "the first steps of " if model.later else ""
    run.say(
        f"Predicted {what}{len(costs):,} molecules: "
        f"{costs.min():.4g} to {costs.max():.4g}, {costs.sum():.6g} in all."
    )
    if os.path.isdir(run["XYZfile"]) and run.given("YestFile", "upperFile", "YuncertaintyFile"):
        run.say("Lists follow the file names, with numbers in numerical order; tasksOut= adds the names.")
    if len(costs) <= _MOST_PRINTED:
        run.table(["name", *columns], zip(collection.names, *columns.values()))
    if real is not None:
        timed = ~np.isnan(real)
        _report_errors(run, {"these molecules": (np.where(timed, costs, np.nan), real)}, collection.names)
        real, chosen = real[timed], chosen[timed]
        run.results["below_upper"] = np.mean(real <= chosen)
        run.say(
            f"{100 * np.mean(real <= chosen):.1f} % stayed below their {100 * run['quantile']:g} % quantile."
        )


def analyze_cost(run: Run) -> None:
    collection = molecules_of(run)
    molecules, options = collection.molecules, _options(run, collection)
    costs = read_costs(collection, run["Yfile"], run["Ykey"])
    from mlpes.cost.analysis import cost_curve
    from mlpes.cost.fitting import fit_cost, undisturbed

    kept = ~np.isnan(costs)
    if "cpu_times" in options:
        kept = undisturbed(costs, options.pop("cpu_times"), options.pop("max_wall_excess"))
    if not kept.all():
        molecules, costs = molecules[kept], costs[kept]
        run.say(f"{np.count_nonzero(~kept):,} runs were left out.")
    largest = min(int(0.8 * len(costs)), 3200)
    sizes = run["lcNtrains"] or [largest >> k for k in range(6) if largest >> k >= (8 if k > 1 else 1)]
    with run.blaming("lcNtrains" if "lcNtrains" in run else "costModel"):
        curves = {
            name: cost_curve(molecules, costs, sizes, run["lcNrepeats"], name, **options)
            for name in run["costModel"]
        }
    run.say(f"MAE / median, %, for {len(costs):,} molecules with the median cost {np.median(costs):.4g}:")
    shares = [100 * curve.errors.mean(axis=1) / curve.median for curve in curves.values()]
    run.table(["training runs", *curves], zip(sorted(set(sizes)), *shares))
    run.say("log MAE = log a - b log N:")
    run.table(["model", "offset a", "slope b"], [(name, *curve.power_law) for name, curve in curves.items()])
    run.results["curves"] = {
        name: {**vars(curve), "offset": curve.power_law[0], "slope": curve.power_law[1]}
        for name, curve in curves.items()
    }
    drawn = np.random.default_rng(run["seed"]).permutation(len(costs))[:_MOST_DRAWN]
    model = fit_cost(molecules[drawn], costs[drawn], run["costModel"][0], **options)
    _report_components(run, model.predictor.kernel(molecules[drawn]), costs[drawn], curves)


def _report_components(
    run: Run, kernel: np.ndarray | None, costs: np.ndarray, curves: dict[str, Any]
) -> None:
    from mlpes.cost.analysis import kernel_pca

    if kernel is None:
        run.note("these runs are too few or too alike for a kernel, so only the curves are drawn.")
        if "plotOut" in run:
            with run.figure() as axes:
                _draw_curves(axes[0], curves)
        return
    places, eigenvalues = kernel_pca(kernel)
    run.results["eigenvalues"] = eigenvalues
    run.say(
        "The kernel's largest eigenvalues: " + ", ".join(f"{value:.3g}" for value in eigenvalues[:5]) + "."
    )
    if "plotOut" in run:
        with run.figure(columns=3) as axes:
            _draw_curves(axes[0], curves)
            _draw_components(axes[1], axes[2], places, eigenvalues, costs)


def _draw_curves(axes: Any, curves: dict[str, Any]) -> None:
    for name, curve in curves.items():
        offset, slope = curve.power_law
        (dots,) = axes.loglog(curve.sizes, curve.errors.mean(axis=1), "o", label=f"{name}, slope {slope:.2f}")
        axes.plot(curve.sizes, offset * curve.sizes**-slope, color=dots.get_color(), linewidth=0.8)
        axes.set_xticks(curve.sizes, map(str, curve.sizes))
    axes.set_xticks([], minor=True)
    axes.set(xlabel="training runs", ylabel="mean absolute error")
    axes.legend()


def _draw_components(
    plane: Any, spectrum: Any, places: np.ndarray, eigenvalues: np.ndarray, costs: np.ndarray
) -> None:
    dots = plane.scatter(places[:, 0], places[:, 1], c=costs, s=8, norm="log")
    plane.figure.colorbar(dots, ax=plane, label="cost")
    plane.set(xlabel="first kernel component", ylabel="second kernel component")
    spectrum.semilogy(np.arange(1, len(eigenvalues) + 1), eigenvalues, "o")
    spectrum.set(xlabel="component", ylabel="eigenvalue", xticks=range(0, len(eigenvalues) + 1, 5))
