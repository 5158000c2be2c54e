"""MLatomF and mlpes side by side on the CH3Cl grid, as whole processes: time, peak memory and agreement.

    python benchmarks/headline.py --mlatom PATH/TO/MLatomF

MLatomF is the static program inside the `mlatom` wheel. It takes over half an hour for all rows and 16 GB
for sampling; `--points 3000` is a quick check, and without `--mlatom` only mlpes runs.
"""

import argparse
import re
import statistics
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
from processes import MLPES, measure, timed

import mlpes
from mlpes.molecules.units import conversion
from mlpes.molecules.writing import write_values, write_xyz
from mlpes.runtime.archive import read_archive

WAVENUMBERS = conversion("hartree", "cm-1")
KREG = "molDescrType=permuted permInvNuclei=3-4-5 permInvKernel"
TRAIN = "createMLmodel XYZfile=train.xyz Yfile=ytrain.dat"
PEER_SEARCH = "sigma=opt lambda=opt lgSigmaL=-2 lgSigmaH=3 prior=mean sampling=none"
ROWS = ("sample", "fit", "search", "energies", "gradients", "automatic", "ase")


def numbers_in(path):
    """Every decimal number in a file, which leaves out the atom counts of gradient files."""
    return np.array([word for word in path.read_text().split() if "." in word], float)


