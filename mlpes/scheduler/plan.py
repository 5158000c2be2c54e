"""Tasks, the cluster that runs them, and the plan that assigns them to jobs. All times are in seconds."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath, atomic_write

FORMAT_VERSION = 2
METHODS = ("auto", "ffd")
UPPER_LEVEL = 0.95


@dataclass(frozen=True, slots=True)
class Task:
    """One calculation, with its predicted run time.

    Parameters
    ----------
    name : str
        What tells it from the other tasks.
    command : str
        A line for the shell.
    predicted : float
        Its median run time in seconds.
    upper : float, optional
        The seconds within which it ends 95 times in 100.
    at_least : float, default 0
        The seconds that it has already run without finishing.

    Raises
    ------
    InputError
        Unless `predicted` is positive and finite, and `upper` is no smaller.
    """

    name: str
    command: str
    predicted: float
    upper: float | None = None
    at_least: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.predicted < math.inf:
            raise InputError(f"task {self.name!r} needs a positive predicted time, not {self.predicted}")
        if self.upper is not None and not self.predicted <= self.upper < math.inf:
            raise InputError(f"task {self.name!r} has an upper time below its predicted one")


@dataclass(frozen=True)
class Cluster:
    """The jobs that a cluster grants, and what each task takes of one.

    Parameters
    ----------
    cores : int, default 1
        The cores of one job.
    time_limit : float, optional
        The seconds of one job. None leaves the choice to `pack`, and `math.inf` means no limit.
    allocations : int, optional
        The most jobs that run at once. The default is any number.
    startup : float, default 30
        The seconds of its limit that a job spends before its first task.
    queue : float, default 3600
        The seconds that a job waits before it starts.
    threads : int, default 1
        The cores that each task takes.
    memory, node_memory : int, optional
        The MB that each task needs, and that a job can have.

    Raises
    ------
    InputError
        If a job has too few cores or too little memory for one task, or no time left after its start-up.
    """

    cores: int = 1
    time_limit: float | None = None
    allocations: int | None = None
    startup: float = 30.0
    queue: float = 3600.0
    threads: int = 1
    memory: int | None = None
    node_memory: int | None = None

    def __post_init__(self) -> None:
        if self.cores < 1 or (self.allocations is not None and self.allocations < 1):
            raise InputError("the numbers of cores and of allocations must be at least 1")
        if not 1 <= self.threads <= self.cores:
            raise InputError(f"a task cannot have {self.threads} threads in a job of {self.cores} cores")
        if any(size is not None and not size > 0 for size in (self.memory, self.node_memory)):
            raise InputError("the memory of a task and of a node must be positive")
        if self.slots < 1:
            raise InputError(f"a task of {self.memory:,} MB does not fit in a job's {self.node_memory:,} MB")
        if not (0 <= self.startup < math.inf and 0 <= self.queue < math.inf):
            raise InputError("start-up and queue times must be finite and not negative")
        if not self.usable > 0:
            raise InputError(
                f"a time limit of {self.time_limit:g} s leaves nothing after {self.startup:g} s of start-up"
            )

    @property
    def slots(self) -> int:
        """How many tasks a job runs at once."""
        by_cores = self.cores // self.threads
        return (
            min(by_cores, int(self.node_memory // self.memory))
            if self.memory and self.node_memory
            else by_cores
        )

    @property
    def usable(self) -> float:
        """The time that a job has for its tasks."""
        return math.inf if self.time_limit is None else self.time_limit - self.startup


@dataclass(frozen=True)
class Plan:
    """One round of jobs. Each bin lists the indices into `tasks` from which one job takes its work.

    Where the work needs more jobs than the cluster runs at once, the bins hold more than fits and `rounds`
    is above 1: what is left goes to `replan`. `unfit` are tasks that have already outrun the time limit.
    `history` has the predicted, upper and measured time of each task finished in an earlier round.
    """

    tasks: list[Task]
    bins: list[list[int]]
    cluster: Cluster
    method: str = "auto"
    rounds: int = 1
    unfit: tuple[int, ...] = ()
    history: list[tuple[float, float | None, float]] = field(default_factory=list)

    def save(self, path: FilePath) -> None:
        """Write the plan as JSON."""
        cluster = asdict(self.cluster)
        if self.cluster.time_limit == math.inf:
            cluster["time_limit"] = None
        content = {
            **vars(self),
            "cluster": cluster,
            "tasks": [{name: getattr(task, name) for name in Task.__slots__} for task in self.tasks],
        }
        with atomic_write(path, durable=True) as stream:
            stream.write(json.dumps({"format": "mlpes plan", "format_version": FORMAT_VERSION, **content}))


def read_plan(path: FilePath) -> Plan:
    """The plan that `Plan.save` wrote."""
    try:
        content = json.loads(Path(path).read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise InputError(f"plan format {content['format_version']} is newer than this mlpes; upgrade it")
        cluster = content["cluster"] | {"time_limit": content["cluster"]["time_limit"] or math.inf}
        plan = Plan(
            [Task(**task) for task in content["tasks"]],
            content["bins"],
            Cluster(**cluster),
            content["method"],
            content["rounds"],
            tuple(content["unfit"]),
            [(predicted, upper, seconds) for predicted, upper, seconds in content["history"]],
        )
        placed = sorted(index for indices in (*plan.bins, plan.unfit) for index in indices)
        if placed != list(range(len(plan.tasks))) or plan.method not in METHODS:
            raise InputError("the plan needs a known method, and each task in exactly one bin")
        counts = (*placed, plan.cluster.cores, plan.cluster.threads, plan.cluster.allocations or 1)
        texts = (text for task in plan.tasks for text in (task.name, task.command))
        if {*map(type, counts)} != {int} or {*map(type, texts)} - {str}:
            raise InputError("names and commands must be text, and bins and cores whole numbers")
    except InputError as error:
        raise InputError(str(error), path) from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError("not an mlpes plan, or cut off or damaged", path) from error
    return plan
