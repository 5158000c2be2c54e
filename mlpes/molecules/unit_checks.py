"""Verifying assumed units from the data: by the molecule's stiffness, and by its total energy."""

import math
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlpes.molecules.dataset import Dataset
from mlpes.molecules.plausibility import LENGTH_REMEDY, require_angstrom
from mlpes.molecules.stiffness import (
    FEWEST_POINTS,
    Stiffness,
    believable,
    stiffness_from_energies,
    stiffness_from_gradients,
)
from mlpes.molecules.units import AssumedUnit, conversion, energy_unit
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_COMMON_UNITS = ("hartree", "eV", "kcal/mol", "kJ/mol", "cm-1")
# Over the usual stiffness, real molecules reach 0.5 (O3) to 2 (F2) in bonds, 10 in bends (CO2) and 1.6 in
# contacts (ethane's torsion). The nearest common units are 4.2 apart, and the others at least 23.
_SOFTEST_BONDS, _STIFFEST_BONDS, _STIFFEST_BENDS, _STIFFEST_CONTACTS = 0.12, 3.0, 16.0, 6.0
_BESIDE_BONDS = 10.0  # The limit for contacts is this much wider where bonds move too, and drown them.
_CONFIRMED_BELOW = 8.0  # Even soft bonds or bends exceed this if the unit is taken 23 times too large.
_TOTAL_TOLERANCE = 0.04  # for small basis sets, and for relativity up to iodine
_LEAST_TOTAL = 10.0  # hartree; the estimate is too rough for a few hydrogen atoms


class _UnitCheck(NamedTuple):
    """The `conflict` between the data and a unit, if any, and the unit that is `likely` instead."""

    confirmed: bool
    conflict: str | None = None
    likely: str = ""


def with_verified_units(data: Dataset, correction: bool = False) -> Dataset:
    """Arrays from Python, with the units that were only assumed now verified, and so stated.

    The labels of a `correction` say nothing about either unit.
    """
    if not correction:
        verify_length_unit(data, remedy='length_unit="bohr" or length_unit="Angstrom" in the Dataset')
        if isinstance(data.unit, AssumedUnit):
            verify_energy_unit(data, remedy='unit="{}"')
    return replace(data, unit=energy_unit(data.unit), length_unit="Angstrom")


def verify_length_unit(data: Dataset, path: FilePath | None = None, remedy: str = LENGTH_REMEDY) -> None:
    """Refuse geometries that are assumed to be in Angstrom, but look like bohr."""
    if data.length_unit is None:
        in_ev = None if data.energies is None else np.multiply(data.energies, conversion(data.unit, "eV"))
        require_angstrom(np.asarray(data.numbers), np.asarray(data.xyz, float), path, in_ev, remedy)


def verify_energy_unit(data: Dataset, path: FilePath | None = None, remedy: str = "$Yunit={}") -> None:
    """Refuse an assumed unit that the data contradict, and warn of one that they cannot confirm.

    A stated unit is believed, with a warning if the data contradict it. `remedy` says how to state one,
    with its keyword marked as for `InputError`.
    """
    unit, assumed = energy_unit(data.unit), isinstance(data.unit, AssumedUnit)
    verdict, where = _judge(data, unit), f" in {path}" if path else ""
    if verdict.conflict and assumed:
        raise InputError(
            f"the unit does not seem to be {unit}: {verdict.conflict}",
            path,
            remedy=f"state it, probably {remedy.format(verdict.likely)} "
            f"(or {remedy.format(unit)}, if that is right after all)",
        )
    if verdict.conflict:
        warnings.warn(
            f"The labels{where} are in {unit} as stated, but {verdict.conflict}; {verdict.likely} would fit.",
            stacklevel=2,
        )
    elif assumed and not verdict.confirmed:
        warnings.warn(
            f"The labels{where} are taken to be in {unit}, which so few or such soft motions cannot "
            f"confirm; {remedy.format(unit).lstrip('$')} or another unit settles it.",
            stacklevel=2,
        )


def prefers_unit(data: Dataset, other: str) -> bool:
    """Whether the data fit their own unit and contradict the `other`."""
    return not _judge(data, energy_unit(data.unit)).conflict and bool(_judge(data, other).conflict)


