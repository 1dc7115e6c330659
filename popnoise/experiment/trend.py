"""Noise against a numeric condition, such as dose or time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from popnoise.data.table import fold
from popnoise.data.values import Label, natural_order
from popnoise.display import Section, number, span
from popnoise.errors import DataError
from popnoise.experiment.analysis import Analysis
from popnoise.experiment.design import Condition, Design, as_number
from popnoise.experiment.ratios import Side, probability
from popnoise.experiment.slope_errors import Tracks, TrendPoints, codes_of
from popnoise.experiment.slopes import Slope, slope_of, with_verdicts
from popnoise.experiment.tracking import TABLE, ClusterCodes, tracks_of
from popnoise.moments.noise import COMPONENTS
from popnoise.remarks import Remark, some_of

TREND_SCALES = ("linear", "log")


@dataclass(frozen=True, eq=False, kw_only=True)
class Line:
    """The slopes through some conditions. With one reporter, only `total` is not None."""

    labels: dict[str, Label]
    """The further `by` values that its conditions share."""
    conditions: tuple[Condition, ...]
    pairing: str
    """One of "paired", "nested" and "unreplicated"."""
    repeated: str | None
    """If clusters may recur between conditions, whether they were "matched" or "unmatched"."""
    intrinsic: Slope | None = None
    extrinsic: Slope | None = None
    total: Slope

    @property
    def name(self) -> str:
        return "/".join(map(str, self.labels.values()))

    def slopes(self) -> dict[str, Slope]:
        return {name: slope for name in COMPONENTS if (slope := getattr(self, name))}

    def record(self) -> dict[str, Any]:
        slopes = {name: vars(slope) for name, slope in self.slopes().items()}
        design = {"pairing": self.pairing, "repeated": self.repeated}
        return dict.fromkeys(COMPONENTS) | slopes | design


@dataclass(frozen=True, eq=False, kw_only=True)
class Trend(Line):
    """The slope of ln(noise) on a column. With several `series`, it is their common slope."""

    column: str
    scale: str
    series: tuple[Line, ...]
    """A line for each value of any further `by` columns."""
    left_out: tuple[Condition, ...]
    """Conditions that have no place on a line. The `warnings` say why."""
    warnings: tuple[Remark, ...]

    @property
    def against(self) -> str:
        return f"ln({self.column})" if self.scale == "log" else self.column

    def record(self) -> dict[str, Any]:
        return super().record() | {
            "column": self.column,
            "scale": self.scale,
            "series": [{"series": line.labels} | line.record() for line in self.series],
            "left_out": [condition.labels for condition in self.left_out],
        }

    def table(self, interval_name: str) -> Section:
        first = ["/".join(self.series[0].labels)] if self.series else []
        header = [*first, "noise", "slope", interval_name, "p", "adjusted p", "verdict"]
        rows = [
            [line.name or "common"] * len(first)
            + [name, number(slope.value)]
            + ["–" if math.isnan(slope.value) else span(slope.lower, slope.upper)]
            + [probability(slope.p_value), probability(slope.adjusted_p_value), slope.verdict]
            for line in (self, *self.series)
            for name, slope in line.slopes().items()
        ]
        title = f"Trend: the slope of ln(noise) on {self.against}"
        return Section(title, header, rows, list(self.notes()), self.warnings)

    def notes(self) -> Iterator[Remark]:
        if self.series:
            yield Remark("trend-series", by="/".join(self.series[0].labels))
        if self.pairing != "unreplicated":
            yield Remark("trend-paired" if self.pairing == "paired" else "trend-nested")
        if self.repeated == "matched":
            yield Remark("trend-tracked")
        slopes = self.slopes()
        if set_by := [n for n, s in slopes.items() if "scatter" in (s.limited_by or "")]:
            yield Remark("trend-scatter", components=set_by, conditions=len(self.conditions))
        for line in (self, *self.series):
            for name, slope in line.slopes().items():
                if slope.note:
                    yield slope.note.about(", ".join(filter(None, [line.name, f"{name} noise"])))
        if self.series or len(slopes) > 1:
            yield Remark("trend-adjusted")


def trend_of(
    analysis: Analysis,
    design: Design,
    column: str,
    scale: str,
    paired: bool | None,
    sides: Callable[[Condition], dict[str, Side]],
    codes: ClusterCodes | None,
) -> Trend:
    """`codes` are None without clusters, and where they could not be read."""
    column = next(key for key in design.by if fold(key) == fold(column))
    places, warnings = _places(design.conditions, column, scale)
    members = _series(places, [key for key in design.by if key != column])
    if alone := [c for own in members.values() if not _varies(own, places) for c in own]:
        warnings.append(Remark("trend-alone", column=column, conditions=[c.name for c in alone]))
    members = {labels: own for labels, own in members.items() if _varies(own, places)}

    def line(series: Sequence[Sequence[Condition]], labels: dict[str, Label]) -> Line:
        conditions = tuple(condition for own in series for condition in own)
        placement = _placement(series, places, paired)
        tracks = _tracks(analysis, series, placement, codes)
        level, some = analysis.settings.level, next(filter(None, tracks.values()), None)
        slopes = {
            name: slope_of(
                placement, [sides(each)[name] for each in conditions], tracks[name], level
            )
            for name in analysis.components
        }
        repeated = None if some is None else "unmatched" if some.shares is None else "matched"
        return Line(
            labels=labels,
            conditions=conditions,
            pairing=placement.pairing,
            repeated=repeated,
            **slopes,
        )

    (common,) = _judged([line(list(members.values()), {})], analysis.settings.level)
    each = [line([own], dict(labels)) for labels, own in members.items() if len(members) > 1]
    return Trend(
        **vars(common),
        column=column,
        scale=scale,
        series=tuple(_judged(each, analysis.settings.level)),
        left_out=tuple(c for c in design.conditions if c not in common.conditions),
        warnings=(*warnings, *_doubts(analysis, common, column)),
    )


def _places(
    conditions: Sequence[Condition], column: str, scale: str
) -> tuple[dict[Condition, float], list[Remark]]:
    """Each condition's place on the axis, in order, and a warning on those that have none."""
    numbers = {each: as_number(each.labels[column]) for each in conditions}
    places = {each: x for each, x in numbers.items() if x is not None}
    warnings = []
    if words := [each.name for each in conditions if each not in places]:
        warnings.append(Remark("trend-not-numeric", column=column, conditions=words))
    if scale == "log":
        if zero := [each.name for each, x in places.items() if x <= 0]:
            warnings.append(Remark("trend-no-logarithm", column=column, conditions=zero))
        places = {each: math.log(x) for each, x in places.items() if x > 0}
    if len(set(places.values())) < 2:
        values = some_of(dict.fromkeys(str(each.labels[column]) for each in conditions))
        kind = "positive numbers" if scale == "log" else "numbers"
        raise DataError(
            f"A trend needs two different {kind} in {column}, and its usable values are {values}. "
            "Name a column of plain numbers, without units."
        )
    return dict(sorted(places.items(), key=lambda item: item[1])), warnings


