"""Every file in inputs/, made small by overriding keywords."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from manual.reader import ROOT, ROUGH

import mlpes
from mlpes.molecules.writing import write_xyz

INPUTS = ROOT / "inputs"


@pytest.fixture
def run(terminal, small_grid):
    """Runs mlpes beside the inputs, with the start of the CH3Cl grid in place of all of it."""
    shutil.copytree(INPUTS, ".", dirs_exist_ok=True)
    cheap = mlpes.read(Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz", key="hf", limit=len(small_grid))
    comments = [f"hf={hf:.10f} mp2={mp2:.10f}" for hf, mp2 in zip(cheap.energies, small_grid.energies)]
    write_xyz("ch3cl.xyz.gz", small_grid.numbers, small_grid.xyz, comments)
    return lambda arguments: terminal(f"mlpes {arguments}")


def test_every_input_is_run_here():
    source = Path(__file__).read_text()
    assert [path.name for path in INPUTS.iterdir() if f'"{path.name}' not in source] == []


@pytest.mark.parametrize("name", ["water.yaml", "water_spectrum.yaml", "ch3cl_ccsdt.inp"])
def test_copies_of_the_examples_that_the_tutorial_runs(name):
    assert (INPUTS / name).read_text() == (ROOT / "mlpes" / "data" / "examples" / name).read_text()


def test_from_a_grid_to_levels(run, small_grid):
    assert len(run("choose_points.inp")["train"]) == 200
    run("train_on_chosen.inp")
    run("predict_grid.inp")
    errors = np.loadtxt("estimates.dat") - small_grid.energies
    assert errors.std() < 0.002 and np.mean(np.abs(errors) < 1.96 * np.loadtxt("uncertainties.dat")) > 0.8
    assert run("complete_grid.inp")["computed"] == 200
    assert run(f"levels.inp maxEnergy=900 {ROUGH}")["energies"][1] == pytest.approx(760, abs=10)
    assert run(f"isotopologue.inp maxEnergy=900 {ROUGH}")["energies"][1] == pytest.approx(720, abs=10)


def test_learning_curve(run):
    fewer, more = run("learning_curve.inp lcNtrains=40,120")["curve"]
    assert more["rmse"] < fewer["rmse"]


def test_two_levels(run):
    assert run("two_levels.inp Ntrain=60 baselineNtrain=200")["test"]["rmse_cm1"] < 500


def test_the_paper_study_and_the_variations_that_it_names(run):
    variations = re.findall(r"mlpes paper_study.inp (.*)", Path("paper_study.inp").read_text())
    assert variations
    for variation in ["", *variations]:
        results = run(f"paper_study.inp Nuse=500 overwrite {variation}")
        assert len(results["test"]["layers"]) == 4 and "notes" not in results


def test_a_grid_and_its_labels(run):
    pytest.importorskip("pyscf")
    carbon, oxygen, *_ = np.array(run("make_grid.inp Npoints=200 method=HF/STO-3G")["minimum"])
    assert np.linalg.norm(carbon - oxygen) == pytest.approx(1.217, abs=0.001)
    assert run("label_grid.inp Npoints=3")["computed"] == 3
    assert mlpes.read("formaldehyde_mp2.xyz").energies == pytest.approx(-114.15, abs=0.1)
