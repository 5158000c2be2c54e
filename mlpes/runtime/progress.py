"""Progress of long work. The library only announces it; the program decides whether to draw it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: Display | None = None


def set_display(display: Display | None) -> None:
    """Send progress to `display(label, total)`, a context manager that yields a function to call per step."""
    global _display
    _display = display


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Advance]:
    """Announce work of `total` steps (None if unknown). Work without a label is not shown."""
    if _display is None or not label:
        yield lambda: None
    else:
        with _display(label, total) as advance:
            yield advance
