"""What a run's keywords say about its geometry files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mlpes.cli.run import Run
from mlpes.runtime.errors import InputError

_OPTIONS = {"length_unit": "XYZunit", "atoms": "atoms", "zmatrix": "Zmatrix", "columns": "Xcolumns"}
DIPOLE_OPTIONS = {"dipole_key": "dipoleKey", "dipole_file": "dipoleFile", "dipole_unit": "dipoleUnit"}


def file_layout(run: Run) -> dict[str, Any]:
    """The options of `read` and `read_geometries` that describe a geometry file."""
    return {option: run.get(keyword) for option, keyword in _OPTIONS.items()}


def dipole_options(run: Run) -> dict[str, Any]:
    """The options of `read` that say where the dipoles are."""
    return {option: run.get(keyword) for option, keyword in DIPOLE_OPTIONS.items()}


@contextmanager
def advising(**keywords: str) -> Iterator[None]:
    """Errors raised inside name other keywords, for a file that is not described by the usual ones."""
    try:
        yield
    except InputError as error:
        raise error.with_keywords(**keywords) from None
