"""Judging cost models: their relative error, learning curves, and the kernel's principal components."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import eigh

from mlpes.cost.fitting import fit_cost
from mlpes.cost.molecules import as_molecules
from mlpes.krr.curves import LearningCurve
from mlpes.runtime.errors import InputError
from mlpes.runtime.progress import progress


def relative_error(estimates: np.ndarray, costs: np.ndarray) -> float:
    """The mean absolute error over the median cost. Runs without an estimate (NaN) do not count."""
    known = ~np.isnan(estimates)
    return float(np.abs(estimates - costs)[known].mean() / np.median(costs[known]))


@dataclass(frozen=True, eq=False)
class CostCurve(LearningCurve):
    """`errors` (sizes, repeats) are mean absolute errors; `median` is the cost that they compare with."""

    median: float


def learning_curve(
    estimate: Callable[[np.ndarray, np.ndarray], np.ndarray],
    costs: np.ndarray,
    sizes: Sequence[int],
    repeats: int = 3,
    seed: int = 0,
) -> CostCurve:
    """`estimate(training, test)` gets indices and predicts the test runs, which no training set includes."""
    sizes = sorted(set(sizes))
    if len(sizes) < 2 or sizes[0] < 1 or sizes[-1] >= len(costs):
        raise InputError(f"a learning curve needs two or more sizes from 1 to {len(costs) - 1}, not {sizes}")
    generator, errors = np.random.default_rng(seed), np.empty((len(sizes), repeats))
    with progress("Learning curve", errors.size) as advance:
        for repeat in range(repeats):
            training, test = np.split(generator.permutation(len(costs)), [sizes[-1]])
            for row, size in enumerate(sizes):
                errors[row, repeat] = np.abs(estimate(training[:size], test) - costs[test]).mean()
                advance()
    return CostCurve(np.array(sizes), errors, float(np.median(costs)))


def cost_curve(
    molecules: Any,
    costs: np.ndarray,
    sizes: Sequence[int],
    repeats: int = 3,
    model: str = "auto",
    seed: int = 0,
    **options: Any,
) -> CostCurve:
    """The learning curve of `fit_cost` with these options. Molecules with an unseen element count too."""
    molecules, costs = as_molecules(molecules), np.asarray(costs, float)

    def estimate(training: np.ndarray, test: np.ndarray) -> np.ndarray:
        fitted = fit_cost(molecules[training], costs[training], model, seed=seed, **options)
        return fitted.predictor.estimate(molecules[test])[0]

    return learning_curve(estimate, costs, sizes, repeats, seed)


def kernel_pca(matrix: np.ndarray, count: int = 20) -> tuple[np.ndarray, np.ndarray]:
    """The coordinates (n, count) along a kernel's leading components, and their eigenvalues, descending."""
    means = matrix.mean(axis=0)
    centred = matrix - means - means[:, None] + means.mean()
    values, vectors = eigh(centred, subset_by_index=(max(len(matrix) - count, 0), len(matrix) - 1))
    values = values[::-1].clip(0)
    return vectors[:, ::-1] * np.sqrt(values), values
