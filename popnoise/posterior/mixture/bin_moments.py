"""The mean of each power of the average and the difference within each bin.

The population's moments are these, weighted by the bins' probabilities.
"""

import numpy as np
from numpy.typing import NDArray

from popnoise.posterior.mixture.coordinates import Points
from popnoise.posterior.mixture.edges import COLUMN_COUNT
from popnoise.posterior.mixture.grid import BinGrid
from popnoise.results import Floats

POINTS_PER_COLUMN = 16
REFERENCE_DEGREES_OF_FREEDOM = 30  # of the Student's t that weights points within a column
OUTER_COLUMN_RATIO = 1.5  # an unbounded column is represented up to this multiple of its edge
AVERAGE, DIFFERENCE, AVERAGE_SQUARE, PRODUCT, DIFFERENCE_SQUARE = range(5)
"""The indices of `compute_powers`."""


def get_finite_column_edges(grid: BinGrid) -> Floats:
    limit = OUTER_COLUMN_RATIO * grid.column_edges[-2]
    return grid.column_edges.clip(-limit, limit)


def normalize_points(
    grid: BinGrid, average: Floats, difference: Floats, origin: Floats
) -> tuple[Floats, Floats]:
    """Return the average and the difference on the normalised scale, less `origin`."""
    own, other = (1 / grid.units[0] + np.array([1, -1]) / grid.units[1]) / 2
    normalized_average = own * average + other * difference / 2 - origin[0]
    return normalized_average, own * difference + 2 * other * average - origin[1]


def compute_powers(average: Floats, difference: Floats) -> list[Floats]:
    return [average, difference, average * average, average * difference, difference * difference]


def compute_nominal_moments(grid: BinGrid, origin: Floats, is_single: bool) -> Floats:
    """Return the moments that each bin's limits imply, with shape (5, bins)."""
    edges = get_finite_column_edges(grid)
    fractions = (np.arange(POINTS_PER_COLUMN) + 0.5) / POINTS_PER_COLUMN
    residuals = edges[:-1, None] + np.outer(np.diff(edges), fractions)
    freedom = REFERENCE_DEGREES_OF_FREEDOM
    weights = (1 + residuals**2 / (freedom - 2)) ** (-(freedom + 1) / 2)
    weights /= weights.sum(axis=1, keepdims=True)

    average = grid.row_centres
    if not grid.is_counted:  # the density falls along a wide row
        average = grid.pilot.invert(grid.row_positions)
    average = average[:, None, None]
    difference = grid.pilot.compute_offset(average) + grid.row_sds[:, None, None] * residuals
    if is_single:
        difference = np.zeros_like(difference)
    powers = compute_powers(*normalize_points(grid, average, difference, origin))
    return np.vecdot(powers, weights).reshape(len(powers), -1)


def compute_dither_moments(
    grid: BinGrid, bins: NDArray[np.intp], dither_variances: Floats, is_single: bool
) -> Floats:
    """Return what dithering adds to the nominal moments, given its variance in each cell."""
    rows = bins // COLUMN_COUNT
    counts = np.bincount(rows)
    occupied = np.flatnonzero(counts)
    means = np.bincount(rows, dither_variances)[occupied] / counts[occupied]
    variances = np.interp(np.arange(grid.shape[0]), occupied, means)
    factors = [0, 0, 0.5, 0, 2]
    if is_single:
        factors = [0, 0, 1, 0, 0]
    return np.outer(factors, np.repeat(variances, COLUMN_COUNT))


def compute_bin_moments(
    grid: BinGrid, points: Points, bins: NDArray[np.intp], origin: Floats, nominal: Floats
) -> tuple[Floats, Floats]:
    """Return the cells' own moments in occupied bins, which makes binning unbiased.

    The second array holds the sums of squares and products of the cells' deviations from those.
    """
    bin_count = grid.shape[0] * COLUMN_COUNT
    counts = np.bincount(bins, minlength=bin_count)
    average, difference = normalize_points(grid, points.average, points.difference, origin)
    powers = np.array(compute_powers(average, difference))
    sums = np.array([np.bincount(bins, power, bin_count) for power in powers])
    moments = np.where(counts > 0, sums / np.maximum(counts, 1), nominal)
    for power, means in zip(powers, moments, strict=True):
        power -= means[bins]
    return moments, powers @ powers.T
