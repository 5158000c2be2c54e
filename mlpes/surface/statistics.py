"""Statistics of errors, where an error is estimate - reference."""

from typing import Any

import numpy as np

from mlpes.molecules.units import conversion
from mlpes.runtime.errors import InputError

_OUTLIERS = 5
_MOST_RANGES = 6
_INTERVAL = 1.96  # standard deviations that hold 95 % of a normal distribution


def error_sizes(errors: np.ndarray, unit: str | None = None) -> dict[str, Any]:
    """RMSE, MAE, the mean signed error (MLatom's MSE) and the largest, also in cm-1 if there is a unit."""
    found = {
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "mae": float(np.abs(errors).mean()),
        "mse": float(errors.mean()),
        "largest": float(errors.flat[np.abs(errors).argmax()]),
    }
    wavenumbers = (
        {f"{name}_cm1": size * conversion(unit, "cm-1") for name, size in found.items()} if unit else {}
    )
    return {"n": len(errors), **found, **wavenumbers}


def error_statistics(
    estimates: np.ndarray, references: np.ndarray, unit: str | None = None, rows: np.ndarray | None = None
) -> dict[str, Any]:
    """MLatom's statistics of the errors, estimate - reference.

    Parameters
    ----------
    estimates, references : ndarray of shape (n,) or (n, atoms, 3)
        Values, or gradients, whose components are pooled. Points whose reference is NaN do not count.
    unit : str, optional
        The energy unit of both. With it, each size is also given in cm-1, as "rmse_cm1" and so on.
    rows : ndarray of int, optional
        The points that count; by default all.

    Returns
    -------
    dict
        "n", the number of points; "rmse", "mae", the mean signed error "mse" and the "largest" with its sign;
        "mean_reference" and "mean_estimate"; Pearson's "r" and "r2"; the least-squares line
        estimate = "a" + "b" reference, with the standard errors "se_a" and "se_b". "largest_positive",
        "largest_negative" and the five worst, "outliers", have an "index" from 0, "error", "estimate" and
        "reference".

    Raises
    ------
    InputError
        If the shapes differ, or no point has a reference.
    """
    estimates, references = np.asarray(estimates, float), np.asarray(references, float)
    if estimates.shape != references.shape or not estimates.ndim or not estimates.size:
        raise InputError(
            f"expected estimates and references of one shape, not {estimates.shape} and {references.shape}"
        )
    rows = np.arange(len(references)) if rows is None else np.arange(len(references))[rows]
    rows = rows[~np.isnan(references.reshape(len(references), -1)[rows, 0])]
    if not len(rows):
        raise InputError("none of these points has a reference to be compared with")
    guess, truth = estimates[rows].reshape(len(rows), -1), references[rows].reshape(len(rows), -1)
    errors = guess - truth

    def point(place: Any) -> dict[str, Any]:
        values = {"error": errors, "estimate": guess, "reference": truth}
        return {
            "index": int(rows[place // errors.shape[1]]),
            **{name: float(v.flat[place]) for name, v in values.items()},
        }

    return {
        **error_sizes(errors, unit),
        "mean_reference": float(truth.mean()),
        "mean_estimate": float(guess.mean()),
        **_line(truth.ravel(), guess.ravel()),
        "largest_positive": point(errors.argmax()),
        "largest_negative": point(errors.argmin()),
        "outliers": [point(place) for place in np.argsort(-np.abs(errors), axis=None)[:_OUTLIERS]],
    }


def _line(x: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Pearson's r and the least-squares line y = a + b x with its standard errors; NaN where undefined."""
    dx, dy = x - x.mean(), y - y.mean()
    with np.errstate(all="ignore"):
        xx, slope = (dx * dx).sum(), (dx * dy).sum() / (dx * dx).sum()
        r = slope * np.sqrt(xx / (dy * dy).sum())
        variance = ((dy - slope * dx) ** 2).sum() / np.float64(len(x) - 2)
        found = {
            "r": r,
            "r2": r * r,
            "a": y.mean() - slope * x.mean(),
            "b": slope,
            "se_a": np.sqrt(variance * (1 / len(x) + x.mean() ** 2 / xx)),
            "se_b": np.sqrt(variance / xx),
        }
    return {name: float(value) for name, value in found.items()}


def interval_coverage(errors: np.ndarray, uncertainties: np.ndarray) -> float:
    """The share of the `errors` (n,) inside the 95 % intervals of these standard deviations (n,)."""
    return float(np.mean(np.abs(errors) <= _INTERVAL * uncertainties))


def errors_by_range(errors: np.ndarray, heights: np.ndarray, unit: str | None = None) -> list[dict[str, Any]]:
    """The sizes of errors in up to six ranges of round width.

    Parameters
    ----------
    errors : ndarray of shape (n,)
        In `unit`.
    heights : ndarray of shape (n,)
        What the ranges divide, in any unit; usually the energy above the lowest point.
    unit : str, optional
        As for `error_statistics`.

    Returns
    -------
    list of dict
        For each range that holds a point, its bounds "from" and "to", and "n", "rmse", "mae", "mse" and
        "largest". There are none if all heights are equal.
    """
    span = float(heights.max() - heights.min())
    if not span > 0:
        return []
    decade = 10.0 ** np.floor(np.log10(span / _MOST_RANGES))
    width = next(
        step * decade for step in (1, 2, 5, 10, 20) if span / (step * decade) < _MOST_RANGES - 1 + 1e-9
    )
    ranges = np.floor(heights / width)
    return [
        {"from": number * width, "to": (number + 1) * width, **error_sizes(errors[ranges == number], unit)}
        for number in sorted(set(ranges.tolist()))
    ]


def dipole_error_sizes(errors: np.ndarray) -> dict[str, Any] | None:
    """The "n", "rmse", "mae" and "largest" of the lengths of errors (n, 3), or None if all are NaN."""
    lengths = np.linalg.norm(errors[~np.isnan(errors[:, 0])], axis=1)
    if not len(lengths):
        return None
    sizes = error_sizes(lengths)
    return {"n": len(lengths), **{name: sizes[name] for name in ("rmse", "mae", "largest")}}
