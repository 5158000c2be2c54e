"""Keywords that every task takes, and those that several areas share."""

from mlpes.cli.declare import (
    COUNT,
    FLAG,
    INPUT,
    NATURAL,
    OUTPUT,
    TEXT,
    Group,
    Keyword,
    Kind,
    choice,
    restricted,
)
from mlpes.molecules.units import DIPOLE_UNITS, ENERGY_UNITS, energy_unit, standard_dipole_unit

_PICTURE = restricted(
    OUTPUT,
    "a file name that ends in .png, .pdf or .svg",
    lambda name: name.lower().endswith((".png", ".pdf", ".svg")),
)
ENERGY_UNIT = Kind("UNIT", f"one of {', '.join(ENERGY_UNITS)}", energy_unit)
DIPOLE_UNIT = Kind("UNIT", f"one of {', '.join(DIPOLE_UNITS)}", standard_dipole_unit)

EVERY_TASK = Group(
    "Every task",
    (
        Keyword("seed", NATURAL, "Seed of everything random.", 0, aliases=("randomSeed",)),
        Keyword("overwrite", FLAG, "Replace output files that exist. Inputs are never replaced."),
        Keyword("jsonOut", OUTPUT, "Write the results as JSON."),
        Keyword("plotOut", _PICTURE, "Draw the results, as .png, .pdf or .svg."),
        Keyword("nthreads", COUNT, "Threads to use. Default: OMP_NUM_THREADS, else all cores."),
        Keyword("device", choice("cpu", "gpu"), "Where kernels are computed.", "cpu"),
    ),
)

MODEL_IN = Keyword("MLmodelIn", INPUT, "A saved model.")
MODEL_OUT = Keyword("MLmodelOut", OUTPUT, "Save the model under exactly this name.")
XYZ_FILE = Keyword("XYZfile", INPUT, "Geometries: XYZ, an archive, or a table of bond lengths and angles.")
Y_FILE = Keyword("Yfile", INPUT, "Values, one for each geometry.")
Y_KEY = Keyword("Ykey", TEXT, "The name of the values in the XYZ comment line, or their column in a table.")
Y_UNIT = Keyword(
    "Yunit",
    ENERGY_UNIT,
    "Unit of the values. Default: as the file says; else hartree (eV for extended XYZ), if the data agree.",
)
XYZ_UNIT = Keyword("XYZunit", choice("Angstrom", "bohr"), "Unit of the coordinates, if it is in doubt.")
