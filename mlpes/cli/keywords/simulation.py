"""Keywords of geometry optimisation, frequencies and dynamics."""

from dataclasses import replace

from mlpes.cli.declare import (
    COUNT,
    FLAG,
    INPUT,
    INTEGER,
    MASSES,
    NON_NEGATIVE,
    OUTPUT,
    POSITIVE,
    TEXT,
    Group,
    Keyword,
    ProgramTask,
    choice,
    listed,
)
from mlpes.cli.keywords.common import MODEL_IN, XYZ_FILE, XYZ_UNIT

_MASSES = Keyword(
    "masses",
    MASSES,
    "Masses in dalton or isotopes, as in 13C,O,D,D, in the file's order. "
    "Default: the most abundant isotopes.",
)
_STATE = (
    Keyword(
        "charges",
        listed(INTEGER),
        "The charge, for all geometries or for each. It only sets the default multiplicity.",
    ),
    Keyword(
        "multiplicities", listed(COUNT), "Spin multiplicity, for the entropy. Default: the lowest possible."
    ),
)

_OPTIMISATION = Group(
    "Geometry optimisation",
    (
        replace(XYZ_FILE, help="Starting geometries; each is optimised."),
        Keyword("optXYZ", OUTPUT, "The optimised geometries.", "optgeoms.xyz"),
        Keyword("ase.fmax", POSITIVE, "The largest force that may remain, in eV/Angstrom.", 1e-4),
        Keyword("ase.steps", COUNT, "The most steps to take.", 200),
        Keyword(
            "ase.optimizer",
            choice("BFGS", "LBFGS", "BFGSLineSearch", "LBFGSLineSearch", "FIRE", "MDMin", "GPMin"),
            "Minimise with this optimiser of ASE. Default: follow the analytic Hessian.",
        ),
        Keyword(
            "optProg",
            choice("ASE", "geometric", "Gaussian", "scipy"),
            "ASE minimises with its BFGS. mlpes starts none of the others, and optimises by itself.",
        ),
        Keyword("dumpOptTrajs", FLAG, "Write the path from geometry i to opttraj<i>.xyz.", True),
        Keyword("printAll", FLAG, "Report the energy of every step."),
        Keyword("printMin", FLAG, "Report the results only, as by default."),
        Keyword("freq", FLAG, "Compute frequencies at each optimised geometry."),
    ),
)

_FREQUENCIES = Group(
    "Frequencies and thermochemistry",
    (
        _MASSES,
        Keyword("temperature", POSITIVE, "Temperature in K.", 298.15),
        Keyword("pressure", POSITIVE, "Pressure in Pa.", 101325.0),
        Keyword("ase.linear", listed(choice("0", "1")), "Whether each molecule is linear. Default: found."),
        Keyword("ase.symmetrynumber", listed(COUNT), "Rotational symmetry numbers. Default: found."),
        Keyword("freqProg", choice("ASE", "Gaussian", "PySCF"), "Has no effect: the Hessian is analytic."),
        *_STATE,
    ),
)

_DYNAMICS = (
    Keyword("initXYZ", INPUT, "The starting geometry.", aliases=("XYZfile",)),
    Keyword("initVXYZ", INPUT, "Starting velocities in Angstrom/fs, laid out like gradients."),
    Keyword(
        "initConditions",
        choice("user-defined", "random"),
        "Where the velocities come from. Default: initVXYZ if it is given, else random.",
    ),
    Keyword("initTemperature", NON_NEGATIVE, "Temperature of random velocities, in K.", 300.0),
    Keyword("initXYZout", OUTPUT, "Write the starting geometry."),
    Keyword("initVXYZout", OUTPUT, "Write the starting velocities."),
    Keyword("dt", POSITIVE, "Time step in fs.", 0.1),
    Keyword("trun", POSITIVE, "Length of the run in fs.", 1000.0),
    Keyword("ensemble", choice("NVE", "NVT"), "Constant energy or constant temperature.", "NVE"),
    Keyword("temperature", POSITIVE, "The thermostat's temperature in K.", 300.0),
    Keyword("thermostat", choice("Andersen", "Nose-Hoover"), "The thermostat for NVT.", "Andersen"),
    Keyword("gamma", POSITIVE, "Andersen: collisions per fs.", 0.2),
    Keyword("NHClength", COUNT, "Nose-Hoover: length of the chain.", 3),
    Keyword("NHCfreq", POSITIVE, "Nose-Hoover: frequency per fs.", 0.0625),
    Keyword("Nc", COUNT, "Nose-Hoover: thermostat substeps.", 3),
    Keyword(
        "Nys", choice("1", "3", "5", "7"), "Has no effect: each substep has three Yoshida-Suzuki stages."
    ),
    Keyword("trajTextOut", TEXT, "Start of the names of the trajectory files.", "traj"),
    Keyword("trajStride", COUNT, "Write every Nth step.", 1),
    Keyword("trajH5MDout", TEXT, "Has no effect: the trajectory is written as extended XYZ."),
    _MASSES,
    *(replace(keyword, help="Has no effect: the model fixes the state.") for keyword in _STATE),
)

TASKS = (
    ProgramTask(
        "geomopt",
        "Optimise geometries to a minimum.",
        "simulation:find_minima",
        (MODEL_IN, XYZ_UNIT, _OPTIMISATION, _FREQUENCIES),
        ("MLmodelIn", "XYZfile"),
    ),
    ProgramTask(
        "ts",
        "Optimise geometries to a transition state.",
        "simulation:find_transition_states",
        (MODEL_IN, XYZ_UNIT, _OPTIMISATION, _FREQUENCIES),
        ("MLmodelIn", "XYZfile"),
    ),
    ProgramTask(
        "freq",
        "Compute harmonic frequencies and thermochemistry.",
        "simulation:frequencies",
        (MODEL_IN, XYZ_FILE, XYZ_UNIT, _FREQUENCIES),
        ("MLmodelIn", "XYZfile"),
    ),
    ProgramTask(
        "MD",
        "Run molecular dynamics at constant energy or temperature.",
        "dynamics:dynamics",
        (MODEL_IN, XYZ_UNIT, *_DYNAMICS),
        ("MLmodelIn", "initXYZ"),
    ),
)
