"""The columns of a table of runs: which holds the names, which the costs, and which row is whose."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlpes.cost.durations import TIME_UNITS, parse_duration
from mlpes.cost.sizes import megabytes_in
from mlpes.molecules.tables import read_table
from mlpes.molecules.text import quoted, refuse_unclear_commas, to_number
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath
from mlpes.runtime.memory import MEGABYTE

Place = tuple[FilePath, int]

_NAME_HEADING = re.compile(
    r"(job|file|task|molecule|mol)?[ _]?(name|id)|molecule|mol|file|task|job", re.IGNORECASE
)
_UNIT_HEADING = re.compile(r"(?:^|[\W_])(mins?|minutes?|h|hrs?|hours?|days?)\W*$", re.IGNORECASE)
_FILE_NAME = re.compile(r"^.*/|\.(xyz|out|log|inp|com|gjf|sh|slurm|sbatch|job)(\.gz)?$", re.IGNORECASE)
_MEMORY_HEADING = re.compile("rss|mem|vmsize|disk", re.IGNORECASE)
_IN_BYTES = re.compile("(max|ave)(rss|vmsize|diskread|diskwrite)", re.IGNORECASE)  # sacct's, without a unit
_FORMULA = re.compile(r"'*[=+\-@#]")  # What a spreadsheet would evaluate, or a reader take for a comment.


@dataclass(frozen=True, eq=False)
class Column:
    """`number` counts from 1, and `places` are the file and line of each cell."""

    number: int
    heading: str
    cells: list[str]
    places: list[Place]

    def is_named(self, key: str) -> bool:
        """Whether `key` is this column's number or its heading, with or without the unit."""
        heading = self.heading.lower()
        return key.lower() in (str(self.number), heading, re.split(r"\s*[(\[/]", heading)[0])

    @property
    def has_amounts(self) -> bool:
        """Whether most of the cells are numbers or times."""
        sample = self.cells[:25]
        return self.is_memory or 2 * sum(_amount(cell) is not None for cell in sample) > len(sample)

    @property
    def is_memory(self) -> bool:
        """Whether the cells are amounts of memory, such as 765K."""
        return _is_memory(self.cells, self.heading)

    def costs(self, signed: bool = False) -> np.ndarray:
        """The cells as numbers; see `parse_costs`."""
        return parse_costs(self.cells, self.heading, self.places, signed)


def read_columns(path: FilePath) -> list[Column]:
    """The columns of a list or a table, plain or CSV."""
    table = read_table(path)
    rows = [table.cells(row) for row in range(len(table.rows))]
    return columns_of(path, table.names or [""] * table.width, rows, table.lines)


def columns_of(
    path: FilePath, headings: list[str], rows: Sequence[Sequence[str]], lines: list[int]
) -> list[Column]:
    """The columns of these rows, without a spreadsheet's empty ones and its closing row of totals.

    A column of units of time, as in `1.5 h`, joins the numbers before it.
    """
    if _ends_in_totals(rows):
        rows, lines = rows[:-1], lines[:-1]
    places = [(path, line) for line in lines]
    columns: list[Column] = []
    for number, (heading, cells) in enumerate(zip(headings, zip(*rows)), 1):
        if columns and columns[-1].has_amounts and all(cell and cell in TIME_UNITS for cell in cells):
            columns[-1] = replace(columns[-1], cells=list(map(" ".join, zip(columns[-1].cells, cells))))
        elif any(cells):
            columns.append(Column(number, heading, list(cells), places))
    return columns


def _ends_in_totals(rows: Sequence[Sequence[str]]) -> bool:
    """A run may be named sum too, so the last row must hold nothing but amounts, and one must add up."""
    if len(rows) < 2 or rows[-1][0].lower() not in ("total", "sum"):
        return False
    totals = [(_amount(last), above) for *above, last in list(zip(*rows))[1:] if last]
    return all(total is not None for total, _ in totals) and any(
        math.isclose(total or 0, sum(_amount(cell) or 0 for cell in above), rel_tol=0.01)
        for total, above in totals
    )


def _amount(cell: str, unit: int = 1) -> float | None:
    if (number := to_number(cell)) is not None:
        return number * unit
    try:
        return parse_duration(cell)
    except InputError:
        return None


def _is_memory(cells: Sequence[str], heading: str) -> bool:
    """Without a heading to say so, 30M might be meant as minutes, and 2k as a number."""
    if _MEMORY_HEADING.search(heading):
        return bool(_IN_BYTES.fullmatch(heading)) or any(map(megabytes_in, cells))
    filled = [cell for cell in cells if cell]
    return all(map(megabytes_in, filled)) and any(cell.endswith(("K", "G", "B")) for cell in filled)


