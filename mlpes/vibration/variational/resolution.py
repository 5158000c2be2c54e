"""The ladder of ever finer calculations that the levels climb until they stop moving.

Three things limit a result: the stretch functions, the bend functions and the nodes of the potential. Each
has its own step on the ladder, so that one which is fine enough already can stay behind.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

# By the number of atoms: each step's margin of quanta. Small molecules afford long strides.
_MARGINS = {
    2: (6, 10, 15, 22),
    3: (4, 7, 10, 14, 19, 25, 32),
    4: (3, 5, 7, 9, 12, 15, 19, 24),
    5: (3, 4.5, 6, 7.5, 9, 11, 13),
}
_FIRST_NODES, _NODE_GROWTH = 4000, 1.8  # A step then about halves what the polynomial misses.
_HIGHEST_DEGREE = 24  # along one axis; further nodes would lie where no level is
_BOX = 9.5  # quanta; such a box moves no level by 1e-5 cm-1, and a wider one only wastes functions
_LOOSEST = 1.2  # cm-1; a looser tolerance ends the climb early, but does not coarsen the rungs


class Steps(NamedTuple):
    """How far each part of the calculation has climbed, from 0."""

    stretches: int
    bends: int
    nodes: int


@dataclass(frozen=True)
class AxisSize:
    """The size of the axes: a `margin` of quanta, a box for `box` quanta, and polynomials up to `degree`.

    Rungs with the same size share their axes, and so the values of the potential.
    """

    margin: float
    box: float
    degree: int


@dataclass(frozen=True)
class Margins:
    """Quanta beyond those of the highest level, for one group of coordinates.

    `full` bounds its product functions, `coupled` those that stretch-bend couplings are integrated over, and
    `kept` the eigenfunctions that are kept.
    """

    full: float
    coupled: float
    kept: float


@dataclass(frozen=True)
class Resolution:
    """Everything that limits accuracy.

    The potential is interpolated on so many `nodes`, and the kinetic energy to a `degree` in the bends.
    Couplings below `weakest` are dropped. Pairs of functions that together lower no level by more than
    `neglect` are left to perturbation theory (both in cm-1).
    """

    axis_size: AxisSize
    stretches: Margins
    bends: Margins
    nodes: int
    degree: int
    weakest: float
    neglect: float

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Resolution:
        parts: dict[str, Any] = {name: Margins(**content[name]) for name in ("stretches", "bends")}
        parts["axis_size"] = AxisSize(**content["axis_size"])
        return cls(**content | parts)


def rung_count(atoms: int) -> int:
    """How many steps the ladder has."""
    return len(_MARGINS[atoms])


def resolution(atoms: int, tolerance: float, steps: Steps, moved: float = float("inf")) -> Resolution:
    """One rung, after the levels last `moved` by so much.

    The margins stand in the proportions at which each costs about as much accuracy as it saves time.
    """
    margins, tolerance = _MARGINS[atoms], min(tolerance, _LOOSEST)
    stretch, bend = margins[steps.stretches], margins[steps.bends]
    # Nothing need be finer than a small part of what the basis still misses.
    fineness = min(2.0 ** (3 - margins[max(steps)]), moved / 20)
    neglect = max(tolerance / 2, 2 * fineness)
    if atoms <= 3:  # The potential is on a full grid, and the kinetic energy is a cubic in the cosine.
        whole = Margins(stretch, stretch, stretch)
        return Resolution(AxisSize(stretch, stretch, 4), whole, whole, 0, 4, 0.0, neglect / 3)
    return Resolution(
        AxisSize(margins[-1] + 3, _BOX, _HIGHEST_DEGREE),
        Margins(stretch + 3, stretch + 1.5, 0.65 * stretch + 2),
        Margins(bend, min(bend, 0.8 * bend + 0.8), 0.72 * bend + 0.35),
        round(_FIRST_NODES * _NODE_GROWTH**steps.nodes),
        6 + steps.bends * (1 if atoms == 5 else 2),
        max(2 * fineness, tolerance / 3),
        neglect,
    )
