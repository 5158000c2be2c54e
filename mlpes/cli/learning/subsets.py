"""Training, test and validation sets and folds: chosen, read from index files, checked and written."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mlpes.cli.learning.chooser import NOTHING, Chooser, sampling_method
from mlpes.cli.run import Run
from mlpes.molecules.tables import read_indices, read_table
from mlpes.molecules.writing import write_indices, write_xyz
from mlpes.runtime.errors import InputError
from mlpes.sampling.splits import DEFAULT_SHARE, count_of, folds, pair_sizes, without

SUBSETS = {"train": "Train", "test": "Test", "subtrain": "Subtrain", "validate": "Validate"}
_VALIDATION_KEYWORDS = (
    "Nsubtrain",
    "Nvalidate",
    "iSubtrainIn",
    "iValidateIn",
    "iSubtrainOut",
    "iValidateOut",
)


@dataclass(frozen=True, eq=False)
class Split:
    """0-based indices into all points. `folds` are those of CVopt; `fold` numbers a fold of CVtest."""

    train: np.ndarray
    test: np.ndarray = field(default_factory=lambda: NOTHING)
    subtrain: np.ndarray | None = None
    validate: np.ndarray | None = None
    folds: list[np.ndarray] | None = None
    fold: int | None = None

    def validation(self) -> Any:
        """The search's (fitted, held out) pairs, counted within the training set; None if there are none."""
        places = np.empty(self.train.max() + 1, int)
        places[self.train] = np.arange(len(self.train))
        if self.folds is not None:
            return [(places[without(self.train, held)], places[held]) for held in self.folds]
        return None if self.validate is None else [(places[self.subtrain], places[self.validate])]


def index_file(run: Run, subset: str) -> str | None:
    """The file that lists a subset. selfCorrect finds MLatom's fixed names by itself."""
    path, fixed = run.get(f"i{SUBSETS[subset]}In"), f"i{subset}.dat"
    if (
        path is None
        and run.given("selfCorrect")
        and run["sampling"] == "user-defined"
        and os.path.isfile(fixed)
    ):
        run.protect(path := fixed)
    return path


def listed_training_rows(run: Run) -> np.ndarray | None:
    """The points that label files may be limited to: those of iTrainIn, or the first Ntrain of them."""
    path, labels = index_file(run, "train"), run.get("Yfile") or run.get("Yt")
    if not path or sampling_method(run) != "user-defined":
        return None
    rows, count = read_indices(path), int(run["Ntrain"] or 0)
    return (
        rows[:count] if labels and 0 < count < len(rows) and len(read_table(labels).rows) == count else rows
    )


