"""One element of a Slurm array: `python -m mlpes.scheduler.job ROUND_FOLDER BIN SECONDS_ALREADY_SPENT`."""

import signal
import sys
import time
from pathlib import Path

from mlpes.runtime.errors import MlpesError
from mlpes.scheduler.dispatch import Dispatcher
from mlpes.scheduler.plan import read_plan
from mlpes.scheduler.records import read_json, write_json
from mlpes.scheduler.runner import Runner
from mlpes.scheduler.work import Work
from mlpes.scheduler.worker import Pool


def run_bin(folder: Path, number: int, spent: float) -> int:
    """Run one bin of a round, note how it ended for whoever packs the next, and return an exit status."""
    began = time.monotonic() - spent
    plan, content = read_plan(folder / "plan.json"), read_json(folder / "work.json")
    work = Work(**content["work"])
    slots = plan.cluster.slots
    runner = Runner(Pool(work, content["threads"], slots), plan.tasks, slots, began)
    # Slurm sends SIGTERM at the time limit and on scancel, some seconds before SIGKILL.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    error, status = None, 1
    try:
        runner.run(Dispatcher(plan, number))
        status = 0
    except KeyboardInterrupt:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except MlpesError as failure:
        error = str(failure)
    write_json(
        folder / f"{number}.end.json", {"work": work.name, "error": error, "cut_short": runner.cut_short()}
    )
    return status


if __name__ == "__main__":
    sys.exit(run_bin(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
