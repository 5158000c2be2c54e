"""Keywords for the files that a surface is learned from, and for the estimates that it writes."""

from mlpes.cli.declare import COUNT, FLAG, INPUT, INTEGER, OUTPUT, TEXT, Group, Keyword, Kind, listed
from mlpes.cli.keywords.common import DIPOLE_UNIT, ENERGY_UNIT, XYZ_FILE, XYZ_UNIT, Y_FILE, Y_KEY, Y_UNIT
from mlpes.cli.keywords.model import SIZE

_INPUTS = Kind("FILE,...", "file names joined by commas", listed(INPUT).parse, "input")

N_USE = Keyword("Nuse", COUNT, "Use only the first N points.")
X_FILE = Keyword("XfileIn", INPUT, "Input vectors, one a line, in place of geometries.")
X_OUT = Keyword("XfileOut", OUTPUT, "Write the classic descriptor, one vector a line.")
SORTED_OUT = Keyword("XYZsortedFileOut", OUTPUT, "Write the geometries as sorted RE orders their atoms.")
GRADIENT_FILE = Keyword("YgradXYZfile", INPUT, "Gradients (not forces), laid out like XYZ without elements.")

TABLE = Group(
    "Tables of bond lengths and angles",
    (
        Keyword(
            "atoms",
            TEXT,
            "The atoms of a table of bond lengths and an angle: H,Br or H-O-H; Ar+HF for Jacobi coordinates.",
        ),
        Keyword("Zmatrix", INPUT, "A Z-matrix whose variables are the columns of the table of geometries."),
        Keyword(
            "Xcolumns",
            listed(TEXT),
            "The columns of XfileIn that are inputs, or those of a table of geometries that are coordinates. "
            "Default: found by their names.",
        ),
    ),
)

POINTS = Group(
    "Points",
    (
        XYZ_FILE,
        XYZ_UNIT,
        X_FILE,
        Y_FILE,
        Y_KEY,
        Y_UNIT,
        N_USE,
    ),
)

GRADIENTS = Group(
    "Gradients",
    (
        GRADIENT_FILE,
        Keyword(
            "YgradUnit", TEXT, "Unit of the gradients, such as hartree/bohr. Default: Yunit per Angstrom."
        ),
        Keyword("YgradForces", FLAG, "The gradient file, or columns 5 to 7 of XYZfile, holds forces."),
        Keyword(
            "YgradKey",
            TEXT,
            "The name of the forces or gradients in XYZfile. Default: the one that goes with Ykey.",
        ),
        Keyword("YgradNegate", FLAG, "Reverse their sign, as for gradients that a file calls forces."),
    ),
)

DIPOLES = Group(
    "Dipoles",
    (
        Keyword(
            "dipoleKey",
            TEXT,
            "The dipoles' name in XYZfile, or their columns, as mu for mu_x or as 2,3,4; none leaves them "
            "out. Default: extended XYZ's dipole.",
        ),
        Keyword("dipoleFile", INPUT, "Dipoles: x, y and z on a line for each geometry, along its axes."),
        Keyword(
            "dipoleUnit",
            DIPOLE_UNIT,
            "Their unit: debye, au (e*bohr) or eAngstrom. Default: as the file or its format says.",
        ),
    ),
)

ESTIMATES = Group(
    "Estimates",
    (
        Keyword("YestFile", OUTPUT, "Write the estimate for every point, in file order."),
        Keyword("YgradXYZestFile", OUTPUT, "Write Cartesian gradients."),
        Keyword("YgradEstFile", OUTPUT, "Write gradients with respect to the vectors of XfileIn."),
        Keyword("hessianEstFile", OUTPUT, "Write Hessians: atom count, empty line, one element a line."),
        Keyword("YuncertaintyFile", OUTPUT, "Write each estimate's uncertainty, one standard deviation."),
        Keyword(
            "iOutsideOut", OUTPUT, "Write the indices of the geometries that lie beyond the training data."
        ),
    ),
)

CORRECTION = Group(
    "Learning a bare correction",
    (
        Keyword("deltaLearn", FLAG, "The model is the difference Yt - Yb alone, as in MLatom."),
        Keyword("Yb", INPUT, "Baseline values."),
        Keyword("Yt", INPUT, "Target values."),
        Keyword("YgradXYZb", INPUT, "Baseline gradients."),
        Keyword("YgradXYZt", INPUT, "Target gradients."),
        Keyword("YestT", OUTPUT, "Write baseline plus estimated correction."),
        Keyword("YgradXYZestT", OUTPUT, "The same for gradients."),
    ),
)

BASELINES = Group(
    "Learning on top of cheaper levels",
    (
        Keyword(
            "baselineYfile",
            _INPUTS,
            "Energies of cheaper levels, the cheapest first. The model then holds a surface for the first "
            "and a correction for each level after it, and needs no baseline to predict.",
        ),
        Keyword(
            "baselineYkey", listed(TEXT), "As Ykey, for each cheaper level; it may replace baselineYfile."
        ),
        Keyword("baselineYunit", listed(ENERGY_UNIT), "As Yunit, for each cheaper level."),
        Keyword("baselineXYZfile", _INPUTS, "Geometries of each cheaper level. Default: XYZfile."),
        Keyword("baselineYgradXYZfile", _INPUTS, "Gradients of each cheaper level."),
        Keyword("baselineDipoleKey", listed(TEXT), "As dipoleKey, for each cheaper level."),
        Keyword("baselineDipoleFile", _INPUTS, "Dipoles of each cheaper level."),
        Keyword("baselineDipoleUnit", listed(DIPOLE_UNIT), "As dipoleUnit, for each cheaper level."),
        Keyword("baselineNtrain", listed(SIZE), "Balanced points to take from each level. Default: all."),
    ),
)

_CHARGE = Keyword(
    "charge", INTEGER, "The molecule's charge, for its formula. Default: that in XYZfile, or 0."
)
_READING_GEOMETRIES = ("sample", "XYZ2X", "geomopt", "ts", "freq", "MD", "makeGrid", "label")

EXTENDS = {
    **dict.fromkeys(_READING_GEOMETRIES, (TABLE,)),
    **dict.fromkeys(("useMLmodel", "learningCurve", "completeGrid"), (TABLE, DIPOLES)),
    **dict.fromkeys(("createMLmodel", "estAccMLmodel"), (TABLE, DIPOLES, _CHARGE)),
    "vibLevels": (XYZ_UNIT, TABLE),
    "analyze": (XYZ_UNIT, Keyword("YestKey", TEXT, "The column of YestFile, if it has several."), TABLE),
}
