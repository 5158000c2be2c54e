"""Finding dipole moments in comment lines, among named arrays and in the columns of a table.

Unasked, only what is named plainly `dipole` is taken, and nothing about it is an error: a file may use that
name for a magnitude or for anything else.
"""

import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from mlpes.molecules.comments import comment_fields, comment_values, numeric_keys
from mlpes.molecules.formats.source import FileDipoles, ReadRequest
from mlpes.molecules.frames import Block, split_atom_line
from mlpes.molecules.headings import dipole_unit_in_titles, split_dipole_unit
from mlpes.molecules.tables import Table
from mlpes.molecules.text import quoted, to_number
from mlpes.molecules.units import AssumedUnit, known_dipole_unit
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

PLAIN_NAME = "dipole"
ASE_DIPOLE_UNIT = AssumedUnit("e*Angstrom")

_DIPOLE_LIKE = re.compile(r"dip|(?<![a-z])(?:mu|μ|dm)(?![a-z])|^d$", re.IGNORECASE)
_COMPONENT = re.compile(r"(.*?)[\s_.(\[-]*([xyz])[)\]]?((?:[\s_].*)?)")
_NUMBER = r"(?:[-+−]?(?:[.,]?\d[^\s;=]*|nan\b,?))"
# After a name: a value in quotes or brackets, a run of numbers, or one word; and then perhaps a unit.
_VALUE = (
    r"""(?:\s*[=:]\s*|\s+)(?:"([^"]*)"|'([^']*)'|[(\[{]([^)\]}]*)[)\]}]"""
    rf"|({_NUMBER}(?:\s+{_NUMBER})*)|(\S*))(?:\s+([^\s=:,;]+)(?![^\s,;])(?!\s*[=:]))?"
)
_MISSING = np.full(3, np.nan)


def component_names(key: str) -> list[str] | None:
    """The three names or numbers of a key such as "dx,dy,dz" or "2,3,4"; None for a single name."""
    names = [name.strip() for name in re.split("[,;]", key)]
    if len(names) not in (1, 3) or not all(names):
        raise InputError(f"expected one name for the dipoles, or three for x, y and z, not {key!r}")
    return names if len(names) == 3 else None


def vectors_among(names: Sequence[str]) -> dict[str, list[int]]:
    """The places of the names that differ only by x, y and z, as in mu_x (D), by their common stem."""
    axes: dict[str, dict[str, int]] = {}
    for place, name in enumerate(names):
        if found := _COMPONENT.fullmatch(split_dipole_unit(name)[0].lower()):
            axes.setdefault((found[1] + found[3]).strip("_ "), {})[found[2]] = place
    return {stem: [places[axis] for axis in "xyz"] for stem, places in axes.items() if len(places) == 3}


def dipole_name(wanted: ReadRequest, vectors: Collection[str], path: FilePath) -> str | None:
    """Which of a file's `vectors` holds the wanted dipoles. If they are asked for, one must."""
    if wanted.dipoles is False:
        return None
    key = (wanted.dipole_key or PLAIN_NAME).lower()
    for spelling in (str.lower, lambda name: split_dipole_unit(name)[0].lower()):
        if found := [name for name in vectors if spelling(name) == key]:
            return found[0]
    if not wanted.dipoles:
        return None
    offered = [name for name in vectors if _DIPOLE_LIKE.search(name)]
    if wanted.dipole_key is None and len(offered) == 1:
        return offered[0]
    problem = f"no dipoles named {key!r}" if wanted.dipole_key else "dipoles are asked for, but not named"
    if not vectors:
        remedy = "name three single numbers as in $dipoleKey=dx,dy,dz, or give $dipoleFile="
        raise InputError(f"{problem}, and the file has no vector of three numbers", path, remedy=remedy)
    raise InputError(problem, path, remedy=f"choose with $dipoleKey= one of {', '.join(offered or vectors)}")


def leave_out(error: InputError, wanted: ReadRequest) -> None:
    """Raise the error if dipoles were asked for; else the energies are still of use."""
    if wanted.dipoles:
        raise error
    warnings.warn(f"{error}; the file's dipoles are left out.", stacklevel=2)


def stated_dipole_unit(text: str, wanted: ReadRequest, path: FilePath, line: int | None = None) -> str:
    """The unit in a field that is meant to hold one. The user's word replaces an unknown spelling."""
    if unit := known_dipole_unit(text) or wanted.dipole_unit:
        return unit
    raise InputError(f"unknown dipole unit {quoted(text)}", path, line, remedy="state it with $dipoleUnit=")


