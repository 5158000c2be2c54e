"""Tables of bond lengths and angles, judged by the distances and angles that ASE measures."""

import re

import numpy as np
import pytest
from ase import Atoms
from ase.io.zmatrix import parse_zmatrix
from hypothesis import given, settings
from hypothesis import strategies as st

from mlpes.molecules.reading import read
from mlpes.molecules.units import BOHR
from mlpes.runtime.errors import InputError

CH, CN, ANGLE = np.array([1.06, 1.10, 1.02]), np.array([1.15, 1.12, 1.20]), np.array([180.0, 160.0, 171.5])
HN = np.sqrt(CH**2 + CN**2 - 2 * CH * CN * np.cos(np.radians(ANGLE)))
E = np.array([-93.1, -93.05, -93.07])
PEROXIDE = "O\nO 1 roo\nH 1 r1 2 a1\nH 2 r2 1 a2 3 tau\n"


def table(header, *columns, separator=" "):
    rows = [separator.join(f"{value:.12f}" for value in row) for row in zip(*columns)]
    return "\n".join([header, *rows]) + "\n"


def measured(data, *atoms):
    measure = {2: Atoms.get_distance, 3: Atoms.get_angle, 4: Atoms.get_dihedral}[len(atoms)]
    return [measure(Atoms(data.numbers, xyz), *atoms) for xyz in data.xyz]


HCN_TABLES = {
    "named": (table("r1 r2 theta E", CH, CN, ANGLE, E), {"atoms": "H,C,N"}),
    "unnamed": (table("", CH, CN, ANGLE, E), {"atoms": "HCN"}),
    "shuffled": (table("E,angle,n,r2,r1", E, ANGLE, [1, 2, 3], CN, CH, separator=","), {"atoms": "H-C-N"}),
    "by elements": (table("r(CN) r(C-H) HCN V", CN, CH, ANGLE, E), {"atoms": ["H", "C", "N"]}),
    "bohr and radians": (
        table("r1/bohr r2/bohr a E", CH / BOHR, CN / BOHR, np.radians(ANGLE), E),
        {"atoms": "HCN"},
    ),
    "bohr by keyword": (table("", CH / BOHR, CN / BOHR, ANGLE, E), {"atoms": "HCN", "length_unit": "bohr"}),
    "row of units": (table("r1 r2 gamma E\npm pm deg Eh", CH * 100, CN * 100, ANGLE, E), {"atoms": "HCN"}),
    "units in the title": (
        table("# r in bohr, E in hartree\nr1 r2 a E", CH / BOHR, CN / BOHR, ANGLE, E),
        {"atoms": "HCN"},
    ),
    "energies in atomic units": (table("# E in a.u.\nr1 r2 a E", CH, CN, ANGLE, E), {"atoms": "HCN"}),
    "cosine": (table("r1 r2 cos(theta) E", CH, CN, np.cos(np.radians(ANGLE)), E), {"atoms": "HCN"}),
    "three distances": (table("r13 r12 r23 E", HN, CH, CN, E), {"atoms": "HCN"}),
    "chosen": (table("r0 r1 r2 E", HN, CN, CH, E), {"atoms": "HCN", "columns": ["r2", "r1", "r0"]}),
    "atoms in the title": (table("# A grid\n# atoms: H C N\nr1 r2 theta E", CH, CN, ANGLE, E), {}),
    "Z-matrix in the title": (table("# H\n# C 1 B1\n# N 2 B2 1 A1\n# B2 B1 A1 E", CN, CH, ANGLE, E), {}),
    "spreadsheet": (
        table("R1;R2;Theta (°);Energy", CH, CN, ANGLE, E, separator=";").replace(".", ","),
        {"atoms": "h,c,n"},
    ),
}


@pytest.mark.parametrize("form", HCN_TABLES)
def test_forms_of_a_triatomic_grid(saved, form):
    text, options = HCN_TABLES[form]
    data = read(saved(text, "grid.txt"), **options)
    assert (data.numbers.tolist(), data.unit) == ([1, 6, 7], "hartree")
    for atoms, expected in ((0, 1), CH), ((1, 2), CN), ((0, 2), HN):
        np.testing.assert_allclose(measured(data, *atoms), expected, atol=1e-9)
    np.testing.assert_allclose(data.energies, E)


