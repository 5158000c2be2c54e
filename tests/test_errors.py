import pickle

import pytest

import mlpes


def test_an_error_carries_its_place(tmp_path):
    path = tmp_path / "water.xyz"
    path.write_text("3\n\nO 0 0 0\nH 0 0 x\nH 0 1 0\n")
    with pytest.raises(mlpes.InputError) as caught:
        mlpes.read(path)
    error = caught.value
    assert (error.path, error.line) == (str(path), 4)
    assert str(error) == f"{path}, line 4: {error.message}"
    assert "water.xyz" not in error.message


@pytest.mark.parametrize(
    "error",
    [
        mlpes.FitError("singular"),
        mlpes.InputError("two columns", "e.csv", 1, setting="key", remedy="choose one with $Ykey="),
        mlpes.BeyondDataError("no data up there", 1234.0),  # Its constructor has other arguments.
    ],
    ids=repr,
)
def test_errors_cross_processes_whole(error):
    arrived = pickle.loads(pickle.dumps(error))
    assert (type(arrived), str(arrived), repr(arrived)) == (type(error), str(error), repr(error))
    assert vars(arrived) == vars(error)


def test_only_the_remedy_takes_other_keywords():
    error = mlpes.InputError("the columns are $Ykey, Ykey=", "Ykey=.csv", 2, remedy="give $Ykey= or $Yunit=")
    expected = "Ykey=.csv, line 2: the columns are $Ykey, Ykey=; give YestKey= or Yunit="
    assert str(error.with_keywords(Ykey="YestKey")) == expected
    assert str(error).endswith("give Ykey= or Yunit=")
