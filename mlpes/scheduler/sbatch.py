"""Options for sbatch: as users give them, and as a job script and the command line need them."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from mlpes.runtime.errors import InputError

_OUR_OPTIONS = re.compile(
    r"-[aJoDtcNnW]|--(array|job-name|output|chdir|time|cpus-per-task|nodes|ntasks|wait|wrap)(=|$)"
)


def split_options(line: str) -> list[str]:
    """The options in a line such as "--mem=8G -q short", each with its value."""
    try:
        words = "\0".join(shlex.split(line))
    except ValueError as error:
        raise InputError(f"{error} in {line!r}") from None
    return [option.replace("\0", " ") for option in re.split("\0(?=-)", words) if option]


def check_option(option: str) -> None:
    """Refuse what is no option, and those that mlpes must set itself."""
    if not option.startswith("-"):
        raise InputError(f"expected an sbatch option such as --mem=8G, not {option!r}")
    if _OUR_OPTIONS.match(option.split()[0]):
        raise InputError(f"mlpes sets {option!r} itself; use its own settings for cores and time")


def _parts(option: str) -> list[str]:
    """The name, the separator and the value of NAME, NAME=VALUE or NAME VALUE."""
    return [*re.split(r"(=|\s+)", option.strip(), maxsplit=1), "", ""][:3]


def option_value(options: Sequence[str], *names: str) -> str | None:
    """The value of the last option with one of these names, such as "--partition" and "-p"."""
    found = None
    for name, _, value in map(_parts, options):
        if name in names:
            found = value
        elif name[:2] in names:  # A short option may touch its value.
            found = name[2:]
    return found


def directive(option: str) -> str:
    """An option as a line of a job script. All of its value stays one word."""
    name, separator, value = _parts(option)
    return f"#SBATCH {_quoted(name)}" + (separator + _quoted(value) if separator else "")


def arguments(options: Sequence[str]) -> list[str]:
    """Options as the words of a command line."""
    words = []
    for name, separator, value in map(_parts, options):
        words += [name, value] if separator.isspace() else [name + separator + value]
    return words


def log_pattern(folder: Path) -> str:
    """Slurm expands % anywhere in this path, and has no way to spell a backslash or a line end."""
    return os.devnull if re.search(r"[\\\n\r]", str(folder)) else f"{str(folder).replace('%', '%%')}/%a.log"


def _quoted(text: str) -> str:
    """One word of an #SBATCH line, which is read by sbatch and not by a shell."""
    return text if re.fullmatch(r"[\w@%+=:,./-]+", text) else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
