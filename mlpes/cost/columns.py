"""The columns of a table of runs: which holds the names, which the costs, and which row is whose."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlpes.cost.durations import TIME_UNITS, parse_duration
from mlpes.errors import InputError
from mlpes.files import FilePath
from mlpes.molecules.tables import read_table
from mlpes.molecules.text import quoted, refuse_unclear_commas, to_number

Place = tuple[FilePath, int]

_NAME_HEADING = re.compile(
    r"(job|file|task|molecule|mol)?[ _]?(name|id)|molecule|mol|file|task|job", re.IGNORECASE
)
_UNIT_HEADING = re.compile(r"(?:^|[\W_])(mins?|minutes?|h|hrs?|hours?|days?)\W*$", re.IGNORECASE)
_FILE_NAME = re.compile(r"^.*/|\.(xyz|out|log|inp|com|gjf|sh)(\.gz)?$", re.IGNORECASE)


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
        return 2 * sum(_amount(cell) is not None for cell in sample) > len(sample)

    def costs(self, signed: bool = False) -> np.ndarray:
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


def parse_costs(
    cells: Sequence[str], heading: str, places: Sequence[Place], signed: bool = False
) -> np.ndarray:
    """Positive numbers or times, in seconds where a cell or the heading names another unit of time."""
    named = _UNIT_HEADING.search(heading)
    values = [_amount(cell, TIME_UNITS[named[1].lower()] if named else 1) for cell in cells]
    for value, cell, place in zip(values, cells, places):
        if value is None or (value <= 0 and not signed):
            raise InputError(
                f"expected a positive number, or a time as D-HH:MM:SS, found {quoted(cell)}", *place
            )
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


def _plain(name: str) -> str:
    """A name without the folder and the ending of a file, or the leading zeros of a number."""
    name = _FILE_NAME.sub("", name)
    return name.lstrip("0") if name.isdecimal() else name


def match_rows(column: Column, names: Sequence[str]) -> list[int]:
    """The row of each name. Every row must belong to exactly one of them."""
    spelling = str if set(column.cells) == set(names) else _plain
    wanted, rows, path = list(map(spelling, names)), dict[str, int](), column.places[0][0]
    known = set(wanted)
    if len(known) < len(wanted):
        repeated = Counter(wanted).most_common(1)[0][0]
        raise InputError(
            f"several molecules are named {repeated!r}, so the rows cannot be matched to them", path
        )
    for row, (cell, place) in enumerate(zip(column.cells, column.places)):
        if spelling(cell) not in known:
            raise InputError(f"no molecule is named {cell!r}; their names are like {names[0]!r}", *place)
        if rows.setdefault(spelling(cell), row) != row:
            raise InputError(f"{cell!r} is listed twice", *place)
    missing = [name for name, key in zip(names, wanted) if key not in rows]
    if missing:
        raise InputError(f"has no row for {missing[0]!r} ({len(missing)} of {len(names)} are missing)", path)
    return [rows[key] for key in wanted]
