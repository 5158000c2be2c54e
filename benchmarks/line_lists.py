"""Rotational levels, lines and spectra against other people's, each row in a process of its own.

    python benchmarks/line_lists.py DATA [--rows ...] [--peers PYTHON]

DATA is the folder of third-party data. The rows hapi and nitrogen need a PYTHON that has hitran-api and
nitrogen.
"""

import argparse
import json
import sys
import tempfile
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from processes import measure

import mlpes

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))
from spectra import references  # noqa: E402

HAPI = """
import hapi, numpy, sys
hapi.db_begin(sys.argv[1])
grid = numpy.loadtxt(sys.argv[1] + "/grid.txt")
options = dict(SourceTables="water", WavenumberGrid=grid, WavenumberWing=25, WavenumberWingHW=0)
numpy.savetxt(sys.argv[1] + "/hapi.txt", hapi.absorptionCoefficient_Voigt(**options)[1])
"""


def agreement(deviations, ratios):
    return (
        f"{len(deviations)} levels within {np.abs(deviations).max():.3f} cm-1, {len(ratios)} line strengths "
        f"within {np.abs(ratios - 1).max():.2%}"
    )


def h2s(options):
    lines, _ = references.lines_of(options.data, "h2s_rovib", 5400, 20)
    deviations, agree = references.against_exomol(options.data, lines.states)
    return (
        f"{len(deviations)} levels within {np.abs(deviations).max():.4f} cm-1; counts and weights "
        f"agree: {agree}; "
        f"Q = {lines.states.partition_function(296):.3f} against 505.792; {len(lines):,} lines"
    )


def hcn(options):
    """Up to the lowest level of HNC."""
    return agreement(*references.against_hcn(*references.lines_of(options.data, "hcn", 5150, 2)))


def h3plus(options):
    return agreement(*references.against_h3plus(*references.lines_of(options.data, "h3plus", 6400, 1)))


def water(options):
    texts = []
    for max_J in 3, 5:
        lines, _ = references.lines_of(options.data, "h2o", 5000, max_J)
        for band, ratios in sorted(references.against_hitran_water(options.data, lines).items()):
            close = f"{np.sum(np.abs(ratios - 1) < 0.02)} of {len(ratios)} within 2 %"
            texts.append(f"\n  J <= {max_J}, {band}: {close}, median {np.median(ratios):.3f}")
    return "".join(texts)


def h2co(options):
    potential, keywords, _, entry = references.published(options.data, "h2co_rovib")
    states = mlpes.rovibrational_levels(potential, 3200, 10, **keywords)
    deviations = references.against_trove(states, entry)
    return (
        f"{len(deviations)} differences within {np.abs(deviations).max():.4f} cm-1; {len(states):,} levels "
        f"with estimates of {np.median(states.errors):.2f}, at most {states.errors.max():.2f}"
    )


def ch3cl(options):
    potential, keywords, dipole, _ = references.published(options.data, "ch3cl_oyt")
    result = mlpes.spectrum(potential, 1600, max_J=40, dipole=dipole, **keywords)
    bands, states = mlpes.vibrational_levels(potential, 1500, dipole=dipole, **keywords), result.states
    with tempfile.TemporaryDirectory() as folder:
        result.write_exomol(Path(folder, "ch3cl"))
        result.write_hitran(Path(folder, "ch3cl.par"))
        result.plot(Path(folder, "ch3cl.png"))
    # A band's lines hold its intensity times the share of the molecules in the listed levels of the ground
    # state, less what they emit.
    coldness, ground = 1.438776877 / 296, ~states.quanta.any(axis=1)
    share = (
        states.degeneracies[ground] @ np.exp(-coldness * states.energies[ground]) / result.partition_function
    )
    sums = {band.upper: band.intensity / share for band in result.bands if band.lower == "0"}
    expected = bands.intensities * bands.degeneracies * -np.expm1(-coldness * bands.energies)
    ratios = {
        name: f"{name} {sums[name] / value:.3f}" for name, value in zip(bands.assignments[1:], expected[1:])
    }
    together = sum(sums[name] for name in ratios) / np.sum(expected / bands.degeneracies)
    return (
        f"{len(states):,} levels, {len(result):,} lines; B = {states.energies[states.J == 1][0] / 2:.5f}; "
        f"Q = {result.partition_function:.0f}, {result.missed_partition:.1%} estimated; {share:.1%} of the "
        f"molecules in the listed ground state; lines over band: {', '.join(ratios.values())}; "
        f"all {together:.3f}"
    )


