"""Cells drawn from a population, as the experiment would record them."""

import numpy as np
from numpy.random import Generator
from scipy.special import stdtr

from popnoise.cells.prepared import Cells
from popnoise.posterior.mixture.bin_moments import (
    REFERENCE_DEGREES_OF_FREEDOM,
    get_finite_column_edges,
)
from popnoise.posterior.mixture.edges import COLUMN_COUNT
from popnoise.posterior.mixture.expression import CellPopulation
from popnoise.posterior.mixture.grid import BinGrid
from popnoise.posterior.mixture.likelihood import CellLikelihood
from popnoise.posterior.mixture.overdispersion import spread_factors
from popnoise.results import Floats

POINTS_PER_COLUMN = 8


def simulate_cells(
    cells: Cells, likelihood: CellLikelihood, population: CellPopulation, count: int, rng: Generator
) -> Floats:
    """Return the averages and the centred differences, with shape (2, draws, `count`)."""
    grid = likelihood.grid
    # A replicate has new gamma factors, as the observed variable has them integrated out.
    factors = rng.gamma(population.shapes) / population.shapes
    weights = population.bin_probabilities * spread_factors(likelihood.observations, factors)
    if cells.dark is not None:
        weights = weights * _estimate_selection(likelihood)
    bins = np.array([rng.choice(len(row), count, p=row / row.sum()) for row in weights])
    rows, columns = np.divmod(bins, COLUMN_COUNT)

    edges = grid.pilot.transform(grid.row_edges)
    average = grid.pilot.invert(rng.uniform(edges[rows], edges[rows + 1]))
    difference = grid.pilot.compute_offset(average)
    difference += grid.row_sds[rows] * _draw_residuals(grid, columns, rng)
    if cells.single:
        difference[:] = 0
    first = average + difference / 2
    second = average - difference / 2
    if grid.is_counted:
        total = np.round(2 * average)
        first = np.round(total / 2 + difference / 2).clip(0, total)
        second = total - first
    first_limit, second_limit = likelihood.observations.censoring_limits
    first = np.minimum(first / grid.units[0], first_limit)
    second = np.minimum(second / grid.units[1], second_limit)
    return np.array([(first + second) / 2, first - second - likelihood.observations.origin[1]])


def _estimate_selection(likelihood: CellLikelihood) -> Floats:
    """Return 1 for the bins of rows in which most cells pass the gate, and else almost 0."""
    observations = likelihood.observations
    dark_row_count = len(observations.blank_counts)
    selected_counts = observations.bin_counts.reshape(likelihood.grid.shape).sum(axis=1)
    is_selected = np.ones(len(selected_counts))
    row_counts = observations.counts[:dark_row_count]
    is_selected[:dark_row_count] = selected_counts[:dark_row_count] > row_counts / 2
    return np.repeat(is_selected, COLUMN_COUNT) + 1e-12


def _draw_residuals(grid: BinGrid, columns: np.ndarray, rng: Generator) -> Floats:
    """Draw within each column, by the distribution that the bins' nominal moments assume."""
    edges = get_finite_column_edges(grid)
    fractions = np.linspace(0, 1, POINTS_PER_COLUMN + 1)
    points = edges[:-1, None] + np.outer(np.diff(edges), fractions)
    # Reflected into the lower tail, where the distribution function keeps its precision.
    signs = np.where(points[:, :1] > 0, -1, 1)
    cumulative = stdtr(REFERENCE_DEGREES_OF_FREEDOM, signs * points)
    cumulative = (cumulative - cumulative[:, :1]) / (cumulative[:, -1:] - cumulative[:, :1])
    cumulative += np.arange(COLUMN_COUNT)[:, None]
    return np.interp(columns + rng.random(columns.shape), cumulative.ravel(), points.ravel())
