"""Kernels by name: each is a distance and a radial function of it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlpes.krr.distances import BLOCK, DOT, MANHATTAN, SQUARED
from mlpes.krr.radial import DECAY, MATERN, MATERN_STRIDE, POWER, RADIAL_ROWS, WAVE, radial
from mlpes.krr.settings import KERNEL_NAMES
from mlpes.runtime.compiled import compiled
from mlpes.runtime.errors import InputError


@dataclass(frozen=True)
class Kernel:
    """A kernel with MLatom's parameters; docs/methods.md gives the formulas."""

    name: str = "gaussian"
    sigma: float = 1.0
    nn: int = 2
    c: float = 100.0
    degree: int = 2
    period: float = 1.0
    sigmap: float = 100.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name.lower())
        if self.name not in KERNEL_NAMES:
            raise InputError(f"unknown kernel {self.name!r}; expected one of {', '.join(KERNEL_NAMES)}")
        for name in ("sigma", "period", "sigmap", "degree"):
            if not 1e-30 < getattr(self, name) < 1e30:
                raise InputError(
                    f"the kernel's {name} must be positive and finite, not {getattr(self, name)}"
                )
        if not 0 <= self.nn <= 50:
            raise InputError(f"the Matern order nn must be from 0 to 50, not {self.nn}")

    @property
    def metric(self) -> int:
        if self.name in ("linear", "polynomial"):
            return DOT
        return MANHATTAN if self.name == "laplacian" else SQUARED

    @property
    def twice_differentiable(self) -> bool:
        """Whether gradients can be learned."""
        return self.name not in ("laplacian", "exponential") and (self.name != "matern" or self.nn > 0)

    @property
    def positive(self) -> bool:
        """Whether every kernel matrix is positive semi-definite."""
        return self.name not in ("periodic", "decaying") and (self.name != "polynomial" or self.c >= 0)

    @cached_property
    def form(self) -> tuple[int, int, np.ndarray]:
        """The metric, the radial shape and its table of parameters, as the compiled loops take them."""
        if self.name in ("matern", "exponential"):
            return SQUARED, MATERN, _matern_table(self.nn if self.name == "matern" else 0, self.sigma)
        gaussian_rate, frequency = 0.5 / self.sigma**2, (2 * math.pi / self.period) ** 2
        shape, row = {
            "gaussian": (DECAY, [gaussian_rate]),
            "laplacian": (DECAY, [1 / self.sigma]),
            "periodic": (WAVE, [0.0, 1 / self.sigma**2, frequency]),
            "decaying": (WAVE, [gaussian_rate, 1 / self.sigmap**2, frequency]),
            "linear": (POWER, [0.0, 1.0]),
            "polynomial": (POWER, [self.c, self.degree]),
        }[self.name]
        return self.metric, shape, np.array([row], dtype=float)

    def derivatives(self, distances: np.ndarray, order: int) -> np.ndarray:
        """The radial function and its derivatives in the distance, stacked along a new first axis."""
        flat = np.require(distances, float, ("C", "W")).ravel()
        out = np.empty((order + 1, len(flat)))
        _radial_everywhere(*self.form[1:], flat, out)
        return out.reshape(order + 1, *np.shape(distances))

    def radial(self, distances: np.ndarray) -> np.ndarray:
        """The kernel's values at distances in its own metric (squared ones for the Gaussian)."""
        return self.derivatives(distances, 0)[0]


def _matern_table(order: int, sigma: float) -> np.ndarray:
    """Each derivative in the squared distance lowers the reverse Bessel polynomial's order by one."""
    table = np.zeros((4, 2 + MATERN_STRIDE * (order // MATERN_STRIDE + 1)))
    table[:, 0] = 1 / sigma
    for m in range(4):
        n = order - m if order >= m else m - order - 1
        table[m, 1] = 0 if order >= m else 2 * n + 1
        factor = (-0.5 / sigma**2) ** m / _bessel_coefficient(order, order)
        table[m, -n - 1 :] = [factor * _bessel_coefficient(n, j) for j in range(n + 1)]
    return table


def _bessel_coefficient(n: int, j: int) -> float:
    return math.factorial(n + j) / (math.factorial(j) * math.factorial(n - j) * 2**j)


@compiled
def _radial_everywhere(shape: int, table: np.ndarray, distances: np.ndarray, out: np.ndarray) -> None:
    rows = np.empty((RADIAL_ROWS, BLOCK))
    for start in range(0, len(distances), BLOCK):
        count = min(BLOCK, len(distances) - start)
        radial(shape, table, distances[start:], count, len(out) - 1, rows)
        for m in range(len(out)):
            target = out[m, start:]
            for k in range(count):
                target[k] = rows[m, k]
