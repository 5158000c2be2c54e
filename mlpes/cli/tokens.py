"""Splitting an input file or a command line into `flag` and `key=value` tokens."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mlpes.runtime.errors import InputError

_SPACE = r"[^\S\n]*"
_ATOM = r"[A-Za-z]{1,2}(?:-?\d+)?(?![^\s,#])"
# A space after a comma stays within the value where a number, an element or an isotope follows.
_PIECE = rf"""(?:\([^()\n]*\)|\[[^\]\n]*\]|,[^\S\n]+(?=[-+.\d]|{_ATOM})|[^\s#])"""
_TOKEN = re.compile(
    rf"""\#[^\n]*
    | (?P<key>[^\s=\#]+|(?==))
      (?:{_SPACE}=(?:{_SPACE}(?:"(?P<double>[^"]*)"|'(?P<single>[^']*)')
                     |(?P<spaced>{_SPACE}(?=[^\s=]+=))(?<!=)
                     |{_SPACE}(?P<bare>{_PIECE}*)))?""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Token:
    """`value` is None for a flag. `path` and `line` are None on the command line."""

    key: str
    value: str | None = None
    path: str | None = None
    line: int | None = None

    def error(self, message: str) -> InputError:
        return InputError(message, self.path, self.line)


def file_tokens(path: str) -> list[Token]:
    """The tokens of an input file. `#` starts a comment; a quoted value may hold spaces and line ends."""
    try:
        with open(path, encoding="utf-8-sig") as stream:
            text = stream.read()
    except UnicodeDecodeError:
        raise InputError("not a keyword file in UTF-8 text; save it as UTF-8", path) from None
    if "\0" in text:
        raise InputError("not a keyword file in UTF-8 text; save it as UTF-8", path)
    tokens, line, counted = [], 1, 0
    for match in _TOKEN.finditer(text):
        if match["key"] is None:
            continue
        line, counted = line + text.count("\n", counted, match.start()), match.start()
        quoted = match["double"] if match["double"] is not None else match["single"]
        value = "" if match["spaced"] is not None else match["bare"] if quoted is None else quoted
        token = Token(match["key"], value, path, line)
        if not token.key:
            raise token.error("expected a keyword before '='")
        if match["bare"] and match["bare"][0] in "\"'":
            raise token.error(f"the quote after {token.key}= is never closed")
        tokens.append(token)
    return tokens


def argument_tokens(arguments: Sequence[str]) -> list[Token]:
    """The tokens of a command line, which the shell has already split and unquoted."""
    joined: list[str] = []
    for argument in arguments:
        if joined and (argument.startswith("=") or (joined[-1].endswith("=") and "=" not in argument)):
            joined[-1] += argument
        else:
            joined.append(argument)
    parts = (argument.partition("=") for argument in joined)
    return [Token(key.strip(), value if equals else None) for key, equals, value in parts]
