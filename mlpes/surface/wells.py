"""Closing false wells between the data and the guard's wall.

Where the fit falls away beyond the data, by error or as a real dissociation channel does, the wall would turn
the slope into a well. There the wall is moved inwards, to where the surface still rises.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.spatial.distance import pdist

from mlpes.krr.neighbours import neighbour_distances
from mlpes.runtime.progress import progress
from mlpes.runtime.threads import serial_blas
from mlpes.surface.coverage import Coverage, density_at
from mlpes.surface.guard import Guard
from mlpes.surface.theory_level import TheoryLevel

_PROBES, _STARTS, _ROUNDS, _STEPS = 1000, 40, 20, 150
_KICKS = (0.1, 0.7)  # Angstrom, by which the starts leave the data
_TIGHTENING = 0.01  # of the largest share of the density at a well, that any centre keeps in one round
_CLEARANCE = 3.0  # times the density at which the wall begins, that every training point keeps
_HOME = 0.25  # share of the labels' range below which a descent has found its way back


def without_false_wells(
    level: TheoryLevel, coverage: Coverage, energies: np.ndarray, seed: int
) -> TheoryLevel:
    """Descend from random geometries beyond the data; tighten the guard until none ends out there."""
    random, xyz = np.random.default_rng(seed), level.examples.xyz
    if len(xyz) <= 2 * level.examples.freedom:  # So few points make no well, true or false.
        return level
    wells: list[np.ndarray] = []
    clean_rounds_needed = 1  # more once a well has shown that the data reach up to a reaction

    def beyond(geometries: np.ndarray) -> np.ndarray:
        return coverage.outside(geometries) | level.guarded(geometries)

    with progress("Looking for false wells") as advance, serial_blas():
        for _ in range(_ROUNDS):
            kicks = random.normal(size=(_PROBES, *xyz.shape[1:])) * random.uniform(*_KICKS, (_PROBES, 1, 1))
            probes = xyz[random.integers(len(xyz), size=_PROBES)] + kicks
            probes = probes[beyond(probes)]
            lowest = np.argsort(level.evaluate(probes, with_gradients=False)[0])[: _STARTS // 2]
            starts, wells = [*wells, *probes[lowest], *probes[: _STARTS // 2]], []
            for start in starts:
                end = _descend(level, start, energies, beyond)
                if end is not None and not any(_alike(end, well) for well in wells):
                    wells.append(end)
                advance()
            if wells:
                level, clean_rounds_needed = replace(level, guard=_tightened(level, coverage, wells)), 3
            elif (clean_rounds_needed := clean_rounds_needed - 1) == 0:
                break
    return level


def _tightened(level: TheoryLevel, coverage: Coverage, wells: list[np.ndarray]) -> Guard:
    """With less density at the wells. Training points that this would leave in the wall become centres."""
    assert level.guard is not None
    density, least = level.guard.density, _CLEARANCE * level.guard.threshold
    centres, weights = density.centres, density.weights
    for well in density.term.first_view(level.descriptor.features(np.array(wells))):
        gaps = neighbour_distances(centres, well[None], coverage.columns) / coverage.gap
        shares = np.maximum(density_at(gaps), 1e-200)
        weights = np.minimum(weights, _TIGHTENING * (density.weights * shares).max() / shares)
    x = level.descriptor.features(level.examples.xyz)
    density = replace(density, weights=weights)
    exposed = x[density.values(x) < least]
    for point in exposed[:, None]:
        if (lack := 1.01 * least - density.values(point)[0]) > 0:
            centres, weights = np.vstack([centres, density.term.first_view(point)]), np.append(weights, lack)
            density = replace(density, centres=centres, weights=weights)
    return replace(level.guard, density=density)


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    return bool(np.allclose(np.sort(pdist(one)), np.sort(pdist(other)), atol=0.03))


def _descend(
    level: TheoryLevel, start: np.ndarray, energies: np.ndarray, beyond: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray | None:
    """Where the descent from `start` ends, if that is `beyond` the data and not high up the wall."""
    lowest, height = energies.min(), np.ptp(energies) or 1.0

    # The wall spans many orders of magnitude, which the inverse hyperbolic sine evens out.
    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        energy, gradient = level.evaluate(flat.reshape(1, -1, 3), with_gradients=True)
        share = (energy[0] - lowest) / height
        return np.arcsinh(share), gradient.ravel() / (height * np.hypot(1, share))

    def stop_at_home(intermediate_result: OptimizeResult) -> None:
        if intermediate_result.fun < _HOME and not beyond(intermediate_result.x.reshape(1, -1, 3))[0]:
            raise StopIteration

    options = {"maxfun": _STEPS, "ftol": 1e-6}
    end = minimize(
        objective, start.ravel(), jac=True, method="L-BFGS-B", callback=stop_at_home, options=options
    )
    return end.x.reshape(-1, 3) if end.fun < 2 and beyond(end.x.reshape(1, -1, 3))[0] else None
