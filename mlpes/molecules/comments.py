"""Values in the comment lines of XYZ files."""

import re
from collections.abc import Sequence

import numpy as np

from mlpes.molecules.text import parse_number, quoted, to_number
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_FIELD = re.compile(r"""(?<![^\s,;])([^\s=:,;"']+)\s*[=:]\s*(?:"([^"]*)"|'([^']*)'|([^\s;]*))""")


def comment_fields(comment: str) -> dict[str, str]:
    """The `name=value` and `name: value` pairs of a comment line, with names in lower case."""
    return {name.lower(): (a or b or c).rstrip(",") for name, a, b, c in _FIELD.findall(comment)}


def is_periodic(comment: str) -> bool:
    """In extended XYZ a lattice is periodic unless pbc says otherwise."""
    fields = comment_fields(comment)
    return "t" in fields.get("pbc", "t" if "lattice" in fields else "").lower()


def numeric_keys(comment: str) -> list[str]:
    """The names in a comment line whose values are numbers."""
    return [name for name, value in comment_fields(comment).items() if to_number(value) is not None]


def are_bare_values(comments: Sequence[str]) -> bool:
    """Whether comment lines are just values. Whole numbers throughout are taken to number the frames."""
    return to_number(comments[0]) is not None and not all(text.strip().isdigit() for text in comments)


def comment_values(
    comments: Sequence[str], key: str | None, path: FilePath, lines: Sequence[int] | np.ndarray
) -> np.ndarray:
    """The number that `key` names in each comment of the frames that start at `lines`.

    A key of digits counts the line's words from 1; None takes the whole line.
    """
    first = _comment_value(comments[0], key, path, lines[0] + 1)
    cells = comments if key is None else re.findall(f" {re.escape(key)}=(\\S*).*", " " + "\n ".join(comments))
    try:
        values = np.fromiter(map(float, cells), float, len(cells))
    except ValueError:
        values = np.empty(0)
    if len(values) == len(comments) and values[0] == first and np.isfinite(values).all():
        return values
    return np.array([_comment_value(text, key, path, line + 1) for text, line in zip(comments, lines)])


def _comment_value(comment: str, key: str | None, path: FilePath, line: int) -> float:
    if key is None:
        return parse_number(comment, path, line)
    if key.lower() in (fields := comment_fields(comment)):
        return parse_number(fields[key.lower()], path, line)
    words = comment.lower().split()
    if key.isdecimal() and 1 <= int(key) <= len(words):
        return parse_number(words[int(key) - 1], path, line)
    if key.lower() in words[:-1]:
        return parse_number(words[words.index(key.lower()) + 1], path, line)
    keys = ", ".join(numeric_keys(comment))
    found = f"it has {keys}" if keys else f"found {quoted(comment)}"
    raise InputError(f"the comment line has no value named {key!r}; {found}", path, line)
