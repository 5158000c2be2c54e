"""Waiting for a work folder's Slurm jobs, with few queries, and without silence about jobs that are stuck."""

import logging
import re
import time
from collections.abc import Iterator
from pathlib import Path

from mlpes.runtime.errors import MlpesError
from mlpes.scheduler import queue
from mlpes.scheduler.work import Unfinished

# Every query loads a controller that all users share, so the pauses grow with the time already waited.
_PAUSES = (5.0, 60.0)
_SHARE_OF_THE_WAIT = 0.1
_GLANCE = 1.0  # Seconds between looks at the work folder, where jobs note their end at no cost to Slurm.
_LONGEST_HOLD = 600.0  # Seconds. Time enough for someone at the terminal to release the jobs.
_NEVER_STARTS = re.compile(
    r"Partition(TimeLimit|Config)|Max\w+PerJob|MaxMemPerLimit|Invalid(Account|QOS)|BadConstraints"
    r"|(Account|QOS)NotAllowed|DependencyNeverSatisfied"
)
_HELD = re.compile("held|hold|SPECIAL_EXIT", re.IGNORECASE)
# PartitionNodeLimit also means that the partition's nodes are down or drained for now.
_MAY_PASS = re.compile(r"Partition(NodeLimit|Down|Inactive)|ReqNodeNotAvail")
_log = logging.getLogger("mlpes")


def wait_for_jobs(home: Path, since: float) -> Iterator[None]:
    """Yield after each pause, until the folder has no jobs. Raises if they were cancelled after `since`."""
    began = moving = time.monotonic()
    announced: set[str] = set()
    lingering = 0
    while jobs := queue.active_jobs(home, queue.PATIENT):
        _withdraw_hopeless(home, jobs)
        _announce_obstacles(jobs, announced)
        if not all(map(_is_held, jobs)):
            moving = time.monotonic()
        elif time.monotonic() - moving > _LONGEST_HOLD:
            raise Unfinished(
                f"the Slurm jobs are still held ({jobs[0].reason}); release them with 'scontrol release "
                f"{_array(jobs[0])}' or add the keyword cancel, and the same command carries on"
            )
        pause = min(max(_PAUSES[0], _SHARE_OF_THE_WAIT * (time.monotonic() - began)), _PAUSES[1])
        deadline = time.monotonic() + pause
        time.sleep(min(_GLANCE * 2**lingering, pause))
        while time.monotonic() < deadline and not _are_ending(home, jobs, since):
            time.sleep(_GLANCE)
        # Jobs that have ended may stay in the queue for minutes, as while a node's epilogue runs.
        lingering = min(lingering + 1, 6) if _are_ending(home, jobs, since) else 0
        yield
    queue.stop_if_cancelled(home, since)


def _are_ending(home: Path, jobs: list[queue.Job], since: float) -> bool:
    latest = max((home / "slurm").glob("round-*"), default=home)
    endings = (latest / f"{job.id.partition('_')[2]}.end.json" for job in jobs)
    return queue.was_cancelled(home, since) or all(path.exists() for path in endings)


def _array(job: queue.Job) -> str:
    return job.id.partition("_")[0]


def _is_held(job: queue.Job) -> bool:
    return job.state != "RUNNING" and _HELD.search(f"{job.state} {job.reason}") is not None


def _withdraw_hopeless(home: Path, jobs: list[queue.Job]) -> None:
    for job in jobs:
        if job.state == "PENDING" and _NEVER_STARTS.search(job.reason):
            queue.withdraw(home, "--state=PENDING")
            raise MlpesError(
                f"Slurm would never start the jobs ({job.reason}), so they were cancelled; "
                "check the time limit, cores, memory, partition and account"
            )


def _announce_obstacles(jobs: list[queue.Job], announced: set[str]) -> None:
    for job in jobs:
        if job.reason in announced:
            continue
        if _is_held(job):
            advice = f"is held ({job.reason}), and waits for 'scontrol release {_array(job)}'"
        elif job.state == "PENDING" and _MAY_PASS.search(job.reason):
            advice = f"cannot start for now ({job.reason}); waiting, as nodes may come back"
        else:
            continue
        _log.warning("Slurm job %s %s.", job.id, advice)
        announced.add(job.reason)
