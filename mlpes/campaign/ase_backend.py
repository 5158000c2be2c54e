"""Energies and dipoles from any ASE calculator. Each worker builds it once and keeps it."""

import functools
import importlib.util
import json
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mlpes.campaign.imports import imported_files, loaded_files, module_files
from mlpes.campaign.method import Calculate, Method, file_digest
from mlpes.molecules.electrons import ElectronicState
from mlpes.molecules.units import conversion, dipole_in_debye
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath
from mlpes.scheduler.records import Record
from mlpes.scheduler.work import TaskFailure

# What calculators call the spin among their parameters, and how far that lies above the unpaired electrons.
_SPIN_PARAMETERS = {"mult": 1, "multiplicity": 1, "uhf": 0}


def ase_method(
    calculator: str | Callable[..., Any],
    parameters: dict[str, Any] | None = None,
    *,
    files: Sequence[FilePath] = (),
    charge: int | None = None,
    spin: int | None = None,
    folder: FilePath = ".",
) -> Method:
    """The method of the ASE calculator that `calculator(**parameters)` builds.

    Results are not reused after a change to the calculator's file, to a module of the user's own that it
    imports, to a file that a parameter names, or to one of `files`.

    Parameters
    ----------
    calculator : str or callable
        A name that ASE knows ("emt"), "module:name", "file.py:name", or an importable class or function. An
        object cannot serve, since nothing tells whether it is still the one behind stored results.
    parameters : dict, optional
        Numbers, text, lists and dicts.
    files : sequence of paths, optional
        What the calculator reads besides the files that its parameters name.
    charge, spin : int, optional
        The total charge and the number of unpaired electrons. They default to the geometry's, or else to 0.
        They are put on the atoms: as initial charges and moments, and in `atoms.info`, where `spin` is the
        multiplicity. A calculator that has parameters for them needs these.
    folder : path, default "."
        The folder that file names are relative to.

    Returns
    -------
    Method
        For `label`, `make_grid` or a `Campaign`.

    Raises
    ------
    InputError
        If workers could not import the calculator, or a parameter is of another type.
    """
    name = calculator if isinstance(calculator, str) else _import_name(calculator)
    try:
        parameters = json.loads(json.dumps(parameters or {}))
    except TypeError as error:
        raise InputError(f"calculator parameters must be numbers, text, lists or dicts: {error}") from error
    base, state = Path(folder).resolve(), ElectronicState(charge, spin)
    named = {text: base / text for text in sorted(_texts(parameters)) if os.path.isfile(base / text)}
    modules = _own_modules(name, base)
    read = (*named.values(), *modules, *(base / file for file in files))
    sources = {str(path): file_digest(path) for path in read}
    identity = {"program": "ase", "calculator": name, "parameters": parameters, "files": [*sources.values()]}
    if not _parameters_give(state, name, parameters):
        identity["state"] = list(state.numbers)
    paths = {text: str(path) for text, path in named.items()}
    return Method(
        name.rpartition(":")[2],
        f"{__name__}:build",
        identity,
        {"folder": str(base), "paths": paths, "modules": [str(path) for path in modules]},
        sources=sources,
        state=state,
        rebuild=functools.partial(ase_method, name, parameters, files=files, folder=base),
        review=_review,
        dipole_identity={"dipoles": {}},
    )


def _import_name(factory: Callable[..., Any]) -> str:
    name = getattr(factory, "__qualname__", "<object>")
    if "<" in name or factory.__module__ == "__main__":
        raise InputError(
            "workers must be able to import the calculator: give its class and parameters rather than an "
            "object, or define it in a module of its own rather than in the running script"
        )
    return f"{factory.__module__}:{name}"


def _parameters_give(state: ElectronicState, name: str, parameters: dict[str, Any]) -> bool:
    """Whether the parameters already set this state. They must not set another."""
    numbers = {key: value for key, value in parameters.items() if isinstance(value, int | float)}
    spins = [numbers[key] - excess for key, excess in _SPIN_PARAMETERS.items() if key in numbers]
    given = ElectronicState(numbers.get("charge"), spins[0] if spins else None)  # type: ignore[arg-type]
    if state.charge and given.charge is None and (":" not in name or name.startswith("ase.")):
        raise InputError(
            f"the geometry has the charge {state.charge}, which ASE's own calculators such as {name} may "
            f'ignore; give it as a parameter, as in parameters="charge: {state.charge}"'
        )
    return given.completed_by(state).numbers == given.numbers


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _with_paths(value: Any, paths: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_paths(item, paths) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_paths(item, paths) for item in value]
    return paths.get(value, value)


