"""Accuracy and honesty of the vibrational levels. The argument is the folder of third-party data."""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from ase import Atoms
from processes import timed

import mlpes
from mlpes.molecules.units import conversion

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from vibration import potentials

GRID = Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz"
HARTREE = conversion("hartree", "cm-1")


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


def operators(data, model):
    """The matrix of 1, and that of a change of the potential against two separate runs."""

    def change(xyz):
        return 3 * potentials.cosine(xyz, 1, 0, 2) ** 2 + 2 * potentials.distance(xyz, 1, 2) ** 2

    surface = mlpes.load(model).without_guard()
    lowest = surface.energies(surface.reference)[0]
    chloride = Atoms(surface.numbers, surface.reference)
    for name, (potential, atoms, *_), max_energy, tolerance in (
        ("H2S", potentials.published_h2s(data), 7300, 0.002),
        ("H2CO", potentials.published_h2co(data), 3100, 0.01),
        ("CH3Cl", (lambda xyz: (surface.energies(xyz) - lowest) * HARTREE, chloride), 1600, 0.03),
    ):
        before, after = (
            mlpes.vibrational_levels(function, max_energy, atoms=atoms, tolerance=tolerance)
            for function in (potential, lambda xyz, potential=potential: potential(xyz) + change(xyz))
        )
        overlaps = before.states.matrix(lambda xyz: np.ones(len(xyz))) - np.eye(len(before))
        matrix, seconds = timed(before.states.matrix, change)
        moved = np.linalg.eigvalsh(np.diag(before.energies) + matrix)
        print(
            f"{name}, {len(before)} levels: the matrix of 1 within {np.abs(overlaps).max():.0e}; shifts "
            f"of up to {np.abs(after.energies - before.energies).max():.2f} within "
            f"{np.abs(moved - moved[0] - after.energies).max():.4f} cm-1, {seconds:.2f} s",
            flush=True,
        )


def _estimates(name, potential, max_energy, tolerances, **keywords):
    runs = [
        mlpes.vibrational_levels(potential, max_energy, tolerance=each, **keywords) for each in tolerances
    ]
    with warnings.catch_warnings(action="ignore"):
        finer = mlpes.vibrational_levels(
            potential, max_energy + 10, tolerance=runs[-1].tolerance / 6, steps=runs[-1].steps + 2, **keywords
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
    _estimates("CH2D-37Cl", mlpes.load(model), 2200, [1, None], masses="C,37Cl,H,H,D")
    potential, atoms = potentials.formic_acid()
    _estimates("HCOOH (made up)", potential, 1500, [1, None], atoms=atoms)


def high_levels(_, model):
    """The 241 levels of CH3Cl beside those of the next basis."""
    levels = mlpes.vibrational_levels(mlpes.load(model), 5000, tolerance=0.5)
    finer = mlpes.vibrational_levels(mlpes.load(model), 5005, tolerance=0.2, steps=levels.steps + 1)
    changes = np.abs(levels.energies - finer.energies[: len(levels)])
    print(
        f"CH3Cl to 5000: {len(levels)} levels, estimates up to {levels.errors.max():.2f}; the next basis "
        f"moves them by up to {changes.max():.2f}; covered {np.mean(levels.errors >= changes):.0%}"
    )


ROWS = {row.__name__: row for row in (analytic, operators, convergence, convergence_five_atoms, high_levels)}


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
