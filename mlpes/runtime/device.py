"""Where kernels are computed."""

from typing import TYPE_CHECKING

from mlpes.runtime.errors import InputError, MlpesError

if TYPE_CHECKING:
    from mlpes.krr.gpu.backend import Gpu

gpu: "Gpu | None" = None


def set_device(name: str) -> None:
    """Use the "cpu" or the "gpu" from now on. A GPU must first reproduce a small fit of the CPU's."""
    global gpu
    if str(name).lower() not in ("cpu", "gpu"):
        raise InputError(f"the device must be cpu or gpu, not {name!r}")
    if name.lower() == "cpu":
        gpu = None
    elif gpu is None:
        _require_gpu()
        try:
            from mlpes.krr.gpu.trial import tried_gpu

            gpu = tried_gpu()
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
