"""The geometry of the two estimators: Figure 1 of Fu and Pachter (2016)."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from numpy.typing import ArrayLike

from popnoise.cells.preparation import prepare
from popnoise.cells.screening import SCREENING_CODES
from popnoise.errors import DataError, require_count
from popnoise.options import NAMES
from popnoise.plots.style import BLUE, GREEN, GREY, PURPLE, RED, Figure, styled
from popnoise.results import Floats

MOST_POINTS, MOST_TRIANGLES = 2000, 16


@styled
def noise_geometry(
    first: ArrayLike, second: ArrayLike, *, cell: int | None = None, names: tuple[str, str] = NAMES
) -> Figure:
    """Draw intrinsic noise as distance from the diagonal and extrinsic noise as signed areas.

    Each reporter is divided by its mean. `cell` is the position, among the usable cells, of the
    corner that the triangles share; the default is the cell nearest the centroid. Saturated
    cells and missing-value codes are drawn as they are, since the figure gives no estimate.
    """
    cells = prepare(first, second, names=names, accept=SCREENING_CODES)
    if cells.first.ndim > 1:
        raise DataError(f"The figure shows one data set, not arrays of shape {cells.first.shape}.")
    points = np.column_stack([cells.first, cells.second])
    if cell is None:
        cell = int(np.argmin(((points - 1) ** 2).sum(axis=1)))
    require_count("cell", cell, 0, len(points) - 1)
    corner, points = points[cell], _spaced(points, MOST_POINTS)

    figure = Figure(figsize=(8, 4.6))
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes in (left, right):
        axes.scatter(*points.T, s=10, color=GREY, alpha=0.6, linewidths=0, zorder=2)
        axes.set(xlabel=f"{cells.names[0]} / its mean", aspect="equal")
    left.set_ylabel(f"{cells.names[1]} / its mean")
    _projection(left, points)
    _triangles(right, points, corner)
    low, high = min(points.min(), corner.min()), max(points.max(), corner.max())
    limits = low - (high - low) / 20, high + (high - low) / 20
    left.set(xlim=limits, ylim=limits)
    for axes in (left, right):
        axes.legend(loc="upper left")
    return figure


def _spaced(points: Floats, most: int) -> Floats:
    return points[np.linspace(0, len(points) - 1, min(most, len(points))).astype(int)]


def _projection(axes: Axes, points: Floats) -> None:
    point = points[np.argmax(abs(points[:, 0] - points[:, 1]))]
    foot = point.mean()
    axes.axline((1, 1), slope=1, color="black", linewidth=0.8, label="equal reporters")
    axes.plot((point[0], foot), (point[1], foot), color=RED, label="one cell's distance")
    axes.plot(*point, "o", color=RED, markerfacecolor="white")
    axes.plot(foot, foot, "o", color=RED, label="its projection")
    axes.plot(1, 1, "D", color=GREEN, label="centroid")
    axes.set_title("Intrinsic noise:\nmean squared distance from the diagonal")


def _triangles(axes: Axes, points: Floats, corner: Floats) -> None:
    # A few triangles, taken in turn around the corner, give each quadrant its share.
    points = _spaced(points[np.argsort(np.arctan2(*(points - corner).T))], MOST_TRIANGLES)
    areas = (points - corner).prod(axis=1) / 2
    for sign, colour, label in ((1, GREEN, "positive area"), (-1, PURPLE, "negative area")):
        shapes = [np.array([corner, (x, corner[1]), (x, y)]) for x, y in points[sign * areas > 0]]
        axes.add_collection(
            PolyCollection(shapes, facecolor=(colour, 0.2), edgecolor=colour, label=label)
        )
    axes.axhline(corner[1], color=GREY, linewidth=0.5, linestyle=":")
    axes.axvline(corner[0], color=GREY, linewidth=0.5, linestyle=":")
    axes.plot(*corner, "o", color=BLUE, label="one cell")
    axes.set_title("Extrinsic noise:\nmean signed area over pairs of cells")
