"""Energies and dipoles from any external program, through an input template, a command and patterns."""

import functools
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from mlpes.campaign.imports import imported_files
from mlpes.campaign.method import DECIMALS, Calculate, Method, decode_geometry, file_digest, task_memory
from mlpes.campaign.programs import KNOWN_PROGRAMS
from mlpes.molecules.electrons import ElectronicState
from mlpes.molecules.elements import SYMBOLS, formula
from mlpes.molecules.text import quoted, read_lines, to_number
from mlpes.molecules.units import conversion, dipole_in_debye, energy_unit, standard_dipole_unit
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath
from mlpes.scheduler.records import Record
from mlpes.scheduler.shell import run_shell
from mlpes.scheduler.work import TaskFailure, last_lines

_PRINTED = "printed.out"
_NUMBER_AFTER = re.compile(r"[\s:=]*([-+]?[\d.]+(?:[eEdD][-+]?\d+)?|\S+)")
# Components may be named, as in "X= 0.1  Y= 0.2  Z= 0.3", or stand in brackets.
_COMPONENTS_AFTER = re.compile(
    r"(?:[\s:=,(\[]*(?:[xyzXYZ]\s*[:=]\s*)?([-+]?[\d.]+(?:[eEdD][-+]?\d+)?)(?![\d.]))" * 3
)
_DIPOLE_LINE = re.compile(r"^\{dipoles\}(.*\n)", re.MULTILINE)
_WORD = re.compile(r"""(?:[^\s'"<>|;&()]|'[^']*'|"[^"]*")+""")
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
_SCRIPT_SUFFIXES = (".py", ".sh", ".pl", ".jl", ".awk", ".r")
_LARGEST_SCRIPT = 1 << 20  # Bytes. A larger file is an installed program, whose upgrade changes no method.
_GRACE = 2.0  # Seconds for what a program leaves behind to end by itself, as MPI's helpers do.
_PROCESS_SHARE = 0.75  # ORCA and Molpro use about a third more memory than they are told.
_WORD_BYTES = 8
# Thomas and Fermi's atom, at -0.7687 Z^(7/3) hartree, lies below every real one. Twice that leaves room
# for bonds, extra electrons and relativity, so only a calculation that has blown up gets there.
_DEEPEST = -2 * 0.7687


class TooManyCores(Exception):
    """The program cannot share so small a molecule among the threads."""


def program_method(
    template: FilePath,
    command: str,
    pattern: str,
    *,
    unit: str = "hartree",
    dipole_pattern: str | None = None,
    dipole_unit: str | None = None,
    reject: str | Sequence[str] | None = None,
    input_name: str | None = None,
    output_name: str | None = None,
    files: Sequence[FilePath] = (),
    charge: int | None = None,
    spin: int | None = None,
    memory: int | None = None,
    fields: dict[str, str] | None = None,
    folder: FilePath = ".",
) -> Method:
    """The method of any external program. Each calculation fills in a template and runs a command on it.

    Parameters
    ----------
    template : path
        The program's input, with {geometry} and optionally {atoms}, {charge}, {spin}, {multiplicity} and
        the `fields`. It also takes {threads}, {memory} (MB in all), and for each thread {maxcore} (MB) and
        {megawords}. A line that starts with {dipoles} is kept only where dipoles are computed.
    command : str
        A shell line, run in a folder of the calculation's own. It takes {input}, {threads} and the memories.
    pattern : str
        A regular expression. The energy is its last match's group, or without a group the number after it.
    unit : str, default "hartree"
        The unit of that energy.
    dipole_pattern : str, optional
        A regular expression for `label(dipoles=True)`. The dipole is its last match's three groups, or
        without groups the three numbers after it. The program must neither turn the molecule, nor take an
        ion's dipole about another origin than that of the coordinates.
    dipole_unit : {"debye", "e*bohr", "e*Angstrom"}, optional
        The unit of that dipole, which `dipole_pattern` needs.
    reject : str or sequence of str, optional
        Regular expressions. Output that matches one is a failure.
    input_name : str, optional
        The name of the filled template. The default is "input" with the template's suffix.
    output_name : str, optional
        The file in which the energy is sought. The default is what the command prints.
    files : sequence of paths, optional
        Copied into each calculation's folder.
    charge, spin : int, optional
        The total charge and the number of unpaired electrons. They default to the geometry's, or else to 0.
    memory : int, optional
        The MB for one calculation.
    fields : dict of str to str, optional
        Further names in the template, with their text.
    folder : path, default "."
        The folder that files, and scripts in the command, are relative to.

    Returns
    -------
    Method
        For `label`, `make_grid` or a `Campaign`.

    Raises
    ------
    InputError
        If a pattern is invalid or lacks its unit, or the template has no place for the geometry, a charge or
        a spin.
    """
    base, state = Path(folder).resolve(), ElectronicState(charge, spin)
    whole = _fill("\n".join(read_lines(base / template)) + "\n", fields or {})
    text = _DIPOLE_LINE.sub("", whole)
    _check_places(text, state, template)
    _check_patterns(pattern, reject)
    runnable, scripts = _anchored(command, base)
    imported = [path for script in scripts for path in imported_files([script], [script.parent])]
    copies = [base / name for name in files]
    sources = {str(path): file_digest(path) for path in (*scripts, *copies, *imported)}
    input_name = input_name or f"input{Path(template).suffix or '.inp'}"
    if os.sep in input_name:
        raise InputError(f"the input's name must be a plain file name, not {input_name!r}")
    identity = {
        "program": "external",
        "template": text,
        "command": command,
        "pattern": pattern,
        "unit": energy_unit(unit),
        "reject": reject,
        "input_name": input_name,
        "output_name": output_name,
        "files": [[Path(path).name, checksum] for path, checksum in sources.items()],
        "charge": charge or 0,
    }
    if "{spin}" in text or "{multiplicity}" in text:  # Else the template decides the spin.
        identity["spin"] = spin or 0
    if _PIPE.search(command):  # A result without this mark may come from a program that crashed.
        identity["pipefail"] = True
    names = {"input_name": input_name, "output_name": output_name, "files": files, "folder": base}
    others = {"unit": unit, "reject": reject, "memory": memory, "fields": fields, **names}
    others |= {"dipole_pattern": dipole_pattern, "dipole_unit": dipole_unit}
    return Method(
        Path(template).stem,
        f"{__name__}:build",
        identity,
        {"runnable": runnable, "copies": [str(path) for path in copies]},
        sources=sources,
        memory=memory,
        state=state,
        rebuild=functools.partial(program_method, template, command, pattern, **others),  # type: ignore[arg-type]
        review=_review,
        dipole_identity=_dipole_identity(whole, dipole_pattern, dipole_unit),
    )


