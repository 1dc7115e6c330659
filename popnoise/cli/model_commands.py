"""The `identify`, `combinations` and `new-model` commands."""

from pathlib import Path
from typing import Annotated

import typer

from popnoise.cli.common import (
    Accept,
    By,
    Cluster,
    Decimal,
    Gates,
    Json,
    Level,
    Out,
    Overwrite,
    Saturated,
    Seed,
    print_result,
    say,
)
from popnoise.report.folder import require_free

Model = Annotated[Path, typer.Argument(metavar="MODEL.toml", help="The model file.")]


def identify(
    model: Model,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Estimate the outputs' covariance from these cells."),
    ] = None,
    by: By = None,
    keep: Gates = None,
    cluster: Cluster = None,
    max_variance: Annotated[
        float | None,
        typer.Option(help="Cap on unknown variances, for the draws and figures but no bound."),
    ] = None,
    draws: Annotated[int | None, typer.Option(min=0, help="Uniform draws; 0 for none.")] = None,
    resamples: Annotated[int, typer.Option(help="Draws of an estimated covariance.")] = 199,
    level: Level = 0.95,
    seed: Seed = None,
    saturated: Saturated = None,
    accept: Accept = None,
    decimal: Decimal = None,
    progress: Annotated[bool, typer.Option(help="Show the progress of long work.")] = True,
    json: Json = False,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Bound the variances and covariances of parameters that no single cell reveals."""
    if out:
        require_free(out, "identify", overwrite)
    from popnoise.identify.identifying import identify_model
    from popnoise.progress import silenced

    result = identify_model(
        model,
        data,
        by=by or (),
        keep=keep or (),
        cluster=cluster,
        max_variance=max_variance,
        draws=draws,
        resamples=resamples,
        level=level,
        seed=seed,
        saturated=saturated,
        accept=accept or (),
        decimal=decimal,
        progress=progress,
    )
    for lost, message in getattr(result, "failures", ()):
        say(f"{lost.name}: {message}")
    with silenced(not progress):
        print_result(result, json)
        if out:
            result.save(out, overwrite=overwrite)
            say(f"Results are in {out}. Start with identify-report.html.")


def combinations(model: Model, json: Json = False) -> None:
    """Say which combinations of parameters a model file's ODE identifies in one cell."""
    from popnoise.identify.modelfile import read_model

    print_result(read_model(model).combinations(), json)


def new_model(
    path: Annotated[Path, typer.Argument(metavar="MODEL.toml", help="The file to create.")],
) -> None:
    """Write a commented model file to edit, for `popnoise identify`."""
    from popnoise.identify.modelfile import write_starter_model

    write_starter_model(path)
    say(f"Edit {path}, then run: popnoise identify {path}")
