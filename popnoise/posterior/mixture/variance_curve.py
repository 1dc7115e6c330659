"""E[Σ² | M] along the cell means: half the squared difference, averaged within each level."""

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.errors import DataError
from popnoise.posterior.mixture.bin_moments import AVERAGE, DIFFERENCE
from popnoise.posterior.mixture.expression import CellPopulation
from popnoise.posterior.mixture.likelihood import CellLikelihood
from popnoise.posterior.mixture.overdispersion import draw_bin_factors
from popnoise.results import Floats

POINT_COUNT = 60
MIN_CELL_COUNT = 10
OUTER_CELL_COUNT, OUTER_FRACTION = 3, 0.01
"""The curve stops short of this many cells at each end, or of this fraction."""


def compute_variance_curve(
    cells: Cells, likelihood: CellLikelihood, population: CellPopulation, moments: Floats
) -> tuple[Floats, Floats]:
    """Return cell means on the normalised scale, and the variance at each for every draw.

    `moments` has each draw's means of `compute_powers`.
    """
    grid = likelihood.grid
    positions = _select_positions(cells, likelihood, population)
    average, difference, average_square, product, difference_square = (
        likelihood.observations.moments
    )
    mean_average, mean_difference = moments[:, [AVERAGE, DIFFERENCE]].T[..., None]
    squares = difference_square - 2 * mean_difference * difference + mean_difference**2
    if cells.by_mean:  # the population's means normalise the reporters, not the sample's
        slope = mean_difference / (mean_average + likelihood.observations.origin[0])
        cross = product - mean_difference * average - mean_average * (difference - mean_difference)
        spread = average_square - 2 * mean_average * average + mean_average**2
        squares += slope**2 * spread - 2 * slope * cross

    factors = draw_bin_factors(population, likelihood.observations)

    def sum_levels(bin_values: Floats) -> Floats:
        weighted_values = population.discrepancy * factors * bin_values
        return likelihood.quadrature.sum_levels(population.class_weights, weighted_values)

    variances = (sum_levels(squares.clip(0) / 2) + 1e-300) / (sum_levels(np.ones(1)) + 1e-300)
    log_variances = [np.interp(positions, grid.level_positions, row) for row in np.log(variances)]
    return grid.pilot.invert(positions) / grid.unit, np.exp(log_variances)


def compute_power_law(likelihood: CellLikelihood, means: Floats, exponents: Floats) -> Floats:
    """Return a power of the `means` for each exponent, divided by its mean over the cells."""
    grid = likelihood.grid
    row_counts = likelihood.observations.bin_counts.reshape(grid.shape).sum(axis=1)
    row_powers = grid.pilot.compute_magnitude(grid.row_centres) ** exponents[:, None]
    powers = grid.pilot.compute_magnitude(means * grid.unit) ** exponents[:, None]
    return powers / np.average(row_powers, axis=1, weights=row_counts, keepdims=True)


def _select_positions(
    cells: Cells, likelihood: CellLikelihood, population: CellPopulation
) -> Floats:
    """Return positions over the central part of G, without the dark cells."""
    grid = likelihood.grid
    weights = population.mean_class_weights.sum(axis=1)
    if (cells.scaled or cells.by_mean) and not grid.is_counted:
        # Noise relative to the mean says nothing of cells within two SEs of zero.
        weights = weights * (grid.level_edges[:-1] > grid.pilot.compute_sd(grid.level_centres))
    cell_count = round(weights.sum() * cells.sample.n)
    if cell_count < MIN_CELL_COUNT:
        raise DataError(
            f"A curve needs {MIN_CELL_COUNT} cells whose means are clearly above zero, "
            f"not {cell_count}."
        )
    fraction = max(OUTER_CELL_COUNT / cell_count, OUTER_FRACTION)
    cumulative = np.append(0, np.cumsum(weights)) / weights.sum()
    edges = grid.pilot.transform(grid.level_edges)
    lowest, highest = np.interp([fraction, 1 - fraction], cumulative, edges)
    return np.linspace(lowest, highest, POINT_COUNT)
