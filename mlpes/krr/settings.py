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
    """`points` values, evenly spaced in log2 from 2**low to 2**high."""

    low: float
    high: float
    points: int = 6


@dataclass(frozen=True)
class Grid:
    """MLatom's nested grid search. An axis left as None has MLatom's default for the kernel."""

    sigma: Axis | None = None
    ridge: Axis | None = None
    c: Axis | None = None
    depth: int = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class Settings:
    """The kernel, its hyperparameters and how the ones left as None are searched.

    `ridge` is lambda; `gradient_ridge` defaults to it. `c` and `degree` belong to the polynomial kernel,
    `nn` to Matern, `period` and `sigmap` to the periodic and decaying ones. `prior` is a number or "mean";
    None is the model's own default.

    The search is adaptive unless `grid` is given. It scores by `loss` on `validation`: "loo" for
    leave-one-out, a number of random folds, or (fitted, held out) pairs of 0-based indices whose errors are
    pooled. None leaves the choice to the search. `cross_validate` asks for the leave-one-out errors of the
    finished fit. With `spot_check`, a large fit has them for a random part of its points only, in half the
    time.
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
