"""Relaxed dipole moments from PySCF: the derivative of the energy by a uniform field, orbitals included.

In a field F the electrons' Hamiltonian gains F.r, and the dipole is -dE/dF. HF and DFT are variational, so
theirs is the density's first moment. A correlated theory adds the central difference of its correlation
energy alone (the finite-field method of Cohen and Roothaan, J. Chem. Phys. 43, S34, 1965):

    mu = sum_A Z_A R_A - tr(D r) - [E_c(F) - E_c(-F)] / 2F
"""

from typing import Any

import numpy as np

from mlpes.campaign.pyscf_correlation import Correlation, correlate
from mlpes.molecules.units import dipole_in_debye
from mlpes.scheduler.work import TaskFailure

# Atomic units. Energies converged to 1e-8 leave an error of 1e-5, and so does the term beta F^2 / 6.
FIELD_STRENGTH = 1e-3
_FLAT = 1e-6  # bohr. Atoms this close to a line or a plane leave no dipole across it that could be resolved.
# e bohr. The SCF's own difference quotient departs so far from its dipole only if it finds another solution.
_OTHER_SOLUTION = 0.02


def relaxed_dipole(settings: dict[str, Any], unperturbed: Correlation) -> np.ndarray:
    """The dipole in debye, about the origin of the coordinates."""
    field = unperturbed.field
    molecule, density = field.mol, np.asarray(field.make_rdm1())
    positions = molecule.intor_symmetric("int1e_r")
    electronic = -np.tensordot(positions, density.sum(axis=0) if molecule.spin else density)
    dipole = molecule.atom_charges() @ molecule.atom_coords() + electronic
    for direction in _spanned_directions(molecule.atom_coords()) if unperturbed.energy else ():
        strength = settings["dipoles"]["field"]
        potential = strength * np.tensordot(direction, positions, 1)
        up = _in_field(settings, potential, [(1, unperturbed)])
        # The response is nearly linear, so the opposite field starts almost at its solution.
        down = _in_field(settings, -potential, [(2, unperturbed), (-1, up)])
        if (
            abs((down.field.e_tot - up.field.e_tot) / (2 * strength) - direction @ electronic)
            > _OTHER_SOLUTION
        ):
            raise TaskFailure("the SCF finds another solution in a weak field, so the dipole is undefined")
        dipole += direction * (down.energy - up.energy) / (2 * strength)
    return dipole * dipole_in_debye("e*bohr")


def _spanned_directions(xyz: np.ndarray) -> np.ndarray:
    """By symmetry, correlation adds nothing across a linear molecule's axis or a flat one's plane."""
    _, extents, directions = np.linalg.svd(xyz - xyz.mean(axis=0), full_matrices=False)
    return directions[extents > _FLAT]


def _in_field(
    settings: dict[str, Any], potential: np.ndarray, nearby: list[tuple[float, Correlation]]
) -> Correlation:
    """The solution with a one-electron `potential` added, from the weighted sum of the `nearby` ones."""
    unperturbed = nearby[0][1].field
    core = unperturbed.get_hcore() + potential
    field = unperturbed.copy()  # It shares the two-electron integrals.
    field.get_hcore = lambda *_: core
    field.kernel(sum(weight * np.asarray(known.field.make_rdm1()) for weight, known in nearby))
    if not field.converged:
        raise TaskFailure("the SCF did not converge in a weak field")
    return correlate(settings, field, nearby)
