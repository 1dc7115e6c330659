"""Whether noise differs between conditions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from popnoise.bias import require_accepted
from popnoise.cells.prepared import BY_MEAN
from popnoise.data.table import fold
from popnoise.data.values import Label
from popnoise.display import MANY_ROWS, Section, number, span
from popnoise.errors import OptionError, require_choice
from popnoise.experiment.analysis import Analysis, labelled
from popnoise.experiment.contrasts import Contrast, contrast_of, with_holm
from popnoise.experiment.design import Condition, Design, design_of, fully_labelled
from popnoise.experiment.ratios import Ratio, Side, interval_of, probability, sides_of
from popnoise.experiment.running import Sources, analyse
from popnoise.experiment.settings import Settings
from popnoise.experiment.shared_errors import SharedErrors
from popnoise.experiment.tracking import shared_codes
from popnoise.experiment.trend import TREND_SCALES, Trend, trend_of
from popnoise.keywords import checks_keywords, takes_options
from popnoise.moments.noise import COMPONENTS
from popnoise.remarks import Remark, records
from popnoise.results import FilePath, Interval, Result, plain
from popnoise.spelling import option

if TYPE_CHECKING:
    import pandas as pd

    from popnoise.plots.style import Figure


MOST_BESIDE_A_TREND = 8
"""With a trend, more contrasts than this are stored but not shown."""


@checks_keywords
@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """The result of `compare`."""

    analysis: Analysis
    """The noise of every replicate of every condition."""
    design: Design
    contrasts: tuple[Contrast, ...]
    intervals: tuple[dict[str, Interval[float]], ...]
    """Each condition's own noise, by component, in the order of `design.conditions`."""
    trend: Trend | None = None

    @property
    def reference(self) -> Condition:
        return self.design.conditions[0]

    @property
    def ratio_count(self) -> int:
        return len(self.analysis.components) * len(self.contrasts)

    @property
    def shows_ratios(self) -> bool:
        return not self.trend or len(self.contrasts) <= MOST_BESIDE_A_TREND

    def sections(self) -> Sequence[Section]:
        checks = [self.analysis.checks(), *self.analysis.accounting()]
        trend = [self.trend.table(self.analysis.interval_name)] if self.trend else []
        beside = [
            Section(each.title, notes=[Remark("long-table", rows=len(each.rows))])
            if len(each.rows) > MANY_ROWS
            else each
            for each in self.analysis.side_tables()
        ]
        return [*beside, self.conditions_table(), *checks, self.ratios_table(), *trend]

    def conditions_table(self) -> Section:
        means = [f"mean {reporter}" for reporter in self.analysis.reporters]
        header = ["/".join(self.design.by), "replicates", "cells", *means]
        header += self.analysis.components
        rows = [
            [each.name, str(len(each.replicates)), f"{each.cells:,}"]
            + [number(value) for value in _means(each)]
            + [f"{number(x.value)} ({span(x.lower, x.upper)})" for x in own.values()]
            for each, own in zip(self.design.conditions, self.intervals, strict=True)
        ]
        title = f"Noise ({self.analysis.measure}) by condition, averaged over any replicates"
        return Section(f"{title}, with {self.analysis.interval_name}s", header, rows)

    def ratios_table(self) -> Section:
        by = "/".join(self.design.by)
        title = f"Ratios to the reference, {by}={self.reference.name}"
        if not self.shows_ratios:
            notes = [*self.design.notes, Remark("ratios-not-shown", ratios=self.ratio_count)]
            return Section(title, notes=notes, warnings=self.design.warnings)
        within = self.analysis.interval_name
        header = [by, "noise", "ratio", within, "P(increase)", "adjusted p", "verdict"]
        rows = [
            [
                contrast.condition.name,
                name,
                number(ratio.value),
                *_uncertainty(ratio),
                ratio.verdict,
            ]
            for contrast in self.contrasts
            for name, ratio in contrast.ratios().items()
        ]
        return Section(title, header, rows, list(self.notes()), list(self.warnings()))

    def notes(self) -> Iterator[Remark]:
        yield from self.design.notes
        yield from self._on_pairing("paired", "nested")
        for contrast in self.contrasts:
            for name, ratio in contrast.ratios().items():
                if ratio.note:
                    yield ratio.note.about(f"{contrast.condition.name}, {name} noise")
        yield Remark("verdicts-adjusted", ratios=self.ratio_count)

    def warnings(self) -> Iterator[Remark]:
        yield from self.design.warnings
        yield from self._on_pairing("unreplicated")
        for each in self.contrasts:
            if each.unpaired:
                yield Remark("without-partner", replicates=each.unpaired).about(each.condition.name)

    def to_dict(self) -> dict[str, Any]:
        """The analysis's JSON document, with the conditions, their ratios and any trend added."""
        absent = dict.fromkeys(COMPONENTS)  # one reporter leaves all but the total null
        conditions = [
            {"condition": each.labels, "replicates": list(each.replicates), "cells": each.cells}
            | {"means": _means(each), **absent}
            | {name: found.value for name, found in own.items()}
            | {"intervals": absent | own}
            for each, own in zip(self.design.conditions, self.intervals, strict=True)
        ]
        comparisons = [
            {"condition": each.condition.labels, "reference": self.reference.labels}
            | {"pairing": each.pairing, **absent}
            | {name: vars(ratio) for name, ratio in each.ratios().items()}
            for each in self.contrasts
        ]
        notes, warnings, trend = list(self.notes()), list(self.warnings()), None
        if self.trend:
            notes, warnings = [*self.trend.notes(), *notes], [*self.trend.warnings, *warnings]
            trend = self.trend.record()
        document = {"comparisons": comparisons, "conditions": conditions, "trend": trend}
        return plain(document | records(notes, warnings)) | self.analysis.to_dict()

    def to_frame(self) -> "pd.DataFrame":
        """One row for each condition and component."""
        cases = [(each, name) for each in self.contrasts for name in each.ratios()]
        rows = [
            {"reference": self.reference.name, "component": name, "pairing": each.pairing}
            | vars(getattr(each, name))
            for each, name in cases
        ]
        return labelled([each.condition.labels for each, _ in cases], rows)

    def plot(self) -> "Figure":
        """Each condition's noise with its replicates, above the ratios; or else the trend."""
        from popnoise.plots.conditions import comparison_plot
        from popnoise.plots.curves import trend_plot

        return trend_plot(self) if self.trend else comparison_plot(self)

    def save(self, folder: FilePath, overwrite: bool = False) -> None:
        """Write what `Analysis.save` does with `folder` and `overwrite`, and the ratios too."""
        from popnoise.report.noise_folder import write_results

        write_results(self.analysis, self, Path(folder).expanduser(), overwrite)

    def _on_pairing(self, *pairings: str) -> Iterator[Remark]:
        for pairing in pairings:
            names = [each.condition.name for each in self.contrasts if each.pairing == pairing]
            if names:
                yield Remark(pairing, only=names if len(names) < len(self.contrasts) else [])


