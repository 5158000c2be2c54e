import shutil
import subprocess
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlpes.cost.durations import format_duration, parse_duration
from mlpes.cost.timings import read_costs, read_molecules, read_steps
from mlpes.runtime.errors import InputError
from mlpes.scheduler.tables import fill_command, read_tasks, write_predictions

WATER = "3\n{}\nO 0 0 0\nH 0.96 0 0\nH -0.24 0.93 0\n"
NAMES, SECONDS = ["mol1", "mol2", "mol10"], [90, 3600, 93784]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "xyz").mkdir()
    for name in NAMES:
        (tmp_path / "xyz" / f"{name}.xyz").write_text(WATER.format(""))
    return read_molecules(tmp_path / "xyz")


def written(tmp_path, text, name="file.txt"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90), ("1.5h", 5400), ("2m30.5s", 150.5), ("30 min", 1800), ("02:03", 123), ("01:02.5", 62.5),
        ("100:00:00", 360000), ("2-03", 183600), ("1-00:30", 88200), ("1-02:03:04", 93784),
    ],
)  # fmt: skip
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "-5", "1:75", "1h 30", "500M", "1e999", "1-2.5", "soon"])
def test_bad_durations(text):
    with pytest.raises(InputError, match="expected a time"):
        parse_duration(text)


@given(st.integers(0, 10**8))
def test_formatted_durations_read_back(seconds):
    assert parse_duration(format_duration(seconds)) == seconds


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("mol10 93784\nmol1 90\nmol2 3.6D3\n", None),
        (
            " JobName  Elapsed \n-------- -------- \n mol2 01:00:00\n mol1 00:01:30\n mol10 1-02:03:04\n",
            None,
        ),
        ("JobName|Elapsed\nmol2|01:00:00\nmol1|00:01:30\nmol10|1-02:03:04\n", None),
        (
            "JobID JobName State Elapsed\n7 mol2 CD 60:00\n8 mol1 CD 01:30\n9 mol10 CD 1-02:03:04",
            None,
        ),
        (
            "\ufeffRuns\nfile;time (min)\r\na/mol2.log;60\r\n\r\na/mol1.log;1,5\r\na/mol10.log;1563,0666667",
            None,
        ),
        ("mol10 93784 s\nmol1 1.5 min\nmol2 1 h\n", None),
        ("name,time,unit\nmol10,93784,s\nmol1,1.5,min\nmol2,1,h\n", None),
        ("wall,cpu,name\n90,1,mol1.xyz\n93784,1,mol10.xyz\n3600,1,mol2.xyz\n", "WALL"),
    ],
)
def test_tables_of_names(tmp_path, folder, text, key):
    assert folder.names == NAMES
    assert read_costs(folder, written(tmp_path, text), key) == pytest.approx(SECONDS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mol1 5\nmol2 6\nmol11 7\n", "line 3: no molecule is named 'mol11'"),
        ("a 5\nb 6\nc 7\n", "line 1: no molecule is named 'a'"),
        ("mol1 5\nmol2 6\n", "no row for 'mol10'"),
        ("mol1 5\nmol2 6\nmol1 5\nmol10 7\n", "line 3: 'mol1' is listed twice"),
        ("mol1 5\nmol2 00:00:00\nmol10 7\n", "line 2: expected a positive"),
        ("mol1 5 4\nmol2 6 5\nmol10 7 6\n", "Ykey="),
        ("mol1;1,500\nmol2;600\nmol10;2,700\n", "decimals or thousands"),
        ("5\n6\n7\n", "order of this list is unclear"),
        ("5\n6\n", "2 costs for 3 molecules"),
    ],
)
def test_bad_tables(tmp_path, folder, text, message):
    with pytest.raises(InputError, match=message):
        read_costs(folder, written(tmp_path, text))


@pytest.mark.parametrize(
    ("comments", "key"),
    [
        (["90", "3600", "93784"], None),
        (["01:30", "01:00:00", "1-02:03:04"], None),
        (["e=-76 time=90", "e=-76 Time: 1:00:00", "e=-76 time=1-02:03:04"], None),
        (["wall_h=0.025 cpu_h=1", "wall_h=1 cpu_h=1", "wall_h=26.051111 cpu_h=1"], "wall_h"),
        (["time = 1.5 min", "time = 1 h", "time = 93784 s"], None),
        (["a 90", "b 3600", "c 93784"], "2"),
    ],
)
def test_comment_lines(tmp_path, comments, key):
    collection = read_molecules(written(tmp_path, "".join(map(WATER.format, comments))))
    assert read_costs(collection, key=key) == pytest.approx(SECONDS)


@pytest.mark.parametrize(
    "comments", [["1", "2", "3"], ["-76.1", "-76.2"], ["wall=1 cpu=1"], ["energy=5.0"], [""]]
)
def test_comments_that_are_no_clear_cost(tmp_path, comments):
    with pytest.raises(InputError, match="line 2"):
        read_costs(read_molecules(written(tmp_path, "".join(map(WATER.format, comments)))))


