"""Axes for cells: linear, logarithmic or biexponential, as their values call for."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, NullLocator
from numpy.typing import ArrayLike

from popnoise.plots.style import PLAIN_NUMBERS, log_scale
from popnoise.results import Floats

MOST_JUDGED = 100_000
# A linear axis is crowded if the lower half of the cells, or the middle half, takes less than
# this share of it. A log-normal population gets there at a CV of about 1.
CROWDED = 0.1
MOST_TICKS = 8


@dataclass(frozen=True)
class AxisScale:
    """How values are spaced along an axis."""

    kind: str = "linear"
    """Otherwise "log" or "asinh"."""
    width: float = 1.0
    """How far from zero an asinh axis stays linear."""

    def forward(self, values: ArrayLike) -> Floats:
        """Values as distances along the axis. Those that a log axis lacks lie far below it."""
        values = np.asarray(values, float)
        if self.kind == "log":
            return np.log(np.maximum(values, np.finfo(float).tiny))
        return np.arcsinh(values / self.width) if self.kind == "asinh" else values

    def inverse(self, distances: ArrayLike) -> Floats:
        distances = np.asarray(distances, float)
        if self.kind == "log":
            return np.exp(distances)
        return self.width * np.sinh(distances) if self.kind == "asinh" else distances

    def edges(self, low: float, high: float, bins: int) -> Floats:
        """The edges of bins that look equally wide."""
        start, end = self.forward([low, high])
        return self.inverse(np.linspace(start, end, bins + 1))


def scale_axis(axes: Axes, which: str, values: ArrayLike) -> AxisScale:
    """Give the "x" or "y" axis the scale that `values` call for, and return it.

    A linear axis is left as it is. Any other gets limits that hold the values.
    """
    values = np.asarray(values, float).ravel()
    values = values[np.isfinite(values)]
    if (scale := suited_scale(values)).kind == "linear":
        return scale
    low, high = scale.forward([values.min(), values.max()])
    limits = scale.inverse([low - (high - low) / 30, high + (high - low) / 30])
    if scale.kind == "log":
        axes.set(**{f"{which}lim": limits})
        log_scale(axes, which)
        return scale
    getattr(axes, f"set_{which}scale")("asinh", linear_width=scale.width)
    axes.set(**{f"{which}lim": limits})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(FixedLocator(_decades(scale, limits)))
    axis.set_major_formatter(PLAIN_NUMBERS)
    axis.set_minor_locator(NullLocator())
    return scale


def suited_scale(values: Floats) -> AxisScale:
    """Linear unless that would crowd the finite `values`; then log if they are all positive."""
    if len(values) < 2:
        return AxisScale()
    some = values[:: max(len(values) // MOST_JUDGED, 1)]
    low, first, median, third, high = np.quantile(some, [0.005, 0.25, 0.5, 0.75, 0.995])
    if min(median - low, third - first) >= CROWDED * (high - low):
        return AxisScale()
    if values.min() > 0:
        # Far from zero, as under a large offset, a log axis would be no better.
        return AxisScale("log") if high > 4 * low else AxisScale()
    # Negative values show the noise about zero, and that is where the axis should be linear.
    negative = -some[some < 0]
    if len(negative) > len(some) / 100:
        return AxisScale("asinh", 2 * float(np.median(negative)))
    return AxisScale("asinh", float(np.quantile(abs(some[some != 0]), 0.05)))


def _decades(scale: AxisScale, limits: Floats) -> list[float]:
    """Zero, and the powers of ten on both sides that are clear of it."""
    length = np.ptp(scale.forward(limits))
    nearest = math.ceil(math.log10(scale.inverse(length / (1.5 * MOST_TICKS))))
    step = math.ceil(length / math.log(10) / MOST_TICKS)
    powers = 10.0 ** np.arange(nearest, math.log10(abs(limits).max()), step)
    return [*-powers[::-1], 0, *powers]
