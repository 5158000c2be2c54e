"""The tasks that pack work into jobs and simulate a cluster."""

import os
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mlpes.cli.run import Run
from mlpes.cli.tasks.cost import molecules_of
from mlpes.cost.columns import cost_column, match_rows, name_column
from mlpes.cost.durations import format_duration
from mlpes.cost.timings import Collection, listed_costs, read_costs, read_steps
from mlpes.runtime.errors import InputError
from mlpes.scheduler.estimates import stated
from mlpes.scheduler.packing import pack, recommended_limit
from mlpes.scheduler.plan import UPPER_LEVEL, Cluster, Plan, Task
from mlpes.scheduler.simulation import SCHEDULES, better_size, drawn_times, forecast, simulate
from mlpes.scheduler.stopping import POLICIES, TimedOptimisation, simulate_restarts
from mlpes.scheduler.tables import fill_command, read_tasks, task_columns

_TITLES = {
    "array": "job array",
    "steps": "job steps",
    "ffd": "first-fit decreasing",
    "auto": "default packing",
}
_RESTART_TITLES = {
    "killed": "run until killed",
    "predicted": "stop by predictions",
    "auto": "default stop rule",
}
_FORECAST_WORK = 2e7  # tasks times rounds


def _tasks(run: Run, command: str | None) -> tuple[list[Task], Collection | None]:
    if "tasksIn" in run:
        if clash := run.given("MLmodelIn", "XYZfile"):
            raise run.error(clash[0], "give either tasksIn, or MLmodelIn with XYZfile")
        return read_tasks(run["tasksIn"], command, run["predictedKey"]), None
    if "XYZfile" not in run:
        raise run.error("MLmodelIn", "MLmodelIn needs XYZfile, the molecules to predict")
    from mlpes.cost.model import CostModel
    from mlpes.loading import load

    collection, model = molecules_of(run), load(run["MLmodelIn"])
    if not isinstance(model, CostModel):
        raise run.error("MLmodelIn", f"{run['MLmodelIn']} is no cost model; createCostModel makes one")
    if model.later is not None:
        raise run.error("MLmodelIn", "this model predicts single steps; packing needs one of whole runs")
    times = model.predict_with_quantiles(collection.molecules, UPPER_LEVEL)
    in_folder, tasks = os.path.isdir(collection.path), []
    for name, file, predicted, upper in zip(
        collection.names, collection.files, *map(np.ndarray.tolist, times)
    ):
        fields = {"name": name, "file": os.path.abspath(file)} if in_folder else {"name": name}
        tasks.append(Task(name, fill_command(command or "", **fields), predicted, upper))
    return tasks, collection


def _cluster(run: Run) -> Cluster:
    with run.blaming("timeLimit"):
        times = Cluster(1, *(run[name] for name in ("timeLimit", "allocations", "startupTime", "queueTime")))
    with run.blaming("threadsPerTask"):
        threads = run["threadsPerTask"]
        cluster = replace(times, cores=run["cores"] or threads, threads=threads)
    with run.blaming("memoryPerTask"):
        return replace(cluster, memory=run["memoryPerTask"], node_memory=run["nodeMemory"])


def pack_tasks(run: Run) -> None:
    cluster = _cluster(run)
    tasks, _ = _tasks(run, run["command"])
    if "planOut" in run and not all(task.command for task in tasks):
        raise run.error("planOut", 'a plan needs commands: give one such as command="orca {name}.inp"')
    plan = pack(tasks, cluster, run["packing"])
    estimates, limit = stated(tasks), plan.cluster.time_limit or 0.0
    recommended = recommended_limit(estimates, cluster)
    too_long = np.flatnonzero(estimates.median > plan.cluster.usable)
    if len(too_long):
        problem = (
            f"{len(too_long):,} tasks, such as {tasks[too_long[0]].name}, are predicted to outlast "
            f"the limit of {format_duration(limit)}; the recommended one is {format_duration(recommended)}"
        )
        if 10 * len(too_long) > len(tasks):
            raise run.error("timeLimit", problem)
        run.note(problem + ".")
    if "planOut" in run:
        plan.save(run["planOut"])
    work = estimates.typical.sum() * cluster.threads / 3600
    run.say(
        f"{len(tasks):,} tasks, {work:.4g} core-hours; "
        f"the longest takes about {format_duration(estimates.median.max())}."
    )
    advice = "" if limit == recommended else f": {format_duration(recommended)}"
    run.say(f"Time limit: {format_duration(limit)} (recommended{advice}).")
    rounds = f", in about {plan.rounds:,} rounds" if plan.rounds > 1 else ""
    run.say(f"Allocation: {len(plan.bins):,} x {cluster.cores} cores at once{rounds}.")
    if cluster.slots < cluster.cores or cluster.memory:
        memory = f", in {cluster.slots * cluster.memory:,} MB" if cluster.memory else ""
        run.say(f"A job runs {cluster.slots} tasks of {cluster.threads} cores at a time{memory}.")
    run.results.update(tasks=len(tasks), jobs=len(plan.bins), cores=cluster.cores, rounds=plan.rounds)
    run.results.update(time_limit=limit, recommended_limit=recommended, core_hours=work, slots=cluster.slots)
    _report_forecast(run, plan)
    if "planOut" in run:
        run.say(f"Run it with: mlpes runJobs planIn={run['planOut']} slurm")


