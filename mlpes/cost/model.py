"""A fitted cost model: predictions, their calibrated quantiles, and its file."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from mlpes.cost.automatic import Automatic
from mlpes.cost.molecules import Molecules, as_molecules
from mlpes.cost.paper import PaperModel
from mlpes.molecules.elements import SYMBOLS
from mlpes.runtime.archive import write_archive
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath

_UNSEEN_ELEMENT_DOUBT = 0.4  # of the logarithm of the cost
_LARGEST_LOG_FACTOR = 7.0


@dataclass(frozen=True, eq=False)
class CostModel:
    """A fitted cost model, as `fit_cost` and `load` give it.

    Attributes
    ----------
    name : {"auto", "bob", "fchl"}
    predictor : Automatic or PaperModel
        The regression itself.
    elements : ndarray of int
        The atomic numbers that training has seen.
    costs : ndarray of shape (n,)
        The training costs, whose unit the predictions have.
    held_out : ndarray of shape (n,)
        Each training run's estimate by the other runs; NaN for one that was left out.
    later : CostModel or None
        For optimisations, the model of each later step; this one is then the first step's.
    """

    name: str
    predictor: Automatic | PaperModel
    elements: np.ndarray
    costs: np.ndarray
    held_out: np.ndarray
    later: CostModel | None = None

    def predict(self, molecules: Any) -> np.ndarray:
        """The cost of each molecule; for the default model, its median.

        Parameters
        ----------
        molecules : Dataset, or sequence of ase.Atoms or of (numbers, xyz)
            n molecules of any sizes, in Angstrom.

        Returns
        -------
        ndarray of shape (n,)
            Positive, in the unit of the training costs.

        Raises
        ------
        InputError
            If "bob" or "fchl" has never seen an element. The default model only warns.
        """
        return self.predict_with_quantiles(molecules)[0]

    def upper(self, molecules: Any, level: float = 0.95) -> np.ndarray:
        """The cost that a given share of runs stays below.

        It is the prediction times that quantile of cost / held-out estimate in training. The default model
        widens it for molecules unlike those that it has seen.

        Parameters
        ----------
        molecules : Dataset, or sequence of ase.Atoms or of (numbers, xyz)
            n molecules of any sizes, in Angstrom.
        level : float, default 0.95
            The share.

        Returns
        -------
        ndarray of shape (n,)
            In the unit of the training costs.

        Raises
        ------
        InputError
            If the level is not between 0 and 1, and as for `predict`.
        """
        return self.predict_with_quantiles(molecules, level)[1]

    def predict_with_quantiles(self, molecules: Any, *levels: float) -> list[np.ndarray]:
        """The predictions, then the quantile at each level, which the held-out errors calibrate."""
        molecules = as_molecules(molecules)
        errors = np.sort(np.log(self.costs / self.held_out)[~np.isnan(self.held_out)])
        least = self.predictor.scatter if isinstance(self.predictor, Automatic) else 0.0
        log_factors = [_quantile(errors, level, least) for level in levels]
        unseen = self._unseen(molecules)
        costs, widths = self.predictor.estimate(molecules)
        results = [costs]
        for level, log_factor in zip(levels, log_factors):
            reach = np.hypot(widths * log_factor, unseen * _UNSEEN_ELEMENT_DOUBT * stdtrit(4, level))
            results.append(costs * np.exp(np.sign(level - 0.5) * reach.clip(0, _LARGEST_LOG_FACTOR)))
        return results

    def _unseen(self, molecules: Molecules) -> np.ndarray:
        """Which molecules have an element that training had not. Only the default model can judge those."""
        unseen = molecules.total(~np.isin(molecules.numbers, self.elements)) > 0
        if unseen.any():
            names = ", ".join(SYMBOLS[z] for z in np.setdiff1d(molecules.elements, self.elements))
            problem = (
                f"the cost model has never seen {names}, found in {unseen.sum()} of {len(unseen)} molecules "
                f"(first in number {unseen.argmax() + 1})"
            )
            if self.name != "auto":
                raise InputError(f"{problem}; time some such molecules, or use the default model")
            warnings.warn(f"{problem}; they are judged by their size, with a wider margin", stacklevel=3)
        return unseen

    def save(self, path: FilePath) -> None:
        """Write the model to one file, which `load` reads.

        Parameters
        ----------
        path : str or path
            The exact name; no ending is added. An existing file is replaced atomically.
        """
        write_archive(path, "cost", self._content())

    def _content(self) -> dict[str, Any]:
        return vars(self) | {
            "predictor": self.predictor.to_content(),
            "later": self.later and self.later._content(),
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> CostModel:
        kind = Automatic if content["name"] == "auto" else PaperModel
        later = content["later"] and cls.from_content(content["later"])
        return cls(**{**content, "predictor": kind.from_content(content["predictor"]), "later": later})


def _quantile(errors: np.ndarray, level: float, least_scatter: float) -> float:
    """How far from zero a new error stays on the side of `level`, given the sorted ones seen.

    That is one of them by rank. Where they are too few to reach the level, a t distribution extends them.
    """
    if not 0 < level < 1:
        raise InputError(f"a quantile's level must lie between 0 and 1, not {level}")
    if level < 0.5:
        return _quantile(-errors[::-1], 1 - level, least_scatter)
    rank = math.ceil((len(errors) + 1) * level)
    if rank <= len(errors):
        return max(float(errors[rank - 1]), 0.0)
    scatter = max(1.48 * float(np.median(np.abs(errors))), least_scatter)
    return max(float(errors[-1]), scatter * float(stdtrit(4, level)))
