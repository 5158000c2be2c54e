"""Inputs for labels and clusters that once gave a wrong number or a needless refusal."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from toy_chemistry import start_mlpes

import mlpes
from mlpes.cli.main import main


@pytest.fixture(autouse=True)
def among_the_inputs(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "jobs", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def energies(*keywords):
    assert main(["label", *keywords, "cores=1", "YfileOut=y.dat", "overwrite"]) == 0
    return np.loadtxt("y.dat", ndmin=1)


def learned_costs(molecules, log, *keywords):
    task = ["createCostModel", f"XYZfile={molecules}", f"Yfile={log}", "MLmodelOut=c.npz", "overwrite"]
    assert main([*task, *keywords]) == 0
    return mlpes.load("c.npz").costs


def test_ascii_locale():
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    run = start_mlpes("runJobs", "tasksIn=t.csv", env=ascii_only)
    assert "1 tasks run" in run.communicate()[0]
    assert [log.read_bytes() for log in Path("mlpes-work/logs").iterdir()] == ["é\n".encode()]


def test_charge_ignored(capsys):
    pytest.importorskip("pyscf")
    assert energies("XYZfile=ion.xyz", "method=HF/sto-3g") == pytest.approx([-74.657373], abs=1e-6)
    for contradiction in ("charge=0", "spin=3"):
        assert main(["label", "XYZfile=ion.xyz", "method=HF/sto-3g", contradiction]) == 1
        assert "but the geometry has" in capsys.readouterr().err


def test_crash_behind_pipe(capsys):
    program = ["template=t.tpl", "command=./prog.sh {input} | tee log", "pattern=Total Energy"]
    assert main(["label", "XYZfile=two.xyz", *program, "YfileOut=d.dat"]) == 1
    assert "every calculation failed, the first with: exit status 139" in capsys.readouterr().err
    assert not Path("d.dat").exists()


def test_relativistic_basis():
    pytest.importorskip("pyscf")
    assert energies("XYZfile=w.xyz", "method=MP2/cc-pVDZ-DK") == pytest.approx([-76.280174], abs=1e-6)


def test_runjobs_finished(capsys):
    task = ["runJobs", "tasksIn=t.txt", "overwrite", "jsonOut=r.json"]
    Path("in.txt").write_text("old")
    assert main(task) == 1
    Path("in.txt").write_text("new")
    assert main(task) == 1
    report = json.loads(Path("r.json").read_text())
    assert (sorted(report["failures"]), report["skipped"]) == (["b", "c"], ["a"])
    assert "have changed: a. rerun=NAME" in "".join(capsys.readouterr())
    main([*task, "rerun=a"])
    assert Path("out.txt").read_text() == "new"


def test_sacct_real_log(capsys):
    clean = learned_costs("mols", "clean.txt")
    assert clean[:2].tolist() == [4282, 1979]
    assert learned_costs("mols", "other.txt").tolist() == clean.tolist()
    assert learned_costs("mols", "resub.txt").tolist() == clean.tolist()
    partial = learned_costs("mols", "partial.txt")
    assert partial[:15].tolist() == clean[:15].tolist()
    assert np.isnan(partial[15:]).all()
    report = "".join(capsys.readouterr())
    for count in ("of no molecule: 1", "repeated jobs: 1", "without a completed job: 5"):
        assert count in report


def test_sacct_steps_and_memory():
    assert learned_costs("chains", "steps.txt", "Ykey=Elapsed")[:2].tolist() == [85, 201]
    for log in ("memory.txt", "steps.txt"):
        assert (learned_costs("chains", log, "Ykey=MaxRSS")[:2] * 1024).tolist() == [765, 1809]


def test_sacct_timeout_learned():
    assert np.isnan(learned_costs("chains", "sacct.txt")[11:]).all()
    assert main(["useMLmodel", "MLmodelIn=c.npz", "XYZfile=chains", "YestFile=t.dat"]) == 0
    assert np.loadtxt("t.dat")[-1] == pytest.approx(31_000, rel=0.1)


def test_stale_labels():
    # The edit keeps the file's size and second, which also fools Python's own cache.
    for shift in (-1.0, -2.0):
        Path("settings_.py").write_text(f"SHIFT={shift}")
        os.utime("settings_.py", (1e9, 1e9))
        assert energies("XYZfile=two.xyz", "calculator=calc.py:C") == pytest.approx([shift, shift])


@pytest.mark.parametrize("when", ["pack", "runJobs"])
def test_tasks_of_eight_cores(when, monkeypatch):
    monkeypatch.setattr("mlpes.scheduler.queue.available", lambda: False)
    learned_costs("mols", "clean.txt")
    pack = [
        "pack",
        "MLmodelIn=c.npz",
        "XYZfile=mols",
        "command=orca {name}.inp",
        "cores=48",
        "planOut=p.json",
    ]
    for task in (pack, ["runJobs", "planIn=p.json", "slurm", "dryRun"]):
        assert main([*task, *["threadsPerTask=8"] * (task[0] == when)]) == 0
    folder = Path("mlpes-work/slurm/dry-run")
    assert "#SBATCH --cpus-per-task=48\n" in (folder / "job.sh").read_text()
    assert json.loads((folder / "work.json").read_text())["threads"] == 8


def test_times_roundtrip():
    Path("pair").mkdir()
    for name in ("=a", "b"):
        shutil.copy("s.xyz", f"pair/{name}.xyz")
    Path("pair.csv").write_text("name,predicted,command\n=a,1,sleep 0.01\nb,1,true\n")
    assert main(["runJobs", "tasksIn=pair.csv", "timesOut=times.csv", "jsonOut=r.json"]) == 0
    seconds = json.loads(Path("r.json").read_text())["seconds"]
    assert learned_costs("pair", "times.csv") == pytest.approx([seconds["=a"], seconds["b"]], rel=1e-5)


def test_unstable_scf():
    pytest.importorskip("pyscf")
    assert energies("XYZfile=no2.xyz", "method=HF/6-31G", "spin=1") == pytest.approx([-203.879831], abs=1e-6)
