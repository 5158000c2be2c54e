"""The entry point: the only place where an error becomes a message and an exit status."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, Protocol, runtime_checkable

import mlpes
from mlpes.cli.parsing import parse
from mlpes.cli.run import Run
from mlpes.runtime.errors import MlpesError
from mlpes.runtime.files import atomic_write


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `mlpes ARGUMENTS` and return the exit status. Without arguments, the process is ours."""
    if arguments is not None:
        return _guarded(arguments)
    # Imports make many objects that live to the end, and scanning them for cycles slows a short run.
    gc.set_threshold(500_000, 10, 10)
    sys.unraisablehook = _keep_interrupt
    status = _guarded(sys.argv[1:])
    gc.freeze()
    return status


def _keep_interrupt(lost: Any) -> None:
    """Python would print and then forget a Ctrl-C that lands in a finaliser. Send it again, just after."""
    if lost.exc_type is not KeyboardInterrupt:
        return sys.__unraisablehook__(lost)
    import signal
    import threading

    threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()


def _guarded(arguments: Sequence[str]) -> int:
    try:
        return _dispatch(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except MlpesError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        return _fail("out of memory; use fewer points")


def _fail(message: str, status: int = 1) -> int:
    print(f"mlpes: error: {message}", file=sys.stderr)
    return status


def _dispatch(arguments: Sequence[str]) -> int:
    options = {argument.lower() for argument in arguments}
    if options & {"--version", "-v"}:
        print(f"mlpes {mlpes.__version__}")
        return 0
    asking = {"--help", "-h", "-help", "help"}
    if options & asking or not arguments:
        from mlpes.cli.reference import help_text

        print(help_text([argument for argument in arguments if argument.lower() not in asking]))
        return 0 if arguments else 2
    run = parse(arguments)
    with run.opened():
        return _execute(run)


def _execute(run: Run) -> int:
    from mlpes.cli.terminal import announcing

    module, _, function = run.task.function.partition(":")
    with announcing(run):
        if run["device"] == "gpu":
            mlpes.set_device("gpu")
        if "nthreads" in run:
            _limit_threads(run["nthreads"])
        status = getattr(import_module(f"mlpes.cli.tasks.{module}"), function)(run)
    json_path = run["jsonOut"]
    for name in run.unused():
        run.note(f"{name} had no effect on this run.")
    if json_path:
        import json

        with atomic_write(json_path) as stream:
            json.dump(_plain({"task": run.task.name, **run.results}), stream, indent=1)
            stream.write("\n")
    return status or 0


def _limit_threads(count: int) -> None:
    """Libraries that are not loaded yet read the environment, which spares loading them now."""
    if "numpy" in sys.modules:
        mlpes.set_threads(count)
    else:
        os.environ.update({f"{library}_NUM_THREADS": str(count) for library in ("OMP", "OPENBLAS", "MKL")})


@runtime_checkable
class _Array(Protocol):
    """NumPy's arrays and scalars, described so that a task without them need not import NumPy."""

    def tolist(self) -> Any: ...


def _plain(value: Any) -> Any:
    """`value` in strict JSON's types, which have no arrays and no NaN."""
    # Asking a protocol is slow, and nearly all values are plain numbers.
    if type(value) not in (float, int, str) and isinstance(value, _Array):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return None if isinstance(value, float) and value - value != 0 else value
