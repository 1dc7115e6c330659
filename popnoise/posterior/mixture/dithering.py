"""Spread tied values, such as rounded intensities, so that a smooth model can describe their bins.

Only a cell's bin depends on this. The moments within each bin are those of the recorded values.
"""

from dataclasses import replace

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.cells.sample import Sample
from popnoise.results import Floats

SURVEYED_COUNT = 20_000
MAX_DISTINCT_FRACTION = 0.5
NEIGHBOUR_COUNT = 2  # gaps on each side


def dither_sample(cells: Cells) -> tuple[Sample, Floats]:
    """Return the dithered sample, and the variance added to each cell's reporters on average."""
    rng = np.random.default_rng(0)  # the same cells always get the same bins
    widths = np.array([_compute_widths(cells.first), _compute_widths(cells.second)])
    if not widths.any():
        return cells.sample, widths[0]
    if cells.censored is not None:
        widths[cells.censored] = 0
    shifts = widths * rng.uniform(-0.5, 0.5, widths.shape)
    if cells.single:
        shifts[1] = shifts[0]
    sample = replace(cells.sample, first=cells.first + shifts[0], second=cells.second + shifts[1])
    return sample, np.mean(widths**2, axis=0) / 12


def _compute_widths(values: Floats) -> Floats:
    """Return the smallest gap between distinct values near each value, or zeros if ties are few."""
    surveyed = values[:: len(values) // SURVEYED_COUNT + 1]
    if len(np.unique(surveyed)) > MAX_DISTINCT_FRACTION * len(surveyed):
        return np.zeros(len(values))
    distinct, indices = np.unique(values, return_inverse=True)
    gaps = np.pad(np.diff(distinct), NEIGHBOUR_COUNT, mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(gaps, 2 * NEIGHBOUR_COUNT)
    return windows.min(axis=1)[indices]
