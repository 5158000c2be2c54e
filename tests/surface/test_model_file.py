import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toy_surfaces import toy_data

import mlpes
from mlpes.runtime import archive
from mlpes.runtime.errors import InputError


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, path = (
        mlpes.fit(toy_data("water", 15, gradients=True)),
        tmp_path_factory.mktemp("model") / "water.unf",
    )
    model.save(path)
    return model, path


def test_a_model_comes_back_whole_under_exactly_its_name(saved):
    model, path = saved
    assert list(path.parent.iterdir()) == [path]
    loaded, xyz = mlpes.load(path), toy_data("water", 20, 1, spread=0.2).xyz
    assert loaded.info == model.info
    for method in ("energies", "gradients", "hessians", "uncertainties", "outside"):
        np.testing.assert_array_equal(getattr(loaded, method)(xyz), getattr(model, method)(xyz))


@given(st.floats(0, 0.999), st.booleans())
def test_a_damaged_file_is_refused_or_harmless(saved, tmp_path, place, cut):
    model, path = saved
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= 0x55
    (tmp_path / "damaged").write_bytes(content[: int(place * len(content))] if cut else content)
    try:
        loaded = mlpes.load(tmp_path / "damaged")
    except InputError as error:
        assert "cut off or damaged" in str(error)
    else:
        assert not cut
        np.testing.assert_array_equal(loaded.energies(model.reference), model.energies(model.reference))


def test_foreign_and_newer_files_are_refused(tmp_path):
    np.savez(tmp_path / "foreign.npz", R=np.zeros(3))
    with pytest.raises(InputError, match="not an mlpes model"):
        mlpes.load(tmp_path / "foreign.npz")
    archive.write_archive(tmp_path / "newer.npz", "surface", {}, archive.FORMAT_VERSION + 1)
    with pytest.raises(InputError, match="upgrade mlpes"):
        mlpes.load(tmp_path / "newer.npz")


@pytest.mark.parametrize("name", ["automatic_delta", "sorted", "invariant"])
def test_models_of_format_1_still_give_the_energies_that_they_gave(name):
    """These files stand for users' stored models, so they are never written again."""
    folder = Path(__file__).parent / "format_1"
    recorded, model = json.loads((folder / "energies.json").read_text()), mlpes.load(folder / f"{name}.npz")
    np.testing.assert_allclose(model.energies(recorded["xyz"]), recorded[name], rtol=1e-7)
    assert (model.uncertainties(recorded["xyz"]) > 0).all()
