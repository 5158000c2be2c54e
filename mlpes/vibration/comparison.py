"""Levels beside those of another surface, or beside a table of observed ones."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from mlpes.runtime.errors import InputError
from mlpes.vibration.levels import Levels
from mlpes.vibration.observed import Observed

_FORBIDDEN = 1e9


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
    """Pair each excited level with at most one of the reference: by assignment if clear, else by energy."""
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


def _costs_between(levels: Levels, other: Levels) -> np.ndarray:
    if [mode.degeneracy for mode in levels.modes] != [mode.degeneracy for mode in other.modes]:
        return (levels.energies[:, None] - other.energies) ** 2
    differ = (levels.quanta[:, None] != other.quanta).any(axis=2)
    # Resonating levels swap their names at the least change of the surface, so only firm names count.
    firmness = (levels.weights[:, None] + other.weights - 1.2).clip(0)
    costs = (levels.energies[:, None] - other.energies) ** 2 + differ * (500 * firmness) ** 2
    if levels.point_group == other.point_group:
        costs[np.array(levels.symmetries)[:, None] != np.array(other.symmetries)] = np.inf
    return np.where(differ & (firmness > 0.45), np.inf, costs)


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
