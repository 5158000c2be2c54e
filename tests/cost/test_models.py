import numpy as np
import pytest
from ase.build import molecule
from scipy.spatial.distance import cdist

import mlpes
from mlpes.cost.analysis import kernel_pca, learning_curve, relative_error
from mlpes.cost.bags import bag_of_bonds, largest_counts
from mlpes.cost.paper import without_negatives
from mlpes.cost.timings import read_costs, read_molecules


@pytest.fixture(scope="module")
def split(timed):
    molecules, costs = timed[0].molecules, timed[1]
    order = np.random.default_rng(0).permutation(len(costs))
    return molecules[order[:200]], costs[order[:200]], molecules[order[200:]], costs[order[200:]]


@pytest.fixture(scope="module")
def default(split):
    return mlpes.fit_cost(*split[:2])


def chain(carbons):
    """A zigzag alkane."""
    spine = [(1.27 * k, 0.43 * (-1) ** k, 0) for k in range(carbons)]
    sides = [(x, 2.45 * y, z) for x, y, _ in spine for z in (-0.89, 0.89)]
    ends = [(-0.9, -0.2, 0), (spine[-1][0] + 0.9, -0.45 * spine[-1][1], 0)]
    return np.array([6] * carbons + [1] * (2 * carbons + 2)), np.array(spine + sides + ends)


@pytest.mark.parametrize("name", ["auto", "bob", "fchl"])
def test_models_learn_and_survive_their_file(name, split, tmp_path):
    training, costs, test, real = (part[:80] for part in split)
    model = mlpes.fit_cost(training, costs, name)
    model.save(tmp_path / "model")
    predicted, upper = mlpes.load(tmp_path / "model").predict_with_quantiles(test, 0.95)
    assert (predicted == model.predict(test)).all() and (predicted > 0).all() and (upper > predicted).all()
    assert relative_error(predicted, real) < 0.5 * relative_error(np.full(len(real), np.median(costs)), real)


def test_bag_of_bonds_is_plain_regression_on_the_cost_per_electron(split):
    training, costs, test, _ = split
    counts = largest_counts(training, test)
    x, z = bag_of_bonds(training, counts), bag_of_bonds(test, counts)
    matrix = np.exp(-cdist(x, x, "cityblock") / 3000) + 1e-4 * np.eye(len(x))
    expected = np.exp(-cdist(z, x, "cityblock") / 3000) @ np.linalg.solve(matrix, costs / training.electrons)
    model = mlpes.fit_cost(training, costs, "bob", sigma=3000, ridge=1e-4)
    assert model.predict(test) == pytest.approx(without_negatives(expected * test.electrons, 0), rel=1e-7)


def test_negative_predictions_become_the_median_of_the_others():
    assert without_negatives(np.array([-1, 2, 9, 3.0]), 7).tolist() == [3, 2, 9, 3]
    assert without_negatives(np.array([-1.0]), 7).tolist() == [7]


def test_wild_timings_hardly_matter(split, default):
    training, costs, test, real = split
    wild = costs * np.select([np.arange(200) < 6, np.arange(200) < 10], [200, 0.01], 1)
    robust = mlpes.fit_cost(training, wild)
    assert relative_error(robust.predict(test), real) < 1.2 * relative_error(default.predict(test), real)


def test_quantiles_are_calibrated(split, default):
    _, _, test, real = split
    assert 0.88 <= np.mean(real <= default.upper(test)) <= 1
    assert 0.55 <= np.mean(real <= default.upper(test, 0.7)) <= 0.85
    assert np.mean(real <= default.upper(test, 0.1)) < 0.2


def test_larger_molecules_than_any_in_training(timed):
    molecules, costs = timed[0].molecules, timed[1]
    heavy = molecules.total(molecules.numbers > 1)
    model = mlpes.fit_cost(molecules[heavy <= 5], costs[heavy <= 5])
    predicted, upper = model.predict_with_quantiles(molecules[heavy == 7], 0.95)
    assert (
        0.65 < np.median(predicted / costs[heavy == 7]) < 1.5 and np.mean(costs[heavy == 7] <= upper) > 0.85
    )
    predicted, upper = model.predict_with_quantiles([chain(carbons) for carbons in (6, 12, 24, 48)], 0.95)
    assert (predicted[1:] / predicted[:-1] > 2).all() and (np.diff(upper / predicted) > 0).all()


