"""What the runner and the simulator ask of a rule for starting tasks, and the plainest such rule."""

import math
from collections import deque
from typing import Protocol


class Order(Protocol):
    """The rule for which task starts next."""

    def take(self, elapsed: float) -> int | None:
        """The index of a task to start now, if any."""

    def finish(self, index: int, seconds: float | None, /) -> None:
        """Learn that a task has ended, after `seconds` if it ran to a result."""


class FileOrder:
    """Tasks as they are listed, until the time is up."""

    def __init__(self, count: int, time_limit: float = math.inf):
        self.waiting, self._time_limit = deque(range(count)), time_limit

    def take(self, elapsed: float) -> int | None:
        """The next task in the list."""
        return self.waiting.popleft() if self.waiting and elapsed < self._time_limit else None

    def finish(self, index: int, seconds: float | None) -> None:
        """The order does not depend on what happened."""
