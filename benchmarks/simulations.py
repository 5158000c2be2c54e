"""Optimisation and dynamics beside the `mlatom` command, as whole processes on one model in MLatom's format.

Usage: python benchmarks/simulations.py PATH/TO/mlatom PATH/TO/MLatomF [TRAINING POINTS]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
from processes import MLPES, measure

import mlpes
from mlpes.molecules.bonds import pair_distances
from mlpes.molecules.elements import isotope_masses
from mlpes.molecules.writing import write_gradients, write_values, write_xyz
from mlpes.simulation.dynamics import random_velocities

FIT = "createMLmodel XYZfile=train.xyz Yfile=y.dat MLmodelOut=model.unf sigma=0.7 lambda=1e-6 prior=mean"
MODEL = "MLmodelType=KREG MLmodelIn=../model.unf"
TASKS = {
    "geomopt XYZfile=../start.xyz ase.fmax=0.001": "optgeoms.xyz",
    "geomopt XYZfile=../start.xyz optProg=ASE ase.optimizer=BFGS ase.fmax=0.001": "optgeoms.xyz",
    "MD initXYZ=../start.xyz initVXYZ=../start.vxyz dt=0.1 trun=20": "traj.xyz",
}


def main(folder, mlatom, mlatomf, points=1000):
    data = mlpes.read(Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz", key="mp2", limit=int(points))
    start = 1.02 * data.xyz[0]
    write_xyz(folder / "train.xyz", data.numbers, data.xyz)
    write_values(folder / "y.dat", data.energies)
    write_xyz(folder / "start.xyz", data.numbers, start)
    write_gradients(folder / "start.vxyz", random_velocities(start, isotope_masses(data.numbers), 300)[None])
    measure([mlatomf, *FIT.split()], folder)
    for task, output in TASKS.items():
        warm_up = [*MLPES, *task.split(), *MODEL.split()]  # compiles, the first time
        measure(warm_up, mkdtemp(dir=folder))
        times, ends = [], []
        for name, program in (("MLatom", [mlatom]), ("mlpes", MLPES)):
            work = Path(mkdtemp(name, dir=folder))
            times.append(measure([*program, *task.split(), *MODEL.split()], work).seconds)
            ends.append(pair_distances(mlpes.read(work / output, unit="eV").xyz[-1]))
        print(
            f"{task}\n  MLatom {times[0]:.2f} s, mlpes {times[1]:.2f} s; "
            f"final distances differ by {np.abs(ends[0] - ends[1]).max():.1e} Angstrom"
        )


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(temporary), *sys.argv[1:])
