"""Opening a model file of any kind."""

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
    """The surface, vector model or cost model in a file written by mlpes, or MLatom's `.unf` model."""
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
