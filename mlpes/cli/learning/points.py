"""The points that a run's keywords name, with their labels."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from mlpes.cli.geometries import DIPOLE_OPTIONS, dipole_options, file_layout
from mlpes.cli.run import Run
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.elements import formula
from mlpes.molecules.labels import place_labels
from mlpes.molecules.reading import NO_DIPOLES, geometry_parts, read, read_geometries
from mlpes.molecules.tables import (
    column_with_unit,
    input_columns,
    input_names,
    matching_columns,
    read_table,
    require_no_missing_row,
    value_column,
)
from mlpes.molecules.units import AssumedUnit, conversion
from mlpes.runtime.errors import InputError

_CORRECTION_KEYWORDS = ("Yb", "Yt", "YgradXYZb", "YgradXYZt", "YestT", "YgradXYZestT")
_DIPOLE_KEYWORDS = tuple(DIPOLE_OPTIONS.values())


@dataclass(frozen=True, eq=False)
class InputPoints:
    """Geometries (`molecules` is set) or input vectors. A missing label is NaN.

    Under deltaLearn the labels are differences, and `baseline` holds what they are added to.
    `unit` is None for values that need not be energies. Vectors have the `names` of their `columns`, which
    are positions in the file.
    """

    path: str
    inputs: np.ndarray
    molecules: Dataset | None = None
    values: np.ndarray | None = None
    gradients: np.ndarray | None = None
    unit: str | None = None
    baseline: InputPoints | None = None
    columns: Sequence[int] = ()
    names: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def labelled(self) -> np.ndarray:
        """A mask of the points that have a label."""
        if self.values is not None:
            return ~np.isnan(self.values)
        return np.zeros(len(self), bool) if self.gradients is None else ~np.isnan(self.gradients[:, 0, 0])

    @property
    def heights(self) -> np.ndarray | None:
        """What the errors are ordered by: the values, or under deltaLearn the target's."""
        if self.values is None or self.baseline is None or self.baseline.values is None:
            return self.values
        return self.values + self.baseline.values

    def dataset(self, rows: np.ndarray) -> Dataset:
        """Some of the geometries, with their labels."""
        assert self.molecules is not None
        labels: dict[str, Any] = {"energies": self.values, "gradients": self.gradients}
        return replace(self.molecules, unit=self.unit or "hartree", **labels)[rows]

    def converted(self, unit: str | None) -> InputPoints:
        """The same labels in another energy unit."""
        if unit is None or self.unit in (None, unit):
            return self
        factor = conversion(self.unit or unit, unit)
        values, gradients = (
            None if part is None else part * factor for part in (self.values, self.gradients)
        )
        baseline = self.baseline and self.baseline.converted(unit)
        return replace(self, values=values, gradients=gradients, unit=unit, baseline=baseline)

    def describe(self, total: int | None = None) -> str:
        """One line for the report, on a file of which these points may be a part."""
        width = self.inputs.shape[1]
        what = (
            f"geometries of {formula(self.molecules.numbers, self.molecules.charge)}"
            if self.molecules
            else f"vectors of length {width}"
        )
        present = [name for name in ("values", "gradients") if getattr(self, name) is not None]
        labels = f"; {' and '.join(present)}" if present else ""
        share = f" for {self.labelled.sum():,}" if present and not self.labelled.all() else ""
        unit = f" in {self.unit}" if present and self.unit else ""
        return f"Data: {self.path}, {total or len(self):,} {what}{labels}{share}{unit}{self._dipole_count()}"

    def _dipole_count(self) -> str:
        if self.molecules is None or self.molecules.dipoles is None:
            return ""
        known = ~np.isnan(self.molecules.dipoles[:, 0])
        return "; dipoles" if known.all() else f"; dipoles for {known.sum():,}"


def read_points(
    run: Run, *, training: bool = False, rows: np.ndarray | None = None, model: Any = None
) -> InputPoints:
    """Read the points; for `training` they need labels, which may cover just `rows`.

    With a `model`, atoms or columns are put in its order, and labels in its unit.
    """
    if run.given("XYZfile") and run.given("XfileIn"):
        raise run.error("XfileIn", "give XYZfile or XfileIn, not both")
    if "deltaLearn" in run:
        points = _read_correction(run, training, rows, model)
    else:
        for name in run.given(*_CORRECTION_KEYWORDS):
            raise run.error(name, f"{name} needs deltaLearn; for a whole surface, see baselineYfile")
        points = _read(run, "Yfile", "YgradXYZfile", training, rows, model)
    return points.converted(getattr(model, "unit", None))


def _read(
    run: Run, values: str, gradients: str, needed: bool, rows: np.ndarray | None, model: Any
) -> InputPoints:
    """The points with the labels in the files of two keywords."""
    if run.given("XfileIn"):
        for name in run.given(
            gradients, "weightsFile", "XYZtrainOut", "XfileOut", "XYZsortedFileOut", *_DIPOLE_KEYWORDS
        ):
            raise run.error(name, f"{name} needs geometries (XYZfile), not XfileIn")
        return _read_vectors(run, values, needed, rows, model)
    path, shared = _geometry_file(run, model)
    if not (needed or run.given(values, gradients, "Ykey", *_DIPOLE_KEYWORDS)):
        data = read_geometries(path, **shared)
        return InputPoints(path, data.xyz, data)
    value_file, unit = run.get(values), run["Yunit"]
    if unit is None and model is not None and value_file:
        unit = AssumedUnit(model.unit)
        if model.is_correction and values == "Yfile":  # Differences cannot verify a unit.
            unit = str(column_with_unit(read_table(value_file), run["Ykey"], strict=True)[1] or unit)
    data = read(
        path,
        value_file,
        run.get(gradients),
        key=run["Ykey"],
        unit=unit,
        gradient_unit=run.get("YgradUnit"),
        gradient_key=run.get("YgradKey"),
        forces=bool(run.get("YgradForces")),
        negate_gradients=bool(run.get("YgradNegate")),
        weights=run.get("weightsFile"),
        rows=rows,
        require_labels=needed,
        **({"dipole_key": NO_DIPOLES} if run.given("deltaLearn") else dipole_options(run)),
        **shared,
    )
    if "charge" in run:
        data = replace(data, charge=run["charge"])
    return InputPoints(path, data.xyz, data, data.energies, data.gradients, data.unit)


