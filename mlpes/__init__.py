"""Potential energy surfaces, vibrational levels and job costs by kernel ridge regression."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `mlpes --help` needs neither numba nor scipy.
_HOMES = {
    "Calculator": "surface.calculator",
    "Dataset": "molecules.dataset",
    "FitError": "runtime.errors",
    "InputError": "runtime.errors",
    "MlpesError": "runtime.errors",
    "export_model": "surface.export.source",
    "fit": "surface.fitting",
    "fit_cost": "cost.fitting",
    "fit_delta": "surface.fitting",
    "label": "campaign.labelling",
    "load": "loading",
    "make_grid": "campaign.grid",
    "normal_modes": "simulation.harmonic",
    "optimise": "simulation.optimising",
    "read": "molecules.reading",
    "run_campaign": "campaign.workflow",
    "run_commands": "scheduler.commands",
    "sample": "sampling.choosing",
    "set_device": "runtime.device",
    "set_threads": "runtime.threads",
    "vibrational_levels": "vibration.levels",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mlpes' has no attribute {name!r}")
    return getattr(import_module(f"mlpes.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
