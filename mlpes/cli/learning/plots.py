"""Pictures of errors and of learning curves."""

from typing import Any

import numpy as np

from mlpes.cli.learning.judged import Judged, heights_above_lowest, title
from mlpes.cli.learning.points import InputPoints
from mlpes.cli.run import Run
from mlpes.molecules.units import conversion

_WAVENUMBER = " (cm$^{-1}$)"


def plot_errors(run: Run, points: InputPoints, sets: list[Judged]) -> None:
    """Error against energy: signed, and its size on a logarithmic scale."""
    assert points.values is not None
    factor, unit = (conversion(points.unit, "cm-1"), _WAVENUMBER) if points.unit else (1.0, "")
    heights = heights_above_lowest(points)
    with run.figure(columns=2) as (signed, absolute):
        for colour, (name, estimates, rows) in enumerate(reversed(sets)):
            errors = (estimates["values"][rows] - points.values[rows]) * factor
            size = float(np.clip(300 / np.sqrt(len(rows)), 2, 20))
            style = {"s": size, "color": f"C{colour}", "alpha": 0.6, "linewidths": 0, "rasterized": True}
            signed.scatter(heights[rows], errors, label=f"{title(name)} ({len(rows):,})", **style)
            absolute.scatter(heights[rows], np.abs(errors), **style)
            if (
                colour == 0 and errors.any()
            ):  # Training errors may be at rounding level; scale by the main set.
                absolute.set_yscale("log")
                absolute.set_ylim(
                    np.quantile(np.abs(errors[errors != 0]), 0.02) / 2, 2 * np.abs(errors).max()
                )
        label = f"Energy above the lowest point{unit}" if points.unit else "Value"
        signed.set(xlabel=label, ylabel=f"Estimate − reference{unit}")
        absolute.set(xlabel=label, ylabel=f"Absolute error{unit}")
        for handle in signed.legend(loc="upper left").legend_handles:
            handle.set_sizes([20])


def plot_curve(run: Run, curve: list[dict[str, Any]], unit: str | None) -> None:
    """Test RMSE against the number of training points, with one standard deviation over the repeats."""
    from matplotlib.ticker import LogLocator

    factor = conversion(unit, "cm-1") if unit else 1.0
    counts, means, spreads = (
        np.array([size[key] for size in curve], float) for key in ("Ntrain", "rmse", "sd")
    )
    with run.figure() as (axes,):
        axes.errorbar(counts, means * factor, np.nan_to_num(spreads) * factor, marker="o", capsize=3)
        axes.set(
            xscale="log",
            yscale="log",
            xlabel="Training points",
            ylabel=f"Test RMSE{_WAVENUMBER if unit else ''}",
        )
        axes.set_xticks(counts, [f"{count:,.0f}" for count in counts])
        axes.set_xticks([], minor=True)
        axes.set_yticks([], minor=True)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)


def plot_choice(run: Run, points: InputPoints, train: np.ndarray) -> None:
    """All points and the chosen ones, along the two directions in which the data spread most."""
    x = points.inputs
    if points.molecules is not None:
        first, second = np.triu_indices(x.shape[1], 1)
        x = np.linalg.norm(x[:, first] - x[:, second], axis=2)
    x = x - x.mean(axis=0)
    main = x @ np.linalg.eigh(x.T @ x)[1][:, ::-1][:, :2]
    across = main[:, 1] if main.shape[1] > 1 else np.zeros(len(x))
    of = " of the distances (Å)" if points.molecules else ""
    with run.figure() as (axes,):
        for rows, colour, name in ((np.arange(len(x)), "0.75", "all"), (train, "C3", "chosen")):
            size = float(np.clip(300 / np.sqrt(len(x)), 2, 20))
            label = f"{name} ({len(rows):,})"
            axes.scatter(
                main[rows, 0], across[rows], s=size, color=colour, linewidths=0, label=label, rasterized=True
            )
        axes.set(xlabel=f"First principal component{of}", ylabel=f"Second principal component{of}")
        for handle in axes.legend().legend_handles:
            handle.set_sizes([20])