class Benchmark:
    """Each row gives its title, MLatomF's cost (or None), mlpes's cost, and how the answers compare."""

    def __init__(self, folder, options):
        self.folder, self.options = folder, options
        grid = mlpes.read(Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz", key="mp2")[: options.points]
        self.grid, self.labels, self.count = grid, grid.energies - grid.energies.min(), (len(grid) + 5) // 10
        write_xyz(folder / "grid.xyz", grid.numbers, grid.xyz)
        write_xyz(folder / "eq.xyz", grid.numbers, grid.xyz[0])
        self.sampling = f"sample XYZfile=grid.xyz sampling=structure-based Ntrain={self.count}"
        self.once(f"{self.sampling} iTrainOut=itrain.dat")
        self.train = np.loadtxt(folder / "itrain.dat", int) - 1
        write_xyz(folder / "train.xyz", grid.numbers, grid.xyz[self.train])
        write_values(folder / "ytrain.dat", self.labels[self.train])

    def once(self, keywords):
        command = [*MLPES, *keywords.format(who="mlpes").split(), "overwrite"]
        return measure(command, self.folder, self.options.threads)

    def ours(self, keywords):
        """The median run, after one that fills the cache of compiled loops."""
        self.once(keywords)
        runs = [self.once(keywords) for _ in range(self.options.repeats)]
        middle = statistics.median_low(run.seconds for run in runs)
        return next(run for run in runs if run.seconds == middle)

    def theirs(self, keywords):
        if self.options.mlatom is None:
            return None
        command = [str(self.options.mlatom.resolve()), *keywords.format(who="mlatom").split()]
        return measure(command, self.folder, self.options.threads)

    def both(self, keywords):
        return self.theirs(keywords), self.ours(keywords)

    def largest_difference(self, name):
        if self.options.mlatom is None:
            return float("nan")
        ours, theirs = (numbers_in(self.folder / f"{name}_{who}.dat") for who in ("mlpes", "mlatom"))
        return np.abs(ours - theirs).max() * WAVENUMBERS

    def test_rmse(self, model):
        """On the points that were not trained on. mlpes evaluates both programs' model files."""
        self.once(f"useMLmodel MLmodelIn={model} XYZfile=grid.xyz YestFile=tested.dat")
        errors = np.delete(numbers_in(self.folder / "tested.dat") - self.labels, self.train)
        return np.sqrt(np.mean(errors**2)) * WAVENUMBERS

    @cached_property
    def fixed_fits(self):
        return self.both(f"{TRAIN} MLmodelOut=fixed_{{who}}.unf {KREG} sigma=0.7 lambda=1e-6")

    @cached_property
    def peer_search(self):
        cost = self.theirs(f"{TRAIN} MLmodelOut=searched_mlatom.unf {KREG} {PEER_SEARCH}")
        return cost, self.test_rmse("searched_mlatom.unf") if cost else float("nan")

    def sample(self):
        theirs, ours = self.both(f"{self.sampling} iTrainOut=itrain_{{who}}.dat")
        lists = {
            (path.read_text().split() == [str(row + 1) for row in self.train])
            for path in self.folder.glob("itrain_*")
        }
        verdict = "the same list" if all(lists) else "THE LISTS DIFFER"
        return (
            f"Structure-based sampling, {self.count:,} of {len(self.grid):,}",
            theirs,
            ours,
            verdict,
        )

    def fit(self):
        theirs, ours = self.fixed_fits
        errors = [float(re.search(r"RMSE = +(\S+)", theirs.report)[1])] if theirs else []
        errors.append(read_archive(self.folder / "fixed_mlpes.unf")[1]["info"]["layers"][0]["training_rmse"])
        verdict = "training RMSE " + " and ".join(f"{error * WAVENUMBERS:.4f}" for error in errors) + " cm-1"
        return "Fit with fixed sigma and lambda", theirs, ours, verdict

    def _against_search(self, title, keywords):
        theirs, their_error = self.peer_search
        ours = self.ours(f"{TRAIN} MLmodelOut=searched_mlpes.npz {keywords}")
        return (
            title,
            theirs,
            ours,
            f"test RMSE {their_error:.1f} and {self.test_rmse('searched_mlpes.npz'):.1f} cm-1",
        )

    def search(self):
        return self._against_search("Search and fit", f"{KREG} sigma=opt lambda=opt prior=mean")

    def automatic(self):
        return self._against_search("MLatomF's search against the automatic model", "")

    def _predict(self, keywords):
        assert self.fixed_fits
        return self.both(f"useMLmodel MLmodelIn=fixed_{{who}}.unf {keywords}")

    def energies(self):
        costs = self._predict("XYZfile=grid.xyz YestFile=e_{who}.dat")
        return f"{len(self.grid):,} energies", *costs, f"within {self.largest_difference('e'):.1g} cm-1"

    def gradients(self):
        costs = self._predict("XYZfile=train.xyz YestFile=t_{who}.dat YgradXYZestFile=g_{who}.dat")
        verdict = (
            f"within {self.largest_difference('t'):.1g} cm-1 and {self.largest_difference('g'):.1g} cm-1/Å"
        )
        return f"{self.count:,} energies and gradients", *costs, verdict

    def ase(self):
        """Seconds for one geometry: through ASE, and in a batch on one thread."""
        from ase import Atoms

        self.once(f"{TRAIN} MLmodelOut=ase.npz {KREG} sigma=0.7 lambda=1e-6")
        mlpes.set_threads(1)
        model, xyz = mlpes.load(self.folder / "ase.npz"), self.grid.xyz[:2000]
        atoms = Atoms(self.grid.numbers, xyz[0], calculator=mlpes.Calculator(model))

        def one_by_one():
            for positions in xyz:
                atoms.positions = positions
                atoms.get_potential_energy(), atoms.get_forces()

        return [
            best_of_three(work) / len(xyz) for work in (one_by_one, lambda: model.energies_and_gradients(xyz))
        ]


def best_of_three(work):
    return min(timed(work)[1] for _ in range(3))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mlatom", type=Path, help="the MLatomF program")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--points", type=int, help="use only this many grid points; a tenth of them train")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of mlpes; MLatomF runs once")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(Path(folder), options)
        print("| Work | MLatomF | mlpes | Speed-up | Agreement (MLatomF first) |\n|---|---|---|---|---|")
        for row in (row for row in ROWS[:-1] if row in options.rows):
            title, theirs, ours, verdict = getattr(benchmark, row)()
            costs = [
                f"{cost.seconds:,.{2 if cost.seconds < 100 else 0}f} s, {cost.megabytes:,.0f} MB"
                if cost
                else ""
                for cost in (theirs, ours)
            ]
            ratio = f"{theirs.seconds / ours.seconds:,.0f}x" if theirs else ""
            verdict = verdict if theirs else verdict.replace("nan and ", "") if "RMSE" in verdict else ""
            print("| " + " | ".join([title, *costs, ratio, verdict]) + " |", flush=True)
        if "ase" in options.rows:  # Last, since it makes this process large and children inherit its peak.
            single, batch = benchmark.ase()
            print(
                f"| Energy and forces through ASE, one geometry | | {single * 1e6:.0f} µs | | "
                f"{single / batch:.1f}x the {batch * 1e6:.0f} µs a geometry of a batch on one thread |"
            )


if __name__ == "__main__":
    main()
