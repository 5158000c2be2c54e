"""Running commands, and what the tasks that run anything have in common: engines, status and cancelling."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mlpes.cli.run import Run
from mlpes.runtime.files import FilePath
from mlpes.scheduler.work import Batch, Engine

_SLURM_ONLY = ("partition", "account", "setup", "sbatchOptions", "maxJobs", "startupTime", "nodeMemory")
_FAILURES_SHOWN = 10


def chosen_engine(run: Run, defaults: Mapping[str, Any] | None = None) -> Engine:
    """This machine or Slurm, with `defaults` for the settings that are not given."""
    from mlpes.scheduler.engines import ENGINE_ARGUMENTS, Local, Slurm
    from mlpes.scheduler.sbatch import split_options

    given = {argument: run[name] for name, argument in ENGINE_ARGUMENTS.items() if name in run}
    defaults = defaults or {}
    if not run["slurm"]:
        for name in run.given(*_SLURM_ONLY):
            raise run.error(name, f"{name} is for Slurm jobs; add the keyword slurm")
        with run.blaming("threadsPerTask"):
            return Local(
                **{name: defaults[name] for name in ("threads", "memory") if name in defaults} | given
            )
    given = {**defaults, **given}
    if "time_limit" not in given:
        raise run.error("slurm", "slurm needs the timeLimit of one job, such as timeLimit=2h")
    with run.blaming("sbatchOptions"):
        options = split_options(given.get("options", ""))
    given.update(options=options, setup=given.get("setup", "").splitlines())
    with run.blaming("slurm"):
        return Slurm(**given)


def only_looks(run: Run, batch: Batch, engine: Engine) -> bool:
    """Answer status, cancel or dryRun, and say whether one of them was asked for."""
    if run["cancel"]:
        cancel_jobs(run, batch.work.home)
    elif run["status"]:
        records = batch.finished().values()
        failed = sum("failure" in record for record in records)
        counts = {
            "finished": len(records) - failed,
            "failed": failed,
            "pending": len(batch.commands) - len(records),
        }
        run.results.update(counts)
        run.say(", ".join(f"{count:,} {state}" for state, count in counts.items()))
        report_jobs(run, batch.work.home)
    elif run["dryRun"]:
        run.results["pending"] = len(batch.pending())
        run.say("\n".join(engine.preview(batch)))
    else:
        return False
    for name in run.unused():
        run.get(name)  # They belong to the run that is being looked at, and deserve no note.
    return True


def cancel_jobs(run: Run, home: FilePath) -> None:
    """Cancel a work folder's Slurm jobs."""
    from mlpes.scheduler.queue import cancel

    run.results["cancelled"] = count = cancel(home)
    run.say(
        f"Cancelled {count} Slurm jobs. Finished results are kept." if count else "There are no Slurm jobs."
    )


def report_jobs(run: Run, home: FilePath) -> None:
    """Count a work folder's Slurm jobs by their state."""
    from mlpes.scheduler import queue

    if Path(home, "slurm").is_dir() and queue.available():
        run.results["jobs"] = states = Counter(job.state.lower() for job in queue.active_jobs(home))
        run.say(f"Slurm jobs: {', '.join(f'{count} {state}' for state, count in states.items()) or 'none'}")


def report_failures(run: Run, failures: Mapping[str, str]) -> None:
    """List the first failures by name, with their reasons."""
    for name, reason in list(failures.items())[:_FAILURES_SHOWN]:
        run.say(f"  {name} failed: {reason}")
    if len(failures) > _FAILURES_SHOWN:
        run.say(f"  and {len(failures) - _FAILURES_SHOWN} more, which jsonOut lists")


def _named(text: str | None, names: list[str]) -> list[str]:
    """The tasks that a list or "all" stands for. A task's own name comes first, commas and all."""
    if text is None or text in names:
        return [text] if text else []
    return names if text.lower() == "all" else [name.strip() for name in text.split(",")]


def run_jobs(run: Run) -> int:
    """Run a plan or a table of commands."""
    from mlpes.scheduler.commands import command_batch, run_commands
    from mlpes.scheduler.plan import read_plan
    from mlpes.scheduler.tables import read_tasks, write_predictions

    if len(run.given("planIn", "tasksIn")) > 1:
        raise run.error("tasksIn", "give either planIn or tasksIn, not both")
    packing, defaults = run["packing"], {}
    if "planIn" in run:
        plan = read_plan(run["planIn"])
        tasks, cluster, packing = plan.tasks, plan.cluster, run.get("packing") or plan.method
        sizes = {
            "time_limit": cluster.time_limit,
            "max_jobs": cluster.allocations,
            "startup": cluster.startup,
            "cores": cluster.cores,
            "threads": cluster.threads,
            "memory": cluster.memory,
            "node_memory": cluster.node_memory,
        }
        defaults = {name: size for name, size in sizes.items() if size is not None}
    else:
        tasks = read_tasks(run["tasksIn"], run["command"], run.get("predictedKey"))
    engine = chosen_engine(run, defaults)
    if only_looks(run, command_batch(tasks, run["workDir"], packing), engine):
        return 0
    again = {"retry_failed": run["retryFailed"], "rerun": _named(run["rerun"], [task.name for task in tasks])}
    done = run_commands(tasks, run["workDir"], engine=engine, packing=packing, **again)
    run.results.update(vars(done), failed=len(done.failures))
    run.say(
        f"{done.computed:,} tasks run, {done.reused:,} finished before, {len(done.failures):,} failed. "
        f"Their output is in {Path(run['workDir'], 'logs')}."
    )
    report_failures(run, done.failures)
    if done.skipped:
        more = len(done.skipped) - _FAILURES_SHOWN
        names = ", ".join(done.skipped[:_FAILURES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
        run.note(
            f"skipped as done, even if files that they read have changed: {names}. "
            "rerun=NAME,NAME or rerun=all repeats them."
        )
    if done.failures:
        run.note("failed tasks are not tried again unless their command changes or retryFailed is given.")
    if run["timesOut"]:
        write_predictions(
            run["timesOut"], list(done.seconds), {"seconds": np.array([*done.seconds.values()])}
        )
    return 1 if done.failures else 0
