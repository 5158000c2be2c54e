"""Keywords for making grids, computing energies, running jobs and whole campaigns."""

from dataclasses import replace

from mlpes.cli.declare import (
    COUNT,
    FLAG,
    FOLDER,
    INPUT,
    INTEGER,
    NATURAL,
    OUTPUT,
    POSITIVE,
    TEXT,
    Example,
    Group,
    Keyword,
    ProgramTask,
    choice,
    listed,
)
from mlpes.cli.keywords.common import DIPOLE_UNIT, ENERGY_UNIT, XYZ_FILE, XYZ_UNIT
from mlpes.cli.keywords.cost import MEMORY, MEMORY_PER_TASK, THREADS_PER_TASK, TIME

METHOD = Group(
    "Computing energies",
    (
        Keyword(
            "method", TEXT, "THEORY/BASIS, such as CCSD(T)/cc-pVTZ. Alone, it means PySCF with a frozen core."
        ),
        Keyword("charge", INTEGER, "The molecule's charge. Default: the geometry file's, else 0."),
        Keyword("spin", NATURAL, "The number of unpaired electrons. Default: the geometry file's, else 0."),
        Keyword("frozenCore", FLAG, "PySCF: leave the core electrons uncorrelated.", True),
        Keyword("memory", MEMORY, "For each calculation by PySCF or a program; the same as memoryPerTask."),
        Keyword("calculator", TEXT, "An ASE calculator: a name that ASE knows, module:name or file.py:name."),
        Keyword("parameters", TEXT, 'Its parameters, such as "sigma: 1.0, epsilon: 0.5".'),
        Keyword(
            "program", choice("orca", "molpro", "cfour"), "Run method by this program's template (untested)."
        ),
        Keyword("template", INPUT, "An external program's input, with {geometry} where the atoms go."),
        Keyword("command", TEXT, "The shell line that runs the program on {input}."),
        Keyword(
            "pattern", TEXT, "A regular expression: the text before the energy, or with a group round it."
        ),
        Keyword(
            "reject",
            TEXT,
            "A regular expression for output that means failure. It adds to a known program's.",
        ),
        Keyword("energyUnit", ENERGY_UNIT, "The unit in which the program prints the energy.", "hartree"),
        Keyword("inputName", TEXT, "The name that the program needs for its input file."),
        Keyword("outputName", TEXT, "The file that holds the energy, if the program does not print it."),
        Keyword("files", listed(INPUT), "Files to copy beside each input, or those that a calculator reads."),
    ),
)
DIPOLES = Group(
    "Computing dipoles",
    (
        Keyword("dipoles", FLAG, "Compute relaxed dipoles too. The keywords below imply it."),
        Keyword(
            "dipoleMethod",
            TEXT,
            "A cheaper THEORY/BASIS for the dipoles: by the program if it has a dipolePattern, else PySCF.",
        ),
        Keyword(
            "dipolePattern",
            TEXT,
            "A regular expression: the text before a program's dipole, or with groups round x, y and z.",
        ),
        Keyword("dipoleUnit", DIPOLE_UNIT, "The unit in which the program prints the dipole."),
        Keyword(
            "dipoleFileOut", OUTPUT, "Dipoles in debye, a line for each geometry; nan where there is none."
        ),
    ),
)
RETRY = Keyword("retryFailed", FLAG, "Try again what failed in an earlier run.")
RUNNING = Group(
    "Running calculations",
    (
        Keyword(
            "workDir", FOLDER, "Where finished work is kept, so that it is never repeated.", "mlpes-work"
        ),
        RETRY,
        Keyword(
            "cores", COUNT, "Cores to use (default: as nthreads), or with slurm those of each job (a task's)."
        ),
        THREADS_PER_TASK,
        replace(MEMORY_PER_TASK, aliases=()),
        Keyword("nodeMemory", MEMORY, "The most memory for one Slurm job. Default: what the nodes have."),
        Keyword(
            "timeLimit", TIME, "Start nothing that would end later than this; with slurm, a job's limit."
        ),
        Keyword("slurm", FLAG, "Submit the work as Slurm job arrays, and wait for it."),
        Keyword("partition", TEXT, "The Slurm partition."),
        Keyword("account", TEXT, "The Slurm account."),
        Keyword("setup", TEXT, "Shell lines that each Slurm job runs first, such as module load."),
        Keyword("sbatchOptions", TEXT, 'More options for sbatch, such as "--qos=short --exclusive".'),
        Keyword("maxJobs", COUNT, "The most Slurm jobs at once.", 100),
        Keyword("startupTime", TIME, "What starting a Slurm job costs.", 30),
    ),
)
CONTROL = Group(
    "Watching and stopping work",
    (
        Keyword("dryRun", FLAG, "Show what would be run, with the job script, and run nothing."),
        Keyword("status", FLAG, "Count what is finished, failed and waiting, and list the Slurm jobs."),
        Keyword("cancel", FLAG, "Cancel the Slurm jobs of the work folder. Finished results are kept."),
    ),
)
_SOME_METHOD = "method|calculator|template|program"

