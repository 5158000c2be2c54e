import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlpes.molecules.labels import read_gradient_frames, read_weights
from mlpes.molecules.tables import read_column, read_indices, read_values, read_vectors
from mlpes.runtime.errors import InputError

VALUES = [-76.25, -76.5, 0.125]
CSV = "r1,r2,E\n0.9,1.0,-76.25\n1.1,1.25,-76.5\n1.5,2.0,0.125\n"


@pytest.mark.parametrize(
    "text",
    [
        "-76.25\n-76.5\n0.125\n",
        "\ufeff-76.25\r\n\r\n-76.5\r\n+.125",
        "CCSD(T) energies, run 3 of 4\n\n-76.25\n-76.5\n0.125\n",
        "2024 results\n-76.25\n-76.5\n0.125\n",
        "# comment\n# 1 2\n-76.25 # minimum\n# more\n\t-76.5\t\n0.125\n",
        "-7.625D+01\n-7.65d1\n1.25*^-1\n",
        'energy\n"-76.25"\n"-76.5"\n"0.125"\n',
        "-76.25,\n-76.5,\n0.125,\n,\n",
        "name,value\na.xyz,-76.25\nb.xyz,-76.5\nc.xyz,0.125\n",
        "JobName|E\na|-76.25\nb|-76.5\nc|0.125\n",
        "C#N -76.25\nC#C -76.5\nN#N 0.125# last\n",
        "first -76.25\nsecond -76.5\nthird 0.125\n",
        CSV,
    ],
)
def test_forms_of_a_list(saved, text):
    assert read_values(saved(text, "y.dat")).tolist() == VALUES


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace(",", ", ").lower(),
        CSV.replace(",", "\t"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t").replace(".", ","),
        "# " + CSV.replace(",", "  "),
        "A scan of water,,\n,,\n" + CSV + ",,\n",
        re.sub(r"[^,\n]+", r'"\g<0>"', CSV),
        ",r1,r2,E\n0,0.9,1.0,-76.25\n1,1.1,1.25,-76.5\n2,1.5,2.0,0.125\n",
        "E (hartree),name,r1,r2\n-76.25,a b,0.9,1.0\n-76.5,c,1.1,1.25\n0.125,d,1.5,2.0\n",
    ],
)
def test_forms_of_a_table(saved, text):
    path = saved(text, "table.csv")
    assert read_values(path, "E").tolist() == VALUES
    assert read_vectors(path, without="E").tolist() == [[0.9, 1.0], [1.1, 1.25], [1.5, 2.0]]
    assert read_vectors(path, ["r2"]).ravel().tolist() == [1.0, 1.25, 2.0]


@pytest.mark.parametrize(
    ("heading", "unit"), [("E (kcal/mol)", "kcal/mol"), ("energy_eV", "eV"), ("E level", None)]
)
def test_a_heading_can_give_the_unit(saved, heading, unit):
    assert read_column(saved(CSV.replace("E", heading), "table.csv"))[1] == unit


@pytest.mark.parametrize(
    ("text", "key", "message"),
    [
        ("1 -76.2\n2 -76.3\n", None, "2 unnamed columns; choose one with Ykey=NUMBER"),
        ("-76,25\n-76,5\n", None, "decimal comma or two unnamed columns"),
        ("hf,mp2\n1.5,2.5\n", None, "columns hf, mp2; choose one with Ykey=NAME"),
        (CSV, "mp2", "no column 'mp2'; the columns are r1, r2, E"),
        ("n;E\n1;12,345\n2;13,002\n", "E", "decimals or thousands"),
        ("1.5\nNaN\n2.5\n", None, "line 2: expected a finite number, found 'NaN'"),
        ("1.5\n#N/A\n2.5\n", None, "line 2: expected a finite number, found '#N/A'"),
        ("1.5\nfailed\n2.5\n", None, "line 2: expected a finite number, found 'failed'"),
        ("1.5\n2.0 3.0\n2.5\n", None, "line 2: expected one number"),
        (CSV.replace("1.25,", ""), "E", "line 3: expected 3 columns"),
        (CSV.replace("0.9", "n/a"), "r1", "line 2: expected a finite number, found 'n/a'"),
        ("-76.1234567\n" * 10 + "-76.12", None, "line 11: the file seems cut off"),
        ("energy\n", None, "expected numbers, found none"),
    ],
)
def test_what_is_unclear_or_broken_is_refused(saved, text, key, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_values(saved(text, "y.dat"), key)


def test_an_unnamed_column_by_its_number(saved):
    assert read_values(saved("1 -76.2\n2 -76.3\n", "y.dat"), "2").tolist() == [-76.2, -76.3]


@pytest.mark.parametrize("text", ["3\n1\n2\n", "# chosen\n3.0\n\n1\n2e0", "3 1 2\n", "3,1,2\n"])
def test_indices_count_from_one(saved, text):
    assert read_indices(saved(text, "i.dat"), 3).tolist() == [2, 0, 1]


@pytest.mark.parametrize("wrong", ["0", "-1", "4", "1.5", "3", "x"])
def test_bad_indices_are_refused_with_the_line(saved, wrong):
    with pytest.raises(InputError, match=r"i\.dat, line 3"):
        read_indices(saved(f"3\n1\n{wrong}\n", "i.dat"), 3)


def test_weights_are_positive(saved):
    assert read_weights(saved("E,weight\n-1.5,2\n-1.6,0.5\n", "w.csv")).tolist() == [2, 0.5]
    with pytest.raises(InputError, match="line 2: expected a positive weight"):
        read_weights(saved("1\n0\n", "w.dat"))


@settings(max_examples=300)
@given(
    st.sampled_from(
        [
            (CSV, lambda path: read_values(path, "E")),
            (CSV, read_vectors),
            ("# E\n-76.25\n-76.5\n0.125\n", read_values),
            ("3\n1\n2\n", read_indices),
            (
                "2\n\n1 2 3\n4 5 6\n0\n\n2\n\n1 2 3\n4 5 6\n",
                lambda path: read_gradient_frames(path)[0][:1].shape,
            ),
        ]
    ),
    st.integers(0, 50),
    st.integers(0, 6),
    st.text('\n\r \t,;"#.-+09eDx*^é²\0\x0c', max_size=5),
)
def test_a_mutated_file_gives_finite_numbers_or_names_itself(saved, case, place, length, inserted):
    clean, reader = case
    place %= len(clean)
    try:
        result = reader(saved(clean[:place] + inserted + clean[place + length :], "mutant.dat"))
    except InputError as error:
        assert "mutant.dat" in str(error)
    else:
        assert np.size(result) and np.isfinite(result).all()
