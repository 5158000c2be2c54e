"""sGDML as a peer, through its Python interface."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

from mlpes.krr.blocks import factorise


def _cho_factor(matrix, **_):
    """SciPy's own returns NaN for 1,000 ethanol frames with threads, so sGDML gets ours, which is as fast."""
    if not factorise(matrix.T):
        raise np.linalg.LinAlgError
    return matrix.T, False


def train_sgdml(data, sigma, trainer):
    """A predictor fitted to all of `data`, with the symmetries that sGDML finds itself."""
    from sgdml.predict import GDMLPredict

    dataset = {
        "type": "d", "name": np.array("data"), "theory": np.array("any"),
        "z": data.numbers, "R": data.xyz, "E": data.energies, "F": -data.gradients,
    }  # fmt: skip
    task = trainer.create_task(dataset, len(data), dataset, 0, sig=sigma)
    with patch("scipy.linalg.cho_factor", _cho_factor) if data.xyz.size > 16_000 else nullcontext():
        return GDMLPredict(trainer.train(task), max_processes=2)


def sgdml_trainer():
    """sGDML allows one of these in a process."""
    from sgdml.train import GDMLTrain

    return GDMLTrain(max_processes=2)


def predict_sgdml(predictor, xyz):
    energies, forces = predictor.predict(xyz.reshape(len(xyz), -1))
    return energies, -np.reshape(forces, xyz.shape)
