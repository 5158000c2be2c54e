"""Lists and tables of numbers: values, input vectors and indices, plain or as CSV."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpes.errors import InputError
from mlpes.files import FilePath
from mlpes.molecules.text import parse_number, quoted, read_lines, refuse_unclear_commas
from mlpes.molecules.units import unit_in_name

_NUMERIC = re.compile(r"[-+−]?(?:[.,]?\d|(?:nan|inf|infinity)$)", re.IGNORECASE)
_ENERGY_NAME = re.compile(r"(?:e|y|energy|energies)(?![a-z\d])", re.IGNORECASE)
# Neither the # of a SMILES string nor that of a spreadsheet's #N/A starts a comment.
_COMMENT = re.compile(r"(?:(?<!\S)|(?<=\d)(?=#\s))#(?!N/A|[A-Z/0]+[!?]).*")
_BLANK = ' \t,;"\xa0\x1a'


@dataclass(frozen=True, eq=False)
class Table:
    """The data rows of a file, as text, with their `lines` (from 1) and the header's `names`, if any."""

    path: FilePath
    rows: list[str]
    lines: list[int]
    separator: str | None
    width: int
    numeric: tuple[int, ...]
    names: list[str]

    def cells(self, row: int) -> list[str]:
        """One row's cells; raises unless it has as many as the others."""
        cells = _split(self.rows[row], self.separator)
        if len(cells) != self.width:
            expected = "one number" if self.width == 1 else f"{self.width} columns"
            raise InputError(
                f"expected {expected}, found {quoted(self.rows[row])}", self.path, self.lines[row]
            )
        return cells

    def column(self, key: str) -> int:
        """The position of the column with this name (in any case), or this number counted from 1."""
        for spelling in (str, str.lower, lambda name: re.split(r"\s*[(\[/]", name)[0].lower()):
            found = [place for place, name in enumerate(self.names) if spelling(name) in (key, key.lower())]
            if len(found) > 1:
                raise InputError(f"{len(found)} columns are named {key!r}; give one's number", self.path)
            if found:
                return found[0]
        if key.isdecimal() and 1 <= int(key) <= self.width:
            return int(key) - 1
        known = ", ".join(self.names) if self.names else f"unnamed, numbers 1 to {self.width}"
        raise InputError(f"no column {key!r}; the columns are {known}", self.path)

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """The finite numbers in some columns, (rows, columns)."""
        try:
            values = np.loadtxt(self.rows, delimiter=self.separator, comments=None, ndmin=2)
        except ValueError:
            values = np.empty((0, 0))
        if values.shape == (len(self.rows), self.width) and np.isfinite(values[:, columns]).all():
            return values[:, columns]
        rows = [self.cells(row) for row in range(len(self.rows))]
        refuse_unclear_commas(
            (row[c], self.path, line) for row, line in zip(rows, self.lines) for c in columns
        )
        return np.array(
            [[parse_number(row[c], self.path, line) for c in columns] for row, line in zip(rows, self.lines)]
        )


