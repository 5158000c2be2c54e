import numpy as np
import pytest
from ase import Atoms
from ase.calculators.lj import LennardJones
from ase.optimize import BFGS
from hypothesis import given
from hypothesis import strategies as st

from mlpes.runtime.errors import InputError
from mlpes.scheduler.dispatch import Dispatcher
from mlpes.scheduler.packing import pack, replan
from mlpes.scheduler.plan import Cluster, Task
from mlpes.scheduler.simulation import SCHEDULES, forecast, simulate
from mlpes.scheduler.stopping import StopRule, TimedOptimisation, optimise_within, simulate_restarts


def tasks_of(times):
    return [Task(str(k), "", time) for k, time in enumerate(times)]


def noisy_tasks(count, noise=0.2):
    generator = np.random.default_rng(1)
    predicted = generator.lognormal(6, 0.6, count)
    tasks = [Task(str(k), "", time, time * np.exp(1.645 * noise)) for k, time in enumerate(predicted)]
    return tasks, predicted * generator.lognormal(0, noise, count)


def test_a_job_array_is_charged_each_bundles_longest_task():
    real = [10, 40, 30, 20, 5]
    outcome = simulate(tasks_of(real), real, Cluster(2, 100, 2, 1, 7), "array", shuffles=0)
    assert (outcome.charged, outcome.jobs) == (2 * (41 + 31 + 6), 3)
    assert outcome.time_to_solution == 7 + 31 + 7 + 6


def test_job_steps_start_an_overrun_task_afresh():
    real = [60, 50, 70, 20]
    outcome = simulate(tasks_of(real), real, Cluster(1, 100, 2, 10, 1000), "steps", shuffles=0)
    assert (outcome.charged, outcome.jobs, outcome.time_to_solution) == (2 * (100 + 80), 2, 2180)


@given(
    st.lists(st.tuples(st.floats(0.1, 1e4), st.floats(0.1, 970)), min_size=1, max_size=30),
    st.integers(1, 4),
    st.none() | st.integers(1, 3),
    st.sampled_from(SCHEDULES),
)
def test_all_work_ends_and_is_paid_for_however_wrong_the_predictions(pairs, cores, allocations, method):
    predicted, real = zip(*pairs)
    outcome = simulate(
        tasks_of(predicted), real, Cluster(cores, 1000, allocations, 30, 50), method, shuffles=2
    )
    assert outcome.charged >= (sum(real) + 30 * cores * outcome.jobs) * (1 - 1e-9)
    assert outcome.time_to_solution >= (max(real) + 80) * (1 - 1e-9)


def test_the_simulator_follows_plans_as_a_runner_would():
    tasks, real = noisy_tasks(60)
    cluster, charged = Cluster(1, 4000, 3), 0.0
    plan = pack(tasks, cluster)
    while plan.bins:
        finished, killed = {}, {}
        for number in range(len(plan.bins)):
            dispatcher, clock = Dispatcher(plan, number), 30.0
            while (index := dispatcher.take(clock)) is not None:
                name = plan.tasks[index].name
                seconds = min(real[int(name)], 4000 - clock)
                (finished if seconds == real[int(name)] else killed)[name] = seconds
                dispatcher.finish(index, seconds)
                clock += seconds
            charged += clock
        plan = replan(plan, finished, killed)
    assert simulate(tasks, real, cluster).charged == pytest.approx(charged)


@pytest.mark.parametrize("cluster", [Cluster(12, 7200, 4), Cluster(1, 5400, 16), Cluster(8)])
def test_the_default_wastes_least(cluster):
    tasks, real = noisy_tasks(1500)
    overheads = {method: simulate(tasks, real, cluster, method, shuffles=3).overhead for method in SCHEDULES}
    assert min(overheads, key=overheads.get) == "auto"
    assert forecast(pack(tasks, cluster)).charged == pytest.approx(
        real.sum() * (1 + overheads["auto"]), rel=0.05
    )


def test_a_task_beyond_the_limit_is_refused():
    with pytest.raises(InputError, match="'1' takes 90 s and can never finish"):
        simulate(tasks_of([5, 5]), [5, 90], Cluster(time_limit=100))


@pytest.mark.parametrize(
    ("name", "cores", "allocations", "hours", "steps", "array", "theirs"),
    [("B", 12, 4, 24, 0.4660, 1.419, 0.0743), ("D", 1, 16, 0.5, 0.4170, 0.0351, 0.0988)],
)
def test_published_rows(shared_data, name, cores, allocations, hours, steps, array, theirs):
    real, predicted = np.loadtxt(shared_data / "timings" / "published" / f"{name}_nfchl.txt").T
    tasks = tasks_of(np.where(predicted > 0, predicted, np.median(predicted)))
    cluster = Cluster(cores, 3600 * hours + 30, allocations)
    assert 1 + simulate(tasks, real, cluster, "steps").overhead == pytest.approx(1 + steps, rel=0.03)
    assert 1 + simulate(tasks, real, cluster, "array").overhead == pytest.approx(1 + array, rel=0.03)
    assert simulate(tasks, real, cluster).overhead < 0.8 * theirs


def test_restart_policies_by_hand():
    runs, cluster = (
        [TimedOptimisation([50, 30, 30, 30], 50, 30, restart=2)],
        Cluster(time_limit=100, startup=5),
    )
    killed, stopped = (simulate_restarts(runs, cluster, policy) for policy in ("killed", "predicted"))
    assert (killed.charged, stopped.charged, stopped.jobs) == (100 + 67, 85 + 67, 2)


def test_a_step_beyond_the_limit_moves_to_the_long_queue():
    runs, cluster = [TimedOptimisation([150], 50, 50)], Cluster(time_limit=100, startup=0)
    assert simulate_restarts(runs, cluster, "killed").charged == 100 + 100 + 150
    assert simulate_restarts(runs, cluster, "auto").charged == 100 + 150
    with pytest.raises(InputError, match="fits no job"):
        simulate_restarts(runs, cluster, long_limit=120)


def test_the_stop_rule_trusts_measured_steps_over_predictions():
    rule = StopRule(first=100, later=10, measured=[100, 40, 44, 400, 42])
    assert rule.expected() == 43 and rule.fits(70) and not rule.fits(60)


def test_an_ase_optimiser_stops_in_time_and_carries_on(tmp_path):
    class Slow(LennardJones):
        seconds = 0.0

        def calculate(self, *arguments, **keywords):
            self.seconds += 10
            super().calculate(*arguments, **keywords)

    atoms = Atoms("Ar3", [(0, 0, 0), (1.4, 0, 0), (0.3, 1.3, 0)], calculator=Slow(rc=9))
    converged, jobs = False, 0
    while not converged and jobs < 30:
        start = atoms.calc.seconds
        optimiser = BFGS(atoms, restart=tmp_path / "hessian.json", logfile=None)
        converged = optimise_within(optimiser, 55, fmax=1e-4, clock=lambda: atoms.calc.seconds)
        assert atoms.calc.seconds - start <= 55
        jobs += 1
    assert jobs > 1 and atoms.get_distance(0, 1) == pytest.approx(2 ** (1 / 6), abs=1e-4)
