"""The routines of an exported surface, in the part of Python that `translation` turns into C and Fortran.

They are never run as Python. A model is records in the table INTEGERS, whose fields are counts or places
in INTEGERS and REALS; `tables` writes them. Loops over a block have a fixed length and sum into one
accumulator a lane, so that compilers vectorise them without being allowed to reorder arithmetic.
"""

from math import acos, cos, exp, log, sin, sqrt

from mlpes.descriptors import operations as step
from mlpes.krr import distances
from mlpes.krr import radial as shapes

Given = list[float]  # an array that a routine only reads
Filled = list[float]

BLOCK = 64
LIST_COUNT, LIST_ITEMS = range(2)
LEVEL_FORMULA, LEVEL_SORTING, LEVEL_PRIOR, LEVEL_SUMS, LEVEL_GUARD = range(5)
FORMULA_INPUTS, FORMULA_STEPS, FORMULA_CODES, FORMULA_CONSTANTS, FORMULA_OUTPUTS = range(5)
GUARD_DENSITY, GUARD_BLEND, GUARD_THRESHOLD, GUARD_FEATURE = range(4)
SORTING_SETS, SORTING_OWN, SORTING_COUPLINGS, SORTING_POWER, SORTING_CHARGES = range(5)
(
    SUM_METRIC, SUM_SHAPE, SUM_TABLE, SUM_ROW, SUM_COPIES, SUM_WIDTH, SUM_COLUMNS, SUM_SCALES,
    SUM_NORMALISED, SUM_BLOCKS, SUM_CENTRES, SUM_WEIGHTS, SUM_DIRECTIONS, SUM_TAILS,
) = range(14)  # fmt: skip

# Each model has its own values of these.
INTEGERS: list[int] = []
REALS: list[float] = []
ATOMS = LEVELS = MOST_SLOTS = MOST_FEATURES = 0


def zeros(count: int) -> Filled:
    return [0.0] * count


def evaluate(xyz: Given, wanted: int, energy: Filled, gradient: Filled) -> None:
    """The energy and, if wanted is 1, its gradient: the sum over the levels of theory."""
    energy[0] = 0.0
    for i in range(3 * ATOMS):
        gradient[i] = 0.0
    for n in range(INTEGERS[LEVELS + LIST_COUNT]):
        add_level(INTEGERS[LEVELS + LIST_ITEMS + n], xyz, wanted, energy, gradient)


def add_level(level: int, xyz: Given, wanted: int, energy: Filled, gradient: Filled) -> None:
    """Geometry to features to kernel sums, and back for the gradient."""
    places, slots, slopes, adjoints = (
        zeros(ATOMS),
        zeros(MOST_SLOTS),
        zeros(2 * MOST_SLOTS),
        zeros(MOST_SLOTS),
    )
    x, value, dx = zeros(MOST_FEATURES), zeros(1), zeros(MOST_FEATURES)
    formula, sorting, sums = (
        INTEGERS[level + LEVEL_FORMULA],
        INTEGERS[level + LEVEL_SORTING],
        INTEGERS[level + LEVEL_SUMS],
    )
    for i in range(ATOMS):
        places[i] = i
    if sorting >= 0:
        sort_atoms(sorting, xyz, places)
        for i in range(ATOMS):
            slots[3 * ATOMS + int(places[i])] = REALS[INTEGERS[sorting + SORTING_CHARGES] + i]
    for i in range(ATOMS):
        for k in range(3):
            slots[3 * int(places[i]) + k] = xyz[3 * i + k]
    forward(formula, slots, slopes, x)
    for n in range(INTEGERS[sums + LIST_COUNT]):
        add_sum(INTEGERS[sums + LIST_ITEMS + n], x, wanted, value, dx)
    value[0] += REALS[INTEGERS[level + LEVEL_PRIOR]]
    if INTEGERS[level + LEVEL_GUARD] >= 0:
        apply_guard(INTEGERS[level + LEVEL_GUARD], x, wanted, value, dx)
    energy[0] += value[0]
    if wanted == 1:
        backward(formula, slopes, dx, adjoints)
        for i in range(ATOMS):
            for k in range(3):
                gradient[3 * i + k] += adjoints[3 * int(places[i]) + k]


