"""A fitted function: a sum of kernels and kernel slopes about centres, with its derivatives."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from mlpes.krr.accelerator import accelerator
from mlpes.krr.curvature import add_curvatures
from mlpes.krr.distances import to_blocks
from mlpes.krr.sums import accumulate
from mlpes.krr.term import Term
from mlpes.runtime.threads import run_chunks

_TERMS_PER_CHUNK = 20_000_000


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = norm(x) sum over copies p and centres i of (weights_i + directions_i . d/dz) k(x_p, z_i).

    `centres` and `directions` (n, width) are in the term's scaled features. The term's amplitude and the
    centres' own norms are part of the weights.
    """

    term: Term
    centres: np.ndarray
    weights: np.ndarray
    directions: np.ndarray | None = None

    @cached_property
    def _arguments(self) -> tuple[Any, ...]:
        directions = np.empty((0, 0, 0)) if self.directions is None else to_blocks(self.directions)
        weights = np.require(np.atleast_2d(self.weights), float, ("C", "W"))
        return *self.term.form, self.term.normalised, to_blocks(self.centres), directions, weights

    def add_to(self, x: np.ndarray, values: np.ndarray, gradients: np.ndarray) -> None:
        """Add f(x) to `values` (n,) and its gradient to `gradients` (n, D), unless that has no rows."""
        if not ((gpu := accelerator()) and gpu.add_to(self, x, values, gradients)):
            accumulate(*self._arguments, x, values, gradients)  # type: ignore[call-arg]

    def values(self, x: np.ndarray) -> np.ndarray:
        values = np.zeros(len(x))
        self.add_to(x, values, x[:0])
        return values

    def chunk_size(self) -> int:
        """A number of points that is worth a thread's while."""
        if (gpu := accelerator()) and (size := gpu.chunk_size(self.term)):
            return size
        return max(1, min(4096, _TERMS_PER_CHUNK // (len(self.centres) * len(self.term.columns))))

    def hessians(self, x: np.ndarray) -> np.ndarray:
        """The second derivatives (n, D, D)."""
        term, (metric, shape, table, *_, blocks, directions, weights) = self.term, self._arguments
        views, hessians = np.ascontiguousarray(term.views(x)), np.zeros((*x.shape, x.shape[1]))
        local = np.zeros((*views.shape, views.shape[2]))
        add_curvatures(metric, shape, table, blocks, directions, weights[0], views, local)
        local *= np.outer(term.scales, term.scales)
        for copy, columns in enumerate(term.columns):
            hessians[:, columns[:, None], columns] += local[:, copy]
        if not term.normalised:
            return hessians
        values, gradients = np.zeros(len(x)), np.zeros(x.shape)
        self.add_to(x, values, gradients)
        norms, log_slopes = term.norms(x)
        mixed = (gradients - 0.5 * values[:, None] * log_slopes)[:, :, None] * log_slopes[:, None]
        of_norms = mixed + mixed.swapaxes(1, 2) + values[:, None, None] * term.log_norm_hessians(x)
        return norms[:, None, None] * hessians + of_norms

    def to_content(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in ("centres", "weights", "directions")}
        return {"term": self.term.to_content(), **arrays}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Expansion:
        return cls(**{**content, "term": Term.from_content(content["term"])})


def weighted_sums(term: Term, x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point i, the sum over j of weights[i, j] S(x_i, x_j), and its gradient in x_i alone."""
    expansion = Expansion(term, term.first_view(x), weights)
    values, gradients = np.zeros(len(x)), np.zeros(x.shape)
    if not ((gpu := accelerator()) and gpu.add_to(expansion, x, values, gradients)):
        *shared, rows = expansion._arguments
        add: Any = partial(accumulate, *shared)
        run_chunks(lambda a, b: add(rows[a:b], x[a:b], values[a:b], gradients[a:b]), len(x), 128)
    return values, gradients
