"""The options of the noise commands, each defined once. Their names are the Python keywords."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from popnoise.cli.common import Accept, By, Cluster, Decimal, Gates, Level, Saturated, Seed

type Handler = Callable[..., None]

Files = Annotated[
    list[Path],
    Argument(metavar="FILE", help="Tables, FCS files, folders, or - for standard input."),
]
Scaled = Annotated[bool, Option("--scaled/--unscaled", help="Report η², or plain variances.")]


class CellFlags:
    """Which cells are read, and how they are corrected and normalised."""

    reporters: Annotated[
        tuple[str, str] | None,
        Option(metavar="A B", help="The two reporters. Default: the only two numeric columns."),
    ] = None
    reporter: Annotated[
        str | None, Option(metavar="COLUMN", help="One reporter instead, for total noise.")
    ] = None
    third: Annotated[
        str | None, Option(metavar="COLUMN", help="A third reporter of the same extrinsic factor.")
    ] = None
    derive: Annotated[
        list[str] | None,
        Option(metavar="'NAME = FORMULA'", help="A new column, from arithmetic. Repeatable."),
    ] = None
    by: By = None
    keep: Gates = None
    densest: Annotated[
        float | None, Option(metavar="SHARE", help="Keep the cells whose scatter is densest.")
    ] = None
    scatter: Annotated[
        tuple[str, str] | None,
        Option(metavar="A B", help="The columns for --densest. Default: FSC and SSC."),
    ] = None
    sample_sheet: Annotated[
        Path | None, Option(metavar="FILE", help="A table that labels each file.")
    ] = None
    background: Annotated[
        Path | None, Option(metavar="FILE", help="An unlabelled control to subtract.")
    ] = None
    expressing: Annotated[
        bool, Option("--expressing", help="Give the noise of the expressing cells.")
    ] = False
    size: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Take out cell size. Repeatable.")
    ] = None
    cluster: Cluster = None
    compensate: Annotated[bool, Option(help="Apply an FCS file's spillover matrix.")] = True
    spillover: Annotated[
        Path | None, Option(metavar="FILE", help="A spillover matrix to use instead.")
    ] = None
    control: Annotated[
        list[str] | None,
        Option(metavar="CHANNEL=FILE", help="A single-colour control, for spillover. Repeatable."),
    ] = None
    saturated: Saturated = None
    detector_max: Annotated[
        float | None,
        Option(metavar="VALUE", help="The largest recordable value. An FCS file gives its own."),
    ] = None
    accept: Accept = None
    decimal: Decimal = None
    normalize: Annotated[
        str, Option(metavar="NAME", help="mean, none, quantile or log2-quantile.")
    ] = "mean"
    scaled: Scaled = True
    level: Level = 0.95


class ClosedFormFlags:
    estimator: Annotated[
        str,
        Option(metavar="NAME", help="unbiased, min-mse, asymptotic, elss or min-mse-published."),
    ] = "unbiased"
    equal_means: Annotated[
        bool, Option("--equal-means", help="Assume that the reporters' means are equal.")
    ] = False
    correlation: Annotated[
        float | None, Option(help="The true correlation, if known, for min-mse.")
    ] = None


class PosteriorFlags:
    model: Annotated[
        str, Option(metavar="mixture|normal", help="A flexible model, or the paper's normal one.")
    ] = "mixture"
    seed: Seed = None
    draws: Annotated[int | None, Option(help="Posterior draws in each chain.")] = None


def taking(*groups: type) -> Callable[[Handler], Handler]:
    """Show Typer the options of `groups`, after the files, in place of a command's `**options`."""

    def extend(command: Any) -> Handler:
        files, *own, _ = inspect.signature(command).parameters.values()
        shared = [
            inspect.Parameter(name, own[0].kind, default=getattr(group, name), annotation=hint)
            for group in groups
            for name, hint in inspect.get_annotations(group).items()
        ]
        command.__signature__ = inspect.Signature([files, *shared, *own])
        return command

    return extend
