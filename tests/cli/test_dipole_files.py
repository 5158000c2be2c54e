"""The keywords that say where dipoles are."""

import numpy as np
import pytest
from toy_chemistry import HARTREE, NUMBERS, water_dipole, water_energy, water_geometries

import mlpes
from mlpes.cli.learning.points import read_points
from mlpes.cli.learning.trainer import Trainer
from mlpes.cli.parsing import parse
from mlpes.molecules.writing import write_xyz

E_ANGSTROM = 4.80320471  # debye
XYZ = water_geometries(40)
CHEAP, GOOD = water_dipole(XYZ), water_dipole(XYZ, flux=0.1)
TRAIN = "createMLmodel MLmodelOut=m.npz XYZfile=both.xyz Ykey=good"


@pytest.fixture(autouse=True)
def two_levels_in_one_file(program):
    template = 'cheap={} good={} cheap_dipole="{} {} {}" dipole="{} {} {}" dipole_unit=eA'
    table = np.column_stack([water_energy(XYZ) / HARTREE, water_energy(XYZ, 1) / HARTREE, CHEAP, GOOD])
    write_xyz("both.xyz", NUMBERS, XYZ, [template.format(*row) for row in table])
    np.savetxt("cheap.dat", CHEAP)


@pytest.mark.parametrize(
    ("keywords", "cheaper"),
    [
        ("", None),
        ("baselineDipoleKey=cheap_dipole dipoleUnit=eA", CHEAP),
        ("baselineDipoleFile=cheap.dat baselineDipoleUnit=eA", CHEAP),
    ],
)
def test_each_level_gets_its_own_dipoles(keywords, cheaper):
    run = parse(f"{TRAIN} baselineYkey=cheap {keywords}".split())
    points = read_points(run, training=True)
    (baseline,) = Trainer(run, points).baselines
    assert points.dataset(np.array([5, 2])).dipoles == pytest.approx(E_ANGSTROM * GOOD[[5, 2]])
    assert (
        baseline.dipoles is None
        if cheaper is None
        else baseline.dipoles == pytest.approx(E_ANGSTROM * cheaper)
    )


def test_errors_name_the_keyword_that_mends_them(program):
    assert "add baselineDipoleUnit=debye" in program.fails(
        f"{TRAIN} baselineYkey=cheap baselineDipoleFile=cheap.dat"
    )
    assert "expected debye, e*bohr" in program.fails(f"{TRAIN} dipoleUnit=Cm")
    assert "needs geometries" in program.fails(
        "createMLmodel MLmodelOut=m.npz XfileIn=cheap.dat dipoleKey=mu"
    )


@pytest.mark.parametrize("name", ["done.xyz", "done.csv"])
def test_a_completed_grid_keeps_its_dipoles(program, name):
    program(
        f"{TRAIN} MLmodelType=KREG molDescriptor=ID sigma=1 lambda=1e-8 dipoleKey=none crossValidate=false"
    )
    program(f"completeGrid MLmodelIn=m.npz XYZfile=both.xyz Ykey=good gridOut={name}")
    assert mlpes.read(name).dipoles == pytest.approx(E_ANGSTROM * GOOD, abs=1e-8)
