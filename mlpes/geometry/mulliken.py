"""Names for a point group and its species.

The symbols and the choice of axes follow Mulliken (J. Chem. Phys. 23, 1997 (1955)): z is the principal axis,
x is perpendicular to a planar C2v or D2h molecule, and otherwise the axes and planes that hold most atoms are
the ones that count. The order of species is Herzberg's, by which modes are numbered.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_PARALLEL = 0.99  # the cosine above which two axes are one
_LETTERS = "ABETGH"
# Ethylene's modes were numbered when its z axis stood on the plane, and have kept their numbers.
_D2H_ORDER = ["Ag", "Au", "B3g", "B3u", "B2g", "B2u", "B1g", "B1u"]
_LINEAR_NAMES = {"A": "Sigma", "E": "Pi", "B": "Delta"}

Namer = Callable[[np.ndarray], str]


class Notation(NamedTuple):
    """The `group`'s symbol, and its `species` in order, which are these `rows` of the characters."""

    group: str
    species: list[str]
    rows: list[int]


class _Elements:
    """Each operation as a rotation through `angles` about `axes`, followed by inversion unless `proper`."""

    def __init__(self, xyz: np.ndarray, masses: np.ndarray, orders: np.ndarray, matrices: np.ndarray):
        self.proper = np.linalg.det(matrices) > 0
        rotations = matrices * np.where(self.proper, 1, -1)[:, None, None]
        self.angles = np.arccos(((np.trace(rotations, axis1=1, axis2=2) - 1) / 2).clip(-1, 1))
        self.axes = np.linalg.svd(rotations - np.eye(3))[2][:, 2]
        self.folds = np.where(self.angles > 0.1, 2 * np.pi / np.maximum(self.angles, 0.1), 1.0).round(1)
        fixed = orders == np.arange(len(masses))
        # Atoms on an axis or in a plane count first, then their mass, then how far they reach along an axis.
        reach = (xyz @ self.axes.T) ** 2 * masses[:, None]
        self.importance = list(zip(fixed.sum(axis=1), (fixed @ masses).round(6), reach.sum(axis=0).round(6)))

    def find(
        self, proper: bool, fold: float, axis: np.ndarray | None = None, along: bool = True
    ) -> list[int]:
        """The operations of one kind, `along` an axis or not, the most important first."""
        found = (self.proper == proper) & (self.folds == fold)
        if axis is not None:
            found &= (np.abs(self.axes @ axis) > _PARALLEL) == along
        return sorted(np.flatnonzero(found).tolist(), key=self.importance.__getitem__, reverse=True)


def notation(
    xyz: np.ndarray,
    masses: np.ndarray,
    orders: np.ndarray,
    matrices: np.ndarray,
    characters: np.ndarray,
    linear: bool,
) -> Notation:
    """Name the group of these operations on the geometry `xyz`, and each row of its `characters`."""
    elements = _Elements(xyz, masses, orders, matrices)
    inversion = elements.find(False, 1)
    group, stem, horizontal = (_cubic if len(elements.find(True, 3)) > 2 else _axial)(elements)
    names = []
    for row in characters:
        if inversion:
            names.append(stem(row) + ("g" if row[inversion[0]] > 0 else "u"))
        else:
            names.append(stem(row) + "".join("'" if row[mirror] > 0 else "''" for mirror in horizontal))
    if linear and group in ("C4v", "D4h"):
        mirror = elements.find(False, 2)[0]
        group, names = (
            group.replace("4", "inf"),
            [_linear(*pair) for pair in zip(names, characters[:, mirror])],
        )
        keys = [(name[0] != "S", "Delta" in name, name[-1] == "-", name) for name in names]
        rows = sorted(range(len(names)), key=keys.__getitem__)
    elif group == "D2h":
        rows = [names.index(name) for name in _D2H_ORDER]
    else:
        rows = sorted(range(len(names)), key=lambda row: (_LETTERS.index(names[row][0]), names[row]))
    return Notation(group, [names[row] for row in rows], rows)


def _linear(name: str, under_mirror: float) -> str:
    parity = f"_{name[-1]}" if name[-1] in "gu" else ""
    return _LINEAR_NAMES[name[0]] + parity + (("+" if under_mirror > 0 else "-") if name[0] == "A" else "")


def _cubic(elements: _Elements) -> tuple[str, Namer, list[int]]:
    """Tetrahedral, octahedral and icosahedral groups."""
    group = {12: "T", 24: "O", 60: "I"}[int(elements.proper.sum())]
    if not elements.proper.all():
        group += "h" if elements.find(False, 1) else "d"
    telling = elements.find(True, 5) or elements.find(True, 4) or elements.find(False, 4)

    def stem(row: np.ndarray) -> str:
        letter = "AETGH"[round(row[0]) - 1]
        if not telling or letter not in ("T" if group[0] == "I" else "AT"):
            return letter
        return letter + ("1" if row[telling[0]] > 0 else "2")

    return group, stem, []


def _axial(elements: _Elements) -> tuple[str, Namer, list[int]]:
    """Groups with one principal axis; also the horizontal mirror, if there is one."""
    fold = int(elements.folds[elements.proper].max())
    if fold == 1:
        mirrors = elements.find(False, 2)
        return "Cs" if mirrors else "C1" if elements.proper.all() else "Ci", lambda row: "A", mirrors
    # In S4, D2d and the like, the rotation-reflection of twice the fold names the species.
    doubled = elements.find(False, 2 * fold) if fold % 2 == 0 else []
    principal = (doubled or elements.find(True, fold))[0]
    axis = elements.axes[principal]
    horizontal, vertical = elements.find(False, 2, axis), elements.find(False, 2, axis, along=False)
    twofold = elements.find(True, 2, axis, along=False)
    if twofold:
        group = f"D{fold}" + ("h" if horizontal else "d" if vertical else "")
    elif horizontal or vertical or elements.proper.all():
        group = f"C{fold}" + ("h" if horizontal else "v" if vertical else "")
    else:
        group = f"S{2 * fold}"
    if group in ("D2", "D2h"):
        return group, _three_axes(elements, principal, twofold), horizontal
    # C2v takes its subscripts from the plane xz, which is the emptier one.
    telling = twofold or (vertical[::-1] if fold == 2 else vertical)
    order = 2 * fold if doubled else fold

    def stem(row: np.ndarray) -> str:
        # The rotation-reflection through an angle is minus the rotation through its supplement.
        if round(row[0]) == 2:
            turn = _rotation_reflection(elements, order) if doubled else principal
            return "E" + (str(round(np.arccos(row[turn] / 2) * order / (2 * np.pi))) if order > 4 else "")
        subscript = "" if not telling else "1" if row[telling[0]] > 0 else "2"
        return ("A" if row[principal] > 0 else "B") + subscript

    return group, stem, horizontal


def _rotation_reflection(elements: _Elements, order: int) -> int:
    return int(
        np.where(elements.proper, np.inf, np.abs(elements.angles - np.pi + 2 * np.pi / order)).argmin()
    )


def _three_axes(elements: _Elements, z: int, others: list[int]) -> Namer:
    """D2 and D2h, whose species B1, B2 and B3 are symmetric about z, y and x."""

    def stem(row: np.ndarray) -> str:
        symmetric = [row[axis] > 0 for axis in (z, *others)]
        return "A" if all(symmetric) else f"B{symmetric.index(True) + 1}"

    return stem
