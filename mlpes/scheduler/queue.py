"""Talking to Slurm. The jobs of a work folder are found by their name, so no job number can be lost."""

import logging
import os
import pwd
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mlpes.runtime.errors import MlpesError
from mlpes.runtime.files import FilePath
from mlpes.scheduler.records import digest, locked, read_json, write_json
from mlpes.scheduler.work import Unfinished, last_lines

# Seconds between tries. A busy controller drops some queries, and a restart or an upgrade takes minutes.
BRIEF = (1, 5, 15)
PATIENT = (*BRIEF, 30, *[60] * 120)
_TRANSIENT = re.compile(
    "timed out|temporarily|try again|unable to contact|connection (failure|refused|reset)|standby|zero bytes",
    re.IGNORECASE,
)
# These variables filter what squeue lists and scancel cancels, or make sbatch block until the job ends.
_INTERFERING = re.compile(r"(SQUEUE|SCANCEL)_\w+|SLURM_CLUSTERS|SBATCH_WAIT")
_CLUSTERS = re.compile(r"""^(?:#SBATCH )?(?:--clusters?[= ]|-M)\s*"?([^\s"]+)""", re.MULTILINE)
_log = logging.getLogger("mlpes")


class Unreachable(MlpesError):
    """Slurm's controller does not answer, for a reason that may pass."""


class Job(NamedTuple):
    """One element of an array, as squeue lists it."""

    id: str
    state: str
    reason: str


def available() -> bool:
    """Whether Slurm's commands are installed here."""
    return shutil.which("sbatch") is not None


def job_name(home: FilePath) -> str:
    """The name of every job of a work folder."""
    return f"mlpes-{digest(str(Path(home).resolve()))[:12]}"


def call(*command: str, folder: Path | None = None, pauses: Sequence[float] = BRIEF) -> str:
    """What one of Slurm's commands prints. While the controller is away, it is tried after each pause."""
    if shutil.which(command[0]) is None:
        raise MlpesError(f"{command[0]} was not found; run this on the login node of a Slurm cluster")
    words = [word.encode("utf-8", "surrogateescape") for word in command]
    environment = {name: value for name, value in os.environ.items() if not _INTERFERING.fullmatch(name)}
    for tries, pause in enumerate([*pauses, None]):
        answer = subprocess.run(
            words, cwd=folder, env=environment, capture_output=True, stdin=subprocess.DEVNULL
        )
        if answer.returncode == 0:
            return answer.stdout.decode(errors="replace")
        complaint = last_lines(answer.stderr.decode(errors="replace"))
        if not _TRANSIENT.search(complaint):
            raise MlpesError(f"{command[0]} failed: {complaint}")
        if pause is not None:
            if tries == 0:
                _log.info("Slurm does not answer (%s); trying again.", complaint)
            time.sleep(pause)
    raise Unreachable(f"{command[0]} failed: {complaint}; the same command carries on once Slurm answers")


def clusters_in(options: str) -> list[str]:
    """The clusters that sbatch options, one a line, or a job script send their jobs to."""
    named = _CLUSTERS.findall(options)
    return named[-1].split(",") if named else []


def submit(folder: Path, arguments: Sequence[str]) -> str:
    """Submit the job script in `folder`, and return the number of the array.

    The script's options are repeated as `arguments`, since exported SBATCH_* variables beat its directives
    and only the command line beats them. It is tried once: after `Unreachable` it may have been accepted.
    """
    try:
        answer = call("sbatch", "--parsable", *arguments, "job.sh", folder=folder, pauses=())
    except MlpesError as error:
        if not isinstance(error, Unreachable):
            (folder / "job.sh").rename(folder / "refused.sh")  # Its cluster may not even exist.
        raise
    return answer.strip().partition(";")[0]


def _selections(home: FilePath) -> list[list[str]]:
    """The options that select a work folder's jobs, for each cluster that its scripts were sent to."""
    scripts = (path.read_text("utf-8", "replace") for path in Path(home, "slurm").glob("round-*/job.sh"))
    clusters = {name for script in scripts for name in clusters_in(script) or [""]}
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = str(os.getuid())
    own = [f"--name={job_name(home)}", f"--user={user}"]
    return [[*own, f"--clusters={name}"] if name else own for name in sorted(clusters) or [""]]


def active_jobs(home: FilePath, pauses: Sequence[float] = BRIEF) -> list[Job]:
    """The waiting and running jobs of a work folder."""
    query = ("squeue", "--noheader", "--all", "--array", "--format=%i|%T|%r")
    listings = [call(*query, *selection, pauses=pauses) for selection in _selections(home)]
    lines = (line for listing in listings for line in listing.splitlines() if line.count("|") >= 2)
    return list({job.id: job for job in (Job(*line.split("|", 2)) for line in lines)}.values())


def withdraw(home: FilePath, *filters: str) -> None:
    """Cancel a work folder's jobs, or those of them that scancel's `filters` select."""
    for selection in _selections(home):
        call("scancel", *filters, *selection)


def cancel(home: FilePath) -> int:
    """Cancel the jobs of a work folder, stop any run that waits for them, and return how many there were."""
    rounds = Path(home, "slurm")
    if not rounds.is_dir():
        return 0
    with locked(rounds / "submit.lock"):
        write_json(rounds / "cancelled.json", time.time())
    jobs = active_jobs(home)
    if jobs:
        withdraw(home)
    return len(jobs)


def was_cancelled(home: Path, since: float) -> bool:
    """Whether `cancel` was called after the time `since`."""
    return (read_json(home / "slurm" / "cancelled.json") or 0) > since


def stop_if_cancelled(home: Path, since: float) -> None:
    """Raise if `cancel` was called after the time `since`."""
    if was_cancelled(home, since):
        raise Unfinished(
            "the jobs were cancelled; finished results are kept, and the same command carries on"
        )
