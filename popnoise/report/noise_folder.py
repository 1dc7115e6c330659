"""Everything that --out writes for an analysis or a comparison; see docs/reference/results.md."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from popnoise.report.folder import require_free, staged
from popnoise.report.page import Picture, picture, render_page
from popnoise.results import FORMAT_VERSION
from popnoise.writing import file_stem, to_json, write_csv

if TYPE_CHECKING:
    from popnoise.experiment.analysis import Analysis
    from popnoise.experiment.comparison import Comparison
    from popnoise.experiment.groups import GroupResult
    from popnoise.plots.style import Figure

KIND = "noise"
ALWAYS_WRITTEN = ("summary.csv", "summary.json", "report.html")
MOST_PICTURES = 24
"""The most figures of single groups. It keeps the results of a whole plate quick and small."""
CAPTIONS = {
    "trend": "Each condition's noise along the trend, with the fitted line and its slope.",
    "comparison": "Noise in each condition, and its ratio to the reference.",
    "groups": "Noise in each group.",
    "noise-against-mean": "Noise against mean expression.",
    "gates": "The density gate of each group and blank, in red.",
    "scatter": "Cells spread along the diagonal by extrinsic noise and across it by intrinsic.",
    "histogram": "The reporter's distribution among the cells.",
    "cells": "Each cell's posterior variance against its posterior mean, and intrinsic noise as a "
    "smooth function of that mean.",
    "posterior": "The posterior distributions, with the closed form marked.",
    "predictive": "The observed cells beside data simulated from the fitted model.",
}


def require_room(folder: Path, overwrite: bool) -> None:
    """Refuse now a folder that `write_results` would refuse later."""
    require_free(folder, KIND, overwrite, ALWAYS_WRITTEN)


def write_results(
    analysis: "Analysis", comparison: "Comparison | None", folder: Path, overwrite: bool
) -> None:
    require_room(folder, overwrite)
    with staged(folder, KIND, overwrite, analysis.inputs) as stage:
        document = (comparison or analysis).to_dict()
        (stage / "summary.json").write_text(to_json(document) + "\n", encoding="utf-8")
        chosen = {name: value for name, value in document["options"].items() if name != "files"}
        options = json.dumps(chosen, ensure_ascii=False, default=str)
        stamp: dict[str, Any] = {"format_version": FORMAT_VERSION, "options": options}
        for name, result in (("summary.csv", analysis), ("comparison.csv", comparison)):
            if result:
                table = result.to_frame()
                for column, value in stamp.items():
                    table.insert(table.shape[1], f"{column}_" if column in table else column, value)
                write_csv(table, stage / name)

        if analysis.spillover:
            write_csv(analysis.spillover.to_frame(), stage / "spillover.csv")

        stems = _stems(analysis)
        if analysis.settings.fits and len(analysis.reporters) == 2:
            write_csv(analysis.cells(), stage / "per-cell.csv")
            write_csv(analysis.noise_curves(), stage / "noise-curve.csv")
        if analysis.settings.fits:
            posterior: Any
            for stem, posterior in zip(stems, (g.noise for g in analysis.groups), strict=True):
                posterior.save(stage / f"posterior{stem}.nc")

        overall = [_saved(*each, stage) for each in _overall_figures(analysis, comparison)]
        own = [
            [_saved(*each, stage, stem) for each in _own_figures(analysis, group)]
            for stem, group in zip(stems, analysis.groups, strict=True)
        ]
        page = render_page(analysis, comparison, overall, own)
        (stage / "report.html").write_text(page, encoding="utf-8")


def _saved(kind: str, figure: "Figure", folder: Path, stem: str = "") -> Picture:
    """Save a figure for the page, and as a vector file for a paper."""
    shown = picture(figure, CAPTIONS[kind], folder / f"{kind}{stem}.png")
    figure.set_layout_engine(None)  # laying it out again would cost more than drawing it
    figure.savefig(folder / f"{kind}{stem}.pdf", dpi=300)  # of a density; all else is lines
    return shown


def _stems(analysis: "Analysis") -> list[str]:
    """How each group's file names end. The number keeps apart names that would collide."""
    if len(analysis.groups) == 1:
        return [""]
    width = len(str(len(analysis.groups)))
    return [
        f"-{number:0{width}}-{file_stem(' '.join(group.values(analysis.keys)))}"
        for number, group in enumerate(analysis.groups, 1)
    ]


def _overall_figures(
    analysis: "Analysis", comparison: "Comparison | None"
) -> Iterator[tuple[str, "Figure"]]:
    from popnoise.plots.conditions import comparison_plot

    if comparison and comparison.trend:
        yield "trend", comparison.plot()
    if comparison and comparison.shows_ratios:
        yield "comparison", comparison_plot(comparison)
    if len(analysis.groups) > 1:
        yield "groups", analysis.plot_groups()
        yield "noise-against-mean", analysis.plot_against_mean()
    if any(group.gate for group in analysis.groups):
        yield "gates", analysis.plot_gates()


def _own_figures(analysis: "Analysis", group: "GroupResult") -> Iterator[tuple[str, "Figure"]]:
    fitted = []
    if analysis.settings.fits:
        fitted = ["posterior", "predictive"]
        if len(analysis.reporters) == 2:
            fitted.insert(0, "cells")
    kinds = ["scatter" if analysis.reporters[1:] else "histogram", *fitted]
    if len(kinds) * len(analysis.groups) > MOST_PICTURES:
        kinds = kinds[:1] if len(analysis.groups) <= MOST_PICTURES else []
    for kind in kinds:
        draw = getattr(group.noise, f"plot_{kind}") if kind in fitted else group.closed_form.plot
        yield kind, draw()
