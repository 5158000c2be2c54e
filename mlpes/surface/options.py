"""What a user can choose about a surface. Importing this loads neither numba nor scipy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mlpes.krr.settings import Settings


@dataclass(frozen=True, eq=False, kw_only=True)
class FitOptions(Settings):
    """The keywords of `fit`. Atom indices count from 0.

    Besides those below, it has all the fields of `Settings`, such as `sigma`, `ridge`, `prior` and `seed`.

    Parameters
    ----------
    model : {"auto", "kreg"}, optional
        The automatic or the classic model. By default the automatic one, unless `descriptor`, `arrangement`,
        `invariant_kernel`, `kernel`, `sigma` or `grid` is given.
    descriptor : {"RE", "ID", "CM"}, optional
        The classic model's: r_reference / r for each pair of atoms (the default), 1 / r, or the Coulomb
        matrix.
    arrangement : {"unsorted", "sorted", "permuted"}, optional
        Whether that descriptor takes the atoms as they come (the default), sorted, or in each permuted order.
    invariant_kernel : bool, default False
        Sum the classic model's kernel over the `permutations`.
    permutations : ndarray of shape (P, atoms), optional
        Atom orders that leave the energy unchanged; generators suffice. The automatic model finds its own.
    select_permutations : bool, default False
        The classic model keeps only those that bring some training geometry closest to the reference.
    sorted_sets : sequence of sequence of int, optional
        The sets of atoms within which sorted RE sorts; by default all atoms.
    reference : ndarray of shape (atoms, 3), optional
        The geometry of RE, in Angstrom; by default the training geometry of lowest energy.
    learn : {"values", "gradients", "both"}, optional
        By default, all the labels that are given.
    correction : bool, default False
        The energies are differences between two levels of theory, and no surface by themselves.
    check_labels : bool, default True
        If False, every label is trusted: none is named, set aside or softened, and none refused.
    check_shift : bool, default True
        If False, labels are not tried beside the next geometry. This is for a sample of a data set that has
        passed `require_unshifted`.
    close_wells : bool, default True
        If False, the automatic model does not look for false wells beyond its data, which only dynamics and
        optimisers fall into. `Surface.with_closed_wells` does it later.
    learn_dipoles : bool, default True
        Whether any dipoles in the data are learned. A `correction` learns none.
    dipole_origin : {"coordinates", "mass", "charge"}, default "coordinates"
        The point that an ion's dipoles are about: the origin of the coordinates, the centre of mass of the
        most abundant isotopes, or the centre of nuclear charge.

    Raises
    ------
    InputError
        If a field has a value that it cannot take.
    """

    model: Literal["auto", "kreg"] | None = None
    descriptor: Literal["RE", "ID", "CM"] | None = None
    arrangement: Literal["unsorted", "sorted", "permuted"] | None = None
    invariant_kernel: bool = False
    permutations: np.ndarray | None = None
    select_permutations: bool = False
    sorted_sets: Sequence[Sequence[int]] | None = None
    reference: np.ndarray | None = None
    learn: Literal["values", "gradients", "both"] | None = None
    correction: bool = False
    check_labels: bool = True
    check_shift: bool = True
    close_wells: bool = True
    learn_dipoles: bool = True
    dipole_origin: Literal["coordinates", "mass", "charge"] = "coordinates"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_choice("model", "auto", "kreg")
        self._require_choice("descriptor", "RE", "ID", "CM")
        self._require_choice("arrangement", "unsorted", "sorted", "permuted")
        self._require_choice("learn", "values", "gradients", "both")
        self._require_choice("dipole_origin", "coordinates", "mass", "charge")

    @property
    def classic(self) -> bool:
        """Whether these options select the classic model rather than the automatic one."""
        if self.model is not None:
            return self.model == "kreg"
        choices = (self.descriptor, self.arrangement, self.kernel, self.sigma, self.grid)
        return self.invariant_kernel or any(choice is not None for choice in choices)
