"""Keywords that choose the model: its descriptor, symmetry and kernel, and the search for its parameters."""

from dataclasses import replace

from mlpes.cli.declare import (
    COUNT,
    FLAG,
    INPUT,
    NATURAL,
    NON_NEGATIVE,
    NUMBER,
    POSITIVE,
    TEXT,
    Group,
    Keyword,
    Kind,
    choice,
    either,
    restricted,
)
from mlpes.runtime.errors import InputError

KREG_SYNONYMS = ("KRR-CM", "ID", "KID", "uKID", "pKID", "aKID")
SIZE = restricted(
    POSITIVE, "a count, or a fraction between 0 and 1", lambda size: size < 1 or size.is_integer()
)
SEVERAL = restricted(COUNT, "a whole number of at least 2", lambda count: count >= 2)
_LOG2 = restricted(NUMBER, "a base-2 logarithm between -200 and 200", lambda power: abs(power) <= 200)


def _harmless(title: str, *keywords: Keyword) -> Group:
    """MLatom's inputs often repeat these keywords in tasks that do not use them."""
    return Group(title, tuple(replace(keyword, harmless=True) for keyword in keywords))


def _ours(kind: Kind, placeholder: str) -> Kind:
    def parse(text: str) -> str:
        try:
            return kind.parse(text)
        except ValueError:
            raise InputError(
                f"mlpes does not do {text[:60]}; it has no neural networks and runs no other program's "
                f"models, only its own kernel models ({placeholder})"
            ) from None

    return Kind(placeholder, kind.expected, parse)


def _searchable(kind: Kind) -> Kind:
    def parse(text: str) -> object:
        return "hyperopt" if text.lower().startswith("hyperopt.") else either(kind, choice("opt")).parse(text)

    return Kind("X|opt", f"{kind.expected} or opt", parse)


MODEL = _harmless(
    "Model",
    Keyword(
        "MLmodelType",
        _ours(choice("auto", "KREG", *KREG_SYNONYMS), "auto|KREG"),
        "Default: KREG, the classic model, with XfileIn or any keyword for the descriptor, the kernel or "
        "sigma; otherwise the automatic model.",
    ),
    Keyword("MLprog", _ours(choice("MLatomF", "mlpes"), "MLatomF"), "Accepted for MLatom's inputs."),
    Keyword("lambda", _searchable(NON_NEGATIVE), "Regularisation, added to the diagonal. Default: searched."),
    Keyword("lambdaGradXYZ", NON_NEGATIVE, "The same for gradients. Default: lambda."),
    Keyword(
        "prior", either(NUMBER, choice("mean")), "Constant that is added to the sum. Default for KREG: 0."
    ),
    Keyword(
        "KRRtask",
        choice("learnVal", "learnGradXYZ", "learnValGradXYZ"),
        "Which labels to learn. Default: all that are given.",
    ),
    Keyword(
        "checkLabels",
        FLAG,
        "Look for labels that the others contradict. The automatic model sets them aside, KREG names them.",
        True,
    ),
    Keyword("selfCorrect", FLAG, "Fit layers, each to what the earlier ones left."),
    Keyword(
        "nlayers",
        restricted(COUNT, "a whole number from 1 to 100", lambda n: n <= 100),
        "Layers of selfCorrect.",
        4,
    ),
)

SYMMETRY = _harmless(
    "Symmetry",
    Keyword("permInvNuclei", TEXT, "Interchangeable atoms: 2-3.5-6 is two sets of two."),
    Keyword("permInvGroups", TEXT, "Groups of atoms that are exchanged as wholes: 1,2,3-4,5,6."),
    Keyword("permIndIn", INPUT, "Permutations of the atom numbers, one a line."),
    Keyword("permlen", COUNT, "Atoms in each line of permIndIn; it is checked."),
    Keyword(
        "selectPerm", FLAG, "Keep only permutations that bring some training geometry nearest the reference."
    ),
    Keyword(
        "symmetry",
        choice("auto", "none"),
        "For the automatic model and balanced sampling: find it, or use none.",
        "auto",
    ),
)

DESCRIPTOR = _harmless(
    "Classic descriptor",
    Keyword("molDescriptor", choice("RE", "ID", "CM"), "r_eq / r, 1 / r or the Coulomb matrix.", "RE"),
    Keyword(
        "molDescrType", choice("unsorted", "sorted", "permuted"), "How like atoms are treated.", "unsorted"
    ),
    Keyword(
        "eqXYZfileIn",
        INPUT,
        "Reference geometry of RE. Default: eq.xyz if it exists, else the geometry of lowest value (KREG), "
        "else the first.",
    ),
)

KERNEL_CHOICE = Keyword(
    "kernel",
    choice("Gaussian", "Laplacian", "exponential", "Matern", "linear", "polynomial"),
    "Laplacian also makes sampling use the Manhattan distance.",
    "Gaussian",
    harmless=True,
)

KERNEL = _harmless(
    "Classic kernel",
    KERNEL_CHOICE,
    Keyword("sigma", _searchable(POSITIVE), "Width. Default: searched."),
    Keyword(
        "nn",
        restricted(NATURAL, "a whole number from 0 to 20", lambda n: n <= 20),
        "Order of the Matern kernel.",
        2,
    ),
    Keyword("c", _searchable(NON_NEGATIVE), "Constant of the polynomial kernel.", 100),
    Keyword("d", COUNT, "Degree of the polynomial kernel.", 2),
    Keyword("periodKernel", FLAG, "The periodic form of the Gaussian kernel."),
    Keyword("decayKernel", FLAG, "The decaying periodic form of the Gaussian kernel."),
    Keyword("period", POSITIVE, "Period of those two.", 1),
    Keyword("sigmap", POSITIVE, "Width of the periodic factor of decayKernel.", 100),
    Keyword("permInvKernel", FLAG, "Sum the kernel over permutations, and normalise it."),
    Keyword("Nperm", COUNT, "For permInvKernel with XfileIn: permuted blocks in each vector."),
)

SEARCH = _harmless(
    "Classic search",
    Keyword("minimizeError", choice("RMSE", "MAE"), "What the search minimises.", "RMSE"),
    Keyword("CVopt", FLAG, "Score by cross-validation within the training set."),
    Keyword("NcvOptFolds", SEVERAL, "Folds of CVopt.", 5),
    Keyword("LOOopt", FLAG, "Score by leave-one-out."),
    Keyword(
        "lgOptDepth", COUNT, "Rounds of MLatom's nested grid. Any lg or Nlg keyword selects that grid.", 3
    ),
    Keyword("lgSigmaL", _LOG2, "log2 of the lowest sigma. Default: 2; 5 for Laplacian and exponential."),
    Keyword("lgSigmaH", _LOG2, "log2 of the highest sigma. Default: 9; 12 for Laplacian and exponential."),
    Keyword("NlgSigma", COUNT, "Values of sigma in each round.", 6),
    Keyword("lgLambdaL", _LOG2, "log2 of the lowest lambda.", -35),
    Keyword("lgLambdaH", _LOG2, "log2 of the highest lambda.", -6),
    Keyword("NlgLambda", COUNT, "Values of lambda in each round.", 6),
    Keyword("lgCl", _LOG2, "log2 of the lowest c.", 2),
    Keyword("lgCh", _LOG2, "log2 of the highest c.", 9),
    Keyword("NlgC", COUNT, "Values of c in each round.", 11),
)
