"""Times as people and Slurm write them. Importing this loads no numerical library."""

import math
import re

from mlpes.runtime.errors import InputError

_CLOCK = re.compile(r"(?:(\d+)-)?(\d+)(?::([0-5]\d))?(?::([0-5]\d))?([.,]\d+)?", re.ASCII)
_WITH_UNIT = re.compile(r"(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*([a-z]*)\s*", re.ASCII)
TIME_UNITS = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}


def parse_duration(text: str) -> float:
    """The seconds in 90, 1.5h, 2m30s, or Slurm's MM:SS, HH:MM:SS, D-HH, D-HH:MM and D-HH:MM:SS.

    A bare number is seconds here, although Slurm's --time takes it for minutes.
    """
    bare = text.strip() if text.rstrip().endswith("M") else text.strip().lower()  # 500M is memory
    clock = _CLOCK.fullmatch(bare)
    if clock and (clock[1] or clock[3]):
        fields = [int(field) for field in clock.group(2, 3, 4) if field]
        fields = [*fields, 0, 0][:3] if clock[1] else [0, *fields][-3:]
        if not clock[5] or clock[4] or not clock[1]:
            fraction = float((clock[5] or "0").replace(",", "."))
            return 86400 * int(clock[1] or 0) + 3600 * fields[0] + 60 * fields[1] + fields[2] + fraction
    parts = _WITH_UNIT.findall(bare)
    whole = parts and not _WITH_UNIT.sub("", bare) and (len(parts) == 1 or all(unit for _, unit in parts))
    if whole and all(unit in TIME_UNITS for _, unit in parts):
        seconds = sum(float(amount) * TIME_UNITS[unit] for amount, unit in parts)
        if math.isfinite(seconds):
            return seconds
    raise InputError(f"expected a time in seconds, with a unit (1.5h) or as D-HH:MM:SS, found {text[:60]!r}")


def format_duration(seconds: float) -> str:
    """Slurm's [D-]HH:MM:SS, rounded up to a whole second."""
    minutes, second = divmod(math.ceil(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return f"{f'{days}-' if days else ''}{hour:02}:{minute:02}:{second:02}"
