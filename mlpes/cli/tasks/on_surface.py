"""What the tasks that work on a finished surface have in common."""

from typing import TYPE_CHECKING

import numpy as np

from mlpes.cli.run import Run
from mlpes.molecules.dataset import Dataset
from mlpes.molecules.isotopes import atom_masses
from mlpes.molecules.units import conversion

if TYPE_CHECKING:
    from mlpes.surface.model import Surface


def load_surface(run: Run, keyword: str = "MLmodelIn") -> Surface:
    """The model that a keyword names, which must be a whole potential energy surface."""
    from mlpes.loading import load
    from mlpes.surface.model import Surface

    surface = load(run[keyword])
    if not isinstance(surface, Surface):
        remedy = "for a table of bond lengths and angles, train with XYZfile= and atoms= or Zmatrix="
        raise run.error(keyword, f"{run.task.name} needs a surface that was trained on geometries; {remedy}")
    with run.blaming(keyword):
        surface.require_whole(run.task.name)
    return surface


def chosen_masses(run: Run, data: Dataset) -> np.ndarray:
    """(n, atoms) masses in the model's order of atoms."""
    with run.blaming("masses"):
        if data.orders is None:
            return np.tile(atom_masses(data.numbers, run["masses"]), (len(data), 1))
        # The keyword follows the file's order, which may differ from frame to frame.
        orders, frames = np.unique(data.orders, axis=0, return_inverse=True)
        masses = [atom_masses(data.numbers[np.argsort(order)], run["masses"])[order] for order in orders]
    return np.array(masses)[frames]


def file_order(data: Dataset, frame: int) -> np.ndarray:
    """The order that turns the model's atoms back into those of a frame of the file."""
    return np.arange(len(data.numbers)) if data.orders is None else np.argsort(data.orders[frame])


def energy_comments(energies: np.ndarray, unit: str) -> list[str]:
    """Comment lines of extended XYZ, whose energies are in eV."""
    layout = "Properties=species:S:1:pos:R:3"
    return [f'{layout} energy={value:.10f} pbc="F F F"' for value in energies * conversion(unit, "eV")]


def note_outside(run: Run, surface: Surface, xyz: np.ndarray) -> None:
    if outside := [str(frame + 1) for frame in np.flatnonzero(surface.outside(xyz))]:
        run.note(f"Geometry {', '.join(outside[:10])} lies outside the training data: do not trust it.")
