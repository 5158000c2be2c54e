"""Energies and dipoles from PySCF: HF, DFT, MP2, CCSD and CCSD(T), converged to better than 0.01 cm-1."""

import functools
import importlib.util
import os
from typing import Any

import numpy as np

from mlpes.campaign.method import Calculate, Method, decode_geometry, task_memory
from mlpes.campaign.pyscf_correlation import CORRELATED, correlate
from mlpes.campaign.pyscf_dipoles import FIELD_STRENGTH, relaxed_dipole
from mlpes.campaign.pyscf_names import free_atom, functional, is_relativistic
from mlpes.molecules.electrons import ElectronicState
from mlpes.runtime.errors import InputError
from mlpes.scheduler.records import Record
from mlpes.scheduler.work import TaskFailure

# 0.01 cm-1 is 4.6e-8 hartree. Correlation energies are linear in the error of the orbitals and amplitudes.
_THRESHOLDS: dict[str, Any] = {
    "scf": 1e-10,
    "orbitals": 1e-6,
    "cc": 1e-8,
    "amplitudes": 1e-6,
    "dft_grid": [99, 590],
}
# Keeping freed memory spares coupled cluster a page fault for each of its temporary arrays.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
_MEMORY_SHARE = 0.9  # PySCF's limit is a soft one, which it overshoots a little.
_PYSCF_DROPS_BELOW = 1e-6  # The eigenvalue of the overlap matrix below which PySCF would drop an orbital.
_SMALLEST_OVERLAP = 1e-8  # At this eigenvalue, rounding errors reach 0.01 cm-1.
_MOST_DESCENTS = 8  # From one unstable solution to the next. One or two are the rule.
_FLAT = 1e-8  # Hartree. A smaller gain is no descent, but a turn among degenerate orbitals, as in OH.


def split_level(level: str) -> tuple[str, str]:
    """The theory and the basis of a level such as MP2/cc-pVDZ."""
    theory, _, basis = (part.strip() for part in level.partition("/"))
    if not theory or not basis:
        raise InputError(f"expected a method as THEORY/BASIS, such as MP2/cc-pVDZ, not {level!r}")
    return theory, basis


def pyscf_method(
    level: str,
    *,
    charge: int | None = None,
    spin: int | None = None,
    frozen_core: bool = True,
    memory: int | None = None,
) -> Method:
    """The method of PySCF at a level of theory.

    An open shell gets an unrestricted reference that is internally stable. A basis brings its core potential,
    or the spin-free X2C Hamiltonian if it is made for a relativistic one. Dipoles are relaxed: analytic
    for HF and DFT, and otherwise by finite field.

    Parameters
    ----------
    level : str
        THEORY/BASIS, with HF, MP2, CCSD, CCSD(T) or a density functional, such as "MP2/cc-pVDZ".
    charge, spin : int, optional
        The total charge and the number of unpaired electrons. They default to the geometry's, or else to 0.
    frozen_core : bool, default True
        Whether MP2 and coupled cluster leave the core electrons uncorrelated.
    memory : int, optional
        The MB for one calculation.

    Returns
    -------
    Method
        For `label`, `make_grid` or a `Campaign`.

    Raises
    ------
    InputError
        If PySCF is not installed or `level` has another form.
    """
    theory, basis = split_level(level)
    if importlib.util.find_spec("pyscf") is None:
        raise InputError(f"{level} needs PySCF: pip install pyscf")
    theory, state = theory.upper(), ElectronicState(charge, spin)
    identity = {
        "program": "pyscf",
        "theory": theory,
        "basis": basis.lower(),
        "charge": charge or 0,
        "spin": spin or 0,
        "frozen_core": frozen_core and theory in CORRELATED,
        "thresholds": _THRESHOLDS,
    }
    if theory not in ("HF", *CORRELATED) and (meant := functional(theory)) != {"xc": theory}:
        identity["functional"] = meant
    if is_relativistic(basis):
        identity["hamiltonian"] = "sfX2C-1e"
    if spin:
        identity["reference"] = "stable"
    return Method(
        f"{theory}/{basis}" + (" (X2C)" if "hamiltonian" in identity else ""),
        f"{__name__}:build",
        identity,
        environment=_MALLOC,
        memory=memory,
        state=state,
        rebuild=functools.partial(pyscf_method, level, frozen_core=frozen_core, memory=memory),
        check_element=functools.partial(free_atom, basis=basis.lower()),
        review=_review,
        dipole_identity={"dipoles": {"field": FIELD_STRENGTH} if theory in CORRELATED else {}},
    )


def _review(record: Record) -> Record | None:
    """A record that does not count its orbitals may have lost some, or lacked its core potential."""
    if "orbitals" in record:
        return record
    molecule = _molecule(record["method"], *decode_geometry(record["command"]))
    lacked_potential = molecule.has_ecp() and "vszps" in record["method"]["basis"]
    if lacked_potential or _smallest_overlap(molecule) <= _PYSCF_DROPS_BELOW:
        return None
    return record | {"orbitals": int(molecule.nao)}


