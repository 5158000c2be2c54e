"""What the keyword table is made of.

A module in `mlpes.cli.keywords` may define `TASKS`, `EXAMPLES` and `EXTENDS` (task name -> more keywords).
"""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Kind:
    """A type of value. `parse` raises ValueError for text that is not `expected`.

    An "input" file must exist and is never written over; an "output" that exists needs `overwrite`.
    """

    placeholder: str
    expected: str
    parse: Callable[[str], Any]
    role: Literal["input", "output"] | None = None


@dataclass(frozen=True)
class Keyword:
    """`default` is the parsed value. A `harmless` keyword draws only a note in a task without it."""

    name: str
    kind: Kind
    help: str
    default: Any = None
    aliases: tuple[str, ...] = ()
    harmless: bool = False


@dataclass(frozen=True)
class Group:
    """Keywords that several tasks share, and that the reference lists once."""

    title: str
    keywords: tuple[Keyword, ...]


@dataclass(frozen=True)
class ProgramTask:
    """`function` is "module:name" within `mlpes.cli.tasks`.

    Each entry of `required` is a keyword's name, or alternatives joined by "|". `subject` names the keyword
    that a bare word fills (`example NAME`); a file that ends in one of `opens` selects the task and fills it.
    """

    name: str
    help: str
    function: str
    keywords: tuple[Keyword | Group, ...] = ()
    required: tuple[str, ...] = ()
    subject: str | None = None
    opens: tuple[str, ...] = ()


@dataclass(frozen=True)
class Example:
    """`files` maps names to write, the input first, to their sources within `mlpes/data`."""

    name: str
    help: str
    files: Mapping[str, str] = field(default_factory=dict)


def number(text: str) -> float:
    """A finite number, also with Fortran's exponent letter."""
    value = float(text.lower().replace("d", "e").replace("−", "-"))
    if not math.isfinite(value):
        raise ValueError(text)
    return value


def integer(text: str) -> int:
    """A whole number, also when written as 1e3 or 1000.0."""
    value = number(text)
    if not value.is_integer():
        raise ValueError(text)
    return int(text) if text.isdecimal() else int(value)


def restricted(kind: Kind, expected: str, allowed: Callable[[Any], bool]) -> Kind:
    """The values of `kind` for which `allowed` holds."""

    def parse(text: str) -> Any:
        value = kind.parse(text)
        if not allowed(value):
            raise ValueError(text)
        return value

    return Kind(kind.placeholder, expected, parse, kind.role)


def choice(*words: str) -> Kind:
    """One of `words` in any letter case, returned as spelt here."""
    folded = [word.lower() for word in words]
    return Kind("|".join(words), f"one of {', '.join(words)}", lambda text: words[folded.index(text.lower())])


def either(first: Kind, second: Kind) -> Kind:
    """A value of the first kind or else of the second."""

    def parse(text: str) -> Any:
        try:
            return first.parse(text)
        except ValueError:
            return second.parse(text)

    expected = f"{first.expected} or {second.expected.removeprefix('one of ')}"
    return Kind(f"{first.placeholder}|{second.placeholder}", expected, parse)


def listed(kind: Kind) -> Kind:
    """Values joined by commas, returned as a tuple."""
    return Kind(
        f"{kind.placeholder},...",
        f"a list joined by commas, each {kind.expected}",
        lambda text: tuple(kind.parse(part.strip()) for part in text.strip("[]()").split(",")),
    )


def _mass(text: str) -> float | str:
    """A mass, or a name that `atom_masses` judges once the atoms are known."""
    return text if re.fullmatch(r"(\d+-?)?[A-Za-z]{1,2}|[A-Za-z]{1,2}-?\d+", text) else POSITIVE.parse(text)


def _truth(text: str) -> bool:
    return ("true", "false", "yes", "no", "on", "off", "1", "0").index(text.lower().strip(".")) % 2 == 0


FLAG = Kind("", "no value, true or false", _truth)
TEXT = Kind("TEXT", "text", str)
NUMBER = Kind("X", "a number", number)
POSITIVE = restricted(NUMBER, "a number above 0", lambda value: value > 0)
NON_NEGATIVE = restricted(NUMBER, "a number of at least 0", lambda value: value >= 0)
INTEGER = Kind("N", "a whole number", integer)
NATURAL = restricted(INTEGER, "a whole number of at least 0", lambda value: value >= 0)
COUNT = restricted(INTEGER, "a whole number of at least 1", lambda value: value >= 1)
MASSES = listed(Kind("X|NAME", "a mass above 0 or an isotope such as D, 13C or Cl-37", _mass))
INPUT = Kind("FILE", "a file name", os.path.expanduser, "input")
INPUT_OR_FOLDER = Kind("PATH", "a file or folder", os.path.expanduser, "input")
OUTPUT = Kind("FILE", "a file name", os.path.expanduser, "output")
FOLDER = Kind("FOLDER", "a folder name", os.path.expanduser)
