"""How hot loops are compiled, and where the machine code is kept between runs.

numba freezes the functions that a loop calls, and the constants that it reads, into the loop's machine code,
but watches only the loop's own file. Each module's loops are therefore cached in a folder that is named after
everything that they can depend on, so that after any change the old code is not found.
"""

import ast
import hashlib
import inspect
import logging
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core import event

_FUSED = {"contract"}  # LLVM may fuse a product and a sum, and otherwise keeps to IEEE arithmetic.
_REORDERED = {"contract", "reassoc", "nsz"}
_KEPT_VERSIONS = 4  # of a module's loops, since several installs may share one cache folder


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop on first use. It is cached on disk and releases the GIL."""
    return _jit(function, _FUSED)


def compiled_sum[Function: Callable[..., Any]](function: Function) -> Function:
    """As `compiled`, but sums may be reordered, so that they vectorise."""
    return _jit(function, _REORDERED)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """As `compiled`, for a short function that is merged into any compiled caller."""
    return _jit(function, _FUSED, forceinline=True)


def inner_sum[Function: Callable[..., Any]](function: Function) -> Function:
    """As `inner`, but sums may be reordered."""
    return _jit(function, _REORDERED, forceinline=True)


# numba compiles a function anew, with all that it calls, for each bare constant that another passes to it.
# Passing `variable(0)` for 0 gives the constant the type of any other integer.
variable: Callable[[int], Any] = np.int64


def _jit[Function: Callable[..., Any]](
    function: Function, fastmath: set[str], forceinline: bool = False
) -> Function:
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": fastmath,
        "forceinline": forceinline,
    }
    config: Any = numba.config  # its settings are made at run time, out of a type checker's sight
    if config.DISABLE_JIT:
        return function
    if folder := _cache_folder(function.__module__, config.CACHE_DIR):
        # numba reads the setting as it decorates, so the user's own functions never see ours.
        usual, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        try:
            with suppress(RuntimeError):  # numba found no place for a cache
                loop = numba.njit(cache=True, **options)(function)
                # Other settings can make numba prefer a place of its own, where the code could go stale.
                if Path(loop.stats.cache_path).is_relative_to(folder):
                    return cast(Function, loop)
        finally:
            config.CACHE_DIR = usual
    return cast(Function, numba.njit(**options)(function))


@cache
def _cache_folder(module_name: str, chosen: str) -> Path | None:
    """The folder for this version of a module's loops, under `chosen` if that is set. None if none can be."""
    try:
        fingerprint = _fingerprint(module_name)
    except OSError, TypeError:  # Without the sources, nothing could tell that they have changed.
        return None
    beside = Path(inspect.getfile(sys.modules[module_name])).parent / "__pycache__"
    personal = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "mlpes")
    for root in [Path(chosen, "mlpes")] * bool(chosen) + [beside, personal]:
        folder = root.absolute() / f"{module_name}-{fingerprint}"
        with suppress(OSError):
            is_new = not folder.is_dir()
            folder.mkdir(parents=True, exist_ok=True)
            folder.touch()  # marks it as in use, and fails where it is read-only
            if is_new:
                _remove_unused(root, module_name)
            return folder
    return None


def _remove_unused(root: Path, module_name: str) -> None:
    with suppress(OSError):  # Another process is removing them.
        versions = sorted(root.glob(f"{module_name}-*"), key=os.path.getmtime)
        for folder in versions[:-_KEPT_VERSIONS]:
            shutil.rmtree(folder, ignore_errors=True)


@cache
def _fingerprint(module_name: str) -> str:
    """A hash of a module's source and constants, and in turn of what it imports from its own package."""
    module = sys.modules[module_name]
    source = Path(inspect.getfile(module)).read_bytes()
    # Constants may also come from other packages.
    constants = [
        (name, value)
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, int | float)
    ]
    imported = [_fingerprint(name) for name in _own_imports(module, source)]
    return hashlib.sha256(source + repr([constants, imported]).encode()).hexdigest()[:16]


def _own_imports(module: ModuleType, source: bytes) -> Iterator[str]:
    """The modules of its own package that a module imports at its top level, where loops can see them."""
    package = module.__name__.partition(".")[0]
    for statement in ast.parse(source).body:
        names = []
        if isinstance(statement, ast.Import):
            names = [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            origin = resolve_name("." * statement.level + (statement.module or ""), module.__package__)
            names = [origin, *(f"{origin}.{alias.name}" for alias in statement.names)]
        yield from (name for name in names if name.startswith(f"{package}.") and name in sys.modules)


@cache
def _announce() -> None:
    logging.getLogger("mlpes").info("Compiling the loops that this task uses; later runs start at once.")


class _CompilationNotice(event.Listener):
    """Explains the wait of a first run, through numba's documented event interface."""

    def on_start(self, event: event.Event) -> None:
        if str(event.data["dispatcher"].py_func.__module__).startswith("mlpes."):
            _announce()

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
