"""Names, units and advice across the tasks. Every remedy that an error names is followed here."""

import re
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.calculators.singlepoint import SinglePointCalculator
from toy_surfaces import toy_data

import mlpes
from mlpes.molecules.elements import formula
from mlpes.molecules.writing import write_gradients, write_values, write_xyz

QUICK = "sigma=3 lambda=1e-9"
ON_WATER = "molDescriptor=ID sigma=1 lambda=1e-9"  # RE would take eq.xyz, which holds CH3Cl.
WATER = toy_data("water", 30, gradients=True)


def save(name, header, *columns):
    np.savetxt(name, np.column_stack(columns), delimiter=",", header=header, comments="")


def following_advice(program, line):
    """The results of a run that fails, once the first keyword that its error proposes is added."""
    error = program.fails(line)
    keyword = re.search(r"(?:probably |add |with |\()([a-z]*[YX][\w=/-]+)", error)[1]
    return program(f"{line} {keyword}")


@pytest.fixture
def vectors(program):
    x = np.random.default_rng(0).uniform(size=(40, 3))
    save("train.csv", "a (bohr),b,c,y", x, x @ [1, 2, 4])
    program(f"createMLmodel XfileIn=train.csv MLmodelOut=m.npz {QUICK}")
    return x[:5]


@pytest.mark.parametrize(
    ("header", "order", "keywords"),
    [
        ("C,a,B", [2, 0, 1], ""),
        ("id,b,c,a (bohr)", [0, 1, 2, 0], ""),
        ("c,b,a", [2, 1, 0], "Xcolumns=c,b,a"),
        ("w,v,u", [2, 1, 0], "Xcolumns=u,v,w"),
        ("# water, test set, second run", [0, 1, 2], ""),
        ("", [0, 1, 2], ""),
    ],
)
def test_input_columns_are_matched_by_name(program, vectors, header, order, keywords):
    save("new.csv", header, vectors[:, order])
    found = program(f"useMLmodel MLmodelIn=m.npz XfileIn=new.csv {keywords}")["estimates"]
    np.testing.assert_allclose(found, vectors @ [1, 2, 4], atol=1e-3)


@pytest.mark.parametrize("header", ["a,b,d", "a (Angstrom),b,c", "u,v,w"])
def test_other_columns_are_refused(program, vectors, header):
    save("new.csv", header, vectors)
    assert "the columns a (bohr), b, c" in program.fails("useMLmodel MLmodelIn=m.npz XfileIn=new.csv")


def test_the_centre_of_slices_is_matched_by_name(program, vectors):
    line = "sample XfileIn=train.csv Ykey=y eqXfileIn=centre.csv nslices=4 Ntrain=8 iTrainOut=i.dat overwrite"
    save("centre.csv", "a,b,c", [[0.0, 0.5, 1.0]])
    expected = program(line)["train"]
    save("centre.csv", "c,b,a", [[1.0, 0.5, 0.0]])
    assert program(line)["train"] == expected
    save("centre.csv", "", [[1.0, 0.5, 0.0]])
    assert program(line)["train"] != expected


def test_side_files_of_any_task_spare_a_users_own(program):
    line = f"learningCurve XYZfile=train.xyz Yfile=y.dat lcNtrains=10 lcNrepeats=1 {QUICK}"
    theirs = Path("learningCurve/mlatomf_KREG_en/lcy.csv")
    theirs.parent.mkdir(parents=True)
    for path in theirs, Path("ylayer1.dat"):
        path.write_text("mine\n")
    assert "lcy.csv: exists" in program.fails(line)
    assert "ylayer1.dat: exists" in program.fails("createMLmodel selfCorrect XYZfile=train.xyz Yfile=y.dat")
    program(f"{line} overwrite")
    Path(".mlpes-side-files").unlink()
    program(line)  # The folder of a learning curve shows by itself whose it is.
    assert theirs.read_text() != "mine\n"


def test_slopes_come_in_the_order_of_the_file(program, vectors):
    save("new.csv", "c,a,b", vectors[:, [2, 0, 1]])
    program("useMLmodel MLmodelIn=m.npz XfileIn=new.csv YgradEstFile=slopes.dat")
    np.testing.assert_allclose(np.loadtxt("slopes.dat"), np.tile([4, 1, 2], (5, 1)), atol=0.02)


def write_with_ase(name, energies, arrays):
    images = [Atoms(WATER.numbers, xyz) for xyz in WATER.xyz]
    for row, atoms in enumerate(images):
        atoms.calc = SinglePointCalculator(atoms, energy=0.0, forces=np.ones((3, 3)))
        atoms.info[energies] = WATER.energies[row] * units.Hartree
        atoms.arrays.update(
            {key: factor * WATER.gradients[row] * units.Hartree for key, factor in arrays.items()}
        )
    ase.io.write(name, images)


