"""A process that performs many tasks in turn, so that imports are paid for once.

It reads one JSON request a line and answers each with one. It stores every result itself before it answers,
so a result survives the death of the runner.
"""

import atexit
import errno
import json
import os
import pkgutil
import resource
import shutil
import sys
import tempfile
import time
import weakref
from collections.abc import Sequence
from subprocess import PIPE, Popen
from typing import Any

from mlpes.runtime.errors import MlpesError
from mlpes.runtime.memory import MEGABYTE, usable_bytes
from mlpes.scheduler.records import Record, Records, task_key
from mlpes.scheduler.work import TASK_MEMORY, Interruption, Performer, TaskFailure, Work, last_lines

_START = "import sys; sys.path[:] = sys.argv[1:]; from mlpes.scheduler.worker import serve; serve()"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_FULL_DISK = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))
_NEARLY_FULL = 1 << 20
_USUAL_MEMORY = 4000  # MB a thread, which is what quantum chemistry programs take by default.

Reply = tuple[str, Any]


class Worker:
    """The runner's end of one worker process, whose current folder is a scratch folder of its own."""

    def __init__(self, work: Work, threads: int, memory: int):
        self._scratch = tempfile.TemporaryDirectory(prefix="mlpes-", ignore_cleanup_errors=True)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        resources = {TASK_MEMORY: str(memory), **dict.fromkeys(_THREAD_VARIABLES, str(threads))}
        self._process = Popen(
            [sys.executable, "-P", "-c", _START, *work.search_path],
            cwd=self._scratch.name,
            stdin=PIPE,
            stdout=PIPE,
            stderr=self._log,
            env=work.environment | dict(os.environ) | resources,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self.send([self._scratch.name, str(work.records.folder), work.builder, work.settings])

    def fileno(self) -> int:
        """Readable once there is a reply or the process has died."""
        return self._replies.fileno()

    def send(self, request: Sequence[Any]) -> None:
        """Ask for [name, command, whether to wait for another process that holds the task]."""
        try:
            self._requests.write(json.dumps(request).encode() + b"\n")
            self._requests.flush()
        except BrokenPipeError:
            return  # `receive` reports the death.

    def receive(self) -> Reply:
        """What became of the task: done, failed, found, busy, interrupted, error or died, and a detail."""
        line = self._replies.readline()
        if line.endswith(b"\n"):
            outcome, detail = json.loads(line)
            return outcome, detail
        status = self._process.wait()
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 2000))
        output = last_lines(self._log.read().decode(errors="replace"))
        cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return "died", f"its process {cause}" + (f": {output}" if output else "")

    def stop(self) -> None:
        """End the process and whatever it runs."""
        self._process.kill()
        self._process.communicate()
        self._log.close()
        self._scratch.cleanup()


class Pool:
    """The idle workers of one kind of work. They serve batch after batch, and end with the pool.

    Each has `threads` cores. Unless the work says what memory it needs, each of `slots` gets an even share.
    """

    def __init__(self, work: Work, threads: int, slots: int = 1):
        self.work, self._threads = work, threads
        self._memory = work.memory or min(_USUAL_MEMORY * threads, usable_bytes() // (slots * MEGABYTE))
        self._idle: list[Worker] = []
        self.close = weakref.finalize(self, _stop_all, self._idle)

    def take(self) -> Worker:
        """An idle worker, or a new one."""
        return self._idle.pop() if self._idle else Worker(self.work, self._threads, self._memory)

    def give_back(self, worker: Worker) -> None:
        """Keep a worker for the next task."""
        self._idle.append(worker)


def _stop_all(workers: list[Worker]) -> None:
    while workers:
        workers.pop().stop()


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _timed(perform: Performer, name: str, command: str) -> Record:
    wall, cpu = time.perf_counter(), _cpu_seconds()
    try:
        result = perform(name, command)
    except TaskFailure as failure:
        result = {"failure": str(failure)}
    times = {"seconds": time.perf_counter() - wall, "cpu_seconds": _cpu_seconds() - cpu}
    return {"name": name, "command": command, **times, **result}


def _attempt(records: Records, perform: Performer, name: str, command: str, wait: bool) -> Reply:
    key = task_key(name, command)
    with records.claim(key, wait) as granted:
        if not granted:
            return "busy", None
        if records.read(key) is not None:
            return "found", None
        record = _timed(perform, name, command)
        failure = record.get("failure")
        if failure and _disk_is_to_blame(failure, records):
            return "error", f"the disk is full ({failure}); make room and run the same command again"
        records.write(key, record)
    return ("failed", failure) if failure else ("done", record["seconds"])


def _disk_is_to_blame(failure: str, records: Records) -> bool:
    free = min(shutil.disk_usage(folder).free for folder in (records.folder, "."))
    return free < _NEARLY_FULL or any(words in failure for words in _FULL_DISK)


def serve() -> None:
    """The worker's main loop. It ends when the runner closes the pipe or dies."""
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What calculators print must not pass for a reply.
    scratch, folder, builder, settings = json.loads(requests.readline())
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)  # A runner that was killed cannot.
    records, perform = Records(folder), None
    for line in requests:
        try:
            perform = perform or pkgutil.resolve_name(builder)(settings)
            reply = _attempt(records, perform, *json.loads(line))
        except Interruption as interruption:
            reply = "interrupted", f"it {interruption}"
        except MlpesError as error:
            reply = "error", str(error)
        except (OSError, MemoryError) as error:
            reply = (
                "error",
                f"{str(error) or 'out of memory'}; the same command carries on once that is mended",
            )
        replies.write(json.dumps(reply) + "\n")
