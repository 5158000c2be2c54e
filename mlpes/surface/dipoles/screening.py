"""A rough dipole model, and which dipoles the others contradict."""

from dataclasses import replace
from itertools import product

import numpy as np

from mlpes.krr.cholesky import SingularKernel
from mlpes.krr.components import ComponentPursuit
from mlpes.krr.outliers import Verdict, judge, most_wrong
from mlpes.krr.points import Points
from mlpes.runtime.threads import blas_for
from mlpes.surface.dipoles.problem import DipoleHyperparameters, DipoleProblem
from mlpes.surface.tuning.screening import FEWEST, LIKELY, POSSIBLE, evidently_wrong

ROUGH_ROWS = 900
SCAN_SCALES, SCAN_LOG_RIDGES = (0.7, 2.0), (-20.0, -13.0, -6.0)
_SCAN_ROWS = 300
_FINE_ROWS = 2400  # screened together; more predict each other better, at a cubic cost
NEGLIGIBLE = 1e-3  # debye; programs print no more than four decimals, and finite fields leave such errors


def rough_model(problem: DipoleProblem) -> tuple[DipoleHyperparameters, DipoleProblem]:
    """The width and ridge that suit most dipoles, and the problem without those that would sway a tuning."""
    start, rows = problem.first_guess(), problem.subset(_SCAN_ROWS)
    if len(rows) < FEWEST or not problem.along_axes(problem.dipoles[rows], rows).any():
        return start, problem

    def robust_loss(guess: DipoleHyperparameters) -> float:
        with blas_for(_SCAN_ROWS):
            pursuit = ComponentPursuit(guess.term, problem.components(guess, rows))
            return pursuit.candidates(most_wrong(len(rows)), rows[:0])[1]

    scan = product(SCAN_SCALES, SCAN_LOG_RIDGES)
    rough = min(
        (replace(start, scales=s * start.scales, log_ridge=ridge) for s, ridge in scan), key=robust_loss
    )
    if not problem.base.options.check_labels:
        return rough, problem
    rows = problem.subset(ROUGH_ROWS)
    verdict = _verdict(rough, problem, rows, POSSIBLE)
    return rough, problem.without(rows[verdict.aside])


def wrong_dipoles(chosen: DipoleHyperparameters, problem: DipoleProblem) -> dict[int, float]:
    """The points that there is enough evidence against, each with its largest deviation in debye."""
    order = problem.base.order
    ratios, deviations = np.zeros((2, len(problem.xyz)))
    for part in np.array_split(order, -(-len(order) * problem.size // _FINE_ROWS)):
        if len(part) >= FEWEST and problem.along_axes(problem.dipoles[part], part).any():
            verdict = _verdict(chosen, problem, part, LIKELY)
            ratios[part[verdict.aside]], deviations[part] = verdict.ratios, verdict.residuals.slope_deviations
    return {int(row): float(deviations[row]) for row in np.flatnonzero(evidently_wrong(ratios, problem.base))}


def _verdict(chosen: DipoleHyperparameters, problem: DipoleProblem, rows: np.ndarray, bar: float) -> Verdict:
    """A dipole is compared with its neighbours', and with those at a like energy."""
    while True:
        points = problem.components(chosen, rows)
        try:
            with blas_for(points.rows):
                pursuit, places = (
                    ComponentPursuit(chosen.term, points),
                    Points(points.x, problem.base.heights[rows]),
                )
                return judge(pursuit, [chosen.term], places, rows[:0], bar, (np.inf, NEGLIGIBLE))
        except SingularKernel:  # More points than the ridge was tuned on make the matrix worse.
            chosen = chosen.stiffer()
