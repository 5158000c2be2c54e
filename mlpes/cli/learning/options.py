"""From keywords to the options of a fit. A keyword is looked at only where it has an effect."""

from dataclasses import replace
from typing import Any

from mlpes.cli.keywords.model import KERNEL, KREG_SYNONYMS
from mlpes.cli.learning.descriptor import PERMUTATION_KEYWORDS, descriptor_options, symmetry_override
from mlpes.cli.learning.points import InputPoints
from mlpes.cli.run import Run
from mlpes.krr.settings import Axis, Grid
from mlpes.surface.options import FitOptions

_SIGMA_AXIS = ("lgSigmaL", "lgSigmaH", "NlgSigma")
_RIDGE_AXIS = ("lgLambdaL", "lgLambdaH", "NlgLambda")
_C_AXIS = ("lgCl", "lgCh", "NlgC")
_DESCRIPTOR_KEYWORDS = ("molDescriptor", "molDescrType", "XfileOut", "XYZsortedFileOut", "selectPerm")
_CLASSIC_KEYWORDS = ("XfileIn", *_DESCRIPTOR_KEYWORDS, *(k.name for k in KERNEL.keywords), *_SIGMA_AXIS)
_LEARNED = {"learnVal": "values", "learnGradXYZ": "gradients", "learnValGradXYZ": "both"}


def is_classic(run: Run) -> bool:
    """Whether the keywords select the classic model."""
    kind, classic = run["MLmodelType"], run.given(*_CLASSIC_KEYWORDS)
    if kind == "auto" and classic:
        raise run.error(classic[0], f"{classic[0]} belongs to the classic model, but MLmodelType is auto")
    if kind in KREG_SYNONYMS:
        run.note(f"MLmodelType={kind} means KREG, as in MLatom; molDescriptor chooses the descriptor.")
    return kind != "auto" and bool(kind or classic)


def fit_options(run: Run, points: InputPoints) -> FitOptions:
    """Everything about the model but the subsets that its search scores on."""
    shared = {
        "ridge": _fixed(run, "lambda"),
        "prior": run["prior"],
        "layers": run["nlayers"] if "selfCorrect" in run else 1 if run.get("selfCorrect") is False else None,
        "learn": _learned(run, points),
        "correction": points.baseline is not None,
        "check_labels": run["checkLabels"],
        "seed": run["seed"],
    }
    if points.molecules is not None and points.molecules.charge and run.get("dipoleOrigin"):
        shared["dipole_origin"] = run["dipoleOrigin"]
    if points.gradients is not None and shared["learn"] != "values":
        shared["gradient_ridge"] = run["lambdaGradXYZ"]
    if not is_classic(run):
        assert points.molecules is not None
        return FitOptions(
            model="auto", permutations=symmetry_override(run, points.molecules.numbers), **shared
        )
    run.get("MLprog")
    options = descriptor_options(run, points) if points.molecules else _vector_options(run, points)
    if options.permutations is not None:
        options = replace(options, select_permutations=run["selectPerm"])
    options = replace(options, **shared, **_kernel(run))
    return (
        replace(options, grid=_grid(run, options), loss=run["minimizeError"].lower())
        if searches(options)
        else options
    )


def searches(options: FitOptions) -> bool:
    """Whether a classic model has a parameter left open."""
    return options.classic and (options.ridge is None or _open_kernel_axis(options) is not None)


def _open_kernel_axis(options: FitOptions) -> tuple[str, str, str] | None:
    if options.kernel == "polynomial":
        return _C_AXIS if options.c is None else None
    return _SIGMA_AXIS if options.sigma is None and options.kernel != "linear" else None


def _fixed(run: Run, name: str) -> float | None:
    """A parameter's value, or None where it is to be searched."""
    if run[name] == "hyperopt":
        run.note(f"{name} is found by mlpes's own search, which needs no hyperopt bounds.")
    return None if isinstance(run[name], str) else run[name]


def _learned(run: Run, points: InputPoints) -> str | None:
    learn = _LEARNED.get(run["KRRtask"])
    if learn in ("values", "both") and points.values is None:
        raise run.error("KRRtask", f"KRRtask={run['KRRtask']} needs values (Yfile)")
    if learn in ("gradients", "both") and points.gradients is None:
        raise run.error("KRRtask", f"KRRtask={run['KRRtask']} needs gradients (YgradXYZfile)")
    return learn


def _vector_options(run: Run, points: InputPoints) -> FitOptions:
    for name in run.given(*PERMUTATION_KEYWORDS):
        raise run.error(name, f"{name} would have no effect on XfileIn; use permInvKernel with Nperm")
    if ("permInvKernel" in run) != ("Nperm" in run):
        name = run.given("permInvKernel", "Nperm")[0]
        raise run.error(name, "with XfileIn, permInvKernel and Nperm need each other")
    if points.inputs.shape[1] % (run["Nperm"] or 1):
        raise run.error(
            "Nperm", f"vectors of length {points.inputs.shape[1]} are not {run['Nperm']} equal blocks"
        )
    return FitOptions(model="kreg")


def _kernel(run: Run) -> dict[str, Any]:
    name = run["kernel"].lower()
    for flag, variant in (("periodKernel", "periodic"), ("decayKernel", "decaying")):
        if flag in run:
            if name != "gaussian":
                raise run.error(
                    flag, f"{flag} changes the Gaussian kernel, so it cannot go with the {name} one"
                )
            name = variant
    kernel: dict[str, Any] = {"kernel": name}
    if name == "polynomial":
        return {**kernel, "c": _fixed(run, "c"), "degree": run["d"]}
    if name == "linear":
        return kernel
    own = {"matern": ("nn",), "periodic": ("period",), "decaying": ("period", "sigmap")}.get(name, ())
    return {**kernel, "sigma": _fixed(run, "sigma"), **{parameter: run[parameter] for parameter in own}}


def _grid(run: Run, options: FitOptions) -> Grid | None:
    """MLatom's grid, if a keyword asks for it along an axis that is searched."""
    names = {"ridge": _RIDGE_AXIS} if options.ridge is None else {}
    if kernel_axis := _open_kernel_axis(options):
        names["c" if kernel_axis is _C_AXIS else "sigma"] = kernel_axis
    if not run.given("lgOptDepth", *(name for axis in names.values() for name in axis)):
        return None
    axes = {}
    for parameter, (low, high, count) in names.items():
        usual = (5, 12) if options.kernel in ("laplacian", "exponential") else (2, 9)
        bounds = [default if run[name] is None else run[name] for name, default in zip((low, high), usual)]
        if bounds[0] > bounds[1]:
            raise run.error(run.given(low, high)[0], f"{low} ({bounds[0]:g}) is above {high} ({bounds[1]:g})")
        axes[parameter] = Axis(bounds[0], bounds[1], run[count])
    return Grid(**axes, depth=run["lgOptDepth"])
