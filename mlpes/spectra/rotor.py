"""The functions of a rigid rotor, and the operators between them. All of it is real.

A level is D(U) psi(q): a representation D of the body frame's orientation U, times one vibrational function
for each of its 2J + 1 rows. A small turn about axis a then acts on psi as the matrix L_a = -i J_a.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from mlpes.vibration.variational.pairs import Factors


@dataclass(frozen=True, eq=False)
class Rotor(Factors):
    """The functions of one `J`, as `vectors` over Wang's functions up to K = `top`, with `Ka` and `Kc`."""

    J: int
    top: int
    vectors: np.ndarray
    Ka: np.ndarray
    Kc: np.ndarray

    @classmethod
    def of(cls, J: int, constants: np.ndarray, signs: np.ndarray, highest_K: int | None = None) -> Rotor:
        """For the `constants` about x, y and z. Operation g turns axis a into `signs[g, a]` times it.

        A linear molecule has a `highest_K`, which is its largest vibrational angular momentum.
        """
        top = J if highest_K is None else min(J, highest_K + 1)
        K, cosine = (np.arange(2 * top + 1) + 1) // 2, np.arange(2 * top + 1) % 2 == 0
        odd_z, odd_y = K % 2 == 1, cosine == (J % 2 == 1)
        generators = _generators(J, top)
        hamiltonian = -np.tensordot(constants, generators @ generators, 1)
        vectors, energies = np.eye(len(K)), np.diag(hamiltonian).copy()
        if highest_K is None:
            for kind in range(4):
                (alike,) = np.nonzero(2 * odd_z + odd_y == kind)
                energies[alike], vectors[np.ix_(alike, alike)] = np.linalg.eigh(
                    hamiltonian[np.ix_(alike, alike)]
                )
            ranks = np.argsort(np.argsort(energies, kind="stable"))
            Ka, Kc = (ranks + 1) // 2, J - ranks // 2
        else:
            Ka, Kc = K, np.zeros_like(K)
        # A half turn that reverses x is one about y or z, and so on; one about x is the product of those two.
        odd = (signs[:, 2, None] < 0) & odd_y ^ (signs[:, 1, None] < 0) & odd_z
        blocks = 2 ** np.arange(len(signs)) @ odd
        order = np.lexsort((energies, blocks))
        order = order if highest_K is None else order[K[order] <= highest_K]
        heights = np.zeros(len(order))
        return cls(energies[order], heights, blocks[order], J, top, vectors[:, order], Ka[order], Kc[order])

    @cached_property
    def _turned(self) -> np.ndarray:
        return _generators(self.J, self.top) @ self.vectors

    @property
    def generators(self) -> np.ndarray:
        """(3, functions, functions): L_x, L_y and L_z, which are antisymmetric."""
        return self.vectors.T @ self._turned

    def product(self, one: int, other: int) -> np.ndarray:
        """The symmetric part of J_one J_other."""
        matrix = self._turned[one].T @ self._turned[other]
        return (matrix + matrix.T) / 2

    def turn(self, rotation: np.ndarray) -> np.ndarray:
        """The matrix D of a 3 x 3 rotation."""
        return expm(np.tensordot(Rotation.from_matrix(rotation).as_rotvec(), self.generators, 1))


def direction_cosines(left: Rotor, right: Rotor) -> np.ndarray:
    """(3, left, right) matrices T_a, such that a line has the strength |<left| sum_a mu_a T_a |right>|^2.

    They are the Clebsch-Gordan coefficients <J' k + q | J k, 1 q> in Cartesian form, times sqrt(2J + 1).
    """
    if left.J < right.J:
        return direction_cosines(right, left).transpose(0, 2, 1)
    J = right.J
    if left.J == J:
        return left.generators * np.sqrt((2 * J + 1) / max(J * (J + 1), 1))
    k = np.arange(-right.top, right.top + 1)
    squares = (J - k + 1) * (J - k + 2) / 2, (J - k + 1) * (J + k + 1), (J + k + 1) * (J + k + 2) / 2
    lower, same, upper = (
        np.eye(2 * left.top + 1, len(k), right.top - left.top - q) * np.sqrt(square / (J + 1))
        for q, square in zip((-1, 0, 1), squares)
    )
    cartesian = np.array([(lower - upper) / np.sqrt(2), 1j * (lower + upper) / np.sqrt(2), same])
    return left.vectors.T @ (_wang(left.top).conj().T @ cartesian @ _wang(right.top)).real @ right.vectors


def _generators(J: int, top: int) -> np.ndarray:
    """L_x, L_y and L_z among Wang's functions."""
    k = np.arange(-top, top + 1)
    raising = np.diag(np.sqrt((J - k[:-1]) * (J + k[:-1] + 1)), -1)
    momenta = np.array([(raising + raising.T) / 2, (raising - raising.T) / 2j, np.diag(k)])
    return (_wang(top).conj().T @ momenta @ _wang(top)).imag


def _wang(top: int) -> np.ndarray:
    """Columns over k = -top ... top: the function K = 0, then a sine and a cosine for each K."""
    matrix, K = np.zeros((2 * top + 1,) * 2, complex), np.arange(1, top + 1)
    matrix[top - K, 2 * K - 1], matrix[top + K, 2 * K - 1] = 1j, -1j * (-1.0) ** K
    matrix[top - K, 2 * K], matrix[top + K, 2 * K] = 1, (-1.0) ** K
    matrix[top, 0] = np.sqrt(2)
    return matrix / np.sqrt(2)