def _dipole_identity(template: str, pattern: str | None, unit: str | None) -> dict[str, Any] | None:
    if pattern is None and unit is None:
        return None
    if pattern is None:
        raise InputError("dipoleUnit needs a dipolePattern, which finds the dipole", setting="dipoleUnit")
    if unit is None:
        problem = "dipolePattern needs the dipoleUnit in which the program prints: debye, au or eAngstrom"
        raise InputError(problem, setting="dipolePattern")
    if (groups := _compiled(pattern).groups) not in (0, 3):
        problem = f"the dipole's pattern has {groups} groups; it may have three, round x, y and z, or none"
        raise InputError(problem, setting="dipolePattern")
    reading = {"pattern": pattern, "unit": standard_dipole_unit(unit)}
    return {"template": _DIPOLE_LINE.sub(r"\1", template), "dipoles": reading}


def _check_places(text: str, state: ElectronicState, template: FilePath) -> None:
    if "{geometry}" not in text:
        raise InputError("the template needs {geometry} where the atoms go", template)
    if state.charge and "{charge}" not in text:
        raise InputError(f"the charge is {state.charge}, but the template has no {{charge}}", template)
    if state.spin and "{spin}" not in text and "{multiplicity}" not in text:
        problem = f"the spin is {state.spin}, but the template has no {{spin}} or {{multiplicity}}"
        raise InputError(problem, template)


def _listed(reject: str | Sequence[str] | None) -> list[str]:
    return [
        expression for expression in ([reject] if isinstance(reject, str) else reject or ()) if expression
    ]


def _compiled(expression: str) -> re.Pattern[str]:
    try:
        return re.compile(expression)
    except re.error as error:
        raise InputError(f"{error.pattern!r} is not a regular expression: {error}") from error


def _check_patterns(pattern: str, reject: str | Sequence[str] | None) -> None:
    groups = _compiled(pattern).groups
    for expression in _listed(reject):
        _compiled(expression)
    if groups > 1:
        raise InputError(f"the pattern has {groups} groups; it may have one, round the energy")


def _anchored(command: str, base: Path) -> tuple[str, list[Path]]:
    """The command with its scripts named by absolute paths, as it runs elsewhere, and those scripts."""
    scripts = []

    def anchor(match: re.Match[str]) -> str:
        word = re.sub(r"""'([^']*)'|"([^"]*)\"""", lambda part: part[1] or part[2] or "", match[0])
        path = base / os.path.expanduser(word)
        written = command[: match.start()].rstrip().endswith(">")
        runnable = word.lower().endswith(_SCRIPT_SUFFIXES) or (os.sep in word and os.access(path, os.X_OK))
        if written or not runnable or not os.path.isfile(path):
            return match[0]
        if path.stat().st_size <= _LARGEST_SCRIPT:
            scripts.append(path)
        return shlex.quote(str(path))

    return _WORD.sub(anchor, command), scripts


def _fill(text: str, fields: dict[str, Any]) -> str:
    """Only the known fields are replaced, since programs have braces of their own."""
    return re.sub(r"\{(\w+)\}", lambda match: str(fields.get(match[1], match[0])), text)