@pytest.mark.parametrize(
    ("atoms", "centre"), [("H2O", 2), ("O,H,H", 0), ("H,O,H", 1), ("H-O-O", 1), ("OCO", 1)]
)
def test_the_central_atom(saved, atoms, centre):
    data = read(saved(table("r1 r2 theta", CH, CN, ANGLE - 60), "grid.dat"), atoms=atoms)
    first, last = sorted({0, 1, 2} - {centre})
    np.testing.assert_allclose(measured(data, first, centre, last), ANGLE - 60)
    np.testing.assert_allclose(measured(data, first, centre), CH)


@pytest.mark.parametrize(("atoms", "order"), [("Ar+HF", [0, 1, 2]), ("HF+Ar", [2, 0, 1])])
def test_jacobi_coordinates(saved, atoms, order):
    data = read(saved(table("r R theta", CH, CN + 2.3, ANGLE - 160), "grid.dat"), atoms=atoms)
    for xyz, r, far, angle in zip(data.xyz[:, order], CH, CN + 2.3, ANGLE - 160):
        centre = Atoms("HF", xyz[1:], masses=[1.00782503, 18.99840316]).get_center_of_mass()
        frame = Atoms("ArXHF", [xyz[0], centre, *xyz[1:]])
        found = frame.get_distance(0, 1), frame.get_distance(2, 3), frame.get_angle(0, 1, 2)
        assert found == pytest.approx((far, r, angle), abs=1e-5)


@given(st.lists(st.floats(0, 1), min_size=6, max_size=6))
def test_a_zmatrix_gives_ases_geometry(saved, shares):
    low, high = np.array([1.3, 0.8, 0.8, 70, 70, -179]), np.array([1.6, 1.1, 1.1, 170, 170, 179])
    values = dict(zip(["roo", "r1", "r2", "a1", "a2", "tau"], (low + (high - low) * shares).round(6)))
    text = table(" ".join(reversed(values)), *([value] for value in reversed(values.values())))
    data, expected = (
        read(saved(text, "grid.csv"), zmatrix=saved(PEROXIDE, "z")),
        parse_zmatrix(PEROXIDE, defs=values),
    )
    found = Atoms(data.numbers, data.xyz[0])
    np.testing.assert_allclose(found.get_all_distances(), expected.get_all_distances(), atol=1e-9)
    volumes = [np.linalg.det(atoms.positions[1:] - atoms.positions[0]) for atoms in (found, expected)]
    assert volumes[0] == pytest.approx(volumes[1], abs=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "N\nX 1 1.0\nH 1 r 2 beta\nH 1 r 2 beta 3 120\nH 1 r 2 beta 3 -120.\n",
        "%mem=1GB\n# MP2/cc-pVDZ\n\nAmmonia\n\n0 1\nN\nX,1,1.\nH,1,R,2,BETA\nH,1,R,2,BETA,3,D,0\n"
        "H,1,R,2,BETA,3,-D,0\n Variables:\nR=1.2\nBETA 100.\n Constants:\nd = 120.0\n",
        "d=120 degree\ngeometry={N;Q,N,1.0;H1,N,r,Q,beta;H2,N,r,Q,beta,H1,d;H3,N,r,Q,beta,H1,-d}\n",
        "NH3 by CFOUR\r\nN\r\nX 1 RX\r\nH 1 R* 2 BETA*\r\nH 1 R* 2 BETA* 3 D\r\nH 1 R* 2 BETA* 4 D\r\n\r\n"
        "RX=1.0\r\nR=1.0\r\nBETA=110\r\nD=120\r\n",
    ],
)
def test_zmatrices_as_programs_write_them(saved, text):
    data = read(saved(table("r beta E", CH, ANGLE - 70, E), "scan.dat"), zmatrix=saved(text, "z"))
    assert data.numbers.tolist() == [7, 1, 1, 1]
    for pair in (1, 2), (2, 3), (1, 3):
        np.testing.assert_allclose(measured(data, *pair), np.sqrt(3) * CH * np.sin(np.radians(ANGLE - 70)))


def test_a_linear_row_needs_no_dummy_atom(saved):
    zmatrix = saved("C\nC 1 1.2\nH 1 1.06 2 a1\nH 2 1.06 1 a2 3 0\n", "z")
    data = read(saved(table("a1 a2", [180, 180, 170], [180, 160, 160]), "bends.dat"), zmatrix=zmatrix)
    np.testing.assert_allclose(measured(data, 3, 1, 0), [180, 160, 160], atol=1e-5)


