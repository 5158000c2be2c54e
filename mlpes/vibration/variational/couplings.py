"""Sums of products of a stretch and a bend operator, in the contracted functions."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from mlpes.runtime.threads import run_chunks, serial_blas
from mlpes.vibration.variational.axes import CoordinateAxis
from mlpes.vibration.variational.expansions import Expansion
from mlpes.vibration.variational.kinetic import KineticTerm
from mlpes.vibration.variational.pairs import Couplings, Factors, interleaved
from mlpes.vibration.variational.primitives import Primitives
from mlpes.vibration.variational.resolution import Resolution


@dataclass(frozen=True, eq=False)
class Contracted(Factors):
    """Eigenfunctions of one group, as `vectors` (primitives, functions). Heights are their primitives'."""

    primitives: Primitives
    vectors: np.ndarray

    def only(self, used: np.ndarray) -> Contracted:
        """Some of the functions, given in ascending order."""
        return Contracted(
            self.energies[used], self.heights[used], self.blocks[used], self.primitives, self.vectors[:, used]
        )

    def to_content(self) -> dict[str, Any]:
        axes = [
            {field.name: getattr(axis, field.name) for field in fields(axis)} for axis in self.primitives.axes
        ]
        return vars(self) | {"primitives": {"axes": axes, "margin": self.primitives.margin}}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Contracted:
        axes = [CoordinateAxis(**axis) for axis in content["primitives"]["axes"]]
        parts: dict[str, Any] = {"primitives": Primitives(axes, content["primitives"]["margin"])}
        return cls(**content | parts)


def project_couplings(
    groups: Sequence[Contracted],
    resolution: Resolution,
    parts: Sequence[Expansion],
    kinetic: Sequence[KineticTerm] = (),
    powers: np.ndarray | None = None,
) -> Couplings:
    """The products in all `parts`, and any `kinetic` terms with these `powers`, each factor less its mean."""
    products = [(part, term) for part in parts for term in range(part.rank)]
    count = len(products) + len(kinetic)
    stretch = _Projector(groups[0], resolution.stretches.coupled, count)
    bend = _Projector(groups[1], resolution.bends.coupled, count)

    def work(k: int, _: int) -> None:
        if k < len(products):
            part, number = products[k]
            for group, projector in enumerate((stretch, bend)):
                parity = -1 if part.slope.group == group else 1
                projector.put(k, part.factor(number, group, projector.primitives), parity, 0.5)
        elif powers is not None:
            term = kinetic[k - len(products)]
            stretch.put(k, stretch.primitives.product_matrix(term.stretch), term.parity, 0.5)
            bend.put(k, bend.primitives.matrix(term.bend, powers, np.float32), term.parity, 1.0)

    with serial_blas():
        run_chunks(work, count, 1, "Coupling stretches and bends")
    return Couplings(interleaved(stretch.matrices), interleaved(bend.matrices))


class _Projector:
    """Collects matrices in one group's contracted functions."""

    def __init__(self, group: Contracted, margin: float, count: int):
        self.primitives = Primitives(group.primitives.axes, min(margin, group.primitives.margin))
        vectors = group.vectors[group.primitives.find(self.primitives.quanta)].astype(np.float32)
        self._parts = []  # A block's functions are zero on most primitives, which are left out.
        for span in map(group.span, np.unique(group.blocks)):
            (rows,) = np.nonzero(vectors[:, span].any(axis=1))
            self._parts.append((span, rows, vectors[rows, span]))
        self.matrices = np.zeros((count, *[len(group.energies)] * 2), np.float32)

    def put(self, term: int, matrix: np.ndarray, parity: int, scale: float) -> None:
        """Set a term to scale * (X + parity * X^T), for X the `matrix` less its mean."""
        matrix[np.diag_indices(len(matrix))] -= matrix[0, 0]
        matrix = matrix.astype(np.float32, copy=False)
        half = np.hstack([matrix[rows].T @ vectors for _, rows, vectors in self._parts])
        whole = np.vstack([vectors.T @ half[rows] for _, rows, vectors in self._parts])
        self.matrices[term] = scale * (whole.T + parity * whole)