@pytest.mark.parametrize("options", [{}, {"gradient_unit": "eV/Angstrom"}, {"forces": True}, {"unit": "eV"}])
@pytest.mark.parametrize(
    ("key", "name"), [("REF_energy", "REF_forces"), ("energy_dft", "forces_dft"), ("ccsd", "ccsd_forces")]
)
def test_forces_go_with_their_energy_whatever_else_is_given(tmp_path, key, name, options):
    write_with_ase(tmp_path / "a.xyz", key, {name: -1})
    data = mlpes.read(tmp_path / "a.xyz", key=key, **options)
    np.testing.assert_allclose(data.gradients, WATER.gradients * units.Hartree, atol=1e-7)


def test_forces_of_another_energy_are_never_taken(program):
    write_with_ase("a.xyz", "ccsd", {"cc_gradient": 1})
    line = f"estAccMLmodel XYZfile=a.xyz Ykey=ccsd YgradUnit=eV/Angstrom {ON_WATER}"
    assert re.search("YgradKey= one of .*cc_gradient", program.fails(line))
    assert program(f"{line} YgradKey=cc_gradient")["test"]["gradients"]["rmse"] < 0.2


@pytest.mark.parametrize(
    ("factor", "given"), [(-1, ""), (0.529177, ""), (units.Hartree, "YgradUnit=hartree/bohr")]
)
def test_advice_on_gradients_works(program, factor, given):
    write_xyz("w.xyz", WATER.numbers, WATER.xyz)
    write_values("e.dat", WATER.energies)
    write_gradients("g.dat", factor * WATER.gradients)
    line = f"estAccMLmodel XYZfile=w.xyz Yfile=e.dat YgradXYZfile=g.dat {ON_WATER} {given}"
    assert following_advice(program, line)["test"]["gradients"]["rmse"] < 0.01


def test_advice_on_a_cheaper_level_names_its_own_keywords(program):
    write_xyz("w.xyz", WATER.numbers, WATER.xyz)
    write_values("e.dat", WATER.energies)
    save("cheap.csv", "hf,mp2", 0.9 * units.Hartree * WATER.energies, WATER.energies)
    line = f"estAccMLmodel XYZfile=w.xyz Yfile=e.dat baselineYfile=cheap.csv {ON_WATER}"
    assert "baselineYkey=NAME" in program.fails(line)
    assert following_advice(program, f"{line} baselineYkey=hf")["test"]["rmse"] < 1e-3


def test_analyze_takes_the_keywords_that_its_errors_name(program):
    write_xyz("w.xyz", WATER.numbers, WATER.xyz / units.Bohr, [f"E={energy}" for energy in WATER.energies])
    save("estimates.csv", "first,second (eV)", WATER.energies + 1, WATER.energies * units.Hartree)
    line = "analyze XYZfile=w.xyz Ykey=E YestFile=estimates.csv"
    assert "YestKey=NAME" in program.fails(f"{line} XYZunit=bohr")
    assert following_advice(program, f"{line} YestKey=second")["all"]["rmse"] < 1e-7


@pytest.mark.parametrize(
    ("row", "text"),
    [
        (0, "FAILED"),
        (0, "#N/A"),
        (0, "SCF not converged"),
        (0, "E\nerror"),
        (0, "oops"),
        (0, "*********"),
        (0, ""),
        (7, ""),
    ],
)
def test_a_failed_point_never_shifts_the_labels(program, row, text):
    lines = Path("y.dat").read_text().splitlines()
    Path("y.dat").write_text("\n".join([*lines[:row], text, *lines[row + 1 :]]) + "\n")
    error = program.fails(f"estAccMLmodel XYZfile=train.xyz Yfile=y.dat Nuse=20 {QUICK}")
    assert f"y.dat, line {row + 1 + len(text.splitlines()[1:])}: expected a finite number" in error


def test_a_title_over_a_whole_list_is_no_failure(program):
    line = f"estAccMLmodel XYZfile=train.xyz Yfile=y.dat Nuse=20 {QUICK}"
    expected = program(line)["test"]["rmse"]
    Path("y.dat").write_text("Results of the second run, none failed\n\n" + Path("y.dat").read_text())
    assert program(line)["test"]["rmse"] == expected


