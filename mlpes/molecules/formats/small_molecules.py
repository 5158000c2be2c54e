"""Which columns of a table are the bonds and the angle of two or three atoms, without a Z-matrix."""

import re
import string
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from mlpes.molecules.elements import NOBLE_GASES, SYMBOLS, atomic_number
from mlpes.molecules.headings import base_name, named_unit
from mlpes.molecules.tables import ENERGY_NAME, Table, input_columns
from mlpes.molecules.units import ANGLE_SPELLINGS, LENGTH_SPELLINGS
from mlpes.runtime.errors import InputError

_LENGTH = re.compile(r"(?i:bond[ _]?length|bond|dist(?:ance)?|length|separation|[rdxb])?[ _]?(.*)")
_ANGLE = re.compile(
    r"(?i:cos)?[ _(]*(?i:theta|alpha|beta|gamma|phi|tau|angle|ang|bend|dihedral|dih|torsion|th|[aθαβγφτ∠<])"
    r"[ _]?(\d*|\(.*|[A-Z][A-Za-z\d-]+)\)?"
)
_LONGEST_DISTANCE = 30.0  # Angstrom or bohr; an unnamed column that reaches beyond it is in degrees


class SmallMolecule(NamedTuple):
    """Atomic `numbers` in the user's order, and their places as a `chain` with the central atom second.

    `jacobi` says that the first of the chain is an atom apart, and the other two a diatomic.
    """

    numbers: list[int]
    chain: list[int]
    jacobi: bool = False


def parse_atoms(text: str) -> SmallMolecule:
    """Two or three atoms, written as H,Br or HBr; H-O-O where the central one is in doubt; or Ar+HF."""
    numbers = [number for word in re.split(r"[\s,;+–-]+", text.strip()) for number in _elements(word, text)]
    if len(numbers) not in (2, 3):
        raise InputError(f"atoms={text} names {len(numbers)}; it takes two or three, and more need Zmatrix=")
    order = list(range(len(numbers)))
    if len(numbers) == 3 and (apart := re.fullmatch(r"([^+]+)\+([^+]+)", text)):
        return SmallMolecule(
            numbers, order if len(_elements(apart[1].strip(), text)) == 1 else [2, 0, 1], True
        )
    if len(numbers) == 2 or re.search(r"\w\s*[–-]\s*\w", text) or numbers[0] == numbers[2]:
        return SmallMolecule(numbers, order)
    if numbers[1] != 1 and len(set(numbers)) == 3:
        return SmallMolecule(numbers, order)
    # The other likely centre is the odd atom, or beside a hydrogen in the middle the heavier end.
    end = 2 if numbers[0] == numbers[1] or (numbers[1] != numbers[2] and numbers[0] < numbers[2]) else 0
    chain = [1, 0, 2] if end == 0 else [0, 2, 1]
    if numbers.count(1) == 2 and numbers[end] not in NOBLE_GASES:  # O,H,H and H2S are meant as H-O-H, H-S-H.
        return SmallMolecule(numbers, chain)
    first, second = ("-".join(SYMBOLS[numbers[atom]] for atom in way) for way in (chain, order))
    raise InputError(
        f"atoms={text} does not say which is the central atom; write atoms={first} or atoms={second}"
    )


def _elements(word: str, text: str) -> list[int]:
    parts = re.findall(r"([A-Z][a-z]?)(\d?)", word)
    if word and "".join(symbol + count for symbol, count in parts) == word:
        numbers = [atomic_number(symbol) for symbol, count in parts for _ in range(int(count or 1))]
        if all(numbers):
            return numbers
    if word and not atomic_number(word):
        raise InputError(f"atoms={text}: expected symbols of elements, such as H,Br, found {word!r}")
    return [atomic_number(word)] if word else []


def is_angle(heading: str, atoms: Sequence[int]) -> bool:
    """Whether a heading names an angle: by a word, by its unit, or by three of the `atoms`, as HOH does."""
    if named_unit(heading, LENGTH_SPELLINGS) or named_unit(heading):
        return False
    name = base_name(heading)
    symbols = re.findall("[A-Z][a-z]?", name) if re.fullmatch(r"(?:[A-Z][a-z]?\d?-?){3}", name) else ["X"]
    by_atoms = all(atomic_number(symbol) in atoms for symbol in symbols)
    return bool(_ANGLE.fullmatch(name) or named_unit(heading, ANGLE_SPELLINGS) or by_atoms)


def is_length(heading: str, atoms: Sequence[int]) -> bool:
    """Whether a heading names a distance, by its name or its unit."""
    name = base_name(heading)
    if not name or is_angle(heading, atoms) or ENERGY_NAME.match(name):
        return False
    rest = _suffix(name)
    numbered = rest != name and (not rest or rest.isdecimal())
    unit = named_unit(heading, LENGTH_SPELLINGS) and not named_unit(heading)
    by_atoms = name != "HF" and _pairs(heading, atoms)  # A bare HF is Hartree-Fock.
    return bool(numbered or unit or by_atoms)


