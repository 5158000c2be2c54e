"""The task campaign."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from mlpes.campaign.labelling import Calculations, core_time
from mlpes.cli.run import Run
from mlpes.cli.tasks.jobs import cancel_jobs, report_failures, report_jobs
from mlpes.runtime.errors import FitError
from mlpes.scheduler.slurm import Slurm

if TYPE_CHECKING:
    from mlpes.campaign.study import Study
    from mlpes.campaign.workflow import CampaignResult


_NEXT_STEPS = {
    "basis": "the surface has settled, but not the levels' basis. Lower maxEnergy, or raise the tolerance",
    "budget": "the budget is spent. Raise it, and run the same file again to carry on",
    "rounds": "maxRounds is reached. Raise it, and run the same file again to carry on",
    "grid": "the grid has too few points left. Give it more points, or raise the tolerance",
}


def campaign(run: Run) -> int | None:
    """Run a campaign file, or look at how far it has come."""
    from mlpes.campaign.settings import read_campaign

    settings = read_campaign(run["campaignFile"])
    if "seed" in run:
        settings = replace(settings, seed=run["seed"])
    if run["cancel"]:
        cancel_jobs(run, settings.work_dir)
        return None
    from mlpes.campaign.study import Study
    from mlpes.campaign.workflow import run_campaign

    if run["status"] or run["dryRun"]:
        _look_at(run, Study(settings))
        return None
    result = run_campaign(settings, retry_failed=run["retryFailed"], say=run.say)
    study, outcome = result.study, result.study.outcomes[-1]
    _report_lost_labels(run, study)
    changes = [study.change(number) for number in range(1, len(study.outcomes) + 1)]
    sizes = [study.sizes(past) for past in study.outcomes]
    run.results["rounds"] = [{"points": points, "change": change} for points, change in zip(sizes, changes)]
    run.results.update(ending=result.ending, points=sizes[-1], core_hours=outcome.core_hours)
    if result.levels is not None:
        from mlpes.cli.tasks.vibration import report_levels

        report_levels(run, result.levels, charge=result.surface.charge)
    elif "plotOut" in run:
        with run.figure() as (axes,):
            axes.loglog([entry[0] for entry in sizes], [change or math.nan for change in changes], "o-")
            axes.axhline(settings.tolerance, color="grey", linestyle="--")
            axes.set(
                xlabel=f"Points by {settings.methods[0].title}", ylabel="Change in the round / cm$^{-1}$"
            )
    if result.spectrum is not None:
        _report_spectrum(run, result)
    hours = outcome.core_hours + (result.dipoles.core_hours if result.dipoles else 0)
    run.say(f"\nThe labels took {core_time(hours)}. Results are in {settings.work_dir}.")
    if outcome.problem:
        raise FitError(f"the last surface gives no levels: {outcome.problem}")

    run.say(_verdict(result, changes[-1]))
    return 0 if result.ending == "converged" else 1


def _report_spectrum(run: Run, result: CampaignResult) -> None:
    from mlpes.campaign.dipoles import TOLERANCE
    from mlpes.campaign.spectrum import SpectrumFiles
    from mlpes.cli.tasks.spectrum import report_spectrum

    dipoles = result.dipoles
    assert dipoles is not None and result.spectrum is not None
    run.say(f"\nDipoles: {len(dipoles.data)} by {dipoles.method}")
    report_failures(run, {f"the dipole at grid point {at + 1}": why for at, why in dipoles.failures.items()})
    if not dipoles.converged:
        run.note(
            f"the intensities have not settled to {TOLERANCE:.0%}: the last dipoles moved one by "
            f"{dipoles.change:.1%}. Give the dipoles more points, and if they have all, the first method too."
        )
    figures = {name: getattr(dipoles, name) for name in ("method", "change", "converged", "core_hours")}
    run.results["dipoles"] = {**figures, "points": len(dipoles.data), "failed": len(dipoles.failures)}
    report_spectrum(run, result.spectrum)
    files = run.results["files"] = [str(path) for path in SpectrumFiles.of(result.study.campaign).paths]
    run.say(f"Wrote {', '.join(files)}")


def _verdict(result: CampaignResult, change: float | None) -> str:
    tolerance, levels = result.study.campaign.tolerance, result.levels
    figures = (
        [f"the last round moved the result by {change:.2g}"]
        if change is not None
        else ["no earlier round confirms the result"]
    )
    if levels is not None:
        figures.append(
            f"errors reach {levels.surface_errors.max():.2g} from the surface "
            f"and {levels.errors.max():.2g} from the basis"
        )
    measured = f" ({'; '.join(figures)})"
    if result.ending == "converged":
        return f"Converged to {tolerance:g} cm-1{measured}."
    return f"NOT converged to {tolerance:g} cm-1{measured}: {_NEXT_STEPS[result.ending]}."


def _report_lost_labels(run: Run, study: Study) -> None:
    outcome, titles = study.outcomes[-1], [method.title for method in study.campaign.methods]
    for name, entries, detail in (
        ("failures", outcome.failures, "reason"),
        ("contradicted", outcome.contradictions, "deviation"),
    ):
        run.results[name] = [
            {"method": titles[place], "geometry": index + 1, detail: value} for place, index, value in entries
        ]
    run.results["suspects"] = [
        {"index": index + 1, "deviation": size, "level": place + 1}
        for place, index, size in outcome.contradictions
    ]
    report_failures(
        run, {f"{titles[place]} at grid point {index + 1}": why for place, index, why in outcome.failures}
    )
    for place, index, size in outcome.contradictions:
        run.note(
            f"the {titles[place]} energy of grid point {index + 1} lies {size:+,.1f} cm-1 from what its "
            "neighbours say, and was left out of training."
        )


def _announce_spectrum(run: Run, study: Study) -> None:
    from mlpes.campaign.dipoles import first_dipoles
    from mlpes.campaign.spectrum import check_spectrum_files

    campaign, settings = study.campaign, study.campaign.spectrum
    assert settings is not None
    check_spectrum_files(campaign)
    count = first_dipoles(settings, len(campaign.geometries.numbers))
    method = (
        settings.dipole_method.title if settings.dipole_method else "the best method that is cheap enough"
    )
    run.say(f"A spectrum at {settings.temperature:g} K comes last, from {count} or more dipoles by {method}.")


def _look_at(run: Run, study: Study) -> None:
    """Status and dry run: the rounds so far and the next calculations, of which none is made."""
    from mlpes.campaign.rounds import first_round, plan_lines

    settings = study.campaign
    run.results.update(has_grid=study.has_grid, rounds_done=len(study.outcomes))
    if settings.spectrum is not None:
        _announce_spectrum(run, study)
    for number in range(1, len(study.outcomes) + 1):
        run.say(study.describe(number))
    if not study.has_grid:
        run.say(f"A grid of {settings.grid_points:,} points is yet to be made. Then round 1 computes:")
        for method, count in zip(settings.methods, settings.first_points):
            run.say(f"  {method.title}: {count} calculations, not timed yet")
        if run["status"] or not isinstance(settings.engine, Slurm):
            return report_jobs(run, study.home)
        run.say("To show the job script, the starting geometry stands in for them.")
        batch = Calculations(settings.geometries, settings.methods[-1], study.home).batch()
    elif len(study.rounds) > len(study.outcomes) or not study.rounds:
        planned = study.rounds[-1] if study.rounds else first_round(study)
        run.say("\n".join([f"Left in round {len(study.outcomes) + 1}:", *plan_lines(study, planned)[0]]))
        batch = study.calculations(
            len(settings.methods) - 1, planned.wanted(len(settings.methods) - 1)
        ).batch()
    else:
        run.say("No round is under way.")
        return report_jobs(run, study.home)
    if run["dryRun"]:
        run.say("\n".join(settings.engine.preview(batch)))
    return report_jobs(run, study.home)
