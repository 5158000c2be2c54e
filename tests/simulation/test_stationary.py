import json
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule
from ase.vibrations import Vibrations
from hypothesis import given, settings
from hypothesis import strategies as st

import mlpes
from mlpes.cli.main import main
from mlpes.geometry.point_groups import point_group
from mlpes.molecules.elements import isotope_masses
from mlpes.molecules.writing import write_xyz
from mlpes.simulation.harmonic import NormalModes, normal_modes, thermochemistry
from mlpes.simulation.optimising import optimise, optimise_with_ase


def distances(xyz):
    return Atoms(positions=xyz).get_all_distances()


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_minimum_and_saddle_are_those_of_the_analytic_surface(ammonia, pyramid, seed):
    noise = np.random.default_rng(seed).normal(0, 0.03, (4, 3))
    lowest, saddle = (
        optimise(ammonia, pyramid(-0.4) + noise),
        optimise(ammonia, pyramid(-0.45) + noise, saddle=True),
    )
    assert lowest.converged and saddle.converged and len(lowest.path) < 15
    np.testing.assert_allclose(distances(lowest.xyz), distances(pyramid(-0.3)), atol=2e-3)
    np.testing.assert_allclose(distances(saddle.xyz), distances(pyramid(-0.5)), atol=2e-3)
    assert saddle.energies[-1] - lowest.energies[-1] == pytest.approx(0.24, abs=1e-3)


def test_a_symmetric_start_on_the_wrong_kind_of_point_is_left(ammonia, pyramid):
    lowest = optimise(ammonia, pyramid(-0.5))
    assert lowest.converged and lowest.energies[-1] == pytest.approx(0, abs=1e-3)
    saddle = optimise(ammonia, optimise(ammonia, pyramid(-0.4)).xyz, saddle=True, steps=30)
    assert not saddle.converged or (normal_modes(ammonia, saddle.xyz).wavenumbers < 0).sum() == 1


def test_ases_optimiser_agrees(ammonia, pyramid):
    theirs, ours = optimise_with_ase(ammonia, pyramid(-0.4)), optimise(ammonia, pyramid(-0.4))
    assert theirs.converged
    np.testing.assert_allclose(distances(theirs.xyz), distances(ours.xyz), atol=1e-4)


@pytest.mark.parametrize(("name", "count"), [("ammonia", 6), ("carbon_dioxide", 4)])
def test_frequencies_equal_ases_finite_differences(request, tmp_path, name, count):
    surface = request.getfixturevalue(name)
    modes = normal_modes(surface, optimise(surface, surface.reference).xyz)
    atoms = Atoms(surface.numbers, modes.xyz, masses=modes.masses, calculator=mlpes.Calculator(surface))
    vibrations = Vibrations(atoms, name=str(tmp_path / "vib"), delta=0.003, nfree=4)
    vibrations.run()
    np.testing.assert_allclose(modes.wavenumbers, vibrations.get_frequencies().real[-count:], atol=0.5)
    assert len(modes.wavenumbers) == count


def test_the_symmetric_stretch_has_the_force_constant_of_its_bonds(carbon_dioxide):
    modes = normal_modes(carbon_dioxide, optimise(carbon_dioxide, carbon_dioxide.reference).xyz)
    stretch = np.abs(modes.displacements[:, 0]).sum(axis=1).argmin()
    assert modes.reduced_masses[stretch] == pytest.approx(15.9949, abs=1e-3)
    assert modes.force_constants[stretch] == pytest.approx(2 * 4.5 * 2**2 * 0.160218, rel=5e-3)


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("HCN", 1),
        ("CO2", 2),
        ("H2", 2),
        ("H2O", 2),
        ("NH3", 3),
        ("C2H4", 4),
        ("C2H6", 6),
        ("BF3", 6),
        ("CH4", 12),
        ("C6H6", 12),
    ],
)
def test_symmetry_numbers(name, number):
    atoms = molecule(name)
    assert (
        point_group(atoms.numbers, atoms.positions, isotope_masses(atoms.numbers)).symmetry_number == number
    )


def test_a_kernel_with_cusps_has_no_frequencies(ch3cl):
    with pytest.raises(mlpes.InputError, match="laplacian kernel has cusps"):
        normal_modes(mlpes.fit(ch3cl[:20], kernel="laplacian", sigma=9.0, ridge=1e-6), ch3cl.xyz[0])


def test_an_isotope_lowers_the_symmetry_number():
    atoms = molecule("CH4")
    assert point_group(atoms.numbers, atoms.positions, np.array([12, 2, 1, 1, 1.0])).symmetry_number == 3


