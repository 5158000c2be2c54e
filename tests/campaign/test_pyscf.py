"""The PySCF back end against plain PySCF, called as its own manual does."""

import os
from unittest import mock

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.spatial.transform import Rotation
from toy_chemistry import HARTREE

from mlpes.campaign import pyscf_backend, pyscf_names
from mlpes.campaign.labelling import label
from mlpes.runtime.errors import InputError
from mlpes.scheduler.local import Local
from mlpes.scheduler.work import TASK_MEMORY, TaskFailure

gto = pytest.importorskip("pyscf.gto")

WATER = np.array([8, 1, 1]), np.array([[0, 0, 0], [0, 0.8, 0.6], [0, -0.7, 0.65]])
HYDROXYL = np.array([8, 1]), np.array([[0, 0, 0], [0, 0, 0.97]])
HYDROGEN = np.array([1, 1]), np.array([[0, 0, 0], [0, 0, 0.8]])
IODIDE = np.array([53, 1]), np.array([[0, 0, 0], [0, 0, 1.6]])


@pytest.fixture(autouse=True)
def as_in_a_worker(monkeypatch):
    monkeypatch.setenv(TASK_MEMORY, "2000")
    with mock.patch.dict(os.environ):  # A worker changes its own.
        yield


def calculated(level, molecule, **options):
    method = pyscf_backend.pyscf_method(level, **options)
    return pyscf_backend.build(method.identity | method.details)(*molecule)


def energy(level, molecule, **options):
    return calculated(level, molecule, **options)["energy"]


def plain(molecule, basis, **options):
    return gto.M(atom=list(zip(molecule[0].tolist(), molecule[1])), basis=basis, verbose=0, **options)


def test_the_shipped_grid_is_reproduced(ch3cl):
    labels = label(ch3cl[:3], "mp2/cc-pVDZ", "work", engine=Local(1))
    assert np.abs(labels.energies - ch3cl.energies[:3]).max() * HARTREE < 0.01


@pytest.mark.parametrize(
    ("theory", "molecule", "charge", "spin"),
    [("CCSD(T)", WATER, 0, 0), ("MP2", WATER, 1, 1), ("CCSD(T)", HYDROXYL, 0, 1), ("PBE", HYDROGEN, 0, 0)],
)
def test_energies_are_converged_to_a_hundredth_of_a_wavenumber(theory, molecule, charge, spin):
    mole = plain(molecule, "6-31G", charge=charge, spin=spin)
    field = mole.KS(xc=theory) if theory == "PBE" else mole.HF()
    if theory == "PBE":
        field.grids.atom_grid = (99, 590)
    reference = field.run(conv_tol=1e-12, conv_tol_grad=1e-8, chkfile=None).e_tot
    if theory == "MP2":
        reference = field.MP2(frozen=1).run().e_tot
    elif theory == "CCSD(T)":
        cluster = field.CCSD(frozen=1).run(conv_tol=1e-11, conv_tol_normt=1e-8, max_cycle=200)
        reference = cluster.e_tot + cluster.ccsd_t()
    assert abs(energy(f"{theory}/6-31G", molecule, charge=charge, spin=spin) - reference) * HARTREE < 0.01


def chain(length):
    return np.array([1, 1, 1]), np.outer([0, length, 2 * length], [0, 0, 1])


def test_the_surface_is_smooth_where_the_basis_nears_dependence():
    def overlap(length):
        return np.linalg.eigvalsh(plain(chain(length), "aug-cc-pVTZ", charge=1).intor("int1e_ovlp"))[0]

    crossing = brentq(lambda length: overlap(length) - 1e-6, 0.5, 0.9, xtol=1e-5)
    lengths = crossing + 2e-4 * np.array([-3, -1, 1, 3])
    energies = [energy("MP2/aug-cc-pVTZ", chain(length), charge=1) for length in lengths]
    assert abs(np.diff(energies, 3)[0]) * HARTREE < 0.01
    with pytest.raises(TaskFailure, match="linearly dependent"):
        energy("HF/aug-cc-pVTZ", chain(0.2), charge=1)


@pytest.mark.parametrize("angle", [95, 105, 134])
def test_an_open_shell_is_stable(angle):
    turned = 1.2 * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle)), 0])
    molecule = np.array([7, 8, 8]), np.array([[0, 0, 0], [1.2, 0, 0], turned])
    field, stable = plain(molecule, "6-31G", spin=1).UHF().newton().run(chkfile=None), False
    while not stable:
        orbitals, _, stable, _ = field.stability(return_status=True)
        field.kernel(orbitals, field.mo_occ)
    assert energy("HF/6-31G", molecule, spin=1) < field.e_tot + 1e-7


