"""The commands that estimate, fit, compare and plan two-reporter experiments."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from popnoise.cli.common import Accept, Decimal, Json, Level, Out, Overwrite, Saturated, say, show
from popnoise.cli.flags import CellFlags, ClosedFormFlags, Files, PosteriorFlags, Scaled, taking

if TYPE_CHECKING:
    from popnoise.experiment.analysis import Analysis


@taking(CellFlags, ClosedFormFlags)
def estimate(
    files: Files,
    all_estimators: Annotated[
        bool, Option("--all-estimators", help="Also show every estimator side by side.")
    ] = False,
    json: Json = False,
    out: Out = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Closed-form noise with intervals, for each group of cells."""
    from popnoise.experiment.running import analyse

    save = _saver(out, overwrite)
    analysis = analyse(files, **options)
    _print(json, analysis, *([analysis.estimators()] if all_estimators else []))
    _name_failures(analysis)
    save(analysis)


@taking(CellFlags, PosteriorFlags)
def fit(
    files: Files, json: Json = False, out: Out = None, overwrite: Overwrite = False, **options: Any
) -> None:
    """Posterior noise from the hierarchical model, for each group."""
    from popnoise.experiment.running import analyse

    save = _saver(out, overwrite)
    analysis = analyse(files, method="fit", **options)
    _print(json, analysis)
    _name_failures(analysis)
    save(analysis)


@taking(CellFlags, ClosedFormFlags, PosteriorFlags)
def compare(
    files: Files,
    replicate: Annotated[
        str | None, Option(metavar="COLUMN", help="The days, cultures or positions.")
    ] = None,
    reference: Annotated[
        str | None, Option(metavar="VALUE", help="The condition to divide by. Default: the first.")
    ] = None,
    paired: Annotated[
        bool | None,
        Option(
            "--paired/--unpaired",
            help="Whether replicates with one name belong together. Default: if both have them.",
        ),
    ] = None,
    trend: Annotated[
        str | None,
        Option(metavar="COLUMN", help="A dose or a time: also give the slope of ln(noise) on it."),
    ] = None,
    trend_scale: Annotated[
        str, Option(metavar="linear|log", help="Take the slope on the column, or its logarithm.")
    ] = "linear",
    method: Annotated[
        str, Option(metavar="estimate|fit", help="How each replicate's noise is found.")
    ] = "estimate",
    json: Json = False,
    out: Out = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Ratios of noise between the conditions that --by names, and any trend."""
    from popnoise.experiment import comparison

    save = _saver(out, overwrite)
    options |= {"replicate": replicate, "reference": reference, "paired": paired}
    found = comparison.compare(
        files, method=method, trend=trend, trend_scale=trend_scale, **options
    )
    _print(json, found)
    _name_failures(found.analysis)
    save(found)


@taking(CellFlags)
def cells_needed(
    files: Files,
    precision: Annotated[float, Option(help="The relative error wanted: 0.1 is ±10%.")] = 0.1,
    json: Json = False,
    **options: Any,
) -> None:
    """How many cells to measure, judging by a pilot experiment."""
    from popnoise.experiment.running import analyse

    analysis = analyse(files, **options)
    _print(json, analysis, analysis.cells_needed(precision))
    _name_failures(analysis)


def copies(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE [FILE]", help="The one-copy strain, then the two-copy strain."),
    ],
    column: Annotated[
        list[str],
        Option(metavar="NAME", help="The reporter. Give it twice if the strains' columns differ."),
    ],
    scaled: Scaled = True,
    level: Level = 0.95,
    compensate: Annotated[bool, Option(help="Apply an FCS file's spillover matrix.")] = True,
    spillover: Annotated[
        Path | None, Option(metavar="FILE", help="A spillover matrix to use instead.")
    ] = None,
    saturated: Saturated = None,
    accept: Accept = None,
    decimal: Decimal = None,
    json: Json = False,
) -> None:
    """Noise from one reporter in a one-copy and a two-copy strain."""
    from popnoise.experiment.strains import copies_from_files
    from popnoise.options import Reading

    reading = Reading(
        compensate=compensate,
        spillover=spillover,
        saturated=saturated,
        accept=accept or (),
        decimal=decimal,
    )
    _print(json, copies_from_files(files, column, scaled=scaled, level=level, reading=reading))


def _saver(out: Path | None, overwrite: bool) -> Callable[[Any], None]:
    """Check --out now, before any long work, and return what writes a result there."""
    if out is None:
        return lambda result: None
    from popnoise.report.noise_folder import require_room

    require_room(out.expanduser(), overwrite)

    def save(result: Any) -> None:
        result.save(out, overwrite)
        say(f"Wrote the results. Open {out / 'report.html'}")

    return save


def _print(json: bool, *results: Any) -> None:
    """Print every result as tables, or the last one, which holds the others, as JSON."""
    if json:
        from popnoise.writing import to_json

        return typer.echo(to_json(results[-1].to_dict()))
    for position, result in enumerate(results):
        if position:
            typer.echo()
        show(result)


def _name_failures(analysis: "Analysis") -> None:
    for failure in analysis.failures:
        say(f"Could not use {failure}")
