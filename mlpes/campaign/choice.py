"""Choosing a back end from the names that keyword input and campaign files share."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mlpes.campaign.ase_backend import ase_method
from mlpes.campaign.method import Method
from mlpes.campaign.program_backend import program_method
from mlpes.campaign.programs import KNOWN_PROGRAMS, TEMPLATES
from mlpes.campaign.pyscf_backend import pyscf_method, split_level
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_PROGRAM_ARGUMENTS = {
    "template": "template",
    "command": "command",
    "pattern": "pattern",
    "energyUnit": "unit",
    "dipolePattern": "dipole_pattern",
    "dipoleUnit": "dipole_unit",
    "reject": "reject",
    "inputName": "input_name",
    "outputName": "output_name",
    "files": "files",
    "charge": "charge",
    "spin": "spin",
    "memory": "memory",
}
_PYSCF_ARGUMENTS = {"charge": "charge", "spin": "spin", "frozenCore": "frozen_core", "memory": "memory"}
_ASE_ARGUMENTS = {name: name for name in ("parameters", "files", "charge", "spin")}
METHOD_NAMES = tuple(
    {"method": 0, "program": 0, "calculator": 0, "parameters": 0} | _PYSCF_ARGUMENTS | _PROGRAM_ARGUMENTS
)


def choose_method(given: Mapping[str, Any], folder: FilePath = ".") -> Method:
    """The method that the settings in `given` describe. One that its back end would ignore is refused."""
    if "calculator" in given:
        ignored = {name: value for name, value in given.items() if name not in ("charge", "spin") or value}
        known = {"calculator", "parameters", "files"}
        _refuse_others(ignored, known, "an ASE calculator, which takes only parameters")
        return ase_method(given["calculator"], folder=folder, **_renamed(given, _ASE_ARGUMENTS))
    if "program" in given or "template" in given:
        _refuse_others(given, {"program", "method", *_PROGRAM_ARGUMENTS}, "an external program")
        return _external(given, folder)
    if "method" not in given:
        raise InputError(
            "no way to compute energies is given; expected method, calculator, program or template"
        )
    _refuse_others(given, {"method", *_PYSCF_ARGUMENTS}, "PySCF; an external program needs a template")
    return pyscf_method(given["method"], **_renamed(given, _PYSCF_ARGUMENTS))


def choose_dipole_method(given: Mapping[str, Any], level: str) -> Method:
    """The method for dipoles at another `level`: by the program in `given` if that can, and else by PySCF."""
    shared = (
        given
        if "dipolePattern" in given
        else {name: given[name] for name in given if name in _PYSCF_ARGUMENTS}
    )
    return choose_method({**shared, "method": level})


def _external(given: Mapping[str, Any], folder: FilePath, **state: int | None) -> Method:
    given = {**given, **state}
    arguments, environment = _renamed(given, _PROGRAM_ARGUMENTS), {}
    fields = {"reference": "UHF" if given.get("spin") else "RHF"}
    if "method" in given:
        fields["theory"], fields["basis"] = split_level(given["method"])
    if "program" in given:
        if "method" not in given and "template" not in given:
            raise InputError(
                f"the program {given['program']} needs a method such as MP2/cc-pVDZ, or a template"
            )
        program = KNOWN_PROGRAMS[given["program"]]
        usual = {name: getattr(program, name) for name in ("command", "pattern", "input_name", "output_name")}
        reject = [program.reject, given["reject"]] if "reject" in given else program.reject
        arguments = {
            "template": TEMPLATES / f"{given['program']}.inp",
            **usual,
            **arguments,
            "reject": reject,
        }
        environment = program.environment
        if "method" in given:
            fields |= program.fields(fields["theory"], given.get("spin") or 0)
    for name in ("command", "pattern"):
        if name not in arguments:
            raise InputError(f"a template needs a {name} too")
    method = program_method(**arguments, fields=fields, folder=folder)
    rebuild = partial(_external, given, Path(folder).resolve())  # The spin decides the fields too.
    return replace(method, title=given.get("method", method.title), environment=environment, rebuild=rebuild)


def _renamed(given: Mapping[str, Any], arguments: Mapping[str, str]) -> dict[str, Any]:
    return {argument: given[name] for name, argument in arguments.items() if name in given}


def _refuse_others(given: Mapping[str, Any], known: set[str], back_end: str) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"{name} has no meaning for {back_end}", setting=name)
