"""createMLmodel and estAccMLmodel."""

import os
from typing import Any

import numpy as np

from mlpes.cli.keywords.surface import LAYERED_MODEL
from mlpes.cli.learning import estimates as estimating
from mlpes.cli.learning import subsets
from mlpes.cli.learning.descriptor import write_descriptor_files
from mlpes.cli.learning.dipoles import report_dipole_errors, require_dipoles
from mlpes.cli.learning.estimates import requested, stem, write_estimates
from mlpes.cli.learning.options import searches
from mlpes.cli.learning.points import InputPoints, read_points
from mlpes.cli.learning.report import (
    Judged,
    report_cheaper_levels,
    report_design,
    report_errors,
    report_model,
    report_outside,
    report_suspects,
)
from mlpes.cli.learning.subsets import Split
from mlpes.cli.learning.trainer import Trainer
from mlpes.cli.run import Run
from mlpes.molecules import writing
from mlpes.runtime.progress import progress
from mlpes.sampling.splits import without
from mlpes.surface.assessment import fold_estimates
from mlpes.surface.estimates import Estimates, estimate, scattered

_MOST_REFITS = 200  # Beyond this, LOOtest uses the closed form of one fit.


def create_model(run: Run) -> None:
    model_path = run["MLmodelOut"] or LAYERED_MODEL
    if "MLmodelOut" not in run:
        run.claim(model_path)
    _Training(run, model_path).perform(hold_out=False)


def estimate_accuracy(run: Run) -> None:
    if "MLmodelIn" in run:
        from mlpes.cli.tasks.prediction import judge_saved_model

        judge_saved_model(run)
    else:
        _Training(run, run["MLmodelOut"]).perform(hold_out=True)


