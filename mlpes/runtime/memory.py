"""Refusing work that cannot fit in memory before it starts."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from mlpes.runtime.errors import InputError

MEGABYTE = 1 << 20  # Bytes, as Slurm counts them.
_USABLE_SHARE = 0.85  # The rest is for the interpreter, its libraries and small arrays.


@cache
def usable_bytes() -> int:
    """Most of the machine's memory, or of the container's or the Slurm job's where that is less."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return int(_USABLE_SHARE * min([total, *cgroup_limits(), *_slurm_limits()]))


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """The limits in bytes of this process's control group and of those above it, in version 1 or 2.

    Slurm puts a job's limit on the job's group, some levels above the task's and below the root.
    """
    listing = root / "proc/self/cgroup"
    for line in os.fsdecode(listing.read_bytes()).splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        own = PurePosixPath(group.lstrip("/"))
        for level in (own, *own.parents):
            with suppress(OSError, ValueError):  # A group may be hidden, or have "max" for no limit.
                yield int((root / "sys/fs/cgroup" / controllers / level / name).read_bytes())


def _slurm_limits() -> Iterator[int]:
    """What the surrounding job was granted. Some clusters enforce that by polling, without a cgroup."""
    per_node, per_cpu, cpus = (
        int(text) if (text := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if (megabytes := per_node or per_cpu * cpus) > 1:  # Slurm gives 1 to a node whose memory it was not told.
        yield megabytes * MEGABYTE


def require_memory(needed: float, work: str, remedy: str) -> None:
    """Raise unless `needed` bytes are available for `work`."""
    if needed > usable_bytes():
        raise InputError(
            f"{work} needs {needed / 1e9:.1f} GB of memory, but {usable_bytes() / 1e9:.1f} GB are usable; "
            f"{remedy}"
        )
