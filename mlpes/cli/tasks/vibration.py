"""The task vibLevels."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpes.cli.geometries import file_layout
from mlpes.cli.run import Run
from mlpes.cli.structure import report_structure
from mlpes.cli.tasks.on_surface import load_surface
from mlpes.molecules.elements import atom_names, formula, isotope_masses
from mlpes.molecules.isotopes import atom_masses
from mlpes.molecules.reading import read_geometries
from mlpes.molecules.writing import error_text, write_text
from mlpes.vibration.observed import Observed, read_observed

if TYPE_CHECKING:
    from mlpes.spectra.levels import RovibrationalLevels
    from mlpes.surface.model import Surface
    from mlpes.vibration.comparison import Comparison
    from mlpes.vibration.levels import Levels

_QUICK = 1.0  # cm-1
_DARK = 1e-7  # km/mol; a band that symmetry forbids comes out weaker
_RESULTS = (
    "zero_point", "energies", "errors", "surface_errors", "converged", "tolerance", "surface_tolerance",
    "degeneracies", "splittings", "assignments", "symmetries", "point_group",
    "weights", "harmonic", "outside", "masses", "minimum", "rotational_constants", "intensities",
)  # fmt: skip


def vib_levels(run: Run) -> None:
    if len(run.given("compareModel", "compareLevels")) == 2:
        raise run.error("compareLevels", "give compareModel or compareLevels, not both")
    table = read_observed(run["compareLevels"], run["compareKey"]) if "compareLevels" in run else None
    surface = load_surface(run)
    second = load_surface(run, "compareModel") if "compareModel" in run else None
    if second is not None and not np.array_equal(second.numbers, surface.numbers):
        raise run.error(
            "compareModel", "compareModel must have the same atoms as MLmodelIn, in the same order"
        )
    if table is None or run["maxEnergy"]:
        levels = compute_levels(run, surface, run["maxEnergy"])
    else:
        from mlpes.vibration.comparison import levels_for_table

        levels = levels_for_table(partial(compute_levels, run, surface), table)
    reference = table if second is None else compute_levels(run, second, levels.max_energy, like=levels)
    report_levels(run, levels, reference, surface.charge)


def compute_levels(
    run: Run, surface: Surface, max_energy: float | None, like: Levels | None = None
) -> Levels:
    """The levels of a surface, as the keywords ask for them, or from the same bases as those `like`."""
    from mlpes.vibration.solving import vibrational_levels

    settings = level_settings(run, surface)
    if like is not None:
        settings |= {"tolerance": like.tolerance, "steps": like.steps}
    return vibrational_levels(surface, max_energy, **settings)


def level_settings(run: Run, surface: Surface) -> dict[str, Any]:
    """The arguments that every calculation of levels takes from the keywords."""
    from ase import Atoms

    if len(run.given("tolerance", "quick")) == 2:
        raise run.error("quick", "give tolerance or quick, not both")
    with run.blaming("masses"):
        masses = atom_masses(surface.numbers, run["masses"])
    atoms = None
    if "startXYZ" in run:
        start = read_geometries(run["startXYZ"], like=surface, limit=1, **file_layout(run))
        atoms = Atoms(surface.numbers, start.xyz[0])
    tolerance = _QUICK if run["quick"] else run["tolerance"]
    return {"atoms": atoms, "masses": masses, "tolerance": tolerance, "extrapolate": run["extrapolate"]}


def report_levels(
    run: Run, levels: Levels, reference: Levels | Observed | None = None, charge: int = 0
) -> None:
    """Print the levels, beside the `reference` if there is one, and write the table, JSON and plot."""
    from mlpes.vibration.comparison import compare_levels

    _report_modes(run, levels, charge)
    comparison = None if reference is None else compare_levels(levels, reference)
    headers, rows = _table(levels, comparison, rounded=True)
    run.say(
        f"\nZero-point energy: {levels.zero_point:.{_decimals(levels)[0]}f} cm-1, "
        f"basis error {error_text(levels.errors[0])}, surface error {error_text(levels.surface_errors[0])}"
    )
    counted = f"{len(levels)} levels" if len(levels) > 1 else "1 level"
    run.say(f"{counted} up to {levels.max_energy:g} cm-1, from {levels.basis_size} functions:")
    run.table(headers, [row for row, repeat in zip(rows, _repeats(levels, comparison)) if not repeat])
    run.results.update({name: getattr(levels, name) for name in _RESULTS})
    if levels.rotational_constants is not None:  # JSON has no NaN, which is a linear molecule's A.
        run.results["rotational_constants"] = [
            [None if np.isnan(value) else value for value in row]
            for row in levels.rotational_constants.tolist()
        ]
    run.results["modes"] = [vars(mode) for mode in levels.modes]
    if run.get("levelsOut"):
        headers, rows = _table(levels, comparison, rounded=False)
        title = f"# {formula(levels.numbers, charge)}, J = 0, cm-1. Zero point {levels.zero_point:.4f}\n"
        write_text(run["levelsOut"], [title, *(",".join(row) + "\n" for row in [headers, *rows])])
    if run.get("statesOut"):
        levels.save(run["statesOut"])
    if comparison is not None:
        _report_comparison(run, comparison, reference)
    if "plotOut" in run:
        with run.figure() as axes:
            _plot(axes[0], levels, comparison)


def report_molecule(run: Run, title: str, levels: Levels | RovibrationalLevels) -> None:
    """Print the `title`, the masses and the equilibrium structure."""
    names = atom_names(levels.numbers)
    run.say(f"{title} Masses: {', '.join(f'{name} {mass:.6f}' for name, mass in zip(names, levels.masses))}")
    for name, mass, ratio in zip(names, levels.masses, levels.masses / isotope_masses(levels.numbers)):
        if not 0.7 < ratio < (3.1 if mass < 3.1 else 1.4):
            run.note(f"{mass:g} is no usual isotope of {name}; masses= follows the model's order of atoms")
    run.say("At equilibrium:")
    run.results["equilibrium"] = report_structure(run, levels.numbers, levels.minimum, levels.masses)


def _report_modes(run: Run, levels: Levels, charge: int) -> None:
    name = formula(levels.numbers, charge)
    report_molecule(run, f"Vibrational levels of {name} (J = 0, {levels.point_group}), in cm-1.", levels)
    run.table(
        ["Mode", "Symmetry", "Motion", "Degeneracy", "Harmonic", "Fundamental"],
        [
            [
                f"v{number}",
                mode.symmetry,
                mode.motion,
                mode.degeneracy,
                f"{mode.wavenumber:.2f}",
                "" if np.isnan(value) else f"{value:.2f}",
            ]
            for number, (mode, value) in enumerate(zip(levels.modes, levels.fundamentals), 1)
        ],
    )


def _decimals(levels: Levels) -> np.ndarray:
    """For each level, as many as give the larger of its errors two digits."""
    errors = np.clip(np.maximum(levels.errors, levels.surface_errors), 1e-9, 1e9)
    return np.clip(1 - np.floor(np.log10(errors)), 0, _most_decimals(levels)).astype(int)


def _most_decimals(levels: Levels) -> int:
    return 4 if levels.tolerance < 0.01 else 3


def _status(levels: Levels, level: int) -> str:
    limits = ["basis"] * int(levels.errors[level] > levels.tolerance)
    limits += ["surface"] * int(levels.surface_errors[level] > levels.surface_tolerance)
    if levels.extrapolated[level]:
        return "beyond the data"
    return f"NOT CONVERGED ({' and '.join(limits)})" if limits else "converged"


def _table(levels: Levels, comparison: Comparison | None, rounded: bool) -> tuple[list[str], list[list[str]]]:
    """The report is `rounded` to the errors. The file keeps all decimals, and the order of its columns."""
    decimals = _most_decimals(levels)
    places = _decimals(levels) if rounded else np.full(len(levels), decimals)

    def errors(values: np.ndarray) -> list[str]:
        return [
            error_text(value) if rounded else f"{max(value, 10.0**-decimals):.{decimals}f}"
            for value in values
        ]

    surface = {"Surface error": errors(levels.surface_errors)}
    species = {"Symmetry": levels.symmetries}
    columns = {
        "Assignment": levels.assignments,
        **(species if rounded else {}),
        "Energy": [f"{value:.{n}f}" for value, n in zip(levels.energies, places)],
        **(
            {"Basis error": errors(levels.errors), **surface} if rounded else {"Error": errors(levels.errors)}
        ),
        "Degeneracy": [str(value) for value in levels.degeneracies],
        "Weight": [f"{value:.2f}" for value in levels.weights],
        "Harmonic": [f"{value:.1f}" for value in levels.harmonic],
    }
    if comparison is not None:
        for name, values in ("Reference", comparison.references), ("Deviation", comparison.deviations):
            found = dict(zip(comparison.indices, values))
            columns[name] = [f"{found[n]:.{decimals}f}" if n in found else "" for n in range(len(levels))]
    status = {"Status": [_status(levels, level) for level in range(len(levels))]}
    bands = _band_columns(levels, rounded)
    columns |= bands | status if rounded else status | surface | species | bands
    return list(columns), [list(row) for row in zip(*columns.values())]


def _band_columns(levels: Levels, whole: bool) -> dict[str, list[str]]:
    """The rotational constants, and the intensity of the `whole` band or else of one partner."""
    columns = {}
    if levels.intensities is not None:
        intensities = levels.intensities * (levels.degeneracies if whole else 1)
        columns["km/mol"] = [f"{value:.4g}" if value > _DARK else "0" for value in intensities]
    if levels.rotational_constants is not None:
        constants = levels.rotational_constants.T
        named = {"B": constants[1]} if np.isnan(constants[0, 0]) else dict(zip("ABC", constants))
        columns |= {name: [f"{value:#.5g}" for value in values] for name, values in named.items()}
    return columns


def _repeats(levels: Levels, comparison: Comparison | None) -> np.ndarray:
    """Partners of a degenerate level that would add nothing to the report."""
    repeats, first = np.zeros(len(levels), bool), 0
    matched = np.isin(np.arange(len(levels)), [] if comparison is None else comparison.indices)
    for level in range(1, len(levels)):
        pair = [first, level]
        alike = (
            levels.symmetries[first] == levels.symmetries[level]
            and (levels.errors[pair] <= levels.tolerance).all()
            and matched[level] <= matched[first]
        )
        repeats[level] = (
            alike
            and level - first < levels.degeneracies[first]
            and np.ptp(levels.energies[pair]) < levels.tolerance
        )
        first = first if repeats[level] else level
    return repeats


def _report_comparison(run: Run, comparison: Comparison, reference: Levels | Observed | None) -> None:
    worst = comparison.energies[np.abs(comparison.deviations).argmax()]
    run.say(
        f"\nAgainst the reference, over {len(comparison.indices)} levels: RMS {comparison.rms:.3f} cm-1, "
        f"largest deviation {comparison.largest:.3f} (at {worst:.1f})."
    )
    if comparison.zero_point is not None:
        run.say(f"The zero points differ by {comparison.zero_point:.3f} cm-1.")
    if len(comparison.unmatched):
        listed = ", ".join(f"{value:.1f}" for value in comparison.unmatched[:8])
        run.note(f"{len(comparison.unmatched)} of the reference's levels have no partner, first {listed}")
    if isinstance(reference, Observed) and reference.zero_point and not any(reference.quanta):
        run.note(f"the table's {reference.zero_point:g} counts as its zero point, not as a level")
    if isinstance(reference, Observed) and not all(reference.quanta):
        run.note(
            "values without an assignment were paired with the nearest levels, which can flatter the result"
        )
    names = ("rms", "largest", "indices", "references", "deviations", "unmatched", "zero_point")
    run.results["comparison"] = {name: getattr(comparison, name) for name in names}


def _plot(axis: Any, levels: Levels, comparison: Comparison | None) -> None:
    if comparison is None:
        shown, shifts = np.arange(len(levels)), levels.energies - levels.harmonic
        axis.set_ylabel("variational − harmonic / cm$^{-1}$")
    else:
        shown, shifts = comparison.indices, comparison.deviations
        axis.set_ylabel("level − reference / cm$^{-1}$")
        axis.set_title(f"RMS {comparison.rms:.3g}, largest {comparison.largest:.3g} cm$^{{-1}}$")
    axis.axhline(0, color="0.7", linewidth=0.8)
    axis.errorbar(
        levels.energies[shown],
        shifts,
        np.hypot(levels.errors, levels.surface_errors)[shown],
        fmt="o",
        markersize=3,
        elinewidth=0.6,
    )
    for level, shift in zip(shown, shifts):
        if levels.quanta[level].sum() == 1:
            axis.annotate(
                levels.assignments[level], (levels.energies[level], shift), (3, 3), textcoords="offset points"
            )
    axis.set_xlabel("term value / cm$^{-1}$")
