"""Lists of tasks as files: a name, a predicted time, and optionally an upper time and a command."""

import csv
import io
import re
import shlex
import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from mlpes.cost.columns import Column, columns_of, cost_column, escaped, name_column, read_columns, unescaped
from mlpes.cost.durations import TIME_UNITS
from mlpes.molecules.text import quoted, read_lines
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath, atomic_write
from mlpes.scheduler.plan import Task

_UNIT = f"(?i:{'|'.join(filter(None, TIME_UNITS))})"
# The group is atomic, so that the h of "1.5 h" never passes for a command.
_TIME = rf"(?>[-+.]?\d[\d.,:eE+-]*(?:\s*{_UNIT}(?:[\d.]+{_UNIT})*)?(?!\S))"
_COMMAND_ROW = re.compile(rf"\s*(\S+)\s+({_TIME})(?:\s+({_TIME}))?\s+(?!{_TIME})(\S.*)")
_OWN_HEADING = re.compile(r"""([,;\t])\s*"?(?:command|predicted|seconds|time)"?\s*(?:\1|$)""", re.IGNORECASE)
_FIELD = re.compile(r"(?<!\$)\{(name|file)\}")


def fill_command(template: str, **fields: str) -> str:
    """Put each field in place of its {name} or {file}, quoted so that the shell takes it for text."""
    pieces, quote = _FIELD.split(template), ""
    for place in range(0, len(pieces) - 1, 2):
        for mark in re.findall(r"\\.|['\"]", pieces[place]):
            mark = mark[1:] if quote == "'" and len(mark) == 2 else mark
            quote = "" if mark == quote else quote or (mark if mark in ("'", '"') else "")
        if pieces[place + 1] not in fields:
            raise InputError("{file} in a command needs a folder of XYZ files; use {name}")
        pieces[place + 1] = f"{quote}{shlex.quote(fields[pieces[place + 1]])}{quote}"
    return "".join(pieces)


def read_tasks(path: FilePath, command: str | None = None, key: str | None = None) -> list[Task]:
    """Lines of `name time [upper] command...`, or a table with the columns name, predicted, upper, command.

    Only the predicted times are needed, and `key` can name their column. The template `command` serves for
    a table without commands. Tasks without names are numbered from 1.
    """
    columns = task_columns(path)
    upper, commands, _ = (_take(columns, heading) for heading in ("upper", "command", "later"))
    named = name_column([column for column in columns if not (key and column.is_named(key))])
    columns = [column for column in columns if column is not named]
    if not columns:
        raise InputError("expected a column of predicted times", path)
    timed = (None if key else _take(columns, "predicted")) or cost_column(columns, key, "predictedKey=")
    if commands and command:
        raise InputError("has commands of its own, so leave out command=", path)
    predicted = _predictions(timed)
    uppers = upper.costs(signed=True) if upper else np.zeros(len(predicted))
    tasks: dict[str, Task] = {}
    for row, place in enumerate(timed.places):
        name = unescaped(named.cells[row]) if named else str(row + 1)
        line = commands.cells[row] if commands else fill_command(command or "", name=name)
        try:
            if name in tasks or not name:
                raise InputError(f"expected a new name for each task, found {quoted(name)}")
            tasks[name] = Task(name, line, float(predicted[row]), float(uppers[row]) or None)
        except InputError as error:
            raise InputError(str(error), *place) from None
    return list(tasks.values())


def _predictions(column: Column) -> np.ndarray:
    times = column.costs(signed=True)
    wrong = times <= 0
    if 2 * wrong.sum() >= len(times):
        return column.costs()
    if wrong.any():
        warnings.warn(
            f"{wrong.sum()} predictions are not positive, and became the median of the others", stacklevel=3
        )
    return np.where(wrong, np.median(times[~wrong]), times)


def _take(columns: list[Column], heading: str) -> Column | None:
    found = next((column for column in columns if column.is_named(heading)), None)
    if found:
        columns.remove(found)
    return found


def task_columns(path: FilePath) -> list[Column]:
    """The file's columns. Commands are kept as written, whatever separators and `#` they contain."""
    lines = (text.replace("\N{NO-BREAK SPACE}", " ") for text in read_lines(path))
    numbered = [(line, text) for line, text in enumerate(lines, 1) if text.strip(" \t,;")]
    for place, (_, text) in enumerate(numbered[:10]):
        if heading := _OWN_HEADING.search(text):
            return _separated_columns(path, numbered[place:], heading[1])
    numbered = [(line, text) for line, text in numbered if not text.lstrip().startswith("#")]
    if (
        numbered
        and numbered[0][1].lower().split()[-1] == "command"
        and not _COMMAND_ROW.match(numbered[0][1])
    ):
        numbered = numbered[1:]
    rows = [_COMMAND_ROW.match(text.rstrip()) for _, text in numbered]
    if not rows or 2 * sum(map(bool, rows)) < len(rows):
        return read_columns(path)
    cells = []
    for row, (line, text) in zip(rows, numbered):
        if row is None:
            raise InputError(f"expected a name, a time and a command, found {quoted(text)}", path, line)
        cells.append(row.groups("0"))
    return columns_of(path, ["name", "predicted", "upper", "command"], cells, [line for line, _ in numbered])


def _separated_columns(path: FilePath, numbered: list[tuple[int, str]], separator: str) -> list[Column]:
    def split(line: int, text: str) -> list[str]:
        try:
            return [
                cell.strip()
                for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True))
            ]
        except csv.Error as error:
            raise InputError(f"expected a row of a CSV file, found {quoted(text)}", path, line) from error

    headings = [heading.lstrip("# ") for heading in split(*numbered[0])]
    numbered = [(line, text) for line, text in numbered[1:] if not text.lstrip().startswith("#")]
    if not numbered:
        raise InputError("has no tasks", path)
    rows = [split(*row) for row in numbered]
    for row, (line, _) in zip(rows, numbered):
        if len(row) != len(headings):
            hint = f"put a command that contains {separator!r} in double quotes"
            raise InputError(f"expected {len(headings)} columns, found {len(row)}; {hint}", path, line)
    return columns_of(path, headings, rows, [line for line, _ in numbered])


def write_predictions(path: FilePath, names: Sequence[str], columns: Mapping[str, np.ndarray]) -> None:
    """A CSV file that `read_tasks` reads. A name that a spreadsheet would evaluate gets an apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["name", *columns])
    for name, *values in zip(names, *columns.values()):
        writer.writerow([escaped(name), *(f"{v:.6g}" for v in values)])
    with atomic_write(path) as stream:
        stream.write(text.getvalue())