def test_a_zmatrix_with_values_is_a_geometry(saved):
    data = read(saved("O\nH 1 r\nH 1 r 2 a\n\nr = 0.96\na = 104.5\n", "water.zmat"))
    assert (measured(data, 0, 2)[0], measured(data, 1, 0, 2)[0]) == pytest.approx((0.96, 104.5))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            table("r E", CH, E),
            {},
            "line 1: expected the number of atoms, as in XYZ, found 'r E'; if this is a table",
        ),
        (table("r1 r2 theta", CH, CN, ANGLE), {"atoms": "SO2"}, "write atoms=O-S-O or atoms=S-O-O"),
        (table("r1 r2 theta", CH, CN, ANGLE), {"atoms": "NH3"}, "more need Zmatrix="),
        (table("r1 r2 theta", CH, CN, ANGLE), {"atoms": "H,Qq"}, "found 'Qq'"),
        (
            table("r1 r2 r3", CH, CN, HN),
            {"atoms": "HCN"},
            "list H-C, C-N and then the angle or the distance H-N",
        ),
        (table("R r theta", CH, CN, ANGLE), {"atoms": "HCN"}, "write atoms=H+CN"),
        (table("", CH, CN, HN), {"atoms": "HCN"}, "may be an angle or a distance"),
        (
            table("r12 r23 r13", CH, CN, HN + 0.1),
            {"atoms": "HCN"},
            "line 2: expected three sides of a triangle",
        ),
        (table("", E, CH), {"atoms": "CH"}, "line 2: expected positive lengths"),
        (table("", [1, 2, 3], CH, E), {"atoms": "CH"}, "Xcolumns="),
        (
            table("r1 tau", CH, [0, 1, 2]),
            {"zmatrix": PEROXIDE},
            "no column is named after the Z-matrix's variable roo",
        ),
        (table("r1 a", CH, ANGLE), {"zmatrix": "O\nH 1 r\nH 1 r 2 a\nr=1"}, "the Z-matrix's variable r;"),
        (table("t", [0, 1, 2]), {"zmatrix": "O\nO 1 1.4\nH 1 1 2 99\nH 2 1 1 99 3 t"}, "t(deg) or t(rad)"),
        (table("r/bohr", CH * 2), {"zmatrix": "O\nH 1 r\nH 1 0.96 2 104"}, "give their unit with XYZunit="),
        (table("r", CH), {"zmatrix": "O\nH 1 r\nH 1 r 2"}, "z, line 3: atom 3 needs a length, an angle"),
        (
            table("r", CH),
            {"zmatrix": "O\nH 1 r\nH 3 r 2 104"},
            "z, line 3: expected another of the earlier atoms",
        ),
        (table("r", CH), {"zmatrix": "O\nH 1 r\nHh 1 r 2 104"}, "z, line 3: expected an element"),
        (table("r", CH), {"zmatrix": "O 0 0 0\nH 0 0 1"}, "z: expected a Z-matrix"),
    ],
)
def test_what_is_unclear_or_impossible_is_refused(saved, text, options, message):
    if "zmatrix" in options:
        options = {"zmatrix": saved(options["zmatrix"], "z")}
    with pytest.raises(InputError, match=re.escape(message)):
        read(saved(text, "grid.txt"), **options)


def test_a_published_table_of_three_distances(shared_data):
    path = shared_data / "surfaces" / "h2o_distances.csv"
    data, listed = (
        read(path, atoms="H2O", columns=["r1", "r2", "r0"]),
        np.loadtxt(path, delimiter=",", skiprows=1),
    )
    np.testing.assert_allclose(measured(data[:50], 0, 1), listed[:50, 0])
    np.testing.assert_array_equal(data.energies, listed[:, 3])


@settings(max_examples=200)
@given(st.booleans(), st.integers(0, 200), st.integers(0, 6), st.text("\n ,;=#()/.-019rHX", max_size=4))
def test_a_mutated_table_or_zmatrix_gives_geometries_or_an_error(saved, in_table, place, length, inserted):
    texts = ["H\nC 1 r1\nN 2 r2 1 theta\n", "r1 r2 theta E\n1.06 1.15 170 -93.1\n1.1 1.12 160 -93.05\n"]
    place %= len(texts[in_table])
    texts[in_table] = texts[in_table][:place] + inserted + texts[in_table][place + length :]
    for options in {"zmatrix": saved(texts[0], "mutant.z")}, {"atoms": "HCN"}:
        try:
            data = read(saved(texts[1], "mutant.dat"), **options)
        except InputError as error:
            assert "mutant" in str(error)
        else:
            assert np.isfinite(data.xyz).all() and len(data)
