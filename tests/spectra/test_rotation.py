"""Rotation against exact relations, independent solutions and the textbook's weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from spectra.references import of_kind, point_charges
from vibration import potentials

import mlpes
from mlpes.geometry.point_groups import point_group
from mlpes.molecules.isotopes import atom_masses, nuclear_spins
from mlpes.spectra.rotor import Rotor, direction_cosines
from mlpes.spectra.symmetry import spin_weights

CONSTANTS = st.lists(st.floats(0.1, 30), min_size=3, max_size=3).map(np.array)
NO_SYMMETRY = np.zeros((0, 3))


@given(CONSTANTS)
def test_rigid_rotor_of_J_2_has_the_textbooks_levels(constants):
    a, b, c = constants
    root = 2 * np.sqrt(((a - b) ** 2 + (b - c) ** 2 + (c - a) ** 2) / 2)
    exact = [*(a + b + c + 3 * constants), 2 * (a + b + c) - root, 2 * (a + b + c) + root]
    np.testing.assert_allclose(Rotor.of(2, constants, NO_SYMMETRY).energies, np.sort(exact))


@given(st.integers(0, 12), st.integers(0, 1), CONSTANTS, st.integers(0, 99))
def test_direction_cosines_turn_as_a_vector_and_obey_the_sum_rule(J, step, constants, seed):
    upper, lower = (Rotor.of(one, constants, NO_SYMMETRY) for one in (J + step, J))
    cosines, turn = direction_cosines(upper, lower), Rotation.random(rng=seed).as_matrix()
    turned = upper.turn(turn) @ cosines @ lower.turn(turn).T
    np.testing.assert_allclose(turned, np.tensordot(turn.T, cosines, 1), atol=1e-9)
    reached = [
        direction_cosines(Rotor.of(one, constants, NO_SYMMETRY), lower) for one in range(max(J - 1, 0), J + 2)
    ]
    np.testing.assert_allclose(sum((part**2).sum(axis=1) for part in reached), 2 * J + 1)


@pytest.mark.parametrize(
    ("case", "masses", "expected"),
    [
        (potentials.water, "O,D,D", {"A1": 6, "A2": 6, "B1": 3, "B2": 3}),
        (potentials.methane, None, {"A1": 5, "A2": 5, "E": 2, "T1": 3, "T2": 3}),
        (potentials.methane, "C,D,D,D,D", {"A1": 15, "A2": 15, "E": 12, "T1": 18, "T2": 18}),
        (potentials.methyl_chloride, None, {"A1": 16, "A2": 16, "E": 16}),
        (potentials.acetylene, None, {"Sigma_g+": 1, "Sigma_u+": 3, "Sigma_g-": 3, "Sigma_u-": 1}),
        (potentials.carbon_dioxide, "O,13C,O", {"Sigma_g+": 2, "Sigma_u+": 0, "Sigma_g-": 0, "Sigma_u-": 2}),
    ],
)
def test_spin_weights_are_those_of_bunker_and_jensen(case, masses, expected):
    atoms = case()[1]
    masses = atom_masses(atoms.numbers, masses)
    group = point_group(atoms.numbers, atoms.positions, masses)
    found = dict(zip(group.species, spin_weights(group, nuclear_spins(atoms.numbers, masses))))
    assert {name: found[name] for name in expected} == expected


def test_diatomic_against_the_radial_equation_on_a_grid():
    def morse(xyz):
        return potentials.morse(potentials.distance(xyz, 0, 1), 37000, 1.87, 1.27)

    lines = mlpes.line_list(morse, 9000, 20, atoms="HCl", dipole=point_charges(0.2, -0.2))
    states, r = lines.states, np.linspace(0.7, 2.6, 160)
    kinetic, steps = (
        potentials.KINETIC * (1 / states.masses).sum(),
        np.subtract.outer(*[np.arange(len(r))] * 2),
    )
    second = np.where(steps, 2 * (-1.0) ** steps / (steps**2).clip(1), np.pi**2 / 3) / (r[1] - r[0]) ** 2
    solved = [
        np.linalg.eigh(
            kinetic * second + np.diag(potentials.morse(r, 37000, 1.87, 1.27) + kinetic * J * (J + 1) / r**2)
        )
        for J in range(21)
    ]
    v = states.quanta[:, 0]
    exact = [solved[J][0][n] for J, n in zip(states.J, v)]
    np.testing.assert_allclose(states.energies + states.zero_point, exact, atol=1e-3)
    functions = np.array([solved[J][1][:, n] for J, n in zip(states.J, v)])
    moments = (functions[lines.upper] * functions[lines.lower]) @ (0.2 * 4.80320471 * r)
    np.testing.assert_allclose(
        lines.strengths, np.maximum(*states.J[[lines.upper, lines.lower]]) * moments**2, 1e-3, 1e-9
    )
    assert set(states.J[lines.upper] - states.J[lines.lower]) == {-1, 1}


def test_symmetry_changes_no_level_and_no_line():
    """Slightly unequal masses take the symmetry away, and with it the blocks, species and partners."""
    potential, atoms = potentials.pyramid("PH3", 1.42, 93.5, 33000)
    options = {"atoms": atoms, "dipole": point_charges(0.3, -0.1, -0.1, -0.1), "tolerance": 0.2}
    whole, broken = (
        mlpes.line_list(potential, 1250, 2, masses=[31, 1, 1 + split, 1 - split], **options)
        for split in (0, 1e-7)
    )
    assert (whole.states.point_group, broken.states.point_group) == ("C3v", "C1")
    partners = np.where(np.array(whole.states.symmetries) == "E", 2, 1)
    np.testing.assert_allclose(np.repeat(whole.states.energies, partners), broken.states.energies, atol=0.03)
    edges = [0.5, 12, 25, 900, 1100, 1250]
    sums = (
        np.histogram(whole.wavenumbers, edges, weights=whole.strengths * partners[whole.lower])[0],
        np.histogram(broken.wavenumbers, edges, weights=broken.strengths)[0],
    )
    np.testing.assert_allclose(*sums, rtol=2e-3, atol=1e-6)
    assert [whole.states.symmetries[n] for n in np.flatnonzero(whole.states.J == 2)[:3]] == ["E", "E", "A1"]


def test_linear_molecule_has_its_bend_with_l_doubling_and_intensity():
    potential, atoms = potentials.carbon_dioxide()
    dipole = point_charges(-0.3, 0.6, -0.3)
    lines, bands = (
        mlpes.line_list(potential, 1450, 2, atoms=atoms, dipole=dipole),
        mlpes.vibrational_levels(potential, 1450, atoms=atoms),
    )
    states = lines.states
    # The two calculations bend in different coordinates.
    np.testing.assert_allclose(states.energies[states.J == 0], bands.energies, atol=0.005)
    assert states.energies[of_kind(states, 1, "Sigma_g-")[0]] == pytest.approx(
        2 * bands.rotational_constants[0, 1], 1e-4
    )
    e, f = (of_kind(states, 2, species)[0] for species in ("Sigma_u+", "Sigma_u-"))
    assert (states.assignments[e], states.Ka[e], states.spin_weights[e], states.spin_weights[f]) == (
        "v2",
        1,
        0,
        1,
    )
    # Nielsen and Shaffer's harmonic l-doubling, in which only the antisymmetric stretch takes part
    B, (_, bend, stretch) = states.rigid.constants[1], [mode.wavenumber for mode in states.modes]
    q = 2 * B**2 / bend * (1 + 4 * bend**2 / (stretch**2 - bend**2))
    assert states.energies[f] - states.energies[e] == pytest.approx(6 * q, rel=0.03)
    assert states.spin_weights[lines.lower].all() and states.spin_weights[lines.upper].all()
    # R(0) holds a band's whole strength, here that of two harmonic bends.
    (line,) = np.flatnonzero((lines.lower == 0) & (np.abs(lines.wavenumbers - bend) < 30))
    inverse_mass = 0.6**2 / states.masses[1] + 2 * 0.3**2 / states.masses[0]
    harmonic = 2 * 4.80320471**2 * inverse_mass * potentials.KINETIC / bend
    assert lines.strengths[line] == pytest.approx(harmonic, rel=0.02)


def test_methane_has_the_observed_order_of_fine_structure():
    potential, atoms = potentials.methane()
    states = mlpes.rovibrational_levels(potential, 230, 6, atoms=atoms, tolerance=1)
    assert [states.symmetries[n] for n in np.flatnonzero(states.J == 6)] == [
        "E",
        "T2",
        "A2",
        "T2",
        "T1",
        "A1",
    ]
    assert states.rotational_quanta == {}


def test_constants_and_intensities_of_bands_are_those_of_their_lines():
    potential, atoms = potentials.water()
    options = {"atoms": atoms, "masses": "O,H,D", "dipole": point_charges(-0.6, 0.3, 0.3)}
    bands, lines = (
        mlpes.vibrational_levels(potential, 4000, **options),
        mlpes.line_list(potential, 4100, 1, **options),
    )
    states = lines.states
    for band in [0, *(np.abs(bands.energies - value).argmin() for value in bands.fundamentals)]:
        (levels,) = np.nonzero((states.J == 1) & (states.quanta == bands.quanta[band]).all(axis=1))
        sums = states.energies[levels] - bands.energies[band]
        np.testing.assert_allclose(sums.sum() / 2 - sums, bands.rotational_constants[band], atol=0.06)
        own = (lines.lower == 0) & np.isin(lines.upper, levels)
        assert 2.50664 * bands.energies[band] * lines.strengths[own].sum() == pytest.approx(
            bands.intensities[band], 0.1
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((1000, -1), "max_J"), ((1000, 1.5), "max_J"), ((-5, 1), "max_energy"), ((12000, 400), "limit")],
)
def test_refusals(arguments, message):
    potential, atoms = potentials.carbon_dioxide()
    with pytest.raises(mlpes.MlpesError, match=message):
        mlpes.rovibrational_levels(potential, *arguments, atoms=atoms, masses="O,C,18O")
    with pytest.raises(mlpes.InputError, match="need a dipole"):
        mlpes.line_list(potential, 1000, 1, atoms=atoms)


def test_bent_molecule_may_not_rotate_near_its_linear_geometry():
    potential, atoms = potentials.water()
    with pytest.raises(mlpes.ReachError, match="becomes linear"):
        mlpes.rovibrational_levels(potential, 25000, 0, atoms=atoms)
