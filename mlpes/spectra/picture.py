"""Drawing a spectrum."""

import os
import re
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.figure import Figure

from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath, atomic_write

_FORMATS = "png", "pdf", "svg"
_COLUMNS = 2500  # across the picture; in each only the strongest line is drawn
_DECADES = 6  # of intensity that the lines are shown over
_APART = 0.05  # of the range, between the names of two bands
_INK = "#1f4e79"


def draw(
    path: FilePath,
    title: str,
    curve: tuple[np.ndarray, np.ndarray],
    resolution: float,
    sticks: Iterable[tuple[np.ndarray, np.ndarray]],
    bands: Sequence[tuple[str, float, float]],
) -> None:
    """The cross-section `curve` above the `sticks`. `bands` are names with centres, the strongest first."""
    if (ending := os.fspath(path).rpartition(".")[2].lower()) not in _FORMATS:
        raise InputError("a picture's name must end in .png, .pdf or .svg", path)
    highest, tallest = curve[0][-1], np.zeros(_COLUMNS + 1)
    for wavenumbers, intensities in sticks:
        np.maximum.at(tallest, (wavenumbers * _COLUMNS / highest).astype(int).clip(max=_COLUMNS), intensities)
    figure = Figure(figsize=(7.0, 4.4), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    power = int(np.floor(np.log10(curve[1].max() or 1.0)))
    above.plot(curve[0], curve[1] / 10.0**power, color=_INK, linewidth=0.6)
    above.set(xlim=(0, highest), ylim=(0, None), ylabel=f"cross-section /\n$10^{{{power}}}$ cm$^2$")
    above.set_title(_typeset(title), loc="left")
    above.set_title(f"1 atm, resolution {resolution:g} cm$^{{-1}}$", loc="right", fontsize="small")
    top = tallest.max() or 1e-20
    floor, places = top / 10**_DECADES, (np.arange(len(tallest)) + 0.5) * highest / _COLUMNS
    below.vlines(places[tallest > floor], floor, tallest[tallest > floor], color=_INK, linewidth=0.3)
    below.set(
        yscale="log",
        ylim=(floor, 20 * top),
        xlabel="wavenumber / cm$^{-1}$",
        ylabel="line intensity /\ncm molecule$^{-1}$",
    )
    named: list[float] = []
    for name, centre, _ in bands:
        height = tallest[np.abs(places - centre) < _APART * highest / 2].max(initial=0)
        if height > 30 * floor and all(abs(centre - other) > _APART * highest for other in named):
            named.append(centre)
            text = "rotation" if name == "0" else "$" + re.sub(r"v(\d+)", r"\\nu_{\1}", name) + "$"
            below.annotate(
                text,
                (centre, height),
                (0, 3),
                textcoords="offset points",
                ha="center" if name != "0" else "left",
                fontsize="small",
            )
    for axis in above, below:
        axis.tick_params(direction="in", which="both", top=True, right=True)
    figure.align_ylabels()
    with atomic_write(path, "wb") as stream:
        figure.savefig(stream, format=ending, dpi=300)


def _typeset(title: str) -> str:
    """Such as "(1H)2(16O)" with raised mass numbers, none for hydrogen-1, and lowered counts."""
    title = re.sub(r"\)(\d+)", r")$_{\1}$", title).replace("(1H)", "H").replace("(2H)", "D")
    return re.sub(r"\((\d+)(\w+)\)", r"$^{\1}$\2", title).replace("$$", "{}")
