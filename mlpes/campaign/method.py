"""A way to compute energies and dipoles, and what every back end has in common."""

import functools
import hashlib
import json
import math
import os
import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mlpes.molecules.electrons import ElectronicState, check_electrons
from mlpes.runtime.errors import InputError, MlpesError
from mlpes.scheduler.records import Record, digest
from mlpes.scheduler.work import TASK_MEMORY, Interruption, Performer, TaskFailure

DECIMALS = 10  # Of an Angstrom. Geometries that agree this far are one calculation.

# From atomic numbers and coordinates to the "energy" in hartree, the "dipole" in debye if the settings have
# "dipoles", and whatever else its record is to keep.
Calculate = Callable[[np.ndarray, np.ndarray], dict[str, Any]]


@dataclass(frozen=True)
class Method:
    """A level of theory and its program, from `pyscf_method`, `ase_method` or `program_method`.

    `identity` holds everything that can change an energy, `details` what cannot (where files lie).
    In each worker, `builder` ("module:function") turns both into the function that computes one energy.
    `environment` holds defaults for the workers, `sources` the checksums of the files that they read, and
    `memory` the MB that a calculation needs, if known.

    `state` is the charge and spin as far as they were given, and `rebuild(charge=, spin=)` makes the same
    method for others. `check_element` refuses an atomic number that the method cannot treat. `review`
    returns a stored record if it still holds, perhaps with more in it, and else None.

    `dipole_identity` is what `with_dipoles` puts into the identity, or None if the method has no dipoles.
    """

    title: str
    builder: str
    identity: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    memory: int | None = None
    state: ElectronicState = field(default_factory=ElectronicState)
    rebuild: Callable[..., Method] | None = field(default=None, compare=False, repr=False)
    check_element: Callable[[int], object] | None = field(default=None, compare=False, repr=False)
    review: Callable[[Record], Record | None] | None = field(default=None, compare=False, repr=False)
    dipole_identity: dict[str, Any] | None = None

    @property
    def key(self) -> str:
        """The name of the folder for this method's results."""
        return (
            f"{re.sub(r'[^a-z0-9]+', '-', self.title.lower()).strip('-')[:40]}-{digest(self.identity)[:16]}"
        )

    @property
    def computes_dipoles(self) -> bool:
        return "dipoles" in self.identity

    def with_dipoles(self) -> Method:
        """This method, computing a dipole with each energy. Its results are kept apart from bare energies."""
        if self.dipole_identity is None:
            problem = f"{self.title} gives no dipoles; a program needs a dipolePattern and its dipoleUnit"
            raise InputError(problem)
        bare = self.rebuild
        rebuild = None if bare is None else lambda **state: bare(**state).with_dipoles()
        return replace(self, identity=self.identity | self.dipole_identity, rebuild=rebuild)

    def in_state(self, stated: ElectronicState) -> Method:
        """This method with the charge and spin that a geometry has `stated`. A contradiction is refused."""
        state = self.state.completed_by(stated)
        if state == self.state or self.rebuild is None:
            return self
        return self.rebuild(charge=state.charge, spin=state.spin)

    def check(self, numbers: np.ndarray, place: int = 1) -> None:
        """Refuse a molecule, that of geometry number `place`, for which no calculation could be right."""
        # Where a template or a calculator decides the spin, the electrons cannot be checked against it.
        if "spin" in self.identity:
            check_electrons(numbers, self.state, place)
        if self.check_element is not None:
            for number in np.unique(numbers).tolist():
                self.check_element(number)


def file_digest(path: Path) -> str:
    """A checksum, so that results are not reused after a file that they depend on has changed."""
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def task_memory() -> int:
    """The MB that a calculation may use in this worker."""
    return int(os.environ[TASK_MEMORY])


def encode_geometry(numbers: np.ndarray, xyz: np.ndarray, *state: int) -> str:
    """A geometry as the text that is sent to a worker and stored with its result.

    `state` is its charge and spin, where they are not the method's.
    """
    return json.dumps([np.asarray(numbers).tolist(), (np.round(xyz, DECIMALS) + 0.0).tolist(), *state])


def decode_geometry(text: str) -> tuple[np.ndarray, np.ndarray]:
    """The atomic numbers and coordinates that `encode_geometry` wrote."""
    numbers, xyz, *_ = json.loads(text)
    return np.array(numbers), np.array(xyz, dtype=float)


def build_performer(settings: dict[str, Any]) -> Performer:
    """The worker's side of a method. What a back end raises for one geometry fails that geometry alone."""
    for path, checksum in settings["sources"].items():
        if file_digest(Path(path)) != checksum:  # It may have been edited while the job was in the queue.
            raise MlpesError(f"{path} changed after the run began; run the command again")
    variants = {(): settings} | {tuple(variant["state"]): variant for variant in settings.get("variants", ())}

    @functools.cache
    def calculator(state: tuple[int, ...]) -> Calculate:
        variant = variants[state]
        return pkgutil.resolve_name(settings["builder"])(variant["identity"] | variant["details"])

    # Built now, so that no calculation's time includes the imports.
    calculator(max(variants, key=len))

    def perform(name: str, command: str) -> dict[str, Any]:
        state = tuple(json.loads(command)[2:])
        try:
            result = calculator(state)(*decode_geometry(command))
            energy = float(result["energy"])
        except TaskFailure, Interruption, MlpesError, OSError, MemoryError:
            raise
        except Exception as error:
            raise TaskFailure(" ".join(f"{type(error).__name__}: {error}".split())[:300]) from error
        if not math.isfinite(energy):
            raise TaskFailure(f"the energy is {energy}")
        if "dipole" in result:
            result["dipole"] = _checked_dipole(result["dipole"])
        return {**result, "energy": energy, "unit": "hartree", "method": variants[state]["identity"]}

    return perform


def _checked_dipole(dipole: np.ndarray) -> list[float]:
    if dipole.shape != (3,) or not np.isfinite(dipole).all():
        raise TaskFailure(f"the dipole is {dipole.tolist()}, not three finite numbers")
    return dipole.tolist()
