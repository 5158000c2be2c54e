"""Writing a line list as ExoMol does (Tennyson et al., J. Mol. Spectrosc. 327, 73 (2016))."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date
from itertools import pairwise

import numpy as np

from mlpes.molecules.formatting import filled
from mlpes.molecules.writing import text_file
from mlpes.runtime.errors import InputError
from mlpes.runtime.progress import progress
from mlpes.spectra.levels import RovibrationalLevels
from mlpes.spectra.profiles import EXPONENT, HALF_WIDTH
from mlpes.spectra.store import LineStore

ENDINGS = ".states", ".trans", ".pf", ".def"
_DALTON = 1.66053906892e-27  # kg
_COMPLETE = 0.01  # A list serves temperatures at which its levels miss no more of the partition function.
_LEAST_TABLE, _HOTTEST = 300, 10_000  # K; readers scale intensities from 296 K, so the table must reach that


def file_names(stem: str) -> list[str]:
    """Those of the four files. A `stem` that has one of their endings stands for them all."""
    name, ending = os.path.splitext(stem)
    if not os.path.basename(stem):
        raise InputError("is a folder; add the name that ExoMol's files are to have", stem)
    return [(name if ending in ENDINGS else stem) + each for each in ENDINGS]


def write(stem: str, states: RovibrationalLevels, store: LineStore, temperature: float) -> list[str]:
    """The four files, which appear only once all are whole. They serve up to `temperature`, if not 0."""
    names, hottest = file_names(stem), int(np.ceil(temperature)) or _warmest(states)
    table = np.arange(1, max(hottest, _LEAST_TABLE) + 1)
    contents = (
        _states(states),
        _transitions(store),
        filled("%8.1f %15.4f\n", np.column_stack([table, states.partition_function(table)])),
        _definition(os.path.basename(names[0]).removesuffix(ENDINGS[0]), states, store, hottest, table[-1]),
    )
    with ExitStack() as stack:
        for name, content in zip(names, contents):
            stack.enter_context(text_file(name))(content)
    return names


def _warmest(states: RovibrationalLevels) -> int:
    """The highest temperature of a few for which the levels are complete."""
    trials = np.unique(np.geomspace(1, _HOTTEST, 41).round())
    return int(
        next(
            (last for last, trial in pairwise(trials) if states.missed_partition(trial) > _COMPLETE),
            _HOTTEST,
        )
    )


def _labels(states: RovibrationalLevels) -> list[tuple[str, str, np.ndarray]]:
    """The name, description and values of each column of whole numbers."""
    turning = {
        "Ka": "about the a axis",
        "Kc": "about the c axis",
        "K": "about the top's axis",
        "l": "of the bends",
    }
    return [
        (name, f"Angular momentum {turning[name]}", values)
        for name, values in states.rotational_quanta.items()
    ] + [
        (f"v{number}", f"Quanta of the {mode.motion} at {mode.wavenumber:.0f} cm-1 ({mode.symmetry})", values)
        for number, (mode, values) in enumerate(zip(states.modes, states.quanta.T), 1)
    ]


def _states(states: RovibrationalLevels) -> Iterator[str]:
    quanta = [values for _, _, values in _labels(states)]
    doubts = np.hypot(states.errors, states.surface_errors).clip(max=99999)
    columns = (
        np.arange(1, len(states) + 1),
        states.energies,
        states.degeneracies,
        states.J,
        doubts,
        states.symmetries,
    )
    rows = np.array([list(column) for column in (*columns, *quanta)], object).T
    return filled("%12d %12.6f %6d %7d %12.6f %8s" + " %3d" * len(quanta) + "\n", rows)


def _transitions(store: LineStore) -> Iterator[str]:
    with progress("Writing the transitions", store.batch_count) as advance:
        for lines in store:
            rows = np.column_stack(
                [lines["upper"] + 1, lines["lower"] + 1, lines["einstein_a"], lines["wavenumbers"]]
            )
            yield from filled("%12d %12d %10.4E %15.6f\n", rows)
            advance()


def _definition(
    name: str, states: RovibrationalLevels, store: LineStore, hottest: int, last: int
) -> Iterator[str]:
    isotopes, mass = re.findall(r"\((\d+)(\w+)\)(\d*)", states.isotopologue), states.masses.sum()
    entries: list[tuple[object, str]] = [
        ("EXOMOL.def", "ID"),
        (states.isotopologue, "IsoFormula"),
        ("-".join(map("".join, isotopes)), "Iso-slug"),
        (re.sub(r"[^\w.+-]", "_", name.rpartition("__")[2]), "Isotopologue dataset name"),
        (date.today().strftime("%Y%m%d"), "Version number with format YYYYMMDD"),
        ("NaN", "Inchi key of molecule"),
        (len(states.numbers), "Number of atoms"),
    ]
    atoms = [(nucleons, symbol) for nucleons, symbol, count in isotopes for _ in range(int(count or 1))]
    for number, (nucleons, symbol) in enumerate(atoms, 1):
        entries += [(nucleons, f"Isotope number {number}"), (symbol, f"Element symbol {number}")]
    entries += [
        (f"{mass:12.6f} {mass * _DALTON:14.8e}", "Isotopologue mass (Da) and (kg)"),
        (states.point_group, "Symmetry group"),
        (len(states.species_weights), "Number of irreducible representations"),
    ]
    for number, (species, weight) in enumerate(states.species_weights.items(), 1):
        entries += [
            (number, "Irreducible representation ID"),
            (species, "Irreducible representation label"),
            (weight, "Nuclear spin degeneracy"),
        ]
    labels = [("Gamma", "A8 %8s", "Rovibrational species")]
    labels += [(label, "I3 %3d", description) for label, description, _ in _labels(states)]
    entries += [
        (f"{hottest:8.2f}", "Maximum temperature of linelist"),
        (0, "No. of pressure broadeners available"),
        (0, "Dipole availability (1=yes, 0=no)"),
        (0, "No. of cross section files available"),
        (0, "No. of k-coefficient files available"),
        (0, "Lifetime availability (1=yes, 0=no)"),
        (0, "Lande g-factor availability (1=yes, 0=no)"),
        (len(states), "No. of states in .states file"),
        (1, "No. of quanta cases"),
        ("mlpes", "Quantum case label"),
        (len(labels), "No. of quanta defined"),
    ]
    for number, texts in enumerate(labels, 1):
        entries += zip(
            texts,
            (
                f"{kind} {number}"
                for kind in ("Quantum label", "Format quantum label", "Description quantum label")
            ),
        )
    entries += [
        (len(store), "Total number of transitions"),
        (1, "No. of transition files"),
        (f"{store.highest:8.2f}", "Maximum wavenumber (in cm-1)"),
        (f"{states.max_energy:8.2f}", "Higher energy with complete set of transitions (in cm-1)"),
        (f"{last:8.2f}", "Maximum temperature of partition function"),
        ("1.00", "Step size of temperature"),
        (0, "Cooling function availability (1=yes, 0=no)"),
        (f"{HALF_WIDTH:.4f}", "Default value of Lorentzian half-width for all lines (in cm-1/bar)"),
        (f"{EXPONENT:.3f}", "Default value of temperature exponent for all lines"),
        (1, "Uncertainty availability (1=yes, 0=no)"),
    ]
    return (f"{value!s:80}# {comment}\n" for value, comment in entries)