def _split(text: str, separator: str | None) -> list[str]:
    if separator is None:
        cells = [cell.strip('"') for cell in text.split()]
    elif '"' in text:
        cells = [cell.strip() for cell in next(csv.reader([text[:100_000]], delimiter=separator))]
    else:
        cells = [cell.strip() for cell in text.split(separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _layout(text: str) -> tuple[str | None, int, tuple[int, ...]]:
    """A row's separator, its number of cells and which of them start like a number."""
    decimal_commas = len(text.split()) > 1 and all(
        re.fullmatch(r"[^,.]*(\d,\d[^,.]*)?", c) for c in text.split()
    )
    separator = next((mark for mark in (";|" if decimal_commas else ";|,") if mark in text), None)
    if separator is None and "\t" in text and re.search(r"[a-zA-Z] +\w", text):
        separator = "\t"
    cells = _split(text, separator)
    return separator, len(cells), tuple(place for place, cell in enumerate(cells) if _NUMERIC.match(cell))


def read_table(path: FilePath) -> Table:
    """Find the data under any title, header and `#` comments, and among empty rows."""
    text = read_lines(path)
    bare = [_COMMENT.sub("", line) if "#" in line else line for line in text]
    lines = [number for number, line in enumerate(bare, 1) if line.strip(_BLANK)]
    layouts = Counter(layout for number in lines[:-51:-1] if (layout := _layout(bare[number - 1]))[2])
    if not layouts:
        raise InputError("expected numbers, found none", path)
    separator, width, numeric = layouts.most_common(1)[0][0]

    def is_title(row: str) -> bool:
        cells = _split(row, separator)
        if len(cells) != width:
            return re.search(r"[^\W\d]{2}", row) is not None or not re.search(r"\d", row)
        return 2 * sum(bool(_NUMERIC.match(cells[place])) for place in numeric) < len(numeric)

    lines = lines[next(place for place, number in enumerate(lines) if not is_title(bare[number - 1])) :]
    names = _header(text[: lines[0] - 1], separator, width)
    return Table(path, [bare[number - 1] for number in lines], lines, separator, width, numeric, names)


def _header(above: list[str], separator: str | None, width: int) -> list[str]:
    """The nearest line above the data that has a name for each column; it may be a comment."""
    for line in reversed(above):
        line = line.strip(" ").lstrip("#")
        if width == 1 and line.strip(_BLANK):
            return [line.strip(_BLANK)]
        if separator is None:  # A unit in brackets belongs to the name before it.
            line = re.sub(r" +(?=[(\[])", "", line)
        for names in (_split(line, separator), _split(line, "\t")):
            if len(names) == width and any(re.search(r"\w", name) for name in names):
                return names
    return []


def value_column(table: Table, key: str | None) -> int:
    """The column that `key` names; without one, the only column of numbers or the only one named energy."""
    if key is not None:
        return table.column(key)
    energies = [place for place, name in enumerate(table.names) if _ENERGY_NAME.match(name)]
    if len(table.numeric) == 1 or len(energies) == 1:
        return energies[0] if len(energies) == 1 else table.numeric[0]
    if table.names:
        problem = f"the file has the columns {', '.join(table.names)}; choose one with Ykey=NAME"
    elif table.separator == "," and re.fullmatch(r"\s*[-+−]?\d+,\d+([eE][-+]?\d+)?\s*", table.rows[0]):
        problem = (
            f"{quoted(table.rows[0])} may be a number with a decimal comma or two unnamed columns; "
            "save the file with decimal points, or choose a column with Ykey=1 or Ykey=2"
        )
    else:
        problem = f"the file has {table.width} unnamed columns; choose one with Ykey=NUMBER, counted from 1"
    raise InputError(problem, table.path, table.lines[0])


def read_column(path: FilePath, key: str | None = None) -> tuple[np.ndarray, str | None]:
    """The values of a list or of a table's column, and the energy unit that its heading names, if any."""
    table = read_table(path)
    column = value_column(table, key)
    return table.numbers([column])[:, 0], unit_in_name(table.names[column]) if table.names else None


def read_values(path: FilePath, key: str | None = None) -> np.ndarray:
    """The values of a list, or of the table's column with the name or number `key`."""
    return read_column(path, key)[0]


def read_vectors(
    path: FilePath, columns: Sequence[str] | None = None, without: str | None = None
) -> np.ndarray:
    """Input vectors, one a row: the `columns` given by name or number, or all numbers but `without`."""
    table = read_table(path)
    if columns is not None:
        return table.numbers([table.column(key) for key in columns])
    left_out = [] if without is None else [table.column(without)]
    if table.names and not table.names[0]:  # The row numbers that pandas and R write.
        left_out.append(0)
    chosen = [
        place for place in (table.numeric if table.names else range(table.width)) if place not in left_out
    ]
    if not chosen:
        raise InputError(f"no input columns besides {without!r}", path)
    return table.numbers(chosen)


def read_indices(path: FilePath, count: int | None = None) -> np.ndarray:
    """0-based indices from a list of distinct point numbers between 1 and `count`."""
    table = read_table(path)
    if table.width > 1 and len(table.rows) > 1:
        raise InputError(f"expected one index a line, found {quoted(table.rows[0])}", path, table.lines[0])
    values = table.numbers(range(table.width)).ravel()
    wrong = (values != np.round(values)) | (values < 1) | (values > (2**53 if count is None else count))
    if wrong.any():
        place = int(wrong.argmax())
        expected = "a whole number from 1" + ("" if count is None else f" to {count}")
        raise InputError(
            f"expected {expected}, found {values[place]:.12g}", path, table.lines[place // table.width]
        )
    order = np.argsort(values, kind="stable")
    repeats = order[1:][np.diff(values[order]) == 0]
    if len(repeats):
        place = int(repeats.min())
        raise InputError(
            f"index {values[place]:.0f} is listed twice", path, table.lines[place // table.width]
        )
    return values.astype(np.int64) - 1
