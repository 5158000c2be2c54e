"""What a campaign has decided and found so far, as kept in its work folder.

The files are named by a checksum of the settings behind them. After a change of settings a new study begins,
which finds the old one's calculations in the folder wherever method and geometry are the same.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpes.campaign.grid import make_grid
from mlpes.campaign.growth import Targets
from mlpes.campaign.labelling import Calculations, review_results
from mlpes.campaign.method import DECIMALS
from mlpes.campaign.settings import Campaign
from mlpes.molecules.dataset import Dataset
from mlpes.runtime.archive import read_archive, write_archive
from mlpes.scheduler.records import digest, open_folder, read_json, write_json
from mlpes.surface.model import Surface

if TYPE_CHECKING:
    from mlpes.campaign.following import FollowedLevels


@dataclass(frozen=True)
class Round:
    """For each method, grid indices in order of merit, of which the first `counts` to succeed count."""

    candidates: list[list[int]]
    counts: list[int]
    trimmed: bool = False  # Cut down to fit the budget.

    def wanted(self, place: int) -> list[int]:
        """The geometries for one method if none fails: its own, and those of every costlier method."""
        chosen = zip(self.candidates[place:], self.counts[place:])
        return list(dict.fromkeys(index for candidates, count in chosen for index in candidates[:count]))


@dataclass(frozen=True)
class Outcome:
    """The state after a round. Methods and grid indices count from 0, and energies are in cm-1.

    `tried` lists each method's geometries. `failures` are [method, index, reason] and `contradictions`
    [method, index, deviation]; neither is trained on. `values` are the zero point and the term values, or
    energies all over the grid if the target is the surface. `problem` says why there are none. `moved` is
    the largest change of a level since the round before, and `surface_error` the largest of theirs.
    """

    tried: list[list[int]]
    failures: list[list[Any]]
    contradictions: list[list[Any]]
    core_hours: float
    values: list[float] | None = None
    problem: str | None = None
    moved: float | None = None
    surface_error: float = 0.0


class Study:
    """The grid, the rounds and their outcomes. The last round has none while it is under way."""

    def __init__(self, campaign: Campaign):
        self.campaign, self.home = campaign, open_folder(campaign.work_dir, create=False)
        self._grid_method = campaign.grid_method or campaign.methods[0]
        self._grid = campaign.geometries if len(campaign.geometries) > 1 else None
        start = [campaign.geometries.numbers.tolist(), campaign.geometries.xyz.round(DECIMALS).tolist()]
        drawing = [self._grid_method.identity, campaign.grid_points, campaign.grid_energy, campaign.seed]
        grid_key = digest(start if self._grid else [start, drawing])
        masses = None if campaign.masses is None else [float(mass) for mass in campaign.masses]
        aims = [campaign.first_points, campaign.target, campaign.max_energy, masses, campaign.seed]
        # Rounds that were trained on results which no longer hold cannot be carried on.
        if outdated := sum(review_results(method, self.home) for method in campaign.methods):
            aims.append(outdated)
        key = digest([grid_key, [method.identity for method in campaign.methods], aims])
        self._grid_path = self.home / "studies" / f"grid-{grid_key[:16]}.npz"
        self._path = self.home / "studies" / f"study-{key[:16]}.json"
        if self._grid is None and self._grid_path.exists():
            self._grid = Dataset(campaign.geometries.numbers, read_archive(self._grid_path)[1]["xyz"])
        stored = read_json(self._path) or {"rounds": [], "outcomes": []}
        self.rounds = [Round(**entry) for entry in stored["rounds"]]
        # The first release also stored each round's basis error, and found changes from the values alone.
        self.outcomes = [
            Outcome(**{name: value for name, value in entry.items() if name != "basis_error"})
            for entry in stored["outcomes"]
        ]

    @property
    def has_grid(self) -> bool:
        """Whether the grid was given or has been made."""
        return self._grid is not None

    @property
    def grid(self) -> Dataset:
        """The geometries that points are chosen from."""
        assert self._grid is not None
        return replace(
            self._grid, charge=self.campaign.methods[-1].identity.get("charge") or self._grid.charge
        )

    def make_grid(self, retry_failed: bool, say: Callable[[str], None]) -> None:
        """Make and store the grid, unless there is one."""
        campaign = self.campaign
        self._path.parent.mkdir(exist_ok=True)
        if self._grid is None:
            say(f"Making a grid up to {campaign.grid_energy:,.0f} cm-1 with {self._grid_method.title}")
            self._grid = make_grid(
                campaign.geometries.numbers,
                campaign.geometries.xyz[0],
                self._grid_method,
                self.home,
                points=campaign.grid_points,
                max_energy=campaign.grid_energy,
                seed=campaign.seed,
                engine=campaign.grid_engine or campaign.engine,
                retry_failed=retry_failed,
            ).data
            write_archive(self._grid_path, "grid", {"xyz": self._grid.xyz})

    def calculations(self, place: int, indices: Iterable[int]) -> Calculations:
        """One method on some of the grid."""
        chosen, method = self.grid[np.fromiter(indices, int)], self.campaign.methods[place]
        return Calculations(chosen, method, self.home, states=[method.state] * len(chosen))

    def energies(self, tried: Sequence[list[int]]) -> tuple[list[np.ndarray], list[list[Any]]]:
        """Each method's energies on the grid, NaN where it has none, and the failures."""
        energies, failures = [np.full(len(self.grid), np.nan) for _ in tried], []
        for place, indices in enumerate(tried):
            labels = self.calculations(place, indices).labels()
            energies[place][indices] = labels.energies
            failures += [[place, indices[row], reason] for row, reason in labels.failures.items()]
        return energies, failures

    def core_hours(self, tried: Sequence[list[int]]) -> float:
        """What the finished calculations among these took, failed ones included."""
        batches = [self.calculations(place, indices).batch() for place, indices in enumerate(tried)]
        seconds = sum(record["seconds"] for batch in batches for record in batch.finished().values())
        return seconds * self.campaign.engine.threads / 3600

    def add(self, planned: Round) -> None:
        """Begin a round."""
        self.rounds.append(planned)
        self._save()

    def amend(self, planned: Round) -> None:
        """Replace the round that is under way."""
        self.rounds[-1] = planned
        self._save()

    def keep(self, surface: Surface) -> Surface:
        """Store the surface of the round under way, and return it just as a later run will read it."""
        surface.save(self.model_path(len(self.rounds)))
        return self.surface(len(self.rounds))

    def finish(self, outcome: Outcome, targets: Targets, levels: FollowedLevels | None) -> None:
        """End the round that is under way. `targets` are where the next one should improve the surface."""
        write_archive(self._round_path(len(self.rounds), "targets"), "targets", targets._asdict())
        if levels is not None:
            write_archive(self._round_path(len(self.rounds), "levels"), "followed", levels.to_content())
        self.outcomes.append(outcome)
        self._save()

    def revise(self, outcome: Outcome) -> None:
        """Replace the last outcome."""
        self.outcomes[-1] = outcome
        self._save()

    def followed_levels(self) -> FollowedLevels | None:
        """Those of the last finished round, if it has any."""
        from mlpes.campaign.following import FollowedLevels

        path = self._round_path(len(self.outcomes), "levels")
        if not self.outcomes or self.outcomes[-1].problem or not path.exists():
            return None
        return FollowedLevels.from_content(read_archive(path)[1])

    def model_path(self, number: int) -> Path:
        """The file of the surface after round `number`, counted from 1."""
        return self._round_path(number, "model")

    def surface(self, number: int) -> Surface:
        """The surface after round `number`."""
        return Surface.from_content(read_archive(self.model_path(number))[1])

    def final_surface(self) -> Surface:
        """The last round's surface, with its false wells closed."""
        if not (path := self._round_path(len(self.outcomes), "closed")).exists():
            self.surface(len(self.outcomes)).with_closed_wells().save(path)
        return Surface.from_content(read_archive(path)[1])

    def targets(self, number: int) -> Targets:
        """Where the surface after round `number` has to be right."""
        return Targets(**read_archive(self._round_path(number, "targets"))[1])

    def change(self, number: int) -> float | None:
        """How far round `number` moved the result, in cm-1: the worst level, or the RMS over the grid."""
        before, after = self.outcomes[number - 2].values, self.outcomes[number - 1].values
        if number < 2 or before is None or after is None:
            return None
        if (moved := self.outcomes[number - 1].moved) is not None:
            return moved
        moves = np.array([new - old for old, new in zip(before, after)])
        return float(np.abs(moves).max() if self.campaign.target == "levels" else moves.std())

    def describe(self, number: int) -> str:
        """One line on a finished round."""
        outcome, change = self.outcomes[number - 1], self.change(number)
        sizes = " + ".join(map(str, self.sizes(outcome)))
        moved = (
            "the levels moved by at most"
            if self.campaign.target == "levels"
            else "the surface moved by an RMS of"
        )
        news = "" if change is None else f"; {moved} {change:.3g} cm-1"
        return f"Round {number}: {sizes} points" + (
            f"; no levels yet: {outcome.problem}" if outcome.problem else news
        )

    @staticmethod
    def sizes(outcome: Outcome) -> list[int]:
        """How many energies each method has."""
        failed = [failure[0] for failure in outcome.failures]
        return [len(indices) - failed.count(place) for place, indices in enumerate(outcome.tried)]

    def _round_path(self, number: int, kind: str) -> Path:
        return self._path.with_name(f"{self._path.stem}-{kind}-{number}.npz")

    def _save(self) -> None:
        write_json(
            self._path,
            {"rounds": list(map(asdict, self.rounds)), "outcomes": list(map(asdict, self.outcomes))},
        )
