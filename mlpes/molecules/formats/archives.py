"""Binary and foreign files: the NumPy archives of sGDML, rMD17 and PhysNet, and whatever ASE reads."""

import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlpes.molecules.electrons import states_of
from mlpes.molecules.formats.dipoles import (
    ASE_DIPOLE_UNIT,
    PLAIN_NAME,
    array_dipoles,
    dipole_name,
    leave_out,
    stated_dipole_unit,
)
from mlpes.molecules.formats.source import (
    PERIODIC,
    FileDipoles,
    ReadRequest,
    Source,
    gradient_sign,
    vector_name,
)
from mlpes.molecules.headings import named_unit, stated_energy_unit
from mlpes.molecules.text import to_number
from mlpes.molecules.units import LENGTH_SPELLINGS, AssumedUnit
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath


class _ArrayNames(NamedTuple):
    """The names of an archive's arrays, and the unit that its program uses. `dipoles` are in e*Angstrom."""

    numbers: str
    xyz: str
    energies: str
    unit: str
    dipoles: str | None = None


_LAYOUTS = {
    "sGDML": _ArrayNames("z", "R", "E", "kcal/mol"),
    "PhysNet": _ArrayNames("Z", "R", "E", "eV", "D"),
    "rMD17": _ArrayNames("nuclear_charges", "coords", "energies", "kcal/mol"),
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, IndexError, TypeError, ValueError, RuntimeError)


