"""The small regression that a GPU must reproduce before it is used."""

import numpy as np

from mlpes.krr.accelerator import use_accelerator
from mlpes.krr.gpu.agreement import require_agreement
from mlpes.krr.gpu.backend import Gpu
from mlpes.krr.kernels import Kernel
from mlpes.krr.layer import KernelRidge, fit_layer
from mlpes.krr.likelihood import negative_log_likelihood
from mlpes.krr.points import Points
from mlpes.krr.term import Term

POINTS = 300  # several blocks of threads, and several runs of centres


def tried_gpu() -> Gpu:
    """Raises unless the GPU's results are the CPU's."""
    expected = _results()
    try:
        use_accelerator(Gpu(least_rows=0, least_kernels=0))
        found = _results()
    finally:
        use_accelerator(None)
    for name in expected:
        require_agreement(f"the {name} of a small fit", found[name], expected[name])
    return Gpu()


def _results() -> dict[str, np.ndarray]:
    x, new = np.random.default_rng(0).normal(size=(2, POINTS, 3))
    points = Points(x, np.sin(x).sum(1))
    term = Term(Kernel("matern"), np.array([[0, 1, 2], [1, 0, 2]]), np.array([0.8, 0.8, 1.3]), 0.7, True)
    estimator = KernelRidge([term], 0.01, 0.01)
    fit, values, gradients = fit_layer(estimator, points), np.zeros(POINTS), np.zeros(new.shape)
    fit.layer.add_to(new, values, gradients)
    likelihood, (slopes,), _ = negative_log_likelihood(estimator.terms, points, fit.system.ridges)
    return {
        "coefficients": fit.coefficients,
        "predicted values": values,
        "predicted gradients": gradients,
        "leave-one-out errors": fit.leave_one_out().errors,
        "likelihood": np.array(likelihood),
        "likelihood's derivatives": slopes.by_x,
    }
