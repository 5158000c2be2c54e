"""The one keyword table, joined from the modules in `mlpes.cli.keywords`."""

import os
from dataclasses import replace
from functools import cache
from importlib import import_module
from types import ModuleType

from mlpes.cli import keywords
from mlpes.cli.declare import Example, Group, Keyword, ProgramTask
from mlpes.cli.keywords.common import EVERY_TASK

_LEADING_AREAS = ("surface", "sampling")


@cache
def areas() -> tuple[ModuleType, ...]:
    """The modules that declare keywords, in the order of the reference page."""
    found = {
        name[:-3] for name in os.listdir(keywords.__path__[0]) if name.endswith(".py") and name[0].isalpha()
    }
    names = sorted(found, key=lambda name: (name not in _LEADING_AREAS, name != _LEADING_AREAS[0], name))
    return tuple(import_module(f"{keywords.__name__}.{name}") for name in names)


@cache
def tasks() -> dict[str, ProgramTask]:
    """Every task, by its name in lower case."""
    found = {task.name.lower(): task for area in areas() for task in getattr(area, "TASKS", ())}
    for area in areas():
        for name, extra in getattr(area, "EXTENDS", {}).items():
            task = found[name.lower()]
            found[name.lower()] = replace(task, keywords=(*task.keywords, *extra))
    return found


def examples() -> dict[str, Example]:
    """Every example, by its name in lower case."""
    return {example.name.lower(): example for area in areas() for example in getattr(area, "EXAMPLES", ())}


def keywords_of(task: ProgramTask) -> dict[str, Keyword]:
    """The keywords that a task takes, by each of their spellings in lower case. The first declared holds."""
    found: dict[str, Keyword] = {}
    for entry in (*task.keywords, EVERY_TASK):
        for keyword in entry.keywords if isinstance(entry, Group) else (entry,):
            for spelling in (keyword.name, *keyword.aliases):
                found.setdefault(spelling.lower(), keyword)
    return found


@cache
def all_keywords() -> dict[str, Keyword]:
    """Every keyword of any task, by each of its spellings in lower case."""
    return {
        name: keyword for task in reversed(tasks().values()) for name, keyword in keywords_of(task).items()
    }
