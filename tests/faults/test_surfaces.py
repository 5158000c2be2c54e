"""Grids, scans and labels that once gave a confident wrong number. Each folder in `surfaces/` is one case."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from toy_chemistry import NUMBERS, WATER, water_energy, water_geometries

import mlpes
from mlpes.cli.main import main

H2S_HARMONIC, H2S_LEVELS = [1213.0, 2719.4, 2736.7], [1182.57, 2353.91, 2614.39, 2628.46]
TRAIN = "createMLmodel XYZfile=g.xyz Yfile=e.dat MLmodelOut=m.npz"
TEST = "useMLmodel MLmodelIn=m.npz XYZfile=t.xyz Yfile=t.dat YuncertaintyFile=u.dat"


def assert_covered(result, exact):
    errors = np.abs(np.array(result["energies"][1 : len(exact) + 1]) - exact)
    assert (errors < 4 * np.array(result["surface_errors"][1 : len(exact) + 1]) + 0.02).all()


def test_one_outlier(case):
    (suspect,) = case(TRAIN)["suspects"]
    assert (suspect["index"], round(suspect["deviation"])) == (143, 50)
    assert "set aside: point 143" in case.report
    (found,) = case("geomopt freq MLmodelIn=m.npz XYZfile=s.xyz")["geometries"]
    np.testing.assert_allclose(found["frequencies"], H2S_HARMONIC, atol=0.1)
    assert max(found["surface_errors"]) < 0.1
    levels = case("vibLevels MLmodelIn=m.npz")
    np.testing.assert_allclose(levels["energies"][1:], H2S_LEVELS, atol=0.02)
    assert all(levels["converged"])
    # Points are named by their place in the file, whichever of them are trained on.
    Path("train.dat").write_text("\n".join(map(str, range(300, 60, -1))))
    for model in ("", "MLmodelType=KREG prior=mean"):
        result = case(f"{TRAIN} sampling=user-defined iTrainIn=train.dat overwrite {model}")
        assert [suspect["index"] for suspect in result["suspects"]] == [143]


def test_duplicates(case):
    assert [suspect["index"] for suspect in case(TRAIN)["suspects"]] == list(range(301, 331))
    assert case(TEST)["test"]["rmse_cm1"] < 1


def test_product_grid(case):
    reported, tested = case(TRAIN)["cross_validation"]["rmse_cm1"], case(TEST)["test"]
    # The report is for the grid's whole volume, so it is about three times the error of these test points.
    assert 1 < reported / tested["rmse_cm1"] < 4
    assert tested["coverage"] > 0.9
    assert_covered(case("vibLevels MLmodelIn=m.npz"), H2S_LEVELS)


def test_levels_converged(case):
    case(TRAIN)
    levels = case("vibLevels MLmodelIn=m.npz")
    assert_covered(levels, H2S_LEVELS)
    assert not any(levels["converged"])
    assert "the surface limits 5 of 5 levels" in case.report


def test_scan_fixed_angle(case):
    assert case(TRAIN)["unmoved"] == ["the angle H2-S1-H3 is 92.3 degrees"]
    for task in ("freq XYZfile=s.xyz", "geomopt XYZfile=s.xyz", "ts XYZfile=s.xyz", "vibLevels extrapolate"):
        assert "never sampled" in case(f"{task} MLmodelIn=m.npz", 1)


def test_scan_freq(case):
    assert case(TRAIN)["unmoved"] == ["the distance S1-H2 equals the distance S1-H3"]
    (found,) = case("geomopt MLmodelIn=m.npz XYZfile=s.xyz")["geometries"]  # Symmetry keeps the bonds equal.
    assert np.linalg.norm(np.subtract(*found["xyz"][:2])) == pytest.approx(1.3359, abs=3e-4)
    assert "never sampled" in case("geomopt freq MLmodelIn=m.npz XYZfile=s.xyz overwrite", 1)
    xyz = mlpes.read("t.xyz", "t.dat").xyz
    unequal = np.ptp(np.linalg.norm(xyz[:, 1:] - xyz[:, :1], axis=2), axis=1) > 0.02
    assert mlpes.load("m.npz").outside(xyz[unequal]).all()


def test_diatomic_curve_smoothed(case):
    assert not case("createMLmodel XYZfile=curve.xyz MLmodelOut=m.npz")["suspects"]
    levels = case("vibLevels MLmodelIn=m.npz maxEnergy=8000")
    np.testing.assert_allclose(levels["energies"][1:], [2578.53, 5047.25, 7406.14], atol=0.1)


def test_kreg_levels_feel_extrapolation(case):
    morse = [4102.7, 7951.0, 11544.9, 14884.4, 17969.5]
    case("createMLmodel XYZfile=curve.xyz sigma=0.15 lambda=1e-12 eqXYZfileIn=ref.xyz MLmodelOut=k.npz")
    levels = case("vibLevels MLmodelIn=k.npz maxEnergy=19000")
    assert_covered(levels, morse)
    assert not any(levels["converged"])


def test_weights_in_the_harmonic_limit(case):
    masses = "masses=1200,1599.4915,100.7825,100.7825"
    assert min(case(f"vibLevels MLmodelIn=h2co.npz {masses} maxEnergy=200 quick")["weights"]) > 0.995


def test_ase_outside(case):
    atoms = Atoms("SHH", [[0, 0, 0], [1.3359, 0, 0], [-0.05, 1.335, 0]], calculator=mlpes.Calculator("m.npz"))
    with warnings.catch_warnings(record=True, action="always") as seen:
        atoms.get_potential_energy()
        assert not seen
        for distance in (5.0, 6.0):
            atoms.positions[2, 1] = distance
            atoms.get_potential_energy()
    assert ["outside the model's training data" in str(warning.message) for warning in seen] == [True]


ERRATIC = """
import numpy as np
from toy_chemistry import EV, water_energy

