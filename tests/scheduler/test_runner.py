import json
import os
from pathlib import Path

import pytest
from toy_chemistry import start_mlpes, wait_for

from mlpes.cli.main import main
from mlpes.scheduler.commands import run_commands
from mlpes.scheduler.local import Local
from mlpes.scheduler.packing import pack
from mlpes.scheduler.plan import Cluster, Task
from mlpes.scheduler.work import Unfinished


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noting(times):
    return [Task(name, f"echo {name} >> order", seconds) for name, seconds in times.items()]


def order():
    return Path("order").read_text().split()


def test_the_longest_task_goes_first_and_none_runs_twice():
    tasks = noting({"b": 20, "a": 300, "c": 1})
    assert run_commands(tasks, "work", engine=Local(1)).computed == 3
    assert order() == ["a", "b", "c"]
    changed = [*tasks[:2], Task("c", "echo d >> order", 1)]
    done = run_commands(changed, "work", engine=Local(1))
    assert (done.computed, done.reused, order()) == (1, 2, ["a", "b", "c", "d"])


def test_a_task_that_cannot_fit_is_left_for_a_longer_run():
    tasks = noting({"b": 20, "a": 9000, "c": 1})
    with pytest.raises(Unfinished, match="1 of 3"):
        run_commands(tasks, "work", engine=Local(1, time_limit=3600))
    assert order() == ["b", "c"]
    run_commands(tasks, "work", engine=Local(1))
    assert order() == ["b", "c", "a"]


def test_the_time_left_to_a_surrounding_slurm_job_is_the_limit(monkeypatch):
    Path("squeue").write_text("#!/bin/sh\necho 59:30\n")
    Path("squeue").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    with pytest.raises(Unfinished):
        run_commands(noting({"long": 3600, "short": 3000}), "work", engine=Local(1))
    assert order() == ["short"]


def test_a_task_killed_from_outside_gets_a_second_try():
    once = Task("once", "test -e tried || { touch tried; kill -9 $$; }", 1)
    done = run_commands([once, Task("always", "kill -9 $$", 1)], "work", engine=Local(1))
    assert list(done.seconds) == ["once"]
    assert "killed by signal 9 (on both of two tries)" in done.failures["always"]


def test_a_plan_runs_and_failures_are_reported_and_retried(capsys):
    tasks = [Task("../it's; a $name", "echo hello", 2), Task("picky", "cat needed", 1)]
    pack(tasks, Cluster(1, 3600)).save("plan.json")
    task = ["runJobs", "planIn=plan.json", "workDir=work", "cores=1"]
    assert main(task) == 1
    assert "picky failed: exit status 1: cat: needed" in capsys.readouterr().out
    Path("needed").touch()
    assert main([*task, "retryFailed", "timesOut=times.csv", "jsonOut=r.json"]) == 0
    assert json.loads(Path("r.json").read_text())["computed"] == 1
    assert Path("times.csv").read_text().splitlines()[1].startswith("../it's; a $name,")
    assert sorted(path.read_text() for path in Path("work/logs").iterdir()) == ["", "hello\n"]


def test_a_command_ends_with_its_runner_and_is_not_marked_as_failed():
    os.mkfifo("alive")
    pack([Task("long", "test -e started || (touch started; sleep 600; true) > alive", 1)]).save("plan.json")
    task = ["runJobs", "planIn=plan.json", "cores=1"]
    run = start_mlpes(*task, process_group=0)
    with open(os.open("alive", os.O_RDONLY | os.O_NONBLOCK)) as held_open:
        wait_for(Path("started").exists, run)
        os.set_blocking(held_open.fileno(), True)
        os.killpg(run.pid, 9)
        assert held_open.read() == ""  # The end of the pipe: nothing that the command started is left.
    run.communicate()
    assert main(task) == 0


@pytest.mark.parametrize(
    ("command", "succeeds"),
    [
        ("false | cat", False),
        ("sh -c 'kill -SEGV $$' | cat; true", False),
        ("sleep 60 &", False),
        ("sleep 0.1 & wait", True),
        ("sh -c 'kill -KILL $$' & sleep 0.1; wait", False),
        ("false & sleep 0.1 & wait", False),
        ("true & wait; true & wait", True),
        ("false & wait $! || true; wait", True),
        ("sleep 60 & sleep 0.1; kill $!; wait", True),
        ('true & echo word > >(cat); test "$_" = word && wait', True),
        ("echo logged > >(cat > log)", True),
        ("yes | head -n 1", True),
        ("false || true", True),
    ],
)
def test_what_counts_as_finished(command, succeeds):
    assert run_commands([Task("task", command, 1)], "work", engine=Local(1)).computed == succeeds
