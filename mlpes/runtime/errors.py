"""The errors that mlpes raises on purpose. The program prints them as one line, without a traceback."""

import copy
import os
from string import Template
from typing import Any, Self


class MlpesError(Exception):
    """A failure whose message tells the user the cause. Its text begins with the file and line, if known.

    Parameters
    ----------
    message : str
        The cause, and what would mend it.
    path : path, optional
        The file that is at fault.
    line : int, optional
        The line of that file, counted from 1.

    Attributes
    ----------
    message : str
        The text without the file and line.
    path : str or None
    line : int or None
    """

    def __init__(self, message: str, path: str | os.PathLike[str] | None = None, line: int | None = None):
        super().__init__(message)
        self.message = message
        self.path = None if path is None else os.fspath(path)
        self.line = None if line is None else int(line)

    def __str__(self) -> str:
        if self.path is None:
            return self.message
        place = self.path if self.line is None else f"{self.path}, line {self.line}"
        return f"{place}: {self.message}"

    def __reduce__(self) -> tuple[Any, ...]:
        # By default the constructor would be called again, and those of subclasses take other arguments.
        return type(self).__new__, (type(self), *self.args), vars(self)


class InputError(MlpesError, ValueError):
    """Bad input: a file, keyword or argument that the user must change.

    Parameters
    ----------
    message, path, line
        As for `MlpesError`.
    setting : str, optional
        The name of the keyword or argument that is at fault. A reader of input files finds the line by it.
    remedy : str, optional
        Advice that ends the message. It marks the keywords that it names with $, as in "state it with
        $Yunit=", so that `with_keywords` can put others in their place.
    """

    def __init__(
        self,
        message: str,
        path: str | os.PathLike[str] | None = None,
        line: int | None = None,
        *,
        setting: str | None = None,
        remedy: str | None = None,
    ):
        self.setting, self._problem, self._remedy = setting, message, remedy
        super().__init__(self._worded({}), path, line)

    def with_keywords(self, **keywords: str) -> Self:
        """The same error for a file that other keywords describe, such as YestKey in the place of Ykey."""
        error = copy.copy(self)
        error.message = self._worded(keywords)
        error.args = (error.message,)
        return error

    def _worded(self, keywords: dict[str, str]) -> str:
        if self._remedy is None:
            return self._problem
        remedy = Template(self._remedy)
        names = {name: keywords.get(name, name) for name in remedy.get_identifiers()}
        return f"{self._problem}; {remedy.safe_substitute(names)}"


class FitError(MlpesError):
    """Valid input from which no trustworthy result can be computed. Its fields are those of `MlpesError`."""
