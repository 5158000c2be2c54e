"""From data sets with dipoles to a dipole surface."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from mlpes.geometry.exchanges import Symmetry
from mlpes.geometry.potential import Potential
from mlpes.krr.system import exact_limit
from mlpes.molecules.bonds import spread_sample
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.elements import atom_names
from mlpes.runtime.errors import InputError
from mlpes.runtime.progress import progress
from mlpes.sampling.choosing import sample
from mlpes.surface.checks import check_training_data, has_dipoles
from mlpes.surface.dipoles import checks
from mlpes.surface.dipoles.model import DipoleLevel, DipoleSurface
from mlpes.surface.dipoles.origins import origin_points, origin_shift
from mlpes.surface.dipoles.problem import DipoleProblem, rows_of_dipole
from mlpes.surface.dipoles.screening import rough_model
from mlpes.surface.dipoles.solving import solve
from mlpes.surface.dipoles.tuning import tune_dipoles
from mlpes.surface.options import FitOptions
from mlpes.surface.suspects import Suspect, renumbered
from mlpes.surface.theory_level import Examples, shared_rows
from mlpes.surface.tuning.problem import Problem

_MOST_ROWS = 15_000  # 0.9 GB, and some seconds on two cores
_MOST_SAMPLED = 100_000  # geometries that a balanced sample is drawn from


class EnergyModel(Potential, Protocol):
    """What a fitted surface tells its dipoles."""

    @property
    def charge(self) -> int: ...

    @property
    def permutations(self) -> np.ndarray: ...

    @property
    def training_xyz(self) -> np.ndarray: ...


def fit_dipole_surface(model: EnergyModel, sets: Sequence[Dataset], options: FitOptions) -> DipoleSurface:
    """The first set that has dipoles is learned, and each later one as a correction to those before it."""
    model.require_whole("a dipole surface")
    for data in sets:
        if not np.array_equal(data.numbers, model.numbers):
            raise InputError(
                f"the dipoles are of the atoms {' '.join(atom_names(data.numbers))}, but the model has "
                f"{' '.join(atom_names(model.numbers))}; read them with like=model"
            )
        check_training_data(data, "dipoles")
    if not any(map(has_dipoles, sets)):
        raise InputError("the data set has no dipoles to learn")
    charges = {model.charge, *(data.charge for data in sets)} - {0}
    if len(charges) > 1:
        raise InputError(f"the energies and dipoles state different charges: {sorted(charges)}")
    surface = DipoleSurface(model.numbers, int(sum(charges)), [])
    for number, data in enumerate(sets):
        if has_dipoles(data):
            level = _fit_level(model, surface, data, options)
            suspects = [replace(suspect, level=number) for suspect in level.suspects]
            surface = replace(surface, levels=[*surface.levels, replace(level, suspects=suspects)])
    return surface


def _fit_level(model: EnergyModel, below: DipoleSurface, data: Dataset, options: FitOptions) -> DipoleLevel:
    """What these dipoles add to the levels `below`."""
    numbers, charge, given = model.numbers, below.charge, np.asarray(data.dipoles, float)
    known = np.flatnonzero(~np.isnan(given[:, 0]))
    rows = _affordable_rows(data, known)
    base, symmetry = _geometries(model, data, rows, options)
    rows, xyz = rows[base.places], base.examples.xyz
    origin: str = options.dipole_origin
    problem = DipoleProblem(
        base, symmetry, given[rows] + origin_shift(numbers, xyz, charge, origin, "charge")
    )
    if not below.levels:
        checks.require_enough(problem, numbers, model.training_xyz)
    with progress("Dipoles") as advance:
        if options.check_labels:
            problem, origin = _about_verified_origin(problem, numbers, charge, origin)
            checks.require_plausible_size(numbers, xyz, problem.dipoles, charge)
        rough, problem = rough_model(problem)
        if options.check_labels:
            checks.require_same_axes(rough, problem, advance)
        dipoles = given[rows] + origin_shift(numbers, xyz, charge, origin, "coordinates")
        if below.levels:
            problem = rough_model(DipoleProblem(base, symmetry, dipoles - _cheaper_dipoles(below, xyz)))[1]
        chosen, wrong = tune_dipoles(problem, advance)
        solution = solve(chosen, problem.without(np.array(list(wrong), int)), numbers)
    errors = np.full(given.shape, np.nan)
    errors[rows], dipoles[list(wrong)] = solution.held_out_errors, np.nan
    suspects = renumbered([Suspect(row, size, "dipole") for row, size in wrong.items()], rows)
    info = solution.info | {"given": len(known), "origin": origin}
    return DipoleLevel(chosen.descriptor, solution.charges, xyz, dipoles, errors, suspects, info)


def _geometries(
    model: EnergyModel, data: Dataset, rows: np.ndarray, options: FitOptions
) -> tuple[Problem, Symmetry]:
    """The geometries at `rows` with their weights and the model's energies, and their symmetry."""
    xyz = np.ascontiguousarray(np.asarray(data.xyz, float)[rows])
    noise = None if data.weights is None else 1 / np.asarray(data.weights, float)[rows]
    # A classic model may have no symmetry, but exchanging like atoms never changes a dipole.
    permutations = model.permutations if len(model.permutations) > 1 else None
    own = FitOptions(permutations=permutations, check_labels=options.check_labels, seed=options.seed)
    return Problem.of(model.numbers, Examples(xyz, model.energies(xyz), noise=noise), own, model.unit)


def _affordable_rows(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """These `rows`, or if they are too many for an exact fit, a balanced sample of them."""
    most = min(_MOST_ROWS, exact_limit()) // rows_of_dipole(len(data.numbers))
    if len(rows) <= most:
        return rows
    rows = spread_sample(rows, _MOST_SAMPLED)
    return rows[np.sort(sample(Dataset(data.numbers, np.asarray(data.xyz, float)[rows]), most))]


def _about_verified_origin(
    problem: DipoleProblem, numbers: np.ndarray, charge: int, origin: str
) -> tuple[DipoleProblem, str]:
    """The problem and the origin of its labels, once they obey the sum rule of the charge."""
    excess = checks.unexplained_charge(problem, origin_points(numbers, problem.xyz, "charge"))
    if not excess:
        return problem, origin
    found = excess + charge * (origin == "coordinates")
    # In a molecule of one element all centres coincide, so a point that moves with it needs no name.
    if origin == "coordinates" and checks.is_charge(found, 0) and len(set(numbers)) == 1:
        shift = origin_shift(numbers, problem.xyz, charge, "charge", origin)
        return replace(problem, dipoles=problem.dipoles + shift), "mass"
    raise checks.sum_rule_error(found, charge, origin)


def _cheaper_dipoles(below: DipoleSurface, xyz: np.ndarray) -> np.ndarray:
    """The cheaper level's labels if it has all these geometries, since they leave a smoother difference.

    Otherwise, and for labels that it set aside, its estimates.
    """
    cheaper, estimates = below.levels[-1], below.dipoles(xyz)
    if (rows := shared_rows(xyz, cheaper.xyz)) is None:
        return estimates
    return np.where(np.isnan(cheaper.dipoles[rows]), estimates, cheaper.dipoles[rows])
