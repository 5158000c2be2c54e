"""Spectra, their files and their commands, on a water-like potential."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import voigt_profile
from spectra.references import point_charges
from vibration import potentials

import mlpes
from mlpes.cli.main import main
from mlpes.spectra import store
from mlpes.spectra.hitran import identify

WATER, ATOMS = potentials.water()
DIPOLE = point_charges(-0.66, 0.33, 0.33)


@pytest.fixture(scope="module")
def cold():
    return mlpes.spectrum(WATER, 1900, temperature=100, atoms=ATOMS, dipole=DIPOLE)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    xyz = ATOMS.positions + 0.22 * np.random.default_rng(0).uniform(-1, 1, (200, 3, 3))
    data = mlpes.Dataset(ATOMS.numbers, xyz, WATER(xyz), unit="cm-1", dipoles=DIPOLE(xyz))
    mlpes.fit(data).save(path := tmp_path_factory.mktemp("model") / "water.npz")
    return path


def test_it_knows_what_it_misses(cold):
    with pytest.warns(UserWarning, match="of the intensity at 100 K may be missing"):
        cut = mlpes.spectrum(WATER, 1900, temperature=100, max_J=3, atoms=ATOMS, dipole=DIPOLE)
    assert cold.missed_partition < 1e-4 and cold.missed_intensity < 2e-3
    assert cut.partition_function == pytest.approx(cold.partition_function, rel=0.01)
    assert 0.7 < cut.missed_intensity / (1 - cut.intensities.sum() / cold.intensities.sum()) < 2
    assert [band.upper for band in cold.bands[:2]] == ["0", "v2"]
    assert sum(band.intensity for band in cold.bands) == pytest.approx(
        6.02214e18 * cold.intensities.sum(), 1e-5
    )


@pytest.mark.parametrize(("pressure", "resolution"), [(1, 0), (0, 0), (0.02, 0.5)])
def test_cross_section_is_the_sum_of_voigt_profiles(cold, pressure, resolution):
    centre = cold.wavenumbers[(cold.intensities * (cold.wavenumbers > 1000)).argmax()]
    grid = centre + np.linspace(-1, 1, 201) * (0.3 if pressure else 0.004)
    doppler = cold.wavenumbers * np.sqrt(1.380649e-23 * 100 / (18.010565 * 1.660539e-27)) / 299792458
    offsets, widths = grid[:, None] - cold.wavenumbers, np.hypot(doppler, resolution / 2.35482)
    profiles = voigt_profile(offsets, widths, 0.07 * pressure * 2.96**0.5) * (np.abs(offsets) < 25)
    exact = profiles @ cold.intensities
    np.testing.assert_allclose(
        cold.cross_section(grid, pressure, resolution)[1], exact, atol=4e-3 * exact.max()
    )


def test_files_hold_the_same_lines_in_their_published_layouts(cold, tmp_path):
    cold.write_exomol(tmp_path / "w")
    cold.write_hitran(tmp_path / "w.par")
    _, energies, weights, _ = np.loadtxt(tmp_path / "w.states", usecols=range(4)).T
    upper, lower, A, wavenumbers = np.loadtxt(tmp_path / "w.trans").T
    upper, lower = upper.astype(int) - 1, lower.astype(int) - 1
    np.testing.assert_allclose(energies[upper] - energies[lower], wavenumbers, atol=2e-6)
    partition = dict(np.loadtxt(tmp_path / "w.pf"))
    assert partition[100] == pytest.approx(weights @ np.exp(-1.438776877 * energies / 100), 1e-4)
    filled = np.exp(-1.438776877 * energies / 296) / partition[296]
    expected = (
        0.997317
        * weights[upper]
        * A
        * (filled[lower] - filled[upper])
        / (8 * np.pi * 2.99792458e10 * wavenumbers**2)
    )
    rows = (tmp_path / "w.par").read_text().splitlines()
    assert {(len(row), row[:3]) for row in rows} == {(160, " 11")}
    np.testing.assert_allclose([float(row[15:25]) for row in rows], expected, rtol=1e-3)
    np.testing.assert_allclose([float(row[146:153]) for row in rows], weights[upper])
    definition = {row[82:]: row[:80].strip() for row in (tmp_path / "w.def").read_text().splitlines()}
    assert (definition["Iso-slug"], definition["Total number of transitions"]) == ("1H2-16O", str(len(rows)))


def test_hitran_numbers_tell_isomers_and_isotopologues_apart():
    line = np.outer([0, 1.07, 2.22], [0, 0, 1])
    assert identify(np.array([1, 6, 7]), [1, 13, 14], line)[:2] == (23, "2")
    assert identify(np.array([1, 7, 6]), [1, 14, 12], line).molecule == 99


@given(st.lists(st.lists(st.floats(0, 50), max_size=30), max_size=6))
def test_store_sorts_any_batches(monkeypatch, batches):
    monkeypatch.setattr(store, "_BATCH", 7)
    records = [np.array([(value, 2 * value, 0, 0) for value in batch], store.RECORD) for batch in batches]
    lines = store.LineStore(records, 50.0)
    expected = sorted(value for batch in batches for value in batch)
    assert lines.column("wavenumbers").tolist() == expected
    assert [value / 2 for batch in lines for value in batch["einstein_a"]] == expected


def test_molecule_without_a_dipole_has_no_lines_but_all_files(tmp_path):
    def hydrogen(xyz):
        return potentials.morse(potentials.distance(xyz, 0, 1), 38000, 1.94, 0.74)

    result = mlpes.spectrum(hydrogen, atoms="HH", dipole=lambda one: [0, 0, 0])
    assert (len(result), result.bands, result.cross_section()[1].max()) == (0, [], 0)
    assert result.states.degeneracies[result.states.quanta[:, 0] == 0][:4].tolist() == [1, 9, 5, 21]
    result.write_exomol(tmp_path / "h2")
    assert (tmp_path / "h2.trans").read_text() == ""


def test_commands(model, cold, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert (
        main(f"rovibLevels MLmodelIn={model} maxJ=2 maxEnergy=1900 jsonOut=r.json levelsOut=r.csv".split())
        == 0
    )
    found, exact = json.loads((tmp_path / "r.json").read_text()), cold.states
    exact_energies = exact.energies[(exact.J <= 2) & (exact.energies <= 1900)]
    doubts = 4 * np.array(found["surface_errors"]) + found["errors"]
    assert (np.abs(found["energies"] - exact_energies) < doubts).all() and doubts.max() < 0.1
    assert len((tmp_path / "r.csv").read_text().splitlines()) == 2 + len(exact_energies)

    line = (
        f"spectrum MLmodelIn={model} maxEnergy=1900 temperature=100 exomolOut=w hitranOut=w.par plotOut=w.svg"
    )
    assert main([*line.split(), "jsonOut=s.json", "crossSectionOut=w.xsec", "resolution=2"]) == 0
    bands = json.loads((tmp_path / "s.json").read_text())["spectrum"]["bands"]
    np.testing.assert_allclose(
        [band["intensity"] for band in bands[:2]], [band.intensity for band in cold.bands[:2]], 1e-3
    )
    assert "as in ExoMol and HITRAN: A1 1, A2 1, B1 3, B2 3" in capsys.readouterr().out
    assert np.trapezoid(*np.loadtxt("w.xsec").T[::-1]) == pytest.approx(cold.intensities.sum(), 0.01)
    assert main(f"spectrum MLmodelIn={model} exomolOut=w".split()) != 0
    assert "w.states: exists" in capsys.readouterr().err

    replace(mlpes.load(model), dipole_surface=None).save("plain.npz")
    assert main(["spectrum", "MLmodelIn=plain.npz"]) != 0
    assert "needs a model with dipoles" in capsys.readouterr().err


def test_short_surface_gives_fewer_absorbing_levels_and_says_so():
    def weak_bond(xyz):
        return potentials.morse(potentials.distance(xyz, 0, 1), 6000, 1.9, 1.3)

    options = {"atoms": "HCl", "dipole": point_charges(0.2, -0.2), "tolerance": 1}
    with pytest.warns(UserWarning) as seen:
        result = mlpes.spectrum(weak_bond, 1500, temperature=3000, max_J=3, **options)
    assert result.states.max_energy == 1500 + result.max_lower < 6000
    assert any("may be missing" in str(warning.message) for warning in seen)
    with pytest.raises(mlpes.ReachError, match="dissociation"):
        mlpes.spectrum(weak_bond, 7000, **options)
