"""Telling the files that mlpes wrote under names of its own choice from a user's files of the same names."""

import hashlib
import os
from collections.abc import Iterable

from mlpes.runtime.files import FilePath, atomic_write

RECORD = ".mlpes-side-files"  # in the current folder: a line of checksum and name for each


def _checksum(path: FilePath) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def recorded() -> dict[str, str]:
    """The checksum of each side file that runs in this folder have written."""
    if not os.path.isfile(RECORD):
        return {}
    with open(RECORD, encoding="utf-8", errors="replace") as stream:
        return {
            name: checksum for checksum, _, name in (line.rstrip("\n").partition("  ") for line in stream)
        }


def is_own(path: FilePath, checksums: dict[str, str]) -> bool:
    """Whether a file is still as it was when `checksums` were `recorded`."""
    return checksums.get(os.path.relpath(path)) == _checksum(path)


def record(paths: Iterable[FilePath]) -> None:
    """Remember these files as they are now."""
    written = {os.path.relpath(path): _checksum(path) for path in paths}
    if written and os.access(".", os.W_OK):
        kept = {name: checksum for name, checksum in recorded().items() if os.path.exists(name)}
        with atomic_write(RECORD) as stream:
            stream.writelines(f"{checksum}  {name}\n" for name, checksum in (kept | written).items())
