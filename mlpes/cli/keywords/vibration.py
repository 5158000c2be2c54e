"""Keywords of vibrational levels and of the completed grid."""

from dataclasses import replace

from mlpes.cli.declare import FLAG, INPUT, MASSES, OUTPUT, POSITIVE, TEXT, Group, Keyword, ProgramTask
from mlpes.cli.keywords.common import MODEL_IN, XYZ_FILE, XYZ_UNIT, Y_FILE, Y_KEY, Y_UNIT

MAX_ENERGY = Keyword(
    "maxEnergy", POSITIVE, "The highest term value in cm-1. Default: enough for all fundamentals."
)
MOLECULE = (
    Keyword(
        "masses",
        MASSES,
        "Masses in dalton or isotopes, as in 13C,O,D,D, in the model's order of atoms. "
        "Default: the most abundant isotopes.",
    ),
    Keyword(
        "tolerance",
        POSITIVE,
        "The largest basis error and surface error of a converged level, in cm-1. Default: 0.001, 0.01, "
        "0.05 and 0.3 for 2 to 5 atoms, but at least 0.1 for the surface.",
    ),
    Keyword("quick", FLAG, "Settle for a tolerance of 1 cm-1."),
    Keyword("extrapolate", FLAG, "List, and mark, levels that reach beyond the training data."),
    Keyword("startXYZ", INPUT, "A geometry in the well wanted. Default: the lowest training point."),
)
LEVELS_OUT = Keyword("levelsOut", OUTPUT, "Write the levels as a table.")
LEVELS = Group(
    "Vibrational levels",
    (
        MAX_ENERGY,
        *MOLECULE,
        LEVELS_OUT,
        Keyword("statesOut", OUTPUT, "Save the levels with their wavefunctions, for mlpes.load."),
    ),
)

_COMPARISON = (
    Keyword("compareModel", INPUT, "Compare with the levels of a second model."),
    Keyword("compareLevels", INPUT, "Compare with a table of term values in cm-1, best with assignments."),
    Keyword("compareKey", TEXT, "The table's column of term values, by name or number."),
)

_GRID = (
    replace(XYZ_FILE, help="The whole grid, in Angstrom."),
    XYZ_UNIT,
    replace(Y_FILE, help="The computed energies: of the points in iTrainIn, in that order, or of all."),
    Y_KEY,
    Y_UNIT,
    Keyword("iTrainIn", INPUT, "The points whose energies count as computed. Default: all."),
    Keyword("gridOut", OUTPUT, "The grid with every energy and its source: XYZ, or a table if named .csv."),
)

TASKS = (
    ProgramTask(
        "vibLevels",
        "Compute variational vibrational levels (J = 0) of two to five atoms.",
        "vibration:vib_levels",
        (MODEL_IN, LEVELS, *_COMPARISON),
        ("MLmodelIn",),
    ),
    ProgramTask(
        "completeGrid",
        "Write a grid with computed energies where they exist and predicted ones elsewhere.",
        "completed_grid:write_completed_grid",
        (MODEL_IN, *_GRID),
        ("MLmodelIn", "XYZfile", "gridOut"),
    ),
)
