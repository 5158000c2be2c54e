"""A fitted potential energy surface."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from mlpes.molecules.dataset import Dataset
from mlpes.molecules.elements import formula
from mlpes.molecules.units import conversion
from mlpes.runtime.archive import write_archive
from mlpes.runtime.errors import FitError, InputError
from mlpes.runtime.files import FilePath
from mlpes.runtime.threads import run_blas_chunks, run_chunks
from mlpes.surface.coverage import Coverage
from mlpes.surface.dipoles.model import DipoleSurface
from mlpes.surface.error_model import ErrorModel
from mlpes.surface.options import FitOptions
from mlpes.surface.suspects import Suspect, announce
from mlpes.surface.theory_level import TheoryLevel
from mlpes.surface.unmoved import Unmoved

_STREAM = 50_000  # geometries whose features are held at once
_HESSIAN_NUMBERS = 200_000  # second derivatives in the features that one thread holds at once


@dataclass(frozen=True, eq=False, repr=False)
class Surface:
    """A fitted potential energy surface, as `fit`, `fit_delta` and `load` give it.

    Methods take geometries (n, atoms, 3) in Angstrom, with the atoms in the order of `numbers`; one geometry
    (atoms, 3) counts as n = 1. They raise InputError for another shape, for coordinates that are not finite,
    and where coinciding atoms leave an energy undefined.

    Attributes
    ----------
    numbers : ndarray of shape (atoms,)
        The atomic numbers.
    unit : str
        Of the energies, which is that of the training data.
    permutations : ndarray of shape (P, atoms)
        The atom orders that leave the energy unchanged, the identity first.
    reference : ndarray of shape (atoms, 3)
        The training geometry of lowest energy.
    levels : sequence of TheoryLevel
        The functions whose sum the surface is, one for each level of theory, cheapest first.
    info : dict
        The kind of "model", a "summary" in words, and each of the "layers" with its hyperparameters.
    is_correction : bool
        Whether this is only the difference between two levels.
    check_shift : bool
        Whether a classic model's `suspects` are to look for shifted labels too. It is not saved.
    dipole_surface : DipoleSurface or None
        What `dipoles` evaluates.
    """

    numbers: np.ndarray
    unit: str
    permutations: np.ndarray
    reference: np.ndarray
    levels: Sequence[TheoryLevel]
    info: dict[str, Any]
    is_correction: bool = False
    check_shift: bool = True
    dipole_surface: DipoleSurface | None = None
    fitted: ClassVar[bool] = True

    def __repr__(self) -> str:
        return f"<Surface of {self.formula}: {self.info['model']}, {len(self.training_xyz)} points>"

    @property
    def charge(self) -> int:
        """The charge that the training data stated, else 0."""
        return self.dipole_surface.charge if self.dipole_surface else self.info.get("charge", 0)

    @property
    def open_shell(self) -> bool:
        """Whether the training data stated unpaired electrons, or the molecule has an odd number."""
        return bool(self.info.get("spin") or (self.numbers.sum() - self.charge) % 2)

    @property
    def formula(self) -> str:
        """The molecule's formula, such as H3+."""
        return formula(self.numbers, self.charge)

    @property
    def training_xyz(self) -> np.ndarray:
        """The geometries that the cheapest level was given, in their order."""
        first = self.levels[0]
        return first.among_given(first.examples.xyz, first.suspect_xyz)

    @cached_property
    def suspects(self) -> list[Suspect]:
        """The training labels that the others contradict.

        The automatic model has set them aside. The classic model has learned them, as MLatom would, and
        looks for them when this is first asked.
        """
        found = []
        for number, level in enumerate(self.levels):
            own = level.suspects
            if self.info["model"] != "automatic" and self.info.get("check_labels", True):
                from mlpes.surface.tuning.rough import rough_suspects

                correction = self.is_correction or number > 0
                own = rough_suspects(self.numbers, level.examples, self.unit, correction, self.check_shift)
            found += [replace(suspect, level=number) for suspect in own]
        return found

    @cached_property
    def error_models(self) -> list[ErrorModel]:
        """One for each level."""
        return [ErrorModel(level, self.numbers, self.permutations, self._bonds) for level in self.levels]

    @cached_property
    def _bonds(self) -> np.ndarray:
        """(atoms, atoms), as the automatic model found them; a model file does not hold them."""
        from mlpes.geometry.exchanges import find_symmetry

        examples = self.levels[0].examples
        xyz = examples.xyz[examples.canonical_order()]
        return find_symmetry(self.numbers, xyz, permutations=self.permutations).bonds

    @property
    def held_out_errors(self) -> np.ndarray | None:
        """Estimate - label at each training point of the last level, as a new geometry would find it.

        Scattered points are left out singly, the planes of a grid and the stretches of a trajectory whole.

        Returns
        -------
        ndarray of shape (n,), or None
            In `unit` and in the order of the training data. Points that were never held out, such as
            suspects, have NaN. A classic model has none unless it was fitted with `cross_validate`.
        """
        errors = self.error_models[-1].held_out_errors()
        return None if errors is None else self.levels[-1].among_given(errors)

    @property
    def leave_one_out_errors(self) -> np.ndarray | None:
        """As `held_out_errors`, but leaving points out singly, which flatters grids and trajectories.

        A suspect has its error in the fit that found it.
        """
        last = self.levels[-1]
        if last.regression.held_out_errors is None:
            return None
        of_suspects = [-suspect.deviation * conversion("cm-1", self.unit) for suspect in last.suspects]
        return last.among_given(last.regression.held_out_errors, of_suspects)

    @cached_property
    def unmoved(self) -> Unmoved:
        """The directions that the training data never moved; false if there are none."""
        return Unmoved.of(self.numbers, self.levels[0].examples.xyz, self.permutations, self._bonds)

    def without_guard(self) -> Surface:
        """The same model without the wall that rises beyond its data."""
        return replace(self, levels=[replace(level, guard=None) for level in self.levels])

    def with_closed_wells(self, seed: int = 0) -> Surface:
        """The same model after the search for false wells, if it was fitted with `close_wells=False`."""
        from mlpes.surface.wells import without_false_wells

        first = self.levels[0]
        if not self.info.get("open_wells") or first.guard is None or self.is_correction:
            return self
        energies = first.evaluate(first.examples.xyz, with_gradients=False)[0]
        closed = without_false_wells(first, self._coverage, energies, seed)
        return replace(self, levels=[closed, *self.levels[1:]], info=self.info | {"open_wells": False})

    def require_smooth(self) -> None:
        """Refuse a kernel with cusps: a Hessian knows nothing of the curvature that sits in them."""
        for level in self.levels:
            kernel = level.regression.layers[0].expansions[0].term.kernel
            if not kernel.twice_differentiable:
                raise InputError(
                    f"this model's {kernel.name} kernel has cusps, so it has no frequencies; "
                    "train with the Gaussian kernel or the automatic model"
                )
            if level.descriptor.sorting is not None:
                warnings.warn(
                    "a sorted descriptor has kinks wherever like atoms are equivalent, so at a symmetric "
                    "geometry its frequencies are unreliable; the invariant kernel has none",
                    stacklevel=3,
                )

    def require_all_directions(self, purpose: str, stationary: np.ndarray | None = None) -> None:
        """Refuse a purpose that rests on a direction which the data never moved.

        A `stationary` geometry does not where its symmetry forbids any force that way, as across a plane.
        """
        if self.unmoved and (stationary is None or not self.unmoved.kept_by_symmetry(stationary)):
            raise FitError(
                f"{purpose} would rest on a direction that was never sampled: {self.unmoved}. "
                "Add geometries that move there, and train again"
            )

    def require_whole(self, purpose: str) -> None:
        """Refuse a bare correction for a purpose that needs a whole surface."""
        if self.is_correction:
            raise InputError(
                f"{purpose} needs a whole surface, but this model is only the difference between two levels "
                "(deltaLearn); train baseline and correction as one model instead"
            )

    @property
    def has_dipoles(self) -> bool:
        """Whether the model was trained on dipoles too."""
        return self.dipole_surface is not None

    @property
    def held_out_dipole_errors(self) -> np.ndarray | None:
        """(n, 3) in debye: as `held_out_errors`, for the last data set that had dipoles; None without any."""
        return self.dipole_surface.levels[-1].held_out_errors if self.dipole_surface else None

    @property
    def dipole_suspects(self) -> list[Suspect]:
        """The training dipoles that the others contradict, and that were set aside."""
        levels = self.dipole_surface.levels if self.dipole_surface else ()
        return [suspect for level in levels for suspect in level.suspects]

    def with_dipoles(self, data: Dataset) -> Surface:
        """The same energies, with a dipole surface learned from other data. `fit_dipoles` has more options.

        Parameters
        ----------
        data : Dataset
            Any geometries of this molecule, in its order of atoms, with `dipoles`. Their method may differ
            from that of the model's energies; energies in `data` are not used.

        Returns
        -------
        Surface
            The new dipoles take the place of any that the model had.

        Raises
        ------
        InputError
            As for `fit_dipoles`.
        """
        from mlpes.surface.dipoles.fitting import fit_dipole_surface

        learned = replace(self, dipole_surface=fit_dipole_surface(self, [data], FitOptions()))
        announce(learned.dipole_suspects)
        return learned

    def dipoles(self, xyz: np.ndarray) -> np.ndarray:
        """The dipole moment of each geometry, from negative to positive charge.

        Parameters
        ----------
        xyz : ndarray of shape (n, atoms, 3)
            In Angstrom.

        Returns
        -------
        ndarray of shape (n, 3)
            In debye, along the axes of `xyz`. An ion's are about the origin of those coordinates.

        Raises
        ------
        InputError
            If the model has no dipoles.
        """
        return _finite(self._dipoles.dipoles(self._checked(xyz)))

    def dipole_derivatives(self, xyz: np.ndarray) -> np.ndarray:
        """The analytic derivatives of each dipole moment: the atomic polar tensors.

        Parameters
        ----------
        xyz : ndarray of shape (n, atoms, 3)
            In Angstrom.

        Returns
        -------
        ndarray of shape (n, atoms, 3, 3)
            In debye per Angstrom. Entry [i, a, j, k] is the change in component k as atom a moves along j.

        Raises
        ------
        InputError
            If the model has no dipoles.
        """
        return _finite(self._dipoles.derivatives(self._checked(xyz)))

    @property
    def _dipoles(self) -> DipoleSurface:
        if self.dipole_surface is None:
            raise InputError("this model was trained without dipoles")
        return self.dipole_surface

    def energies(self, xyz: np.ndarray) -> np.ndarray:
        """The energy of each geometry.

        Parameters
        ----------
        xyz : ndarray of shape (n, atoms, 3)
            In Angstrom.

        Returns
        -------
        ndarray of shape (n,)
            In `unit`.
        """
        return self._threaded(xyz, with_gradients=False)[0]

    def gradients(self, xyz: np.ndarray) -> np.ndarray:
        """The analytic gradient of each energy, which is minus the force.

        Parameters
        ----------
        xyz : ndarray of shape (n, atoms, 3)
            In Angstrom.

        Returns
        -------
        ndarray of shape (n, atoms, 3)
            In `unit` per Angstrom.
        """
        return self._threaded(xyz, with_gradients=True)[1]

    def energies_and_gradients(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`energies` and `gradients` together, in the time of the second.

        Parameters
        ----------
        xyz : ndarray of shape (n, atoms, 3)
            In Angstrom.

        Returns
        -------
        energies : ndarray of shape (n,)
            In `unit`.
        gradients : ndarray of shape (n, atoms, 3)
            In `unit` per Angstrom.
        """
        return self._threaded(xyz, with_gradients=True)

    def hessians(self, xyz: np.ndarray) -> np.ndarray:
        """The analytic second derivatives of each energy.

        Parameters
        ----------
        xyz : ndarray of shape (n, atoms, 3)
            In Angstrom.

        Returns
        -------
        ndarray of shape (n, 3 atoms, 3 atoms)
            In `unit` per square Angstrom, with x, y and z of each atom in turn.

        Raises
        ------
        InputError
            If the kernel has cusps.
        """
        xyz = self._checked(xyz)
        hessians = np.zeros((len(xyz), self.reference.size, self.reference.size))

        def work(start: int, stop: int) -> None:
            hessians[start:stop] = sum(level.hessians(xyz[start:stop]) for level in self.levels)

        copies, width = self.levels[0].descriptor.columns.shape
        chunk = int(np.clip(_HESSIAN_NUMBERS // (copies * width**2), 1, 64))
        run_blas_chunks(work, len(xyz), chunk, "Hessians")
        return _finite(hessians)

    def uncertainties(self, xyz: np.ndarray) -> np.ndarray:
        """One standard deviation of each energy; 1.96 of them make a 95 % interval.

        It is s sqrt(v + lambda), where v = k(x, x) - k_x . (K + lambda)^-1 k_x is the Gaussian-process
        variance (Rasmussen and Williams, Gaussian Processes for Machine Learning, 2006, eq. 2.26) and s is
        calibrated on held-out errors. The variances of several levels add. The first call factorises the
        kernel matrix again.

        Parameters
        ----------
        xyz : ndarray of shape (n, atoms, 3)
            In Angstrom.

        Returns
        -------
        ndarray of shape (n,)
            In `unit`.

        Raises
        ------
        FitError
            If the model has fewer than three points, or a kernel that is not positive definite.
        """
        parts = _streamed(self._checked(xyz))
        return np.sqrt(
            np.hstack([sum(one.uncertainties(part) ** 2 for one in self.error_models) for part in parts])
        )

    def covariances(self, xyz: np.ndarray, level: int = -1) -> np.ndarray:
        """How the errors of one level of theory vary together.

        Parameters
        ----------
        xyz : ndarray of shape (n, atoms, 3)
            In Angstrom.
        level : int, default -1
            The level, where 0 is the cheapest.

        Returns
        -------
        ndarray of shape (n, n)
            In `unit` squared.

        Raises
        ------
        FitError
            As for `uncertainties`.
        """
        return self.error_models[level].covariances(self._checked(xyz))

    def uncertainties_of_sums(
        self, xyz: np.ndarray, weights: np.ndarray, averages: bool = False
    ) -> np.ndarray:
        """One standard deviation of each weighted sum of energies, `weights.T @ energies(xyz)`.

        It is sqrt(w . C w), with the calibrated covariance C. A vibrational level's shift is such a sum, and
        so is a finite difference.

        Parameters
        ----------
        xyz : ndarray of shape (n, atoms, 3)
            In Angstrom.
        weights : ndarray of shape (n, sums)
            One column w for each sum.
        averages : bool, default False
            Whether the sums are averages over wide regions, or differences of such. Then the same sums of the
            training labels' residuals count too.

        Returns
        -------
        ndarray of shape (sums,)
            In `unit` times that of the weights; infinite if the model defines no uncertainties.
        """
        xyz, variances = self._checked(xyz), np.zeros(weights.shape[1])
        for one in self.error_models:
            if not one.has_posterior:
                return np.full(len(variances), np.inf)
            variances += one.variances_of_sums(xyz, weights)
            variances += (one.residuals(xyz) @ weights) ** 2 if averages else 0.0
        return np.sqrt(variances)

    def outside(self, xyz: np.ndarray) -> np.ndarray:
        """Whether each geometry lies beyond the training data, where the energy is a guess.

        It does if it is further from the data than 1.2 times their widest gap, if the guard changes its
        energy, or if it has moved in a direction that the data never did.

        Parameters
        ----------
        xyz : ndarray of shape (n, atoms, 3)
            In Angstrom.

        Returns
        -------
        ndarray of bool, of shape (n,)
        """
        xyz = self._checked(xyz)
        beyond = np.empty(len(xyz), bool)

        def work(start: int, stop: int) -> None:
            beyond[start:stop] = self.beyond_data(xyz[start:stop])

        self.beyond_data(xyz[:1])  # What it builds on first use is built once, and not by every thread.
        run_chunks(work, len(xyz), 4096, "Checking the coverage")
        return beyond

    def beyond_data(self, xyz: np.ndarray) -> np.ndarray:
        """`outside` on the calling thread, for input that is known to be valid."""
        beyond = self._coverage.outside(xyz) | self.levels[0].guarded(xyz)
        return beyond | self.unmoved.left_by(xyz) if self.unmoved else beyond

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage.of(self.levels[0].examples.xyz, self.permutations)

    def layer_energies(self, xyz: np.ndarray) -> np.ndarray:
        """The energies of the model that ends after each self-correcting layer of the last level.

        Parameters
        ----------
        xyz : ndarray of shape (n, atoms, 3)
            In Angstrom.

        Returns
        -------
        ndarray of shape (layers, n)
            In `unit`. The last row is `energies`.
        """
        xyz, (*others, last) = self._checked(xyz), self.levels
        below = replace(self, levels=others).energies(xyz) if others else 0.0
        return below + np.hstack([last.layer_energies(part) for part in _streamed(xyz)])

    def evaluate(self, xyz: np.ndarray, with_gradients: bool) -> tuple[np.ndarray, np.ndarray]:
        """Energies and gradients on the calling thread, for input that is known to be valid."""
        energies, gradients = self.levels[0].evaluate(xyz, with_gradients)
        for level in self.levels[1:]:
            more = level.evaluate(xyz, with_gradients)
            energies, gradients = energies + more[0], gradients + more[1]
        return energies, gradients

    def save(self, path: FilePath) -> None:
        """Write the model and its training data to one file, which `load` reads.

        Parameters
        ----------
        path : str or path
            The exact name; no ending is added. An existing file is replaced atomically.
        """
        apart = ("check_shift", "dipole_surface")
        content = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in apart}
        content["levels"] = [level.to_content() for level in self.levels]
        if self.dipole_surface:
            content["dipole_surface"] = self.dipole_surface.to_content()
        write_archive(path, "surface", content, version=2 if self.dipole_surface else 1)

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Surface:
        parts: dict[str, Any] = {"levels": list(map(TheoryLevel.from_content, content["levels"]))}
        if "dipole_surface" in content:
            parts["dipole_surface"] = DipoleSurface.from_content(content["dipole_surface"])
        return cls(**content | parts)

    def _checked(self, xyz: np.ndarray) -> np.ndarray:
        xyz = np.require(xyz, float, ("C", "W"))
        if xyz.ndim not in (2, 3) or xyz.shape[-2:] != self.reference.shape:
            raise InputError(
                f"expected geometries of {formula(self.numbers)} with shape (n, {len(self.numbers)}, 3), "
                f"not {xyz.shape}"
            )
        if not np.isfinite(xyz).all():
            raise InputError("coordinates must be finite")
        return xyz.reshape(-1, *self.reference.shape)

    def _threaded(self, xyz: np.ndarray, with_gradients: bool) -> tuple[np.ndarray, np.ndarray]:
        xyz = self._checked(xyz)
        energies, gradients = np.empty(len(xyz)), np.empty((len(xyz) * with_gradients, *xyz.shape[1:]))

        def work(start: int, stop: int) -> None:
            energies[start:stop], gradients[start:stop] = self.evaluate(xyz[start:stop], with_gradients)

        run_chunks(work, len(xyz), self.levels[0].regression.chunk_size(), "Predicting")
        return _finite(energies), _finite(gradients)


def _streamed(xyz: np.ndarray) -> list[np.ndarray]:
    return np.array_split(xyz, 1 + len(xyz) // _STREAM)


def _finite(results: np.ndarray) -> np.ndarray:
    if not np.isfinite(results).all():
        geometry = np.argwhere(~np.isfinite(results))[0, 0] + 1
        raise InputError(f"geometry {geometry} has no finite result; do two of its atoms coincide?")
    return results
