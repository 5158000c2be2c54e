"""The settings of a campaign, and the YAML file that gives them."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from mlpes.campaign.choice import choose_method
from mlpes.campaign.method import Method
from mlpes.campaign.programs import KNOWN_PROGRAMS
from mlpes.campaign.yamlfile import YamlEntry, read_yaml
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.electrons import ElectronicState, state_in_file
from mlpes.molecules.isotopes import Masses, atom_masses
from mlpes.molecules.reading import read_geometries
from mlpes.molecules.text import to_number
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath
from mlpes.runtime.threads import thread_count
from mlpes.scheduler.engines import ENGINE_ARGUMENTS, Local, Slurm
from mlpes.scheduler.sbatch import split_options
from mlpes.scheduler.work import Engine

FEWEST_POINTS = 10
_CORES_ON_A_LOGIN_NODE = 4


def is_result_name(path: Path) -> bool:
    """Whether a campaign writes a file of this name at the top of its work folder."""
    return re.fullmatch(r"grid\.xyz|model\.npz|levels\.dat|labels-\d+\.xyz", path.name) is not None


@dataclass(frozen=True, eq=False, kw_only=True)
class SpectrumSettings:
    """A campaign's line list. `temperature`, `max_energy` and `max_J` are as for `mlpes.spectrum`.

    `dipole_method` defaults to the best of the campaign's methods that gives dipoles cheaply enough, and
    `dipole_points` is how many geometries it starts with. The outputs default to names in the work folder.
    """

    temperature: float = 296.0
    max_energy: float | None = None
    max_J: int | None = None
    dipole_method: Method | None = None
    dipole_points: int | None = None
    exomol_out: FilePath | None = None
    hitran_out: FilePath | None = None
    plot_out: FilePath | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Campaign:
    """From `geometries` to a surface and its levels. Energies are in cm-1; see docs/campaigns.md.

    `geometries` is one rough geometry, from which a grid is made, or a ready grid. `methods` go from the
    cheapest to the costliest, and `points` says how many geometries each starts with. The sets grow until
    the `target` moves by less than `tolerance`, `budget` core-hours are spent, or `max_rounds` are done.
    With a `spectrum`, dipoles and a line list follow.
    """

    geometries: Dataset
    methods: Sequence[Method]
    work_dir: FilePath
    points: Sequence[int | None] = ()
    grid_method: Method | None = None
    grid_points: int = 10_000
    grid_energy: float = 40_000.0
    target: Literal["levels", "surface"] = "levels"
    max_energy: float = 4000.0
    masses: Masses | None = None
    tolerance: float = 0.1
    budget: float | None = None
    max_rounds: int = 8
    seed: int = 0
    engine: Engine = field(default_factory=Local)
    grid_engine: Engine | None = None
    spectrum: SpectrumSettings | None = None

    def __post_init__(self) -> None:
        atoms = len(self.geometries.numbers)
        if not self.methods or len({method.key for method in self.methods}) < len(self.methods):
            raise InputError("a campaign needs at least one method, and each only once")
        if self.points and len(self.points) != len(self.methods):
            raise InputError(
                f"{len(self.points)} numbers of points are given for {len(self.methods)} methods"
            )
        if self.target not in ("levels", "surface"):
            raise InputError(f"the target must be levels or surface, not {self.target!r}")
        for method in filter(None, (*self.methods, self.grid_method)):
            for path in (Path(source).resolve() for source in method.sources):
                if is_result_name(path) and path.parent == Path(self.work_dir).resolve():
                    raise InputError("would be replaced by the results; copy it out of the work folder", path)
        if self.target == "levels" and not 2 <= atoms <= 5:
            raise InputError(
                f"levels need a molecule of 2 to 5 atoms, not {atoms}; set the target to surface",
                setting="geometries",
            )
        if self.masses is not None:
            try:
                masses = atom_masses(self.geometries.numbers, self.masses)
            except InputError as error:
                raise InputError(error.message, setting="masses") from error
            object.__setattr__(self, "masses", masses.tolist())
        counts = self.first_points
        if min(counts) < FEWEST_POINTS or counts != sorted(counts, reverse=True):
            raise InputError(
                f"each method needs at least {FEWEST_POINTS} points and no more than the one before it, "
                f"since methods go from the cheapest to the costliest; these start with {counts}"
            )
        available = len(self.geometries) if len(self.geometries) > 1 else self.grid_points
        if counts[0] > available:
            raise InputError(
                f"the first method starts with {counts[0]} points, but the grid has only {available}",
                setting="grid_points",
            )
        if self.spectrum is not None and (problem := self._spectrum_problem(self.spectrum)):
            raise InputError(problem, setting="spectrum")

    def _spectrum_problem(self, spectrum: SpectrumSettings) -> str | None:
        sources = [spectrum.dipole_method] if spectrum.dipole_method else self.methods
        if self.target != "levels":
            return "no spectrum is computed, since the target is the surface"
        if all(method.dipole_identity is None for method in sources):
            return (
                "no method gives dipoles; add a dipolePattern and its dipoleUnit, or name another as dipoles:"
            )
        if spectrum.dipole_points is not None and spectrum.dipole_points < FEWEST_POINTS:
            return f"the dipoles need at least {FEWEST_POINTS} points"
        return None

    @property
    def first_points(self) -> list[int]:
        """The points that each method starts with. By default the costliest has half of the one before."""
        dimensions = max(1, 3 * len(self.geometries.numbers) - 6)
        counts: list[int] = []
        given = self.points or [None] * len(self.methods)
        for place, count in enumerate(given):
            usual = counts[-1] // 2 if counts else (dimensions + 2) * (dimensions + 3) * 2
            counts.append(count or max(usual, FEWEST_POINTS, *(later or 0 for later in given[place:])))
        return counts


Readers = dict[str, Callable[[YamlEntry], Any]]
# Atomic numbers, the charge and spin that the file gives, and those that the geometry states.
_Molecule = tuple[Any, dict[str, int], ElectronicState]
_METHOD: Readers = {
    **dict.fromkeys(("method", "calculator", "template", "command", "pattern", "reject"), YamlEntry.text),
    **dict.fromkeys(("energyUnit", "dipolePattern", "dipoleUnit", "inputName", "outputName"), YamlEntry.text),
    "program": lambda entry: entry.choice(*KNOWN_PROGRAMS),
    "parameters": lambda entry: _parameters(entry),
    "files": YamlEntry.texts,
    "frozenCore": YamlEntry.flag,
    "memory": YamlEntry.memory,
    "points": YamlEntry.count,
}
_GRID: Readers = {**_METHOD, "maxEnergy": YamlEntry.positive}
_LEVELS: Readers = {
    "maxEnergy": YamlEntry.positive,
    "masses": lambda entry: _masses(entry),
}
_OUTPUTS = {"exomolOut": "exomol_out", "hitranOut": "hitran_out", "plotOut": "plot_out"}
_SPECTRUM: Readers = {
    "temperature": YamlEntry.positive,
    "maxEnergy": YamlEntry.positive,
    "maxJ": YamlEntry.natural,
    "dipoles": lambda entry: entry,
    "exomolOut": YamlEntry.text,
    "hitranOut": YamlEntry.text,
    "plotOut": lambda entry: _picture(entry),
}
_GROW: Readers = {
    "target": lambda entry: entry.choice("levels", "surface"),
    "tolerance": YamlEntry.positive,
    "budget": YamlEntry.positive,
    "maxRounds": YamlEntry.count,
}
_RUN: Readers = {
    "cores": YamlEntry.count,
    "threadsPerTask": YamlEntry.count,
    "memoryPerTask": YamlEntry.memory,
    "timeLimit": YamlEntry.duration,
}
_SLURM: Readers = {
    **_RUN,
    "maxJobs": YamlEntry.count,
    "nodeMemory": YamlEntry.memory,
    "partition": YamlEntry.text,
    "account": YamlEntry.text,
    "setup": YamlEntry.texts,
    "sbatchOptions": lambda entry: _sbatch_options(entry),
    "startupTime": YamlEntry.duration,
    "grid": YamlEntry.flag,
}
_SECTIONS = ("geometry", "grid", "methods", "levels", "spectrum", "grow", "run", "slurm")
_TOP: Readers = {
    **dict.fromkeys(_SECTIONS, lambda entry: entry),
    "XYZunit": lambda entry: entry.choice("angstrom", "bohr"),
    "charge": YamlEntry.integer,
    "spin": YamlEntry.natural,
    "workDir": YamlEntry.text,
    "seed": YamlEntry.natural,
}
# By field of Campaign.
_SECTION_OF = {"masses": "levels", "geometries": "geometry", "grid_points": "grid", "spectrum": "spectrum"}


def read_campaign(path: FilePath) -> Campaign:
    """The campaign in a YAML file, checked before any work. File names in it are relative to the file."""
    top, folder = read_yaml(path), Path(path).parent
    given = top.section(_TOP)
    for name in ("geometry", "methods"):
        if name not in given:
            raise InputError(f"the key {name} is missing", path)
    electrons: dict[str, int] = {name: given[name] for name in ("charge", "spin") if name in given}
    geometries, stated = _geometries(given["geometry"], folder, given.get("XYZunit"))
    with given["geometry"].blamed():
        ElectronicState(**electrons).completed_by(stated)
    molecule = geometries.numbers, electrons, stated
    methods = [_method(entry, _METHOD, molecule, folder) for entry in given["methods"].items()]
    settings = {
        "geometries": geometries,
        "methods": [method for method, _ in methods],
        "points": [rest.get("points") for _, rest in methods],
        "work_dir": folder / os.path.expanduser(given.get("workDir", f"{Path(path).stem}.campaign")),
        "seed": given.get("seed", 0),
        **_engines(given.get("run"), given.get("slurm")),
    }
    source = (folder / os.path.expanduser(given["geometry"].text().strip().partition("\n")[0])).resolve()
    if source.parent == settings["work_dir"].resolve() and is_result_name(source):
        raise given["geometry"].error(
            "the campaign would write over this file; copy it out of the work folder"
        )
    if "grid" in given:
        if len(geometries) > 1:
            raise given["grid"].error(
                f"no grid is made, since the geometry file is one of {len(geometries)} points"
            )
        settings["grid_method"], rest = _method(given["grid"], _GRID, molecule, folder, optional=True)
        settings |= _renamed(rest, {"points": "grid_points", "maxEnergy": "grid_energy"})
    if "grow" in given:
        settings |= _renamed(given["grow"].section(_GROW), {"maxRounds": "max_rounds"})
    if "levels" in given:
        if settings.get("target") == "surface":
            raise given["levels"].error("no levels are computed, since the target is the surface")
        settings |= _renamed(given["levels"].section(_LEVELS), {"maxEnergy": "max_energy"})
    if "spectrum" in given:
        settings["spectrum"] = _spectrum(given["spectrum"], molecule, folder)
    try:
        return Campaign(**settings)
    except InputError as error:
        section = _SECTION_OF.get(error.setting or "", "methods")
        raise given.get(section, given["methods"]).error(str(error)) from error


def _renamed(values: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {names.get(name, name): value for name, value in values.items()}


def _spectrum(entry: YamlEntry, molecule: _Molecule, folder: Path) -> SpectrumSettings:
    given = entry.section(_SPECTRUM)
    if "dipoles" in given:
        given["dipole_method"], rest = _method(given.pop("dipoles"), _METHOD, molecule, folder, optional=True)
        given["dipole_points"] = rest.get("points")
    given |= {name: folder / os.path.expanduser(given[name]) for name in _OUTPUTS if name in given}
    return SpectrumSettings(**_renamed(given, {"maxEnergy": "max_energy", "maxJ": "max_J", **_OUTPUTS}))


def _picture(entry: YamlEntry) -> str:
    if not entry.text().lower().endswith((".png", ".pdf", ".svg")):
        raise entry.error("expected a file name that ends in .png, .pdf or .svg")
    return entry.text()


def _parameters(entry: YamlEntry) -> dict[str, Any]:
    parameters = entry.free()
    if not isinstance(parameters, dict):
        raise entry.error("expected lines of the form 'name: value'")
    return parameters


def _masses(entry: YamlEntry) -> list[float | str]:
    """A list with one mass or isotope an item, or one line of them joined by commas."""
    texts = entry.text().split(",") if isinstance(entry.node.value, str) else entry.texts()
    return [text if "," in text else to_number(text) or text for text in texts]


def _sbatch_options(entry: YamlEntry) -> list[str]:
    """A list with one option an item, or one line of them as on sbatch's command line."""
    if not isinstance(entry.node.value, str):
        return entry.texts()
    text = entry.text()
    with entry.blamed():
        return split_options(text)


