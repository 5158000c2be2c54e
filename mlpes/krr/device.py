"""Choosing where kernels are computed."""

from mlpes.krr.accelerator import accelerator, use_accelerator
from mlpes.runtime.errors import InputError, MlpesError


def set_device(name: str) -> None:
    """Choose where this process fits and predicts from now on.

    A GPU must first reproduce a small fit of the CPU's. It then takes the work that is large enough to gain
    by it, and the rest stays on the CPU. Model files are the same on both.

    Parameters
    ----------
    name : {"cpu", "gpu"}
        In any letter case. "gpu" needs an NVIDIA GPU and the package's `gpu` extra.

    Raises
    ------
    InputError
        For another name.
    MlpesError
        If the extra or a GPU is missing, or the GPU's results are not the CPU's. The CPU stays in use.
    """
    if str(name).lower() not in ("cpu", "gpu"):
        raise InputError(f"the device must be cpu or gpu, not {name!r}")
    if name.lower() == "cpu":
        use_accelerator(None)
    elif accelerator() is None:
        _require_gpu()
        try:
            from mlpes.krr.gpu.trial import tried_gpu

            use_accelerator(tried_gpu())
        except MlpesError:
            raise
        except Exception as error:  # CUDA's libraries share no class of errors
            raise MlpesError(f"the GPU cannot run a small fit ({_cause(error)}); use device=cpu") from error


def _require_gpu() -> None:
    try:
        import cupy
    except ImportError as error:
        raise MlpesError(
            f"device=gpu needs an NVIDIA GPU and the gpu extra ({_cause(error)}); "
            "run pip install '.[gpu]' in a clone of mlpes, or use device=cpu"
        ) from error
    try:
        cupy.cuda.runtime.getDeviceCount()  # raises where there is none
    except RuntimeError as error:
        raise MlpesError(
            f"device=gpu found no usable NVIDIA GPU ({_cause(error)}); use device=cpu"
        ) from error


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__
