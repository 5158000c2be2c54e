"""What the default cost model knows about a molecule: its size, composition, distances, bonding and shape."""

from dataclasses import dataclass

import numpy as np

from mlpes.cost.molecules import Molecules
from mlpes.molecules.elements import COVALENT_RADII
from mlpes.runtime.compiled import inner

_NEAREST, _STEP, _BINS = 0.8, 0.1, 28  # a histogram's bins lie at 0.8 exp(0.1 k) Angstrom
_FINE = 8  # parts of a bin
_SMEARING = 0.8  # bins
_BONDED = 1.25  # times the sum of the covalent radii
_MOST_NEIGHBOURS = 5
_BATCH_VALUES = 2e6
_SAMPLE = 2000
_KEPT_VARIANCE, _MOST_DIRECTIONS = 0.999, 60
# Functions of a polarised double-zeta basis, by period. Other basis sets scale much alike.
_PERIOD_ENDS, _BASIS_FUNCTIONS = np.array([2, 10, 18]), np.array([5, 14, 18, 30])


def size_terms(molecules: Molecules) -> np.ndarray:
    """(n, 3): the logarithms of the basis functions, and of the electrons and the atoms per function."""
    functions = molecules.total(_BASIS_FUNCTIONS[np.searchsorted(_PERIOD_ENDS, molecules.numbers)])
    return np.log(np.column_stack([functions, molecules.electrons / functions, molecules.sizes / functions]))


def feature_groups(molecules: Molecules, elements: np.ndarray) -> list[np.ndarray]:
    """Groups of features, each with a length scale of its own. An unknown element counts as the nearest."""
    kinds = np.abs(molecules.numbers[:, None] - elements).argmin(axis=1)
    first, second = np.triu_indices(len(elements))
    pair_of = np.zeros((len(elements),) * 2, np.int64)
    pair_of[first, second] = pair_of[second, first] = range(len(first))
    offsets = np.arange(_BINS * _FINE) / _FINE - np.arange(_BINS)[:, None]
    histograms = np.zeros((len(molecules), len(first), _BINS))
    bonding = np.zeros((len(molecules), len(elements), _MOST_NEIGHBOURS + 1, _MOST_NEIGHBOURS + 1))
    radii, smearing = COVALENT_RADII[molecules.numbers], np.exp(-0.5 * (offsets / _SMEARING).clip(-9, 9) ** 2)
    arrays = molecules.numbers, molecules.xyz, molecules.starts, kinds, radii
    _count(*arrays, pair_of, np.ascontiguousarray(smearing.T), histograms, bonding)

    heavy_ends = (elements[first] > 1).astype(int) + (elements[second] > 1)
    return [
        bonding.sum(axis=(2, 3)),
        np.sqrt(histograms).reshape(len(molecules), -1),
        *(histograms[:, heavy_ends == ends].sum(axis=1) for ends in range(3)),
        bonding.reshape(len(molecules), -1),
        _extents(molecules),
    ]


@inner
def _count(
    numbers: np.ndarray,
    xyz: np.ndarray,
    starts: np.ndarray,
    kinds: np.ndarray,
    radii: np.ndarray,
    pair_of: np.ndarray,
    smearing: np.ndarray,
    histograms: np.ndarray,
    bonding: np.ndarray,
) -> None:
    """Smooth histograms of the distances, and atoms by their numbers of hydrogen and other neighbours."""
    for m in range(len(histograms)):
        for i in range(starts[m], starts[m + 1]):
            hydrogens = others = 0
            for j in range(starts[m], starts[m + 1]):
                squared = (xyz[i, 0] - xyz[j, 0]) ** 2 + (xyz[i, 1] - xyz[j, 1]) ** 2
                squared += (xyz[i, 2] - xyz[j, 2]) ** 2
                if j != i and squared < (_BONDED * (radii[i] + radii[j])) ** 2:
                    hydrogens += numbers[j] == 1
                    others += numbers[j] != 1
                if j < i:
                    place = 0.5 * np.log(max(squared / _NEAREST**2, 1.0)) * _FINE / _STEP
                    place = min(place, len(smearing) - 1.001)
                    below, share = int(place), place - int(place)
                    bins = histograms[m, pair_of[kinds[i], kinds[j]]]
                    for k in range(_BINS):
                        bins[k] += (1 - share) * smearing[below, k] + share * smearing[below + 1, k]
            bonding[m, kinds[i], min(hydrogens, _MOST_NEIGHBOURS), min(others, _MOST_NEIGHBOURS)] += 1


def _extents(molecules: Molecules) -> np.ndarray:
    """The atoms' standard deviations along the three principal axes."""
    centres = molecules.total(molecules.xyz) / molecules.sizes[:, None]
    offsets = molecules.xyz - np.repeat(centres, molecules.sizes, axis=0)
    moments = molecules.total(offsets[:, :, None] * offsets[:, None]) / molecules.sizes[:, None, None]
    return np.sqrt(np.linalg.eigvalsh(moments) + 1e-6)


@dataclass(frozen=True, eq=False)
class Features:
    """Each group reduced to its principal components among the training molecules, at unit total variance."""

    elements: np.ndarray
    centres: list[np.ndarray]
    axes: list[np.ndarray]

    @classmethod
    def learned(cls, molecules: Molecules) -> Features:
        """From molecules in random order."""
        groups = feature_groups(molecules[:_SAMPLE], molecules.elements)
        return cls(molecules.elements, [group.mean(axis=0) for group in groups], list(map(_axes, groups)))

    @property
    def group_of_column(self) -> np.ndarray:
        return np.repeat(range(len(self.axes)), [axes.shape[1] for axes in self.axes])

    def __call__(self, molecules: Molecules) -> np.ndarray:
        step, parts = max(1, int(_BATCH_VALUES / len(self.centres[1]))), []
        for start in range(0, len(molecules), step):
            groups = feature_groups(molecules[start : start + step], self.elements)
            parts.append(np.hstack([(x - c) @ axes for x, c, axes in zip(groups, self.centres, self.axes)]))
        return np.vstack(parts)


def _axes(group: np.ndarray) -> np.ndarray:
    """Projects on the leading principal components; a group that does not vary has none."""
    varying = np.flatnonzero(group.std(axis=0) > 1e-5)
    centred = group[:, varying] - group[:, varying].mean(axis=0)
    if len(varying) > len(group):
        _, singular, rows = np.linalg.svd(centred, full_matrices=False)
        variances, directions = singular**2, rows.T
    else:
        variances, directions = (part[..., ::-1] for part in np.linalg.eigh(centred.T @ centred))
    earlier = np.cumsum(variances) - variances
    count = min(int(np.sum(earlier < _KEPT_VARIANCE * variances.sum())), _MOST_DIRECTIONS)
    axes = np.zeros((group.shape[1], count))
    axes[varying] = directions[:, :count] / np.sqrt(variances.sum() / len(group) or 1.0)
    return axes
