"""What a one-node Slurm cannot show, or only slowly: against stand-ins for its commands and for the clock."""

import getpass
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from mlpes.runtime.errors import MlpesError
from mlpes.scheduler import queue
from mlpes.scheduler.commands import command_batch, run_commands
from mlpes.scheduler.plan import Task
from mlpes.scheduler.slurm import Slurm
from mlpes.scheduler.work import Unfinished

TASKS = [Task("only", "true", 10)]
AWAY = "slurm_load_jobs error: Unable to contact slurm controller (connect failure)"


class MockSlurm:
    """One job that waits for `reason` until the time `start`, and then does its work at once.

    The controller is `away` between two times. With `answer_lost`, sbatch accepts a job but cannot say so.
    """

    def __init__(self):
        self.now, self.start, self.reason, self.away, self.answer_lost = 0.0, 60.0, "Priority", (0, 0), False
        self.cluster, self.queued, self.calls = None, False, []

    def sleep(self, seconds):
        self.now += seconds
        if self.queued and self.now >= self.start:
            batch, self.queued = command_batch(TASKS, "work"), False
            batch.work.records.folder.mkdir(parents=True)
            batch.work.records.write(batch.keys["only"], {"seconds": 1.0})

    def run(self, words, **options):
        program, *arguments = map(os.fsdecode, words)
        self.calls.append([program, *arguments])
        cluster = queue.clusters_in("\n".join(arguments))
        here, printed, complaint = self.queued and cluster == self.cluster, "", ""
        if self.away[0] <= self.now < self.away[1]:
            complaint = AWAY
        elif program == "sbatch":
            self.cluster, self.queued, printed = cluster, True, ";".join(["7", *cluster])
            complaint = "sbatch: error: Socket timed out on send/recv operation" * self.answer_lost
        elif program == "squeue":
            printed = (
                "".join(f"CLUSTER: {name}\n" for name in cluster) + f"7_0|PENDING|{self.reason}\n" * here
            )
        elif program == "scancel" and here:
            self.queued = False
        return subprocess.CompletedProcess(words, len(complaint), printed.encode(), complaint.encode())

    def count(self, program):
        return sum(call[0] == program for call in self.calls)


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mock = MockSlurm()
    clock = SimpleNamespace(sleep=mock.sleep, monotonic=lambda: mock.now, time=lambda: 0.0)
    for module in ("queue", "waiting", "slurm"):
        monkeypatch.setattr(f"mlpes.scheduler.{module}.time", clock)
    monkeypatch.setattr(queue, "subprocess", SimpleNamespace(run=mock.run, DEVNULL=subprocess.DEVNULL))
    monkeypatch.setattr(queue, "shutil", SimpleNamespace(which=lambda program: program))
    return mock


def run(*options):
    return run_commands(TASKS, "work", engine=Slurm(600, options=options))


@pytest.mark.parametrize("option", ["--clusters=far", "-M far", "-Mfar", None])
def test_jobs_on_another_cluster_are_submitted_once_and_can_be_cancelled(slurm, option, monkeypatch):
    if option is None:
        monkeypatch.setenv("SBATCH_CLUSTERS", "far")
    slurm.reason, slurm.start = "JobHeldUser", 1e6
    for _ in range(2):
        with pytest.raises(Unfinished):
            run(*filter(None, [option]))
    assert (slurm.count("sbatch"), slurm.cluster) == (1, ["far"])
    assert queue.cancel("work") == 1
    assert not slurm.queued


@pytest.mark.parametrize("away", [(0, 900), (10, 900)])
def test_a_restart_of_the_controller_is_waited_out(slurm, away):
    slurm.away, slurm.start = away, 1000
    assert run().computed == 1
    assert slurm.count("sbatch") == 1


def test_a_submission_whose_answer_was_lost_is_not_repeated(slurm):
    slurm.answer_lost = True
    assert run().computed == 1
    assert slurm.count("sbatch") == 1


def test_a_controller_that_stays_away_ends_the_run_with_advice(slurm):
    slurm.away, slurm.start = (10, 1e9), 1e9
    with pytest.raises(MlpesError, match="the same command carries on once Slurm answers"):
        run()


@pytest.mark.parametrize("reason", ["JobHeldAdmin", "launch failed requeued held"])
def test_held_jobs_are_named_and_not_waited_for_without_end(slurm, reason, caplog):
    slurm.reason, slurm.start = reason, 1e6
    with pytest.raises(Unfinished, match="scontrol release 7"):
        run()
    assert caplog.text.count(f"is held ({reason})") == 1
    assert slurm.queued


def test_a_limit_that_may_pass_cancels_nothing(slurm, caplog):
    slurm.reason, slurm.start = "PartitionNodeLimit", 5000
    assert run().computed == 1
    assert "cannot start for now" in caplog.text


def test_the_queue_is_asked_seldom_and_only_about_the_user(slurm):
    slurm.start = 3600
    run()
    assert slurm.count("squeue") < 100
    assert all(f"--user={getpass.getuser()}" in call for call in slurm.calls if call[0] == "squeue")


def test_options_are_given_on_the_command_line_as_in_the_script(slurm):
    run("--comment=it's $HOME; a b", "-q short")
    call = next(call for call in slurm.calls if call[0] == "sbatch")
    assert call[-4:] == ["--comment=it's $HOME; a b", "-q", "short", "job.sh"]
    assert "#SBATCH -q short\n" in Path("work/slurm/round-0001/job.sh").read_text()
