"""One calculation after another, each finer than the last in what still matters, and starting from it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mlpes.runtime.errors import InputError
from mlpes.runtime.memory import require_memory
from mlpes.vibration.molecule import Molecule
from mlpes.vibration.variational.contraction import contract
from mlpes.vibration.variational.estimates import Energies, aligned, changes, still_to_come
from mlpes.vibration.variational.expansions import SparseExpansion
from mlpes.vibration.variational.operators import Operators
from mlpes.vibration.variational.polynomials import simplex
from mlpes.vibration.variational.primitives import Primitives
from mlpes.vibration.variational.resolution import Resolution, Steps, resolution, rung_count
from mlpes.vibration.variational.roughness import Expanded, Misses, Probe
from mlpes.vibration.variational.selection import Window
from mlpes.vibration.variational.solution import Solution, group_gains, solve_blocks
from mlpes.vibration.variational.spares import Spares

_MOST_PRIMITIVES = 10_000
_BYTES_PER_ELEMENT = 60.0  # of a group's matrix, with the copies that building and solving it take
_FIRST_EXCESS = 0.08, 100.0  # On the first rung a level can lie this share, plus so many cm-1, too high.
_LEAST_WATCH = 10.0  # cm-1 above the range that are always followed
_WATCHED_MOVES = 2.0  # A level falls by no more than this many of its last moves on all further rungs.
_SETTLED = 0.3  # of the tolerance; a part of the calculation that matters less stays as it is
_SMOOTH = 0.8  # More nodes help for as long as a step cuts the typical miss to this share.


@dataclass(frozen=True, eq=False)
class Rung:
    """A `solution`, with the errors of its levels that the change from the rung before leaves `unseen`."""

    solution: Solution
    unseen: np.ndarray
    probe: Probe


class _Part:
    """How far one part of the calculation has climbed, and what more of it might still be worth (cm-1)."""

    def __init__(self) -> None:
        self.step, self.advanced, self.pending = 0, True, np.inf


class _Group(_Part):
    """The stretch or the bend functions."""

    _gains: Energies | None = None

    def note(self, gains: Energies, wanted: np.ndarray) -> None:
        """Foresee what is left from what each block's levels gained by the last step, if it was taken."""
        if self.advanced:
            last, earlier = np.concatenate(gains)[wanted].max(), None
            if self._gains is not None:
                earlier = np.concatenate(aligned(self._gains, gains))[wanted].max()
            self.pending, self._gains = last * still_to_come(last, earlier), gains


class _Nodes(_Part):
    """The sparse grid of the potential. The surface is `rough` once more nodes have ceased to help."""

    rough, _size = False, np.inf

    def note(self, misses: Misses, wanted: np.ndarray) -> None:
        if self.advanced:
            self.rough, self._size = misses.size > _SMOOTH * self._size, misses.size
        self.pending = 0.0 if self.rough else misses.uncorrected[wanted].max()


def climb(
    molecule: Molecule, max_energy: float, tolerance: float, spares: Spares | None = None
) -> Iterator[Rung]:
    """The rungs, for as long as their solutions are sound and the basis stays within bounds."""
    atoms, moved, before, probe = molecule.size, np.inf, None, None
    stretches, bends, nodes = parts = _Group(), _Group(), _Nodes()
    second = resolution(atoms, tolerance, Steps(1, 1, 1))  # One rung alone would give no errors.
    operators = Operators(molecule, max_energy, resolution(atoms, tolerance, Steps(0, 0, 0)).axis_size)
    if _size(operators, second) > _MOST_PRIMITIVES:
        raise InputError(
            f"levels up to {max_energy:g} cm-1 need too large a basis for this molecule; "
            "lower maxEnergy (max_energy)"
        )
    widest = (1 + _FIRST_EXCESS[0]) * max_energy + _FIRST_EXCESS[1]
    window, complete = Window(max_energy, widest), True
    while max(steps := Steps(*(part.step for part in parts))) < rung_count(atoms):
        rung = resolution(atoms, tolerance, steps, moved)
        if rung.axis_size != operators.axis_size:
            operators = Operators(molecule, max_energy, rung.axis_size)
        if _size(operators, rung) > _MOST_PRIMITIVES:
            return
        solution, expanded = _solve(operators, rung, window, before if complete else None, spares)
        if not solution.sound:
            return
        probe, wanted = (
            probe or Probe(solution.wavefunctions(), molecule.energies),
            solution.below(max_energy),
        )
        if before is not None:
            moves = changes(*([block.energies for block in one.blocks] for one in (before, solution)))
            watched = max_energy + _LEAST_WATCH + _WATCHED_MOVES * moves.max()
            # After larger moves than the window allowed for, a level may have been missed: seek all anew.
            complete, moved = watched <= window.watched, moves[wanted].max()
            window = Window(max_energy, min(widest, watched))
        if expanded is None:
            yield Rung(solution, np.zeros(len(solution.energies)), probe)
        else:
            if before is not None:
                for group, gains in zip((stretches, bends), group_gains(solution, before)):
                    group.note(gains, wanted)
            corrected, missed = _with_misses(solution, probe, expanded, nodes, wanted, _SETTLED * tolerance)
            behind = sum(part.pending for part in (stretches, bends) if not part.advanced)
            yield Rung(corrected, np.hypot(missed, behind), probe)
        # If no part is to blame and more is asked for all the same, the one that matters most goes on.
        before, bar = solution, min(_SETTLED * tolerance, max(part.pending for part in parts))
        for part in parts:
            part.advanced = part.pending >= bar
            part.step += part.advanced


def _with_misses(
    solution: Solution, probe: Probe, expanded: Expanded, nodes: _Nodes, wanted: np.ndarray, goal: float
) -> tuple[Solution, np.ndarray]:
    """The solution with what the polynomial misses, if that is known and matters, and the errors left."""
    misses = Misses(solution, probe, expanded)
    nodes.note(misses, wanted)
    if misses.uncorrected[wanted].max() < goal or not (nodes.rough or misses.significant):
        return solution, misses.uncorrected
    count = len(probe.sample) * (misses.noise[wanted].max() / goal) ** 2
    if nodes.rough and probe.grow(solution.wavefunctions(), count):
        misses = Misses(solution, probe, expanded)
    return misses.corrected(), misses.noise


def _size(operators: Operators, rung: Resolution) -> int:
    """The number of product functions in the larger group."""
    return max(
        len(simplex([axis.quanta + margins.full for axis in axes]))
        for axes, margins in zip(operators.groups, (rung.stretches, rung.bends))
    )


def _solve(
    operators: Operators, rung: Resolution, window: Window, before: Solution | None, spares: Spares | None
) -> tuple[Solution, Expanded | None]:
    """The solution, and the potential that it really saw, unless that was exact on a full grid."""
    needed, molecule = _BYTES_PER_ELEMENT * _size(operators, rung) ** 2, operators.molecule
    require_memory(needed, "the next basis for the levels", "raise the tolerance or lower maxEnergy")
    stretches, bends = operators.groups
    groups = Primitives(stretches, rung.stretches.full), Primitives(bends, rung.bends.full)
    hamiltonian = contract(operators, groups, rung, window.wanted)
    blocks = solve_blocks(hamiltonian, molecule.parities.blocks, window, rung.neglect, before)
    cores = spares.cores(hamiltonian, len(blocks)) if spares else ()
    solution = Solution(molecule.coordinates, rung, hamiltonian.first, hamiltonian.second, blocks, cores)
    if not isinstance(potential := hamiltonian.potential, SparseExpansion):
        return solution, None
    return solution, lambda points: potential.values(points) + operators.cuts(points)