TASKS = (
    ProgramTask(
        "campaign",
        "From one geometry to levels or a line list, as a YAML file describes. The same as mlpes FILE.yaml.",
        "campaign:campaign",
        (Keyword("campaignFile", INPUT, "The campaign's YAML file."), RETRY, CONTROL),
        required=("campaignFile",),
        subject="campaignFile",
        opens=(".yaml", ".yml"),
    ),
    ProgramTask(
        "makeGrid",
        "Optimise a rough geometry at a cheap level, and draw an energy-weighted grid about it.",
        "labelling:make_grid",
        (
            XYZ_FILE,
            XYZ_UNIT,
            Keyword(
                "XYZfileOut", OUTPUT, "The grid, with the minimum first.", "grid.xyz", aliases=("gridOut",)
            ),
            Keyword("Npoints", COUNT, "Geometries in the grid.", 10_000),
            Keyword("maxEnergy", POSITIVE, "The highest energy above the minimum, in cm-1.", 40_000),
            METHOD,
            RUNNING,
        ),
        required=("XYZfile", _SOME_METHOD),
    ),
    ProgramTask(
        "label",
        "Compute energies and dipoles with PySCF, an ASE calculator or an external program.",
        "labelling:label",
        (
            XYZ_FILE,
            XYZ_UNIT,
            Keyword(
                "YfileOut", OUTPUT, "Energies in hartree, a line for each geometry; nan where there is none."
            ),
            Keyword(
                "XYZfileOut",
                OUTPUT,
                "The geometries that succeeded, with energy (in eV), energy_hartree, any dipole and seconds.",
            ),
            Keyword(
                "Npoints", COUNT, "Compute only the first N, and replace each failure by the next geometry."
            ),
            Keyword(
                "costModelIn", INPUT, "A cost model to pack by. Default: one learned from the finished runs."
            ),
            Keyword(
                "checkLabels", FLAG, "Fit a surface, and report the labels that their neighbours contradict."
            ),
            METHOD,
            DIPOLES,
            RUNNING,
            CONTROL,
        ),
        required=("XYZfile", _SOME_METHOD),
    ),
    ProgramTask(
        "runJobs",
        "Run shell commands by their predicted times, here or on Slurm, each of them once.",
        "jobs:run_jobs",
        (
            Keyword("planIn", INPUT, "A plan from the task pack. With slurm, it also sizes the jobs."),
            Keyword("tasksIn", INPUT, "A table of names, predicted times and commands, as for pack."),
            Keyword("predictedKey", TEXT, "The column of predicted times, as for pack."),
            Keyword("command", TEXT, "The command for tasks that have none, as for pack."),
            Keyword(
                "packing",
                choice("auto", "ffd", "file"),
                "As for pack; file keeps the order of the table.",
                "auto",
            ),
            Keyword("timesOut", OUTPUT, "A table of names and measured seconds, for createCostModel."),
            Keyword("rerun", TEXT, "Run these tasks again although they have finished: a,b,c, or all."),
            RUNNING,
            CONTROL,
        ),
        required=("planIn|tasksIn",),
    ),
)

EXAMPLES = (
    Example(
        "water",
        "From a rough geometry of water to CCSD(T) levels (needs PySCF).",
        {"water.yaml": "examples/water.yaml"},
    ),
    Example(
        "water_spectrum",
        "From a rough geometry of water to its CCSD(T) line list at 296 K (needs PySCF).",
        {"water_spectrum.yaml": "examples/water_spectrum.yaml"},
    ),
    Example(
        "ch3cl_ccsdt",
        "Correct the MP2 surface of CH3Cl by a few CCSD(T) energies.",
        {
            "ch3cl_ccsdt.inp": "examples/ch3cl_ccsdt.inp",
            "ch3cl_ccsdt.xyz": "ch3cl_ccsdt.xyz",
            "ch3cl.xyz.gz": "ch3cl.xyz.gz",
            "ch3cl_observed.dat": "examples/ch3cl_observed.dat",
        },
    ),
)
