"""Figures of bounds: side by side, against an assumption, and around an FUV's distribution."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from popnoise.identify.bounds import Bounds
from popnoise.identify.distribution import FuvDistribution
from popnoise.identify.estimated.quantile_intervals import MeasuredBounds
from popnoise.identify.sweeps import Sweep
from popnoise.plots.style import BLUE, GREY, RED, Figure, captioned, styled

if TYPE_CHECKING:
    from popnoise.identify.identification import Identification

MOST_PANELS, COLUMNS = 9, 3  # in the figure of several groups
KINDS = {
    "var": "variance or covariance",
    "cov": "variance or covariance",
    "sd(": "SD or CV",
    "cv(": "SD or CV",
    "cor": "correlation",
    "FUV": "fraction of unexplained variance",
}

type Bars = dict[str, tuple[Bounds, MeasuredBounds | None]]


@styled
def plot_ranges(results: Mapping[str, "Identification"]) -> Figure:
    """One result's ranges, a panel for each kind; or a panel for each range, with every group."""
    panels: dict[str, Bars] = {}
    for name, result in results.items():
        intervals = {interval.label: interval for interval in result.intervals}
        asked = [bounds.label for bounds in result.asked]
        for bounds in sorted(result.ranges(), key=lambda each: each.label not in asked):
            if (label := bounds.label) in (*asked, *intervals) or (
                not intervals and label[0] == "v"
            ):
                panel, row = (label, name) if name else (KINDS[label[:3]], label)
                panels.setdefault(panel, {})[row] = bounds, intervals.get(label)
    shown = list(panels.items())[:MOST_PANELS]
    if name:
        rows, columns = math.ceil(len(shown) / COLUMNS), min(len(shown), COLUMNS)
        figure = Figure(figsize=(1.4 + 2.1 * columns, 0.8 + rows * (0.7 + 0.24 * len(results))))
        grid = [figure.add_subplot(rows, columns, k + 1) for k in range(len(shown))]
    else:
        heights = [len(bars) + 0.4 for _, bars in shown]
        figure = Figure(figsize=(5.5, 0.8 + 0.55 * len(shown) + 0.24 * sum(heights)))
        grid = list(figure.subplots(len(shown), squeeze=False, height_ratios=heights)[:, 0])
    for index, (axes, (title, bars)) in enumerate(zip(grid, shown, strict=True)):
        _draw_bars(axes, bars, list(results if name else bars))
        axes.set_xlabel(title)
        axes.xaxis.set_major_locator(MaxNLocator(4 if name else 6))
        axes.tick_params(labelleft=not (name and index % COLUMNS))
    keys = [Line2D([], [], color=BLUE, lw=5, solid_capstyle="butt", label="feasible values")]
    if result.intervals:
        label = f"{result.settings.level * 100:g}% limits of the bounds"
        keys.append(Line2D([], [], color="black", lw=0.9, label=label))
    figure.legend(handles=keys, loc="outside upper right", ncols=2)
    marks = [
        s.caption for s in result.scenarios if any(b.label.endswith(s.mark) for b in result.asked)
    ]
    return captioned(figure, " ".join([*marks, result.feasible.structure.model.caption]).strip())


def _draw_bars(axes: Axes, bars: Bars, names: list[str]) -> None:
    """An end that is infinite runs to the edge, and gets an arrow."""
    ends = np.array(
        [
            [b.lower, b.upper, *((i.lower.lower, i.upper.upper) if i else (np.nan,) * 2)]
            for b, i in bars.values()
        ]
    )
    finite = np.r_[0, ends[np.isfinite(ends)]]
    margin = np.ptp(finite) / 12 or 1
    rows = np.array([names.index(name) for name in bars])
    drawn = ends.clip(finite.min() - margin, finite.max() + margin)
    axes.axvline(0, color=GREY, lw=0.5, zorder=0)
    axes.hlines(rows, drawn[:, 2], drawn[:, 3], color="black", lw=0.9)
    axes.hlines(rows, drawn[:, 0], drawn[:, 1], color=BLUE, lw=5, zorder=3)
    for column, arrow in enumerate("<><>"):
        endless, colour = np.isinf(ends[:, column]), BLUE if column < 2 else "black"
        size, order = (8, 4) if column < 2 else (4, 2)
        axes.plot(
            drawn[~endless, column],
            rows[~endless],
            "|",
            color=colour,
            ms=size,
            mew=size / 4.5,
            zorder=order,
        )
        axes.plot(drawn[endless, column], rows[endless], arrow, color=colour, ms=size, zorder=order)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.3, -0.7)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


@styled
def plot_fuv(distribution: FuvDistribution) -> Figure:
    """The FUV over uniform draws, between its bounds."""
    figure = Figure(figsize=(5, 3.3))
    axes, bounds, cap = figure.subplots(), distribution.bounds, distribution.max_variance
    label = "uniform draws" + (f", variances capped at {cap:g}" if cap else "")
    edges = np.linspace(bounds.lower - 1e-6, bounds.upper + 1e-6, 51).tolist()
    axes.hist(distribution.values, edges, density=True, color=BLUE, alpha=0.5, label=label)
    axes.axvline(
        distribution.mean, color=RED, ls="--", label=f"their average, {distribution.mean:.3f}"
    )
    axes.axvline(bounds.lower, color="black", label=f"bounds, {bounds.text()}")
    axes.axvline(bounds.upper, color="black")
    axes.set(xlabel=bounds.label, ylabel="density (geometry, not evidence)", xlim=(-0.02, 1.02))
    figure.legend(loc="outside upper left")
    return figure


@styled
def plot_sweep(sweep: Sweep) -> Figure:
    """The bounds against the limit that was varied. An infinite one runs off the figure."""
    figure = Figure(figsize=(5, 3.5))
    axes, table = figure.subplots(), sweep.to_frame().sort_values("limit")
    ends = table[["lower", "upper"]].to_numpy()
    tipping = sweep.tipping
    seen = np.r_[ends[np.isfinite(ends)], [tipping.mark] if tipping else []]
    low, high = (0, 1) if sweep.kind == "fuv" or not seen.size else (seen.min(), seen.max())
    margin = (high - low) / 30 or 1
    filled = ends.clip(low - margin, high + margin).T
    axes.fill_between(table.limit, *filled, color=BLUE, alpha=0.25, lw=0, label="feasible")
    axes.plot(table.limit, np.where(np.isinf(ends), np.nan, ends), "o-", color=BLUE, ms=3)
    if len(infeasible := table.limit[~table.feasible]):
        axes.plot(infeasible, 0 * infeasible + low, "x", color=GREY, label="no covariance fits")
    if tipping:
        axes.axhline(tipping.mark, color="black", lw=0.7)
        axes.axvline(tipping.value, color=RED, ls="--", label=f"tipping point, {tipping.value:.3g}")
        if tipping.lower is not None and tipping.upper is not None:
            span = np.clip([tipping.lower, tipping.upper], *axes.get_xlim())
            axes.axvspan(*span, color=RED, alpha=0.1, lw=0, label="its interval")
    if tipping or len(infeasible):
        figure.legend(loc="outside upper left", ncols=3)
    axes.set(xlabel=sweep.varied, ylabel=sweep.label, ylim=(low - margin, high + margin))
    return captioned(figure, sweep.caption)
