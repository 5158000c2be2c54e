"""One run of a task: its keyword values, the files it may touch, and its report."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

from mlpes.cli import side_files
from mlpes.cli.declare import FLAG, ProgramTask
from mlpes.cli.table import keywords_of
from mlpes.cli.tokens import Token
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath, atomic_write


def _identity(path: FilePath) -> object:
    """What two names of one file have in common, links included."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


class Run:
    """`run[name]` is a keyword's value or default, and `name in run` says whether it was given."""

    def __init__(
        self,
        task: ProgramTask,
        tokens: dict[str, Token],
        values: dict[str, Any],
        input_files: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self.task = task
        self.results: dict[str, Any] = {}
        self._keywords = keywords_of(task)
        self._tokens = tokens
        self._values = values
        self._input_files = input_files
        self._opening_notes = notes
        self._consulted = {"seed", "overwrite"}
        self._inputs: set[object] = set()
        self._outputs: set[object] = set()
        self._side_files: dict[FilePath, object] = {}

    def __getitem__(self, name: str) -> Any:
        keyword = self._keywords[name.lower()]
        self._consulted.add(keyword.name)
        return self._values.get(
            keyword.name, bool(keyword.default) if keyword.kind is FLAG else keyword.default
        )

    def __contains__(self, name: str) -> bool:
        self._consulted.add(name)
        return name in self._tokens

    def get(self, name: str) -> Any:
        """The value that was given, else None. The task need not have the keyword."""
        self._consulted.add(name)
        return self._values.get(name)

    def given(self, *names: str) -> list[str]:
        """Those of `names` that were given. Asking does not count as using them."""
        return [name for name in names if name in self._tokens]

    def unused(self) -> list[str]:
        """Keywords that were given, but that the task never looked at."""
        return [name for name in self._tokens if name not in self._consulted]

    def error(self, name: str, message: str) -> InputError:
        """An error that points at the line of a keyword."""
        if name in self._tokens:
            return self._tokens[name].error(message)
        return InputError(message, self._input_files[0] if self._input_files else None)

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Point input errors raised inside at the line of a keyword, unless they name their own."""
        try:
            yield
        except InputError as error:
            if error.setting in self._tokens:
                raise self.error(error.setting, str(error)) from error
            raise self.error(name, f"{name}: {error}") from error

    def protect(self, path: FilePath) -> None:
        """Mark a file as an input, which the run must not write."""
        if _identity(path) in self._outputs:
            raise InputError("is an input of this run, so it cannot be an output too", path)
        self._inputs.add(_identity(path))

    def touches(self, path: FilePath) -> bool:
        """Whether a file is one of the run's inputs or claimed outputs."""
        return _identity(path) in self._inputs | self._outputs

    def claim(self, path: FilePath, side_file: bool = False, resumed: bool = False) -> None:
        """Check before any work that the run may write a file.

        A side file, whose name no keyword gives, may replace one that an earlier run wrote. The caller
        may know that by itself, in the folder of a `resumed` task.
        """
        folder = os.path.dirname(os.path.realpath(path))
        if _identity(path) in self._inputs:
            raise InputError("is an input of this run, so it cannot be an output too", path)
        if _identity(path) in self._outputs:
            raise InputError("is the name of two outputs of this run", path)
        if os.path.exists(path) and not os.path.isfile(path):
            raise InputError("is a folder or a device; an output must be a file", path)
        if os.path.exists(path) and not (resumed or self["overwrite"]):
            if not side_file:
                raise InputError("exists; give another name, or add the keyword overwrite", path)
            if not side_files.is_own(path, self._earlier_side_files):
                raise InputError(
                    "exists, and this run would replace it; move it, or add the keyword overwrite", path
                )
        if not os.path.isdir(folder) and not side_file:
            raise InputError("its folder does not exist", path)
        if os.path.isdir(folder) and not os.access(folder, os.W_OK):
            raise InputError("its folder is not writable", path)
        self._outputs.add(_identity(path))
        if side_file:
            self._side_files[path] = _identity(path)

    @cached_property
    def _earlier_side_files(self) -> dict[str, str]:
        return side_files.recorded()

    def _record_side_files(self) -> None:
        """A file that was written has a new identity, since it was renamed into place."""
        side_files.record(
            path
            for path, before in self._side_files.items()
            if os.path.isfile(path) and _identity(path) != before
        )

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Check all named files, and keep inline data in temporary files for as long as the task runs."""
        with ExitStack() as stack:
            stack.callback(self._record_side_files)
            for path in self._input_files:
                self.protect(path)
            keywords = dict.fromkeys(self._keywords.values())
            for keyword in keywords:
                if keyword.kind.role == "input" and keyword.name in self._tokens:
                    self._open_input(keyword.name, stack)
            for keyword in keywords:
                path = self._values.get(keyword.name, keyword.default)
                if keyword.kind.role == "output" and path is not None:
                    with self.blaming(keyword.name):
                        self.claim(path)
            for text in self._opening_notes:
                self.note(text)
            yield

    def _open_input(self, name: str, stack: ExitStack) -> None:
        value = self._values[name]
        if isinstance(value, str) and "\n" in value:
            from tempfile import TemporaryDirectory

            suffix = ".xyz" if "xyz" in name.lower() else ".dat"
            self._values[name] = os.path.join(
                stack.enter_context(TemporaryDirectory()), f"inline_{name}{suffix}"
            )
            with atomic_write(self._values[name]) as stream:
                stream.write(value.strip() + "\n")
            return
        for path in (value,) if isinstance(value, str) else value:
            if not os.path.exists(path):
                raise self.error(name, f"{name}={path}: no such file")
            self.protect(path)

    def say(self, text: str = "") -> None:
        """Add a line to the report."""
        print(text, flush=True)

    def note(self, text: str) -> None:
        """Tell the user something that they may not expect."""
        self.results.setdefault("notes", []).append(text)
        self.say(f"Note: {text}")

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Add a table to the report. Floats get four digits; the first column is aligned left."""
        lines = [list(headers), *([_cell(value) for value in row] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines)]
        for first, *rest in lines:
            cells = [first.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(rest, widths[1:]))]
            self.say("  " + "  ".join(cells).rstrip())

    @contextmanager
    def figure(self, rows: int = 1, columns: int = 1) -> Iterator[list[Any]]:
        """Yield a flat list of matplotlib axes, then save them to plotOut."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(1 + 5 * columns, 4.2 * rows), layout="constrained")
        yield list(figure.subplots(rows, columns, squeeze=False).flat)
        with atomic_write(self["plotOut"], "wb") as stream:
            figure.savefig(stream, format=self["plotOut"][-3:].lower(), dpi=150)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:#.4g}"