def _megabytes(cell: str, heading: str) -> float | None:
    number = to_number(cell)
    if number is not None and (number == 0 or _IN_BYTES.fullmatch(heading)):
        return number / MEGABYTE
    return megabytes_in(cell)


def parse_costs(
    cells: Sequence[str], heading: str, places: Sequence[Place], signed: bool = False
) -> np.ndarray:
    """Positive numbers. Times with a unit in their cell or heading come in seconds, and memory in MB."""
    if _is_memory(cells, heading):
        values, expected = [_megabytes(cell, heading) for cell in cells], "memory such as 765K or 1.5G"
    else:
        named = _UNIT_HEADING.search(heading)
        values = [_amount(cell, TIME_UNITS[named[1].lower()] if named else 1) for cell in cells]
        expected = "a positive number, or a time as D-HH:MM:SS"
    for value, cell, place in zip(values, cells, places):
        if value is None or (value <= 0 and not signed):
            raise InputError(f"expected {expected}, found {quoted(cell)}", *place)
    refuse_unclear_commas((cell, *place) for cell, place in zip(cells, places))
    return np.array(values, float)


def cost_column(columns: Sequence[Column], key: str | None, keyword: str) -> Column:
    """The column that `key` names, or else the only one with amounts. `keyword` is how users give the key."""
    found = [column for column in columns if (column.is_named(key) if key else column.has_amounts)]
    if len(found) > 1 and not key:  # Job numbers, and the unnamed row numbers that pandas writes.
        found = [column for column in found if column.heading and not _NAME_HEADING.fullmatch(column.heading)]
    if len(found) == 1 or (len(columns) == 1 and not key):
        return (found or columns)[0]
    known = ", ".join(column.heading or str(column.number) for column in found or columns)
    problem = f"no single column {key!r}" if key else "it is unclear which column has the costs"
    raise InputError(f"{problem}; choose one of {known} with {keyword}", *columns[0].places[0])


def name_column(columns: Sequence[Column], names: Sequence[str] = ()) -> Column | None:
    """The column that has all the `names`, else the one with most of them of those that look like names."""
    wanted = set(map(_plain, names))
    shared = {column: len(wanted.intersection(map(_plain, column.cells))) for column in columns}
    likely = [
        column
        for column in columns
        if 0 < len(wanted) == shared[column]
        or _NAME_HEADING.fullmatch(column.heading)
        or (not column.has_amounts and (column.number == 1 or 2 * len(set(column.cells)) > len(column.cells)))
    ]
    return max(likely, key=lambda column: (shared[column], not column.has_amounts), default=None)


def escaped(name: str) -> str:
    """A name as a cell of a CSV file. One that a spreadsheet would evaluate gets an apostrophe."""
    return f"'{name}" if _FORMULA.match(name) else name


def unescaped(cell: str) -> str:
    """The name that `escaped` wrote."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _plain(name: str) -> str:
    """A name without the folder and the ending of a file, or the leading zeros of a number."""
    name = _FILE_NAME.sub("", unescaped(name))
    return name.lstrip("0") if name.isdecimal() else name


def name_spelling(column: Column, names: Sequence[str]) -> Callable[[str], str]:
    """The form in which the column's cells are compared with `names`, all of which it tells apart."""
    spelling = _plain if len(set(map(_plain, names))) == len(names) else unescaped
    repeated, count = Counter(map(spelling, names)).most_common(1)[0]
    if count > 1:
        problem = f"several molecules are named {repeated!r}, so the rows cannot be matched to them"
        raise InputError(problem, column.places[0][0])
    return spelling


def match_rows(column: Column, names: Sequence[str]) -> list[int]:
    """The row of each name. Every row must belong to exactly one of them."""
    spelling = name_spelling(column, names)
    wanted, rows, path = list(map(spelling, names)), dict[str, int](), column.places[0][0]
    known = set(wanted)
    for row, (cell, place) in enumerate(zip(column.cells, column.places)):
        if spelling(cell) not in known:
            raise InputError(f"no molecule is named {cell!r}; their names are like {names[0]!r}", *place)
        if rows.setdefault(spelling(cell), row) != row:
            raise InputError(f"{cell!r} is listed twice", *place)
    missing = [name for name, key in zip(names, wanted) if key not in rows]
    if missing:
        raise InputError(f"has no row for {missing[0]!r} ({len(missing)} of {len(names)} are missing)", path)
    return [rows[key] for key in wanted]
