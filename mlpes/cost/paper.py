"""The cost models of Heinen, Schwilk, von Rudorff and von Lilienfeld, which learn the cost per electron.

"bob" is Bag of Bonds with a Laplacian kernel, "fchl" atomic FCHL with a Gaussian one.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mlpes.cost.bags import bag_of_bonds, largest_counts
from mlpes.cost.fchl import fchl_kernels
from mlpes.cost.molecules import Molecules
from mlpes.krr.cholesky import Cholesky, SingularKernel
from mlpes.krr.kernels import Kernel
from mlpes.krr.matrices import distance_matrix
from mlpes.krr.system import leave_one_out
from mlpes.runtime.errors import FitError, InputError
from mlpes.runtime.memory import require_memory
from mlpes.runtime.progress import progress
from mlpes.runtime.threads import run_chunks, serial_blas

_TITLES = {"bob": "Bag of Bonds, Laplacian kernel", "fchl": "Atomic FCHL, Gaussian kernel"}
_SIGMAS = {"bob": 250.0 * 4.0 ** np.arange(6), "fchl": 0.3 * 2.5 ** np.arange(6)}
_RIDGES = 10.0 ** np.arange(0, -13, -1)  # times the kernel's mean diagonal
_SEARCH_RUNS, _SPLITS, _HELD_OUT = 1500, 4, 0.2
_PREDICTED_VALUES = 5e7


@dataclass(frozen=True, eq=False)
class PaperModel:
    """`fallback` stands in for predictions of which none is positive."""

    name: str
    molecules: Molecules
    sigma: float
    ridge: float
    coefficients: np.ndarray
    fallback: float

    def kernel(self, molecules: Molecules) -> np.ndarray:
        """The kernel matrix between these molecules."""
        (matrix,) = _kernels(self.name, molecules, None, [self.sigma])
        return matrix

    def estimate(self, molecules: Molecules) -> tuple[np.ndarray, np.ndarray]:
        """The costs, and how many times wider than in training their errors should be, which is unknown."""
        step, per_electron = max(1, int(_PREDICTED_VALUES / len(self.molecules))), []
        for start in range(0, len(molecules), step):
            (matrix,) = _kernels(self.name, molecules[start : start + step], self.molecules, [self.sigma])
            per_electron.append(matrix @ self.coefficients)
        costs = np.concatenate(per_electron) * molecules.electrons
        return without_negatives(costs, self.fallback), np.ones(len(costs))

    @property
    def summary(self) -> str:
        return f"{_TITLES[self.name]}, sigma {self.sigma:.4g}, lambda {self.ridge:.2g}"

    def to_content(self) -> dict[str, Any]:
        molecules = {name: getattr(self.molecules, name) for name in ("numbers", "xyz", "sizes")}
        return vars(self) | {"molecules": molecules}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> PaperModel:
        return cls(**{**content, "molecules": Molecules(**content["molecules"])})


def without_negatives(costs: np.ndarray, fallback: float) -> np.ndarray:
    """The paper's rule: a prediction that is not positive becomes the median of the others."""
    positive = costs > 0
    return np.where(positive, costs, np.median(costs[positive]) if positive.any() else fallback)


def fit_paper(
    name: str, molecules: Molecules, costs: np.ndarray, sigma: float | None, ridge: float | None, seed: int
) -> tuple[PaperModel, np.ndarray]:
    """The model of runs in random order, and each run's estimate by the others."""
    require_memory(24.0 * len(costs) ** 2, f"a {name} model of {len(costs):,} runs", "use the default model")
    per_electron = costs / molecules.electrons
    if sigma is None or ridge is None:
        sigma, ridge = _search(name, molecules[:_SEARCH_RUNS], costs[:_SEARCH_RUNS], sigma, ridge, seed)
    (matrix,) = _kernels(name, molecules, None, [sigma])
    factor = Cholesky(matrix, ridge)
    coefficients = factor.solve(per_electron)
    held_out = (per_electron + leave_one_out(factor, coefficients)[0]) * molecules.electrons
    median = float(np.median(costs))
    return PaperModel(name, molecules, sigma, ridge, coefficients, median), without_negatives(
        held_out, median
    )


def _kernels(
    name: str, first: Molecules, second: Molecules | None, sigmas: Sequence[float]
) -> Iterable[np.ndarray]:
    if name == "fchl":
        return fchl_kernels(first, second, sigmas)
    groups = [first] if second is None else [first, second]
    counts = largest_counts(*groups)
    distances = distance_matrix("manhattan", *(bag_of_bonds(group, counts) for group in groups))
    return (Kernel("laplacian", sigma).radial(distances) for sigma in sigmas)


def _search(
    name: str, molecules: Molecules, costs: np.ndarray, sigma: float | None, ridge: float | None, seed: int
) -> tuple[float, float]:
    """Random sub-sampling cross-validation: the least mean absolute error over a few random splits."""
    if len(costs) < 5:
        raise InputError(f"searching sigma and lambda needs at least 5 runs, not {len(costs)}; give both")
    generator = np.random.default_rng(seed)
    splits = [
        np.split(generator.permutation(len(costs)), [int(_HELD_OUT * len(costs))]) for _ in range(_SPLITS)
    ]
    sigmas = _SIGMAS[name].tolist() if sigma is None else [sigma]
    scores: dict[tuple[float, float], float] = {}
    with progress("Searching sigma and lambda", len(sigmas)) as advance:
        for width, matrix in zip(sigmas, _kernels(name, molecules, None, sigmas)):
            ridges = (_RIDGES * matrix.diagonal().mean()).tolist() if ridge is None else [ridge]
            errors = _split_errors(matrix, costs, molecules.electrons, splits, ridges)
            scores.update({(width, penalty): error for penalty, error in zip(ridges, errors)})
            advance()
    if not scores:
        raise FitError("the kernel matrix is singular wherever the search looked; raise lambda")
    return min(scores, key=scores.__getitem__)


def _split_errors(
    matrix: np.ndarray,
    costs: np.ndarray,
    electrons: np.ndarray,
    splits: list[list[np.ndarray]],
    ridges: list[float],
) -> list[float]:
    """The error for each of the falling ridges, until it stops falling or the matrix is singular."""
    blocks = [(matrix[kept].take(kept, 1), matrix[held].take(kept, 1)) for held, kept in splits]
    errors: list[float] = []
    misses = np.empty((len(splits), len(splits[0][0])))

    def judge(ridge: float, start: int, stop: int) -> None:
        for split in range(start, stop):
            (held, kept), (inner, outer) = splits[split], blocks[split]
            coefficients = Cholesky(inner.copy(), ridge).solve((costs / electrons)[kept])
            misses[split] = outer @ coefficients * electrons[held] - costs[held]

    with suppress(SingularKernel), serial_blas():
        for ridge in ridges:
            run_chunks(partial(judge, ridge), len(splits), 1 if len(costs) > 500 else len(splits))
            errors.append(float(np.abs(misses).mean()))
            if len(errors) > 1 and errors[-1] > 0.998 * errors[-2]:
                break
    return errors
