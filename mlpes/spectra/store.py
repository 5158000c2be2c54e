"""Lines in a temporary file, so that memory does not grow with their number."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

RECORD = np.dtype([("wavenumbers", "f8"), ("einstein_a", "f8"), ("upper", "i4"), ("lower", "i4")])
_BATCH = 500_000  # lines that are held at once
_BINS = 1 << 16  # of equal width, from which ranges of about one batch are made


class LineStore:
    """The lines in `batches`, arrays of `RECORD` with wavenumbers up to `highest`, sorted by wavenumber."""

    def __init__(self, batches: Iterable[np.ndarray], highest: float):
        self.highest = highest
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (It lives as long as the store.)
        weakref.finalize(self, self._file.close)

        def bins(lines: np.ndarray) -> np.ndarray:
            return (lines["wavenumbers"] * (_BINS / highest)).astype(int).clip(max=_BINS - 1)

        with tempfile.TemporaryFile() as unsorted:
            counts = np.zeros(_BINS, int)
            for lines in batches:
                unsorted.write(lines.tobytes())
                counts += np.bincount(bins(lines), minlength=_BINS)
            self._count = int(counts.sum())
            # Each line goes to the part of the file that its range will fill, and then each part is sorted.
            ranges = (np.cumsum(counts) - counts) // _BATCH
            self._ends = np.cumsum(np.bincount(ranges, counts)).astype(int)
            filled = np.append(0, self._ends[:-1])
            for start in range(0, self._count, _BATCH):
                lines = _read(unsorted, start, start + _BATCH)
                own = ranges[bins(lines)]
                for part in np.unique(own):
                    filled[part] += self._write(filled[part], lines[own == part])
        for start, lines in zip(np.append(0, self._ends), self):
            self._write(start, lines[np.argsort(lines["wavenumbers"], kind="stable")])
        self._file.flush()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[np.ndarray]:
        """The lines in ascending batches."""
        return (_read(self._file, start, stop) for start, stop in zip(np.append(0, self._ends), self._ends))

    @property
    def batch_count(self) -> int:
        return len(self._ends)

    def column(self, name: str) -> np.ndarray:
        """One field of all lines, which is read from the file as it is used."""
        if not self._count:
            return np.zeros(0, RECORD)[name]
        return np.asarray(np.memmap(self._file, RECORD, "r", shape=self._count))[name]

    def _write(self, start: int, lines: np.ndarray) -> int:
        self._file.seek(int(start) * RECORD.itemsize)
        self._file.write(lines.tobytes())
        return len(lines)


def _read(stream: IO[bytes], start: int, stop: int) -> np.ndarray:
    stream.seek(int(start) * RECORD.itemsize)
    return np.frombuffer(stream.read(int(stop - start) * RECORD.itemsize), RECORD)