def hapi(options):
    potential, keywords, dipole, _ = references.published(options.data, "h2o")
    result, grid = mlpes.spectrum(potential, 4200, dipole=dipole, **keywords), np.arange(50, 4150, 0.02)
    with tempfile.TemporaryDirectory() as folder:
        result.write_hitran(Path(folder, "water.par"))
        np.savetxt(Path(folder, "grid.txt"), grid)
        measure([options.peers, "-c", HAPI, folder])
        theirs = np.loadtxt(Path(folder, "hapi.txt")) / 0.997317  # HAPI's is for the natural mixture.
    ours = result.cross_section(grid)[1]
    seen = theirs > 1e-3 * theirs.max()
    return (
        f"{len(result):,} lines; areas differ by {ours.sum() / theirs.sum() - 1:.2%}, and points above a "
        f"thousandth of the peak by at most {np.abs(ours / theirs - 1)[seen].max():.2%}"
    )


def water_levels(options):
    potential, keywords, _, _ = references.published(options.data, "h2o")
    states = mlpes.rovibrational_levels(potential, 4500, 5, tolerance=options.tolerance, **keywords)
    return json.dumps((states.energies[states.J == 5] + states.zero_point).tolist())


def nitrogen(options):
    """Water's 55 levels of J = 5. NITROGEN gets the smallest of a few grids that is good to 0.01 cm-1."""
    costs = [measure([*_command(options, "water_levels"), *more]) for more in (["--tolerance", "1e-4"], [])]
    exact, ours = (np.array(json.loads(cost.report.splitlines()[-1])) for cost in costs)
    text = f"mlpes {costs[1].seconds:.1f} s for J = 0 to 5, within {np.abs(ours - exact).max():.4f}"
    for grid in ("10", "12"), ("11", "13"), ("12", "14"), ("15", "17"):
        cost = measure([options.peers, HERE / "nitrogen_peer.py", "5", str(len(exact)), *grid])
        error = np.abs(json.loads(cost.report.splitlines()[-1]) - exact).max()
        text += f"; NITROGEN on {grid[0]} x {grid[0]} x {grid[1]}: {cost.seconds:.1f} s, within {error:.4f}"
        if error < 0.01:
            break
    return text


def estimates(options):
    """The estimated errors beside the change that a tighter tolerance and more spare states bring."""
    from mlpes.spectra import basis

    texts = []
    for name, max_energy, max_J in (
        ("h2o", 7000, 15),
        ("hcn", 3500, 40),
        ("h2co_rovib", 3200, 10),
        ("ch3cl_oyt", 1600, 12),
    ):
        potential, keywords, *_ = references.published(options.data, name)
        states = mlpes.rovibrational_levels(potential, max_energy, max_J, **keywords)
        larger = (
            patch.dict(table, {size: type(value)(1.6 * value) for size, value in table.items()})
            for table in (basis._SPANNED, basis._MOST_STATES)
        )
        with next(larger), next(larger):
            finer = mlpes.rovibrational_levels(
                potential, max_energy + 300, max_J, tolerance=states.tolerance / 4, **keywords
            )
        changes = np.empty(len(states))
        for kind in set(zip(states.J, states.symmetries)):
            own = references.of_kind(states, *kind)
            changes[own] = np.abs(
                states.energies[own] - finer.energies[references.of_kind(finer, *kind)[: len(own)]]
            )
        texts.append(
            f"\n  {name}: {len(states):,} levels; covered {np.mean(states.errors >= changes):.0%}, median "
            f"estimate {np.median(states.errors):.3f}, median change {np.median(changes):.4f}, largest "
            f"{changes.max():.3f}"
        )
    return "".join(texts)


ROWS = {row.__name__: row for row in (h2s, hcn, h3plus, water, h2co, ch3cl, hapi, nitrogen, estimates)}


def _command(options, row):
    return [sys.executable, __file__, options.data, "--peers", options.peers, "--alone", row]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--alone", help=argparse.SUPPRESS)
    parser.add_argument("--tolerance", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.alone:
        with warnings.catch_warnings(action="ignore"):
            return print((ROWS | {"water_levels": water_levels})[options.alone](options))
    measure(_command(options, "water"))  # This compiles the loops.
    for row in options.rows:
        cost = measure(_command(options, row))
        print(
            f"{row} ({cost.seconds:.1f} s, {cost.megabytes / 1e3:.1f} GB): {cost.report.strip()}", flush=True
        )


if __name__ == "__main__":
    main()
