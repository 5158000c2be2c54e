"""What a user can choose about a surface. Importing this loads neither numba nor scipy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mlpes.krr.settings import Settings


@dataclass(frozen=True, eq=False, kw_only=True)
class FitOptions(Settings):
    """The keywords of `mlpes.fit`. Atom indices count from 0.

    `permutations` (P, atoms) lists the atom orders that leave the energy unchanged, the identity first.
    `sorted_sets` are the sets of atoms within which sorted RE sorts (default: all atoms). `reference` is the
    geometry of RE (default: the training geometry of lowest energy). `learn` defaults to all labels given.
    `correction` marks the energies as differences between two levels, which are no surface by themselves.
    Without `check_labels`, every label is trusted: none is named, set aside or softened, and none refused.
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

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_choice("model", "auto", "kreg")
        self._require_choice("descriptor", "RE", "ID", "CM")
        self._require_choice("arrangement", "unsorted", "sorted", "permuted")
        self._require_choice("learn", "values", "gradients", "both")

    @property
    def classic(self) -> bool:
        """Whether these options select the classic model rather than the automatic one."""
        if self.model is not None:
            return self.model == "kreg"
        choices = (self.descriptor, self.arrangement, self.kernel, self.sigma, self.grid)
        return self.invariant_kernel or any(choice is not None for choice in choices)
