"""A campaign: grid, labels, surface and levels, in rounds until the result stops moving; then a spectrum."""

import itertools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mlpes.campaign.dipoles import CampaignDipoles
from mlpes.campaign.rounds import Ending, NoLevels, Rounds
from mlpes.campaign.settings import Campaign, is_result_name, read_campaign
from mlpes.campaign.spectrum import check_spectrum_files, finish_with_spectrum
from mlpes.campaign.study import Study
from mlpes.molecules.writing import write_text, write_xyz
from mlpes.runtime.errors import InputError
from mlpes.runtime.files import FilePath
from mlpes.scheduler.records import locked, open_folder
from mlpes.surface.model import Surface

if TYPE_CHECKING:
    from mlpes.spectra.absorption import Spectrum
    from mlpes.vibration.levels import Levels

_log = logging.getLogger("mlpes")


@dataclass(frozen=True, eq=False)
class CampaignResult:
    """What a campaign found, and why it ended.

    Attributes
    ----------
    surface : Surface
        The last round's model, in hartree. After a spectrum, it has dipoles.
    levels : Levels or None
        Its vibrational levels; None if the target is the surface, or the last surface gave none.
    ending : str
        "converged", or what stood in the way: the levels' "basis", the "budget", the number of "rounds", or a
        "grid" with too few points left.
    study : Study
        The grid, and each round's points and outcome.
    dipoles : CampaignDipoles or None
        The computed dipoles, their method and whether they have converged; None without a spectrum.
    spectrum : Spectrum or None
        The line list, if the campaign asks for one and its last surface gave levels.
    """

    surface: Surface
    levels: Levels | None
    ending: Ending
    study: Study
    dipoles: CampaignDipoles | None = None
    spectrum: Spectrum | None = None


def run_campaign(
    campaign: Campaign | FilePath, *, retry_failed: bool = False, say: Callable[[str], None] = _log.info
) -> CampaignResult:
    """Run a campaign from a rough geometry to converged levels, or carry on with one that was stopped.

    The work folder then holds grid.xyz, model.npz, levels.dat and each method's labels. A campaign with a
    `spectrum` section goes on to dipoles, a line list and its picture.

    Parameters
    ----------
    campaign : path or Campaign
        The YAML file, or its settings.
    retry_failed : bool, default False
        Whether calculations that failed before are tried again.
    say : callable, optional
        Gets each round's plan and outcome as text. By default they go to the logger "mlpes".

    Returns
    -------
    CampaignResult
        Also where the campaign has not converged; its `ending` tells.

    Raises
    ------
    InputError
        If the file is wrong, results would replace other files, or the first round exceeds the budget.
    FitError
        If no grid can be made, most calculations fail, three surfaces in a row give no levels, or no method
        gives the dipoles for a spectrum.
    Unfinished
        If calculations are left at the end of a time limit. The same call carries on with them.
    """
    campaign = campaign if isinstance(campaign, Campaign) else read_campaign(campaign)
    if not Path(campaign.work_dir, "studies").exists():
        for path in filter(is_result_name, Path(campaign.work_dir).glob("*")):
            raise InputError("would be replaced by the campaign's results; choose another workDir", path)
    if campaign.spectrum is not None:
        check_spectrum_files(campaign)
    lock = open_folder(campaign.work_dir) / "campaign.lock"
    with locked(lock, wait=False) as free:
        if not free:
            say("Another mlpes is running this campaign; waiting for it.")
    with locked(lock):
        study = Study(campaign)
        study.make_grid(retry_failed, say)
        rounds = Rounds(study, retry_failed, say)
        try:
            ending = rounds.run()
        except NoLevels:
            _publish(study, None)
            raise
        surface, levels = study.final_surface(), rounds.levels
        _publish(study, levels)
        if campaign.spectrum is None or levels is None:
            return CampaignResult(surface, levels, ending, study)
        dipoles, spectrum = finish_with_spectrum(study, levels, retry_failed, say)
    return CampaignResult(dipoles.surface, levels, ending, study, dipoles, spectrum)


def _publish(study: Study, levels: Levels | None) -> None:
    """Copy the last round's results to the top of the work folder, as files that other tasks read."""
    folder, grid, outcome = study.home, study.grid, study.outcomes[-1]
    state = study.campaign.methods[0].state.comment
    write_xyz(folder / "grid.xyz", grid.numbers, grid.xyz, [state.strip()] * len(grid))
    study.final_surface().save(folder / "model.npz")
    energies, _ = study.energies(outcome.tried)
    for method, index, _ in outcome.contradictions:
        energies[method][index] = np.nan
    for place, values in enumerate(energies, 1):
        known = ~np.isnan(values)
        comments = [f"{energy:.10f}{state}" for energy in values[known]]
        write_xyz(folder / f"labels-{place}.xyz", grid.numbers, grid.xyz[known], comments)
    further = (folder / f"labels-{place}.xyz" for place in itertools.count(len(energies) + 1))
    for stale in itertools.takewhile(Path.exists, further):  # An earlier study had more methods.
        stale.unlink()
    if levels is None:
        (folder / "levels.dat").unlink(missing_ok=True)
    else:
        rows = (
            f"{energy:12.4f}  {name}\n" for energy, name in zip(levels.energies[1:], levels.assignments[1:])
        )
        title = f"# Term values in cm-1, above a zero point of {levels.zero_point:.4f}\n"
        write_text(folder / "levels.dat", [title, "energy  assignment\n", *rows])
