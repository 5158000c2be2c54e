"""From keywords to a classic descriptor: its kind, permutations and reference geometry."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from mlpes.cli.learning.points import InputPoints, read_matching
from mlpes.cli.run import Run
from mlpes.molecules import writing
from mlpes.molecules.permutations import parse_permutations, parse_sets, read_permutations
from mlpes.surface.options import FitOptions

PERMUTATION_KEYWORDS = ("permInvNuclei", "permInvGroups", "permIndIn")
_DEFAULT_REFERENCE = "eq.xyz"


def stated_permutations(run: Run, numbers: np.ndarray) -> np.ndarray | None:
    """The permutations that the keywords list, if any do."""
    stated = run.given(*PERMUTATION_KEYWORDS)
    if "permIndIn" in run:
        if len(stated) > 1:
            raise run.error("permIndIn", f"give permIndIn or {stated[0]}, not both")
        if run["permlen"] not in (None, len(numbers)):
            raise run.error("permlen", f"permlen={run['permlen']}, but the molecule has {len(numbers)} atoms")
        return read_permutations(run["permIndIn"], numbers)
    if not stated:
        return None
    with run.blaming(stated[0]):
        return parse_permutations(numbers, run["permInvNuclei"], run["permInvGroups"])


def symmetry_override(run: Run, numbers: np.ndarray) -> np.ndarray | None:
    """The group that replaces the one found in the data, if the keywords give one."""
    from mlpes.molecules.permutations import MOST_PERMUTATIONS, close_group

    stated = stated_permutations(run, numbers)
    if run["symmetry"] == "none":
        for name in run.given(*PERMUTATION_KEYWORDS):
            raise run.error(name, f"{name} contradicts symmetry=none")
        return np.arange(len(numbers))[None]
    if stated is None:
        return None
    group = close_group(stated)
    if group is None:
        raise run.error("permIndIn", f"these permutations generate more than {MOST_PERMUTATIONS}, the limit")
    return group


def descriptor_options(run: Run, points: InputPoints) -> FitOptions:
    """The descriptor that the keywords name, with MLatom's choice of the reference geometry."""
    assert points.molecules is not None
    numbers, name = points.molecules.numbers, run["molDescriptor"]
    invariant, stated = "permInvKernel" in run, run.given(*PERMUTATION_KEYWORDS)
    arrangement: Any = "permuted" if invariant and "molDescrType" not in run else run["molDescrType"]
    options = FitOptions(model="kreg", descriptor=name, arrangement=arrangement, invariant_kernel=invariant)
    if invariant and arrangement != "permuted":
        raise run.error("permInvKernel", f"permInvKernel needs molDescrType=permuted, not {arrangement}")
    if arrangement == "permuted":
        if not stated:
            culprit = "permInvKernel" if invariant else "molDescrType"
            raise run.error(culprit, "a permuted descriptor needs permInvNuclei, permInvGroups or permIndIn")
        options = replace(options, permutations=stated_permutations(run, numbers))
    elif (name, arrangement, stated) == ("RE", "sorted", ["permInvNuclei"]):
        with run.blaming("permInvNuclei"):
            options = replace(options, sorted_sets=parse_sets(run["permInvNuclei"], numbers))
    elif stated:
        remedies = {"sample": "sampling=balanced", "XYZ2X": "molDescrType=permuted"}
        remedy = remedies.get(run.task.name, "molDescrType=permuted permInvKernel")
        raise run.error(
            stated[-1], f"{stated[-1]} would have no effect on {arrangement} {name}; use {remedy}"
        )
    if (name, arrangement) == ("ID", "sorted"):
        run.note("molDescrType=sorted has no effect on ID, as in MLatom.")
    if "XYZsortedFileOut" in run and (name, arrangement) != ("RE", "sorted"):
        raise run.error("XYZsortedFileOut", "XYZsortedFileOut needs RE with molDescrType=sorted")
    return replace(options, reference=reference_geometry(run, points, True)) if name == "RE" else options


def reference_geometry(run: Run, points: InputPoints, by_value: bool) -> np.ndarray:
    """That of eqXYZfileIn or eq.xyz; else, if allowed `by_value`, the lowest in energy; else the first."""
    assert points.molecules is not None
    path = run["eqXYZfileIn"] or (_DEFAULT_REFERENCE if os.path.isfile(_DEFAULT_REFERENCE) else None)
    if path is not None:
        run.protect(path)
        geometry, source = read_matching(run, path, points.molecules, limit=1)[0], path
    elif by_value and points.values is not None:
        lowest = int(np.nanargmin(points.values))
        geometry, source = points.inputs[lowest], f"point {lowest + 1}, which has the lowest value"
    else:
        geometry, source = points.inputs[0], "the first point (eqXYZfileIn names another)"
    run.say(f"Reference geometry: {source}")
    return geometry


def vectors(points: InputPoints, options: FitOptions, xyz: np.ndarray) -> np.ndarray:
    """The descriptor of some geometries, as MLatom writes it."""
    from mlpes.descriptors.classic import mlatom_vectors

    assert points.molecules is not None
    return mlatom_vectors(points.molecules.numbers, xyz, options, options.reference)


def write_descriptor_files(run: Run, points: InputPoints, options: FitOptions) -> None:
    """XfileOut and XYZsortedFileOut, if they are asked for."""
    if "XfileOut" in run:
        writing.write_vectors(run["XfileOut"], vectors(points, options, points.inputs))
    if "XYZsortedFileOut" in run:
        from mlpes.descriptors.classic import sorted_orders

        assert points.molecules is not None
        numbers = points.molecules.numbers
        orders = sorted_orders(numbers, points.inputs, options.sorted_sets)
        xyz = np.take_along_axis(points.inputs, orders[:, :, None], axis=1)
        writing.write_xyz(run["XYZsortedFileOut"], numbers[orders], xyz, decimals=15)
