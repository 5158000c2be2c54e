import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Two processes share the tests, and idle BLAS threads would spin on each other's cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Other people's data, kept beside the checkout and never committed."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs third-party data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def ch3cl():
    """The shipped grid with its MP2 energies. The first geometry is the minimum."""
    import mlpes

    return mlpes.read(Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz", key="mp2")