def apply_guard(guard: int, x: Given, wanted: int, value: Filled, dx: Filled) -> None:
    """Where the training data are sparse, blend the learned value into a wall."""
    density, density_slope = zeros(1), zeros(MOST_FEATURES)
    slots, slopes, adjoints, one = zeros(MOST_SLOTS), zeros(2 * MOST_SLOTS), zeros(MOST_SLOTS), zeros(1)
    blend, feature = INTEGERS[guard + GUARD_BLEND], INTEGERS[guard + GUARD_FEATURE]
    add_sum(INTEGERS[guard + GUARD_DENSITY], x, 0, density, density_slope)
    if density[0] < REALS[INTEGERS[guard + GUARD_THRESHOLD]]:
        slots[0], slots[1], slots[2], one[0] = value[0], density[0], x[feature], 1.0
        forward(blend, slots, slopes, value)
        if wanted == 1:
            add_sum(INTEGERS[guard + GUARD_DENSITY], x, 1, density, density_slope)
            backward(blend, slopes, one, adjoints)
            for f in range(MOST_FEATURES):
                dx[f] = adjoints[0] * dx[f] + adjoints[1] * density_slope[f]
            dx[feature] += adjoints[2]


def sort_atoms(sorting: int, xyz: Given, places: Filled) -> None:
    """Where each atom goes when the atoms of each set are put in descending order of their scores."""
    scores = zeros(ATOMS)
    for i in range(ATOMS):
        scores[i] = REALS[INTEGERS[sorting + SORTING_OWN] + i]
        for j in range(ATOMS):
            if j != i:
                square = 0.0
                for k in range(3):
                    square += (xyz[3 * i + k] - xyz[3 * j + k]) * (xyz[3 * i + k] - xyz[3 * j + k])
                coupling = REALS[INTEGERS[sorting + SORTING_COUPLINGS] + ATOMS * i + j]
                scores[i] += coupling / sqrt(square) ** REALS[INTEGERS[sorting + SORTING_POWER]]
    sets = INTEGERS[sorting + SORTING_SETS]
    for n in range(INTEGERS[sets + LIST_COUNT]):
        members = INTEGERS[sets + LIST_ITEMS + n]
        for k in range(INTEGERS[members + LIST_COUNT]):
            i, ahead = INTEGERS[members + LIST_ITEMS + k], 0
            for m in range(INTEGERS[members + LIST_COUNT]):
                j = INTEGERS[members + LIST_ITEMS + m]
                if scores[j] > scores[i] or (scores[j] >= scores[i] and j < i):
                    ahead += 1
            places[i] = INTEGERS[members + LIST_ITEMS + ahead]


def forward(formula: int, slots: Filled, slopes: Filled, outputs: Filled) -> None:
    """Run a formula's steps on the arguments in the first slots, keeping each step's two derivatives."""
    for k in range(INTEGERS[formula + FORMULA_STEPS]):
        code, at = INTEGERS[formula + FORMULA_CODES] + 3 * k, INTEGERS[formula + FORMULA_CONSTANTS] + 3 * k
        operation, a, b, by_b = INTEGERS[code], slots[INTEGERS[code + 1]], slots[INTEGERS[code + 2]], 0.0
        if operation == step.LINEAR:
            by_a, by_b = REALS[at], REALS[at + 1]
            value = by_a * a + by_b * b + REALS[at + 2]
        elif operation == step.PRODUCT:
            value, by_a, by_b = a * b, b, a
        elif operation == step.SQUARED_DIFFERENCE:
            value, by_a, by_b = (a - b) * (a - b), 2.0 * (a - b), 2.0 * (b - a)
        elif operation == step.POWER:
            value = a ** REALS[at]
            by_a = REALS[at] * value / a
        elif operation == step.EXP:
            value = exp(a)
            by_a = value
        elif operation == step.LOG:
            value, by_a = log(a), 1.0 / a
        elif operation == step.ARCCOS:
            value, by_a = acos(a), -1.0 / sqrt(1.0 - a * a)
        elif operation == step.SMOOTH_STEP:
            t = min(max(a, 0.0), 1.0)
            value = t * t * t * t * (35.0 + t * (t * (70.0 - 20.0 * t) - 84.0))
            by_a = 140.0 * t * t * t * (1.0 - t) * (1.0 - t) * (1.0 - t)
        else:
            t = exp(-abs(a))
            value, by_a = max(a, 0.0) + log(1.0 + t), (1.0 if a > 0.0 else t) / (1.0 + t)
        slots[INTEGERS[formula + FORMULA_INPUTS] + k], slopes[2 * k], slopes[2 * k + 1] = value, by_a, by_b
    listed = INTEGERS[formula + FORMULA_OUTPUTS]
    for k in range(INTEGERS[listed + LIST_COUNT]):
        outputs[k] = slots[INTEGERS[listed + LIST_ITEMS + k]]


