"""The user's own Python modules behind a calculator or a script, which may be edited between runs."""

import ast
import functools
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path

_LIBRARIES = ("ase", "mlpes")  # Even where they run from a clone, their upgrade changes no method.
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()


@functools.cache
def is_own(path: str) -> bool:
    """Whether a module's file belongs neither to Python nor to an installed package."""
    real = Path(path).resolve()
    installed = any(part in ("site-packages", "dist-packages") for part in real.parts)
    return not installed and not real.is_relative_to(_STANDARD_LIBRARY) and real.is_file()


def module_files(name: str, folders: Sequence[Path]) -> list[Path]:
    """The user's own files that importing `name` runs, with `folders` ahead of the search path."""
    top, *rest = name.split(".")
    if top in _LIBRARIES or not top.isidentifier():
        return []
    if not any(_module_file(folder / top) for folder in folders):
        try:
            spec = find_spec(top)  # Nothing is run for a name without dots.
        except ImportError, ValueError:
            spec = None
        places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
        folders = [*(Path(place).parent for place in places if os.path.isabs(place)), *folders]
    return _files_along(folders, [top, *rest])


def imported_files(sources: Sequence[Path], folders: Sequence[Path]) -> list[Path]:
    """The user's own modules that `sources` import, directly or not. They are found without running any."""
    found = list(sources)
    for source in found:  # The list grows as it is read.
        for level, name in _import_statements(source):
            if level:
                files = _files_along(source.parents[level - 1 : level], name.split("."))
            else:
                files = module_files(name, folders)
            found += [file for file in files if file not in found]
    return found[len(sources) :]


def loaded_files() -> list[str]:
    """The user's own modules that this process has imported so far, by whatever means."""
    modules = (module for name, module in list(sys.modules.items()) if name.split(".")[0] not in _LIBRARIES)
    paths = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    return [os.path.abspath(path) for path in paths if isinstance(path, str) and is_own(path)]


def _module_file(stem: Path) -> Path | None:
    files = (stem / "__init__.py", *(Path(f"{stem}{suffix}") for suffix in (*EXTENSION_SUFFIXES, ".py")))
    return next(filter(os.path.isfile, files), None)


def _files_along(folders: Sequence[Path], parts: Sequence[str]) -> list[Path]:
    """The file of each package on the way to a module, and the module's own."""
    for folder in folders:
        files = [_module_file(folder.joinpath(*parts[: end + 1])) for end in range(len(parts))]
        if any(files):
            return [file for file in files if file and is_own(str(file))]
    return []


def _import_statements(source: Path) -> Iterator[tuple[int, str]]:
    """The leading dots and the name of all that a file may import, inside its functions too."""
    try:
        tree = ast.parse(source.read_bytes() if source.suffix.lower() == ".py" else b"")
    except SyntaxError, ValueError:  # Whoever runs it reports that.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield node.level, f"{node.module}.{alias.name}" if node.module else alias.name
