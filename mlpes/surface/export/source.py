"""The exported file: its heading, tables, routines and the functions that a program calls."""

import ast
import inspect
import re
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from mlpes import __version__
from mlpes.molecules.bonds import spread_sample
from mlpes.molecules.elements import SYMBOLS
from mlpes.molecules.units import energy_unit
from mlpes.molecules.writing import write_text
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath
from mlpes.surface.export import dipole_routines, routines
from mlpes.surface.export.tables import Tables
from mlpes.surface.export.translation import C, Fortran, Language
from mlpes.surface.model import Surface

_C_USAGE = """\
  double {name}_energy(const double *xyz);
  double {name}_energy_gradient(const double *xyz, double *gradient);   (returns the energy)
  double {name}_check(void);{dipole}
xyz and gradient hold {size} numbers: x, y and z of the first atom, then of the second, and so on.
Compile with, for example, gcc -O3 -march=native -c, and link with -lm."""

_C_FILE = """\
{heading}

#include <math.h>

{definitions}

{routines}
double {name}_energy_gradient(const double *xyz, double *gradient)
{{
  double energy[1];
  evaluate(xyz, 1, energy, gradient);
  return energy[0];
}}

double {name}_energy(const double *xyz)
{{
  double energy[1], unused[3 * ATOMS];
  evaluate(xyz, 0, energy, unused);
  return energy[0];
}}

double {name}_check(void)
{{
  return {name}_energy(CHECK_XYZ) - ({check});
}}
{dipole}"""

_C_DIPOLE = (
    "\n  void {name}_dipole(const double *xyz, double *dipole);   (fills 3 numbers)",
    """
void {name}_dipole(const double *xyz, double *dipole)
{{
  find_dipole(xyz, dipole);
}}
""",
)

_FORTRAN_USAGE = """\
  use {name}_module
  energy = {name}_energy(xyz)
  call {name}_energy_gradient(xyz, energy, gradient)
  error = {name}_check(){dipole}
All are double precision, and xyz and gradient have the shape (3, {atoms}).
Compile with, for example, gfortran -O3 -march=native -c."""

_FORTRAN_FILE = """\
{heading}

module {name}_module
implicit none
private
public :: {name}_energy, {name}_energy_gradient
public :: {name}_check{more_names}

{definitions}

contains

{routines}
recursive subroutine {name}_energy_gradient(xyz, energy, gradient)
  double precision, intent(in) :: xyz(3, ATOMS)
  double precision, intent(out) :: energy, gradient(3, ATOMS)
  double precision :: energies(1)
  call evaluate(xyz, 1, energies, gradient)
  energy = energies(1)
end subroutine {name}_energy_gradient

recursive function {name}_energy(xyz) result(energy)
  double precision, intent(in) :: xyz(3, ATOMS)
  double precision :: energy, energies(1), unused(3, ATOMS)
  call evaluate(xyz, 0, energies, unused)
  energy = energies(1)
end function {name}_energy

function {name}_check() result(difference)
  double precision :: difference
  difference = {name}_energy(CHECK_XYZ) - ({check})
end function {name}_check
{dipole}
end module {name}_module
"""

_FORTRAN_DIPOLE = (
    "\n  call {name}_dipole(xyz, dipole)   (fills dipole(3))",
    """
recursive subroutine {name}_dipole(xyz, dipole)
  double precision, intent(in) :: xyz(3, ATOMS)
  double precision, intent(out) :: dipole(3)
  call find_dipole(xyz, dipole)
end subroutine {name}_dipole
""",
)

_LANGUAGES = {
    ".c": (C, _C_USAGE, _C_FILE, _C_DIPOLE),
    ".f90": (Fortran, _FORTRAN_USAGE, _FORTRAN_FILE, _FORTRAN_DIPOLE),
}


