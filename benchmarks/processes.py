"""Timing whole processes. A child starts with its parent's peak of memory, so keep the parent small."""

import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from itertools import takewhile

# The first two hold OpenBLAS to old instructions; the last makes Python compile mlpes on every start.
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
READY = "ready"
MLPES = (sys.executable, "-m", "mlpes")


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Cost:
    """If the work was `stopped`, it needs more than this."""

    seconds: float
    megabytes: float
    report: str
    stopped: bool = False


def measure(command, folder=None, threads=2, patience=1e6, once_ready=False):
    """Run a command to its end, or for `patience` seconds. With `once_ready` they count from READY."""
    environment = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
    environment |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    environment["MLATOM_NO_VERSION_CHECK"] = "1"
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environment, process_group=0, **output) as process:
        timer = threading.Timer(patience, os.killpg, (process.pid, signal.SIGTERM))
        try:
            report = (
                "".join(takewhile(lambda line: line != READY + "\n", process.stdout)) if once_ready else ""
            )
            start = time.perf_counter() if once_ready else start
            timer.start()
            report += process.stdout.read()
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGTERM)
            raise
        finally:
            timer.cancel()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    stopped = seconds >= patience
    if not stopped and (status or "<!>" in report):  # MLatomF marks its errors so, and exits with 0.
        raise Failed(f"{' '.join(map(str, command))} failed:\n{report[-2000:]}")
    return Cost(seconds, usage.ru_maxrss / 1024, report, stopped)


def timed(work, *arguments, **keywords):
    """The result of a call in this process, and its seconds."""
    start = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - start


def dgemm_rate():
    """Operations a second in a large matrix product, the best of five. It runs in a process of its own."""
    code = (
        "import numpy, timeit; a = numpy.random.default_rng(0).random((5000, 5000));"
        "print(2 * 5000**3 / min(timeit.repeat(lambda: a @ a, number=1)))"
    )
    return float(measure([sys.executable, "-c", code]).report)
