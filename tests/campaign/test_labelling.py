import json
import os
import resource
import signal
from pathlib import Path

import ase.io
import numpy as np
import pytest
from toy_chemistry import (
    CALCULATOR,
    EV,
    HARTREE,
    NUMBERS,
    logged,
    start_mlpes,
    wait_for,
    water_energy,
    water_geometries,
)

import mlpes
from mlpes.campaign.ase_backend import ase_method
from mlpes.campaign.labelling import label
from mlpes.cli.main import main
from mlpes.molecules.units import conversion
from mlpes.molecules.writing import write_xyz
from mlpes.runtime.errors import InputError, MlpesError
from mlpes.scheduler.local import Local

LABEL = ["label", "XYZfile=in.xyz", f"calculator={CALCULATOR}", "workDir=work", "cores=2"]


def waters(count):
    return mlpes.Dataset(NUMBERS, water_geometries(count))


def expected(xyz, refinement=0.0):
    return (water_energy(xyz, refinement) - 2000 * EV) / HARTREE


def first_bonds(data):
    return np.linalg.norm(data.xyz[:, 1] - data.xyz[:, 0], axis=1)


def test_results_follow_the_geometry_and_the_method_and_not_the_position():
    data, method, engine = waters(8), ase_method(CALCULATOR), Local(1)
    first = label(data[:6], method, "work", engine=engine)
    assert (first.computed, first.reused) == (6, 0)
    shuffled = data[[7, 3, 3, 0, 6]]
    second = label(shuffled, method, "work", engine=engine)
    assert (second.computed, second.reused) == (2, 3)
    assert second.energies == pytest.approx(expected(shuffled.xyz), abs=1e-9)
    nudged = mlpes.Dataset(NUMBERS, data.xyz[:1] + 1e-8 * np.eye(3))
    assert label(nudged, method, "work", engine=engine).computed == 1
    other = label(data, ase_method(CALCULATOR, {"refinement": 1}), "work", engine=engine)
    assert other.energies == pytest.approx(expected(data.xyz, 1), abs=1e-9)
    assert set(logged("toy.log").values()) == {1}


def test_an_edited_calculator_or_model_file_is_another_method():
    Path("mine.py").write_text("def build(model): ...")
    Path("model.dat").write_text("1")
    keys = {ase_method("mine:build", {"model": "model.dat"}).key for _ in range(2)}
    Path("model.dat").write_text("2")
    keys.add(ase_method("mine:build", {"model": "model.dat"}).key)
    Path("mine.py").write_text("def build(model): pass")
    keys.add(ase_method("mine:build", {"model": "model.dat"}).key)
    assert len(keys) == 3
    method = ase_method("mine:build", {"model": "model.dat"})
    Path("model.dat").write_text("edited while the job waited")
    with pytest.raises(MlpesError, match="changed after the run began"):
        label(waters(1), method, "work")


def test_failures_and_crashes_are_recorded_and_replaced():
    data = waters(12)
    order = np.argsort(-first_bonds(data))
    limits = first_bonds(data)[order[[1, 3]]] + 1e-6
    method = ase_method(CALCULATOR, {"crashes_beyond": limits[0], "fails_beyond": limits[1]})
    engine = Local(1)
    labels = label(data[order], method, "work", engine=engine, count=5)
    assert labels.good.tolist() == [3, 4, 5, 6, 7]
    assert "exited with status 9" in labels.failures[0]
    assert labels.failures[1] == labels.failures[2] == "RuntimeError: SCF not converged"
    again = label(data[order], method, "work", engine=engine, count=5)
    assert (again.computed, again.reused, again.failures) == (0, 5, labels.failures)


def test_a_set_up_that_always_fails_stops_early():
    with pytest.raises(MlpesError, match=r"20 failures without one success.*SCF not converged"):
        label(waters(60), ase_method(CALCULATOR, {"fails_beyond": 0}), "work", engine=Local(1))


def test_a_record_that_a_power_cut_damaged_is_computed_again():
    data, method, engine = waters(3), ase_method(CALCULATOR), Local(1)
    label(data, method, "work", engine=engine)
    record = next(Path("work/results").glob("*/*.json"))
    assert {"command", "method", "energy", "seconds", "cpu_seconds"} <= json.loads(record.read_text()).keys()
    record.write_text(record.read_text()[:50])
    labels = label(data, method, "work", engine=engine)
    assert labels.computed == 1
    assert labels.energies == pytest.approx(expected(data.xyz), abs=1e-9)


