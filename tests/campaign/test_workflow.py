import json
import os
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from scipy.spatial.distance import cdist
from toy_chemistry import (
    CALCULATOR,
    HARTREE,
    NUMBERS,
    campaign_text,
    logged,
    start_mlpes,
    wait_for,
    water_energy,
    water_geometries,
)

import mlpes
from mlpes.campaign.ase_backend import ase_method
from mlpes.campaign.fitting import fit_checked
from mlpes.campaign.growth import most_informative
from mlpes.campaign.settings import Campaign
from mlpes.campaign.workflow import run_campaign
from mlpes.cli.main import main
from mlpes.runtime.errors import InputError
from mlpes.scheduler.local import Local


def test_each_pick_is_the_one_that_leaves_the_least_variance():
    generator = np.random.default_rng(0)
    candidates, targets = generator.uniform(-2, 2, (25, 2)), generator.normal(0, 0.5, (10, 2))
    among, linked = (np.exp(-cdist(points, candidates, "sqeuclidean")) for points in (candidates, targets))

    def explained(rows):
        return np.trace(linked[:, rows] @ np.linalg.solve(among[np.ix_(rows, rows)], linked[:, rows].T))

    expected = []
    for _ in range(6):
        expected.append(max(set(range(25)) - set(expected), key=lambda row: explained([*expected, row])))
    assert most_informative(among, linked, 6) == expected


def test_a_wrong_label_is_found_and_right_ones_are_not():
    grid = mlpes.Dataset(NUMBERS, water_geometries(90))
    energies = water_energy(grid.xyz) / HARTREE
    assert fit_checked(grid, [energies])[1] == []
    wrong = int(np.argsort(energies)[30])
    energies[wrong] += 80 / HARTREE
    surface, found = fit_checked(grid, [energies])
    assert [(entry.index, round(entry.deviation)) for entry in found] == [(wrong, 80)]
    assert len(surface.levels[0].examples.xyz) == 89


def test_a_campaign_converges_to_the_levels_of_its_costliest_method(capsys):
    Path("water.yaml").write_text(
        campaign_text("levels: {maxEnergy: 2000}\ngrow: {tolerance: 0.05}\nrun: {cores: 1}")
    )
    assert main(["water.yaml", "dryRun"]) == 0
    assert not Path("water.campaign").exists()
    assert main(["water.yaml", "jsonOut=result.json"]) == 0
    result = json.loads(Path("result.json").read_text())
    start = Atoms(NUMBERS, water_geometries(1, spread=0)[0])
    exact = mlpes.vibrational_levels(lambda xyz: water_energy(xyz, refinement=1), 2000, atoms=start)
    assert result["ending"] == "converged"
    assert [result["zero_point"], *result["energies"]] == pytest.approx(
        [exact.zero_point, *exact.energies], abs=0.05
    )
    report = capsys.readouterr().out
    assert report.index("core-seconds") < report.index("Round 1:")
    assert mlpes.load("water.campaign/model.npz").energies(start.positions) == pytest.approx(
        mlpes.read("water.campaign/labels-2.xyz").energies[0], abs=1e-4
    )
    made = logged("toy.log")
    Path("water.yaml").write_text(
        Path("water.yaml").read_text().replace("2000}", "2000, masses: [16, 2, 2]}")
    )
    assert main(["water.yaml", "status"]) == 0
    assert "nothing to compute" in capsys.readouterr().out
    assert logged("toy.log") == made
    assert set(made.values()) == {1}


def test_a_campaign_never_writes_over_files_that_are_not_its_own(capsys):
    Path("water.yaml").write_text(campaign_text("workDir: ."))
    Path("model.npz").write_text("mine")
    assert main(["water.yaml"]) == 1
    assert "model.npz: would be replaced" in capsys.readouterr().err


def test_failed_points_are_replaced_and_the_budget_is_kept(monkeypatch):
    grid = mlpes.Dataset(NUMBERS, water_geometries(300))
    methods = [ase_method(CALCULATOR, {"fails_beyond": 1.2})]
    campaign = Campaign(
        geometries=grid,
        methods=methods,
        points=[30],
        work_dir="work",
        target="surface",
        tolerance=1e-9,
        engine=Local(1),
    )
    # Nothing is timed here: a budget of no seconds at all must stop any round that is not yet computed.
    with pytest.raises(InputError, match="more than the budget"):
        run_campaign(replace(campaign, budget=1e-12))
    first = run_campaign(replace(campaign, max_rounds=1))
    assert (first.ending, len(first.surface.training_xyz)) == ("rounds", 30)
    failed = [index for _, index, _ in first.study.outcomes[0].failures]
    assert failed
    assert np.linalg.norm(grid.xyz[failed, 1] - grid.xyz[failed, 0], axis=1).min() > 1.2
    for name in ("labels-2.xyz", "labels-1.backup.xyz", "labels-2024.xyz"):
        Path("work", name).touch()
    assert run_campaign(replace(campaign, budget=1e-12)).ending == "budget"
    kept = {path.name for path in Path("work").glob("labels-*")}
    assert kept == {"labels-1.xyz", "labels-1.backup.xyz", "labels-2024.xyz"}
    assert logged("toy.log").total() == 30
    assert len(run_campaign(replace(campaign, max_rounds=2)).surface.training_xyz) >= 45


def test_a_campaign_killed_at_random_points_resumes_to_the_same_result(monkeypatch):
    for name in ("whole", "killed"):
        Path(f"{name}.yaml").write_text(
            campaign_text("grow: {target: surface, maxRounds: 2}\nrun: {cores: 2}")
        )
    assert main(["whole.yaml"]) == 1  # Two rounds do not converge.
    total = logged("toy.log").total()
    Path("toy.log").unlink()
    generator = np.random.default_rng(6)
    # One kill falls in each third of the calculations: the grid, the first labels and the growth.
    points = (total * (np.array([0, 0.55, 0.85]) + generator.uniform(0, 1, 3) * [0.55, 0.3, 0.1])).astype(int)
    monkeypatch.setenv("TOY_PAUSE", "0.003")
    for point, how in zip(points, (signal.SIGKILL, signal.SIGINT, signal.SIGKILL)):
        run = start_mlpes("killed.yaml", process_group=0)
        wait_for(lambda point=point: logged("toy.log").total() >= point, run)
        time.sleep(generator.uniform(0, 0.01))
        os.killpg(run.pid, how)
        assert "Traceback" not in run.communicate()[0]
    assert main(["killed.yaml"]) == 1
    for name in ("grid.xyz", "labels-1.xyz", "labels-2.xyz"):
        assert Path("killed.campaign", name).read_text() == Path("whole.campaign", name).read_text()
    probes = water_geometries(20, seed=5)
    killed, whole = (
        mlpes.load(f"{name}.campaign/model.npz").energies(probes) for name in ("killed", "whole")
    )
    assert killed.tolist() == whole.tolist()
    # Each of the two workers may have been killed between finishing a calculation and storing it.
    assert logged("toy.log").total() <= total + 2 * len(points)