def _own_modules(name: str, base: Path) -> list[Path]:
    """The file that defines the calculator and those that it imports, as far as they are the user's own."""
    module = name.rpartition(":")[0]
    if module.endswith(".py"):
        if not (base / module).is_file():
            raise InputError("no such file", module)
        defining, folder = [base / module], (base / module).parent
    else:
        defining, folder = module_files(module, [base]), base
        top = module.partition(".")[0]
        if module and not defining and not (top.isidentifier() and importlib.util.find_spec(top)):
            raise InputError(f"the calculator's module {module!r} cannot be imported")
    return [*defining, *imported_files(defining, [folder])]


def _review(record: Record) -> Record | None:
    """A result no longer holds once a module that its worker loaded has changed."""
    for path, checksum in record.get("modules", {}).items():
        if os.path.isfile(path) and _checksum(path) != checksum:
            _forget_bytecode(path)
            return None
    return record


def _checksum(path: str) -> str:
    status = os.stat(path)
    return _checksum_at(path, status.st_ctime_ns, status.st_size)


@functools.cache
def _checksum_at(path: str, changed: int, size: int) -> str:
    return file_digest(Path(path))


def _forget_bytecode(path: str) -> None:
    """Python trusts its cached bytecode after an edit within the same second that kept the size."""
    with suppress(OSError):
        os.unlink(importlib.util.cache_from_source(path))


def _factory(name: str, base: Path) -> Callable[..., Any]:
    from ase.calculators.calculator import get_calculator_class

    module, _, attribute = name.rpartition(":")
    if not module:
        return get_calculator_class(name.lower())
    if not module.endswith(".py"):
        sys.path.insert(0, str(base))
        return pkgutil.resolve_name(name)
    sys.path.insert(0, str((base / module).parent))
    return runpy.run_path(str(base / module))[attribute]


def build(settings: dict[str, Any]) -> Calculate:
    """The function that computes one energy, and if the settings say so its dipole."""
    foreseen = settings.get("modules", ())
    for path in foreseen:
        _forget_bytecode(path)
    try:
        factory = _factory(settings["calculator"], Path(settings["folder"]))
        calculator = factory(**_with_paths(settings["parameters"], settings["paths"]))
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"the calculator {settings['calculator']} cannot be built: {cause}") from error
    first_checksum = functools.cache(_checksum)  # A later edit does not reach a module that is loaded.

    @functools.lru_cache(1)
    def unforeseen(module_count: int) -> dict[str, str]:
        """Modules that no import statement gave away, as after a change to `sys.path`."""
        return {path: first_checksum(path) for path in loaded_files() if path not in foreseen}

    def calculate(numbers: np.ndarray, xyz: np.ndarray) -> dict[str, Any]:
        atoms = _atoms(numbers, xyz, *settings.get("state", (0, 0)))
        atoms.calc = calculator
        # The dipole comes first, so that a calculator without one fails before it has worked.
        dipole = {"dipole": _dipole(atoms)} if "dipoles" in settings else {}
        energy = atoms.get_potential_energy() * conversion("eV", "hartree")
        return {"energy": energy, **dipole, "modules": unforeseen(len(sys.modules))}

    unforeseen(len(sys.modules))
    return calculate


def _dipole(atoms: Any) -> np.ndarray:
    from ase.calculators.calculator import PropertyNotImplementedError

    if hasattr(atoms.calc, "get_dipole_moment"):
        with suppress(PropertyNotImplementedError):
            return np.asarray(atoms.get_dipole_moment(), float) * dipole_in_debye("e*Angstrom")
    raise TaskFailure("the calculator gives no dipole; take the dipoles from another method")


def _atoms(numbers: np.ndarray, xyz: np.ndarray, charge: int, spin: int) -> Any:
    from ase import Atoms

    atoms = Atoms(numbers, xyz)
    if charge or spin:
        atoms.info.update(charge=charge, spin=spin + 1, multiplicity=spin + 1)
        first = (
            np.arange(len(atoms)) == 0
        )  # Only the sums count, and shares of them would not add up exactly.
        atoms.set_initial_charges(charge * first)
        atoms.set_initial_magnetic_moments(spin * first)
    return atoms
