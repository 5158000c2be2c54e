"""sample."""

from dataclasses import replace

import numpy as np

from mlpes.cli.learning import subsets
from mlpes.cli.learning.chooser import Chooser
from mlpes.cli.learning.descriptor import write_descriptor_files
from mlpes.cli.learning.points import InputPoints, read_matching, read_points
from mlpes.cli.learning.subsets import Split
from mlpes.cli.run import Run
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.tables import read_indices
from mlpes.sampling.splits import without

_OUTPUTS = (
    "iTrainOut", "iTestOut", "iSubtrainOut", "iValidateOut", "XYZtrainOut", "XYZnewOut",
    "iCVtestPrefOut", "iCVoptPrefOut", "jsonOut",
)  # fmt: skip


def choose_points(run: Run) -> None:
    if not run.given(*_OUTPUTS):
        raise run.error("", "sample needs a file for its choice, such as iTrainOut= or XYZtrainOut=")
    if run.given("XYZnewOut") and not (run.given("XYZfile") and run.given("iTrainIn")):
        raise run.error("XYZnewOut", "XYZnewOut needs XYZfile and iTrainIn; otherwise use XYZtrainOut")
    points = read_points(run)
    run.say(points.describe())
    chooser = Chooser(run, points)
    if "XYZlabelledIn" in run:
        splits = [_extend_labelled(run, chooser)]
    elif subsets.is_cross_validated(run):
        splits = subsets.outer_folds(run, chooser)
    else:
        splits = [subsets.main_split(run, chooser, hold_out=bool(run.given("iTestOut")))]
    splits = [subsets.with_validation(run, chooser, split) for split in splits]
    subsets.write_index_files(subsets.claim_index_files(run, splits))
    train = splits[0].train
    subsets.write_geometries(run, "XYZtrainOut", chooser, train)
    if run.given("XYZnewOut"):
        subsets.write_geometries(run, "XYZnewOut", chooser, without(train, read_indices(run["iTrainIn"])))
    if run.given("XfileOut"):
        write_descriptor_files(run, points, chooser.descriptor)
    _report(run, chooser, splits)


def _extend_labelled(run: Run, chooser: Chooser) -> Split:
    """Choose grid points that add most to geometries from elsewhere, such as an earlier grid."""
    points, data = chooser.points, chooser.points.molecules
    if data is None or chooser.method not in ("balanced", "structure-based", "farthest-point"):
        raise run.error(
            "XYZlabelledIn", "XYZlabelledIn needs XYZfile and a sampling by structure, such as balanced"
        )
    if run.given("iTrainIn", "CVtest", "LOOtest") or "Ntrain" not in run:
        raise run.error(
            "XYZlabelledIn", "XYZlabelledIn needs Ntrain, and goes with neither iTrainIn nor folds"
        )
    labelled = read_matching(run, run["XYZlabelledIn"], data)
    training, testing = subsets.sizes(run, ("Ntrain", "Ntest"), len(points))
    xyz = np.concatenate([data.xyz, labelled])
    values = (
        None if points.values is None else np.concatenate([points.values, np.full(len(labelled), np.nan)])
    )
    joined: InputPoints = replace(points, inputs=xyz, molecules=Dataset(data.numbers, xyz), values=values)
    train = Chooser(run, joined).choose(training, np.arange(len(points), len(xyz)))
    return Split(train, without(np.arange(len(points)), train)[:testing])


def _report(run: Run, chooser: Chooser, splits: list[Split]) -> None:
    run.results |= {"sampling": chooser.method, "points": len(chooser.points)}
    if len(splits) > 1:
        run.results["folds"] = [split.test + 1 for split in splits]
        run.say(f"Sampling: {chooser.describe()}; {len(splits)} folds")
        return
    lists = {
        name: getattr(splits[0], name) for name in subsets.SUBSETS if getattr(splits[0], name) is not None
    }
    run.results |= {name: indices + 1 for name, indices in lists.items()}
    run.say(
        f"Sampling: {chooser.describe()}; "
        + ", ".join(f"{len(rows):,} {name}" for name, rows in lists.items())
    )
    if "plotOut" in run:
        from mlpes.cli.learning.plots import plot_choice

        plot_choice(run, chooser.points, splits[0].train)
