"""Whether the labels belong to their geometries at all."""

import numpy as np

from mlpes.krr.layer import KernelRidge
from mlpes.krr.matrices import distance_matrix
from mlpes.krr.outliers import Pursuit, most_wrong
from mlpes.krr.points import Points
from mlpes.molecules.bonds import pair_distances, spread_sample
from mlpes.runtime.errors import InputError
from mlpes.runtime.threads import blas_for
from mlpes.surface.theory_level import Examples
from mlpes.surface.tuning.problem import Hyperparameters, Problem
from mlpes.surface.tuning.screening import FEWEST, NEGLIGIBLE, Screening

_SHIFT_POINTS, _SHIFT_RIDGE = 400, 1e-9
_SHIFT_GAIN = 5.0  # by which shifted labels must fit better
_UNLEARNED = 0.5  # of the labels' own spread: errors this large mean that nothing was learned
_GLANCE_POINTS, _ERRATIC = 200, 0.7
_WAY_OUT = "checkLabels=false (check_labels=False) fits them as they are"


def refuse_shifted_labels(guess: Hyperparameters, problem: Problem) -> None:
    """Refuse labels that fit far better beside the next geometry, or beside the one before.

    Along a grid or a trajectory, such labels are still nearly smooth, so no other test would notice.
    """
    rows, as_given = problem.candidates[:_SHIFT_POINTS], problem.examples.energies[np.argsort(problem.places)]
    if len(rows) < FEWEST or problem.values_ignored or not problem.options.check_shift:
        return
    x, errors = guess.descriptor.features(problem.examples.xyz[rows]), []
    with blas_for(len(rows)):
        for shift in (0, 1, -1):
            pursuit = Pursuit(
                KernelRidge([guess.term], _SHIFT_RIDGE, 0.0),
                Points(x, np.roll(as_given, shift)[problem.places[rows]]),
            )
            found = pursuit.residuals(pursuit.candidates(most_wrong(len(rows)) // 2, rows[:0])[0])
            errors.append(np.median(np.abs(found.deviations)) / problem.wavenumber)
    if errors[0] > max(_SHIFT_GAIN * min(errors[1:]), NEGLIGIBLE):
        raise InputError(
            f"the labels contradict their geometries, and seem to be shifted by one line: each fits the "
            f"{'next' if errors[1] < errors[2] else 'previous'} geometry to {min(errors[1:]):.2g} cm-1, "
            f"but its own to {errors[0]:,.0f}. Look for a missing or an extra line; {_WAY_OUT}"
        )


def refuse_unrelated_labels(screening: Screening, problem: Problem) -> None:
    """Refuse labels of which most cannot be told from the others, though there are enough to learn from."""
    rows = np.flatnonzero(np.isfinite(screening.deviations))
    if problem.options.correction or not _enough_to_judge(len(problem.order), problem.examples):
        return
    energies = problem.examples.energies[rows] / problem.wavenumber
    error = np.median(np.abs(screening.deviations[rows])) / problem.wavenumber
    spread = np.median(np.abs(energies - np.median(energies)))
    if error > max(_UNLEARNED * spread, NEGLIGIBLE):
        raise InputError(
            f"most labels contradict their geometries: the others predict a typical one to {error:,.0f} "
            f"cm-1, and a constant to {spread:,.0f}. Are they shifted by some lines, or in another order "
            f"than the geometries? {_WAY_OUT}"
        )


def looks_erratic(examples: Examples) -> bool:
    """A quick hint: labels differ between nearest neighbours almost as between any two points."""
    if not _enough_to_judge(len(examples.xyz), examples):
        return False
    some = examples[spread_sample(np.arange(len(examples.xyz)), _GLANCE_POINTS)]
    distances, energies = distance_matrix("squared", 1 / pair_distances(some.xyz)), some.energies
    np.fill_diagonal(distances, np.inf)
    near, far = (
        energies - energies[distances.argmin(axis=1)],
        energies - np.roll(energies, len(energies) // 3),
    )
    return bool(np.median(np.abs(near)) > _ERRATIC * np.median(np.abs(far)))


def _enough_to_judge(points: int, examples: Examples) -> bool:
    """Whether there are four points for each coefficient of a quadratic surface."""
    return points >= max(20, 2 * examples.freedom * (examples.freedom + 3))
