"""Lists and tables of numbers: values, input vectors and indices, plain or as CSV."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlpes.molecules.headings import base_name, is_unit, stated_energy_unit
from mlpes.molecules.text import parse_number, quoted, read_lines, refuse_unclear_commas
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_NUMERIC = re.compile(r"[-+−]?(?:[.,]?\d|(?:nan|inf|infinity)$)", re.IGNORECASE)
ENERGY_NAME = re.compile(r"(?:e|y|v|energy|energies)(?![a-z\d])", re.IGNORECASE)
# Neither the # of a SMILES string nor that of a spreadsheet's #N/A starts a comment.
_COMMENT = re.compile(r"(?:(?<!\S)|(?<=\d)(?=#\s))#(?!N/A|[A-Z/0]+[!?]).*")
_BLANK = ' \t,;"\xa0\x1a'
# What scripts, programs and spreadsheets write in place of the result of a failed calculation.
_FAILURE = re.compile(
    r"(?<![a-z])(?:fail(?:ed|ure)?|err(?:or)?|(?:not|no|non|un)[ _-]?conv[a-z]*|killed|crash(?:ed)?|aborted"
    r"|time[d ]*out|cancell?ed|segmentation|missing|none|null|n/?a)(?![a-z])|^#[A-Z/0]+[!?]|^[-?]$",
    re.IGNORECASE,
)
_FAILURE_WORDS = 5  # A longer line is a title, even if it mentions failures.
_BRACKETED_CELL = re.compile(r"(?:\([^()]*\)|\S)+")
_BLANKS_BETWEEN_NUMBERS = re.compile(r"(?<!\S)[-+]?\d+(?:\.\d+[ \t]+[-+]?\d|[ \t]+[-+]?\d+\.\d)")


@dataclass(frozen=True, eq=False)
class Table:
    """The data rows of a file, as text, with their `lines` (from 1) and the header's `names`, if any.

    `titles` are all the lines above the data. `gaps` are the lines before the last row that may stand for
    a missing row: empty ones, and titles that are no comments and do not name an energy.
    """

    path: FilePath
    rows: list[str]
    lines: list[int]
    separator: str | None
    width: int
    numeric: tuple[int, ...]
    names: list[str]
    titles: list[str]
    gaps: list[int]

    def first(self, count: int | None) -> Table:
        """The table of the first `count` rows."""
        return replace(self, rows=self.rows[:count], lines=self.lines[:count])

    def cells(self, row: int) -> list[str]:
        """One row's cells; raises unless it has as many as the others."""
        cells = _split(self.rows[row], self.separator)
        if len(cells) != self.width:
            expected = "one number" if self.width == 1 else f"{self.width} columns"
            raise InputError(
                f"expected {expected}, found {quoted(self.rows[row])}", self.path, self.lines[row]
            )
        return cells

    def find(self, key: str) -> int | None:
        """The position of the column with this name: exactly, else in any case, else without its unit."""
        spellings = (str, _folded, lambda name: _folded(base_name(name)), lambda name: _folded(_stem(name)))
        for spelling in spellings:
            wanted = key if spelling is str else _folded(key)
            found = [place for place, name in enumerate(self.names) if spelling(name) == wanted]
            if len(found) > 1:
                raise InputError(f"{len(found)} columns are named {key!r}; give one's number", self.path)
            if found:
                return found[0]
        return None

    def column(self, key: str) -> int:
        """The position of the column with this name (in any case), or this number counted from 1."""
        if (place := self.find(key)) is not None:
            return place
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


def _folded(name: str) -> str:
    return "".join(name.lower().split())


def _stem(name: str) -> str:
    return re.split(r"[(\[/]", name)[0]


