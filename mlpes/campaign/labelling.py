"""Computing energies and dipoles, each of them once however often the work is stopped and restarted."""

import warnings
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpes.campaign.method import Method, decode_geometry, encode_geometry
from mlpes.campaign.pyscf_backend import pyscf_method
from mlpes.cost.molecules import as_molecules
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.electrons import ElectronicState, states_of
from mlpes.molecules.structures import is_ase_atoms
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath
from mlpes.scheduler.local import Local
from mlpes.scheduler.plan import UPPER_LEVEL, Task
from mlpes.scheduler.records import digest, open_folder, results_in, task_key
from mlpes.scheduler.work import Batch, Engine, Work

if TYPE_CHECKING:
    from mlpes.cost.model import CostModel

_GIVE_UP_AFTER = 20
_RUNS_TO_LEARN_FROM = 1000
# Seconds. Learning from many runs takes about this long, which is not worth it where no run takes longer.
_QUICK_RUN, _QUICK_RUNS_TO_LEARN_FROM = 1.0, 150


@dataclass(frozen=True, eq=False)
class Labels:
    """The energy of each geometry, and what it cost. The arrays hold NaN where it failed or was not needed.

    Attributes
    ----------
    energies : array of shape (n,)
        In hartree.
    seconds, cpu_seconds : array of shape (n,)
        The wall time and the processor time of each calculation.
    failures : dict of int to str
        The reason for each failure, by the geometry's index from 0.
    computed, reused : int
        How many of the successful calculations ran in this call, and how many were found in the work folder.
    dipoles : array of shape (n, 3), or None
        In debye, if they were asked for. An ion's are about the origin of the coordinates.
    dipole_labels : Labels or None
        Where another method gave the dipoles: its own energies, times and failures.
    """

    energies: np.ndarray
    seconds: np.ndarray
    cpu_seconds: np.ndarray
    failures: dict[int, str]
    computed: int
    reused: int
    dipoles: np.ndarray | None = None
    dipole_labels: Labels | None = None

    @property
    def failed(self) -> int:
        return len(self.failures)

    @property
    def good(self) -> np.ndarray:
        """The indices of the geometries that have an energy."""
        return np.flatnonzero(~np.isnan(self.energies))


