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
    """The mean absolute error over the median cost.

    Parameters
    ----------
    estimates, costs : ndarray of shape (n,)
        In one unit. Runs whose estimate is NaN do not count.

    Returns
    -------
    float
    """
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
    """The mean absolute error of any estimator against the number of training runs.

    Parameters
    ----------
    estimate : callable
        `estimate(training, test)` gets two arrays of indices, and gives the costs of the second.
    costs : ndarray of shape (n,)
    sizes : sequence of int
        Two or more numbers of training runs, from 1 to n - 1.
    repeats : int, default 3
        Random splits. In each, the training sets nest, and are tested on the runs that the largest lacks.
    seed : int, default 0

    Returns
    -------
    CostCurve

    Raises
    ------
    InputError
        If the sizes are too few or out of range.
    """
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
    """The learning curve of `fit_cost`. Molecules with an element that training lacked count too.

    Parameters
    ----------
    molecules : Dataset, or sequence of ase.Atoms or of (numbers, xyz)
        n molecules of any sizes, in Angstrom.
    costs : ndarray of shape (n,)
    sizes : sequence of int
        Two or more numbers of training runs, from 1 to n - 1.
    repeats : int, default 3
        Random splits. In each, the training sets nest, and are tested on the runs that the largest lacks.
    model : {"auto", "bob", "fchl"}, default "auto"
    seed : int, default 0
    **options
        Further keywords of `fit_cost`.

    Returns
    -------
    CostCurve

    Raises
    ------
    InputError
        As for `learning_curve` and `fit_cost`.
    """
    molecules, costs = as_molecules(molecules), np.asarray(costs, float)

    def estimate(training: np.ndarray, test: np.ndarray) -> np.ndarray:
        fitted = fit_cost(molecules[training], costs[training], model, seed=seed, **options)
        return fitted.predictor.estimate(molecules[test])[0]

    return learning_curve(estimate, costs, sizes, repeats, seed)


def kernel_pca(matrix: np.ndarray, count: int = 20) -> tuple[np.ndarray, np.ndarray]:
    """The leading principal components of a kernel.

    With H = I - 1 / n, they are the eigenvectors of H K H, each times the root of its eigenvalue.

    Parameters
    ----------
    matrix : ndarray of shape (n, n)
        The kernel matrix K.
    count : int, default 20
        How many components; at most n are given.

    Returns
    -------
    coordinates : ndarray of shape (n, count)
    eigenvalues : ndarray of shape (count,)
        Descending.
    """
    means = matrix.mean(axis=0)
    centred = matrix - means - means[:, None] + means.mean()
    values, vectors = eigh(centred, subset_by_index=(max(len(matrix) - count, 0), len(matrix) - 1))
    values = values[::-1].clip(0)
    return vectors[:, ::-1] * np.sqrt(values), values
