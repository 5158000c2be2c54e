"""The lines between the levels of two manifolds."""

from collections.abc import Iterator

import numpy as np

from mlpes.spectra.manifold import Manifold, Part, summing
from mlpes.spectra.rotor import direction_cosines
from mlpes.spectra.symmetry import MolecularSymmetry
from mlpes.vibration.variational.pairs import Couplings, interleaved

_FLOOR = 2e-5  # Smaller coefficients change no transition moment by more than the expansion's own error.
_FAINTEST = 1e-12  # debye^2 for each of a level's 2J + 1 states; a weaker line is rounding


class Transitions:
    """Line strengths S in debye^2, summed over M and without spin weights, from the dipole's `matrices`."""

    def __init__(self, symmetry: MolecularSymmetry, matrices: np.ndarray, highest_lower: float):
        self._symmetry, self._highest_lower = symmetry, highest_lower
        self._vibrational = interleaved(matrices)

    def between(
        self, upper: Manifold, lower: Manifold
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Block by block, the places of the upper and lower levels in their manifolds, and strengths."""
        if not (len(upper) and len(lower) and upper.rotor.J + lower.rotor.J):
            return
        symmetry, species, energies = self._symmetry, lower.columns["species"], lower.columns["energies"]
        dipole = Couplings(self._vibrational, interleaved(direction_cosines(upper.rotor, lower.rotor)))
        for block, part in lower.parts.items():
            absorbing = (symmetry.homes[species] == block) & (symmetry.spin_weights[species] > 0)
            start = _selected(part, absorbing & (energies <= self._highest_lower))
            end = upper.parts.get(block ^ symmetry.dipole_block)
            if end is None or not start.vectors.size or not end.vectors.size:
                continue
            moments = end.vectors.T @ (dipole.between(end.pairs, start.pairs) @ start.vectors)
            # Partners that share a block are summed, and one partner's share is taken.
            squares = moments.astype(float) ** 2 / symmetry.counts[species[start.owners], block]
            table = summing(end.owners, len(upper)) @ squares @ summing(start.owners, len(lower)).T
            allowed = upper.columns["species"][:, None] == symmetry.opposites[species]
            allowed &= upper.columns["energies"][:, None] > energies
            ups, downs = np.nonzero(allowed & (table > _FAINTEST * (2 * lower.rotor.J + 1)))
            yield ups, downs, table[ups, downs]


def _selected(part: Part, levels: np.ndarray) -> Part:
    """The wavefunctions of the marked levels, in the pairs that they use."""
    vectors = part.vectors[:, levels[part.owners]]
    used = np.abs(vectors).max(axis=1, initial=0) > _FLOOR
    return Part(part.pairs[used], vectors[used], part.owners[levels[part.owners]])
