"""The bins in which cells are counted, and the quadrature over their latent means."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from popnoise.cells.arrays import MIN_CELLS
from popnoise.cells.prepared import Cells
from popnoise.posterior.mixture.bulk import (
    describe_bulk,
    estimate_reliability,
    find_range,
    shrink_quantiles,
)
from popnoise.posterior.mixture.coordinates import Points, find_count_units, locate_cells
from popnoise.posterior.mixture.edges import (
    COLUMN_COUNT,
    LOWER_ROW_COUNT,
    align_with_integers,
    compute_column_edges,
    compute_edges,
    compute_midpoints,
    space_positions,
)
from popnoise.posterior.mixture.pilot import Pilot, estimate_cofactor
from popnoise.results import Floats

MAX_PILOT_CELL_COUNT = 50_000
COUNT_COFACTOR = 0.02  # relative to the mean count


@dataclass(frozen=True, eq=False)
class BinGrid:
    """Rows divide the average, columns the standardised difference, and levels the cell mean."""

    pilot: Pilot
    units: Floats
    """The factors from each normalised reporter to the plane."""
    is_counted: bool
    is_multiplicative: bool
    is_positive: bool
    """Whether the cell means are positive, so that G is described on the log scale."""
    row_edges: Floats
    column_edges: Floats
    level_edges: Floats
    knots: Floats
    """Positions, on the scale of `pilot.transform`, between which the model's curves are linear."""
    largest_residual: float
    """The largest standardised difference among the cells."""
    tail_scale: float
    """The SD that the positions of the bright cells suggest."""
    reliability: float
    """An upper estimate of the fraction of the average's variance that the cell means make up."""
    shared_variance: float
    """The blank's covariance, where it is part of F and not of the cell means."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_edges) - 1, COLUMN_COUNT

    @property
    def row_centres(self) -> Floats:
        return compute_midpoints(self.row_edges)

    @property
    def level_centres(self) -> Floats:
        return compute_midpoints(self.level_edges)

    @property
    def row_positions(self) -> Floats:
        return compute_midpoints(self.pilot.transform(self.row_edges))

    @property
    def level_positions(self) -> Floats:
        return compute_midpoints(self.pilot.transform(self.level_edges))

    @property
    def unit(self) -> float:
        """A cell mean in the plane, over the same on the normalised scale."""
        return float(self.units.mean())

    @property
    def largest_log_variance_ratio(self) -> float:
        """The log of the variance that would explain `largest_residual`, over the pilot's."""
        return float(2 * np.log(self.largest_residual + 1) - 0.5)

    @property
    def row_sds(self) -> Floats:
        return self.pilot.compute_sd(self.row_centres)

    def find_rows(self, average: Floats) -> NDArray[np.intp]:
        return np.searchsorted(self.row_edges[1:-1], average)

    def find_bins(self, points: Points) -> NDArray[np.intp]:
        """Return each point's index in the flattened table of rows and columns."""
        rows = self.find_rows(points.average)
        residuals = points.difference - self.pilot.compute_offset(points.average)
        columns = np.searchsorted(self.column_edges[1:-1], residuals / self.row_sds[rows])
        return rows * COLUMN_COUNT + columns

    def to_arrays(self) -> dict[str, Floats]:
        values = vars(self) | vars(self.pilot)
        del values["pilot"]
        return {name: np.asarray(value, float) for name, value in values.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        values = dict(arrays)
        pilot = Pilot(**{field.name: values.pop(field.name) for field in fields(Pilot)})
        for name in ("is_counted", "is_multiplicative", "is_positive"):
            values[name] = bool(values[name])
        return cls(pilot, **values)


def build_grid(cells: Cells, is_multiplicative: bool = False) -> BinGrid:
    """Return a grid that covers the cells and the tail that they may have missed."""
    units = find_count_units(cells)
    is_counted = units is not None
    if units is None:
        units = np.ones(2)
    points, _ = locate_cells(cells, units, is_counted)
    cell_count = len(points.average)
    subsample = points.take(slice(None, None, cell_count // MAX_PILOT_CELL_COUNT + 1))
    pilot = _fit_pilot(cells, subsample, is_counted)
    bulk = describe_bulk(subsample, pilot, cell_count)
    lowest, highest = find_range(cells, points, units, pilot, bulk)

    # The grid and the curves grow finer with the number of cells.
    bulk_count = int(np.clip(5 * np.log10(cell_count) + 16, 24, 40))
    knot_count = int(np.clip(4.5 * np.log10(cell_count) + 1, 6, 24))
    has_dark_cells = cells.dark is not None
    lower_count = LOWER_ROW_COUNT * (1 + has_dark_cells)
    row_edges = compute_edges(pilot, bulk.quantiles, (lowest, highest), bulk_count, lower_count)
    if is_counted:
        row_edges = align_with_integers(row_edges)

    # Counts have positive means. So have expressing cells, which G could not otherwise tell
    # from the dark ones.
    is_positive = is_multiplicative or has_dark_cells or is_counted
    reliability = estimate_reliability(subsample)
    quantiles = shrink_quantiles(bulk.quantiles, points.average.mean(), reliability, is_positive)
    level_edges = row_edges
    if is_positive:
        lowest_mean = quantiles[0] / 20
        if is_multiplicative:
            lowest_mean = min(0.9 * points.average.min(), quantiles[0] * np.exp(-bulk.tail_scale))
        level_edges = compute_edges(pilot, quantiles, (lowest_mean, highest), bulk_count)
    elif not cells.single:
        level_edges = compute_edges(pilot, quantiles, (lowest, highest), bulk_count)

    rows = np.searchsorted(row_edges[1:-1], points.average)
    residuals = points.difference - pilot.compute_offset(points.average)
    residuals /= pilot.compute_sd(compute_midpoints(row_edges))[rows]
    largest_residual = float(abs(residuals).max())
    shared_variance = 0.0
    if has_dark_cells and cells.blank is not None:
        shared_variance = max(float(cells.blank.moments.shared), 0)
    return BinGrid(
        pilot=pilot,
        units=units,
        is_counted=is_counted,
        is_multiplicative=is_multiplicative,
        is_positive=is_positive,
        row_edges=row_edges,
        column_edges=compute_column_edges(largest_residual),
        level_edges=level_edges,
        knots=space_positions(pilot.transform(quantiles), knot_count),
        largest_residual=largest_residual,
        tail_scale=bulk.tail_scale,
        reliability=reliability,
        shared_variance=shared_variance,
    )


def find_cell_bins(cells: Cells, cell_indices: NDArray[np.intp]) -> tuple[Floats, ...]:
    """Return the limits of those cells' bins: two of the average, then two of the difference.

    They are on the normalised scale, with the difference less its sample mean.
    """
    grid = build_grid(cells)
    sample = cells.sample.take(cell_indices)
    points = locate_cells(cells, grid.units, grid.is_counted)[0].take(cell_indices)
    rows, columns = np.divmod(grid.find_bins(points), COLUMN_COUNT)
    edge_steps = np.array([[0], [1]])
    average_limits = grid.row_edges[rows + edge_steps]
    difference_limits = grid.row_sds[rows] * grid.column_edges[columns + edge_steps]
    difference_limits += grid.pilot.compute_offset(points.average)
    if grid.is_counted:  # a column can be narrower than the distance between two counts
        difference_limits[0] = np.minimum(difference_limits[0], points.difference - 1)
        difference_limits[1] = np.maximum(difference_limits[1], points.difference + 1)
    unit = np.sqrt(grid.units.prod())
    averages = (sample.first + sample.second) / 2
    differences = sample.first - sample.second - np.subtract(*cells.sample.means)
    average_limits = averages + (average_limits - points.average) / unit
    difference_limits = differences + (difference_limits - points.difference) / unit
    return *average_limits, *difference_limits


def _exclude_censored_range(points: Points) -> Points:
    """Near the limit, only cells whose reporters agree escape censoring."""
    if not points.censored.any():
        return points
    limit = np.quantile(points.average[points.censored], 0.05)
    is_kept = ~points.censored & (points.average < limit)
    if np.count_nonzero(is_kept) < MIN_CELLS:
        return points
    return points.take(is_kept)


def _fit_pilot(cells: Cells, points: Points, is_counted: bool) -> Pilot:
    if not is_counted:
        cofactor = estimate_cofactor(points)
        if cells.blank is not None:
            cofactor = max(cofactor, float(np.std(cells.blank.first + cells.blank.second)) / 2)
        return Pilot.fit(_exclude_censored_range(points), cofactor, None)
    mean = float(points.average.mean())
    cofactor = COUNT_COFACTOR * mean
    ratio = float(points.difference.mean()) / mean
    points = _exclude_censored_range(points.take(points.average > 0))
    pilot = Pilot.fit(points, cofactor, ratio)
    return replace(pilot, min_sd=1.0)
