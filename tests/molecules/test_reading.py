import gzip
import os
import re

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from hypothesis import given, settings
from hypothesis import strategies as st

from mlpes.molecules import text as text_module
from mlpes.molecules.frames import read_frames
from mlpes.molecules.reading import read, read_geometries
from mlpes.molecules.units import BOHR, conversion
from mlpes.molecules.writing import write_gradients, write_values, write_xyz
from mlpes.runtime.errors import InputError

SYMBOLS, NUMBERS = ["C", "Cl", "H", "H", "H"], [6, 17, 1, 1, 1]
SHAPE = np.array([[0, 0, 0], [0, 0, 1.78], [1.03, 0, -0.35], [-0.52, 0.9, -0.35], [-0.52, -0.9, -0.35]])
RANDOM = np.random.default_rng(0)
XYZ = (SHAPE + RANDOM.normal(0, 0.05, (12, 5, 3))).round(8)
ENERGIES = (-499.4 + RANDOM.uniform(0, 0.03, 12)).round(8)
GRADIENTS = RANDOM.normal(0, 0.02, XYZ.shape).round(8)


def frames(comment="step={k} mp2={e:.8f}", xyz=XYZ, extra=None, orders=None):
    lines = []
    for k, energy in enumerate(ENERGIES):
        lines += ["5", comment.format(k=k, e=energy)]
        for atom in range(5) if orders is None else orders[k]:
            columns = [*xyz[k, atom], *(() if extra is None else extra[k, atom])]
            lines.append(" ".join([SYMBOLS[atom], *(f"{value:.8f}" for value in columns)]))
    return "\n".join(lines) + "\n"


def respelt(spell):
    return lambda text: re.sub(r"-?\d+\.\d+", lambda number: spell(float(number[0])), text)


def with_line(text, line, new):
    lines = text.split("\n")
    lines[line - 1 : line] = new
    return "\n".join(lines)


FORMS = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "blank lines": lambda text: "\n" + text.replace("\n5\n", "\n\n \n5\n") + "\n\n",
    "no final newline": str.rstrip,
    "lower case": str.lower,
    "upper case": str.upper,
    "atomic numbers": lambda text: (
        text.replace("\nCl ", "\n17 ").replace("\nC ", "\n6 ").replace("\nH ", "\n1.0 ")
    ),
    "labels": lambda text: text.replace("\nH ", "\nH12 ").replace("\nCl ", "\nCl_1 "),
    "Fortran exponents": respelt(lambda value: f"{value:.11E}".replace("E", "D")),
    "QM9 exponents": respelt(lambda value: f"{value:.11e}".replace("e", "*^")),
    "decimal commas": lambda text: text.replace(".", ","),
    "commas between": lambda text: text.replace(" ", ", "),
    "typeset minus": lambda text: text.replace("-", "−"),
    "spaces round =": lambda text: text.replace("=", " = "),
    "colons": lambda text: text.replace("=", ": "),
    "quoted values": lambda text: re.sub(r"mp2=(\S+)", r'note="not mp2=1" mp2="\1"', text),
    "extra column": lambda text: re.sub(r"(?m)^([CH].*)$", r"\1 0.25", text),
    "comment on top": lambda text: "# made by a script\n" + text,
    "other atom orders": lambda _: frames(orders=[[0, 1, 2, 3, 4], [2, 1, 3, 0, 4], [2, 3, 4, 1, 0]] * 4),
}


@pytest.mark.parametrize("block", [1 << 20, 50])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_result(saved, monkeypatch, form, block):
    monkeypatch.setattr(text_module, "_BLOCK_CHARACTERS", block)
    data = read(saved(FORMS[form](frames())), key="mp2")
    assert (data.numbers.tolist(), data.unit, data.gradients) == (NUMBERS, "hartree", None)
    np.testing.assert_array_equal(data.xyz, XYZ)
    np.testing.assert_array_equal(data.energies, ENERGIES)


def test_gzip_and_a_name_that_says_nothing(saved):
    for path in (saved(gzip.compress(frames().encode()), "a.xyz.gz"), saved(frames(), "geometries")):
        np.testing.assert_array_equal(read(path).xyz, XYZ)


