"""Figures of several groups: side by side, against their means, and as ratios."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from popnoise.plots.curves import draw_curves, panels_for, running_label
from popnoise.plots.marks import COLOURS, LONGEST_SHOWN, Palette, ends, short, shortened
from popnoise.plots.style import GREY, Figure, log_scale, styled
from popnoise.results import Interval, Mask

if TYPE_CHECKING:
    from popnoise.experiment.analysis import Analysis
    from popnoise.experiment.comparison import Comparison

MOST_LABELLED = 100
WIDEST_RATIO = 100


@styled
def forest(analysis: "Analysis") -> Figure:
    """Each group's components with their intervals: as rows, or as curves along a number."""
    groups, components = analysis.groups, analysis.components
    intervals = {name: [getattr(group.noise, name) for group in groups] for name in components}
    titles = [f"{name} {analysis.measure}, {analysis.interval_name}" for name in components]
    labels = [group.labels for group in groups]
    if along := running_label(labels, analysis.keys):
        figure, (panels,) = panels_for(components)
        draw_curves(panels, labels, analysis.keys, along, intervals).explain(figure)
        for axes, title in zip(panels, titles, strict=True):
            axes.set_ylabel(title)
        return figure
    figure = Figure(figsize=(3 + 2 * len(components), _height(len(groups))))
    (panels,) = figure.subplots(1, len(components), sharey=True, squeeze=False)
    for axes, name, title in zip(panels, components, titles, strict=True):
        _noise_rows(axes, intervals[name], COLOURS[name])
        axes.set_xlabel(title)
    names = [", ".join(group.values(analysis.keys)) or group.name for group in groups]
    _name_rows(panels[0], names, ", ".join(analysis.keys))
    return figure


@styled
def noise_against_mean(analysis: "Analysis") -> Figure:
    """Noise against the geometric mean of the reporters' means, coloured by a label."""
    groups, components = analysis.groups, analysis.components[:2]
    figure = Figure(figsize=(1.6 + 3.7 * len(components), 3.6))
    palettes = (Palette(key, [g.values([key])[0] for g in groups]) for key in analysis.keys)
    palette = next((each for each in palettes if each.tells_apart), Palette("", []))
    looks = [palette.look(group.values([palette.title])[0]) for group in groups]
    colours, markers = [look["color"] for look in looks], np.array([x["marker"] for x in looks])
    means = np.array([group.noise.means for group in groups])
    # Plain variances allow means that are not positive, and these have no geometric mean.
    geometric = (means > 0).all()
    expression = np.exp(np.log(means).mean(axis=1)) if geometric else means.mean(axis=1)
    (panels,) = figure.subplots(1, len(components), squeeze=False)
    for axes, name in zip(panels, components, strict=True):
        value, lower, upper = ends([getattr(group.noise, name) for group in groups])
        reach, faint = LONGEST_SHOWN * abs(value).max(), min(0.5, 2.5 / len(groups) ** 0.5)
        axes.vlines(expression, lower.clip(min=-reach), upper.clip(max=reach), colours, alpha=faint)
        kinds = [(markers == marker, value, marker, 1.0) for marker in np.unique(markers)]
        edge = np.full(len(value), reach)
        kinds += [(upper > reach, edge, "^", faint), (lower < -reach, -edge, "v", faint)]
        for own, y, marker, alpha in kinds:
            if shades := [colours[row] for row in np.flatnonzero(own)]:
                axes.scatter(expression[own], y[own], 20, shades, marker=marker, alpha=alpha, lw=0)
        if geometric and expression.max() > 5 * expression.min():
            log_scale(axes, "x")
        if lower.min() > 0 and value.max() > 5 * value.min():
            log_scale(axes, "y")
        kind = "geometric mean" if geometric and analysis.reporters[1:] else "mean"
        axes.set_xlabel(f"{kind} of {' and '.join(map(short, analysis.reporters))}")
        axes.set_ylabel(f"{name} {analysis.measure}, {analysis.interval_name}")
    palette.explain(figure)
    return figure


