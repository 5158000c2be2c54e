"""The rounds of a campaign: which points each adds, what it may cost, and when there have been enough.

Every decision is stored before it is acted on, so a campaign that was killed carries on along the same path.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from mlpes.campaign.fitting import fit_checked
from mlpes.campaign.growth import Targets, best_additions
from mlpes.campaign.labelling import Calculations, core_time
from mlpes.campaign.settings import Campaign
from mlpes.campaign.study import Outcome, Round, Study
from mlpes.molecules.units import conversion
from mlpes.runtime.errors import FitError, InputError
from mlpes.sampling.balanced import balanced
from mlpes.surface.model import Surface

if TYPE_CHECKING:
    from mlpes.campaign.following import FollowedLevels
    from mlpes.vibration.levels import Levels

_GROWTH = 0.5
_MOST_ADDED = 1000
_PILOT = 2
_TARGETS, _POOL = 800, 1500
_ROUGHLY = 5.0  # cm-1; the tolerance of wavefunctions that only serve to follow the levels
_HOUR = 3600.0

Ending = Literal["converged", "basis", "budget", "rounds", "grid"]


class NoLevels(FitError):
    """Three surfaces in a row gave no levels, so more points are unlikely to help."""


def plan_lines(study: Study, planned: Round) -> tuple[list[str], float | None]:
    """What a round will compute, and the core-hours predicted for it; None until all methods are timed."""
    lines, total = [], 0.0
    for place, method in enumerate(study.campaign.methods):
        calculations = study.calculations(place, planned.wanted(place))
        pending, seconds = len(calculations.batch().pending()), calculations.predicted_seconds()
        hours = math.nan if seconds is None else seconds * study.campaign.engine.threads / _HOUR
        cost = "not timed yet" if seconds is None else f"about {core_time(hours)}"
        lines += [f"  {method.title}: {pending} calculations, {cost}"] * bool(pending)
        total += hours
    return lines or ["  nothing to compute"], None if math.isnan(total) else total


def first_round(study: Study) -> Round:
    """Balanced points, and all that the folder holds for this grid. Costlier sets lie in cheaper ones."""
    grid, counts = study.grid, study.campaign.first_points
    picked = balanced(grid.numbers, grid.xyz, min(len(grid), _with_spares(counts[0]))).tolist()
    order = list(dict.fromkeys([0, *picked]))
    held = [
        study.calculations(place, range(len(grid))).labels().good.tolist() for place in range(len(counts))
    ]
    candidates = [list(dict.fromkeys([*own, *order])) for own in held]
    return Round(candidates, [max(len(own), count) for own, count in zip(held, counts)])


def _with_spares(count: int) -> int:
    return count + count // 4 + 5


class Rounds:
    """The loop of a campaign that has its grid. `levels` are those of its last surface, once it has ended."""

    def __init__(self, study: Study, retry_failed: bool, say: Callable[[str], None]):
        self._campaign, self._study, self._retry, self._say = study.campaign, study, retry_failed, say
        self.levels: Levels | None = None

    def run(self) -> Ending:
        """Carry on with the study's rounds, and say why they ended."""
        study = self._study
        for number in range(1, len(study.outcomes) + 1):
            self._say(study.describe(number))
        ending = self._carry_on()
        self._solve()
        return ending

    def _carry_on(self) -> Ending:
        study = self._study
        while True:
            if len(study.rounds) == len(study.outcomes):
                ending = self._ending()
                if ending:
                    return ending
                study.add(self._next_round() if study.rounds else first_round(study))
            if not any(study.rounds[-1].counts):
                return "grid"
            if not self._afford():
                return "budget"
            self.levels = None
            study.finish(*self._evaluate(self._label()))
            self._say(study.describe(len(study.outcomes)))

    def _solve(self) -> None:
        """Compute the levels of the last surface in full, and let its outcome say what they show."""
        study, outcome = self._study, self._study.outcomes[-1]
        if self.levels is not None or self._campaign.target != "levels" or outcome.problem:
            return
        try:
            self.levels = campaign_levels(study.surface(len(study.outcomes)), self._campaign)
        except FitError as error:
            study.revise(replace(outcome, values=None, moved=None, problem=str(error)))
            self._say(study.describe(len(study.outcomes)))
        else:
            study.revise(replace(outcome, surface_error=float(self.levels.surface_errors.max())))

    def _ending(self) -> Ending | None:
        if not self._study.rounds:
            return None
        if not self._unsettled():
            self._solve()  # It may yet find a hole, or larger surface errors.
        if not self._unsettled():
            return "converged" if self.levels is None or self.levels.converged.all() else "basis"
        if self._study.rounds[-1].trimmed and self._hours_left() < 0.1 * (self._campaign.budget or 0):
            return "budget"
        return "rounds" if len(self._study.rounds) >= self._campaign.max_rounds else None

    def _unsettled(self) -> set[int]:
        """The methods that have not grown, by a full step, since the result last moved.

        Levels that stand still are not yet right, so all are unsettled while a surface error is too large.
        """
        unsettled = set(range(len(self._campaign.methods)))
        if self._study.outcomes[-1].surface_error > self._campaign.tolerance:
            return unsettled
        for number in range(len(self._study.outcomes), 1, -1):
            change, grown = self._study.change(number), self._study.rounds[number - 1]
            if change is None or change > self._campaign.tolerance:
                break
            unsettled -= {place for place, count in enumerate(grown.counts) if count and not grown.trimmed}
        return unsettled

    def _hours_left(self) -> float:
        """The budget, less all that this study has computed, also in the round under way."""
        if self._campaign.budget is None:
            return math.inf
        study, planned = self._study, self._study.rounds[-1]
        wanted = [planned.wanted(place) for place in range(len(planned.counts))]
        tried = study.outcomes[-1].tried if study.outcomes else wanted
        return self._campaign.budget - study.core_hours([[*old, *new] for old, new in zip(tried, wanted)])

    def _afford(self) -> bool:
        """Announce the round and its cost, after cutting it down to the budget. False if nothing is left."""
        study, planned = self._study, self._study.rounds[-1]
        if len(study.rounds) == 1:
            for place in range(len(planned.counts)):
                self._calculations(place, planned.candidates[place]).run(self._campaign.engine, _PILOT)
        lines, hours = plan_lines(study, planned)
        left = self._hours_left()
        if hours and hours > left:
            if len(study.rounds) == 1:
                raise InputError(
                    f"the first round is predicted to take {core_time(hours)}, more than the budget; "
                    "raise it, or start with fewer points"
                )
            counts = [int(count * max(left, 0) / hours) for count in planned.counts]
            if not any(counts):
                return False
            study.amend(replace(planned, counts=counts, trimmed=True))
            lines, hours = plan_lines(study, study.rounds[-1])
        self._say("\n".join([f"Plan for round {len(study.rounds)}:", *lines]))
        return True

    def _calculations(self, place: int, indices: list[int]) -> Calculations:
        calculations = self._study.calculations(place, indices)
        if self._retry:
            calculations.retry_failed()
        return calculations

    def _label(self) -> list[list[int]]:
        """Each method's geometries so far, failed ones included. Cheaper methods follow the costlier."""
        study, planned = self._study, self._study.rounds[-1]
        before = study.outcomes[-1].tried if study.outcomes else [[] for _ in planned.counts]
        tried: list[list[int]] = [[] for _ in planned.counts]
        costlier: list[int] = []
        for place in reversed(range(len(planned.counts))):
            required = list(dict.fromkeys([*before[place], *costlier]))
            known = set(required)
            own = [index for index in planned.candidates[place] if index not in known]
            shared = len(set(planned.candidates[place][: planned.counts[place]]) & known)
            indices = [*required, *own]
            calculations = self._calculations(place, indices)
            labels = calculations.run(self._campaign.engine, planned.counts[place] - shared, len(required))
            tried[place] = [indices[row] for row in sorted([*labels.good.tolist(), *labels.failures])]
            costlier = [indices[row] for row in labels.good]
            if len(costlier) < len(tried[place]) / 2:
                raise FitError(
                    f"most {calculations.method.title} calculations failed, such as with: "
                    f"{next(iter(labels.failures.values()))}. Lower the grid's maxEnergy, or mend the "
                    "set-up and add retryFailed"
                )
        return tried

    def _evaluate(self, tried: list[list[int]]) -> tuple[Outcome, Targets, FollowedLevels | None]:
        """Fit the labels, and compute what is to converge. Without levels, all of the grid matters alike."""
        study = self._study
        energies, failures = study.energies(tried)
        surface, suspects = fit_checked(
            replace(study.grid, charge=self._campaign.methods[0].state.numbers[0]), energies
        )
        surface = study.keep(surface)
        contradictions = [[suspect.level, suspect.index, suspect.deviation] for suspect in suspects]
        outcome = Outcome(tried, failures, contradictions, study.core_hours(tried))
        probes = study.grid.xyz[
            np.random.default_rng(self._campaign.seed).permutation(len(study.grid))[:_TARGETS]
        ]
        everywhere = Targets(probes, np.full(len(probes), 1 / len(probes)))
        if self._campaign.target == "surface":
            values = surface.energies(probes) * conversion(surface.unit, "cm-1")
            return replace(outcome, values=values.tolist()), everywhere, None
        try:
            levels, moved = self._follow(surface)
        except FitError as error:
            # A surface from few points may have a hole that more points close; a cause that stays is final.
            if len(study.outcomes) >= 2 and all(earlier.problem for earlier in study.outcomes[-2:]):
                raise NoLevels(str(error)) from error
            return replace(outcome, problem=str(error)), everywhere, None
        outcome = replace(
            outcome, values=levels.values.tolist(), moved=moved, surface_error=levels.surface_error(surface)
        )
        # A level's error is the surface's averaged over its wavefunction, so those densities are the weights.
        weights = levels.quadrature.shares[:_TARGETS].mean(axis=1)
        return outcome, Targets(levels.quadrature.xyz[:_TARGETS], weights / weights.sum()), levels

    def _follow(self, surface: Surface) -> tuple[FollowedLevels, float | None]:
        """The levels on a new surface, if possible from those of the last round, and how far they moved."""
        from mlpes.campaign.following import FollowedLevels

        study, campaign = self._study, self._campaign
        if (before := study.followed_levels()) is not None and (levels := before.on(surface)).hold_for(
            surface
        ):
            return levels, float(np.abs(levels.values - before.values).max())
        levels = FollowedLevels.of(campaign_levels(surface, campaign, _ROUGHLY), surface, campaign.seed)
        if not study.outcomes or study.outcomes[-1].problem:
            return levels, None
        return levels, float(
            np.abs(levels.values - levels.on(study.surface(len(study.outcomes))).values).max()
        )

    def _next_round(self) -> Round:
        """More points for the methods whose errors matter most, or for those yet to prove settled."""
        study, number = self._study, len(self._study.outcomes)
        surface, targets, tried = study.surface(number), study.targets(number), study.outcomes[-1].tried
        steps = [min(_MOST_ADDED, math.ceil(_GROWTH * len(indices))) for indices in tried]
        offers, unsettled = {}, self._unsettled()
        for place in unsettled:
            untried = np.setdiff1d(np.arange(len(study.grid)), tried[place])
            generator = np.random.default_rng([self._campaign.seed, number, place])
            pool = generator.permutation(untried)[: max(_POOL, 3 * steps[place])]
            if len(pool) >= steps[place]:
                offer = best_additions(
                    surface, place, study.grid.xyz[pool], targets, _with_spares(steps[place])
                )
                offers[place] = offer._replace(rows=pool[offer.rows].tolist())
        largest = max((offer.uncertainty for offer in offers.values()), default=0)
        bar = largest / 3 if len(unsettled) == len(steps) else 0
        growing = {place: offer.rows for place, offer in offers.items() if offer.uncertainty >= bar}
        counts = [step if place in growing else 0 for place, step in enumerate(steps)]
        return Round([growing.get(place, []) for place in range(len(steps))], counts)


def campaign_levels(surface: Surface, campaign: Campaign, tolerance: float | None = None) -> Levels:
    """The levels that a campaign asks for, to its own tolerance unless another is given."""
    from mlpes.vibration.solving import vibrational_levels

    # The levels mark those of them that did not converge, and the campaign gives the verdict.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return vibrational_levels(
            surface, campaign.max_energy, masses=campaign.masses, tolerance=tolerance or campaign.tolerance
        )
