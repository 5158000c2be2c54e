"""The picking loop against the plain quadratic one."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from mlpes.runtime.errors import InputError
from mlpes.sampling.picking import Picker, most_distant_pair

seeds, sizes = st.integers(0, 2**32 - 1), st.integers(2, 200)


def points(seed, count, lattice):
    """Points of a lattice repeat and tie exactly."""
    rng = np.random.default_rng(seed)
    return rng.integers(0, 4, (count, 3)).astype(float) if lattice else rng.standard_t(3, (count, 3))


def plain_picks(x, orders, weights, chosen, metric):
    distances = np.min([cdist(x, x[:, order], metric) for order in orders], axis=0)
    picks = list(chosen)
    while len(picks) < len(x):
        scores = weights * distances[:, picks].min(axis=1, initial=np.inf)
        scores[picks] = -1
        picks.append(int(scores.argmax()))
    return picks[len(chosen) :]


@given(seeds, sizes, st.booleans(), st.booleans(), st.booleans(), st.integers(0, 2))
def test_picks_equal_the_plain_loop(seed, count, lattice, manhattan, symmetric, already):
    x, rng = points(seed, count, lattice), np.random.default_rng(seed)
    orders = np.array(list(permutations(range(3))))[: 6 if symmetric else 1]
    weights = 2.0 ** rng.integers(-1, 2, count) if symmetric else np.ones(count)
    chosen = rng.permutation(count)[:already]
    picker = Picker(x, permutations=orders, weights=weights, chosen=chosen, manhattan=manhattan)
    picks = [*picker.take(picker.remaining // 2), *(picker.pick() for _ in range(picker.remaining))]
    assert picks == plain_picks(x, orders, weights, chosen, "cityblock" if manhattan else "euclidean")


@given(seeds, sizes, st.booleans(), st.booleans())
def test_most_distant_pair_equals_the_full_search(seed, count, lattice, manhattan):
    x = points(seed, count, lattice)
    distances = cdist(x, x, "cityblock" if manhattan else "euclidean") - np.tri(count) * 1e9
    assert most_distant_pair(x, manhattan) == np.unravel_index(distances.argmax(), distances.shape)


def test_points_added_between_picks_count_as_chosen():
    x = points(0, 100, False)
    picker = Picker(x)
    first = picker.take(10)
    picker.add([*first[:2], 50, 60])
    assert list(picker.take(20)) == list(Picker(x, chosen=[*first, 50, 60]).take(20))


def test_bad_requests_are_refused():
    with pytest.raises(InputError, match="more points than the 3"):
        Picker(np.eye(3)).take(4)
    with pytest.raises(InputError, match="finite numbers"):
        Picker(np.full((3, 2), np.nan))
    with pytest.raises(InputError, match="positive weight"):
        Picker(np.eye(3), weights=np.zeros(3))
