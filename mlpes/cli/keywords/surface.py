"""The tasks that train, test and use a surface."""

from dataclasses import replace

from mlpes.cli.declare import (
    COUNT,
    FLAG,
    FOLDER,
    INPUT,
    INPUT_OR_FOLDER,
    OUTPUT,
    Example,
    Keyword,
    ProgramTask,
    choice,
    listed,
)
from mlpes.cli.keywords.common import MODEL_IN, MODEL_OUT, XYZ_FILE, XYZ_UNIT, Y_FILE, Y_KEY, Y_UNIT
from mlpes.cli.keywords.data import (
    BASELINES,
    CORRECTION,
    ESTIMATES,
    GRADIENT_FILE,
    GRADIENTS,
    N_USE,
    POINTS,
    SORTED_OUT,
    X_OUT,
)
from mlpes.cli.keywords.model import DESCRIPTOR, KERNEL, MODEL, SEARCH, SIZE, SYMMETRY
from mlpes.cli.keywords.sampling import FOLDS, METHOD, SUBSETS

LAYERED_MODEL = "selfcorrect.npz"

_WEIGHTS = Keyword("weightsFile", INPUT, "A positive weight for each point; larger ones are fitted closer.")
_DIPOLE_ORIGIN = Keyword(
    "dipoleOrigin",
    choice("coordinates", "mass", "charge"),
    "What an ion's dipoles are about: the origin of the coordinates (the default), the centre of mass, or "
    "that of nuclear charge. A saved model takes them to be as its own were.",
)
_DIPOLES_OUT = Keyword("dipoleEstFile", OUTPUT, "Write the dipole of every point: x, y and z in debye.")
_FITTING = (POINTS, GRADIENTS, MODEL, SYMMETRY, DESCRIPTOR, KERNEL, SEARCH, METHOD, CORRECTION, BASELINES)
_TRAINING = (
    replace(MODEL_OUT, help=f"{MODEL_OUT.help} Default with selfCorrect: {LAYERED_MODEL}."),
    _WEIGHTS,
    Keyword(
        "crossValidate", FLAG, "Without a test set, estimate the error on held-out training points.", True
    ),
    X_OUT,
    SORTED_OUT,
    *_FITTING,
    SUBSETS,
    FOLDS,
    ESTIMATES,
    _DIPOLES_OUT,
    _DIPOLE_ORIGIN,
)

TASKS = (
    ProgramTask(
        "createMLmodel",
        "Train a model, on all points unless Ntrain or iTrainIn says otherwise, and report its errors.",
        "training:create_model",
        keywords=_TRAINING,
        required=("MLmodelOut|selfCorrect", "XYZfile|XfileIn"),
    ),
    ProgramTask(
        "useMLmodel",
        "Predict with a saved model. Given labels too, report its errors.",
        "prediction:use_model",
        keywords=(
            MODEL_IN,
            replace(XYZ_FILE, kind=INPUT_OR_FOLDER, help="Geometries; a cost model also takes a folder."),
            Keyword(
                "selfCorrect",
                FLAG,
                f"Write each layer's estimates. The model defaults to {LAYERED_MODEL}.",
                harmless=True,
            ),
            Keyword("nlayers", COUNT, "Checked against the model.", harmless=True),
            POINTS,
            GRADIENTS,
            ESTIMATES,
            _DIPOLES_OUT,
            _DIPOLE_ORIGIN,
            CORRECTION,
        ),
        required=("MLmodelIn|selfCorrect", "XYZfile|XfileIn"),
    ),
    ProgramTask(
        "estAccMLmodel",
        "Train on some points (80 % by default) and report the errors on the others.",
        "training:estimate_accuracy",
        keywords=(replace(MODEL_IN, help="Test this model instead of training one."), *_TRAINING),
        required=("XYZfile|XfileIn",),
    ),
    ProgramTask(
        "learningCurve",
        "Test errors for several sizes of the training set. A rerun skips what is finished.",
        "learning_curve:learning_curve",
        keywords=(
            Keyword("lcNtrains", listed(SIZE), "Training sizes.", (100, 250, 500, 1000)),
            Keyword(
                "lcNrepeats", listed(COUNT), "Repeats of random sampling: one number, or one a size.", (5,)
            ),
            Keyword("lcDir", FOLDER, "Folder for index lists and results.", "learningCurve"),
            _WEIGHTS,
            *_FITTING,
        ),
        required=("XYZfile|XfileIn",),
    ),
    ProgramTask(
        "analyze",
        "Report the errors of saved estimates.",
        "analysis:analyze",
        keywords=(
            Y_FILE,
            Y_KEY,
            Y_UNIT,
            Keyword("YestFile", INPUT, "Estimates of the values in Yfile."),
            replace(XYZ_FILE, help="With Ykey, in place of Yfile: the values in its comment lines."),
            GRADIENT_FILE,
            Keyword("YgradXYZestFile", INPUT, "Estimates of those gradients."),
            N_USE,
        ),
        required=("YestFile|YgradXYZestFile",),
    ),
    ProgramTask(
        "XYZ2X",
        "Write a classic descriptor of each geometry.",
        "descriptors:write_descriptors",
        keywords=(
            XYZ_FILE,
            XYZ_UNIT,
            X_OUT,
            SORTED_OUT,
            replace(Y_FILE, help="Values; the lowest marks the reference geometry, if there is no other."),
            Y_KEY,
            Y_UNIT,
            N_USE,
            DESCRIPTOR,
            SYMMETRY,
        ),
        required=("XYZfile", "XfileOut|XYZsortedFileOut"),
    ),
)

EXAMPLES = (
    Example(
        "ch3cl",
        "Choose a tenth of a 44,819-point CH3Cl grid, learn the surface and test it on the rest.",
        {"ch3cl.inp": "examples/ch3cl.inp", "ch3cl.xyz.gz": "ch3cl.xyz.gz"},
    ),
)