def backward(formula: int, slopes: Given, weights: Given, adjoints: Filled) -> None:
    """Add the derivative of the weighted outputs in every slot."""
    listed, steps = INTEGERS[formula + FORMULA_OUTPUTS], INTEGERS[formula + FORMULA_STEPS]
    for k in range(INTEGERS[listed + LIST_COUNT]):
        adjoints[INTEGERS[listed + LIST_ITEMS + k]] += weights[k]
    for n in range(steps):
        k = steps - 1 - n
        code, adjoint = (
            INTEGERS[formula + FORMULA_CODES] + 3 * k,
            adjoints[INTEGERS[formula + FORMULA_INPUTS] + k],
        )
        adjoints[INTEGERS[code + 1]] += adjoint * slopes[2 * k]
        adjoints[INTEGERS[code + 2]] += adjoint * slopes[2 * k + 1]


def add_sum(term: int, x: Given, wanted: int, value: Filled, dx: Filled) -> None:
    """Add a sum of kernels over all centres and all permuted copies of the features, and its gradient."""
    view, slope, total = zeros(MOST_FEATURES), zeros(MOST_FEATURES), zeros(1)
    norm, log_slope = zeros(1), zeros(MOST_FEATURES)
    width, scales = INTEGERS[term + SUM_WIDTH], INTEGERS[term + SUM_SCALES]
    norm[0] = 1.0
    if INTEGERS[term + SUM_NORMALISED] == 1:
        find_norm(term, x, norm, log_slope)
    for p in range(INTEGERS[term + SUM_COPIES]):
        columns = INTEGERS[term + SUM_COLUMNS] + p * width
        for f in range(width):
            view[f] = REALS[scales + f] * x[INTEGERS[columns + f]]
        add_centres(term, view, wanted, total, slope)
        for f in range(width * wanted):
            dx[INTEGERS[columns + f]] += norm[0] * REALS[scales + f] * slope[f]
    value[0] += norm[0] * total[0]
    for f in range(MOST_FEATURES):
        dx[f] += norm[0] * total[0] * log_slope[f]


def find_norm(term: int, x: Given, norm: Filled, log_slope: Filled) -> None:
    """One over the root of the invariant kernel between x and itself, and the gradient of its logarithm."""
    s, rows, total = zeros(BLOCK), zeros(3 * BLOCK), 0.0
    metric, width = INTEGERS[term + SUM_METRIC], INTEGERS[term + SUM_WIDTH]
    first, scales = INTEGERS[term + SUM_COLUMNS], INTEGERS[term + SUM_SCALES]
    for p in range(INTEGERS[term + SUM_COPIES]):
        s[0] = 0.0
        for f in range(width):
            a, b = (
                REALS[scales + f] * x[INTEGERS[first + p * width + f]],
                REALS[scales + f] * x[INTEGERS[first + f]],
            )
            s[0] += (
                (a - b) * (a - b)
                if metric == distances.SQUARED
                else abs(a - b)
                if metric == distances.MANHATTAN
                else a * b
            )
        radial(term, 1, s, rows)
        total += rows[0]
        for f in range(width):
            moved, fixed = INTEGERS[first + p * width + f], INTEGERS[first + f]
            a, b = REALS[scales + f] * x[moved], REALS[scales + f] * x[fixed]
            if metric == distances.SQUARED:
                by_a = 2.0 * (a - b)
            elif metric == distances.MANHATTAN:
                by_a = 1.0 if a > b else -1.0 if a < b else 0.0
            else:
                by_a = b
            log_slope[moved] += rows[BLOCK] * REALS[scales + f] * by_a
            log_slope[fixed] += rows[BLOCK] * REALS[scales + f] * (a if metric == distances.DOT else -by_a)
    norm[0] = 1.0 / sqrt(total)
    for f in range(MOST_FEATURES):
        log_slope[f] *= -0.5 / total


