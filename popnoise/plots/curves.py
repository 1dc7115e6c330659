"""Noise along a numeric label: many groups as curves, and a trend with its fitted line."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from popnoise.data.values import Label
from popnoise.display import number, span
from popnoise.experiment.design import as_number
from popnoise.experiment.groups import label_values
from popnoise.plots.marks import COLOURS, LONGEST_SHOWN, Palette, ends, short, spaced_by_factors
from popnoise.plots.style import GREY, Figure, captioned, log_scale, styled
from popnoise.remarks import some_of
from popnoise.results import Floats, Interval

if TYPE_CHECKING:
    from popnoise.experiment.comparison import Comparison

MOST_ROWS, FEWEST_VALUES = 24, 8
"""More groups than the first are curves, if a label has at least the second number of values."""
MOST_BARS = 30
"""With more points than this in a panel, bands take the place of error bars."""

type LabelSets = Sequence[Mapping[str, Label]]


def running_label(labels: LabelSets, keys: Sequence[str]) -> str | None:
    """The numeric label along which the groups make the fewest curves, if they are many."""
    curves = {}
    for key in keys:
        if all(as_number(each.get(key)) is not None for each in labels):
            others = [other for other in keys if other != key]
            curves[key] = len({label_values(each, others) for each in labels})
    best = min(curves, key=curves.__getitem__, default=None)
    many = len(labels) > MOST_ROWS
    return best if best and many and len(labels) >= FEWEST_VALUES * curves[best] else None


def panels_for(components: Sequence[str], rows: int = 1) -> tuple[Figure, Any]:
    figure = Figure(figsize=(3 + 2.2 * len(components), 0.7 + 2.9 * rows))
    return figure, figure.subplots(rows, len(components), squeeze=False, sharex=True)


def draw_curves(
    panels: Sequence[Axes],
    labels: LabelSets,
    keys: Sequence[str],
    along: str,
    intervals: Mapping[str, Sequence[Interval[Any]]],
) -> Palette:
    """A panel for each component, and a curve for each value of the other `keys`."""
    others = [key for key in keys if key != along]
    x = np.array([as_number(each[along]) for each in labels], float)
    curves = defaultdict(list)
    for row in np.argsort(x, kind="stable"):
        curves[label_values(labels[row], others)].append(row)
    palette = Palette("".join(others[:1]), ["".join(names[:1]) for names in curves])
    for axes, (name, own) in zip(panels, intervals.items(), strict=True):
        value, lower, upper = _bounded(own)
        for names, rows in curves.items():
            colour = palette.look("".join(names[:1]), COLOURS[name])["color"]
            marker = palette.look("".join(names[:1]))["marker"] if len(rows) <= MOST_BARS else ""
            shade = 0.25 / len(curves) ** 0.6
            axes.fill_between(x[rows], lower[rows], upper[rows], color=colour, alpha=shade, lw=0)
            axes.plot(x[rows], value[rows], color=colour, linewidth=1, marker=marker, ms=2.5)
        _along(axes, along, x, spaced_by_factors(x.tolist()))
        if value.min() > 0 and value.max() > 5 * value.min():
            _log_noise(axes, value.min(), lower)
    return palette


@styled
def trend_plot(comparison: "Comparison") -> Figure:
    """Each condition's noise and interval against the column, with the fitted lines."""
    analysis, trend = comparison.analysis, comparison.trend
    assert trend is not None
    intervals = dict(zip(comparison.design.conditions, comparison.intervals, strict=True))
    lines, logged = trend.series or (trend,), trend.scale == "log"
    palette = Palette("/".join(lines[0].labels), [line.name for line in lines])
    figure, (panels,) = panels_for(analysis.components)
    x = np.array([as_number(each.labels[trend.column]) for each in trend.conditions], float)
    row_of = {condition: row for row, condition in enumerate(trend.conditions)}
    few = len(x) <= MOST_BARS
    dotted = few and any(len(each.replicates) > 1 for each in trend.conditions)
    for axes, (name, common) in zip(panels, trend.slopes().items(), strict=True):
        value, lower, upper = _bounded([intervals[each][name] for each in trend.conditions])
        for line in lines:
            rows, look = (
                [row_of[c] for c in line.conditions],
                palette.look(line.name, COLOURS[name]),
            )
            if few:
                axes.vlines(x[rows], lower[rows], upper[rows], look["color"], linewidth=1)
                axes.plot(x[rows], value[rows], ls="", ms=5, **look)
                cut = [row_of[c] for c in line.conditions if intervals[c][name].upper > upper.max()]
                axes.plot(x[cut], upper[cut], "^", color=look["color"], ms=4)
            else:
                shade = {"color": look["color"], "alpha": 0.25 / len(lines) ** 0.6, "lw": 0}
                axes.fill_between(x[rows], lower[rows], upper[rows], **shade)
                axes.plot(x[rows], value[rows], lw=0.8, ms=2.5 * (len(rows) <= MOST_BARS), **look)
            if dotted:
                dots = [(x[row_of[c]], y) for c in line.conditions for y in c.values(name)]
                axes.scatter(*np.transpose(dots), 14, "none", edgecolors=look["color"], alpha=0.6)
            slope = line.slopes()[name]
            grid = (np.geomspace if logged else np.linspace)(x[rows].min(), x[rows].max(), 50)
            fitted = np.exp(slope.intercept + slope.value * (np.log(grid) if logged else grid))
            axes.plot(grid, fitted, "--", color=look["color"] if trend.series else "black", lw=1.1)
        _along(axes, trend.column, x, logged)
        if (least := min(min(each.values(name)) for each in trend.conditions)) > 0:
            _log_noise(axes, least, lower)
        else:
            axes.axhline(0, color=GREY, linewidth=0.6)
        found = f"{'common ' * bool(trend.series)}slope {number(common.value)}"
        found += f"\n({span(common.lower, common.upper)})"
        axes.set_title("no slope" if np.isnan(common.value) else found, fontsize=9)
        axes.set_ylabel(f"{name} {analysis.measure}")

    entries: dict[str, dict[str, Any]] = {
        f"condition, with its {analysis.interval_name}": {"marker": "o" * few, "lw": 1}
    }
    if dotted:
        entries["replicate"] = {"marker": "o", "ls": "", "mfc": "none", "ms": 4}
    if any(not np.isnan(s.value) for line in lines for s in line.slopes().values()):
        entries[f"ln(noise) fitted on {short(trend.against)}"] = {"ls": "--", "lw": 1.1}
    handles = [Line2D([], [], color="black", **look) for look in entries.values()]
    figure.legend(handles, entries, loc="outside upper center", ncols=len(panels), fontsize=8)
    palette.explain(figure)
    absent = some_of(short(each.name) for each in trend.left_out)
    return captioned(figure, absent and f"Left out: {'/'.join(comparison.design.by)}={absent}.")


def _bounded(intervals: Sequence[Interval[Any]]) -> Floats:
    """The `ends`, cut short where one long interval would flatten all the rest."""
    found = ends(intervals)
    reach = LONGEST_SHOWN * np.nan_to_num(abs(found[0])).max()
    return np.clip(found, -reach, reach)


def _log_noise(axes: Axes, least: float, lower: Floats) -> None:
    """A log axis, off whose bottom an interval runs if it comes close to zero."""
    axes.set_ylim(max(min(lower.min(), least), least / LONGEST_SHOWN) / 1.1, 1.1 * axes.dataLim.y1)
    log_scale(axes, "y")


def _along(axes: Axes, name: str, x: Floats, logged: bool) -> None:
    axes.set_xlabel(short(name))
    if logged:
        log_scale(axes, "x")
        doses = np.unique(x)
        if np.diff(np.log(doses)).min() > np.ptp(np.log(doses)) / 6:  # there is room to name each
            axes.set_xticks(doses)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=bool((x % 1 == 0).all())))
