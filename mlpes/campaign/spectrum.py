"""The last stage of a campaign: its dipoles, its line list, and the files that they go to."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mlpes.campaign.dipoles import CampaignDipoles, DipoleStage
from mlpes.campaign.settings import Campaign, is_result_name
from mlpes.campaign.study import Study
from mlpes.molecules.writing import dipole_fields, energy_fields, write_xyz
from mlpes.runtime.errors import InputError
from mlpes.scheduler.records import read_json, write_json

if TYPE_CHECKING:
    from mlpes.spectra.absorption import Spectrum
    from mlpes.vibration.levels import Levels

_WRITTEN = Path("studies", "spectrum-files.json")  # in the work folder: the outputs that are the campaign's


class SpectrumFiles(NamedTuple):
    """Where a campaign writes its `dipoles`, its line list and its `plot`. `exomol` is the stem of four."""

    dipoles: Path
    exomol: Path
    hitran: Path
    plot: Path

    @classmethod
    def of(cls, campaign: Campaign) -> SpectrumFiles:
        settings, home = campaign.spectrum, Path(campaign.work_dir)
        assert settings is not None
        return cls(
            home / "dipoles.xyz",
            Path(settings.exomol_out or home / "spectrum"),
            Path(settings.hitran_out or home / "spectrum.par"),
            Path(settings.plot_out or home / "spectrum.png"),
        )

    @property
    def paths(self) -> list[Path]:
        from mlpes.spectra.exomol import file_names

        return [self.dipoles, *map(Path, file_names(os.fspath(self.exomol))), self.hitran, self.plot]


def check_spectrum_files(campaign: Campaign) -> list[str]:
    """Refuse outputs that cannot be written, or would replace a file that the campaign did not write.

    Returns the names of all that are the campaign's, counting these.
    """
    home, paths = Path(campaign.work_dir).resolve(), SpectrumFiles.of(campaign).paths
    own, resolved = read_json(home / _WRITTEN) or [], [path.resolve() for path in paths]
    for path, full in zip(paths, resolved):
        if resolved.count(full) > 1 or (full.parent == home and is_result_name(full)):
            raise InputError("is the name of two of the campaign's results", path)
        if full.parent != home and not full.parent.is_dir():
            raise InputError("its folder does not exist", path)
        if full.exists() and _from(home, full) not in own:
            raise InputError(
                "would be replaced by the campaign's spectrum; move it, or give another name", path
            )
    return sorted({*own, *(_from(home, full) for full in resolved)})


def _from(home: Path, path: Path) -> str:
    """A name that still holds after the campaign's files have been moved together."""
    return os.path.relpath(path, home)


def finish_with_spectrum(
    study: Study, levels: Levels, retry_failed: bool, say: Callable[[str], None]
) -> tuple[CampaignDipoles, Spectrum]:
    """Compute the dipoles, put them into model.npz, and write the line list of the last surface."""
    from mlpes.spectra.spectrum import spectrum

    campaign, settings = study.campaign, study.campaign.spectrum
    assert settings is not None
    dipoles, files = DipoleStage(study, levels, retry_failed, say).run(), SpectrumFiles.of(campaign)
    write_json(study.home / _WRITTEN, check_spectrum_files(campaign))
    dipoles.surface.save(study.home / "model.npz")
    _write_dipoles(files.dipoles, dipoles, campaign.methods[0].state.comment)
    say(f"Computing the spectrum at {settings.temperature:g} K")
    result = spectrum(
        dipoles.surface,
        settings.max_energy,
        temperature=settings.temperature,
        max_J=settings.max_J,
        masses=campaign.masses,
    )
    result.write_exomol(files.exomol)
    result.write_hitran(files.hitran)
    result.plot(files.plot)
    return dipoles, result


def _write_dipoles(path: Path, dipoles: CampaignDipoles, state: str) -> None:
    data = dipoles.data
    assert data.energies is not None and data.dipoles is not None
    labels = zip(data.energies, data.dipoles)
    comments = [energy_fields(energy, data.unit) + dipole_fields(dipole) + state for energy, dipole in labels]
    write_xyz(path, data.numbers, data.xyz, comments)
