"""A model of the user's own input vectors, with no molecule behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlpes.krr.regression import Regression, regress
from mlpes.krr.settings import Settings
from mlpes.runtime.archive import write_archive
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath


@dataclass(frozen=True, eq=False)
class VectorModel:
    """Methods take input vectors (n, `width`), whose entries have the names `columns` if they had any."""

    width: int
    regression: Regression
    info: dict[str, Any]
    is_correction: bool = False
    columns: Sequence[str] = ()

    @property
    def held_out_errors(self) -> np.ndarray | None:
        return self.regression.held_out_errors

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.regression.predict(self._checked(x))

    def gradients(self, x: np.ndarray) -> np.ndarray:
        return self.regression.gradients(self._checked(x))

    def layer_values(self, x: np.ndarray) -> np.ndarray:
        """(layers, n): the values of the model that ends after each self-correcting layer."""
        return self.regression.running_sums(self._checked(x))

    def save(self, path: FilePath) -> None:
        write_archive(path, "vectors", {**vars(self), "regression": self.regression.to_content()})

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> VectorModel:
        return cls(**{**content, "regression": Regression.from_content(content["regression"])})

    def _checked(self, x: np.ndarray) -> np.ndarray:
        x = np.asarray(x, dtype=float)
        if x.ndim != 2 or x.shape[1] != self.width:
            raise InputError(
                f"the model takes vectors of {self.width} numbers, but these have shape {x.shape}"
            )
        if not np.isfinite(x).all():
            raise InputError("input vectors must be finite")
        return x


def fit_vectors(
    x: np.ndarray, y: np.ndarray, settings: Settings, blocks: int = 1, correction: bool = False
) -> VectorModel:
    """With several `blocks`, a vector is that many permuted copies, and the kernel is the invariant one."""
    width = np.shape(x)[-1]
    if blocks < 1 or width % blocks:
        raise InputError(f"vectors of {width} numbers do not divide into {blocks} permuted copies")
    regression = regress(x, y, settings, np.arange(width).reshape(blocks, -1) if blocks > 1 else None)
    summary = f"{width} inputs, {regression.reports[0]['kernel']} kernel"
    return VectorModel(
        width,
        regression,
        {"model": "KRR", "summary": [summary, *regression.remarks()], "layers": regression.reports},
        correction,
    )