def read_npz(path: FilePath, wanted: ReadRequest, limit: int | None) -> Source:
    """An archive in one of `_LAYOUTS`, which `e_unit` and `r_unit` may give other units."""
    expected = ", or ".join(
        f"{name}'s {layout.numbers} and {layout.xyz}" for name, layout in _LAYOUTS.items()
    )
    try:
        with open(path, "rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
            for layout in _LAYOUTS.values():
                if layout.numbers in arrays and layout.xyz in arrays:
                    return _from_arrays(path, arrays, layout, wanted, limit).require_finite()
            raise InputError(f"expected the arrays {expected}; found {', '.join(arrays) or 'none'}", path)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    except _DAMAGE as error:
        raise InputError(f"expected the arrays {expected}, of shapes that agree: {error}", path) from error


def _from_arrays(
    path: FilePath,
    arrays: Mapping[str, np.ndarray],
    layout: _ArrayNames,
    wanted: ReadRequest,
    limit: int | None,
) -> Source:
    if "lattice" in arrays:
        raise InputError(PERIODIC, path)
    numbers, xyz = arrays[layout.numbers].astype(int), arrays[layout.xyz].astype(float)
    xyz = xyz.reshape(len(xyz), numbers.shape[-1], 3)
    numbers = np.broadcast_to(numbers, xyz.shape[:2])[:limit]
    # PhysNet pads every entry with zeros to the size of the largest molecule, and N counts the real atoms.
    counts = (
        np.count_nonzero(numbers, axis=1) if "N" not in arrays else arrays["N"].astype(int).ravel()[:limit]
    )
    if (counts != counts[0]).any():
        frame = int((counts != counts[0]).argmax())
        problem = f"geometry {frame + 1} has {counts[frame]} atoms, but the first has {counts[0]}"
        raise InputError(f"{problem}; a surface is for one molecule", path)
    real = np.s_[:limit, : counts[0]]
    keys = tuple(name for name in arrays if name == layout.energies or name.lower().startswith("e_"))
    source = Source(path, numbers[real], xyz[real], keys=tuple(key for key in keys if key != "e_unit"))
    key = wanted.key or layout.energies
    if wanted.energies and wanted.key and key not in arrays:
        raise InputError(f"no array named {key!r}; the file has {', '.join(arrays)}", path)
    if wanted.energies and key in arrays:
        source.energies = arrays[key].astype(float).reshape(len(xyz))[:limit]
    named = replace(wanted, key=key if wanted.energies else layout.energies)
    if name := vector_name(named, list(arrays), source.keys, path):
        source.gradients = gradient_sign(name) * arrays[name].astype(float).reshape(xyz.shape)[real]
    stated = {name: "".join(arrays[name].astype(str).flat) for name in ("e_unit", "r_unit") if name in arrays}
    heading = f"{key} [{stated['e_unit']}]" if "e_unit" in stated else key
    labelled = source.energies is not None or source.gradients is not None
    source.unit = stated_energy_unit(heading, (), path, labelled and not wanted.unit) or AssumedUnit(
        layout.unit
    )
    source.length_unit = named_unit(f"[{stated.get('r_unit', '')}]", LENGTH_SPELLINGS)
    if "Q" in arrays:
        source.charge = _single_charge(arrays["Q"].astype(float).ravel()[:limit], path)
    try:
        source.dipoles = _archive_dipoles(path, arrays, layout, wanted, len(xyz), limit)
    except InputError as error:
        leave_out(error, wanted)
    return source


def _archive_dipoles(
    path: FilePath,
    arrays: Mapping[str, np.ndarray],
    layout: _ArrayNames,
    wanted: ReadRequest,
    count: int,
    limit: int | None,
) -> FileDipoles | None:
    """An array (count, 3), whose unit is in `d_unit` or `dipole_unit`, or is the layout's."""
    if wanted.dipoles is False:
        return None
    names = set(arrays) - {layout.numbers, layout.xyz}
    vectors = {}
    for name in names if wanted.dipoles else names & {layout.dipoles, PLAIN_NAME}:
        with suppress(ValueError):  # An array of Python objects is never loaded.
            if (values := arrays[name]).shape[:1] == (count,) and values.size == 3 * count:
                vectors[name] = values.astype(float).reshape(count, 3)[:limit]
    # PhysNet needs the array, so sets without dipoles fill it with zeros.
    if wanted.dipole_key is None and layout.dipoles in vectors and vectors[layout.dipoles].any():
        wanted = replace(wanted, dipole_key=layout.dipoles)
    if (chosen := dipole_name(wanted, sorted(vectors), path)) is None:
        return None
    unit: str | None = ASE_DIPOLE_UNIT if chosen == layout.dipoles else None
    if field := next((name for name in (f"{chosen}_unit", "d_unit", "dipole_unit") if name in arrays), None):
        unit = stated_dipole_unit("".join(arrays[field].astype(str).flat), wanted, path)
    return array_dipoles(vectors[chosen], chosen, unit, path)


def _single_charge(charges: np.ndarray, path: FilePath) -> int:
    whole = np.rint(charges).astype(int)
    if (whole != whole[0]).any():
        frame = int((whole != whole[0]).argmax())
        problem = f"geometry {frame + 1} has the charge {whole[frame]}, but the first has {whole[0]}"
        raise InputError(f"{problem}; a surface is for one molecule", path)
    return int(whole[0])


def read_with_ase(path: FilePath, wanted: ReadRequest, limit: int | None) -> Source:
    """Any file that ASE reads, whose energies are in eV."""
    images = _images(path, limit)
    source = Source(path, np.array([a.numbers for a in images]), np.array([a.positions for a in images]))
    results = [{**atoms.info, **atoms.arrays, **getattr(atoms.calc, "results", {})} for atoms in images]
    source.keys = tuple(name for name, value in results[0].items() if isinstance(value, float))
    key = wanted.key or "energy"
    if wanted.energies and (wanted.key or any(key in result for result in results)):
        values = [to_number(str(result.get(key))) for result in results]
        if None in values:
            raise source.error(f"no finite value named {key!r}", values.index(None))
        source.energies = np.array(values)
    source.require_finite()
    source.unit = named_unit(key) or AssumedUnit("eV")
    with suppress(InputError):  # Only a calculation needs them to be right, and it asks again.
        source.charge, source.spin = states_of(images[0])[0].numbers
    shape = source.xyz.shape[1:]
    vectors = {name for result in results for name, value in result.items() if np.shape(value) == shape}
    if name := vector_name(wanted, sorted(vectors - {"positions"}), source.keys, path):
        missing = np.full(shape, np.nan)
        source.gradients = gradient_sign(name) * np.array([result.get(name, missing) for result in results])
    try:
        source.dipoles = _ase_dipoles(path, results, wanted)
    except InputError as error:
        leave_out(error, wanted)
    return source


def _ase_dipoles(path: FilePath, results: list[dict[str, Any]], wanted: ReadRequest) -> FileDipoles | None:
    """The calculator's dipole, or a vector in `atoms.info`."""
    if wanted.dipoles is False:
        return None
    vectors = [
        {name: value for name, value in result.items() if np.shape(value) == (3,) and _is_real(value)}
        for result in results
    ]
    if (name := dipole_name(wanted, sorted(set().union(*vectors)), path)) is None:
        return None
    values = np.array([own.get(name, np.full(3, np.nan)) for own in vectors], float)
    unit: str | None = ASE_DIPOLE_UNIT if name == PLAIN_NAME else None
    if "dipole_unit" in results[0]:
        unit = stated_dipole_unit(str(results[0]["dipole_unit"]), wanted, path)
    return array_dipoles(values, name, unit, path)


def _is_real(values: Any) -> bool:
    return np.asarray(values).dtype.kind == "f"


def _images(path: FilePath, limit: int | None) -> Any:
    import ase.io

    try:
        images: Any = ase.io.read(Path(path), slice(0, limit), do_not_split_by_at_sign=True)
        first = images[0]
    except Exception as error:  # ASE's many parsers raise whatever the broken line happens to cause.
        raise InputError(
            f"neither XYZ nor a file that ASE reads ({type(error).__name__}: {error}); "
            "a table of bond lengths and angles needs atoms= or Zmatrix=",
            path,
        ) from error
    for frame, atoms in enumerate(images, 1):
        if len(atoms) != len(first):
            raise InputError(f"geometry {frame} has {len(atoms)} atoms, but the first has {len(first)}", path)
        if atoms.pbc.any():
            raise InputError(f"geometry {frame}: {PERIODIC}", path)
    return images
