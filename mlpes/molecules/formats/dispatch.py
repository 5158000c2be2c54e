"""Telling the format of a geometry file, by its name and else by its first lines."""

import math
from collections.abc import Iterator
from pathlib import Path

from mlpes.molecules.formats.archives import read_npz, read_with_ase
from mlpes.molecules.formats.coordinate_table import read_coordinate_table, read_single_zmatrix
from mlpes.molecules.formats.source import ReadRequest, Source
from mlpes.molecules.formats.xyz import read_xyz
from mlpes.molecules.frames import scan_frames
from mlpes.molecules.text import is_compressed, line_blocks
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_XYZ, _TABLES = (".xyz", ".extxyz", ".allxyz"), (".dat", ".txt", ".csv", ".tsv", ".tab", ".pot", ".pes")


def read_source(path: FilePath, wanted: ReadRequest, limit: int | None = None) -> Source:
    """Read the first `limit` geometries."""
    return next(read_parts(path, wanted, limit, math.inf))


def read_parts(path: FilePath, wanted: ReadRequest, limit: int | None, size: float) -> Iterator[Source]:
    """As `read_source`, but a long XYZ file comes in parts of about `size` to twice that many geometries."""
    suffix = Path(Path(path).stem if is_compressed(path) else path).suffix.lower()
    described = wanted.atoms is not None or wanted.zmatrix is not None
    if suffix == ".npz":
        reader = read_npz
    elif suffix == ".zmat":
        reader = read_single_zmatrix
    elif not Path(path).is_file() and not Path(path).is_dir():  # A pipe can be read only once.
        if not described:
            return read_xyz(path, wanted, limit, size)
        reader = read_coordinate_table
    elif suffix in _TABLES or described:
        if _starts_with_count(path):
            return read_xyz(path, wanted, limit, size)
        reader = read_coordinate_table
    elif suffix in _XYZ or _starts_like_xyz(path):
        return read_xyz(path, wanted, limit, size)
    else:
        reader = read_with_ase
    return iter([reader(path, wanted, limit)])


def _starts_with_count(path: FilePath) -> bool:
    """Also true of an empty file, for which the XYZ reader has the message."""
    lines = (line.strip() for line in next(line_blocks(path), []))
    return next((line for line in lines if line and not line.startswith("#")), "0").isdigit()


def _starts_like_xyz(path: FilePath) -> bool:
    try:
        next(scan_frames(path, limit=1)).parse(0, (1, 2, 3))
    except InputError:
        return False
    return True
