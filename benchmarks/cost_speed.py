"""Training and predicting for 7,603 molecules, whole processes: the default against qmllib's Bag of Bonds.

    python benchmarks/cost_speed.py ../shared/data/timings

Both read the file, train on the same 5,000 molecules and predict the others. qmllib searches five sigmas by
five lambdas on one validation split. It asks for a kernel for each sigma; "qmllib-shared" derives them all
from one, as powers.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
from processes import measure

from mlpes.cost.timings import read_costs, read_molecules


def with_mlpes(molecules, costs, training, test):
    from mlpes import fit_cost

    return fit_cost(molecules[training], costs[training]).predict(molecules[test])


def with_qmllib(molecules, costs, training, test, shared=False):
    from qmllib.kernels import laplacian_kernel, laplacian_kernel_symmetric
    from qmllib.representations import generate_bob
    from qmllib.representations.bob import get_asize
    from qmllib.solvers import cho_solve

    numbers, xyz = (np.split(part, molecules.starts[1:-1]) for part in (molecules.numbers, molecules.xyz))
    sizes = get_asize(numbers, 0)
    bags = np.array([generate_bob(*molecule, None, asize=sizes) for molecule in zip(numbers, xyz)])
    targets, fitted = (costs / molecules.electrons)[training], int(0.8 * len(training))
    widest = laplacian_kernel_symmetric(bags[training], 256_000.0) if shared else None

    def narrowed(power):
        return widest**power if shared else laplacian_kernel_symmetric(bags[training], 256_000.0 / power)

    scores = {}
    for power in (1, 4, 16, 64, 256):
        kernel = narrowed(power)
        for ridge in (1e-2, 1e-3, 1e-4, 1e-5, 1e-6):
            coefficients = cho_solve(kernel[:fitted, :fitted], targets[:fitted], l2reg=ridge)
            scores[power, ridge] = np.abs(kernel[fitted:, :fitted] @ coefficients - targets[fitted:]).mean()
    power, ridge = min(scores, key=scores.get)
    coefficients = cho_solve(narrowed(power), targets, l2reg=ridge)
    return (
        laplacian_kernel(bags[test], bags[training], 256_000.0 / power)
        @ coefficients
        * molecules.electrons[test]
    )


PROGRAMS = {"mlpes": with_mlpes, "qmllib": with_qmllib, "qmllib-shared": partial(with_qmllib, shared=True)}


def job(folder, program):
    collection = read_molecules(folder / "qm9_sp_ccdz.xyz.gz")
    costs = read_costs(collection, key="wall_s")
    training, test = np.split(np.random.default_rng(0).permutation(len(costs)), [5000])
    predicted = PROGRAMS[program](collection.molecules, costs, training, test)
    print(f"{100 * np.abs(predicted - costs[test]).mean() / np.median(costs[test]):.2f}")


def timed(folder, program):
    """Seconds, megabytes and the error of one process."""
    cost = measure([sys.executable, __file__, str(folder), "--job", program])
    return cost.seconds, cost.megabytes, cost.report.split()[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("timings", type=Path, help="the folder with qm9_sp_ccdz.xyz.gz")
    parser.add_argument("--job", choices=list(PROGRAMS), help="run one side in this process")
    options = parser.parse_args()
    if options.job:
        return job(options.timings, options.job)
    # The first of mlpes's runs may compile.
    results = {"mlpes": sorted(timed(options.timings, "mlpes") for _ in range(3))[1]}
    results |= {program: timed(options.timings, program) for program in ("qmllib", "qmllib-shared")}
    print("| Program | Seconds | Times mlpes's | MB | MAE / median, % |\n|---|---|---|---|---|")
    for program, (seconds, megabytes, error) in results.items():
        print(
            f"| {program} | {seconds:.2f} | {seconds / results['mlpes'][0]:.1f} | {megabytes:.0f} | {error} |"
        )


if __name__ == "__main__":
    main()
