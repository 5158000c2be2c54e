"""A kernel summed over permutations of the features: one term of a model's covariance."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlpes.krr.distances import MANHATTAN, curvatures, part, slope
from mlpes.krr.kernels import Kernel
from mlpes.krr.radial import RADIAL_ROWS, radial
from mlpes.runtime.compiled import compiled, variable


@dataclass(frozen=True, eq=False)
class Term:
    """amplitude * S(x, z), where S sums kernel(scales * x[columns[p]], scales * z[columns[0]]) over p.

    `columns` is (P, width). A `normalised` term is divided by sqrt(S(x, x) S(z, z)).
    """

    kernel: Kernel
    columns: np.ndarray
    scales: np.ndarray
    amplitude: float = 1.0
    normalised: bool = False

    @classmethod
    def plain(cls, kernel: Kernel, width: int, columns: np.ndarray | None = None) -> Term:
        """The kernel on unscaled features; with `columns`, its normalised invariant form."""
        if columns is None:
            return cls(kernel, np.arange(width)[None], np.ones(width))
        return cls(kernel, columns, np.ones(columns.shape[1]), normalised=True)

    @cached_property
    def form(self) -> tuple[int, int, np.ndarray, np.ndarray, np.ndarray]:
        """What the compiled loops need: metric, shape, table, columns, scales."""
        return (
            *self.kernel.form,
            np.require(self.columns, np.int64, ("C", "W")),
            np.require(self.scales, float, ("C", "W")),
        )

    def views(self, x: np.ndarray) -> np.ndarray:
        """Every permuted and scaled copy: (..., D) to (..., P, width)."""
        return x[..., self.columns] * self.scales

    def first_view(self, x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(x[..., self.columns[0]] * self.scales)

    def selectors(self, width: int) -> np.ndarray:
        """The derivatives of `views` in the features, (P, term width, D)."""
        return np.eye(width)[self.columns] * self.scales[:, None]

    def own_values(self, x: np.ndarray) -> np.ndarray:
        """The term between each point and itself."""
        if self.normalised:
            return np.full(len(x), self.amplitude)
        views = self.views(x)
        s = distances_and_slopes(self.kernel.metric, views, views[:, :1])[0]
        return self.amplitude * self.kernel.radial(s).sum(1)

    def norms(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The factor 1 / sqrt(S(x, x)) of each point, and the gradient of its logarithm."""
        factors, log_gradients = np.ones(len(x)), np.zeros(x.shape)
        if self.normalised:
            fill_norms(*self.form, x, factors, log_gradients)
        return factors, log_gradients

    def log_norm_hessians(self, x: np.ndarray) -> np.ndarray:
        """The second derivatives (n, D, D) of the logarithm of the factor in `norms`."""
        views, selectors = self.views(x), self.selectors(x.shape[1])
        h, m = curvatures(self.kernel.metric)
        s, forward = distances_and_slopes(self.kernel.metric, views, views[:, :1])
        backward = distances_and_slopes(self.kernel.metric, views[:, :1], views)[1]
        ds = (forward[:, :, None] @ selectors)[:, :, 0] + backward @ selectors[0]
        f0, f1, f2 = self.kernel.derivatives(s, 2)
        own, cross = selectors.swapaxes(1, 2) @ selectors, selectors.swapaxes(1, 2) @ selectors[0]
        second = h * (own + own[0]) + m * (cross + cross.swapaxes(1, 2))
        totals, gradients = f0.sum(1)[:, None, None], f1[:, None] @ ds
        hessians = (ds.swapaxes(1, 2) * f2[:, None]) @ ds + np.tensordot(f1, second, 1)
        return -0.5 * (hessians - gradients.swapaxes(1, 2) * gradients / totals) / totals

    def to_content(self) -> dict[str, Any]:
        content = {name: getattr(self, name) for name in ("columns", "scales", "amplitude", "normalised")}
        return {"kernel": asdict(self.kernel), **content}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Term:
        return cls(**{**content, "kernel": Kernel(**content["kernel"])})


def distances_and_slopes(metric: int, x: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """s(x, z) and ds/dx for arrays that broadcast, with features along the last axis."""
    if metric == MANHATTAN:
        return np.abs(x - z).sum(-1), np.sign(x - z)
    h, m = curvatures(metric)
    if h == 0:
        return (x * z).sum(-1), np.broadcast_arrays(x, z)[1]
    slopes = h * x + m * z
    return 0.25 * np.einsum("...f,...f->...", slopes, slopes), slopes


@compiled
def fill_norms(
    metric: int,
    shape: int,
    table: np.ndarray,
    columns: np.ndarray,
    scales: np.ndarray,
    x: np.ndarray,
    factors: np.ndarray,
    log_gradients: np.ndarray,
) -> None:
    copies, width = columns.shape
    s, rows = np.empty(copies), np.empty((RADIAL_ROWS, copies))
    for i in range(len(x)):
        for p in range(copies):
            s[p] = 0.0
            for f in range(width):
                s[p] += part(metric, scales[f] * x[i, columns[p, f]], scales[f] * x[i, columns[0, f]])
        radial(shape, table, s, copies, variable(1), rows)
        total = 0.0
        for p in range(copies):
            total += rows[0, p]
        factors[i] = 1.0 / np.sqrt(total)
        for p in range(copies):
            weight = -0.5 * rows[1, p] / total
            for f in range(width):
                moved, fixed = scales[f] * x[i, columns[p, f]], scales[f] * x[i, columns[0, f]]
                log_gradients[i, columns[p, f]] += weight * scales[f] * slope(metric, moved, fixed)
                log_gradients[i, columns[0, f]] += weight * scales[f] * slope(metric, fixed, moved)
