"""The radial functions of the kernels and their derivatives in the distance, over a row of distances.

Each fills out[m, :count] with the m-th derivative for m up to `order`, from a table of parameters.
"""

import math

import numpy as np

from mlpes.runtime.compiled import compiled, inner

DECAY, MATERN, WAVE, POWER = range(4)
MATERN_STRIDE = 6  # polynomial coefficients that one pass takes

_TAYLOR = tuple(1.0 / math.factorial(n) for n in range(12, -1, -1))
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_INVERSE_LOG2 = 1.0 / math.log(2.0)
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_SMALLEST_EXPONENT = -300.0  # as good as zero, and products of two such values are not subnormal


@inner
def exp_negative(x: float) -> float:
    """exp(x) for x <= 0 to double precision. Unlike the library's, it vectorises."""
    x = x if x > _SMALLEST_EXPONENT else _SMALLEST_EXPONENT
    shifted = x * _INVERSE_LOG2 + _ROUNDER
    halvings = shifted - _ROUNDER
    rest = (x - halvings * _LOG2_HIGH) - halvings * _LOG2_LOW
    series = 1.0 / 6227020800.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)


@compiled
def _decay(table: np.ndarray, s: np.ndarray, count: int, order: int, out: np.ndarray) -> None:
    """exp(-rate s): Gaussian in the squared distance, Laplacian in the Manhattan distance."""
    rate = table[0, 0]
    for k in range(count):
        out[0, k] = exp_negative(-rate * s[k])
    for m in range(order):
        lower, higher = out[m], out[m + 1]
        for k in range(count):
            higher[k] = -rate * lower[k]


@compiled
def _matern(table: np.ndarray, s: np.ndarray, count: int, order: int, out: np.ndarray) -> None:
    """exp(-u) polynomial(u) / u**pole, with u = sqrt(s) / sigma; a row is 1/sigma, pole, coefficients."""
    u, decay, inverse_sigma = out[4], out[5], table[0, 0]
    for k in range(count):
        u[k] = scaled = math.sqrt(s[k]) * inverse_sigma
        decay[k] = exp_negative(-scaled)
    for m in range(order + 1):
        row, factors = out[m], table[m]
        for k in range(count):
            row[k] = 0.0
        for n in range(2, len(factors), MATERN_STRIDE):
            a, b, c, d, e, f = (
                factors[n],
                factors[n + 1],
                factors[n + 2],
                factors[n + 3],
                factors[n + 4],
                factors[n + 5],
            )
            for k in range(count):
                t = u[k]
                row[k] = row[k] * (t * t * t) ** 2 + decay[k] * (
                    ((((a * t + b) * t + c) * t + d) * t + e) * t + f
                )
        for _ in range(int(table[m, 1])):
            # At a centre itself the pole multiplies a vanishing difference.
            for k in range(count):
                row[k] = row[k] / u[k] if u[k] > 1e-13 else 0.0


@compiled
def _cosine_derivative(z2: float, m: int) -> float:
    """The m-th derivative of cos(sqrt(z2)) in z2."""
    if z2 < 1.0:
        term, total = 1.0, 0.0
        for n in range(m):
            term *= -0.5 / (2 * n + 1)
        for n in range(12):
            total += term
            term *= -z2 / (2 * (n + 1) * (2 * (n + m) + 1))
        return total
    z = math.sqrt(z2)
    lower, higher = math.cos(z), -0.5 * math.sin(z) / z
    for n in range(m):
        lower, higher = higher, -((4 * n + 2) * higher + lower) / (4 * z2)
    return lower


@compiled
def _wave(table: np.ndarray, s: np.ndarray, count: int, order: int, out: np.ndarray) -> None:
    """exp(-rate s + depth (cos(sqrt(w2 s)) - 1)): the periodic and the decaying kernel."""
    rate, depth, w2 = table[0, 0], table[0, 1], table[0, 2]
    for k in range(count):
        value = math.exp(-rate * s[k] + depth * (_cosine_derivative(w2 * s[k], 0) - 1.0))
        out[0, k] = value
        if order > 0:
            g1 = depth * w2 * _cosine_derivative(w2 * s[k], 1) - rate
            g2 = depth * w2 * w2 * _cosine_derivative(w2 * s[k], 2)
            g3 = depth * w2 * w2 * w2 * _cosine_derivative(w2 * s[k], 3)
            out[1, k] = value * g1
            out[2, k] = value * (g2 + g1 * g1)
            out[3, k] = value * (g3 + g1 * (3.0 * g2 + g1 * g1))


@compiled
def _power(table: np.ndarray, s: np.ndarray, count: int, order: int, out: np.ndarray) -> None:
    """(s + c)**degree. With c = 0 and degree 1 it is the distance itself."""
    offset, degree, factor = table[0, 0], int(table[0, 1]), 1.0
    for m in range(order + 1):
        row = out[m]
        for k in range(count):
            row[k] = factor
        for _ in range(degree - m):
            for k in range(count):
                row[k] *= s[k] + offset
        factor *= degree - m


RADIAL_ROWS = 6  # four derivatives and two rows of scratch


@compiled
def radial(shape: int, table: np.ndarray, s: np.ndarray, count: int, order: int, out: np.ndarray) -> None:
    """Fill `out` (RADIAL_ROWS, any) with the derivatives up to `order` at the first `count` distances."""
    if shape == DECAY:
        _decay(table, s, count, order, out)
    elif shape == MATERN:
        _matern(table, s, count, order, out)
    elif shape == WAVE:
        _wave(table, s, count, order, out)
    else:
        _power(table, s, count, order, out)
