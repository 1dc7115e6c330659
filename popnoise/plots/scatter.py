"""The two reporters against each other, with the axes of intrinsic and extrinsic noise."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.patheffects import withStroke

from popnoise.display import number
from popnoise.errors import OptionError
from popnoise.plots.scales import AxisScale, scale_axis, suited_scale
from popnoise.plots.style import BLUE, GREY, RED, Figure, styled
from popnoise.results import Floats

if TYPE_CHECKING:
    from popnoise.moments.closed_form import NoiseEstimate

MOST_POINTS = 3000
"""More cells than this are drawn as a density."""
BINS, CELLS_AT_ONCE = 150, 1 << 17
SHADES = LinearSegmentedColormap.from_list("cells", ["#cfd6dc", "#1b2630"])
SCALES = {"mean": " / its mean", "none": ""}
AXES = {"linear": "Bars span ±2 SD.", "log": "Log axes.", "asinh": "Biexponential axes."}
TRUNCATION_CAPTION = "The estimates include dimmer cells that are not drawn."
OUTLINE = [withStroke(linewidth=4, foreground="white")]


@styled
def reporter_scatter(estimate: "NoiseEstimate") -> Figure:
    """Each cell's two reporters. On linear axes, bars reach two SDs of each kind of noise."""
    cells = estimate.data
    if cells.used.ndim > 1:
        raise OptionError("The scatter shows one data set. Estimate a single one first.")
    pair, centre = (cells.first, cells.second), np.array(cells.normalized_means)
    figure = Figure(figsize=(4.8, 4.6))
    axes = figure.subplots()
    scale = _scale_both(axes, pair)
    linear = scale.kind == "linear"
    limits = _limits(pair, centre) if linear else _bent_limits(pair, scale)
    if cells.signal is not None:  # the mean and the bars can lie below every plotted cell
        margin = 2.2 * np.sqrt(max(estimate.extrinsic.value, 0) * cells.scale) * linear
        limits[:, 0] -= max(np.max(limits[:, 0] - centre) + margin, 0)
    if estimate.n <= MOST_POINTS:
        size = np.clip(4000 / estimate.n, 4, 24)
        axes.scatter(*pair, size, GREY, alpha=0.6, linewidths=0)
        shown = estimate.n
    else:
        shown = _density(axes, pair, limits, scale)
    diagonal = scale.edges(limits[0, 0], limits[0, 1], 100)
    axes.plot(diagonal, diagonal + centre[1] - centre[0], color=GREY, linewidth=0.6, linestyle=":")

    # On a bent axis, two SDs from the mean would run off into negative values, as a curve.
    unmarked = _bars(axes, estimate, centre, drawn=linear)
    if not linear:
        axes.plot(*centre, "+", color=BLUE, ms=10, mew=2, path_effects=OUTLINE, label="mean")
    if estimate.dominant_rows:
        far = np.array(pair)[:, np.isin(cells.rows, estimate.dominant_rows)]
        far = far[:, ((far >= limits[:, :1]) & (far <= limits[:, 1:])).all(axis=0)]
        if far.size:
            axes.scatter(far[0], far[1], 70, "none", edgecolors=RED, label="dominant cell")

    unit = SCALES.get(cells.normalize, f", {cells.normalize}-normalised")
    axes.set(xlabel=cells.names[0] + unit, ylabel=cells.names[1] + unit)
    axes.set(xlim=limits[0], ylim=limits[1], box_aspect=1)
    beyond = f", {estimate.n - shown:,} beyond the axes" if shown < estimate.n else ""
    title = f"{estimate.n:,} cells{beyond}. {AXES[scale.kind]}"
    if cells.signal is not None:
        title += f"\n{TRUNCATION_CAPTION}"
    title += f"\n{', '.join(unmarked)}" if unmarked else ""
    legend = figure.legend(loc="outside lower center", ncols=2, title=title)
    legend.get_title().set_multialignment("center")
    return figure


