"""Internal coordinates as formulas of the Cartesian ones."""

from mlpes.descriptors.formula import Value, Writer
from mlpes.descriptors.operations import SQUARED_DIFFERENCE

Pair = tuple[int, int]


class CartesianWriter(Writer):
    """A formula whose arguments are x, y and z of each atom in turn, then any `more`."""

    def __init__(self, atoms: int, more: int = 0):
        super().__init__(3 * atoms + more)
        self._squares: dict[Pair, Value] = {}

    def squared_distance(self, i: int, j: int) -> Value:
        i, j = sorted((i, j))
        if (i, j) not in self._squares:
            ends = self.arguments[3 * i : 3 * i + 3], self.arguments[3 * j : 3 * j + 3]
            x, y, z = (self.step(SQUARED_DIFFERENCE, a, b) for a, b in zip(*ends))
            self._squares[i, j] = x + y + z
        return self._squares[i, j]

    def distance(self, i: int, j: int) -> Value:
        return self.squared_distance(i, j) ** 0.5

    def inverse_distance(self, i: int, j: int) -> Value:
        return self.squared_distance(i, j) ** -0.5

    def cosine(self, first: Pair, second: Pair) -> Value:
        """Of the angle between two vectors, each from one atom to another."""
        (i, j), (k, m) = sorted((first, second))
        signed = [(0.5, i, m), (0.5, j, k), (-0.5, i, k), (-0.5, j, m)]
        (factor, value), *others = [(sign, self.squared_distance(a, b)) for sign, a, b in signed if a != b]
        dot = value * factor
        for factor, value in others:
            dot = dot.plus(factor, value)
        return dot * self.inverse_distance(i, j) * self.inverse_distance(k, m)