def _series(
    places: dict[Condition, float], others: Sequence[str]
) -> dict[tuple[tuple[str, Label], ...], list[Condition]]:
    members = defaultdict(list)
    for condition in places:
        members[tuple((key, condition.labels[key]) for key in others)].append(condition)
    if not any(_varies(own, places) for own in members.values()):
        return {(): list(places)}  # the other columns only name the conditions, as wells do
    return dict(sorted(members.items(), key=lambda item: natural_order(dict(item[0]).values())))


def _varies(conditions: Sequence[Condition], places: dict[Condition, float]) -> bool:
    return len({places[condition] for condition in conditions}) > 1


def _placement(
    series: Sequence[Sequence[Condition]], places: dict[Condition, float], paired: bool | None
) -> TrendPoints:
    points = [(k, c, name) for k, own in enumerate(series) for c in own for name in c.replicates]
    # A name that a whole series shares adds nothing to that series' intercept.
    named = paired is not False and len({(k, name) for k, _, name in points}) > len(series)
    return TrendPoints(
        np.array([places[condition] for _, condition, _ in points]),
        codes_of([condition for _, condition, _ in points]),
        codes_of([k for k, _, _ in points]),
        codes_of([name for _, _, name in points]) if named else np.arange(len(points)),
    )


def _tracks(
    analysis: Analysis,
    series: Sequence[Sequence[Condition]],
    placement: TrendPoints,
    codes: ClusterCodes | None,
) -> dict[str, Tracks | None]:
    if analysis.settings.reading.clusters and placement.pairing == "unreplicated":
        tables = ({group.values(TABLE) for c in own for group in c.groups} for own in series)
        # Nothing else would allow for cells that recur from one file to the next.
        if codes is None or any(len(each) > 1 for each in tables):
            return dict.fromkeys(analysis.components, Tracks(None))
    points = [groups for own in series for each in own for groups in each.replicates.values()]
    return {name: tracks_of(points, codes, name) if codes else None for name in analysis.components}


def _judged(lines: Sequence[Line], level: float) -> list[Line]:
    slopes = iter(with_verdicts([s for line in lines for s in line.slopes().values()], level))
    judged: list[dict[str, Any]] = [{n: next(slopes) for n in line.slopes()} for line in lines]
    return [replace(line, **own) for line, own in zip(lines, judged, strict=True)]


def _doubts(analysis: Analysis, line: Line, column: str) -> Iterator[Remark]:
    if analysis.failures:
        yield Remark("trend-without", groups=[failure.name for failure in analysis.failures])
    for name in analysis.components:
        low = [each.name for each in line.conditions if min(each.values(name)) <= 0]
        if low and not math.isnan(line.slopes()[name].value):
            yield Remark("trend-not-positive", conditions=low).about(f"{name} noise")
    if line.pairing == "unreplicated":
        yield Remark("trend-unreplicated" if line.conditions[2:] else "trend-two-samples")
    if line.repeated == "unmatched":
        yield Remark("trend-unmatched")
    flowed = all(name.lower().endswith(".fcs") for name in analysis.files)  # no cell recurs then
    if line.pairing != "paired" and not analysis.settings.reading.clusters and not flowed:
        replicates = [set(condition.replicates) for condition in line.conditions]
        if line.pairing == "unreplicated" or set.intersection(*replicates):
            yield Remark("trend-untracked", column=column)
