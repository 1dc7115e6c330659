"""Noise against expression, and single genes' alleles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from popnoise.errors import OptionError, near_matches
from popnoise.genes.borrowing import FEWEST_POOLED, borrowed
from popnoise.genes.gene_noise import most_unusual, told
from popnoise.genes.gene_table import EXCLUSIVE, OK, PARTS, GeneGroup
from popnoise.plots.marks import COLOURS, short
from popnoise.plots.style import BLUE, GREEN, GREY, Figure, captioned, log_scale, styled

MOST_NAMED, MOST_PANELS, ACROSS = 8, 12, 3
TICKS = (-100, -10, -1, 0, 1, 3, 10, 30, 100, 300, 1000)


@styled
def against_expression(table: pd.DataFrame, options: Mapping[str, Any]) -> Figure:
    figure = Figure(figsize=(9.5, 4.6))
    for axes, part in zip(figure.subplots(1, 2), PARTS, strict=True):
        bound = options["counts"] == "reads" and part == "intrinsic"
        column = f"{part}_upper" if bound else part
        ordinary = table[(table["status"] == OK) & (table[column] < np.inf)].sort_values("mean")
        called = ordinary["unusual"].isin([part, "both"])
        size = float(np.clip(4000 / max(len(ordinary), 1), 3, 14))
        kinds = [
            (ordinary[~called], "other genes" if called.any() else "genes", "#B0B0B0", size),
            (ordinary[called], f"above the trend, FDR {options['fdr']:.0%}", COLOURS[part], 14),
            (table[table["status"] == EXCLUSIVE], EXCLUSIVE, GREEN, 14),
        ]
        for genes, label, colour, area in (kind for kind in kinds if len(kind[0])):
            label = f"{label} ({len(genes):,})"
            look: dict[str, Any] = {
                "label": label,
                "linewidths": 0,
                "rasterized": len(genes) > 2000,
            }
            axes.scatter(genes["mean"], genes[column], area, colour, **look)
        if len(ordinary) >= FEWEST_POOLED:
            means, values = ordinary["mean"].to_numpy(), ordinary[column].to_numpy()
            trend = borrowed(means, values, values).trend if bound else ordinary[f"{part}_trend"]
            axes.plot(means, trend, color="black", label="trend")
        if ordinary[column].max() > 3:
            axes.set_yscale("asinh", linear_width=0.5)
            low, high = axes.get_ylim()
            ticks = [tick for tick in TICKS if low <= tick <= high]
            axes.set_yticks(ticks, list(map(str, ticks)))
            axes.set_yticks([], minor=True)
        axes.axhline(0, color=GREY, linewidth=0.5, zorder=0)
        if table[column].notna().any():
            axes.set_xscale("log")
            log_scale(axes, "x")
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), fontsize=8, labelspacing=0.2)
        _name(axes, most_unusual(ordinary, part, MOST_NAMED), part)
        axes.set_xlabel(
            f"mean {'reads' if options['counts'] == 'reads' else 'UMIs'} for each allele"
        )
        axes.set_ylabel(f"{part} noise η²{', upper bound' * bound}")
    relative = options["size_factors"] is None
    return captioned(figure, "Extrinsic noise is relative to the transcriptome." * relative)


def _name(axes: Axes, genes: pd.DataFrame, part: str) -> None:
    """In a column at the right, so that no two names meet."""
    line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.4, "relpos": (0, 0.5)}
    for place, (name, gene) in enumerate(genes.sort_values(part, ascending=False).iterrows()):
        point, at = (gene["mean"], gene[part]), (1.02, 0.97 - 0.06 * place)
        axes.annotate(
            short(str(name)), point, at, textcoords="axes fraction", size=7.5, arrowprops=line
        )


def gene_positions(group: GeneGroup, genes: Sequence[Any]) -> list[int]:
    if not 0 < len(genes) <= MOST_PANELS:
        raise OptionError(f"Name 1 to {MOST_PANELS} genes to draw, not {len(genes):,}.")
    known = list(map(str, group.counts.genes))
    for gene in map(str, genes):
        if gene not in known:
            raise OptionError(f"There is no gene {gene!r}. {near_matches(gene, known)}")
    return [known.index(str(gene)) for gene in genes]


@styled
def allele_panels(group: GeneGroup, genes: Sequence[Any]) -> Figure:
    positions = gene_positions(group, genes)
    rates = group.counts.columns(positions) / group.sizes[:, None]
    across, down = min(len(genes), ACROSS), -(-len(genes) // ACROSS)
    figure = Figure(figsize=(3.2 * across + 0.2, 3.6 * down + 0.2))
    table = group.table if group.table.index.has_duplicates else group.table.loc[group.counts.genes]
    for k, position in enumerate(positions):
        axes, row = figure.add_subplot(down, across, k + 1), table.iloc[position]
        look: dict[str, Any] = {
            "alpha": 0.45,
            "linewidths": 0,
            "rasterized": len(group.sizes) > 2000,
        }
        axes.scatter(rates[0, :, k], rates[1, :, k], 12, BLUE, **look)
        top = max(rates[..., k].max(), 1)
        limits = (-0.04 * top, 1.04 * top)
        axes.set(xlim=limits, ylim=limits)
        axes.set(xlabel=short(group.counts.names[0]), ylabel=short(group.counts.names[1]))
        axes.axline((0, 0), slope=1, color=GREY, linewidth=0.5, zorder=0)
        lines = [short(str(genes[k])) + ("" if row["status"] == OK else f": {row['status']}")]
        lines += [
            f"{part} {told(row[part], row[f'{part}_lower'], row[f'{part}_upper'])}"
            for part in PARTS
            if pd.notna(row["extrinsic"])
        ]
        axes.set_title("\n".join(lines), size=8.5)
    return captioned(figure, "Each point is a cell's counts over its size factor.")
