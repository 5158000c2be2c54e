"""Running a batch on a Slurm cluster, in rounds of job arrays whose elements are the bins of a plan."""

import logging
import math
import os
import re
import shlex
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from mlpes.errors import InputError, MlpesError
from mlpes.files import atomic_write
from mlpes.progress import progress
from mlpes.scheduler import queue
from mlpes.scheduler.plan import Cluster, Plan
from mlpes.scheduler.records import locked, read_json, write_json
from mlpes.scheduler.work import Batch, Unfinished, last_lines

_FRUITLESS_ROUNDS = 2
_OUR_OPTIONS = re.compile(
    r"-[aJoDtcNnW]|--(array|job-name|output|chdir|time|cpus-per-task|nodes|ntasks|wait)(=|$)"
)
_log = logging.getLogger("mlpes")


@dataclass(frozen=True)
class Slurm:
    """Jobs of `cores` cores and `time_limit` seconds, at most `max_jobs` of them at once.

    Each task gets `threads` cores. `setup` are shell lines that a job runs first, such as `module load`, and
    `startup` is what they and the job's start cost in seconds. `options` go to sbatch, such as "--mem=8G".
    """

    time_limit: float
    cores: int = 1
    threads: int = 1
    max_jobs: int = 100
    partition: str | None = None
    account: str | None = None
    setup: Sequence[str] = ()
    options: Sequence[str] = ()
    startup: float = 30.0
    created: float = field(default_factory=time.time, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not 1 <= self.threads <= self.cores:
            raise InputError(f"a task cannot have {self.threads} threads in a job of {self.cores} cores")
        if not 0 < self.time_limit < math.inf:
            raise InputError("Slurm jobs need a time limit")
        if isinstance(self.setup, str) or isinstance(self.options, str):
            raise InputError("setup and options must be lists of text")
        for option in self.options:
            if not option.startswith("-"):
                raise InputError(f"expected an sbatch option such as --mem=8G, not {option!r}")
            if _OUR_OPTIONS.match(option.split()[0]):
                raise InputError(f"mlpes sets {option!r} itself; use its own settings for cores and time")
        if any(re.search(r"[\n\r]", text or "") for text in (self.partition, self.account, *self.options)):
            raise InputError("a partition, account or sbatch option cannot span several lines")
        self._cluster(self.max_jobs)

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        return self.max_jobs * (self.cores // self.threads)

    def run(self, batch: Batch) -> set[str]:
        """Submit rounds until the batch is finished. Jobs of an earlier call are waited for, not repeated."""
        home = Path(batch.work.home)
        started_with = pending = batch.pending()
        folder, fruitless = None, 0
        while pending:
            (home / "slurm").mkdir(exist_ok=True)
            with locked(home / "slurm" / "submit.lock"):
                queue.stop_if_cancelled(home, self.created)
                earlier = queue.active_jobs(home)
                folder = None if earlier else self._submit(batch)
            if earlier:
                _log.info("Waiting for the %d Slurm jobs of an earlier run.", len(earlier))
            self._wait(batch, len(pending))
            before, pending = pending, batch.pending()
            if folder and pending:
                fruitless = fruitless + 1 if len(pending) == len(before) else 0
                _check_round(folder, fruitless)
        return set(started_with)

    def preview(self, batch: Batch) -> list[str]:
        """Write the next round's job script without submitting it, and describe the round."""
        plan = self._next_plan(batch, self.max_jobs if not queue.available() else self._array_size())
        if not plan.bins:
            return ["There is nothing to submit."]
        folder = Path(batch.work.home, "slurm", "dry-run")
        self._write_round(batch, plan, folder)
        script = (folder / "job.sh").read_text("utf-8")
        return [f"Would submit {self._describe(plan)}, by {folder / 'job.sh'}:", "", *script.splitlines()]

    def script(self, home: Path, folder: Path, jobs: int) -> str:
        """The job script of the round in `folder`."""
        options = {
            "job-name": queue.job_name(home),
            "array": f"0-{jobs - 1}",
            "nodes": "1",
            "ntasks": "1",
            "cpus-per-task": str(self.cores),
            "time": str(math.ceil(self.time_limit / 60)),
            "output": _log_pattern(folder),
            "partition": self.partition,
            "account": self.account,
        }
        directives = [f"--{name}={_quoted(value)}" for name, value in options.items() if value]
        directives += map(_directive, self.options)
        runner = shlex.join([sys.executable, "-P", "-m", "mlpes.scheduler.job", str(folder)])
        lines = [
            "#!/bin/bash",
            *(f"#SBATCH {directive}" for directive in directives),
            "set -e",
            f"cd {shlex.quote(os.getcwd())}",
            *self.setup,
            f'exec {runner} "$SLURM_ARRAY_TASK_ID" "$SECONDS"',
        ]
        return "\n".join(lines) + "\n"

    def _cluster(self, jobs: int) -> Cluster:
        return Cluster(self.cores // self.threads, 60 * math.ceil(self.time_limit / 60), jobs, self.startup)

    def _array_size(self) -> int:
        return min(self.max_jobs, queue.array_limit())

    def _next_plan(self, batch: Batch, jobs: int) -> Plan:
        cluster = self._cluster(jobs)
        killed = _cut_short(batch)
        plan = batch.plan(cluster, killed)
        if plan is None:
            pilot = batch.pilot(cluster.cores)
            count = min(jobs, math.ceil(len(pilot) / cluster.cores))
            bins = [list(range(first, len(pilot), count)) for first in range(count)]
            return Plan(pilot, bins, cluster)
        if plan.unfit and not plan.bins:
            raise Unfinished(
                f"{len(plan.unfit)} tasks, such as {plan.tasks[plan.unfit[0]].name!r}, ran for the whole "
                "time limit of a job without finishing; raise the limit and run the same command again"
            )
        return plan

    def _describe(self, plan: Plan) -> str:
        tasks, minutes = sum(map(len, plan.bins)), math.ceil(self.time_limit / 60)
        return f"{tasks} tasks in an array of {len(plan.bins)} jobs ({self.cores} cores, {minutes} min each)"

    def _write_round(self, batch: Batch, plan: Plan, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        plan.save(folder / "plan.json")
        write_json(folder / "work.json", {"work": asdict(batch.work), "threads": self.threads})
        with atomic_write(folder / "job.sh") as stream:
            stream.write(self.script(Path(batch.work.home), folder, len(plan.bins)))

    def _submit(self, batch: Batch) -> Path | None:
        plan = self._next_plan(batch, self._array_size())
        if not plan.bins:
            return None
        rounds = Path(batch.work.home, "slurm")
        last = max((int(path.name[6:]) for path in rounds.glob("round-[0-9]*")), default=0)
        folder = rounds / f"round-{last + 1:04d}"
        self._write_round(batch, plan, folder)
        job = queue.submit(Path(batch.work.home), folder)
        _log.info(
            "Submitted %s as Slurm job %s. Stopping mlpes leaves it running.", self._describe(plan), job
        )
        return folder

    def _wait(self, batch: Batch, total: int) -> None:
        home, began, shown = Path(batch.work.home), time.monotonic(), len(batch.commands) - total
        with progress(batch.label, total) as advance:
            while jobs := queue.active_jobs(home):
                queue.refuse_hopeless(home, jobs)
                time.sleep(min(60.0, max(0.25, 0.05 * (time.monotonic() - began))))
                done = len(batch.work.records.keys().intersection(batch.keys.values()))
                for _ in range(done - shown):
                    advance()
                shown = max(shown, done)
        queue.stop_if_cancelled(home, self.created)


def split_options(line: str) -> list[str]:
    """The options in a line such as "--mem=8G -q short", each with its value."""
    try:
        words = "\0".join(shlex.split(line))
    except ValueError as error:
        raise InputError(f"{error} in {line!r}") from None
    return [option.replace("\0", " ") for option in re.split("\0(?=-)", words) if option]


def _log_pattern(folder: Path) -> str:
    """Slurm expands % anywhere in this path, and has no way to spell a backslash or a line end."""
    return os.devnull if re.search(r"[\\\n\r]", str(folder)) else f"{str(folder).replace('%', '%%')}/%a.log"


def _quoted(text: str) -> str:
    """One word of an #SBATCH line, which is read by sbatch and not by a shell."""
    return text if re.fullmatch(r"[\w@%+=:,./-]+", text) else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def _directive(option: str) -> str:
    """An option as NAME, NAME=VALUE or NAME VALUE. All of the value stays one word."""
    name, separator, value = [*re.split(r"(=|\s+)", option.strip(), maxsplit=1), "", ""][:3]
    return _quoted(name) + (separator + _quoted(value) if separator else "")


def _cut_short(batch: Batch) -> dict[str, float]:
    """The longest that each task has run in a job that was then killed."""
    longest: dict[str, float] = {}
    for path in Path(batch.work.home, "slurm").glob("round-*/*.end.json"):
        ending = read_json(path) or {}
        if ending.get("work") == batch.work.name:
            for key, seconds in ending["cut_short"].items():
                longest[key] = max(seconds, longest.get(key, 0.0))
    return {name: longest[key] for name, key in batch.keys.items() if key in longest}


def _check_round(folder: Path, fruitless: int) -> None:
    """Stop where another round would end as this one did."""
    endings = [read_json(path) or {} for path in folder.glob("*.end.json")]
    for ending in endings:
        if ending.get("error"):
            raise MlpesError(ending["error"])
    if fruitless >= _FRUITLESS_ROUNDS:
        logs = sorted(folder.glob("*.log"))
        said = last_lines(logs[0].read_text("utf-8", "replace")) if logs else ""
        raise Unfinished(
            f"{fruitless} rounds of Slurm jobs in a row finished no task; check the set-up lines and the "
            f"time limit. The logs are in {folder}" + (f", and the first ends: {said}" if said else "")
        )
