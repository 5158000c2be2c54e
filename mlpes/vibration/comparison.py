"""Levels beside those of another surface, or beside a table of observed ones."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy.optimize import linear_sum_assignment

from mlpes.runtime.errors import InputError
from mlpes.vibration.barriers import ReachError
from mlpes.vibration.levels import Levels
from mlpes.vibration.observed import Observed

_FORBIDDEN = 1e9  # stands in for an infinite cost, which the assignment cannot take
_USUAL_RANGE, _WIDEST_RANGE = 1.05, 1.2  # times a table's highest value
# Names count from a mean weight of 0.6, as much as a distance of up to 400 cm-1, and decide from 0.83.
_LOOSE, _FIRM, _NAME_COST = 1.2, 0.45, 500.0


@dataclass(frozen=True, eq=False)
class Comparison:
    """Pairs of term values in cm-1: `energies` are the levels at `indices`, and `references` their partners.

    `unmatched` are the reference's term values that have none, and `zero_point` is the difference of the zero
    points, if the reference has one.
    """

    indices: np.ndarray
    energies: np.ndarray
    references: np.ndarray
    unmatched: np.ndarray
    zero_point: float | None

    @property
    def deviations(self) -> np.ndarray:
        return self.energies - self.references

    @property
    def rms(self) -> float:
        return float(np.sqrt(np.mean(self.deviations**2)))

    @property
    def largest(self) -> float:
        return float(np.abs(self.deviations).max())


def compare_levels(levels: Levels, reference: Levels | Observed) -> Comparison:
    """Pair each excited level with at most one of the reference: by assignment if clear, else by energy.

    Parameters
    ----------
    levels : Levels
    reference : Levels or Observed
        Those of another surface, or a table from `read_observed`.

    Returns
    -------
    Comparison

    Raises
    ------
    InputError
        If no level has a partner, or the table names a mode that the molecule lacks.
    """
    if isinstance(reference, Levels):
        values, costs = reference.energies[1:], _costs_between(levels, reference)[1:, 1:]
    else:
        values, costs = reference.energies, _costs_to_table(levels, reference)[1:]
    rows, columns = linear_sum_assignment(costs.clip(max=_FORBIDDEN))
    paired = costs[rows, columns] < _FORBIDDEN
    if not paired.any():
        raise InputError(f"no level up to {levels.max_energy:g} cm-1 has a partner to be compared with")
    rows, columns = rows[paired] + 1, columns[paired]
    zero_point = None if reference.zero_point is None else levels.zero_point - reference.zero_point
    return Comparison(rows, levels.energies[rows], values[columns], np.delete(values, columns), zero_point)


def levels_for_table(solve: Callable[[float], Levels], table: Observed) -> Levels:
    """The levels that `solve` gives up to a term value which holds the table's.

    A cheap method can put a band a tenth too high. If an assigned band is missing, the range is widened once,
    as far as its harmonic value, unless the levels cannot be computed there.
    """
    levels = solve(round(_USUAL_RANGE * table.energies.max() + 50))
    missing = np.isinf(_costs_to_table(levels, table)).all(axis=0)
    harmonic = [
        sum(count * levels.modes[mode - 1].wavenumber for mode, count in quanta.items())
        for quanta in compress(table.quanta, missing)
        if quanta
    ]
    wider = round(min(max(harmonic, default=0), _WIDEST_RANGE * table.energies.max()))
    with suppress(ReachError):
        return solve(wider) if wider > levels.max_energy else levels
    return levels


def _costs_between(levels: Levels, other: Levels) -> np.ndarray:
    if [mode.degeneracy for mode in levels.modes] != [mode.degeneracy for mode in other.modes]:
        return (levels.energies[:, None] - other.energies) ** 2
    differ = (levels.quanta[:, None] != other.quanta).any(axis=2)
    # Resonating levels swap their names at the least change of the surface, so only firm names count.
    firmness = (levels.weights[:, None] + other.weights - _LOOSE).clip(0)
    costs = (levels.energies[:, None] - other.energies) ** 2 + differ * (_NAME_COST * firmness) ** 2
    if levels.point_group == other.point_group:
        costs[np.array(levels.symmetries)[:, None] != np.array(other.symmetries)] = np.inf
    return np.where(differ & (firmness > _FIRM), np.inf, costs)


def _costs_to_table(levels: Levels, table: Observed) -> np.ndarray:
    costs = (levels.energies[:, None] - table.energies) ** 2
    for column, quanta in enumerate(table.quanta):
        if quanta is None:
            costs[:, column] += np.inf if table.energies[column] > levels.max_energy else 0
        elif max(quanta) > len(levels.modes):
            raise InputError(
                f"the molecule has {len(levels.modes)} modes, so no v{max(quanta)}",
                table.path,
                table.lines[column],
            )
        else:
            wanted = [quanta.get(mode, 0) for mode in range(1, len(levels.modes) + 1)]
            costs[(levels.quanta != wanted).any(axis=1), column] = np.inf
    return costs