def export_model(surface: Surface, path: FilePath, name: str = "pes") -> float:
    """Write a surface's energy, gradient and any dipole as one self-contained file of C or Fortran 90.

    Parameters
    ----------
    surface : Surface
        A whole surface. The code takes Angstrom. It gives energies in the surface's unit, dipoles in debye.
    path : str or path
        The file, whose ending `.c` or `.f90` chooses the language.
    name : str, default "pes"
        A letter and up to 14 more letters, digits or underscores. The public functions begin with it, so that
        one program can hold several surfaces.

    Returns
    -------
    float
        The check value: the energy of `surface.reference`, with which the code's `NAME_check` compares its
        own.

    Raises
    ------
    InputError
        For a bare correction or a model of vectors, and for an invalid ending or name.
    """
    if not isinstance(surface, Surface):
        raise InputError("only a surface that was trained on geometries can be exported")
    surface.require_whole("export")
    if Path(path).suffix.lower() not in _LANGUAGES:
        raise InputError("the name of an exported file must end in .c or .f90", path)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,14}", name):
        raise InputError(
            f"the name {name!r} must be a letter and up to 14 more letters, digits or underscores"
        )
    kind, usage, template, of_dipoles = _LANGUAGES[Path(path).suffix.lower()]
    language, tables = kind(), Tables(surface)
    check = float(surface.energies(surface.reference)[0])
    code, constants = _translated(language, ["evaluate", *["find_dipole"] * surface.has_dipoles])
    definitions = [language.spell("constant", *pair) for pair in sorted((constants | tables.sizes).items())]
    for key, values in (
        ("CHECK_XYZ", surface.reference),
        ("INTEGERS", tables.integers),
        ("REALS", tables.reals),
    ):
        definitions += ["", *language.table(key, np.ravel(values))]
    dipole_usage, dipole_code = (text.format(name=name) * surface.has_dipoles for text in of_dipoles)
    usage = usage.format(
        name=name, atoms=len(surface.numbers), size=surface.reference.size, dipole=dipole_usage
    )
    parts = {
        "heading": _heading(language, surface, name, usage, check),
        "definitions": definitions,
        "routines": code,
    }
    texts = {key: "\n".join(lines) for key, lines in parts.items()}
    texts |= {"dipole": dipole_code, "more_names": f", {name}_dipole" * surface.has_dipoles}
    write_text(path, [template.format(name=name, check=language.real(check), **texts)])
    return check


def rounding_error(surface: Surface) -> float:
    """The largest change of the energy, in the surface's unit, when some training geometries are shifted.

    Huge coefficients that cancel make it large, and no other code can agree with the model more closely.
    """
    xyz = spread_sample(surface.training_xyz, 200)
    energies = surface.energies(xyz)
    return float(np.abs(surface.energies(xyz + 0.3) - energies).max() + np.spacing(np.abs(energies).max()))


def _translated(language: Language, entries: list[str]) -> tuple[list[str], dict[str, int]]:
    """The code of these routines and of all that they call, and the constants that it uses."""
    nodes = [
        node for module in (routines, dipole_routines) for node in ast.parse(inspect.getsource(module)).body
    ]
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    needed = dict.fromkeys(function for entry in entries for function in _callees_first(functions, entry))
    code = [line for function in needed for line in language.routine(function)]
    names = SimpleNamespace(**vars(routines) | vars(dipole_routines))
    return code, {key: attrgetter(origin)(names) for key, origin in language.constants.items()}


def _callees_first(functions: list[ast.FunctionDef], name: str) -> list[ast.FunctionDef]:
    """A routine after all those that it calls, as C wants them."""
    (function,) = (function for function in functions if function.name == name)
    calls = [node.value for node in ast.walk(function) if isinstance(node, ast.Expr)]
    called = [ast.unparse(call.func) for call in calls if isinstance(call, ast.Call)]
    return list(
        dict.fromkeys([*(f for callee in called for f in _callees_first(functions, callee)), function])
    )


def _heading(language: Language, surface: Surface, name: str, usage: str, check: float) -> list[str]:
    unit, symbols = energy_unit(surface.unit), [SYMBOLS[z] for z in surface.numbers]
    lines = [
        f"The potential energy surface of {surface.formula}, learned from "
        f"{len(surface.training_xyz)} geometries and written by mlpes {__version__}.",
        "",
        f"Atom order: {' '.join(symbols)}",
        f"Units: coordinates in Angstrom, energy in {unit}, gradient (not force) in {unit}/Angstrom.",
        *["The dipole is in debye, along the axes of the coordinates and about their origin."]
        * surface.has_dipoles,
        "",
        *usage.splitlines(),
        "The functions keep no state, so threads may call them at once.",
        "",
        f"Check value: {check!r} {unit} at the geometry below. {name}_check gives the difference from it, "
        "which should be no more than this model's rounding error, about "
        f"{rounding_error(surface):.0e} {unit}.",
        *(
            f"  {symbol:2}" + "".join(f"{x:24.16e}" for x in row)
            for symbol, row in zip(symbols, surface.reference)
        ),
    ]
    return [part for line in lines for part in language.comment(line)]