class Calculations:
    """Geometries to be computed by one method, and what a work folder holds for them.

    `states` are the charge and spin that each geometry states; by default they are taken from the objects.
    Afterwards the attribute of that name has those that count, and `method` those that all share.
    """

    def __init__(
        self,
        geometries: Dataset | Sequence[Any],
        method: Method,
        work_dir: FilePath,
        cost_model: CostModel | None = None,
        states: Sequence[ElectronicState] | None = None,
    ):
        if isinstance(geometries, Iterator):  # It is read twice.
            geometries = list(geometries)
        molecules = _molecules(geometries)
        methods = _methods(molecules, states_of(geometries) if states is None else states, method)
        self.states = [own.state for own in methods]
        variants = {own.state.numbers: own for own in methods}
        self.method = method = methods[0] if len(variants) == 1 else method
        variants.pop(method.state.numbers, None)
        self._cost_model, self._molecules = cost_model, molecules
        self._commands = [
            encode_geometry(*molecule, *(state.numbers if state.numbers in variants else ()))
            for molecule, state in zip(molecules, self.states)
        ]
        self._sizes = [int(numbers.sum()) for numbers, _ in molecules]
        settings = {name: getattr(method, name) for name in ("builder", "identity", "details", "sources")}
        settings["variants"] = [
            {"state": state, "identity": own.identity, "details": own.details}
            for state, own in variants.items()
        ]
        home = str(open_folder(work_dir, create=False))
        builder = "mlpes.campaign.method:build_performer"
        self.work = Work(
            home, method.key, builder, settings, method.environment, _GIVE_UP_AFTER, memory=method.memory
        )

    @cached_property
    def _names(self) -> list[str]:
        """The tasks' names. No stored result is read without them, so its review happens here, once."""
        names = [digest(command)[:20] for command in self._commands]
        review_results(self.method, self.work.home, map(task_key, names, self._commands))
        return names

    def batch(self, indices: Iterable[int] | None = None) -> Batch:
        """The chosen geometries (default: all) as tasks, the largest molecules first."""
        chosen = range(len(self._names)) if indices is None else indices
        largest_first = sorted(chosen, key=lambda index: -self._sizes[index])
        commands = {self._names[index]: self._commands[index] for index in largest_first}
        ordered = self._cost_model is None
        return Batch(
            self.work,
            commands,
            lambda names: self._predict(names, commands),
            ordered,
            label=self.method.title,
        )

    def run(self, engine: Engine, count: int | None = None, required: int = 0) -> Labels:
        """Compute all geometries, or the first `required` and after them the first `count` that succeed."""
        open_folder(self.work.home)
        total, ran = len(self._names), set[str]()
        wanted = total if count is None else count
        reached = min(total, required + wanted)
        while True:
            ran |= engine.run(self.batch(range(reached)))
            labels = self.labels(reached, ran)
            missing = wanted - np.count_nonzero(labels.good >= required)
            if missing <= 0 or reached == total:
                return labels
            reached = min(total, reached + int(missing))

    def by(self, method: Method) -> Calculations:
        """The same geometries, in the same electronic states, by another method."""
        return Calculations(self._molecules, method, self.work.home, states=self.states)

    def add_dipoles(self, labels: Labels, engine: Engine) -> Labels:
        """Another method's `labels` of these geometries, with this one's dipole beside each energy."""
        wanted = labels.good.tolist()
        own = self._stored(wanted, engine.run(self.batch(wanted)))
        return replace(labels, dipoles=own.dipoles, dipole_labels=own)

    def labels(self, reached: int | None = None, ran: Iterable[str] = ()) -> Labels:
        """What is stored for the first `reached` geometries. Tasks named in `ran` count as computed."""
        return self._stored(range(len(self._names))[:reached], ran)

    def _stored(self, indices: Sequence[int], ran: Iterable[str]) -> Labels:
        records = self.batch(indices).finished()
        columns, dipoles = np.full((3, len(self._names)), np.nan), np.full((len(self._names), 3), np.nan)
        failures = {}
        for index in indices:
            record = records.get(self._names[index], {})
            if "failure" in record:
                failures[index] = record["failure"]
            elif record:
                columns[:, index] = [record[field] for field in ("energy", "seconds", "cpu_seconds")]
                dipoles[index] = record.get("dipole", np.nan)
        computed = sum("energy" in records.get(name, ()) for name in ran)
        energies, seconds, cpu_seconds = columns
        reused = int(np.isfinite(energies).sum()) - computed
        labels = Labels(energies, seconds, cpu_seconds, failures, computed, reused)
        return replace(labels, dipoles=dipoles) if self.method.computes_dipoles else labels

    def retry_failed(self) -> None:
        """Let the calculations that failed run again."""
        self.work.records.forget_failures(self.batch().keys.values())

    def predicted_seconds(self, count: int | None = None) -> float | None:
        """The time that the pending calculations should take, one after another; None before any is timed."""
        batch = self.batch(range(count) if count else None)
        pending = set(batch.pending())
        tasks = batch.predict(sorted(pending)) if pending else []
        return None if tasks is None else sum(task.predicted for task in tasks if task.name in pending)

    def _predict(self, names: list[str], commands: dict[str, str]) -> list[Task] | None:
        model = self._cost_model or self._learn_costs()
        if model is None:
            return None
        # A model from elsewhere is also asked about the finished runs, which show its bias on this machine.
        names = list(commands) if self._cost_model else names
        molecules = [decode_geometry(commands[name]) for name in names]
        if not molecules:
            return []
        times = zip(names, *(part.tolist() for part in model.predict_with_quantiles(molecules, UPPER_LEVEL)))
        return [Task(name, commands[name], median, max(upper, median)) for name, median, upper in times]

    def _learn_costs(self) -> CostModel | None:
        runs = [record for record in self.work.records.read_many().values() if "energy" in record]
        if not runs:
            return None
        from mlpes.cost.fitting import fit_cost

        quick = max(run["seconds"] for run in runs) < _QUICK_RUN
        # They are sorted by checksum, so the first are a random sample.
        runs = runs[: _QUICK_RUNS_TO_LEARN_FROM if quick else _RUNS_TO_LEARN_FROM]
        return fit_cost(
            [decode_geometry(run["command"]) for run in runs], np.array([run["seconds"] for run in runs])
        )


