"""The report on one geometry: its bonds, angles, rotational constants and dipole moment."""

from typing import Any

import numpy as np

from mlpes.cli.run import Run
from mlpes.geometry.internals import structure_parameters
from mlpes.geometry.rigid import rotational_constants
from mlpes.molecules.elements import atom_names
from mlpes.molecules.units import dipole_in_debye

_MEGAHERTZ = 29979.2458  # in 1 cm-1
_KINDS = {2: ("bond", "Angstrom", 5), 3: ("angle", "degrees", 3), 4: ("dihedral angle", "degrees", 3)}


def report_structure(
    run: Run,
    numbers: np.ndarray,
    xyz: np.ndarray,
    masses: np.ndarray,
    dipole: np.ndarray | None = None,
    charge: int = 0,
) -> dict[str, Any]:
    """Print one geometry's table under the caller's heading, and return the same for the run's results.

    Atoms are numbered from 1 as they are given. An ion's `dipole`, in debye about the origin, is reported
    about the centre of mass. The A of a linear molecule is None.
    """
    names, parameters = atom_names(numbers), structure_parameters(numbers, xyz)
    rows = []
    for chain, value in parameters.items():
        kind, unit, decimals = _KINDS[len(chain)]
        rows.append((f"{kind} {'-'.join(names[atom] for atom in chain)}", f"{value:.{decimals}f}", unit))
    constants = [float(value) if np.isfinite(value) else None for value in rotational_constants(xyz, masses)]
    result: dict[str, Any] = {
        "structure": [
            {"atoms": [atom + 1 for atom in chain], "value": value} for chain, value in parameters.items()
        ],
        "rotational_constants": constants,
    }
    if dipole is not None:
        central = dipole - charge * dipole_in_debye("e*Angstrom") * (masses @ xyz) / masses.sum()
        result["dipole"] = central.tolist()
        name = "dipole moment" + " about the centre of mass" * bool(charge)
        rows.append((name, f"{np.linalg.norm(central):.4f}", "debye"))
    run.table(["quantity", "value", "unit"], rows)
    listed = zip("B" if constants[0] is None else "ABC", filter(None, constants))
    run.table(
        ["rotational constant", "cm-1", "MHz"],
        [(name, f"{value:.6f}", f"{value * _MEGAHERTZ:.1f}") for name, value in listed],
    )
    return result
