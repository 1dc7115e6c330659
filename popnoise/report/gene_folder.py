"""Write the noise of many genes as a table, JSON, figures and a report."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from popnoise.genes.gene_noise import GeneNoise, most_unusual, told
from popnoise.genes.gene_table import EXCLUSIVE, OK, PARTS
from popnoise.report.folder import staged
from popnoise.report.page import Picture, filled_page, picture
from popnoise.results import FORMAT_VERSION
from popnoise.writing import file_stem, to_json, write_csv

MOST_DRAWN = 24  # groups
BACKGROUND = (
    "Intrinsic noise makes a gene's two alleles differ within a cell, beyond the chance of which "
    "molecules were counted. Extrinsic noise moves both together, beyond the cell's depth."
)


def save_genes(result: GeneNoise, folder: Path, overwrite: bool, genes: Sequence[Any]) -> None:
    with staged(folder, "genes", overwrite, result.inputs) as stage:
        (stage / "genes.json").write_text(to_json(result.to_dict()) + "\n", encoding="utf-8")
        table = result.to_frame().reset_index().assign(format_version=FORMAT_VERSION)
        write_csv(table, stage / "genes.csv")
        grouped, own = bool(result.options["by"]), []
        for number, name in enumerate(result.groups, 1):
            stem = f"-{number}-{file_stem(str(name))}" * grouped
            drawn = (
                list(_pictures(result, name, genes, stage, stem)) if number <= MOST_DRAWN else []
            )
            own.append((str(name), result.unusual_tables(name), drawn))
        page = filled_page(
            title=f"Noise of {len(table) // len(own):,} genes, from their two alleles",
            answer=_answer(result),
            warned=bool(result.warnings),
            background=BACKGROUND,
            tables=result.overview(),
            pictures=[] if grouped else own[0][2],
            later_tables=[] if grouped else own[0][1],
            checks=[result.checks()],
            parts=[],
            groups=own if grouped else [],
            methods=_methods(result),
            files=[path.name for path in result.inputs] or ["matrices in memory"],
        )
        (stage / "genes-report.html").write_text(page, encoding="utf-8")


def _pictures(
    result: GeneNoise, name: Any, genes: Sequence[Any], stage: Path, stem: str
) -> Iterator[Picture]:
    table = result.groups[name].table
    figures = [("noise", result.plot(name), "Each gene's noise against its expression.")]
    odd = [gene for part in PARTS for gene in most_unusual(table, part, 3).index]
    odd += table.index[table["status"] == EXCLUSIVE][:3].tolist()
    if shown := list(dict.fromkeys(genes or odd))[: None if genes else 6]:
        caption = f"The two alleles of {'the chosen' if genes else 'the most unusual'} genes."
        figures.append(("alleles", result.plot_gene(*shown, group=name), caption))
    for kind, figure, caption in figures:
        yield picture(figure, caption, stage / f"genes-{kind}{stem}.png")
        figure.savefig(stage / f"genes-{kind}{stem}.pdf", dpi=300)


def _answer(result: GeneNoise) -> str:
    table = result.to_frame()
    first, *others = result.groups.values()
    text = f"Noise was estimated for {(table['status'] == OK).sum():,} of {len(table):,} "
    cells = sum(len(group.sizes) for group in result.groups.values())
    text += f"pairs of a gene and one of {len(others) + 1} groups" if others else "genes"
    text += f", in {cells:,} cells."
    if first.summary and not others:
        inner, outer = (told(**vars(first.summary[f"{part}_median"])) for part in PARTS)
        text += (
            f" Among the {first.summarised:,} well measured ones, the median intrinsic noise (η²) "
            f"is {inner}, and the median extrinsic noise is {outer}"
            f"{', relative to the transcriptome' * (result.options['size_factors'] is None)}."
        )
    if table["extrinsic_q"].notna().any():
        text += f" Noisier than the trend with expression: {(table['unusual'] != '').sum():,}."
    return text


def _methods(result: GeneNoise) -> str:
    chosen = result.options
    reads = chosen["counts"] == "reads"
    depth = (
        "computed from the counts, with every gene scaled by one plus its mean and a first-order "
        "correction for its own part in them, so extrinsic noise is relative to the transcriptome"
        if chosen["size_factors"] is None
        else "supplied with the data"
    )
    return (
        f"Intrinsic and extrinsic noise (η²) were estimated with popnoise {version('popnoise')} "
        f"from the {'read' if reads else 'UMI'} counts of each gene's two alleles"
        f"{f', separately for each value of {chosen["by"]}' if chosen['by'] else ''}. The "
        "two-reporter moments (Fu and Pachter 2016) were taken of counts over size factors, "
        "with cells weighted by their expected counts, and Poisson sampling was subtracted. "
        f"Size factors were {depth}. "
        f"{'Amplification adds to intrinsic noise, so that is an upper bound. ' * reads}"
        f"The {chosen['level'] * 100:g}% intervals come from a jackknife over groups of cells, "
        "which were taken as independent. The trend is a local linear regression on the logarithm "
        "of the mean, and pooled estimates are shrunk towards it. Genes were called noisier than "
        f"the trend at a false discovery rate of {chosen['fdr'] * 100:g}% (Benjamini and Hochberg "
        "1995)."
    )
