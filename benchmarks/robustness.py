"""Whether errors are honest on the designs and labels that people really have.

    python benchmarks/robustness.py DATA [--seed 0] [--repeats 1] [--processes 2] [--parts trials public]

DATA holds analytic/surfaces.py and the public sets in surfaces/ that docs/accuracy.md lists. Each trial fits
the default model to one design with one kind of spoilage, and compares it with the exact surface and levels.
"""

import argparse
import gzip
import warnings
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from trials import DESIGNS, SPOILAGES, TO_HARTREE, analytic_molecules, make_trial, random_diatomic

import mlpes
from mlpes.geometry.exchanges import find_symmetry
from mlpes.molecules.reading import read_geometries
from mlpes.molecules.units import conversion

NAMES = ("H2S", "H2O", "HCN", "H3+", "H2CO", "diatomic")
molecules = cache(analytic_molecules)


@dataclass
class Outcome:
    """Errors are in cm-1. `refusal` is the fit's, `no_levels` the level solver's."""

    name: str
    design: str
    spoilage: str
    refusal: str = ""
    no_levels: str = ""
    lost: int = 0
    missed: int = 0
    errors: np.ndarray = field(default_factory=lambda: np.empty(0))
    stated: np.ndarray = field(default_factory=lambda: np.empty(0))
    reported: float = np.nan
    over_clean: float = np.nan
    level_errors: np.ndarray = field(default_factory=lambda: np.empty(0))
    surface_errors: np.ndarray = field(default_factory=lambda: np.empty(0))
    basis_errors: np.ndarray = field(default_factory=lambda: np.empty(0))


def rms(values):
    return float(np.sqrt(np.nanmean(np.square(values))))


def cases(repeats):
    """Six coordinates make too large a product grid, and one has no cuts that are not a scan."""
    for repeat, name, design, spoilage in product(range(repeats), NAMES, DESIGNS, SPOILAGES):
        if (name, design) not in (("H2CO", "grid"), ("diatomic", "cuts")):
            yield repeat, name, design, spoilage


def run_trial(folder, seed, case):
    warnings.simplefilter("ignore")
    repeat, name, design, spoilage = case
    random = np.random.default_rng(
        [seed, repeat, NAMES.index(name), DESIGNS.index(design), SPOILAGES.index(spoilage)]
    )
    molecule = random_diatomic(random) if name == "diatomic" else molecules(folder)[name]
    trial, outcome = make_trial(molecule, design, spoilage, random), Outcome(name, design, spoilage)
    try:
        model = mlpes.fit(trial.data)
    except mlpes.MlpesError as error:
        outcome.refusal = str(error)
        return outcome
    named, tests = {suspect.index for suspect in model.suspects}, trial.tests
    outcome.lost, outcome.missed = len(named - set(trial.wrong)), len(set(trial.wrong) - named)
    outcome.errors = np.abs(model.energies(tests.xyz) - tests.energies) / TO_HARTREE
    outcome.stated = model.uncertainties(tests.xyz) / TO_HARTREE
    outcome.reported = rms(model.held_out_errors) / TO_HARTREE
    if "wrong" in spoilage and len(trial.wrong) <= 0.03 * len(trial.data):
        clean = mlpes.fit(trial.clean).energies(tests.xyz) - tests.energies
        outcome.over_clean = rms(outcome.errors) / rms(clean / TO_HARTREE)
    try:
        levels = mlpes.vibrational_levels(model, molecule.max_energy)
    except mlpes.MlpesError as error:
        outcome.no_levels = str(error)
        return outcome
    exact, count = molecule.levels, min(len(levels), len(molecule.levels))
    moves = np.append(
        levels.zero_point - exact.zero_point, (levels.energies[:count] - exact.energies[:count])[1:]
    )
    outcome.level_errors, outcome.surface_errors = np.abs(moves), levels.surface_errors[:count]
    outcome.basis_errors = levels.errors[:count] + exact.errors[:count]
    return outcome


def joined(outcomes, name):
    return np.concatenate([getattr(outcome, name) for outcome in outcomes])


def describe(title, outcomes):
    errors, stated = joined(outcomes, "errors"), joined(outcomes, "stated")
    true, surface, basis = (
        joined(outcomes, name) for name in ("level_errors", "surface_errors", "basis_errors")
    )
    reported = [one.reported / rms(one.errors) for one in outcomes if not one.refusal]
    with warnings.catch_warnings(action="ignore"):  # A design may give no levels at all.
        ratios = np.median(stated / errors), np.median(reported), np.median(np.hypot(surface, basis) / true)
    cells = [title, len(outcomes), f"{np.mean(errors < 1.96 * stated):.1%}", f"{ratios[0]:.1f}"]
    cells += [f"{ratios[1]:.1f}", sum(len(one.level_errors) > 0 for one in outcomes)]
    cells += [f"{(true > 4 * surface + basis).sum()} of {len(true)}", f"{ratios[2]:.1f}"]
    print("|", " | ".join(map(str, cells)), "|")


