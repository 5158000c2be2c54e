import pytest
from manual.reader import Terminal
from simulation.conftest import ammonia, pyramid  # noqa: F401
from toy_chemistry import HARTREE, water_energy, water_geometries

import mlpes


@pytest.fixture
def terminal(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Terminal(capsys)


@pytest.fixture(scope="session")
def small_grid(ch3cl):
    return ch3cl[:2000]


@pytest.fixture(scope="session")
def surface(small_grid):
    """CH3Cl, good for its lowest levels to a few cm-1."""
    return mlpes.fit(small_grid[mlpes.sample(small_grid, 300)])


@pytest.fixture(scope="session")
def water():
    """Labelled geometries of a made-up water, whose levels take a moment where CH3Cl's take many seconds."""
    xyz = water_geometries(200, spread=0.1)
    return mlpes.Dataset([8, 1, 1], xyz, water_energy(xyz) / HARTREE)
