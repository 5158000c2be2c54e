"""Real files that once gave a wrong number. Each folder in `files/` is one case."""

from pathlib import Path

import ase.io
import numpy as np
import pytest

import mlpes
from mlpes.molecules.units import BOHR

H2S_HARMONIC, H2S_LEVELS = [1213.0, 2719.4, 2736.7], [1182.57, 2353.91, 2614.39, 2628.46]
WATER_HARMONIC = [1664, 3784, 3838]


def frequencies(case, start):
    return case(f"geomopt freq MLmodelIn=m.npz XYZfile={start} overwrite")["geometries"][0]["frequencies"]


def test_bond_length_table_to_levels(case):
    assert "atoms=H,Br" in case("createMLmodel XYZfile=curve.txt MLmodelOut=m.npz", 1)
    case("createMLmodel XfileIn=curve.txt Ykey=E MLmodelOut=vectors.npz")
    assert "XYZfile= and atoms=" in case("vibLevels MLmodelIn=vectors.npz", 1)
    case("createMLmodel XYZfile=curve.txt atoms=H,Br MLmodelOut=m.npz")
    levels = case("vibLevels MLmodelIn=m.npz maxEnergy=6000")["energies"]
    np.testing.assert_allclose(levels[1:], [2578.67, 5047.57], atol=0.1)


def test_column_order(case):
    case("createMLmodel XfileIn=a.csv MLmodelOut=m.npz")
    case("useMLmodel MLmodelIn=m.npz XfileIn=b.csv YestFile=y.dat")
    labels = np.loadtxt("a.csv", delimiter=",", skiprows=1)[:3, 3]
    np.testing.assert_allclose(np.loadtxt("y.dat"), labels, atol=2e-4)


def test_customary_mode_numbers(case):
    results = case("vibLevels MLmodelIn=h2co.npz compareLevels=h2co_obs.txt quick")
    assert [mode["symmetry"] for mode in results["modes"]] == ["A1", "A1", "A1", "B1", "B2", "B2"]
    assert len(results["comparison"]["indices"]) == 6
    assert 150 < results["comparison"]["rms"] < 250  # the error of HF/6-31G


def test_cut_last_number(case):
    case("createMLmodel XYZfile=g.xyz Yfile=e.dat MLmodelOut=m.npz YestFile=y.dat")
    assert "contradict" in case.report
    assert np.loadtxt("y.dat")[-1] == pytest.approx(-398.876161361, abs=2e-4)


def test_diatomic_bohr(case):
    assert "XYZunit=bohr" in case("createMLmodel XYZfile=g.xyz Yfile=e.dat MLmodelOut=m.npz", 1)
    case("createMLmodel XYZfile=g.xyz Yfile=e.dat XYZunit=bohr MLmodelOut=m.npz")
    assert case("vibLevels MLmodelIn=m.npz")["energies"][1] == pytest.approx(3967.31, abs=0.5)


def test_ev_as_hartree(case):
    assert case("createMLmodel XYZfile=g.xyz Ykey=REF_energy MLmodelOut=m.npz")["unit"] == "eV"
    np.testing.assert_allclose(frequencies(case, "s.xyz"), H2S_HARMONIC, atol=1)


def test_first_row_dropped(case):
    error = case("createMLmodel XYZfile=g.xyz Yfile=e.dat MLmodelOut=m.npz Nuse=50", 1)
    assert "e.dat, line 1: expected a finite number, found 'FAILED'" in error


@pytest.mark.parametrize("name", ["one_set.xyz", "two_sets.xyz"])
def test_gradient_unit_switches_forces(case, name):
    case(f"createMLmodel XYZfile={name} Ykey=REF_energy Yunit=eV YgradUnit=eV/Angstrom MLmodelOut=m.npz")
    assert "values and gradients" in case.report
    np.testing.assert_allclose(frequencies(case, "start.xyz"), WATER_HARMONIC, atol=2)


def test_h3plus_is_not_in_bohr(case):
    pytest.importorskip("pyscf")
    case("h3p.yaml dryRun")
    assert "CCSD/cc-pVDZ" in case.report


