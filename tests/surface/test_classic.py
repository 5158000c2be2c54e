from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from toy_surfaces import differences, toy_data

import mlpes
from mlpes.runtime.errors import InputError

HYDROGENS = np.array([[0, 1, *order] for order in permutations([2, 3, 4])])
ARRANGEMENTS = {
    "unsorted": {},
    "sorted": {"arrangement": "sorted"},
    "permuted": {"arrangement": "permuted", "permutations": HYDROGENS},
    "invariant": {"invariant_kernel": True, "permutations": HYDROGENS},
}
KERNELS = {
    "gaussian": {},
    "laplacian": {},
    "exponential": {},
    "matern": {},
    "decaying": {"period": 300.0, "sigmap": 2.0},
    "polynomial": {"c": 2.0},
}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize("descriptor", ["RE", "ID", "CM"])
def test_derivatives_equal_differences_for_every_pairing(ch3cl, descriptor, arrangement, kernel):
    # Coulomb matrices have large entries, and differences need a fit whose rounding errors are small.
    sigma = 30.0 if descriptor == "CM" else 1.0
    ridge = 1e8 if (descriptor, kernel, arrangement != "invariant") == ("CM", "polynomial", True) else 1.0
    choices = {**ARRANGEMENTS[arrangement], **KERNELS[kernel]}
    model = mlpes.fit(
        ch3cl[:25], descriptor=descriptor, kernel=kernel, sigma=sigma, ridge=ridge, prior="mean", **choices
    )
    xyz = ch3cl.xyz[100]
    gradient = model.gradients(xyz).ravel()
    np.testing.assert_allclose(
        gradient, differences(model.energies, xyz)[:, 0], atol=2e-5 * abs(gradient).max() + 1e-7
    )
    if kernel in ("laplacian", "exponential"):
        with pytest.raises(InputError, match="no second derivatives"):
            model.hessians(xyz)
    else:
        hessian = model.hessians(xyz)[0]
        np.testing.assert_allclose(hessian, differences(model.gradients, xyz), atol=2e-5 * abs(hessian).max())


@pytest.fixture(scope="module")
def invariant_models(ch3cl):
    """The reference geometry, the lowest of these, is far from symmetric."""
    shared = {"sigma": 0.7, "ridge": 1e-4, "prior": "mean"}
    return [
        mlpes.fit(ch3cl[1:60], **ARRANGEMENTS["invariant"], **shared),
        mlpes.fit(ch3cl[1:60], arrangement="sorted", sorted_sets=[[2, 3, 4]], **shared),
    ]


@given(st.integers(0, 40_000), st.sampled_from(HYDROGENS.tolist()), st.floats(-50, 50))
def test_energies_ignore_rotation_translation_and_permutation(ch3cl, invariant_models, point, order, shift):
    xyz = ch3cl.xyz[point]
    moved = Rotation.random(rng=point).apply(xyz[order]) + shift
    for model in invariant_models:
        assert model.energies(moved) == pytest.approx(model.energies(xyz), abs=1e-10)


@pytest.mark.parametrize(
    "kernel",
    [
        {"sigma": 1.0},
        {"kernel": "matern", "sigma": 1.0},
        {"kernel": "matern", "nn": 1, "sigma": 8.0},
        {"kernel": "polynomial", "degree": 5, "c": 2.0},
    ],
)
def test_gradients_are_learned_with_every_smooth_kernel(kernel):
    data, new = toy_data("water", 14, gradients=True), toy_data("water", 200, 1, gradients=True, spread=0.04)
    options = {
        "ridge": 1e-11,
        "prior": "mean",
        "invariant_kernel": True,
        "permutations": [[0, 2, 1]],
        **kernel,
    }
    errors = {
        learn: np.std(mlpes.fit(data, learn=learn, **options).energies(new.xyz) - new.energies)
        for learn in ("values", "gradients", "both")
    }
    assert errors["both"] < 0.5 * errors["values"]
    assert errors["gradients"] < 0.2 * np.std(new.energies)
    model = mlpes.fit(data, **{**options, "ridge": 1e-5})
    np.testing.assert_allclose(
        model.hessians(new.xyz[0])[0], differences(model.gradients, new.xyz[0]), atol=1e-5
    )


@pytest.mark.parametrize(
    "factor, cause",
    [(-1.0, "opposite sign"), (0.529177, "hartree/bohr would fit"), (-27.2114, "sign.*eV/Angstrom")],
)
def test_gradients_that_contradict_the_energies_are_refused(factor, cause):
    data = toy_data("formaldehyde", 30, gradients=True)
    with pytest.raises(InputError, match=cause):
        mlpes.fit(replace(data, gradients=factor * data.gradients))


def spoiled(data, name, index, value):
    part = getattr(data, name).copy()
    part[index] = value
    return replace(data, **{name: part})


@pytest.mark.parametrize(
    "spoil, keywords, message",
    [
        (lambda data: spoiled(data, "energies", 3, np.nan), {}, "point 4 has energies that are not finite"),
        (lambda data: spoiled(data, "xyz", (2, 1), data.xyz[2, 0]), {}, "point 3 has another atom on top"),
        (lambda data: replace(data, energies=data.energies[1:]), {}, "expected energies of shape"),
        (lambda data: replace(data, energies=None, gradients=None), {}, "no energies"),
        (lambda data: replace(data, weights=np.zeros(len(data))), {}, "not positive"),
        (lambda data: data, {"permutations": [[1, 0, 2]]}, "different elements"),
        (lambda data: data, {"permutations": [[0, 2, 1]], "sigma": 1.0}, "no effect"),
        (lambda data: data, {"invariant_kernel": True}, "needs permutations"),
        (lambda data: data, {"kernel": "laplacian"}, "cusp"),
        (lambda data: data, {"model": "auto", "sigma": 1.0}, "chooses its own"),
        (lambda data: data, {"ridge": -1.0}, "zero or positive"),
    ],
)
def test_bad_training_input_is_refused(spoil, keywords, message):
    with pytest.raises(InputError, match=message):
        mlpes.fit(spoil(toy_data("water", 10, gradients=True)), **keywords)


def test_bad_geometries_are_refused(invariant_models):
    model = invariant_models[0]
    for xyz, message in [
        (np.ones((2, 4, 3)), "shape"),
        (np.zeros((5, 3)), "coincide"),
        (np.full((5, 3), np.nan), "finite"),
    ]:
        with pytest.raises(InputError, match=message):
            model.energies(xyz)
    assert model.energies(np.empty((0, 5, 3))).shape == (0,)
