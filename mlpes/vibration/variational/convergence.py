"""Climbing the ladder of calculations until the levels stand still."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mlpes.runtime.errors import FitError
from mlpes.vibration.molecule import Molecule
from mlpes.vibration.variational.estimates import basis_errors, changes
from mlpes.vibration.variational.ladder import Rung, climb
from mlpes.vibration.variational.solution import Solution
from mlpes.vibration.variational.spares import Spares

_HOPELESS = 30.0  # cm-1; with errors this large even the list of levels is in doubt
_LEAST_ERROR = 0.1  # of the tolerance, since the rungs themselves neglect about that much


@dataclass(frozen=True, eq=False)
class Converged:
    """The `levels` of `solution`, found on rung number `steps`, with their basis `errors`."""

    solution: Solution
    levels: np.ndarray
    errors: np.ndarray
    steps: int


def converge(
    molecule: Molecule,
    max_energy: float,
    tolerance: float,
    steps: int | None,
    check: Callable[[Rung], None],
    spares: Spares | None = None,
) -> Converged:
    """The last rung that improved on those before it, or else rung number `steps`.

    A surface that is rough, or has holes nearby, can make the finest polynomials the worse ones. `check` sees
    the first rung, so that it can refuse before the work is done.
    """
    history: list[list[np.ndarray]] = []
    best: Converged | None = None
    for step, rung in enumerate(climb(molecule, max_energy, tolerance, spares), 1):
        if step == 1:
            check(rung)
        solution, levels = rung.solution, rung.solution.below(max_energy)
        history.append([block.energies for block in solution.blocks])
        errors = np.hypot(basis_errors(history, solution.neglected, levels), rung.unseen[levels])
        errors = errors.clip(_LEAST_ERROR * tolerance)
        if steps or best is None or errors.max() <= best.errors.max():
            best = Converged(solution, levels, errors, step)
        elif step == best.steps + 1:  # The move away from the best rung shows how good that was.
            moves = changes(history[-1], history[-2])[best.levels]
            best = replace(best, errors=moves.clip(best.errors, 2 * best.errors))
        # Once the matrix is as large as it may be, a finer basis cannot make up for what is left out.
        full = step > 2 and any(block.full for block in solution.blocks)
        stuck = full and np.median(solution.neglected[levels] / errors) > 1
        if step == steps or (not steps and (errors.max() <= tolerance or step == best.steps + 2 or stuck)):
            break
    if best is None or (not steps and np.median(best.errors) > _HOPELESS):
        raise FitError(
            "the levels do not settle as the basis grows: the surface is rough or has a hole near them, or a "
            "large-amplitude bend or torsion takes the molecule too far from its minimum; try a lower "
            "maxEnergy (max_energy)"
        )
    return best