class Water:
    def get_potential_energy(self, atoms):
        energy = water_energy(atoms.positions)
        chance = np.random.default_rng(int(np.abs(atoms.positions).sum() * 1e6)).random()
        return (energy + 3000 * (chance < 0.05 and energy > 3000)) / EV - 2000
"""


def run_campaign(rest):
    Path("calc.py").write_text(f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n{ERRATIC}")
    geometry = "".join(f"  {line}\n" for line in WATER.splitlines())
    settings = "grid: {points: 600, maxEnergy: 22000}\nmethods: [{calculator: 'calc.py:Water', points: 50}]\n"
    Path("c.yaml").write_text(
        f"geometry: |\n{geometry}{settings}levels: {{maxEnergy: 3300}}\nrun: {{cores: 1}}\n{rest}"
    )
    status = main(["c.yaml", "jsonOut=r.json", "overwrite"])
    return status, json.loads(Path("r.json").read_text())


def test_campaign_outliers_and_verdict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    status, result = run_campaign("grow: {maxRounds: 2, tolerance: 0.002}")
    assert (status, result["ending"], result["tolerance"]) == (1, "rounds", 0.002)
    assert "maxRounds is reached. Raise it" in capsys.readouterr().out
    status, result = run_campaign("grow: {maxRounds: 6, tolerance: 0.1}")
    assert (status, result["ending"], result["tolerance"]) == (0, "converged", 0.1)
    assert all(result["converged"])
    assert len(result["suspects"]) >= 2
    kept = mlpes.read("c.campaign/labels-1.xyz")
    assert np.ptp(kept.energies * 219474.6313632 - water_energy(kept.xyz)) < 1
    exact = mlpes.vibrational_levels(
        water_energy, 3300, atoms=Atoms(NUMBERS, water_geometries(1, spread=0)[0])
    )
    np.testing.assert_allclose(result["energies"], exact.energies, atol=0.1)
