"""Testing a way of fitting on points that it has not seen: K-fold cross-validation and learning curves."""

import time
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlpes.krr.curves import LearningCurve
from mlpes.molecules.dataset import Dataset
from mlpes.runtime.errors import InputError
from mlpes.runtime.progress import progress
from mlpes.sampling import splits
from mlpes.sampling.choosing import sample
from mlpes.surface.estimates import Estimates, estimate, scattered
from mlpes.surface.options import FitOptions
from mlpes.surface.statistics import error_sizes, error_statistics
from mlpes.surface.suspects import SuspectLabels

Data = Dataset | tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The result of `cross_validate`. Arrays are in the data's order, with NaN for points in no fold.

    Attributes
    ----------
    folds : list of ndarray
        The indices of the points that were held out together.
    values : ndarray of shape (n,)
        Each point's estimate by the model that lacked its fold, in the data's unit.
    gradients : ndarray of shape (n, atoms, 3), or None
        Likewise, per Angstrom, if the data has gradients.
    statistics, gradient_statistics : dict or None
        The `error_statistics` of all folds together, where there are such labels.
    """

    folds: list[np.ndarray]
    values: np.ndarray
    gradients: np.ndarray | None
    statistics: dict[str, Any] | None
    gradient_statistics: dict[str, Any] | None


@dataclass(frozen=True, eq=False)
class SurfaceCurve(LearningCurve):
    """The result of `learning_curve`, whose `errors` are RMSEs: of the values, or without any, of gradients.

    Attributes
    ----------
    scores : list of list of dict
        For each size and repeat, what `fit_and_score` gives.
    """

    scores: list[list[dict[str, Any]]]


def cross_validate(
    data: Data,
    folds: int | Sequence[np.ndarray] = 5,
    options: FitOptions | None = None,
    *,
    baselines: Sequence[Dataset] = (),
    **keywords: Any,
) -> CrossValidation:
    """Estimate each fold of the data with a model that was tuned and fitted on the other folds.

    Random folds flatter a grid or a trajectory, for which `Surface.held_out_errors` is the better measure.

    Parameters
    ----------
    data : Dataset, or a pair of ndarrays of shapes (n, D) and (n,)
        Labelled geometries, or input vectors and their values.
    folds : int or sequence of ndarray, default 5
        How many random folds to draw with the options' `seed`, or the indices of each, from 0. Points that
        are in no fold are not used.
    options : FitOptions, optional
        As for `fit`.
    baselines : sequence of Dataset
        Cheaper levels of theory as for `fit_delta`, all of which every fold's model learns.
    **keywords
        Fields of `FitOptions`, which take precedence.

    Returns
    -------
    CrossValidation

    Raises
    ------
    InputError
        If there are fewer than two folds or they overlap, and where `fit` raises it.
    """
    study = _Study.of(data, baselines, replace(options or FitOptions(), **keywords))
    held = _folds(folds, study.inputs, study.options.seed)
    pool = np.concatenate(held)
    study = study.checked_for_shifts()
    models = (study.fit(splits.without(pool, fold)) for fold in held)
    parts, _ = fold_estimates(models, held, study.inputs, ["gradients"] * (study.gradients is not None))
    found = scattered(parts, len(study.inputs))
    statistics = [
        None if labels is None else error_statistics(found[name], labels, study.unit, pool)
        for name, labels in (("values", study.values), ("gradients", study.gradients))
    ]
    return CrossValidation(held, found["values"], found.get("gradients"), *statistics)


def learning_curve(
    data: Data,
    sizes: Sequence[float],
    repeats: int = 3,
    options: FitOptions | None = None,
    *,
    sampling: str = "random",
    baselines: Sequence[Dataset] = (),
    **keywords: Any,
) -> SurfaceCurve:
    """Fit training sets of several sizes, and test each on all the points that it lacks.

    Parameters
    ----------
    data : Dataset, or a pair of ndarrays of shapes (n, D) and (n,)
        Labelled geometries, or input vectors and their values.
    sizes : sequence of float
        Numbers of training points from 2 to n - 1, or fractions of n.
    repeats : int, default 3
        Random training sets of each size, drawn with the options' `seed`. Other sampling gives only one.
    options : FitOptions, optional
        As for `fit`.
    sampling : str, default "random"
        A method of `sample`.
    baselines : sequence of Dataset
        Cheaper levels of theory as for `fit_delta`, all of which every model learns.
    **keywords
        Fields of `FitOptions`, which take precedence.

    Returns
    -------
    SurfaceCurve

    Raises
    ------
    InputError
        If a size leaves nothing to fit or to test, and where `fit` or `sample` raises it.
    """
    study = _Study.of(data, baselines, replace(options or FitOptions(), **keywords))
    total = len(study.inputs)
    counts = sorted({splits.count_of(size, total) for size in sizes})
    if not counts or counts[0] < 2 or counts[-1] >= total:
        raise InputError(f"each size must be from 2 to {total - 1}, to leave test points, not {counts}")
    if repeats < 1:
        raise InputError(f"a learning curve needs at least one repeat, not {repeats}")
    repeats, study = repeats if sampling == "random" else 1, study.checked_for_shifts()
    scores: list[list[dict[str, Any]]] = [[] for _ in counts]
    with progress("Learning curve", len(counts) * repeats) as advance:
        for count, found in zip(counts, scores):
            for repeat in range(repeats):
                found.append(study.score(count, sampling, repeat))
                advance()
    key = "gradient_rmse" if study.values is None else "rmse"
    errors = np.array([[score.get(key, np.nan) for score in found] for found in scores])
    return SurfaceCurve(np.array(counts), errors, scores)


def fold_estimates(
    models: Iterable[Any], folds: Sequence[np.ndarray], inputs: np.ndarray, quantities: Collection[str]
) -> tuple[list[tuple[np.ndarray, Estimates]], Any]:
    """Each fold with its model's estimates there, and the last model. A generator can fit them one by one."""
    parts = []
    with progress("Folds", len(folds)) as advance:
        for model, fold in zip(models, folds, strict=True):
            parts.append((fold, estimate(model, inputs[fold], quantities)))
            advance()
    return parts, model


