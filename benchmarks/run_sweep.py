"""Every task and kind of model, through each interface, for three molecules and sizes, beside the peers.

    python benchmarks/run_sweep.py FOLDER --mlatomf PATH/TO/MLatomF --mlatom PATH/TO/mlatom

scikit-learn, qmllib and sGDML must be installed. FOLDER keeps the inputs and results, so a run can resume.
"""

import argparse
import json
import os
import re
import shutil
import sys
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

from processes import MLPES, Failed, dgemm_rate, measure
from sweep.cases import MOLECULES, SIZES, Case
from sweep.rows import MODELS, ROWS
from sweep.table import cell, table

PATIENCE, GRACE = 2.2, 2.0  # A peer is stopped after so many times mlpes's time, and so many seconds more.
KEPT = {"results.jsonl", "inputs.txt", *MODELS}


class Sweep:
    def __init__(self, options):
        self.folder = options.folder.resolve()
        self.programs = {"mlpes": MLPES, "MLatomF": [options.mlatomf], "mlatom": [options.mlatom]}
        self.log, self.results, self.compiled, self.rate = self.folder / "results.jsonl", {}, set(), None
        self.folder.mkdir(exist_ok=True)
        self.log.touch()
        for result in map(json.loads, self.log.read_text().splitlines()):
            self.results[tuple(result["key"])] = result

    def inputs(self, case):
        """The case's folder, holding its inputs and models and nothing else."""
        folder = self.folder / str(case)
        if not (folder / "inputs.txt").exists():
            folder.mkdir(exist_ok=True)
            measure([sys.executable, "-m", "sweep.data", str(case.atoms), case.size], folder)
            (folder / "inputs.txt").write_text("\n".join(os.listdir(folder)))
        for name in set(os.listdir(folder)) - KEPT - set((folder / "inputs.txt").read_text().split()):
            (shutil.rmtree if (folder / name).is_dir() else os.remove)(folder / name)
        return folder

    def make_models(self, case, wanted):
        for name, (program, keywords) in MODELS.items():
            if wanted(name) and not (self.folder / str(case) / name).exists():
                keywords = f"createMLmodel MLmodelOut={name} {keywords}".format(c=case)
                measure([*self.programs[program], *keywords.split()], self.inputs(case))

    def run_command(self, program, job, case, patience):
        """The best of up to three runs."""
        curve = ",".join(str(case.rows // part) for part in (8, 4, 2))
        keywords = job.format(
            c=case,
            who=program,
            models=f"../{case.trained}",
            curve=curve,
            most=f"sampling=structure-based Ntrain={case.rows * 4 // 5}",
            femtoseconds=case.few // 10,
        )
        self.make_models(case.trained, lambda name: name in keywords)
        command, costs = [*self.programs[program], *keywords.split()], []
        while len(costs) < 3 and sum(cost.seconds for cost in costs) < 1.2:
            costs.append(measure(command, self.inputs(case), patience=patience))
        return min(costs, key=lambda cost: cost.seconds)

    def run_call(self, program, job, case, patience):
        self.make_models(case.trained, lambda name: MODELS[name][0] == "mlpes")
        command = [sys.executable, "-m", "sweep.calls", program, job, str(case.atoms), case.size]
        cost = measure(command, self.inputs(case), patience=patience, once_ready=True)
        runs = [float(seconds) for seconds in re.findall(r"seconds=(\S+)", cost.report)]
        return replace(cost, seconds=min(runs), stopped=False) if runs else cost

    def peers(self, row, case, run, patience):
        """One that was stopped in a search of the usual size is not kept waiting for at ten times that."""
        usual = self.results.get((row.title, row.interface, str(case.trained)), {"peers": {}})["peers"]
        for name in row.peers:
            if case.size == "10x" and row.trains and usual.get(name, {}).get("stopped") and _searches(row):
                continue
            try:
                cost = run(name, row.peer_job or row.job, case, patience)
            except Failed as error:
                print(f"  {name} cannot do this: {str(error)[-300:]!r}", file=sys.stderr)
                continue
            patience = min(patience, cost.seconds + 0.5)
            yield name, {"seconds": cost.seconds, "megabytes": cost.megabytes, "stopped": cost.stopped}

    def time(self, row, case):
        run = self.run_command if row.interface == "command" else self.run_call
        if row not in self.compiled:
            run("mlpes", row.job, Case(3, "small"), 1e6)
            self.compiled.add(row)
        ours, self.rate = run("mlpes", row.job, case, 1e6), self.rate or dgemm_rate()
        key = row.title, row.interface, str(case)
        self.results[key] = result = {
            "key": key,
            **asdict(replace(ours, report="")),
            "peers": dict(self.peers(row, case, run, PATIENCE * ours.seconds + GRACE)),
            "limit": row.operations and row.operations(case) / self.rate,
        }
        with self.log.open("a") as stream:
            print(json.dumps(result), file=stream)
        print(*key, cell(result, ", "), sep="; ", file=sys.stderr)


def _searches(row):
    return row.title.startswith(("Search", "Automatic", "Cost"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mlatomf", type=os.path.abspath, required=True)
    parser.add_argument("--mlatom", type=os.path.abspath, required=True)
    parser.add_argument("--rows", default="", help="a pattern in 'task; interface'")
    parser.add_argument("--atoms", type=int, nargs="*", choices=MOLECULES, default=list(MOLECULES))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--again", action="store_true", help="replace earlier results")
    options = parser.parse_args()
    paths = [str(Path(__file__).resolve().parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    sweep = Sweep(options)
    for size, row, atoms in product(options.sizes, ROWS, options.atoms):
        case = Case(atoms, size)
        new = options.again or (row.title, row.interface, str(case)) not in sweep.results
        if new and row.only(case) and re.search(options.rows, f"{row.title}; {row.interface}"):
            sweep.time(row, case)
    print(table(ROWS, sweep.results))


if __name__ == "__main__":
    main()
