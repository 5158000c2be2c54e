"""Input files, keywords, help and the rules for outputs."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlpes
from mlpes.cli.declare import Group
from mlpes.cli.main import main
from mlpes.cli.parsing import parse
from mlpes.cli.reference import help_text, reference_page
from mlpes.cli.table import all_keywords, examples, tasks
from mlpes.runtime.errors import InputError

ROOT = Path(__file__).resolve().parents[2]
FIT = "createMLmodel XYZfile=train.xyz Yfile=y.dat sigma=0.8 lambda=1e-5"
CLEAN = "learningCurve\nXYZfile=a.xyz\nsigma=0.8\nlambda=1e-5\nlcNtrains=10,20\npermInvKernel\n"


def parsed(text, folder):
    (folder / "a.inp").write_bytes(text.encode())
    run = parse([str(folder / "a.inp")])
    return run.task.name, {name: run[name] for name in run.unused()}


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN.rstrip(),
        CLEAN.replace("\n", "\t"),
        CLEAN.replace("=", " = "),
        CLEAN.replace("=", "=\xa0").replace(",", ", "),
        CLEAN.replace("\n", "  # it's a comment, sigma=3\n\n"),
        CLEAN.replace("\n", "#\n"),
        CLEAN.replace("a.xyz", '"a.xyz"').replace("0.8", "'.8'"),
        CLEAN.upper().replace("A.XYZ", "a.xyz").replace("1E-5", "1.0D-05"),
        CLEAN.replace("Kernel", "Kernel=true CVopt=false").replace("10,20", "[1e1, 20.0]"),
        "sigma=opt\n" + CLEAN,
    ],
)
def test_input_as_people_type_it(typed, tmp_path):
    expected = {
        "XYZfile": "a.xyz",
        "sigma": 0.8,
        "lambda": 1e-5,
        "lcNtrains": (10, 20),
        "permInvKernel": True,
    }
    assert parsed(typed, tmp_path) == ("learningCurve", expected)


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters='"~'), min_size=1))
def test_quoted_file_names_survive(tmp_path, name):
    assert parsed(f'XYZ2X XfileOut=x XYZfile="{name}" # end', tmp_path)[1]["XYZfile"] == name


@given(
    st.lists(st.sampled_from([*CLEAN.split(), *"=\"'#,\n (", "sigma", "=opt", "nan", "1e999"])).map("".join)
)
def test_any_text_parses_or_is_refused(tmp_path, text):
    try:
        assert parsed(text, tmp_path)[0] == "learningCurve"
    except InputError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sigam=1", "line 3: unknown keyword 'sigam'; did you mean sigma?"),
        ("sigma=0,8", "line 3: sigma=0,8: expected a number above 0 or opt"),
        ("sigma=nan", "line 3: sigma=nan: expected"),
        ("sigma= lambda=1", "line 3: sigma needs a value"),
        ("Ntrain=2.5", "line 3: Ntrain=2.5: expected a count"),
        ("kernel=Gauss", "expected one of Gaussian, Laplacian"),
        ("YestFile='e.dat", "line 3: the quote after YestFile= is never closed"),
        ("MLmodelType=ANI", "line 3: MLmodelType: mlpes does not do ANI"),
        ("ani.batch_size=8", "line 3: ani.batch_size is MLatom's keyword for neural networks"),
        ("lcDir=curve", "line 3: lcDir does not apply to createMLmodel; it belongs to learningCurve"),
        ("analyze", "line 3: createMLmodel and analyze are both tasks"),
        ("freqency", "unknown keyword"),
        ("eqXYZfileIn=qe.xyz", "line 3: eqXYZfileIn=qe.xyz: no such file"),
        ("permInvNuclei=3-4-5", "line 3: permInvNuclei would have no effect on unsorted RE"),
        ("permInvKernel permInvNuclei=2-3", "line 3: permInvNuclei=2-3: Cl"),
        ("permInvKernel", "line 3: a permuted descriptor needs permInvNuclei"),
        ("MLmodelType=auto", "line 2: sigma belongs to the classic model"),
        ("Ntrain=50 Ntest=20", "line 3: Ntest: 50 + 20 points are asked for, but there are only 60"),
        ("Yb=y.dat", "line 3: Yb needs deltaLearn"),
        ("KRRtask=learnGradXYZ", "line 3: KRRtask=learnGradXYZ needs gradients"),
        ("iCVtestPrefOut=fold", "line 3: iCVtestPrefOut needs CVtest"),
        ("sigma=opt lgSigmaL=10", "line 3: lgSigmaL (10) is above lgSigmaH (9)"),
        ("YestFile=y.dat overwrite", "line 3: YestFile: y.dat: is an input of this run"),
        ("YestFile=a.inp overwrite", "is an input of this run"),
        ("YestFile=eq.xyz overwrite", "is an input of this run"),
        ("YestFile=./m.npz", "is the name of two outputs"),
        ("YestFile=test.xyz", "test.xyz: exists; give another name, or add the keyword overwrite"),
        ("YestFile=nowhere/e.dat", "its folder does not exist"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(program, line, message):
    Path("a.inp").write_text(f"# a title\n{FIT} MLmodelOut=m.npz\n{line}\n")
    assert message in program.fails("a.inp")


def test_missing_file_task_or_keyword(program):
    assert "b.inp: no such input file" in program.fails("b.inp")
    assert "did you mean createMLmodel?" in program.fails("createmodel XYZfile=train.xyz")
    assert "no task is given" in program.fails("XYZfile=train.xyz")
    assert "createMLmodel needs MLmodelOut=" in program.fails(FIT)
    assert "no such input file" not in program.fails("train.xyz")


def test_a_link_to_an_input_is_not_written_over(program):
    os.symlink("y.dat", "link.dat")
    assert "is an input" in program.fails(f"{FIT} MLmodelOut=link.dat overwrite")


def test_command_line_overrides_the_file_and_overwrite_replaces(program):
    Path("a.inp").write_text(f"{FIT} MLmodelOut=m.npz")
    Path("m.npz").write_text("old")
    assert program("sigma = 0.5 a.inp overwrite")["model"]["layers"][0]["sigma"] == 0.5
    assert mlpes.load("m.npz").info["layers"][0]["sigma"] == 0.5


def test_keywords_without_effect_are_named(program):
    notes = program(f"{FIT} MLmodelOut=m.npz nn=3 NlgSigma=4 matDecomp=LU useMLmodel nlayers=2")["notes"]
    assert {note.split()[0] for note in notes} == {"nn", "NlgSigma", "matDecomp", "useMLmodel", "nlayers"}
    assert "notes" not in program(f"{FIT} MLmodelOut=n.npz MLmodelType=KREG MLprog=MLatomF prior=mean")
    (note,) = program("useMLmodel MLmodelIn=m.npz XYZfile=test.xyz YestFile=e.dat sigma=3")["notes"]
    assert note.startswith("sigma has no effect on useMLmodel")


def test_inline_geometry(program):
    program(f"{FIT} MLmodelOut=m.npz")
    Path("a.inp").write_text(
        f"useMLmodel MLmodelIn=m.npz\nXYZfile='\n{Path('eq.xyz').read_text()}'\nnthreds=1"
    )
    assert "a.inp, line 11: unknown keyword" in program.fails("a.inp")
    Path("a.inp").write_text(Path("a.inp").read_text().replace("nthreds=1", ""))
    assert program("a.inp")["estimates"] == pytest.approx(
        mlpes.load("m.npz").energies(mlpes.read("eq.xyz").xyz)
    )


def test_help_and_input_errors_load_nothing_slow(program):
    Path("short.dat").write_text("1\n2\n")
    script = f"""
