"""From a data set to a surface."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from mlpes.krr.system import require_room
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.unit_checks import with_verified_units
from mlpes.molecules.units import conversion, energy_unit
from mlpes.runtime.errors import InputError
from mlpes.surface.checks import check_training_data, checked_permutations, has_dipoles
from mlpes.surface.classic import fit_classic
from mlpes.surface.consistency import require_consistent_gradients
from mlpes.surface.model import Surface
from mlpes.surface.options import FitOptions
from mlpes.surface.suspects import Suspect, announce
from mlpes.surface.theory_level import Examples, shared_rows
from mlpes.surface.tuning.pairing import looks_erratic
from mlpes.surface.tuning.rough import rough_suspects


def fit(data: Dataset, options: FitOptions | None = None, **keywords: Any) -> Surface:
    """Learn a potential energy surface by kernel ridge regression.

    The energy is f(x) = prior + sum_i c_i k(x, x_i), where x is a descriptor of the geometry and (K + lambda)
    c = y - prior. Gradients add the kernel's derivatives as basis functions. The automatic model chooses the
    symmetry, descriptor, kernel and lambda itself; the classic model is MLatom's KREG. Both are described in
    docs/methods.md.

    Parameters
    ----------
    data : Dataset
        Geometries (n, atoms, 3) in Angstrom, with energies (n,), gradients (n, atoms, 3) or both. All of it
        is learned. The order of the rows does not affect the automatic model, unless they are the frames of a
        trajectory. Any dipoles are learned as by `fit_dipoles`, whichever model the energies have.
    options : FitOptions, optional
        By default, those of the automatic model.
    **keywords
        Fields of `FitOptions`, which take precedence over `options`.

    Returns
    -------
    Surface
        With energies in the data's unit.

    Raises
    ------
    InputError
        If the data or the options are invalid, the numbers contradict their units, the gradients contradict
        the energies, or the labels do not belong to their geometries, as after a shift by one line.
        For dipoles, as for `fit_dipoles`.
    FitError
        If the kernel matrix is singular whatever lambda is.

    Warns
    -----
    SuspectLabels
        If the automatic model set aside labels that the others contradict.

    References
    ----------
    Rasmussen and Williams, Gaussian Processes for Machine Learning (2006), chapters 2 and 5.
    Dral, Owens, Yurchenko and Thiel, J. Chem. Phys. 146, 244108 (2017).
    """
    options = replace(options or FitOptions(), **keywords)
    model = _with_any_dipoles(_fit(data, options), [data], options)
    announce(_set_aside(model))
    announce(model.dipole_suspects)
    return model


def _fit(data: Dataset, options: FitOptions) -> Surface:
    numbers = np.asarray(data.numbers)
    examples, learn = _examples(data, options)
    data = with_verified_units(data, options.correction)
    options = replace(options, learn=learn, permutations=checked_permutations(numbers, options.permutations))
    require_room(len(data) + int(examples.sloped.sum()) * examples.freedom)
    require_consistent_gradients(numbers, examples, data)
    if options.classic:
        # Screening takes longer than a small classic fit, so it waits for a hint or for `Surface.suspects`.
        if options.check_labels and not options.correction and looks_erratic(examples):
            rough_suspects(numbers, examples, data.unit, check_shift=options.check_shift)
        level, permutations, summary = fit_classic(numbers, examples, options, _lowest(examples))
    else:
        from mlpes.surface.automatic import fit_automatic  # loads scipy's optimisers

        level, permutations, summary = fit_automatic(numbers, examples, options, data.unit)
    info = {
        "model": "KREG" if options.classic else "automatic",
        "summary": [*summary, *level.regression.remarks()],
        "learned": learn,
        "charge": data.charge,
        "spin": data.spin,
        "open_wells": not options.close_wells,
        "layers": level.regression.reports,
        "checksum": _checksum(numbers, examples),
        "check_labels": options.check_labels,
    }
    unit, lowest = energy_unit(data.unit), _lowest(level.examples)
    return Surface(
        numbers, unit, permutations, lowest, [level], info, options.correction, options.check_shift
    )


def _set_aside(surface: Surface) -> list[Suspect]:
    return surface.suspects if surface.info["model"] == "automatic" else []


def _with_any_dipoles(model: Surface, levels: Sequence[Dataset], options: FitOptions) -> Surface:
    if not options.learn_dipoles or options.correction or not any(map(has_dipoles, levels)):
        return model
    try:
        return _with_dipoles(model, levels, options)
    except InputError as error:
        if any(level.dipoles_asked for level in levels if has_dipoles(level)):
            raise
        warnings.warn(
            f"the model has no dipoles, since those in the file cannot be learned: {error}", stacklevel=3
        )
        return model


def _with_dipoles(model: Surface, levels: Sequence[Dataset], options: FitOptions) -> Surface:
    from mlpes.surface.dipoles.fitting import fit_dipole_surface  # loads scipy's optimisers

    return replace(model, dipole_surface=fit_dipole_surface(model, levels, options))


def fit_dipoles(
    data: Dataset | Sequence[Dataset], like: Surface, options: FitOptions | None = None, **keywords: Any
) -> Surface:
    """Learn a dipole surface for a model of the energy, from any geometries and any method.

    The dipole is mu = sum_a q_a r_a. The charges q_a add up to the molecule's and are kernel sums over the
    geometry's descriptor, fitted to the dipoles alone. So mu turns, shifts and permutes exactly. Nothing is
    to be tuned; docs/dipoles.md has the kernel.

    Parameters
    ----------
    data : Dataset or sequence of Dataset
        Geometries in the model's order of atoms, with `dipoles` (n, 3) in debye, NaN where there is none.
        Several sets are levels of theory, cheapest first, as for `fit_delta`. Their energies are not used.
        Of more than 5,000 dipoles (7,500 of a triatomic), a balanced sample of that size is learned.
    like : Surface
        The model, which gives the symmetry and says which geometries are low in energy and so matter most.
    options : FitOptions, optional
        Of which `dipole_origin`, `check_labels` and `seed` count.
    **keywords
        Fields of `FitOptions`, which take precedence over `options`.

    Returns
    -------
    Surface
        With the energies of `like`, and these dipoles in place of any that it had.

    Raises
    ------
    InputError
        If there are too few dipoles, or they never move in a direction that the energies do. Also if they
        are implausibly large or small, contradict the molecule's charge or the stated origin, lie along
        other axes than their geometries, or do not belong to them.

    Warns
    -----
    SuspectLabels
        If dipoles that the others contradict were set aside.
    """
    levels = [data] if isinstance(data, Dataset) else data
    model = _with_dipoles(like, levels, replace(options or FitOptions(), **keywords))
    announce(model.dipole_suspects)
    return model


def fit_delta(levels: Sequence[Dataset], options: FitOptions | None = None, **keywords: Any) -> Surface:
    """Learn one surface from several levels of theory (delta-learning).

    The surface is E = f_1 + d_2 + ... + d_L, where f_1 is fitted to the cheapest level and d_l to the
    difference between levels l and l - 1. That difference is taken from the cheaper level's labels if it has
    them at all these geometries, and otherwise from the model so far. The levels that have dipoles make a
    dipole surface in the same way.

    Parameters
    ----------
    levels : sequence of Dataset
        Two or more, cheapest first, with energies and the same atoms in the same order. Their geometries and
        units may differ.
    options : FitOptions, optional
        For every level. Pairs of indices in `validation` belong to the last.
    **keywords
        Fields of `FitOptions`, which take precedence over `options`.

    Returns
    -------
    Surface
        With one entry of `levels` for each, and energies in the unit of the last.

    Raises
    ------
    InputError
        If the levels have different atoms or one has no energies, and as for `fit`.
    FitError
        As for `fit`.

    Warns
    -----
    SuspectLabels
        As for `fit`.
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
    model = _fit(levels[0], unsplit)
    for number, (cheaper, level) in enumerate(pairwise(levels), 2):
        if options.check_labels:
            # A correction may be as erratic as noise, but the level's own labels may not.
            own = _examples(level, replace(options, learn="values"))[0]
            rough_suspects(level.numbers, own, level.unit, check_shift=options.check_shift)
        chosen = replace(options if number == len(levels) else unsplit, correction=True, prior="mean")
        if options.classic:
            chosen = replace(
                chosen, reference=model.reference if options.reference is None else options.reference
            )
        else:
            chosen = replace(chosen, permutations=model.permutations)
        correction = _fit(_difference(level, cheaper, model), chosen)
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
    model = _with_any_dipoles(model, levels, options)
    announce(_set_aside(model))
    announce(model.dipole_suspects)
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


def _lowest(examples: Examples) -> np.ndarray:
    """Without energies, the first geometry, as in MLatom."""
    return examples.xyz[examples.energies.argmin()]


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
    rows = shared_rows(level.xyz, cheaper.xyz)
    energies, gradients = model.energies_and_gradients(level.xyz)
    if rows is not None:
        wrong = np.isin(rows, [suspect.index for suspect in model.levels[-1].suspects])
        energies = np.where(wrong, energies, cheaper.energies[rows])
        if cheaper.gradients is not None:
            unknown = np.isnan(cheaper.gradients[rows]) | wrong[:, None, None]
            gradients = np.where(unknown, gradients, cheaper.gradients[rows])
    left = None if level.gradients is None else level.gradients - gradients
    return replace(level, energies=level.energies - energies, gradients=left)
