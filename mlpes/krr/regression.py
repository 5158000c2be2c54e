"""Kernel ridge regression in self-correcting layers: each learns what the earlier ones left."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlpes.krr.layer import KernelRidge, Layer
from mlpes.krr.points import Points
from mlpes.krr.search import MOST_SEARCHED_ROWS, SearchSpace, choose_splits, search
from mlpes.krr.settings import Settings
from mlpes.krr.stack import Stack, held_out_remainder
from mlpes.krr.system import require_room
from mlpes.krr.validation import random_folds
from mlpes.runtime.errors import InputError
from mlpes.runtime.threads import run_chunks


@dataclass(frozen=True, eq=False)
class Regression:
    """The sum of `layers`. `reports` hold each layer's hyperparameters and errors.

    `held_out_errors` are as `Stack.held_out_errors` gives them.
    """

    layers: Sequence[Layer]
    reports: list[dict[str, Any]] = field(default_factory=list)
    held_out_errors: np.ndarray | None = None

    def evaluate(self, x: np.ndarray, with_gradients: bool) -> tuple[np.ndarray, np.ndarray]:
        """Values and gradients (without rows unless asked for) on the calling thread."""
        values, gradients = np.zeros(len(x)), np.zeros((len(x) * with_gradients, x.shape[1]))
        for layer in self.layers:
            layer.add_to(x, values, gradients)
        return values, gradients

    def predict(self, x: np.ndarray) -> np.ndarray:
        """The values (n,) at input vectors (n, D)."""
        return self._threaded(x, with_gradients=False)[0]

    def gradients(self, x: np.ndarray) -> np.ndarray:
        """The derivatives (n, D) of the values in the input vectors (n, D)."""
        return self._threaded(x, with_gradients=True)[1]

    def hessians(self, x: np.ndarray) -> np.ndarray:
        """(n, D, D), on the calling thread."""
        kernel = self.layers[0].expansions[0].term.kernel
        if not kernel.twice_differentiable:
            raise InputError(f"the {kernel.name} kernel has cusps, so this model has no second derivatives")
        return np.sum(
            [expansion.hessians(x) for layer in self.layers for expansion in layer.expansions], axis=0
        )

    def running_sums(self, x: np.ndarray) -> np.ndarray:
        """(layers, n): the values of the model that ends after each layer."""
        return np.cumsum([Regression([layer]).predict(x) for layer in self.layers], axis=0)

    def remarks(self) -> list[str]:
        """What a report must say about how the layers were solved."""
        return [
            f"Too large for an exact fit: solved with {report['rank']:,} basis functions, to an RMSE of "
            f"{report['held_out_rmse']:.3g} on held-out points"
            for report in self.reports[-1:]
            if "rank" in report
        ]

    def chunk_size(self) -> int:
        return self.layers[0].expansions[0].chunk_size()

    def _threaded(self, x: np.ndarray, with_gradients: bool) -> tuple[np.ndarray, np.ndarray]:
        x = np.require(x, float, ("C", "W"))
        width = 1 + int(self.layers[0].expansions[0].term.columns.max())
        if x.ndim != 2 or x.shape[1] < width:
            raise InputError(f"expected input vectors of shape (n, {width}), not {x.shape}")
        values, gradients = np.empty(len(x)), np.empty((len(x) * with_gradients, x.shape[1]))

        def work(start: int, stop: int) -> None:
            values[start:stop], gradients[start:stop] = self.evaluate(x[start:stop], with_gradients)

        run_chunks(work, len(x), self.chunk_size(), "Predicting")
        return values, gradients

    def to_content(self) -> dict[str, Any]:
        return {**vars(self), "layers": [layer.to_content() for layer in self.layers]}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Regression:
        return cls(**{**content, "layers": list(map(Layer.from_content, content["layers"]))})


def regress(
    x: np.ndarray, y: np.ndarray, settings: Settings, columns: np.ndarray | None = None
) -> Regression:
    """Kernel ridge regression of values on input vectors.

    The model is f(x) = prior + sum_i c_i k(x, x_i), where (K + lambda I) c = y - prior (Rasmussen and
    Williams, Gaussian Processes for Machine Learning, 2006, eq. 2.27).

    Parameters
    ----------
    x : ndarray of shape (n, D)
        The inputs.
    y : ndarray of shape (n,)
        Their values.
    settings : Settings
        The kernel, and which of its hyperparameters are searched.
    columns : ndarray of shape (P, width), optional
        P orders of the inputs' columns that leave the value unchanged. They select the invariant kernel S(a,
        b) / sqrt(S(a, a) S(b, b)), where S sums k over those orders of a.

    Returns
    -------
    Regression
        Its `predict` gives values, and its `reports` the hyperparameters of each layer.

    Raises
    ------
    InputError
        If the shapes disagree, a number is not finite, or there are too few points to search or too many to
        fit.
    FitError
        If the kernel matrix is singular wherever the search looked.
    """
    x, y = np.require(x, float, ("C", "W")), np.require(y, float, ("C", "W"))
    if x.ndim != 2 or y.shape != (len(x),) or not x.size:
        raise InputError(f"expected inputs of shape (n, D) and n values, not {x.shape} and {y.shape}")
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise InputError("inputs and values must be finite")
    return regress_points(Points(x, y), SearchSpace(settings, x.shape[1], columns))


def regress_points(points: Points, space: SearchSpace) -> Regression:
    """Search the hyperparameters that are left open and fit, layer by layer."""
    settings = space.settings
    if len(points.sloped) and not space.estimator().terms[0].kernel.twice_differentiable:
        raise InputError(
            "gradients cannot be learned with a kernel that has a cusp (Laplacian, exponential, Matern with "
            "nn=0); use the Gaussian kernel or Matern with nn of at least 1"
        )
    require_room(points.rows)
    stack, searching = Stack(points), space.kernel_is_open or space.ridge_is_open
    for _ in range(settings.layers or 1):
        loss = None
        if stack.layers and not searching:
            stack.repeat()
        else:
            stack.release()
            estimator, loss = _search_layer(space, stack)
            stack.add(estimator, ridge_was_given=not space.ridge_is_open)
        stack.reports[-1]["validation_error"] = loss
    errors = stack.held_out_errors(settings.seed, settings.spot_check) if settings.cross_validate else None
    return Regression(stack.layers, stack.reports, errors)


def _search_layer(space: SearchSpace, stack: Stack) -> tuple[KernelRidge, float | None]:
    """Labels that a fit has seen leave only noise, so a later layer is judged on ones that none has seen.

    MLatom's grid does judge it on the remainder.
    """
    settings, points = space.settings, stack.points
    if not stack.layers or settings.grid is not None:
        return search(space, stack.remainder)
    splits = choose_splits(space, points) or random_folds(points, min(5, len(points)), settings.seed)
    share, random = min(1.0, MOST_SEARCHED_ROWS / points.rows), np.random.default_rng(settings.seed)
    fitted, held = (np.sort(random.permutation(part)[: math.ceil(share * len(part))]) for part in splits[0])
    unseen = held_out_remainder([layer.estimator for layer in stack.layers], points, fitted, held)
    space = replace(space, settings=replace(settings, validation=[(fitted, held)]))
    return search(space, unseen, near=stack.layers[-1].estimator)
