"""What the runner is asked to do, in a form that reaches worker processes and compute nodes as JSON."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from mlpes.runtime.errors import MlpesError
from mlpes.scheduler.plan import Cluster, Plan, Task
from mlpes.scheduler.records import Record, Records, results_in, task_key

Performer = Callable[[str, str], dict[str, Any]]
TASK_MEMORY = "MLPES_TASK_MEMORY"  # The variable that tells a worker how many MB its tasks may use.
_PILOT = 4


class TaskFailure(Exception):
    """One task has no result, for a reason that another try would not change."""


class Interruption(Exception):
    """One task was stopped from outside, which says nothing about the task."""


class Unfinished(MlpesError):
    """Tasks are left, and the same command will carry on with them."""


def last_lines(text: str) -> str:
    """The end of a program's output as one line, for a message."""
    lines = [line.strip() for line in text[-2000:].splitlines() if line.strip()]
    return " | ".join(lines[-3:])[-300:]


@dataclass(frozen=True)
class Work:
    """How tasks are performed. Their records go to `results/<name>` in the work folder `home`.

    `builder` ("module:function") is called once in each worker with `settings`. It returns the function that
    turns a task's name and command into the content of its record. `environment` holds defaults for workers.
    `give_up_after` failures without one success end the run, since they point to a wrong set-up.
    `memory` is the MB that a task needs, if that is known.
    """

    home: str
    name: str
    builder: str
    settings: dict[str, Any]
    environment: dict[str, str] = field(default_factory=dict)
    give_up_after: int | None = None
    search_path: list[str] = field(default_factory=lambda: [os.path.abspath(entry) for entry in sys.path])
    memory: int | None = None

    @property
    def records(self) -> Records:
        """The results so far."""
        return results_in(self.home, self.name)


@dataclass(frozen=True)
class Batch:
    """Commands by task name. With `ordered`, their order serves wherever there is no time limit.

    `predict` turns the names of the pending tasks into tasks with times, or None while it knows too little.
    It is asked again after each round. Finished tasks that it adds show how far its predictions are off.
    """

    work: Work
    commands: Mapping[str, str]
    predict: Callable[[list[str]], Sequence[Task] | None]
    ordered: bool = False
    packing: str = "auto"
    label: str = "Running"

    @cached_property
    def keys(self) -> dict[str, str]:
        """The key of each task's record, by name."""
        return {name: task_key(name, command) for name, command in self.commands.items()}

    def finished(self) -> dict[str, Record]:
        """The records so far, by name."""
        records = self.work.records.read_many(self.keys.values())
        return {name: records[key] for name, key in self.keys.items() if key in records}

    def pending(self) -> list[str]:
        """The names of the tasks that have no record."""
        finished = self.finished()
        return [name for name in self.commands if name not in finished]

    def unpredicted(self, names: Sequence[str]) -> list[Task]:
        """The named tasks with a token time."""
        return [Task(name, self.commands[name], 1e-3) for name in names]

    def pilot(self, slots: int) -> list[Task]:
        """A few pending tasks from all over the list, whose times teach `predict`."""
        names = self.pending()
        count = max(_PILOT, slots)
        return self.unpredicted(names[:: max(1, len(names) // count)][:count])

    def plan(self, cluster: Cluster, killed: Mapping[str, float] | None = None) -> Plan | None:
        """The next round of the pending tasks, or None without predictions. See `replan` for `killed`."""
        from mlpes.scheduler.packing import replan

        finished = self.finished()
        tasks = self.predict([name for name in self.commands if name not in finished])
        if tasks is None:
            return None
        failed = [name for name, record in finished.items() if "failure" in record]
        seconds = {name: record["seconds"] for name, record in finished.items() if "failure" not in record}
        return replan(Plan(list(tasks), [], cluster, self.packing), seconds, killed, failed)


class Engine(Protocol):
    """Where tasks run: `Local` or `Slurm`."""

    @property
    def threads(self) -> int:
        """Cores for each task."""

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""

    def run(self, batch: Batch) -> set[str]:
        """Finish the batch or raise `Unfinished`. Returns the names of the tasks that this call ran."""

    def preview(self, batch: Batch) -> list[str]:
        """Lines that say what `run` would do. Nothing is run."""
