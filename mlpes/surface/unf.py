"""Reading MLatom's `.unf` models, which then predict as they do in MLatom.

The file holds descriptors, not geometries, so the training geometries are rebuilt from their distances.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from mlpes.descriptors.classic import classic_descriptor
from mlpes.descriptors.descriptor import Descriptor
from mlpes.krr.expansion import Expansion
from mlpes.krr.layer import Layer
from mlpes.krr.regression import Regression
from mlpes.krr.term import Term
from mlpes.molecules.bonds import pair_distances
from mlpes.molecules.elements import SYMBOLS
from mlpes.molecules.matching import order_by_element
from mlpes.molecules.permutations import close_group, parse_permutations
from mlpes.molecules.reading import read_geometries
from mlpes.molecules.units import BOHR
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath
from mlpes.surface.model import Surface
from mlpes.surface.options import FitOptions
from mlpes.surface.theory_level import Examples, TheoryLevel
from mlpes.surface.unf_fields import RETRAIN, Stored, parse_fields
from mlpes.surface.vectors import VectorModel


def read_unf(path: FilePath) -> Surface | VectorModel:
    """The model in a file written by MLatomF. Its energies are taken to be in hartree."""
    try:
        stored = parse_fields(Path(path).read_bytes())
        if stored.descriptor == "Xf":
            values = np.sort(stored.x.reshape(len(stored.x), stored.copies, -1), axis=2)
            if not np.allclose(values, values[:, :1]):
                raise InputError(f"the blocks of its vectors are not reorderings of the first; {RETRAIN}")
            regression = _regression(stored, None)
            return VectorModel(stored.x.shape[1], regression, _info(stored, regression, "KRR"))
        return _surface(stored, Path(path).with_name("eq.xyz"))
    except InputError as error:
        raise InputError(str(error), path) from None


def _regression(stored: Stored, jacobians: np.ndarray | None) -> Regression:
    width = stored.x.shape[1]
    blocks = np.arange(width).reshape(stored.copies, -1) if stored.copies > 1 else None
    term = Term.plain(stored.kernel, width, blocks)
    norms, log_slopes = term.norms(stored.x)
    weights, directions = stored.weights, None
    if jacobians is not None and stored.gradient_weights is not None:
        moves = np.einsum("nc,ncd->nd", stored.gradient_weights, jacobians)
        weights, directions = (
            weights + (moves * log_slopes).sum(axis=1),
            norms[:, None] * term.first_view(moves),
        )
    expansion = Expansion(term, term.first_view(stored.x), norms * weights, directions)
    report = {"kernel": stored.kernel.name, "sigma": stored.kernel.sigma, "lambda": stored.slope_ridge}
    return Regression([Layer(stored.prior, [expansion], stored.ridge, stored.slope_ridge)], [report])


def _info(stored: Stored, regression: Regression, model: str) -> dict[str, Any]:
    inputs = "input vectors" if model == "KRR" else f"{stored.descriptor} descriptor ({stored.arrangement})"
    summary = f"read from MLatom's format: {inputs}, {stored.kernel.name} kernel"
    return {"model": model, "summary": [summary], "layers": regression.reports}


def _surface(stored: Stored, fallback: Path) -> Surface:
    numbers = _elements(stored, fallback)
    permutations = _permutations(stored, numbers)
    # MLatom's invariant kernel is a sum over the blocks of the permuted descriptor, whatever the reference.
    choices: dict[str, Any] = {"descriptor": stored.descriptor, "arrangement": stored.arrangement}
    descriptor = classic_descriptor(
        numbers, FitOptions(**choices, permutations=permutations), stored.reference
    )
    if descriptor.columns.size != stored.x.shape[1]:
        raise InputError(f"its descriptors do not fit a molecule of {len(numbers)} atoms; {RETRAIN}")
    with np.errstate(all="ignore"):
        xyz = _geometries(stored, numbers) if stored.xyz is None else stored.xyz
    if not np.allclose(descriptor.features(xyz), stored.x, rtol=1e-5, atol=0):
        raise InputError(
            f"its descriptors are not those of one molecule, or not as MLatom documents them; {RETRAIN}"
        )
    level = _level(stored, descriptor, xyz)
    if permutations is None or stored.copies == 1 or not _is_symmetric(stored.reference, permutations):
        permutations = np.arange(len(numbers))[None]
    lowest = xyz[level.examples.energies.argmin()]
    return Surface(numbers, "hartree", permutations, lowest, [level], _info(stored, level.regression, "KREG"))


def _level(stored: Stored, descriptor: Descriptor, xyz: np.ndarray) -> TheoryLevel:
    """The labels are not stored, but each is the estimate plus the ridge times the coefficient."""
    learned = stored.gradient_weights is not None
    regression = _regression(stored, descriptor.jacobians(xyz) if learned else None)
    energies, gradients = regression.predict(stored.x), None
    if stored.ridge is not None:
        energies += stored.ridge * stored.weights
    if stored.gradient_weights is not None and stored.has_gradient is not None:
        gradients = descriptor.pull_back(xyz, regression.gradients(stored.x))
        gradients += stored.slope_ridge * stored.gradient_weights.reshape(xyz.shape)
        gradients[~stored.has_gradient] = np.nan
    return TheoryLevel(
        descriptor, regression, Examples(xyz, energies, gradients, has_energies=stored.ridge is not None)
    )


def _elements(stored: Stored, fallback: Path) -> np.ndarray:
    """From the file's end, the Coulomb matrix's diagonal, or the eq.xyz that MLatom would need too."""
    if stored.descriptor == "CM":
        atoms = int(np.sqrt(stored.x.shape[1] / stored.blocks))
        stored.numbers = _charges(stored.x[:1], atoms)[0]
    elif stored.numbers is None:
        if not fallback.exists():
            raise InputError(
                f"this MLatom model does not say what its atoms are; put the molecule in {fallback}"
            )
        molecule = read_geometries(fallback, length_unit="Angstrom")
        stored.numbers, stored.reference = molecule.numbers, molecule.xyz[0]
        warnings.warn(f"the MLatom model does not hold its molecule, so {fallback} is used", stacklevel=2)
    if not ((stored.numbers > 0) & (stored.numbers < len(SYMBOLS))).all():
        raise InputError(f"this MLatom model is damaged, or for molecules of differing size; {RETRAIN}")
    return stored.numbers


def _charges(x: np.ndarray, atoms: int) -> np.ndarray:
    diagonal = np.clip(x[:, : atoms**2 : atoms + 1], 0, 1e6)
    return np.rint((2 * diagonal) ** (1 / 2.4)).astype(int)


def _permutations(stored: Stored, numbers: np.ndarray) -> np.ndarray | None:
    if stored.arrangement != "permuted":
        return None
    if stored.permutations is None:
        return parse_permutations(numbers, stored.nuclei, stored.groups)
    if not stored.permutations.size or any(
        sorted(row) != list(range(len(numbers))) for row in stored.permutations
    ):
        raise InputError(f"its permutations are not of all {len(numbers)} atoms; {RETRAIN}")
    if stored.copies > 1 and close_group(stored.permutations, stored.copies) is None:
        raise InputError(f"its permutations are not a group; {RETRAIN}")
    return stored.permutations


def _is_symmetric(reference: np.ndarray | None, permutations: np.ndarray) -> bool:
    return reference is None or np.allclose(
        pair_distances(reference[permutations]), pair_distances(reference)
    )


def _geometries(stored: Stored, numbers: np.ndarray) -> np.ndarray:
    """Geometries with the distances in the descriptors, by classical multidimensional scaling."""
    atoms, x = len(numbers), stored.x
    first, second = np.triu_indices(atoms, 1)
    charges = np.broadcast_to(numbers, (len(x), atoms))
    if stored.descriptor == "CM":
        charges = _charges(x, atoms)
        distances = BOHR * charges[:, first] * charges[:, second] / x[:, first * atoms + second]
    else:
        scales = (
            1.0 if stored.descriptor == "ID" or stored.reference is None else pair_distances(stored.reference)
        )
        distances = scales / x[:, : len(first)]
    squares, centring = np.zeros((len(x), atoms, atoms)), np.eye(atoms) - 1 / atoms
    squares[:, first, second] = squares[:, second, first] = np.nan_to_num(distances).clip(0, 1e6) ** 2
    sizes, axes = np.linalg.eigh(-0.5 * centring @ squares @ centring)
    xyz = np.zeros((len(x), atoms, 3))
    xyz[:, :, : min(atoms, 3)] = (axes * np.sqrt(sizes.clip(0))[:, None])[:, :, -3:]
    return np.take_along_axis(xyz, order_by_element(charges, numbers)[:, :, None], axis=1)
