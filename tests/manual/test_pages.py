"""Every fenced block of the README and the docs is run by the walk of its page, or is listed in NOT_RUN.

A walk supplies the files that its page takes for granted, and adds keywords that make long runs short.
"""

import os
import re
import shlex
import shutil
import sysconfig
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from manual.reader import PAGES, ROUGH, Page, check_named_things
from spectra.references import point_charges
from toy_chemistry import HARTREE, WATER, water_energy
from toy_surfaces import toy_data

import mlpes
from mlpes.campaign.settings import read_campaign
from mlpes.molecules.writing import write_values, write_xyz

# Commands that are only checked for their keywords, scripts, options and extras.
NOT_RUN = {
    r"pip install ": "installs; .ci/run does so itself",
    r"pytest\b|\.ci/run$": "runs these tests",
    r"python benchmarks/": "is slow, and most benchmarks need other programs or other people's data",
    r"mlpes .* device=gpu": "needs a GPU",
}
SMALL_CAMPAIGN = {
    "cc-pVTZ": "6-31G",
    "cc-pVDZ": "6-31G",
    "points: 5000": "points: 500",
    "tolerance: 0.1": "tolerance: 1",
}
WALKS = {}


def walk(function):
    """Register the walk of the page that the function is named after."""
    WALKS[function.__name__] = function
    return function


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_page(path, terminal, request):
    page = Page(path, terminal)
    if path.stem.lower() in WALKS:
        WALKS[path.stem.lower()](page, request.getfixturevalue)
    for language, text in page.left:
        listed = language == "sh" and any(re.match(pattern, text) for pattern in NOT_RUN)
        assert listed, f"{path.name} has a block that is neither run nor listed in {__file__}:\n{text}"
        check_named_things(text)


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("sh\nmlpes example cost", "neither run nor listed"),
        ("python\nimport mlpes", "neither run nor listed"),
        ("sh\npython benchmarks/files.py --no-such-option", "no-such-option"),
        ("sh\nmlpes example cost device=gpu noSuchKeyword=1", "unknown keyword"),
    ],
)
def test_a_new_or_stale_block_fails(block, complaint, terminal, request):
    Path("new.md").write_text(f"```{block}\n```\n")
    with pytest.raises((AssertionError, mlpes.InputError), match=complaint):
        test_page(Path("new.md"), terminal, request)


def test_every_walk_has_its_page():
    assert set(WALKS) <= {path.stem.lower() for path in PAGES}


def write_data(data, geometries, energies):
    write_xyz(geometries, data.numbers, data.xyz)
    write_values(energies, data.energies)


def rms_cm1(estimates, references):
    return HARTREE * np.sqrt(np.mean((estimates - references) ** 2))


@walk
def readme(page, fixture):
    # Once, the installed program itself.
    page.terminal(f"{shlex.quote(sysconfig.get_path('scripts'))}/{page.take('sh', 'mlpes example ch3cl')}")
    assert page.run("mlpes ch3cl.inp", "Nuse=3000")["test"]["rmse_cm1"] < 400
    write_data(fixture("water"), "geometries.xyz", "energies.dat")
    assert page.run("mlpes createMLmodel")["cross_validation"]["rmse_cm1"] < 20
    assert {"v1", "v2", "v3"} <= set(page.run("mlpes vibLevels")["assignments"])


@walk
def tutorial(page, fixture):
    pytest.importorskip("pyscf")
    page.run("mlpes example water")
    campaign = Path("water.yaml").read_text()
    for large, small in SMALL_CAMPAIGN.items():
        campaign = campaign.replace(large, small)
    Path("water.yaml").write_text(campaign)
    light = page.run("mlpes water.yaml")
    assert light["ending"] == "converged" and light["assignments"] == ["0", "v2", "2v2", "v1", "v3"]
    page.shows("Plan for round", page.terminal.printed.replace("6-31G", "cc-pVTZ"))
    heavy = page.run("water.campaign/model.npz")
    assert heavy["energies"][1] / light["energies"][1] == pytest.approx(0.74, abs=0.01)

    page.run("> rough.xyz")
    assert page.run("mlpes makeGrid")["minimum_energy"] == pytest.approx(-76.0271, abs=1e-4)
    chosen = page.run("mlpes sample")["train"]
    assert (
        page.terminal("mlpes sample XYZfile=grid.xyz sampling=balanced Ntrain=300")["train"][:150] == chosen
    )
    assert page.run("mlpes label")["computed"] == 150
    page.run("mlpes createMLmodel")
    assert page.run("MLmodelIn=water.npz")["energies"][1] == pytest.approx(1625, abs=20)

    page.run("mlpes example ch3cl_ccsdt")
    page.run("mlpes ch3cl_ccsdt.inp", "baselineNtrain=300")
    comparison = page.run("compareLevels=", f"maxEnergy=900 {ROUGH}")["comparison"]
    assert comparison["references"] == [733] and comparison["rms"] < 15  # MP2 alone is off by 27.


