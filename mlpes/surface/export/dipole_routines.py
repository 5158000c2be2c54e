"""The routines of an exported dipole surface, in the same part of Python as `routines`."""

from mlpes.surface.export.routines import (
    ATOMS,
    BLOCK,
    INTEGERS,
    LIST_COUNT,
    LIST_ITEMS,
    MOST_FEATURES,
    MOST_SLOTS,
    REALS,
    SUM_BLOCKS,
    SUM_CENTRES,
    SUM_COLUMNS,
    SUM_COPIES,
    SUM_METRIC,
    SUM_SCALES,
    SUM_WEIGHTS,
    SUM_WIDTH,
    Filled,
    Given,
    find_distances,
    forward,
    radial,
    zeros,
)

CHARGES_FORMULA, CHARGES_SUM, CHARGES_ORDERS = range(3)

# Each model has its own values of these.
DIPOLE_LEVELS = FIXED_CHARGES = 0


def find_dipole(xyz: Given, dipole: Filled) -> None:
    """The sum of charges times positions. Learned charges add up to zero, and fixed ones to an ion's."""
    charges, mean = zeros(ATOMS), 0.0
    for n in range(INTEGERS[DIPOLE_LEVELS + LIST_COUNT]):
        add_charges(INTEGERS[DIPOLE_LEVELS + LIST_ITEMS + n], xyz, charges)
    for i in range(ATOMS):
        mean += charges[i] / ATOMS
    for k in range(3):
        dipole[k] = 0.0
        for i in range(ATOMS):
            dipole[k] += (charges[i] - mean + REALS[FIXED_CHARGES + i]) * xyz[3 * i + k]


def add_charges(level: int, xyz: Given, charges: Filled) -> None:
    """Geometry to features to kernel sums: each permuted copy adds to the charges of the permuted atoms."""
    slots, slopes, x = zeros(MOST_SLOTS), zeros(2 * MOST_SLOTS), zeros(MOST_FEATURES)
    view, totals = zeros(MOST_FEATURES), zeros(ATOMS)
    term, orders = INTEGERS[level + CHARGES_SUM], INTEGERS[level + CHARGES_ORDERS]
    width, scales = INTEGERS[term + SUM_WIDTH], INTEGERS[term + SUM_SCALES]
    for i in range(3 * ATOMS):
        slots[i] = xyz[i]
    forward(INTEGERS[level + CHARGES_FORMULA], slots, slopes, x)
    for p in range(INTEGERS[term + SUM_COPIES]):
        for f in range(width):
            view[f] = REALS[scales + f] * x[INTEGERS[INTEGERS[term + SUM_COLUMNS] + p * width + f]]
        sum_for_atoms(term, view, totals)
        for i in range(ATOMS):
            charges[INTEGERS[orders + p * ATOMS + i]] += totals[i]


def sum_for_atoms(term: int, view: Given, totals: Filled) -> None:
    """The kernels of one copy of the features, summed with each atom's weights."""
    s, rows, values = zeros(BLOCK), zeros(3 * BLOCK), zeros(ATOMS * BLOCK)
    metric, width = INTEGERS[term + SUM_METRIC], INTEGERS[term + SUM_WIDTH]
    for n in range(INTEGERS[term + SUM_BLOCKS]):
        find_distances(metric, width, INTEGERS[term + SUM_CENTRES] + n * width * BLOCK, view, s)
        radial(term, 0, s, rows)
        for i in range(ATOMS):
            weights = INTEGERS[term + SUM_WEIGHTS] + (n * ATOMS + i) * BLOCK
            for k in range(BLOCK):
                values[i * BLOCK + k] += REALS[weights + k] * rows[k]
    for i in range(ATOMS):
        totals[i] = 0.0
        for k in range(BLOCK):
            totals[i] += values[i * BLOCK + k]
