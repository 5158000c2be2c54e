import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv

from mlpes.krr.kernels import Kernel
from mlpes.krr.matrices import distance_matrix, kernel_matrix, zero_triangle
from mlpes.krr.neighbours import neighbour_distances
from mlpes.krr.radial import exp_negative
from mlpes.runtime.errors import InputError


def bessel_matern(order, u):
    nu = order + 0.5
    return 2 ** (1 - nu) / gamma(nu) * u**nu * kv(nu, u)


TEXTBOOK = {
    Kernel("gaussian", 0.9): lambda x, z: np.exp(-(cdist(x, z) ** 2) / 1.62),
    Kernel("laplacian", 2.0): lambda x, z: np.exp(-cdist(x, z, "cityblock") / 2),
    Kernel("exponential", 2.0): lambda x, z: np.exp(-cdist(x, z) / 2),
    Kernel("matern", 0.5, 1): lambda x, z: bessel_matern(1, 2 * cdist(x, z)),
    Kernel("matern", 0.5, 2): lambda x, z: bessel_matern(2, 2 * cdist(x, z)),
    Kernel("matern", 0.2, 8): lambda x, z: bessel_matern(8, 5 * cdist(x, z)),
    Kernel("periodic", 1.5, period=4): lambda x, z: np.exp(-2 * np.sin(np.pi * cdist(x, z) / 4) ** 2 / 2.25),
    Kernel("decaying", 2, period=3, sigmap=1): lambda x, z: np.exp(
        -(cdist(x, z) ** 2) / 8 - 2 * np.sin(np.pi * cdist(x, z) / 3) ** 2
    ),
    Kernel("linear"): lambda x, z: x @ z.T,
    Kernel("polynomial", c=1.5, degree=4): lambda x, z: (x @ z.T + 1.5) ** 4,
}


@given(st.floats(-299, 0))
def test_the_fast_exponential_has_full_precision(x):
    assert exp_negative(x) == pytest.approx(math.exp(x), rel=5e-16, abs=0)


@pytest.mark.parametrize("kernel", TEXTBOOK, ids=lambda kernel: f"{kernel.name}{kernel.nn}")
def test_kernels_equal_their_formulas_and_derivatives_equal_differences(kernel):
    random = np.random.default_rng(0)
    x, z = random.random((9, 7)), random.random((300, 7))
    np.testing.assert_allclose(kernel_matrix(kernel, x, z), TEXTBOOK[kernel](x, z), rtol=1e-12)
    s, step = np.linspace(0.1, 3, 30), 1e-6
    numeric = (kernel.derivatives(s + step, 2) - kernel.derivatives(s - step, 2)) / (2 * step)
    np.testing.assert_allclose(kernel.derivatives(s, 3)[1:], numeric, rtol=1e-6, atol=1e-8)


@given(st.integers(1, 14), st.integers(1, 600), st.integers(1, 13))
def test_distances_are_right_at_every_size(rows, columns, width):
    random = np.random.default_rng(rows)
    x, z = random.normal(size=(rows, width)), random.normal(size=(columns, width))
    np.testing.assert_allclose(distance_matrix("squared", x, z), cdist(x, z, "sqeuclidean"), rtol=1e-13)
    orders, rank = np.array([np.arange(width), np.arange(width)[::-1]]), min(3, columns)
    nearest = np.minimum(cdist(x, z), cdist(x[:, ::-1], z))
    np.testing.assert_allclose(neighbour_distances(x, z, orders, rank), np.sort(nearest)[:, rank - 1])


def test_a_large_triangle_starts_as_writable_zeros():
    matrix = zero_triangle(6000)
    matrix[-1, 0] = 2.0
    assert matrix[-1].sum() == 2.0


@pytest.mark.parametrize("bad", [{"name": "gauss"}, {"sigma": 0}, {"sigma": math.nan}, {"nn": -1}])
def test_impossible_kernels_are_refused(bad):
    with pytest.raises(InputError):
        Kernel(**bad)
