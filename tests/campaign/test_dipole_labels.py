"""Dipoles from each back end, against point charges and against plain PySCF."""

import json
import os
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from toy_chemistry import CALCULATOR, CHARGES, NUMBERS, POLAR, logged, water_geometries

import mlpes
from mlpes.campaign import pyscf_backend
from mlpes.campaign.ase_backend import ase_method
from mlpes.campaign.choice import choose_method
from mlpes.campaign.program_backend import read_dipole
from mlpes.campaign.programs import KNOWN_PROGRAMS
from mlpes.cli.main import main
from mlpes.molecules.writing import write_xyz
from mlpes.runtime.errors import InputError
from mlpes.scheduler.local import Local
from mlpes.scheduler.work import TASK_MEMORY, TaskFailure

E_ANGSTROM, E_BOHR = 4.80320471, 2.54174647  # debye
TURN = Rotation.from_rotvec([0.3, -0.9, 0.5]).as_matrix()
WATER = NUMBERS, np.array([[0, 0, 0], [0, 0.8, 0.6], [0, -0.7, 0.65]]) @ TURN
HYDRIDE = np.array([3, 1]), np.array([[0, 0, 0], [0, 0, 1.7]]) @ TURN + 1
HYDRONIUM = (
    np.array([8, 1, 1, 1]),
    np.array([[0, 0, 0.1], [0.9, 0, -0.2], [-0.5, 0.8, -0.2], [-0.4, -0.8, -0.3]]) + 2,
)


def calculated(level, molecule, **options):
    pytest.importorskip("pyscf")
    method = pyscf_backend.pyscf_method(level, **options).with_dipoles()
    with mock.patch.dict(os.environ, {TASK_MEMORY: "2000"}):  # A worker changes its own environment.
        return pyscf_backend.build(method.identity)(*molecule)


def total_energy(theory, molecule, basis, field, frozen=0, **state):
    """From nothing, with the nuclei's energy in the field, as PySCF's manual has it."""
    from pyscf import cc, gto, mp, scf

    mol = gto.M(atom=list(zip(molecule[0].tolist(), molecule[1])), basis=basis, verbose=0, **state)
    mean = scf.HF(mol).set(conv_tol=1e-12, chkfile=None)
    core = mean.get_hcore() + np.tensordot(field, mol.intor("int1e_r"), 1)
    mean.get_hcore = lambda *_: core
    energy = mean.kernel() - field @ (mol.atom_charges() @ mol.atom_coords())
    if theory == "MP2":
        return energy + mp.MP2(mean, frozen=frozen).kernel()[0]
    if theory == "CCSD(T)":
        cluster = cc.CCSD(mean, frozen=frozen).run(conv_tol=1e-9, async_io=False)
        return energy + cluster.e_corr + cluster.ccsd_t()
    return energy


@pytest.mark.parametrize(
    ("theory", "molecule", "frozen", "state"),
    [
        ("HF", HYDRONIUM, 0, {"charge": 1}),
        ("MP2", HYDRONIUM, 1, {"charge": 1}),
        ("CCSD(T)", WATER, 1, {}),
        ("CCSD(T)", HYDRIDE, 0, {"charge": 1, "spin": 1}),
    ],
)
def test_a_dipole_is_the_slope_of_the_total_energy_in_any_direction(theory, molecule, frozen, state):
    result = calculated(f"{theory}/sto-3g", molecule, frozen_core=bool(frozen), **state)
    direction, strength = np.array([2, -1, 2]) / 3, 5e-4
    down, up = (
        total_energy(theory, molecule, "sto-3g", s * direction, frozen, **state)
        for s in (-strength, strength)
    )
    assert result["dipole"] @ direction == pytest.approx(E_BOHR * (down - up) / (2 * strength), abs=1e-4)
    assert result["energy"] == pytest.approx((down + up) / 2, abs=1e-5)


def test_two_electrons_have_the_dipole_of_full_ci():
    molecule = np.array([2, 1]), HYDRIDE[1] / 2
    dipole = calculated("CCSD/6-31G", molecule, charge=1)["dipole"]
    from pyscf import fci, gto, scf

    mean = scf.RHF(gto.M(atom=list(zip((2, 1), molecule[1])), basis="6-31G", charge=1, verbose=0)).run()
    solver = fci.FCI(mean)
    density = mean.mo_coeff @ solver.make_rdm1(solver.kernel()[1], mean.mol.nao, 2) @ mean.mo_coeff.T
    assert dipole == pytest.approx(mean.dip_moment(dm=density, verbose=0), abs=5e-5)
    assert np.linalg.norm(dipole - mean.dip_moment(verbose=0)) > 0.01