@walk
def program(page, fixture):
    page.run("mlpes example ch3cl")
    assert page.run("mlpes ch3cl.inp", "Nuse=1000")["training"]["n"] == 100
    assert page.run("mlpes ch3cl.inp", "Nuse=1000")["training"]["n"] == 500
    page.run("MLmodelIn=ch3cl.npz")
    assert rms_cm1(np.loadtxt("ch3cl_estimates.dat"), fixture("ch3cl").energies) < 500

    grid = fixture("water")
    write_xyz("grid.xyz", grid.numbers, grid.xyz)
    chosen = np.array(page.run("XYZtrainOut=chosen.xyz")["train"]) - 1
    write_values("energies.dat", grid.energies[chosen])
    page.run("mlpes createMLmodel XYZfile=chosen.xyz")
    page.run("mlpes useMLmodel")
    estimates = np.loadtxt("estimates.dat")
    assert rms_cm1(estimates, grid.energies) < 300
    page.run("mlpes createMLmodel XYZfile=grid.xyz")
    assert rms_cm1(np.loadtxt("estimates.dat"), estimates) < 1
    page.run("XYZnewOut=new.xyz")
    assert np.array_equal(np.loadtxt("more.dat")[: len(chosen)], chosen + 1)
    assert len(mlpes.read("new.xyz")) == len(chosen) // 2

    names = ("grid.xyz", "hf.dat"), ("some.xyz", "mp2.dat"), ("few.xyz", "ccsdt.dat")
    for refinement, (count, files) in enumerate(zip((200, 60, 30), names)):
        energies = water_energy(grid.xyz, refinement) / HARTREE
        write_data(replace(grid, energies=energies)[:count], *files)
    Path("levels.inp").write_text(page.take("text", "baselineXYZfile"))
    page.terminal("mlpes levels.inp")
    assert (
        rms_cm1(mlpes.load("ccsdt.npz").energies(grid.xyz), energies) < rms_cm1(grid.energies, energies) / 5
    )


@walk
def python(page, fixture):
    assert HARTREE * page.python("mlpes.fit(")["errors"].std() < 400
    assert page.python("kreg =")["kreg"].info["model"] == "KREG"
    first, second = page.python("learning_curve(")["curve"].means
    assert second < first / 2
    assert page.python("BFGS")["atoms"].get_distance(0, 1) == pytest.approx(1.785, abs=0.003)


@walk
def files(page, fixture):
    from ase import Atoms
    from ase.calculators.singlepoint import SinglePointCalculator

    page.terminal("mlpes example ch3cl")
    write_data(fixture("water"), "grid.xyz", "energies.dat")
    written = toy_data("water", 5, gradients=True)
    for xyz, energy, gradient in zip(written.xyz, written.energies, written.gradients):
        atoms = Atoms(written.numbers, xyz)
        atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=-gradient)
        atoms.write("ethanol.xyz", append=True)
    data = page.python("mlpes.read(", mlpes=mlpes)["data"]
    assert data.unit == "kcal/mol" and data.gradients == pytest.approx(written.gradients, abs=1e-7)
    assert page.python("dipole_key=")["data"].dipoles[0] == pytest.approx([0, 0, -2.1645], abs=1e-4)
    assert page.take("text", "permutations of").strip() in "\n".join(fixture("surface").info["summary"])
    Path("h2s.dat").write_text(page.take("text", "V (cm-1)"))
    grid = mlpes.read("h2s.dat", atoms="H-S-H")
    assert grid.unit == "cm-1" and Atoms(grid.numbers, grid.xyz[0]).get_angle(0, 1, 2) == pytest.approx(100)
    Path("h2o2.dat").write_text(page.take("text", "# O 1 roo"))
    assert Atoms("O2H2", mlpes.read("h2o2.dat").xyz[0]).get_dihedral(2, 0, 1, 3) == pytest.approx(112.5)


