"""Accuracy, cost and honesty of the vibrational levels. The argument is the folder of third-party data."""

import argparse
import json
import resource
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from processes import MLPES, measure, timed

import mlpes

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from vibration import potentials

GRID = Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz"


def analytic(data, _):
    def morse(xyz):
        return potentials.morse(potentials.distance(xyz, 0, 1), 37000, 1.87, 1.27)

    mlpes.vibrational_levels(morse, atoms="HCl")  # so that no row pays for imports
    levels, seconds = timed(mlpes.vibrational_levels, morse, 33000, atoms="HCl")
    errors = (
        levels.zero_point + levels.energies - potentials.morse_levels(37000, 1.87, levels.masses, len(levels))
    )
    print(f"Morse: {len(levels)} levels within {np.abs(errors).max():.1e} cm-1, {seconds:.2f} s")
    potential, atoms, masses, published = potentials.published_h2s(data)
    levels, seconds = timed(mlpes.vibrational_levels, potential, 7300, atoms=atoms, masses=masses)
    print(f"H2S: 22 levels within {np.abs(levels.energies[1:] - published).max():.3f} cm-1, {seconds:.2f} s")
    potential, atoms, masses, published = potentials.published_h2co(data)
    levels, seconds = timed(mlpes.vibrational_levels, potential, 3960, atoms=atoms, masses=masses)
    errors = np.abs(levels.zero_point + levels.energies - published)
    print(
        f"H2CO: lowest 10 within {errors[:10].max():.3f}, all 25 within {errors.max():.3f}, {seconds:.2f} s"
    )


def methyl_chloride(data, model):
    """Whole processes."""
    reference = np.loadtxt(data / "ch3cl" / "levels.dat")
    for setting in (["quick"], []):
        output = model.with_suffix(".json")
        command = [
            "vibLevels",
            f"MLmodelIn={model}",
            "maxEnergy=3200",
            f"jsonOut={output}",
            "overwrite",
            *setting,
        ]
        cost = measure([*MLPES, *command])
        found = json.loads(output.read_text())
        errors = np.abs(np.array([found["zero_point"], *found["energies"][1:]]) - reference)
        fundamentals = [name[0] == "v" and "+" not in name for name in found["assignments"]]
        print(
            f"CH3Cl {setting or ['default']}: zero point {errors[0]:.3f}, "
            f"fundamentals {errors[fundamentals].max():.3f}, all 46 {errors.max():.3f} cm-1; "
            f"partners {max(found['splittings']):.3f} apart before joining; "
            f"{cost.seconds:.1f} s, {cost.megabytes / 1e3:.1f} GB"
        )


def _estimates(name, potential, max_energy, tolerances, **keywords):
    runs = [
        mlpes.vibrational_levels(potential, max_energy, tolerance=each, **keywords) for each in tolerances
    ]
    with warnings.catch_warnings(action="ignore"):
        steps = runs[-1].steps + (1 if len(runs[-1].masses) == 5 else 2)
        finer = mlpes.vibrational_levels(
            potential, max_energy + 10, tolerance=runs[-1].tolerance / 3, steps=steps, **keywords
        )
    for levels in runs:
        changes = np.abs(levels.energies - finer.energies[: len(levels)])
        changes[0] = abs(levels.zero_point - finer.zero_point)
        print(
            f"{name}, tolerance {levels.tolerance}: {len(levels)} levels, {levels.basis_size} against "
            f"{finer.basis_size} functions; covered {np.mean(levels.errors >= changes):.0%}, median ratio "
            f"{np.median(levels.errors / changes):.1f}, median estimate {np.median(levels.errors):.4f}",
            flush=True,
        )


def convergence(data, _):
    for name, case, max_energy in (
        ("H2S", potentials.published_h2s, 10000),
        ("H2CO", potentials.published_h2co, 3960),
    ):
        potential, atoms, masses, _ = case(data)
        _estimates(name, potential, max_energy, [None], atoms=atoms, masses=masses)
    potential, atoms = potentials.carbon_dioxide()
    _estimates("CO2 (made up)", potential, 7000, [None], atoms=atoms)


def convergence_five_atoms(_, model):
    masses = [12, 36.96590260, 1.00782503223, 1.00782503223, 2.01410177812]
    _estimates("CH2D-37Cl", mlpes.load(model), 2200, [1, None], masses=masses)


def high_levels(_, model):
    levels, seconds = timed(mlpes.vibrational_levels, mlpes.load(model), 5000, tolerance=2.1)
    print(
        f"CH3Cl to 5000: {len(levels)} levels, {levels.converged.sum()} converged, median estimate "
        f"{np.median(levels.errors):.2f}, largest {levels.errors.max():.2f}; {levels.basis_size} functions, "
        f"{seconds:.0f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB"
    )


ROWS = {
    row.__name__: row for row in (analytic, methyl_chloride, convergence, convergence_five_atoms, high_levels)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "ch3cl.npz"
        if set(arguments.rows) - {"analytic", "convergence"}:
            grid = mlpes.read(GRID, key="mp2")
            mlpes.fit(grid[mlpes.sample(grid, 4482)]).save(model)
        for row in arguments.rows:
            ROWS[row](arguments.data, model)


if __name__ == "__main__":
    main()
