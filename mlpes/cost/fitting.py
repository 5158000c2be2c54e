"""Fitting a cost model."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mlpes.cost.automatic import Automatic, fit_automatic
from mlpes.cost.model import CostModel
from mlpes.cost.molecules import as_molecules
from mlpes.cost.paper import PaperModel, fit_paper
from mlpes.runtime.errors import InputError

MODELS = ("auto", "bob", "fchl")


def fit_cost(
    molecules: Any,
    costs: ArrayLike,
    model: str = "auto",
    *,
    later_steps: ArrayLike | None = None,
    cpu_times: ArrayLike | None = None,
    max_wall_excess: float = 0.1,
    sigma: float | None = None,
    ridge: float | None = None,
    seed: int = 0,
) -> CostModel:
    """Learn any positive cost (seconds, FLOPs, memory) of a Dataset, ase.Atoms or (numbers, xyz) pairs.

    `model` is "auto", or the paper's "bob" or "fchl", whose `sigma` and `ridge` are searched unless given.
    A molecule whose cost is NaN has not been timed, and is left out.
    With `cpu_times`, the costs are wall times, and runs that exceed theirs by over the share
    `max_wall_excess` are dropped. With `later_steps`, the costs are those of an optimisation's first step,
    and a second model learns these (NaN where there was no later step).
    """
    molecules, model = as_molecules(molecules), model.lower()
    if model not in MODELS:
        raise InputError(f"unknown cost model {model!r}; expected one of {', '.join(MODELS)}")
    if model == "auto" and (sigma, ridge) != (None, None):
        raise InputError("sigma and lambda belong to the models bob and fchl; the default one finds its own")
    costs = _checked(costs, len(molecules), "cost")
    kept = ~np.isnan(costs)
    if cpu_times is not None:
        kept = undisturbed(costs, _checked(cpu_times, len(costs), "CPU time"), max_wall_excess)
    order = np.random.default_rng(seed).permutation(np.flatnonzero(kept))
    training, held_out = molecules[order], np.full(len(costs), np.nan)
    predictor: Automatic | PaperModel
    if model == "auto":
        predictor, held_out[order] = fit_automatic(training, costs[order])
    else:
        predictor, held_out[order] = fit_paper(model, training, costs[order], sigma, ridge, seed)
    fitted = CostModel(model, predictor, training.elements, costs, held_out)
    if later_steps is None:
        return fitted
    later = np.asarray(later_steps, float)
    if later.shape != costs.shape or not (kept := kept & ~np.isnan(later)).any():
        raise InputError(f"expected the cost of a later step for each of the {len(costs)} molecules")
    return replace(
        fitted, later=fit_cost(molecules[kept], later[kept], model, sigma=sigma, ridge=ridge, seed=seed)
    )


def undisturbed(wall_times: np.ndarray, cpu_times: np.ndarray, max_wall_excess: float) -> np.ndarray:
    """The runs whose wall time exceeds their CPU time by at most this share; the others were held up."""
    kept = wall_times <= cpu_times * (1 + max_wall_excess)
    if not kept.any():
        raise InputError(
            f"every run's wall time exceeds its CPU time by more than {100 * max_wall_excess:g} %"
        )
    return kept


def _checked(values: ArrayLike, count: int, name: str) -> np.ndarray:
    values = np.array(values, float)
    if values.shape != (count,):
        raise InputError(
            f"expected one {name} for each of the {count} molecules, not an array of shape {values.shape}"
        )
    wrong = np.flatnonzero(np.isinf(values) | (values <= 0) | np.isnan(values).all())
    if len(wrong):
        raise InputError(
            f"the {name} of molecule {wrong[0] + 1} is {values[wrong[0]]:g}; it must be positive"
        )
    return values
