"""Running one shell line for a task, so that it ends together with its worker and hides no crash."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from mlpes.runtime.errors import MlpesError
from mlpes.scheduler.work import Interruption, TaskFailure, last_lines

_BASH = "/bin/bash" if os.path.exists("/bin/bash") else shutil.which("bash") or "bash"
_BROKEN_PIPE = 128 + signal.SIGPIPE
# A shell goes on after `program; cp ...` even if the program died of a signal, and then reports success.
_STOP_AT_A_CRASH = f"trap 's=$?; if ((s > 128 && s < 160 && s != {_BROKEN_PIPE})); then exit $s; fi' ERR; "
# A plain `wait` succeeds whatever became of the children. This one fails as they do, unless the line itself
# ended them with `kill`. The trap notes each child, since bash soon takes a finished one off its list.
_FAITHFUL_WAIT = """
_note_child() { : "${_children[${!:-0}]=open}"; }
trap '_note_child "$_"' DEBUG
wait() {
    local child status=0 terminated=143
    for child; do [[ $child = *[!0-9]* ]] || _children[child]=; done
    if (($#)); then builtin wait "$@"; return; fi
    for child in $(jobs -p); do _children[child]=open; done
    for child in "${!_children[@]}"; do
        ((child)) && [[ ${_children[child]} ]] || continue
        _children[child]=
        builtin wait $child || { child=$?; ((child == terminated)) || status=$child; }
    done
    builtin wait
    return $status
}
"""
_CANNOT_START = (126, 127)
_STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
_GRACE = 0.25  # Seconds for helpers that end just after the line does, such as the tee of `> >(tee log)`.


def run_shell(
    line: str, folder: Path, output: IO[bytes], must_start: bool = False, grace: float = _GRACE
) -> None:
    """Run `line` under bash in `folder`, printing to `output`.

    It fails if it ends with a status other than 0, if any member of its last pipeline or a child that its
    last `wait` collects does, if a program crashes on the way, or if it leaves a process running for over
    `grace` seconds, which is then killed. With `must_start`, a missing program ends the whole run.
    """
    # Users' files are UTF-8 whatever the locale, and the shell is to get the bytes that they wrote.
    prelude = _STOP_AT_A_CRASH + (_FAITHFUL_WAIT if re.search(r"\bwait\b", line) else "")
    script = (prelude + line).encode("utf-8", "surrogateescape")
    with _guarded_group() as guard:
        status = subprocess.call(
            [_BASH, "-o", "pipefail", "-c", script],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            process_group=guard.pid,
        )
        guard.kill()
        guard.wait()
        abandoned = not _ends_within(guard.pid, grace)
    output.seek(max(0, output.seek(0, os.SEEK_END) - 2000))
    ending = last_lines(output.read().decode(errors="replace"))
    if must_start and status in _CANNOT_START:
        raise MlpesError(f"the command {line!r} could not be started: {ending}")
    if any(status in (-number, 128 + number) for number in _STOP_SIGNALS):
        raise Interruption(f"was killed by signal {abs(status) % 128}")
    # `yes | program` and `sort | head` end their writers on purpose, but what follows && was then skipped.
    if status == _BROKEN_PIPE and "|" in line:
        if "&&" in line:
            raise TaskFailure("a pipe closed early, so what follows && did not run; join them by ; instead")
    elif status != 0:
        raise TaskFailure(f"exit status {status}" + (f": {ending}" if ending else ""))
    if abandoned:
        raise TaskFailure("it left a process in the background, which was killed; end the command with wait")


@contextmanager
def _guarded_group() -> Iterator[subprocess.Popen[bytes]]:
    """The leader of a new process group, all of which is killed at the end.

    It waits on a pipe from the worker. Should the worker die, even by kill -9, it kills the group itself.
    """
    waiting = ["/bin/sh", "-c", "read -r _; kill -s KILL 0"]
    with subprocess.Popen(waiting, stdin=subprocess.PIPE, process_group=0) as guard:
        try:
            yield guard
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(guard.pid, signal.SIGKILL)


def _ends_within(group: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while _is_running(group):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def _is_running(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except ProcessLookupError, PermissionError:
        return False
    # In a container nobody may collect orphans, which then stay in their group as zombies.
    processes = list(Path("/proc").glob("[0-9]*"))
    for process in processes:
        with suppress(OSError, ValueError):
            state, _, own_group = (process / "stat").read_bytes().rpartition(b")")[2].split()[:3]
            if int(own_group) == group and state != b"Z":
                return True
    return not processes
