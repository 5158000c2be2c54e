"""The greedy loop behind every structural sampling: add the point farthest from all chosen ones.

A point's distance to its nearest chosen point only shrinks, so a stale value is an upper bound. The bounds
sit in a heap, and only its top is compared with the picks that it has not seen, until it is either current
or no longer the top. The picks are exactly those of the plain loop, and memory is linear in the points.
"""

from collections.abc import Sequence

import numpy as np

from mlpes.krr.distances import MANHATTAN, SQUARED, part
from mlpes.runtime.compiled import compiled, inner
from mlpes.runtime.errors import InputError
from mlpes.runtime.progress import progress

# Vectors are stored in transposed blocks, so that distances vectorise. A point often sinks after its first
# block, so the kernels' blocks of 256 and their loop would make picking a third slower.
_BLOCK = 64
_PICKS_PER_CALL = 500  # Between calls Python can show progress and hear Ctrl-C.
_TAKEN = -1.0


@inner
def _block_distances(point: np.ndarray, block: np.ndarray, manhattan: bool, out: np.ndarray) -> None:
    """Squared Euclidean, or Manhattan, distances from a point to the columns of a block."""
    for column in range(_BLOCK):
        out[column] = 0.0
    for feature in range(len(point)):
        value = point[feature]
        if manhattan:
            for column in range(_BLOCK):
                out[column] += part(MANHATTAN, value, block[feature, column])
        else:
            for column in range(_BLOCK):
                out[column] += part(SQUARED, value, block[feature, column])


@inner
def _sink_top(bounds: np.ndarray, points: np.ndarray, bound: float) -> None:
    """Give the top of the heap a lower bound and restore the order. Ties go to the lower index."""
    point, place = points[0], 0
    while 2 * place + 1 < len(points):
        child, other = 2 * place + 1, 2 * place + 2
        if other < len(points) and (
            bounds[other] > bounds[child]
            or (bounds[other] == bounds[child] and points[other] < points[child])
        ):
            child = other
        if bounds[child] < bound or (bounds[child] == bound and points[child] > point):
            break
        bounds[place], points[place] = bounds[child], points[child]
        place = child
    bounds[place], points[place] = bound, point