def test_a_completed_grid_means_the_same_to_ase_and_to_mlpes(program):
    program(f"createMLmodel XYZfile=train.xyz Yfile=y.dat MLmodelOut=m.npz {QUICK}")
    labels = np.loadtxt("y.dat")
    for name in "grid.xyz", "grid.csv":
        program(f"completeGrid MLmodelIn=m.npz XYZfile=train.xyz Yfile=y.dat gridOut={name}")
        data = mlpes.read(name)
        assert (data.unit, data.energies.tolist()) == ("hartree", labels.tolist())
    images = ase.io.read("grid.xyz", ":")
    np.testing.assert_allclose([atoms.get_potential_energy() for atoms in images], labels * units.Hartree)
    for atoms in images:  # ASE keeps the field in hartree beside a new energy.
        atoms.calc = SinglePointCalculator(atoms, energy=atoms.get_potential_energy() + 1)
    ase.io.write("new.xyz", images)
    np.testing.assert_allclose(mlpes.read("new.xyz").energies, labels * units.Hartree + 1)


def test_the_calculators_results_stay_ases_own():
    atoms = Atoms(WATER.numbers, WATER.xyz[0], calculator=mlpes.Calculator(mlpes.fit(WATER[:12])))
    hessian, uncertainty = atoms.calc.get_hessian(atoms), atoms.calc.get_uncertainty(atoms)
    assert atoms.get_properties(["energy"])["energy"] == atoms.get_potential_energy()
    np.testing.assert_array_equal(
        SinglePointCalculator(atoms, **atoms.calc.results).get_forces(), atoms.get_forces()
    )
    atoms.positions[1, 0] += 0.1
    assert (
        atoms.calc.get_uncertainty(atoms) != uncertainty and (atoms.calc.get_hessian(atoms) != hessian).any()
    )


def test_a_table_reaches_every_task(program):
    r = np.linspace(0.55, 1.5, 25)
    save("curve.csv", "r,E (eV)", r, 4.0 * np.expm1(-1.9 * (r - 0.774)) ** 2)
    save("start.csv", "r", [0.8])
    table = "XYZfile=curve.csv atoms=HeH"
    program(f"createMLmodel {table} charge=1 MLmodelOut=m.npz")
    assert "25 geometries of HeH+; values in eV" in program.report
    program(f"sample {table} Ntrain=5 iTrainOut=chosen.dat")
    program(f"XYZ2X {table} XfileOut=x.dat molDescriptor=ID")
    np.testing.assert_allclose(np.loadtxt("x.dat"), 1 / r)
    assert program("useMLmodel MLmodelIn=m.npz XYZfile=curve.csv Ykey=E")["test"]["rmse"] < 1e-3
    assert program("completeGrid MLmodelIn=m.npz XYZfile=curve.csv gridOut=grid.xyz")["computed"] == 25
    (minimum,) = program("geomopt freq MLmodelIn=m.npz XYZfile=start.csv")["geometries"]
    assert np.linalg.norm(np.subtract(*minimum["xyz"])) == pytest.approx(0.774, abs=1e-3)
    assert minimum["multiplicity"] == 1
    assert program("MD MLmodelIn=m.npz initXYZ=start.csv trun=1")["frames"] == 11
    program("vibLevels MLmodelIn=m.npz startXYZ=start.csv XYZunit=Angstrom")
    assert "levels of HeH+" in program.report


def test_a_padded_physnet_archive_with_a_charge(tmp_path):
    padding = ((0, 0), (0, 2), (0, 0))
    arrays = {"R": np.pad(WATER.xyz, padding), "F": np.pad(-WATER.gradients * units.Hartree, padding)}
    arrays |= {"Z": np.tile([7, 1, 1, 0, 0], (30, 1)), "N": np.full(30, 3), "Q": np.full(30, -1.0)}
    np.savez(tmp_path / "a.npz", E=WATER.energies * units.Hartree, D=np.zeros((30, 3)), **arrays)
    data = mlpes.read(tmp_path / "a.npz")
    assert (formula(data.numbers, data.charge), data.unit) == ("NH2-", "eV")
    np.testing.assert_allclose(data.gradients, WATER.gradients * units.Hartree)
    np.savez(tmp_path / "b.npz", **{**arrays, "N": np.repeat([3, 4], 15)})
    with pytest.raises(mlpes.InputError, match="geometry 16 has 4 atoms, but the first has 3"):
        mlpes.read(tmp_path / "b.npz")


@pytest.mark.parametrize(
    "name",
    [
        "HCl",
        "NH2",
        "NH3",
        "H2O",
        "H2S",
        "OH",
        "HO2",
        "NaOH",
        "HNO3",
        "SO2",
        "NO",
        "SiH4",
        "LiF",
        "CH3Cl",
        "ArHF",
    ],
)
def test_formulas_are_as_chemists_write_them(name):
    assert formula(np.sort(Atoms(name).numbers)) == name


def test_formulas_have_their_charge():
    assert [formula([1, 1, 1], 1), formula([8, 1], -1), formula([8, 8], -2)] == ["H3+", "OH-", "O2^2-"]
