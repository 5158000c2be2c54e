import numpy as np
import pytest
from ase.data import atomic_masses_common

from mlpes import InputError
from mlpes.molecules.isotopes import atom_masses

FORMALDEHYDE = [6, 8, 1, 1]


def test_names_and_numbers_mix():
    expected = [13.00335484, 17.99915961, 2.01410178, 3.01604928]
    for masses in ("13C,18O,D,T", "c13, o-18, 2h, t", ["C-13", 17.99915961, "d", "3.01604928"], expected):
        assert atom_masses(FORMALDEHYDE, masses) == pytest.approx(expected, abs=1e-8)
    assert atom_masses([17] * 3, "37Cl,CL37,cl-37") == pytest.approx([36.9659026] * 3, abs=1e-7)


def test_the_usual_isotope_has_exactly_the_default_mass_under_any_name():
    default = atomic_masses_common[FORMALDEHYDE]
    for masses in (None, "C,O,H,H", "12C,16O,H,1H", default):
        assert np.array_equal(atom_masses(FORMALDEHYDE, masses), default)


@pytest.mark.parametrize(
    ("masses", "message"),
    [
        ("C,O,D", "3 masses are given for the 4 atoms C1, O2, H3, H4"),
        (12.0, "1 mass is given"),
        ("O,13C,H,H", "O is no isotope of atom C1; masses follow the order C1, O2, H3, H4"),
        ("31C,O,H,H", "unknown isotope '31C'; the mass numbers of C go from 8 to"),
        ("C,O,H,Q", "unknown isotope 'Q'; expected a mass"),
        ("C,O,H,", "unknown isotope ''"),
        ([12, 16, 1, 0], "must be positive"),
        ([12, 16, 1, np.nan], "must be positive"),
    ],
)
def test_refusals(masses, message):
    with pytest.raises(InputError, match=message):
        atom_masses(FORMALDEHYDE, masses)
