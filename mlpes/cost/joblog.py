"""The cost of each molecule from a log of jobs, which also has steps, failures, repeats and other work."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mlpes.cost.columns import Column, cost_column, name_spelling
from mlpes.runtime.errors import InputError

_COMPLETED = re.compile(r"COMPLETED?\+?|COMPLETE\+|CD", re.IGNORECASE)
_SUCCEEDED = re.compile(r"ok|done|success(ful)?|succeeded|finished|converged", re.IGNORECASE)
_STATE = re.compile(
    r"(COMPLET|CANCEL|FAILED|TIMEOUT|RUNNING|PENDING|OUT_OF_M|NODE_FAIL|PREEMPT|REQUEUE|DEADLINE|BOOT_FAIL"
    r"|SUSPEND|RESIZING|REVOKED)\w*\+?( by.*)?|CD|CA|F|TO|R|PD|OOM|NF|PR|RQ|DL|BF|S"
)
_CRASHED = re.compile(r"FAILED|OUT_OF_M|TIMEOUT|NODE_FAIL|(F|OOM|TO|NF)$", re.IGNORECASE)
_CLOCK = re.compile(r"(\d+-)?\d\d:\d\d:\d\d")
_BATCH_STEP = re.compile(r"[\d_]+\.ba")
_OWN_STEPS = ("batch", "extern")
# Without a State, jobs that Slurm killed show as a pile of times just beyond a round limit.
_ROUND_LIMIT, _KILL_DELAY, _PILE = 300, 35, 3  # Seconds, seconds and jobs.
_FULL_RUN = 0.5  # A repeat shorter than this share of the longest stopped early, or found its work done.


@dataclass
class _Job:
    """The row of a job, and those of its steps."""

    row: int
    steps: list[int] = field(default_factory=list)


def _headed(columns: Sequence[Column], *headings: str) -> Column | None:
    return next((column for name in headings for column in columns if column.is_named(name)), None)


def state_column(columns: Sequence[Column]) -> Column | None:
    """The column that says how each job ended, known by its values. A state may be electronic too."""
    for column in columns:
        headed = column.is_named("state") or column.is_named("status")
        cells = [cell.upper() for cell in column.cells] if headed else column.cells
        known = [cell for cell in cells if _STATE.fullmatch(cell) or (headed and _SUCCEEDED.fullmatch(cell))]
        if 2 * len(known) > len(cells) and (headed or any(len(cell) > 3 for cell in known)):
            return column
    return None


def is_log(columns: Sequence[Column]) -> bool:
    """Whether a program wrote this table, as sacct without a heading and `timesOut` do, and not a person."""
    return (
        state_column(columns) is not None
        or [column.heading for column in columns] == ["name", "seconds"]
        or any(not column.heading and all(map(_CLOCK.fullmatch, column.cells)) for column in columns)
    )


def logged_costs(
    columns: Sequence[Column], named: Column, names: Sequence[str], key: str | None
) -> np.ndarray:
    """The cost of each name's completed job, NaN where it has none. A warning counts what was left out.

    `key` names the column of costs, by default Elapsed. Of several completed jobs, the last full run counts.
    """
    others = [column for column in columns if column is not named]
    elapsed = _headed(others, "elapsed", "elapsedraw")
    costs = elapsed if elapsed and not key else cost_column(others, key, "Ykey=")
    jobs, left_out = _jobs(columns, named, costs), Counter[str]()
    owners = _owners(named, [job.row for job in jobs], names)
    own = [(job, owner) for job, owner in zip(jobs, owners) if owner is not None]
    if not own:
        problem = f"no job is named after a molecule, such as {names[0]!r}; the first is {named.cells[0]!r}"
        raise InputError(problem, *named.places[0])
    left_out["jobs of no molecule"] = len(jobs) - len(own)
    completed = _completed(columns, [job for job, _ in own], elapsed or costs)
    left_out["jobs that did not complete"] = completed.count(False)
    own = [pair for pair, done in zip(own, completed) if done]
    amounts = _amounts(costs, named, [job for job, _ in own])
    lengths = _amounts(elapsed, named, [job for job, _ in own]) if elapsed else amounts
    runs: dict[int, list[int]] = {}
    for place in np.flatnonzero(amounts > 0).tolist():
        runs.setdefault(own[place][1], []).append(place)
    values = np.full(len(names), np.nan)
    for owner, places in runs.items():
        longest = lengths[places].max()
        values[owner] = amounts[[place for place in places if lengths[place] >= _FULL_RUN * longest][-1]]
    left_out["jobs with a cost of zero or none"] = int(np.count_nonzero(amounts <= 0))
    left_out["other runs of repeated jobs"] = sum(len(places) - 1 for places in runs.values())
    left_out["molecules without a completed job"] = len(names) - len(runs)
    summary = "; ".join(f"{what}: {count:,}" for what, count in left_out.items() if count)
    if not runs:
        hint = ". Only steps have their memory recorded, so call sacct without -X" if costs.is_memory else ""
        raise InputError(f"has no cost to learn from ({summary}){hint}", named.places[0][0])
    if summary:
        warnings.warn(f"left out of {named.places[0][0]}: {summary}.", stacklevel=2)
    return values


def _jobs(columns: Sequence[Column], named: Column, costs: Column) -> list[_Job]:
    """sacct lists each job's steps right below it. Only steps have a memory, and a dot in their number."""
    unheaded = (column for column in columns if any(map(_BATCH_STEP.match, column.cells)))
    numbers = _headed(columns, "jobid", "jobidraw") or next(unheaded, None)
    jobs: list[_Job] = []
    for row, name in enumerate(named.cells):
        if numbers:
            is_step = "." in numbers.cells[row] or name in _OWN_STEPS
        else:
            measured = costs.is_memory and jobs and not costs.cells[jobs[-1].row] and costs.cells[row]
            is_step = name in _OWN_STEPS or bool(measured)
        if not is_step:
            jobs.append(_Job(row))
        elif jobs and (not numbers or _belongs(numbers.cells[row], numbers.cells[jobs[-1].row])):
            jobs[-1].steps.append(row)
    return jobs


