"""Amounts of memory as people and Slurm write them. Importing this loads no numerical library."""

import math
import re

from mlpes.runtime.errors import InputError

_SIZE = re.compile(r"(\d+[.,]?\d*)\s*([KMGTP])(?:i?B)?", re.IGNORECASE | re.ASCII)


def megabytes_in(text: str) -> float | None:
    """The megabytes in 765K, 1.5G or 4 GB, in Slurm's steps of 1,024; None for text without such a unit."""
    size = _SIZE.fullmatch(text.strip())
    if size is None or re.search(r",\d{3}$", size[1]):  # That comma may separate thousands.
        return None
    return float(size[1].replace(",", ".")) * 1024.0 ** ("KMGTP".index(size[2].upper()) - 1)


def parse_memory(text: str) -> int:
    """The whole megabytes in 4000, 500M or 4G."""
    megabytes = megabytes_in(text) or megabytes_in(f"{text}M")
    if not megabytes or not math.isfinite(megabytes):
        raise InputError(f"expected megabytes, or memory with a unit (4G), found {text[:60]!r}")
    return math.ceil(megabytes)
