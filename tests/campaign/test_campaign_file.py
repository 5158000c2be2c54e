from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlpes.campaign.settings import read_campaign
from mlpes.runtime.errors import InputError

ROOT = Path(__file__).parents[2]
CLEAN = """\
geometry: |
  N 0 0 0
  O 0 0 1.15
spin: 1
methods:
  - program: orca
    method: MP2/cc-pVDZ
    points: 30
  - calculator: emt
    parameters: {cutoff: 1e-6, name: NO, label: "12", steps: 3}
grow:
  tolerance: 1e-2
levels:
  masses: [15.0001, 15.9949]
slurm:
  timeLimit: 1:30:00
  partition: NO
  account: 0123
  setup:
    - module load orca
"""


def read(text):
    Path("campaign.yaml").write_bytes(text.encode())
    return read_campaign("campaign.yaml")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "---\n" + CLEAN.replace("timeLimit", "Time_limit").rstrip(),
    ],
)
def test_values_mean_what_the_user_meant_and_not_what_yaml_guesses(text):
    campaign = read(text)
    engine = campaign.engine
    assert (engine.time_limit, engine.partition, engine.account) == (5400, "NO", "0123")
    assert (campaign.tolerance, campaign.first_points) == (0.01, [30, 15])
    assert campaign.methods[1].identity["parameters"] == {
        "cutoff": 1e-6,
        "name": "NO",
        "label": "12",
        "steps": 3,
    }
    assert campaign.geometries.numbers.tolist() == [7, 8]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tolerance", "tolerence", "line 12: unknown key 'tolerence' in grow; did you mean tolerance"),
        ("1e-2", "small", "line 12: tolerance: expected a number above 0"),
        ("1e-2", "", "line 12: tolerance: expected a value"),
        ("points: 30", "points: 30,000", "line 8: points: expected a whole number"),
        ("points: 30", "points: 5", "line 5: methods: each method needs at least 10"),
        ("spin: 1", "spin: 1\nspin: 3", "line 5: spin is given twice"),
        ("spin: 1", "spin: 0", "line 6: .*15 electrons"),
        ("  O 0 0 1.15", "  Q 0 0 1.15", "campaign.yaml, line 3: expected an element"),
        ("  N 0 0 0\n", "  2\n  N 0 0 0\n", "campaign.yaml, line [234]: "),
        ("geometry: |", "geometry:", r"line 1: .*write 'geometry: \|'"),
        ("  tolerance", "\ttolerance", "line 12: .*no tabs"),
        ("1:30:00", "soon", "line 16: timeLimit: expected a time"),
        ("  timeLimit: 1:30:00\n", "", "line 15: slurm: needs the timeLimit"),
        ("15.0001, ", "18O, ", "line 13: levels: 18O is no isotope of atom N1"),
        ("15.0001, ", "", "line 13: levels: 1 mass is given for the 2 atoms"),
        ("program: orca", "template: absent.inp", "line 6: methods: a template needs a command"),
        ("method: MP2/cc-pVDZ", "command: {input}", "line 7: command: .* in quotes"),
        ("geometry: |\n  N 0 0 0\n  O 0 0 1.15", "geometry: absent.xyz", "line 1: geometry: absent.xyz"),
    ],
)
def test_a_mistake_is_named_with_its_line(old, new, message):
    with pytest.raises(InputError, match=message):
        read(CLEAN.replace(old, new))


def test_a_whole_xyz_frame_and_a_line_of_sbatch_options():
    campaign = read(CLEAN.replace("|\n", "|\n  2\n  title\n") + "  sbatchOptions: --mem=8G -q short\n")
    assert campaign.geometries.numbers.tolist() == [7, 8]
    assert campaign.engine.options == ["--mem=8G", "-q short"]


def test_a_file_that_a_method_reads_is_never_replaced_by_the_results():
    Path("model.npz").write_text("the cheap level")
    with pytest.raises(InputError, match=r"line 5: methods: .*model\.npz: would be replaced"):
        read(CLEAN.replace("name: NO", "model: model.npz") + "workDir: .\n")


@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text(":-[]{}&*!|>'\"# \n\tx1", max_size=3))
def test_a_mutated_file_is_read_or_refused_clearly(place, cut, insert):
    try:
        assert read(CLEAN[:place] + insert + CLEAN[place + cut :]).methods
    except InputError as error:
        assert "campaign.yaml" in str(error)


def test_the_shipped_campaigns_are_valid():
    pytest.importorskip("pyscf")
    paths = sorted((ROOT / "inputs").glob("*.yaml"))
    assert [len(read_campaign(path).methods) for path in paths] == [2] * len(paths)
    assert (ROOT / "mlpes/data/examples/water.yaml").read_text() == (ROOT / "inputs/water.yaml").read_text()


def test_masses_may_be_isotopes_and_numbers_stay_as_written():
    assert read(CLEAN).masses == [15.0001, 15.9949]  # They are part of the key of a stored study.
    for names in ("[15N, O-18]", "n15, 17.99916"):
        masses = read(CLEAN.replace("[15.0001, 15.9949]", names)).masses
        assert masses == pytest.approx([15.000109, 17.99916], abs=1e-6)
