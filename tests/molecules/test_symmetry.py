import networkx
import numpy as np
import pytest
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st

from mlpes.geometry.exchanges import find_symmetry
from mlpes.molecules.bonds import find_bonds
from mlpes.molecules.graphs import isomorphisms
from mlpes.molecules.permutations import close_group, parse_permutations, read_permutations
from mlpes.molecules.reading import read
from mlpes.runtime.errors import InputError


def shaken(name, count=200, size=0.04):
    atoms = molecule(name)
    return atoms.numbers, atoms.positions + np.random.default_rng(0).normal(0, size, (count, len(atoms), 3))


def assert_sound(numbers, symmetry):
    group, bonds = symmetry.permutations, symmetry.bonds
    assert (group[0] == np.arange(len(numbers))).all() and (numbers[group] == numbers).all()
    assert {tuple(product) for product in group[:, group].reshape(-1, len(numbers))} == set(map(tuple, group))
    assert all((bonds[order][:, order] == bonds).all() for order in group)
    assert networkx.is_connected(networkx.from_numpy_array(bonds))


# Ethane, acetone and propane have the molecular symmetry group G36.
ORDERS = {
    "HCN": 1, "H2O": 2, "NH3": 6, "CH4": 24, "C2H4": 8, "CH3OH": 6, "CH3CH2OH": 12, "C6H6": 12,
    "C2H6": 36, "CH3COCH3": 36, "C3H8": 36,
}  # fmt: skip


@pytest.mark.parametrize(("name", "order"), ORDERS.items())
@pytest.mark.parametrize("count", [1, 200])
def test_groups_of_known_molecules(name, order, count):
    numbers, xyz = shaken(name, count)
    symmetry = find_symmetry(numbers, xyz)
    assert len(symmetry.permutations) == order
    assert_sound(numbers, symmetry)


@pytest.mark.parametrize("limit", [1, 6, 120])
def test_a_large_group_is_cut_to_the_limit_and_says_so(limit):
    numbers, xyz = shaken("isobutane")
    symmetry = find_symmetry(numbers, xyz, limit)
    assert min(limit, 6) <= len(symmetry.permutations) <= limit
    assert limit == 1 or "larger group" in symmetry.summary
    assert_sound(numbers, symmetry)


def test_an_octahedron_keeps_its_point_group():
    shape = np.vstack([np.zeros(3), 1.56 * np.eye(3), -1.56 * np.eye(3)])
    xyz = shape + np.random.default_rng(0).normal(0, 0.04, (100, 7, 3))
    assert len(find_symmetry(np.array([16] + [9] * 6), xyz).permutations) == 48


def test_a_transferred_proton_shows_only_across_the_data():
    numbers = np.array([6, 8, 8, 1, 1])
    acid = np.array([[0, 0, 0], [1.1, 0.6, 0], [-1.1, 0.6, 0], [0, -1.1, 0], [0.9, 1.55, 0]])
    transferred = acid.copy()
    transferred[4, 0] *= -1
    assert len(find_symmetry(numbers, np.array([acid] * 9)).permutations) == 1
    symmetry = find_symmetry(numbers, np.array([acid] * 9 + [transferred]))
    assert symmetry.permutations.tolist() == [[0, 1, 2, 3, 4], [0, 2, 1, 3, 4]]
    assert symmetry.bonds[4].tolist() == [False, True, True, False, False]


def test_a_grid_with_stretched_bonds(ch3cl):
    whole = find_symmetry(ch3cl.numbers, ch3cl.xyz)
    assert whole.summary == "bonds C1-Cl2 C1-H3 C1-H4 C1-H5; 6 permutations of H3 H4 H5"
    rim = find_symmetry(ch3cl.numbers, ch3cl.xyz[np.argsort(ch3cl.energies)[-300:]])
    assert rim.permutations.tolist() == whole.permutations.tolist() and rim.bonds[whole.bonds].all()


def test_isomers(shared_data):
    data = read(shared_data / "surfaces" / "h2co_hcoh.xyz.gz")
    expected = "bonds H1-C3 H1-O4 H2-C3 H2-O4 C3-O4; 2 permutations of H1 H2"
    assert find_symmetry(data.numbers, data.xyz).summary == expected


@given(st.integers(1, 7), st.integers(0, 1000))
def test_isomorphisms_agree_with_networkx(atoms, seed):
    random = np.random.default_rng(seed)
    numbers, upper = random.choice([1, 6], atoms), np.triu(random.random((atoms, atoms)) < 0.4, 1)
    bonds = upper | upper.T
    graph = networkx.from_numpy_array(bonds)
    networkx.set_node_attributes(graph, dict(enumerate(numbers)), "z")
    expected = {
        tuple(found[atom] for atom in range(atoms))
        for found in networkx.vf2pp_all_isomorphisms(graph, graph, "z")
    }
    assert set(map(tuple, isomorphisms(numbers, bonds, bonds))) == expected


@given(st.integers(2, 8), st.integers(0, 1000))
def test_any_cloud_of_atoms_gives_a_true_group(atoms, seed):
    random = np.random.default_rng(seed)
    numbers, xyz = random.choice([1, 1, 8], atoms), random.normal(0, 1.2, (30, atoms, 3))
    assert_sound(numbers, find_symmetry(numbers, xyz, limit=48))


def test_fragments_are_joined_only_on_request():
    xyz = np.array([[0, 0, 0], [0, 0, 0.74], [0, 0, 4.0]])
    assert find_bonds([1, 1, 2], xyz).sum() == 2 and find_bonds([1, 1, 2], xyz, connect=True)[1, 2]


def test_mlatoms_block_order():
    numbers = np.array([6, 17, 1, 1, 1])
    orders = ["".join(map(str, row[2:] + 1)) for row in parse_permutations(numbers, "3-4-5")]
    assert orders == ["345", "354", "435", "453", "543", "534"]


def test_groups_are_exchanged_first_and_vary_slowest():
    permutations = parse_permutations(np.array([8, 1, 1] * 2), "2-3.5-6", "1,2,3-4,5,6") + 1
    assert permutations[[0, 1, 2, 4, 5]].tolist() == [
        [1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 6, 5], [1, 3, 2, 4, 5, 6], [4, 5, 6, 1, 2, 3], [4, 5, 6, 1, 3, 2],
    ]  # fmt: skip
    assert len(close_group(permutations - 1)) == 8 and close_group(permutations - 1, 7) is None


def test_interleaved_sets():
    found = parse_permutations(np.array([1, 8, 1, 8]), "1-3.2-4") + 1
    assert found.tolist() == [[1, 2, 3, 4], [1, 4, 3, 2], [3, 2, 1, 4], [3, 4, 1, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2-3", "Cl2 and H3 are not alike"),
        ("3-6", "no atom 6"),
        ("3-4.4-5", "twice"),
        ("3", "two members"),
        ("3--4", "as in"),
    ],
)
def test_impossible_sets_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_permutations(np.array([6, 17, 1, 1, 1]), text)


def test_listed_permutations(saved):
    numbers = np.array([8, 1, 1])
    assert read_permutations(saved("1 2 3\n1 3 2\n", "p.dat"), numbers).tolist() == [[0, 1, 2], [0, 2, 1]]
    for wrong in ("2 1 3", "1 2 2"):
        with pytest.raises(InputError, match="line 2"):
            read_permutations(saved(f"1 2 3\n{wrong}\n", "p.dat"), numbers)
