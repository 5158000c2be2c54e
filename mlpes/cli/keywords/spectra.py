"""Keywords of rotational levels and of spectra."""

import os
from dataclasses import replace

from mlpes.cli.declare import NATURAL, NON_NEGATIVE, OUTPUT, POSITIVE, Keyword, Kind, ProgramTask
from mlpes.cli.keywords.common import MODEL_IN
from mlpes.cli.keywords.vibration import LEVELS_OUT, MAX_ENERGY, MOLECULE

_STEM = Kind("STEM", "a file name without its ending", os.path.expanduser)

TASKS = (
    ProgramTask(
        "rovibLevels",
        "Compute variational rotation-vibration levels of two to five atoms.",
        "spectrum:rovib_levels",
        (
            MODEL_IN,
            Keyword("maxJ", NATURAL, "The highest rotational quantum number."),
            MAX_ENERGY,
            *MOLECULE,
            LEVELS_OUT,
        ),
        ("MLmodelIn", "maxJ"),
    ),
    ProgramTask(
        "spectrum",
        "Compute the lines and the absorption spectrum of a gas, from a model with dipoles.",
        "spectrum:compute_spectrum",
        (
            MODEL_IN,
            replace(
                MAX_ENERGY, help="The highest wavenumber of a line in cm-1. Default: past all fundamentals."
            ),
            Keyword("temperature", POSITIVE, "In kelvin.", 296.0),
            Keyword(
                "maxJ", NATURAL, "The highest rotational quantum number. Default: as the temperature needs."
            ),
            Keyword("minIntensity", NON_NEGATIVE, "Leave out lines below this, in cm/molecule.", 1e-30),
            *MOLECULE,
            LEVELS_OUT,
            Keyword(
                "exomolOut", _STEM, "Write ExoMol's .states, .trans, .pf and .def files under this name."
            ),
            Keyword("hitranOut", OUTPUT, "Write the lines in HITRAN's .par format."),
            Keyword("crossSectionOut", OUTPUT, "Write wavenumbers and the cross-section in cm2/molecule."),
            Keyword("pressure", NON_NEGATIVE, "That broadens the lines of crossSectionOut, in atm.", 1.0),
            Keyword(
                "resolution",
                NON_NEGATIVE,
                "An instrument's full width in cm-1, for crossSectionOut and plotOut.",
            ),
        ),
        ("MLmodelIn",),
    ),
)
