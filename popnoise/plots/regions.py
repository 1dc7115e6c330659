"""Figures of a feasible set of covariances, after Text S5's Figure 1."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d.art3d import Line3DCollection, Poly3DCollection

from popnoise.identify.convex.outline import Outline
from popnoise.identify.views import PairView, SegmentView, SurfaceView
from popnoise.plots.style import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Figure, captioned, styled

ELEVATION, AZIMUTH = 22, -28
PALETTE = (BLUE, RED, GREEN, PURPLE, ORANGE, "#56B4E9", "black")
FAINT: dict[str, Any] = {"colors": GREY, "linewidths": 0.5, "alpha": 0.45}


@styled
def plot_region(view: PairView | SegmentView) -> Figure:
    figure = _pairs(view) if isinstance(view, PairView) else _segment(view)
    return captioned(figure, view.caption)


def _pairs(view: PairView) -> Figure:
    """Uniform draws of each pair of entries, under the exact edge of the set."""
    labels, values, cap, count = view.labels, view.values, view.max_variance, len(view.labels)
    if count == 2:
        figure = Figure(figsize=(4.8, 4.8))
        _pair(axes := figure.subplots(), view, 0, 1)
        axes.set(xlabel=labels[0], ylabel=labels[1])
        figure.legend(handles=_pair_keys(view), loc="outside upper left", ncols=2, fontsize=8)
        return figure
    figure = Figure(figsize=(max(1.7 * count + 0.5, 4),) * 2)
    grid = figure.subplots(count, count, sharex="col", squeeze=False)
    for index, label in enumerate(labels):
        grid[index, index].hist(values[index], bins=40, color=BLUE, alpha=0.5)
        grid[index, index].set_yticks([])
        grid[index, index].spines["left"].set_visible(False)
        grid[-1, index].set_xlabel(label)
        grid[-1, index].tick_params(axis="x", rotation=45)
        grid[-1, index].xaxis.set_major_locator(MaxNLocator(3))
    for column, row in view.outlines:
        grid[column, row].remove()
        _pair(axes := grid[row, column], view, column, row)
        if column:
            axes.sharey(grid[row, 0])
        axes.yaxis.set_major_locator(MaxNLocator(3))
        axes.set_ylabel("" if column else labels[row])
        axes.tick_params(labelleft=not column)
    if count > 1:
        figure.legend(handles=_pair_keys(view), loc="upper right", fontsize=8)
    elif cap:
        figure.suptitle(f"Variances capped at {cap:g}")
    figure.align_labels()
    return figure


def _pair(axes: Axes, view: PairView, across: int, up: int) -> None:
    x, y, edge = view.values[across], view.values[up], view.outlines[across, up]
    axes.plot(
        x, y, ".", color=BLUE, ms=1.2 if view.labels[2:] else 2, mew=0, alpha=0.4, rasterized=True
    )
    for other in view.others[across, up]:
        axes.add_collection(LineCollection(list(other.pieces[~other.cap_made]), **FAINT))
    axes.add_collection(LineCollection(list(edge.pieces), zorder=3, **_edge_styles(edge)))
    axes.autoscale_view()


def _pair_keys(view: PairView) -> list[Line2D]:
    label = f"{len(view.values[0]):,} uniform draws"
    dots = Line2D([], [], ls="", marker=".", color=BLUE, label=label)
    return [dots, *_edge_keys(view.max_variance), *_draw_keys(len(view.others[0, 1]), "edge")]


def _segment(view: SegmentView) -> Figure:
    """A set of one dimension: the entries that the first one fixes, against it."""
    figure = Figure(figsize=(5.5, 3.6))
    axes, keys = figure.subplots(), []
    for column, (label, colour) in enumerate(zip(view.labels[1:], PALETTE, strict=False), 1):
        for ends in view.others:
            axes.plot(ends[:, 0], ends[:, column], color=colour, lw=0.5, alpha=0.25)
        keys += axes.plot(
            *view.ends[:, [0, column]].T, "o-", color=colour, ms=3, label=label, zorder=3
        )
    axes.axhline(0, color=GREY, lw=0.5, zorder=0)
    capped = f", with variances capped at {view.max_variance:g}" if view.max_variance else ""
    axes.set(xlabel=view.labels[0] + capped, ylabel=f"value that {view.labels[0]} then fixes")
    figure.legend(
        handles=[*keys, *_draw_keys(len(view.others), "lines")], loc="outside right upper"
    )
    return figure


def _draw_keys(count: int, what: str) -> list[Line2D]:
    label = f"{what} at {count} draws of the\noutput covariance"
    return [Line2D([], [], color=GREY, lw=0.6, alpha=0.6, label=label)] if count else []


@styled
def plot_surface(view: SurfaceView) -> Figure:
    """The feasible triples of two variances and their covariance: a flat sheet, or a solid."""
    outline, cap = view.outline, view.max_variance
    figure = Figure(figsize=(5.2, 4.6))
    axes: Any = figure.add_subplot(projection="3d", proj_type="ortho", computed_zorder=False)
    keys: list[Any] = _edge_keys(cap)
    if outline.pieces.shape[1] == 2:
        axes.add_collection3d(Poly3DCollection([outline.pieces[:, 0]], facecolor=BLUE, alpha=0.4))
        axes.add_collection3d(Line3DCollection(outline.pieces, **_edge_styles(outline)))
    else:
        axes.add_collection3d(_near_side(outline))
        keys = [Patch(color=BLUE, label="surface of the feasible set")]
        if cap:
            keys.append(Patch(color=ORANGE, label=f"made by capping variances at {cap:g}"))
    axes.set(**{f"{axis}label": label for axis, label in zip("xyz", view.labels, strict=True)})
    axes.locator_params(nbins=4)
    axes.tick_params(axis="z", pad=6)
    axes.zaxis.labelpad = 14
    axes.view_init(ELEVATION, AZIMUTH)
    axes.set_box_aspect((1, 1, 1), zoom=0.85)
    figure.legend(handles=keys, loc="upper left")
    return captioned(figure, view.caption)


def _near_side(outline: Outline) -> Poly3DCollection:
    """The lit triangles that face the viewer. Matplotlib would draw far ones over them."""
    corners = outline.pieces / np.ptp(outline.pieces, axis=(0, 1))
    corners -= corners.mean(axis=(0, 1))
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals *= np.sign(np.vecdot(normals, corners[:, 0]))[:, None]
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    up, around = np.radians([ELEVATION, AZIMUTH])
    near = normals @ [np.cos(around), np.sin(around), np.tan(up)] > 0
    whiteness = 0.35 + 0.35 * normals @ [[0.3], [-0.5], [0.8]]
    base = to_rgba_array(np.where(outline.cap_made, ORANGE, BLUE).tolist())
    colours = (base + (1 - base) * whiteness)[near]
    return Poly3DCollection(outline.pieces[near], facecolors=colours, edgecolors=colours, lw=0.4)


def _edge_styles(outline: Outline) -> dict[str, Any]:
    return {
        "colors": [ORANGE if capped else "black" for capped in outline.cap_made],
        "linestyles": ["--" if capped else "-" for capped in outline.cap_made],
        "linewidths": 1.1,
    }


def _edge_keys(cap: float | None) -> list[Line2D]:
    exact = Line2D([], [], color="black", label="exact edge of the feasible set")
    if cap is None:
        return [exact]
    return [
        exact,
        Line2D([], [], color=ORANGE, ls="--", label=f"edge made by capping variances at {cap:g}"),
    ]
