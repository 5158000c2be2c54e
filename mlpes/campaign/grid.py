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

MOST_ATOMS = 15  # Beyond this, cuts along single coordinates say little, and 10,000 points fill nothing.
# Of the gamma distribution of energies; the scale is a share of the highest. The density then peaks at a
# fifth of the highest energy, and under 1 % of it lies above.
_SHAPE, _SCALE = 2.5, 0.13
_CLOSEST = 0.45  # Angstrom between any two atoms: far up the wall even for H2, and SCFs fail further in.
_LOWER_WELL = 5.0  # cm-1. A smaller dip may be an equivalent well of a rotor, seen through a loose minimum.
_RESTARTS = 6  # Each one leaves a saddle point or a conformer, of which small molecules have few.
_CHECKS_PER_COORDINATE = 15  # Calculations off the cuts, which teach the cheap surface the couplings.
_CHECK_POOL = 3000  # Drawn geometries that those are picked from; enough to hold some of the rare high ones.
_FEWEST_DRAWN, _MOST_DRAWN = 200, 20_000  # At once: so that some are always kept, and memory stays small.
_BYTES_PER_ATOM = 100.0  # Of each point: three coordinates, in up to four copies.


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
    """Draw an energy-weighted grid of geometries about the minimum that is nearest to a rough geometry.

    Parameters
    ----------
    numbers : array-like of shape (atoms,)
        Atomic numbers, of 2 to 15 atoms.
    xyz : array-like of shape (atoms, 3)
        The rough geometry, in Angstrom.
    method : str or Method
        A cheap level of theory. A text such as "HF/cc-pVDZ" means PySCF. Only energies are asked of it.
    work_dir : path
        Where the calculations are kept, as `label` keeps them. A second call computes none of them again.
    points : int, default 10000
        The number of geometries.
    max_energy : float, default 40000
        The highest energy above the minimum, in cm-1.
    seed : int, default 0
        Fixes the random draws.
    engine : Local or Slurm, optional
        Where the calculations run; by default on all cores of this machine.
    retry_failed : bool, default False
        Whether calculations that failed before are tried again.

    Returns
    -------
    GeometryGrid
        The geometries with the minimum first, their estimated energies, the cuts, and what was computed.

    Raises
    ------
    InputError
        If the molecule is too small or too large, atoms coincide, or `points` or `max_energy` is not above 0.
    FitError
        If no minimum is found, or the calculations next to it fail.

    Notes
    -----
    The energy is first minimised, and scanned along each valence coordinate. Each point then draws an energy
    E from a gamma distribution, and gives coordinate i the share E_i = E z_i^2 / sum_j z_j^2, with standard
    normal z. The coordinate takes the value at which its cut has the energy E_i, on the side of z_i's sign.
    A surface fitted to the cuts and to a few such points finds those that couplings lift above `max_energy`,
    and they are drawn again.
    """
    numbers = np.asarray(numbers, int)
    if not 2 <= len(numbers) <= MOST_ATOMS:
        raise InputError(f"a grid needs a molecule of 2 to {MOST_ATOMS} atoms, not {len(numbers)}")
    if np.shape(xyz) != (len(numbers), 3) or not _apart(np.asarray(xyz, float)[None])[0]:
        raise InputError("a grid starts from one geometry, in Angstrom, whose atoms do not coincide")
    if points < 1 or not max_energy > 0:
        raise InputError("a grid needs at least one point, and a highest energy above 0")
    require_memory(_BYTES_PER_ATOM * points * len(numbers), f"a grid of {points} points", "ask for fewer")
    labeller = _Labeller(numbers, method, work_dir, engine or Local(), retry_failed)
    try:
        minimum, arms = _explore(numbers, xyz, labeller, max_energy)
    except FitError as error:
        cause = f" ({labeller.last_failure}; retryFailed tries again)" if labeller.last_failure else ""
        raise FitError(f"{error}{cause}") from None
    generator = np.random.default_rng(seed)
    estimate = _cheap_surface(
        numbers, minimum, arms, labeller, _draw(minimum, arms, max_energy, _CHECK_POOL, generator)
    )
    geometries, estimates = [minimum.xyz[None]], [np.zeros(1)]
    while (missing := points - sum(map(len, estimates))) > 0:
        drawn = _draw(minimum, arms, max_energy, min(_MOST_DRAWN, _FEWEST_DRAWN + 2 * missing), generator)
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
        xyz = arm_geometries(minimum.tree, deepest)[np.argmin(deepest.energies)]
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
    xyz = minimum.tree.geometries(values)
    return xyz[_apart(xyz)]


def _cheap_surface(
    numbers: np.ndarray, minimum: Minimum, arms: list[Arm], energies: Energies, drawn: np.ndarray
) -> Energies:
    """Energies above the minimum, fitted to the cuts and to a sample of drawn points that shows couplings."""
    from mlpes.sampling.balanced import balanced
    from mlpes.surface.fitting import fit

    sample = drawn[balanced(numbers, drawn, min(len(drawn), _CHECKS_PER_COORDINATE * len(arms) // 2))]
    xyz = np.concatenate([[minimum.xyz], *(arm_geometries(minimum.tree, arm)[1:] for arm in arms), sample])
    heights = np.concatenate([[0], *(arm.energies[1:] for arm in arms), energies(sample) - minimum.energy])
    data = Dataset(numbers, xyz, heights, unit="cm-1", length_unit="Angstrom")
    # These labels only guide the drawing, so a wrong one is set aside without a word.
    with warnings.catch_warnings(action="ignore", category=SuspectLabels):
        return fit(data[~np.isnan(heights)]).energies
