"""The species of levels and the numbers of modes, against published lists and character tables."""

import json
from collections import Counter

import numpy as np
import pytest
from ase import Atoms
from vibration import potentials

from mlpes import vibrational_levels


def species_by_assignment(levels):
    found = {}
    for name, species in zip(levels.assignments, levels.symmetries):
        found.setdefault(name, Counter())[species] += 1
    return found


def test_hydrogen_sulphide_has_the_species_of_its_line_list(shared_data):
    potential, atoms, masses, _ = potentials.published_h2s(shared_data)
    rows = [line.split() for line in (shared_data / "lines/1H2-32S__AYT2_excerpt.states").open()]
    published = sorted((float(row[1]), row[5]) for row in rows if row[3] == "0")
    levels = vibrational_levels(potential, 5400, atoms=atoms, masses=masses)
    assert levels.symmetries == [species for _, species in published]


def test_formaldehyde_has_the_species_that_trove_gives(shared_data):
    potential, atoms, masses, _ = potentials.published_h2co(shared_data)
    rows = json.loads((shared_data / "analytic/h2co_rovib.json").read_text())["reference"]["levels"]
    published = sorted((row[2], row[1]) for row in rows if row[0] == 0)
    levels = vibrational_levels(potential, published[-1][0] + 1, atoms=atoms, masses=masses, tolerance=0.5)
    assert levels.symmetries == [species for _, species in published]
    assert [round(value, -1) for value in levels.fundamentals] == [2780, 1750, 1500, 1170, 2840, 1250]


def test_methane_has_the_symmetric_products_of_its_modes():
    potential, atoms = potentials.methane()
    levels = vibrational_levels(potential, 2850, atoms=atoms, tolerance=5)
    assert [mode.symmetry for mode in levels.modes] == ["A1", "E", "T2", "T2"]
    found = species_by_assignment(levels)
    assert found["2v4"] == {"A1": 1, "E": 2, "T2": 3}
    assert found["v2+v4"] == {"T1": 3, "T2": 3}
    assert levels.degeneracies.tolist() == ["AET".index(name[0]) + 1 for name in levels.symmetries]
    heavier = vibrational_levels(potential, 1500, atoms=atoms, masses="C,H,H,H,D", tolerance=5)
    assert (heavier.point_group, heavier.symmetries) == ("C3v", ["A1", "E", "E", "A1", "E", "E"])


def test_methyl_chloride_has_the_symmetric_products_of_its_modes():
    potential, atoms = potentials.methyl_chloride()
    levels = vibrational_levels(potential, 2380, atoms=atoms, tolerance=5)
    found = species_by_assignment(levels)
    assert found["2v6"] == {"A1": 1, "E": 2}
    assert found["v5+v6"] == {"A1": 1, "A2": 1, "E": 2}


def test_acetylene_has_only_levels_without_angular_momentum():
    potential, atoms = potentials.acetylene()
    levels = vibrational_levels(potential, 2100, atoms=atoms, tolerance=0.5)
    assert [mode.symmetry for mode in levels.modes] == ["Sigma_g+", "Sigma_g+", "Sigma_u+", "Pi_g", "Pi_u"]
    assert species_by_assignment(levels)["v4+v5"] == {"Sigma_u+": 1, "Sigma_u-": 1}
    assert (levels.degeneracies == 1).all()
    assert levels.energies == pytest.approx(levels.harmonic, rel=0.04)
    mixed = vibrational_levels(potential, 1400, atoms=atoms, masses="H,C,C,D", tolerance=0.5)
    assert species_by_assignment(mixed)["v4+v5"] == {"Sigma+": 1, "Sigma-": 1}


def test_a_ring_has_more_symmetry_than_its_tree_of_bonds():
    def ring(xyz):
        return sum(
            potentials.morse(potentials.distance(xyz, i, (i + 1) % 3), 30000, 1.5, 1.4) for i in range(3)
        )

    atoms = Atoms("C3", [(0, 0, 0), (1.4, 0, 0), (0.7, 1.2, 0)])
    levels = vibrational_levels(ring, 1500, atoms=atoms)
    assert levels.point_group == "D3h"
    found = species_by_assignment(levels)
    assert (found["v1"], found["v2"], found["2v2"]) == ({"A1'": 1}, {"E'": 2}, {"A1'": 1, "E'": 2})


def test_the_stretches_of_hdo_keep_the_numbers_that_they_have_in_water():
    potential, atoms = potentials.water()
    v1, v2, v3 = vibrational_levels(potential, atoms=atoms, masses="O,H,D").fundamentals
    assert v2 < v1 < 3000 < v3


def test_a_potential_that_lacks_the_symmetry_is_not_given_it():
    potential, atoms = potentials.water()

    def lopsided(xyz):
        return potential(xyz) + 3000 * (potentials.distance(xyz, 0, 1) - atoms.get_distance(0, 1)) ** 2

    levels = vibrational_levels(lopsided, atoms=atoms)
    unlike = vibrational_levels(lopsided, atoms=atoms, masses=levels.masses + np.array([0, 0, 1e-9]))
    assert unlike.point_group == "Cs"
    assert levels.energies == pytest.approx(unlike.energies, abs=0.005)
