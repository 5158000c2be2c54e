"""Progress is drawn on a terminal and nowhere else."""

import io
import subprocess
import sys
import time
import warnings

import pytest

from mlpes.cli import terminal
from mlpes.cli.parsing import parse
from mlpes.runtime.progress import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_bars_appear_only_on_a_terminal(is_terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(terminal, "_PATIENCE", 0)
    with terminal.announcing(parse(["example"])), progress("Counting [sheep]", 2) as advance:
        advance()
        for _ in range(500 * is_terminal):
            if "Counting" not in screen.getvalue():
                time.sleep(0.02)
    assert ("Counting [sheep]" in screen.getvalue()) == is_terminal


def test_warnings_become_notes_once(capsys):
    run = parse(["example"])
    with terminal.announcing(run):
        warnings.simplefilter("always")
        for _ in range(2):
            warnings.warn("lambda was raised", stacklevel=1)
    assert capsys.readouterr().out == "Note: lambda was raised\n"
    assert run.results["notes"] == ["lambda was raised"]


def test_ctrl_c_inside_a_finaliser_still_ends_the_program():
    script = """
import signal, sys, time, weakref
from mlpes.cli import main

def interrupt():
    raise KeyboardInterrupt

def work(arguments):
    weakref.finalize(set(), interrupt)
    time.sleep(20)

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
main._dispatch = work
sys.exit(main.main())
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (130, "mlpes: error: interrupted\n")