def _is_possible(energy: float, numbers: np.ndarray) -> bool:
    return bool(energy > _DEEPEST * np.sum(numbers ** (7 / 3)))


def _review(record: Record) -> Record | None:
    numbers, _ = decode_geometry(record["command"])
    return record if _is_possible(record["energy"], numbers) else None


def build(settings: dict[str, Any]) -> Calculate:
    """The function that computes one energy, and if the settings say so its dipole."""
    return functools.partial(_calculate, settings)


def _calculate(settings: dict[str, Any], numbers: np.ndarray, xyz: np.ndarray) -> dict[str, Any]:
    threads = int(os.environ["OMP_NUM_THREADS"])
    try:
        output = _run(settings, numbers, xyz, threads)
    except TooManyCores:
        output = _run(settings, numbers, xyz, 1)
    energy = read_energy(output, settings["pattern"], settings["reject"])
    energy *= conversion(settings["unit"], "hartree")
    if not _is_possible(energy, numbers):
        raise TaskFailure(
            f"{formula(numbers)} cannot have an energy of {energy:,.1f} hartree; "
            "the calculation blew up, or the pattern or energyUnit is wrong"
        )
    if "dipoles" in settings:
        return {"energy": energy, "dipole": read_dipole(output, **settings["dipoles"])}
    return {"energy": energy}


def _run(settings: dict[str, Any], numbers: np.ndarray, xyz: np.ndarray, threads: int) -> str:
    """The output of one run."""
    rows = (" ".join([SYMBOLS[z], *(f"{x:.{DECIMALS}f}" for x in row)]) for z, row in zip(numbers, xyz))
    spin, each = settings.get("spin", 0), max(int(_PROCESS_SHARE * task_memory() / threads), _WORD_BYTES)
    shares = {"threads": threads, "memory": task_memory(), "maxcore": each, "megawords": each // _WORD_BYTES}
    fields = {"geometry": "\n".join(rows), "atoms": len(numbers), "charge": settings["charge"], "spin": spin}
    text = _fill(settings["template"], {**fields, "multiplicity": spin + 1, **shares})
    line = _fill(settings["runnable"], {"input": shlex.quote(settings["input_name"]), **shares})
    with TemporaryDirectory(dir=Path.cwd(), ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        for path in settings["copies"]:
            shutil.copy(path, folder)
        (folder / settings["input_name"]).write_text(text, encoding="utf-8")
        output = folder / (settings["output_name"] or _PRINTED)
        try:
            with open(folder / _PRINTED, "w+b") as printed:
                run_shell(line, folder, printed, must_start=True, grace=_GRACE)
        except TaskFailure:
            _check_cores(output.read_text("utf-8", "replace") if output.is_file() else "", threads)
            raise
        if not output.is_file():
            raise TaskFailure(f"the program wrote no {settings['output_name']}")
        return _check_cores(output.read_text("utf-8", "replace"), threads)


def _check_cores(output: str, threads: int) -> str:
    complaints = filter(None, (program.too_many_cores for program in KNOWN_PROGRAMS.values()))
    if threads > 1 and any(complaint in output for complaint in complaints):
        raise TooManyCores
    return output


def read_energy(output: str, pattern: str, reject: str | Sequence[str] | None = None) -> float:
    """The energy in a program's output; see `program_method`. A known program's complaints always count."""
    known = [program.reject for program in KNOWN_PROGRAMS.values() if re.search(program.banner, output)]
    for expression in (*known, *_listed(reject)):
        if complaint := re.search(expression, output, re.MULTILINE | re.IGNORECASE):
            line = output[output.rfind("\n", 0, complaint.start()) + 1 :].partition("\n")[0]
            raise TaskFailure(f"the output says {quoted(line.strip(' -*'))}")
    matches = list(re.finditer(pattern, output, re.MULTILINE))
    if not matches:
        raise TaskFailure(f"nothing matches the energy pattern; the output ends: {last_lines(output)}")
    found = matches[-1] if matches[-1].re.groups else _NUMBER_AFTER.match(output, matches[-1].end())
    text = (found[1] if found else None) or ""
    energy = to_number(text)
    if energy is None:
        raise TaskFailure(f"expected an energy at the pattern, found {quoted(text)}")
    return energy


def read_dipole(output: str, pattern: str, unit: str) -> np.ndarray:
    """The dipole in a program's output, in debye; see `program_method`."""
    matches = list(re.finditer(pattern, output, re.MULTILINE))
    if not matches:
        raise TaskFailure(f"nothing matches the dipole's pattern; the output ends: {last_lines(output)}")
    last = matches[-1]
    found = last if last.re.groups else _COMPONENTS_AFTER.match(output, last.end())
    components = [to_number(text or "") for text in found.groups()] if found else [None]
    if None in components:
        text = last[0] if last.re.groups else output[last.end() :].lstrip().partition("\n")[0]
        raise TaskFailure(f"expected the dipole's x, y and z at its pattern, found {quoted(text)}")
    return np.array(components) * dipole_in_debye(unit)