def array_dipoles(values: np.ndarray, name: str, unit: str | None, path: FilePath) -> FileDipoles:
    """(n, 3) dipoles, each of which must be whole or else missing altogether."""
    broken = ~(np.isfinite(values).all(axis=1) | np.isnan(values).all(axis=1))
    if broken.any():
        frame = int(broken.argmax())
        raise InputError(f"geometry {frame + 1}: {name} is {values[frame]}, not three finite numbers", path)
    return FileDipoles(values, split_dipole_unit(name)[1] or unit)


def dipole_columns(table: Table, wanted: ReadRequest, taken: Collection[int] = ()) -> list[int] | None:
    """The columns of x, y and z, other than the `taken` ones. A file of dipoles needs no names for them."""
    if names := component_names(wanted.dipole_key or PLAIN_NAME):
        columns = [table.column(name) for name in names]
        if len(set(columns) - set(taken)) < 3:
            raise InputError(f"{wanted.dipole_key} are not three columns of their own", table.path)
        return columns
    vectors = {stem: at for stem, at in vectors_among(table.names).items() if not set(at) & set(taken)}
    if wanted.dipoles and wanted.dipole_key is None and not taken:
        # pandas and R write row numbers under an empty heading.
        numeric = [at for at in table.numeric if not table.names or table.names[at]]
        if len(vectors) == 1 or (len(numeric) == 3 and not _lacks_a_component(table, numeric)):
            return next(iter(vectors.values()), numeric)
        if not vectors:
            found = ", ".join(table.names) or quoted(table.rows[0])
            problem = f"expected three columns for the dipole's x, y and z, found {found}"
            remedy = "choose among more by name or number, as in $dipoleKey=2,3,4"
            raise InputError(problem, table.path, table.lines[0], remedy=remedy)
    name = dipole_name(wanted, vectors, table.path)
    return None if name is None else vectors[name]


def _lacks_a_component(table: Table, columns: list[int]) -> bool:
    """Whether only some of three columns are named after an axis, or the first one counts the rows."""
    if table.names:
        return any(_COMPONENT.fullmatch(split_dipole_unit(table.names[at])[0].lower()) for at in columns)
    firsts = [table.cells(row)[columns[0]] for row in range(min(len(table.rows), 3))]
    return firsts in (["0", "1", "2"], ["1", "2", "3"])


def table_dipoles(table: Table, columns: list[int]) -> FileDipoles:
    """The dipoles in three columns. A row with nan in all three has none."""
    known = [
        row
        for row, text in enumerate(table.rows)
        if "nan" not in text.lower() or not _is_missing([table.cells(row)[at] for at in columns])
    ]
    values = np.full((len(table.rows), 3), np.nan)
    if known:
        rows, lines = [table.rows[row] for row in known], [table.lines[row] for row in known]
        values[known] = replace(table, rows=rows, lines=lines).numbers(columns)
    unit = _common_unit([table.names[at] for at in columns] if table.names else [], table.path)
    return FileDipoles(values, unit or dipole_unit_in_titles(table.titles))


def _common_unit(names: Sequence[str], path: FilePath) -> str | None:
    """One of the components' names may speak for all."""
    units = {split_dipole_unit(name)[1] for name in names} - {None}
    if len(units) > 1:
        raise InputError(f"the dipole's components {', '.join(names)} differ in their units", path)
    return next(iter(units), None)


def _is_missing(cells: Sequence[str]) -> bool:
    return len(cells) == 3 and all(cell.lower().lstrip("+-") == "nan" for cell in cells)


