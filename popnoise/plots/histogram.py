"""One reporter's distribution."""

from typing import TYPE_CHECKING

import numpy as np

from popnoise.display import number
from popnoise.errors import OptionError
from popnoise.plots.scales import scale_axis
from popnoise.plots.scatter import TRUNCATION_CAPTION
from popnoise.plots.style import BLUE, GREY, Figure, styled

if TYPE_CHECKING:
    from popnoise.moments.closed_form import NoiseEstimate

BINS = 60


@styled
def reporter_histogram(estimate: "NoiseEstimate") -> Figure:
    """In the data's own units, after any corrections."""
    cells = estimate.data
    if cells.used.ndim > 1:
        raise OptionError("The histogram shows one data set. Estimate a single one first.")
    values = cells.first * (cells.means[0] if cells.by_mean else 1)
    figure = Figure(figsize=(4.8, 3.4))
    axes = figure.subplots()
    count = min(BINS, int(2 * np.sqrt(estimate.n)))
    edges = scale_axis(axes, "x", values).edges(values.min(), values.max(), count)
    if estimate.fano and np.ptp(values) < 2 * BINS and cells.blank is None and cells.slopes is None:
        edges = np.arange(round(values.min()) - 0.5, round(values.max()) + 1)
    edges[[0, -1]] += np.diff(edges)[[0, -1]] * [-1e-6, 1e-6]
    axes.stairs(np.histogram(values, edges)[0], edges, fill=True, color=GREY, alpha=0.6)
    axes.axvline(cells.means[0], color=BLUE, label=f"mean, {number(cells.means[0])}")
    axes.set(xlabel=cells.names[0], ylabel="cells")
    measure = "η²" if cells.scaled else "variance"
    title = f"{estimate.n:,} cells. Total {measure} = {number(estimate.total.value)}"
    if cells.signal is not None:
        title += f"\n{TRUNCATION_CAPTION}"
    figure.legend(loc="outside lower center", title=title)
    return figure
