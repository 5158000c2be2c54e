import numpy as np
import pytest
from ase.build import molecule
from scipy.spatial.transform import Rotation

from mlpes.geometry.internals import measure
from mlpes.geometry.tree_coordinates import TreeCoordinates
from mlpes.molecules.bonds import bond_tree
from mlpes.molecules.elements import atom_names

SHAPES = {
    "HCl": 1, "H2O": 3, "CO2": 4, "C2H2": 7, "NH3": 6, "H2CO": 6, "H2O2": 6, "CH3Cl": 9, "H2CCO": 9,
    "CH3CN": 12, "C3H6_D3h": 21, "CH3CH2OH": 21,
}  # fmt: skip


@pytest.mark.parametrize(("name", "dimensions"), SHAPES.items())
def test_coordinates_span_every_vibration_in_any_orientation_and_order(name, dimensions):
    atoms = molecule(name)[np.random.default_rng(1).permutation(len(molecule(name)))]
    xyz = Rotation.from_rotvec([0.3, -1.1, 0.7]).apply(atoms.positions) + 2
    tree = TreeCoordinates(atoms.numbers, xyz)
    assert len(tree.coordinates) == dimensions
    assert tree.geometries(tree.reference[None])[0] == pytest.approx(xyz, abs=1e-7)
    moves = (
        tree.geometries(tree.reference + 1e-6 * np.eye(dimensions)) - tree.geometries(tree.reference[None])
    ) / 1e-6
    rigid = [
        *(np.tile(axis, len(xyz)) for axis in np.eye(3)),
        *(np.cross(axis, xyz).ravel() for axis in np.eye(3)),
    ]
    assert np.linalg.matrix_rank(np.vstack([moves.reshape(dimensions, -1), rigid]), tol=1e-3) == xyz.size


def test_measurements_are_ases_with_the_sign_of_a_dihedral():
    atoms = molecule("CH3CH2OH")
    atoms.rattle(0.1)
    expected = [
        atoms.get_distance(0, 1),
        np.radians(atoms.get_angle(0, 1, 2)),
        *(np.radians((atoms.get_dihedral(end, 1, 2, 3) + 180) % 360 - 180) for end in (4, 5)),
    ]
    assert expected[2] * expected[3] < 0
    found = measure(atoms.positions[None], [(0, 1), (0, 1, 2), (4, 1, 2, 3), (5, 1, 2, 3)])
    assert found[0] == pytest.approx(expected)


def test_a_straight_chain_has_no_dihedral():
    assert np.isnan(measure(molecule("C2H2").positions[None], [(3, 0, 1, 2)])).all()


def test_displaced_geometries_have_the_values_that_made_them():
    atoms = molecule("CH3CH2OH")
    tree, names = TreeCoordinates(atoms.numbers, atoms.positions), list(atom_names(atoms.numbers))
    values = tree.reference + np.random.default_rng(0).uniform(-0.4, 0.4, (5, len(tree.coordinates)))
    chains = [tuple(map(names.index, coordinate.name.split("-"))) for coordinate in tree.coordinates]
    assert np.exp(1j * measure(tree.geometries(values), chains)) == pytest.approx(np.exp(1j * values))


def test_the_bond_tree_runs_breadth_first_and_opens_a_ring_at_its_longest_bond():
    methanol = molecule("CH3OH")  # C, O, H on C, H on O, and two more on C
    assert bond_tree(methanol.numbers, methanol.positions).tolist() == [
        [0, 1],
        [0, 2],
        [0, 4],
        [0, 5],
        [1, 3],
    ]
    ring = np.array([[0, 0, 0], [1.5, 0, 0], [0.75, 1.2, 0]])
    assert bond_tree(np.array([6, 6, 6]), ring).tolist() == [[2, 0], [2, 1]]