@pytest.mark.parametrize(
    ("line", "new", "message"),
    [
        (8, ["converged", "5"], "line 8: expected the number of atoms, found 'converged'"),
        (11, ["Br 0 0 1.9"], "line 11: geometry 2 is CH3Br, but the first geometry is CH3Cl"),
        (11, ["Xx 0 0 1.9"], "line 11: expected an element, found 'Xx'"),
        (11, ["Cl 0 nan 1.9"], "line 11: expected a finite number, found 'nan'"),
        (11, ["Cl 0 1e999 1.9"], "line 11: expected a finite number"),
        (11, ["Cl 0 1.9"], "line 11: expected an element and 3 numbers"),
        (11, [""], "line 11: expected an element and 3 numbers"),
        (11, [], "line 14: expected atom 5 of 5"),
        (11, ["Cl {} {} {}".format(*XYZ[1, 0])], "line 11: atoms 1 and 2 are in the same place"),
        (9, ["step=1"], "line 9: the comment line has no value named 'mp2'; it has step"),
        (9, ["mp2=NaN"], "line 9: expected a finite number"),
        (84, [], "line 78: the file is cut off"),
        (1, ["1", "", "H 0 0 0", "5"], "line 4: this geometry has 5 atoms, but the first has 1"),
    ],
)
def test_broken_files_are_refused_with_the_line(saved, line, new, message):
    with pytest.raises(InputError, match=re.escape(f"data.xyz, {message}")):
        read(saved(with_line(frames(), line, new)), key=None if line == 1 else "mp2")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (frames()[:-5], "a.xyz", "line 84: the file seems cut off"),
        (gzip.compress(frames().encode())[:-30], "a.xyz.gz", "cut off"),
        (frames().encode("utf-16"), "a.xyz", "UTF-8"),
        ("\n", "a.xyz", "empty"),
        (frames('Lattice="9 0 0 0 9 0 0 0 9"'), "a.xyz", "periodic"),
        ("no molecule here\n", "a.pdb", "a.pdb"),
        (b"PK\x03\x04", "a.npz", "sGDML"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_unreadable_files_are_refused(saved, content, name, message):
    with pytest.raises(InputError, match=message):
        read(saved(content, name))


@pytest.mark.parametrize("count", [11, 13])
def test_values_must_be_as_many_as_geometries(saved, count):
    values = saved("-499.4\n" * count, "y.dat")
    with pytest.raises(InputError, match=rf"y.dat: {count} values, but .*data.xyz has 12 points"):
        read(saved(frames()), values)
    assert len(read(saved(frames()), values, limit=10).energies) == 10


def test_labels_in_the_order_of_a_training_list(saved, tmp_path):
    rows = np.array([7, 0, 3])
    write_values(tmp_path / "y.dat", ENERGIES[rows])
    write_gradients(tmp_path / "g.dat", GRADIENTS[rows])
    weights = saved("1\n2\n3\n", "w.dat")
    data = read(saved(frames()), tmp_path / "y.dat", tmp_path / "g.dat", rows=rows, weights=weights)
    np.testing.assert_allclose(data.energies[rows], ENERGIES[rows], rtol=1e-14)
    np.testing.assert_allclose(data.gradients[rows], GRADIENTS[rows], atol=1e-13)
    assert data.weights[rows].tolist() == [1, 2, 3] and np.isnan(np.delete(data.energies, rows)).all()


def test_gradients_follow_their_atoms_and_may_be_missing(saved):
    orders = np.array([[0, 1, 2, 3, 4], [2, 1, 3, 0, 4]] * 6)
    in_file = np.take_along_axis(GRADIENTS, orders[:, :, None], 1)
    text = "".join("5\n\n" + "".join("{} {} {}\n".format(*row) for row in frame) for frame in in_file[:11])
    data = read(saved(frames(orders=orders)), gradients=saved(text + "0\n\n", "g.dat"))
    np.testing.assert_array_equal(data.gradients[:11], GRADIENTS[:11])
    np.testing.assert_array_equal(data.in_file_order(data.gradients)[:11], in_file[:11])
    assert np.isnan(data.gradients[11]).all()


def test_bare_energies_with_gradients_in_columns_5_to_7(saved):
    path = saved(frames("  {e:.8f}", extra=GRADIENTS))
    np.testing.assert_array_equal(read(path).energies, ENERGIES)
    np.testing.assert_allclose(read(path).gradients, GRADIENTS / BOHR)
    given = read(path, gradient_unit="eV/Angstrom", forces=True)
    np.testing.assert_allclose(given.gradients, -GRADIENTS / 27.211386246)
    assert read(path, saved("0.0\n" * 12, "y.dat")).gradients is None


@pytest.mark.parametrize(
    ("comment", "key", "unit", "with_forces"),
    [
        ("energy={e}", None, "eV", False),
        ("Energy = {e}", "energy", "hartree", False),
        (" energy: {e} gnorm: 0.1", "energy", "hartree", False),
        ("Coordinates from job E {e}", "E", "hartree", False),
        ("{k} {e}", "2", "hartree", False),
        ("Properties=species:S:1:pos:R:3:forces:R:3 Energy={e}", None, "eV", True),
        ("Properties=species:S:1:pos:R:3:forces:R:3 energy={e} unit=hartree", None, "hartree", True),
        ("Properties=species:S:1:pos:R:3:forces:R:3 energy=1 ccsd={e}", "ccsd", "eV", False),
        ("Properties=species:S:1:pos:R:3:REF_forces:R:3 REF_energy={e}", "REF_energy", "eV", True),
    ],
)
def test_which_unit_and_forces_go_with_a_name(saved, comment, key, unit, with_forces):
    data = read(saved(frames(comment, extra=-GRADIENTS)), key=key, limit=4)
    assert (data.unit, data.energies.tolist()) == (unit, ENERGIES[:4].tolist())
    np.testing.assert_array_equal(data.gradients, GRADIENTS[:4] if with_forces else None)


def test_a_frame_number_is_no_energy(saved):
    assert read(saved(frames("{k}"))).energies is None
    with pytest.raises(InputError, match="Ykey= one of step, mp2"):
        read(saved(frames()), require_labels=True)


@pytest.mark.parametrize("name", ["a.extxyz", "a.traj", "a.db"])
def test_what_ase_writes(tmp_path, name):
    images = [Atoms(NUMBERS, xyz) for xyz in XYZ]
    for atoms, energy, gradient in zip(images, ENERGIES * 27.2, GRADIENTS):
        atoms.set_initial_charges(np.ones(5))
        atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=-gradient)
    ase.io.write(tmp_path / name, images)
    data = read(tmp_path / name)
    assert data.unit == "eV"
    for found, expected in ((data.xyz, XYZ), (data.energies, ENERGIES * 27.2), (data.gradients, GRADIENTS)):
        np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_sgdml_archives(tmp_path):
    arrays = {"z": NUMBERS, "R": XYZ, "E": ENERGIES[:, None] * 627.5, "F": -GRADIENTS}
    np.savez(tmp_path / "a.npz", **arrays)
    data = read(tmp_path / "a.npz")
    assert data.unit == "kcal/mol"
    np.testing.assert_array_equal(data.gradients, GRADIENTS)
    np.savez(tmp_path / "b.npz", **{**arrays, "R": XYZ / BOHR}, r_unit="Bohr", e_unit=b"kJ/mol")
    data = read(tmp_path / "b.npz")
    assert data.unit == "kJ/mol"
    np.testing.assert_allclose(data.xyz, XYZ, atol=1e-12)
    np.testing.assert_allclose(data.gradients, GRADIENTS / BOHR)


