"""Fitting labels of which a few may be wrong, as when an SCF converges to another state."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlpes.molecules.dataset import Dataset
from mlpes.molecules.units import conversion
from mlpes.surface.fitting import fit, fit_delta
from mlpes.surface.model import Surface

_SUSPECT, _CONTRADICTED = 3.5, 10.0  # standard deviations
_NEGLIGIBLE = 1.0  # cm-1
_PEERS = 10
_FEWEST = 20


class Contradiction(NamedTuple):
    """The label of `method` (0 is the cheapest) at `row` lies `deviation` cm-1 above the others' fit."""

    method: int
    row: int
    deviation: float


def fit_checked(grid: Dataset, energies: Sequence[np.ndarray]) -> tuple[Surface, list[Contradiction]]:
    """A surface from each method's hartree energies on `grid` (NaN where it has none), less the wrong ones.

    Labels that stand out when left out singly are suspects. A wrong label also drags its neighbours and
    widens the uncertainties, so the verdict comes from a second fit without any suspect.
    """
    surface, rows = _fit_without(grid, energies, [])
    suspects = [
        (method, int(index)) for method in range(len(rows)) for index in _suspects(surface, method, rows)
    ]
    if not suspects:
        return surface, []
    cleared, cleared_rows = _fit_without(grid, energies, suspects)
    found = []
    for method, index in suspects:
        deviation = _deviation(
            cleared, method, cleared_rows[method], grid.xyz[index], energies[method], index
        )
        if deviation is not None:
            found.append(Contradiction(method, index, deviation))
    if len(found) == len(suspects):
        return cleared, found
    return _fit_without(grid, energies, [entry[:2] for entry in found])[0] if found else surface, found


def _fit_without(
    grid: Dataset, energies: Sequence[np.ndarray], left_out: Sequence[tuple[int, int]]
) -> tuple[Surface, list[np.ndarray]]:
    """The surface and each method's rows. A correction needs the cheaper label at the same geometry."""
    usable, rows, sets = np.ones(len(grid), bool), [], []
    for method, values in enumerate(energies):
        usable &= ~np.isnan(values)
        usable[[index for owner, index in left_out if owner == method]] = False
        rows.append(np.flatnonzero(usable))
        sets.append(replace(grid[usable], energies=values[usable], unit="hartree", length_unit="Angstrom"))
    return fit_delta(sets) if len(sets) > 1 else fit(sets[0]), rows


def _held_out(surface: Surface, method: int) -> tuple[Surface, np.ndarray]:
    """The surface up to one method, and the sizes of that method's leave-one-out errors."""
    partial = replace(surface, levels=surface.levels[: method + 1])
    assert partial.held_out_errors is not None
    return partial, np.abs(partial.held_out_errors)


def _suspects(surface: Surface, method: int, rows: list[np.ndarray]) -> np.ndarray:
    if len(rows[method]) < _FEWEST:
        return np.array([], int)
    partial, errors = _held_out(surface, method)
    scores = np.where(
        errors * conversion("hartree", "cm-1") > _NEGLIGIBLE, errors / partial.held_out_uncertainties, 0
    )
    worst = np.argsort(-scores, kind="stable")[: max(2, len(scores) // 20)]
    return rows[method][worst[scores[worst] > _SUSPECT]]


def _deviation(
    surface: Surface, method: int, rows: np.ndarray, xyz: np.ndarray, labels: np.ndarray, index: int
) -> float | None:
    """The label's excess in cm-1, if it dwarfs both the uncertainty and the errors at similar energies."""
    partial, errors = _held_out(surface, method)
    estimate = partial.energies(xyz)[0]
    peers = np.argsort(np.abs(labels[rows] - estimate))[:_PEERS]
    excess = labels[index] - estimate
    usual = max(partial.uncertainties(xyz)[0], errors[peers].max())
    return float(excess * conversion("hartree", "cm-1")) if abs(excess) > _CONTRADICTED * usual else None