def _report_forecast(run: Run, plan: Plan) -> None:
    if len(plan.tasks) * plan.rounds <= _FORECAST_WORK:
        outcome = forecast(plan, 5 if len(plan.tasks) * plan.rounds < 20_000 else 1, run["seed"])
        run.results["forecast"] = asdict(outcome) | {"overhead": outcome.overhead}
        run.say(
            f"Forecast: {outcome.charged / 3600:.4g} core-hours charged "
            f"({100 * outcome.overhead:.1f} % overhead), "
            f"done after {format_duration(outcome.time_to_solution)} with queueing."
        )
        if better := better_size(plan, outcome, run["seed"]):
            cluster, gain = better
            run.results["suggested_cores"] = cluster.cores
            run.note(
                f"most of that overhead is idle cores. With cores={cluster.cores} it would be "
                f"{100 * gain.overhead:.1f} %, done after {format_duration(gain.time_to_solution)}."
            )
    if "plotOut" in run:
        typical = stated(plan.tasks).typical
        with run.figure() as (axes,):
            axes.stairs([typical[tasks].sum() / plan.cluster.slots / 3600 for tasks in plan.bins], fill=True)
            axes.axhline(plan.cluster.usable / 3600, color="black", label="time limit less start-up")
            axes.set(xlabel="job", ylabel="predicted work per core, h")
            axes.legend()


def simulate_cluster(run: Run) -> None:
    cluster = _cluster(run)
    tasks, collection = _tasks(run, None)
    real = None
    if collection is not None and ("Yfile" in run or "Ykey" in run):
        real = read_costs(collection, run["Yfile"], run["Ykey"])
    elif "Yfile" in run:
        real = listed_costs(run["Yfile"], [task.name for task in tasks], run["Ykey"]).values
    elif "Ykey" in run:
        real = cost_column(task_columns(run["tasksIn"]), run["Ykey"], "Ykey=").costs()
    if real is not None:  # A log need not have a time for every task.
        tasks, real = [task for task, time in zip(tasks, real) if time > 0], real[real > 0]
    if cluster.time_limit is None:
        known = (
            tasks
            if real is None
            else [replace(task, at_least=time) for task, time in zip(tasks, real.tolist())]
        )
        cluster = replace(cluster, time_limit=recommended_limit(stated(known), cluster))
    if real is None:
        real = drawn_times(stated(tasks), cluster, np.random.default_rng(run["seed"]))
        run.say("The real times are drawn from the predictions; give Yfile= or Ykey= to use measured ones.")
    outcomes = {
        name: simulate(tasks, real, cluster, name, run["shuffles"], run["seed"]) for name in SCHEDULES
    }
    limit = format_duration(cluster.time_limit or 0.0)
    work = real.sum() * cluster.threads / 3600
    run.say(f"{len(tasks):,} tasks, {work:.4g} core-hours, in {cluster.cores}-core jobs of {limit}:")
    rows = [
        (_TITLES[name], 100 * each.overhead, each.time_to_solution / 3600, round(each.jobs))
        for name, each in outcomes.items()
    ]
    run.table(["schedule", "CPU overhead, %", "time to solution, h", "jobs"], rows)
    run.results["time_limit"] = cluster.time_limit
    run.results.update({name: asdict(each) | {"overhead": each.overhead} for name, each in outcomes.items()})
    _draw_bars(run, ["CPU overhead, %", "time to solution, h"], rows)


def _draw_bars(run: Run, labels: list[str], rows: list[Any]) -> None:
    if "plotOut" in run:
        titles, *columns = zip(*rows)
        with run.figure(columns=len(labels)) as panels:
            for axes, label, values in zip(panels, labels, columns):
                axes.bar_label(axes.barh(titles, values), fmt="%.3g", padding=2)
                axes.set(xlabel=label, xlim=(0, 1.15 * max(values) or 1))
                axes.invert_yaxis()


def simulate_optimisations(run: Run) -> None:
    with run.blaming("timeLimit"):
        cluster = Cluster(time_limit=run["timeLimit"], startup=run["startupTime"])
    steps = read_steps(run["stepsFile"])
    predictions = np.zeros((len(steps), 2))
    if "tasksIn" in run:
        columns = task_columns(run["tasksIn"])
        named = name_column(columns, list(steps))
        if named is None:
            raise InputError("expected the columns name, predicted and later", run["tasksIn"])
        times = [cost_column(columns, key, "that heading").costs() for key in ("predicted", "later")]
        predictions = np.column_stack(times)[match_rows(named, list(steps))]
    runs = [
        TimedOptimisation(times.tolist(), first, later, run["restartTime"])
        for times, (first, later) in zip(steps.values(), predictions.tolist())
    ]
    policies = [policy for policy in POLICIES if policy != "predicted" or "tasksIn" in run]
    results = {policy: simulate_restarts(runs, cluster, policy, run["longLimit"]) for policy in policies}
    run.say(f"{len(runs):,} optimisations in jobs of {format_duration(run['timeLimit'])}:")
    rows = [
        (_RESTART_TITLES[name], 100 * each.waste, each.jobs, each.long_jobs) for name, each in results.items()
    ]
    run.table(["rule", "waste, %", "jobs", "in the long queue"], rows)
    run.results.update({name: asdict(each) | {"waste": each.waste} for name, each in results.items()})
    _draw_bars(run, ["waste, %"], rows)