def test_bohr_is_noticed_and_settled_by_its_keyword(saved):
    path = saved(frames(xyz=XYZ / BOHR))
    with pytest.raises(InputError, match="XYZunit=bohr"):
        read(path)
    np.testing.assert_allclose(read(path, length_unit="bohr").xyz, XYZ, atol=1e-8)
    np.testing.assert_allclose(read(path, length_unit="Angstrom").xyz, XYZ / BOHR, atol=1e-8)


@pytest.mark.parametrize(
    ("numbers", "line"), [([1, 1], [0, 1.4]), ([18, 18, 18], [0, 3.8, 7.6]), ([11, 17], [0, 2.4]), ([8], [0])]
)
def test_long_distances_that_are_real_pass(tmp_path, numbers, line):
    write_xyz(tmp_path / "a.xyz", numbers, np.outer(line, [0, 0, 1]))
    assert read(tmp_path / "a.xyz").xyz[0, :, 2].tolist() == line


@pytest.mark.parametrize("unit", ["eV", "kcal/mol", "kJ/mol", "cm-1"])
def test_a_spread_that_contradicts_hartree_names_the_keyword(tmp_path, ch3cl, unit):
    write_xyz(tmp_path / "a.xyz", ch3cl.numbers, ch3cl.xyz[:300])
    write_values(tmp_path / "y.dat", (ch3cl.energies[:300] - ch3cl.energies[0]) * conversion("hartree", unit))
    with pytest.raises(InputError, match=f"probably Yunit={unit}"):
        read(tmp_path / "a.xyz", tmp_path / "y.dat")
    assert read(tmp_path / "a.xyz", tmp_path / "y.dat", unit=unit.upper()).unit == unit


