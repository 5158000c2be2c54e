"""Fitting the labels of a grid, of which a few may be missing or wrong."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlpes.molecules.dataset import Dataset
from mlpes.surface.fitting import fit, fit_delta
from mlpes.surface.model import Surface
from mlpes.surface.suspects import Suspect, SuspectLabels


def fit_checked(grid: Dataset, energies: Sequence[np.ndarray]) -> tuple[Surface, list[Suspect]]:
    """A surface from each method's hartree energies on `grid` (NaN where it has none), and its suspects.

    Those are indexed as the grid is. A correction needs the cheaper label at the same geometry. False wells
    are left open, since only a campaign's last surface is put to uses that they harm.
    """
    usable, rows, sets = np.ones(len(grid), bool), [], []
    for values in energies:
        usable &= ~np.isnan(values)
        rows.append(np.flatnonzero(usable))
        labelled = Dataset(
            grid.numbers, grid.xyz, values, unit="hartree", length_unit="Angstrom", charge=grid.charge
        )
        sets.append(labelled[rows[-1]])
    with warnings.catch_warnings(action="ignore", category=SuspectLabels):
        surface = fit_delta(sets, close_wells=False) if len(sets) > 1 else fit(sets[0], close_wells=False)
    return surface, [replace(one, index=int(rows[one.level][one.index])) for one in surface.suspects]
