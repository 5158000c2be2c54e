"""Whole processes that solve for levels, each beside the same job by another checkout of mlpes.

    python benchmarks/level_speed.py DATA [--beside CHECKOUT] [--rows ...]

DATA is the folder that holds ch3cl/levels.dat. The other checkout fits the models, so that both can read
them.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import measure

HERE = Path(__file__).parents[1]
FIT_CH3CL = """
import mlpes, pathlib
grid = mlpes.read(pathlib.Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz", key="mp2")
mlpes.fit(grid[mlpes.sample(grid, 4482)]).save("ch3cl.npz")
"""
CAMPAIGNS = {
    "ch4": ["C 0 0 0", "H 0.63 0.63 0.63", "H -0.63 -0.63 0.63", "H -0.63 0.63 -0.63", "H 0.63 -0.63 -0.63"],
    "c2h2": ["H 0 0 -1.66", "C 0 0 -0.6", "C 0 0 0.6", "H 0 0 1.66"],
}
# Each row's keywords. The first release's own default for 241 levels was a tolerance of 2.1.
LEVELS = {
    "ch3cl": ("ch3cl.npz maxEnergy=3200", "ch3cl.npz maxEnergy=3200"),
    "quick": ("ch3cl.npz maxEnergy=3200 quick", "ch3cl.npz maxEnergy=3200 quick"),
    "high": ("ch3cl.npz maxEnergy=5000 tolerance=0.5", "ch3cl.npz maxEnergy=5000 tolerance=2.1"),
    "toy": ("toy.npz quick maxEnergy=1700 extrapolate", "toy.npz quick maxEnergy=1700 extrapolate"),
}


def python(checkout, folder, *words):
    return measure(["env", f"PYTHONPATH={checkout}:{HERE / 'benchmarks'}", sys.executable, *words], folder)


def run(checkout, folder, line):
    """The cost of a command, and its results."""
    cost = python(checkout, folder, "-m", "mlpes", *line.split(), "jsonOut=out.json", "overwrite")
    return cost, json.loads((folder / "out.json").read_text())


def levels(row, checkout, folder, data):
    cost, found = run(checkout, folder, f"vibLevels MLmodelIn={LEVELS[row][checkout != HERE]}")
    text = f"{len(found['energies'])} levels, estimates up to {max(found['errors']):.2f}"
    if row in ("ch3cl", "quick"):
        reference = np.loadtxt(data / "ch3cl" / "levels.dat")
        text += f", within {np.abs([found['zero_point'], *found['energies'][1:]] - reference).max():.3f}"
    return cost, text


def campaign(row, checkout, folder, _):
    atoms = "".join(f"  {line}\n" for line in CAMPAIGNS[row])
    with tempfile.TemporaryDirectory(dir=folder) as name:
        Path(name, "job.yaml").write_text(f"geometry: |\n{atoms}methods: [HF/6-31G]\n")
        cost, found = run(checkout, Path(name), "job.yaml")
    converged = f"{sum(found['converged'])} of {len(found['converged'])} levels converged"
    return cost, f"{found['points'][0]} points, {converged}; {cost.report.splitlines()[-1]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--rows", nargs="+", choices=[*LEVELS, *CAMPAIGNS], default=[*LEVELS, *CAMPAIGNS])
    options = parser.parse_args()
    checkouts = [HERE, *([options.beside.resolve()] if options.beside else [])]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        python(HERE, folder, "-m", "sweep.data", "5", "small")
        python(checkouts[-1], folder, "-c", FIT_CH3CL)
        for checkout in checkouts:  # This compiles the loops too.
            run(checkout, folder, "createMLmodel XYZfile=train.xyz Yfile=train.dat MLmodelOut=toy.npz")
            run(checkout, folder, "vibLevels MLmodelIn=ch3cl.npz maxEnergy=800 tolerance=20")
        for row in options.rows:
            for checkout in checkouts:
                cost, text = (levels if row in LEVELS else campaign)(row, checkout, folder, options.data)
                print(
                    f"{row}, {checkout.name}: {cost.seconds:.1f} s, {cost.megabytes / 1e3:.1f} GB; {text}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
