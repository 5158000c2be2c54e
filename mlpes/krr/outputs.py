"""A fitted function with several outputs, which share one set of kernel values."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mlpes.krr.distances import BLOCK, GROUP, aligned, block_distances, to_blocks
from mlpes.krr.expansion import Expansion
from mlpes.krr.radial import RADIAL_ROWS, radial
from mlpes.krr.sums import add_products
from mlpes.krr.term import Term
from mlpes.runtime.borrowing import borrowed
from mlpes.runtime.compiled import compiled, variable


@dataclass(frozen=True, eq=False)
class OutputExpansion:
    """Copy p of x adds the sum over the centres i of weights[i, a] k(x_p, z_i) to the output `orders[p, a]`.

    `centres` (n, width) are in the term's scaled features, and its amplitude is part of the `weights`.
    """

    term: Term
    orders: np.ndarray
    centres: np.ndarray
    weights: np.ndarray

    def values(self, x: np.ndarray) -> np.ndarray:
        """(n, D) to (n, outputs), on the calling thread."""
        views = np.ascontiguousarray(self.term.views(x)).reshape(-1, self.centres.shape[1])
        sums = np.zeros((len(views), self.weights.shape[1]))
        _add_outputs(*self.term.kernel.form, *self._blocks, len(self.centres), views, sums)
        sums[~np.isfinite(views).all(axis=1)] = np.nan  # The kernel would vanish, and zero pass for a result.
        copies = np.arange(len(self.orders))[:, None]
        return sums.reshape(len(x), *self.orders.shape)[:, copies, np.argsort(self.orders)].sum(axis=1)

    def jacobians(self, x: np.ndarray) -> np.ndarray:
        """(n, D, outputs), on the calling thread."""
        gradients = np.zeros((len(self._singly), *x.shape))
        for output, expansions in enumerate(self._singly):
            for expansion in expansions:
                expansion.add_to(x, np.zeros(len(x)), gradients[output])
        return gradients.transpose(1, 2, 0)

    @cached_property
    def _blocks(self) -> tuple[np.ndarray, np.ndarray]:
        return to_blocks(self.centres), to_blocks(self.weights)

    @cached_property
    def _singly(self) -> list[list[Expansion]]:
        """For each output, the ordinary expansions whose sum it is: one for each column of the weights."""
        return [
            [
                Expansion(replace(self.term, columns=self.term.columns[copies]), self.centres, weights)
                for weights, copies in zip(self.weights.T, (self.orders == output).T)
                if copies.any()
            ]
            for output in range(self.weights.shape[1])
        ]

    def to_content(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in ("orders", "centres", "weights")}
        return {"term": self.term.to_content(), **arrays}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> OutputExpansion:
        return cls(**{**content, "term": Term.from_content(content["term"])})


@compiled
def _add_outputs(
    metric: int,
    shape: int,
    table: np.ndarray,
    blocks: np.ndarray,
    weights: np.ndarray,
    centres: int,
    views: np.ndarray,
    sums: np.ndarray,
) -> None:
    table, blocks, weights = borrowed(table), borrowed(blocks), borrowed(weights)
    views, sums = borrowed(views), borrowed(sums)
    rows = aligned((RADIAL_ROWS + GROUP) * BLOCK).reshape(-1, BLOCK)
    kernels = rows[RADIAL_ROWS:]  # A view's distances give way to its kernel values.
    for b in range(len(blocks)):
        count = min(BLOCK, centres - b * BLOCK)
        for first in range(0, len(views), GROUP):
            group = views[first : first + GROUP]
            block_distances(metric, group, blocks[b], count, kernels)
            for v in range(len(group)):
                own = kernels[v]
                radial(shape, table, own, count, variable(0), rows)
                for k in range(count):
                    own[k] = rows[0, k]
            add_products(1.0, kernels, weights[b], count, sums[first : first + GROUP])