def _suffix(name: str) -> str:
    found = _LENGTH.fullmatch(name)
    return found[1].strip("()[] ") if found else name


def _pairs(heading: str, numbers: Sequence[int]) -> list[set[int]]:
    """The pairs of atoms that a heading such as r13, rAC, r(O-H1) or CN may mean; none if it does not say."""
    name = base_name(heading)
    found, places = [], string.ascii_uppercase * len(numbers)
    for rest in dict.fromkeys((_suffix(name), name)):
        letters = re.sub(r"[\W\d_]", "", rest).lower()
        for first, second in permutations(range(len(numbers)), 2):
            by_place = rest.upper() in (f"{first + 1}{second + 1}", places[first] + places[second])
            if by_place or letters == (SYMBOLS[numbers[first]] + SYMBOLS[numbers[second]]).lower():
                found.append({first, second})
    return found


def coordinate_columns(
    table: Table, atoms: SmallMolecule, chosen: Sequence[str] | None, key: str | None
) -> tuple[list[int], bool]:
    """The columns of A-B, B-C (or of R, r) and the third coordinate, and whether that is an angle.

    The `chosen` columns are in this order already. `key` is the column of the values, if they are here.
    """
    count = 2 * len(atoms.numbers) - 3
    columns = [table.column(name) for name in chosen] if chosen else _candidates(table, atoms, key, count)
    if len(columns) != count:
        wanted = "the bond length" if count == 1 else f"the three coordinates, {_order(atoms)},"
        among = ", ".join(table.names) or f"1 to {table.width}"
        raise InputError(
            f"name the column{'s' * (count > 1)} of {wanted} with Xcolumns=, among {among}", table.path
        )
    if count == 1:
        return columns, False
    headings = {place: table.names[place] if table.names else "" for place in columns}
    angles = [place for place in columns if is_angle(headings[place], atoms.numbers)]
    if not angles and not is_length(headings[columns[2]], atoms.numbers):
        if table.numbers([columns[2]]).max() <= _LONGEST_DISTANCE:
            problem = "the third coordinate may be an angle or a distance"
            raise InputError(
                f"{problem}; head the columns r1, r2 and theta(rad), theta(deg) or r13", table.path
            )
        angles = [columns[2]]
    if len(angles) > 1 or (atoms.jacobi and not angles):
        raise InputError(f"expected {_order(atoms)}; choose these columns with Xcolumns=", table.path)
    lengths = [place for place in columns if place not in angles]
    if not chosen:
        lengths = _matched(table, atoms, {place: headings[place] for place in lengths})
    return [*lengths, *angles], bool(angles)


def _candidates(table: Table, atoms: SmallMolecule, key: str | None, count: int) -> list[int]:
    offered = input_columns(table, None, key)
    if not table.names:  # The energy comes last.
        return offered[:count] if len(offered) == count + (key is None) else offered
    named = [
        at
        for at in offered
        if is_angle(table.names[at], atoms.numbers) or is_length(table.names[at], atoms.numbers)
    ]
    others = [at for at in offered if not ENERGY_NAME.match(table.names[at])]
    return named if len(named) >= count else others


def _matched(table: Table, atoms: SmallMolecule, headings: dict[int, str]) -> list[int]:
    """The columns of lengths, in the order of the chain."""
    names = {place: base_name(heading) for place, heading in headings.items()}
    initials = sorted(name[:1] for name in names.values())
    if initials == ["R", "r"] and atoms.jacobi:
        return sorted(names, key=names.__getitem__)
    if atoms.jacobi:
        return list(names)
    pairs = {place: _pairs(heading, atoms.numbers) for place, heading in headings.items()}
    if initials == ["R", "r"] and not all(pairs.values()):
        symbols = [SYMBOLS[number] for number in atoms.numbers]
        raise InputError(
            f"R and r may be Jacobi coordinates; if so, write atoms={symbols[0]}+{symbols[1]}{symbols[2]} "
            f"with the single atom first, and otherwise list {_order(atoms)} with Xcolumns=",
            table.path,
        )
    a, b, c = atoms.chain
    numbered = sorted(names, key=lambda place: re.findall(r"\d+", names[place]))
    fitting = [
        order
        for order in permutations(numbered)
        if all(not pairs[at] or bond in pairs[at] for at, bond in zip(order, ({a, b}, {b, c}, {a, c})))
    ]
    # Of three distances, the one across the molecule has no customary place.
    if not fitting or (len({order[2:] for order in fitting}) > 1 and len(set(atoms.numbers)) > 1):
        raise InputError(
            f"the headings {', '.join(headings.values())} do not show which distance is which; "
            f"list {_order(atoms)} with Xcolumns=",
            table.path,
        )
    return list(fitting[0])


def _order(atoms: SmallMolecule) -> str:
    if atoms.jacobi:
        return "R, r and the angle"
    a, b, c = (SYMBOLS[atoms.numbers[atom]] for atom in atoms.chain)
    return f"{a}-{b}, {b}-{c} and then the angle or the distance {a}-{c}"
