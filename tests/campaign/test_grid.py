import json
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from toy_chemistry import CALCULATOR, NUMBERS, WATER, logged, water_energy

import mlpes
from mlpes.campaign.cuts import Arm, invert, minimise
from mlpes.campaign.grid import _explore
from mlpes.cli.main import main
from mlpes.geometry.tree_coordinates import TreeCoordinate
from mlpes.runtime.errors import FitError

WATER_SIDES = [0.96, 0.96, 1.92 * np.sin(np.radians(52.25))]
ROUGH = np.array([[0, 0, 0], [0, 0.9, 0.8], [0, -0.75, 0.3]])


@given(st.floats(1, 30_000), st.floats(0, 0.999))
def test_a_cut_is_inverted_to_its_own_energy(energy, chance):
    def morse(distance):
        return 45_000 * (1 - np.exp(-2 * distance)) ** 2

    distances = [0, 0.06, 0.14, 0.24, 0.36, 0.5, 0.7, 0.95]
    arm = Arm(
        0, TreeCoordinate("O-H", "bond", 1, 0.5, 2), 1, 0.1, distances, morse(np.array(distances)).tolist()
    )
    assert morse(invert(arm, np.array([energy]), np.array([chance])) - 1) == pytest.approx(energy, rel=0.02)


def test_a_torsion_is_drawn_in_all_its_wells():
    angles = np.linspace(0, np.pi, 19)
    arm = Arm(
        0,
        TreeCoordinate("", "dihedral", 0, -np.pi, np.pi),
        1,
        0.1,
        list(angles),
        list(500 * (1 - np.cos(3 * angles))),
    )
    found = invert(arm, np.array([500.0, 500, 500, 5000]), np.array([0.1, 0.5, 0.9, 0.25]))
    assert np.degrees(found) == pytest.approx([30, 90, 150, 45], abs=1)


def test_a_start_on_a_saddle_point_still_ends_in_the_minimum():
    linear = np.array([[0, 0, 0], [0, 0, 1.1], [0, 0, -0.9]])
    minimum, _ = _explore(np.array([8, 1, 1]), linear, water_energy, 20_000)
    assert pdist(minimum.xyz) == pytest.approx(WATER_SIDES, abs=1e-3)


def test_a_rough_start_takes_few_batches_to_the_minimum():
    batches = []

    def counted(xyz):
        batches.append(len(xyz))
        return water_energy(xyz) - 1.6e7

    assert pdist(minimise(NUMBERS, ROUGH, counted).xyz) == pytest.approx(WATER_SIDES, abs=1e-3)
    assert len(batches) <= 8
    assert set(batches) == {7}


@pytest.mark.parametrize(("batch", "rows"), [(0, [2]), (1, [0]), (1, [1, 4]), (2, [3]), (2, slice(None))])
def test_failed_calculations_on_the_way_do_not_stop_the_descent(batch, rows):
    calls = count()

    def failing(xyz):
        energies = water_energy(xyz)
        if next(calls) == batch:
            energies[rows] = np.nan
        return energies

    assert pdist(minimise(NUMBERS, ROUGH, failing).xyz) == pytest.approx(WATER_SIDES, abs=1e-3)


def test_a_start_that_cannot_be_computed_is_named_as_such():
    with pytest.raises(FitError, match="starting geometry failed"):
        minimise(NUMBERS, ROUGH, lambda xyz: np.full(len(xyz), np.nan))


def test_an_unbound_molecule_is_named_as_such():
    def repulsion(xyz):
        return 1e5 / np.linalg.norm(xyz[:, 0] - xyz[:, 1], axis=1)

    with pytest.raises(FitError, match="bound"):
        _explore(np.array([2, 2]), np.array([[0, 0, 0], [0, 0, 1.0]]), repulsion, 20_000)


def test_the_task_draws_a_weighted_grid_up_to_the_chosen_energy_and_repeats_it():
    Path("rough.xyz").write_text(f"3\n\n{WATER}\n")
    task = [
        "makeGrid",
        "XYZfile=rough.xyz",
        f"calculator={CALCULATOR}",
        "Npoints=2000",
        "maxEnergy=20000",
        "cores=1",
    ]
    assert main(task) == 0
    grid = mlpes.read("grid.xyz")
    energies = water_energy(grid.xyz)
    assert (len(grid), grid.energies) == (2000, None)
    assert energies[0] < 0.05
    assert 17_000 < energies.max() < 20_400
    assert np.median(energies) == pytest.approx(
        2.15 * 0.13 * 20_000, rel=0.1
    )  # That of the gamma distribution.
    assert main([*task, "XYZfileOut=again.xyz", "jsonOut=again.json"]) == 0
    assert json.loads(Path("again.json").read_text())["computed"] == 0
    assert Path("again.xyz").read_text() == Path("grid.xyz").read_text()
    assert set(logged("toy.log").values()) == {1}
