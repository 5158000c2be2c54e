"""Cutting a file laid out like XYZ into frames, and reading their atom lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlpes.molecules.elements import atomic_number
from mlpes.molecules.text import line_blocks, parse_number, quoted
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_MOST_DIGITS = 5  # of an atom count
_ORCA_SEPARATOR = ">"  # between the frames of an .allxyz file
_QM9_TRAILER = 3  # lines of frequencies, SMILES and InChI


@dataclass(frozen=True, eq=False)
class Frame:
    """One geometry, (atoms, 3) as written in the file. `line` is where it starts, counted from 1."""

    numbers: np.ndarray
    xyz: np.ndarray
    comment: str
    line: int


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive frames, still as text: their atom counts, first lines, comments and atom lines."""

    path: FilePath
    counts: np.ndarray
    lines: np.ndarray
    comments: list[str]
    atom_lines: list[str]

    @cached_property
    def atom_line_numbers(self) -> np.ndarray:
        return _atom_rows(self.lines, self.counts)

    def parse(self, element: int | None, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """For every atom, the atomic number in column `element` (0 if None) and the numbers in `columns`."""
        layout = np.dtype([("label", "S8"), ("values", float, (len(columns),))])
        if self.atom_lines and self.atom_lines[0].strip():
            try:
                table = np.loadtxt(self.atom_lines, layout, None, usecols=(element or 0, *columns), ndmin=1)
            except ValueError:
                return self._parse_by_line(element, columns)
            numbers = (
                self._elements(table["label"]) if element is not None else np.zeros(len(table), np.uint8)
            )
            values = np.ascontiguousarray(table["values"])
            whole = len(table) == len(self.atom_lines) and np.isfinite(values).all()
            if whole and (element is None or numbers.all()):
                return numbers, values
        return self._parse_by_line(element, columns)

    def _elements(self, labels: np.ndarray) -> np.ndarray:
        codes, atoms = np.ascontiguousarray(labels).view(np.uint64), self.counts[0]
        repeats = len(codes) == atoms * len(self.counts) and (codes[atoms:] == codes[:-atoms]).all()
        distinct, where = np.unique(codes[:atoms] if repeats else codes, return_inverse=True)
        numbers = np.array(
            [atomic_number(label.decode("latin-1")) for label in distinct.view("S8")], np.uint8
        )
        return np.tile(numbers[where], len(self.counts) if repeats else 1)

    def _parse_by_line(self, element: int | None, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The slow way, which knows every spelling and finds the line at fault."""
        numbers, values = np.zeros(len(self.atom_lines), np.uint8), []
        needed = max(element or 0, *columns) + 1
        for row, (text, line) in enumerate(zip(self.atom_lines, self.atom_line_numbers.tolist())):
            cells = split_atom_line(text)
            if len(cells) < needed:
                expected = f"{'' if element is None else 'an element and '}{len(columns)} numbers"
                raise InputError(f"expected {expected}, found {quoted(text)}", self.path, line)
            if element is not None:
                numbers[row] = atomic_number(cells[element])
                if not numbers[row]:
                    raise InputError(f"expected an element, found {quoted(cells[element])}", self.path, line)
            values.append([parse_number(cells[column], self.path, line) for column in columns])
        return numbers, np.array(values).reshape(-1, len(columns))


def split_atom_line(text: str) -> list[str]:
    """The cells of an atom line. A comma between blank-separated digits is a decimal comma."""
    cells = text.split()
    if ";" in text:
        return text.replace(";", " ").split()
    if "," in text and (len(cells) < 3 or re.search(r",(\s|$)", text)):
        return text.replace(",", " ").split()
    return cells


def scan_frames(path: FilePath, limit: int | None = None, empty_frames: bool = False) -> Iterator[Block]:
    """The first `limit` frames of a file, in blocks of bounded size."""
    pending: list[str] = []
    first_line, found = 1, 0
    for lines in line_blocks(path):
        lines = pending + lines
        starts, counts, end = _find_frames(lines, path, first_line, None if limit is None else limit - found)
        if not empty_frames and 0 in counts:
            raise InputError("a geometry needs at least one atom", path, first_line + starts[counts.index(0)])
        if starts:
            yield _gather(path, lines, first_line, np.array(starts), np.array(counts))
        found += len(starts)
        if found == limit:
            return
        pending, first_line = lines[end:], first_line + end
    if empty_frames and [text.strip() for text in pending] == ["0"]:
        yield Block(path, np.array([0]), np.array([first_line]), [""], [])
    elif pending:
        raise InputError(
            f"the file is cut off: this frame announces {int(pending[0])} atoms, "
            f"but only {max(len(pending) - 2, 0)} lines follow its comment line",
            path,
            first_line,
        )
    elif not found:
        raise InputError("the file is empty", path)


def _find_frames(
    lines: list[str], path: FilePath, first_line: int, limit: int | None
) -> tuple[list[int], list[int], int]:
    """Where the whole frames in `lines` start, their atom counts, and where the remainder starts."""
    starts: list[int] = []
    counts: list[int] = []
    position, most = 0, len(lines) if limit is None else limit
    while position < len(lines) and len(starts) < most:
        text = lines[position].strip()
        if not (text.isascii() and text.isdigit() and len(text) <= _MOST_DIGITS):
            position += _lines_to_skip(lines, position, starts, counts, path, first_line)
            continue
        step = int(text) + 2
        repeats = min((len(lines) - position) // step, most - len(starts))
        if repeats == 0:
            break
        # Most files repeat one count line throughout, which a slice confirms at once.
        if starts or lines[position : position + repeats * step : step].count(lines[position]) < repeats:
            repeats = 1
        starts += range(position, position + repeats * step, step)
        counts += [step - 2] * repeats
        position += repeats * step
    return starts, counts, min(position, len(lines))


def _lines_to_skip(
    lines: list[str], position: int, starts: list[int], counts: list[int], path: FilePath, first_line: int
) -> int:
    text = lines[position].strip()
    if not text or (text == _ORCA_SEPARATOR and (starts or first_line > 1)):
        return 1
    if text.startswith("#") and first_line == 1 and not starts:
        return 1
    if starts and lines[starts[-1] + 1].startswith("gdb") and position == starts[-1] + counts[-1] + 2:
        return _QM9_TRAILER
    if starts:  # A frame with a line too few shows only now; name the first line that is wrong.
        for row in range(starts[-1] + 2, starts[-1] + 2 + counts[-1]):
            if len(split_atom_line(lines[row])) < 3:
                expected = f"atom {row - starts[-1] - 1} of {counts[-1]}"
                raise InputError(f"expected {expected}, found {quoted(lines[row])}", path, first_line + row)
    raise InputError(f"expected the number of atoms, found {quoted(text)}", path, first_line + position)


def _atom_rows(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.repeat(starts + 2 - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())


def _gather(
    path: FilePath, lines: list[str], first_line: int, starts: np.ndarray, counts: np.ndarray
) -> Block:
    table = np.fromiter(lines, object, len(lines))
    atom_lines = table[_atom_rows(starts, counts)].tolist()
    return Block(path, counts, starts + first_line, table[starts + 1].tolist(), atom_lines)


def read_frames(path: FilePath) -> list[Frame]:
    """Every frame of an XYZ file (QM9's own format too), whatever its size and composition."""
    frames = []
    for block in scan_frames(path):
        numbers, xyz = block.parse(0, (1, 2, 3))
        numbers, ends = numbers.astype(int), np.cumsum(block.counts).tolist()
        for start, end, comment, line in zip([0, *ends], ends, block.comments, block.lines.tolist()):
            frames.append(Frame(numbers[start:end], xyz[start:end], comment, line))
    return frames
