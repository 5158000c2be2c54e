"""Logs in the forms that sacct prints, with the jobs that a real history holds."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlpes.cost.timings import listed_costs
from mlpes.runtime.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NAMES = ["water", "ammonia", "methane", "butanol_long", "never_run"]
HEADINGS = ["JobID", "JobName", "Elapsed", "MaxRSS", "State", "ExitCode"]
ROWS = [
    ["11", "water.sh", "00:01:40", "", "COMPLETED", "0:0"],
    ["11.batch", "batch", "00:01:40", "765K", "COMPLETED", "0:0"],
    ["11.extern", "extern", "00:01:41", "9000K", "COMPLETED", "0:0"],
    ["12", "ammonia", "02:00:10", "", "TIMEOUT", "0:0"],
    ["12.batch", "batch", "02:00:11", "7G", "CANCELLED", "0:15"],
    ["13", "bash", "08:00:00", "", "COMPLETED", "0:0"],
    ["14_2", "ammonia", "1-00:00:05", "", "COMPLETED", "0:0"],
    ["14_2.batch", "batch", "1-00:00:05", "10M", "COMPLETED", "0:0"],
    ["14_2.0", "water", "23:59:00", "1.50G", "COMPLETED", "0:0"],
    ["15", "methane", "00:00:07", "", "CANCELLED by 1000", "0:0"],
    ["16", "butanol_long", "00:50:00", "", "COMPLETED", "0:0"],
    ["16.batch", "batch", "00:50:00", "2048K", "COMPLETED", "0:0"],
    ["17", "butanol_long", "00:00:02", "", "COMPLETED", "0:0"],  # It found its work done.
    ["18", "methane", "00:20:00", "", "RUNNING", "0:0"],
]
SECONDS = [100, 86405, np.nan, 3000, np.nan]
MEGABYTES = [765 / 1024, 1536, np.nan, 2, np.nan]


def fixed(rows):
    """Ten characters a column, and + where a cell is cut short."""
    lines = [HEADINGS, ["-" * 10] * len(HEADINGS), *rows]
    cut = [[cell if len(cell) <= 10 else f"{cell[:9]}+" for cell in line] for line in lines]
    return "".join("".join(f"{cell:>10} " for cell in line) + "\n" for line in cut)


def separated(rows, mark="|", end=""):
    return "".join(mark.join(row) + f"{end}\n" for row in [HEADINGS, *rows])


def costs(tmp_path, text, key=None):
    (tmp_path / "log.txt").write_text(text)
    return listed_costs(tmp_path / "log.txt", NAMES, key).values


@pytest.mark.parametrize(
    "text",
    [
        fixed(ROWS),
        separated(ROWS),
        separated(ROWS, end="|"),
        separated(ROWS, ","),
        "$ sacct -o JobID,JobName\n" + fixed(ROWS[:5]) + "\n" + fixed(ROWS[5:]),
    ],
)
def test_only_completed_runs_of_the_molecules_count(tmp_path, text):
    with pytest.warns(UserWarning, match="no molecule: 1; jobs that did not complete: 3"):
        np.testing.assert_equal(costs(tmp_path, text), SECONDS)
    np.testing.assert_equal(costs(tmp_path, text, "MaxRSS"), MEGABYTES)


def test_a_log_without_its_heading(tmp_path):
    text = "".join(
        f"{name}|{elapsed}|{state}\n" for job, name, elapsed, _, state, _ in ROWS if "." not in job
    )
    np.testing.assert_equal(costs(tmp_path, text), SECONDS)


def test_without_states_jobs_that_met_their_limit_are_still_known(tmp_path):
    piled_up = "JobName|Elapsed\nwater|00:01:40\n" + "".join(
        f"{name}|02:00:1{k}\n" for k, name in enumerate(NAMES[1:])
    )
    stated = "JobName|Elapsed|Timelimit\nwater|00:01:40|UNLIMITED\nammonia|00:10:03|00:10:00\n"
    for text in (piled_up, stated):
        np.testing.assert_equal(costs(tmp_path, text), [100, *[np.nan] * 4])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (separated(ROWS[3:6]), "no cost to learn from"),
        (separated(ROWS[5:6]), "no job is named after a molecule"),
        (separated([]), "no jobs"),
        (separated(ROWS) + "19|water|00:0", "line 16: expected the 6 columns"),
    ],
)
def test_useless_logs_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        costs(tmp_path, text)


@given(st.booleans(), st.integers(0, 500), st.text("0:|.- \n+K", max_size=3), st.integers(0, 4))
def test_damaged_logs_give_costs_or_a_clear_error(tmp_path, parsable, place, inserted, removed):
    text = separated(ROWS) if parsable else fixed(ROWS)
    with suppress(InputError):
        assert np.nanmin(costs(tmp_path, text[:place] + inserted + text[place + removed :])) > 0
