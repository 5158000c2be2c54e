"""How the levels of CH3Cl below 5,000 cm-1 depend on the sampling, the model and the share of the grid.

The reference is the automatic model on a balanced half of the grid. One variational calculation gives the
wavefunctions; each surface's levels are then the eigenvalues of its difference from the reference within
those states, integrated on one fixed set of geometries. No error of the basis enters, and no coupling to
higher states, which matters only where errors reach tens of cm-1. Fits to half the grid need 3 GB.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np

import mlpes
from mlpes.molecules.permutations import parse_permutations
from mlpes.molecules.units import conversion

SAMPLINGS = {
    "balanced": {"method": "balanced"},
    "random": {"method": "random"},
    "structure-based": {"method": "structure-based"},
    "sliced": {"method": "structure-based", "slices": 3},
}
SHARES = (0.01, 0.1, 0.5)


def kept(path, compute):
    """The arrays that `compute` returns, from the file if an earlier run left it."""
    if not path.exists():
        np.savez(path, **compute())
    return dict(np.load(path))


def fit(grid, sampling, share, model):
    points = grid[mlpes.sample(grid, share, **SAMPLINGS[sampling])]
    if model == "automatic":
        return mlpes.fit(points, spot_check=True)
    permutations = parse_permutations(grid.numbers, "3-4-5")
    return mlpes.fit(points, invariant_kernel=True, permutations=permutations, prior="mean")


def wavefunctions(grid, points):
    with warnings.catch_warnings(action="ignore"):  # A coarse basis serves, since only differences count.
        levels = mlpes.vibrational_levels(fit(grid, "balanced", 0.1, "automatic"), 5000, steps=2)
    xyz, amplitudes = levels.sample(points)
    overlaps, turn = np.linalg.eigh(amplitudes.T @ amplitudes)
    return {
        "energies": levels.energies,
        "xyz": xyz,
        "amplitudes": amplitudes @ (turn / np.sqrt(overlaps) @ turn.T),
    }


def potential(grid, xyz, folder, sampling, share, model):
    def compute():
        surface = fit(grid, sampling, share, model)
        return {"values": surface.energies(xyz) * conversion(surface.unit, "cm-1")}

    return kept(folder / f"{model}_{sampling}_{share}.npz", compute)


def term_value_errors(states, difference):
    amplitudes, difference = states["amplitudes"], difference - np.median(difference)
    moved = np.linalg.eigvalsh(
        np.diag(states["energies"]) + amplitudes.T @ (difference[:, None] * amplitudes)
    )
    return (moved - moved[0] - states["energies"])[1:]


def separate_runs(grid, folder):
    """The balanced row again, each surface in a variational calculation of its own as compareModel does."""

    def levels(share, **like):
        def compute():
            found = mlpes.vibrational_levels(fit(grid, "balanced", share, "automatic"), 5000, **like)
            return {name: getattr(found, name) for name in ("energies", "errors", "steps", "tolerance")}

        with warnings.catch_warnings(action="ignore"):
            return kept(folder / f"levels_{share}.npz", compute)

    tenth = levels(0.1)
    like = {"steps": int(tenth["steps"]), "tolerance": float(tenth["tolerance"]), "extrapolate": True}
    reference = levels(0.5, **like)["energies"]
    for share, found in ((0.1, tenth), (0.01, levels(0.01, **like))):
        count = min(len(reference), len(found["energies"]))
        errors = (found["energies"][:count] - reference[:count])[1:]
        print(
            f"{share:4.0%}: {count - 1} levels, RMS {np.sqrt(np.mean(errors**2)):.4f}, largest "
            f"{np.abs(errors).max():.3f} cm-1; median estimate {np.median(found['errors']):.2f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where results are kept, so that a run can be resumed")
    parser.add_argument("--shares", type=float, nargs="+", default=SHARES)
    parser.add_argument("--models", nargs="+", default=["automatic", "KREG"], choices=["automatic", "KREG"])
    parser.add_argument("--points", type=int, default=40_000)
    parser.add_argument("--separate", action="store_true", help=separate_runs.__doc__)
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(exist_ok=True)
    grid = mlpes.read(Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz", key="mp2")
    if arguments.separate:
        separate_runs(grid, folder)
        return
    states = kept(folder / "states.npz", lambda: wavefunctions(grid, arguments.points))
    reference = potential(grid, states["xyz"], folder, "balanced", 0.5, "automatic")["values"]
    print(f"{len(states['energies']) - 1} levels; RMS and largest error in cm-1")
    for share in arguments.shares:
        for model in arguments.models:
            for sampling in SAMPLINGS:
                values = potential(grid, states["xyz"], folder, sampling, share, model)["values"]
                errors = term_value_errors(states, values - reference)
                rms, largest = np.sqrt(np.mean(errors**2)), np.abs(errors).max()
                print(f"{share:4.0%} {model:10} {sampling:16} {rms:9.4f} {largest:9.3f}", flush=True)


if __name__ == "__main__":
    main()
