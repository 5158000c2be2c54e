"""Arrays of numbers as text, in pieces of bounded size."""

from collections.abc import Iterator
from functools import cache

import numpy as np

NUMBERS_AT_ONCE = 50_000


def filled(template: str, rows: np.ndarray) -> Iterator[str]:
    """`template` filled in with each row in turn. One long format is far faster than one a row."""
    step = max(1, NUMBERS_AT_ONCE * len(rows) // max(rows.size, 1))
    for start in range(0, len(rows), step):
        chunk = rows[start : start + step]
        yield template * len(chunk) % tuple(chunk.ravel().tolist())


def table_text(heading: str, values: np.ndarray, width: int = 24, decimals: int = 13) -> Iterator[str]:
    """Frames (n, lines, columns), each under `heading`, with " %{width}.{decimals}f" for each number."""
    count, lines, columns = values.shape
    step = max(1, NUMBERS_AT_ONCE // (lines * columns))
    for part in (values[start : start + step] for start in range(0, count, step)):
        if not (np.abs(part) < 9999).all():
            yield from filled(heading + (f" %{width}.{decimals}f" * columns + "\n") * lines, part)
            continue
        cells = _fixed_point(part.ravel(), 1 + width, decimals).reshape(len(part), lines, -1)
        body = np.pad(cells, ((0, 0), (0, 0), (0, 1)), constant_values=ord("\n")).reshape(len(part), -1)
        headings = np.tile(np.frombuffer(heading.encode(), np.uint8), (len(part), 1))
        yield np.hstack([headings, body]).tobytes().decode()


@cache
def _digit_tables() -> tuple[np.ndarray, np.ndarray]:
    """0000 to 9999 in four bytes each; and in eight, 0. to 9999. and then -0. to -9999."""
    digits = (np.arange(10_000)[:, None] // [1000, 100, 10, 1] % 10 + ord("0")).astype(np.uint8)
    wholes = np.strings.add(np.strings.lstrip(digits.view("S4")[:, 0], b"0"), b".")
    wholes[0] = b"0."
    signed = np.concatenate([wholes, np.strings.add(b"-", wholes)])
    return digits.view(np.uint32)[:, 0], np.strings.rjust(signed, 8).astype("S8").view(np.uint64)


def _fixed_point(values: np.ndarray, width: int, decimals: int) -> np.ndarray:
    """Rows of characters, as `%` gives them but for near ties, in under half its time."""
    digits, wholes = _digit_tables()
    fraction, whole = np.modf(np.abs(values))
    rest = np.rint(fraction * 10.0**decimals).astype(np.int64)
    whole = whole.astype(np.int64) + (rest == 10**decimals) + 10_000 * np.signbit(values)
    groups = np.empty((len(values), 4), np.uint32)
    for place in (3, 2, 1, 0):
        higher = rest // 10_000
        groups[:, place], rest = digits[rest - 10_000 * higher], higher
    cells = np.full((len(values), width), ord(" "), np.uint8)
    cells[:, -decimals - 8 : -decimals] = wholes[whole].view(np.uint8).reshape(-1, 8)
    cells[:, -decimals:] = groups.view(np.uint8)[:, -decimals:]
    return cells
