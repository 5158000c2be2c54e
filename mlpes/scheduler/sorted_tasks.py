"""Tasks in order of size, from which the largest that fits is taken in logarithmic time."""

from bisect import bisect_right

import numpy as np


class SortedTasks:
    """Items are known by their index in `sizes`. Of equal sizes, the earliest is taken first."""

    def __init__(self, sizes: np.ndarray):
        order = np.argsort(-sizes, kind="stable")[::-1]
        # Place 0 is a stop below all items. `_below` leads from a taken place towards the next one in use.
        self._items: list[int] = [-1, *order.tolist()]
        self._sizes: list[float] = [-np.inf, *sizes[order].tolist()]
        self._places: list[int] = (np.argsort(order) + 1).tolist()
        self._below = list(range(len(self._items)))
        self._lowest = 1
        self._count = len(sizes)

    def __len__(self) -> int:
        return self._count

    def largest(self, limit: float = np.inf) -> int | None:
        """The largest item of at most this size."""
        below, place = self._below, bisect_right(self._sizes, limit) - 1
        while below[place] != place:
            below[place] = place = below[below[place]]
        return self._items[place] if place else None

    def smallest(self) -> int:
        """The smallest item that is left, of which there must be one."""
        while self._below[self._lowest] != self._lowest:
            self._lowest += 1
        return self._items[self._lowest]

    def remove(self, item: int) -> None:
        self._below[self._places[item]] -= 1
        self._count -= 1
