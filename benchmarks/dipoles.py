"""The errors of dipole surfaces with default settings, and what they add to the time of a fit.

    python benchmarks/dipoles.py [--analytic FOLDER] [--rows ch3cl h2o ...]

FOLDER holds surfaces.py with the published surfaces that docs/dipoles.md lists. Without it, only CH3Cl is
run. Errors are lengths of the vector estimate - reference, in debye.
"""

import argparse
import runpy
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import mlpes
from mlpes.molecules.units import conversion, dipole_in_debye

GRID = Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz"
# Atoms, a rough minimum, the charge and the number of training points.
MOLECULES = {
    "h2o": ([8, 1, 1], [[0, 0, 0], [0.757, 0.586, 0], [-0.757, 0.586, 0]], 0, 200),
    "hcn": ([1, 6, 7], [[0, 0, -1.065], [0, 0, 0], [0, 0, 1.153]], 0, 200),
    "h3plus": ([1, 1, 1], [[0.504, 0, 0], [-0.252, 0.4365, 0], [-0.252, -0.4365, 0]], 1, 200),
    "h2co": ([6, 8, 1, 1], [[0, 0, 0], [0, 0, 1.204], [0.938, 0, -0.58], [-0.938, 0, -0.58]], 0, 600),
    "nh3": ([7, 1, 1, 1], [[0, 0, 0.3], [0.95, 0, 0], [-0.475, 0.823, 0], [-0.475, -0.823, 0]], 0, 600),
}
POINTS, HIGHEST = 5000, 20_000  # of each analytic grid; cm-1


def analytic_grid(surfaces, name):
    """Random geometries anywhere in space, with light atoms moved further than heavy ones."""
    (numbers, minimum, charge, _), random = MOLECULES[name], np.random.default_rng(0)
    sizes = random.uniform(0.03, 0.22, (4 * POINTS, 1, 1)) * np.where(np.array(numbers) == 1, 1, 0.4)[:, None]
    xyz = minimum + sizes * random.normal(size=(4 * POINTS, len(numbers), 3))
    energies = surfaces[f"v_{name}"](xyz)
    heights = energies - surfaces[f"v_{name}"](np.array([minimum], float))
    kept = np.flatnonzero((heights > -2000) & (heights < HIGHEST))[:POINTS]
    xyz = xyz[kept] @ Rotation.random(len(kept), rng=random).as_matrix() + random.normal(
        size=(len(kept), 1, 3)
    )
    dipoles = surfaces[f"mu_{name}"](xyz) + charge * dipole_in_debye("e*Angstrom") * xyz.mean(axis=1)
    return mlpes.Dataset(np.array(numbers), xyz, energies[kept], unit="cm-1", charge=charge, dipoles=dipoles)


def rms(errors):
    return np.sqrt(np.nanmean((errors**2).sum(axis=1)))


def derivative_error(model, dipole):
    """At the minimum, over the largest derivative. An ion's function is about its centroid."""
    xyz = mlpes.optimise(model, model.reference).xyz
    moves = 2e-3 * np.eye(xyz.size).reshape(-1, *xyz.shape)
    exact = ((dipole(xyz + moves) - dipole(xyz - moves)) / 4e-3).reshape(-1, 3, 3)
    exact += model.charge * dipole_in_debye("e*Angstrom") * np.eye(3) / len(xyz)
    return np.abs(model.dipole_derivatives(xyz)[0] - exact).max() / np.abs(exact).max()


def measure(data, count):
    chosen = mlpes.sample(data, count)
    train, test = data[chosen], data[np.setdiff1d(np.arange(len(data)), chosen)]
    times = [time.perf_counter()]
    model = mlpes.fit(replace(train, dipoles=None))
    times.append(time.perf_counter())
    model = model.with_dipoles(train)
    times.append(time.perf_counter())
    errors = model.dipoles(test.xyz) - test.dipoles
    of_energies, of_dipoles, predicting = np.diff([*times, time.perf_counter()])
    low = (test.energies - data.energies.min()) * conversion(data.unit, "cm-1") < 10_000
    return model, (
        f"{count:,} points: RMS {rms(errors):.2e}, {rms(errors[low]):.2e} below 10,000 cm-1, largest "
        f"{np.linalg.norm(errors, axis=1).max():.2g}, held out {rms(model.held_out_dipole_errors):.2e}, "
        f"{len(model.dipole_suspects)} set aside; energies {of_energies:.1f} s, dipoles {of_dipoles:.1f} s, "
        f"{1e6 * predicting / len(test):.0f} us a prediction"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--analytic", type=Path)
    parser.add_argument("--rows", nargs="+", choices=["ch3cl", *MOLECULES], default=["ch3cl", *MOLECULES])
    options = parser.parse_args()
    grid = mlpes.read(GRID, key="hf", dipole_key="hf_dipole", dipole_unit="e*bohr")
    measure(grid[:300], 60)  # Compiling and importing are not to be timed.
    surfaces = runpy.run_path(options.analytic / "surfaces.py") if options.analytic else None
    for row in options.rows:
        if row == "ch3cl":
            print(row, measure(grid, 4482)[1], flush=True)
        elif surfaces:
            model, result = measure(analytic_grid(surfaces, row), MOLECULES[row][3])
            error = derivative_error(model, surfaces[f"mu_{row}"])
            print(row, f"{result}; derivatives at the minimum within {error:.1e} of the largest", flush=True)


if __name__ == "__main__":
    main()
