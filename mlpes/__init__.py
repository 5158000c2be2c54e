"""Potential energy surfaces, vibrational levels and job costs by kernel ridge regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlpes.campaign.grid import make_grid as make_grid
    from mlpes.campaign.labelling import label as label
    from mlpes.campaign.program_backend import TooManyCores as TooManyCores
    from mlpes.campaign.rounds import NoLevels as NoLevels
    from mlpes.campaign.workflow import run_campaign as run_campaign
    from mlpes.cost.fitting import fit_cost as fit_cost
    from mlpes.krr.cholesky import SingularKernel as SingularKernel
    from mlpes.krr.device import set_device as set_device
    from mlpes.loading import load as load
    from mlpes.molecules.dataset import Dataset as Dataset
    from mlpes.molecules.reading import read as read
    from mlpes.runtime.errors import FitError as FitError
    from mlpes.runtime.errors import InputError as InputError
    from mlpes.runtime.errors import MlpesError as MlpesError
    from mlpes.runtime.threads import set_threads as set_threads
    from mlpes.sampling.choosing import sample as sample
    from mlpes.scheduler.commands import run_commands as run_commands
    from mlpes.scheduler.queue import Unreachable as Unreachable
    from mlpes.scheduler.work import Interruption as Interruption
    from mlpes.scheduler.work import TaskFailure as TaskFailure
    from mlpes.scheduler.work import Unfinished as Unfinished
    from mlpes.simulation.harmonic import normal_modes as normal_modes
    from mlpes.simulation.optimising import optimise as optimise
    from mlpes.spectra.absorption import Spectrum as Spectrum
    from mlpes.spectra.levels import RovibrationalLevels as RovibrationalLevels
    from mlpes.spectra.lines import LineList as LineList
    from mlpes.spectra.listing import line_list as line_list
    from mlpes.spectra.solving import rovibrational_levels as rovibrational_levels
    from mlpes.spectra.spectrum import spectrum as spectrum
    from mlpes.surface.assessment import cross_validate as cross_validate
    from mlpes.surface.assessment import learning_curve as learning_curve
    from mlpes.surface.calculator import Calculator as Calculator
    from mlpes.surface.export.source import export_model as export_model
    from mlpes.surface.fitting import fit as fit
    from mlpes.surface.fitting import fit_delta as fit_delta
    from mlpes.surface.fitting import fit_dipoles as fit_dipoles
    from mlpes.surface.model import Surface as Surface
    from mlpes.surface.options import FitOptions as FitOptions
    from mlpes.surface.statistics import error_statistics as error_statistics
    from mlpes.surface.suspects import SuspectLabels as SuspectLabels
    from mlpes.vibration.barriers import BeyondDataError as BeyondDataError
    from mlpes.vibration.barriers import ReachError as ReachError
    from mlpes.vibration.levels import Levels as Levels
    from mlpes.vibration.solving import vibrational_levels as vibrational_levels
    from mlpes.vibration.states import States as States

__version__ = "0.1.0"

# Names load on first use, so that `mlpes --help` needs neither numba nor scipy.
_HOMES = {
    "Calculator": "surface.calculator",
    "Dataset": "molecules.dataset",
    "FitOptions": "surface.options",
    "Levels": "vibration.levels",
    "LineList": "spectra.lines",
    "RovibrationalLevels": "spectra.levels",
    "Spectrum": "spectra.absorption",
    "States": "vibration.states",
    "Surface": "surface.model",
    "cross_validate": "surface.assessment",
    "error_statistics": "surface.statistics",
    "export_model": "surface.export.source",
    "fit": "surface.fitting",
    "fit_cost": "cost.fitting",
    "fit_delta": "surface.fitting",
    "fit_dipoles": "surface.fitting",
    "label": "campaign.labelling",
    "learning_curve": "surface.assessment",
    "line_list": "spectra.listing",
    "load": "loading",
    "make_grid": "campaign.grid",
    "normal_modes": "simulation.harmonic",
    "optimise": "simulation.optimising",
    "read": "molecules.reading",
    "rovibrational_levels": "spectra.solving",
    "run_campaign": "campaign.workflow",
    "run_commands": "scheduler.commands",
    "sample": "sampling.choosing",
    "set_device": "krr.device",
    "set_threads": "runtime.threads",
    "spectrum": "spectra.spectrum",
    "vibrational_levels": "vibration.solving",
    # Errors and warnings
    "BeyondDataError": "vibration.barriers",
    "FitError": "runtime.errors",
    "InputError": "runtime.errors",
    "Interruption": "scheduler.work",
    "MlpesError": "runtime.errors",
    "NoLevels": "campaign.rounds",
    "ReachError": "vibration.barriers",
    "SingularKernel": "krr.cholesky",
    "SuspectLabels": "surface.suspects",
    "TaskFailure": "scheduler.work",
    "TooManyCores": "campaign.program_backend",
    "Unfinished": "scheduler.work",
    "Unreachable": "scheduler.queue",
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for one of these.
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'mlpes' has no attribute {name!r}")
        return getattr(import_module(f"mlpes.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
