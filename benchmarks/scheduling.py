"""The simulator and the default packing against Heinen et al.'s published results, and the packer's speed.

    python benchmarks/scheduling.py ../shared/data/timings [--all-rows]

Their tasks have the whole time limit, with 30 s of start-up on top, so the limits here are 30 s longer.
"""

import argparse
import csv
import timeit
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.stats import gmean

from mlpes.cost.paper import without_negatives
from mlpes.cost.timings import read_steps
from mlpes.scheduler.packing import pack
from mlpes.scheduler.plan import Cluster, Task
from mlpes.scheduler.simulation import simulate
from mlpes.scheduler.stopping import POLICIES, TimedOptimisation, simulate_restarts

SIX_ROWS = [
    ("A", 24, "cscs", 4),
    ("B", 24, "cscs", 4),
    ("C", 0.5, "scicore", 16),
    ("D", 0.5, "scicore", 16),
    ("E", 2, "cscs", 4),
    ("F", 24, "cscs", 4),
]


class Published:
    """A row is (set of tasks, hours of the limit, cluster, allocations)."""

    def __init__(self, folder):
        self.folder, self.waits, self.results = folder, defaultdict(list), defaultdict(dict)
        for line in csv.DictReader((folder / "waittimes.txt").read_text().splitlines()):
            self.waits[line["label"], float(line["timelimit"])].append(float(line["waiting"]))
        for line in csv.DictReader((folder / "scheduling_estimates").read_text().splitlines()):
            row = line["dataset"], float(line["times"]), line["cluster"], int(line["workers"])
            self.results[row][line["method"]] = float(line["cputime"]), float(line["walltime"])

    def simulate(self, row, method, one_job=False, shuffles=100):
        name, hours, machine, allocations = row
        cores = 12 if machine == "cscs" else 1
        cluster = Cluster(cores, 3600 * hours + 30, allocations, 30, np.mean(self.waits[machine, hours]))
        if one_job:
            cluster = replace(cluster, cores=cores * allocations, allocations=1)
        return simulate(*tasks_and_times(self.folder, name), cluster, method, shuffles)

    def against_theirs(self, row, one_job):
        """Our default's outcome, and its overhead and time to solution over theirs."""
        ours, (charged, seconds) = self.simulate(row, "auto", one_job), self.results[row]["ML/redis"]
        return ours, ours.overhead / (charged / ours.useful - 1), ours.time_to_solution / seconds


@cache
def tasks_and_times(folder, name):
    real, predicted = np.loadtxt(next(folder.glob(f"{name}_{'nBoB' if name == 'G' else 'nfchl'}*"))).T
    return [Task(str(k), "", seconds) for k, seconds in enumerate(without_negatives(predicted, 1))], real


def table(headings, rows):
    for cells in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print()


def title(row):
    return f"{row[0]}, {row[1]:g} h, {row[3]} x {12 if row[2] == 'cscs' else 1} cores"


def conventional(published, rows, shuffles):
    """Our CPU time over theirs, less one and in percent, for job steps and job arrays."""
    methods = {"steps": "greasy", "array": "jobarray"}
    charged = [[published.simulate(row, ours, shuffles=shuffles).charged for ours in methods] for row in rows]
    return 100 * (
        np.divide(
            charged, [[published.results[row][theirs][0] for theirs in methods.values()] for row in rows]
        )
        - 1
    )


def six_rows(published):
    deviations = conventional(published, SIX_ROWS, 100)
    table(
        ["Row", "Job steps, % off", "Job array, % off"],
        [(title(row), *(f"{x:+.1f}" for x in off)) for row, off in zip(SIX_ROWS, deviations)],
    )
    cells, ratios = [], []
    for row in SIX_ROWS:
        charged, seconds = published.results[row]["ML/redis"]
        ours = [published.against_theirs(row, one_job) for one_job in (False, True)]
        pairs = [
            (charged / ours[0][0].useful - 1, seconds),
            *((each.overhead, each.time_to_solution) for each, *_ in ours),
        ]
        cells.append(
            [title(row), *(f"{100 * overhead:.2f}, {seconds / 3600:.1f}" for overhead, seconds in pairs)]
        )
        ratios.append([each[1:] for each in ours])
    ratios = np.array(ratios)
    cells.append(["Overhead over theirs, geometric mean", "", *(f"{x:.2f}" for x in gmean(ratios[:, :, 0]))])
    cells.append(["Time over theirs, worst row", "", *(f"{x:.3f}" for x in ratios[:, :, 1].max(axis=0))])
    table(["Row", "Theirs: overhead %, hours", "Default", "Default, as one job"], cells)


def all_rows(published):
    rows = list(published.results)
    within = np.abs(conventional(published, rows, 20)) <= 3
    print(
        f"Of {len(rows)} rows, {within[:, 0].sum()} (job steps) "
        f"and {within[:, 1].sum()} (job arrays) are within 3 %."
    )
    for one_job in (False, True):
        overheads, times = np.transpose([published.against_theirs(row, one_job)[1:] for row in rows])
        print(
            f"Default{', as one job' * one_job}: overhead {gmean(overheads):.2f} "
            f"and time {gmean(times):.2f} of theirs; "
            f"{np.sum(times > 1.02)} rows over 2 % slower, the worst {times.max():.2f} times."
        )
    print()


def restarts(folder):
    first, later, sizes = (
        {name: float(rest[-1]) for name, *rest in map(str.split, (folder / file).read_text().splitlines())}
        for file in ("GO1_nBoB_cpu_to_wall.txt", "GO2_nBoB_cpu_to_wall.txt", "WfuFileSizes")
    )
    steps = read_steps(folder / "AllStepTimes")
    runs = [
        TimedOptimisation(steps[name].tolist(), first[name], later[name], sizes[name] / 1000)
        for name in first
        if name in later
    ]
    results = {policy: simulate_restarts(runs, Cluster(time_limit=3630), policy) for policy in POLICIES}
    table(
        [f"Rule ({len(runs)} molecules)", "Waste, %", "Less than killed, %", "Jobs", "In the long queue"],
        [
            (
                policy,
                f"{100 * each.waste:.2f}",
                f"{100 - 100 * each.waste / results['killed'].waste:.0f}",
                each.jobs,
                each.long_jobs,
            )
            for policy, each in results.items()
        ],
    )


def packing_speed():
    rows = []
    for count in (10_000, 100_000):
        times = np.random.default_rng(0).lognormal(6, 0.8, count).tolist()
        tasks, seconds = [Task(str(k), "true", each, 1.4 * each) for k, each in enumerate(times)], []
        for method, cores in (("auto", 1), ("auto", 12), ("ffd", 1)):
            packing = partial(pack, tasks, Cluster(cores, 86400), method)
            seconds.append(f"{min(timeit.repeat(packing, 'gc.enable()', repeat=3, number=1)):.3f}")
        rows.append([f"{count:,}", *seconds])
    table(["Tasks", "Default, 1 core a job, s", "Default, 12 cores, s", "First-fit decreasing, s"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("timings", type=Path, help="the folder that holds published/")
    parser.add_argument("--all-rows", action="store_true", help="also sum up every published row (a minute)")
    options = parser.parse_args()
    published = Published(options.timings / "published")
    six_rows(published)
    if options.all_rows:
        all_rows(published)
    restarts(published.folder)
    packing_speed()


if __name__ == "__main__":
    main()
