"""The observed variable: how many cells fall into each category.

The categories are whole rows that dark cells reach, then the other bins, then groups of censored
cells.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from popnoise.cells.prepared import Cells
from popnoise.posterior.mixture.bin_lattice import POINTS_PER_BIN, sample_bins
from popnoise.posterior.mixture.bin_moments import (
    compute_bin_moments,
    compute_dither_moments,
    compute_nominal_moments,
)
from popnoise.posterior.mixture.coordinates import Points, locate_cells
from popnoise.posterior.mixture.edges import COLUMN_COUNT
from popnoise.posterior.mixture.grid import BinGrid
from popnoise.results import Floats

MIN_FRACTION = 1e-9
MIN_DARK_ROW_SHARE = 0.02
MAX_CENSORED_GROUP_COUNT, MIN_CENSORED_GROUP_SIZE = 5, 10


@dataclass(frozen=True, eq=False)
class Observations:
    counts: Floats
    cell_categories: NDArray[np.intp]
    """The category of each cell of the sample."""
    bin_categories: NDArray[np.intp]
    """The category of each bin's uncensored part."""
    bin_counts: Floats
    """The sample's uncensored cells in each bin."""
    origin: Floats
    """The sample's mean average and mean difference, about which moments are taken."""
    moments: Floats
    moment_errors: Floats
    """The covariance that sampling within the bins adds to the population's moments."""
    support: Floats
    """The fraction of each bin that the population can occupy."""
    uncensored_fractions: Floats
    censored_fractions: Floats
    """The fraction of each bin (columns) in each group of censored cells."""
    censoring_limits: Floats
    """The value at which each reporter is censored. Infinite if it is not."""
    blank_counts: Floats
    """The blank's cells in each row that dark cells reach. Empty if there are no dark cells."""


def count_cells(cells: Cells, grid: BinGrid) -> Observations:
    points, dither_variances = locate_cells(cells, grid.units, grid.is_counted)
    bins = grid.find_bins(points)
    bin_count = grid.shape[0] * COLUMN_COUNT
    is_exact = ~points.censored
    bin_counts = np.bincount(bins[is_exact], minlength=bin_count).astype(float)
    uncensored_fractions = np.ones(bin_count)
    censored_fractions = np.zeros((0, bin_count))
    categories = bins.copy()

    if cells.censored is not None:
        censored_fractions, groups = _group_censored_cells(cells, grid)
        categories[points.censored] = bin_count + groups
        uncensored_fractions = _bound_fractions(1 - censored_fractions.sum(axis=0), bin_counts)

    counts = np.bincount(categories, minlength=bin_count + len(censored_fractions))
    blank_counts = np.zeros(0)
    if cells.dark is not None and cells.blank is not None:
        dark_bins = grid.find_bins(Points.from_sample(cells.dark, grid.units))
        counts += np.bincount(dark_bins, minlength=len(counts))
        blank_counts = _count_blank(cells, grid, counts[:bin_count])
    merged_categories = _merge_dark_rows(len(counts), len(blank_counts))

    first_mean, second_mean = cells.sample.means
    origin = np.array([(first_mean + second_mean) / 2, first_mean - second_mean])
    nominal = compute_nominal_moments(grid, origin, cells.single)
    nominal -= compute_dither_moments(grid, bins, dither_variances, cells.single)
    recorded = Points.from_sample(cells.sample, grid.units)
    # The cells of a bin that is partly censored or dark do not represent all of it.
    is_complete = uncensored_fractions == 1
    is_complete[: len(blank_counts) * COLUMN_COUNT] = False
    is_used = is_exact & is_complete[bins]
    moments, scatter = compute_bin_moments(
        grid, recorded.take(is_used), bins[is_used], origin, nominal
    )
    return Observations(
        counts=np.bincount(merged_categories, counts),
        cell_categories=merged_categories[categories],
        bin_categories=merged_categories[:bin_count],
        bin_counts=bin_counts,
        origin=origin,
        moments=moments,
        moment_errors=scatter / len(bins) ** 2,
        support=_compute_support(cells, grid, bin_counts),
        uncensored_fractions=uncensored_fractions,
        censored_fractions=censored_fractions,
        censoring_limits=_find_censoring_limits(cells),
        blank_counts=blank_counts,
    )


def _compute_support(cells: Cells, grid: BinGrid, bin_counts: Floats) -> Floats:
    """Return the fraction of each bin in which both reporters are within the measurable range."""
    lattice = sample_bins(grid, cells.single)
    is_possible = np.ones(lattice.shape, bool)
    if cells.detector_max is not None and cells.censored is None:
        is_possible &= lattice <= np.reshape(cells.detector_max, (2, 1, 1))
    is_positive = min(cells.first.min(), cells.second.min()) > 0
    if is_positive and not grid.is_counted and cells.blank is None:
        is_possible &= lattice > 0
    return _bound_fractions(is_possible.all(axis=0).mean(axis=-1), bin_counts)


