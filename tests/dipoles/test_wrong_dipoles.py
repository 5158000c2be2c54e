from dataclasses import replace

import numpy as np
import pytest
from ase.data import atomic_masses_common
from scipy.spatial.transform import Rotation
from toy_dipoles import DEBYE, QUICK, point_dipoles, polar_data
from toy_surfaces import SHAPES

import mlpes
from mlpes.molecules.writing import write_xyz

WATER, ION = polar_data("water", 60), polar_data("water", 40, charge=1)


def centres_of_mass(data):
    masses = atomic_masses_common[data.numbers]
    return masses @ data.xyz / masses.sum()


ABOUT_MASS = replace(ION, dipoles=ION.dipoles - DEBYE * centres_of_mass(ION))
TURNED = np.linalg.norm(WATER.dipoles, axis=1)[:, None] * [0.0, 0.0, 1.0]
TILTED = Rotation.from_rotvec([0.1, 0, 0]).apply(WATER.dipoles)
MISTAKES = {
    "not along the axes": replace(WATER, dipoles=TURNED),
    "standard orientation": replace(WATER, dipoles=TILTED),
    "do not belong": replace(WATER, dipoles=point_dipoles(WATER.numbers, WATER.xyz[::-1])),
    "too large.*dipoleUnit": replace(WATER, dipoles=10 * WATER.dipoles),
    "too small": replace(WATER, dipoles=3.336e-30 * WATER.dipoles),
    r"in e\*bohr but read as debye": replace(ION, dipoles=ION.dipoles / 2.541746),
    "charge=1": replace(ION, charge=0),
    "dipoleOrigin=mass": ABOUT_MASS,
    "at least 5 dipoles": WATER[:3],
    "no dipoles": replace(WATER, dipoles=None),
    "expected dipoles of shape": replace(WATER, dipoles=WATER.dipoles[:, :2]),
    "point 1 has dipoles that are not finite": replace(WATER, dipoles=WATER.dipoles * [1, np.nan, 1]),
    "like=model": replace(WATER, numbers=WATER.numbers[::-1]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_named(water, message):
    with pytest.raises(mlpes.InputError, match=message):
        water.with_dipoles(MISTAKES[message])


def test_planar_geometries_alone_are_refused(cation):
    xyz = SHAPES["formaldehyde"][1] + np.random.default_rng(0).normal(size=(30, 4, 3)) * [0.05, 0, 0.05]
    data = mlpes.Dataset(cation.numbers, xyz, dipoles=point_dipoles(cation.numbers, xyz, 1))
    with pytest.raises(mlpes.InputError, match=r"lack a direction.*dihedral"):
        cation.with_dipoles(data)


def test_another_origin_is_converted_if_stated_or_beyond_doubt(water):
    stated = mlpes.fit_dipoles(ABOUT_MASS, water, dipole_origin="mass")
    assert stated.charge == 1 and stated.dipoles(ION.xyz) == pytest.approx(ION.dipoles, abs=1e-3)
    h3 = polar_data("water", 40, charge=1, numbers=[1, 1, 1])
    found = mlpes.fit(replace(h3, dipoles=h3.dipoles - DEBYE * centres_of_mass(h3)), **QUICK)
    assert found.dipoles(h3.xyz) == pytest.approx(h3.dipoles, abs=1e-3)


def test_a_few_wrong_dipoles_are_named_and_set_aside(water):
    dipoles = WATER.dipoles.copy()
    dipoles[[4, 17, 40]] *= [[-1], [1.03], [0]]
    with pytest.warns(mlpes.SuspectLabels, match=r"points 5 \(dipole off by"):
        model = water.with_dipoles(replace(WATER, dipoles=dipoles))
    assert [suspect.index for suspect in model.dipole_suspects] == [4, 17, 40]
    assert model.dipoles(WATER.xyz) == pytest.approx(WATER.dipoles, abs=1e-3)


def test_faulty_dipoles_that_nobody_asked_for_do_not_stop_the_fit(tmp_path):
    data = polar_data("water", 30)
    comments = [
        f'Properties=species:S:1:pos:R:3 energy={27.2114 * energy} dipole="{x} {y} {z}"'
        for energy, (x, y, z) in zip(data.energies, 1000 * data.dipoles)
    ]
    write_xyz(path := tmp_path / "old.xyz", data.numbers, data.xyz, comments)
    with pytest.warns(UserWarning, match="the model has no dipoles.*too large"):
        assert not mlpes.fit(mlpes.read(path), **QUICK).has_dipoles
    with pytest.raises(mlpes.InputError, match="too large"):
        mlpes.fit(mlpes.read(path, dipole_key="dipole"), **QUICK)