@styled
def comparison_plot(comparison: "Comparison") -> Figure:
    """Above, each condition with its interval and replicates. Below, the ratios."""
    analysis, conditions = comparison.analysis, comparison.design.conditions
    components = analysis.components
    if along := running_label([each.labels for each in conditions], comparison.design.by):
        return _comparison_curves(comparison, along)
    heights = [_height(len(conditions)), _height(len(comparison.contrasts))]
    figure = Figure(figsize=(3 + 2 * len(components), sum(heights)))
    above, below = figure.subplots(
        2, len(components), sharey="row", squeeze=False, height_ratios=[h - 0.8 for h in heights]
    )
    replicated = any(len(each.replicates) > 1 for each in conditions)
    for values, ratios, name in zip(above, below, components, strict=True):
        _noise_rows(values, [own[name] for own in comparison.intervals], COLOURS[name])
        if replicated:
            dots = [(x, row + 0.25) for row, c in enumerate(conditions) for x in c.values(name)]
            values.plot(*np.transpose(dots), "o", color=COLOURS[name], mfc="none", ms=3, mew=0.7)
        rings = "; ○ replicates" if replicated else ""
        values.set_xlabel(f"{analysis.measure}, {analysis.interval_name}{rings}")
        values.set_title(f"{name.capitalize()} noise")
        _ratios(ratios, [getattr(each, name) for each in comparison.contrasts], COLOURS[name])
        ratios.set_xlabel(f"ratio to {short(conditions[0].name)}, {analysis.interval_name}")
    by = "/".join(comparison.design.by)
    _name_rows(above[0], [each.name for each in conditions], by)
    _name_rows(below[0], [each.name for each in conditions[1:]], by)
    return figure


def _comparison_curves(comparison: "Comparison", along: str) -> Figure:
    analysis, design = comparison.analysis, comparison.design
    figure, (above, below) = panels_for(analysis.components, rows=2)
    labels = [each.labels for each in design.conditions]
    noise = {name: [own[name] for own in comparison.intervals] for name in analysis.components}
    palette = draw_curves(above, labels, design.by, along, noise)
    ratios = {
        name: [Interval(1.0, 1.0, 1.0), *(getattr(each, name) for each in comparison.contrasts)]
        for name in analysis.components
    }
    draw_curves(below, labels, design.by, along, ratios)
    for values, lower, name in zip(above, below, analysis.components, strict=True):
        values.set(title=f"{name.capitalize()} noise", xlabel="")
        lower.axhline(1, color="black", linewidth=0.8, linestyle="--")
    above[0].set_ylabel(f"{analysis.measure}, {analysis.interval_name}")
    below[0].set_ylabel(f"ratio to {short(comparison.reference.name)}, {analysis.interval_name}")
    palette.explain(figure)
    return figure


def _noise_rows(axes: Axes, intervals: Sequence[Interval[Any]], colour: str) -> None:
    """A row for each interval. One that is far longer than the rest ends in an arrowhead."""
    value, lower, upper = ends(intervals)
    reach = LONGEST_SHOWN * abs(value).max()
    shown = np.clip([value, lower, upper], -reach, reach)
    _intervals(axes, [Interval(*each) for each in shown.T], colour)
    _arrowheads(axes, lower < -reach, upper > reach, (-reach, reach), colour)
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.xaxis.set_major_locator(MaxNLocator(4))


def _ratios(axes: Axes, ratios: Sequence[Interval[float]], colour: str) -> None:
    """Ratios on a log axis. An arrowhead marks an interval that runs past its end."""
    value, lower, upper = ends(ratios)
    limits = np.concatenate([lower, upper])
    seen = [1, *value[value > 0], *limits[(limits > 1 / WIDEST_RATIO) & (limits < WIDEST_RATIO)]]
    low, high = min(seen) / 1.25, max(seen) * 1.25
    clipped = [Interval(*each) for each in np.clip([value, lower, upper], low, high).T]
    _intervals(axes, clipped, colour)
    _arrowheads(axes, lower < low, upper > high, (low, high), colour)
    for row in np.flatnonzero(np.isnan(value)) if len(value) <= MOST_LABELLED else ():
        axes.text(1, float(row), "no ratio", ha="center", va="center", backgroundcolor="white")
    axes.axvline(1, color="black", linewidth=0.8, linestyle="--")
    axes.set_xlim(low, high)
    log_scale(axes, "x")


def _arrowheads(axes: Axes, left: Mask, right: Mask, edges: Sequence[float], colour: str) -> None:
    style: dict[str, Any] = {"markersize": 5, "clip_on": False, "in_layout": False}
    for rows, edge, marker in zip(map(np.flatnonzero, (left, right)), edges, "<>", strict=True):
        axes.plot([edge] * len(rows), rows, marker, color=colour, **style)


def _intervals(axes: Axes, intervals: Sequence[Interval[Any]], colour: str) -> None:
    value, lower, upper = ends(intervals)
    rows = np.arange(len(value))
    axes.hlines(rows, lower, upper, colour)
    axes.plot(value, rows, "o", color=colour, markersize=4 if len(rows) <= MOST_LABELLED else 1.5)


def _height(rows: int) -> float:
    return 1.3 + min(0.25 * rows, 3 + 0.11 * min(rows, MOST_LABELLED))


def _name_rows(axes: Axes, names: Sequence[str], title: str) -> None:
    step = math.ceil(len(names) / MOST_LABELLED)
    size = 9 if len(names) < 40 else 7
    axes.set_yticks(range(0, len(names), step), shortened(names)[::step], fontsize=size)
    axes.set(ylim=(len(names) - 0.4, -0.6), ylabel=short(title))
