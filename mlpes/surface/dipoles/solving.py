"""The final fit of one level of dipoles, with its held-out errors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlpes.krr.cholesky import SingularKernel
from mlpes.krr.components import ComponentSystem
from mlpes.krr.outputs import OutputExpansion
from mlpes.krr.validation import groups_among
from mlpes.runtime.threads import blas_for
from mlpes.surface.design import find_design
from mlpes.surface.dipoles.problem import DipoleHyperparameters, DipoleProblem

_MOST_LEFT_OUT = 6000  # rows; all of a larger set would double the time of its fit
_ROUNDING_SHARE = 2e-7  # of the largest dipole; more would show in weak overtones and finite differences


@dataclass(frozen=True, eq=False)
class DipoleSolution:
    """`held_out_errors` (n, 3) are in the problem's order, with NaN for points that were never held out."""

    charges: OutputExpansion
    held_out_errors: np.ndarray
    info: dict[str, Any]


def solve(chosen: DipoleHyperparameters, problem: DipoleProblem, numbers: np.ndarray) -> DipoleSolution:
    """Fit all points but repeats and suspects, with a larger ridge than the chosen one if need be."""
    rows, base, symmetry = problem.base.candidates, problem.base, problem.symmetry
    ranks = np.argsort(base.places)  # A trajectory shows in the order that the points were given in.
    design = find_design(numbers, problem.xyz[ranks], symmetry.permutations, symmetry.bonds)
    groups = groups_among([ranks[group] for group in design.groups], rows)
    errors = np.full((len(problem.xyz), 3), np.nan)
    with blas_for(len(rows) * problem.size):
        while (system := sound_system(chosen, problem, rows)) is None:
            chosen = chosen.stiffer()
        functions = system.expansion()
        held = rows if groups else rows[-(_MOST_LEFT_OUT // problem.size) :]
        if len(rows) > 1:
            found = system.leave_out(groups) if groups else system.leave_one_out(len(held))
            errors[held] = problem.error_vectors(found, held)
    info = {
        "points": len(rows),
        "design": design.kind if groups else "scattered",
        "highest": float(np.ptp(base.examples.energies[rows]) / base.wavenumber),
        "lambda": float(np.exp(chosen.log_ridge)),
        "growth": float(chosen.growth),
    }
    return DipoleSolution(replace(functions, weights=functions.weights @ chosen.mixing), errors, info)


def sound_system(
    chosen: DipoleHyperparameters, problem: DipoleProblem, rows: np.ndarray
) -> ComponentSystem | None:
    """The solved system of these points, unless it is singular or rounding would roughen its estimates."""
    points = problem.components(chosen, rows)
    try:
        system = ComponentSystem(chosen.term, points)
    except SingularKernel:
        return None
    return system if system.rounding <= _ROUNDING_SHARE * np.abs(points.targets).max() else None