def test_water_has_its_standard_entropy_and_enthalpy():
    half = np.radians(104.52 / 2)
    xyz = 0.9572 * np.array([[0, 0, 0], [np.sin(half), np.cos(half), 0], [-np.sin(half), np.cos(half), 0]])
    numbers = np.array([8, 1, 1])
    modes = NormalModes(
        numbers, xyz, isotope_masses(numbers), np.array([1595.0, 3657.0, 3756.0]), *[None] * 4
    )
    gas, per_mole = thermochemistry(modes, 298.15, 1e5), units.mol / units.J
    assert gas.entropy * per_mole == pytest.approx(188.8, abs=0.4)
    assert (gas.enthalpy - gas.zero_point) * per_mole == pytest.approx(9905, abs=30)


@pytest.fixture
def folder(tmp_path, monkeypatch, ammonia, pyramid):
    """The model, and two starts whose atoms are not in its order."""
    monkeypatch.chdir(tmp_path)
    ammonia.save("model.npz")
    write_xyz("start.xyz", [1, 7, 1, 1], np.array([pyramid(-0.45), 1.03 * pyramid(-0.47)])[:, [1, 0, 2, 3]])
    return tmp_path


@pytest.mark.parametrize(("task", "imaginary", "symmetry"), [("geomopt", 0, 3), ("ts", 1, 6)])
def test_optimisation_with_frequencies(folder, task, imaginary, symmetry):
    assert main([task, "freq", "MLmodelIn=model.npz", "XYZfile=start.xyz", "jsonOut=out.json"]) == 0
    for atoms, result in zip(
        ase.io.read("optgeoms.xyz", ":"),
        json.loads((folder / "out.json").read_text())["geometries"],
        strict=True,
    ):
        assert atoms.get_chemical_symbols() == ["H", "N", "H", "H"]
        assert atoms.get_potential_energy() == pytest.approx(0.24 * imaginary, abs=1e-3)
        assert (sum(value < 0 for value in result["frequencies"]), result["symmetry_number"]) == (
            imaginary,
            symmetry,
        )
        assert result["G"] < result["U0"] < result["H"]
    assert len(ase.io.read("opttraj2.xyz", ":")) > 2 and len(ase.io.read("freq2.xyz", ":")) == 6


def test_masses_are_in_the_files_order(folder, ammonia, pyramid, capsys):
    assert main(["freq", "MLmodelIn=model.npz", "XYZfile=start.xyz", "masses=2,15,1,1"]) == 0
    expected = normal_modes(ammonia, pyramid(-0.45), np.array([15, 2, 1, 1])).wavenumbers
    np.testing.assert_allclose(
        json.loads((folder / "freq1.json").read_text())["frequencies"], expected, atol=0.01
    )
    assert "is not stationary" in capsys.readouterr().out


def test_isotopes_are_named_in_the_files_order(folder, ammonia, pyramid):
    (folder / "freq.inp").write_text("freq MLmodelIn=model.npz XYZfile=start.xyz masses=d, N-15, 1.5,H")
    assert main(["freq.inp"]) == 0
    expected = normal_modes(ammonia, pyramid(-0.45), np.array([15.000109, 2.014102, 1.5, 1.007825]))
    found = json.loads((folder / "freq1.json").read_text())["frequencies"]
    np.testing.assert_allclose(found, expected.wavenumbers, atol=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("geomopt ase.steps=1", "no minimum was reached from geometry 1, 2"),
        ("ts ase.optimizer=BFGS", "find minima only"),
        ("freq masses=1,2", "2 masses are given for the 4 atoms"),
        ("freq masses=15N,D,H,H", "15N is no isotope of atom H1; masses follow the order H1, N2, H3, H4"),
        ("freq ase.linear=1", "geometry 1 is not linear"),
        ("freq ase.symmetrynumber=1,2,3", "3 values for 2 geometries"),
        ("geomopt MLmodelIn=correction.npz", "needs a whole surface"),
    ],
)
def test_refusals(folder, ammonia, capsys, arguments, message):
    replace(ammonia, is_correction=True).save("correction.npz")
    assert main(["MLmodelIn=model.npz", "XYZfile=start.xyz", *arguments.split()]) == 1
    assert message in capsys.readouterr().err


def test_the_h2_tutorial_runs_unchanged_and_has_frequencies(shared_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in (shared_data / "surfaces" / "h2_tutorial").glob("*.*"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    assert main(["train.inp", "jsonOut=train.json"]) == 0 and main(["opt.inp"]) == 0
    assert json.loads((tmp_path / "train.json").read_text())["model"]["layers"][0]["validation_error"] < 1e-6
    assert ase.io.read("optgeoms.xyz").get_distance(0, 1) == pytest.approx(0.7415, abs=5e-5)
    assert main(["freq", "MLmodelIn=energies.unf", "XYZfile=optgeoms.xyz"]) == 0
    assert json.loads((tmp_path / "freq1.json").read_text())["frequencies"] == pytest.approx([4401], abs=10)


def test_an_ase_optimiser_that_gives_up_has_not_converged(ammonia):
    result = optimise_with_ase(ammonia, ammonia.reference, "LBFGSLineSearch", fmax=1e-14)
    assert not result.converged and result.force < 0.01
