"""The task exportModel."""

from mlpes.cli.run import Run
from mlpes.cli.tasks.on_surface import load_surface
from mlpes.molecules.elements import SYMBOLS
from mlpes.molecules.units import conversion

_NOISY = 0.01  # cm-1


def export(run: Run) -> None:
    from mlpes.surface.export.source import export_model, rounding_error

    surface, name = load_surface(run), run["exportName"]
    with run.blaming("exportName"):
        check = export_model(surface, run["exportFile"], name)
    symbols = [SYMBOLS[z] for z in surface.numbers]
    dipole = f", {name}_dipole" * surface.has_dipoles
    run.say(f"Wrote {name}_energy, {name}_energy_gradient{dipole} and {name}_check to {run['exportFile']}.")
    run.say(f"Atom order {' '.join(symbols)}; Angstrom in, {surface.unit} out; check value {check:.10f}")
    if (noise := rounding_error(surface) * conversion(surface.unit, "cm-1")) > _NOISY:
        run.note(
            f"This model's energies carry rounding errors of up to {noise:.2g} cm-1, in mlpes and in the "
            "exported code alike. A larger lambda makes them smaller."
        )
    run.results.update(atoms=symbols, unit=surface.unit, check_energy=check, check_xyz=surface.reference)