class _Training:
    """Everything is read and checked when this is made, before any work."""

    def __init__(self, run: Run, model_path: str | None) -> None:
        self.run, self.model_path = run, model_path
        self.listed = subsets.listed_training_rows(run)
        self.points = points = read_points(run, training=True, rows=self.listed)
        run.say(points.describe())
        self.trainer = Trainer(run, points)
        self.written = requested(run, points)
        require_dipoles(run, self.trainer.has_dipoles)
        self._dipoles_aside: list[int] = []
        self.quantities = self.written | estimating.reported(points, self.trainer.options.classic)
        whole = self.listed is None or points.labelled.all()
        self.label_rows = np.arange(len(points)) if self.listed is None or whole else self.listed
        if self.listed is not None and len(self.listed) == len(points) and (np.diff(self.listed) < 0).any():
            run.note(
                f"iTrainIn lists every point, so the labels are taken to be in the order of {points.path}."
            )
        self.differences = _difference_files(run, points)
        label_stem = (
            stem(next(iter(self.differences), run["Yfile"] or "y")) if points.values is not None else None
        )
        self.layer_files = estimating.layer_files(run["nlayers"], label_stem) if "selfCorrect" in run else {}

    def perform(self, hold_out: bool) -> None:
        run, trainer = self.run, self.trainer
        if run.given("LOOtest") and (
            self.points.labelled.sum() > _MOST_REFITS or not trainer.options.classic
        ):
            splits, test = [self._whole_set()], self._leave_one_out
        elif subsets.is_cross_validated(run):
            splits, test = subsets.outer_folds(run, trainer.chooser), self._cross_validate
        else:
            splits, test = [subsets.main_split(run, trainer.chooser, hold_out)], self._hold_out
        layered = "selfCorrect" in run and trainer.options.classic and len(splits) == 1
        splits = [trainer.validated(split, written=layered) for split in splits]
        lists = subsets.claim_index_files(run, splits)
        if "selfCorrect" in run and len(splits) == 1:
            lists |= self._layer_index_files(splits[0])
        side_files = estimating.claim_side_files(run, [*self.differences, *self.layer_files])
        model, estimates, sets = test(splits)
        subsets.write_index_files(lists)
        subsets.write_geometries(run, "XYZtrainOut", trainer.chooser, splits[0].train)
        write_estimates(run, self.points, estimates, model)
        write_descriptor_files(run, self.points, trainer.options)
        self._write_side_files(side_files, estimates)
        report_errors(run, self.points, sets)
        report_dipole_errors(run, model, self.points, sets, self._dipoles_aside)
        if self.model_path:
            run.say(f"Saved the model as {self.model_path}")

    def _fit(self, split: Split, cross_validate: bool = False) -> Any:
        with progress("Training"):
            model = self.trainer.fit(split, cross_validate)
        # KREG looks for suspects only when asked, and may refuse the labels then, so this precedes saving.
        suspects = self.trainer.in_files(model.suspects) if self.trainer.screens else None
        if self.model_path:
            model.save(self.model_path)
        report_model(self.run, model)
        if suspects is not None:
            report_suspects(self.run, suspects, set_aside=not self.trainer.options.classic)
        if self.points.molecules is not None and model.has_dipoles:
            suspects = self.trainer.in_files(model.dipole_suspects)
            self._dipoles_aside = [one.index for one in suspects if one.level == len(self.trainer.baselines)]
            report_suspects(self.run, suspects, set_aside=True, key="dipole_suspects")
        return model

    def _hold_out(self, splits: list[Split]) -> tuple[Any, Estimates, list[Judged]]:
        run, points, (split,) = self.run, self.points, splits
        test = split.test[points.labelled[split.test]]
        if len(test) < len(split.test) and run.given("iTestIn", "Ntest"):
            run.note(f"{len(split.test) - len(test):,} test points have no label, so they are not tested on.")
        how = "all points" if len(split.train) == len(points) else self.trainer.chooser.describe()
        run.say(f"Training set: {len(split.train):,} ({how}); test set: {len(test):,}")
        cross_validate = not len(test) and len(split.train) > 2 and run["crossValidate"]
        model = self._fit(split, cross_validate)
        others = without(np.arange(len(points)), split.train) if self.written else test
        parts = [(split.train, estimate(model, points.inputs[split.train], self.quantities - {"outside"}))]
        if len(others):
            parts.append((others, estimate(model, points.inputs[others], self.quantities)))
        estimates = scattered(parts, len(points))
        report_outside(run, estimates)
        sets: list[Judged] = [("training", estimates, self._learned(model, split.train))]
        if len(test):
            sets.append(("test", estimates, test))
        elif cross_validate and points.values is not None and (errors := model.held_out_errors) is not None:
            known = ~np.isnan(errors)  # Large fits hold out only some points.
            sets.append(("cross_validation", self._held_out(errors, split.train), split.train[known]))
            if points.molecules is not None:
                report_design(run, model)
            if self.trainer.baselines:
                report_cheaper_levels(run, model)
        return model, estimates, sets

    def _learned(self, model: Any, train: np.ndarray) -> np.ndarray:
        """The training points that were not set aside."""
        aside = model.levels[-1].suspects if self.points.molecules is not None else ()
        return np.delete(train, [suspect.index for suspect in aside])

    def _held_out(self, errors: np.ndarray, train: np.ndarray) -> Estimates:
        assert self.points.values is not None
        return scattered([(train, {"values": self.points.values[train] + errors})], len(self.points))

    def _whole_set(self) -> Split:
        for name in self.run.given(*estimating.OUTPUTS):
            if name not in ("YestFile", "YestT"):
                raise self.run.error(name, f"LOOtest gives only values here; for {name}, use CVtest")
        if self.points.values is None:
            raise self.run.error("LOOtest", "LOOtest needs values here; with gradients alone, use CVtest")
        return Split(np.arange(len(self.points)) if self.listed is None else self.listed)

    def _leave_one_out(self, splits: list[Split]) -> tuple[Any, Estimates, list[Judged]]:
        run, options, (split,) = self.run, self.trainer.options, splits
        if run["LOOtest"] and (not options.classic or searches(options) or options.prior == "mean"):
            run.note("LOOtest leaves each point out of the fit, but unlike CVtest not out of the tuning.")
        model = self._fit(split, cross_validate=True)
        errors = model.held_out_errors if self.points.molecules is None else model.leave_one_out_errors
        if errors is None or np.isnan(errors).any():
            raise run.error("LOOtest", "this model has no leave-one-out errors; use CVtest")
        estimates = self._held_out(errors, split.train)
        others = without(np.arange(len(self.points)), split.train)
        if self.written and len(others):
            estimates["values"][others] = estimate(model, self.points.inputs[others])["values"]
        return model, estimates, [("cross_validation", estimates, split.train)]

    def _cross_validate(self, splits: list[Split]) -> tuple[Any, Estimates, list[Judged]]:
        run, points, folds = self.run, self.points, [split.test for split in splits]
        pool = np.concatenate(folds)
        how = self.trainer.chooser.describe()
        run.say(f"Cross-validation: {len(pool):,} points in {len(splits)} folds ({how})")
        parts, model = fold_estimates(map(self.trainer.fit, splits), folds, points.inputs, self.quantities)
        others = without(np.arange(len(points)), pool) if self.written else pool[:0]
        if self.model_path or len(others) or "hessians" in self.written:
            model = self._fit(self.trainer.validated(Split(np.sort(pool))))
            if len(others):
                parts.append((others, estimate(model, points.inputs[others], self.quantities)))
        else:
            report_model(run, model, "Model of the last fold")
            if self.trainer.screens:
                report_suspects(run, self.trainer.in_files(model.suspects), not self.trainer.options.classic)
        estimates = scattered(parts, len(points))
        report_outside(run, estimates)
        return model, estimates, [("cross_validation", estimates, pool)]

    def _layer_index_files(self, split: Split) -> dict[str, np.ndarray]:
        """MLatom's fixed names. A different list under such a name may have labels, so it is kept."""
        lists = {}
        for subset in subsets.SUBSETS:
            path, indices = f"i{subset}.dat", getattr(split, subset)
            if indices is None or self.run.touches(path):
                continue
            if os.path.exists(path) and not self.run["overwrite"]:
                with open(path, "rb") as stream:
                    if stream.read().split() != [b"%d" % (index + 1) for index in indices]:
                        self.run.note(f"{path} lists other points than this run uses; overwrite replaces it.")
                continue
            self.run.claim(path)
            lists[path] = indices
        return lists

    def _write_side_files(self, allowed: list[str], estimates: Estimates) -> None:
        points = self.points
        for path, quantity in self.differences.items():
            if path in allowed and quantity == "values":
                assert points.values is not None
                writing.write_values(path, points.values[self.label_rows])
            elif path in allowed:
                assert points.molecules is not None and points.gradients is not None
                writing.write_gradients(
                    path, points.molecules.in_file_order(points.gradients)[self.label_rows]
                )
        layer_files = {path: content for path, content in self.layer_files.items() if path in allowed}
        if layer_files:
            estimating.write_layers(layer_files, points, estimates["layers"], self.label_rows)


def _difference_files(run: Run, points: InputPoints) -> dict[str, str]:
    """deltaLearn's side files, each with the quantity that it holds."""
    pairs = {"values": ("Yt", "Yb"), "gradients": ("YgradXYZt", "YgradXYZb")}
    return {
        f"{stem(run[target])}-{stem(run[baseline])}.dat": quantity
        for quantity, (target, baseline) in pairs.items()
        if points.baseline is not None and target in run
    }