def has_geometries_alone(run: Run) -> bool:
    labels = ("Yfile", "YgradXYZfile", "Ykey", "XfileIn", "deltaLearn", *_CORRECTION_KEYWORDS)
    return bool(run.given("XYZfile")) and not run.given(*labels, *_DIPOLE_KEYWORDS)


def read_in_parts(run: Run, model: Any) -> Iterator[InputPoints]:
    """Geometries alone, in the model's order of atoms and in bounded memory."""
    path, shared = _geometry_file(run, model)
    return (InputPoints(path, data.xyz, data) for data in geometry_parts(path, **shared))


def _geometry_file(run: Run, model: Any) -> tuple[str, dict[str, Any]]:
    path = run["XYZfile"]
    if os.path.isdir(path):
        raise run.error("XYZfile", f"XYZfile={path} is a folder; a surface needs one file of geometries")
    return path, {**file_layout(run), "like": model, "limit": run["Nuse"]}


def _read_vectors(run: Run, values: str, needed: bool, rows: np.ndarray | None, model: Any) -> InputPoints:
    path, limit, key = run["XfileIn"], run["Nuse"], run.get("Ykey")
    value_file = run.get(values) or (path if needed or key else None)
    one_table = value_file is not None and os.path.samefile(value_file, path)
    table, chosen = read_table(path), run.get("Xcolumns")
    if one_table and key is None:
        if not table.names or len(table.numeric) < 2:
            raise run.error("XfileIn", "no values are given; add Yfile=, or Ykey= for a column of XfileIn")
        key = str(value_column(table, None) + 1)
    columns = input_columns(table, chosen, key if one_table else None)
    if model is not None:
        columns = matching_columns(table, model.columns, columns, chosen is not None)
    x = table.numbers(columns)
    if limit is not None and len(x) < limit:
        raise InputError(f"{len(x)} vectors, fewer than Nuse={limit}", path)
    points = InputPoints(path, x[:limit], columns=columns, names=input_names(table, columns))
    if value_file is None:
        return points
    labels = table if one_table else read_table(value_file)
    listed, stated = column_with_unit(labels, key, strict=False)
    if rows is None or len(rows) != len(listed):
        require_no_missing_row(labels, len(x), path)
    y = place_labels(listed, "values", value_file, len(points), path, rows, limit)
    return replace(points, values=y, unit=run["Yunit"] or (stated and str(stated)))


def _read_correction(run: Run, training: bool, rows: np.ndarray | None, model: Any) -> InputPoints:
    """Target minus baseline, as far as the targets are given."""
    for name in run.given("Yfile", "YgradXYZfile"):
        raise run.error(name, f"deltaLearn takes Yb and Yt (YgradXYZb and YgradXYZt) in place of {name}")
    for name in run.given(*_DIPOLE_KEYWORDS):
        raise run.error(name, f"deltaLearn takes no {name}; for a whole surface, see baselineDipoleFile")
    for name in run.given("Yt", "YestT", "YgradXYZt", "YgradXYZestT"):
        partner = "YgradXYZb" if "grad" in name else "Yb"
        if not run.given(partner):
            raise run.error(name, f"{name} needs the baseline {partner}=")
    if not run.given("Yt", "YgradXYZt") and (training or not run.given("Yb", "YgradXYZb")):
        raise run.error("deltaLearn", f"deltaLearn needs Yb={' and Yt=' if training else ''}")
    baseline = _read(run, "Yb", "YgradXYZb", False, rows, model)
    if run.given("YestT", "YgradXYZestT") and not baseline.labelled.all():
        raise run.error("Yb", "YestT and YgradXYZestT need a baseline for every point")
    if not run.given("Yt", "YgradXYZt"):
        return replace(baseline, values=None, gradients=None, baseline=baseline)
    target = _read(run, "Yt", "YgradXYZt", False, rows, model)
    baseline = baseline.converted(target.unit)
    differences: dict[str, Any] = {
        part: getattr(target, part) - getattr(baseline, part) if run.given(name) else None
        for part, name in (("values", "Yt"), ("gradients", "YgradXYZt"))
    }
    return replace(target, baseline=baseline, **differences)


def read_matching(run: Run, path: str, data: Dataset, limit: int | None = None) -> np.ndarray:
    """Further geometries of the molecule in `data`, in its order of atoms."""
    other = read_geometries(path, limit=limit, **file_layout(run))
    if np.array_equal(other.numbers, data.numbers):
        return other.xyz
    return read_geometries(path, limit=limit, like=template(data, other, path), **file_layout(run)).xyz


def template(data: Dataset, other: Dataset, path: str) -> Any:
    """What the atoms of another file are matched against, once it is known to hold the same molecule."""
    if sorted(other.numbers) != sorted(data.numbers):
        raise InputError(f"holds {formula(other.numbers)}, but XYZfile holds {formula(data.numbers)}", path)
    from mlpes.geometry.exchanges import find_symmetry

    permutations = find_symmetry(data.numbers, data.xyz).permutations
    return SimpleNamespace(numbers=data.numbers, reference=data.xyz[0], permutations=permutations)
