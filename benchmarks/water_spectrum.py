"""Time `mlpes example water_spectrum` as a whole process, and plot its lines over HITRAN's.

python benchmarks/water_spectrum.py FOLDER h2o_hitran_lowJ.par --plot water_hitran.png
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from processes import MLPES, measure

# The columns of a line in HITRAN's 160-character format.
NUMBERS = {
    "wavenumber": slice(3, 15),
    "intensity": slice(15, 25),
    "einstein_a": slice(25, 35),
    "lower": slice(45, 55),
    "upper_weight": slice(146, 153),
    "lower_weight": slice(153, 160),
}
BAND, UPPER_J = slice(67, 82), slice(97, 100)
BANDS = {"0 2 0": "2v2", "1 0 0": "v1", "0 0 1": "v3"}
STRONG = 0.01  # of a band's strongest line; weaker ones borrow much of their intensity from other bands
SAME_LEVEL = 0.03  # the share by which a computed rotational energy may be off


def read_lines(path):
    rows = [row for row in Path(path).read_text().splitlines() if row.strip()]
    return rows, {name: np.array([float(row[at]) for row in rows]) for name, at in NUMBERS.items()}


def partner(ours, theirs, line, shift):
    """Our line between levels of the same weights that lies nearest to HITRAN's plus `shift`."""
    alike = np.flatnonzero(
        (ours["upper_weight"] == theirs["upper_weight"][line])
        & (ours["lower_weight"] == theirs["lower_weight"][line])
        & (np.abs(ours["lower"] - theirs["lower"][line]) <= SAME_LEVEL * theirs["lower"][line])
    )
    misses = np.abs(ours["wavenumber"][alike] - theirs["wavenumber"][line] - shift)
    misses += np.abs(ours["lower"][alike] - theirs["lower"][line])
    return alike[misses.argmin()]


def compare(ours, theirs, rows, origins):
    print(
        "| Band | Strong lines | Shift, cm-1: median (range) | Einstein A / HITRAN's: median (10 to 90 %) |"
    )
    print("|---|---|---|---|")
    for quanta, name in BANDS.items():
        band = np.array([line for line, row in enumerate(rows) if row[BAND].split() == quanta.split()])
        still = next(line for line in band if int(rows[line][UPPER_J]) == 0)
        shift = origins[name] - theirs["wavenumber"][still] - theirs["lower"][still]
        strong = band[theirs["intensity"][band] > STRONG * theirs["intensity"][band].max()]
        partners = [partner(ours, theirs, line, shift) for line in strong]
        shifts = ours["wavenumber"][partners] - theirs["wavenumber"][strong]
        low, median, high = np.percentile(
            ours["einstein_a"][partners] / theirs["einstein_a"][strong], [10, 50, 90]
        )
        print(
            f"| {name} | {len(strong)} | {np.median(shifts):+.1f} ({min(shifts):+.1f} to {max(shifts):+.1f}) "
            f"| {median:.2f} ({low:.2f} to {high:.2f}) |"
        )


def plot(path, ours, theirs):
    """Ours point up and HITRAN's down, with a scale of its own for the weak overtone."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, (low, high) in zip(figure.subplots(1, 2, width_ratios=(2, 3)), ((2950, 3420), (3480, 4050))):
        for lines, sign, colour, label in (
            (ours, 1, "tab:blue", "mlpes, CCSD(T)"),
            (theirs, -1, "black", "HITRAN, J ≤ 5"),
        ):
            shown = (low < lines["wavenumber"]) & (lines["wavenumber"] < high)
            heights = sign * lines["intensity"][shown]
            axes.vlines(lines["wavenumber"][shown], 0, heights, colour, linewidth=0.8, label=label)
        top = max(map(abs, axes.get_ylim()))
        axes.set(xlim=(low, high), ylim=(-top, top), xlabel="Wavenumber / cm$^{-1}$")
        axes.yaxis.set_major_formatter(lambda value, _: f"{abs(value):.1e}" if value else "0")
    figure.axes[0].set_ylabel("Line intensity at 296 K / cm molecule$^{-1}$")
    figure.axes[1].legend(frameon=False)
    figure.savefig(path, dpi=150)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where it runs; a second run finds its calculations there")
    parser.add_argument("hitran", help="HITRAN's lines of 2v2, v1 and v3 from the ground state, as .par")
    parser.add_argument("--plot", default="water_hitran.png")
    parser.add_argument("--cores", type=int, default=2)
    arguments = parser.parse_args()
    rows, theirs = read_lines(arguments.hitran)
    folder = arguments.folder
    folder.mkdir(exist_ok=True)
    resumed = (folder / "water_spectrum.campaign").exists()
    measure([*MLPES, "example", "water_spectrum"], folder)
    cost = measure([*MLPES, "water_spectrum.yaml"], folder, threads=arguments.cores)
    print(cost.report)
    start = "Resumed, so not the time from a rough geometry" if resumed else "From a rough geometry"
    ours = read_lines(folder / "water.par")[1]
    print(f"{start}: {cost.seconds:.0f} s on {arguments.cores} cores, {len(ours['lower']):,} lines\n")
    levels = (folder / "water_spectrum.campaign" / "levels.dat").read_text().splitlines()[2:]
    compare(ours, theirs, rows, {name: float(energy) for energy, name in map(str.split, levels)})
    plot(arguments.plot, ours, theirs)


if __name__ == "__main__":
    main()
