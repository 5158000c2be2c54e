import pytest
from toy_dipoles import QUICK, polar_data

import mlpes


@pytest.fixture(scope="session")
def cation():
    """H2CO+: planar at its minimum, with like atoms and a charge."""
    return mlpes.fit(
        polar_data("formaldehyde", 100, charge=1), invariant_kernel=True, permutations=[0, 1, 3, 2], **QUICK
    )


@pytest.fixture(scope="session")
def water():
    """Without dipoles."""
    return mlpes.fit(polar_data("water", 60), learn_dipoles=False, **QUICK)
