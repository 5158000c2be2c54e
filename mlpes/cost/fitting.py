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
    """Learn any positive cost of a calculation, such as its seconds or its memory, from the molecule.

    The default model is log cost = a power law in the molecule's size + a kernel ridge regression of the
    rest, with runs weighted as under Student's t distribution. The models "bob" and "fchl" are those of
    Heinen, Schwilk, von Rudorff and von Lilienfeld: kernel ridge regressions of the cost per electron.

    Parameters
    ----------
    molecules : Dataset, or sequence of ase.Atoms or of (numbers, xyz)
        n molecules of any sizes, in Angstrom.
    costs : array-like of shape (n,)
        In any unit. A molecule whose cost is NaN has not been timed, and is left out.
    model : {"auto", "bob", "fchl"}, default "auto"
    later_steps : array-like of shape (n,), optional
        The cost of each later step of an optimisation, NaN where there was none. `costs` are then those of
        the first step, and a second model, `later`, learns these.
    cpu_times : array-like of shape (n,), optional
        With these, the costs are wall times in the same unit, and runs that were held up are dropped.
    max_wall_excess : float, default 0.1
        The share by which a wall time may exceed its CPU time.
    sigma, ridge : float, optional
        The kernel's width and lambda for "bob" and "fchl"; searched if not given.
    seed : int, default 0
        Of the subsets that tuning uses.

    Returns
    -------
    CostModel

    Raises
    ------
    InputError
        If a cost is not positive, the lengths differ, no run is left, or the options do not suit the model.
    FitError
        If the kernel matrix of "bob" or "fchl" is singular.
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
