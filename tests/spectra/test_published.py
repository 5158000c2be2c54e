"""Small cases of the comparisons with ExoMol, DVR3D, TROVE and HITRAN."""

import numpy as np
import pytest
from spectra import references

import mlpes


def test_h2s_has_exomols_levels_species_and_weights(shared_data):
    potential, keywords, *_ = references.published(shared_data, "h2s_rovib")
    states = mlpes.rovibrational_levels(potential, 2500, 10, **keywords)
    deviations, agree = references.against_exomol(shared_data, states)
    assert agree and len(deviations) > 100
    assert np.abs(deviations).max() < 0.002
    assert states.partition_function(100) == pytest.approx(100.1557, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "max_energy", "max_J", "compare", "least"),
    [("hcn", 2200, 2, references.against_hcn, 9), ("h3plus", 3300, 1, references.against_h3plus, 5)],
)
def test_levels_and_line_strengths_of_dvr3d(shared_data, name, max_energy, max_J, compare, least):
    deviations, ratios = compare(*references.lines_of(shared_data, name, max_energy, max_J))
    assert len(deviations) >= least and len(ratios) >= 2
    assert np.abs(deviations).max() < 0.02
    np.testing.assert_allclose(ratios, 1, atol=0.01)


def test_water_has_hitrans_einstein_coefficients(shared_data):
    ratios = references.against_hitran_water(shared_data, references.lines_of(shared_data, "h2o", 4000, 2)[0])
    np.testing.assert_allclose(np.concatenate([ratios[0, 0, 1], ratios[0, 2, 0]]), 1, atol=0.02)


def test_h2co_has_troves_rotational_energies(shared_data):
    potential, keywords, _, entry = references.published(shared_data, "h2co_rovib")
    deviations = references.against_trove(mlpes.rovibrational_levels(potential, 1300, 1, **keywords), entry)
    assert len(deviations) == 9
    assert np.abs(deviations).max() < 0.01
