"""Really run the shipped timed molecules, packed by predictions and in file order, beside the simulator.

python benchmarks/packed_run.py --count 40 --limit 5

The cost model learns from the other molecules' shipped times. Jobs follow one another on this machine, each
with fresh workers, and are killed at the limit as a cluster would kill them.
"""

import argparse
import signal
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

import mlpes
from mlpes.campaign.labelling import Calculations
from mlpes.campaign.pyscf_backend import pyscf_method
from mlpes.cost.timings import read_costs, read_molecules
from mlpes.scheduler.dispatch import Dispatcher
from mlpes.scheduler.order import FileOrder
from mlpes.scheduler.packing import pack
from mlpes.scheduler.plan import Cluster
from mlpes.scheduler.runner import Runner
from mlpes.scheduler.simulation import forecast, simulate
from mlpes.scheduler.worker import Pool

METHOD = "HF/6-31G"


def one_job(batch, tasks, order, cluster):
    """The seconds that a job ran."""
    pool, began = Pool(batch.work, threads=1), time.monotonic()
    signal.setitimer(signal.ITIMER_REAL, cluster.time_limit)
    with suppress(KeyboardInterrupt):
        Runner(pool, tasks, cluster.cores, began).run(order)
    signal.setitimer(signal.ITIMER_REAL, 0)
    seconds = time.monotonic() - began
    pool.close()
    return seconds


def real_run(molecules, model, cluster, packed):
    """The length of each job, and the measured seconds of each molecule."""
    with tempfile.TemporaryDirectory() as folder:
        calculations = Calculations(molecules, pyscf_method(METHOD), folder, model)
        batch, jobs = calculations.batch(), []
        listed = [name for index in range(len(molecules)) for name in calculations.batch([index]).commands]
        while pending := batch.pending():
            if len(jobs) > len(molecules):
                raise SystemExit("a calculation never fits in the time limit; raise it")
            if packed:
                plan = batch.plan(cluster)
                jobs.append(one_job(batch, plan.tasks, Dispatcher(plan, 0), cluster))
            else:
                tasks = batch.unpredicted([name for name in listed if name in pending])
                jobs.append(one_job(batch, tasks, FileOrder(len(tasks)), cluster))
        tasks = {task.name: task for task in batch.predict(listed)}
        return jobs, calculations.labels().seconds, [tasks[name] for name in listed]


def start_up_time(molecule):
    """What a job spends before its first calculation."""
    jobs, seconds, _ = real_run([molecule], None, Cluster(1, 60, 1, 0, 0), packed=False)
    return jobs[0] - seconds[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--limit", type=float, default=5, help="seconds a job")
    parser.add_argument("--cores", type=int, default=2)
    arguments = parser.parse_args()
    signal.signal(signal.SIGALRM, signal.default_int_handler)

    timed = read_molecules(Path(mlpes.__file__).parent / "data" / "timed.xyz.gz")
    molecules, shipped = timed.frames[: arguments.count], read_costs(timed)
    model = mlpes.fit_cost(timed.frames[arguments.count :], shipped[arguments.count :])
    cluster = Cluster(arguments.cores, arguments.limit, 1, start_up_time(molecules[0]), queue=0)
    print(f"{len(molecules)} molecules, {METHOD}; jobs of {cluster.cores} cores and {cluster.time_limit:g} s")
    print(f"Start-up: {cluster.startup:.2f} s a job\n{'':40} jobs  total s    overhead")
    for name, schedule in (("file order", "steps"), ("packed", "auto")):
        jobs, seconds, tasks = real_run(molecules, model, cluster, packed=schedule == "auto")
        overhead = cluster.cores * sum(jobs) / seconds.sum() - 1
        print(f"{name + ', measured':40} {len(jobs):4} {sum(jobs):8.1f} {overhead:11.1%}")
        predicted = np.array([task.predicted for task in tasks])
        ahead = (
            forecast(pack(tasks, cluster))
            if schedule == "auto"
            else simulate(tasks, predicted, cluster, "steps", 0)
        )
        replay = simulate(tasks, seconds, cluster, schedule, shuffles=0)
        for kind, outcome in (("forecast from predictions", ahead), ("simulated on measured times", replay)):
            print(f"  {kind:38} {outcome.jobs:4.0f} {outcome.time_to_solution:8.1f} {outcome.overhead:11.1%}")
        print(f"  {seconds.sum():.1f} s of calculations, predicted {predicted.sum():.1f} s")


if __name__ == "__main__":
    main()
