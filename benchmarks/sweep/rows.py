"""What the sweep times. `{c}` is the case, `{who}` the program, and `{models}` the folder of models."""

from collections.abc import Callable
from dataclasses import dataclass

TRAIN = "XYZfile=train.xyz Yfile=train.dat"
FORCES = "XYZfile=forces.xyz Yfile=forces.dat YgradXYZfile=forces.grad"
CREATE = "createMLmodel MLmodelOut=new.unf"
FIXED = "sigma=0.7 lambda=1e-6"
INVARIANT = "molDescrType=permuted permInvNuclei={c.exchanged} permInvKernel"
SEARCH = f"{CREATE} {TRAIN} {INVARIANT} prior=mean sigma=opt lambda=opt"
PEER_SEARCH = f"{SEARCH} lgSigmaL=-2 lgSigmaH=3"
USE = "useMLmodel XYZfile=grid.xyz YestFile=new.dat"
SLOPES = "YgradXYZestFile=new.grad"
# The models that other rows use, each made when first named. `mlatom` reads only plain KREG.
MODELS = {
    "invariant_mlpes.unf": ("mlpes", f"{TRAIN} {INVARIANT} {FIXED}"),
    "invariant_MLatomF.unf": ("MLatomF", f"{TRAIN} {INVARIANT} {FIXED}"),
    "plain.unf": ("MLatomF", f"{TRAIN} {FIXED} prior=mean"),
    "automatic.npz": ("mlpes", TRAIN),
}
KREG, AUTOMATIC = "MLmodelIn={models}/invariant_{who}.unf", "MLmodelIn={models}/automatic.npz"
PLAIN = "MLmodelType=KREG MLmodelIn={models}/plain.unf"


@dataclass(frozen=True)
class Row:
    """`job` is keywords for the command, or else a function in calls.py; `peer_job` defaults to it.

    `operations` is what a case needs at the least. A row that `trains` is cubic in its size.
    """

    title: str
    interface: str
    job: str
    peers: tuple[str, ...] = ()
    operations: Callable | None = None
    trains: bool = False
    peer_job: str | None = None
    only: Callable = lambda case: True


def solve(case):
    return case.rows**3 / 3


def energies(case):
    return case.grid * case.trained.rows * case.term


def slopes(case, count):
    return 1.5 * count * case.trained.rows * case.term


def hessians(case):
    """Each centre and copy adds an outer product of the features."""
    return slopes(case, case.few) * case.atoms * (case.atoms - 1) / 6


def variances(case):
    return case.few * case.trained.rows**2


def nearest(case):
    """Without pruning, every geometry meets every pick."""
    return case.grid * case.trained.rows * case.term


def command(title, job, peer=None, operations=None, **more):
    return Row(title, "command", job, (peer,) if peer else (), operations, **more)


def training(title, job, peer="MLatomF", **more):
    return command(title, job, peer, solve, trains=True, **more)


