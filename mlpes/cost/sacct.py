"""The table that Slurm's sacct prints: in fixed columns, parsable, or saved again by a spreadsheet."""

import csv
import re
from collections.abc import Callable
from functools import partial

from mlpes.cost.columns import Column
from mlpes.molecules.text import quoted, read_lines
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_JOB_NAME = re.compile(r"""(?:^|[\s|;,"#])JobName(?:[\s|;,"]|$)""", re.IGNORECASE)
_RULE = re.compile(r"[- \t]*--[- \t]*")
_BY_WHOM = re.compile(r"(?<=CANCELLED) by\s*\S+", re.IGNORECASE)
_BLANK = ' \t,;|"\xa0\x1a'


def read_sacct(path: FilePath) -> list[Column] | None:
    """The columns of a table that has the heading JobName, with its empty cells. None for any other file."""
    numbered = [(line, text) for line, text in enumerate(read_lines(path), 1) if text.strip(_BLANK)]
    # The command itself may stand above its output, with JobName among the fields that it asks for.
    start = next(
        (k for k, (_, text) in enumerate(numbered) if _JOB_NAME.search(text) and "sacct" not in text), None
    )
    if start is None:
        return None
    header, below = numbered[start][1], numbered[start + 1 :]
    split = _splitter(header, below[0][1] if below else "")
    headings = [heading.lstrip("# ") for heading in split(header.lstrip("#"))]
    while not headings[-1]:
        headings.pop()
    names = [heading.lower() for heading in headings]
    if "jobname" not in names:
        return None
    rows, places = [], []
    for line, text in below:
        # Logs that were joined repeat their heading.
        if text == header or _RULE.fullmatch(text) or text.lstrip().startswith("#"):
            continue
        cells = split(text)
        while len(cells) > len(headings) and not cells[-1]:
            cells.pop()
        if "|" in header and (surplus := len(cells) - len(headings)) > 0:  # sacct does not quote a name's |.
            name = slice(names.index("jobname"), names.index("jobname") + surplus + 1)
            cells[name] = ["|".join(cells[name])]
        if len(cells) != len(headings):
            expected = f"expected the {len(headings)} columns {', '.join(headings)}"
            raise InputError(f"{expected}, found {quoted(text)}; sacct -P separates them clearly", path, line)
        rows.append(cells)
        places.append((path, line))
    if not rows:
        raise InputError("has a heading, but no jobs", path)
    return [
        Column(k, heading, list(cells), places)
        for k, (heading, cells) in enumerate(zip(headings, zip(*rows)), 1)
    ]


def _splitter(header: str, second: str) -> Callable[[str], list[str]]:
    if "|" in header:
        return lambda text: [cell.strip().strip('"') for cell in text.split("|")]
    if _RULE.fullmatch(second):
        return partial(_fixed_cells, [dashes.span() for dashes in re.finditer("-+", second)])
    for mark in ";,\t":
        if mark in header:
            return partial(_separated_cells, mark)
    return _words


def _separated_cells(mark: str, text: str) -> list[str]:
    return [
        cell.strip() for cell in next(csv.reader([text[:100_000]], delimiter=mark, skipinitialspace=True))
    ]


def _words(text: str) -> list[str]:
    return _BY_WHOM.sub("", text).split()


def _fixed_cells(spans: list[tuple[int, int]], text: str) -> list[str]:
    """The cells under each run of dashes. A row that was edited out of line is split at its blanks."""
    gaps = zip([0, *(end for _, end in spans)], [*(start for start, _ in spans), None])
    cells = [text[start:end].strip() for start, end in spans]
    if any(text[start:end].strip() for start, end in gaps) or (
        not all(cells) and len(_words(text)) == len(spans)
    ):
        return _words(text)
    return cells
