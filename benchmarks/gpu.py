"""The GPU and the CPU side by side on the CH3Cl grid: time after a warm-up, and agreement.

    python benchmarks/gpu.py

The CPU's share takes several minutes and 9 GB; `--points 5000 --energies 100000` is a quick check.
"""

import argparse
import sys
import time
from itertools import permutations
from pathlib import Path

import numpy as np

import mlpes
from mlpes.krr.device import set_device
from mlpes.molecules.units import conversion
from mlpes.runtime.threads import thread_count

HYDROGEN_ORDERS = np.array([(0, 1, *order) for order in permutations((2, 3, 4))])
KREG = {
    "permutations": HYDROGEN_ORDERS,
    "invariant_kernel": True,
    "sigma": 0.7,
    "ridge": 1e-6,
    "prior": "mean",
}
TOLERANCE = 0.01  # cm-1
WARM_UP = 2000  # points; enough to reach the GPU


def on_both(work, argument):
    """The seconds and the result on the GPU, then on the CPU."""
    for name in ("gpu", "cpu"):
        set_device(name)
        work(argument if name == "gpu" else argument[:WARM_UP])
        start = time.perf_counter()
        result = work(argument)
        yield time.perf_counter() - start, result


def compare(title, work, argument, energies_of):
    (gpu_seconds, on_gpu), (cpu_seconds, on_cpu) = on_both(work, argument)
    difference = np.abs(energies_of(on_gpu) - energies_of(on_cpu)).max() * conversion("hartree", "cm-1")
    print(f"| {title} | {gpu_seconds:.2f} | {cpu_seconds:.2f} | {difference:.1e} |", flush=True)
    return difference <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=44_819, help="in the large fit")
    parser.add_argument("--energies", type=int, default=4_500_000, help="from a tenth of the points")
    options = parser.parse_args()
    try:
        set_device("gpu")
    except mlpes.MlpesError as error:
        sys.exit(str(error))
    grid = mlpes.read(Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz", key="mp2")
    random = np.random.default_rng(0)
    data = grid[random.permutation(len(grid))[: options.points]]
    tenth = data[: round(len(data) / 10)]
    xyz = random.choice(data.xyz, options.energies)
    xyz += random.normal(0, 0.002, xyz.shape)

    print(f"| Work | GPU (s) | {thread_count()} CPU threads (s) | Largest difference (cm-1) |")
    print("|---|---|---|---|")
    agreed = [
        compare(
            f"KREG fit to {len(data):,} points",
            lambda points: mlpes.fit(points, **KREG),
            data,
            lambda model: model.energies(xyz[:20_000]),
        )
    ]
    for name, keywords in (("KREG", KREG), ("automatic model", {})):
        model = mlpes.fit(tenth, **keywords)
        title = f"{len(xyz):,} energies, {name} of {len(tenth):,} points"
        agreed.append(compare(title, model.energies, xyz, np.asarray))
    if not all(agreed):
        sys.exit(f"the two differ by more than {TOLERANCE} cm-1")


if __name__ == "__main__":
    main()
