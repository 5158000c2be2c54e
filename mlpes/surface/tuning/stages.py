"""The stages of tuning.

A rough model finds the labels that may be wrong. Without them, shapes and scales, one of each per symmetry
class, maximise the marginal likelihood of a subset, and that model gives the verdict on every label. Held-out
error has the last word: it decides which classes stay, and refines the few numbers whose best values change
with the amount of data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlpes.runtime.progress import Advance, progress
from mlpes.surface.suspects import Suspect
from mlpes.surface.tuning.marginal_likelihood import maximise_likelihood
from mlpes.surface.tuning.pairing import refuse_shifted_labels, refuse_unrelated_labels
from mlpes.surface.tuning.problem import LIKELIHOOD_ROWS, Hyperparameters, Problem
from mlpes.surface.tuning.refining import held_out_score, refined
from mlpes.surface.tuning.rough import robust_likelihood_loss, rough_guess
from mlpes.surface.tuning.screening import (
    FINE_ROWS,
    ODD,
    POSSIBLE,
    ROUGH_ROWS,
    Screening,
    disputed,
    screen,
)
from mlpes.surface.tuning.walls import error_of_the_well, softened_noise

_ORDER_ROWS, _REFINING_ROWS = 2000, 5000
_NEGLIGIBLE = (0.06, 0.02)  # shares of the most relevant class's relevance, below which one may be dropped
_AFFORDABLE = 1.04  # times the held-out error with all classes, that fewer and therefore faster ones may have
_AFFORDABLE_HARM = 1.15  # to the errors in the well, for which very high points may be fitted exactly
_MOST_TUNINGS = 4
_FEWEST_FOR_STARTS, _SEVERAL_STARTS_ROWS = 12, 250
_SOFTER, _EXACT = 0.4, -27.0  # the second start's factor on the Morse exponents, and its log ridge


@dataclass(frozen=True, eq=False)
class Tuned:
    """The `chosen` hyperparameters, a factor on each point's ridge, and the labels not to be learned.

    `problem` is the one that was given, less those suspects.
    """

    chosen: Hyperparameters
    problem: Problem
    noise: np.ndarray
    suspects: list[Suspect]


def tune(start: Hyperparameters, problem: Problem) -> Tuned:
    with progress("Tuning") as advance:
        if not problem.options.check_labels:
            chosen = _by_held_out_error([_best_of_starts(start, problem, advance)], problem, advance)
            return Tuned(chosen, problem, problem.noise(chosen.growth), [])
        likely, screening = _likely_without_suspects(start, problem, advance)
        problem = screening.applied_to(problem)
        if len(problem.walls):
            chosen, noise = _with_walls(likely, start, problem, screening, advance)
        else:
            chosen = _by_held_out_error(likely, problem, advance)
            noise = problem.noise(chosen.growth)
    return Tuned(chosen, problem, noise, screening.suspects)


def _with_walls(
    likely: Sequence[Hyperparameters],
    start: Hyperparameters,
    problem: Problem,
    screening: Screening,
    advance: Advance,
) -> tuple[Hyperparameters, np.ndarray]:
    """Tune without the very high points and soften them, and also with them: a smooth wall teaches much."""
    wary = _by_held_out_error(likely, problem, advance)
    softened = softened_noise(wary, problem, screening)
    trusting = replace(problem, walls=problem.walls[:0])
    starts = [_best_of_starts(start, trusting, advance)] if _is_small(problem) else likely
    bold = _by_held_out_error(starts, trusting, advance)
    plain = problem.noise(bold.growth)
    harm = error_of_the_well(bold, problem, plain) / error_of_the_well(wary, problem, softened)
    return (bold, plain) if harm <= _AFFORDABLE_HARM else (wary, softened)


def _is_small(problem: Problem) -> bool:
    """Whether there are enough points to compare several tunings, and so few that each takes no time."""
    return (
        _FEWEST_FOR_STARTS <= len(problem.candidates) <= len(problem.subset(_SEVERAL_STARTS_ROWS, alike=True))
    )


def _by_held_out_error(
    likely: Sequence[Hyperparameters], problem: Problem, advance: Advance
) -> Hyperparameters:
    """The best of the `likely` ones, once each has been refined."""
    some, more = problem.subset(_ORDER_ROWS), problem.subset(_REFINING_ROWS)
    found = [
        refined(_without_idle_classes(one, problem, some), problem, some, advance, thorough=True)
        for one in likely
    ]
    chosen = min(found, key=lambda one: held_out_score(one, problem, some)) if found[1:] else found[0]
    return refined(chosen, problem, more, advance, thorough=False) if len(more) > len(some) else chosen


def _likely_without_suspects(
    start: Hyperparameters, problem: Problem, advance: Advance
) -> tuple[list[Hyperparameters], Screening]:
    """Tune and judge in turn.

    A model that has bent to wrong labels takes them for noise and shows only the worst, so all that may be
    wrong are left out until they no longer matter, and only then is the verdict given. If that calls for one
    more tuning, the one before remains a candidate in a large set: a few labels can lead to another optimum.
    """
    refuse_shifted_labels(start, problem)
    chosen = rough_guess(start, replace(problem, suspects=disputed(problem)))
    problem = replace(problem, walls=np.flatnonzero(problem.very_high))
    cleared = replace(problem, suspects=disputed(problem))
    for number in range(_MOST_TUNINGS):
        screening = screen(chosen, cleared, ROUGH_ROWS, POSSIBLE)
        if screening.sways(cleared.subset(LIKELIHOOD_ROWS, alike=True)):
            cleared = screen(chosen, cleared, ROUGH_ROWS, ODD).applied_to(problem)
        elif number:
            break
        chosen = _best_of_starts(start, cleared, advance)
    screening = screen(chosen, cleared, FINE_ROWS)
    refuse_unrelated_labels(screening, problem)
    judged = screening.applied_to(problem)
    seen, deserved = (set(one.subset(LIKELIHOOD_ROWS, alike=True)) for one in (cleared, judged))
    if seen == deserved:
        return [chosen], screening
    return [_best_of_starts(start, judged, advance), *([] if _is_small(judged) else [chosen])], screening


def _best_of_starts(start: Hyperparameters, problem: Problem, advance: Advance) -> Hyperparameters:
    """The likelihood of a small set has several optima, and there more starts cost little.

    The usual false one takes a feature of the far range for noise, or for wrong labels. So the second start
    has softer Morse variables, which reach further, and it is tried with the suspects too.
    """
    found = [maximise_likelihood(start, problem, advance)]
    trusting = replace(problem, suspects=problem.suspects[:0])
    if not _is_small(trusting):
        return found[0]
    softer = np.where(start.valence.class_kinds == "distance", _SOFTER, 1.0)
    second = replace(start, shapes=softer * start.shapes, log_ridge=_EXACT, growth=start.growth / 4)
    found += [
        maximise_likelihood(second, one, advance)
        for one in [problem, trusting][: 1 + bool(len(problem.suspects))]
    ]
    return min(found, key=lambda chosen: robust_likelihood_loss(chosen, problem, trusting.candidates))


def _without_idle_classes(chosen: Hyperparameters, problem: Problem, rows: np.ndarray) -> Hyperparameters:
    """Distances stay, since together they fix the geometry. Many faint classes may add up to much."""
    valence = chosen.valence
    relevance = chosen.scales * valence.spreads(chosen.descriptor.features(problem.examples.xyz[rows]))
    whole = None
    for share in _NEGLIGIBLE:
        kept = (relevance > share * relevance.max()) | (valence.class_kinds == "distance")
        if kept.all():
            break
        per_class = {name: getattr(chosen, name)[kept] for name in ("lengths", "shapes", "scales")}
        fewer = replace(chosen, valence=valence.only(kept), **per_class)
        whole = whole or held_out_score(chosen, problem, rows)
        if held_out_score(fewer, problem, rows) <= _AFFORDABLE * whole:
            return fewer
    return chosen
