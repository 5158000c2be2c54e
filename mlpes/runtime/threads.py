"""The threads that hot loops run on. Compiled loops release the GIL, so plain Python threads serve."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from mlpes.runtime.errors import InputError
from mlpes.runtime.progress import progress

_WORKER = "mlpes-chunks"
_chosen: int | None = None


def thread_count() -> int:
    """The number given to `set_threads`, else OMP_NUM_THREADS, else the cores this process may use."""
    if _chosen is not None:
        return _chosen
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdigit() and int(requested) > 0:
        return int(requested)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def set_threads(count: int) -> None:
    """Choose how many threads this process uses for kernels and for linear algebra from now on.

    Until this is called, OMP_NUM_THREADS decides, and without it all cores that the process may use serve.

    Parameters
    ----------
    count : int
        At least 1. It also limits the BLAS of NumPy and SciPy, for the caller's own code too.

    Raises
    ------
    InputError
        If `count` is below 1.
    """
    global _chosen
    if count < 1:
        raise InputError(f"the number of threads must be at least 1, not {count}")
    _chosen = count
    _blas().limit(limits=count)


def run_chunks(work: Callable[[int, int], object], total: int, chunk: int, label: str = "") -> None:
    """Call `work(start, stop)` for consecutive pieces of range(total), on all threads."""
    pieces = [(start, min(start + chunk, total)) for start in range(0, total, max(1, chunk))]
    if len(pieces) < 2 or threading.current_thread().name.startswith(_WORKER):  # which are all busy already
        for piece in pieces:
            work(*piece)
        return
    pool = ThreadPoolExecutor(thread_count(), _WORKER)
    try:
        with progress(label, len(pieces)) as advance:
            for _ in pool.map(lambda piece: work(*piece), pieces):
                advance()
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def serial_blas() -> AbstractContextManager[Any]:
    """One BLAS thread, for matrix products that are small or already run on our threads."""
    return _blas().limit(limits=1)


def run_blas_chunks(work: Callable[[int, int], object], total: int, chunk: int, label: str = "") -> None:
    """As `run_chunks`, for work that calls BLAS, whose own threads would spin while ours compute."""
    with serial_blas() if total > chunk else nullcontext():
        run_chunks(work, total, chunk, label)


def blas_for(rows: int) -> AbstractContextManager[Any]:
    """The BLAS threads for factorising a matrix: waking several costs more than a small one takes."""
    return serial_blas() if rows < 600 else nullcontext()
