"""The `genes` command."""

from pathlib import Path
from typing import Annotated

import typer

from popnoise.cli.common import Accept, Decimal, Json, Level, Out, Overwrite, print_result, say
from popnoise.errors import OptionError
from popnoise.report.folder import require_free


def genes(
    first: Annotated[
        Path, typer.Argument(help="A table of one allele's counts, or an .h5ad or R file of both.")
    ],
    second: Annotated[Path | None, typer.Argument(help="The other allele's table.")] = None,
    counts: Annotated[
        str | None, typer.Option(metavar="umi|reads", help="What was counted. Required.")
    ] = None,
    layers: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="A B", help="The alleles' layers, or tables of an R file."),
    ] = None,
    rows: Annotated[
        str | None,
        typer.Option(metavar="genes|cells", help="What the rows are, if labels do not show it."),
    ] = None,
    cells: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Metadata, with a row for each cell.")
    ] = None,
    size_factors: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Each cell's depth, in the metadata.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Split the cells by this, in the metadata.")
    ] = None,
    gene: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Draw its alleles in --out. Repeatable."),
    ] = None,
    level: Level = 0.95,
    fdr: Annotated[float, typer.Option(help="False discovery rate of the calls on genes.")] = 0.05,
    decimal: Decimal = None,
    accept: Accept = None,
    json: Json = False,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Estimate every gene's noise from single-cell counts of its two alleles."""
    if out:
        require_free(out, "genes", overwrite)
    elif gene:
        raise OptionError("--gene draws a figure, so it needs --out.")
    from popnoise.genes.gene_estimation import estimate_genes

    result = estimate_genes(
        first,
        second,
        counts=counts,
        layers=layers,
        rows=rows,
        cells=cells,
        size_factors=size_factors,
        by=by,
        level=level,
        fdr=fdr,
        decimal=decimal,
        accept=accept,
    )
    print_result(result, json)
    if out:
        result.save(out, overwrite, gene or ())
        say(f"Results are in {out}. Start with genes-report.html.")
    elif not json:
        say("For the table of all genes, add --out DIR or --json.")
