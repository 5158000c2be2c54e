"""Job scripts, and whole runs through a real one-node Slurm that lives in a network namespace of its own."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from toy_chemistry import campaign_text, logged, start_mlpes, wait_for

from mlpes.cli.main import main
from mlpes.scheduler.plan import Cluster, Plan, Task

AWKWARD = 'it\'s a "run" $HOME %j; #1'
CONFIGURATION = """ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/ctld.pid
SlurmdPidFile={folder}/d.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=400
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MaxArraySize=2
MailProg=/bin/true
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=1000
PartitionName=main Nodes=ALL Default=YES MaxTime=10 State=UP
PartitionName=costly Nodes=ALL MaxTime=10 State=UP
"""
PROGRAMS = ("unshare", "nsenter", "ip", "mungekey", "munged", "slurmctld", "slurmd", "sbatch")


class Node:
    """Runs commands inside the cluster's namespace."""

    def __init__(self, holder, folder):
        self.prefix = ["nsenter", f"--net=/proc/{holder}/ns/net", "env", f"SLURM_CONF={folder}/slurm.conf"]

    def ask(self, *command):
        return subprocess.run([*self.prefix, *command], capture_output=True, text=True).stdout

    def mlpes(self, *arguments):
        return start_mlpes(*arguments, prefix=self.prefix)


