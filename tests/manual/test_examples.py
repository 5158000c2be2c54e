"""Every script in examples/, at a small size."""

import re
import runpy
from pathlib import Path

import pytest
from manual.reader import ROOT

from mlpes.cost.timings import read_costs, read_molecules


def numbers_after(label, printed):
    line = re.search(rf"^{re.escape(label)}[: ](.*)", printed, re.M)
    assert line, printed
    return [float(number) for number in re.findall(r"\d+\.?\d*", line[1])]


def test_every_script_has_its_test():
    assert [path.name for path in ROOT.glob("examples/*.py") if f"test_{path.stem}" not in globals()] == []


def test_ch3cl_ccsdt(terminal):
    printed = terminal("python examples/ch3cl_ccsdt.py --baseline 300 --tolerance 30")
    assert numbers_after("CCSD(T)", printed)[-1] < 15 < numbers_after("MP2", printed)[-1] < 40


def test_ch3cl_levels(terminal):
    printed = terminal("python examples/ch3cl_levels.py --share 0.005 --max-energy 900 --tolerance 30")
    assert numbers_after("v3", printed)[0] == pytest.approx(760, abs=10)


def test_paper_study(ch3cl):
    """The walk of docs/study.md runs the script. Only large sets reach these two ways of tuning."""
    tune = runpy.run_path(str(ROOT / "examples" / "paper_study.py"))["tune"]
    tune.__globals__.update(FULL_SEARCH_UP_TO=50, NEARBY_SEARCH_UP_TO=150)
    before = {"sigma": 2.0, "ridge": 1e-8}
    assert 1 <= tune(ch3cl[:100], {"model": "kreg", "prior": "mean"}, before)["sigma"] <= 2
    assert tune(ch3cl[:200], {}, before) == before


def test_simulations(terminal):
    printed = terminal("python examples/simulations.py 200")
    assert numbers_after("C-Cl bond", printed)[0] == pytest.approx(1.785, abs=0.005)
    assert 200 < numbers_after("Mean temperature", printed)[0] < 400
    assert "pes_energy_gradient" in Path("pes.f90").read_text()


def test_time_molecules(terminal):
    pytest.importorskip("pyscf")
    terminal("python examples/time_molecules.py timed.xyz --count 3 --largest 2 --basis STO-3G")
    assert (read_costs(read_molecules("timed.xyz")) > 0).tolist() == [True] * 3


def test_toy_costs(terminal):
    printed = terminal("python examples/toy_costs.py toy_costs.png --spacing 1")
    assert numbers_after("| Rosenbrock | Nelder-Mead", printed)[0] == pytest.approx(82, abs=8)
    assert len(printed.splitlines()) == 8 and Path("toy_costs.png").stat().st_size


def test_water_spectrum(terminal):
    pytest.importorskip("pyscf")
    printed = terminal("python examples/water_spectrum.py --points 60")
    assert numbers_after("v2", printed)[0] == pytest.approx(1625, abs=20)