@pytest.mark.parametrize(("charge", "spin"), [(1, 1), (0, 2)])
def test_open_shells_with_no_orbitals_to_rotate(charge, spin):
    reference = plain(HYDROGEN, "sto-3g", charge=charge, spin=spin).UHF().run(chkfile=None).e_tot
    assert energy("HF/sto-3g", HYDROGEN, charge=charge, spin=spin) == pytest.approx(reference, abs=1e-9)


@pytest.mark.parametrize("basis", ["def2-tzvpp", "cc-pvtz-pp", "ccpvdzpp"])
def test_a_basis_brings_its_core_potential(basis):
    assert pyscf_names.free_atom(53, basis).nelectron == 25


def test_a_minimal_valence_basis_gets_its_companion_potential():
    reference = plain(WATER, "qavg-vszps", ecp={"O": "ecp-q-vszp"}).RHF().run(chkfile=None).e_tot
    assert energy("HF/qavg-vSZPs", WATER) == pytest.approx(reference, abs=1e-8)


@pytest.mark.parametrize("basis", ["cc-pVDZ-DK", "DZP-DKH"])
def test_a_relativistic_basis_gets_a_relativistic_hamiltonian(basis):
    reference = plain(WATER, basis).RHF().sfx2c1e().run(chkfile=None).e_tot
    assert energy(f"HF/{basis}", WATER) == pytest.approx(reference, abs=1e-8)
    assert "X2C" in pyscf_backend.pyscf_method("HF/ANO-RCC").title


def test_lda_has_its_correlation():
    field = plain(HYDROGEN, "sto-3g").RKS(xc="slater,vwn5").run(chkfile=None)
    assert energy("LDA/sto-3g", HYDROGEN) == pytest.approx(field.e_tot, abs=1e-6)


@pytest.mark.parametrize(
    ("level", "message"),
    [
        ("HF/pob-TZVP-rev2", "needs a core potential for I"),
        ("HF/minao", "needs a core potential for I"),
        ("HF/bfd-vdz", "needs a core potential"),
        ("HF/cc-pVDZ", "no basis 'cc-pvdz' for I"),
        ("HF/def2-svp-jkfit", "auxiliary"),
        ("HF/ZORA-def2-TZVP", "ZORA Hamiltonian"),
        ("B97-D/def2-SVP", "without its dispersion"),
        ("wB97XD/def2-SVP", "without its dispersion"),
        ("B3LYP-D3/def2-SVP", "write B3LYP-D3BJ or"),
        ("r2SCAN-3c/def2-mTZVPP", "corrections for its own basis"),
        ("B88/def2-SVP", "only a part"),
        ("MP3/def2-SVP", "unknown theory"),
    ],
)
def test_a_name_that_would_mean_something_else_is_refused_before_any_work(level, message, tmp_path):
    with pytest.raises(InputError, match=message):
        label([IODIDE], level, "work")
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize(
    ("theory", "functional", "damping"),
    [
        ("B3LYP-D3BJ", "b3lyp", "d3bj:b3lyp"),
        ("PBE-D4", "pbe", "d4:pbe"),
        ("B97-D3(BJ)", "b97-d", "d3bj:b97d"),
    ],
)
def test_dispersion_is_added_or_else_refused_at_once(theory, functional, damping):
    field = plain(HYDROGEN, "sto-3g").RKS(xc=functional)
    try:
        correction = field.get_dispersion(damping)
    except RuntimeError:
        with pytest.raises(InputError, match="pip install pyscf-dispersion"):
            pyscf_backend.pyscf_method(f"{theory}/sto-3g")
    else:
        reference = field.run(chkfile=None).e_tot + correction
        assert energy(f"{theory}/sto-3g", HYDROGEN) == pytest.approx(reference, abs=2e-6)


def test_the_grid_noise_of_scan_is_as_the_manual_states():
    turned = WATER[0], Rotation.random(random_state=0).apply(WATER[1])
    assert 0.01 < abs(energy("SCAN/6-31G", WATER) - energy("SCAN/6-31G", turned)) * HARTREE < 2 * 0.34
