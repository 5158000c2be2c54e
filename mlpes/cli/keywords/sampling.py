"""Keywords and tasks that choose points."""

from mlpes.cli.declare import COUNT, FLAG, INPUT, OUTPUT, TEXT, Group, Keyword, ProgramTask, choice
from mlpes.cli.keywords.data import N_USE, POINTS, X_FILE, X_OUT
from mlpes.cli.keywords.model import DESCRIPTOR, KERNEL_CHOICE, SEVERAL, SIZE, SYMMETRY

_BY_VECTORS = ("structure-based", "farthest-point", "random", "none")
_SLICES = Keyword("nslices", COUNT, "Number of slices.", 3)
_CENTRE = Keyword("eqXfileIn", INPUT, "The vector that slices of XfileIn are centred on. Default: all ones.")
_TRAINING_SIZE = Keyword("Ntrain", SIZE, "Training points: a count, or a fraction of all.", harmless=True)
_SUBTRAINING_SIZES = (
    Keyword("Nsubtrain", SIZE, "Training points that a classic search fits. Default: 80 %.", harmless=True),
    Keyword("Nvalidate", SIZE, "Training points that it scores on. Default: the rest.", harmless=True),
)

METHOD = Group(
    "Sampling method",
    (
        Keyword(
            "sampling",
            choice("balanced", *_BY_VECTORS, "user-defined"),
            "How points are chosen; none is file order. Default: random, but user-defined with iTrainIn and "
            "structure-based with nslices.",
            harmless=True,
        ),
        Keyword("nslices", COUNT, "First cut the grid into this many shells round the reference geometry."),
        _CENTRE,
        *_SUBTRAINING_SIZES,
    ),
)

SUBSETS = Group(
    "Subsets",
    (
        _TRAINING_SIZE,
        Keyword("Ntest", SIZE, "Test points. Default: the rest.", harmless=True),
        Keyword(
            "iTrainIn",
            INPUT,
            "Training indices, counted from 1. Label files may list just these points, in this order. "
            "With another sampling than user-defined, the set is extended to Ntrain.",
        ),
        Keyword("iTestIn", INPUT, "Test indices. Default: all other labelled points."),
        Keyword("iSubtrainIn", INPUT, "Sub-training indices."),
        Keyword("iValidateIn", INPUT, "Validation indices."),
        Keyword("iTrainOut", OUTPUT, "Write the training indices, in the order of choice."),
        Keyword("iTestOut", OUTPUT, "Write the test indices."),
        Keyword("iSubtrainOut", OUTPUT, "Write the sub-training indices."),
        Keyword("iValidateOut", OUTPUT, "Write the validation indices."),
        Keyword("XYZtrainOut", OUTPUT, "Write the training geometries, in the order of iTrainOut."),
    ),
)

FOLDS = Group(
    "Folds",
    (
        Keyword("CVtest", FLAG, "Test by cross-validation; the search is repeated in every fold."),
        Keyword("NcvTestFolds", SEVERAL, "Folds of CVtest.", 5),
        Keyword("LOOtest", FLAG, "Test by leave-one-out."),
        Keyword("iCVtestPrefIn", TEXT, "Read the folds of CVtest from PREFIX1.dat, PREFIX2.dat and so on."),
        Keyword("iCVtestPrefOut", TEXT, "Write them."),
        Keyword("iCVoptPrefIn", TEXT, "Read the folds of CVopt; within CVtest, from TESTPREFIX1PREFIX1.dat."),
        Keyword("iCVoptPrefOut", TEXT, "Write them."),
    ),
)

TASKS = (
    ProgramTask(
        "sample",
        "Choose the points to label, from the structures alone.",
        "sampling:choose_points",
        keywords=(
            Keyword(
                "XYZlabelledIn", INPUT, "Geometries that have labels already; Ntrain new ones are added."
            ),
            Keyword("XYZnewOut", OUTPUT, "Write only the geometries that were added to iTrainIn."),
            Keyword("CVopt", FLAG, "Cut the training set into folds.", harmless=True),
            Keyword("NcvOptFolds", SEVERAL, "Folds of CVopt.", 5, harmless=True),
            KERNEL_CHOICE,
            X_OUT,
            POINTS,
            METHOD,
            SUBSETS,
            FOLDS,
            SYMMETRY,
            DESCRIPTOR,
        ),
        required=("XYZfile|XfileIn",),
    ),
    ProgramTask(
        "slice",
        "Cut vectors into shells round the equilibrium, in folders slice1, slice2 and so on.",
        "slices:cut_slices",
        keywords=(X_FILE, _CENTRE, _SLICES, N_USE),
        required=("XfileIn",),
    ),
    ProgramTask(
        "sampleFromSlices",
        "Choose an equal share of points in each slice.",
        "slices:sample_slices",
        keywords=(
            _SLICES,
            _TRAINING_SIZE,
            Keyword("sampling", choice(*_BY_VECTORS), "How points are chosen.", "random", harmless=True),
            KERNEL_CHOICE,
        ),
        required=("Ntrain",),
    ),
    ProgramTask(
        "mergeSlices",
        "Join the slices' points into itrain.dat, isubtrain.dat, ivalidate.dat and itest.dat.",
        "slices:merge_slices",
        keywords=(_SLICES, _TRAINING_SIZE, *_SUBTRAINING_SIZES),
        required=("Ntrain",),
    ),
)