def test_hartree_under_the_name_energy_is_noticed(tmp_path, ch3cl):
    write_xyz(
        tmp_path / "a.xyz", ch3cl.numbers, ch3cl.xyz[:300], [f"energy={e}" for e in ch3cl.energies[:300]]
    )
    with pytest.raises(InputError, match=r"probably Yunit=hartree"):
        read(tmp_path / "a.xyz")


def test_small_corrections_and_any_zero_of_energy_pass(saved, tmp_path):
    for values in (ENERGIES - 1e5, (ENERGIES - ENERGIES[0]) * 1e-4):
        write_values(tmp_path / "y.dat", values)
        assert read(saved(frames()), tmp_path / "y.dat").unit == "hartree"


def test_frames_of_differing_size_and_qm9s_trailer(saved):
    qm9 = "2\ngdb 9\t1.5\nH\t0.\t1.2*^-1\t0.\t0.1\nF\t0.\t1.\t0.\t-0.1\n4138.3\nF\tF\nInChI=1S/FH/h1H\n"
    first, second = read_frames(saved(qm9 + "1\nneon\nNe 0 0 0\n"))
    assert (first.numbers.tolist(), first.xyz[0, 1], second.comment, second.line) == ([1, 9], 0.12, "neon", 8)


@pytest.mark.parametrize(
    ("names", "options", "count", "with_gradients"),
    [
        (["h2co_hcoh.xyz.gz"], {}, 34_750, False),
        (["methane.xyz.gz"], {}, 9000, True),
        (["naoh.xyz.gz", "naoh_energies.dat"], {}, 15_901, False),
        (["ethanol_rmd17.xyz.gz"], {"unit": "kcal/mol"}, 1000, True),
        (["h2_tutorial/xyz.dat", "h2_tutorial/E_FCI_451.dat"], {}, 451, False),
    ],
)
def test_published_sets_as_their_authors_saved_them(shared_data, names, options, count, with_gradients):
    paths = [shared_data / "surfaces" / name for name in names]
    data = read(*paths, **options)
    assert (len(data), len(data.energies), data.gradients is not None) == (count, count, with_gradients)
    if options:
        with pytest.raises(InputError, match="probably Yunit=kcal/mol"):
            read(*paths)


LAYOUTS = [
    frames(),
    frames("{e:.8f}", extra=GRADIENTS),
    frames("Properties=species:S:1:pos:R:3:forces:R:3 energy={e}", extra=GRADIENTS),
]


@settings(max_examples=300)
@given(
    st.sampled_from(LAYOUTS),
    st.integers(0, 10_000),
    st.integers(0, 40),
    st.text('\n \t,;=:"#.-+09eDHCx*^é²\0', max_size=5),
)
def test_a_mutated_file_gives_an_error_or_changes_at_most_two_frames(saved, clean, place, length, inserted):
    place %= len(clean)
    key = "mp2" if "mp2" in clean else None
    expected = read(saved(clean), key=key, unit="hartree")
    try:
        data = read(saved(clean[:place] + inserted + clean[place + length :]), key=key, unit="hartree")
    except InputError as error:
        assert "data.xyz" in str(error)
    else:
        assert data.xyz.shape == XYZ.shape and np.isfinite(data.xyz).all()
        assert (data.xyz != expected.xyz).any(axis=(1, 2)).sum() <= 2


@given(st.integers(0, len(frames()) - 2))
def test_a_file_cut_anywhere_is_refused_or_ends_between_frames(saved, length):
    try:
        data = read_geometries(saved(frames()[:length]))
    except InputError as error:
        assert "data.xyz" in str(error)
    else:
        np.testing.assert_array_equal(data.xyz[1:], XYZ[1 : len(data)])


def test_geometries_are_read_from_a_pipe():
    outlet, inlet = os.pipe()
    with open(inlet, "w") as stream:
        stream.write("2\n\nH 0 0 0\nF 0 0 0.9\n")
    with open(outlet):
        assert read(f"/dev/fd/{outlet}").numbers.tolist() == [1, 9]
