"""What finished tasks leave behind: one JSON file each, in a folder that many processes may share."""

import errno
import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath, atomic_write

FORMAT_VERSION = 1
_MARKER = "mlpes.json"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_WORTH_A_SYNC = 1.0  # Seconds. A cheaper result is sooner computed again than forced to the disk.

Record = dict[str, Any]


def digest(content: Any) -> str:
    """A name for JSON content that changes whenever the content does."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


def task_key(name: str, command: str) -> str:
    """The key of a task's record. A task whose command changes is another task."""
    return digest([name, command])


def read_json(path: Path) -> Any:
    """The content of a file that mlpes wrote, or None if it is missing or a power cut left it damaged."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        return None


def write_json(path: Path, content: Any, durable: bool = True) -> None:
    """Replace `path` atomically."""
    with atomic_write(path, durable=durable) as stream:
        stream.write(json.dumps(content))


def open_folder(path: FilePath, create: bool = True) -> Path:
    """The absolute path of a work folder, after a check of its format version."""
    folder = Path(path).resolve()
    if folder.exists() and not folder.is_dir():
        raise InputError("is a file, but a work folder was expected", path)
    marker = read_json(folder / _MARKER)
    if marker is None:
        if create:
            folder.mkdir(parents=True, exist_ok=True)
            write_json(folder / _MARKER, {"format": "mlpes work folder", "format_version": FORMAT_VERSION})
    elif not isinstance(marker, dict) or not isinstance(marker.get("format_version"), int):
        raise InputError("was not written by mlpes; choose another work folder", folder / _MARKER)
    elif marker["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"folder format {marker['format_version']} is newer than this mlpes reads ({FORMAT_VERSION}); "
            "upgrade mlpes",
            path,
        )
    return folder


@contextmanager
def locked(path: Path, byte: int = 0, wait: bool = True) -> Iterator[bool]:
    """Lock one byte of `path` against other processes, and yield whether that worked.

    The system frees the lock of a process that dies. Some cluster file systems have no locks: there two
    runs may repeat each other's work, but atomic writes still keep the folder whole.
    """
    with open(path, "ab") as stream:
        try:
            fcntl.lockf(stream, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB), 1, byte)
            granted = True
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EAGAIN, *_NO_LOCKS):
                raise
            granted = error.errno in _NO_LOCKS
        yield granted


class Records:
    """Results by key. Each has `seconds`, `cpu_seconds` and, if the task failed, the reason as `failure`."""

    def __init__(self, folder: FilePath):
        self.folder = Path(folder)
        self.outdated = self.folder / "outdated"

    def read(self, key: str) -> Record | None:
        """The record, or None where the task has not finished."""
        record = read_json(self.folder / f"{key}.json")
        return record if isinstance(record, dict) and "seconds" in record else None

    def keys(self) -> set[str]:
        """The keys that have a file."""
        names = os.listdir(self.folder) if self.folder.is_dir() else []
        return {name.removesuffix(".json") for name in names if name.endswith(".json")}

    def read_many(self, keys: Iterable[str] | None = None) -> dict[str, Record]:
        """The records that exist among `keys`, or all of them."""
        present = self.keys()
        wanted = sorted(present) if keys is None else [key for key in keys if key in present]
        return {key: record for key in wanted if (record := self.read(key)) is not None}

    def write(self, key: str, record: Record) -> None:
        """Store a record, whole or not at all."""
        write_json(self.folder / f"{key}.json", record, durable=record["seconds"] > _WORTH_A_SYNC)

    def forget_failures(self, keys: Iterable[str] | None = None) -> None:
        """Let the tasks that failed run again."""
        self.forget(key for key, record in self.read_many(keys).items() if "failure" in record)

    def forget(self, keys: Iterable[str]) -> None:
        """Let these tasks run again."""
        for key in keys:
            (self.folder / f"{key}.json").unlink(missing_ok=True)

    def set_aside(self, key: str) -> None:
        """Let a task run again, but keep its record among the `outdated` ones."""
        self.outdated.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):  # Another run was first.
            (self.folder / f"{key}.json").rename(self.outdated / f"{key}-{time.time_ns()}.json")

    @contextmanager
    def claim(self, key: str, wait: bool) -> Iterator[bool]:
        """Reserve a task for this process, and yield whether no other process holds it."""
        with locked(self.folder / "claims.lock", int(key[:7], 16), wait) as granted:
            yield granted


def results_in(home: FilePath, name: str) -> Records:
    """The records of one kind of work in a work folder."""
    return Records(Path(home, "results", name))