def _scale_both(axes: Axes, pair: tuple[Floats, Floats]) -> AxisScale:
    """One scale for both axes, so that the diagonal stays straight."""
    step = max(len(pair[0]) // 50_000, 1)
    values = np.array([np.append(each[::step], each.min()) for each in pair])
    # Reporters of unlike brightness would look crowded together even if neither is.
    if all(suited_scale(each).kind == "linear" for each in values):
        return AxisScale()
    scale_axis(axes, "x", values)
    return scale_axis(axes, "y", values)


def _bars(axes: Axes, estimate: "NoiseEstimate", centre: Floats, drawn: bool) -> list[str]:
    """Draw a bar for each positive component if they are `drawn`, and return the others' labels."""
    cells, unmarked = estimate.data, []
    for name, direction, colour in (
        ("extrinsic", np.array([1, 1]), BLUE),
        ("intrinsic", np.array([-1, 1]) / np.sqrt(2), RED),
    ):
        value = getattr(estimate, name).value
        label = f"{name} {'η²' if cells.scaled else 'variance'} = {number(value)}"
        if drawn and value > 0:
            reach = 2 * np.sqrt(value * cells.scale) * direction
            ends = np.column_stack([centre - reach, centre + reach])
            axes.plot(*ends, color=colour, linewidth=2, path_effects=OUTLINE, label=label)
        else:
            unmarked.append(label)
    return unmarked


def _bent_limits(pair: tuple[Floats, Floats], scale: AxisScale) -> Floats:
    """The same range on both axes. In a density, a few far cells do not set it."""
    step, tail = max(len(pair[0]) // 100_000, 1), 0.0005 * (len(pair[0]) > MOST_POINTS)
    ends = scale.forward([np.quantile(values[::step], [tail, 1 - tail]) for values in pair])
    margin = np.ptp(ends) / 30
    return scale.inverse([[ends.min() - margin, ends.max() + margin]] * 2)


def _limits(pair: tuple[Floats, Floats], centre: Floats) -> Floats:
    """Equal ranges around the two means. In a density, a few far cells do not set them."""
    step, tail = max(len(pair[0]) // 100_000, 1), 0.0005 * (len(pair[0]) > MOST_POINTS)
    deviations = np.array([values[::step] for values in pair]) - centre[:, None]
    low, high = np.quantile(deviations, [tail, 1 - tail])
    if low == high:
        low, high = min(map(np.min, pair)) - centre.max(), max(map(np.max, pair)) - centre.min()
    return centre[:, None] + [low - (high - low) / 15, high + (high - low) / 15]


def _density(axes: Axes, pair: tuple[Floats, Floats], limits: Floats, scale: AxisScale) -> int:
    """Shade every cell into a grid, and return how many fell on it."""
    side = BINS + 2  # a border of bins catches the cells beyond the axes
    limits = scale.forward(limits)
    low, width = limits[:, :1], np.diff(limits) / BINS
    counts = np.zeros(side**2, np.int64)
    for start in range(0, len(pair[0]), CELLS_AT_ONCE):
        block = scale.forward([values[start : start + CELLS_AT_ONCE] for values in pair])
        x, y = np.clip((block - low) / width + 1, 0, side - 1).astype(int)
        counts += np.bincount(x * side + y, minlength=side**2)
    grid = counts.reshape(side, side)[1:-1, 1:-1]
    occupied = np.nonzero(grid)
    x, y = scale.inverse(low + (np.array(occupied) + 0.5) * width)
    squares = axes.scatter(
        x,
        y,
        s=np.clip(6000 / len(x), 3.5, 60),  # counts of molecules fill few bins, so enlarge those
        c=grid[occupied],
        marker="s",
        cmap=SHADES,
        norm=LogNorm(1, max(int(grid.max()), 10)),
        linewidths=0,
        rasterized=True,
    )
    bar = axes.figure.colorbar(squares, shrink=0.5, label="cells in a bin", format="{x:,.0f}")
    bar.minorticks_off()
    return int(grid.sum())
