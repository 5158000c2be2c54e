"""Refusing dipoles whose unit, origin or axes are not those that were stated."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from mlpes.krr.components import ComponentSystem
from mlpes.krr.layer import KernelRidge, fit_stably
from mlpes.krr.points import Points
from mlpes.molecules.bonds import pair_distances
from mlpes.molecules.units import DIPOLE_UNITS, dipole_in_debye
from mlpes.runtime.errors import InputError
from mlpes.runtime.progress import Advance
from mlpes.runtime.threads import blas_for
from mlpes.surface.dipoles.likelihood import most_likely
from mlpes.surface.dipoles.origins import E_ANGSTROM
from mlpes.surface.dipoles.problem import DipoleHyperparameters, DipoleProblem
from mlpes.surface.dipoles.screening import NEGLIGIBLE, ROUGH_ROWS, SCAN_LOG_RIDGES, SCAN_SCALES
from mlpes.surface.tuning.screening import FEWEST
from mlpes.surface.unmoved import Unmoved

# Elementary charges at a molecule's two ends that would make its dipole. Alkali halides have 0.7 to 0.85, and
# the oxides of calcium and strontium about 1.
_LARGEST_CHARGE, _LEAST_CHARGE = 1.5, 1e-7
_POLAR = 0.01  # Angstrom between the centre of nuclear charge and the centroid, where no symmetry joins them
_ORIGIN_ROWS, _ORIGIN_LOG_RIDGE = 450, -11.0
_MOVING = 0.005  # Angstrom of the molecule's position that its shape must leave open, to show the origin
_CLEARLY = 3.0  # the factor by which another charge must lower the errors
_SAME_CHARGE = 0.1  # share within which a measured charge is a given one
_TURNED = 4.0  # times the error of the lengths alone, which right dipoles stay near
_FEW_POINTS, _ENOUGH_POINTS = 4, 10  # for each internal coordinate; with few, that bar is twice as high
_ASKEW = 0.01  # radians; errors in direction below this are no sign of other axes
_UNRELATED, _FEWEST_UNRELATED = 0.7, 30  # the share of the lengths' spread that stays unexplained; points
_OR_LEAVE_OUT = "or leave them out with $dipoleKey=none"


def require_enough(problem: DipoleProblem, numbers: np.ndarray, of_energies: np.ndarray) -> None:
    """Refuse dipoles that say nothing of a direction in which the energies' geometries move.

    In a plane, for instance, four charges have a combination without any dipole, which decides the
    derivative across the plane.
    """
    count, needed = len(problem.xyz), min(len(of_energies), problem.base.examples.freedom + 2)
    if count < needed:
        raise InputError(
            f"a dipole surface of this molecule needs at least {needed} dipoles, not {count}",
            remedy=f"compute more, {_OR_LEAVE_OUT}",
        )
    unmoved = Unmoved.of(numbers, problem.xyz, problem.symmetry.permutations, problem.symmetry.bonds)
    if unmoved and unmoved.left_by(of_energies).any():
        raise InputError(
            f"the dipoles lack a direction that the energies have: wherever one is given, {unmoved.names[0]}",
            remedy=f"add some that move there, {_OR_LEAVE_OUT}",
        )


def require_plausible_size(numbers: np.ndarray, xyz: np.ndarray, dipoles: np.ndarray, charge: int) -> None:
    """Refuse `dipoles`, about the centre of nuclear charge, that no molecule of this size can have."""
    charges = np.linalg.norm(dipoles, axis=1) / (E_ANGSTROM * pair_distances(xyz).max(axis=1))
    offsets = np.linalg.norm((numbers / numbers.sum() - 1 / len(numbers)) @ xyz, axis=1)
    if np.median(charges) > _LARGEST_CHARGE + abs(charge):
        problem = (
            f"too large: they would take charges of {np.median(charges):.3g} e at the molecule's two ends"
        )
    elif charges.max() < _LEAST_CHARGE and offsets.max() > _POLAR:
        problem = (
            f"too small: none exceeds {np.abs(dipoles).max():.1g} debye, although no symmetry forbids one"
        )
    else:
        return
    raise InputError(
        f"the dipoles are {problem}", remedy=f"state their unit with $dipoleUnit=, {_OR_LEAVE_OUT}"
    )


def unexplained_charge(problem: DipoleProblem, centres: np.ndarray) -> float:
    """The charge q for which the dipoles less q times the `centres` (n, 3) depend on the shape alone.

    The derivatives of a dipole add up to the molecule's charge, so this is zero if the charge, the unit and
    the origin are as stated. It is also zero where the geometries cannot tell, because their position
    follows from their shape. Errors are linear in the labels, so q is the slope of the dipoles' leave-one-out
    errors against those of the centres.
    """
    rows = problem.subset(_ORIGIN_ROWS)
    if len(rows) < FEWEST:
        return 0.0
    chosen = replace(problem.first_guess(), log_ridge=_ORIGIN_LOG_RIDGE)
    errors = _left_out(chosen, problem, rows)
    moves = _left_out(chosen, replace(problem, dipoles=E_ANGSTROM * centres), rows)
    squares = (moves**2).sum(axis=1)
    if math.sqrt(np.median(squares)) < _MOVING * E_ANGSTROM:
        return 0.0
    charge = float(np.median((errors * moves).sum(axis=1) / (squares + 1e-300)))
    clear = _CLEARLY * _typical(errors - charge * moves) < _typical(errors)
    return charge if clear and abs(charge) > _SAME_CHARGE else 0.0


def is_charge(found: float, charge: float) -> bool:
    return abs(found - charge) < _SAME_CHARGE * (abs(charge) or 1.0)


def sum_rule_error(found: float, charge: int, origin: str) -> InputError:
    """For dipoles that move with the molecule as those of the charge `found` would."""
    if origin != "coordinates":
        return InputError(
            f"the dipoles change when the molecule is shifted, so they are not about its centre of {origin}",
            remedy="leave out $dipoleOrigin=",
        )
    if charge and is_charge(found, 0):
        return InputError(
            "the ion's dipoles do not change when it is shifted, so their origin moves with it",
            remedy="say which with $dipoleOrigin=mass or $dipoleOrigin=charge (the centre of nuclear charge)",
        )
    problem = (
        f"shifting the molecule changes the dipoles as a charge of {found:+.2f} would, not of {charge:+d}"
    )
    for taken, true in product(DIPOLE_UNITS, repeat=2):
        if charge and is_charge(found, charge * dipole_in_debye(taken) / dipole_in_debye(true)):
            return InputError(
                problem, remedy=f"they seem to be in {true} but read as {taken}: see $dipoleUnit="
            )
    if round(found) and is_charge(found, round(found)):
        return InputError(problem, remedy=f"state the charge with $charge={round(found)}")
    return InputError(problem, remedy="check $charge= and $dipoleUnit=")


def require_same_axes(rough: DipoleHyperparameters, problem: DipoleProblem, advance: Advance) -> None:
    """Refuse dipoles whose lengths follow the geometries far better than their directions do.

    A length does not depend on the axes. If not even the lengths follow, the dipoles are of other geometries.
    """
    rows, freedom = problem.subset(ROUGH_ROWS), problem.base.examples.freedom
    lengths = np.linalg.norm(problem.dipoles[rows], axis=1)
    length = float(np.median(lengths))
    if len(rows) < FEWEST or length < NEGLIGIBLE:
        return
    harmless, of_vectors = max(NEGLIGIBLE, _ASKEW * length), _typical(_left_out(rough, problem, rows))
    if of_vectors < harmless:
        return
    # The square is learned, since it is smooth also where a dipole vanishes.
    of_lengths = _scalar_error(problem, rows, lengths**2) / (2 * length)
    unexplained = _UNRELATED * np.median(np.abs(lengths - length))
    if of_lengths < unexplained:
        allowed = max(harmless, _TURNED * (1 + _FEW_POINTS * freedom / len(rows)) * of_lengths)
        if of_vectors > allowed:  # A tuned model has the last word.
            tuned = most_likely(problem.first_guess(), problem, rows, advance)
            of_vectors = min(of_vectors, _typical(_left_out(tuned, problem, rows)))
        if of_vectors > allowed:
            raise InputError(
                "the dipoles are not along the axes of their geometries: their lengths can be learned to "
                f"{of_lengths:.2g} debye, but their directions leave {of_vectors:.2g}. Many programs turn a "
                "molecule into a standard orientation unless they are told not to",
                remedy=f"give the geometries as the program turned them, {_OR_LEAVE_OUT}",
            )
    elif of_vectors > unexplained and len(rows) >= max(_FEWEST_UNRELATED, _ENOUGH_POINTS * freedom):
        raise InputError(
            "the dipoles do not belong to their geometries: not even their lengths can be learned",
            remedy=f"check that both are in the same order, {_OR_LEAVE_OUT}",
        )


def _scalar_error(problem: DipoleProblem, rows: np.ndarray, values: np.ndarray) -> float:
    """The median leave-one-out error of an invariant, with the best of the rough kernels."""
    start, sizes = problem.first_guess(), []
    points = Points(start.descriptor.features(problem.xyz[rows]), values)
    for scale, ridge in product(SCAN_SCALES, SCAN_LOG_RIDGES):
        estimator = KernelRidge(
            [replace(start, scales=scale * start.scales).term], math.exp(ridge), 0.0, "mean"
        )
        sizes.append(np.median(np.abs(fit_stably(estimator, points).leave_one_out().errors)))
    return float(min(sizes))


def _left_out(chosen: DipoleHyperparameters, problem: DipoleProblem, rows: np.ndarray) -> np.ndarray:
    points = problem.components(chosen, rows)
    with blas_for(points.rows):
        return problem.error_vectors(ComponentSystem(chosen.term, points).leave_one_out(), rows)


def _typical(vectors: np.ndarray) -> float:
    return float(np.median(np.linalg.norm(vectors, axis=1)))