def _refuse(path: str, indices: np.ndarray, wrong: np.ndarray, problem: str) -> None:
    if wrong.any():
        table, place = read_table(path), int(wrong.argmax())
        raise InputError(f"point {indices[place] + 1} {problem}", path, table.lines[place // table.width])


def _listed(run: Run, subset: str, total: int, whole: int) -> np.ndarray | None:
    """A subset's index file, cut to the size that its keyword gives, if any; fractions are of `whole`."""
    path, name = index_file(run, subset), f"N{subset}"
    if path is None:
        return None
    indices = read_indices(path, total)
    count = len(indices) if run[name] is None else count_of(run[name], whole)
    if not 1 <= count <= len(indices):
        raise run.error(name, f"{name} asks for {count} points, but {path} lists {len(indices)}")
    return indices[:count]


def sizes(run: Run, names: tuple[str, str], total: int, first: float | None = None) -> tuple[int, int]:
    """The counts that a pair of size keywords give; `first` stands in for the first keyword."""
    given = run.given(*names)
    with run.blaming(given[-1] if given else names[0]):
        return pair_sizes(run.get(names[0]) or first, run.get(names[1]), total)


def main_split(run: Run, chooser: Chooser, hold_out: bool) -> Split:
    """Training and test sets. Without any size, training takes 80 % if `hold_out`, else everything."""
    total = len(chooser.points)
    if chooser.method == "user-defined":
        return _user_split(run, total)
    chosen = read_indices(run["iTrainIn"], total) if "iTrainIn" in run else NOTHING
    if "iTestIn" in run:
        raise run.error("iTestIn", f"iTestIn needs sampling=user-defined, not {chooser.method}")
    sized = run.given("Ntrain", "Ntest")
    training, testing = sizes(run, ("Ntrain", "Ntest"), total, None if hold_out or sized else total)
    if len(chosen) and (not sized or training <= len(chosen)):
        raise run.error(
            "iTrainIn",
            f"sampling={chooser.method} extends the {len(chosen)} points of iTrainIn, so it needs a larger "
            "Ntrain; to use them as they are, give sampling=user-defined",
        )
    if training == total and not run.given("sampling", "nslices"):
        return Split(np.arange(total))
    train = np.concatenate([chosen, chooser.choose(training - len(chosen), chosen)])
    return Split(train, chooser.rest(train)[:testing])


def _user_split(run: Run, total: int) -> Split:
    train, test = (_listed(run, subset, total, total) for subset in ("train", "test"))
    if train is None:
        if test is None and not run.given("iSubtrainIn", "iValidateIn", "iCVoptPrefIn"):
            raise run.error("sampling", "sampling=user-defined needs iTrainIn")
        train = without(np.arange(total), NOTHING if test is None else test)
        train = train[: sizes(run, ("Ntrain", ""), len(train), len(train))[0]]
    if test is None:
        rest = without(np.arange(total), train)
        return Split(train, rest[: sizes(run, ("", "Ntest"), total, len(train))[1]])
    _refuse(index_file(run, "test") or "", test, np.isin(test, train), "is in the training set too")
    return Split(train, test)


def is_cross_validated(run: Run) -> bool:
    return bool(run.given("CVtest", "LOOtest", "iCVtestPrefIn"))


def outer_folds(run: Run, chooser: Chooser) -> list[Split]:
    """One split for each fold of CVtest or LOOtest, over the points of iTrainIn or else all."""
    for name in run.given("iTrainOut", "iTestOut", "iTestIn", "iSubtrainOut", "iValidateOut", "XYZtrainOut"):
        raise run.error(name, f"{name} does not go with cross-validated testing; see iCVtestPrefOut")
    if chooser.method not in ("random", "none", "user-defined") or chooser.slices > 1:
        raise run.error(
            "sampling", f"folds are random, in file order or user-defined, not {chooser.describe()}"
        )
    total = len(chooser.points)
    pool = _listed(run, "train", total, total)
    if "LOOtest" in run:
        pool = np.arange(total) if pool is None else pool
        held = _folds(run, "LOOtest", pool, len(pool))
    elif run.get("CVtest") and "iCVtestPrefIn" not in run:
        pool = chooser.rest(NOTHING) if pool is None else pool
        held = _folds(run, "NcvTestFolds", pool, run["NcvTestFolds"])
    else:
        held = _read_folds(run, run["iCVtestPrefIn"], "NcvTestFolds", total, pool)
        pool = np.concatenate(held)
    return [Split(without(pool, fold), fold, fold=number) for number, fold in enumerate(held, 1)]


def _folds(run: Run, name: str, pool: np.ndarray, count: int) -> list[np.ndarray]:
    with run.blaming(name):
        return folds(pool, count)


def _read_folds(run: Run, prefix: str, size: str, total: int, pool: np.ndarray | None) -> list[np.ndarray]:
    """As many folds as the keyword `size` says, or else as there are files."""
    held: list[np.ndarray] = []
    for number in range(1, (run.get(size) or total) + 1):
        path = f"{prefix}{number}.dat"
        if number > 2 and size not in run and not os.path.exists(path):
            break
        run.protect(path)
        fold = read_indices(path, total)
        _refuse(path, fold, np.isin(fold, np.concatenate([NOTHING, *held])), "is in an earlier fold too")
        if pool is not None:
            _refuse(path, fold, ~np.isin(fold, pool), "is not in the training set")
        held.append(fold)
    return held


def _fold_prefix(run: Run, split: Split, direction: str) -> str:
    outer = "" if split.fold is None else f"{run.get(f'iCVtestPref{direction}') or ''}{split.fold}"
    return outer + run[f"iCVoptPref{direction}"]


def with_validation(run: Run, chooser: Chooser, split: Split, by_default: bool = False) -> Split:
    """Add the folds of CVopt or the validation set, if keywords or `by_default` ask for them."""
    train, total = split.train, len(chooser.points)
    if "iCVoptPrefIn" in run:
        run.get("CVopt")
        return replace(
            split, folds=_read_folds(run, _fold_prefix(run, split, "In"), "NcvOptFolds", total, train)
        )
    if "CVopt" in run:
        for name in run.given("iSubtrainOut", "iValidateOut"):
            raise run.error(name, f"{name} does not go with CVopt; see iCVoptPrefOut")
        pool = train if chooser.method == "none" else _shuffled(run, train)
        return replace(split, folds=_folds(run, "NcvOptFolds", pool, run["NcvOptFolds"]))
    if not (by_default or run.given(*_VALIDATION_KEYWORDS)):
        return split
    subtrain, validate = (_listed(run, subset, total, len(train)) for subset in ("subtrain", "validate"))
    for subset, indices in (("subtrain", subtrain), ("validate", validate)):
        if indices is not None:
            _refuse(
                index_file(run, subset) or "", indices, ~np.isin(indices, train), "is not in the training set"
            )
    if subtrain is not None and validate is not None:
        _refuse(
            index_file(run, "validate") or "",
            validate,
            np.isin(validate, subtrain),
            "is in the sub-training set too",
        )
    elif subtrain is not None:
        validate = without(train, subtrain)
    elif validate is not None:
        subtrain = without(train, validate)
    else:
        pool = _shuffled(run, train) if chooser.method in ("random", "user-defined") else train
        subtrain, validate = cut_validation(run, pool, chooser.slices > 1)
    if not (len(subtrain) and len(validate)):
        raise run.error(
            "Nsubtrain", f"{len(train)} training points leave none for sub-training or validation"
        )
    return replace(split, subtrain=subtrain, validate=validate)


def _shuffled(run: Run, indices: np.ndarray) -> np.ndarray:
    return np.random.default_rng([run["seed"], 1]).permutation(indices)


def cut_validation(run: Run, train: np.ndarray, sliced: bool) -> tuple[np.ndarray, np.ndarray]:
    """The leading part and the part after it. For slices MLatom rounds the default share down."""
    default = int(DEFAULT_SHARE * len(train)) or 1 if sliced and not run.given("Nvalidate") else None
    fitted, held = sizes(run, ("Nsubtrain", "Nvalidate"), len(train), default)
    return train[:fitted], train[fitted : fitted + held]


def claim_index_files(run: Run, splits: list[Split]) -> dict[str, np.ndarray]:
    """The index lists that the keywords ask for, by file name. Fold files are checked like any output."""
    lists = {}
    for split in splits:
        if split.fold is not None and "iCVtestPrefOut" in run:
            lists[f"{run['iCVtestPrefOut']}{split.fold}.dat"] = split.test
        if split.folds is not None and "iCVoptPrefOut" in run:
            prefix = _fold_prefix(run, split, "Out")
            lists |= {f"{prefix}{number}.dat": fold for number, fold in enumerate(split.folds, 1)}
    for name in run.given("iCVtestPrefOut", "iCVoptPrefOut"):
        if name in run.unused():
            raise run.error(name, f"{name} needs {'CVtest' if 'test' in name else 'CVopt'}")
    for path in lists:
        run.claim(path)
    named = {subset: run.get(f"i{title}Out") for subset, title in SUBSETS.items()}
    return lists | {path: getattr(splits[0], subset) for subset, path in named.items() if path}


def write_index_files(lists: dict[str, np.ndarray]) -> None:
    for path, indices in lists.items():
        write_indices(path, indices)


def write_geometries(run: Run, name: str, chooser: Chooser, rows: np.ndarray) -> None:
    """Write some geometries, if the keyword `name` asks for them. Each comment gives the point's index."""
    data = chooser.points.molecules
    if name in run and data is not None:
        write_xyz(run[name], data.numbers, data.xyz[rows], [f"point={row + 1}" for row in rows.tolist()])