def repeat_seed(seed: int, repeat: int) -> int:
    """The seed of one repeat's training sets. Neighbouring seeds share none."""
    return (seed << 20) + repeat


def fit_and_score(
    fit: Callable[[], Any],
    inputs: np.ndarray,
    values: np.ndarray | None,
    gradients: np.ndarray | None,
    unit: str | None,
    test: np.ndarray,
) -> dict[str, Any]:
    """Time one fit, and test its model at the rows `test`.

    The result has "training_seconds" and "prediction_seconds", the `error_sizes` of any values, and the
    "gradient_rmse" of any gradient components.
    """
    start = time.perf_counter()
    model = fit()
    trained = time.perf_counter()
    found = estimate(model, inputs[test], ["gradients"] * (gradients is not None))
    score = {"training_seconds": trained - start, "prediction_seconds": time.perf_counter() - trained}
    if values is not None:
        score |= error_sizes(found["values"] - values[test], unit)
    if gradients is not None:
        errors = found["gradients"] - gradients[test]
        if not np.isnan(errors).all():
            score["gradient_rmse"] = error_sizes(errors[~np.isnan(errors)])["rmse"]
    return score


def _folds(folds: int | Sequence[np.ndarray], inputs: np.ndarray, seed: int) -> list[np.ndarray]:
    if isinstance(folds, int | np.integer):
        return splits.folds(sample(inputs, len(inputs), "random", seed=seed), int(folds))
    held = [np.asarray(fold) for fold in folds]
    if len(held) < 2 or any(fold.ndim != 1 or not len(fold) or fold.dtype.kind not in "iu" for fold in held):
        raise InputError("folds must be a number, or two or more lists of indices, none of them empty")
    pool = np.concatenate(held)
    if pool.min() < 0 or pool.max() >= len(inputs) or len(np.unique(pool)) < len(pool):
        raise InputError(f"folds must hold indices from 0 to {len(inputs) - 1}, each at most once")
    return held


@dataclass(frozen=True, eq=False)
class _Study:
    """Labelled geometries (`molecules` is set) or vectors, and how subsets of them are fitted."""

    inputs: np.ndarray
    values: np.ndarray | None
    gradients: np.ndarray | None
    unit: str | None
    molecules: Dataset | None
    baselines: Sequence[Dataset]
    options: FitOptions

    @classmethod
    def of(cls, data: Data, baselines: Sequence[Dataset], options: FitOptions) -> _Study:
        if isinstance(data, Dataset):
            from mlpes.surface.checks import check_training_data

            check_training_data(data, "gradients" if data.energies is None else "values")
            sloped = data.gradients is not None and not np.isnan(data.gradients).all()
            gradients = data.gradients if sloped else None
            options = replace(options, learn_dipoles=False)  # They would not be scored.
            return cls(data.xyz, data.energies, gradients, data.unit, data, baselines, options)
        if not isinstance(data, tuple | list) or len(data) != 2 or len(baselines):
            raise InputError("expected a data set, or without baselines a pair of input vectors and values")
        x, y = (np.asarray(part, float) for part in data)
        if x.ndim != 2 or y.shape != (len(x),) or not np.isfinite(y).all():
            raise InputError(
                f"expected inputs (n, D) and n finite values, not shapes {x.shape} and {y.shape}"
            )
        return cls(x, y, None, None, None, (), options)

    def checked_for_shifts(self) -> _Study:
        """Subsets have lost the order that would show shifted labels, so the whole sets are checked, once."""
        if self.molecules is not None and self.options.check_labels and self.options.check_shift:
            require_unshifted_levels([*self.baselines, self.molecules])
        return replace(self, options=replace(self.options, check_shift=False))

    def fit(self, train: np.ndarray) -> Any:
        if self.molecules is None:
            from mlpes.surface.vectors import fit_vectors

            assert self.values is not None
            return fit_vectors(self.inputs[train], self.values[train], self.options)
        return fit_levels([*self.baselines, self.molecules[train]], self.options)

    def score(self, count: int, sampling: str, repeat: int) -> dict[str, Any]:
        pool, options = self.inputs if self.molecules is None else self.molecules, self.options
        seed = repeat_seed(options.seed, repeat)
        train = sample(pool, count, sampling, permutations=options.permutations, seed=seed)
        test = splits.without(np.arange(len(pool)), train)
        return fit_and_score(
            lambda: self.fit(train), self.inputs, self.values, self.gradients, self.unit, test
        )


def require_unshifted_levels(levels: Sequence[Dataset]) -> None:
    """`require_unshifted` for each level of theory."""
    from mlpes.surface.tuning.rough import require_unshifted

    for level in levels:
        require_unshifted(level)


def fit_levels(levels: Sequence[Dataset], options: FitOptions) -> Any:
    """`fit` or `fit_delta` for subsets, without the warning that would number suspects within the subset."""
    from mlpes.surface.fitting import fit, fit_delta

    with warnings.catch_warnings(action="ignore", category=SuspectLabels):
        return fit_delta(levels, options) if len(levels) > 1 else fit(levels[0], options)