@walk
def levels(page, fixture):
    fixture("surface").save("surface.npz")
    light = page.run("mlpes vibLevels", f"maxEnergy=900 {ROUGH}")
    heavy = page.run("masses=", f"maxEnergy=900 {ROUGH}")
    assert light["energies"][1] == pytest.approx(760, abs=5)
    assert heavy["energies"][1] == pytest.approx(720, abs=10)

    model = mlpes.fit(fixture("water"))
    exact = page.python("vibrational_levels(", mlpes=mlpes, model=model, function=water_energy)["levels"]
    assert 0.95 < page.python("states.matrix(")["bond"][0, 0] < 1
    model.save("water.npz")
    Path("observed.txt").write_text(page.take("text", "observed"))
    compared = page.terminal("mlpes vibLevels MLmodelIn=water.npz compareLevels=observed.txt maxEnergy=3000")
    assert compared["energies"][1] == pytest.approx(exact.energies[1], abs=0.1)
    assert compared["comparison"]["references"] == [1594.7]


@walk
def spectra(page, fixture):
    water, dipole = fixture("water"), point_charges(-0.66, 0.33, 0.33)
    model = mlpes.fit(replace(water, dipoles=dipole(water.xyz)))
    model.save("water.npz")
    levels, written = page.run("mlpes rovibLevels"), page.run("mlpes spectrum")["spectrum"]
    found = page.python("line_list(", mlpes=mlpes, model=model, function=water_energy, dipole_function=dipole)
    assert levels["energies"] == pytest.approx(found["lines"].states.energies, abs=0.1)
    assert written["lines"] == len(found["result"]) == len(Path("water.trans").read_text().splitlines())


@walk
def simulations(page, fixture):
    model, pyramid = fixture("ammonia"), fixture("pyramid")
    model.save("model.npz")
    write_xyz("guess.xyz", model.numbers, pyramid(-0.45))
    (minimum,) = page.run("mlpes geomopt")["geometries"]
    (saddle,) = page.run("mlpes ts")["geometries"]
    assert saddle["energy"] - minimum["energy"] == pytest.approx(0.24, abs=0.01)
    assert min(saddle["frequencies"]) < 0 < min(minimum["frequencies"])
    assert 100 < page.run("mlpes MD", "trun=200")["mean_temperature"] < 500
    modes = page.python("normal_modes(", model=model)["modes"]
    assert modes.wavenumbers == pytest.approx(minimum["frequencies"], abs=1)


@walk
def dipoles(page, fixture):
    page.run("mlpes example ch3cl")
    assert page.run("mlpes createMLmodel", "Nuse=300 Ntrain=60")["test"]["dipoles"]["rmse"] < 0.1
    page.run("mlpes useMLmodel", "Nuse=300")
    names = page.python("with_dipoles(", mlpes=mlpes, model=fixture("surface"))
    for estimates in (np.loadtxt("dipoles.dat"), names["polar"].dipoles(names["grid"].xyz[:300])):
        assert np.median(np.abs(estimates - names["grid"].dipoles[:300])) < 0.02


@walk
def export(page, fixture):
    if not (shutil.which("gcc") and shutil.which("gfortran")):
        pytest.skip("needs gcc and gfortran")
    model, xyz = fixture("surface"), fixture("small_grid").xyz[1]
    model.save("model.npz")
    coordinates = [f"{value:.12e}" for value in xyz.ravel()]
    Path("main.c").write_text(
        f"#include <stdio.h>\n{page.take('c', 'pes_energy')}"
        f"int main(void) {{ double xyz[] = {{{', '.join(coordinates)}}}, gradient[15];\n"
        'pes_energy_gradient(xyz, gradient); printf("%.12f %.12f", pes_energy(xyz) + pes_check(), '
        "gradient[5]); return 0; }\n"
    )
    use, *calls = page.take("fortran", "pes_energy").splitlines()
    values = ", &\n".join(coordinates).replace("e", "d")
    declarations = ["double precision xyz(3, 5), gradient(3, 5), energy", f"data xyz /{values}/"]
    Path("main.f90").write_text(
        "\n".join([use, *declarations, *calls, "print *, energy, gradient(3, 2)\nend"])
    )
    expected = model.energies(xyz[None])[0], model.gradients(xyz[None])[0, 1, 2]
    for source, compiler in ("pes.c", "gcc"), ("pes.f90", "gfortran"):
        page.run(f"exportFile={source}")
        page.run(compiler)
        assert np.array(page.terminal("./a.out").split(), float) == pytest.approx(expected, abs=1e-7)


@walk
def campaigns(page, fixture):
    pytest.importorskip("pyscf")
    Path("water.xyz").write_text(f"3\n\n{WATER}\n")
    Path("water.yaml").write_text(page.take("yaml", "geometry:") + page.take("yaml", "spectrum:"))
    assert page.terminal("mlpes water.yaml dryRun")["rounds_done"] == 0  # The tutorial runs a campaign.
    assert read_campaign("water.yaml").first_points == [60, 30]
    assert "30 or more dipoles by CCSD(T)/def2-SVPD" in page.terminal.printed
    page.terminal("mlpes example water_spectrum")
    page.terminal("mlpes water_spectrum.yaml dryRun")