def test_lists_and_numbered_rows_for_unnamed_frames(tmp_path):
    collection = read_molecules(written(tmp_path, WATER.format("water") * 3, "all.xyz"))
    for text in ("seconds\n90\n1:00:00\n93784\n", "3 93784\n1 90\n2 3600\n"):
        assert read_costs(collection, written(tmp_path, text)).tolist() == SECONDS
    assert read_costs(collection, written(tmp_path, "3\n1\n2\n")).tolist() == [3, 1, 2]


def test_any_spelling_of_bohr(tmp_path):
    collection = read_molecules(written(tmp_path, "2\n\nH 0 0 0\nH 1.4 0 0\n"), "Bohr")
    assert collection.molecules.xyz[1, 0] == pytest.approx(0.741, abs=1e-3)


def test_qm9s_own_files(tmp_path, shared_data):
    collection = read_molecules(shared_data / "timings" / "qm9_samples")
    table = written(tmp_path, "dsgdb9nsd_100001 3\ndsgdb9nsd_000001 1\ndsgdb9nsd_005005 2\n")
    assert read_costs(collection, table).tolist() == [1, 2, 3] and collection.molecules.electrons[0] == 10


def test_steps(tmp_path):
    path = written(tmp_path, "name step time\nb 2 5\na 1 9\nb 1 00:10\n")
    assert {name: list(times) for name, times in read_steps(path, ["a", "b"]).items()} == {
        "a": [9],
        "b": [10, 5],
    }
    assert read_steps(written(tmp_path, ",time,step,name\n,5,2.0,b\n,9,1.0,b\n"))["b"].tolist() == [9, 5]
    with pytest.raises(InputError, match="line 2: expected step 2 of a, found '1'"):
        read_steps(written(tmp_path, "a 1 9\na 1 9\n"))


@pytest.mark.parametrize(
    "text",
    [
        '# jobs\na 01:30 120 sleep 1; echo "x, y" # z\n\nb 1h 7200 ./run 2\n',
        'a 1m30s 2min sleep 1; echo "x, y" # z\nb 1 h 2 hours ./run 2\n',
        'Name,Predicted,Upper,Command\na,90,120,"sleep 1; echo ""x, y"" # z"\n'
        "b,3600,7200,./run 2\nTotal,3690,7320,\n",
        'name\tcommand\tseconds\tupper\r\na\tsleep 1; echo "x, y" # z\t90\t120\r\nb\t./run 2\t3600\t7200',
    ],
)
def test_commands_are_kept_as_written(tmp_path, text):
    tasks = [
        (task.name, task.command, task.predicted, task.upper) for task in read_tasks(written(tmp_path, text))
    ]
    assert tasks == [("a", 'sleep 1; echo "x, y" # z', 90, 120), ("b", "./run 2", 3600, 7200)]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("a 5 ./a\nsum 5 ./sum\n", [5, 5]),
        ("a 5\nb 6\ntotal 7\n", [5, 6, 7]),
        ("a 5\nb 6\ntotal 11\n", [5, 6]),
        ("a 1.5 h\nb 30 min\n", [5400, 1800]),
    ],
)
def test_no_task_is_taken_for_a_total_and_no_unit_for_a_command(tmp_path, text, seconds):
    assert [task.predicted for task in read_tasks(written(tmp_path, text))] == seconds


def test_predictions_read_back_with_their_names(tmp_path):
    names = ["=1+1", "a, b", "-x", "007", "C#N", "a;b", "two words"]
    write_predictions(tmp_path / "t.csv", names, {"predicted": np.arange(1.0, 8), "upper": np.arange(2.0, 9)})
    assert "\n=" not in (tmp_path / "t.csv").read_text()
    assert [(task.name, task.upper) for task in read_tasks(tmp_path / "t.csv")] == list(
        zip(names, range(2, 9))
    )


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a shell")
@given(
    st.text("ab '\"$;`\\*(){}", min_size=1, max_size=8),
    st.sampled_from(["{name}.inp", '"{name}.inp"', "'{name}.inp'"]),
)
def test_names_stay_text_in_commands(name, word):
    command = fill_command(f"printf %s {word}", name=name)
    assert subprocess.run(command, shell=True, capture_output=True, text=True).stdout == f"{name}.inp"


@given(st.integers(0, 60), st.text('01-:,; \n"#ax', max_size=3), st.integers(0, 3))
def test_mutated_tables_give_a_result_or_a_clear_error(tmp_path, place, inserted, removed):
    collection = read_molecules(written(tmp_path, "".join(map(WATER.format, NAMES)), "all.xyz"))
    text = "name,predicted\nmol1,00:01:30\nmol2,3600\nmol10,1-02:03:04\n"
    path = written(tmp_path, text[:place] + inserted + text[place + removed :])
    with suppress(InputError):
        assert (read_costs(collection, path) > 0).sum() == 3
    with suppress(InputError):
        assert all(task.predicted > 0 for task in read_tasks(path))
