import os
import subprocess
import sys

CALLEE = "from mlpes.runtime.compiled import inner\n\n@inner\ndef value():\n    return {}\n"
CALLER = CALLEE.replace("inner", "compiled").replace("def value", "def loop").format("value()")
CALLER = "from callee import value\n" + CALLER
RUN = "import caller; print(caller.loop(), len(caller.loop.stats.cache_hits))"


def run(folder, **environment):
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **environment}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-c", RUN]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout.split()


def test_loops_are_cached_beside_a_read_only_install_until_a_callee_changes(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "__pycache__").touch()  # A file in its place stops even root from writing there.
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    assert run(tmp_path, **home) == ["1", "0"]
    assert run(tmp_path, **home) == ["1", "1"]
    (tmp_path / "callee.py").write_text(CALLEE.format(2))
    assert run(tmp_path, **home) == ["2", "0"]
    nowhere = dict.fromkeys(home, str(tmp_path / "__pycache__"))
    assert run(tmp_path, **nowhere) == ["2", "0"]
