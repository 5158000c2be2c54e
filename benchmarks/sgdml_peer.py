"""sGDML as a peer, through its Python interface."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np


def _cho_factor(matrix, **_):
    """SciPy's own returns NaN for 1,000 ethanol frames with threads, so sGDML gets ours, which is as fast."""
    from mlpes.krr.blocks import factorise

    if not factorise(matrix.T):
        raise np.linalg.LinAlgError
    return matrix.T, False


def fit_sgdml(data, sigma, trainer, permutations=None):
    """A model of all of `data`. Without `permutations`, sGDML finds the symmetries itself."""
    dataset = {
        "type": "d", "name": np.array("data"), "theory": np.array("any"),
        "z": data.numbers, "R": data.xyz, "E": data.energies, "F": -data.gradients,
    }  # fmt: skip
    task = trainer.create_task(dataset, len(data), dataset, 0, sig=sigma, perms=permutations)
    with patch("scipy.linalg.cho_factor", _cho_factor) if data.xyz.size > 16_000 else nullcontext():
        return trainer.train(task)


def train_sgdml(data, sigma, trainer):
    from sgdml.predict import GDMLPredict

    return GDMLPredict(fit_sgdml(data, sigma, trainer), max_processes=2)


def sgdml_trainer():
    """sGDML allows one of these in a process."""
    from sgdml.train import GDMLTrain

    return GDMLTrain(max_processes=2)


def predict_sgdml(predictor, xyz):
    energies, forces = predictor.predict(xyz.reshape(len(xyz), -1))
    return energies, -np.reshape(forces, xyz.shape)
