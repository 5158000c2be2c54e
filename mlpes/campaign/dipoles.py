"""A campaign's dipoles: by which method, at which of its points, and when there have been enough.

Every choice follows from the finished study and from stored results, so a run that was stopped takes the
same path again and computes nothing twice.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mlpes.campaign.labelling import Calculations, Labels, core_time
from mlpes.campaign.method import Method
from mlpes.campaign.settings import FEWEST_POINTS, SpectrumSettings
from mlpes.campaign.study import Study
from mlpes.molecules.dataset import Dataset
from mlpes.runtime.errors import FitError
from mlpes.sampling.balanced import balanced
from mlpes.surface.model import Surface

if TYPE_CHECKING:
    from mlpes.vibration.levels import Levels

TOLERANCE = 0.01  # of a band's intensity; few methods are right to better than a few times this
# Weaker bands need only the absolute accuracy of one that has this share of the strongest's intensity.
_WEAK = 0.01
_NEGLIGIBLE = 1e-3  # km/mol. Below this, a tolerance would be in the noise of a finite field.
_GROWTH = 1.5
_COVERED = 0.995  # of the wavefunctions' weight; points higher in energy than that come last
_CHEAP_ANYWAY = 0.2  # core-hours that the dipoles may take even if the energies took less
_HOUR = 3600.0


@dataclass(frozen=True, eq=False)
class CampaignDipoles:
    """The dipoles of a campaign, and the surface that has learned them.

    Attributes
    ----------
    surface : Surface
        The campaign's energies, with a dipole surface.
    data : Dataset
        The geometries with their dipoles, and with the energies by the dipoles' method.
    method : str
        That method's title.
    change : float
        The largest share by which the last third of the points changed the intensity of a band.
    failures : dict of int to str
        The reason for each failed calculation, by its index in the grid.
    core_hours : float
        What the calculations in `data` took.
    """

    surface: Surface
    data: Dataset
    method: str
    change: float
    failures: dict[int, str]
    core_hours: float

    @property
    def converged(self) -> bool:
        """Whether the intensities have settled to 1 %."""
        return self.change <= TOLERANCE


def first_dipoles(settings: SpectrumSettings, atoms: int) -> int:
    """The points to start with: by default, half as many as the energies start with by default."""
    dimensions = max(1, 3 * atoms - 6)
    return settings.dipole_points or (dimensions + 2) * (dimensions + 3)


class DipoleStage:
    """Computes dipoles for a finished study, until more no longer change the bands of its `levels`."""

    def __init__(self, study: Study, levels: Levels, retry_failed: bool, say: Callable[[str], None]):
        assert study.campaign.spectrum is not None
        self._study, self._campaign, self._retry, self._say = study, study.campaign, retry_failed, say
        self._settings, self._outcome = study.campaign.spectrum, study.outcomes[-1]
        self._surface, self._levels = study.final_surface(), levels
        self._points = self._in_order_of_merit()
        self._first = min(first_dipoles(self._settings, len(study.grid.numbers)), len(self._points))
        # Dipoles may take as long as the energies did, and what those left of the budget.
        spent, budget = self._outcome.core_hours, self._campaign.budget or math.inf
        self._allowed_hours = min(max(spent, _CHEAP_ANYWAY), budget - spent)

    def run(self) -> CampaignDipoles:
        """Add half as many points again until the intensities have settled, or points or time are used up."""
        calculations, count, before = self._chosen_calculations(), self._first, None
        while True:
            self._announce(calculations, count)
            labels = calculations.run(self._campaign.engine, count)
            data = self._data(calculations.method, labels)
            if before is None:
                before = self._intensities(self._surface.with_dipoles(data[: math.ceil(len(data) / _GROWTH)]))
            surface = self._surface.with_dipoles(data)
            after = self._intensities(surface)
            change = float(np.max(np.abs(after - before) / after.clip(max(_WEAK * after.max(), _NEGLIGIBLE))))
            self._say(f"Dipoles: {len(data)} points; the bands' intensities moved by at most {change:.2%}")
            failures = {self._points[row]: reason for row, reason in labels.failures.items()}
            hours = self._core_hours(float(np.nansum(labels.seconds)))
            used_up = len(data) + len(failures) == len(self._points) or _GROWTH * hours > self._allowed_hours
            if change <= TOLERANCE or used_up:
                return CampaignDipoles(surface, data, calculations.method.title, change, failures, hours)
            count, before = min(math.ceil(_GROWTH * count), len(self._points)), after

    def _intensities(self, surface: Surface) -> np.ndarray:
        from mlpes.vibration.bands import band_intensities

        return band_intensities(self._levels.states, self._levels.energies, surface.dipoles)

    def _in_order_of_merit(self) -> list[int]:
        """The campaign's sound points: those within the levels' reach in a balanced order, then the rest."""
        grid, outcome = self._study.grid, self._outcome
        lost = {index for _, index, _ in (*outcome.failures, *outcome.contradictions)}
        points = np.array([index for index in outcome.tried[0] if index not in lost])
        targets = self._study.targets(len(self._study.outcomes))
        reached = self._surface.energies(targets.xyz)
        upwards = np.argsort(reached)
        ceiling = np.interp(_COVERED, np.cumsum(targets.weights[upwards]), reached[upwards])
        energies = self._surface.energies(grid.xyz[points])
        points, within = points[np.argsort(energies)], max(int(np.sum(energies <= ceiling)), FEWEST_POINTS)
        low = points[:within]
        return [*low[balanced(grid.numbers, grid.xyz[low], len(low))].tolist(), *points[within:].tolist()]

    def _calculations(self, method: Method) -> Calculations:
        chosen, method = self._study.grid[np.array(self._points)], method.with_dipoles()
        calculations = Calculations(chosen, method, self._study.home, states=[method.state] * len(chosen))
        if self._retry:
            calculations.retry_failed()
        return calculations

    def _chosen_calculations(self) -> Calculations:
        """By the given method, else by the best of the campaign's that has dipoles cheaply enough."""
        if self._settings.dipole_method is not None:
            return self._calculations(self._settings.dipole_method)
        methods = self._campaign.methods
        able = [place for place, method in enumerate(methods) if method.dipole_identity is not None]
        for place in reversed(able):
            title, hours = methods[place].title, self._estimated_hours(place)
            if place != able[0] and hours > self._allowed_hours:
                self._say(
                    f"No dipoles by {title}: they would take about {core_time(hours)}. Name it to get them."
                )
                continue
            calculations = self._calculations(methods[place])
            # Only a trial shows whether a calculator has dipoles.
            self._campaign.engine.run(calculations.batch(range(1)))
            if not (failures := calculations.labels(1).failures):
                return calculations
            self._say(f"No dipoles by {title}: {failures[0]}.")
        raise FitError(
            "none of the campaign's methods gives dipoles; name one as dipoles: in the spectrum section"
        )

    def _estimated_hours(self, place: int) -> float:
        """From the times of a method's energies. A finite field takes two more for each direction."""
        method, tried = self._campaign.methods[place].with_dipoles(), self._outcome.tried[place]
        seconds = float(np.nanmean(self._study.calculations(place, tried).labels().seconds))
        directions = min(3, len(self._study.grid.numbers) - 1) if "field" in method.identity["dipoles"] else 0
        return self._core_hours(_GROWTH * self._first * (1 + 2 * directions) * seconds)

    def _core_hours(self, seconds: float) -> float:
        return seconds * self._campaign.engine.threads / _HOUR

    def _announce(self, calculations: Calculations, count: int) -> None:
        if pending := len(calculations.batch(range(count)).pending()):
            seconds = calculations.predicted_seconds(count)
            cost = "not timed yet" if seconds is None else f"about {core_time(self._core_hours(seconds))}"
            self._say(f"Plan for the dipoles:\n  {calculations.method.title}: {pending} calculations, {cost}")

    def _data(self, method: Method, labels: Labels) -> Dataset:
        if len(labels.good) < labels.failed:
            raise FitError(
                f"most {method.title} dipoles failed, such as with: {next(iter(labels.failures.values()))}. "
                "Choose another method for them, or mend the set-up and add retryFailed"
            )
        chosen = self._study.grid[np.array(self._points)]
        chosen = replace(chosen, unit="hartree", length_unit="Angstrom", charge=self._surface.charge)
        return replace(chosen, energies=labels.energies, dipoles=labels.dipoles)[labels.good]