def build(settings: dict[str, Any]) -> Calculate:
    """The function that computes one energy, and if the settings say so its dipole."""
    _choose_blas_kernels()
    os.environ.setdefault("PYSCF_TMPDIR", os.getcwd())
    from pyscf import cc, dft, mp  # noqa: F401  (imported now, so that no calculation's time includes it)

    def calculate(numbers: np.ndarray, xyz: np.ndarray) -> dict[str, Any]:
        molecule = _molecule(settings, numbers, xyz).set(max_memory=_MEMORY_SHARE * task_memory())
        field = _mean_field(settings, molecule, numbers)
        correlation = correlate(settings, field)
        result = {"energy": field.e_tot + correlation.energy, "orbitals": int(molecule.nao)}
        if "dipoles" in settings:
            result["dipole"] = relaxed_dipole(settings, correlation)
        return result

    return calculate


def _choose_blas_kernels() -> None:
    """The OpenBLAS in PySCF's wheels takes newer processors for very old ones, and runs at half speed."""
    import scipy.linalg  # noqa: F401  (loaded first, since its own OpenBLAS chooses well)

    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    features = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    if "X86_V3" in features or {"AVX2", "FMA3"} <= features:  # NumPy 2.4 began to name them as one level.
        os.environ.setdefault("OPENBLAS_CORETYPE", "Haswell")


@functools.cache
def _atomic_density(number: int, basis: str) -> np.ndarray:
    from pyscf.scf.hf import init_guess_by_minao

    return np.asarray(init_guess_by_minao(free_atom(number, basis)))


def _molecule(settings: dict[str, Any], numbers: np.ndarray, xyz: np.ndarray) -> Any:
    from pyscf import gto

    atoms = [free_atom(number, settings["basis"]) for number in numbers.tolist()]
    return gto.M(
        atom=[(atom.atom_symbol(0), position) for atom, position in zip(atoms, xyz.tolist())],
        basis={symbol: shells for atom in atoms for symbol, shells in atom.basis.items()},
        ecp={symbol: terms for atom in atoms for symbol, terms in (atom.ecp or {}).items()},
        charge=settings["charge"],
        spin=settings["spin"],
        verbose=0,
    )


def _smallest_overlap(molecule: Any) -> float:
    return float(np.linalg.eigvalsh(molecule.intor_symmetric("int1e_ovlp"))[0])


def _mean_field(settings: dict[str, Any], molecule: Any, numbers: np.ndarray) -> Any:
    from pyscf import dft, scf
    from scipy.linalg import block_diag

    # An orbital that is dropped at some geometries and kept at others puts a step in the surface.
    scf.hf.remove_overlap_zero_eigenvalue = False
    if (overlap := _smallest_overlap(molecule)) < _SMALLEST_OVERLAP:
        raise TaskFailure(f"the basis is linearly dependent here (an overlap eigenvalue of {overlap:.1e})")
    if settings["theory"] in ("HF", *CORRELATED):
        field = scf.UHF(molecule) if molecule.spin else scf.RHF(molecule)
    else:
        field = (dft.UKS if molecule.spin else dft.RKS)(molecule)
        field.set(**settings.get("functional", {"xc": settings["theory"]}))
        field.grids.atom_grid = tuple(_THRESHOLDS["dft_grid"])
    if "hamiltonian" in settings:
        field = field.sfx2c1e()
    field.set(conv_tol=_THRESHOLDS["scf"], conv_tol_grad=_THRESHOLDS["orbitals"], max_cycle=100, chkfile=None)
    # The guess depends on no earlier geometry, so an energy does not depend on the order of the work.
    guess = block_diag(*(_atomic_density(number, settings["basis"]) for number in numbers.tolist()))
    field.kernel(np.array([guess / 2, guess / 2]) if molecule.spin else guess)
    if not field.converged:
        _descend(field, field.mo_coeff)
    if molecule.spin and molecule.nelectron > 1:
        _stabilise(field)
    if np.shape(field.mo_coeff)[-1] != molecule.nao:
        raise TaskFailure("PySCF dropped orbitals of a nearly dependent basis")
    return field


def _descend(field: Any, orbitals: Any) -> None:
    """Converge from `orbitals` by second-order steps, which go downhill where DIIS may return to a saddle."""
    second_order = field.newton().run(orbitals, field.mo_occ)
    field.kernel(second_order.make_rdm1())
    if not field.converged:
        raise TaskFailure("the SCF did not converge, not even with second-order steps")


def _stabilise(field: Any) -> None:
    """Follow each rotation of the orbitals that lowers the energy (Seeger and Pople, JCP 66, 3045, 1977)."""
    from pyscf.scf.stability import uhf_internal

    if all(count in (0, field.mol.nao) for count in field.mol.nelec):  # There is nothing to rotate.
        return
    for _ in range(_MOST_DESCENTS):
        orbitals, stable = uhf_internal(field, with_symmetry=False, return_status=True)
        if stable:
            return
        before = field.e_tot
        _descend(field, orbitals)
        if abs(field.e_tot - before) < _FLAT:
            return
    raise TaskFailure("the SCF found no stable solution")
