"""Labels that the rest of the data contradicts."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

Reason = Literal["energy", "gradient", "repeat", "dipole"]
_MOST_NAMED = 10
_DEVIATIONS = {
    "energy": "{:+,.1f} cm-1",
    "gradient": "{:+,.1f} cm-1, wrong gradient",
    "repeat": "{:+,.1f} cm-1, a conflicting repeat",
    "dipole": "dipole off by {:.2g} debye",
}


class SuspectLabels(UserWarning):
    """Some labels were contradicted by the others; `Surface.suspects` and `dipole_suspects` list them."""


@dataclass(frozen=True)
class Suspect:
    """A training label that the others contradict.

    Attributes
    ----------
    index : int
        The point's place in the training data of its level, from 0.
    deviation : float
        How far its energy lies above what the others give, in cm-1. For a dipole, the size of its largest
        component's deviation, in debye.
    reason : {"energy", "gradient", "repeat", "dipole"}
        Which label the surface through the others contradicts, or that the point repeats a geometry with
        another energy.
    level : int
        The level of theory, where 0 is the cheapest.
    """

    index: int
    deviation: float
    reason: Reason
    level: int = 0

    def counted_from_one(self) -> dict[str, Any]:
        """The fields, as reports give them."""
        return {**vars(self), "index": self.index + 1, "level": self.level + 1}


def renumbered(suspects: Sequence[Suspect], places: np.ndarray) -> list[Suspect]:
    """The suspects of one level in ascending order, where point i has the index `places[i]`."""
    moved = (replace(suspect, index=int(places[suspect.index])) for suspect in suspects)
    return sorted(moved, key=lambda suspect: suspect.index)


def announce(suspects: list[Suspect]) -> None:
    """Warn the caller of a public function of the labels that it has set aside, if any."""
    if suspects:
        warnings.warn(describe_suspects(suspects, set_aside=True), SuspectLabels, stacklevel=3)


def describe_suspects(suspects: list[Suspect], set_aside: bool) -> str:
    """One sentence, which counts points from 1 and names the largest deviations."""
    named = sorted(suspects, key=lambda suspect: -abs(suspect.deviation))[:_MOST_NAMED]
    listed = ", ".join(
        f"{one.index + 1} ({_DEVIATIONS[one.reason].format(one.deviation)}"
        + f", level {one.level + 1}" * bool(one.level)
        + ")"
        for one in sorted(named, key=lambda suspect: suspect.index)
    )
    subject = "1 label is" if len(suspects) == 1 else f"{len(suspects):,} labels are"
    fate = "set aside" if set_aside else "trained on all the same, as in MLatom"
    more = f" and {len(suspects) - len(named):,} more" * (len(suspects) > len(named))
    return (
        f"{subject} contradicted by the others, and {fate}: point{'s' * (len(suspects) > 1)} {listed}{more}"
    )