def _split(text: str, separator: str | None) -> list[str]:
    if separator is None:  # A label in brackets, such as ( A1 ; 0 1 0 ), is one cell.
        cells = [cell.strip('"') for cell in (_BRACKETED_CELL.findall(text) if "(" in text else text.split())]
    elif '"' in text:
        cells = [cell.strip() for cell in next(csv.reader([text[:100_000]], delimiter=separator))]
    else:
        cells = [cell.strip() for cell in text.split(separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _separates(mark: str, text: str) -> bool:
    """A mark belongs to a label if it stands in brackets, or in a row whose numbers are parted by blanks."""
    outside = re.sub(r'\([^()]*\)|"[^"]*"', "_", text)
    return mark in outside and not _BLANKS_BETWEEN_NUMBERS.search(outside.partition(mark)[0])


def _layout(text: str) -> tuple[str | None, int, tuple[int, ...]]:
    """A row's separator, its number of cells and which of them start like a number."""
    decimal_commas = len(text.split()) > 1 and all(
        re.fullmatch(r"[^,.]*(\d,\d[^,.]*)?", c) for c in text.split()
    )
    separator = next((mark for mark in (";|" if decimal_commas else ";|,") if _separates(mark, text)), None)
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

    first = next(place for place, number in enumerate(lines) if not is_title(bare[number - 1]))
    above, lines = lines[:first], lines[first:]
    for number in above:
        if _marks_failure(bare[number - 1], separator, width, numeric):
            raise InputError(
                f"expected a finite number, found {quoted(text[number - 1])}; if this line is a title and "
                "not a failed calculation, start it with #",
                path,
                number,
            )
    titles = text[: lines[0] - 1]
    gaps = [number for number in above if not _names_energy(bare[number - 1])]
    if len(lines) + len(above) < lines[-1]:
        gaps += [number for number, line in enumerate(text[: lines[-1]], 1) if not line.strip(_BLANK)]
    rows, names = [bare[number - 1] for number in lines], _header(titles, separator, width)
    return Table(path, rows, lines, separator, width, numeric, names, titles, sorted(gaps))


def _marks_failure(row: str, separator: str | None, width: int, numeric: tuple[int, ...]) -> bool:
    """Whether a line above the numbers stands for a failed calculation. A column may be named error, too."""
    cells = _split(row, separator)
    if len(cells) == width > 1 and set(cells) != {"-"}:  # Dashes throughout are a row of no units.
        return all(_FAILURE.search(cells[place]) and len(cells[place].split()) < 3 for place in numeric)
    if width > 1:
        return len(cells) != width and _FAILURE.fullmatch(row.strip(_BLANK)) is not None
    return len(row.split()) <= _FAILURE_WORDS and bool(_FAILURE.search(row.strip(_BLANK)))


def _names_energy(row: str) -> bool:
    return any(ENERGY_NAME.fullmatch(_stem(base_name(cell)).strip()) for cell in re.split(r'[,;|\t"]', row))


def _header(above: list[str], separator: str | None, width: int) -> list[str]:
    """The nearest line above the data that has a name for each column; it may be a comment."""
    found = filter(None, (_names_in(line, separator, width) for line in reversed(above)))
    names = next(found, [])
    if all(is_unit(name) or name in ("", "-") for name in names) and (upper := next(found, [])):
        # A row of units belongs to the names above it.
        return [
            f"{name} ({unit.strip('()[]')})" if is_unit(unit) else name for name, unit in zip(upper, names)
        ]
    return names


def _names_in(line: str, separator: str | None, width: int) -> list[str]:
    line = line.strip(" ").lstrip("#!%")
    spellings = [[line.strip(_BLANK)]] if width == 1 else [_split(line, separator), _split(line, "\t")]
    if separator is None and width > 1:  # A unit in brackets or after a slash belongs to the name before it.
        joined = re.sub(r" +(?=[(\[/])|(?<=/) +", "", line)
        units = _split(line, None) if all(map(is_unit, line.split())) else []
        spellings = [units, _split(joined, None), _split(line, "\t"), re.split(r"\s{2,}", line.strip())]
    return next(
        (names for names in spellings if len(names) == width and re.search(r"\w", "".join(names))), []
    )


def energy_columns(table: Table, among: Sequence[int]) -> list[int]:
    """The columns that are named as energies. V counts only if nothing else does, as it may be quanta."""
    named = [place for place in among if table.names and ENERGY_NAME.match(table.names[place])]
    return [place for place in named if table.names[place][0] not in "vV"] or named


def value_column(table: Table, key: str | None) -> int:
    """The column that `key` names; without one, the only column of numbers or the only one named energy."""
    if key is not None:
        return table.column(key)
    energies = energy_columns(table, range(table.width))
    if len(table.numeric) == 1 or len(energies) == 1:
        return energies[0] if len(energies) == 1 else table.numeric[0]
    if table.names:
        problem = f"the file has the columns {', '.join(table.names)}"
        remedy = "choose one with $Ykey=NAME"
    elif table.separator == "," and re.fullmatch(r"\s*[-+−]?\d+,\d+([eE][-+]?\d+)?\s*", table.rows[0]):
        problem = f"{quoted(table.rows[0])} may be a number with a decimal comma or two unnamed columns"
        remedy = "save the file with decimal points, or choose a column with $Ykey=1 or $Ykey=2"
    else:
        problem = f"the file has {table.width} unnamed columns"
        remedy = "choose one with $Ykey=NUMBER, counted from 1"
    raise InputError(problem, table.path, table.lines[0], remedy=remedy)


def read_column(path: FilePath, key: str | None = None) -> tuple[np.ndarray, str | None]:
    """The values of a list or of a table's column, and the energy unit that the file names, if any."""
    return column_with_unit(read_table(path), key, strict=False)


def column_with_unit(table: Table, key: str | None, strict: bool) -> tuple[np.ndarray, str | None]:
    """As `read_column`. With `strict` the values are energies, so an unknown unit is refused."""
    column = value_column(table, key)
    heading = table.names[column] if table.names else ""
    return table.numbers([column])[:, 0], stated_energy_unit(heading, table.titles, table.path, strict)


def require_no_missing_row(table: Table, points: int, points_path: FilePath) -> None:
    """Refuse a table that would have a row for each point if its empty or wordy lines were rows."""
    if 0 < points - len(table.rows) <= len(table.gaps):
        line = next((gap for gap in table.gaps if gap > table.lines[0]), table.gaps[-1])
        found = quoted(table.titles[line - 1]) if line <= len(table.titles) else "nothing"
        raise InputError(
            f"expected a finite number, found {found}; {len(table.rows)} values, but {points_path} has "
            f"{points} points",
            table.path,
            line,
        )


def read_values(path: FilePath, key: str | None = None) -> np.ndarray:
    """The values of a list, or of the table's column with the name or number `key`."""
    return read_column(path, key)[0]


def read_vectors(
    path: FilePath, columns: Sequence[str] | None = None, without: str | None = None
) -> np.ndarray:
    """Input vectors, one a row: the `columns` given by name or number, or all numbers but `without`."""
    table = read_table(path)
    return table.numbers(input_columns(table, columns, without))


def input_columns(
    table: Table, columns: Sequence[str] | None = None, without: str | None = None
) -> list[int]:
    """The positions of the columns that `read_vectors` reads."""
    if columns is not None:
        return [table.column(key) for key in columns]
    left_out = [] if without is None else [table.column(without)]
    if table.names and not table.names[0]:  # The row numbers that pandas and R write.
        left_out.append(0)
    chosen = [
        place for place in (table.numeric if table.names else range(table.width)) if place not in left_out
    ]
    if not chosen:
        raise InputError(f"no input columns besides {without!r}", table.path)
    return chosen


def input_names(table: Table, columns: Sequence[int]) -> list[str]:
    """The names by which these columns can be found in another table, if each has one of its own."""
    names = [table.names[place] for place in columns] if table.names and table.width > 1 else []
    return names if all(names) and len(set(names)) == len(names) else []


def matching_columns(table: Table, names: Sequence[str], offered: Sequence[int], chosen: bool) -> list[int]:
    """Those of the `offered` columns that hold the inputs `names`, in that order.

    Columns count by position if either side has no names, or if they were `chosen` under other names.
    """
    if not names or not input_names(table, offered):
        return list(offered)
    found = [table.find(name) for name in names]
    for place, name in enumerate(names):  # One side may leave out the unit, but the two must not differ.
        if found[place] is None and base_name(name) in table.names:
            found[place] = table.names.index(base_name(name))
    matched = [place for place in found if place is not None and place in offered]
    if len(set(matched)) == len(names):
        return matched
    # A comment with as many words as there are columns may be no header at all.
    commented = all(title.lstrip().startswith("#") or not title.strip() for title in table.titles)
    in_place = all(place in (None, usual) for place, usual in zip(found, offered))
    if chosen or (commented and in_place and not any(map(_has_unit, table.names))):
        return list(offered)
    missing = [name for name, place in zip(names, found) if place not in matched] or names
    raise InputError(
        f"the inputs are the columns {', '.join(names)}, but the file has no {missing[0]!r} among "
        f"{', '.join(table.names)}; rename them, or for XfileIn list them in that order with Xcolumns=",
        table.path,
    )


def _has_unit(name: str) -> bool:
    return base_name(name) != name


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
