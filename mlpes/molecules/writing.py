"""Writing values, vectors, indices and geometries in MLatom's formats. Every file is replaced atomically."""

import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from mlpes.molecules.elements import SYMBOLS
from mlpes.molecules.formatting import NUMBERS_AT_ONCE, filled, table_text
from mlpes.molecules.text import is_compressed
from mlpes.molecules.units import conversion, dipole_in_debye
from mlpes.runtime.files import FilePath, atomic_write


@contextmanager
def text_file(path: FilePath) -> Iterator[Callable[[Iterable[str]], None]]:
    """Yield a function that appends pieces of text, gzipped if the name ends in .gz."""
    pack = partial(gzip.compress, compresslevel=3, mtime=0) if is_compressed(path) else bytes
    with atomic_write(path, "wb") as stream:
        yield lambda pieces: stream.writelines(pack(piece.encode()) for piece in pieces)


def write_text(path: FilePath, pieces: Iterable[str]) -> None:
    """Write a text file, which takes the place of an earlier one only when it is complete.

    Parameters
    ----------
    path : path
        A name that ends in .gz gives a gzipped file.
    pieces : iterable of str
        Written one after another, with nothing between them.
    """
    with text_file(path) as append:
        append(pieces)


def value_text(values: np.ndarray) -> Iterator[str]:
    values = np.asarray(values, float)
    return table_text("", values[:, None, None] if values.ndim == 1 else values[:, None])


def write_values(path: FilePath, values: np.ndarray) -> None:
    """One value a line (YestFile), or for a 2D array one row a line (YgradEstFile)."""
    write_text(path, value_text(values))


def write_vectors(path: FilePath, vectors: np.ndarray) -> None:
    """One input vector a line (XfileOut)."""
    pieces = table_text("", vectors[:, None], 20, 12)
    write_text(path, (piece[1:].replace("\n ", "\n") for piece in pieces))


def index_text(indices: Sequence[int] | np.ndarray) -> Iterator[str]:
    return filled("%d\n", np.asarray(indices, np.int64) + 1)


def write_indices(path: FilePath, indices: Sequence[int] | np.ndarray) -> None:
    """0-based indices as a list counted from 1."""
    write_text(path, index_text(indices))


def gradient_text(gradients: np.ndarray) -> Iterator[str]:
    return table_text(f"{gradients.shape[1]}\n\n", gradients)


def hessian_text(hessians: np.ndarray) -> Iterator[str]:
    return table_text(f"{hessians.shape[1] // 3}\n\n", hessians.reshape(len(hessians), -1, 1))


def write_gradients(path: FilePath, gradients: np.ndarray) -> None:
    """(n, atoms, 3) vectors as frames without elements (YgradXYZestFile)."""
    write_text(path, gradient_text(gradients))


def error_text(error: float) -> str:
    """An error bar to two digits, such as 470 or 0.0031."""
    return f"{float(f'{error:.2g}'):g}"


def energy_fields(energy: float, unit: str) -> str:
    """An energy for a comment line. ASE takes `energy` to be in eV, so another unit gets its own field."""
    fields = f"energy={float(energy * conversion(unit, 'eV'))!r} energy_unit=eV"
    return fields if unit == "eV" else f"{fields} energy_{unit}={float(energy)!r}"


def dipole_fields(dipole: np.ndarray | None) -> str:
    """A dipole in debye as fields of a comment line, each after a blank, in ASE's unit. NaN gives none."""
    if dipole is None or np.isnan(dipole).any():
        return ""
    x, y, z = dipole / dipole_in_debye("e*Angstrom")
    return f' dipole="{x:.10f} {y:.10f} {z:.10f}" dipole_unit=e*Angstrom'


def write_dipoles(path: FilePath, dipoles: np.ndarray) -> None:
    """(n, 3) dipoles in debye, one a line, under a comment that says their unit (dipoleFile)."""
    write_text(path, ["# dipoles in debye: x, y, z\n", *value_text(dipoles)])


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
    symbols, step = np.array(SYMBOLS, object), max(1, NUMBERS_AT_ONCE // (atoms * columns))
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
        yield from filled(template, np.column_stack([np.array(notes, object), cells]))


def write_xyz(
    path: FilePath,
    numbers: np.ndarray,
    xyz: np.ndarray,
    comments: Sequence[str] | None = None,
    decimals: int = 10,
) -> None:
    """Write geometries; the arguments are those of `xyz_text`."""
    write_text(path, xyz_text(numbers, xyz, comments, decimals))
