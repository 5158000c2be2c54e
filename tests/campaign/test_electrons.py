from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st
from toy_chemistry import CALCULATOR, EV, HARTREE, WATER

from mlpes.campaign.ase_backend import ase_method
from mlpes.campaign.labelling import label
from mlpes.campaign.program_backend import program_method
from mlpes.campaign.settings import read_campaign
from mlpes.cli.main import main
from mlpes.molecules.electrons import states_in_file
from mlpes.molecules.reading import read_geometries
from mlpes.runtime.errors import InputError
from mlpes.scheduler.local import Local

ECHO = ["template=job.tpl", "command=cat {input}", "pattern=^E", "cores=1"]


@pytest.fixture(autouse=True)
def with_a_program_that_prints_its_state(in_a_scratch_folder):
    Path("job.tpl").write_text("{geometry}\nE {charge}.{multiplicity}\n")


def write_waters(*comments):
    Path("in.xyz").write_text("".join(f"3\n{comment}\n{WATER}\n" for comment in comments))


def stated(comment):
    write_waters(comment)
    return tuple(states_in_file("in.xyz", read_geometries("in.xyz"))[0])


@pytest.mark.parametrize(
    ("comment", "state"),
    [
        ("water, before the charge was applied", (None, None)),
        ("Charge = 1 Multiplicity = 2", (1, 1)),
        ("charge +1, mult 2", (1, 1)),
        ('total_charge="-1" uhf=1', (-1, 1)),
        ("charge=1.0 spin=0.5", (1, 1)),
        ("spin=1 multiplicity=3", (None, 2)),
        ("-1 2", (-1, 1)),
        ("1 1", (None, None)),  # No cation of water is a singlet, so this is something else.
    ],
)
def test_spellings(comment, state):
    assert stated(comment) == state


@given(st.integers(-2, 2), st.integers(0, 2), st.booleans())
def test_spin_is_told_from_multiplicity_by_the_electrons(charge, pairs, as_multiplicity):
    spin = 2 * pairs + charge % 2
    assert stated(f"charge={charge} spin={spin + as_multiplicity}") == (charge, spin)


@pytest.mark.parametrize("comment", ["charge=one", "charge=0.5", "multiplicity=0", "uhf=2 mult=1"])
def test_nonsense_is_refused_with_its_line(comment):
    with pytest.raises(InputError, match=r"in\.xyz, line 2: (expected a whole number|these contradict)"):
        stated(comment)


@pytest.mark.parametrize("name", ["in.xyz", "in.traj"])
def test_ase_s_moments_count_in_files_and_objects(name):
    triplet = molecule("O2")
    ase.io.write(name, triplet)
    assert main(["label", f"XYZfile={name}", *ECHO, "YfileOut=y.dat"]) == 0
    assert np.loadtxt("y.dat") == pytest.approx(0.3)
    triplet.info.update(charge=1, spin=2)
    assert label([triplet], program_method("job.tpl", "cat {input}", "^E"), "work").energies == [1.2]


def test_each_frame_has_its_own_state_and_keeps_it():
    write_waters("charge=1 multiplicity=2", "", "multiplicity=3")
    assert main(["label", "XYZfile=in.xyz", *ECHO, "YfileOut=y.dat", "XYZfileOut=out.xyz"]) == 0
    assert np.loadtxt("y.dat") == pytest.approx([1.2, 0.1, 0.3])
    frames = ase.io.read("out.xyz", ":")
    assert [(atoms.info.get("charge"), atoms.info.get("multiplicity")) for atoms in frames] == [
        (1, 2),
        (None, None),
        (0, 3),
    ]


def test_keywords_and_the_file_are_one_method(capsys):
    write_waters("charge=1")
    assert main(["label", "XYZfile=in.xyz", *ECHO]) == 1
    assert "9 electrons" in capsys.readouterr().err
    assert main(["label", "XYZfile=in.xyz", *ECHO, "spin=1"]) == 0
    write_waters("")
    assert main(["label", "XYZfile=in.xyz", *ECHO, "charge=1", "spin=1"]) == 0
    assert "0 computed, 1 reused" in capsys.readouterr().out


def test_a_calculator_finds_the_state_on_its_atoms():
    sums = "100 * atoms.get_initial_charges().sum() + 10 * atoms.get_initial_magnetic_moments().sum()"
    energy = f"lambda self, atoms: {sums} + atoms.info['spin']"
    Path("calc.py").write_text(f"class C:\n    get_potential_energy = {energy}")
    ion = molecule("H2O", info={"charge": 1, "multiplicity": 4})
    labels = label([ion], ase_method("calc.py:C"), "work", engine=Local(1))
    assert labels.energies * HARTREE / EV == pytest.approx([134])
    for method, message in [
        (ase_method("emt"), "may ignore"),
        (ase_method("calc.py:C", {"mult": 2}), "spin is 1"),
    ]:
        with pytest.raises(InputError, match=message):
            label([ion], method, "work")


def test_a_grid_keeps_the_state_of_its_start():
    write_waters("charge=1 multiplicity=2")
    assert main(["makeGrid", "XYZfile=in.xyz", f"calculator={CALCULATOR}", "Npoints=5", "cores=1"]) == 0
    assert states_in_file("grid.xyz", read_geometries("grid.xyz")) == [(1, 1)] * 5


def test_a_campaign_takes_the_state_of_its_geometry():
    write_waters("charge=1 multiplicity=2")
    text = "geometry: in.xyz\nmethods:\n  - {program: cfour, method: CCSD/PVTZ}\n"
    Path("ion.yaml").write_text(text)
    identity = read_campaign("ion.yaml").methods[0].identity
    assert (identity["charge"], identity["spin"], "REFERENCE=UHF" in identity["template"]) == (1, 1, True)
    Path("ion.yaml").write_text(f"{text}charge: 0\n")
    with pytest.raises(InputError, match="charge is 0, but the geometry has the charge 1"):
        read_campaign("ion.yaml")
    write_waters("charge=1 multiplicity=2", "charge=0")
    with pytest.raises(InputError, match="differ in charge or spin"):
        read_campaign("ion.yaml")


def test_a_data_set_keeps_the_state_of_its_file():
    write_waters("charge=1 multiplicity=4")
    method = program_method("job.tpl", "cat {input}", "^E")
    assert label(read_geometries("in.xyz"), method, "work", engine=Local(1)).energies == [1.4]
