"""The rows that learned gradients add to a kernel matrix, and their derivatives for tuning.

With u = ds/dx and v = ds/dz of the distance s, tangents A at x and J at z, and radial function f, the
kernel between slopes is f'' (A u)(J v) + m f' A J. One point meets all others in a few matrix products.
"""

import numpy as np

from mlpes.krr.distances import curvatures
from mlpes.krr.points import Points
from mlpes.krr.term import Term, distances_and_slopes
from mlpes.runtime.threads import run_chunks, serial_blas

_SCRATCH_NUMBERS = 100_000  # per array, so that a batch of partners stays in cache


def _transposed(stack: np.ndarray) -> np.ndarray:
    return stack.swapaxes(-1, -2)


def _tangent_views(term: Term, tangents: np.ndarray) -> np.ndarray:
    """One point's (G, D) tangents as (P, G, width)."""
    return np.ascontiguousarray(term.views(tangents).swapaxes(0, 1))


def _norms_and_stretches(term: Term, points: Points) -> tuple[np.ndarray, np.ndarray]:
    """The points' norms, and the slopes of their logarithms."""
    norms, log_gradients = term.norms(points.x)
    return norms, np.einsum("igd,id->ig", points.known_tangents, log_gradients[points.sloped])


def add_slope_rows(term: Term, points: Points, others: Points, out: np.ndarray, lower: bool) -> None:
    """Add the term between the slopes of `points` and all rows of `others`.

    With `lower` the two are the same, and nothing is added beyond the diagonal blocks.
    """
    n, size = len(others), points.known_tangents.shape[1]
    centres, partners = term.first_view(others.x), term.first_view(others.known_tangents)
    own_norms, own_stretches = _norms_and_stretches(term, points)
    norms, stretches = _norms_and_stretches(term, others)
    batch = max(1, _SCRATCH_NUMBERS // (max(size, len(term.columns)) * centres.shape[1]))

    def add(start: int, stop: int) -> None:
        for j in range(start, stop):
            point, rows, stretch = points.sloped[j], out[j * size : (j + 1) * size], own_stretches[j]
            views, own = term.views(points.x[point]), _tangent_views(term, points.known_tangents[j])
            factors = term.amplitude * own_norms[point] * norms
            s, u = distances_and_slopes(term.kernel.metric, views[:, None], centres)
            f0, f1 = term.kernel.derivatives(s, 1)
            to_values = np.einsum("pgn,pn->gn", own @ _transposed(u), f1) + np.outer(stretch, f0.sum(0))
            rows[:, :n] += to_values * factors
            end = j + 1 if lower else len(partners)
            for first in range(0, end, batch):
                chosen = slice(first, min(first + batch, end))
                sloped = others.sloped[chosen]
                blocks, from_value = _slope_blocks(term, views, own, centres[sloped], partners[chosen])
                if term.normalised:
                    blocks += stretch[:, None] * from_value[:, None]
                    blocks += to_values.T[sloped][:, :, None] * stretches[chosen][:, None]
                blocks *= factors[sloped][:, None, None]
                target = rows[:, n + first * size : n + chosen.stop * size].reshape(size, -1, size)
                target += blocks.swapaxes(0, 1)

    with serial_blas():
        run_chunks(add, len(points.sloped), max(4, 4000 // n), "Kernel matrix" if lower else "")


def _slope_blocks(
    term: Term, views: np.ndarray, own: np.ndarray, centres: np.ndarray, partners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """S differentiated along both tangents (partners, G, G), and along the partners' alone (partners, G)."""
    h, m = curvatures(term.kernel.metric)
    s, u = distances_and_slopes(term.kernel.metric, views, centres[:, None])
    _, f1, f2 = term.kernel.derivatives(s, 2)
    along_own = (u.swapaxes(0, 1) @ _transposed(own)).transpose(1, 2, 0)
    along_partner = (h * centres[:, None] + m * views) @ _transposed(partners)
    mixed = ((m * f1) @ own.reshape(len(own), -1)).reshape(len(centres), *own.shape[1:])
    blocks = mixed @ _transposed(partners)
    blocks += np.ascontiguousarray(along_own * f2[:, None]) @ along_partner
    return blocks, np.einsum("ip,ipg->ig", f1, along_partner)


def weighted_slope_sums(
    term: Term, points: Points, weights: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """sum(weights * S) over a full system matrix, and half its derivatives in `x` and in `tangents`.

    `weights` is symmetric, every point has slopes, and the term is not normalised.
    """
    n, tangents = len(points), points.known_tangents
    size, (h, m) = tangents.shape[1], curvatures(term.kernel.metric)
    centres, partners = term.first_view(points.x), term.first_view(tangents)
    selectors = term.selectors(points.x.shape[1])
    totals, by_x, by_tangents = np.zeros(n), np.zeros(points.x.shape), np.zeros(tangents.shape)

    def add(start: int, stop: int) -> None:
        for j in range(start, stop):
            rows = weights[n + j * size : n + (j + 1) * size]
            w_values, w_partner, w_own = (
                weights[j, :n, None],
                weights[j, n:].reshape(n, 1, size),
                rows.T[:n, None],
            )
            w_both = np.ascontiguousarray(rows[:, n:].reshape(size, n, size).swapaxes(0, 1))
            views, own = term.views(points.x[j]), _tangent_views(term, tangents[j])
            s, u = distances_and_slopes(term.kernel.metric, views, centres[:, None])
            f0, f1, f2, f3 = term.kernel.derivatives(s, 3)
            along_own = np.ascontiguousarray((u.swapaxes(0, 1) @ _transposed(own)).swapaxes(0, 1))
            along_partner = (h * centres[:, None] + m * views) @ _transposed(partners)
            pulled = (w_both @ partners).reshape(n, -1)
            own_weights, partner_weights = along_partner @ _transposed(w_both), along_own @ w_both
            first = (w_own * along_own + w_partner * along_partner).sum(2)
            first += m * pulled @ own.reshape(len(own), -1).T
            second = (along_own * own_weights).sum(2)
            totals[j] = (w_values * f0 + first * f1 + second * f2).sum()
            by_own = (f1[..., None] * w_own + f2[..., None] * own_weights).swapaxes(0, 1)
            by_partner = (f1[..., None] * w_partner + f2[..., None] * partner_weights).swapaxes(0, 1)
            by_views = np.einsum("ip,ipf->pf", w_values * f1 + first * f2 + second * f3, u)
            by_views += h * np.einsum("pg,pgf->pf", by_own.sum(1), own)
            by_views += m * by_partner.reshape(len(own), -1) @ partners.reshape(n * size, -1)
            by_own_views = _transposed(by_own) @ u.swapaxes(0, 1) + m * (f1.T @ pulled).reshape(own.shape)
            by_x[j] = np.tensordot(by_views, selectors, 2)
            by_tangents[j] = (by_own_views @ selectors).sum(0)

    with serial_blas():
        run_chunks(add, n, max(4, 2000 // n))
    return float(totals.sum()), by_x, by_tangents