SAMPLE = "sample XYZfile=grid.xyz Ntrain={c.trained.rows} iTrainOut=new.dat"
PLAIN_PEERS = ("scikit-learn", "qmllib")
ROWS = [
    command("Descriptors", "XYZ2X XYZfile=grid.xyz XfileOut=new.dat", "MLatomF"),
    command("Statistics", "analyze Yfile=grid.dat YestFile=guess.dat", "MLatomF"),
    command("Slices", "slice XfileIn=x.dat eqXfileIn=eq.x nslices=3", "mlatom"),
    command("Structure-based sampling", f"{SAMPLE} sampling=structure-based", "MLatomF", nearest),
    command("Balanced sampling", f"{SAMPLE} sampling=balanced", None, nearest),
    training("Fit KREG", f"{CREATE} {TRAIN} {FIXED}"),
    training("Fit invariant KREG", f"{CREATE} {TRAIN} {INVARIANT} {FIXED}"),
    training(
        "Fit Laplacian, sorted CM",
        f"{CREATE} {TRAIN} molDescriptor=CM molDescrType=sorted kernel=Laplacian sigma=100 lambda=1e-8",
    ),
    training("Fit with forces", f"{CREATE} {FORCES} {INVARIANT} {FIXED}"),
    training("Search and fit", SEARCH, peer_job=PEER_SEARCH),
    training(
        "Search and fit, beside M", SEARCH, "mlatom", peer_job=PEER_SEARCH, only=lambda c: c.size == "small"
    ),
    training("Automatic model", f"{CREATE} {TRAIN}", peer_job=PEER_SEARCH),
    training("Four layers", f"selfCorrect createMLmodel {TRAIN} {FIXED} {{most}}", "mlatom"),
    training(
        "Δ-learning", f"deltaLearn {CREATE} XYZfile=train.xyz Yb=low.dat Yt=train.dat {FIXED}", "mlatom"
    ),
    training("Five folds", f"estAccMLmodel {TRAIN} CVtest {FIXED}"),
    training("Learning curve", f"learningCurve {TRAIN} {FIXED} lcNtrains={{curve}} lcNrepeats=3", "mlatom"),
    command("Energies", f"{USE} {KREG}", "MLatomF", energies),
    command("Gradients", f"{USE} {SLOPES} {KREG}", "MLatomF", lambda case: slopes(case, case.grid)),
    command(
        "Gradients, automatic", f"{USE} {SLOPES} {AUTOMATIC}", "MLatomF", peer_job=f"{USE} {SLOPES} {KREG}"
    ),
    command("Hessians", f"useMLmodel XYZfile=few.xyz hessianEstFile=new.dat {KREG}", None, hessians),
    command(
        "Uncertainties", f"useMLmodel XYZfile=few.xyz YuncertaintyFile=new.dat {AUTOMATIC}", None, variances
    ),
    command("Optimisation", f"geomopt XYZfile=starts.xyz ase.fmax=0.001 {PLAIN}", "mlatom"),
    command("Frequencies", f"freq XYZfile=starts.xyz {AUTOMATIC}"),
    command("Dynamics", f"MD initXYZ=eq.xyz initVXYZ=eq.vxyz dt=0.1 trun={{femtoseconds}} {PLAIN}", "mlatom"),
    command("Export", f"exportModel exportFile=new.c {AUTOMATIC}", only=lambda case: case.size != "10x"),
    command(
        "Levels",
        f"vibLevels quick maxEnergy=1700 extrapolate {AUTOMATIC}",
        only=lambda case: case.atoms < 9 and case.size != "10x",
    ),
    Row("Structure-based sampling", "Python", "structure_based", (), nearest),
    Row("Balanced sampling", "Python", "balanced", (), nearest),
    Row("Fit KREG", "Python", "fit_plain", PLAIN_PEERS, solve, trains=True),
    Row("Fit Laplacian, sorted CM", "Python", "fit_coulomb", PLAIN_PEERS, solve, trains=True),
    Row("Fit with forces", "Python", "fit_forces", ("sGDML",), solve, trains=True),
    Row("Search and fit", "Python", "search", ("scikit-learn",), solve, trains=True),
    Row("Automatic model", "Python", "automatic", (), solve, trains=True),
    Row("Cost model", "Python", "fit_cost", ("qmllib",), solve, trains=True),
    Row("Cost model, Bag of Bonds", "Python", "fit_bags", ("qmllib",), solve, True, "fit_cost"),
    Row("Energies", "Python", "energies", PLAIN_PEERS),
    Row("Gradients, fit with forces", "Python", "forces", ("sGDML",)),
    Row("Gradients, automatic", "Python", "gradients", (), lambda case: slopes(case, case.grid)),
    Row("Hessians", "Python", "hessians", (), hessians),
    Row("Uncertainties", "Python", "uncertainties", ("scikit-learn",), variances),
    Row("Forces, fit with forces", "ASE", "ase_forces", ("sGDML",)),
    Row("Forces, automatic", "ASE", "ase_automatic", (), lambda case: slopes(case, case.few)),
]
