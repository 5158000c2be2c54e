"""The GPU against the CPU. test_device.py runs these in a new process, simulated or on a real GPU."""

from contextlib import contextmanager
from copy import deepcopy

import cupy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mlpes
from mlpes.cli.main import main
from mlpes.krr import accelerator, device
from mlpes.krr.cholesky import SingularKernel
from mlpes.krr.expansion import Expansion
from mlpes.krr.gpu import backend, factor
from mlpes.krr.kernels import Kernel
from mlpes.krr.layer import KernelRidge, fit_layer
from mlpes.krr.likelihood import negative_log_likelihood
from mlpes.krr.points import Points
from mlpes.krr.settings import KERNEL_NAMES
from mlpes.krr.system import factorise
from mlpes.krr.term import Term

SWAP = np.array([[0, 1, 3], [1, 0, 3]])  # of four features, one of which the term ignores


@pytest.fixture(autouse=True)
def back_to_cpu():
    yield
    device.set_device("cpu")


@contextmanager
def on_gpu():
    """Without the least sizes, and making sure that the GPU was given work."""
    uploads, asarray = [], cupy.asarray
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(accelerator, "_chosen", backend.Gpu(least_rows=0, least_kernels=0))
        patch.setattr(cupy, "asarray", lambda array: uploads.append(1) or asarray(array))
        yield
    assert uploads


def assert_same_on_both(compute, tolerance=1e-9):
    expected = compute()
    with on_gpu():
        found = compute()
    for ours, theirs in zip(found, expected, strict=True):
        assert type(ours) is type(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max(initial=0))


def term_of(name, normalised=True, **parameters):
    return Term(Kernel(name, 1.3, c=2.0, **parameters), SWAP, np.array([0.7, 0.7, 1.2]), 0.6, normalised)


def some_points(count, sloped=False):
    random = np.random.default_rng(count)
    x = random.uniform(0.2, 2, (count, 4))
    if not sloped:
        return Points(x, np.sin(x).sum(1))
    tangents = random.normal(size=(count, 2, 4))
    return Points(x, np.sin(x).sum(1), tangents, np.einsum("igd,id->ig", tangents, np.cos(x)))


def evaluated(function, x, with_gradients=True):
    values, gradients = np.ones(len(x)), np.ones((len(x) * with_gradients, x.shape[1]))
    function.add_to(x, values, gradients)
    return values, gradients


@pytest.mark.parametrize("name", KERNEL_NAMES)
def test_every_kernel_fits_and_predicts(name):
    def compute():
        fit = fit_layer(KernelRidge([term_of(name)], 0.01, 0.01), some_points(7))
        return fit.coefficients, *evaluated(fit.layer, some_points(5).x), fit.leave_one_out().errors

    assert_same_on_both(compute)


@settings(max_examples=6)
@given(st.integers(1, 10), st.integers(5, 7), st.integers(1, 8), st.booleans(), st.booleans(), st.booleans())
def test_any_expansion(centres, count, order, normalised, directed, with_gradients):
    term, random = term_of("matern", normalised, nn=order), np.random.default_rng(0)
    z, directions = random.normal(size=(2, centres, 3))
    expansion = Expansion(term, z, random.normal(size=centres), directions if directed else None)
    assert_same_on_both(lambda: evaluated(expansion, some_points(count).x, with_gradients))


def test_a_lane_takes_several_runs(monkeypatch):
    monkeypatch.setattr(backend, "_BUSY_THREADS", 10)
    z = some_points(3 * backend.loops.RUN + 1).x[:, :3]
    expansion = Expansion(term_of("gaussian"), z, np.cos(z[:, 0]))
    assert_same_on_both(lambda: evaluated(expansion, some_points(5).x))


@pytest.mark.parametrize("name", ["gaussian", "polynomial"])
def test_learning_gradients(name):
    def compute():
        fit = fit_layer(KernelRidge([term_of(name)], 0.01, 0.02), some_points(5, sloped=True))
        return *evaluated(fit.layer, some_points(6).x), *vars(fit.leave_one_out()).values()

    assert_same_on_both(compute)


@pytest.mark.parametrize("sloped", [False, True])
def test_likelihood_of_two_terms(sloped):
    def compute():
        points, terms = some_points(7, sloped), [term_of(name, False) for name in ("gaussian", "matern")]
        value, slopes, by_ridges = negative_log_likelihood(terms, points, points.ridges(0.01, 0.02))
        return value, by_ridges, *(part for term in slopes for part in vars(term).values())

    assert_same_on_both(compute)