def _belongs(step: str, job: str) -> bool:
    return job.startswith(step.partition(".")[0].rstrip("+"))


def _owners(named: Column, rows: list[int], names: Sequence[str]) -> list[int | None]:
    """The molecule of each of these rows, if any. sacct ends a name that is too long for its column in +."""
    spelling = name_spelling(named, names)
    places = {spelling(name): place for place, name in enumerate(names)}
    owners, width = [], max(map(len, named.cells))
    for row in rows:
        cell = named.cells[row]
        owner = places.get(spelling(cell))
        # An ion's name ends in + too, but only a cut name fills its column.
        if cell.endswith("+") and len(cell) == width:
            stem = cell[:-1]
            fitting = [k for k, name in enumerate(names) if len(name) > len(cell) and name.startswith(stem)]
            fitting += [
                k for k, name in enumerate(names) if len(name) <= len(cell) and _has_ending(stem, name)
            ]
            if owner is None and len(fitting) > 1:
                problem = f"the name {cell!r} is cut short and fits several molecules; use sacct -P"
                raise InputError(problem, *named.places[row])
            owner = fitting[0] if owner is None and fitting else owner
        owners.append(owner)
    return owners


def _has_ending(stem: str, name: str) -> bool:
    """Whether `stem` is `name` with the start of a file's ending, as a job is named after its script."""
    return stem == name or stem.startswith(f"{name}.")


def _completed(columns: Sequence[Column], jobs: list[_Job], times: Column) -> list[bool]:
    """By the State, else by the ExitCode and the time limit."""
    if (states := state_column(columns)) is not None:
        # A script that goes on after its program has crashed still counts as COMPLETED.
        return [
            bool(_COMPLETED.fullmatch(states.cells[job.row]) or _SUCCEEDED.fullmatch(states.cells[job.row]))
            and not any(_CRASHED.match(states.cells[step]) for step in job.steps)
            for job in jobs
        ]
    completed = np.ones(len(jobs), bool)
    if codes := _headed(columns, "exitcode"):
        completed &= [
            all(codes.cells[row] in ("0:0", "0", "") for row in (job.row, *job.steps)) for job in jobs
        ]
    if ends := _headed(columns, "end"):
        completed &= [ends.cells[job.row] != "Unknown" for job in jobs]
    rows = [job.row for job in jobs]
    if all(_CLOCK.fullmatch(times.cells[row]) for row in rows):
        completed &= ~_reached_the_limit(_values(times, rows), _headed(columns, "timelimit"), rows)
    if _headed(columns, "jobname"):
        advice = "add State to sacct's fields, so that every job that failed or ran out of time is known"
        warnings.warn(f"{times.places[0][0]} does not say how its jobs ended; {advice}.", stacklevel=3)
    return completed.tolist()


def _reached_the_limit(seconds: np.ndarray, limits: Column | None, rows: list[int]) -> np.ndarray:
    if limits is not None:
        stated = [cell if _CLOCK.fullmatch(cell) else "" for cell in limits.cells]  # Or UNLIMITED.
        allowed = _values(replace(limits, cells=stated), rows)
        return (allowed > 0) & (seconds >= allowed)
    limit = seconds.max() // _ROUND_LIMIT * _ROUND_LIMIT
    killed, just_in_time = seconds >= limit, (seconds < limit) & (seconds >= limit - _KILL_DELAY)
    piled_up = (
        limit and seconds.max() <= limit + _KILL_DELAY and killed.sum() >= _PILE * (1 + just_in_time.sum())
    )
    return killed & bool(piled_up and not killed.all())


def _values(column: Column, rows: list[int]) -> np.ndarray:
    cells, places = [column.cells[row] or "0" for row in rows], [column.places[row] for row in rows]
    return replace(column, cells=cells, places=places).costs(signed=True)


def _amounts(column: Column, named: Column, jobs: list[_Job]) -> np.ndarray:
    """Each job's own value or, where it has none, its steps' largest. The step extern is only Slurm's."""
    groups = [
        [job.row]
        if column.cells[job.row]
        else [job.row, *(k for k in job.steps if named.cells[k] != "extern")]
        for job in jobs
    ]
    values = iter(_values(column, [row for rows in groups for row in rows]).tolist())
    return np.array([max(next(values) for _ in rows) for rows in groups])
