"""A fitted dipole surface."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from mlpes.descriptors.descriptor import Descriptor
from mlpes.krr.outputs import OutputExpansion
from mlpes.runtime.threads import run_blas_chunks, run_chunks
from mlpes.surface.dipoles.origins import E_ANGSTROM
from mlpes.surface.suspects import Suspect

_TERMS_PER_CHUNK = 5_000_000  # kernel values that are worth a thread's while


@dataclass(frozen=True, eq=False)
class DipoleLevel:
    """The charges that were learned from the `dipoles` at `xyz`, in debye per Angstrom. They add up to zero.

    The `dipoles` are about the origin of the coordinates, and NaN where they were set aside.
    `held_out_errors` (n, 3) and the `suspects` count the points as they were given, NaN rows included.
    `info` has the numbers of dipoles "given" and of "points" learned, their "design", the "highest" energy
    among them above the lowest in cm-1, the "origin" that they were given about, and the ridge.
    """

    descriptor: Descriptor
    charges: OutputExpansion
    xyz: np.ndarray
    dipoles: np.ndarray
    held_out_errors: np.ndarray
    suspects: Sequence[Suspect]
    info: dict[str, Any]

    def to_content(self) -> dict[str, Any]:
        return vars(self) | {
            "descriptor": self.descriptor.to_content(),
            "charges": self.charges.to_content(),
            "suspects": list(map(asdict, self.suspects)),
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> DipoleLevel:
        parts: dict[str, Any] = {
            "descriptor": Descriptor.from_content(content["descriptor"]),
            "charges": OutputExpansion.from_content(content["charges"]),
            "suspects": [Suspect(**entry) for entry in content["suspects"]],
        }
        return cls(**content | parts)


@dataclass(frozen=True, eq=False)
class DipoleSurface:
    """mu = sum_a q_a r_a, where the charges q_a depend on the distances alone and add up to `charge`.

    They are the sum of the `levels`, one for each level of theory, and of shares of `charge` in proportion
    to the atomic `numbers`. Geometries are C-ordered float arrays (n, atoms, 3).
    """

    numbers: np.ndarray
    charge: int
    levels: Sequence[DipoleLevel]

    @property
    def fixed_charges(self) -> np.ndarray:
        """(atoms,) in debye per Angstrom."""
        return self.charge * E_ANGSTROM * self.numbers / self.numbers.sum()

    def evaluate(self, xyz: np.ndarray) -> np.ndarray:
        """(n, 3) dipoles on the calling thread."""
        return (self._charges(xyz)[:, :, None] * xyz).sum(axis=1)

    def dipoles(self, xyz: np.ndarray) -> np.ndarray:
        """(n, 3)."""
        dipoles = np.empty((len(xyz), 3))

        def work(start: int, stop: int) -> None:
            dipoles[start:stop] = self.evaluate(xyz[start:stop])

        run_chunks(work, len(xyz), self._chunk_size, "Dipoles")
        return dipoles

    def derivatives(self, xyz: np.ndarray) -> np.ndarray:
        """(n, atoms, 3, 3): d mu_k / d r_aj = q_a delta_jk + sum_b r_bk d q_b / d r_aj, at [n, a, j, k]."""
        derivatives = np.empty((*xyz.shape, 3))

        def work(start: int, stop: int) -> None:
            part = xyz[start:stop]
            centred = part - part.mean(axis=1, keepdims=True)
            derivatives[start:stop] = self._charges(part)[:, :, None, None] * np.eye(3)
            for level in self.levels:
                flows = level.charges.jacobians(level.descriptor.features(part)) @ centred
                derivatives[start:stop] += (level.descriptor.jacobians(part) @ flows).reshape(*part.shape, 3)

        run_blas_chunks(work, len(xyz), self._chunk_size, "Dipole derivatives")
        return derivatives

    def _charges(self, xyz: np.ndarray) -> np.ndarray:
        """Rounding leaves the learned ones a small sum, which a distant origin would magnify."""
        learned = np.sum([level.charges.values(level.descriptor.features(xyz)) for level in self.levels], 0)
        return learned - learned.mean(axis=1, keepdims=True) + self.fixed_charges

    @property
    def _chunk_size(self) -> int:
        terms = sum(len(level.charges.centres) * len(level.charges.orders) for level in self.levels)
        return int(np.clip(_TERMS_PER_CHUNK // terms, 1, 512))

    def to_content(self) -> dict[str, Any]:
        levels = [level.to_content() for level in self.levels]
        return {"numbers": self.numbers, "charge": self.charge, "levels": levels}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> DipoleSurface:
        return cls(
            content["numbers"], content["charge"], list(map(DipoleLevel.from_content, content["levels"]))
        )
