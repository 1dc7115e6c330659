"""Each density gate, over the scatter that it was found in."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.collections import LineCollection

from popnoise.data.density import DensityGate
from popnoise.plots.style import RED, Figure, captioned, styled

MOST_GATES, PIXELS, MARGIN = 400, 96, 0.22


@styled
def gate_grid(gates: Mapping[str, DensityGate]) -> Figure:
    """Tiles on common logarithmic axes. One image holds them all, so a whole plate is quick."""
    shown = dict(list(gates.items())[:MOST_GATES])
    columns = min(len(shown), max(4, math.ceil(math.sqrt(1.5 * len(shown)))))
    rows, side = math.ceil(len(shown) / columns), min(2.2, 9.5 / columns)
    overviews = [gate.overview or gate for gate in shown.values()]
    edges = list(map(_get_edges, overviews))
    high = np.max([each[:, -1] for each in edges], axis=0)
    floors = [
        np.maximum(each[:, 0], gate.widths) for each, gate in zip(edges, overviews, strict=True)
    ]
    low = np.minimum(np.min(floors, axis=0), high / 2)
    grid = np.geomspace(low, high, PIXELS).T
    step = round(PIXELS * (1 + MARGIN))
    image = np.full((rows * step, columns * step), np.nan)
    figure = Figure(figsize=(max(side * columns, 4), side * rows + 0.5))
    axes, lines = figure.subplots(), []
    for place, ((name, gate), own) in enumerate(zip(shown.items(), edges, strict=True)):
        left, bottom = place % columns * step, (rows - 1 - place // columns) * step
        x, y = (np.searchsorted(edge, at) for edge, at in zip(own, grid, strict=True))
        overview = overviews[place]
        counts, density = (
            np.pad(a, 1)[np.ix_(x, y)].T for a in (overview.counts, overview.density)
        )
        shade = np.where(counts > 0, 0.25 + 0.75 * np.sqrt(density / overview.density.max()), 0)
        image[bottom : bottom + PIXELS, left : left + PIXELS] = shade + 0.07
        middles = [_places(edge, at) for edge, at in zip(_get_edges(gate), grid, strict=True)]
        outline: Any = contour_generator(middles[0], middles[1], gate.density.T).lines(
            gate.threshold
        )
        lines += [line + np.array([left, bottom]) for line in outline]
        label = name.partition("=")[2] if name.count("=") == 1 else name
        room = int(side * 17)
        label = label if len(label) <= room else f"…{label[1 - room :]}"
        axes.text(
            left,
            bottom + PIXELS + 1,
            label,
            fontsize=min(8, 4 + 2 * side),
            va="bottom",
            in_layout=False,
        )
    axes.imshow(image, "Greys", vmin=0, vmax=1.1, origin="lower", interpolation="nearest")
    axes.add_collection(LineCollection(lines, colors=RED, linewidths=0.9), autolim=False)
    axes.set_axis_off()
    across, up = (
        f"{n} from {a:,.0f} to {b:,.0f}" for n, a, b in zip(gate.names, low, high, strict=True)
    )
    rest = f" The first {len(shown)} of {len(gates):,}." if len(gates) > len(shown) else ""
    return captioned(figure, f"In each tile, on log axes: across, {across}; up, {up}.{rest}")


def _get_edges(gate: DensityGate) -> np.ndarray:
    return gate.widths[:, None] * np.sinh(gate.edges)


def _places(edges: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Where the middle of each bin lies among a tile's pixels."""
    middles = np.maximum((edges[1:] + edges[:-1]) / 2, grid[0])
    return np.log(middles / grid[0]) / np.log(grid[1] / grid[0])
