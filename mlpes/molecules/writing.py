"""Writing values, vectors, indices and geometries in MLatom's formats. Every file is replaced atomically."""

import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from mlpes.files import FilePath, atomic_write
from mlpes.molecules.elements import SYMBOLS
from mlpes.molecules.text import is_compressed

_NUMBERS_AT_ONCE = 50_000


@contextmanager
def text_file(path: FilePath) -> Iterator[Callable[[Iterable[str]], None]]:
    """Yield a function that appends pieces of text, gzipped if the name ends in .gz."""
    pack = partial(gzip.compress, compresslevel=3, mtime=0) if is_compressed(path) else bytes
    with atomic_write(path, "wb") as stream:
        yield lambda pieces: stream.writelines(pack(piece.encode()) for piece in pieces)


def write_text(path: FilePath, pieces: Iterable[str]) -> None:
    with text_file(path) as append:
        append(pieces)


def _filled(template: str, rows: np.ndarray) -> Iterator[str]:
    """`template` filled in with each row in turn. One long format is far faster than one a row."""
    step = max(1, _NUMBERS_AT_ONCE * len(rows) // max(rows.size, 1))
    for start in range(0, len(rows), step):
        chunk = rows[start : start + step]
        yield template * len(chunk) % tuple(chunk.ravel().tolist())


def value_text(values: np.ndarray) -> Iterator[str]:
    values = np.asarray(values, float)
    return _filled(" %24.13f" * (values.shape[1] if values.ndim > 1 else 1) + "\n", values)


def write_values(path: FilePath, values: np.ndarray) -> None:
    """One value a line (YestFile), or for a 2D array one row a line (YgradEstFile)."""
    write_text(path, value_text(values))


def write_vectors(path: FilePath, vectors: np.ndarray) -> None:
    """One input vector a line (XfileOut)."""
    write_text(path, _filled(" ".join(["%20.12f"] * vectors.shape[1]) + "\n", vectors))


def index_text(indices: Sequence[int] | np.ndarray) -> Iterator[str]:
    return _filled("%d\n", np.asarray(indices, np.int64) + 1)


def write_indices(path: FilePath, indices: Sequence[int] | np.ndarray) -> None:
    """0-based indices as a list counted from 1."""
    write_text(path, index_text(indices))


def gradient_text(gradients: np.ndarray) -> Iterator[str]:
    atoms = gradients.shape[1]
    return _filled(f"{atoms}\n\n" + (" %24.13f" * 3 + "\n") * atoms, gradients)


def write_gradients(path: FilePath, gradients: np.ndarray) -> None:
    """(n, atoms, 3) vectors as frames without elements (YgradXYZestFile)."""
    write_text(path, gradient_text(gradients))


def xyz_text(
    numbers: np.ndarray, xyz: np.ndarray, comments: Sequence[str] | None = None, decimals: int = 10
) -> Iterator[str]:
    """Pieces of XYZ text. `numbers` is (atoms,), or (n, atoms) if frames differ in their order of atoms.

    `xyz` is (n, atoms, 3), or has further columns for extended XYZ.
    """
    xyz = np.asarray(xyz, float).reshape(-1, *np.shape(xyz)[-2:])
    count, atoms, columns = xyz.shape
    numbers = np.broadcast_to(numbers, (count, atoms))
    template = f"{atoms}\n%s\n" + ("%-2s" + f" %{decimals + 5}.{decimals}f" * columns + "\n") * atoms
    symbols, step = np.array(SYMBOLS, object), max(1, _NUMBERS_AT_ONCE // (atoms * columns))
    for start in range(0, count, step):
        part = slice(start, start + step)
        cells = np.concatenate([symbols[numbers[part, :, None]], xyz[part]], axis=2).reshape(
            len(xyz[part]), -1
        )
        notes = (
            [""] * len(cells)
            if comments is None
            else [" ".join(text.splitlines()) for text in comments[part]]
        )
        yield from _filled(template, np.column_stack([np.array(notes, object), cells]))


def write_xyz(
    path: FilePath,
    numbers: np.ndarray,
    xyz: np.ndarray,
    comments: Sequence[str] | None = None,
    decimals: int = 10,
) -> None:
    """Write geometries; the arguments are those of `xyz_text`."""
    write_text(path, xyz_text(numbers, xyz, comments, decimals))
