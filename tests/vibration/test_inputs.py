"""The forms that a potential may take, and what is refused."""

import math

import numpy as np
import pytest
from ase import Atoms
from vibration import potentials

from mlpes import FitError, InputError, MlpesError, vibrational_levels
from mlpes.vibration.barriers import ReachError
from mlpes.vibration.observed import read_observed

WATER, ATOMS = potentials.water()


@pytest.fixture(scope="module")
def water():
    return vibrational_levels(WATER, atoms=ATOMS)


def test_the_default_range_holds_the_fundamentals(water):
    assert water.energies[0] == 0
    assert [water.assignments[list(water.energies).index(e)] for e in water.fundamentals] == [
        "v1",
        "v2",
        "v3",
    ]


@pytest.mark.parametrize("atoms", ["OH2", ["o", "H1", "H2"], [8, 1, 1], Atoms("OH2")])
def test_elements_alone_suffice(water, atoms):
    assert vibrational_levels(WATER, atoms=atoms).energies == pytest.approx(water.energies, abs=0.005)


def test_a_function_of_one_geometry():
    def potential(xyz):
        return 37000 * math.expm1(-1.87 * (math.dist(xyz[0], xyz[1]) - 1.27)) ** 2

    levels = vibrational_levels(potential, 9000, atoms="HCl")
    exact = potentials.morse_levels(37000, 1.87, [1.00782503, 34.96885268], 4)
    assert levels.zero_point + levels.energies == pytest.approx(exact, abs=1e-3)


def test_masses_set_on_the_atoms_count(water):
    heavy = ATOMS.copy()
    heavy.set_masses([15.99491462, 2.01410178, 2.01410178])
    assert vibrational_levels(WATER, atoms=heavy).zero_point < 0.75 * water.zero_point


def test_rounding_noise_is_averaged_away(water):
    random = np.random.default_rng(0)
    noisy = vibrational_levels(
        lambda x: WATER(x) + random.normal(0, 0.01, len(x)), atoms=ATOMS, tolerance=0.05
    )
    assert noisy.energies == pytest.approx(water.energies, abs=0.02)


def test_a_rough_surface_is_marked_as_not_converged():
    def rough(xyz):
        return WATER(xyz) + 3000 * np.abs(potentials.distance(xyz, 1, 2) - 1.6)

    with pytest.warns(UserWarning, match="did not converge"):
        levels = vibrational_levels(rough, 2000, atoms=ATOMS)
    assert not levels.converged.any()


@pytest.mark.parametrize("pair, place", [((0, 1), 1.45), ((1, 2), 0.95)])
def test_a_hole_is_named(pair, place):
    def holed(xyz):
        return WATER(xyz) - 60000 * np.exp(-(((potentials.distance(xyz, *pair) - place) / 0.08) ** 2))

    with pytest.raises(ReachError, match="has a hole"):
        vibrational_levels(holed, 8000, atoms=ATOMS)


@pytest.mark.parametrize(
    "case, cause",
    [
        (potentials.pyramid("NH3", 1.01, 106.7, 25000), "large-amplitude inversion"),
        (potentials.chain(500), "large-amplitude torsion"),
        (potentials.chain(0), "large-amplitude torsion"),
    ],
)
def test_large_amplitude_motions_are_named(case, cause):
    with pytest.raises(FitError, match=cause):
        vibrational_levels(case[0], atoms=case[1])


def test_levels_near_dissociation_are_refused_with_a_limit_that_works():
    def potential(xyz):
        return potentials.morse(potentials.distance(xyz, 0, 1), 20000, 1.9, 1.27)

    with pytest.raises(ReachError, match="dissociation of the H1-Cl2 bond") as refusal:
        vibrational_levels(potential, 25000, atoms="HCl")
    levels = vibrational_levels(potential, refusal.value.safe_energy, atoms="HCl", tolerance=0.01)
    exact = potentials.morse_levels(20000, 1.9, levels.masses, len(levels))
    assert len(levels) >= 16
    assert levels.zero_point + levels.energies == pytest.approx(exact, abs=0.01)


def test_too_many_levels_are_refused():
    with pytest.raises(ReachError, match="the limit is"):
        potential, atoms = potentials.methyl_chloride()
        vibrational_levels(potential, 12000, atoms=atoms)


def test_a_surface_without_a_minimum_is_refused():
    with pytest.raises(FitError, match="no minimum"):
        vibrational_levels(lambda xyz: -1e4 * potentials.distance(xyz, 0, 1), atoms="HCl")


@pytest.mark.parametrize(
    "potential, message",
    [
        (lambda xyz: WATER(xyz) / 219474.6, "does the function return cm-1"),
        (lambda xyz: np.full(len(xyz), np.nan), "flat or undefined"),
        (lambda xyz: None, "one number for each"),
        (lambda xyz: (WATER(xyz), xyz), "one number for each"),
    ],
)
def test_functions_that_give_no_wavenumbers(potential, message):
    with pytest.raises(MlpesError, match=message):
        vibrational_levels(potential, atoms=ATOMS)


@pytest.mark.parametrize(
    "keywords, message",
    [
        ({"atoms": "C2H4"}, "C2H4 is too large"),
        ({"atoms": "Ar"}, "too small"),
        ({"atoms": None}, "needs atoms="),
        ({"atoms": ["O", "H", "Q"]}, "'Q'"),
        ({"masses": [16, 1]}, "2 masses are given for the 3 atoms"),
        ({"masses": [16, 1, -1]}, "positive numbers"),
        ({"max_energy": float("nan")}, "max_energy"),
        ({"tolerance": 0}, "tolerance"),
        ({"steps": 2.5}, "steps"),
    ],
)
def test_bad_arguments(keywords, message):
    with pytest.raises(InputError, match=message):
        vibrational_levels(WATER, **{"atoms": ATOMS, **keywords})


@pytest.mark.parametrize(
    "text",
    [
        "j,Ka,Kc,v1,v2,v3,E\n1,0,1,0,0,0,23.8\n0,0,0,0,1,0,1594.7\n1,1,1,0,1,0,1634.9\n0,0,0,1,0,0,3657.1\n",
        "band J term\nv2 0 1594.7\nv2 1 1618.6\nv1 0 3657.1\n",
        "J E label\n0 1594.7 (A1; 0 1 0)\n0 3657.1 ( A1 ; 1 0 0 )\n2 70.1 (A1;0,0,0)\n",
        "v  E (meV)\n1 197.717602\n2 453.422612\n",
    ],
)
def test_only_levels_without_rotation_are_compared(tmp_path, text):
    (tmp_path / "observed").write_text(text)
    observed = read_observed(tmp_path / "observed")
    np.testing.assert_allclose(observed.energies, [1594.7, 3657.1], atol=1e-3)
    assert observed.zero_point is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("J E\n1 23.8\n2 70.1\n", "no row has J = 0"),
        ("J' J'' obs\n1 0 23.8\n", "transitions"),
        ("E (MHz)\n9.5\n", "MHz"),
    ],
)
def test_tables_without_term_values_are_refused(tmp_path, text, message):
    (tmp_path / "observed").write_text(text)
    with pytest.raises(InputError, match=message):
        read_observed(tmp_path / "observed")
