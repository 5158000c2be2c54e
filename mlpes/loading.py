"""Opening a saved model or result of any kind."""

from importlib import import_module
from typing import Any

from mlpes.runtime.archive import read_archive
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_KINDS = {
    "surface": ("surface.model", "Surface"),
    "vectors": ("surface.vectors", "VectorModel"),
    "cost": ("cost.model", "CostModel"),
    "levels": ("vibration.levels", "Levels"),
}


def load(path: FilePath) -> Any:
    """Open a file that mlpes has saved, or a model of MLatom's.

    Parameters
    ----------
    path : str or path-like
        An `.npz` file of any released version of mlpes, or MLatom's `.unf`. Nothing in it is executed.

    Returns
    -------
    Surface, VectorModel, CostModel or Levels
        Whichever the file holds.

    Raises
    ------
    InputError
        If the file is none of these, is damaged, or was written by a newer mlpes.
    """
    with open(path, "rb") as stream:
        if stream.read(5) == b"MLmod":
            from mlpes.surface.unf import read_unf

            return read_unf(path)
    kind, content = read_archive(path)
    if kind not in _KINDS:
        raise InputError(f"this mlpes knows no model of kind {kind!r}", path)
    module, name = _KINDS[kind]
    try:
        return getattr(import_module(f"mlpes.{module}"), name).from_content(content)
    except (KeyError, TypeError) as error:
        raise InputError(f"the {kind} model in this file is incomplete", path) from error
