"""What a data set must satisfy before anything is fitted to it."""

import numpy as np

from mlpes.molecules.dataset import Dataset
from mlpes.molecules.permutations import close_group
from mlpes.molecules.plausibility import coincident_atoms
from mlpes.runtime.errors import InputError

MOST_ATOMS = 50
MOST_PERMUTATIONS = 5040


def check_training_data(data: Dataset, learn: str) -> None:
    """`learn` is "values", "gradients", "both" or "dipoles"."""
    atoms, count = len(data.numbers), len(data)
    if not 2 <= atoms <= MOST_ATOMS:
        raise InputError(f"surfaces are for molecules of 2 to {MOST_ATOMS} atoms, not {atoms}")
    if not count:
        raise InputError("there are no training points")
    if data.energies is None and learn in ("values", "both"):
        raise InputError("the data set has no energies to learn")
    if learn in ("gradients", "both") and (data.gradients is None or np.isnan(data.gradients).all()):
        raise InputError("the data set has no gradients to learn")
    shapes = {
        "xyz": (count, atoms, 3),
        "energies": (count,),
        "gradients": (count, atoms, 3),
        "weights": (count,),
        "dipoles": (count, 3),
    }
    for name, shape in shapes.items():
        if getattr(data, name) is None:
            continue
        part = np.asarray(getattr(data, name), dtype=float)
        if part.shape != shape:
            raise InputError(f"expected {name} of shape {shape}, not {part.shape}")
        rows = part.reshape(count, -1)
        usable = np.isfinite(rows).all(1) | (np.isnan(rows).all(1) & (name in ("gradients", "dipoles")))
        _require(usable, f"has {name} that are not finite")
    if data.weights is not None:
        _require(np.asarray(data.weights) > 0, "has a weight that is not positive")
    xyz = np.asarray(data.xyz, float)
    if clash := coincident_atoms(xyz):
        raise InputError(f"training point {clash[0] + 1} has another atom on top of atom {clash[2] + 1}")


def has_dipoles(data: Dataset) -> bool:
    return data.dipoles is not None and not np.isnan(data.dipoles).all()


def _require(valid: np.ndarray, problem: str) -> None:
    if not valid.all():
        raise InputError(f"training point {np.argmin(valid) + 1} {problem}")


def checked_permutations(numbers: np.ndarray, permutations: np.ndarray | None) -> np.ndarray | None:
    """The group that the permutations generate, in their own order if they are one already."""
    if permutations is None:
        return None
    permutations, identity = np.atleast_2d(np.asarray(permutations, dtype=np.int64)), np.arange(len(numbers))
    if permutations.shape[1:] != identity.shape or (np.sort(permutations, axis=1) != identity).any():
        raise InputError(f"each permutation must list the atoms 0 to {len(numbers) - 1} once")
    if (numbers[permutations] != numbers).any():
        raise InputError("a permutation exchanges atoms of different elements")
    group = close_group(permutations, MOST_PERMUTATIONS)
    if group is None:
        raise InputError(f"the permutations generate more than {MOST_PERMUTATIONS:,} atom orders")
    whole = len(np.unique(permutations, axis=0)) == len(permutations) == len(group)
    return permutations if whole and (permutations[0] == identity).all() else group
