"""Screening the labels: which of them are wrong, and whether they belong to their geometries at all."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from mlpes.descriptors.valence import Valence
from mlpes.errors import InputError
from mlpes.krr.cholesky import SingularKernel
from mlpes.krr.layer import Recipe
from mlpes.krr.outliers import Pursuit, Verdict, contradicted, most_wrong
from mlpes.krr.points import Points
from mlpes.molecules.symmetry import find_symmetry
from mlpes.surface.level import Examples
from mlpes.surface.options import FitOptions
from mlpes.surface.suspects import Reason, Suspect
from mlpes.surface.tuning.problem import Hyperparameters, Problem
from mlpes.threads import blas_for

# Bars for a label's score over the usual ones. Right labels of the sets in docs/accuracy.md reach about 8.
_CERTAIN, _LIKELY, POSSIBLE, ODD = 8.0, 4.0, 3.0, 1.2
_RIFE = 0.003  # share of certainly wrong labels, from which the likely ones are taken for wrong too
FINE_ROWS, ROUGH_ROWS = 5000, 1000  # screened together; more predict each other better, at a cubic cost
_FEWEST = 12  # points; fewer cannot outvote one
_NEGLIGIBLE = (1.0, 20.0)  # cm-1, and cm-1 per Angstrom
_SCAN_ROWS, _SCAN_SCALES, _SCAN_RIDGES = 400, (0.5, 1.0, 2.0), (-28.0, -20.0, -13.0, -6.0)
_CONFLICT = 5.0  # times the noise or the model's typical error, by which two repeats must differ
# Towards the top of a range real surfaces have avoided crossings, and a large set will hit some. So the bar for
# certainty rises to three times its height at the highest energy, in sets of so many points or more.
_TOP_LEEWAY, _LARGE_SET = 2.0, 2000
_SWAYING = 0.5  # of the squared scores of all other points
_SURROUNDED = 2.0  # times the deviation of the most isolated ordinary points
_UNLEARNED = 0.5  # of the labels' own spread: errors this large mean that nothing was learned
_SHIFT_GAIN = 5.0  # by which shifted labels must fit better


@dataclass(frozen=True, eq=False)
class Screening:
    """The `suspects`, and the `walls`: the other very high points, which tuning must not bend to.

    `deviations` are label - estimate at every screened point, else NaN, and `scores` their sizes in standard
    deviations. The square of `amplitude` turns the kernel's variances and ridges into those of the labels.
    """

    suspects: list[Suspect]
    walls: np.ndarray
    deviations: np.ndarray
    scores: np.ndarray
    amplitude: float

    def sways(self, rows: np.ndarray) -> bool:
        """Whether the suspects among these points would bend a likelihood."""
        among = np.intersect1d([suspect.index for suspect in self.suspects], rows).astype(int)
        return bool(np.sum(self.scores[among] ** 2) > _SWAYING * len(rows))

    def applied_to(self, problem: Problem) -> Problem:
        return replace(
            problem, suspects=np.array([one.index for one in self.suspects], int), walls=self.walls
        )


def screen(chosen: Hyperparameters, problem: Problem, most_rows: int, bar: float | None = None) -> Screening:
    """Judge each label by the others, in random parts of up to `most_rows` rows.

    Suspects are all that pass the `bar`, or without one, those that there is enough evidence to name.
    """
    examples, recipe, noise = problem.examples, problem.recipe(chosen), problem.noise(chosen.growth)
    deviations, amplitudes = np.full(len(noise), np.nan), []
    scores, ratios, of_values = np.zeros((3, len(noise)))
    rows = len(problem.order) + examples.sloped[problem.order].sum() * examples.freedom
    parts = np.array_split(problem.order, max(1, min(-(-rows // most_rows), len(problem.order) // 40)))
    for part in parts if len(problem.order) >= _FEWEST else ():
        points, high = replace(examples, noise=noise)[part].points(chosen.descriptor), problem.very_high[part]
        verdict = _verdict(recipe, points, np.flatnonzero(high), bar or _LIKELY, problem.wavenumber)
        found = verdict.residuals
        deviations[part] = np.where(problem.values_ignored, 0.0, found.deviations)
        scores[part], ratios[part[verdict.aside]] = found.scores / (verdict.amplitude or 1.0), verdict.ratios
        of_values[part] = np.abs(deviations[part]) / np.sqrt(found.variances) / (found.scores + 1e-300)
        amplitudes.append(verdict.amplitude)
        # A very high point away from all others may well be right: no smooth model foresees a wall.
        isolated = _SURROUNDED**2 * np.quantile(np.delete(found.variances, verdict.aside), 0.99)
        ratios[part[high & (found.variances > isolated)]] = 0.0
    wrong = np.flatnonzero(ratios > bar if bar else _evidently_wrong(ratios, problem))
    reasons: dict[int, Reason] = {
        row: "energy" if of_values[row] > 0.3 else "gradient" for row in wrong.tolist()
    }
    amplitude = float(np.median(amplitudes)) if amplitudes else 0.0
    if not problem.values_ignored:
        _judge_repeats(problem, deviations, reasons, amplitude * np.sqrt(recipe.ridge * noise))
    suspects = [
        Suspect(int(row), float(deviations[row] / problem.wavenumber), reason)
        for row, reason in sorted(reasons.items())
    ]
    walls = np.setdiff1d(np.flatnonzero(problem.very_high & bool(amplitude)), np.array(list(reasons), int))
    return Screening(suspects, walls, deviations, scores, amplitude)


def _evidently_wrong(ratios: np.ndarray, problem: Problem) -> np.ndarray:
    leeway = _TOP_LEEWAY * min(1.0, len(problem.order) / _LARGE_SET)
    certain = ratios > _CERTAIN * (1 + leeway * problem.heights**2)
    return ratios > _LIKELY if certain.sum() >= max(2, _RIFE * len(problem.order)) else certain


def _verdict(recipe: Recipe, points: Points, barred: np.ndarray, bar: float, wavenumber: float) -> Verdict:
    negligible = wavenumber * _NEGLIGIBLE[0], wavenumber * _NEGLIGIBLE[1]
    while True:
        try:
            with blas_for(points.rows):
                return contradicted(recipe, points, barred, bar, negligible)
        except SingularKernel:  # More points than the recipe was tuned on make the matrix worse.
            recipe = recipe.stiffer(points)


def _judge_repeats(
    problem: Problem, deviations: np.ndarray, reasons: dict[int, Reason], noise: np.ndarray
) -> None:
    """Only the first of each geometry was screened. Where its repeats disagree, the estimate decides.

    Where it is not clearly closer to one of them, none is trusted.
    """
    energies, first = problem.examples.energies, problem.repeats
    screened = np.isfinite(deviations)
    typical = np.median(np.abs(deviations[screened])) if screened.any() else 0.0
    for leader in np.unique(first[first != np.arange(len(first))]):
        group = np.flatnonzero(first == leader)
        estimate = energies[leader] - deviations[leader] if screened[leader] else np.median(energies[group])
        deviations[group] = energies[group] - estimate
        best = group[np.abs(deviations[group]).argmin()]
        allowed = max(
            _NEGLIGIBLE[0] * problem.wavenumber, _CONFLICT * max(typical, np.sqrt(2) * noise[leader])
        )
        agrees = np.abs(energies[group] - energies[best]) <= allowed
        reason: Reason | None = reasons.pop(leader, None)
        if reason and (agrees[0] or abs(deviations[best]) > max(allowed, 0.25 * abs(deviations[leader]))):
            reasons.update(dict.fromkeys(group, reason))
        else:
            undecided = (
                screened[leader] and (np.abs(deviations[group[~agrees]]) < 2 * abs(deviations[best])).any()
            )
            reasons.update(dict.fromkeys(group if undecided else group[~agrees], "repeat"))


def rough_guess(start: Hyperparameters, problem: Problem) -> Hyperparameters:
    """The width and ridge that suit most labels, by a scan that a few wrong ones cannot sway."""
    rows = problem.subset(_SCAN_ROWS)
    rows = rows[~problem.very_high[rows]]
    if len(rows) < _FEWEST or not (np.ptp(problem.examples.energies[rows]) or problem.values_ignored):
        return start
    guesses = [
        replace(start, scales=scale * start.scales, log_ridge=ridge, log_slope_ridge=ridge + 2)
        for scale, ridge in product(_SCAN_SCALES, _SCAN_RIDGES)
    ]
    points = problem.examples[rows].points(start.descriptor)
    return min(guesses, key=lambda guess: robust_misfit(guess, problem, rows, points))


def robust_misfit(
    chosen: Hyperparameters, problem: Problem, rows: np.ndarray, points: Points | None = None
) -> float:
    """The negative log likelihood of the examples at `rows`, of which a few may be given up at a price."""
    points = problem.examples[rows].points(chosen.descriptor) if points is None else points
    try:
        with blas_for(points.rows):
            pursuit = Pursuit(
                problem.recipe(chosen), replace(points, noise=problem.noise(chosen.growth)[rows])
            )
            return pursuit.candidates(most_wrong(len(rows)), rows[:0])[1]
    except SingularKernel:
        return np.inf


def rough_suspects(numbers: np.ndarray, examples: Examples, unit: str, correction: bool) -> list[Suspect]:
    """The verdict of an untuned model, in a fraction of the time. It misses errors near that model's own."""
    symmetry = find_symmetry(numbers, examples.xyz)
    learn: Any = "values" if examples.gradients is None else "both" if examples.has_energies else "gradients"
    options = FitOptions(permutations=symmetry.permutations, learn=learn, correction=correction)
    problem = Problem.of(numbers, examples, options, unit)
    rough = rough_guess(problem.first_guess(Valence.of_bonds(symmetry.bonds, symmetry.permutations)), problem)
    refuse_shifted_labels(rough, problem)
    screening = screen(rough, problem, ROUGH_ROWS)
    refuse_unrelated_labels(screening, problem)
    return screening.suspects


