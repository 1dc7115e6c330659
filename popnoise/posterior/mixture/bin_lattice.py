"""Points that fill each bin evenly, to measure what fraction of it lies in a region."""

import numpy as np

from popnoise.posterior.mixture.bin_moments import get_finite_column_edges
from popnoise.posterior.mixture.coordinates import Points
from popnoise.posterior.mixture.grid import BinGrid
from popnoise.results import Floats

POINTS_PER_BIN = 89
LATTICE_GENERATOR = 55  # with 89 points, a Fibonacci lattice
MAX_ENUMERATED_AVERAGE = 100


def sample_bins(grid: BinGrid, is_single: bool) -> Floats:
    """Return both normalised reporters on a lattice in each bin, with shape (2, bins, points)."""
    steps = np.arange(POINTS_PER_BIN)
    along_row = (steps + 0.5) / POINTS_PER_BIN
    along_column = along_row[steps * LATTICE_GENERATOR % POINTS_PER_BIN]
    positions = grid.pilot.transform(grid.row_edges)
    average = grid.pilot.invert(positions[:-1, None] + np.outer(np.diff(positions), along_row))
    edges = get_finite_column_edges(grid)
    residuals = edges[:-1, None] + np.outer(np.diff(edges), along_column)
    average = average[:, None]
    difference = grid.pilot.compute_offset(average) + grid.row_sds[:, None, None] * residuals
    if is_single:
        difference = np.zeros_like(difference)
    reporters = np.array([average + difference / 2, average - difference / 2])
    reporters = reporters.reshape(2, -1, POINTS_PER_BIN)
    if grid.is_counted:
        _insert_integer_pairs(grid, reporters)
    return reporters / grid.units[:, None, None]


def _insert_integer_pairs(grid: BinGrid, reporters: Floats) -> None:
    """Replace the points of each bin of small counts by the pairs of counts that it holds."""
    limit = grid.row_edges[grid.row_edges < MAX_ENUMERATED_AVERAGE][-1]
    totals, first = np.tril_indices(int(2 * limit) + 1)
    pairs = np.array([first, totals - first])
    bins = grid.find_bins(Points(totals / 2, 2.0 * first - totals, np.zeros(len(totals), bool)))
    order = np.argsort(bins, kind="stable")
    occupied, starts, counts = np.unique(bins[order], return_index=True, return_counts=True)
    offsets = np.outer(counts, np.arange(POINTS_PER_BIN)) // POINTS_PER_BIN
    reporters[:, occupied] = pairs[:, order[starts[:, None] + offsets]]
