from pathlib import Path

import numpy as np
import pytest

import mlpes
from mlpes.molecules import reading, text
from mlpes.molecules.writing import write_xyz

OUTPUTS = ("YestFile", "YgradXYZestFile", "hessianEstFile", "YuncertaintyFile", "iOutsideOut")
USE = "useMLmodel MLmodelIn=model.npz XYZfile=grid.xyz"


@pytest.fixture
def grid(program, monkeypatch):
    """200 geometries with shuffled elements, every seventh far outside the data, read 20 or so at a time."""
    program("createMLmodel XYZfile=train.xyz Yfile=y.dat sigma=0.8 lambda=1e-5 MLmodelOut=model.npz")
    data, rows = mlpes.read("train.xyz"), np.arange(200)
    xyz = data.xyz[rows % len(data)] * np.where(rows % 7, 1.0, 1.3)[:, None, None]
    order = [2, 0, 3, 1, 4]
    write_xyz("grid.xyz", data.numbers[order], xyz[:, order])
    monkeypatch.setattr(text, "_BLOCK_CHARACTERS", 2000)
    monkeypatch.setattr(reading, "_PART", 20)
    return data.numbers, xyz


def test_a_grid_in_parts_gives_the_files_of_a_whole_one(program, grid):
    parts = reading.geometry_parts("grid.xyz", like=mlpes.load("model.npz"))
    assert all(10 < len(part) < 50 for part in parts)
    np.savetxt("labels.dat", -0.4 + 1e-4 * np.arange(200))
    whole = program(f"{USE} Yfile=labels.dat " + " ".join(f"{name}=whole_{name}.dat" for name in OUTPUTS))
    streamed = program(f"{USE} " + " ".join(f"{name}=parts_{name}.dat" for name in OUTPUTS))
    assert (streamed["points"], streamed["outside"]) == (200, whole["outside"])
    assert whole["outside"] >= 29
    for name in OUTPUTS:
        found, expected = (Path(f"{kind}_{name}.dat").read_text().split() for kind in ("parts", "whole"))
        np.testing.assert_allclose(np.array(found, float), np.array(expected, float), atol=1e-9)


def test_a_fault_in_the_last_part_is_placed_and_leaves_no_file(program, grid):
    lines = Path("grid.xyz").read_text().splitlines()
    lines[-1] = lines[-1].replace("H", "F")
    Path("grid.xyz").write_text("\n".join(lines) + "\n")
    message = program.fails(f"{USE} YestFile=estimates.dat")
    assert "1400" in message
    assert "geometry 200 is" in message


def test_checks_of_the_whole_file_hold_for_parts(program, grid):
    assert "200 geometries, fewer than" in program.fails(f"{USE} YestFile=estimates.dat Nuse=201")
    assert program(f"{USE} YestFile=first.dat Nuse=130")["points"] == len(np.loadtxt("first.dat")) == 130
    write_xyz("grid.xyz", grid[0], grid[1] / 0.529177)
    assert "look like bohr" in program.fails(f"{USE} YestFile=estimates.dat")
