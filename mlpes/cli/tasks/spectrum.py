"""The tasks rovibLevels and spectrum."""

from collections.abc import Callable
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpes.cli.run import Run
from mlpes.cli.tasks.on_surface import load_surface
from mlpes.cli.tasks.vibration import level_settings, report_molecule
from mlpes.molecules.elements import formula
from mlpes.molecules.formatting import filled
from mlpes.molecules.writing import error_text, write_text

if TYPE_CHECKING:
    from mlpes.spectra.absorption import Spectrum
    from mlpes.spectra.levels import RovibrationalLevels

_LISTED_LEVELS, _LISTED_BANDS = 300, 15  # rows of the report; the files have all
_LEVEL_RESULTS = (
    "J", "energies", "symmetries", "spin_weights", "errors", "surface_errors", "converged", "assignments",
    "weights", "Ka", "Kc", "species_weights", "zero_point", "tolerance", "surface_tolerance", "point_group",
    "masses", "minimum",
)  # fmt: skip
_SPECTRUM_RESULTS = (
    "temperature", "max_energy", "max_lower", "max_J", "partition_function", "missed_partition",
    "missed_intensity",
)  # fmt: skip


def rovib_levels(run: Run) -> None:
    from mlpes.spectra.solving import rovibrational_levels

    surface = load_surface(run)
    levels = rovibrational_levels(surface, run["maxEnergy"], run["maxJ"], **level_settings(run, surface))
    name = formula(levels.numbers, surface.charge)
    report_molecule(run, f"Rotation-vibration levels of {name} ({levels.point_group}), in cm-1.", levels)
    run.say(f"\nZero-point energy: {levels.zero_point:.3f} cm-1")
    _report_extent(run, levels)
    columns = _columns(levels, slice(_LISTED_LEVELS), rounded=True)
    run.table(list(columns), zip(*columns.values()))
    if len(levels) > _LISTED_LEVELS:
        run.say(f"These are the first {_LISTED_LEVELS}; levelsOut= and jsonOut= have all.")
    run.results.update({name: getattr(levels, name) for name in _LEVEL_RESULTS})
    _write_levels(run, levels, name)
    if "plotOut" in run:
        with run.figure() as (axis,):
            reduced = levels.energies - levels.rigid.constants[1:].mean() * levels.J * (levels.J + 1)
            axis.plot(levels.J, reduced, "_", markeredgewidth=0.6)
            axis.set(xlabel="J", ylabel="term value − (B + C) J (J + 1) / 2, in cm$^{-1}$")
            axis.locator_params("x", integer=True)


def compute_spectrum(run: Run) -> None:
    from mlpes.spectra.exomol import file_names
    from mlpes.spectra.spectrum import spectrum

    if "exomolOut" in run:
        with run.blaming("exomolOut"):
            for path in file_names(run["exomolOut"]):
                run.claim(path)
    surface = load_surface(run)
    if not surface.has_dipoles:
        raise run.error(
            "MLmodelIn", "a spectrum needs a model with dipoles; train with dipoleKey= or dipoleFile="
        )
    result = spectrum(
        surface,
        run["maxEnergy"],
        temperature=run["temperature"],
        max_J=run["maxJ"],
        min_intensity=run["minIntensity"],
        **level_settings(run, surface),
    )
    name = formula(surface.numbers, surface.charge)
    report_molecule(run, f"Spectrum of {name} ({result.states.point_group}).", result.states)
    report_spectrum(run, result)
    _write_levels(run, result.states, name)
    if "exomolOut" in run:
        result.write_exomol(run["exomolOut"])
    if "hitranOut" in run:
        result.write_hitran(run["hitranOut"])
    if "plotOut" in run:
        result.plot(run["plotOut"], run["resolution"])
    if "crossSectionOut" in run:
        with run.blaming("crossSectionOut"):
            curve = result.cross_section(pressure=run["pressure"], resolution=run["resolution"] or 0.0)
        write_text(run["crossSectionOut"], filled("%14.6f %13.6E\n", np.column_stack(curve)))


def report_spectrum(run: Run, result: Spectrum) -> None:
    """Print how complete a spectrum is, and its strongest bands. The run's results get them as `spectrum`."""
    counted = "1 line" if len(result) == 1 else f"{len(result):,} lines"
    run.say(f"\n{counted} up to {result.max_energy:g} cm-1 at {result.temperature:g} K, from")
    _report_extent(run, result.states)
    run.say(
        f"Partition function: {result.partition_function:.6g}, of which {_share(result.missed_partition)} is "
        f"estimated beyond these levels.\nLevels up to {result.max_lower:g} cm-1 absorb, and "
        f"{_share(result.missed_intensity)} of the intensity may be missing."
    )
    bands = result.bands
    run.table(
        ["Band", "Mean wavenumber", "Lines", "km/mol"],
        [
            [
                "rotation" if band.upper == band.lower == "0" else f"{band.upper} <- {band.lower}",
                f"{band.centre:.1f}",
                band.lines,
                band.intensity,
            ]
            for band in bands[:_LISTED_BANDS]
        ],
    )
    run.results["spectrum"] = {name: getattr(result, name) for name in _SPECTRUM_RESULTS} | {
        "lines": len(result),
        "levels": len(result.states),
        "bands": [band._asdict() for band in bands],
    }


def _share(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g} %" if share > 1e-5 else "under 0.001 %"


def _report_extent(run: Run, levels: RovibrationalLevels) -> None:
    weights = ", ".join(f"{name} {weight}" for name, weight in levels.species_weights.items())
    basis, surface = (error_text(np.median(errors)) for errors in (levels.errors, levels.surface_errors))
    run.say(
        f"{len(levels):,} levels up to {levels.max_energy:g} cm-1 and J = {levels.J.max()}, with median "
        f"errors of {basis} (basis) and {surface} (surface).\n"
        f"Nuclear-spin weights, with all spins counted as in ExoMol and HITRAN: {weights}"
    )


def _columns(levels: RovibrationalLevels, rows: slice, rounded: bool) -> dict[str, list[str]]:
    error = error_text if rounded else "{:.4f}".format
    columns: dict[str, tuple[Any, Callable[[Any], str]]] = {
        "J": (levels.J, str),
        "Symmetry": (levels.symmetries, str),
        "Assignment": (levels.assignments, str),
        **{name: (values, str) for name, values in levels.rotational_quanta.items()},
        "Energy": (levels.energies, ("{:.3f}" if rounded else "{:.5f}").format),
        "Basis error": (levels.errors, error),
        "Surface error": (levels.surface_errors, error),
        "Spin weight": (levels.spin_weights, str),
        "Weight": (levels.weights, "{:.2f}".format),
        "Status": (levels.converged, lambda good: "converged" if good else "NOT CONVERGED"),
    }
    return {name: list(map(text, values[rows])) for name, (values, text) in columns.items()}


def _write_levels(run: Run, levels: RovibrationalLevels, name: str) -> None:
    if "levelsOut" in run:
        columns = _columns(levels, slice(None), rounded=False)
        lines = (",".join(row) + "\n" for row in chain([columns], zip(*columns.values())))
        write_text(run["levelsOut"], chain([f"# {name}, cm-1. Zero point {levels.zero_point:.4f}\n"], lines))