def _judge(data: Dataset, unit: str) -> _UnitCheck:
    numbers, xyz = np.asarray(data.numbers), np.asarray(data.xyz, float)
    energies = np.full(len(xyz), np.nan) if data.energies is None else np.asarray(data.energies, float)
    labelled = len(xyz) if data.energies is None else np.isfinite(energies).sum()
    if labelled < FEWEST_POINTS or len(numbers) < 2:
        return _UnitCheck(confirmed=True)  # Too little to fit a surface to.
    stiffness, total = stiffness_from_energies(numbers, xyz, energies), _unit_of_total(numbers, energies)
    # Other energies may equal a total by chance, so it counts only if the stiffness roughly agrees.
    if total is not None and not _too_stiff(stiffness, conversion(total, "eV") / 3):
        if total == unit:
            return _UnitCheck(confirmed=True)
        if not _too_soft(stiffness, total):
            return _UnitCheck(False, f"the values are the molecule's total energy in {total}", total)
    if data.gradients is not None and not stiffness.bonds.measured:
        bonds = stiffness_from_gradients(numbers, xyz, np.asarray(data.gradients, float)).bonds
        # Gradients that disagree with the energies have a wrong unit of their own, which `fit` names.
        agree = abs(bonds.value - stiffness.bonds.value) < 2 * (
            stiffness.bonds.uncertainty + bonds.uncertainty
        )
        stiffness = stiffness._replace(bonds=bonds) if bonds.measured and agree else stiffness
    factor = conversion(unit, "eV")
    too_stiff = _too_stiff(stiffness, factor)
    if too_stiff or _too_soft(stiffness, unit):
        conflict = f"the labels vary far {'more' if too_stiff else 'less'} than these geometries explain"
        conflict += "" if too_stiff else ", unless they are differences between two methods"
        if too_stiff and stiffness.bonds.measured:
            conflict += f" (the bonds would be {stiffness.bonds.value * factor:.2g} times as stiff as usual)"
        return _UnitCheck(False, conflict, _likely_unit(stiffness, unit))
    upper = min(stiffness.bonds.between(factor)[1], stiffness.bends.between(factor)[1])
    stiff_enough = stiffness.bonds.between(factor)[0] > _SOFTEST_BONDS or stiffness.bends.between(factor)[
        0
    ] > _STIFFEST_BENDS / conversion("hartree", "eV")
    return _UnitCheck(upper < _CONFIRMED_BELOW and (unit == "hartree" or stiff_enough))


def _too_stiff(stiffness: Stiffness, factor: float) -> bool:
    """Whether no molecule could have these labels, if one of their units is `factor` eV."""
    least, most = stiffness.bonds.between(factor)
    if stiffness.bonds.measured and least > _SOFTEST_BONDS and most < _STIFFEST_BONDS:
        return False  # Bonds are the best witnesses; the weak springs also take up what the model lacks.
    contact_limit = _STIFFEST_CONTACTS * (1 if most == math.inf else _BESIDE_BONDS)
    return (
        least > _STIFFEST_BONDS
        or stiffness.bends.between(factor)[0] > _STIFFEST_BENDS
        or stiffness.contacts.between(factor)[0] > contact_limit
        or stiffness.rise * factor > 1
    )


def _too_soft(stiffness: Stiffness, unit: str) -> bool:
    """No unit is larger than hartree, so soft labels in it can only be corrections to another surface."""
    return unit != "hartree" and 0 < stiffness.bonds.between(conversion(unit, "eV"))[1] < _SOFTEST_BONDS


def _likely_unit(stiffness: Stiffness, wrong: str) -> str:
    """The unit that gives bonds their usual stiffness, or else the largest one that nothing contradicts."""
    factors = {unit: conversion(unit, "eV") for unit in _COMMON_UNITS if unit != wrong}
    if stiffness.bonds.uncertainty < stiffness.bonds.value:
        return min(factors, key=lambda unit: abs(math.log(stiffness.bonds.value * factors[unit])))
    return next((unit for unit, factor in factors.items() if not _too_stiff(stiffness, factor)), "cm-1")


def _unit_of_total(numbers: np.ndarray, energies: np.ndarray) -> str | None:
    """The unit in which the energies are those of all the atoms' electrons, if there is one.

    An atom has -0.7687 Z^(7/3) + Z^2 / 2 - 0.2699 Z^(5/3) hartree: the Thomas-Fermi energy with the
    corrections of Scott and Schwinger, which is good to 1 %.
    """
    charges, known = numbers.astype(float), np.sort(energies[believable(energies)])
    total = np.sum(-0.7687 * charges ** (7 / 3) + charges**2 / 2 - 0.2699 * charges ** (5 / 3))
    if not len(known) or total > -_LEAST_TOTAL:
        return None
    usual = known[[len(known) // 5, -1 - len(known) // 5]]
    for unit in (*_COMMON_UNITS, "Ry", "meV"):
        if np.abs(usual * conversion(unit, "hartree") / total - 1).max() < _TOTAL_TOLERANCE:
            return unit
    return None
