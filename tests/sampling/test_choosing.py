"""`mlpes.sample` and the sizes of subsets."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlpes
from mlpes.sampling.splits import count_of, folds, pair_sizes

CASE = Path(__file__).parents[1] / "cli" / "mlatom_cases" / "sampling"


@pytest.mark.parametrize(
    ("method", "size", "name"), [("structure-based", 32, "sbs"), ("farthest-point", 0.25, "fps")]
)
def test_lists_equal_mlatoms(method, size, name):
    data, reference = mlpes.read(CASE / "geoms.xyz"), mlpes.read(CASE / "eq.xyz").xyz[0]
    expected = np.loadtxt(CASE / "expected" / f"itrain_{name}.dat") - 1
    np.testing.assert_array_equal(mlpes.sample(data, size, method, reference=reference), expected)


@given(
    st.sampled_from(["structure-based", "farthest-point", "random", "none"]),
    st.integers(1, 4),
    st.integers(1, 20),
    st.integers(1, 21),
)
def test_extending_adds_distinct_points(method, slices, first, more):
    x = np.random.default_rng(first).integers(0, 3, (41, 2))
    old = mlpes.sample(x, first, method, slices=slices)
    new = mlpes.sample(x, more, method, slices=slices, chosen=old)
    assert len({*old, *new}) == first + more
    if slices == 1 and (method != "farthest-point" or first > 1):
        assert [*old, *new] == list(mlpes.sample(x, first + more, method))


@pytest.mark.parametrize("method", ["random", "structure-based"])
def test_other_slices_make_up_for_one_that_is_used_up(method):
    new = mlpes.sample(1 + np.arange(30.0)[:, None], 12, method, slices=3, chosen=range(9))
    assert np.bincount(new // 10).tolist() == [1, 7, 4]


def test_slices_share_the_points_among_shells(ch3cl):
    data = ch3cl[:3000]
    plain, sliced = (data.energies[mlpes.sample(data, 90, "structure-based", slices=n)] for n in (1, 3))
    assert np.median(sliced) < np.median(plain)


def test_sizes_follow_mlatom():
    assert [count_of(size, 10) for size in (0.25, 0.35, 0.24, 1, 7)] == [3, 4, 2, 1, 7]
    assert [pair_sizes(*given, 61) for given in ((None, None), (None, 11), (0.5, 3))] == [
        (49, 12),
        (50, 11),
        (31, 3),
    ]
    assert [len(fold) for fold in folds(np.arange(11), 3)] == [4, 4, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 6}, "cannot choose 6 points from 5"),
        ({"count": 1.5}, "neither a whole number nor a fraction"),
        ({"count": np.nan}, "neither a whole number nor a fraction"),
        ({"chosen": [5]}, "indices from 0 to 4"),
        ({"method": "best"}, "unknown sampling 'best'"),
        ({"method": "balanced"}, "needs geometries"),
        ({"slices": 6}, "cannot cut 5 points into 6 slices"),
    ],
)
def test_bad_requests_are_refused(arguments, message):
    with pytest.raises(mlpes.InputError, match=message):
        mlpes.sample(np.eye(5), **{"count": 2, "method": "random", **arguments})
