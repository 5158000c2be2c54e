"""The compiled loops that run a formula forwards and backwards."""

import math

import numpy as np

from mlpes.descriptors.operations import (
    ARCCOS,
    EXP,
    LINEAR,
    LOG,
    POWER,
    PRODUCT,
    SMOOTH_STEP,
    SQUARED_DIFFERENCE,
)
from mlpes.runtime.compiled import compiled, inner


@inner
def _unary(operation: int, a: float, p: float) -> tuple[float, float, float]:
    """The value and two derivatives."""
    if operation == POWER:
        value = (
            math.sqrt(a) if p == 0.5 else 1.0 / math.sqrt(a) if p == -0.5 else 1.0 / a if p == -1 else a**p
        )
        inverse = 1.0 / a
        return value, p * value * inverse, p * (p - 1.0) * value * inverse * inverse
    if operation == EXP:
        value = math.exp(a)
        return value, value, value
    if operation == LOG:
        return math.log(a), 1.0 / a, -1.0 / (a * a)
    if operation == ARCCOS:
        first = -1.0 / math.sqrt(1.0 - a * a)
        return math.acos(a), first, a * first * first * first
    if operation == SMOOTH_STEP:
        t = min(max(a, 0.0), 1.0)
        bump = t * (1.0 - t)
        value = t * t * t * t * (35.0 + t * (-84.0 + t * (70.0 - 20.0 * t)))
        return value, 140.0 * bump * bump * bump, 420.0 * bump * bump * (1.0 - 2.0 * t)
    small = math.exp(-abs(a))
    share = 1.0 / (1.0 + small)
    return max(a, 0.0) + math.log1p(small), share if a > 0 else small * share, small * share * share


@compiled
def _forward(codes: np.ndarray, constants: np.ndarray, arguments: np.ndarray, slots: np.ndarray) -> None:
    """Fill each slot's row with its value and its derivatives in a, b, aa, ab and bb."""
    first = len(arguments)
    for k in range(first):
        slots[k, 0] = arguments[k]
    for k in range(len(codes)):
        operation, a, b, p = codes[k, 0], slots[codes[k, 1], 0], slots[codes[k, 2], 0], constants[k, 0]
        if operation == LINEAR:
            row = (p * a + constants[k, 1] * b + constants[k, 2], p, constants[k, 1], 0.0, 0.0, 0.0)
        elif operation == PRODUCT:
            row = (a * b, b, a, 0.0, 1.0, 0.0)
        elif operation == SQUARED_DIFFERENCE:
            row = ((a - b) * (a - b), 2.0 * (a - b), 2.0 * (b - a), 2.0, -2.0, 2.0)
        else:
            value, once, twice = _unary(operation, a, p)
            row = (value, once, 0.0, twice, 0.0, 0.0)
        for n in range(6):
            slots[first + k, n] = row[n]


@compiled
def _backward(
    codes: np.ndarray, outputs: np.ndarray, slots: np.ndarray, weights: np.ndarray, adjoints: np.ndarray
) -> None:
    """The derivative of the weighted outputs in every slot."""
    first = len(slots) - len(codes)
    for k in range(len(slots)):
        adjoints[k] = 0.0
    for k in range(len(outputs)):
        adjoints[outputs[k]] += weights[k]
    for k in range(len(codes) - 1, -1, -1):
        adjoints[codes[k, 1]] += adjoints[first + k] * slots[first + k, 1]
        adjoints[codes[k, 2]] += adjoints[first + k] * slots[first + k, 2]


@compiled
def _spread(codes: np.ndarray, slots: np.ndarray, tangents: np.ndarray) -> None:
    """The derivative of every slot in the arguments."""
    first = tangents.shape[1]
    for k in range(first):
        for n in range(first):
            tangents[k, n] = 1.0 if k == n else 0.0
    for k in range(len(codes)):
        a, b, out = tangents[codes[k, 1]], tangents[codes[k, 2]], tangents[first + k]
        by_a, by_b = slots[first + k, 1], slots[first + k, 2]
        for n in range(first):
            out[n] = by_a * a[n] + by_b * b[n]


@compiled
def fill_values(
    codes: np.ndarray, constants: np.ndarray, outputs: np.ndarray, arguments: np.ndarray, out: np.ndarray
) -> None:
    slots = np.empty((arguments.shape[1] + len(codes), 6))
    for i in range(len(arguments)):
        _forward(codes, constants, arguments[i], slots)
        for k in range(len(outputs)):
            out[i, k] = slots[outputs[k], 0]


@compiled
def fill_gradients(
    codes: np.ndarray,
    constants: np.ndarray,
    outputs: np.ndarray,
    arguments: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    size = arguments.shape[1] + len(codes)
    slots, adjoints = np.empty((size, 6)), np.empty(size)
    for i in range(len(arguments)):
        _forward(codes, constants, arguments[i], slots)
        _backward(codes, outputs, slots, weights[i], adjoints)
        for k in range(out.shape[1]):
            out[i, k] = adjoints[k]


@compiled
def fill_jacobians(
    codes: np.ndarray, constants: np.ndarray, outputs: np.ndarray, arguments: np.ndarray, out: np.ndarray
) -> None:
    inputs = arguments.shape[1]
    slots, tangents = np.empty((inputs + len(codes), 6)), np.empty((inputs + len(codes), inputs))
    for i in range(len(arguments)):
        _forward(codes, constants, arguments[i], slots)
        _spread(codes, slots, tangents)
        for k in range(len(outputs)):
            for n in range(inputs):
                out[i, n, k] = tangents[outputs[k], n]


@compiled
def add_hessians(
    codes: np.ndarray,
    constants: np.ndarray,
    outputs: np.ndarray,
    arguments: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    inputs = arguments.shape[1]
    size = inputs + len(codes)
    slots, adjoints, tangents = np.empty((size, 6)), np.empty(size), np.empty((size, inputs))
    for i in range(len(arguments)):
        _forward(codes, constants, arguments[i], slots)
        _backward(codes, outputs, slots, weights[i], adjoints)
        _spread(codes, slots, tangents)
        for k in range(len(codes)):
            weight, a, b = adjoints[inputs + k], codes[k, 1], codes[k, 2]
            if codes[k, 0] == LINEAR or weight == 0:
                continue
            aa, ab, bb = slots[inputs + k, 3], slots[inputs + k, 4], slots[inputs + k, 5]
            for row in range(inputs):
                of_a, of_b = weight * tangents[a, row], weight * tangents[b, row]
                if of_a != 0 or of_b != 0:  # A step depends on few arguments.
                    by_a, by_b = aa * of_a + ab * of_b, ab * of_a + bb * of_b
                    for n in range(inputs):
                        out[i, row, n] += by_a * tangents[a, n] + by_b * tangents[b, n]