@pytest.fixture(scope="module")
def node():
    if not all(map(shutil.which, PROGRAMS)) or os.geteuid() or subprocess.call(["unshare", "--net", "true"]):
        pytest.skip("needs Slurm, munge and iproute2, and the right to make a network namespace")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for name in ("state", "spool"):
            Path(folder, name).mkdir()
        Path(folder, "slurm.conf").write_text(
            CONFIGURATION.format(host=socket.gethostname().split(".")[0], folder=folder)
        )
        network = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo && echo up && exec cat"
        holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", network], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        node, daemons = Node(holder.pid, folder), []

        def start(*command):
            daemons.append(
                subprocess.Popen(
                    [*node.prefix, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                )
            )

        try:
            assert holder.stdout.readline() == b"up\n"
            node.ask("mungekey", "-c", "-k", f"{folder}/munge.key")
            files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
            start(
                "munged", "-F", *(f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items())
            )
            wait_for(Path(folder, "munge.sock").exists, daemons[0])
            start("slurmctld", "-D")
            wait_for(Path(folder, "state", "clustername").exists, daemons[1])
            start("slurmd", "-D")
            wait_for(lambda: "idle" in node.ask("sinfo", "-h", "-o", "%t"), daemons[2])
            yield node
        finally:
            node.ask("scancel", "--user=root")
            for daemon in reversed(daemons):
                daemon.kill()
                daemon.wait()
            holder.communicate()


@pytest.fixture(autouse=True)
def in_an_awkward_folder(tmp_path, monkeypatch):
    (tmp_path / AWKWARD).mkdir()
    monkeypatch.chdir(tmp_path / AWKWARD)
    monkeypatch.setenv("TOY_LOG", str(tmp_path / "toy.log"))


def save_plan(commands, limit=120):
    tasks = [Task(f"task {number}", command, 50) for number, command in enumerate(commands)]
    Plan(tasks, [list(range(len(tasks)))], Cluster(1, limit, startup=1)).save("plan.json")
    return ["runJobs", "planIn=plan.json", "slurm", "workDir=work"]


def test_a_dry_run_writes_the_script_and_runs_nothing(monkeypatch, capsys):
    monkeypatch.setattr("mlpes.scheduler.queue.available", lambda: False)
    task = save_plan(["touch ran"] * 9)
    options = [
        "partition=long",
        "account=a b",
        "setup=module load orca",
        "sbatchOptions=--mem=4G -q short",
        "maxJobs=3",
    ]
    assert main([*task, *options, "dryRun"]) == 0
    script = Path("work/slurm/dry-run/job.sh").read_text()
    for line in ("--array=0-2", "--time=2", "--partition=long", '--account="a b"', "--mem=4G", "-q short"):
        assert f"#SBATCH {line}\n" in script
    assert "\nmodule load orca\nexec " in script
    assert "9 tasks in an array of 3 jobs" in capsys.readouterr().out
    entering = next(line for line in script.splitlines() if line.startswith("cd "))
    assert (
        subprocess.check_output(["bash", "-c", f"{entering}; pwd"], cwd="/", text=True) == f"{Path.cwd()}\n"
    )
    assert not Path("ran").exists()


def test_a_campaign_through_slurm_with_one_job_cancelled(node, tmp_path):
    Path("local.yaml").write_text(campaign_text("grow: {target: surface, maxRounds: 1}\nrun: {cores: 1}"))
    assert main(["local.yaml"]) == 1  # One round cannot converge.
    shutil.copytree(
        "local.campaign/studies", "cluster.campaign/studies", ignore=shutil.ignore_patterns("study-*")
    )
    log = tmp_path / "toy.log"
    log.unlink()
    slurm = "slurm: {timeLimit: 5min, startupTime: 1, partition: main, setup: export TOY_PAUSE=0.05}"
    Path("cluster.yaml").write_text(campaign_text(f"grow: {{target: surface, maxRounds: 1}}\n{slurm}"))
    run = node.mlpes("cluster.yaml")
    wait_for(lambda: len(logged(log)) >= 19, run)
    node.ask("scancel", node.ask("squeue", "-h", "-r", "-t", "RUNNING", "-o", "%i").split()[0])
    output = run.communicate()[0]
    assert "maxRounds is reached" in output, output
    assert "CANCELLED" in node.ask("squeue", "-h", "-t", "all", "-o", "%T")
    for name in ("labels-1.xyz", "labels-2.xyz"):
        assert Path("cluster.campaign", name).read_text() == Path("local.campaign", name).read_text()
    assert logged(log).total() <= 30 + 12 + 1  # The cancelled job may have been about to store one.


def test_jobs_outlive_mlpes_and_status_and_cancel_find_them(node):
    task = [*save_plan(["touch started; sleep 600"] * 5), f"sbatchOptions=--comment='{AWKWARD[4:]}'"]
    first = node.mlpes(*task)
    wait_for(Path("started").exists, first)
    first.kill()
    first.communicate()
    second = node.mlpes(*task)
    assert "Waiting for the 2 Slurm jobs" in second.stdout.readline()
    node.mlpes(*task, "status", "jsonOut=status.json").communicate()
    status = json.loads(Path("status.json").read_text())
    assert (status["pending"], sum(status["jobs"].values())) == (5, 2)  # Two is the cluster's array limit.
    assert set(node.ask("squeue", "-h", "-o", "%k").splitlines()) == {AWKWARD[4:]}
    assert "Cancelled 2" in node.mlpes(*task, "cancel").communicate()[0]
    assert "the jobs were cancelled" in second.communicate()[0]
    assert [path.name for path in Path("work/slurm").glob("round-*")] == ["round-0001"]
    assert not list(Path("work/results").glob("*/*.json"))
    # Had a job been killed at its time limit instead, its task would never be sent again with that limit.
    endings = [json.loads(path.read_text()) for path in Path("work/slurm").glob("*/*.end.json")]
    ending = next(ending for ending in endings if ending["cut_short"])
    ending["cut_short"] = dict.fromkeys(ending["cut_short"], 125.0)
    Path("work/slurm/round-0001/9.end.json").write_text(json.dumps(ending))
    assert "Would submit 4 tasks" in node.mlpes(*task, "dryRun").communicate()[0]


def test_jobs_that_slurm_would_never_start_are_withdrawn(node):
    assert "never start the jobs (Partition" in node.mlpes(*save_plan(["true"], limit=3600)).communicate()[0]
    assert node.ask("squeue", "-h") == ""


def test_exported_variables_neither_change_the_jobs_nor_hide_them(node, monkeypatch):
    exported = {"SBATCH_ACCOUNT": "theirs", "SBATCH_PARTITION": "costly", "SBATCH_TIMELIMIT": "9"}
    for name, value in (exported | {"SQUEUE_PARTITION": "costly", "SQUEUE_STATES": "SUSPENDED"}).items():
        monkeypatch.setenv(name, value)
    task = save_plan(["scontrol show job $SLURM_JOB_ID > job.txt"])
    output = node.mlpes(*task, "account=mine", "partition=main").communicate()[0]
    assert "1 tasks run" in output
    assert output.count("Submitted") == 1
    assert {"Account=mine", "Partition=main", "TimeLimit=00:02:00"} <= set(
        Path("job.txt").read_text().split()
    )


@pytest.mark.parametrize(
    ("sizes", "granted"), [(["threadsPerTask=2"], "2 2 "), (["memoryPerTask=600"], "1 2 600")]
)
def test_tasks_get_their_threads_and_memory_and_do_not_crowd_a_node(node, sizes, granted):
    alone = "mkdir busy && sleep 0.2 && rmdir busy"
    report = f'{alone} && echo "$OMP_NUM_THREADS $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE" >> granted'
    output = node.mlpes(*save_plan([report] * 2), "cores=2", "maxJobs=1", *sizes).communicate()[0]
    assert "2 tasks run, 0 finished before, 0 failed" in output
    assert Path("granted").read_text().splitlines() == [granted] * 2


@pytest.mark.parametrize("size", ["cores=3", "threadsPerTask=4", "memoryPerTask=2G"])
def test_no_job_outgrows_the_nodes(node, size):
    assert "outgrows the partition's nodes" in node.mlpes(*save_plan(["true"]), size).communicate()[0]
    assert not list(Path("work/slurm").glob("round-*"))


def test_a_held_job_is_reported_and_runs_once_released(node):
    run = node.mlpes(*save_plan(["true"]), "sbatchOptions=--hold")
    advice = next(line for line in run.stdout if "is held" in line)
    node.ask(*advice.split("'")[1].split())
    assert "1 tasks run" in run.communicate()[0]
