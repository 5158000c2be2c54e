"""`released` has a plan and a work folder as version 0.1.0 wrote them. What was right in them is reused."""

import json
import shutil
from pathlib import Path

import pytest

from mlpes.cli.main import main


@pytest.fixture(autouse=True)
def in_the_released_folder(tmp_path):
    shutil.copytree(Path(__file__).parent / "released", tmp_path, dirs_exist_ok=True)


def counts(*task):
    assert main([*task, "workDir=work", "cores=1", "jsonOut=r.json", "overwrite"]) == 0
    report = json.loads(Path("r.json").read_text())
    return report["computed"], report["reused"]


def test_a_plan_and_its_finished_tasks():
    assert counts("runJobs", "planIn=plan.json") == (0, 2)


def test_a_calculator_s_and_a_program_s_energies_unless_a_pipe_may_have_hidden_a_crash():
    task = ["label", "XYZfile=no2.xyz"]
    assert counts(*task, "calculator=spring.py:Spring") == (0, 1)
    assert counts(*task, "template=job.tpl", "command=echo E -204", "pattern=E") == (0, 1)
    assert counts(*task, "template=job.tpl", "command=echo E -205 | cat", "pattern=E") == (1, 0)


def test_pyscf_s_energies_unless_they_lost_orbitals_or_may_be_unstable():
    pytest.importorskip("pyscf")
    task = ["label", "XYZfile=h3.xyz", "XYZunit=angstrom", "method=MP2/aug-cc-pVTZ", "charge=1"]
    assert [counts(*task), counts(*task)] == [(1, 1), (0, 2)]
    assert len(list(Path("work/results").glob("mp2*/outdated/*.json"))) == 1
    assert counts("label", "XYZfile=no2.xyz", "method=HF/6-31G", "spin=1") == (1, 0)
