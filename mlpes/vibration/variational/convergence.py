"""Climbing the ladder of calculations until the levels stand still."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mlpes.runtime.errors import FitError, InputError
from mlpes.runtime.memory import require_memory
from mlpes.vibration.molecule import Molecule
from mlpes.vibration.variational.contraction import contract
from mlpes.vibration.variational.estimates import basis_errors, changes
from mlpes.vibration.variational.expansions import SparseExpansion
from mlpes.vibration.variational.operators import Operators
from mlpes.vibration.variational.polynomials import simplex
from mlpes.vibration.variational.primitives import Primitives
from mlpes.vibration.variational.resolution import Resolution, ladder
from mlpes.vibration.variational.roughness import Probe, correct_for_roughness
from mlpes.vibration.variational.selection import Window
from mlpes.vibration.variational.solution import Solution, solve_blocks

_MOST_PRIMITIVES = 10_000
_BYTES_PER_ELEMENT = 60.0  # of a group's matrix, with the copies that building and solving it take
_HOPELESS = 30.0  # cm-1; with errors this large even the list of levels is in doubt
# On the first rung a level can lie this share, plus so many cm-1, too high.
_FIRST_EXCESS = 0.08, 100.0
_LEAST_WATCH = 10.0  # cm-1 above the range that are always followed
_WATCHED_MOVES = 2.0  # A level falls by no more than this many of its last moves on all further rungs.


@dataclass(frozen=True, eq=False)
class Converged:
    """The `levels` of `solution`, found on rung number `steps`, with their basis `errors`."""

    solution: Solution
    levels: np.ndarray
    errors: np.ndarray
    steps: int
    probe: Probe


def converge(
    molecule: Molecule,
    max_energy: float,
    tolerance: float,
    steps: int | None,
    check: Callable[[Solution, Probe], None],
) -> Converged:
    """The last rung that improved on those before it, or else rung number `steps`.

    A surface that is rough, or has holes nearby, can make the finest polynomials the worse ones. `check` sees
    the first rung, so that it can refuse before the work is done.
    """
    history: list[list[np.ndarray]] = []
    best: Converged | None = None
    rungs = list(ladder(len(molecule.xyz), tolerance))[:steps]
    for step, (solution, probe) in enumerate(climb(molecule, max_energy, rungs), 1):
        if step == 1:
            check(solution, probe)
        history.append([block.energies for block in solution.blocks])
        levels = solution.below(max_energy)
        errors = basis_errors(history, solution.neglected, levels).clip(tolerance / 10)
        if steps or best is None or errors.max() <= best.errors.max():
            best = Converged(solution, levels, errors, step, probe)
        elif step == best.steps + 1:  # The move away from the best rung shows how good that was.
            moves = changes(history[-1], history[-2])[best.levels]
            best = Converged(
                best.solution, best.levels, moves.clip(best.errors, 2 * best.errors), best.steps, probe
            )
        # Once the matrix is as large as it may be, a finer basis cannot make up for what is left out.
        full = step > 2 and any(block.full for block in solution.blocks)
        stuck = full and np.median(solution.neglected[levels] / errors) > 1
        if not steps and (errors.max() <= tolerance or step == best.steps + 2 or stuck):
            break
    if best is None or (not steps and np.median(best.errors) > _HOPELESS):
        raise FitError(
            "the levels do not settle as the basis grows: the surface is rough or has a hole near them, or a "
            "large-amplitude bend or torsion takes the molecule too far from its minimum; try a lower "
            "maxEnergy (max_energy)"
        )
    return best


def climb(
    molecule: Molecule, max_energy: float, rungs: Sequence[Resolution]
) -> Iterator[tuple[Solution, Probe]]:
    """The solution on each rung, for as long as it is sound and the basis stays within bounds."""
    bonds, operators = len(molecule.coordinates.bonds), Operators(molecule, max_energy, rungs[0].frame)
    window = Window(max_energy, (1 + _FIRST_EXCESS[0]) * max_energy + _FIRST_EXCESS[1])
    before, probe = None, None
    for number, rung in enumerate(rungs):
        if rung.frame != operators.frame:
            operators = Operators(molecule, max_energy, rung.frame)
        axes = operators.axes[:bonds], operators.axes[bonds:]
        ahead = rungs[max(number, min(1, len(rungs) - 1))]  # One rung alone would give no errors.
        size = max(
            len(simplex([axis.quanta + margins.full for axis in group]))
            for group, margins in zip(axes, (ahead.stretches, ahead.bends))
        )
        if size > _MOST_PRIMITIVES:
            if number:
                return
            raise InputError(
                f"levels up to {max_energy:g} cm-1 need too large a basis for this molecule; "
                "lower maxEnergy (max_energy)"
            )
        remedy = "raise the tolerance or lower maxEnergy"
        require_memory(_BYTES_PER_ELEMENT * size**2, "the next basis for the levels", remedy)
        groups = Primitives(axes[0], rung.stretches.full), Primitives(axes[1], rung.bends.full)
        hamiltonian = contract(operators, groups, rung, max_energy)
        blocks = solve_blocks(hamiltonian, molecule.parities.blocks, window, rung.neglect, before)
        solution = Solution(molecule.coordinates, rung, hamiltonian.stretches, hamiltonian.bends, blocks)
        potential = hamiltonian.potential
        del hamiltonian
        if not solution.sound:
            return
        probe = probe or Probe(solution.wavefunctions(), molecule.energies)
        if before is not None:
            moves = changes(*([block.energies for block in one.blocks] for one in (before, solution)))
            watched = max_energy + _LEAST_WATCH + _WATCHED_MOVES * moves.max()
            window = Window(max_energy, min(window.watched, watched))
        before = solution
        if isinstance(potential, SparseExpansion):

            def expanded(points: np.ndarray) -> np.ndarray:
                return potential.values(points) + operators.cuts(points)  # noqa: B023

            solution = correct_for_roughness(solution, probe, expanded, rung.neglect / 6)
        yield solution, probe
