"""Writing files so that a reader sees the old content or the new, never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

FilePath = str | os.PathLike[str]


@contextmanager
def atomic_write(path: FilePath, mode: str = "w", durable: bool = False) -> Iterator[IO[Any]]:
    """Open a temporary file that replaces `path` on success. `durable` also survives a power cut."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, mode, encoding=None if "b" in mode else "utf-8") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
