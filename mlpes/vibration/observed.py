"""A table of observed term values, with or without their assignments."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpes.errors import InputError
from mlpes.files import FilePath
from mlpes.molecules.tables import Table, read_table
from mlpes.molecules.units import conversion, unit_in_name

_PART = r"(\d*)(?:v|ν|nu)_?(\d+)"
_ASSIGNMENT = re.compile(rf"{_PART}(?:\+{_PART})*")
_ZERO_POINT = re.compile(r"zpe|zpve|zero[-_]?point")
_VALUE_NAME = re.compile(r"(obs|exp|e\b|energy|term|wavenumber|band|cm|(v|ν|nu)_?0)", re.IGNORECASE)
_QUANTUM_NAME = re.compile(r"(?:v|ν|nu|n)_?([1-9]\d*)", re.IGNORECASE)  # nu0 is a band origin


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

    `key` names the column of values. The zero point is a row named ZPE or without any quanta, or in a table
    without assignments a first value above all others.
    """
    table = read_table(path)
    counted = {
        int(name[1]): at for at, text in enumerate(table.names) if (name := _QUANTUM_NAME.fullmatch(text))
    }
    names = _names(table)
    if names is not None and table.names and _ASSIGNMENT.fullmatch(_tidy(table.names[names])):
        raise InputError(f"expected a number as the term value of {table.names[names]}", path)
    columns = [at for at in table.numeric if at not in counted.values() and at != names]
    column = _value_column(table, columns, key)
    unit = unit_in_name(table.names[column]) if table.names else None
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
