"""Showing what the library announces: progress bars, warnings and the notice that it is compiling."""

import logging
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mlpes.cli.run import Run
from mlpes.runtime.progress import Advance, set_display

_PATIENCE = 1.0  # Seconds of work before a bar appears; quick runs never import rich.


class _Bars:
    """Progress bars on standard error, one for each piece of work that has lasted a while."""

    def __init__(self) -> None:
        self._live: Any = None
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self, label: str, total: int | None) -> Iterator[Advance]:
        done, bar = 0, None

        def appear() -> None:
            nonlocal bar
            bar = self._add(label, total, done)

        def advance() -> None:
            nonlocal done
            done += 1
            if bar is not None:
                self._live.update(bar, completed=done)

        timer = threading.Timer(_PATIENCE, appear)
        timer.start()
        try:
            yield advance
        finally:
            timer.cancel()
            timer.join()
            if bar is not None:
                self._remove(bar)

    def _add(self, label: str, total: int | None, done: int) -> int:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress, TimeElapsedColumn

        with self._lock:
            if self._live is None:
                columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
                console, shared = Console(stderr=True), sys.stdout.isatty()
                self._live = Progress(
                    *columns, console=console, transient=True, redirect_stdout=shared, refresh_per_second=4
                )
                self._live.start()
            return self._live.add_task(escape(label), total=total, completed=done)

    def _remove(self, bar: int) -> None:
        with self._lock:
            self._live.remove_task(bar)
            if not self._live.tasks:
                self._live.stop()
                self._live = None


class _Notices(logging.Handler):
    """Looks up standard error each time, since a progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)


@contextmanager
def announcing(run: Run) -> Iterator[None]:
    """Turn warnings into notes of the report, and send progress and the library's log to standard error."""
    logger, handler = logging.getLogger("mlpes"), _Notices()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    set_display(_Bars() if sys.stderr.isatty() else None)

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in run.results.get("notes", ()):
            run.note(str(message))

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
    finally:
        set_display(None)
        logger.removeHandler(handler)
        logger.setLevel(level)
