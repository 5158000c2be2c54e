"""A unit is stated, verified or asked for."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from ase import units
from hypothesis import given
from hypothesis import strategies as st
from toy_surfaces import SHAPES, springs, toy_data

import mlpes
from mlpes.molecules.headings import base_name, energy_unit_in
from mlpes.molecules.unit_checks import with_verified_units
from mlpes.molecules.units import BOHR, conversion
from mlpes.molecules.writing import write_xyz
from mlpes.runtime.errors import InputError

# Atomic numbers, bond length in Angstrom, harmonic wavenumber in cm-1, well depth in eV, reduced mass
DIATOMICS = {
    "H2": ([1, 1], 0.741, 4401, 4.75, 0.504),
    "H2+": ([1, 1], 1.052, 2322, 2.79, 0.504),
    "HF": ([1, 9], 0.917, 4138, 6.12, 0.957),
    "LiH": ([3, 1], 1.596, 1406, 2.52, 0.881),
    "N2": ([7, 7], 1.098, 2359, 9.91, 7.002),
    "F2": ([9, 9], 1.412, 917, 1.66, 9.499),
    "Li2": ([3, 3], 2.673, 351, 1.06, 3.508),
    "NaCl": ([11, 17], 2.361, 365, 4.26, 13.87),
    "I2": ([53, 53], 2.666, 215, 1.56, 63.45),
}
WEAK = {"Ar2": ([18, 18], 3.76, 31, 0.0123, 19.98), "Mg2": ([12, 12], 3.89, 51, 0.053, 11.99)}


def morse_curve(name, low=0.75, high=1.8, count=15):
    """Without a stated unit, in hartree."""
    numbers, length, wavenumber, depth, mass = (DIATOMICS | WEAK)[name]
    exponent = 0.12177 * wavenumber * np.sqrt(mass / (depth * conversion("eV", "cm-1")))
    r = length * np.linspace(low, high, count)
    xyz = np.zeros((count, 2, 3))
    xyz[:, 1, 2] = r
    return mlpes.Dataset(
        np.array(numbers), xyz, depth / units.Hartree * np.expm1(-exponent * (r - length)) ** 2
    )


def accepted(data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return with_verified_units(data).unit


@pytest.mark.parametrize("limits", [(0.75, 1.8), (0.98, 1.02), (0.6, 4.0, 30)])
@pytest.mark.parametrize("name", DIATOMICS)
def test_a_curve_passes_in_its_own_units_only(name, limits):
    data = morse_curve(name, *limits)
    assert accepted(data) == "hartree"
    with pytest.raises(InputError, match="look like bohr"):
        accepted(replace(data, xyz=data.xyz / BOHR))
    for unit in "eV", "kcal/mol", "cm-1":
        with pytest.raises(InputError, match="does not seem to be hartree"):
            accepted(replace(data, energies=data.energies * conversion("hartree", unit)))


@pytest.mark.parametrize("name", WEAK)
def test_a_weak_complex_passes_with_a_note(name):
    with pytest.warns(UserWarning, match='cannot confirm; unit="hartree"'):
        assert with_verified_units(morse_curve(name)).unit == "hartree"


@given(st.sampled_from(list(SHAPES)), st.floats(0.002, 0.12), st.integers(100, 300), st.integers(0, 1000))
def test_thermal_frames_are_judged_however_narrow(name, spread, count, seed):
    data = toy_data(name, count, seed, spread=spread)
    assert accepted(data) == "hartree"
    with pytest.raises(InputError, match="does not seem to be hartree"):
        accepted(replace(data, energies=data.energies * units.Hartree))


@given(st.integers(0, 40_000), st.sampled_from([10, 30, 300]))
def test_real_data_pass_when_few_noisy_partly_wrong_or_a_correction(ch3cl, start, count):
    part, random = ch3cl[start : start + count], np.random.default_rng(start)
    heights = part.energies - ch3cl.energies[0]
    spoilt = heights + np.where(np.arange(count) % 15 == 3, random.choice([0.2, -0.1, 499.4]), 0)
    for energies in heights, spoilt, heights + random.normal(0, 5e-4, count), 0.05 * heights:
        assert accepted(mlpes.Dataset(part.numbers, part.xyz, energies)) == "hartree"


def test_a_scan_of_one_angle_passes():
    angles = np.radians(np.linspace(80, 140, 11))
    xyz = np.zeros((11, 3, 3))
    xyz[:, 1, 0], xyz[:, 2, 0], xyz[:, 2, 1] = 0.96, 0.96 * np.cos(angles), 0.96 * np.sin(angles)
    bend = 0.08 * (angles - np.radians(104.5)) ** 2
    assert accepted(mlpes.Dataset([8, 1, 1], xyz, bend)) == "hartree"
    with pytest.raises(InputError, match='probably unit="eV"'):
        accepted(mlpes.Dataset([8, 1, 1], xyz, bend * units.Hartree))


def test_gradients_alone_are_judged_too():
    data = toy_data("water", 30, spread=0.02)
    gradients = springs("water", data.xyz)[1]
    assert accepted(mlpes.Dataset(data.numbers, data.xyz, None, gradients)) == "hartree"
    with pytest.raises(InputError, match="does not seem to be hartree"):
        accepted(mlpes.Dataset(data.numbers, data.xyz, None, gradients * units.Hartree))


def test_each_level_of_a_sum_is_verified_and_a_stated_unit_is_believed():
    cheap = toy_data("water", 20)
    in_ev = replace(cheap, energies=cheap.energies * units.Hartree)
    with pytest.raises(InputError, match='probably unit="eV"'):
        mlpes.fit_delta([cheap, in_ev])
    assert accepted(replace(in_ev, unit="hartree")) == "hartree"


@pytest.mark.parametrize(("side", "in_bohr"), [(0.873, False), (0.873 / BOHR, True)])
def test_h3plus_without_energies(tmp_path, side, in_bohr):
    write_xyz(tmp_path / "a.xyz", [1, 1, 1], side * np.array([[0, 0, 0], [1, 0, 0], [0.5, 0.866, 0]]))
    if in_bohr:
        with pytest.raises(InputError, match="XYZunit=bohr"):
            mlpes.read(tmp_path / "a.xyz")
    else:
        assert mlpes.read(tmp_path / "a.xyz").xyz[0, 1, 0] == side


def test_sizes_of_units_are_ases():
    sizes = {"Ry": units.Ry, "meV": 1e-3, "mEh": units.Hartree / 1e3, "K": units.kB, "aJ": 1e-18 * units.J}
    assert {name: conversion(name, "eV") for name in sizes} == pytest.approx(sizes, rel=1e-6)


HEADINGS = {
    "Ry": ["E (Ry)", "E/Ry", "energy_ry", "Total energy [Rydberg]", "E in Ry", "E, Ry"],
    "meV": ["E (meV)", "dE_meV", "E(MP2) / meV"],
    "mEh": ["E [mEh]", "E (mHa)", "E/millihartree", "E (mH)", "E_mEh"],
    "hartree": ["E (a.u.)", "E/Eh", "E(CCSD(T)) (Hartree)", "E_au", "E (E_h)", "E+76 (hartree)"],
    "cm-1": ["V (cm-1)", "V/cm^-1", "V / cm⁻¹", "E (1/cm)", "E [cm$^{-1}$]", "V(r) in cm**-1", "E_cm-1"],
    "kcal/mol": ["E (kcal/mol)", "E / kcal mol-1", "E/kcal/mol", "energy_kcal/mol", "E (kcal·mol⁻¹)"],
    "K": ["V (K)", "V/K"],
    None: [
        "E", "E(MP2)", "E (CCSD(T))", "CCSD(T)/aug-cc-pVTZ", "E(SCF)", "V(r)", "V(r,theta)", "E (total)",
        "E (B3LYP)", "E(wB97X-D)", "points below 20000 cm-1", "E (Davidson corrected)", "E(2)", "E_k",
        "H2O energies (run 3)", "mp2/avtz", "mp2(full)", "B3LYP/6-31G*",
    ],
}  # fmt: skip


@pytest.mark.parametrize(("heading", "unit"), [(text, unit) for unit in HEADINGS for text in HEADINGS[unit]])
def test_the_unit_of_a_heading(heading, unit):
    assert energy_unit_in(heading, "y.dat") == unit


@pytest.mark.parametrize(
    "heading",
    [
        "E (MHz)",
        "E [J]",
        "E/keV",
        "E (furlongs)",
        "E (10^-3 Eh)",
        "E (1000 cm-1)",
        "E_GHz",
        "E (eV/atom)",
        "E in THz",
    ],
)
def test_an_unknown_unit_is_refused_until_one_is_stated(tmp_path, saved, heading):
    data = toy_data("water", 8)
    write_xyz(tmp_path / "a.xyz", data.numbers, data.xyz)
    values = saved("\n".join([heading, *map(str, data.energies)]) + "\n", "y.dat")
    with pytest.raises(InputError, match=r"y\.dat: .* is no energy unit .* Yunit="):
        mlpes.read(tmp_path / "a.xyz", values)
    assert mlpes.read(tmp_path / "a.xyz", values, unit="hartree").unit == "hartree"


def test_names_without_their_units():
    headings = ["r1 (bohr)", "r1/Å", "r1_bohr", "r(OH) [pm]", "r_a", "theta / deg"]
    assert list(map(base_name, headings)) == ["r1", "r1", "r1", "r(OH)", "r_a", "theta"]


@pytest.mark.parametrize("top", ["n E\n- meV", "# Energies in meV\n# n E", "n  E / meV", "n\tE (meV)"])
def test_a_unit_in_a_row_of_its_own_or_in_the_title(tmp_path, saved, top):
    data = toy_data("water", 20)
    write_xyz(tmp_path / "a.xyz", data.numbers, data.xyz)
    rows = [f"{n} {energy * conversion('hartree', 'meV')}\n" for n, energy in enumerate(data.energies)]
    assert mlpes.read(tmp_path / "a.xyz", saved(top + "\n" + "".join(rows), "y.dat")).unit == "meV"


@pytest.mark.parametrize(
    ("comment", "key", "unit"),
    [
        ("Properties=species:S:1:pos:R:3 dft={}", "dft", "eV"),
        ('free_energy={} pbc="F F F"', "free_energy", "eV"),
        ("Properties=species:S:1:pos:R:3 e_meV={} unit=eV", "e_meV", "meV"),
        ("E = {} Ry", "E", "Ry"),
        ("energy: {} kcal/mol, step 3", "energy", "kcal/mol"),
        ("E={} units=mEh", "E", "mEh"),
        ("E={} units=angstrom", "E", "hartree"),
    ],
)
def test_the_unit_of_a_comment_line(tmp_path, comment, key, unit):
    data = toy_data("water", 20)
    comments = [comment.format(energy * conversion("hartree", unit)) for energy in data.energies]
    write_xyz(tmp_path / "a.xyz", data.numbers, data.xyz, comments)
    assert mlpes.read(tmp_path / "a.xyz", key=key).unit == unit


def test_a_keyword_overrules_the_file_only_if_the_data_agree(tmp_path):
    data = toy_data("water", 20)
    write_xyz(tmp_path / "right.xyz", data.numbers, data.xyz, [f"E={e} unit=hartree" for e in data.energies])
    write_xyz(tmp_path / "wrong.xyz", data.numbers, data.xyz, [f"E={e} unit=eV" for e in data.energies])
    with pytest.raises(InputError, match="says that its energies are in hartree; leave out Yunit=eV"):
        mlpes.read(tmp_path / "right.xyz", key="E", unit="eV")
    assert mlpes.read(tmp_path / "wrong.xyz", key="E", unit="hartree").unit == "hartree"
    with pytest.warns(UserWarning, match="in eV as stated, but .* hartree would fit"):
        mlpes.read(tmp_path / "wrong.xyz", key="E")