@walk
def labels(page, fixture):
    Path("water.xyz").write_text(f"3\n\n{WATER}\n")

    def energies_by(methods):
        Path("other.yaml").write_text(f"geometry: water.xyz\n{methods}")
        return mlpes.label(points, read_campaign("other.yaml").methods[0], "mlpes-work").energies

    points = fixture("water")[:2]
    mlpes.fit(fixture("water")).save("cheap.npz")
    assert energies_by(page.take("yaml", "calculator:")) == pytest.approx(points.energies, abs=1e-5)

    # A script stands in for Psi4.
    Path("psi4.tpl").write_text("molecule {\n{geometry}\n}\n")
    Path("bin").mkdir()
    Path("bin/psi4").write_text('#!/bin/sh\ngrep -q molecule "$1" && echo "Total Energy =  -76.25"\n')
    Path("bin/psi4").chmod(0o755)
    fixture("monkeypatch").setenv("PATH", str(Path("bin").resolve()), prepend=os.pathsep)
    assert energies_by(page.take("yaml", "template:")).tolist() == [-76.25, -76.25]

    pytest.importorskip("pyscf")
    page.run("dipoles XYZfileOut")
    page.run("dipoleMethod")
    mp2, hf = mlpes.read("mp2.xyz").dipoles, mlpes.read("water.xyz", dipole_file="dipoles.dat").dipoles
    assert mp2 == pytest.approx(hf, abs=0.3) and 2 < np.linalg.norm(mp2) < 3


@walk
def clusters(page, fixture):
    page.run("> tasks.txt")
    assert page.run("mlpes runJobs")["computed"] == 2
    page.python("run_commands(")
    assert re.search("small.*large|large.*small", fixture("capsys").readouterr().out)

    # Nothing is submitted, and a Slurm that is installed here is hidden; tests/scheduler starts its own.
    pytest.importorskip("pyscf")
    fixture("monkeypatch").setenv("PATH", os.getcwd())
    write_data(fixture("water"), "points.xyz", "unused.dat")
    assert page.run("mlpes label", "dryRun")["pending"] == 200
    assert "#SBATCH --partition=compute" in page.terminal.printed
    Path("water.yaml").write_text(f"geometry: points.xyz\nmethods: [HF/6-31G]\n{page.take('yaml', 'slurm:')}")
    page.terminal("mlpes water.yaml dryRun")
    assert "#SBATCH --qos=normal" in page.terminal.printed and "module load" in page.terminal.printed


@walk
def cost(page, fixture):
    page.run("mlpes example cost")
    assert page.run("mlpes cost.inp")["mae_over_median"] < 0.15
    assert len(page.run("mlpes useMLmodel")["names"]) == 300
    curves = page.run("mlpes analyzeCost", "lcNtrains=30,200 lcNrepeats=1")["curves"]
    assert list(curves) == ["auto", "bob"] and curves["auto"]["slope"] > 0
    names = page.python("fit_cost(")
    molecules = names["timed"].molecules
    assert (mlpes.load("mine.npz").predict(molecules) < names["model"].upper(molecules, level=0.99)).all()


@walk
def scheduling(page, fixture):
    page.run("mlpes example cost")
    page.run("mlpes cost.inp")
    assert page.run("mlpes pack")["tasks"] == 300
    simulated = page.run("mlpes simulate")
    assert simulated["auto"]["overhead"] < simulated["array"]["overhead"]
    assert len(page.python("pack(")["plan"].bins) == 4
    Path("tasks.txt").write_text(page.take("text", "# name"))
    assert page.terminal("mlpes pack tasksIn=tasks.txt")["core_hours"] == pytest.approx(1.55, abs=0.05)
    assert np.abs(page.python("optimise_within(")["atoms"].get_forces()).max() < 0.01


@walk
def study(page, fixture):
    os.mkdir("docs")
    table = page.run("paper_study.py", "--points 500").splitlines()
    assert len(table) == 32 and Path("docs/study.png").stat().st_size
    assert table[0] in page.text
    rows = [[float(cell.replace(",", "")) for cell in row.split("|")[4:-1]] for row in table[2:]]
    for fewest, most in zip(rows[::5], rows[4::5]):
        assert most[0] < fewest[0] and most[-1] <= most[-2]
