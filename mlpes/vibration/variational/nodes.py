"""Values of a function at the nodes of a sparse grid, each computed once."""

from collections.abc import Callable

import numpy as np

from mlpes.vibration.parities import Parities
from mlpes.vibration.variational.polynomials import row_keys

BASE = 32  # above the highest degree


class NodeValues:
    """Remembers `function(powers)`, which gives the values at the nodes of those rows of powers.

    A finer grid holds all nodes of a coarser one. With `parities`, nodes that they exchange share one value.
    """

    def __init__(self, function: Callable[[np.ndarray], np.ndarray], parities: Parities | None = None):
        self._function, self._parities = function, parities
        self._keys = np.zeros(0, np.int64)
        self._values: np.ndarray | None = None

    def __call__(self, powers: np.ndarray) -> np.ndarray:
        keys = self._keys_of(powers)
        distinct, firsts = np.unique(keys, return_index=True)
        new = ~np.isin(distinct, self._keys)
        if new.any():
            values = self._function(powers[firsts[new]])
            values = values if self._values is None else np.concatenate([self._values, values])
            self._keys = np.append(self._keys, distinct[new])
            order = np.argsort(self._keys)
            self._keys, self._values = self._keys[order], values[order]
        assert self._values is not None
        return self._values[np.searchsorted(self._keys, keys)]

    def _keys_of(self, powers: np.ndarray) -> np.ndarray:
        if self._parities is None:
            return row_keys(powers, BASE)
        opposite = np.where(powers % 2, powers + 1, np.maximum(powers - 1, 0))  # of the nodes 0, a, -a, b, -b
        copies = (
            np.where(signs < 0, opposite[:, images], powers[:, images])
            for images, signs in self._parities.operations()
        )
        return np.min([row_keys(copy, BASE) for copy in copies], axis=0)