class CommentDipoles:
    """Collects the dipoles in the comment lines of an XYZ file, block by block. A frame may lack one.

    `extended` says that the file is ASE's, whose `dipole` is in e*Angstrom.
    """

    def __init__(self, first: Block, wanted: ReadRequest, extended: bool):
        self._wanted, self._path, self._reading = wanted, first.path, wanted.dipoles is not False
        self._key = (wanted.dipole_key or PLAIN_NAME).lower()
        self._components = component_names(self._key)
        self._first_comment = first.comments[0]
        if wanted.dipoles and not self._components and not self._is_named_in(first):
            self._choose(first)
        self._pattern = _value_pattern(self._key)
        self._implied = ASE_DIPOLE_UNIT if extended and self._key == PLAIN_NAME else None
        self._unit = _common_unit(self._components or [self._key], self._path)
        self._parts: list[np.ndarray] = []

    def add(self, block: Block) -> None:
        if not self._reading:
            return
        try:
            self._parts.append(self._parse(block))
        except InputError as error:
            self._reading = False
            leave_out(error, self._wanted)

    def result(self) -> FileDipoles | None:
        """What the blocks held, or None if they were not asked for dipoles and had none."""
        if not self._reading:
            return None
        values = np.concatenate(self._parts)
        if not np.isnan(values).all():
            return FileDipoles(values, self._unit)
        dipole_name(self._wanted, _vector_keys(self._first_comment), self._path)
        return None

    def _is_named_in(self, block: Block) -> bool:
        """A literal start makes the search of a megabyte of comments quick."""
        key = re.escape(self._key)
        return re.search(rf"{key}(?<![^\s,;]{key})[\s=:]", "\n".join(block.comments).lower()) is not None

    def _choose(self, first: Block) -> None:
        """Take the stem of three fields, or without a key the only dipole. A key may yet come in later."""
        scalars = numeric_keys(first.comments[0])
        stems = vectors_among(scalars)
        if self._wanted.dipole_key is None:
            names = [*_vector_keys(first.comments[0]), *stems]
            self._key = dipole_name(self._wanted, names, self._path) or self._key
        if self._key in stems:
            self._components = [scalars[place] for place in stems[self._key]]

    def _parse(self, block: Block) -> np.ndarray:
        if self._components:
            self._note_unit(block.comments[0], None, block.lines[0] + 1)
            columns = [
                comment_values(block.comments, key, self._path, block.lines) for key in self._components
            ]
            return np.column_stack(columns)
        if not self._is_named_in(block):
            return np.tile(_MISSING, (len(block.comments), 1))
        first = self._vector(block.comments[0], block.lines[0] + 1)
        if (values := self._all_at_once(block.comments)) is not None and (values[0] == first).all():
            return values
        return np.array([self._vector(text, line + 1) for text, line in zip(block.comments, block.lines)])

    def _all_at_once(self, comments: list[str]) -> np.ndarray | None:
        """The quick way, where every comment has name="x y z" and they all say the same about units."""
        text = " " + "\n ".join(comments).lower()
        found = re.findall(
            rf' {re.escape(self._key)}=" *(\S+) +(\S+) +([^\s"]+) *"(?: *([^\s=]+)(?!\S))?.*', text
        )
        units = re.findall(r"_units?\s*[=:]\s*\S+", text)
        each = len(units) // len(comments)
        if len(found) != len(comments) or units != units[:each] * len(comments):
            return None
        *components, words_after = zip(*found)
        try:
            values = np.array(components, float).T
        except ValueError:
            return None
        return values if np.isfinite(values).all() and len(set(words_after)) == 1 else None

    def _vector(self, comment: str, line: int) -> np.ndarray:
        text, word_after = _value_of(self._pattern, comment)
        cells = _cells(text or "")
        if text is None or _is_missing(cells) or (len(cells) < 2 and not self._wanted.dipoles):
            return _MISSING
        values = [to_number(cell) for cell in cells]
        if len(values) != 3 or None in values:
            problem = f"expected three finite numbers for {self._key}, its x, y and z, found {quoted(text)}"
            raise InputError(problem, self._path, line)
        self._note_unit(comment, word_after, line)
        return np.array(values)

    def _note_unit(self, comment: str, word_after: str | None, line: int) -> None:
        """The first frame with a dipole says the unit, and no later one may say another."""
        fields = comment_fields(comment) if "_unit" in comment.lower() else {}
        # dipole_unit speaks for other dipoles too, unless the line has a plain one.
        stems = [self._key] if PLAIN_NAME in fields else [self._key, PLAIN_NAME]
        names = (f"{stem}_unit{plural}" for stem in stems for plural in ("", "s"))
        field = next(filter(None, map(fields.get, names)), None)
        stated = field and stated_dipole_unit(field, self._wanted, self._path, line)
        unit = known_dipole_unit(word_after or "") or stated or self._implied
        if unit and self._unit and unit != self._unit:
            problem = f"this dipole is in {unit}, but those before it are in {self._unit}"
            raise InputError(
                f"{problem}; a file needs one unit, and dipole_unit= in every frame", self._path, line
            )
        self._unit = self._unit or unit


def _value_pattern(key: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\s,;]){re.escape(key)}{_VALUE}", re.IGNORECASE)


def _value_of(pattern: re.Pattern[str], comment: str) -> tuple[str | None, str | None]:
    """The text of a value in a comment line, and the word after it."""
    if (found := pattern.search(comment)) is None:
        return None, None
    *spellings, word_after = found.groups()
    return next(text for text in spellings if text is not None), word_after


def _cells(text: str) -> list[str]:
    """ASE writes a list as "_JSON [x, y, z]"."""
    return split_atom_line(text.removeprefix("_JSON").strip(" \t[](),"))


def _vector_keys(comment: str) -> list[str]:
    """The names in a comment line whose values are three numbers."""
    values = {
        name: _cells(_value_of(_value_pattern(name), comment)[0] or "") for name in comment_fields(comment)
    }
    return [name for name, cells in values.items() if len(cells) == 3 and None not in map(to_number, cells)]
