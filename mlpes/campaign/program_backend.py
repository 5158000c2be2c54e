"""Energies from any external program, through an input template, a command and a pattern for the energy."""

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

from mlpes.campaign.method import DECIMALS, Calculate, Method, file_digest
from mlpes.errors import InputError
from mlpes.files import FilePath
from mlpes.molecules.elements import SYMBOLS
from mlpes.molecules.text import quoted, read_lines, to_number
from mlpes.molecules.units import conversion, energy_unit
from mlpes.scheduler.shell import run_shell
from mlpes.scheduler.work import TaskFailure, last_lines

_PRINTED = "printed.out"
_NUMBER_AFTER = re.compile(r"[\s:=]*([-+]?[\d.]+(?:[eEdD][-+]?\d+)?|\S+)")
_WORD = re.compile(r"""(?:[^\s'"<>|;&()]|'[^']*'|"[^"]*")+""")
_SCRIPT_SUFFIXES = (".py", ".sh", ".pl", ".jl", ".awk", ".r")
_LARGEST_SCRIPT = 1 << 20  # Bytes. A larger file is an installed program, whose upgrade changes no method.

# Written from these programs' documented input forms, and untested: none of them was at hand.
KNOWN_PROGRAMS: dict[str, dict[str, Any]] = {
    "orca": {
        "command": "orca {input}",
        "pattern": "FINAL SINGLE POINT ENERGY",
        "reject": "not fully converged|SCF NOT CONVERGED",
    },
    "molpro": {
        "command": "molpro {input}",
        "pattern": r"SETTING MLPES_ENERGY\s*=",
        "reject": "NO CONVERGENCE",
        "output_name": "input.out",
    },
    "cfour": {
        "command": "xcfour",
        "pattern": "The final electronic energy is",
        "reject": "failed to converge|did not converge",
        "input_name": "ZMAT",
    },
}
TEMPLATES = Path(__file__).parents[1] / "data" / "templates"


def program_method(
    template: FilePath,
    command: str,
    pattern: str,
    *,
    unit: str = "hartree",
    reject: str | None = None,
    input_name: str | None = None,
    output_name: str | None = None,
    files: Sequence[FilePath] = (),
    charge: int = 0,
    spin: int = 0,
    fields: dict[str, str] | None = None,
    folder: FilePath = ".",
) -> Method:
    """Each calculation fills in `template`, in its own folder with copies of `files`, and runs `command`.

    The template takes {geometry}, {atoms}, {charge}, {spin}, {multiplicity}, {threads} and the `fields`; the
    command takes {input}. `pattern` is a regular expression, sought in what the command prints or else in
    `output_name`. The energy is its last match's group, or without a group the number after it. Output that
    matches `reject` counts as not converged. Files, and scripts in the command, are relative to `folder`.
    """
    base = Path(folder).resolve()
    text = _fill("\n".join(read_lines(base / template)) + "\n", fields or {})
    if "{geometry}" not in text:
        raise InputError("the template needs {geometry} where the atoms go", template)
    _check_patterns(pattern, reject)
    runnable, scripts = _anchored(command, base)
    copies = [base / name for name in files]
    sources = {str(path): file_digest(path) for path in (*scripts, *copies)}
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
        "charge": charge,
    }
    # Without a place for the spin, the template decides it, and the electrons cannot be checked against it.
    if "{spin}" in text or "{multiplicity}" in text:
        identity["spin"] = spin
    for name, unused in (
        ("charge", charge and "{charge}" not in text),
        ("spin", spin and "spin" not in identity),
    ):
        if unused:
            raise InputError(f"a {name} is given, but the template has no {{{name}}}", template)
    details = {"runnable": runnable, "copies": [str(path) for path in copies]}
    return Method(Path(template).stem, f"{__name__}:build", identity, details, sources=sources)


def _check_patterns(pattern: str, reject: str | None) -> None:
    try:
        groups = re.compile(pattern).groups
        re.compile(reject or "")
    except re.error as error:
        raise InputError(f"{error.pattern!r} is not a regular expression: {error}") from error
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


def build(settings: dict[str, Any]) -> Calculate:
    """The function that computes one energy."""
    return functools.partial(_energy, settings)


def _energy(settings: dict[str, Any], numbers: np.ndarray, xyz: np.ndarray) -> float:
    rows = (" ".join([SYMBOLS[z], *(f"{x:.{DECIMALS}f}" for x in row)]) for z, row in zip(numbers, xyz))
    spin, threads = settings.get("spin", 0), os.environ["OMP_NUM_THREADS"]
    fields = {"geometry": "\n".join(rows), "atoms": len(numbers), "charge": settings["charge"], "spin": spin}
    text = _fill(settings["template"], {**fields, "multiplicity": spin + 1, "threads": threads})
    line = _fill(settings["runnable"], {"input": shlex.quote(settings["input_name"]), "threads": threads})
    with TemporaryDirectory(dir=Path.cwd(), ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        for path in settings["copies"]:
            shutil.copy(path, folder)
        (folder / settings["input_name"]).write_text(text, encoding="utf-8")
        with open(folder / _PRINTED, "w+b") as printed:
            run_shell(line, folder, printed, must_start=True)
        output = folder / (settings["output_name"] or _PRINTED)
        if not output.is_file():
            raise TaskFailure(f"the program wrote no {settings['output_name']}")
        energy = read_energy(output.read_text("utf-8", "replace"), settings["pattern"], settings["reject"])
    return energy * conversion(settings["unit"], "hartree")


def read_energy(output: str, pattern: str, reject: str | None = None) -> float:
    """The energy in a program's output; see `program_method`."""
    if reject and (complaint := re.search(reject, output, re.MULTILINE | re.IGNORECASE)):
        line = output[output.rfind("\n", 0, complaint.start()) + 1 :].partition("\n")[0]
        raise TaskFailure(f"the output says {quoted(line)}")
    matches = list(re.finditer(pattern, output, re.MULTILINE))
    if not matches:
        raise TaskFailure(f"nothing matches the energy pattern; the output ends: {last_lines(output)}")
    found = matches[-1] if matches[-1].re.groups else _NUMBER_AFTER.match(output, matches[-1].end())
    text = (found[1] if found else None) or ""
    energy = to_number(text)
    if energy is None:
        raise TaskFailure(f"expected an energy at the pattern, found {quoted(text)}")
    return energy
