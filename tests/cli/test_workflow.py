"""The tasks that train, test and use a model, against direct calculations."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import mlpes
from mlpes.molecules.labels import read_gradient_frames
from mlpes.molecules.writing import write_values, write_xyz
from mlpes.surface.assessment import cross_validate, learning_curve

DATA = "XYZfile=train.xyz Yfile=y.dat"
FIXED = "sigma=0.8 lambda=1e-5"
WAVENUMBERS = 219474.6313632


def indices(path):
    return np.loadtxt(path, int, ndmin=1) - 1


def gaussian_fit(x, y, z):
    def kernel(a, b):
        return np.exp(-((a[:, None] - b) ** 2).sum(2) / (2 * 0.8**2))

    return kernel(z, x) @ np.linalg.solve(kernel(x, x) + 1e-5 * np.eye(len(x)), y)


@pytest.fixture
def grid(program, ch3cl):
    """400 points of the shipped grid, with energies of two levels."""
    cheap = mlpes.read(Path(mlpes.__file__).parent / "data" / "ch3cl.xyz.gz", key="hf", limit=400)
    write_xyz("grid.xyz", cheap.numbers, cheap.xyz)
    write_values("hf.dat", cheap.energies)
    write_values("mp2.dat", ch3cl.energies[:400])
    Path("eq.xyz").unlink()
    return ch3cl[:400]


def test_labelling_only_the_chosen_points(program):
    program(
        "sample XYZfile=train.xyz sampling=structure-based Ntrain=30 iTrainOut=i.dat XYZtrainOut=chosen.xyz"
    )
    data, rows = mlpes.read("train.xyz", "y.dat"), indices("i.dat")
    np.testing.assert_allclose(mlpes.read("chosen.xyz").xyz, data.xyz[rows], atol=1e-10)
    write_values("labels.dat", data.energies[rows])
    own = program(f"createMLmodel XYZfile=chosen.xyz Yfile=labels.dat {FIXED} MLmodelOut=a.npz")
    listed = program(
        f"createMLmodel XYZfile=train.xyz iTrainIn=i.dat Yfile=labels.dat {FIXED} MLmodelOut=b.npz "
        "YestFile=e.dat XfileOut=x.dat"
    )
    x, y = np.loadtxt("x.dat"), data.energies
    np.testing.assert_allclose(np.loadtxt("e.dat"), gaussian_fit(x[rows], y[rows], x), atol=1e-8)
    left_out = [gaussian_fit(x[rows[rows != k]], y[rows[rows != k]], x[[k]])[0] - y[k] for k in rows]
    for results in (own, listed):
        assert results["cross_validation"]["rmse"] == pytest.approx(np.sqrt(np.mean(np.square(left_out))))
        assert "test" not in results
    assert listed["cross_validation"]["outliers"][0]["index"] == rows[np.abs(left_out).argmax()] + 1
    write_values("labels.dat", y[rows[:20]])
    program(
        f"estAccMLmodel XYZfile=train.xyz iTrainIn=i.dat Ntrain=20 Yfile=labels.dat {FIXED} YestFile=f.dat"
    )
    np.testing.assert_allclose(np.loadtxt("f.dat"), gaussian_fit(x[rows[:20]], y[rows[:20]], x), atol=1e-8)


@pytest.mark.parametrize("model", ["", "MLmodelType=KREG molDescriptor=ID selfCorrect nlayers=2"])
def test_labels_outside_the_training_set_change_nothing(program, grid, model):
    line = f"estAccMLmodel XYZfile=grid.xyz sampling=structure-based Ntrain=60 overwrite {model}"
    program(f"{line} Yfile=mp2.dat iTrainOut=i.dat YestFile=first.dat")
    spoiled = grid.energies - np.linspace(0, 0.2, 400)
    spoiled[indices("i.dat")] = grid.energies[indices("i.dat")]
    write_values("spoiled.dat", spoiled)
    program(f"{line} Yfile=spoiled.dat YestFile=second.dat")
    np.testing.assert_array_equal(np.loadtxt("first.dat"), np.loadtxt("second.dat"))


def test_classic_reference_is_the_lowest_point_without_eq_xyz(program):
    Path("eq.xyz").unlink()
    program(f"XYZ2X {DATA} XfileOut=x.dat")
    np.testing.assert_allclose(np.loadtxt("x.dat")[np.loadtxt("y.dat").argmin()], 1)


def test_statistics_match_scipy_and_analyze(program):
    results = program(f"estAccMLmodel {DATA} {FIXED} YestFile=e.dat iTestOut=i.dat plotOut=p.png")
    rows = indices("i.dat")
    truth, guess = np.loadtxt("y.dat")[rows], np.loadtxt("e.dat")[rows]
    line, found = stats.linregress(truth, guess), results["test"]
    assert (results["training"]["n"], found["n"]) == (48, 12)
    expected = {
        "rmse_cm1": np.sqrt(np.mean((guess - truth) ** 2)) * WAVENUMBERS,
        "mae": np.abs(guess - truth).mean(),
        "mse": (guess - truth).mean(),
        **{"r": line.rvalue, "a": line.intercept, "b": line.slope},
        **{"se_a": line.intercept_stderr, "se_b": line.stderr},
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["largest_negative"]["index"] == rows[(guess - truth).argmin()] + 1
    assert sum(part["n"] for part in found["ranges"]) == 12
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    write_values("truth.dat", truth), write_values("guess.dat", guess)
    analysed = program("analyze Yfile=truth.dat YestFile=guess.dat")["all"]
    assert {name: analysed[name] for name in expected} == pytest.approx(expected)
    assert "12 estimates, but y.dat has 60" in program.fails("analyze Yfile=y.dat YestFile=guess.dat")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"iTrainIn": "1\n2\n61\n"}, "iTrainIn.dat, line 3: expected a whole number from 1 to 60"),
        (
            {"iTrainIn": "1\n2\n3\n", "iTestIn": "4\n\n2\n"},
            "iTestIn.dat, line 3: point 2 is in the training set",
        ),
        (
            {"iTrainIn": "1\n2\n3\n", "iValidateIn": "9\n"},
            "iValidateIn.dat, line 1: point 9 is not in the training",
        ),
        ({"iTrainIn": "1\n2\n3\n", "Yfile": "0.1\n0.2\n"}, "2 values, but train.xyz has 60 points"),
    ],
)
def test_bad_index_lists(program, files, message):
    for name, text in files.items():
        Path(f"{name}.dat").write_text(text)
    named = " ".join(f"{name}={name}.dat" for name in files)
    assert message in program.fails(f"estAccMLmodel {DATA} sigma=opt {named}")


def test_leave_one_out_by_refits_equals_the_closed_form(program, monkeypatch):
    line = f"estAccMLmodel {DATA} {FIXED} Nuse=15 LOOtest"
    program(f"{line} YestFile=refits.dat")
    monkeypatch.setattr("mlpes.cli.tasks.training._MOST_REFITS", 5)
    program(f"{line} YestFile=closed.dat")
    np.testing.assert_allclose(np.loadtxt("refits.dat"), np.loadtxt("closed.dat"), atol=1e-8)


def test_nested_folds_are_written_and_read_back(program):
    line = f"estAccMLmodel {DATA} sigma=opt lambda=1e-6 NlgSigma=3 lgSigmaL=-1 lgSigmaH=2 CVtest CVopt"
    first = program(f"{line} NcvTestFolds=3 NcvOptFolds=2 iCVtestPrefOut=t iCVoptPrefOut=o")
    assert sorted(np.concatenate([indices(f"{name}.dat") for name in ("t1", "t1o1", "t1o2")])) == list(
        range(60)
    )
    again = program(f"{line} sampling=user-defined iCVtestPrefIn=t iCVoptPrefIn=o seed=7")
    assert again["cross_validation"]["rmse"] == pytest.approx(first["cross_validation"]["rmse"])
    assert "notes" not in again


def test_saved_layers_predict_as_in_training(program):
    Path("itrain.dat").write_text("7\n")
    results = program(f"selfCorrect createMLmodel {DATA} sigma=0.8 lambda=1e-3 nlayers=3")
    errors = [layer["rmse"] for layer in results["training"]["layers"]]
    assert errors == sorted(errors, reverse=True) and len(errors) == 3
    assert Path("itrain.dat").read_text() == "7\n"
    trained = np.loadtxt("ylayer2.dat")
    program("selfCorrect useMLmodel XYZfile=train.xyz Nuse=9 YestFile=e.dat")
    np.testing.assert_allclose(np.loadtxt("ylayer2.dat"), trained[:9], atol=1e-11)
    np.testing.assert_allclose(
        np.loadtxt("ylayer2.dat") + np.loadtxt("yest3.dat"), np.loadtxt("e.dat"), atol=1e-11
    )


def test_derivatives_come_in_the_order_of_the_file(program):
    program(f"createMLmodel {DATA} {FIXED} MLmodelOut=m.npz")
    data, order = mlpes.read("test.xyz")[:2], np.array([2, 1, 3, 0, 4])
    step = np.zeros((5, 3))
    step[0, 1] = 1e-4
    xyz = data.xyz[0][order]
    write_xyz("moved.xyz", data.numbers[order], np.array([xyz, xyz + step, xyz - step]))
    program("useMLmodel MLmodelIn=m.npz XYZfile=moved.xyz YestFile=e YgradXYZestFile=g hessianEstFile=h")
    energies, gradients = np.loadtxt("e"), read_gradient_frames("g")[0]
    hessian = np.array(Path("h").read_text().split()[1:226], float).reshape(15, 15)
    assert gradients[0, 0, 1] == pytest.approx((energies[1] - energies[2]) / 2e-4, abs=1e-6)
    np.testing.assert_allclose(hessian[1], (gradients[1] - gradients[2]).ravel() / 2e-4, atol=1e-5)


def test_labels_in_another_unit_are_converted(program):
    program(f"createMLmodel {DATA} {FIXED} MLmodelOut=m.npz")
    write_values("ev.dat", np.loadtxt("y.dat") * 27.211386245988)
    plain = program(f"useMLmodel MLmodelIn=m.npz {DATA}")["test"]
    other = program("estAccMLmodel MLmodelIn=m.npz XYZfile=train.xyz Yfile=ev.dat Yunit=eV")["test"]
    assert other["rmse"] == pytest.approx(plain["rmse"], rel=1e-4)


def test_one_table_holds_vectors_and_values(program):
    x = np.random.default_rng(0).uniform(size=(30, 2))
    np.savetxt(
        "t.csv", np.column_stack([x[:, 0], np.sin(x.sum(1)), x[:, 1]]), delimiter=",", header="a,energy,b"
    )
    program(f"createMLmodel XfileIn=t.csv {FIXED} MLmodelOut=m.npz YestFile=e.dat")
    np.testing.assert_allclose(np.loadtxt("e.dat"), gaussian_fit(x, np.sin(x.sum(1)), x), atol=1e-8)
    assert program("useMLmodel MLmodelIn=m.npz XfileIn=t.csv Ykey=energy")["test"]["rmse"] < 1e-3
    assert "needs XfileIn" in program.fails("useMLmodel MLmodelIn=m.npz XYZfile=test.xyz YestFile=f.dat")


def test_balanced_sampling_extends_a_labelled_set(program, grid):
    line = "sample XYZfile=grid.xyz sampling=balanced"
    old = program(f"{line} Ntrain=20 iTrainOut=old.dat XYZtrainOut=old.xyz")["train"]
    extended = program(f"{line} Ntrain=50 iTrainIn=old.dat XYZnewOut=new.xyz")["train"]
    assert extended[:20] == old and len(set(extended)) == 50
    np.testing.assert_allclose(mlpes.read("new.xyz").xyz, grid.xyz[np.array(extended[20:]) - 1], atol=1e-9)
    added = program(f"{line} Ntrain=30 XYZlabelledIn=old.xyz")["train"]
    assert len(added) == 30 and not set(added) & set(old)


def test_slices_in_one_step_equal_mlatoms_three(program, case):
    case("slicing")
    results = program("sample XfileIn=x.dat eqXfileIn=eq.x nslices=3 Ntrain=32 iSubtrainOut=s.dat")
    for name in ("train", "test", "subtrain", "validate"):
        assert results[name] == list(indices(f"expected/i{name}.dat") + 1)


def test_automatic_model_with_uncertainties_and_extrapolations(program, grid):
    write_xyz("far.xyz", grid.numbers, np.array([grid.xyz[0], 3 * grid.xyz[0]]))
    results = program("createMLmodel XYZfile=grid.xyz Yfile=mp2.dat Ntrain=80 symmetry=none MLmodelOut=m.npz")
    assert results["model"]["model"] == "automatic" and len(mlpes.load("m.npz").permutations) == 1
    assert (
        program("useMLmodel MLmodelIn=m.npz XYZfile=far.xyz YuncertaintyFile=u iOutsideOut=o")["outside"] == 1
    )
    assert list(indices("o")) == [1]
    assert 0 < np.loadtxt("u")[0] < np.loadtxt("u")[1]


def test_a_cheaper_level_makes_a_better_whole_surface(program, grid):
    line = (
        "estAccMLmodel XYZfile=grid.xyz Yfile=mp2.dat Ntrain=30 permInvNuclei=3-4-5 permInvKernel prior=mean"
    )
    alone = program(line)["test"]["rmse"]
    assert program(f"{line} baselineYfile=hf.dat MLmodelOut=m.npz")["test"]["rmse"] < alone / 2
    assert not mlpes.load("m.npz").is_correction
    (cheap,) = program(f"{line} baselineYfile=hf.dat Ntrain=400")["cheaper_levels"]
    assert cheap["rmse"] == pytest.approx(
        program(f"{line} Yfile=hf.dat Ntrain=400")["cross_validation"]["rmse"]
    )
    program(
        "createMLmodel deltaLearn XYZfile=grid.xyz Yb=hf.dat Yt=mp2.dat Ntrain=30 sigma=2 MLmodelOut=d.npz"
    )
    assert "bare correction" in program("useMLmodel MLmodelIn=d.npz XYZfile=grid.xyz YestFile=e")["notes"][0]


def test_learning_curve_resumes_but_reuses_nothing_stale(program):
    line = f"learningCurve {DATA} lcNtrains=10,40 lcNrepeats=3,2 lambda=1e-5"
    first = program(f"{line} sigma=0.8 plotOut=curve.svg")
    assert [len(set(size["rmses"])) for size in first["curve"]] == [3, 2]
    lists = "iTrainIn=learningCurve/Ntrain_40/1/itrain.dat iTestIn=learningCurve/Ntrain_40/1/itest.dat"
    assert program(f"estAccMLmodel {DATA} {FIXED} {lists}")["test"]["rmse"] == pytest.approx(
        first["curve"][1]["rmses"][1]
    )
    table = np.loadtxt("learningCurve/mlatomf_KREG_en/lcy.csv", delimiter=",", skiprows=1, usecols=range(4))
    errors = first["curve"][0]["rmses"]
    assert table[0] == pytest.approx([10, np.mean(errors), np.std(errors, ddof=1), 3], rel=1e-5)
    assert program(f"{line} sigma=0.8")["reused"] == 5
    assert program(f"{line} sigma=0.9")["reused"] == 0


def test_python_gives_the_folds_and_the_curve_of_the_command(program):
    data, fixed = mlpes.read("train.xyz", "y.dat"), {"sigma": 2.0, "ridge": 1e-8, "prior": "mean", "seed": 3}
    line = "XYZfile=train.xyz Yfile=y.dat sigma=2 lambda=1e-8 prior=mean seed=3 molDescriptor=ID"
    reported = program(f"estAccMLmodel {line} CVtest NcvTestFolds=3")["cross_validation"]
    found = cross_validate(data, 3, descriptor="ID", **fixed).statistics
    assert reported["rmse"] == pytest.approx(found["rmse"], rel=1e-9)
    assert reported["outliers"][0]["index"] == found["outliers"][0]["index"] + 1
    (size,) = program(f"learningCurve {line} lcNtrains=20 lcNrepeats=2")["curve"]
    curve = learning_curve(data, [20], 2, descriptor="ID", **fixed)
    np.testing.assert_allclose(size["rmses"], curve.errors[0], rtol=1e-9)
