"""Dipoles as files have them."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import constants

import mlpes
from mlpes.molecules.units import dipole_in_debye
from mlpes.molecules.writing import dipole_fields, energy_fields, write_dipoles, write_xyz
from mlpes.runtime.errors import InputError

DEBYE = 1e-21 / constants.c  # C m
E_ANGSTROM = constants.e * 1e-10 / DEBYE
E_BOHR = constants.value("atomic unit of electric dipole mom.") / DEBYE
DIPOLES = np.array([[0.1, -0.25, 0.75], [0.0, 0.5, -1.5], [-0.125, 0.0, 2.0]])
XYZ = np.array([[[0, 0, 0], [0, 0.76, 0.59 + step], [0, -0.76, 0.59]] for step in (0, 0.01, 0.02)])
EXTENDED = "Properties=species:S:1:pos:R:3"


def frames(*comments):
    atoms = ["".join(f"{name} {x} {y} {z}\n" for name, (x, y, z) in zip("OHH", xyz)) for xyz in XYZ]
    return "".join(f"3\n{comment}\n{lines}" for comment, lines in zip(comments, atoms))


def filled(template):
    return [template.format(*dipole, n=number) for number, dipole in enumerate(DIPOLES)]


@pytest.mark.parametrize(
    ("size", "spellings"),
    [
        (1, ["debye", "Debye", "D"]),
        (E_BOHR, ["e*bohr", "au", "a.u.", "e a0", "e·a₀", "eBohr", "atomic units"]),
        (E_ANGSTROM, ["e*Angstrom", "eA", "e Å", "e·Å", "e*Ang", "|e|Å", "e_angstrom"]),
    ],
)
def test_units_against_codata(size, spellings):
    assert [dipole_in_debye(text) for text in spellings] == pytest.approx([size] * len(spellings), rel=1e-8)


@pytest.mark.parametrize(
    ("comment", "options", "size"),
    [
        (f'{EXTENDED} dipole="{{}} {{}} {{}}"', {}, E_ANGSTROM),
        (f"{EXTENDED} dipole=[{{}}, {{}}, {{}}] pbc=F", {}, E_ANGSTROM),
        (f'{EXTENDED} dipole="_JSON [{{}}, {{}}, {{}}]"', {}, E_ANGSTROM),
        (f'{EXTENDED} dipole="{{}} {{}} {{}}"', {"dipole_unit": "D"}, 1),
        (f'{EXTENDED} dipole="{{}} {{}} {{}}" dipole_unit=debye', {}, 1),
        ("Dipole: {} {} {} Debye", {}, 1),
        ("dipole = ({}, {}, {}) a.u.", {}, E_BOHR),
        ("step={n} mu={},{},{} tag=a", {"dipole_key": "MU", "dipole_unit": "au"}, E_BOHR),
        ('hf_dipole="{} {} {}"', {"dipole_unit": "e*bohr"}, E_BOHR),
        ('dipole_au="{} {} {}" dipole_debye="0 0 0"', {"dipole_key": "dipole_au"}, E_BOHR),
        ("mu_z={2} mu_x={0} mu_y={1}", {"dipole_key": "mu", "dipole_unit": "D"}, 1),
        ("a={} b={} c={}", {"dipole_key": "a,b,c", "dipole_unit": "D"}, 1),
        ("frame {} {} {}", {"dipole_key": "2,3,4", "dipole_unit": "D"}, 1),
    ],
)
def test_comment_lines(saved, comment, options, size):
    assert mlpes.read(saved(frames(*filled(comment))), **options).dipoles == pytest.approx(DIPOLES * size)


@pytest.mark.parametrize(
    "comment",
    [
        f"{EXTENDED} dipole=1.85",
        f"{EXTENDED} dipole=T",
        'dipole="{} {} {}"',
        'hf_dipole="{} {} {}"',
        "a dipole scan",
    ],
)
def test_what_is_not_plainly_a_dipole_with_a_unit_is_left_alone(saved, comment):
    assert mlpes.read(saved(frames(*filled(comment)))).dipoles is None


def test_a_broken_dipole_stops_only_those_who_ask_for_it(saved):
    path = saved(frames(*(f'{EXTENDED} dipole="{text}"' for text in ("0 0 1", "0 1", "0 0 1"))))
    with pytest.warns(UserWarning, match="line 7.*left out"):
        assert mlpes.read(path).dipoles is None
    with pytest.raises(InputError, match="line 7: expected three finite numbers for dipole"):
        mlpes.read(path, dipole_key="dipole")
    assert mlpes.read(path, dipole_key="none").dipoles is None


@pytest.mark.parametrize(
    ("comments", "options", "message"),
    [
        (filled('mu="{} {} {}"'), {"dipole_key": "mu"}, "does not say which unit.*dipoleUnit=debye"),
        (filled('mu="{} {} {}"'), {"dipole_key": "dip"}, "no dipoles named 'dip'.*one of mu"),
        (filled("mu=1.8"), {"dipole_key": "mu", "dipole_unit": "D"}, "line 2: expected three"),
        (filled('a_dipole="0 0 1" b_dipole="0 0 2"'), {"dipole_unit": "D"}, "one of a_dipole, b_dipole"),
        (filled("dipole={} {} {} D"), {"dipole_unit": "au"}, "says that its dipoles are in debye"),
        (filled('dipole="0 0 1" dipole_unit=Cm'), {"dipole_key": "dipole"}, "line 2: unknown dipole unit"),
        (
            [f'mu="0 0 1" mu_unit={unit}' for unit in ("D", "D", "au")],
            {"dipole_key": "mu"},
            "line 12.*e.bohr",
        ),
        (filled(""), {"dipole_unit": "eV"}, "unknown dipole unit 'eV'"),
    ],
)
def test_comment_lines_that_are_refused(saved, comments, options, message):
    with pytest.raises(InputError, match=message):
        mlpes.read(saved(frames(*comments)), **options)


@pytest.mark.parametrize(
    ("header", "row", "options", "size"),
    [
        ("", "{} {} {}", {"dipole_unit": "au"}, E_BOHR),
        ("# energies in eV, dipoles in e bohr\n", "{} {} {}", {}, E_BOHR),
        ("Dipole moments (Debye)\n\nx;y;z\n", "{};{};{}", {}, 1),
        (",mu_z (D),mu_y (D),mu_x (D),total (D)\n", "{n},{2},{1},{0},9", {}, 1),
        ("E dx dy dz\nEh e*A e*A e*A\n", "-76 {} {} {}", {}, E_ANGSTROM),
        ("a_x a_y a_z b_x b_y b_z\n", "0 0 0 {} {} {}", {"dipole_key": "b", "dipole_unit": "D"}, 1),
        ("", "{n} {} {} {}", {"dipole_key": "2,3,4", "dipole_unit": "D"}, 1),
    ],
)
def test_tables(saved, header, row, options, size):
    table = saved(header + "\n".join(filled(row)) + "\n", "dipoles.csv")
    data = mlpes.read(saved(frames("", "", "")), dipole_file=table, **options)
    assert data.dipoles == pytest.approx(DIPOLES * size)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.8\n1.9\n2.0\n", "line 1: expected three columns"),
        ("1 0 0 1\n2 0 0 1\n3 0 0 1\n", "dipoleKey=2,3,4"),
        ("1 0 1\n2 0 1\n3 0 1\n", "expected three columns"),
        ("point mu_x mu_y\n" + "7 0 1\n" * 3, "expected three columns.*found point, mu_x, mu_y"),
        ("0 0 1\n0 0 1\n", "2 dipoles, but .* has 3 points"),
        ("0 0 1\n\n0 0 1\n", "line 2: expected a finite number"),
        ("0 0 1\n0 nan 1\n0 0 1\n", "line 2: expected a finite number"),
        ("nan nan nan\n" * 3, "no geometry has one"),
        ("x/D y/au z/D\n" + "0 0 1\n" * 3, "differ in their units"),
    ],
)
def test_tables_that_are_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        mlpes.read(saved(frames("", "", "")), dipole_file=saved(text, "mu.dat"), dipole_unit="D")


def test_dipoles_follow_their_points(saved):
    """Through a training list, a limit, a selection and another order of the atoms."""
    listed = saved("0 0 3\n0 0 1\n", "mu.dat")
    path = saved(frames("", "", "") + "3\n\nH 0 .76 .6\nO 0 0 0\nH 0 -.76 .6\n")
    data = mlpes.read(path, dipole_file=listed, dipole_unit="D", rows=np.array([3, 0]))
    assert data[[3, 1, 0]].dipoles[:, 2] == pytest.approx([3, np.nan, 1], nan_ok=True)
    assert mlpes.read(path, dipole_file=listed, dipole_unit="D", limit=1).dipoles.tolist() == [[0, 0, 3]]


def test_only_cartesian_tables_have_axes(saved):
    distances = saved("r E mu_x mu_y mu_z\n0.9 -100.1 0 0 1.8\n", "hf.dat")
    listed = {"dipole_file": saved("0 0 1.8\n", "mu.dat"), "dipole_unit": "D"}
    for path, options in (
        (distances, {"atoms": "H,F", "dipole_key": "mu"}),
        (distances, {"atoms": "H,F", **listed}),
        (saved("F\nH 1 0.9\n", "hf.zmat"), listed),
    ):
        with pytest.raises(InputError, match="give the Cartesian geometries"):
            mlpes.read(path, **options)
    header = "F1_x,F1_y,F1_z,H2_x,H2_y,H2_z,dipole_x (D),dipole_y (D),dipole_z (D)"
    data = mlpes.read(saved(f"{header}\n0,0,0,0,0.9,0,0,1.8,0\n", "hf.csv"))
    assert data.dipoles.tolist() == [[0, 1.8, 0]] and data.energies is None


def test_archives(tmp_path):
    path = tmp_path / "water.npz"
    np.savez(path, Z=[8, 1, 1], R=XYZ, D=DIPOLES)  # PhysNet
    assert mlpes.read(path, limit=2).dipoles == pytest.approx(DIPOLES[:2] * E_ANGSTROM)
    np.savez(path, Z=[8, 1, 1], R=XYZ, D=0 * DIPOLES)
    assert mlpes.read(path).dipoles is None
    np.savez(path, z=[8, 1, 1], R=XYZ, mu=DIPOLES, mu_unit="au", notes=np.array([{}], object))
    assert mlpes.read(path).dipoles is None
    assert mlpes.read(path, dipole_key="mu").dipoles == pytest.approx(DIPOLES * E_BOHR)
    np.savez(path, z=[8, 1, 1], R=XYZ, dipoles=DIPOLES)
    with pytest.raises(InputError, match="which unit"):
        mlpes.read(path, dipole_key="dipoles")


@pytest.mark.parametrize("name", ["water.xyz", "water.traj"])
def test_what_ase_writes(tmp_path, name):
    import ase.io
    from ase.calculators.singlepoint import SinglePointCalculator

    images = [ase.Atoms("OH2", xyz) for xyz in XYZ]
    for atoms, dipole in zip(images[1:], DIPOLES[1:]):
        atoms.calc = SinglePointCalculator(atoms, dipole=dipole)
    ase.io.write(tmp_path / name, images)
    dipoles = mlpes.read(tmp_path / name).dipoles
    assert np.isnan(dipoles[0]).all() and dipoles[1:] == pytest.approx(DIPOLES[1:] * E_ANGSTROM)


def test_the_shipped_grid():
    path = Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz"
    data = mlpes.read(path, key="hf", dipole_key="hf_dipole", dipole_unit="e*bohr", limit=20)
    assert data.dipoles[0] == pytest.approx([0, 0, -0.851583 * E_BOHR]) and np.isfinite(data.dipoles).all()
    assert mlpes.read(path, key="hf", limit=20).dipoles is None


@given(arrays(float, (3, 3), elements=st.floats(-50, 50)), st.sets(st.integers(0, 2), max_size=2))
def test_what_is_written_is_read_without_keywords(tmp_path, dipoles, missing):
    dipoles[list(missing)] = np.nan
    comments = [energy_fields(-76.0, "hartree") + dipole_fields(dipole) for dipole in dipoles]
    write_xyz(tmp_path / "a.xyz", np.array([8, 1, 1]), XYZ, comments)
    write_dipoles(tmp_path / "a.dat", dipoles)
    for options in ({}, {"dipole_file": tmp_path / "a.dat"}):
        assert mlpes.read(tmp_path / "a.xyz", **options).dipoles == pytest.approx(
            dipoles, abs=1e-9, nan_ok=True
        )


@given(st.text("0123456789 .,;-+eE\"'[](){}=:naDxyz_", max_size=30), st.booleans())
def test_any_text_gives_dipoles_or_an_error_with_its_file(saved, text, in_table):
    path = saved(frames(f"mu={text}", f"mu={text}", f"mu={text}"))
    options = {"dipole_file": saved(f"{text}\n" * 3, "mu.dat")} if in_table else {"dipole_key": "mu"}
    try:
        assert np.isfinite(mlpes.read(path, dipole_unit="D", **options).dipoles).all()
    except InputError as error:
        assert error.path
