"""The ladder of ever finer calculations that the levels climb until they stop moving."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

# By the number of atoms: each rung's margin of quanta. Small molecules afford long strides.
_MARGINS = {
    2: (6, 10, 15, 22),
    3: (4, 7, 10, 14, 19, 25, 32),
    4: (3, 5, 7, 9, 12, 15, 19, 24),
    5: (3, 4.5, 6, 7.5, 9, 11, 13),
}
EXTRA_DEGREES = 2  # A polynomial within one group has few terms, so it can afford these.
_BOX = 9.5  # quanta; such a box moves no level by 1e-5 cm-1, and a wider one only wastes functions
_LOOSEST = 1.2  # cm-1; a looser tolerance ends the climb early, but does not coarsen the rungs


@dataclass(frozen=True)
class Frame:
    """The size of the axes: a `margin` of quanta, a box for `box` quanta, and polynomials up to `degree`.

    Rungs with the same frame share their axes, and so the values of the potential.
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
    """Everything that limits accuracy, so that the change from one rung to the next shows all of it.

    The potential is a polynomial of `degree` where it couples stretches to bends. Couplings below `weakest`
    are dropped. Pairs of functions that together lower no level by more than `neglect` are left to
    perturbation theory (both in cm-1).
    """

    frame: Frame
    stretches: Margins
    bends: Margins
    degree: int
    weakest: float
    neglect: float

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "Resolution":
        parts: dict[str, Any] = {name: Margins(**content[name]) for name in ("stretches", "bends")}
        parts["frame"] = Frame(**content["frame"])
        return cls(**content | parts)


def ladder(atoms: int, tolerance: float) -> Iterator[Resolution]:
    """The rungs for a molecule, the coarsest first."""
    tolerance = min(tolerance, _LOOSEST)
    for number, margin in enumerate(_MARGINS[atoms]):
        fineness = 2.0 ** (3 - margin)
        neglect = max(tolerance, 3 * fineness)
        if atoms <= 3:
            margins = Margins(margin, margin, margin)  # Only the kinetic energy, a cubic, is expanded.
            yield Resolution(Frame(margin, margin, 4 + EXTRA_DEGREES), margins, margins, 4, 0.0, neglect / 6)
        else:
            stretches = Margins(margin + 2, margin + 1, 0.6 * margin + 1.3)
            bends = Margins(margin, min(margin, 0.7 * margin + 1.2), 0.55 * margin + 0.6)
            degree = (6 + number) if atoms == 5 else min(7 + 2 * number, 18)
            frame = Frame(_MARGINS[atoms][-1] + 2, _BOX, (12 if atoms == 5 else 18) + EXTRA_DEGREES)
            yield Resolution(frame, stretches, bends, degree, max(2 * fineness, tolerance / 3), neglect)