def add_centres(term: int, view: Given, wanted: int, total: Filled, slope: Filled) -> None:
    """Add the kernels of one copy of the features to total; slope gets their gradient."""
    s, rows, along, factors = zeros(BLOCK), zeros(3 * BLOCK), zeros(BLOCK), zeros(BLOCK)
    values, moments = zeros(BLOCK), zeros(MOST_FEATURES * BLOCK)
    metric, width, directed = (
        INTEGERS[term + SUM_METRIC],
        INTEGERS[term + SUM_WIDTH],
        int(INTEGERS[term + SUM_DIRECTIONS] >= 0),
    )
    for n in range(INTEGERS[term + SUM_BLOCKS]):
        centres, weights = (
            INTEGERS[term + SUM_CENTRES] + n * width * BLOCK,
            INTEGERS[term + SUM_WEIGHTS] + n * BLOCK,
        )
        directions = INTEGERS[term + SUM_DIRECTIONS] + n * width * BLOCK
        find_distances(metric, width, centres, view, s)
        radial(term, wanted + directed, s, rows)
        for k in range(BLOCK):
            values[k] += REALS[weights + k] * rows[k]
            factors[k] = REALS[weights + k] * rows[BLOCK + k]
        if directed == 1:
            find_projections(metric, width, centres, directions, view, along)
            for k in range(BLOCK):
                values[k] += along[k] * rows[BLOCK + k]
                factors[k] += along[k] * rows[2 * BLOCK + k]
            mixed = -2.0 if metric == distances.SQUARED else 1.0
            for f in range(width * wanted):
                for k in range(BLOCK):
                    moments[f * BLOCK + k] += mixed * rows[BLOCK + k] * REALS[directions + f * BLOCK + k]
        add_moments(metric, width * wanted, centres, view, factors, moments)
    for k in range(BLOCK):
        total[0] += values[k]
    for f in range(width * wanted):
        slope[f] = 0.0
        for k in range(BLOCK):
            slope[f] += moments[f * BLOCK + k]


def find_distances(metric: int, width: int, centres: int, view: Given, s: Filled) -> None:
    """The squared distance, the Manhattan distance or the dot product, to each centre of a block."""
    for k in range(BLOCK):
        s[k] = 0.0
    for f in range(width):
        own, at = view[f], centres + f * BLOCK
        if metric == distances.SQUARED:
            for k in range(BLOCK):
                s[k] += (own - REALS[at + k]) * (own - REALS[at + k])
        elif metric == distances.MANHATTAN:
            for k in range(BLOCK):
                s[k] += abs(own - REALS[at + k])
        else:
            for k in range(BLOCK):
                s[k] += own * REALS[at + k]


def find_projections(
    metric: int, width: int, centres: int, directions: int, view: Given, along: Filled
) -> None:
    """The derivative of each distance along its centre's direction, which learned gradients bring."""
    for k in range(BLOCK):
        along[k] = 0.0
    same, mixed = 2.0 if metric == distances.SQUARED else 0.0, -2.0 if metric == distances.SQUARED else 1.0
    for f in range(width):
        own = mixed * view[f]
        for k in range(BLOCK):
            along[k] += (same * REALS[centres + f * BLOCK + k] + own) * REALS[directions + f * BLOCK + k]


def add_moments(metric: int, width: int, centres: int, view: Given, factors: Given, moments: Filled) -> None:
    """Add the factors times the derivatives of the distances."""
    same, mixed = 2.0 if metric == distances.SQUARED else 0.0, -2.0 if metric == distances.SQUARED else 1.0
    for f in range(width):
        own, at = view[f], centres + f * BLOCK
        if metric == distances.MANHATTAN:
            for k in range(BLOCK):
                moments[f * BLOCK + k] += factors[k] * (int(own > REALS[at + k]) - int(own < REALS[at + k]))
        else:
            for k in range(BLOCK):
                moments[f * BLOCK + k] += factors[k] * (same * own + mixed * REALS[at + k])