def _geometries(entry: YamlEntry, folder: Path, unit: str | None) -> tuple[Dataset, ElectronicState]:
    """From a file, or from atom lines in the campaign file itself, with the charge and spin stated there."""
    text = entry.text().strip()
    if "\n" not in text:
        if len(re.findall(r"\s-?\d*\.?\d+(?=\s|$)", text)) >= 6:
            raise entry.error("YAML joins these atom lines into one; write 'geometry: |' above them")
        with entry.blamed():
            return _read_molecule(folder / os.path.expanduser(text), unit)
    lines = text.splitlines()
    heading = [] if lines[0].strip().isdigit() else [str(len(lines)), ""]
    with TemporaryDirectory() as scratch:
        copy = Path(scratch, "geometry.xyz")
        copy.write_text("\n".join([*heading, *lines, ""]), encoding="utf-8")
        try:
            return _read_molecule(copy, unit)
        except InputError as error:
            below = max((error.line or 0) - len(heading), 0)
            raise InputError(error.message, entry.path, entry.line + below) from None


def _read_molecule(path: Path, unit: str | None) -> tuple[Dataset, ElectronicState]:
    data = read_geometries(path, length_unit=unit)
    return data, state_in_file(path, data)


def _method(
    entry: YamlEntry, readers: Readers, molecule: _Molecule, folder: Path, optional: bool = False
) -> tuple[Any, dict[str, Any]]:
    """The method in a section or in the short form THEORY/BASIS, and the section's other settings.

    An `optional` method is None where the section has only those.
    """
    short = isinstance(entry.node.value, str) and entry.node.value
    given = {"method": entry.text()} if short else entry.section(readers)
    rest = {name: given.pop(name) for name in ("points", "maxEnergy") if name in given}
    if optional and not given:
        return None, rest
    numbers, electrons, stated = molecule
    with entry.blamed():
        # A calculator takes the charge in parameters of its own; without any, it would ignore the charge.
        method = choose_method(given if "parameters" in given else given | electrons, folder).in_state(stated)
        method.check(numbers)
    return method, rest


def _engines(run: YamlEntry | None, slurm: YamlEntry | None) -> dict[str, Engine]:
    """With Slurm, the grid's many small steps stay on this machine unless the file says otherwise."""
    here = _renamed(run.section(_RUN), ENGINE_ARGUMENTS) if run else {}
    if slurm:
        here.setdefault("cores", max(min(thread_count(), _CORES_ON_A_LOGIN_NODE), here.get("threads", 1)))
    with run.blamed() if run else nullcontext():
        local = Local(**here)
    if slurm is None:
        return {"engine": local}
    there = _renamed(slurm.section(_SLURM), ENGINE_ARGUMENTS)
    if "time_limit" not in there:
        raise slurm.error("needs the timeLimit of one job, such as 2h or 02:00:00")
    grid_too = there.pop("grid", False)
    with slurm.blamed():
        cluster = Slurm(**there)
    return {"engine": cluster, "grid_engine": cluster if grid_too else local}
