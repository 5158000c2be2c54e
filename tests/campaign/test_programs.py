"""ORCA, Molpro and CFOUR, by stand-ins that keep their input and print what a test hands them."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from mlpes.campaign.choice import choose_method
from mlpes.campaign.labelling import label
from mlpes.campaign.program_backend import read_energy
from mlpes.campaign.programs import KNOWN_PROGRAMS
from mlpes.scheduler.local import Local
from mlpes.scheduler.work import TaskFailure

WATER = [(np.array([8, 1, 1]), np.array([[0, 0, 0], [0, 0.8, 0.6], [0, -0.7, 0.65]]))]
FINAL = "FINAL SINGLE POINT ENERGY       -76.25"


def run(monkeypatch, program, script, **given):
    """The labels of water by four threads in 8,000 MB, what the program read, and how it was called."""
    here = Path.cwd()
    Path(program).write_text(
        f'#!/bin/sh\ncp input.inp "{here}/seen"\necho "$0 $*" > "{here}/call"\n{script}\n'
    )
    Path(program).chmod(0o755)
    monkeypatch.setenv("PATH", str(here), prepend=os.pathsep)
    method = choose_method({"program": program, "method": "CCSD(T)/cc-pVTZ", "memory": 8000} | given)
    labels = label(WATER, method, "work", engine=Local(4, threads=4))
    return labels, Path("seen").read_text(), Path("call").read_text().split()


def test_orca_gets_its_cores_and_memory_and_is_called_by_its_path(monkeypatch):
    labels, seen, call = run(monkeypatch, "orca", f'test "$OMP_NUM_THREADS" = 1 && echo "{FINAL}"')
    assert labels.energies.tolist() == [-76.25]
    assert "\n%pal nprocs 4 end\n%maxcore 1500\n%mdci" in seen
    assert call == [str(Path.cwd() / "orca"), "input.inp"]


def test_orca_runs_a_molecule_of_few_pairs_on_one_core(monkeypatch):
    complaint = (
        "Error (ORCA_MDCI): Number of processes (4) in parallel calculation exceeds number of pairs (1)"
    )
    script = f'grep -q "nprocs 1 " input.inp || {{ echo "{complaint}"; exit 1; }}; echo "{FINAL}"'
    assert run(monkeypatch, "orca", script)[0].energies.tolist() == [-76.25]


def test_the_user_s_pattern_for_rejection_adds_to_the_program_s(monkeypatch):
    for line in (f"{FINAL} (SCF not fully converged!)", f"{FINAL} T1 is large"):
        labels = run(monkeypatch, "orca", f'echo "{line}"', reject=f"(?i)t1 is large|{len(line)}x")[0]
        assert labels.failures[0].startswith(f"the output says '{line[:50]}")


@pytest.mark.parametrize(
    "complaint",
    [
        "--- The Coupled-Cluster iterations have NOT converged ---",
        "*   SCF NOT CONVERGED AFTER 125 CYCLES   *",
        "ORCA finished by error termination in MDCI",
        "Please increase MaxCore - Skipping calculation",
    ],
)
def test_orca_s_complaints_count_with_any_template(complaint):
    converged = "--- The Coupled-Cluster iterations have converged ---"
    assert read_energy(f"{converged}\n{FINAL}", "FINAL SINGLE POINT ENERGY") == -76.25
    with pytest.raises(TaskFailure, match="the output says"):
        read_energy(f"{complaint}\n{FINAL}", "FINAL SINGLE POINT ENERGY", "something else")


@pytest.mark.parametrize(
    ("theory", "wanted"), [("HF", False), ("B3LYP", False), ("RI-MP2", False), ("DLPNO-CCSD(T)", True)]
)
def test_orca_gets_a_block_for_mdci_only_where_that_runs(theory, wanted):
    template = choose_method({"program": "orca", "method": f"{theory}/cc-pVTZ"}).identity["template"]
    assert ("%mdci" in template) == wanted


def test_molpro_gets_its_cores_and_memory(monkeypatch):
    script = 'echo " SETTING MLPES_ENERGY   =       -76.25000000  AU" > input.out'
    labels, seen, call = run(monkeypatch, "molpro", script)
    assert labels.energies.tolist() == [-76.25]
    assert seen.splitlines()[1] == "memory,187,m"  # Four processes of 8-byte words in 6,000 MB.
    assert call[1:] == ["-n", "4", "input.inp"]


@pytest.mark.parametrize(
    ("theory", "spin", "ending"),
    [
        ("HF", 0, "rhf\nmlpes_energy=energy"),
        ("B3LYP", 0, "ks,B3LYP\nmlpes_energy=energy"),
        ("PBE0", 2, "uks,PBE0\nmlpes_energy=energy"),
        ("df-ks,pbe", 0, "df-ks,pbe\nmlpes_energy=energy"),
        ("MP2", 2, "rhf\nRMP2\nmlpes_energy=energy"),
        ("CCSD(T)", 0, "rhf\nCCSD(T)\nmlpes_energy=energy"),
        ("CCSD(T)-F12a", 0, "rhf\nCCSD(T)-F12\nmlpes_energy=energy(1)"),
        ("CCSD(T)-F12b", 2, "rhf\nUCCSD(T)-F12\nmlpes_energy=energy(2)"),
        ("CCSD(T)-F12", 0, "rhf\nCCSD(T)-F12\nmlpes_energy=energy(2)"),
    ],
)
def test_molpro_s_commands(theory, spin, ending):
    method = choose_method({"program": "molpro", "method": f"{theory}/vtz", "spin": spin})
    assert method.identity["template"].endswith(f"set,spin={{spin}}\n{ending}\n")


@pytest.mark.parametrize("program", KNOWN_PROGRAMS)
def test_shipped_templates_have_a_place_for_every_setting_and_no_other(program):
    method = choose_method({"program": program, "method": "CCSD(T)/cc-pVTZ", "charge": 1, "spin": 1})
    template = method.identity["template"]
    assert all(part in template for part in ("CCSD(T)", "cc-pVTZ", "{geometry}", "{charge}", "Untested"))
    left = {"geometry", "charge", "spin", "multiplicity", "threads", "maxcore", "megawords"}
    assert set(re.findall(r"\{(\w+)\}", template)) <= left
    assert method.identity["spin"] == 1
