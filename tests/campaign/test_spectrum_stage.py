"""The end of a campaign: dipoles and a line list, for a made-up water."""

import json
from pathlib import Path

import numpy as np
import pytest
from toy_chemistry import CALCULATOR, NUMBERS, POLAR, WATER, logged, water_dipole, water_geometries

import mlpes
from mlpes.campaign.settings import read_campaign
from mlpes.cli.main import main
from mlpes.molecules.writing import write_xyz
from mlpes.runtime.errors import InputError

E_ANGSTROM = 4.80320471  # debye
START = f"""geometry: grid.xyz
methods:
  - {{calculator: "{POLAR}", parameters: {{flux: -0.2}}, points: 70}}
  - {{calculator: "{CALCULATOR}", points: 12}}
levels: {{maxEnergy: 1800}}
grow: {{tolerance: 20, maxRounds: 1}}
run: {{cores: 1}}
"""


def test_a_finished_campaign_goes_on_to_a_line_list(capsys):
    write_xyz("grid.xyz", NUMBERS, water_geometries(200, spread=0.11))
    Path("water.yaml").write_text(START)
    mlpes.run_campaign("water.yaml")
    energies = logged("toy.log").total()
    section = (
        "spectrum: {temperature: 30, maxEnergy: 1800, maxJ: 2, hitranOut: lines.par, plotOut: lines.svg}"
    )
    Path("water.yaml").write_text(START + section)
    assert main(["water.yaml", "jsonOut=result.json"]) == 1  # One round does not converge.
    result = json.loads(Path("result.json").read_text())
    assert "No dipoles by Water: the calculator gives no dipole" in capsys.readouterr().out
    assert (result["dipoles"]["method"], result["dipoles"]["converged"]) == ("PolarWater", True)
    assert logged("toy.log").total() == energies + result["dipoles"]["points"] == energies + 30
    assert all(Path(name).stat().st_size for name in result["files"]) and "lines.par" in result["files"]

    computed, probes = mlpes.read("water.campaign/dipoles.xyz"), water_geometries(20, seed=1, spread=0.04)
    assert computed.dipoles == pytest.approx(E_ANGSTROM * water_dipole(computed.xyz, -0.2), abs=1e-8)
    learned = mlpes.load("water.campaign/model.npz").dipoles(probes)
    assert learned == pytest.approx(E_ANGSTROM * water_dipole(probes, -0.2), abs=2e-3)
    wavenumbers = np.array([float(line[3:15]) for line in Path("lines.par").read_text().splitlines()])
    assert (wavenumbers < 200).any() and (np.abs(wavenumbers - result["energies"][1]) < 100).any()
    assert main(["water.yaml", "status"]) == 0  # Its own files are no obstacle.


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("spectrum: {temprature: 300}", "line 3: unknown key 'temprature' in spectrum"),
        ("spectrum: {plotOut: lines.gif}", "line 3: .*ends in .png"),
        ("spectrum: {dipoles: {points: 3}}", "line 3: .*at least 10 points"),
        ("spectrum:\ngrow: {target: surface}", "line 3: .*target is the surface"),
        ("spectrum: {dipoles: {program: orca, method: HF/SVP}}", "line 3: .*add a dipolePattern"),
        ("spectrum: {hitranOut: water.xyz}", "water.xyz: would be replaced"),
        ("spectrum: {exomolOut: a, hitranOut: a.pf}", "name of two"),
        ("spectrum: {exomolOut: nowhere/a}", "folder does not exist"),
    ],
)
def test_a_wrong_section_is_refused_before_any_work(rest, message):
    Path("water.xyz").write_text(f"3\n\n{WATER}\n")
    Path("water.yaml").write_text(f'geometry: water.xyz\nmethods: [{{calculator: "{POLAR}"}}]\n{rest}\n')
    with pytest.raises(InputError, match=message):
        mlpes.run_campaign("water.yaml")
    assert not Path("water.campaign").exists()


def test_an_empty_section_takes_the_defaults():
    Path("water.xyz").write_text(f"3\n\n{WATER}\n")
    Path("water.yaml").write_text(f'geometry: water.xyz\nmethods: [{{calculator: "{POLAR}"}}]\nspectrum:\n')
    assert read_campaign("water.yaml").spectrum.temperature == 296
