import shlex
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.calculators.lj import LennardJones
from hypothesis import given
from hypothesis import strategies as st
from toy_chemistry import EV, HARTREE

import mlpes
from mlpes.campaign import pyscf_backend
from mlpes.campaign.ase_backend import ase_method
from mlpes.campaign.choice import choose_method
from mlpes.campaign.labelling import label
from mlpes.campaign.program_backend import KNOWN_PROGRAMS, program_method, read_energy
from mlpes.errors import InputError, MlpesError
from mlpes.scheduler.local import Local
from mlpes.scheduler.work import TaskFailure

WATER = np.array([8, 1, 1]), np.array([[0, 0, 0], [0, 0.8, 0.6], [0, -0.7, 0.65]])
HYDROXYL = np.array([8, 1]), np.array([[0, 0, 0], [0, 0, 0.97]])
HYDROGEN = np.array([1, 1]), np.array([[0, 0, 0], [0, 0, 0.8]])
DIMERS = mlpes.Dataset(
    np.array([1, 1]), np.array([[[0, 0, 0], [0, 0, length]] for length in (0.5, 1.0, 2.0)])
)


def test_pyscf_reproduces_the_shipped_grid(ch3cl):
    pytest.importorskip("pyscf")
    labels = label(ch3cl[:3], "mp2/cc-pVDZ", "work", engine=Local(1))
    assert np.abs(labels.energies - ch3cl.energies[:3]).max() * HARTREE < 0.01


@pytest.mark.parametrize(
    ("theory", "molecule", "charge", "spin"),
    [("CCSD(T)", WATER, 0, 0), ("MP2", WATER, 1, 1), ("CCSD(T)", HYDROXYL, 0, 1), ("PBE", HYDROGEN, 0, 0)],
)
def test_pyscf_is_converged_to_a_hundredth_of_a_wavenumber(theory, molecule, charge, spin):
    gto = pytest.importorskip("pyscf.gto")
    method = pyscf_backend.pyscf_method(f"{theory}/6-31G", charge=charge, spin=spin)
    energy = pyscf_backend._energy(method.identity | method.details, *molecule)

    plain = gto.M(
        atom=list(zip(molecule[0].tolist(), molecule[1])), basis="6-31G", charge=charge, spin=spin, verbose=0
    )
    field = plain.KS(xc=theory) if theory == "PBE" else plain.HF()
    if theory == "PBE":
        field.grids.atom_grid = (99, 590)
    reference = field.run(conv_tol=1e-12, conv_tol_grad=1e-8, chkfile=None).e_tot
    if theory == "MP2":
        reference = field.MP2(frozen=1).run().e_tot
    elif theory == "CCSD(T)":
        cluster = field.CCSD(frozen=1).run(conv_tol=1e-11, conv_tol_normt=1e-8, max_cycle=200)
        reference = cluster.e_tot + cluster.ccsd_t()
    assert abs(energy - reference) * HARTREE < 0.01


def test_pyscf_takes_the_core_potential_that_belongs_to_a_basis():
    pytest.importorskip("pyscf")
    assert [pyscf_backend._atom(53, basis).nelectron for basis in ("def2-tzvpp", "cc-pvtz-pp")] == [
        25,
        25,
    ]
    with pytest.raises(InputError, match="needs a core potential"):
        pyscf_backend._atom(8, "ccecp-cc-pvdz")
    with pytest.raises(InputError, match="no basis 'cc-pvdz' for I"):
        pyscf_backend._atom(53, "cc-pvdz")


def test_an_ase_calculator_on_molecules_of_different_sizes():
    molecules = [Atoms("Ar2", [[0, 0, 0], [0, 0, 1.2]]), Atoms("Ar3", 1.1 * np.eye(3))]
    labels = label(molecules, ase_method(LennardJones, {"epsilon": 2.0}), "work", engine=Local(1))
    direct = [LennardJones(epsilon=2.0).get_potential_energy(atoms) for atoms in molecules]
    assert labels.energies == pytest.approx(np.array(direct) * EV / HARTREE, abs=1e-10)
    with pytest.raises(InputError, match="class and parameters"):
        ase_method(LennardJones())


def write_program(factor):
    """It prints `factor` times the last atom's z, or complains if that is above 1.5."""
    report = f'print "E = 7"; print (z > 1.5 ? "Not converged" : ""); print "E = " {factor} * z'
    Path("it's a program.sh").write_text(f"""awk '/^H/ {{z = $4}} END {{{report}}}' "$1"\n""")
    Path("job.tpl").write_text("{ method }\ncharge {charge} multiplicity {multiplicity}\n{geometry}\n")
    command = f"""sh {shlex.quote("it's a program.sh")} {{input}}"""
    return program_method(
        "job.tpl", command, "E =", unit="eV", reject="not converged", input_name="my $input"
    )


def test_an_external_program_and_its_edited_script():
    for factor in (2, 3):
        labels = label(DIMERS, write_program(factor), "work", engine=Local(1))
        assert labels.energies[:2] == pytest.approx(factor * np.array([0.5, 1.0]) * EV / HARTREE)
        assert labels.failures == {2: "the output says 'Not converged'"}


def test_a_missing_program_stops_the_run_and_is_not_held_against_a_geometry():
    Path("job.tpl").write_text("{geometry}")
    with pytest.raises(MlpesError, match="could not be started"):
        label(DIMERS, program_method("job.tpl", "no-such-program {input}", "E"), "work", engine=Local(1))
    assert not list(Path("work").glob("results/*/*.json"))


@given(st.floats(-1e4, 1e4), st.sampled_from(["{:.12f}", "{:.14e}", "{:.14E}"]), st.sampled_from("ED"))
def test_energies_are_read_in_any_spelling(value, form, letter):
    output = f"Total energy: 1.0\nTotal energy: {form.format(value).replace('E', letter)} au\r\ndone"
    for pattern in ("Total energy", r"Total energy:\s+(\S+)"):
        assert read_energy(output, pattern) == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("output", ["", "Total energy: ********", "Total energy: NaN", "Total energy"])
def test_output_without_an_energy_is_a_failure(output):
    with pytest.raises(TaskFailure):
        read_energy(output, "Total energy")


def test_a_pattern_for_rejection_may_set_its_own_flags():
    assert read_energy("E = 1.5", "E =", "(?i)not converged") == 1.5
    with pytest.raises(TaskFailure, match="says 'SCF not converged!'"):
        read_energy("start\nSCF not converged!\nE = 1.5", "E =", "(?i)not converged")


@pytest.mark.parametrize("program", KNOWN_PROGRAMS)
def test_shipped_templates_have_a_place_for_every_setting(program):
    method = choose_method({"program": program, "method": "CCSD(T)/cc-pVTZ", "charge": 1, "spin": 1})
    template = method.identity["template"]
    assert all(part in template for part in ("CCSD(T)", "cc-pVTZ", "{geometry}", "{charge}", "Untested"))
    assert method.identity["spin"] == 1