def label(
    geometries: Dataset | Sequence[Any],
    method: str | Method,
    work_dir: FilePath,
    *,
    dipoles: bool | str | Method = False,
    engine: Engine | None = None,
    count: int | None = None,
    cost_model: "CostModel | None" = None,  # noqa: UP037  (so that its signature can be inspected)
    retry_failed: bool = False,
) -> Labels:
    """Compute the energies of geometries, and if asked their dipoles, each of them only once.

    Parameters
    ----------
    geometries : Dataset, or sequence of ase.Atoms, frames or (numbers, xyz) pairs
        In Angstrom. A sequence may mix molecules. The charge and spin of an `ase.Atoms` (in its `info`, or as
        initial charges and moments) or of a frame count.
    method : str or Method
        Text such as "MP2/cc-pVDZ" means PySCF with a frozen core. `pyscf_method`, `ase_method` and
        `program_method` make others.
    work_dir : path
        The folder that keeps the results, so that only the missing ones are computed.
    dipoles : bool, str or Method, default False
        True takes relaxed dipoles from `method` too. Another method, usually a cheaper one, computes them for
        the geometries that have an energy.
    engine : Local or Slurm, optional
        Where the work runs. The default is `Local()`, all cores of this machine.
    count : int, optional
        Compute only the first that many, and replace each failure by the next geometry in the list.
    cost_model : CostModel, optional
        Predicts the run times for packing. By default they are learned from the finished calculations.
    retry_failed : bool, default False
        Whether calculations that failed before are tried again.

    Returns
    -------
    Labels
        The energies in hartree, any dipoles in debye, and the reason for each calculation that failed.

    Raises
    ------
    InputError
        If the method does not suit a molecule, was given another charge or spin than the geometry has, or is
        a program without a pattern for the dipoles that are asked of it.
    Unfinished
        If work is left at the end of a time limit. The same call carries on with it.
    """
    method = pyscf_method(method) if isinstance(method, str) else method
    method, dipole_method = share_work(method, pyscf_method(dipoles) if isinstance(dipoles, str) else dipoles)
    calculations = Calculations(geometries, method, work_dir, cost_model)
    for_dipoles = calculations.by(dipole_method) if dipole_method else None
    return compute_labels(calculations, for_dipoles, engine or Local(), count, retry_failed)


def share_work(method: Method, dipoles: bool | Method) -> tuple[Method, Method | None]:
    """The method to run for the energies, and a second one if the first is not to give the dipoles."""
    if isinstance(dipoles, Method) and dipoles.key != method.key:
        return method, dipoles.with_dipoles()
    return method.with_dipoles() if dipoles else method, None


def compute_labels(
    energies: Calculations,
    dipoles: Calculations | None,
    engine: Engine,
    count: int | None,
    retry_failed: bool,
) -> Labels:
    """Run the calculations of `energies`, and then those of `dipoles` wherever the first succeeded."""
    for calculations in filter(None, (energies, dipoles)) if retry_failed else ():
        calculations.retry_failed()
    labels = energies.run(engine, count)
    return labels if dipoles is None else dipoles.add_dipoles(labels, engine)


def core_time(hours: float) -> str:
    """An amount of computing, in the unit that suits it."""
    if hours >= 1:
        return f"{hours:,.1f} core-hours"
    return f"{60 * hours:.1f} core-minutes" if hours >= 1 / 60 else f"{3600 * hours:.2g} core-seconds"


def _molecules(geometries: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    if isinstance(geometries, Sequence) and any(is_ase_atoms(item) and item.pbc.any() for item in geometries):
        raise InputError("periodic cells are not supported; mlpes labels molecules")
    if isinstance(geometries, Sized) and not len(geometries):
        return []
    molecules = as_molecules(geometries)
    ends = molecules.starts[1:-1]
    return list(zip(np.split(molecules.numbers, ends), np.split(molecules.xyz, ends)))


def _methods(
    molecules: Sequence[tuple[np.ndarray, np.ndarray]], states: Sequence[ElectronicState], method: Method
) -> list[Method]:
    """The method in each molecule's state, after a check that it suits the molecule."""
    in_state = cache(method.in_state)
    checked = set()
    for place, ((numbers, _), state) in enumerate(zip(molecules, states), 1):
        if (kind := (numbers.tobytes(), state)) not in checked:
            in_state(state).check(numbers, place)
            checked.add(kind)
    return list(map(in_state, states))


def review_results(method: Method, work_dir: FilePath, keys: Iterable[str] | None = None) -> int:
    """Set aside the stored results (default: all) that no longer hold, so that they are computed again.

    Returns how many results of this method have ever been set aside in `work_dir`.
    """
    if method.review is None:
        return 0
    records, count = results_in(work_dir, method.key), 0
    for key, record in records.read_many(keys).items():
        reviewed = method.review(record) if "energy" in record else record
        if reviewed is None:
            records.set_aside(key)
            count += 1
        elif reviewed != record:
            records.write(key, reviewed)
    if count:
        warnings.warn(
            f"{count:,} stored {method.title} energies no longer hold, and will be computed again; "
            f"they were moved to {records.outdated}.",
            stacklevel=2,
        )
    return len(list(records.outdated.glob("*.json")))
