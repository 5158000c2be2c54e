import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from mlpes import InputError, MlpesError
from mlpes.cli.main import main
from mlpes.krr import device
from mlpes.krr.accelerator import accelerator

FOLDER = Path(__file__).parent


def run_cases(*options, **variables):
    """numba chooses between its simulator and a GPU when it is imported, hence the new process."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options]
    result = subprocess.run(
        [*command, FOLDER / "agreement_cases.py"], env=os.environ | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_simulated_gpu_agrees_with_the_cpu():
    # Interpreted, the shared formulas have their indices checked too, and nothing waits for the compiler.
    run_cases("-p", "gpu.simulated_gpu", NUMBA_ENABLE_CUDASIM="1", NUMBA_DISABLE_JIT="1")


def test_real_gpu_agrees_with_the_cpu():
    if not pytest.importorskip("cupy").is_available():
        pytest.skip("needs an NVIDIA GPU")
    run_cases()


def test_without_the_extra(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.chdir(tmp_path)
    Path("x.dat").write_text("1\n2\n3\n")
    assert main(["createMLmodel", "XfileIn=x.dat", "Yfile=x.dat", "MLmodelOut=m.npz", "device=gpu"]) == 1
    assert "pip install '.[gpu]'" in capsys.readouterr().err
    assert os.listdir() == ["x.dat"]


def test_without_a_gpu(monkeypatch):
    def count():
        raise RuntimeError("cudaErrorNoDevice")

    cuda = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=count))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    with pytest.raises(MlpesError, match=r"no usable NVIDIA GPU \(cudaErrorNoDevice\)"):
        device.set_device("GPU")
    assert accelerator() is None


def test_unknown_device():
    with pytest.raises(InputError, match="cpu or gpu, not 'cuda'"):
        device.set_device("cuda")


def test_cpu_imports_nothing_of_the_gpu():
    script = "import sys, mlpes.surface.fitting; mlpes.set_device('cpu'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"cupy", "numba.cuda", "mlpes.krr.gpu"} & set(loaded.split())
