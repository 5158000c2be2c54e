"""Large jobs: the whole CH3Cl grid, a million geometries, 200,000 points, and 1,000 frames beside sGDML.

python benchmarks/large.py exact
python benchmarks/large.py stream
python benchmarks/large.py low-rank [--points 200000]
python benchmarks/large.py forces SURFACES/ethanol_rmd17.xyz.gz
"""

import argparse
import resource
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from processes import MLPES, dgemm_rate, measure, timed
from sgdml_peer import predict_sgdml, sgdml_trainer, train_sgdml

import mlpes
from mlpes.molecules.units import conversion
from mlpes.molecules.writing import write_text, xyz_text

GRID = Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz"
WAVENUMBERS = conversion("hartree", "cm-1")
KREG = """createMLmodel MLmodelOut=whole.npz overwrite Ykey=mp2
molDescrType=permuted permInvNuclei=3-4-5 permInvKernel sigma=0.5 lambda=1e-9 prior=mean"""


def peak():
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.1f} GB"


def exact(options):
    """The whole command: reading, the kernel matrix, the solve, the errors and the model file."""
    rate, count = dgemm_rate(), options.points or 44_819
    command = [*MLPES, *KREG.split(), f"XYZfile={GRID}"]
    with TemporaryDirectory() as folder:
        measure([*command, "Nuse=20"], folder)
        cost = measure([*command, f"Nuse={count}"], folder)
    print(
        f"{cost.report}\n{count:,} points in {cost.seconds:.0f} s and {cost.megabytes * 2**20 / 1e9:.1f} GB: "
        f"n³/3 operations at {count**3 / 3 / cost.seconds / rate:.0%} of DGEMM's {rate / 1e9:.0f} GFLOP/s"
    )


def stream(options):
    """Commands on copies of the grid: how time and memory grow up to a million geometries."""
    jobs = {
        "Energies and gradients": "useMLmodel MLmodelIn=whole.npz YestFile=e.dat YgradXYZestFile=g.dat",
        "Structure-based sampling": "sample sampling=structure-based Ntrain=4482 iTrainOut=i.dat",
        "Balanced sampling": "sample sampling=balanced Ntrain=4482 iTrainOut=i.dat",
    }
    grid, random = mlpes.read(GRID, key="mp2"), np.random.default_rng(0)
    with TemporaryDirectory() as folder:
        measure([*MLPES, *KREG.split(), f"XYZfile={GRID}", "Nuse=4482"], folder)
        for count in (100_000, options.points or 1_000_000):
            parts = (random.choice(grid.xyz, 10_000) for _ in range(count // 10_000))
            texts = (xyz_text(grid.numbers, xyz + random.normal(0, 0.01, xyz.shape)) for xyz in parts)
            write_text(Path(folder) / "grid.xyz", chain.from_iterable(texts))
            for title, keywords in jobs.items():
                cost = measure([*MLPES, *keywords.split(), "XYZfile=grid.xyz", "overwrite"], folder)
                print(f"{title}, {count:,}: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB", flush=True)


def morse_cluster(count, seed):
    """Four unlike atoms with a Morse spring between every two and a three-body term; hartree."""
    shape = np.array([[0, 0, 0], [1.2, 0, 0], [-0.6, 1.2, 0], [-0.5, -0.5, 0.9]])
    xyz = shape + np.random.default_rng(seed).normal(scale=0.1, size=(count, 4, 3))
    first, second = np.triu_indices(4, 1)
    lengths = np.linalg.norm(shape[first] - shape[second], axis=1)
    morse = 1 - np.exp(-1.7 * (np.linalg.norm(xyz[:, first] - xyz[:, second], axis=2) - lengths))
    energies = (
        morse**2 @ (0.15 / lengths**3) + 0.02 * np.sin(3 * morse[:, :3].sum(1) + morse[:, 3:].prod(1)) ** 2
    )
    return mlpes.Dataset(np.array([6, 8, 9, 1]), xyz, energies)


def low_rank(options):
    data, test = morse_cluster(options.points or 200_000, 0), morse_cluster(20_000, 1)
    for part in (data[: len(data) // 10], data):
        model, seconds = timed(lambda part=part: mlpes.fit(part))
        errors = (model.energies(test.xyz) - test.energies) * WAVENUMBERS
        print(
            f"{len(part):,} points in {seconds:.0f} s and {peak()}: "
            f"test RMSE {np.sqrt(np.mean(errors**2)):.3g}, "
            f"MAE {np.abs(errors).mean():.3g} cm-1. {model.info['summary'][-1]}",
            flush=True,
        )


def forces(options):
    data = mlpes.read(options.file, unit="kcal/mol")[: options.points]
    # sGDML's own model: inverse distances, Matern 5/2, and the six permutations that it finds for ethanol.
    predictor, their_fit = timed(lambda: train_sgdml(data, 20, sgdml_trainer()))
    same = {
        "descriptor": "ID", "kernel": "matern", "sigma": 20 / 5**0.5, "ridge": 1e-10, "learn": "gradients",
        "invariant_kernel": True, "permutations": [[0, 1, 2, 4, 3, 5, 7, 6, 8], [0, 1, 2, 3, 4, 6, 7, 5, 8]],
    }  # fmt: skip
    mlpes.fit(data[:10], **same).energies_and_gradients(data.xyz[:1])
    model, our_fit = timed(lambda: mlpes.fit(data, **same))
    new = data.xyz + np.random.default_rng(0).normal(scale=0.01, size=data.xyz.shape)
    predictor.prepare_parallel(n_bulk=len(new))
    (_, theirs), their_batch = timed(lambda: predict_sgdml(predictor, new))
    (_, ours), our_batch = timed(lambda: model.energies_and_gradients(new))
    print(
        f"{len(data):,} frames. "
        f"Fit: sGDML {their_fit:.0f} s, mlpes {our_fit:.0f} s ({their_fit / our_fit:.1f}x). "
        f"Prediction: {their_batch:.2f} s and {our_batch:.3f} s ({their_batch / our_batch:.0f}x). "
        f"Forces differ by {np.abs(ours - theirs).mean():.2g} kcal/mol/Å in the mean"
    )


if __name__ == "__main__":
    jobs = {"exact": exact, "stream": stream, "low-rank": low_rank, "forces": forces}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--points", type=int)
    arguments = parser.parse_args()
    jobs[arguments.job](arguments)