def test_an_unseen_element_is_reported(split, default):
    with pytest.warns(UserWarning, match="never seen Cl, found in 1 of 2"):
        predicted, upper = default.predict_with_quantiles([molecule("CH3OH"), molecule("CH3Cl")], 0.95)
    assert upper[1] / predicted[1] > max(2, upper[0] / predicted[0])
    with pytest.raises(mlpes.InputError, match="never seen Cl"):
        mlpes.fit_cost(*split[:2], "bob", sigma=1e3, ridge=1e-3).predict(molecule("CH3Cl"))


@pytest.mark.parametrize("count", [1, 2, 5, 40])
def test_a_few_runs_of_one_molecule(ch3cl, count):
    costs = 20 * np.linalg.norm(ch3cl.xyz[:300, 0] - ch3cl.xyz[:300, 1], axis=1)
    predicted, upper = mlpes.fit_cost(ch3cl[:count], costs[:count]).predict_with_quantiles(
        ch3cl[40:300], 0.95
    )
    # A handful of runs can give no more than their median, and must give no less.
    constant = relative_error(np.full(len(predicted), np.median(costs[:count])), costs[40:])
    assert relative_error(predicted, costs[40:]) < (0.15 if count == 40 else 1.02) * constant
    assert np.mean(costs[40:] <= upper) > 0.8


@pytest.mark.parametrize("unit", [1e-6, 1e15])
def test_the_unit_of_the_cost_does_not_matter(split, default, unit):
    assert mlpes.fit_cost(split[0], unit * split[1]).predict(split[2]) == pytest.approx(
        unit * default.predict(split[2]), rel=1e-4
    )


def test_equal_costs_of_repeated_molecules():
    assert mlpes.fit_cost([molecule("H2O"), molecule("CH4")] * 10, [7] * 20).predict(
        molecule("CH4")
    ) == pytest.approx(7, rel=0.01)


def test_disturbed_runs_are_dropped_and_later_steps_get_their_own_model(split):
    training, cpu, test, _ = (part[:60] for part in split)
    wall = cpu * np.where(np.arange(60) < 25, 3, 1.01)
    model = mlpes.fit_cost(training, wall, cpu_times=cpu, max_wall_excess=0.03, later_steps=wall / 4)
    assert np.isnan(model.held_out).tolist() == [True] * 25 + [False] * 35
    assert model.later.predict(test) == pytest.approx(model.predict(test) / 4, rel=1e-3)


@pytest.mark.parametrize(
    ("molecules", "costs", "options", "message"),
    [
        ([], [], {}, "no molecules"),
        ([molecule("H2")], [0], {}, "molecule 1 is 0"),
        ([molecule("H2")], [1, 2], {}, "one cost for each"),
        ([([1, 1], np.zeros((2, 3)))], [1], {}, "atoms 1 and 2 are in the same place"),
        (["H2"], [1], {}, "expected ase.Atoms"),
        ([molecule("H2")], [1], {"model": "best"}, "unknown cost model"),
        ([molecule("H2")], [1], {"sigma": 2}, "belong to"),
        ([molecule("H2")], [1], {"model": "bob"}, "at least 5 runs"),
        ([molecule("H2")], [9], {"cpu_times": [1]}, "every run"),
    ],
)
def test_bad_input_is_refused(molecules, costs, options, message):
    with pytest.raises(mlpes.InputError, match=message):
        mlpes.fit_cost(molecules, costs, **options)


def test_published_timings(shared_data):
    collection = read_molecules(shared_data / "timings" / "qm9_sp_cctz.xyz.gz")
    molecules, costs = collection.molecules, read_costs(collection)
    training, test = np.split(np.random.default_rng(5).permutation(len(costs)), [2400])
    predicted, upper = mlpes.fit_cost(molecules[training], costs[training]).predict_with_quantiles(
        molecules[test], 0.95
    )
    assert relative_error(predicted, costs[test]) < 0.019 and 0.93 < np.mean(costs[test] <= upper) < 0.97


def test_a_learning_curve_recovers_its_power_law():
    curve = learning_curve(
        lambda training, test: 5 + 3 * len(training) ** -0.4 + 0 * test, np.full(500, 5.0), [10, 40, 400]
    )
    assert curve.power_law == pytest.approx((3, 0.4))


def test_kernel_pca_of_a_linear_kernel_is_pca():
    x = np.random.default_rng(0).normal(size=(30, 3)) * [5, 2, 1] + 7
    left, singular, _ = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    places, eigenvalues = kernel_pca(x @ x.T, 3)
    assert eigenvalues == pytest.approx(singular**2) and np.abs(places) == pytest.approx(
        np.abs(left * singular)
    )
