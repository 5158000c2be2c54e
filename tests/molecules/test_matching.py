from types import SimpleNamespace

import numpy as np
import pytest
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st

from mlpes.geometry.exchanges import find_symmetry
from mlpes.molecules.matching import match_atoms
from mlpes.molecules.reading import read_geometries
from mlpes.molecules.writing import write_xyz
from mlpes.runtime.errors import InputError


def model_of(name, invariant=True):
    atoms = molecule(name)
    xyz = atoms.positions + np.random.default_rng(0).normal(0, 0.04, (60, len(atoms), 3))
    group = find_symmetry(atoms.numbers, xyz).permutations if invariant else np.arange(len(atoms))[None]
    return SimpleNamespace(
        numbers=atoms.numbers,
        reference=atoms.positions,
        training_xyz=xyz[10:],
        permutations=group,
        new=xyz[:10],
    )


def is_equivalent(model, found, expected):
    return any(np.allclose(found[order], expected) for order in model.permutations)


def match(model, xyz, shuffle):
    known = np.array([model.reference, *model.training_xyz])
    return xyz[shuffle][
        match_atoms(model.numbers[shuffle], xyz[shuffle], model.numbers, known, model.permutations)
    ]


@pytest.mark.parametrize("name", ["CH3Cl", "CH3CH2OH", "HCOOH", "C3H8", "C6H6"])
@given(seed=st.integers(0, 1000))
def test_any_order_is_matched_up_to_the_models_symmetry(name, seed):
    model = model_of(name)
    xyz, shuffle = model.new[seed % 10], np.random.default_rng(seed).permutation(len(model.numbers))
    assert is_equivalent(model, match(model, xyz, shuffle), xyz)


def test_like_atoms_are_matched_even_if_the_elements_are_in_order():
    model = model_of("CH3CH2OH")
    assert is_equivalent(model, match(model, model.new[0], [1, 0, 2, 4, 3, 5, 6, 7, 8]), model.new[0])


def test_a_model_without_permutations_refuses_what_is_in_doubt():
    model = model_of("CH3Cl", invariant=False)
    np.testing.assert_array_equal(match(model, model.new[0], [1, 0, 2, 3, 4]), model.new[0])
    with pytest.raises(InputError, match="give them as C Cl H H H"):
        match(model, model.new[0], [4, 3, 2, 1, 0])


def test_other_molecules_and_isomers_are_refused(tmp_path):
    model, water, ether = model_of("CH3CH2OH"), molecule("H2O"), molecule("CH3OCH3")
    for atoms, message in ((water, "H2O, but the model is.* C2H6O"), (ether, "bonds differ")):
        with pytest.raises(InputError, match=message):
            match_atoms(atoms.numbers, atoms.positions, model.numbers, model.reference, model.permutations)
        write_xyz(tmp_path / "a.xyz", atoms.numbers, atoms.positions)
        with pytest.raises(InputError, match=f"line 1: .*{message}"):
            read_geometries(tmp_path / "a.xyz", like=model)


@pytest.mark.parametrize("against_model", [False, True])
def test_a_file_whose_frames_are_all_shuffled(tmp_path, against_model):
    model, random = model_of("CH3CH2OH"), np.random.default_rng(1)
    shuffles = np.array([np.arange(9), *(random.permutation(9) for _ in range(9))])
    in_file = np.take_along_axis(model.new, shuffles[:, :, None], 1)
    write_xyz(tmp_path / "a.xyz", model.numbers[shuffles], in_file)
    data = read_geometries(tmp_path / "a.xyz", like=model if against_model else None)
    assert all(is_equivalent(model, found, expected) for found, expected in zip(data.xyz, model.new))
    np.testing.assert_allclose(data.in_file_order(data.xyz), in_file, atol=1e-9)
    np.testing.assert_allclose(data[3:5].in_file_order(data.xyz[3:5]), in_file[3:5], atol=1e-9)


def test_a_broken_geometry_follows_the_others_in_its_file(tmp_path):
    model, shuffle = model_of("HCOOH"), [4, 3, 2, 1, 0]
    xyz = model.new.copy()
    xyz[5, 4] = xyz[5, 2] + [0.9, 0, 0.4]
    write_xyz(tmp_path / "a.xyz", model.numbers[shuffle], xyz[:, shuffle])
    np.testing.assert_allclose(read_geometries(tmp_path / "a.xyz", like=model).xyz, xyz, atol=1e-9)