def test_a_newer_folder_is_refused():
    Path("work").mkdir()
    Path("work/mlpes.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer"):
        label(waters(1), ase_method(CALCULATOR), "work")


def test_two_runs_share_one_folder_after_ctrl_c_and_a_full_disk(monkeypatch):
    data = waters(60)
    write_xyz("in.xyz", NUMBERS, data.xyz)
    monkeypatch.setenv("TOY_PAUSE", "0.02")
    stopped = start_mlpes(*LABEL, "YfileOut=a.dat")
    wait_for(lambda: len(logged("toy.log")) >= 5, stopped)
    stopped.send_signal(signal.SIGINT)
    assert stopped.communicate()[0] == "mlpes: error: interrupted\n"

    quiet = {name: value for name, value in os.environ.items() if name != "TOY_LOG"}
    no_room = start_mlpes(
        *LABEL, env=quiet, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
    )
    assert "the same command carries on" in no_room.communicate()[0]

    stored = len(list(Path("work/results").glob("*/*.json")))
    Path("toy.log").unlink()
    runs = [start_mlpes(*LABEL, f"YfileOut={name}.dat", f"jsonOut={name}.json") for name in "ab"]
    for run, name in zip(runs, "ab"):
        output = run.communicate()[0]
        assert run.returncode == 0, output
        assert np.loadtxt(f"{name}.dat") == pytest.approx(expected(data.xyz), abs=1e-9)
    assert stored >= 3
    assert logged("toy.log").total() == 60 - stored
    assert sum(json.loads(Path(f"{name}.json").read_text())["computed"] for name in "ab") == 60 - stored


def test_the_task_keeps_failures_out_of_the_training_file(capsys):
    data = waters(10)
    write_xyz("in.xyz", NUMBERS, data.xyz)
    worst = int(first_bonds(data).argmax())
    task = [*LABEL, "cores=1", f"parameters=fails_beyond={first_bonds(data).max() - 1e-6}"]
    del task[4]
    assert main([*task, "dryRun"]) == 0
    assert not logged("toy.log")
    assert main([*task, "YfileOut=y.dat", "XYZfileOut=out.xyz", "jsonOut=r.json"]) == 0
    report = json.loads(Path("r.json").read_text())
    assert (report["computed"], report["reused"], report["failed"]) == (9, 0, 1)
    assert np.flatnonzero(np.isnan(np.loadtxt("y.dat"))).tolist() == [worst]
    labelled = mlpes.read("out.xyz")
    assert labelled.energies * conversion(labelled.unit, "hartree") == pytest.approx(
        expected(labelled.xyz), abs=1e-9
    )
    by_ase = [atoms.get_potential_energy() for atoms in ase.io.read("out.xyz", ":")]
    assert by_ase == pytest.approx(water_energy(labelled.xyz) / EV - 2000, abs=1e-8)
    assert main([*task, "status"]) == 0
    assert "9 finished, 1 failed, 0 pending" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (["method=MP2"], "THEORY/BASIS"),
        (["program=orca", "method=MP2/cc-pVDZ", "charge=1"], "9 electrons"),
        (["calculator=emt", "charge=1"], "charge has no meaning"),
        (["calculator=no_such_module:Thing"], "cannot be imported"),
        (["calculator=emt", "parameters=sigma"], "expected pairs"),
        (["calculator=emt", "partition=long"], "add the keyword slurm"),
        (["calculator=emt", "slurm"], "timeLimit"),
        (["calculator=emt", "slurm", "timeLimit=1h", "sbatchOptions=--time=5"], "sets '--time=5' itself"),
        (["template=in.xyz", "command=x", "pattern=E"], "needs {geometry}"),
        (["template=in.xyz"], "needs a command"),
    ],
)
def test_bad_settings_are_refused_before_any_work(keywords, message, capsys):
    write_xyz("in.xyz", NUMBERS, water_geometries(2))
    assert main(["label", "XYZfile=in.xyz", *keywords]) == 1
    assert message in capsys.readouterr().err
    assert not Path("mlpes-work").exists()


def test_a_periodic_frame_among_molecules_is_refused(capsys):
    Path("in.xyz").write_text('2\n\nH 0 0 0\nH 0 0 0.7\n1\nLattice="3 0 0 0 3 0 0 0 3"\nCu 0 0 0\n')
    assert main(["label", "XYZfile=in.xyz", "calculator=emt"]) == 1
    assert "line 6: periodic cells" in capsys.readouterr().err
