import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisk

from mlpes.runtime.errors import InputError
from mlpes.scheduler.dispatch import Dispatcher
from mlpes.scheduler.estimates import Estimates, believed, stated
from mlpes.scheduler.packing import pack, replan
from mlpes.scheduler.plan import Cluster, Task, read_plan

TIMES = st.lists(st.integers(1, 150), min_size=1, max_size=60)


def tasks_of(times, margin=None):
    return [Task(f"t{k}", "true", time, margin and time * margin) for k, time in enumerate(times)]


def textbook_first_fit(times, capacity):
    bins = []
    for time in sorted(times, reverse=True):
        fitting = next((each for each in bins if sum(each) + time <= capacity), None)
        bins.append([time]) if fitting is None else fitting.append(time)
    return bins


@given(TIMES)
def test_ffd_is_first_fit_decreasing(times):
    plan = pack(tasks_of(times), Cluster(time_limit=130), "ffd")
    assert [[times[task] for task in tasks] for tasks in plan.bins] == textbook_first_fit(times, 100)


@given(
    TIMES,
    st.integers(1, 5),
    st.none() | st.integers(1, 4),
    st.sampled_from([None, 200, math.inf]),
    st.sampled_from(["auto", "ffd"]),
)
def test_every_task_is_in_one_bin_and_the_plan_survives_its_file(
    tmp_path, times, cores, allocations, limit, method
):
    plan = pack(tasks_of(times, 1.3), Cluster(cores, limit, allocations), method)
    assert sorted(task for tasks in plan.bins for task in tasks) == list(range(len(times)))
    assert all(plan.bins) and len(plan.bins) <= (allocations or len(times))
    plan = replan(plan, {"t0": 3.0})
    plan.save(tmp_path / "plan.json")
    assert read_plan(tmp_path / "plan.json") == plan


@given(TIMES, st.integers(1, 48))
def test_the_recommended_limit_holds_the_longest_task(times, cores):
    plan = pack(tasks_of([100.0 * time for time in times], 1.5), Cluster(cores))
    assert plan.cluster.usable > 150 * max(times) and plan.cluster.time_limit % 60 == 0


def test_uncertain_tasks_get_more_room():
    bins = [
        len(pack(tasks_of([100] * 200, margin), Cluster(time_limit=1035)).bins) for margin in (1.001, 1.8)
    ]
    assert bins[0] < bins[1]


def test_quantiles_are_the_log_logistic_ones():
    estimates = Estimates(np.array([50.0, 50.0]), np.array([0.2, 0.2]), np.array([0.0, 80.0]))
    law = fisk(5, scale=50)
    assert estimates.exceeded(0.1) == pytest.approx([law.isf(0.1), law.isf(0.1 * law.sf(80))])
    assert stated([Task("a", "", 10, 17)]).safe == pytest.approx(17)


def test_the_papers_rule_releases_a_core_when_nothing_fits():
    dispatcher = Dispatcher(pack(tasks_of([500, 60, 300, 200]), Cluster(1, 1000, 1, 0), "ffd"), 0)
    assert [dispatcher.take(elapsed) for elapsed in (0, 750, 950, 930)] == [0, 3, None, 1]


def test_the_default_prefers_a_task_that_is_safe_to_fit():
    tasks = [Task("first", "", 900, 950), Task("risky", "", 95, 190), Task("steady", "", 80, 85)]
    dispatcher = Dispatcher(pack(tasks, Cluster(1, 1000, 1, 0)), 0)
    assert [dispatcher.take(elapsed) for elapsed in (0, 900, 980)] == [0, 2, None]


def test_a_task_that_needed_no_run_leaves_its_core_fresh():
    dispatcher = Dispatcher(pack(tasks_of([990, 980], 2), Cluster(1, 1000, 1, 0)), 0)
    dispatcher.finish(dispatcher.take(0), None)
    assert dispatcher.take(0.1) == 1


def test_a_slow_node_stops_earlier():
    def last_start(slowness):
        dispatcher, clock = Dispatcher(pack(tasks_of([10] * 200, 1.05), Cluster(1, 2000, 1, 0)), 0), 0
        for _ in range(60):
            dispatcher.finish(dispatcher.take(clock), 10 * slowness)
        return dispatcher.take(1985)

    assert last_start(1) is not None and last_start(3) is None


def test_replanning_learns_from_finished_and_killed_runs():
    plan = pack(tasks_of([100] * 60, 1.2), Cluster(time_limit=1030))
    finished = {f"t{k}": 200 + k % 5 for k in range(40)}
    after = replan(plan, finished, killed={"t40": 999, "t41": 600}, dropped=["t42"])
    estimates = believed(after, after.tasks)
    assert [after.tasks[task].name for task in after.unfit] == ["t40"] and len(after.tasks) == 19
    assert estimates.median[-1] == pytest.approx(202, rel=0.02) and estimates.safe[1] > 600
    assert replan(after, {task.name: 1.0 for task in after.tasks}).bins == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Task("a", "", 0), "positive"),
        (lambda: Task("a", "", math.nan), "positive"),
        (lambda: Task("a", "", 5, 4), "upper"),
        (lambda: Cluster(time_limit=20), "start-up"),
        (lambda: Cluster(cores=0), "at least 1"),
        (lambda: pack([Task("a", "", 1), Task("a", "", 2)]), "several tasks"),
        (lambda: pack([], method="best"), "unknown packing"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_damaged_and_newer_plans_are_refused(tmp_path):
    path = tmp_path / "plan.json"
    pack(tasks_of([5, 6])).save(path)
    text = path.read_text()
    for changed, message in [
        (text[:-20], "cut off"),
        ("[]", "not an mlpes plan"),
        (json.dumps(json.loads(text) | {"format_version": 99}), "newer"),
        (json.dumps(json.loads(text) | {"bins": [[0]]}), "exactly one bin"),
        (text.replace('"true"', "null"), "must be text"),
    ]:
        path.write_text(changed)
        with pytest.raises(InputError, match=message):
            read_plan(path)
