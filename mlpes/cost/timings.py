"""Reading molecules and what they cost: XYZ files and folders, comment lines, lists and tables of names."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlpes.cost.columns import Column, Place, cost_column, match_rows, name_column, parse_costs, read_columns
from mlpes.cost.joblog import is_log, logged_costs, state_column
from mlpes.cost.molecules import Molecules, as_molecules
from mlpes.cost.sacct import read_sacct
from mlpes.molecules.comments import comment_fields
from mlpes.molecules.frames import Frame, read_frames
from mlpes.molecules.plausibility import require_angstrom
from mlpes.molecules.text import quoted, to_number
from mlpes.molecules.units import length_in_angstrom
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_XYZ_SUFFIX = re.compile(r"\.xyz(\.gz)?$", re.IGNORECASE)
_VALUE_AND_UNIT = re.compile(r"(?<![^\s=:])([\d.]+)\s+(min|minutes|h|hours|days)\b(?!\s*[=:])")
_COST_KEY = re.compile("time|wall|cpu|elapsed|cost|seconds|duration")


@dataclass(frozen=True, eq=False)
class Collection:
    """Molecules as read from `path`, each with its name, the file that holds it and its frame there."""

    path: FilePath
    molecules: Molecules
    names: list[str]
    files: list[str]
    frames: list[Frame]


def read_molecules(path: FilePath, length_unit: str | None = None) -> Collection:
    """Read molecules of different sizes, with their names.

    A molecule's name is its file's, its `name=`, its comment if that is one distinct word, or its number.

    Parameters
    ----------
    path : str or path
        A multi-frame XYZ file, or a folder with one molecule a file.
    length_unit : {"Angstrom", "bohr"}, optional
        By default Angstrom, which is checked against the bond lengths.

    Returns
    -------
    Collection
        Its `molecules` are in Angstrom.

    Raises
    ------
    InputError
        If a file is malformed, or its lengths cannot be in Angstrom.
    """
    if os.path.isdir(path):
        files = xyz_files(path)
        frames = [_only_frame(file) for file in files]
        names = [_XYZ_SUFFIX.sub("", os.path.basename(file)) for file in files]
    else:
        frames = read_frames(path)
        files, names = [os.fspath(path)] * len(frames), _frame_names(frames)
    if length_unit is not None:
        frames = [replace(frame, xyz=frame.xyz * length_in_angstrom(length_unit)) for frame in frames]
    molecules = as_molecules(
        frames, lambda index, problem: InputError(problem, files[index], frames[index].line)
    )
    if length_unit is None:
        largest = int(molecules.sizes.argmax())
        require_angstrom(frames[largest].numbers, frames[largest].xyz[None], files[largest])
    return Collection(path, molecules, names, files, frames)


def xyz_files(folder: FilePath) -> list[str]:
    """A folder's XYZ files, with numbers in their names in numerical order."""
    names = [name for name in os.listdir(folder) if _XYZ_SUFFIX.search(name) and not name.startswith(".")]
    if not names:
        raise InputError("the folder has no .xyz files", folder)
    names.sort(key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(30), name), name))
    return [os.path.join(folder, name) for name in names]


def _only_frame(path: str) -> Frame:
    first, *others = read_frames(path)
    if others:
        raise InputError("a second geometry; in a folder, each file holds one molecule", path, others[0].line)
    return first


def _frame_names(frames: Sequence[Frame]) -> list[str]:
    comments = [frame.comment.strip() for frame in frames]
    if "name" in comment_fields(comments[0]):
        return [comment_fields(comment).get("name", str(place)) for place, comment in enumerate(comments, 1)]
    if all(re.match(r"gdb \d+\s", comment) for comment in comments):
        return [f"dsgdb9nsd_{int(comment.split()[1]):06}" for comment in comments]
    words = [(comment.split() or [""])[0] for comment in comments]
    if len(set(words)) == len(words) and all(re.fullmatch(r"[^=:]*[^\W\d][^=:]*", word) for word in words):
        return words
    return [str(place) for place in range(1, len(frames) + 1)]


def read_costs(collection: Collection, path: FilePath | None = None, key: str | None = None) -> np.ndarray:
    """Read the cost of each molecule.

    Parameters
    ----------
    collection : Collection
        As `read_molecules` gives it.
    path : str or path, optional
        A list in the molecules' order, a table of names, or a log of Slurm's. By default the costs are in the
        molecules' comment lines.
    key : str, optional
        The value's name in the comment, or the table's column.

    Returns
    -------
    ndarray of shape (n,)
        Times in seconds, and memory in MB. A molecule without a completed job in a log has NaN, which
        `fit_cost` leaves out.

    Raises
    ------
    InputError
        If a cost is missing or ambiguous, or the order of a list is unclear.
    """
    if path is None:
        return _comment_costs(collection, key)
    costs = listed_costs(path, collection.names, key)
    if costs.by_position and os.path.isdir(collection.path) and collection.files != sorted(collection.files):
        raise InputError(
            f"the files in {collection.path} sort differently by number and by letter, so the order of this "
            "list is unclear; put each file's name before its cost",
            path,
        )
    return costs.values


