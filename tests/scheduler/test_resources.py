"""Tasks of several cores and much memory, and the memory that a job really has."""

import configparser
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlpes.cli.main import main
from mlpes.runtime import memory
from mlpes.scheduler.commands import run_commands
from mlpes.scheduler.local import Local
from mlpes.scheduler.packing import pack
from mlpes.scheduler.plan import Cluster, Task, read_plan
from mlpes.scheduler.simulation import SCHEDULES, simulate

TIMES = np.random.default_rng(0).uniform(100, 900, 40)
TASKS = [Task(f"task{number}", "true", seconds) for number, seconds in enumerate(TIMES.tolist())]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tasks.txt").write_text("".join(f"{task.name} {task.predicted} true\n" for task in TASKS))


@given(st.integers(1, 4), st.integers(1, 8), st.sampled_from(SCHEDULES))
def test_wide_tasks_run_as_narrow_ones_do_in_a_narrower_job(slots, threads, schedule):
    narrow, wide = Cluster(slots, 2000), Cluster(slots * threads, 2000, threads=threads)
    assert pack(TASKS, wide).bins == pack(TASKS, narrow).bins
    one, many = (simulate(TASKS, TIMES, cluster, schedule, 2) for cluster in (narrow, wide))
    assert many.charged == pytest.approx(threads * one.charged)
    assert (many.overhead, many.time_to_solution) == pytest.approx((one.overhead, one.time_to_solution))


def packed(*keywords):
    assert (
        main(["pack", "tasksIn=tasks.txt", "planOut=p.json", "jsonOut=r.json", "overwrite", *keywords]) == 0
    )
    return json.loads(Path("r.json").read_text())


def test_memory_limits_the_tasks_of_a_job_and_is_asked_for(monkeypatch):
    monkeypatch.setattr("mlpes.scheduler.queue.available", lambda: False)
    report = packed("cores=48", "threadsPerTask=4", "memoryPerTask=50G", "nodeMemory=192G")
    assert report["slots"] == read_plan("p.json").cluster.slots == 3
    assert main(["runJobs", "planIn=p.json", "slurm", "dryRun"]) == 0
    assert f"#SBATCH --mem={3 * 50 * 1024}M\n" in Path("mlpes-work/slurm/dry-run/job.sh").read_text()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (["cores=4", "threadsPerTask=8"], "8 threads in a job of 4 cores"),
        (["memoryPerTask=9G", "nodeMemory=8G"], "does not fit"),
        (["memoryPerTask=lots"], "megabytes"),
    ],
)
def test_tasks_that_outgrow_their_job_are_refused(keywords, message, capsys):
    assert main(["pack", "tasksIn=tasks.txt", *keywords]) == 1
    assert message in capsys.readouterr().err


def test_the_size_that_a_wasteful_plan_suggests_is_better():
    wasteful = packed("cores=128")
    better = packed(f"cores={wasteful['suggested_cores']}")
    assert better["forecast"]["overhead"] < 0.25 < wasteful["forecast"]["overhead"]
    assert "suggested_cores" not in better


def test_no_more_tasks_run_here_than_fit_in_memory():
    most = memory.usable_bytes() // memory.MEGABYTE
    tasks = [Task(name, "mkdir busy && sleep 0.2 && rmdir busy", 1) for name in "ab"]
    assert run_commands(tasks, "work", engine=Local(2, memory=most // 2 + 1)).failures == {}


@pytest.mark.parametrize(
    ("listing", "job", "limit", "unlimited"),
    [
        ("0::/{}/step_batch/user/task_0", "system.slice/slurmstepd.scope/job_7", "memory.max", "max"),
        ("3:cpuset:/\n2:memory:/{}/step_batch/task_0", "slurm/uid_1/job_7", "memory.limit_in_bytes", 2**63),
    ],
)
def test_a_job_s_memory_limit_is_found_in_its_own_control_group(tmp_path, listing, job, limit, unlimited):
    mount = Path("sys/fs/cgroup", "memory" if "memory" in listing else "")
    (mount / job / "step_batch").mkdir(parents=True)
    (mount / job / "step_batch" / limit).write_text(f"{unlimited}\n")
    (mount / job / limit).write_text("4294967296\n")
    Path("proc/self").mkdir(parents=True)
    Path("proc/self/cgroup").write_text(listing.format(job) + "\n")
    assert min(memory.cgroup_limits(tmp_path)) == 4 << 30


def test_a_job_s_memory_counts_without_control_groups(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "3")
    assert 200 << 20 < memory.usable_bytes.__wrapped__() < 300 << 20


def test_the_gpu_extra_keeps_numpy_where_numba_cuda_can_be_imported():
    setup = configparser.ConfigParser()
    setup.read(Path(__file__).parents[2] / "setup.cfg")
    assert "numpy<2.5" in setup["options.extras_require"]["gpu"].split()
