"""The correlation energy of a PySCF mean field, by MP2, CCSD or CCSD(T)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlpes.scheduler.work import TaskFailure

CORRELATED = ("MP2", "CCSD", "CCSD(T)")
# The spins of the indices (occupied, then virtual) of UCCSD's t1a, t1b, t2aa, t2ab and t2bb; 0 is alpha.
_UNRESTRICTED_SPINS = ((0,), (1,), (0, 0), (0, 1), (1, 1))
_RESTRICTED_SPINS = ((0,), (0, 0))


class Correlation(NamedTuple):
    """The `energy` in hartree that a theory adds to the mean `field`.

    Coupled cluster also leaves its `amplitudes`, in the orbitals of `field`: t1 and t2, spin by spin.
    """

    field: Any
    energy: float = 0.0
    amplitudes: Sequence[np.ndarray] = ()


def correlate(
    settings: dict[str, Any], field: Any, nearby: Sequence[tuple[float, Correlation]] = ()
) -> Correlation:
    """Solve the theory in `settings`. Amplitudes start from the weighted sum of the `nearby` solutions'."""
    from pyscf import cc, mp
    from pyscf.data.elements import chemcore

    theory, thresholds = settings["theory"], settings["thresholds"]
    frozen = chemcore(field.mol) if settings["frozen_core"] else 0
    electrons = field.mol.nelectron - 2 * frozen
    if theory not in CORRELATED or electrons < 2:
        return Correlation(field)
    if theory == "MP2":
        return Correlation(field, mp.MP2(field, frozen=frozen).kernel(with_t2=False)[0])
    cluster = cc.CCSD(field, frozen=frozen)
    cluster.set(conv_tol=thresholds["cc"], conv_tol_normt=thresholds["amplitudes"], max_cycle=100)
    cluster.set(diis_space=10, async_io=False)
    integrals, unrestricted = cluster.ao2mo(), bool(field.mol.spin)
    moved = ([weight * part for part in _moved(known, field, frozen)] for weight, known in nearby)
    guess = [sum(parts) for parts in zip(*moved)]
    if guess and unrestricted:
        guess = [tuple(guess[:2]), tuple(guess[2:])]
    cluster.kernel(*guess, eris=integrals)
    if not cluster.converged:
        raise TaskFailure("the CCSD amplitudes did not converge")
    triples = cluster.ccsd_t(eris=integrals) if theory == "CCSD(T)" and electrons > 2 else 0
    amplitudes = [*cluster.t1, *cluster.t2] if unrestricted else [cluster.t1, cluster.t2]
    return Correlation(field, cluster.e_corr + triples, amplitudes)


def _moved(known: Correlation, field: Any, frozen: int) -> list[np.ndarray]:
    """Amplitudes in the orbitals of another field of the same molecule.

    Even a weak perturbation flips the signs of orbitals and mixes degenerate ones, so each index is
    transformed by the overlap of the old orbitals with the new.
    """
    overlap = field.get_ovlp()
    turns = [
        [old.T @ overlap @ new for old, new in zip(*spin)]
        for spin in zip(_active_orbitals(known.field, frozen), _active_orbitals(field, frozen))
    ]
    moved = []
    for part, spins in zip(known.amplitudes, _UNRESTRICTED_SPINS if field.mol.spin else _RESTRICTED_SPINS):
        for turn in (turns[spin][space] for space in (0, 1) for spin in spins):
            part = np.tensordot(part, turn, (0, 0))  # The index that is transformed goes last.
        moved.append(part)
    return moved


def _active_orbitals(field: Any, frozen: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each spin, the occupied orbitals that are correlated, and the virtual ones."""
    spins = zip(field.mo_coeff, field.mo_occ) if field.mol.spin else [(field.mo_coeff, field.mo_occ)]
    return [(orbitals[:, filled > 0][:, frozen:], orbitals[:, filled == 0]) for orbitals, filled in spins]
