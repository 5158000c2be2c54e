import importlib
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from mlpes.runtime import compiled
from mlpes.runtime.borrowing import borrowed

HEAD = "from mlpes.runtime.compiled import compiled\n"
MODULES = {
    "__init__": "",
    "constants": "STEPS = (1, 1)\n",
    "callee": f"{HEAD}from toy import constants\n@compiled\ndef value():\n    return constants.STEPS[0]\n",
    "caller": f"{HEAD}from toy.callee import value\n@compiled\ndef loop():\n    return value()\n",
    "unrelated": "",
}
RUN = "from toy.caller import loop; print(loop(), len(loop.stats.cache_hits))"


@pytest.fixture
def toy(tmp_path):
    """A package whose loop inlines a function of a second module, which reads a constant of a third."""
    (tmp_path / "toy").mkdir()
    for name, source in MODULES.items():
        (tmp_path / "toy" / f"{name}.py").write_text(source)
    return tmp_path / "toy"


@pytest.fixture
def fresh_loop(toy, monkeypatch):
    """Imports the package anew, as another process would, but compiles nothing."""

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]
        compiled._fingerprint.cache_clear()
        compiled._cache_folder.cache_clear()

    def load():
        forget()
        return importlib.import_module("toy.caller").loop

    monkeypatch.syspath_prepend(toy.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    yield load
    forget()


def test_loops_are_cached_for_a_read_only_install_until_an_inlined_constant_changes(toy, tmp_path):
    def run():
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "XDG_CACHE_HOME": str(tmp_path / "home")}
        environment.pop("NUMBA_CACHE_DIR", None)
        command = [sys.executable, "-c", RUN]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    (toy / "__pycache__").touch()  # A file in its place stops even root from writing there.
    assert run() == ["1", "0"]
    (toy / "unrelated.py").write_text("changed = True\n")
    assert run() == ["1", "1"]
    (toy / "constants.py").write_text("STEPS = (2, 1)\n")
    assert run() == ["2", "0"]


def test_each_version_of_a_callee_has_a_folder_and_only_the_last_used_stay(toy, fresh_loop):
    folders = []
    for version in range(6):
        (toy / "callee.py").write_text(MODULES["callee"].replace("[0]", f"[0] + {version}"))
        folders.append(Path(fresh_loop().stats.cache_path).parent)
        os.utime(folders[-1], (version, version))  # Clocks of file systems are too coarse for this loop.
    assert len(set(folders)) == 6
    assert set(toy.glob("__pycache__/toy.caller-*")) == set(folders[-4:])


def test_the_users_cache_folder_is_used_and_stays_theirs(fresh_loop, tmp_path, monkeypatch):
    chosen = str(tmp_path / "chosen")
    monkeypatch.setattr(numba.config, "CACHE_DIR", chosen)
    assert Path(fresh_loop().stats.cache_path).is_relative_to(tmp_path / "chosen" / "mlpes")
    assert chosen == numba.config.CACHE_DIR


def test_no_cache_rather_than_one_that_could_go_stale(fresh_loop, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "InTreeCacheLocator")
    assert fresh_loop().stats.cache_path is None


def test_loops_run_where_nothing_is_writable(toy, fresh_loop, monkeypatch):
    (toy / "__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(toy / "__pycache__"))
    loop = fresh_loop()
    assert (loop(), loop.stats.cache_path) == (1, None)


def test_a_borrowed_array_is_the_same_memory_in_any_layout():
    @numba.njit
    def mark(array):
        borrowed(array)[1, 0] = 7.0

    for array in (np.zeros((2, 3)), np.zeros((4, 4))[::2, 1:]):
        mark(array)
        assert array.tolist() == [[0, 0, 0], [7, 0, 0]]
