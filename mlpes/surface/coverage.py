"""How far a geometry is from the training data, as a smooth function.

The measure is a soft minimum of the distances to a covering subset of the data, in the logarithms of the
interatomic distances. Its unit is the widest gap in the training set.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from mlpes.descriptors.cartesian import CartesianWriter
from mlpes.descriptors.classic import pair_columns
from mlpes.descriptors.descriptor import Descriptor
from mlpes.descriptors.formula import Value
from mlpes.descriptors.operations import LOG
from mlpes.krr.expansion import Expansion
from mlpes.krr.kernels import Kernel
from mlpes.krr.neighbours import neighbour_distances
from mlpes.krr.repeats import distinct
from mlpes.krr.term import Term
from mlpes.sampling.picking import Picker

SOFTNESS = 0.4  # the width of the Gaussians in the soft minimum, in gaps
_OUTSIDE = 1.2  # gaps
_COVER = 0.7  # gaps within which every training point has a centre
_MOST_CENTRES, _MOST_NEIGHBOURS = 1600, 10_000
_LEAST_SPREAD = 0.02


def density_at(gaps: Any) -> Any:
    """The density that counts as so many gaps from the data."""
    return np.exp(-0.5 * (gaps / SOFTNESS) ** 2)


@dataclass(frozen=True, eq=False)
class Coverage:
    """Features are (log r - `means`) / `spreads`, reordered by `columns`; `gap` is a distance in them.

    `reach` is the largest sum of their squares in the data.
    """

    atoms: int
    columns: np.ndarray
    means: np.ndarray
    spreads: np.ndarray
    centres: np.ndarray
    gap: float
    reach: float

    @classmethod
    def of(cls, xyz: np.ndarray, permutations: np.ndarray) -> Coverage:
        atoms = xyz.shape[1]
        columns = pair_columns(list(combinations(range(atoms), 2)), permutations)
        writer = CartesianWriter(atoms)
        logs = Descriptor(writer.finish(_log_distances(writer, atoms)), columns).features(xyz)
        logs = logs[distinct(logs, columns)]
        means = np.sort(logs.mean(0)[columns], axis=0).mean(0)
        variances = np.sort(((logs - means) ** 2).mean(0)[columns], axis=0).mean(0)
        spreads = np.maximum(np.sqrt(variances), _LEAST_SPREAD)
        x = (logs - means) / spreads
        # Consecutive frames of a trajectory lie far closer to each other than new geometries will, so a gap
        # is never taken as narrower than about a thousand independent points would leave.
        gap = math.sqrt(x.shape[1]) * max(0.15, 1.3 * min(len(x), 1000) ** (-1 / max(1, 3 * atoms - 6)))
        if len(x) > 1:
            others = x[:: -(-len(x) // _MOST_NEIGHBOURS)]
            gap = max(gap, float(neighbour_distances(x, others, columns, rank=2).max()))
        if atoms == 2 and len(x) > 1:
            # On a line, two close points at each end of a wide gap would hide it from the test above.
            gap = max(gap, 0.6 * float(np.diff(np.sort(x[:, 0])).max()))
        picker, picks, cover = Picker(x, permutations=columns), np.empty(0, int), math.inf
        while cover > _COVER * gap and len(picks) < min(len(x), _MOST_CENTRES):
            picks = np.append(picks, picker.take(min(max(25, len(picks) // 2), len(x) - len(picks))))
            cover = float(neighbour_distances(x, x[picks], columns).max())
        return cls(
            atoms, columns, means, spreads, x[picks], max(gap, cover / _COVER), float((x**2).sum(1).max())
        )

    def write(self, writer: CartesianWriter) -> list[Value]:
        logs = _log_distances(writer, self.atoms)
        return [
            log.linear(1 / spread, -mean / spread)
            for log, mean, spread in zip(logs, self.means, self.spreads)
        ]

    def density(self, first_column: int = 0) -> Expansion:
        """Gaussians on the centres, for a descriptor that has these features from that column on."""
        term = Term(
            Kernel("gaussian", SOFTNESS * self.gap), first_column + self.columns, np.ones(len(self.means))
        )
        return Expansion(term, self.centres, np.ones(len(self.centres)))

    @cached_property
    def _standalone(self) -> tuple[Descriptor, Expansion]:
        writer = CartesianWriter(self.atoms)
        return Descriptor(writer.finish(self.write(writer)), self.columns), self.density()

    def outside(self, xyz: np.ndarray) -> np.ndarray:
        descriptor, density = self._standalone
        return ~(density.values(descriptor.features(xyz)) >= density_at(_OUTSIDE))


def _log_distances(writer: CartesianWriter, atoms: int) -> list[Value]:
    return [writer.distance(i, j).apply(LOG) for i, j in combinations(range(atoms), 2)]
