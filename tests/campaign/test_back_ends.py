import shlex
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.calculators.lj import LennardJones
from hypothesis import given
from hypothesis import strategies as st
from toy_chemistry import EV, HARTREE

import mlpes
from mlpes.campaign.ase_backend import ase_method
from mlpes.campaign.labelling import label
from mlpes.campaign.program_backend import program_method, read_energy
from mlpes.cli.main import main
from mlpes.runtime.errors import InputError, MlpesError
from mlpes.scheduler.local import Local
from mlpes.scheduler.work import TaskFailure

DIMERS = mlpes.Dataset(
    np.array([1, 1]), np.array([[[0, 0, 0], [0, 0, length]] for length in (0.5, 1.0, 2.0)])
)


def test_an_ase_calculator_on_molecules_of_different_sizes():
    molecules = [Atoms("Ar2", [[0, 0, 0], [0, 0, 1.2]]), Atoms("Ar3", 1.1 * np.eye(3))]
    labels = label(molecules, ase_method(LennardJones, {"epsilon": 2.0}), "work", engine=Local(1))
    direct = [LennardJones(epsilon=2.0).get_potential_energy(atoms) for atoms in molecules]
    assert labels.energies == pytest.approx(np.array(direct) * EV / HARTREE, abs=1e-10)
    with pytest.raises(InputError, match="class and parameters"):
        ase_method(LennardJones())


def write_program(factor):
    """It prints `factor` times the last atom's z, or complains if that is above 1.5."""
    report = f'print "E = 7"; print (z > 1.5 ? "Not converged" : ""); print "E = " {factor} * z'
    Path("it's a program.sh").write_text(f"""awk '/^H/ {{z = $4}} END {{{report}}}' "$1"\n""")
    Path("job.tpl").write_text("{ method }\ncharge {charge} multiplicity {multiplicity}\n{geometry}\n")
    command = f"""sh {shlex.quote("it's a program.sh")} {{input}}"""
    return program_method(
        "job.tpl", command, "E =", unit="eV", reject="not converged", input_name="my $input"
    )


def test_an_external_program_and_its_edited_script():
    for factor in (2, 3):
        labels = label(DIMERS, write_program(factor), "work", engine=Local(1))
        assert labels.energies[:2] == pytest.approx(factor * np.array([0.5, 1.0]) * EV / HARTREE)
        assert labels.failures == {2: "the output says 'Not converged'"}


def test_a_missing_program_stops_the_run_and_is_not_held_against_a_geometry():
    Path("job.tpl").write_text("{geometry}")
    with pytest.raises(MlpesError, match="could not be started"):
        label(DIMERS, program_method("job.tpl", "no-such-program {input}", "E"), "work", engine=Local(1))
    assert not list(Path("work").glob("results/*/*.json"))


@given(st.floats(-1e4, 1e4), st.sampled_from(["{:.12f}", "{:.14e}", "{:.14E}"]), st.sampled_from("ED"))
def test_energies_are_read_in_any_spelling(value, form, letter):
    output = f"Total energy: 1.0\nTotal energy: {form.format(value).replace('E', letter)} au\r\ndone"
    for pattern in ("Total energy", r"Total energy:\s+(\S+)"):
        assert read_energy(output, pattern) == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("output", ["", "Total energy: ********", "Total energy: NaN", "Total energy"])
def test_output_without_an_energy_is_a_failure(output):
    with pytest.raises(TaskFailure):
        read_energy(output, "Total energy")


def test_a_pattern_for_rejection_may_set_its_own_flags():
    assert read_energy("E = 1.5", "E =", "(?i)not converged") == 1.5
    with pytest.raises(TaskFailure, match="says 'SCF not converged!'"):
        read_energy("start\nSCF not converged!\nE = 1.5", "E =", "(?i)not converged")


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("sh -c 'echo E -1; kill -SEGV $$' | cat", "exit status 139"),
        ("sh -c 'echo E -1; kill -SEGV $$'; true", "exit status 139"),
        ("echo E -20006124.3", "cannot have an energy of -20,006,124.3 hartree"),
    ],
)
def test_an_energy_from_a_run_that_went_wrong_is_no_label(command, reason):
    Path("job.tpl").write_text("{geometry}")
    labels = label(DIMERS[0], program_method("job.tpl", command, "^E"), "work", engine=Local(1))
    assert reason in labels.failures[0]


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


CALCULATOR = "class C:\n    def get_potential_energy(self, atoms):\n        {}\n        return SHIFT\n"


@pytest.mark.parametrize(
    "imports",
    [
        "from pes import SHIFT",
        "import pes.inner.values; SHIFT = pes.inner.values.SHIFT",
        "import importlib; SHIFT = importlib.import_module('pes.inner.' + 'values').SHIFT",
        "import sys; sys.path.append(__file__[:-7] + 'pes/inner'); from values import SHIFT",
    ],
)
@pytest.mark.filterwarnings("ignore:.*no longer hold")
def test_results_follow_the_modules_that_a_calculator_imports(imports):
    write_files({"calc.py": CALCULATOR.format(imports), "pes/__init__.py": "from .inner.values import SHIFT"})
    outcomes = []
    for shift in (1, 1, 2):
        write_files({"pes/inner/values.py": f"SHIFT = {shift}"})
        labels = label(DIMERS[0], ase_method("calc.py:C"), "work", engine=Local(1))
        outcomes.append((labels.computed, round(labels.energies[0] * HARTREE / EV)))
    assert outcomes == [(1, 1), (0, 1), (1, 2)]


def test_a_script_s_modules_and_a_calculator_s_files_belong_to_the_method():
    write_files({"run.py": "import json, numpy, helper", "job.tpl": "{geometry}", "calc.py": "import numpy"})
    keys = set()
    for text in ("A = 1", "A = 2", "A = 1"):
        write_files({"helper.py": text})
        script = program_method("job.tpl", "python run.py", "E")
        keys |= {script.key, ase_method("calc.py:C", files=["helper.py"]).key}
    assert len(keys) == 4
    assert [Path(path).name for path in script.sources] == ["run.py", "helper.py"]


def test_a_campaign_starts_afresh_after_a_module_behind_its_calculator_has_changed():
    head = "import sys; sys.path.append(__file__[:-7] + 'lib'); from values import STIFFNESS\n"
    body = "SHIFT = STIFFNESS * (atoms.get_distance(0, 1) - 0.75) ** 2"
    settings = "levels: {maxEnergy: 7000}\ngrow: {maxRounds: 1}\nrun: {cores: 1}\ngrid: {points: 50}\n"
    settings += "methods: [{calculator: 'calc.py:C'}]"
    geometry = "geometry: |\n  H 0 0 0\n  H 0 0 0.8\n"
    write_files({"calc.py": head + CALCULATOR.format(body), "h2.yaml": geometry + settings})
    fundamentals = []
    for stiffness in (16, 36):
        write_files({"lib/values.py": f"STIFFNESS = {stiffness}"})
        assert main(["h2.yaml"]) == 1  # One round cannot converge.
        fundamentals.append(np.loadtxt("h2.campaign/levels.dat", skiprows=2, usecols=0))
    assert fundamentals[1] / fundamentals[0] == pytest.approx(1.5, rel=1e-3)