def test_point_charges_by_a_cheaper_calculator_and_only_once():
    xyz = water_geometries(4)
    xyz[2, 1] *= 2
    data, engine = mlpes.Dataset(NUMBERS, xyz), Local(1)
    method, polar = ase_method(CALCULATOR, {"fails_beyond": 1.5}), ase_method(POLAR, {"refinement": 2})
    for computed in (3, 0):
        labels = mlpes.label(data, method, "work", dipoles=polar, engine=engine)
        assert (labels.computed, labels.dipole_labels.computed) == (computed, computed)
        assert labels.dipoles[labels.good] == pytest.approx(E_ANGSTROM * CHARGES @ xyz[[0, 1, 3]])
        assert np.isnan(labels.dipoles[2]).all()
    assert sorted(logged("toy.log").values()) == [1] * 6
    assert mlpes.label(data, method, "work", engine=engine).dipoles is None
    assert "gives no dipole" in mlpes.label(data[:1], method, "work", dipoles=True, engine=engine).failures[0]


def test_a_program_s_dipoles_are_read_back_without_keywords():
    write_xyz("points.xyz", NUMBERS, water_geometries(2))
    Path("job.tpl").write_text("{geometry}\nE -76.0\n{dipoles}moment: 0.25 -0.5 1.0\n")
    task = ["label", "XYZfile=points.xyz", "template=job.tpl", "command=cat {input}", "pattern=E", "cores=1"]
    dipoles = ["dipolePattern=moment", "dipoleUnit=au", "XYZfileOut=out.xyz", "dipoleFileOut=mu.dat"]
    assert main([*task, *dipoles, "jsonOut=r.json"]) == 0
    assert json.loads(Path("r.json").read_text())["computed"] == 2
    expected = E_BOHR * np.array([[0.25, -0.5, 1.0]] * 2)
    assert mlpes.read("out.xyz").dipoles == pytest.approx(expected)
    assert mlpes.read("points.xyz", dipole_file="mu.dat").dipoles == pytest.approx(expected)


@pytest.mark.parametrize(
    ("output", "pattern"),
    [
        (
            "Total Dipole Moment : 9 9 9\nTotal Dipole Moment    :   0.10  -0.20   3.0E-01\n",
            "Total Dipole Moment",
        ),
        ("Dipole moment (Debye):\n  X=  0.1000  Y=  -0.2000  Z=  0.3000  Tot= 0.37\n", r"\(Debye\)"),
        ("mu = [0.1, -0.2, 0.3]", "mu"),
        ("x 0.1\ny -0.2\nz 0.3D0", r"x (\S+)\ny (\S+)\nz (\S+)"),
    ],
)
def test_outputs(output, pattern):
    assert read_dipole(output, pattern, "debye").tolist() == [0.1, -0.2, 0.3]


@pytest.mark.parametrize("output", ["nothing", "mu 1.8543 debye", "mu 0.1 ***** 0.3", "mu 1234"])
def test_outputs_without_three_components_fail(output):
    with pytest.raises(TaskFailure, match="pattern"):
        read_dipole(output, "mu", "debye")


@pytest.mark.parametrize("program", KNOWN_PROGRAMS)
def test_templates_keep_their_axes_for_dipoles_and_their_stored_energies_otherwise(program):
    given = {"program": program, "method": "HF/cc-pVDZ"}
    plain, polar = choose_method(given), choose_method(given | {"dipolePattern": "mu", "dipoleUnit": "au"})
    line = {"orca": "Origin 0.0,0.0,0.0", "molpro": "\norient,noorient\n", "cfour": "\nFIXGEOM=ON\n"}[program]
    assert polar.key == plain.key and line not in plain.identity["template"]
    assert line in polar.with_dipoles().rebuild(charge=1, spin=1).identity["template"]
    with pytest.raises(InputError, match="needs a dipolePattern"):
        plain.with_dipoles()
    with pytest.raises(InputError, match="needs the dipoleUnit"):
        choose_method(given | {"dipolePattern": "mu"})
    with pytest.raises(InputError, match="1 groups"):
        choose_method(given | {"dipolePattern": "(mu)", "dipoleUnit": "D"})
