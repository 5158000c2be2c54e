"""The ASE calculator."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import BaseCalculator, PropertyNotImplementedError

from mlpes.loading import load
from mlpes.molecules.matching import match_atoms
from mlpes.molecules.units import conversion, dipole_in_debye
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath
from mlpes.surface.model import Surface

# A check costs half as much as the forces, so it waits until the atoms have moved this far in all (Angstrom).
_UNWATCHED = 0.1


class Calculator(BaseCalculator):
    """An ASE calculator that gives a surface's energy in eV and its forces in eV/Angstrom.

    The atoms may come in any order that can be matched without doubt. The match is made on the first geometry
    of each `Atoms` object and then kept, so that a trajectory stays on one smooth surface. `get_property`
    also gives "hessian" and "uncertainty". A model with dipoles has "dipole" in e Angstrom, about the origin
    of the coordinates, as `ase.vibrations.Infrared` needs it.

    Parameters
    ----------
    model : Surface, str or path
        A surface, or its file.

    Raises
    ------
    InputError
        If the model is no whole surface. A calculation raises it for another molecule, for atoms that cannot
        be matched, and for a periodic cell.

    Warns
    -----
    UserWarning
        Once, at the first geometry that lies outside the training data.
    """

    implemented_properties = ["energy", "free_energy", "forces", "hessian", "uncertainty"]  # noqa: RUF012

    def __init__(self, model: Surface | FilePath):
        super().__init__()
        self.model = model if isinstance(model, Surface) else load(model)
        if not isinstance(self.model, Surface):
            raise InputError("the calculator needs a potential energy surface, not another kind of model")
        self.model.require_whole("the ASE calculator")
        if self.model.has_dipoles:
            self.implemented_properties = [*self.implemented_properties, "dipole"]
        self._to_ev = conversion(self.model.unit, "eV")
        self._known = np.concatenate([self.model.reference[None], self.model.training_xyz])
        self._extras: dict[str, Any] = {}  # ASE refuses `results` with properties that it does not know.
        self._matched: Atoms | None = None
        self._numbers = self._positions = b""
        self._order = self._places = np.arange(0)
        self._watching, self._last_seen = True, np.full_like(self.model.reference, np.inf)

    def _get_name(self) -> str:
        return "mlpes"

    def check_state(self, atoms: Atoms, tol: float = 0.0) -> list[str]:
        """Bytes are compared, since ASE's own comparison takes longer than an evaluation."""
        if atoms is not self._matched or atoms.arrays["numbers"].tobytes() != self._numbers:
            return ["numbers"]
        if atoms.pbc.tobytes() != b"\0\0\0":
            return ["pbc"]
        return ["positions"] if atoms.arrays["positions"].tobytes() != self._positions else []

    def get_property(self, name: str, atoms: Atoms | None = None, allow_calculation: bool = True) -> Any:
        if name not in self.implemented_properties:
            problem = (
                "this model was trained without dipoles"
                if name == "dipole"
                else f"mlpes does not give {name}"
            )
            raise PropertyNotImplementedError(problem)
        atoms = self._matched if atoms is None else atoms
        if atoms is None:
            raise InputError("the calculator has no atoms yet")
        changes = self.check_state(atoms)
        if changes or (name not in self.results and name not in self._extras):
            if not allow_calculation:
                return None
            self.calculate(atoms, [name], changes)
        result = self.results[name] if name in self.results else self._extras[name]
        return result.copy() if isinstance(result, np.ndarray) else result

    def calculate(
        self, atoms: Atoms, properties: Sequence[str] = ("energy",), system_changes: Sequence[str] = ()
    ) -> None:
        changes, positions = self.check_state(atoms), atoms.arrays["positions"]
        if changes:
            self.results, self._extras, self._positions = {}, {}, b""
            if changes != ["positions"]:
                self._match(atoms)
        xyz = positions.take(self._order, axis=0)[None]
        if not self.results:
            energies, gradients = self.model.evaluate(xyz, with_gradients=True)
            energy, forces = self._to_ev * energies.item(), gradients[0].take(self._places, axis=0)
            if not np.isfinite(energy + forces.sum()):
                raise InputError("this geometry has no finite energy; do two of its atoms coincide?")
            forces *= -self._to_ev
            self.results = {"energy": energy, "free_energy": energy, "forces": forces}
            self._positions = positions.tobytes()
            if self._watching:
                self._watch(xyz)
        if "dipole" in properties:
            self.results["dipole"] = self.model.dipoles(xyz)[0] / dipole_in_debye("e*Angstrom")
        if "hessian" in properties:
            places = (3 * self._places[:, None] + np.arange(3)).ravel()
            self._extras["hessian"] = self._to_ev * self.model.hessians(xyz)[0][np.ix_(places, places)]
        if "uncertainty" in properties:
            self._extras["uncertainty"] = self._to_ev * self.model.uncertainties(xyz).item()

    def get_hessian(self, atoms: Atoms | None = None) -> np.ndarray:
        """The analytic second derivatives of the energy.

        Parameters
        ----------
        atoms : ase.Atoms, optional
            By default, those of the last calculation.

        Returns
        -------
        ndarray of shape (3 atoms, 3 atoms)
            In eV per square Angstrom, in the order of these atoms.
        """
        return self.get_property("hessian", atoms)

    def get_uncertainty(self, atoms: Atoms | None = None) -> float:
        """One standard deviation of the energy, as `Surface.uncertainties` gives it.

        Parameters
        ----------
        atoms : ase.Atoms, optional
            By default, those of the last calculation.

        Returns
        -------
        float
            In eV.
        """
        return self.get_property("uncertainty", atoms)

    def _watch(self, xyz: np.ndarray) -> None:
        """Warn the first time that the atoms leave the data."""
        step = (xyz - self._last_seen).ravel()
        if step @ step < _UNWATCHED**2 and not self.model.unmoved:
            return
        self._last_seen = xyz
        if self.model.beyond_data(xyz)[0]:
            self._watching = False
            warnings.warn(
                "this geometry lies outside the model's training data, so its energy and forces are a "
                "guess, or a wall that keeps the molecule whole. Later ones are not reported; see "
                "model.outside",
                stacklevel=4,
            )

    def _match(self, atoms: Atoms) -> None:
        if atoms.pbc.any():
            raise InputError("the model is for one isolated molecule, but these atoms are periodic")
        model = self.model
        self._order = match_atoms(
            atoms.numbers, atoms.positions, model.numbers, self._known, model.permutations
        )
        self._places = np.argsort(self._order)
        self._matched, self._numbers = atoms, atoms.arrays["numbers"].tobytes()
        self.atoms = atoms
