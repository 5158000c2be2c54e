"""What a user can choose about a kernel ridge regression. Importing this loads neither numba nor scipy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mlpes.runtime.errors import InputError

KERNEL_NAMES = (
    "gaussian", "laplacian", "exponential", "matern", "periodic", "decaying", "linear", "polynomial",
)  # fmt: skip


@dataclass(frozen=True)
class Axis:
    """The values that a `Grid` tries first for one hyperparameter, evenly spaced in its logarithm.

    Parameters
    ----------
    low, high : float
        The first value is 2**low and the last 2**high.
    points : int, default 6
        How many there are.
    """

    low: float
    high: float
    points: int = 6


@dataclass(frozen=True)
class Grid:
    """MLatom's nested grid search: each round spans the last one's best value and its two neighbours.

    Parameters
    ----------
    sigma, ridge, c : Axis, optional
        The first round's values; by default MLatom's for the kernel.
    depth : int, default 3
        The number of rounds.
    """

    sigma: Axis | None = None
    ridge: Axis | None = None
    c: Axis | None = None
    depth: int = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    """The kernel, its hyperparameters, and how those left as None are searched.

    Parameters
    ----------
    kernel : str, optional
        "gaussian" (the default), "laplacian", "exponential", "matern", "periodic", "decaying", "linear" or
        "polynomial". docs/methods.md has their formulas.
    sigma : float, optional
        The kernel's width, in the unit of the inputs.
    ridge : float, optional
        Lambda, which is added to the diagonal of the kernel matrix.
    gradient_ridge : float, optional
        The same for the rows of gradients; by default `ridge`.
    nn : int, default 2
        The order of the Matern kernel, whose nu is nn + 1/2.
    c : float or None, default 100
    degree : int, default 2
        Of the polynomial kernel, (x . z + c)**degree.
    period : float, default 1
    sigmap : float, default 100
        The period of the periodic and decaying kernels, and the width of the latter's periodic factor.
    prior : float or "mean", optional
        The constant that is taken off the values, in their unit. By default 0, but the mean for the automatic
        surface.
    layers : int, optional
        Self-correcting layers, each of which learns what the earlier ones left. By default one, but the
        automatic surface adds more while they help.
    grid : Grid, optional
        MLatom's nested grid search, in place of the adaptive one.
    validation : "loo", int or sequence of (ndarray, ndarray), optional
        What the search scores on: leave-one-out errors, so many random folds, or pairs of fitted and held-out
        indices from 0, whose errors are pooled. By default the search chooses.
    loss : {"rmse", "mae"}, default "rmse"
        How it scores them.
    cross_validate : bool, default False
        Keep the leave-one-out errors of the finished fit. The automatic surface always does.
    spot_check : bool, default False
        A large fit has those for a random part of its points only, in half the time.
    seed : int, default 0
        Of random subsets and folds.

    Raises
    ------
    InputError
        If a ridge, the number of layers, the prior, the loss or the validation is invalid.
    """

    kernel: str | None = None
    sigma: float | None = None
    ridge: float | None = None
    gradient_ridge: float | None = None
    nn: int = 2
    c: float | None = 100.0
    degree: int = 2
    period: float = 1.0
    sigmap: float = 100.0
    prior: float | Literal["mean"] | None = None
    layers: int | None = None
    grid: Grid | None = None
    validation: Literal["loo"] | int | Sequence[tuple[np.ndarray, np.ndarray]] | None = None
    loss: Literal["rmse", "mae"] = "rmse"
    cross_validate: bool = False
    spot_check: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("ridge", "gradient_ridge"):
            if not 0 <= (getattr(self, name) or 0) < 1e20:
                raise InputError(f"{name} (lambda) must be zero or positive, not {getattr(self, name)}")
        if self.layers is not None and not 1 <= self.layers <= 100:
            raise InputError(f"the number of layers must be from 1 to 100, not {self.layers}")
        if self.prior != "mean" and (isinstance(self.prior, str) or not np.isfinite(self.prior or 0)):
            raise InputError(f"the prior must be a number or 'mean', not {self.prior!r}")
        self._require_choice("loss", "rmse", "mae")
        if isinstance(self.validation, str):
            self._require_choice("validation", "loo")

    def _require_choice(self, name: str, *choices: str) -> None:
        if getattr(self, name) not in (None, *choices):
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
