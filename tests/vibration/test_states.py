"""Operator matrices, saved levels, and the G matrix."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from vibration import potentials

import mlpes
from mlpes.geometry.curvilinear import bond_coordinates

CASES = {
    "water": (potentials.water, 4000),
    "carbon dioxide": (potentials.carbon_dioxide, 2500),
    "phosphine": (lambda: potentials.pyramid("PH3", 1.41, 93.5, 36000), 2500),
}


@pytest.fixture(scope="module", params=CASES)
def solved(request):
    case, max_energy = CASES[request.param]
    potential, atoms = case()
    return potential, atoms, mlpes.vibrational_levels(potential, max_energy, atoms=atoms, tolerance=0.01)


def test_the_matrix_of_one_is_the_identity(solved):
    levels = solved[2]
    assert np.abs(levels.states.matrix(lambda xyz: np.ones(len(xyz))) - np.eye(len(levels))).max() < 1e-10


def test_the_matrix_of_a_change_gives_the_levels_of_the_changed_potential(solved):
    potential, atoms, levels = solved

    def change(xyz):  # It breaks the symmetry, so that it joins the blocks.
        bond = potentials.distance(xyz, 0, 1) - np.linalg.norm(levels.minimum[1] - levels.minimum[0])
        return 40 * bond**2 + 2 * potentials.cosine(xyz, 1, 0, 2) ** 2 * np.exp(-bond)

    def changed(xyz):
        return potential(xyz) + change(xyz)

    expected = mlpes.vibrational_levels(changed, levels.max_energy, atoms=atoms, tolerance=0.01)
    energies = np.linalg.eigvalsh(np.diag(levels.energies) + levels.states.matrix(change))
    assert energies - energies[0] == pytest.approx(expected.energies, abs=0.01)
    assert np.abs(expected.energies - levels.energies).max() > 0.05


def test_morse_matrix_elements_are_those_of_the_closed_form():
    depth, steepness, length = 37000, 1.87, 1.27
    levels = mlpes.vibrational_levels(
        lambda xyz: potentials.morse(potentials.distance(xyz, 0, 1), depth, steepness, length),
        9000,
        atoms="HCl",
    )
    size = 2 * np.sqrt(depth / (potentials.KINETIC * (1 / levels.masses).sum())) / steepness
    bond = levels.states.matrix(lambda xyz: potentials.distance(xyz, 0, 1))
    # Gallas, Phys. Rev. A 21, 1829 (1980)
    assert abs(bond[0, 1]) == pytest.approx(np.sqrt(size - 3) / (size - 2) / steepness, rel=1e-7)


def test_components_obey_their_selection_rules():
    potential, atoms = potentials.water()
    levels = mlpes.vibrational_levels(potential, 4000, atoms=atoms)
    x, y, z = levels.states.matrix(lambda xyz: np.array([-0.66, 0.33, 0.33]) @ xyz)
    alike = np.equal.outer(levels.symmetries, levels.symmetries)
    assert max(np.abs(x[~alike]).max(), np.abs(y).max(), np.abs(z[alike]).max()) < 1e-7
    assert abs(z[0, levels.assignments.index("v3")]) > 0.01
    with pytest.raises(mlpes.InputError, match="for each of the"):
        levels.states.matrix(lambda xyz: xyz[0])


def test_saved_levels_come_back_whole(solved, tmp_path):
    levels = solved[2]
    levels.save(tmp_path / "levels.npz")
    loaded = mlpes.load(tmp_path / "levels.npz")
    assert isinstance(loaded, mlpes.Levels)
    for name, value in vars(levels).items():
        if name != "states":
            np.testing.assert_equal(value, getattr(loaded, name))

    def bond(xyz):
        return potentials.distance(xyz, 1, 2)

    assert loaded.states.matrix(bond) == pytest.approx(levels.states.matrix(bond), abs=1e-9)


@settings(max_examples=12)
@given(
    st.sampled_from([potentials.water, potentials.methyl_chloride, potentials.acetylene]), st.integers(0, 99)
)
def test_the_g_matrix_inverts_the_mass_weighted_motions_of_the_atoms(case, seed):
    atoms, random = case()[1], np.random.default_rng(seed)
    masses, linear = random.uniform(1, 20, len(atoms)), case is potentials.acetylene
    coordinates = bond_coordinates(atoms.numbers, atoms.positions, masses, linear)
    point = coordinates.origin + random.uniform(-0.15, 0.15, len(coordinates.origin))
    steps = 1e-5 * np.eye(len(point))
    moves = (coordinates.geometries(point + steps) - coordinates.geometries(point - steps)) / 2e-5
    turns = np.cross(np.eye(3)[: 2 if linear else 3, None], coordinates.geometries(point))
    motions = np.concatenate([moves, turns])
    inertia = np.einsum("aix,i,bix->ab", motions, masses, motions)
    assert coordinates.metric(point[None])[0] @ inertia == pytest.approx(np.eye(len(inertia)), abs=1e-6)