@inner
def _store(point: np.ndarray, permutations: np.ndarray, images: np.ndarray, stored: int) -> int:
    """Append the permuted copies of a point to the blocks, and return how many these now hold."""
    for order in range(len(permutations)):
        for feature in range(len(point)):
            images[stored // _BLOCK, feature, stored % _BLOCK] = point[permutations[order, feature]]
        stored += 1
    return stored


@compiled
def _pick(
    features: np.ndarray,
    weights: np.ndarray,
    permutations: np.ndarray,
    manhattan: bool,
    bounds: np.ndarray,
    points: np.ndarray,
    seen: np.ndarray,
    images: np.ndarray,
    stored: int,
    picks: np.ndarray,
    distances: np.ndarray,
) -> int:
    """Fill `picks`. `seen` counts the images that each point was compared with; -1 marks it as taken."""
    done = 0
    while done < len(picks):
        top = points[0]
        if seen[top] < 0:
            _sink_top(bounds, points, _TAKEN)
        elif seen[top] == stored:
            picks[done], seen[top] = top, -1
            stored = _store(features[top], permutations, images, stored)
            done += 1
        else:
            block, weight, bound = seen[top] // _BLOCK, weights[top], bounds[0]
            _block_distances(features[top], images[block], manhattan, distances)
            seen[top] = min((block + 1) * _BLOCK, stored)
            nearer = 0
            for column in range(_BLOCK):
                nearer += weight * distances[column] < bound
            if nearer:
                for column in range(_BLOCK):
                    bound = min(bound, weight * distances[column])
                _sink_top(bounds, points, bound)
    return stored


class Picker:
    """Picks rows of `features` (n, D), each time the one farthest from its nearest chosen row.

    The distance to a chosen row x is the least over `x[p]` for p in `permutations` (P, D), times the
    candidate's entry in `weights` (n,). Ties go to the lower index, so with nothing chosen row 0 comes first.
    """

    def __init__(
        self,
        features: np.ndarray,
        *,
        permutations: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        chosen: Sequence[int] | np.ndarray = (),
        manhattan: bool = False,
    ) -> None:
        self._features = _checked(features)
        count, width = self._features.shape
        orders = np.arange(width)[None] if permutations is None else permutations
        self._permutations = np.ascontiguousarray(np.arange(width)[orders], np.int64)
        self._weights = (
            np.ones(count) if weights is None else np.array(weights, float) ** (1 if manhattan else 2)
        )
        if self._weights.shape != (count,) or not np.all((self._weights > 0) & (self._weights < np.inf)):
            raise InputError("sampling needs one finite, positive weight for each point")
        self._manhattan = manhattan
        self._bounds = np.full(count, np.inf)
        self._points = np.arange(count)
        self._seen = np.zeros(count, np.int64)
        self._images = np.empty((0, width, _BLOCK))
        self._stored = 0
        self.add(chosen)

    @property
    def remaining(self) -> int:
        """How many rows are not yet chosen."""
        return len(self._features) - self._stored // len(self._permutations)

    def add(self, indices: int | Sequence[int] | np.ndarray) -> None:
        """Count rows as chosen, such as those that are labelled already or that another picker took."""
        for index in np.atleast_1d(np.asarray(indices, np.int64)):
            if self._seen[index] >= 0:
                self._make_room(1)
                self._seen[index] = -1
                self._stored = _store(self._features[index], self._permutations, self._images, self._stored)

    def pick(self) -> int:
        """Choose one more row."""
        return int(self._advance(1)[0])

    def take(self, count: int) -> np.ndarray:
        """Choose `count` more rows; their indices come in the order of choice."""
        steps = [min(_PICKS_PER_CALL, count - start) for start in range(0, count, _PICKS_PER_CALL)]
        picks = [np.empty(0, np.int64)]
        with progress("Sampling", len(steps)) as advance:
            for step in steps:
                picks.append(self._advance(step))
                advance()
        return np.concatenate(picks)

    def _advance(self, count: int) -> np.ndarray:
        if count > self.remaining:
            raise InputError(f"cannot choose more points than the {len(self._features)} there are")
        self._make_room(count)
        picks = np.empty(count, np.int64)
        self._stored = _pick(
            self._features, self._weights, self._permutations, self._manhattan,
            self._bounds, self._points, self._seen, self._images, self._stored, picks, np.empty(_BLOCK),
        )  # fmt: skip
        return picks

    def _make_room(self, count: int) -> None:
        missing = -(-(self._stored + count * len(self._permutations)) // _BLOCK) - len(self._images)
        if missing > 0:
            empty = np.full((max(missing, len(self._images) // 2), *self._images.shape[1:]), np.inf)
            self._images = np.concatenate([self._images, empty])


def _checked(features: np.ndarray) -> np.ndarray:
    features = np.require(features, float, ["C", "W"])
    if features.ndim != 2 or not np.isfinite(features).all():
        raise InputError("sampling needs a table of finite numbers with one row for each point")
    return features


@compiled
def _most_distant(
    features: np.ndarray,
    order: np.ndarray,
    radii: np.ndarray,
    blocks: np.ndarray,
    manhattan: bool,
    distances: np.ndarray,
) -> tuple[int, int]:
    best, reach, first, second = -1.0, -1.0, 0, 0
    for row in range(len(order)):
        for block in range(row // _BLOCK, len(blocks)):
            if radii[row] + radii[block * _BLOCK] < reach:
                break
            _block_distances(features[order[row]], blocks[block], manhattan, distances)
            for column in range(_BLOCK):
                place = block * _BLOCK + column
                if distances[column] >= best and row < place < len(order):
                    low, high = min(order[row], order[place]), max(order[row], order[place])
                    if distances[column] > best or low < first or (low == first and high < second):
                        best, first, second = distances[column], low, high
                        reach = (best if manhattan else best**0.5) * (1 - 1e-12)
    return first, second


def most_distant_pair(features: np.ndarray, manhattan: bool = False) -> tuple[int, int]:
    """The two rows farthest apart, lower index first.

    No pair is farther apart than the sum of its distances from the centre, so only the rim is searched.
    """
    features = _checked(features)
    radii = np.linalg.norm(features - features.mean(axis=0), 1 if manhattan else 2, axis=1)
    order = np.argsort(-radii, kind="stable")
    padded = np.resize(order, (-(-len(order) // _BLOCK), _BLOCK))
    blocks = np.ascontiguousarray(features[padded].transpose(0, 2, 1))
    return _most_distant(features, order, radii[order], blocks, manhattan, np.empty(_BLOCK))
