"""The automatic model: symmetry and descriptor from the data, everything tuned, no holes."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np

from mlpes.descriptors.cartesian import CartesianWriter
from mlpes.descriptors.descriptor import Descriptor
from mlpes.krr.layer import KernelRidge, fit_stably
from mlpes.krr.points import Points
from mlpes.krr.regression import Regression
from mlpes.krr.stack import Stack
from mlpes.krr.validation import error_size
from mlpes.runtime.errors import InputError
from mlpes.surface.coverage import Coverage
from mlpes.surface.design import find_design
from mlpes.surface.guard import guard_features, make_guard
from mlpes.surface.options import FitOptions
from mlpes.surface.theory_level import Examples, TheoryLevel
from mlpes.surface.tuning.problem import Hyperparameters, Problem
from mlpes.surface.tuning.stages import tune
from mlpes.surface.wells import without_false_wells

_LAYER_ROWS, _MOST_LAYERS = 1500, 4
_LAYER_GAIN = 0.9  # a further layer must bring the held-out error below this share


def fit_automatic(
    numbers: np.ndarray, examples: Examples, options: FitOptions, unit: str
) -> tuple[TheoryLevel, np.ndarray, list[str]]:
    """The level, the permutations that leave it unchanged, and lines that describe it."""
    if replace(options, model=None).classic:
        raise InputError("the automatic model chooses its own descriptor, kernel and sigma; leave those out")
    problem, symmetry = Problem.of(numbers, examples, options, unit)
    design = find_design(numbers, examples.xyz, symmetry.permutations, symmetry.bonds)
    tuned = tune(problem.first_guess(symmetry), problem.for_design(design.groups))
    chosen, problem, suspects = tuned.chosen, tuned.problem, tuned.suspects
    learned = np.delete(np.arange(len(tuned.noise)), problem.suspects)
    examples = replace(problem.examples, noise=tuned.noise)[learned]
    stack = Stack(examples.points(chosen.descriptor))
    for estimator in _estimators(chosen, problem):
        stack.add(estimator, ridge_was_given=options.ridge is not None)
    errors = stack.held_out_errors(options.seed, options.spot_check)
    regression = Regression(stack.layers, stack.reports, errors)
    energies = stack.points.y - stack.remainder.y
    stack.release()

    coverage, writer = Coverage.of(examples.xyz, symmetry.permutations), CartesianWriter(len(numbers))
    features = chosen.valence.write(writer, chosen.shapes, chosen.lengths)
    descriptor = Descriptor(
        writer.finish(features + guard_features(writer, coverage)), chosen.valence.columns
    )
    guard = make_guard(coverage, len(features), energies, options.correction)
    level = TheoryLevel(
        descriptor, regression, examples, guard, suspects, problem.examples.xyz[problem.suspects]
    )
    if options.close_wells and not options.correction:
        level = without_false_wells(level, coverage, energies, options.seed)
    kinds = Counter(kind for kind, _ in chosen.valence.features)
    described = ", ".join(f"{count} {kind}{'s' * (count > 1)}" for kind, count in kinds.items())
    summary = [symmetry.summary, f"Learned descriptor ({described}), Matern kernel of order {chosen.order}"]
    return level.reordered(problem.places), symmetry.permutations, summary


def _estimators(chosen: Hyperparameters, problem: Problem) -> list[KernelRidge]:
    """The tuned layer, and further ones with narrower kernels for as long as they help on held-out points.

    On a grid or a trajectory, random points would be flattered by such layers, so none is added unasked.
    """
    estimators, wanted = [problem.estimator(chosen)], problem.options.layers
    rows = problem.subset(_LAYER_ROWS)
    if wanted == 1 or (wanted is None and (len(rows) < 200 or problem.values_ignored or problem.groups)):
        return estimators
    if len(rows) < 4:
        raise InputError("self-correcting layers need at least 4 training points")
    points = replace(problem.examples, noise=problem.noise(chosen.growth))[rows].points(chosen.descriptor)
    fitted, held = points[len(points) // 4 :], points[: len(points) // 4]

    def added(estimator: KernelRidge) -> tuple[float, KernelRidge, Points, Points]:
        fit = fit_stably(estimator, fitted)
        left = fit.layer.left_of(held)
        return error_size(left.y), estimator, fit.remainder, left

    error, _, fitted, held = added(estimators[0])
    while len(estimators) < (wanted or _MOST_LAYERS):
        candidates = [
            KernelRidge(
                [replace(chosen, scales=narrowing * chosen.scales).term],
                None if problem.values_ignored else ridge,
                ridge,
            )
            for narrowing, ridge in product((4.0, 16.0), (1e-6, 1e-2))
        ]
        next_error, estimator, fitted, held = min(map(added, candidates), key=lambda result: result[0])
        if wanted is None and not next_error < _LAYER_GAIN * error:
            break
        estimators, error = [*estimators, estimator], next_error
    return estimators