def _bound_fractions(fractions: Floats, bin_counts: Floats) -> Floats:
    """Keep an occupied bin possible, even if the lattice missed the part with its cells."""
    return np.maximum(fractions, np.where(bin_counts > 0, 1 / POINTS_PER_BIN, MIN_FRACTION))


def _find_censoring_limits(cells: Cells) -> Floats:
    """Corrections scatter the saturated values a little, so their median stands for them."""
    limits = np.full(2, np.inf)
    if cells.censored is not None:
        for reporter, values in enumerate((cells.first, cells.second)):
            if cells.censored[reporter].any():
                limits[reporter] = np.median(values[cells.censored[reporter]])
    return limits


def _group_censored_cells(cells: Cells, grid: BinGrid) -> tuple[Floats, NDArray[np.intp]]:
    """Return each group's fraction of each bin, and the group of each censored cell.

    Cells with one censored reporter are grouped by quantiles of the other.
    """
    assert cells.censored is not None
    is_censored = cells.censored.any(axis=0)
    flags = cells.censored[:, is_censored]
    values = np.array([cells.first[is_censored], cells.second[is_censored]])
    lattice = sample_bins(grid, cells.single)
    recorded = np.array([cells.first, cells.second])
    limits = zip(recorded, _find_censoring_limits(cells), strict=True)
    thresholds = [_lower_to_midpoint(*pair) for pair in limits]
    lattice_flags = lattice >= np.reshape(thresholds, (2, 1, 1))

    groups = np.zeros(flags.shape[1], np.intp)
    fractions = [lattice_flags.all(axis=0).mean(axis=-1)]
    for reporter, other in ((0, 1), (1, 0)):
        is_member = flags[reporter] & ~flags[other]
        member_values = values[other, is_member]
        group_count = min(len(member_values) // MIN_CENSORED_GROUP_SIZE, MAX_CENSORED_GROUP_COUNT)
        edges = np.zeros(0)
        if group_count > 1:
            edges = np.quantile(
                member_values, np.arange(1, group_count) / group_count, method="higher"
            )
            edges = np.array([_lower_to_midpoint(recorded[other], edge) for edge in edges])
        groups[is_member] = len(fractions) + np.searchsorted(edges, member_values)
        lattice_groups = np.searchsorted(edges, lattice[other])
        is_in_region = lattice_flags[reporter] & ~lattice_flags[other]
        for group in range(len(edges) + 1):
            fractions.append((is_in_region & (lattice_groups == group)).mean(axis=-1))
    table = np.array(fractions)
    table[:, -1] += MIN_FRACTION**2  # an empty group needs a positive mean too
    # A group must be possible where its own cells were recorded.
    own_bins = grid.find_bins(Points.from_sample(cells.sample.take(is_censored), grid.units))
    table[groups, own_bins] = np.maximum(table[groups, own_bins], 1 / POINTS_PER_BIN)
    return table, groups


def _lower_to_midpoint(values: Floats, limit: float) -> float:
    """Return the midpoint of `limit` and the next lower value, as a count of 10 begins at 9.5."""
    return float(limit + values[values < limit].max(initial=values.min())) / 2


def _count_blank(cells: Cells, grid: BinGrid, bin_counts: NDArray[np.intp]) -> Floats:
    """Return the blank's counts, up to the last row in which dark cells are not negligible."""
    assert cells.blank is not None
    assert cells.dark is not None
    rows = grid.find_rows(Points.from_sample(cells.blank, grid.units).average)
    blank_counts = np.bincount(rows, minlength=grid.shape[0]).astype(float)
    expected_counts = blank_counts * max(cells.dark.n, 1) / cells.blank.n
    row_counts = bin_counts.reshape(grid.shape).sum(axis=1)
    is_dark = expected_counts > MIN_DARK_ROW_SHARE * row_counts
    # A blank's isolated outliers must not cost the rows below them their columns.
    is_dark &= np.cumsum(blank_counts) - blank_counts < 0.998 * cells.blank.n
    return blank_counts[: np.flatnonzero(is_dark).max(initial=0) + 1]


def _merge_dark_rows(category_count: int, dark_row_count: int) -> NDArray[np.intp]:
    """Return the index of each category after the bins of each dark row are merged."""
    merged = np.repeat(np.arange(dark_row_count), COLUMN_COUNT)
    return np.concatenate([merged, dark_row_count + np.arange(category_count - len(merged))])
