"""The models in unf_models were made by MLatomF 3.25.5 from six points of the case gradient_training.

estimates.json has the keywords of each and MLatomF's own estimates for test.xyz or xtest.dat.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mlpes
from mlpes.molecules.reading import read_geometries
from mlpes.runtime.errors import InputError

FOLDER = Path(__file__).parent / "unf_models"
CASES = json.loads((FOLDER / "estimates.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore:the MLatom model does not hold its molecule")


@pytest.mark.parametrize("name", CASES)
def test_estimates_equal_mlatoms(name):
    model = mlpes.load(FOLDER / f"{name}.unf")
    if name.startswith("x_"):
        estimates = model.predict(np.loadtxt(FOLDER / "xtest.dat"))
    else:
        estimates = model.energies(read_geometries(FOLDER / "test.xyz", like=model).xyz)
    np.testing.assert_allclose(estimates, CASES[name]["estimates"], rtol=0, atol=1e-10)


def test_a_model_can_be_saved_in_our_format(tmp_path):
    model = mlpes.load(FOLDER / "re_gradients_invariant.unf")
    model.save(tmp_path / "model.npz")
    xyz = read_geometries(FOLDER / "test.xyz").xyz
    np.testing.assert_array_equal(mlpes.load(tmp_path / "model.npz").gradients(xyz), model.gradients(xyz))


def test_an_unsymmetric_reference_is_not_called_invariant():
    assert len(mlpes.load(FOLDER / "re_invariant.unf").permutations) == 6
    assert len(mlpes.load(FOLDER / "re_skew.unf").permutations) == 1


@pytest.mark.parametrize(("name", "cause"), [("re_sorted", "which atoms"), ("re_selected", "selectPerm")])
def test_kinds_whose_meaning_is_not_stored_are_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        mlpes.load(FOLDER / f"{name}.unf")


def test_an_old_model_without_its_molecule_needs_eq_xyz(tmp_path):
    old = tmp_path / "old.unf"
    old.write_bytes((FOLDER / "re.unf").read_bytes()[: -4 - 5 * 28])
    with pytest.raises(InputError, match=r"eq\.xyz"):
        mlpes.load(old)
    shutil.copy(FOLDER / "eq.xyz", tmp_path)
    with pytest.warns(UserWarning, match=r"eq\.xyz is used"):
        model = mlpes.load(old)
    np.testing.assert_allclose(
        model.energies(read_geometries(FOLDER / "test.xyz").xyz), CASES["re"]["estimates"]
    )


def test_another_format_version_is_refused(tmp_path):
    (tmp_path / "new.unf").write_bytes((FOLDER / "re.unf").read_bytes().replace(b"1.0   ", b"2.0   ", 1))
    with pytest.raises(InputError, match=r"format '2\.0'"):
        mlpes.load(tmp_path / "new.unf")


@settings(max_examples=100)
@given(st.sampled_from(sorted(CASES)), st.floats(0, 0.999))
def test_a_cut_off_model_is_refused(tmp_path, name, share):
    data = (FOLDER / f"{name}.unf").read_bytes()
    (tmp_path / "cut.unf").write_bytes(data[: int(share * len(data))])
    with pytest.raises(InputError):
        mlpes.load(tmp_path / "cut.unf")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=200)
@given(st.sampled_from(sorted(CASES)), st.integers(0, 10_000), st.integers(0, 255))
def test_a_damaged_model_loads_or_names_its_file(tmp_path, name, place, byte):
    data = bytearray((FOLDER / f"{name}.unf").read_bytes())
    data[place % len(data)] = byte
    (tmp_path / "damaged.unf").write_bytes(data)
    try:
        assert mlpes.load(tmp_path / "damaged.unf").info["layers"]
    except InputError as error:
        assert "damaged.unf" in str(error)
