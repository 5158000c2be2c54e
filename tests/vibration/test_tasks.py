"""vibLevels and completeGrid, on models of a water-like potential."""

import csv
import json

import numpy as np
import pytest
from vibration import potentials

import mlpes
from mlpes.cli.main import main
from mlpes.molecules.writing import write_indices, write_values, write_xyz
from mlpes.vibration.observed import read_observed

WATER, ATOMS = potentials.water()
HARTREE = 219474.6313632


def sampled(count, spread):
    xyz = ATOMS.positions + spread * np.random.default_rng(0).uniform(-1, 1, (count, 3, 3))
    return mlpes.Dataset(ATOMS.numbers, xyz, WATER(xyz) / HARTREE - 76)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    mlpes.fit(sampled(300, 0.22)).save(folder / "wide.npz")
    mlpes.fit(sampled(120, 0.22)).save(folder / "sparse.npz")
    mlpes.fit(sampled(120, 0.04)).save(folder / "narrow.npz")
    return folder


@pytest.fixture(scope="module")
def exact():
    return mlpes.vibrational_levels(WATER, 4000, atoms=ATOMS)


@pytest.fixture
def run(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def results(task, *words):
        assert main([task, f"MLmodelIn={models / 'wide.npz'}", "jsonOut=out.json", "overwrite", *words]) == 0
        return json.loads((tmp_path / "out.json").read_text())

    return results


def test_a_model_gives_the_levels_of_the_potential_that_it_learned(run, exact, capsys):
    results = run("vibLevels", "maxEnergy=4000", "tolerance=0.05", "levelsOut=levels.csv")
    assert results["energies"] == pytest.approx(exact.energies, abs=0.3)
    assert results["zero_point"] == pytest.approx(exact.zero_point, abs=0.3)
    assert "Harmonic" in capsys.readouterr().out
    assert read_observed("levels.csv").energies == pytest.approx(results["energies"][1:], abs=1e-3)


def test_an_isotopologue_needs_no_new_model(run):
    masses = [15.99491462, 1.00782503, 2.01410178]
    results = run("vibLevels", "maxEnergy=3000", "quick", "masses=" + ",".join(map(str, masses)))
    expected = mlpes.vibrational_levels(WATER, 3000, atoms=ATOMS, masses=masses)
    assert results["energies"] == pytest.approx(expected.energies, abs=0.5)


def test_two_models_are_compared(run, models, tmp_path):
    results = run("vibLevels", "quick", f"compareModel={models / 'sparse.npz'}", "plotOut=plot.png")
    deviations = np.array(results["energies"][1:]) - results["comparison"]["references"]
    assert results["comparison"]["rms"] == pytest.approx(np.sqrt(np.mean(deviations**2)))
    assert 0 < results["comparison"]["largest"] < 5
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_observed_levels_are_paired_by_their_assignment(run, exact, tmp_path):
    v1, v2, _ = exact.fundamentals
    (tmp_path / "observed.txt").write_text(f"Band centres\nv1 {v1 + 45}\nv2 {v2 - 3}\n")
    comparison = run("vibLevels", "quick", "compareLevels=observed.txt")["comparison"]
    assert comparison["deviations"] == pytest.approx([3, -45], abs=0.5)  # though v3 lies nearer to the first


def test_levels_beyond_the_data_are_refused(models, capsys):
    assert main(["vibLevels", f"MLmodelIn={models / 'narrow.npz'}"]) == 1
    assert "beyond the training data" in capsys.readouterr().err


def test_the_wrong_number_of_masses_is_refused(models, capsys):
    assert main(["vibLevels", f"MLmodelIn={models / 'wide.npz'}", "masses=16,1"]) == 1
    assert "O1, H2, H3" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "v2 1594.7\n2v2+v3 6871.5\n",
        "1594.7\tν2\r\n\r\n6871.5\t2ν2+ν3",
        "Water\nband;observed (cm-1);calculated\nNU2;1594,7;1590\nnu3 + 2nu2;6871,5;6870\n",
        "v1,v2,v3,E\n0,0,0,0.0\n0,1,0,1594.7\n0,2,1,6871.5\n",
        "v1 v2 v3 nu0 calc\n0 0 0 4638.3 4630\n0 1 0 1594.7 1590\n0 2 1 6871.5 6870\n",
        "v2 1594.7\nv2+v3+v2 6871.5\n",
    ],
)
def test_tables_as_people_write_them(text, tmp_path):
    (tmp_path / "table").write_text(text, encoding="utf-8")
    table = read_observed(tmp_path / "table")
    assert table.energies.tolist() == [1594.7, 6871.5]
    assert [{mode: n for mode, n in row.items() if n} for row in table.quanta] == [{2: 1}, {2: 2, 3: 1}]


@pytest.mark.parametrize(
    "text, message",
    [
        ("1594.7 1590.1\n3657.1 3650.2\n", "compareKey"),
        ("v1 v2 E\n0 1 1594.7\n0.5 0 3657.1\n", "line 3: expected whole numbers"),
        ("v2 n/a\nv1 3657.1\nv3 3755.9\n", "line 1: expected a finite number"),
        ("v2 1594.7\nv1*2 7201.5\n", "line 2: expected an assign"),
    ],
)
def test_unclear_tables_are_refused(text, message, tmp_path):
    (tmp_path / "table").write_text(text)
    with pytest.raises(mlpes.InputError, match=message):
        read_observed(tmp_path / "table")


def test_the_completed_grid_keeps_computed_energies_and_marks_the_rest(run):
    grid, rows = sampled(400, 0.2), np.arange(0, 400, 7)[::-1]
    grid.xyz[1] *= 3
    write_xyz("grid.xyz", grid.numbers, grid.xyz)
    write_indices("rows.dat", rows)
    write_values("energies.dat", grid.energies[rows] + 1e-6)
    words = "completeGrid", "XYZfile=grid.xyz", "iTrainIn=rows.dat", "Yfile=energies.dat"
    assert run(*words, "gridOut=full.xyz")["computed"] == len(rows)
    full = mlpes.read("full.xyz")
    assert full.unit == "hartree"
    assert full.energies[rows] == pytest.approx(grid.energies[rows] + 1e-6, abs=1e-12)
    assert np.median(np.abs(full.energies - grid.energies)) * HARTREE < 0.5
    run(*words, "gridOut=full.csv")
    with open("full.csv") as stream:
        sources = [row["source"] for row in csv.DictReader(stream)]
    assert sources[:3] == ["computed", "extrapolated", "predicted"]


def test_energies_of_another_method_cannot_complete_a_grid(models, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    grid = sampled(50, 0.2)
    write_xyz("grid.xyz", grid.numbers, grid.xyz)
    write_values("energies.dat", grid.energies + 0.2)
    words = ["completeGrid", f"MLmodelIn={models / 'wide.npz'}", "XYZfile=grid.xyz", "Yfile=energies.dat"]
    assert main([*words, "gridOut=full.xyz"]) == 1
    assert "same method" in capsys.readouterr().err
    assert not (tmp_path / "full.xyz").exists()
