"""Fitting the model that the keywords describe to any subset of the points."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlpes.cli.geometries import advising, file_layout
from mlpes.cli.keywords.data import BASELINES
from mlpes.cli.learning.chooser import NOTHING, Chooser
from mlpes.cli.learning.options import fit_options, searches
from mlpes.cli.learning.points import InputPoints, template
from mlpes.cli.learning.subsets import Split, with_validation
from mlpes.cli.run import Run
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.reading import NO_DIPOLES, read
from mlpes.molecules.units import AssumedUnit
from mlpes.sampling.choosing import sample
from mlpes.sampling.splits import count_of
from mlpes.surface.assessment import fit_levels, require_unshifted_levels
from mlpes.surface.checks import has_dipoles
from mlpes.surface.suspects import Suspect

_BASELINE_KEYWORDS = tuple(keyword.name for keyword in BASELINES.keywords)
_FILES_OF_LEVELS = ("baselineYfile", "baselineYgradXYZfile", "baselineDipoleFile")
_ADVICE = {
    name: f"baseline{name[0].upper()}{name[1:]}"
    for name in ("Yunit", "Ykey", "Yfile", "dipoleKey", "dipoleFile", "dipoleUnit")
}


class Trainer:
    """Checks the model's keywords and reads cheaper levels when it is made; `fit` does the work."""

    def __init__(self, run: Run, points: InputPoints) -> None:
        self.run, self.points = run, points
        self.options = fit_options(run, points)
        self.chooser = Chooser(run, points, self.options)
        self.baselines = [self._read_baseline(level) for level in range(self._level_count())]
        self._rows: list[np.ndarray] = []
        self._shifts_checked = False

    @property
    def screens(self) -> bool:
        """KREG without cross-validation is asked for its speed, so it checks its labels only on request."""
        run, options = self.run, self.options
        hurried = options.classic and run.get("crossValidate") is False and "checkLabels" not in run
        return options.check_labels and self.points.molecules is not None and not hurried

    def validated(self, split: Split, written: bool = False) -> Split:
        """`split` with the subsets that the search scores on, or that are to be `written`."""
        searching = searches(self.options) and "LOOopt" not in self.run
        if searching or written or self.run.given("iSubtrainOut", "iValidateOut", "iCVoptPrefOut"):
            wanted = written or (searching and self.options.grid is not None)
            by_default = wanted and len(split.train) > 2
            return with_validation(self.run, self.chooser, split, by_default)
        return split

    def fit(self, split: Split, cross_validate: bool = False) -> Any:
        """A model that has seen no label outside `split.train`, but for those of cheaper levels."""
        run, points = self.run, self.points
        validation: Any = (
            ("loo" if "LOOopt" in run else split.validation()) if searches(self.options) else None
        )
        partly = not run.given("LOOtest")
        options = replace(
            self.options, validation=validation, cross_validate=cross_validate, spot_check=partly
        )
        if points.molecules is None:
            from mlpes.surface.vectors import fit_vectors

            assert points.values is not None
            x, y = points.inputs[split.train], points.values[split.train]
            model = fit_vectors(x, y, options, run["Nperm"] or 1, options.correction)
            return replace(model, columns=points.names)
        rows = [self._baseline_rows(level, split.train) for level in range(len(self.baselines))]
        self._rows, target = [*rows, split.train], points.dataset(split.train)
        cheaper = [data[own] for data, own in zip(self.baselines, rows)]
        # A fit checks its own points, which will do if they are in the order of the file of labels.
        in_order = np.array_equal(split.train, np.arange(len(points))) or not points.labelled.all()
        if self.screens and not in_order and not self._shifts_checked:
            require_unshifted_levels([*self.baselines, points.dataset(np.arange(len(points)))])
            self._shifts_checked = True
        return fit_levels([*cheaper, target], replace(options, check_shift=not self._shifts_checked))

    def in_files(self, suspects: list[Suspect]) -> list[Suspect]:
        """Suspects of the model that was fitted last, indexed as the files are."""
        return [replace(one, index=int(self._rows[one.level][one.index])) for one in suspects]

    @property
    def has_dipoles(self) -> bool:
        return any(has_dipoles(data) for data in (self.points.molecules, *self.baselines) if data is not None)

    def _level_count(self) -> int:
        run, given = self.run, self.run.given(*_BASELINE_KEYWORDS)
        if not given:
            return 0
        if self.points.molecules is None or self.points.baseline is not None:
            raise run.error(given[0], f"{given[0]} goes with neither XfileIn nor deltaLearn")
        count = max(len(run[name]) for name in given)
        for name in given:
            if len(run[name]) != count and (len(run[name]) > 1 or name in _FILES_OF_LEVELS):
                raise run.error(name, f"{name} needs an entry for each of the {count} cheaper levels")
        if not run.given("baselineYfile", "baselineYkey", "baselineXYZfile"):
            raise run.error(given[0], f"{given[0]} needs baselineYfile or baselineYkey")
        return count

    def _of_level(self, name: str, level: int) -> Any:
        entries = self.run[name]
        return entries and entries[min(level, len(entries) - 1)]

    def _read_baseline(self, level: int) -> Dataset:
        run, own, target = self.run, self._of_level("baselineXYZfile", level), self.points.molecules
        assert target is not None
        files = [
            own or self.points.path,
            *(self._of_level(name, level) for name in ("baselineYfile", "baselineYgradXYZfile")),
        ]
        how = {
            "key": self._of_level("baselineYkey", level),
            # Yunit speaks of the target, so a cheaper level must confirm it or state its own.
            "unit": self._of_level("baselineYunit", level) or (run["Yunit"] and AssumedUnit(run["Yunit"])),
            **file_layout(run),
            **self._dipole_options(level),
            "limit": None if own else run["Nuse"],
            "require_labels": True,
        }
        if files[2] is not None:
            how |= {
                "gradient_unit": run["YgradUnit"],
                "forces": run["YgradForces"],
                "negate_gradients": run["YgradNegate"],
            }
        with advising(**_ADVICE):
            data = read(*files, **how)
        if not np.array_equal(data.numbers, target.numbers):
            data = read(*files, like=template(target, data, files[0]), **how)
        data, size = replace(data, charge=target.charge), self._of_level("baselineNtrain", level)
        if size is not None and not 1 <= count_of(size, len(data)) <= len(data):
            raise run.error("baselineNtrain", f"cannot take {size:g} of the {len(data)} points in {files[0]}")
        run.say(f"Cheaper level {level + 1}: {files[1] or files[0]}, {len(data):,} points in {data.unit}")
        return data

    def _dipole_options(self, level: int) -> dict[str, Any]:
        """In XYZfile, a plain `dipole` is the target's, and dipoleUnit speaks for the other dipoles too."""
        key, path, unit = (self._of_level(f"baselineDipole{part}", level) for part in ("Key", "File", "Unit"))
        if "baselineXYZfile" not in self.run:
            key, unit = key or (None if path or unit else NO_DIPOLES), unit or self.run["dipoleUnit"]
        return {"dipole_key": key, "dipole_file": path, "dipole_unit": unit}

    def _baseline_rows(self, level: int, train: np.ndarray) -> np.ndarray:
        """A balanced sample of a cheaper level. On a shared grid it extends the training set."""
        data, size = self.baselines[level], self._of_level("baselineNtrain", level)
        if size is None:
            return np.arange(len(data))
        count = count_of(size, len(data))
        chosen = NOTHING if "baselineXYZfile" in self.run else train[:count]
        new = sample(data, count - len(chosen), chosen=chosen, permutations=self.options.permutations)
        return np.concatenate([chosen, new])