def refuse_shifted_labels(start: Hyperparameters, problem: Problem) -> None:
    """Refuse labels that fit far better beside the next geometry, or beside the one before.

    Along a grid or a trajectory, such labels are still nearly smooth, so no other test would notice.
    """
    rows, energies = problem.subset(_SCAN_ROWS, alike=False)[:_SCAN_ROWS], problem.examples.energies
    if len(rows) < _FEWEST or problem.values_ignored:
        return
    x, recipe = start.descriptor.features(problem.examples.xyz[rows]), Recipe([start.term], 1e-9, 1e-9)
    errors = []
    with blas_for(len(rows)):
        for shift in (0, 1, -1):
            pursuit = Pursuit(recipe, Points(x, np.roll(energies, shift)[rows]))
            found = pursuit.residuals(pursuit.candidates(most_wrong(len(rows)) // 2, rows[:0])[0])
            errors.append(np.median(np.abs(found.deviations)))
    if _SHIFT_GAIN * min(errors[1:]) < errors[0] > _NEGLIGIBLE[0] * problem.wavenumber:
        partner = "next" if errors[1] < errors[2] else "previous"
        raise InputError(
            f"the labels seem to be shifted by one line: each fits the {partner} geometry "
            f"{errors[0] / (min(errors[1:]) + 1e-300):.3g} times as well as its own. Look for a missing or an "
            "extra line; checkLabels=false (check_labels=False) fits them as they are"
        )


def refuse_unrelated_labels(screening: Screening, problem: Problem) -> None:
    """Refuse labels of which most cannot be told from the others, though there are enough to learn from."""
    rows, examples = np.flatnonzero(np.isfinite(screening.deviations)), problem.examples
    if (
        problem.options.correction
        or not enough_to_judge(len(problem.order), examples.freedom)
        or not len(rows)
    ):
        return
    energies = examples.energies[rows]
    error, spread = (
        np.median(np.abs(screening.deviations[rows])),
        np.median(np.abs(energies - np.median(energies))),
    )
    if error > max(_UNLEARNED * spread, _NEGLIGIBLE[0] * problem.wavenumber):
        raise InputError(
            f"most labels contradict their geometries: the others predict a typical one to "
            f"{error / problem.wavenumber:,.0f} cm-1, where a constant does so to {spread / problem.wavenumber:,.0f}. "
            "Are the labels shifted by a line, or in another order than the geometries? checkLabels=false "
            "(check_labels=False) fits them as they are"
        )


def enough_to_judge(points: int, freedom: int) -> bool:
    """Whether there are four points for each coefficient of a quadratic surface."""
    return points >= max(20, 2 * freedom * (freedom + 3))
