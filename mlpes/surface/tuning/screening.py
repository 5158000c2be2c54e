"""Screening the labels: which of them the others contradict."""

from dataclasses import dataclass, replace

import numpy as np

from mlpes.krr.cholesky import SingularKernel
from mlpes.krr.layer import KernelRidge, fit_stably
from mlpes.krr.outliers import Verdict, contradicted
from mlpes.krr.points import Points
from mlpes.runtime.errors import InputError
from mlpes.runtime.threads import blas_for
from mlpes.surface.suspects import Reason, Suspect
from mlpes.surface.tuning.problem import Hyperparameters, Problem

# Bars for a label's score over the usual ones. Right labels of public data sets reach about 8, so only
# beyond that is one certainly wrong. Lower bars choose what tuning does without in the meantime.
_CERTAIN, LIKELY, POSSIBLE, ODD = 8.0, 4.0, 3.0, 1.2
_RIFE = 0.003  # share of certainly wrong labels, from which the likely ones are taken for wrong too
FINE_ROWS, ROUGH_ROWS = 5000, 1000  # screened together; more predict each other better, at a cubic cost
FEWEST = 12  # points; fewer cannot outvote one
_FEWEST_IN_PART = 40  # points, however many rows each brings
NEGLIGIBLE, _NEGLIGIBLE_SLOPE = 1.0, 20.0  # cm-1, and cm-1 per Angstrom
_CONFLICT = 5.0  # times the noise or the model's typical error, by which two repeats must differ
# Towards the top of a range real surfaces have avoided crossings, and a large set will hit some. So the bar
# for certainty rises to three times its height at the highest energy, in sets of so many points or more.
_TOP_LEEWAY, _LARGE_SET = 2.0, 2000
_SWAYING = 0.5  # of the squared scores of all other points
_SURROUNDED = 2.0  # times the deviation of the most isolated ordinary points
_BY_ENERGY = 0.3  # of a point's score that its energy must reach, or the gradient is to blame
_CLEARER = 2.0  # times as close to the estimate as its rival, that a repeat must be to be kept
_FEWEST_FOR_ESTIMATES = 5  # geometries, from which the others can say which of two repeats is right
_MOST_DISPUTED = 0.25  # share of the geometries; if more have repeats that differ, that is noise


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
    examples, estimator, noise = problem.examples, problem.estimator(chosen), problem.noise(chosen.growth)
    deviations, amplitudes = np.full(len(noise), np.nan), []
    scores, ratios, of_values = np.zeros((3, len(noise)))
    rows = len(problem.order) + examples.sloped[problem.order].sum() * examples.freedom
    parts = np.array_split(
        problem.order, max(1, min(-(-rows // most_rows), len(problem.order) // _FEWEST_IN_PART))
    )
    barred = problem.very_high.copy()
    barred[disputed(problem)] = True
    for part in parts if len(problem.order) >= FEWEST else ():
        points, high = replace(examples, noise=noise)[part].points(chosen.descriptor), problem.very_high[part]
        verdict = _verdict(estimator, points, np.flatnonzero(barred[part]), bar or LIKELY, problem.wavenumber)
        found = verdict.residuals
        deviations[part] = found.deviations
        scores[part], ratios[part[verdict.aside]] = found.scores / (verdict.amplitude or 1.0), verdict.ratios
        of_values[part] = np.abs(deviations[part]) / np.sqrt(found.variances) / (found.scores + 1e-300)
        amplitudes.append(verdict.amplitude)
        # A very high point away from all others may well be right: no smooth model foresees a wall.
        isolated = _SURROUNDED**2 * np.quantile(np.delete(found.variances, verdict.aside), 0.99)
        ratios[part[high & (found.variances > isolated)]] = 0.0
    wrong = np.flatnonzero(ratios > bar if bar else evidently_wrong(ratios, problem))
    reasons: dict[int, Reason] = {
        row: "energy" if of_values[row] > _BY_ENERGY else "gradient" for row in wrong.tolist()
    }
    amplitude = float(np.median(amplitudes)) if amplitudes else 0.0
    if estimator.ridge is not None:
        screened = np.abs(deviations[np.isfinite(deviations)])
        typical = np.median(screened) if len(screened) else 0.0
        if _FEWEST_FOR_ESTIMATES <= len(problem.order) < min(FEWEST, len(noise)):
            points = replace(examples, noise=noise)[problem.order].points(chosen.descriptor)
            deviations[problem.order] = -fit_stably(estimator, points).leave_one_out().errors
        scatter = np.maximum(typical, amplitude * np.sqrt(2 * estimator.ridge * noise))
        _judge_repeats(problem, deviations, reasons, scatter)
    if list(reasons.values()).count("repeat") > len(noise) / 2:
        raise InputError("most points repeat a geometry with another energy; are these the right geometries?")
    suspects = [
        Suspect(int(row), float(deviations[row] / problem.wavenumber), reason)
        for row, reason in sorted(reasons.items())
    ]
    walls = np.setdiff1d(np.flatnonzero(problem.very_high & bool(amplitude)), np.array(list(reasons), int))
    return Screening(suspects, walls, deviations, scores, amplitude)


def disputed(problem: Problem) -> np.ndarray:
    """All copies of the few geometries that are repeated with another energy.

    Nothing says yet which copy is wrong, so none should shape the model that is to decide it.
    """
    energies, first = problem.examples.energies, problem.repeats
    contested = np.unique(first[np.abs(energies - energies[first]) > NEGLIGIBLE * problem.wavenumber])
    rare = len(contested) <= _MOST_DISPUTED * len(problem.order) and not problem.values_ignored
    return np.flatnonzero(np.isin(first, contested) & rare)


def evidently_wrong(ratios: np.ndarray, problem: Problem) -> np.ndarray:
    leeway = _TOP_LEEWAY * min(1.0, len(problem.order) / _LARGE_SET)
    certain = ratios > _CERTAIN * (1 + leeway * problem.heights**2)
    return ratios > LIKELY if certain.sum() >= max(2, _RIFE * len(problem.order)) else certain


def _verdict(
    estimator: KernelRidge, points: Points, barred: np.ndarray, bar: float, wavenumber: float
) -> Verdict:
    negligible = wavenumber * NEGLIGIBLE, wavenumber * _NEGLIGIBLE_SLOPE
    while True:
        try:
            with blas_for(points.rows):
                return contradicted(estimator, points, barred, bar, negligible)
        except SingularKernel:  # More points than the estimator was tuned on make the matrix worse.
            estimator = estimator.stiffer(points)


def _judge_repeats(
    problem: Problem, deviations: np.ndarray, reasons: dict[int, Reason], scatter: np.ndarray
) -> None:
    """Only the first of each geometry was screened. Where its repeats disagree, the estimate decides.

    Where it is not clearly closer to one of them, none is trusted. `scatter` is by how much two
    right labels of each geometry may differ.
    """
    energies, first = problem.examples.energies, problem.repeats
    screened = np.isfinite(deviations)
    for leader in np.unique(first[first != np.arange(len(first))]):
        group = np.flatnonzero(first == leader)
        estimate = energies[leader] - deviations[leader] if screened[leader] else np.median(energies[group])
        deviations[group] = energies[group] - estimate
        best = group[np.abs(deviations[group]).argmin()]
        allowed = max(NEGLIGIBLE * problem.wavenumber, _CONFLICT * scatter[leader])
        agrees = np.abs(energies[group] - energies[best]) <= allowed
        reason: Reason | None = reasons.pop(leader, None)
        # A contradicted label takes its repeats with it, unless one of them lies on the surface.
        if reason and (
            agrees[0] or abs(deviations[best]) > max(allowed, abs(deviations[leader]) / _CLEARER**2)
        ):
            reasons.update(dict.fromkeys(group, reason))
        else:
            undecided = (np.abs(deviations[group[~agrees]]) < _CLEARER * abs(deviations[best])).any()
            reasons.update(dict.fromkeys(group if undecided else group[~agrees], "repeat"))