def radial(term: int, order: int, s: Given, rows: Filled) -> None:
    """Row m gets the m-th derivative of the kernel in the distance, for m up to order."""
    shape, table = INTEGERS[term + SUM_SHAPE], INTEGERS[term + SUM_TABLE]
    if shape == shapes.DECAY:
        rate = REALS[table]
        decay(rate, INTEGERS[term + SUM_TAILS], s, rows)
        for k in range(BLOCK):
            rows[BLOCK + k], rows[2 * BLOCK + k] = -rate * rows[k], rate * rate * rows[k]
    elif shape == shapes.MATERN:
        matern(table, INTEGERS[term + SUM_ROW], order, s, rows)
    elif shape == shapes.WAVE:
        wave(table, s, rows)
    else:
        factor, degree = 1.0, int(REALS[table + 1])
        for m in range(order + 1):
            for k in range(BLOCK):
                rows[m * BLOCK + k] = factor
                for _ in range(degree - m):
                    rows[m * BLOCK + k] *= s[k] + REALS[table]
            factor *= degree - m


def decay(rate: float, tails: int, s: Given, values: Filled) -> None:
    """exp(-rate s) from a short series: to 1e-16 absolute or, if the tails matter, to 1e-11 relative."""
    most, scale = 300.0 if tails == 1 else 40.0, -1.0 / 2048.0 if tails == 1 else -1.0 / 64.0
    for k in range(BLOCK):
        values[k] = min(rate * s[k], most)
    for k in range(BLOCK):
        t = values[k] * scale
        e = 1.0 / 720.0 + t * (1.0 / 5040.0 + t * (1.0 / 40320.0 + t * (1.0 / 362880.0)))
        values[k] = t + t * t * (0.5 + t * (1.0 / 6.0 + t * (1.0 / 24.0 + t * (1.0 / 120.0 + t * e))))
    # Each product doubles the argument of exp - 1, and each square that of exp.
    for k in range(BLOCK):
        e = values[k] * (2.0 + values[k])
        e *= 2.0 + e
        e *= 2.0 + e
        e *= 2.0 + e
        e *= 2.0 + e
        values[k] = 1.0 + e * (2.0 + e)
    if tails == 1:
        for k in range(BLOCK):
            e = values[k] * values[k]
            e *= e
            e *= e
            e *= e
            values[k] = e * e


def matern(table: int, length: int, order: int, s: Given, rows: Filled) -> None:
    """exp(-u) polynomial(u) / u**pole with u = sqrt(s) / sigma; a row is 1 / sigma, pole, coefficients."""
    u, series = zeros(BLOCK), zeros(BLOCK)
    for k in range(BLOCK):
        u[k] = sqrt(s[k]) * REALS[table]
    for k in range(BLOCK):
        rows[k] = exp(-min(u[k], 300.0))
    for n in range(order + 1):
        m = order - n
        for k in range(BLOCK):
            series[k] = 0.0
        for j in range(length - 2):
            for k in range(BLOCK):
                series[k] = series[k] * u[k] + REALS[table + m * length + 2 + j]
        for _ in range(int(REALS[table + m * length + 1])):
            for k in range(BLOCK):
                series[k] = series[k] / max(u[k], 1e-13) if u[k] > 1e-13 else 0.0
        for k in range(BLOCK):
            rows[m * BLOCK + k] = series[k] * rows[k]


def wave(table: int, s: Given, rows: Filled) -> None:
    """exp(-rate s + depth (cos(sqrt(w2 s)) - 1)): the periodic and the decaying kernel."""
    rate, depth, w2 = REALS[table], REALS[table + 1], REALS[table + 2]
    for k in range(BLOCK):
        square = w2 * s[k]
        z = sqrt(square)
        if square < 1e-3:
            once = square * (1.0 / 12.0 + square * (square / 10080.0 - 1.0 / 240.0)) - 0.5
            twice = 1.0 / 12.0 + square * (square / 3360.0 - 1.0 / 120.0)
        else:
            once = -0.5 * sin(z) / z
            twice = -(2.0 * once + cos(z)) / (4.0 * square)
        rows[k], rise = exp(depth * (cos(z) - 1.0) - rate * s[k]), depth * w2 * once - rate
        rows[BLOCK + k], rows[2 * BLOCK + k] = (
            rows[k] * rise,
            rows[k] * (depth * w2 * w2 * twice + rise * rise),
        )
