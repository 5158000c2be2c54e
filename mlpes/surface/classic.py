"""The classic model: MLatom's descriptors and kernels."""

from dataclasses import replace

import numpy as np

from mlpes.descriptors.classic import classic_descriptor, pair_columns
from mlpes.krr.regression import regress_points
from mlpes.krr.search import SearchSpace
from mlpes.molecules.permutations import close_group
from mlpes.runtime.errors import InputError
from mlpes.surface.options import FitOptions
from mlpes.surface.theory_level import Examples, TheoryLevel


def fit_classic(
    numbers: np.ndarray, examples: Examples, options: FitOptions, lowest: np.ndarray
) -> tuple[TheoryLevel, np.ndarray, list[str]]:
    """The level, the permutations that leave it unchanged, and lines that describe it."""
    _refuse_idle_choices(options)
    reference = lowest if options.reference is None else options.reference
    if options.select_permutations and options.permutations is not None:
        options = replace(options, permutations=_visited(options.permutations, examples.xyz, reference))
    descriptor = classic_descriptor(numbers, options, reference)
    points = examples.points(descriptor)
    columns = descriptor.columns if options.invariant_kernel else None
    regression = regress_points(
        points, SearchSpace(options, points.x.shape[1], columns, options.learn == "gradients")
    )
    permutations, arrangement = np.arange(len(numbers))[None], str(options.arrangement or "unsorted")
    if options.invariant_kernel:
        assert options.permutations is not None
        permutations = options.permutations
        arrangement = f"invariant under {len(permutations)} permutations"
    summary = (
        f"{options.descriptor or 'RE'} descriptor ({arrangement}), {regression.reports[0]['kernel']} kernel"
    )
    return TheoryLevel(descriptor, regression, examples), permutations, [summary]


def _refuse_idle_choices(options: FitOptions) -> None:
    permuted = options.arrangement == "permuted" or options.invariant_kernel
    if options.invariant_kernel and options.arrangement not in (None, "permuted"):
        raise InputError(f"the invariant kernel needs a permuted descriptor, not a {options.arrangement} one")
    if permuted and options.permutations is None:
        raise InputError("a permuted descriptor needs permutations (permInvNuclei or permInvGroups)")
    if not permuted and options.permutations is not None and options.arrangement != "sorted":
        raise InputError(
            "permutations have no effect on an unsorted descriptor; ask for the invariant kernel "
            "(molDescrType=permuted permInvKernel), or leave the choice to the automatic model"
        )


def _visited(permutations: np.ndarray, xyz: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The group of the permutations that bring some geometry closest to the reference."""
    first, second = np.triu_indices(len(reference), 1)
    distances, target = (
        np.linalg.norm(g[..., first, :] - g[..., second, :], axis=-1) for g in (xyz, reference)
    )
    columns = pair_columns(list(zip(first, second)), permutations)
    squares = [((distances[:, order] - target) ** 2).sum(1) for order in columns]
    group = close_group(permutations[np.unique(np.argmin(squares, axis=0))], len(permutations))
    return permutations if group is None else group