def report_trials(outcomes):
    print(
        "| Design | Trials | Energies in the 95 % interval | Stated / true error | Reported / true RMSE "
        "| Trials with levels | Levels beyond their errors | Stated / true error of levels |\n"
        + "|---" * 8
        + "|"
    )
    for design in DESIGNS:
        describe(design, [one for one in outcomes if one.design == design])
    describe("all", outcomes)
    ratios = np.array([one.over_clean for one in outcomes if np.isfinite(one.over_clean)])
    print(
        f"Error with up to 3 % wrong labels over that with clean ones, in {len(ratios)} trials: median "
        f"{np.median(ratios):.2f}, geometric mean {np.exp(np.log(ratios).mean()):.2f}, "
        f"largest {ratios.max():.2f}, {(ratios > 1.5).sum()} above 1.5"
    )
    clean = [one for one in outcomes if one.spoilage in ("none", "noise 1", "noise 10")]
    sampled = [one for one in clean if one.design != "scan" or one.name == "diatomic"]
    print(
        f"Of {len(clean)} sets without a wrong label, {sum(one.lost > 0 for one in clean)} lose one and "
        f"{sum(bool(one.refusal) for one in clean)} are refused. Of the {len(sampled)} that move in "
        f"every direction, {sum('never sampled' in one.no_levels for one in sampled)} are said not to."
    )
    for design in DESIGNS:
        own = [one for one in sampled if one.design == design]
        print(f"  {design}: no levels from {sum(bool(one.no_levels) for one in own)} of {len(own)}")


def mean_errors(models, test):
    return [
        np.abs(one.energies(test.xyz) - test.energies).mean() * conversion(test.unit, "cm-1")
        for one in models
    ]


def read_malonaldehyde(path):
    """Its comment lines hold four numbers, of which the first is the energy."""
    geometries = read_geometries(path)
    with gzip.open(path, "rt") as stream:
        comments = stream.readlines()[1 :: len(geometries.numbers) + 2]
    return replace(geometries, energies=np.array([float(line.split()[0]) for line in comments]))


def report_public(folder, seed):
    data, ratios = mlpes.read(folder / "ochco_cation.xyz.gz"), []
    for draw in range(5):
        order = np.random.default_rng(seed + draw).permutation(len(data))
        train, test = data[order[:1200]], data[order[1200:]]
        group = find_symmetry(train.numbers, train.xyz).permutations
        kreg = mlpes.fit(train, descriptor="ID", invariant_kernel=True, permutations=group, prior="mean")
        ours, theirs = mean_errors([mlpes.fit(train), kreg], test)
        ratios.append(ours / theirs)
        print(f"OCHCO+, draw {draw + 1}: MAE {ours:.2f} cm-1, KREG {theirs:.2f}", flush=True)
    print(f"  geometric mean of the ratios {np.exp(np.log(ratios).mean()):.2f}, largest {max(ratios):.2f}")
    data = read_malonaldehyde(folder / "malonaldehyde.xyz.gz")
    heights = (data.energies - data.energies.min()) * conversion(data.unit, "cm-1")
    for draw in range(3):
        train, test = np.split(np.random.default_rng(seed + draw).permutation(len(data)), [1500])
        models = [mlpes.fit(data[rows]) for rows in (train, train[heights[train] <= 30_000])]
        whole, cut = mean_errors(models, data[test[heights[test] < 20_000]])
        print(f"Malonaldehyde {draw + 1}: MAE below 20,000 cm-1 {whole:.1f}; trained below 30,000, {cut:.1f}")


def run_trials(options):
    work = partial(run_trial, options.data / "analytic", options.seed)
    with get_context("spawn").Pool(options.processes, mlpes.set_threads, [1]) as pool:
        return pool.map(work, cases(options.repeats), chunksize=4)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--parts", nargs="+", choices=("trials", "public"), default=("trials", "public"))
    options = parser.parse_args()
    if "trials" in options.parts:
        report_trials(run_trials(options))
    if "public" in options.parts:
        report_public(options.data / "surfaces", options.seed)


if __name__ == "__main__":
    main()
