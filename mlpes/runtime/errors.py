"""The errors that mlpes raises on purpose. The program prints them as one line, without a traceback."""

from os import PathLike


class MlpesError(Exception):
    """A failure whose message tells the user the cause."""


class InputError(MlpesError, ValueError):
    """Bad input. The message is prefixed with the file and line where they are known."""

    def __init__(self, message: str, path: str | PathLike[str] | None = None, line: int | None = None):
        if path is not None:
            message = f"{path}: {message}" if line is None else f"{path}, line {line}: {message}"
        super().__init__(message)


class FitError(MlpesError):
    """Valid input from which no trustworthy result can be computed."""