import sys
from mlpes.cli.main import main
assert main(["--help"]) == main(["--help", "sample"]) == main(["--version"]) == 0
assert main(["sigam=1"]) == 1
assert "numpy" not in sys.modules
assert main("{FIT} MLmodelOut=m Yfile=short.dat nthreads=1".split()) == 1
assert main("{FIT} MLmodelOut=m Ntrain=100".split()) == 1
assert not {{"numba", "scipy", "matplotlib", "ase"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_exit_status_of_the_process():
    done = subprocess.run([sys.executable, "-m", "mlpes", "sigam=1"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "mlpes: error: unknown keyword 'sigam'; did you mean sigma?\n"


def test_help_covers_every_keyword():
    for name, task in tasks().items():
        text = help_text([name])
        for entry in task.keywords:
            assert all(k.name in text for k in (entry.keywords if isinstance(entry, Group) else [entry]))
    assert all(
        keyword.name in help_text([name]) for name, keyword in all_keywords().items() if name not in tasks()
    )


def test_reference_page_is_current():
    assert (ROOT / "docs" / "keywords.md").read_text() == reference_page() + "\n", (
        "run: python -m mlpes.cli.reference > docs/keywords.md"
    )


@pytest.mark.parametrize("path", sorted((ROOT / "inputs").rglob("*.inp")), ids=lambda path: path.name)
def test_ready_inputs_parse(path):
    assert parse([str(path)]).unused()


@pytest.mark.parametrize("name", examples())
def test_examples_are_written_and_never_replace_edits(program, name):
    first, *_ = program(f"example {name}")["files"]
    with parse([first]).opened():
        assert main(["example", name]) == 0
    Path(first).write_text("edited")
    assert "exists" in program.fails(f"example {name}")


def test_runs_are_seeded(program):
    def chosen(extra):
        return program(f"sample XYZfile=train.xyz Ntrain=20 {extra}")["train"]

    assert chosen("") == chosen("seed=0") != chosen("seed=1")
    assert len(np.unique(chosen(""))) == 20
