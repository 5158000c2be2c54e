"""Lines and numbers of text files, as editors, spreadsheets and Fortran programs write them."""

import gzip
import math
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence

from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_BLOCK_CHARACTERS = 1 << 20
_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+))(?:(?:[ed]|\*\^)([+-]?\d+))?", re.IGNORECASE | re.ASCII)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_LAST_DECIMALS = re.compile(r"(?<![\d.])\d+(\.\d*(?:[eEdD][+-]?\d*)?)?\Z")


def is_compressed(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def line_blocks(path: FilePath) -> Iterator[list[str]]:
    """The lines of a text file, plain or gzipped, without their ends, about a megabyte at a time."""
    opener = gzip.open if is_compressed(path) else open
    lines_before, previous = 0, [""]
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as stream:
            while text := stream.read(_BLOCK_CHARACTERS) + stream.readline():
                if "\0" in text:
                    raise InputError("not a plain text file; save it as UTF-8", path)
                lines = text.split("\n")
                lines_before += len(lines) - 1
                if lines[-1]:
                    _refuse_cut_number(previous[-40:] + lines[-40:], path, lines_before + 1)
                else:
                    lines.pop()
                yield lines
                previous = lines
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError("not a gzip file, or cut off or damaged", path) from error
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error


def read_lines(path: FilePath) -> list[str]:
    """All the lines of a text file, plain or gzipped, without their ends."""
    return [line for block in line_blocks(path) for line in block]


def _refuse_cut_number(lines: Sequence[str], path: FilePath, line: int) -> None:
    """A last line may lack its end, but not digits that the lines like it all have."""
    columns = len(lines[-1].split())
    alike = [_LAST_DECIMALS.search(text[-60:]) for text in lines if len(text.split()) == columns]
    *others, last = [len(match[1] or "") if match else -1 for match in alike]
    if len(others) >= 8 and len(set(others)) == 1 and 0 <= last < others[0] and others[0] > 4:
        raise InputError(
            "the file seems cut off: its last number is shorter than those above it; "
            "if the number is complete, end the line",
            path,
            line,
        )


def to_number(text: str) -> float | None:
    """The value of 1.5e-3, 1.5D-3, 1.5*^-3 or 0,0015; None for anything that is not a finite number."""
    match = _NUMBER.fullmatch(text.strip().replace("−", "-"))
    if match is None:
        return None
    value = float(f"{match[1].replace(',', '.')}e{match[2] or 0}")
    return value if math.isfinite(value) else None


def parse_number(text: str, path: FilePath | None = None, line: int | None = None) -> float:
    """As `to_number`, but raises an error that names the place."""
    value = to_number(text)
    if value is None:
        raise InputError(f"expected a finite number, found {quoted(text)}", path, line)
    return value


def refuse_unclear_commas(cells: Iterable[tuple[str, FilePath | None, int | None]]) -> None:
    """Refuse numbers, each with its file and line, if all their commas could separate thousands."""
    commas = [cell for cell in cells if "," in cell[0]]
    if commas and all(_THOUSANDS.fullmatch(text) for text, *_ in commas):
        text, path, line = commas[0]
        remedy = "save the file with decimal points and no thousands separator"
        raise InputError(f"the comma in {text!r} may mark decimals or thousands; {remedy}", path, line)


def quoted(text: str) -> str:
    """A piece of a user's file, short enough for a message."""
    text = text.strip()
    return repr(text if len(text) <= 60 else text[:57] + "...") if text else "nothing"
