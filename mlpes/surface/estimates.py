"""What a surface or a model of vectors says about many points, gathered by name."""

from collections.abc import Collection
from typing import Any

import numpy as np

Estimates = dict[str, np.ndarray]  # Each has one row for each point; "layers" holds running sums in columns.


def estimate(model: Any, inputs: np.ndarray, quantities: Collection[str] = ()) -> Estimates:
    """The "values" at geometries (n, atoms, 3) or vectors (n, D), and any other `quantities`.

    Those are "gradients" and "layers", and for geometries also "uncertainties", "outside" and, if the model
    has them, "dipoles".
    """
    surface = inputs.ndim == 3
    found: Estimates = {}
    if "gradients" in quantities and surface:
        found["values"], found["gradients"] = model.energies_and_gradients(inputs)
    elif "gradients" in quantities:
        found["gradients"] = model.gradients(inputs)
    if "layers" in quantities:
        found["layers"] = (model.layer_energies if surface else model.layer_values)(inputs).T
        found.setdefault("values", found["layers"][:, -1])
    if "values" not in found:
        found["values"] = model.energies(inputs) if surface else model.predict(inputs)
    if "uncertainties" in quantities:
        found["uncertainties"] = model.uncertainties(inputs)
    if "outside" in quantities and surface:
        found["outside"] = model.outside(inputs).astype(float)
    if "dipoles" in quantities and surface and model.has_dipoles:
        found["dipoles"] = model.dipoles(inputs)
    return found


def scattered(parts: list[tuple[np.ndarray, Estimates]], total: int) -> Estimates:
    """Estimates for disjoint sets of rows, joined into arrays over all points, with NaN for the rest."""
    joined: Estimates = {}
    for rows, part in parts:
        for name, found in part.items():
            if name not in joined:
                joined[name] = np.full((total, *found.shape[1:]), np.nan)
            joined[name][rows] = found
    return joined
