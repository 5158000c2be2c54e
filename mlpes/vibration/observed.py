"""A table of observed term values, with or without their assignments."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlpes.molecules.headings import energy_unit_in, unit_in_titles
from mlpes.molecules.tables import Table, read_table
from mlpes.molecules.units import conversion
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_PART = r"(\d*)(?:v|ν|nu)_?(\d+)"
_ASSIGNMENT = re.compile(rf"{_PART}(?:\+{_PART})*")
_ZERO_POINT = re.compile(r"zpe|zpve|zero[-_]?point")
_VALUE_NAME = re.compile(r"(obs|exp|e\b|energy|term|wavenumber|band|cm|(v|ν|nu)_?0)", re.IGNORECASE)
_QUANTUM_NAME = re.compile(r"(?:v|ν|nu|n)_?([1-9]\d*)|(?-i:v)", re.IGNORECASE)  # nu0 is a band origin
_J_NAME = re.compile(r"j(?:_?(?:tot|total|rot))?", re.IGNORECASE)
_TRANSITION_J_NAME = re.compile(r"""j(?:['"′″]+|_?(?:u|l|up|low|upper|lower|p|pp))""", re.IGNORECASE)
_ROTATION_NAME = re.compile(r"j|k|k_?[ac]|l|l_?\d", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Observed:
    """Term values in cm-1. Each entry of `quanta` maps modes, counted from 1, to their quanta, or is None."""

    energies: np.ndarray
    quanta: Sequence[dict[int, int] | None]
    zero_point: float | None = None
    path: FilePath | None = None
    lines: Sequence[int] = ()


def read_observed(path: FilePath, key: str | None = None) -> Observed:
    """Read a column of term values, with assignments such as 2v2+v3 or columns v1, v2, ... of quanta.

    The zero point is a row named ZPE or without any quanta, or in a table without assignments a first value
    above all others. Of a table with a column J, only the rows of J = 0 are read.

    Parameters
    ----------
    path : str or path-like
        A table. Values are in cm-1 unless their heading or the title names another unit.
    key : str, optional
        The name or number of the column of values, where there are several.

    Returns
    -------
    Observed

    Raises
    ------
    InputError
        If the table is ambiguous, or holds transitions or no term values.
    """
    table = _without_rotation(read_table(path))
    counted = _quantum_columns(table)
    names = _names(table)
    if names is not None and table.names and _ASSIGNMENT.fullmatch(_tidy(table.names[names])):
        raise InputError(f"expected a number as the term value of {table.names[names]}", path)
    columns = [at for at in table.numeric if at not in counted.values() and at != names]
    column = _value_column(table, columns, key)
    heading = table.names[column] if table.names else ""
    unit = energy_unit_in(heading, path, "write it in the heading") or unit_in_titles(table.titles)
    values = table.numbers([column])[:, 0] * conversion(unit or "cm-1", "cm-1")
    if (values < 0).any():
        raise InputError("expected a term value of at least 0", path, table.lines[int(values.argmin())])
    labels = ["" if names is None else _tidy(table.cells(row)[names]) for row in range(len(values))]
    quanta = [_quanta(text, table, row) if values[row] else None for row, text in enumerate(labels)]
    if counted and names is None:
        quanta = [dict(zip(counted, row)) for row in _counts(table, list(counted.values()))]
    zero = np.array([bool(_ZERO_POINT.fullmatch(text)) for text in labels])
    zero |= (values > 0) & [row is not None and not any(row.values()) for row in quanta]
    zero[0] |= (
        not any(quanta) and len(values) > 2 and values[0] > values[-1] and (np.diff(values[1:]) >= 0).all()
    )
    (kept,) = np.nonzero(~zero & (values > 0))
    if not len(kept):
        raise InputError("expected term values above 0, found none", path)
    zero_point = float(values[zero][0]) if zero.any() else None
    return Observed(
        values[kept], [quanta[row] for row in kept], zero_point, path, [table.lines[row] for row in kept]
    )


def _without_rotation(table: Table) -> Table:
    """The rows of J = 0."""
    if any(map(_TRANSITION_J_NAME.fullmatch, table.names)):
        raise InputError("this is a table of transitions; expected term values of levels", table.path)
    column = next((at for at, name in enumerate(table.names) if _J_NAME.fullmatch(name)), None)
    if column is None:
        return table
    kept = np.flatnonzero(table.numbers([column])[:, 0] == 0)
    if not len(kept):
        raise InputError("no row has J = 0, so none can be compared with vibrational levels", table.path)
    return replace(table, rows=[table.rows[row] for row in kept], lines=[table.lines[row] for row in kept])


def _quantum_columns(table: Table) -> dict[int, int]:
    """The column of each mode's quanta. A diatomic's is named v, which may also head wavenumbers."""
    columns = {}
    for at, text in enumerate(table.names):
        name = _QUANTUM_NAME.fullmatch(text)
        if name and (name[1] or (len(table.numeric) > 1 and _are_counts(table, at))):
            columns[int(name[1] or 1)] = at
    return columns


def _are_counts(table: Table, column: int) -> bool:
    return all(re.fullmatch(r"\d{1,2}", table.cells(row)[column]) for row in range(len(table.rows)))


def _tidy(cell: str) -> str:
    return "".join(cell.lower().split())


def _names(table: Table) -> int | None:
    """The column that holds assignments."""
    rows = [table.cells(row) for row in range(len(table.rows))]
    found = Counter(at for row in rows for at, cell in enumerate(row) if _ASSIGNMENT.match(_tidy(cell)))
    return found.most_common(1)[0][0] if found else None


def _counts(table: Table, columns: list[int]) -> list[list[int]]:
    """The rows of quanta in these columns."""
    counts = table.numbers(columns)
    if (wrong := ((counts < 0) | (counts % 1 != 0)).any(axis=1)).any():
        raise InputError("expected whole numbers of quanta", table.path, table.lines[int(wrong.argmax())])
    return counts.astype(int).tolist()


def _value_column(table: Table, columns: list[int], key: str | None) -> int:
    if key is not None:
        return table.column(key)
    columns = [at for at in columns if not (table.names and _ROTATION_NAME.fullmatch(table.names[at]))]
    named = [at for at in columns if table.names and _VALUE_NAME.match(table.names[at])]
    observed = [at for at in named if table.names[at].lower().startswith(("obs", "exp"))]
    for candidates in columns, observed, named:
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(
        f"expected one column of term values, found {len(columns)} of numbers; "
        "choose one by name or number with compareKey=",
        table.path,
        table.lines[0],
    )


def _quanta(text: str, table: Table, row: int) -> dict[int, int] | None:
    if text in ("", "?", "-") or _ZERO_POINT.fullmatch(text):
        return None
    parts = re.findall(_PART, text)
    if not _ASSIGNMENT.fullmatch(text) or not all(int(mode) for _, mode in parts):
        raise InputError(
            f"expected an assignment such as v1 or 2v2+v3, found {text!r}", table.path, table.lines[row]
        )
    quanta: Counter[int] = Counter()
    for count, mode in parts:
        quanta[int(mode)] += int(count or 1)
    return dict(quanta)
