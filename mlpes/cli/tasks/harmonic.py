"""Harmonic frequencies and thermochemistry, as freq, geomopt and ts report and write them."""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpes.cli.run import Run
from mlpes.cli.structure import report_structure
from mlpes.cli.tasks.on_surface import chosen_masses, file_order
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.units import conversion
from mlpes.molecules.writing import error_text, write_text, write_xyz
from mlpes.simulation.optimising import largest_force

if TYPE_CHECKING:
    from mlpes.simulation.harmonic import NormalModes
    from mlpes.surface.model import Surface

_STATIONARY = 0.03  # eV/Angstrom


def frequency_options(run: Run, data: Dataset) -> dict[str, Any]:
    """Each option for every geometry, checked before any work."""
    options: dict[str, Any] = {"masses": chosen_masses(run, data)}
    for name in ("ase.linear", "ase.symmetrynumber", "charges", "multiplicities"):
        given = run[name] or (None,)
        if len(given) not in (1, len(data)):
            raise run.error(name, f"{name} has {len(given)} values for {len(data)} geometries")
        options[name] = given * (len(data) // len(given))
    if "freqProg" in run:
        run.note("freqProg has no effect: the Hessian is analytic.")
    for frame in range(len(data)):
        run.claim(f"freq{frame + 1}.json", side_file=True)
        run.claim(f"freq{frame + 1}.xyz", side_file=True)
    return options


def report_frequencies(
    run: Run, surface: Surface, data: Dataset, frame: int, options: dict[str, Any]
) -> dict[str, Any]:
    """Report the frequencies and thermochemistry of one geometry."""
    from mlpes.simulation.harmonic import normal_modes, thermochemistry

    xyz, chosen = data.xyz[frame], {name: values[frame] for name, values in options.items()}
    modes = normal_modes(surface, xyz, chosen["masses"])
    if chosen["ase.linear"] not in (None, str(int(modes.linear))):
        shape = "linear" if modes.linear else "not linear"
        raise run.error("ase.linear", f"geometry {frame + 1} is {shape}; leave ase.linear out")
    charge = data.charge or surface.charge if chosen["charges"] is None else chosen["charges"]
    multiplicity = chosen["multiplicities"] or 1 + int(data.numbers.sum() - charge) % 2
    gas = thermochemistry(
        modes, run["temperature"], run["pressure"], multiplicity, chosen["ase.symmetrynumber"]
    )
    energy, to_unit = surface.energies(xyz[None])[0], conversion("eV", surface.unit)
    order = file_order(data, frame)
    run.say(f"\nGeometry {frame + 1}: structure")
    dipole = surface.dipoles(xyz)[0] if surface.has_dipoles else None
    result = {
        **report_structure(run, data.numbers[order], xyz[order], modes.masses[order], dipole, surface.charge),
        "energy": energy,
        "frequencies": modes.wavenumbers.tolist(),
        "intensities": None if modes.intensities is None else modes.intensities.tolist(),
        "point_group": modes.point_group.name,
        "symmetries": modes.symmetries,
        "mode_numbers": modes.mode_numbers.tolist(),
        "surface_errors": [float(error) if np.isfinite(error) else None for error in modes.surface_errors],
        "reduced_masses": modes.reduced_masses.tolist(),
        "force_constants": modes.force_constants.tolist(),
        "normal_modes": modes.displacements[:, order].tolist(),
        "zero_point": gas.zero_point * to_unit,
        "U0": energy + gas.zero_point * to_unit,
        "H": energy + gas.enthalpy * to_unit,
        "G": energy + gas.gibbs * to_unit,
        "entropy": gas.entropy * conversion("eV", "kJ/mol") * 1000,
        "symmetry_number": gas.symmetry_number,
        "multiplicity": multiplicity,
    }
    _report_modes(run, frame, modes, result, surface.unit)
    if (force := largest_force(surface, xyz)) > _STATIONARY:
        run.note(
            f"Geometry {frame + 1} is not stationary (force {force:.2g} eV/A), so these are not "
            "its vibrations; run geomopt freq."
        )
    write_text(f"freq{frame + 1}.json", [json.dumps({"unit": surface.unit, **result}), "\n"])
    arrows = np.concatenate([np.broadcast_to(xyz, modes.displacements.shape), modes.displacements], axis=2)
    comments = [f"mode={mode} wavenumber={value:.4f}" for mode, value in enumerate(modes.wavenumbers, 1)]
    write_xyz(f"freq{frame + 1}.xyz", data.numbers[order], arrows[:, order], comments)
    return result


def _report_modes(run: Run, frame: int, modes: NormalModes, result: dict[str, Any], unit: str) -> None:
    run.say(f"\nGeometry {frame + 1}: harmonic vibrations, point group {result['point_group']}")
    intensities = modes.intensities
    columns = {
        "mode": range(1, len(modes.wavenumbers) + 1),
        "wavenumber / cm-1": [f"{abs(value):.2f}{'i' * int(value < 0)}" for value in modes.wavenumbers],
        "surface error": map(error_text, modes.surface_errors),
        **({} if intensities is None else {"intensity / (km/mol)": [f"{one:.3f}" for one in intensities]}),
        "reduced mass / u": [f"{mass:.4f}" for mass in modes.reduced_masses],
        "force constant / (mdyn/A)": [f"{constant:.4f}" for constant in modes.force_constants],
        "species": result["symmetries"],
        "name": [f"v{number}" for number in result["mode_numbers"]],
    }
    run.table(list(columns), list(zip(*columns.values())))
    run.say(
        f"Ideal gas at {run['temperature']:g} K and {run['pressure']:g} Pa, symmetry number "
        f"{result['symmetry_number']}, multiplicity {result['multiplicity']}"
    )
    names = {
        "energy": "potential energy",
        "zero_point": "zero-point energy",
        "U0": "U(0 K)",
        "H": "enthalpy H",
        "G": "Gibbs energy G",
    }
    run.table(
        ["quantity", "value", "unit"],
        [
            *((name, f"{result[key]:.8f}", unit) for key, name in names.items()),
            ("entropy S", f"{result['entropy']:.3f}", "J/(mol K)"),
        ],
    )
    if imaginary := int((modes.wavenumbers < 0).sum()):
        run.note(
            f"Geometry {frame + 1} is a saddle point of order {imaginary}; the thermochemistry leaves "
            "out its imaginary modes."
        )
