"""Keywords for cost models, packing and the cluster simulator."""

from dataclasses import replace

from mlpes.cli.declare import (
    COUNT,
    INPUT,
    INPUT_OR_FOLDER,
    NATURAL,
    NON_NEGATIVE,
    NUMBER,
    OUTPUT,
    POSITIVE,
    TEXT,
    Example,
    Group,
    Keyword,
    Kind,
    ProgramTask,
    choice,
    either,
    listed,
    restricted,
)
from mlpes.cli.keywords.common import MODEL_IN, MODEL_OUT, XYZ_FILE, XYZ_UNIT, Y_FILE, Y_KEY
from mlpes.cost.durations import parse_duration
from mlpes.cost.sizes import parse_memory

TIME = Kind("TIME", "a time in seconds, with a unit (1.5h) or as D-HH:MM:SS", parse_duration)
MEMORY = Kind("MB", "megabytes, or memory with a unit (4G)", parse_memory)
THREADS_PER_TASK = Keyword("threadsPerTask", COUNT, "Cores for each task, out of cores.", 1)
MEMORY_PER_TASK = Keyword(
    "memoryPerTask",
    MEMORY,
    "The memory that each task needs. No more of them run at once than fit.",
    aliases=("memory",),
)

_MODELS = choice("auto", "bob", "fchl")
_MOLECULES = replace(
    XYZ_FILE, kind=INPUT_OR_FOLDER, help="Molecules: a multi-frame XYZ file, or a folder of XYZ files."
)
_STEPS = Keyword("stepsFile", INPUT, "The steps of optimisations, in rows of name, step number and time.")
_TIMED = Group(
    "Timed molecules",
    (
        _MOLECULES,
        XYZ_UNIT,
        replace(
            Y_FILE,
            help="Costs: a list, a table with names, or a log of sacct. Default: the XYZ comment lines.",
        ),
        replace(Y_KEY, help="The name of the cost in the comment line, or its column in Yfile."),
        Keyword("cpuKey", TEXT, "Likewise the CPU time, to drop runs whose wall time far exceeds it."),
        Keyword("cpuFile", INPUT, "The CPU times, if they are in a file of their own."),
        Keyword("maxWallExcess", NON_NEGATIVE, "The share by which wall time may exceed CPU time.", 0.1),
        Keyword("sigma", either(POSITIVE, choice("opt")), "For bob and fchl: the width. Default: searched."),
        Keyword("lambda", either(NON_NEGATIVE, choice("opt")), "Their regularisation. Default: searched."),
    ),
)
_TASKS = Group(
    "Predicted tasks",
    (
        Keyword("tasksIn", INPUT, "Lines of `name time [upper] command`, or a table of predicted times."),
        Keyword("predictedKey", TEXT, "The column of tasksIn that has the predictions, if it is in doubt."),
        replace(
            MODEL_IN, help="In place of tasksIn: a cost model, in seconds, for the molecules in XYZfile."
        ),
        _MOLECULES,
        XYZ_UNIT,
    ),
)
_STARTUP = Keyword("startupTime", TIME, "What starting a job costs. It counts against the limit.", 30.0)
_CLUSTER = Group(
    "The cluster",
    (
        Keyword(
            "cores",
            COUNT,
            "Cores of one job: a task's (the default), or a node's where whole nodes are charged.",
        ),
        THREADS_PER_TASK,
        MEMORY_PER_TASK,
        Keyword("nodeMemory", MEMORY, "The most memory that one job can have. Default: any."),
        Keyword("timeLimit", TIME, "A job's time limit. Default: the recommended one."),
        Keyword("allocations", COUNT, "The most jobs that run at once. Default: any number."),
        _STARTUP,
        Keyword("queueTime", TIME, "How long a job waits before it starts.", 3600.0),
    ),
)

TASKS = (
    ProgramTask(
        "createCostModel",
        "Learn what a calculation costs from timed molecules. useMLmodel predicts with the result.",
        "cost:create_cost_model",
        (
            _TIMED,
            replace(_STEPS, help=f"{_STEPS.help} Gives a model each for the first and later steps."),
            Keyword("costModel", _MODELS, "The default model, or the paper's Bag of Bonds or FCHL.", "auto"),
            MODEL_OUT,
        ),
        required=("XYZfile", "MLmodelOut"),
    ),
    ProgramTask(
        "analyzeCost",
        "Learning curves of cost models, and with plotOut the kernel's principal components.",
        "cost:analyze_cost",
        (
            _TIMED,
            Keyword(
                "costModel",
                listed(_MODELS),
                "The models to compare. The first one's kernel is drawn.",
                ("auto",),
            ),
            Keyword("lcNtrains", listed(COUNT), "Training sizes. Default: doubling, up to 80 % of the runs."),
            Keyword("lcNrepeats", COUNT, "Random splits for each size.", 3),
        ),
        required=("XYZfile",),
    ),
    ProgramTask(
        "pack",
        "Pack tasks into jobs by predicted time, recommend a time limit, and write a plan for runJobs.",
        "scheduling:pack_tasks",
        (
            _TASKS,
            Keyword(
                "command", TEXT, "Each task's shell line, with {name}, or {file} for a folder's XYZ files."
            ),
            _CLUSTER,
            Keyword(
                "packing",
                choice("auto", "ffd"),
                "Use the predictions' uncertainty, or the paper's first-fit decreasing.",
                "auto",
            ),
            Keyword("planOut", OUTPUT, "Write the plan."),
        ),
        required=("tasksIn|MLmodelIn",),
    ),
    ProgramTask(
        "simulate",
        "Compare job arrays, job steps and packing in simulation: CPU overhead and time to solution.",
        "scheduling:simulate_cluster",
        (
            _TASKS,
            replace(
                Y_FILE,
                help="The real times: a list, or a table with names. Default: drawn from the predictions.",
            ),
            replace(
                Y_KEY, help="Their column in Yfile or tasksIn, or their name in the comment lines of XYZfile."
            ),
            _CLUSTER,
            Keyword(
                "shuffles", NATURAL, "Random orders for job arrays and steps; 0 keeps the file's order.", 100
            ),
        ),
        required=("tasksIn|MLmodelIn",),
    ),
    ProgramTask(
        "simulateRestarts",
        "Compare running optimisations until killed with stopping when the next step will not fit.",
        "scheduling:simulate_optimisations",
        (
            _STEPS,
            Keyword("tasksIn", INPUT, "Predictions for the first and later steps, as useMLmodel's tasksOut."),
            Keyword("timeLimit", TIME, "A job's time limit.", 3600.0),
            Keyword("longLimit", TIME, "The limit of the queue for steps that outlast a job.", 86400.0),
            _STARTUP,
            Keyword("restartTime", TIME, "What reading the saved state adds to a later job.", 0.0),
        ),
        required=("stepsFile",),
    ),
)

EXTENDS = {
    "useMLmodel": (
        Keyword(
            "tasksOut",
            OUTPUT,
            "Cost models: write a CSV table of names, predicted and upper costs, for pack.",
        ),
        Keyword("upperFile", OUTPUT, "Cost models: write the upper quantile of each cost."),
        Keyword(
            "quantile",
            restricted(NUMBER, "a number from 0.5 to below 1", lambda level: 0.5 <= level < 1),
            "The share of runs that stay below upperFile. tasksOut always has 0.95.",
            0.95,
        ),
    )
}

EXAMPLES = (
    Example(
        "cost",
        "Learn the CPU times of 300 small Hartree-Fock calculations.",
        {"cost.inp": "examples/cost.inp", "timed.xyz.gz": "timed.xyz.gz"},
    ),
)
