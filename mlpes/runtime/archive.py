"""The model file: NumPy arrays and a JSON header in one `.npz` archive, without pickle."""

import json
import zipfile
import zlib
from typing import Any

import numpy as np

from mlpes import __version__
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath, atomic_write

FORMAT_VERSION = 2  # the newest that is read; 2 added dipole surfaces


def write_archive(path: FilePath, kind: str, content: dict[str, Any], version: int = 1) -> None:
    """Save nested dicts and lists of JSON values and arrays, under exactly the name given.

    `version` is the oldest format that has all of the content, so that older releases read what they can.
    """
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"$array": name}

    header = {"format": "mlpes", "format_version": version, "written_by": __version__, "kind": kind}
    text = json.dumps({**header, "content": content}, default=set_aside)
    with atomic_write(path, "wb", durable=True) as stream:
        np.savez(stream, allow_pickle=False, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def read_archive(path: FilePath) -> tuple[str, dict[str, Any]]:
    """The kind of model and the content that `write_archive` saved. The zip's checksums catch damage."""
    with open(path, "rb") as stream:
        try:
            with np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
                header = json.loads(
                    arrays["header"].tobytes(),
                    object_hook=lambda entry: arrays[entry["$array"]] if "$array" in entry else entry,
                )
            if header["format_version"] <= FORMAT_VERSION:
                return header["kind"], header["content"]
        except (
            zipfile.BadZipFile, zlib.error, EOFError, OSError, KeyError, TypeError, ValueError, RuntimeError,
        ) as error:  # fmt: skip
            raise InputError("not an mlpes model, or cut off or damaged", path) from error
    raise InputError(
        f"model format {header['format_version']} is newer than this mlpes reads ({FORMAT_VERSION}); "
        "upgrade mlpes",
        path,
    )
