"""The completed grid, for other programs that compute levels."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mlpes.molecules.dataset import Dataset
from mlpes.molecules.units import conversion
from mlpes.runtime.errors import InputError

if TYPE_CHECKING:
    from mlpes.surface.model import Surface

_OTHER_LEVEL = 500.0  # cm-1; a typical error this large means another method, zero or unit


@dataclass(frozen=True, eq=False)
class CompletedGrid:
    """`data` has an energy everywhere. `sources` are "computed", "predicted" or "extrapolated"."""

    data: Dataset
    sources: np.ndarray


def complete_grid(surface: Surface, grid: Dataset) -> CompletedGrid:
    """Keep the energies that `grid` has, and predict those that are NaN or missing, in the grid's unit."""
    surface.require_whole("a completed grid")
    unit = surface.unit if grid.energies is None else grid.unit
    known = np.full(len(grid), np.nan) if grid.energies is None else grid.energies
    computed = ~np.isnan(known)
    predicted = surface.energies(grid.xyz) * conversion(surface.unit, unit)
    if computed.any():
        mismatch = np.median(np.abs(predicted - known)[computed]) * conversion(unit, "cm-1")
        if mismatch > _OTHER_LEVEL:
            raise InputError(
                f"the computed energies differ from the model's by typically {mismatch:.0f} cm-1, so the two "
                "cannot share a grid; are they of the same method, unit and order of points?"
            )
    sources = np.where(computed, "computed", np.where(surface.outside(grid.xyz), "extrapolated", "predicted"))
    return CompletedGrid(replace(grid, energies=np.where(computed, known, predicted), unit=unit), sources)
