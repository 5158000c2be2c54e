import ase.data
import ase.io
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import floats

from mlpes.molecules import elements, writing
from mlpes.molecules.labels import read_gradient_frames
from mlpes.molecules.tables import read_indices, read_values


def test_mlatoms_formats(tmp_path):
    path, row = tmp_path / "out", np.array([[-1.5, 0.25, 3.0]])
    for write, argument, expected in (
        (writing.write_values, row[0, :1], f"{-1.5:25.13f}\n"),
        (writing.write_values, row, "{:25.13f}{:25.13f}{:25.13f}\n".format(*row[0])),
        (writing.write_vectors, row, "{:20.12f} {:20.12f} {:20.12f}\n".format(*row[0])),
        (writing.write_gradients, row[None], "1\n\n{:25.13f}{:25.13f}{:25.13f}\n".format(*row[0])),
        (writing.write_indices, [4, 0], "5\n1\n"),
        (writing.write_indices, [], ""),
    ):
        write(path, argument)
        assert path.read_text() == expected


@pytest.mark.parametrize("name", ["a.xyz", "a.xyz.gz"])
def test_ase_reads_our_geometries(tmp_path, monkeypatch, name):
    monkeypatch.setattr(writing, "NUMBERS_AT_ONCE", 20)
    xyz = np.random.default_rng(0).normal(0, 1000, (7, 3, 3))
    writing.write_xyz(tmp_path / name, [8, 1, 17], xyz, [f"n={k} note=5%s\nmore" for k in range(7)])
    images = ase.io.read(tmp_path / name, ":")
    np.testing.assert_allclose([atoms.positions for atoms in images], xyz, rtol=0, atol=1e-10)
    assert [atoms.info["n"] for atoms in images] == list(range(7)) and images[6].get_chemical_symbols()[
        2
    ] == "Cl"


@given(arrays(float, (3, 2, 3), elements=floats(-1e15, 1e15)))
def test_what_is_written_reads_back(tmp_path, values):
    path = tmp_path / "out.dat.gz"
    writing.write_gradients(path, values)
    np.testing.assert_allclose(read_gradient_frames(path)[0], values, rtol=1e-15, atol=1e-13)
    writing.write_values(path, values.ravel())
    np.testing.assert_allclose(read_values(path), values.ravel(), rtol=1e-15, atol=1e-13)
    writing.write_indices(path, np.argsort(values.ravel()))
    assert read_indices(path).tolist() == np.argsort(values.ravel()).tolist()


def test_element_tables():
    assert list(elements.SYMBOLS) == ase.data.chemical_symbols
    np.testing.assert_allclose(elements.COVALENT_RADII[1:97], ase.data.covalent_radii[1:97])
    assert len(elements.COVALENT_RADII) == len(elements.SYMBOLS)
    np.testing.assert_allclose(
        elements.isotope_masses([6, 17, 1]), [12, 34.96885268, 1.00782503223], rtol=1e-9
    )
    assert [elements.formula(z) for z in ([17, 1, 6, 1, 1], [8, 11, 1])] == ["CH3Cl", "NaOH"]
