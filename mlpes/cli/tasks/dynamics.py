"""The task MD."""

import signal
from collections.abc import Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np

from mlpes.cli.geometries import file_layout
from mlpes.cli.run import Run
from mlpes.cli.tasks.on_surface import chosen_masses, energy_comments, file_order, load_surface
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.labels import read_gradient_frames
from mlpes.molecules.reading import read_geometries
from mlpes.molecules.units import conversion
from mlpes.molecules.writing import gradient_text, value_text, write_gradients, write_xyz, xyz_text
from mlpes.runtime.errors import FitError
from mlpes.runtime.files import atomic_write
from mlpes.simulation.dynamics import Andersen, NoseHoover, TrajectorySegment, random_velocities, run_dynamics

if TYPE_CHECKING:
    from mlpes.surface.model import Surface

_ENDINGS = ("xyz", "vxyz", "grad", "epot", "ekin", "etot", "temp")
_MOST_STEPS = 10**9
_MOST_FRAMES = 10**7


def dynamics(run: Run) -> None:
    paths = {ending: f"{run['trajTextOut']}.{ending}" for ending in _ENDINGS}
    with run.blaming("trajTextOut"):
        for path in paths.values():
            run.claim(path)
    thermostat, steps = _thermostat(run), _step_count(run)
    if "trajH5MDout" in run:
        run.note(f"trajH5MDout is not written: mlpes writes no H5MD. {paths['xyz']} has the trajectory.")
    surface = load_surface(run)
    data = read_geometries(run["initXYZ"], like=surface, **file_layout(run))
    if len(data) > 1:
        raise run.error("initXYZ", f"{run['initXYZ']} has {len(data)} geometries; MD starts from one")
    masses, order = chosen_masses(run, data)[0], file_order(data, 0)
    velocities = _velocities(run, data, masses)
    if "initXYZout" in run:
        write_xyz(run["initXYZout"], data.numbers[order], data.xyz[:, order])
    if "initVXYZout" in run:
        write_gradients(run["initVXYZout"], velocities[None, order])
    segments = run_dynamics(
        surface, data.xyz[0], velocities, run["dt"], steps, thermostat, masses, run["trajStride"], run["seed"]
    )
    _report(run, _write(segments, paths, surface, order), surface.unit, steps)
    run.say(f"Trajectory written to {run['trajTextOut']}.{{{','.join(_ENDINGS)}}}.")


def _step_count(run: Run) -> int:
    steps = round(min(run["trun"] / run["dt"], 2 * _MOST_STEPS))
    if not 1 <= steps <= _MOST_STEPS:
        raise run.error("trun", f"trun / dt must be between 1 and {_MOST_STEPS} steps")
    if steps // run["trajStride"] > _MOST_FRAMES:
        raise run.error("trun", f"more than {_MOST_FRAMES} frames would be written; raise trajStride")
    return int(steps)


def _thermostat(run: Run) -> Andersen | NoseHoover | None:
    if run["ensemble"] == "NVE":
        if "thermostat" in run:
            raise run.error("thermostat", "a thermostat needs ensemble=NVT")
        return None
    if run["thermostat"] == "Andersen":
        return Andersen(run["temperature"], run["gamma"])
    return NoseHoover(run["temperature"], run["NHCfreq"], run["NHClength"], run["Nc"])


def _velocities(run: Run, data: Dataset, masses: np.ndarray) -> np.ndarray:
    source = run["initConditions"] or ("user-defined" if run.given("initVXYZ") else "random")
    if source == "random":
        return random_velocities(data.xyz[0], masses, run["initTemperature"], run["seed"])
    if "initVXYZ" not in run:
        raise run.error("initConditions", "initConditions=user-defined needs initVXYZ=")
    velocities, _ = read_gradient_frames(run["initVXYZ"], len(masses))
    if len(velocities) > 1:
        raise run.error("initVXYZ", f"{run['initVXYZ']} has {len(velocities)} frames; MD starts from one")
    return velocities[0] if data.orders is None else velocities[0, data.orders[0]]


def _write(
    segments: Iterable[TrajectorySegment], paths: dict[str, str], surface: Surface, order: np.ndarray
) -> np.ndarray:
    """Write the segments, and return what the report needs. A run that is cut short keeps its frames."""
    history, stop = [], None
    with ExitStack() as stack:
        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)  # sent at a queue's time limit
        stack.callback(signal.signal, signal.SIGTERM, usual)
        streams = {ending: stack.enter_context(atomic_write(path)) for ending, path in paths.items()}
        try:
            for part in segments:
                for ending, text in _texts(part, surface, order).items():
                    streams[ending].write(text)
                total, outside = part.potential + part.kinetic, surface.outside(part.xyz)
                history.append([part.times, part.potential, total, part.temperatures, outside])
        except (FitError, KeyboardInterrupt) as error:
            stop = error
    if stop is not None:
        raise stop
    return np.concatenate(history, axis=1)


def _texts(part: TrajectorySegment, surface: Surface, order: np.ndarray) -> dict[str, str]:
    """All are made before any is written, so that Ctrl-C leaves the files with the same frames."""
    comments = energy_comments(part.potential, surface.unit)
    comments = [f"{text} time={time:.10g}" for text, time in zip(comments, part.times)]
    pieces = {
        "xyz": xyz_text(surface.numbers[order], part.xyz[:, order], comments),
        "vxyz": gradient_text(part.velocities[:, order]),
        "grad": gradient_text(part.gradients[:, order]),
        "epot": value_text(part.potential),
        "ekin": value_text(part.kinetic),
        "etot": value_text(part.potential + part.kinetic),
        "temp": value_text(part.temperatures),
    }
    return {ending: "".join(text) for ending, text in pieces.items()}


def _report(run: Run, history: np.ndarray, unit: str, steps: int) -> None:
    times, potential, total, temperatures, outside = history
    excursion = float(np.abs(total - total[0]).max())
    run.results.update(
        unit=unit,
        steps=steps,
        frames=len(times),
        mean_temperature=temperatures.mean(),
        mean_potential_energy=potential.mean(),
        largest_energy_change=excursion,
        outside=int(outside.sum()),
    )
    run.say(f"{run['ensemble']} dynamics: {steps} steps of {run['dt']:g} fs")
    run.say(
        f"Mean temperature {temperatures.mean():.1f} K; mean potential energy {potential.mean():.8f} {unit}"
    )
    if run["ensemble"] == "NVE":
        run.say(
            f"The total energy stayed within {excursion * conversion(unit, 'cm-1'):.3g} cm-1 of its start."
        )
    if outside.any():
        run.note(
            f"{outside.sum():.0f} of {len(times)} frames lie outside the training data, "
            f"the first at {times[outside.argmax()]:g} fs."
        )
    if "plotOut" in run:
        with run.figure(columns=2) as (left, right):
            for name, energies in (("potential", potential), ("total", total)):
                left.plot(times, (energies - potential.min()) * conversion(unit, "cm-1"), label=name)
            left.set(xlabel="time / fs", ylabel="energy / cm$^{-1}$")
            left.legend()
            right.plot(times, temperatures)
            right.set(xlabel="time / fs", ylabel="temperature / K")