@dataclass(frozen=True, eq=False)
class ListedCosts:
    values: np.ndarray
    by_position: bool


def listed_costs(path: FilePath, names: Sequence[str], key: str | None = None) -> ListedCosts:
    """The costs of `names`, from a log of jobs, a table of exactly these names, or a list in their order."""
    if columns := read_sacct(path):
        jobs = [column for column in columns if column.is_named("jobname") or column.is_named("jobid")]
        return ListedCosts(logged_costs(columns, name_column(jobs, names) or jobs[0], names, key), False)
    columns = read_columns(path)
    named = name_column([column for column in columns if key is None or not column.is_named(key)], names)
    named = named if len(columns) > 1 else None
    if named is not None and is_log(columns):
        return ListedCosts(logged_costs(columns, named, names, key), False)
    if state_column(columns) is not None:
        raise InputError("is a log of jobs without their names; add JobName to sacct's fields", path)
    chosen = cost_column([column for column in columns if column is not named], key, "Ykey=")
    values = chosen.costs()
    if named is not None:
        return ListedCosts(values[match_rows(named, names)], False)
    if len(values) != len(names):
        raise InputError(f"has {len(values)} costs for {len(names)} molecules", path)
    return ListedCosts(values, True)


def _comment_costs(collection: Collection, key: str | None) -> np.ndarray:
    comments = [frame.comment.strip() for frame in collection.frames]
    places = [(file, frame.line + 1) for file, frame in zip(collection.files, collection.frames)]
    fields = [name for name in comment_fields(comments[0]) if not name[0].isdigit()]
    keys = [name for name in fields if _COST_KEY.search(name)]
    if key is None and len(keys) == 1:
        key = keys[0]
    if key is None:
        numbered = any(comments == [str(k + first) for k in range(len(comments))] for first in (0, 1))
        if not re.match(r"[-+.]?\d[^=]*$", comments[0]) or numbered:
            found = f"it has {', '.join(fields)}" if fields else f"found {quoted(comments[0])}"
            raise InputError(
                f"name the cost in the comment line with Ykey=, or give Yfile=; {found}", *places[0]
            )
        return parse_costs(comments, "", places)
    return parse_costs(
        [_comment_cell(comment, key, place) for comment, place in zip(comments, places)], key, places
    )


def _comment_cell(comment: str, key: str, place: Place) -> str:
    """The value that `key` names, or the word that it numbers, with a unit of time that follows it."""
    cell = comment_fields(comment).get(key.lower())
    if cell is None and key.isdecimal() and 1 <= int(key) <= len(comment.split()):
        cell = comment.split()[int(key) - 1]
    if cell is None:
        raise InputError(f"the comment line has no value named {key!r}: {quoted(comment)}", *place)
    return cell + dict(_VALUE_AND_UNIT.findall(comment)).get(cell, "")


def read_steps(path: FilePath, names: Sequence[str] | None = None) -> dict[str, np.ndarray]:
    """The seconds of each optimisation's steps, from rows of name, step number and time.

    With `names`, the table must have exactly these optimisations, which come back in that order.
    """
    named, numbered, timed = _step_columns(read_columns(path), path)
    rows_of: dict[str, list[int]] = {}
    for row, name in enumerate(named.cells):
        rows_of.setdefault(name, []).append(row)
    numbers, seconds = [to_number(cell) or 0.0 for cell in numbered.cells], timed.costs()
    for name, rows in rows_of.items():
        rows.sort(key=numbers.__getitem__)
        for expected, row in enumerate(rows, int(min(numbers[rows[0]], 1))):
            if to_number(numbered.cells[row]) != expected:
                found = quoted(numbered.cells[row])
                raise InputError(f"expected step {expected} of {name}, found {found}", *named.places[row])
    if names is None:
        return {name: seconds[rows] for name, rows in rows_of.items()}
    runs = list(rows_of.values())
    distinct = replace(named, cells=list(rows_of), places=[named.places[rows[0]] for rows in runs])
    return {name: seconds[runs[run]] for name, run in zip(names, match_rows(distinct, names))}


def _step_columns(columns: list[Column], path: FilePath) -> list[Column]:
    """The names, the step numbers and the times: by their headings, or else in this order."""
    named = name_column(columns)
    numbered = next((column for column in columns if column.is_named("step")), None)
    if named and numbered:
        others = [column for column in columns if column not in (named, numbered)]
        timed = [column for column in others if column.has_amounts] or others
        headed = [column for column in timed if _COST_KEY.search(column.heading.lower())]
        columns = [named, numbered, *(headed or timed)]
    if len(columns) != 3:
        raise InputError("expected three columns: name, step and time", path)
    return columns
