"""The units that headings, keys and titles name, as in "E (Ry)", "r/bohr", "energy_meV" or "in cm-1"."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import chain

from mlpes.molecules.units import (
    ANGLE_SPELLINGS,
    ENERGY_SPELLINGS,
    ENERGY_UNITS,
    LENGTH_SPELLINGS,
    AssumedUnit,
    known_dipole_unit,
)
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_ANY_SPELLING = {**ANGLE_SPELLINGS, **LENGTH_SPELLINGS, **ENERGY_SPELLINGS}
# These count only in brackets or after a slash, since elsewhere they are as likely to be names.
_SHORT_SPELLINGS = {"k", "aj", "mh", "a", "aa", "ang", "pm", "nm", "wavenumber", "wavenumbers"}
_BRACKETS = re.compile(r"[(\[{]((?:[^()\[\]{}]|\([^()]*\))*)[)\]}]")
_WORD = re.compile(r"cm-1|1/cm|k(?:cal|j)/mole?|a\.u\.?|[^\W_]+|°")
_AMOUNT = re.compile(r"(?<![\w.+-])[-+]?\d[\d.,]*\s+\S+")
_PHYSICAL_UNIT = re.compile(
    r"\b(?:(?:[kmgtμunpz]|kilo|milli|micro|nano)?(?:hz|j|joules?|cal|ev|ergs?|eh|ha|hartrees?|ry|m-1)|cm)\b"
)
# What else people put in brackets after an energy: methods, basis sets, arguments and kinds of value.
_QUALIFIER = re.compile(
    r"hf|scf|mp\d|cc|ci\b|cis|cas|dft|lyp|pbe|xtb|def2|sto-|cbs|f12|\d-\d+1|tot|rel|abs|corr|elec|obs|exp|calc"
    r"|ref|pred|fit|min|ab initio|pot|state|singlet|doublet|triplet|theta|phi|\b(?:[qrxt]\d*|v\d*)\b"
)
# Only after such a name is an unknown word taken for a unit; after a method's it is an option or a basis.
_QUANTITY = re.compile(
    r"(?:total |relative |potential )?(?:[dΔ]?[evu](?:_?(?:tot|rel|pot))?|energy|energies|potential|obs\w*)"
    r"\s*[(\[{/]",
    re.IGNORECASE,
)
_ACRONYM = re.compile(r"[A-Z].*[A-Z\d]|\d.*[A-Z]|^\W*\d+\W*$|^[A-GI-Z]$")


def base_name(heading: str) -> str:
    """A heading without its unit: "r1" for "r1 (bohr)", "r1/bohr" or "r1_bohr"."""
    name = _BRACKETS.sub(lambda found: "" if _plain(found[1]) in _ANY_SPELLING else found[0], heading)
    for mark in re.finditer(r"/|,|_| in | ", name):
        rest = _plain(name[mark.end() :])
        if mark.start() and rest in _ANY_SPELLING and (mark[0] == "/" or rest not in _SHORT_SPELLINGS):
            return name[: mark.start()].strip()
    return name.strip()


def is_unit(text: str) -> bool:
    """Whether a cell holds nothing but a unit, as in a row of units under the names."""
    bare = _plain(text).strip("()[]")
    # A small d is as likely to be a distance.
    return bare in _ANY_SPELLING or (text.strip() != "d" and known_dipole_unit(bare) is not None)


def named_unit(heading: str, spellings: Mapping[str, str] = ENERGY_SPELLINGS) -> str | None:
    """The one unit among `spellings` that a heading names, if any."""
    units = {spellings[text] for text in map(_plain, _unit_places(heading)) if text in spellings}
    if not units:
        words = _WORD.findall(_AMOUNT.sub("", _plain(heading)))  # "below 9000 cm-1" is a range.
        units = {spellings[word] for word in words if word in spellings and word not in _SHORT_SPELLINGS}
    return units.pop() if len(units) == 1 else None


def unit_in_titles(titles: Sequence[str], spellings: Mapping[str, str] = ENERGY_SPELLINGS) -> str | None:
    """The one unit among `spellings` that the lines above a table give, as in "energies in eV"."""
    places = [
        place
        for title in titles
        for place in (
            *_BRACKETS.findall(title),
            *re.findall(r"(?:\bin |\bunits? *[:=] *|\bunits? )([^\s,;]+)", _plain(title)),
        )
    ]
    names = {_plain(place).rstrip(".") for place in places} - {"a", "k"}
    units = {spellings[name] for name in names if name in spellings}
    return units.pop() if len(units) == 1 else None


def split_dipole_unit(heading: str) -> tuple[str, str | None]:
    """A name without the dipole unit that ends it, as in "mu_x (D)" or "dipole_au", and that unit."""
    for mark in re.finditer(r" in |[(\[/_ ]", heading):
        if mark.start() and (unit := known_dipole_unit(heading[mark.end() :].strip(" ()[]:"))):
            return heading[: mark.start()].strip(), unit
    return heading.strip(), None


def dipole_unit_in_titles(titles: Sequence[str]) -> str | None:
    """The one unit that the lines above a table give its dipoles, as in "dipoles in debye".

    Atomic units count only in a phrase that is about dipoles or about all units, and not about energies.
    """
    units: set[str | None] = set()
    for phrase in (phrase for title in titles for phrase in re.split(r"[,;]| and ", _plain(title))):
        if "debye" in phrase:
            units.add("debye")
        if re.search(r"dipol|\bmu|μ|^\W*(?:all|units?)\b", phrase):
            # A unit may be one word or two, as in "e bohr".
            after = re.findall(r'(?:\bin |[:=] *)(([^\s"]+)(?: [^\s"]+)?)', phrase)
            units.update(map(known_dipole_unit, chain(_BRACKETS.findall(phrase), *after)))
    units.discard(None)
    return units.pop() if len(units) == 1 else None


def energy_unit_in(heading: str, path: FilePath, remedy: str = "state it with $Yunit=") -> str | None:
    """As `named_unit`, but a heading that seems to name another unit, or a multiple of one, is refused."""
    unit = named_unit(heading)
    for place in _unit_places(heading):
        text = _plain(place)
        if not text or text in ENERGY_SPELLINGS:
            continue
        if unit is not None:
            foreign = re.match(r"(?:[x×*] ?)?1(?:0|e)|\S+/(?:atom|mol)", text) is not None
        else:
            named = _QUALIFIER.search(text) or _ACRONYM.search(place) or text in LENGTH_SPELLINGS
            foreign = not named and _QUANTITY.match(heading) is not None and len(text.split()) < 3
        if foreign or (unit is None and _PHYSICAL_UNIT.search(text)):
            raise _unknown(place, heading, path, remedy)
    found = _PHYSICAL_UNIT.search(_AMOUNT.sub("", _plain(heading)).replace("_", " "))
    if unit is None and found and len(found[0]) > 1 and found[0] not in ENERGY_SPELLINGS:
        raise _unknown(found[0], heading, path, remedy)
    return unit


def stated_energy_unit(
    heading: str, titles: Sequence[str], path: FilePath, strict: bool = True
) -> str | None:
    """The unit of a column of energies, if its file names one. `strict` refuses an unknown one.

    A title may speak of something else, so its unit remains to be verified.
    """
    unit = energy_unit_in(heading, path) if strict else _unit_if_known(heading, path)
    hinted = unit_in_titles(titles)
    return unit or (hinted and AssumedUnit(hinted))


def _unit_if_known(heading: str, path: FilePath) -> str | None:
    try:
        return energy_unit_in(heading, path)
    except InputError:
        return None


def _unknown(unit: str, heading: str, path: FilePath, remedy: str) -> InputError:
    return InputError(
        f"{unit.strip()!r} in {heading!r} is no energy unit that mlpes knows ({', '.join(ENERGY_UNITS)})",
        path,
        remedy=f"if the values are in one of these, {remedy}",
    )


def _unit_places(heading: str) -> list[str]:
    """The pieces of a heading where a unit usually stands: in brackets, or after the first slash."""
    heading = re.sub(r"\$?\^\{-1\}\$?", "-1", heading)
    outside = _BRACKETS.sub("", heading)
    return [*_BRACKETS.findall(heading), *(outside.split("/", 1)[1:] if len(outside.split()) < 5 else ())]


def _plain(text: str) -> str:
    """Lower case, with one spelling for the ways of typing cm⁻¹ and kJ mol⁻¹."""
    text = unicodedata.normalize("NFKC", text).lower().replace("−", "-").replace("–", "-")
    text = re.sub(r"\$?(?:\^|\*\*)[{(]?-1[})]?\$?", "-1", text)
    text = re.sub(r"(kcal|kj)[ ·.*_]*(?:mol ?-1|(?:/|per)[ _]*mole?)", r"\1/mol", text)
    return re.sub(r"cm[ _]-?1\b", "cm-1", text).strip().removeprefix("in ")
