"""From a data set to a surface."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from mlpes.errors import InputError
from mlpes.krr.system import require_room
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.unit_checks import with_verified_units
from mlpes.molecules.units import conversion, energy_unit
from mlpes.surface.checks import check_training_data, checked_permutations
from mlpes.surface.classic import fit_classic
from mlpes.surface.consistency import require_consistent_gradients
from mlpes.surface.level import Examples
from mlpes.surface.model import Surface
from mlpes.surface.options import FitOptions

_SAME_GEOMETRY = 6  # decimals, in Angstrom


def fit(data: Dataset, options: FitOptions | None = None, **keywords: Any) -> Surface:
    """Learn a surface from all of `data`: the automatic model, unless the options select the classic one.

    `keywords` are the fields of `FitOptions`.
    """
    options = replace(options or FitOptions(), **keywords)
    numbers = np.asarray(data.numbers)
    examples, learn = _examples(data, options)
    data = with_verified_units(data, options.correction)
    options = replace(options, learn=learn, permutations=checked_permutations(numbers, options.permutations))
    require_room(len(data) + int(examples.sloped.sum()) * examples.freedom)
    require_consistent_gradients(numbers, examples, data)
    lowest = examples.xyz[_lowest(data, examples)]
    if options.classic:
        level, permutations, summary = fit_classic(numbers, examples, options, lowest)
    else:
        from mlpes.surface.automatic import fit_automatic  # loads scipy's optimisers

        level, permutations, summary = fit_automatic(numbers, examples, options, data.unit)
    info = {
        "model": "KREG" if options.classic else "automatic",
        "summary": [*summary, *level.regression.remarks()],
        "learned": learn,
        "charge": data.charge,
        "layers": level.regression.reports,
        "checksum": _checksum(numbers, examples),
    }
    return Surface(numbers, energy_unit(data.unit), permutations, lowest, [level], info, options.correction)


def fit_delta(levels: Sequence[Dataset], options: FitOptions | None = None, **keywords: Any) -> Surface:
    """One surface from several levels of theory, cheapest first, in the unit of the last.

    The first level gets a surface, and each later one a correction to the one before. The differences are
    taken from that level's labels if it has them at all these geometries, and otherwise from the model.
    """
    if len(levels) < 2:
        raise InputError("delta-learning needs a baseline and at least one costlier level")
    options = replace(options or FitOptions(), **keywords)
    for number, level in enumerate(levels, 1):
        if not np.array_equal(level.numbers, levels[0].numbers):
            raise InputError(f"level {number} has other atoms, or another order of them, than level 1")
        if level.energies is None:
            raise InputError(f"level {number} has no energies")
        check_training_data(level, "values")
    levels = [with_verified_units(level) for level in levels]
    levels = [_in_unit(level, levels[-1].unit) for level in levels]
    # Held-out sets are indices into the costliest level.
    unsplit = options if isinstance(options.validation, int | str) else replace(options, validation=None)
    model = fit(levels[0], unsplit)
    for number, (cheaper, level) in enumerate(pairwise(levels), 2):
        chosen = replace(options if number == len(levels) else unsplit, correction=True, prior="mean")
        if options.classic:
            chosen = replace(
                chosen, reference=model.reference if options.reference is None else options.reference
            )
        else:
            chosen = replace(chosen, permutations=model.permutations)
        correction = fit(_difference(level, cheaper, model), chosen)
        summary = [
            *model.info["summary"],
            f"Level {number} is a correction learned from {len(level):,} points",
        ]
        below = [
            *model.info.get("lower_levels", []),
            {key: model.info[key] for key in ("layers", "checksum")},
        ]
        info = {**correction.info, "summary": summary, "lower_levels": below}
        model = replace(model, levels=[*model.levels, *correction.levels], info=info)
    return model


def _examples(data: Dataset, options: FitOptions) -> tuple[Examples, Any]:
    """The labels that are to be learned, and which kinds those are."""
    has_gradients = data.gradients is not None and not np.isnan(data.gradients).all()
    learn = options.learn or (
        "values" if not has_gradients else "gradients" if data.energies is None else "both"
    )
    check_training_data(data, learn)
    xyz = np.array(data.xyz, dtype=float, order="C")
    energies = np.zeros(len(xyz)) if data.energies is None else np.array(data.energies, dtype=float)
    gradients = None if learn == "values" else np.array(data.gradients, dtype=float)
    noise = None if data.weights is None else 1 / np.asarray(data.weights, dtype=float)
    return Examples(xyz, energies, gradients, noise, has_energies=data.energies is not None), learn


def _lowest(data: Dataset, examples: Examples) -> int:
    """Without energies, the first geometry, as in MLatom."""
    return 0 if data.energies is None else int(examples.energies.argmin())


def _checksum(numbers: np.ndarray, examples: Examples) -> str:
    arrays = (numbers, examples.xyz, examples.energies, examples.gradients)
    return hashlib.sha256(
        b"".join(np.asarray(a, "<f8").tobytes() for a in arrays if a is not None)
    ).hexdigest()


def _in_unit(data: Dataset, unit: str) -> Dataset:
    factor = conversion(data.unit, unit)
    labels = {name: getattr(data, name) for name in ("energies", "gradients")}
    return replace(
        data, unit=unit, **{name: factor * part for name, part in labels.items() if part is not None}
    )


def _difference(level: Dataset, cheaper: Dataset, model: Surface) -> Dataset:
    """The level's labels less the cheaper level's."""
    assert level.energies is not None
    assert cheaper.energies is not None

    def keys(data: Dataset) -> list[bytes]:
        return [xyz.tobytes() for xyz in np.round(data.xyz, _SAME_GEOMETRY) + 0.0]

    places = {key: row for row, key in enumerate(keys(cheaper))}
    rows = [places.get(key, -1) for key in keys(level)]
    energies, gradients = model.energies_and_gradients(level.xyz)
    if min(rows) >= 0:
        energies = cheaper.energies[rows]
        if cheaper.gradients is not None:
            gradients = np.where(np.isnan(cheaper.gradients[rows]), gradients, cheaper.gradients[rows])
    left = None if level.gradients is None else level.gradients - gradients
    return replace(level, energies=level.energies - energies, gradients=left)
