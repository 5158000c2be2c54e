"""From one rough geometry to an energy-weighted grid of geometries."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np

from mlpes.campaign.cuts import Arm, Energies, Minimum, arm_geometries, invert, minimise, scan
from mlpes.campaign.labelling import label
from mlpes.campaign.method import Method
from mlpes.molecules.bonds import pair_distances
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.units import conversion
from mlpes.runtime.errors import FitError, InputError
from mlpes.runtime.files import FilePath
from mlpes.runtime.memory import require_memory
from mlpes.scheduler.local import Local
from mlpes.scheduler.work import Engine
from mlpes.surface.suspects import SuspectLabels

MOST_ATOMS = 15
_SHAPE, _SCALE = 2.5, 0.13  # Of the gamma distribution of energies; the scale is a share of the highest.
_CLOSEST = 0.45  # Angstrom between any two atoms
_LOWER_WELL = 5.0  # cm-1
_RESTARTS = 6
_CHECKS_PER_COORDINATE = 15
_DRAW = 20_000


@dataclass(frozen=True, eq=False)
class GeometryGrid:
    """`data` holds the geometries, the minimum first, and no labels.

    `estimates` are their energies above the minimum in cm-1, by a surface fitted at the cheap level.
    `arms` are the cuts, two for each coordinate, and `minimum_energy` is in hartree.
    """

    data: Dataset
    estimates: np.ndarray
    minimum_energy: float
    arms: list[Arm]
    computed: int
    reused: int
    failed: int


class _Labeller:
    """Energies in cm-1, with a count of what they took."""

    def __init__(
        self, numbers: np.ndarray, method: str | Method, work_dir: FilePath, engine: Engine, retry: bool
    ):
        self._numbers = numbers
        self._label = partial(label, method=method, work_dir=work_dir, engine=engine, retry_failed=retry)
        self.counts = np.zeros(3, int)
        self.last_failure = ""

    def __call__(self, xyz: np.ndarray) -> np.ndarray:
        apart = _apart(xyz)  # A cut may lead one atom into another.
        labels = self._label(Dataset(self._numbers, xyz[apart]))
        self.counts += labels.computed, labels.reused, labels.failed
        self.last_failure = next(iter(labels.failures.values()), self.last_failure)
        energies = np.full(len(xyz), np.nan)
        energies[apart] = labels.energies * conversion("hartree", "cm-1")
        return energies


def _apart(xyz: np.ndarray) -> np.ndarray:
    return pair_distances(xyz).min(axis=1) > _CLOSEST


def make_grid(
    numbers: np.ndarray,
    xyz: np.ndarray,
    method: str | Method,
    work_dir: FilePath,
    *,
    points: int = 10_000,
    max_energy: float = 40_000.0,
    seed: int = 0,
    engine: Engine | None = None,
    retry_failed: bool = False,
) -> GeometryGrid:
    """A grid of `points` geometries up to `max_energy` cm-1 above the minimum nearest to `xyz` (atoms, 3).

    `method` is a cheap level; its calculations are kept in `work_dir`, as `label` keeps them. Each point
    draws an energy from a gamma distribution, shares it out at random over the valence coordinates, and
    inverts their one-dimensional cuts. Points that couplings lift above `max_energy` are drawn again.
    """
    numbers = np.asarray(numbers, int)
    if not 2 <= len(numbers) <= MOST_ATOMS:
        raise InputError(f"a grid needs a molecule of 2 to {MOST_ATOMS} atoms, not {len(numbers)}")
    if np.shape(xyz) != (len(numbers), 3) or not _apart(np.asarray(xyz, float)[None])[0]:
        raise InputError("a grid starts from one geometry, in Angstrom, whose atoms do not coincide")
    if points < 1 or not max_energy > 0:
        raise InputError("a grid needs at least one point, and a highest energy above 0")
    require_memory(100.0 * points * len(numbers), f"a grid of {points} points", "ask for fewer")
    labeller = _Labeller(numbers, method, work_dir, engine or Local(), retry_failed)
    try:
        minimum, arms = _explore(numbers, xyz, labeller, max_energy)
    except FitError as error:
        cause = f" ({labeller.last_failure}; retryFailed tries again)" if labeller.last_failure else ""
        raise FitError(f"{error}{cause}") from None
    generator = np.random.default_rng(seed)
    estimate = _cheap_surface(
        numbers, minimum, arms, labeller, _draw(minimum, arms, max_energy, 3000, generator)
    )
    geometries, estimates = [minimum.xyz[None]], [np.zeros(1)]
    while (missing := points - sum(map(len, estimates))) > 0:
        drawn = _draw(minimum, arms, max_energy, min(_DRAW, 200 + 2 * missing), generator)
        energies = estimate(drawn)
        if not (energies <= max_energy).any():
            raise FitError(
                "no drawn geometry lies below the highest energy; the cuts do not describe this molecule"
            )
        kept = np.flatnonzero(energies <= max_energy)[:missing]
        geometries.append(drawn[kept])
        estimates.append(energies[kept])
    data = Dataset(numbers, np.concatenate(geometries).round(8))
    lowest = minimum.energy * conversion("cm-1", "hartree")
    return GeometryGrid(data, np.concatenate(estimates), lowest, arms, *labeller.counts.tolist())


def _explore(
    numbers: np.ndarray, xyz: np.ndarray, energies: Energies, ceiling: float
) -> tuple[Minimum, list[Arm]]:
    """A minimum and its cuts. A cut that dips below it shows a saddle point or a higher conformer."""
    for _ in range(_RESTARTS):
        minimum = minimise(numbers, xyz, energies)
        arms = scan(minimum, energies, ceiling)
        deepest = min(arms, key=lambda arm: min(arm.energies))
        if min(deepest.energies) > -_LOWER_WELL:
            for arm in arms:
                if len(arm.distances) < 2:
                    raise FitError(
                        f"the first calculation along the {arm.coordinate.kind} {arm.coordinate.name} failed"
                    )
            return minimum, arms
        xyz = arm_geometries(minimum.zmatrix, deepest)[np.argmin(deepest.energies)]
    raise FitError(
        f"the energy keeps falling along {deepest.coordinate.name}; the molecule seems not to be bound"
    )


def _draw(
    minimum: Minimum, arms: list[Arm], ceiling: float, count: int, generator: np.random.Generator
) -> np.ndarray:
    """At most `count` geometries whose cut energies sum to less than `ceiling`."""
    totals = generator.gamma(_SHAPE, _SCALE * ceiling, count)
    totals = totals[totals <= ceiling]
    # Squares of normal deviates share the energy as a thermal ensemble of oscillators does.
    deviates = generator.standard_normal((len(totals), len(arms) // 2))
    shares = totals[:, None] * deviates**2 / np.sum(deviates**2, axis=1, keepdims=True)
    values = np.empty_like(shares)
    for arm in arms:
        rows = np.flatnonzero((deviates[:, arm.column] > 0) == (arm.sign > 0))
        values[rows, arm.column] = invert(arm, shares[rows, arm.column], generator.random(len(rows)))
    xyz = minimum.zmatrix.geometries(values)
    return xyz[_apart(xyz)]


def _cheap_surface(
    numbers: np.ndarray, minimum: Minimum, arms: list[Arm], energies: Energies, drawn: np.ndarray
) -> Energies:
    """Energies above the minimum, fitted to the cuts and to a sample of drawn points that shows couplings."""
    from mlpes.sampling.balanced import balanced
    from mlpes.surface.fitting import fit

    sample = drawn[balanced(numbers, drawn, min(len(drawn), _CHECKS_PER_COORDINATE * len(arms) // 2))]
    xyz = np.concatenate([[minimum.xyz], *(arm_geometries(minimum.zmatrix, arm)[1:] for arm in arms), sample])
    heights = np.concatenate([[0], *(arm.energies[1:] for arm in arms), energies(sample) - minimum.energy])
    data = Dataset(numbers, xyz, heights, unit="cm-1", length_unit="Angstrom")
    # These labels only guide the drawing, so a wrong one is set aside without a word.
    with warnings.catch_warnings(action="ignore", category=SuspectLabels):
        return fit(data[~np.isnan(heights)]).energies
