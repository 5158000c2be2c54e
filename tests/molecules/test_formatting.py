import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mlpes.molecules.formatting import table_text


@pytest.mark.parametrize(("width", "decimals"), [(24, 13), (20, 12)])
@given(st.lists(st.floats(-12_000, 12_000), min_size=1, max_size=6))
@example([0.0, -0.0, -1e-20, 0.99999999999999, -9.99999999999999, 9998.999999999999])
@example([float("nan"), 1e12, 1.5])
def test_numbers_are_written_as_python_formats_them(width, decimals, values):
    heading, line, _ = "".join(table_text("3\n", np.array([[values]]), width, decimals)).split("\n")
    expected = "".join(f" {value:{width}.{decimals}f}" for value in values)
    assert (heading, len(line)) == ("3", len(expected))
    for value, found, wanted in zip(values, line.split(), expected.split(), strict=True):
        is_tie = f"{value:.{decimals + 2}f}"[-2:] in ("49", "50", "51")
        assert found == wanted or (is_tie and abs(float(found) - value) < 10.0**-decimals)
