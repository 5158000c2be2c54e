"""What a run's keywords say about its geometry files."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mlpes.cli.run import Run
from mlpes.runtime.errors import InputError

_OPTIONS = {"length_unit": "XYZunit", "atoms": "atoms", "zmatrix": "Zmatrix", "columns": "Xcolumns"}


def file_layout(run: Run) -> dict[str, Any]:
    """The options of `read` and `read_geometries` that describe a geometry file."""
    return {option: run.get(keyword) for option, keyword in _OPTIONS.items()}


@contextmanager
def advising(**keywords: str) -> Iterator[None]:
    """Errors raised inside name other keywords, for a file that is not described by the usual ones."""
    try:
        yield
    except InputError as error:
        raise error.with_keywords(**keywords) from None
