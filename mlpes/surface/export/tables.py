"""A surface as two flat tables of numbers, in the records that `routines` reads."""

from collections.abc import Iterable

import numpy as np

from mlpes.descriptors.descriptor import Sorting
from mlpes.descriptors.formula import Formula
from mlpes.krr.expansion import Expansion
from mlpes.krr.outputs import OutputExpansion
from mlpes.surface.dipoles.model import DipoleLevel
from mlpes.surface.export.routines import BLOCK
from mlpes.surface.guard import Guard
from mlpes.surface.model import Surface
from mlpes.surface.theory_level import TheoryLevel

_ABSENT = -1


class _Table:
    """Arrays laid end to end. One that repeats, such as the centres of several layers, is kept once."""

    def __init__(self, kind: type):
        self._kind, self._size = kind, 0
        self._places: dict[bytes, int] = {}

    def add(self, values: object) -> int:
        array: np.ndarray = np.asarray(values, self._kind)
        if array.tobytes() not in self._places:
            self._places[array.tobytes()] = self._size
            self._size += array.size
        return self._places[array.tobytes()]

    def joined(self) -> np.ndarray:
        return np.frombuffer(b"".join(self._places), self._kind)


class Tables:
    """`integers` and `reals`, and the `sizes` that the routines need as constants."""

    def __init__(self, surface: Surface):
        self._integers, self._reals = _Table(np.int64), _Table(np.float64)
        self.sizes = {"ATOMS": len(surface.numbers), "MOST_SLOTS": 0, "MOST_FEATURES": 0}
        self.sizes["LEVELS"] = self._list(map(self._level, surface.levels))
        if (dipoles := surface.dipole_surface) is not None:
            self.sizes["DIPOLE_LEVELS"] = self._list(map(self._charges, dipoles.levels))
            self.sizes["FIXED_CHARGES"] = self._reals.add(dipoles.fixed_charges)
        self.integers, self.reals = self._integers.joined(), self._reals.joined()

    def _record(self, *fields: int) -> int:
        return self._integers.add(fields)

    def _list(self, items: Iterable[int]) -> int:
        listed = list(items)
        return self._record(len(listed), *listed)

    def _reserve(self, name: str, size: int) -> None:
        self.sizes[name] = max(self.sizes[name], size)

    def _level(self, level: TheoryLevel) -> int:
        layers, sorting = level.regression.layers, level.descriptor.sorting
        return self._record(
            self._formula(level.descriptor.formula),
            _ABSENT if sorting is None else self._sorting(sorting),
            self._reals.add(sum(layer.prior for layer in layers)),
            self._list(self._sum(expansion) for layer in layers for expansion in layer.expansions),
            _ABSENT if level.guard is None else self._guard(level.guard, level.descriptor.formula),
        )

    def _charges(self, level: DipoleLevel) -> int:
        orders = self._integers.add(level.charges.orders)
        return self._record(self._formula(level.descriptor.formula), self._sum(level.charges), orders)

    def _guard(self, guard: Guard, features: Formula) -> int:
        density, threshold = self._sum(guard.density, tails=True), self._reals.add(guard.threshold)
        return self._record(density, self._formula(guard.blend), threshold, len(features.outputs) - 1)

    def _formula(self, formula: Formula) -> int:
        self._reserve("MOST_SLOTS", formula.inputs + len(formula.codes))
        self._reserve("MOST_FEATURES", len(formula.outputs))
        steps = self._integers.add(formula.codes), self._reals.add(formula.constants)
        return self._record(formula.inputs, len(formula.codes), *steps, self._list(formula.outputs))

    def _sorting(self, sorting: Sorting) -> int:
        sets = self._list(self._list(sorted(members)) for members in sorting.sets)
        numbers = sorting.own, sorting.couplings, sorting.power, sorting.charges
        return self._record(sets, *map(self._reals.add, numbers))

    def _sum(self, expansion: Expansion | OutputExpansion, tails: bool = False) -> int:
        metric, shape, table, columns, scales = expansion.term.form
        self._reserve("MOST_FEATURES", columns.shape[1])
        weights = _in_blocks(expansion.weights.reshape(len(expansion.centres), -1))
        directions = expansion.directions if isinstance(expansion, Expansion) else None
        return self._record(
            metric,
            shape,
            self._reals.add(table),
            table.shape[1],
            *columns.shape,
            self._integers.add(columns),
            self._reals.add(scales),
            expansion.term.normalised,
            len(weights),
            self._reals.add(_in_blocks(expansion.centres)),
            self._reals.add(weights),
            _ABSENT if directions is None else self._reals.add(_in_blocks(directions)),
            tails,
        )


def _in_blocks(vectors: np.ndarray) -> np.ndarray:
    """(n, width) as (blocks, width, BLOCK), padded with zeros."""
    padded = np.pad(vectors, ((0, -len(vectors) % BLOCK), (0, 0)))
    return padded.reshape(-1, BLOCK, vectors.shape[1]).transpose(0, 2, 1)
