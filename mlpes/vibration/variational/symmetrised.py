"""Combinations of one group's product functions that belong to one block."""

import numpy as np
from scipy import sparse
from scipy.linalg import null_space

from mlpes.vibration.parities import Parities
from mlpes.vibration.variational.polynomials import row_keys
from mlpes.vibration.variational.primitives import Primitives


def block_bases(group: Primitives, parities: Parities, axial: bool) -> list[sparse.csc_array]:
    """For each block, orthonormal (primitives, functions) combinations.

    They are the columns of the projector, the product of (1 +- g) / 2 over the generators g, one from each
    set of functions that these exchange. The bends of an `axial` molecule come in pairs, and only their
    combinations without angular momentum belong to J = 0.
    """
    size, own = len(group), np.arange(len(group))
    images = [group.find(group.quanta[:, images]) for images, _ in parities.operations()]
    firsts = own[np.min(images, axis=0) == own]
    bases = []
    for block in range(parities.blocks):
        basis = sparse.eye_array(size, format="csc")[:, firsts]
        for bit, signs in enumerate(parities.signs):
            factors = np.prod(signs**group.quanta, axis=1) * (-1 if block >> bit & 1 else 1)
            basis = basis + sparse.csc_array((factors, (images[2**bit], own)), (size, size)) @ basis
        norms = np.sqrt(basis.power(2).sum(axis=0))
        basis = sparse.csc_array(basis[:, norms > 0] / norms[norms > 0])
        if axial and len(group.axes) > 1 and basis.shape[1]:
            basis = _without_angular_momentum(group, firsts[norms > 0])
        bases.append(basis)
    return bases


def _without_angular_momentum(bends: Primitives, members: np.ndarray) -> sparse.csc_array:
    """The null space of l = i sum (a_y+ a_x - a_x+ a_y) among these functions, shell by shell."""
    swaps = [bends.raising(x) @ bends.raising(x + 1).T for x in range(0, len(bends.axes), 2)]
    turning = sparse.csr_array(sum(swap - swap.T for swap in swaps))
    shells = row_keys(bends.quanta[:, ::2] + bends.quanta[:, 1::2], int(bends.quanta.max()) + 1)
    parts = []
    for shell in np.unique(shells[members]):
        columns = members[shells[members] == shell]
        free = null_space(turning[np.flatnonzero(shells == shell)][:, columns].toarray())
        parts.append(sparse.eye_array(len(bends), format="csc")[:, columns] @ sparse.csc_array(free))
    return sparse.hstack(parts, format="csc")
