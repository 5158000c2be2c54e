"""Running the user's own shell commands, packed by their predicted times."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath
from mlpes.scheduler.local import Local
from mlpes.scheduler.plan import Task
from mlpes.scheduler.records import digest, open_folder, task_key
from mlpes.scheduler.shell import run_shell
from mlpes.scheduler.work import Batch, Engine, Performer, Work


@dataclass(frozen=True)
class CommandResults:
    """What became of the tasks of `run_commands`.

    Attributes
    ----------
    seconds : dict of str to float
        The wall time of each success, by the task's name.
    failures : dict of str to str
        The reason for each failure.
    computed, reused : int
        How many successes are this call's, and how many an earlier one's.
    skipped : list of str
        The names of the latter.
    """

    seconds: dict[str, float]
    failures: dict[str, str]
    computed: int
    reused: int
    skipped: list[str]


def command_batch(tasks: Sequence[Task], work_dir: FilePath, packing: str = "auto") -> Batch:
    """The tasks as work for an engine. They run in the current folder; `packing="file"` keeps their order."""
    commands: dict[str, str] = {}
    for task in tasks:
        if task.name in commands:
            raise InputError(f"several tasks are named {task.name!r}")
        if not task.command.strip():
            raise InputError(f"task {task.name!r} has no command")
        commands[task.name] = task.command
    home = open_folder(work_dir, create=False)
    # A command means something else in another folder, unless the work folder has moved along with it.
    name = f"commands-{digest(os.path.relpath(Path.cwd(), home))[:16]}"
    work = Work(str(home), name, f"{__name__}:build", {"folder": os.getcwd(), "logs": str(home / "logs")})
    ordered = packing == "file"
    return Batch(work, commands, lambda names: tasks, ordered, "ffd" if ordered else packing)


def run_commands(
    tasks: Sequence[Task],
    work_dir: FilePath,
    *,
    engine: Engine | None = None,
    packing: str = "auto",
    retry_failed: bool = False,
    rerun: Collection[str] = (),
) -> CommandResults:
    """Run each task's shell command once, in the current folder, packed by the predicted times.

    Parameters
    ----------
    tasks : sequence of Task
        Each with a name of its own and a command.
    work_dir : path
        The folder that remembers the finished tasks and keeps their output in `logs`.
    engine : Local or Slurm, optional
        Where the work runs. The default is `Local()`, all cores of this machine.
    packing : {"auto", "ffd", "file"}, default "auto"
        The method of `pack`, or "file" to keep the order of `tasks` wherever there is no time limit.
    retry_failed : bool, default False
        Whether tasks that failed before run again.
    rerun : collection of str, optional
        The names of tasks that run again even if they have finished, as they must after a file that they read
        has changed.

    Returns
    -------
    CommandResults
        A command that fails is listed there and stops no other.

    Raises
    ------
    InputError
        If a name is repeated, a command is empty, or `rerun` names an unknown task.
    Unfinished
        If work is left at the end of a time limit. The same call carries on with it.
    """
    batch = command_batch(tasks, open_folder(work_dir), packing)
    for name in rerun:
        if name not in batch.keys:
            raise InputError(f"there is no task {name!r} to run again")
    batch.work.records.forget(batch.keys[name] for name in rerun)
    if retry_failed:
        batch.work.records.forget_failures(batch.keys.values())
    ran = (engine or Local()).run(batch)
    records = batch.finished()
    failures = {name: record["failure"] for name, record in records.items() if "failure" in record}
    seconds = {name: record["seconds"] for name, record in records.items() if name not in failures}
    skipped = [name for name in seconds if name not in ran]
    return CommandResults(seconds, failures, len(seconds) - len(skipped), len(skipped), skipped)


def build(settings: dict[str, Any]) -> Performer:
    """The worker's side: run a line, with its output going to a log."""
    logs = Path(settings["logs"])
    logs.mkdir(exist_ok=True)

    def perform(name: str, command: str) -> dict[str, Any]:
        log = logs / f"{re.sub(r'[^A-Za-z0-9_.-]', '_', name)[:80]}-{task_key(name, command)[:8]}.log"
        with open(log, "w+b") as output:
            run_shell(command, Path(settings["folder"]), output)
        return {}

    return perform