def test_levels_table_semicolon_in_label(case):
    case("createMLmodel XYZfile=curve.xyz MLmodelOut=m.npz")
    found = case("vibLevels MLmodelIn=m.npz maxEnergy=6000 compareLevels=observed.txt compareKey=3")
    assert found["comparison"]["references"] == [2560, 5010]


def test_levels_table_with_J(case):
    case("createMLmodel XYZfile=curve.xyz MLmodelOut=m.npz")
    comparison = case("vibLevels MLmodelIn=m.npz maxEnergy=6000 compareLevels=observed.txt")["comparison"]
    np.testing.assert_allclose(comparison["deviations"], [18.6, 37.5], atol=0.15)
    assert comparison["zero_point"] is None


def test_named_energy_taken_as_hartree(case):
    case("createMLmodel XYZfile=train.xyz Ykey=REF_energy MLmodelOut=m.npz")
    np.testing.assert_allclose(frequencies(case, "start.xyz"), WATER_HARMONIC, atol=2)


@pytest.mark.parametrize("key", ["Ykey=E", ""])
def test_orca_allxyz(case, key):
    results = case(f"estAccMLmodel XYZfile=scan.allxyz {key}")
    assert (results["unit"], results["training"]["n"] + results["test"]["n"]) == ("hartree", 40)
    Path("plain.xyz").write_text(Path("scan.allxyz").read_text().replace(">\n", ""))
    expected = [atoms.positions for atoms in ase.io.read("plain.xyz", ":", format="xyz")]
    data = mlpes.read("scan.allxyz")
    np.testing.assert_array_equal(data.xyz, expected)
    assert data.energies[0] == -76.4176812120


@pytest.mark.parametrize("unit", ["Yunit=eV", ""])
def test_physnet_npz(case, unit):
    results = case(f"estAccMLmodel XYZfile=data.npz {unit}")
    assert "40 geometries of H2O; values and gradients in eV" in case.report
    assert results["test"]["gradients"]["rmse"] < 0.02


def test_python_units(case):
    with np.load("d.npz") as arrays:
        numbers, xyz, energies = np.array([16, 1, 1]), arrays["x"], arrays["ev"]
    with pytest.raises(mlpes.InputError, match='probably unit="eV"'):
        mlpes.fit(mlpes.Dataset(numbers, xyz, energies))
    with pytest.raises(mlpes.InputError, match='length_unit="bohr"'):
        mlpes.fit(mlpes.Dataset(numbers, xyz / BOHR, energies, unit="eV"))
    model = mlpes.fit(mlpes.Dataset(numbers, xyz / BOHR, energies, unit="eV", length_unit="bohr"))
    np.testing.assert_allclose(mlpes.vibrational_levels(model).energies[1:5], H2S_LEVELS, atol=2)


def test_rydberg_heading(case):
    assert case("createMLmodel XYZfile=g.xyz Yfile=e.dat MLmodelOut=m.npz")["unit"] == "Ry"
    np.testing.assert_allclose(frequencies(case, "s.xyz"), H2S_HARMONIC, atol=2)


@pytest.mark.parametrize("name", ["freq1.xyz", "freq1.json", "opttraj1.xyz"])
def test_side_files(case, name):
    line = "geomopt freq MLmodelIn=m.npz XYZfile=s.xyz"
    Path(name).write_text("mine\n")
    assert f"{name}: exists" in case(line, 1)
    assert Path(name).read_text() == "mine\n"
    case(f"{line} overwrite")
    case(f"{line} optXYZ=again.xyz")  # What a run wrote, the next may replace,
    Path(name).write_text(Path(name).read_text() + "a remark\n")
    assert f"{name}: exists" in case(f"{line} optXYZ=third.xyz", 1)  # but not once the user has edited it.


@pytest.mark.parametrize("given", ["", "YgradForces"])
def test_sign_advice_has_no_effect(case, given):
    assert "add YgradNegate" in case(f"estAccMLmodel XYZfile=train.xyz {given}", 1)
    assert case(f"estAccMLmodel XYZfile=train.xyz {given} YgradNegate")["test"]["gradients"]["rmse"] < 0.02
