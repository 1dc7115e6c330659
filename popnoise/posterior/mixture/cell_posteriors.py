"""Each cell's posterior mean and variance, by Bayes' rule with the fitted G and H as the prior."""

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from popnoise.cells.prepared import Cells
from popnoise.posterior.mixture.coordinates import Points
from popnoise.posterior.mixture.likelihood import CellLikelihood
from popnoise.results import Floats

MAX_EXACT_COUNT = 3000
"""With more distinct cells than this, results are interpolated."""
QUANTILE_NODE_COUNT, RESIDUAL_NODE_COUNT = 60, 20
BLOCK_POINT_COUNT, BLOCK_CELL_COUNT = 250, 100_000
MEAN_OFFSETS = np.sinh(np.linspace(-3, 3, 41))
"""Quadrature nodes for M about a cell's average, in its standard errors."""
GOLDEN_RATIO = (1 + 5**0.5) / 2


def summarize_cells(
    cells: Cells, likelihood: CellLikelihood, class_weights: Floats, level: float
) -> Floats:
    """Return a row for each cell: its mean and credible limits, then those of its variance."""
    grid = likelihood.grid
    points = Points.from_sample(cells.sample, grid.units, cells.censored)
    offsets = grid.pilot.compute_offset(points.average)
    residuals = points.difference - offsets
    distinct, inverse = np.unique(points.average + 1j * residuals, return_inverse=True)
    if len(distinct) <= MAX_EXACT_COUNT:
        table = _summarize_points(likelihood, class_weights, distinct.real, distinct.imag, level)
        table = table[inverse]
    else:
        table = _interpolate_points(likelihood, class_weights, points.average, residuals, level)
    if not grid.is_counted:  # a systematic difference between the reporters is intrinsic noise too
        table[:, 3:] += ((offsets - grid.pilot.mean_difference) ** 2 / 2)[:, None]
    table[:, :3] /= grid.unit
    table[:, 3:] /= grid.unit**2
    table[points.censored] = np.nan
    return table


def _interpolate_points(
    likelihood: CellLikelihood, weights: Floats, average: Floats, residuals: Floats, level: float
) -> Floats:
    grid = likelihood.grid
    distances = abs(residuals) / grid.pilot.compute_sd(average)
    quantiles = np.quantile(average, np.linspace(0, 1, QUANTILE_NODE_COUNT))
    average_nodes = np.union1d(quantiles, grid.row_edges.clip(quantiles[0], quantiles[-1]))
    distance_nodes = np.sinh(np.linspace(0, np.arcsinh(distances.max() + 1), RESIDUAL_NODE_COUNT))
    node_residuals = np.outer(grid.pilot.compute_sd(average_nodes), distance_nodes).ravel()
    node_averages = np.repeat(average_nodes, RESIDUAL_NODE_COUNT)
    table = _summarize_points(likelihood, weights, node_averages, node_residuals, level)
    table = table.reshape(len(average_nodes), RESIDUAL_NODE_COUNT, -1)
    interpolate = RegularGridInterpolator((average_nodes, distance_nodes), table)
    coordinates = np.column_stack([average, distances])
    starts = range(0, len(average), BLOCK_CELL_COUNT)
    return np.vstack([interpolate(coordinates[i : i + BLOCK_CELL_COUNT]) for i in starts])


def _summarize_points(
    likelihood: CellLikelihood, weights: Floats, average: Floats, residuals: Floats, level: float
) -> Floats:
    tables = []
    for start in range(0, len(average), BLOCK_POINT_COUNT):
        block = slice(start, start + BLOCK_POINT_COUNT), None
        tables.append(_integrate(likelihood, weights, average[block], residuals[block], level))
    return np.vstack(tables)


def _integrate(
    likelihood: CellLikelihood, weights: Floats, average: Floats, residuals: Floats, level: float
) -> Floats:
    """Apply the midpoint rule in M. `average` and `residuals` have shape (points, 1)."""
    grid = likelihood.grid
    standard_errors = np.hypot(grid.pilot.compute_sd(average), residuals) / 2
    local_edges = (average + standard_errors * MEAN_OFFSETS / 2).clip(*grid.level_edges[[0, -1]])
    edges = np.sort(np.hstack([local_edges, np.tile(grid.level_edges, (len(average), 1))]))
    means = np.maximum((edges[:, 1:] + edges[:, :-1]) / 2, np.nextafter(edges[0, 0], np.inf))
    levels = np.searchsorted(grid.level_edges[1:-1], means)

    log_densities = likelihood.family.compute_log_density(average, residuals, levels, means)
    widths = np.diff(edges) / np.diff(grid.level_edges)[levels]
    log_densities += np.log(weights[levels] * widths[..., None] + 1e-300)
    probabilities = np.exp(log_densities - log_densities.max(axis=(1, 2), keepdims=True))
    probabilities /= probabilities.sum(axis=(1, 2), keepdims=True)

    limits = (1 - level) / 2, (1 + level) / 2
    mean_probabilities = probabilities.sum(axis=2)
    cumulative = np.pad(np.cumsum(mean_probabilities, axis=1), ((0, 0), (1, 0)))
    mean_limits = [np.interp(limits, *pair) for pair in zip(cumulative, edges, strict=True)]

    variances = likelihood.family.compute_variances(levels, means)
    expected_variances = (probabilities * variances).sum(axis=(1, 2))
    if not grid.is_counted:  # a class stands for all the variances in its step
        fractions = np.arange(means.shape[1]) * GOLDEN_RATIO % 1 - 0.5
        variances = variances * np.exp(likelihood.quadrature.tables.step * fractions)[:, None]
    variance_limits = np.quantile(
        variances.reshape(len(average), -1),
        limits,
        axis=1,
        weights=probabilities.reshape(len(average), -1),
        method="inverted_cdf",
    )
    expected_means = np.vecdot(mean_probabilities, means)
    return np.column_stack([expected_means, mean_limits, expected_variances, variance_limits.T])