def test_factor_against_the_formula():
    x = some_points(12).x
    matrix = np.exp(-0.5 * ((x[:, None] - x) ** 2).sum(2)) + 0.01 * np.eye(12)
    lower, inverse, rows = np.linalg.cholesky(matrix), np.linalg.inv(matrix), np.array([7, 2, 11])
    with on_gpu():
        found, diagonal = factorise([Term.plain(Kernel(), 4)], Points(x, x[:, 0]), np.full(12, 0.01))
    kept = deepcopy(found)
    assert diagonal == pytest.approx(1)
    assert found.log_determinant() == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert found.solve(x[:, 0]) == pytest.approx(inverse @ x[:, 0])
    assert found.inverse_factor() == pytest.approx(np.linalg.inv(lower))
    assert found.inverse_diagonal() == pytest.approx(inverse.diagonal())
    assert found.inverse_block(rows) == pytest.approx(inverse[np.ix_(rows, rows)])
    assert found.inverse() == pytest.approx(inverse)
    assert lower @ kept.whiten(x) == pytest.approx(x)
    assert lower.T @ kept.unwhiten(x) == pytest.approx(x)


def test_surface_with_uncertainties(ch3cl):
    def compute():
        model = mlpes.fit(ch3cl[:8], sigma=0.7, ridge=1e-4, prior="mean")
        return *model.energies_and_gradients(ch3cl.xyz[8:13]), model.uncertainties(ch3cl.xyz[8:13])

    assert_same_on_both(compute, 1e-7)


def test_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points = some_points(6)
    np.savetxt("x.dat", points.x)
    np.savetxt("y.dat", points.y)
    keywords = "createMLmodel XfileIn=x.dat Yfile=y.dat MLmodelOut=m.npz sigma=1 lambda=1e-10 YestFile=e.dat"
    assert main([*keywords.split(), "device=gpu"]) == 0
    assert accelerator.accelerator() is not None
    assert np.loadtxt("e.dat") == pytest.approx(points.y)


def test_singular_matrix():
    with on_gpu(), pytest.raises(SingularKernel, match="raise lambda"):
        factorise([term_of("gaussian")], some_points(5), np.full(5, -0.5))


def test_small_and_wide_work_stays_on_the_cpu(monkeypatch):
    points, term = some_points(6), term_of("gaussian")
    arguments = Expansion(term, points.x[:, :3], points.y), points.x, np.zeros(6), points.x[:0]
    assert backend.Gpu().factorise([term], points, np.ones(6)) is None
    assert not backend.Gpu().add_to(*arguments)
    monkeypatch.setattr(backend, "MOST_WIDTH", 2)
    assert not backend.Gpu(0, 0).add_to(*arguments)
    assert_same_on_both(lambda: [fit_layer(KernelRidge([term], 0.01, 0.01), points).coefficients])


def test_full_memory_leaves_the_fit_to_the_cpu(monkeypatch):
    def full(matrix):
        raise MemoryError

    monkeypatch.setattr(cupy.linalg, "cholesky", full)
    with pytest.warns(UserWarning, match="too large for the GPU"):
        assert_same_on_both(
            lambda: [fit_layer(KernelRidge([term_of("gaussian")], 0.01, 0.01), some_points(5)).coefficients]
        )


def spoil(monkeypatch, owner, name):
    """Give a library call an error the size of single precision's."""
    exact = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given, **options: exact(*given, **options) * (1 + 1e-7))


def test_inexact_gpu_is_refused(monkeypatch):
    spoil(monkeypatch, factor, "solve_triangular")
    with pytest.raises(mlpes.MlpesError, match="disagree on the coefficients of a small fit"):
        device.set_device("gpu")
    assert accelerator.accelerator() is None


def test_failing_gpu_is_refused(monkeypatch):
    def fail(shape):
        raise RuntimeError("no kernel image\nis available")

    monkeypatch.setattr(cupy, "zeros", fail)
    with pytest.raises(mlpes.MlpesError, match=r"cannot run a small fit \(no kernel image is available\)"):
        device.set_device("gpu")
    assert accelerator.accelerator() is None


def test_later_faults_are_caught(monkeypatch):
    points, term = some_points(5), term_of("laplacian")
    spoil(monkeypatch, cupy, "asnumpy")
    with on_gpu(), pytest.raises(mlpes.MlpesError, match="disagree on a factorised kernel matrix"):
        factorise([term], points, np.ones(5))
    with on_gpu(), pytest.raises(mlpes.MlpesError, match="disagree on a sum of kernels"):
        Expansion(term, points.x[:, :3], points.y).values(points.x)