@takes_options
def compare(
    sources: Sources,
    *,
    reference: Label | None = None,
    paired: bool | None = None,
    trend: str | None = None,
    trend_scale: str = "linear",
    settings: Settings,
) -> Comparison:
    """The ratio of each condition's noise to the reference's, with replicates in the interval.

    `by` names the conditions: by default the sample sheet's "condition", or else the files.
    `replicate` is by default a column named like "replicate" or "day", in the table or the sheet.

    Args:
        sources: Files, folders or a DataFrame.
        reference: The condition to divide by. By default the first in natural order.
        paired: Whether replicates with the same name belong together, as those of one day do.
            By default they do if both conditions have the same ones, or share at least three.
        trend: A numeric column, such as dose or time, on which ln(noise) is regressed. It is
            added to `by`, whose other columns then name series, each with a line of its own.
        trend_scale: "linear", or "log" for the slope on the column's natural logarithm.

    Returns:
        A `Comparison`, whose `contrasts` hold a ratio and a verdict for each component, and whose
        `trend` holds the slopes.

    Raises:
        DataError: Fewer than two conditions could be used, or the reference could not, or the
            trend's column does not hold two numbers.
        OptionError: Nothing names the conditions, or the replicates cannot be paired as asked.
        BiasError: A column that no option names holds replicates or further conditions.

    Example:
        >>> comparison = popnoise.compare("examples/simulated.csv", by="strain")
        >>> comparison.contrasts[0].intrinsic.verdict in ("higher", "lower")
        True
    """

    require_choice("--trend-scale", trend_scale, TREND_SCALES)
    reading = replace(settings.reading, replicate=settings.reading.replicate or True)
    if trend is None and trend_scale != "linear":
        raise OptionError(f"{option('--trend-scale')} needs a column in {option('--trend')}.")
    if trend is not None and not isinstance(trend, str):
        raise OptionError(f"trend must name one column, not {trend!r}.")
    if trend is not None and fold(trend) not in map(fold, reading.by):
        reading = replace(reading, by=[*reading.by, trend])

    def finish(analysis: Analysis) -> Comparison:
        analysis, level = fully_labelled(analysis), settings.level
        _require_comparable_units(analysis)
        design = design_of(analysis, reference)
        base = design.conditions[0]
        components = analysis.components
        shared_errors = SharedErrors(analysis.groups, components)
        sides = cache(partial(sides_of, components=components, shared_errors=shared_errors))
        contrasts, intervals = [], []
        for condition in design.conditions:
            intervals.append(_own_intervals(condition, sides(condition), level))
            if condition is not base:
                contrasts.append(contrast_of(condition, base, paired, level, sides))
        chosen = {"replicate": design.replicate, "reference": base.name, "paired": paired}
        found = None
        if trend is not None:
            codes = shared_codes(analysis) if analysis.settings.reading.clusters else None
            found = trend_of(analysis, design, trend, trend_scale, paired, sides, codes)
            chosen |= {"trend": found.column, "trend_scale": trend_scale}
        analysis = replace(analysis, compared=chosen)
        return Comparison(analysis, design, with_holm(contrasts, level), tuple(intervals), found)

    return finish(analyse(sources, settings=replace(settings, reading=reading), before_fit=finish))


def _require_comparable_units(analysis: Analysis) -> None:
    """Refuse to compare plain variances that were recorded at different detector voltages."""
    scaling = analysis.settings.scaling
    if scaling.scaled or scaling.normalize in BY_MEAN:
        return
    for warning in analysis.warnings:
        if warning.code == "voltages-vary":
            remark = Remark(
                "voltages-vary",
                f"{warning} Compare η² instead, with {option('--scaled')}.",
                **warning.values,
            )
            require_accepted(remark, analysis.settings.reading.accept)


def _means(condition: Condition) -> list[float]:
    means = [np.mean([g.noise.means for g in gs], axis=0) for gs in condition.replicates.values()]
    return np.mean(means, axis=0).tolist()


def _own_intervals(
    condition: Condition, sides: dict[str, Side], level: float
) -> dict[str, Interval[float]]:
    if len(groups := condition.groups) == 1:
        return {name: getattr(groups[0].noise, name) for name in sides}
    return {name: interval_of(side, level) for name, side in sides.items()}


def _uncertainty(ratio: Ratio) -> list[str]:
    within = "–" if math.isnan(ratio.value) else span(ratio.lower, ratio.upper)
    return [within, *map(probability, (ratio.probability_of_increase, ratio.adjusted_p_value))]
