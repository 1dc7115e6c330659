"""The priors of the cell-level model, and the linear predictors that its parameters form."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from popnoise.posterior.mixture.bin_moments import get_finite_column_edges
from popnoise.posterior.mixture.bulk import MAX_TYPICAL_SPREAD
from popnoise.posterior.mixture.discrepancy import (
    compute_hermite_features,
    compute_moment_features,
)
from popnoise.posterior.mixture.edges import compute_midpoints
from popnoise.posterior.mixture.grid import BinGrid
from popnoise.posterior.mixture.observations import Observations
from popnoise.posterior.mixture.parameters import Parameter, locate_parameters
from popnoise.posterior.mixture.reporters import CLASS_COUNT, LOG_VARIANCE_EXTENT, Tables
from popnoise.results import Floats

LEVEL_PREDICTORS = ("scale", "variance", "spread")
"""At each level, the logarithms of G's scale, of E[Σ²], and of the SD of log Σ²."""
SCALAR_PREDICTORS = (
    "mean_shift",
    "tail_decay",
    "mean_outliers",
    "variance_outliers",
    "dark_odds",
    "shift_unit",
    "concentration",
)
REFERENCE_STEP_COUNT = 9
"""A curve with more steps than this has smaller ones."""
OUTLIER_DISTANCE = 3  # beyond the outer knots, in SDs of the bulk
OUTLYING_RESIDUAL = 7
RARE_FRACTION, RARE_OUTLYING_RESIDUAL = 4e-4, 12
MAX_DIM_DISTANCE = 2
MAX_LOG_NORMAL_SPREAD = 1.6
TYPICAL_DISPERSION = 0.03
POISSON_WEIGHT = 1e6  # until the preliminary fit gives the weights, there is no overdispersion


@dataclass(frozen=True, eq=False)
class PredictorDesign:
    """Predictors are `matrix` times the unconstrained vector, plus `offset`.

    In order, they are the `LEVEL_PREDICTORS`, the `SCALAR_PREDICTORS`, a coefficient for each of
    the `features`, and the log weight of each dark row.
    """

    parameters: tuple[Parameter, ...]
    matrix: Floats
    offset: Floats
    features: Floats
    """The discrepancy's basis functions, with a column for each bin."""
    level_widths: Floats
    tail_distances: Floats
    anchor_index: int
    """The level edge that is G's median when `mean_shift` is zero."""
    mean_outlier_shape: Floats
    variance_outlier_shape: Floats
    dispersion_weights: Floats
    shape_offsets: Floats
    """A category's gamma factor has the shape `concentration` × its weight + its offset."""


class Term(NamedTuple):
    """A parameter, and its `columns` in the rows of the design that begin at `predictor`."""

    parameter: Parameter
    predictor: str
    columns: Floats


def build_design(
    grid: BinGrid, observations: Observations, tables: Tables, is_single: bool
) -> PredictorDesign:
    row_counts = observations.bin_counts.reshape(grid.shape).sum(axis=1)
    row_weights = row_counts / row_counts.sum()
    cell_count = len(observations.cell_categories)
    level_count = len(grid.level_positions)

    terms = _list_mean_terms(grid, row_weights)
    mean_outliers = _count_mean_outliers(grid, row_counts)
    variance_outliers = _count_variance_outliers(grid, observations, tables)
    terms += _list_outlier_terms("mean_outliers", mean_outliers)
    terms += _list_outlier_terms("variance_outliers", variance_outliers)
    if not is_single:
        terms += _list_variance_terms(grid, row_weights)
    feature_terms, features = _list_discrepancy_terms(grid, observations, row_weights, is_single)
    terms.append(_create_scalar_term(Parameter("concentration", "LogNormal", 9, 3)))
    terms += feature_terms + _list_dark_terms(grid, observations.blank_counts)

    starts = {name: index * level_count for index, name in enumerate(LEVEL_PREDICTORS)}
    for index, name in enumerate((*SCALAR_PREDICTORS, "features")):
        starts[name] = len(LEVEL_PREDICTORS) * level_count + index
    starts["dark"] = starts["features"] + len(features)
    parameters = tuple(term.parameter for term in terms)
    slices = locate_parameters(parameters)
    predictor_count = starts["dark"] + len(observations.blank_counts)
    matrix = np.zeros((predictor_count, sum(each.element_count for each in parameters)))
    for parameter, predictor, columns in terms:
        rows = slice(starts[predictor], starts[predictor] + len(columns))
        matrix[rows, slices[parameter.name]] = columns.reshape(len(columns), -1)

    offset = np.zeros(predictor_count)
    if not is_single:
        log_variance = _estimate_log_variance(grid, row_weights)
        offset[starts["variance"] : starts["spread"]] = log_variance - tables.log_origins
    offset[[starts["mean_outliers"], starts["variance_outliers"]]] = -np.log(cell_count)
    offset[starts["dark"] :] = np.log(observations.blank_counts + 0.5)
    # A shift is measured in the data's scale, not in G's, or a narrow G would form a funnel.
    cumulative_weights = np.cumsum(row_weights)
    level_weights = np.diff(np.interp(grid.level_edges, grid.row_edges[1:], cumulative_weights, 0))
    matrix[starts["shift_unit"]] = -np.average(matrix[:level_count], 0, level_weights + 1e-9)
    offset[starts["shift_unit"]] = _estimate_log_scale(grid, row_weights)

    edge_positions = grid.pilot.transform(grid.level_edges)
    median = np.interp(0.5, cumulative_weights - row_weights / 2, grid.row_positions)
    anchor_index = int(abs(edge_positions - median.clip(*grid.knots[[0, -1]])).argmin())
    level_widths = np.diff(edge_positions)
    if grid.is_positive:
        level_widths = np.diff(np.log(grid.level_edges))
    return PredictorDesign(
        parameters=parameters,
        matrix=matrix,
        offset=offset,
        features=round_features(features),
        level_widths=level_widths,
        tail_distances=_compute_tail_distances(grid),
        anchor_index=anchor_index,
        mean_outlier_shape=mean_outliers / max(mean_outliers.sum(), 1),
        variance_outlier_shape=variance_outliers / max(variance_outliers.sum(), 1),
        dispersion_weights=np.full(len(observations.counts), POISSON_WEIGHT),
        shape_offsets=np.zeros(len(observations.counts)),
    )


def round_features(features: Floats) -> Floats:
    """Round to single precision, in which the kernel stores them."""
    return features.astype(np.float32).astype(float)


def _create_scalar_term(parameter: Parameter) -> Term:
    return Term(parameter, parameter.name, np.ones(1))


def _list_mean_terms(grid: BinGrid, row_weights: Floats) -> list[Term]:
    """Return the terms of G, whose log scale is piecewise linear between the knots."""
    steps = _compute_ramps(grid.level_positions, grid.knots) - 1
    step_count = steps.shape[1]
    step_size = REFERENCE_STEP_COUNT / step_count
    # Noisy reporters hide G's shape, and a shape that the data cannot see only slows sampling.
    steps *= grid.reliability
    drift = step_size * steps.sum(axis=1)
    drift_sd = round(0.08 + 0.16 * _compute_narrowness(grid), 3)
    log_spread = round(np.log(min(grid.tail_scale, MAX_TYPICAL_SPREAD)), 2)
    return [
        _create_scalar_term(Parameter("mean_shift", "Normal", 0, 1)),
        Term(Parameter("mean_spread", "LogNormal", log_spread, 1), "scale", np.ones(len(steps))),
        Term(Parameter("mean_drift", "Normal", 0, drift_sd), "scale", drift),
        Term(Parameter("mean_shape", "Normal", 0, 1, step_count), "scale", step_size**0.5 * steps),
        Term(Parameter("mean_bend", "Normal", 0, 0.25), "scale", _compute_tail_ramp(grid)),
        _create_scalar_term(Parameter("tail_decay", "LogNormal", -2, 2)),
    ]


def _list_variance_terms(grid: BinGrid, row_weights: Floats) -> list[Term]:
    """Return the terms of H: a power law of the mean, with bends, and a spread about it."""
    if grid.is_counted:
        log_magnitudes = np.log(grid.level_centres / (row_weights @ grid.row_centres))
    else:
        typical = row_weights @ np.log(grid.pilot.compute_magnitude(grid.row_centres))
        log_magnitudes = np.log(grid.pilot.compute_magnitude(grid.level_centres)) - typical
    knot_indices = np.arange(len(grid.knots))
    step_count = max((len(grid.knots) + 1) // 2, len(grid.knots) - 6)
    knots = np.interp(np.linspace(0, knot_indices[-1], step_count + 1), knot_indices, grid.knots)
    steps = _compute_ramps(grid.level_positions, knots)
    steps -= row_weights @ _compute_ramps(grid.row_positions, knots)
    steps *= np.sqrt(REFERENCE_STEP_COUNT / step_count)
    slope = 2 * _compute_ramps(grid.level_positions, grid.knots[[0, -1]]) - 1
    ones = np.ones(len(steps))
    return [
        Term(Parameter("variance_level", "Normal", 0, 2), "variance", ones),
        Term(Parameter("variance_trend", "Normal", 1.5, 0.7), "variance", log_magnitudes),
        Term(Parameter("variance_shape", "Normal", 0, 1, step_count), "variance", steps),
        Term(Parameter("variance_bend", "Normal", 0, 0.5), "variance", _compute_tail_ramp(grid)),
        Term(Parameter("variance_spread", "LogNormal", -1.1, 0.8), "spread", ones),
        Term(Parameter("variance_spread_trend", "Normal", 0, 0.4), "spread", slope),
    ]


def _list_outlier_terms(name: str, counts: Floats) -> list[Term]:
    """Return the expected number of outliers in a sample of this size, if it has any."""
    if not counts.any():
        return []
    return [_create_scalar_term(Parameter(name, "LogNormal", round(np.log(counts.sum()), 2), 1))]


def _list_discrepancy_terms(
    grid: BinGrid, observations: Observations, row_weights: Floats, is_single: bool
) -> tuple[list[Term], Floats]:
    """Return the terms, and all their basis functions."""
    moment_sd = round(max(0.2 * _compute_narrowness(grid), 0.001), 3)
    groups = {("discrepancy", moment_sd): compute_moment_features(observations, is_single)}
    if not is_single:
        groups["reporter_difference", 0.07] = compute_hermite_features(grid, row_weights, 1)
    if not (is_single or grid.is_counted):
        shapes = [compute_hermite_features(grid, row_weights, degree) for degree in (3, 4)]
        groups["reporter_shape", 0.05] = np.vstack(shapes)
    features = np.vstack(list(groups.values()))
    terms = []
    start = 0
    for (name, sd), group in groups.items():
        columns = np.eye(len(features))[:, start : start + len(group)]
        terms.append(Term(Parameter(name, "Normal", 0, sd, len(group)), "features", columns))
        start += len(group)
    return terms, features


def _list_dark_terms(grid: BinGrid, blank_counts: Floats) -> list[Term]:
    """Dark cells follow the blank's histogram, with its sampling error in each row."""
    if not len(blank_counts):
        return []
    blank_shape = Parameter("blank_shape", "Normal", 0, 1, len(blank_counts))
    # The dark cells hide G's lower tail, so it gets a shape of its own.
    dim_distances = np.log(grid.pilot.invert(grid.knots[0]) / grid.level_centres)
    dim_drift = Parameter("dim_drift", "Normal", 0, 0.5)
    return [
        Term(dim_drift, "scale", dim_distances.clip(0, MAX_DIM_DISTANCE)),
        _create_scalar_term(Parameter("dark_odds", "LogNormal", 0, 2)),
        Term(blank_shape, "dark", np.diag((blank_counts + 0.5) ** -0.5)),
    ]


def _compute_ramps(positions: Floats, knots: Floats) -> Floats:
    """Return a column for each pair of neighbouring knots, which rises from 0 to 1 between them."""
    return ((positions[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)


def _compute_narrowness(grid: BinGrid) -> float:
    """Return about 1 / kurtosis of the log-normal that has the bright cells' spread.

    Near 1, the sample's moments are precise and a rigid model would only add bias.
    """
    return float(np.exp(-4 * grid.tail_scale**2))


def _compute_tail_distances(grid: BinGrid) -> Floats:
    """Return how far each level lies above the last knot, in the unit of `tail_decay`."""
    distances = np.maximum(grid.level_positions - grid.knots[-1], 0)
    # Narrow populations are closer to normal than to log-normal, so their tails decay sooner.
    distances /= min(grid.tail_scale, MAX_TYPICAL_SPREAD) ** 2
    # So do very broad ones, whose log-normal tail would exceed any detector's range.
    return distances * max(grid.tail_scale / MAX_LOG_NORMAL_SPREAD, 1) ** 4


def _compute_tail_ramp(grid: BinGrid) -> Floats:
    """Return a column that rises from 0 to 1 about the last knot."""
    distances = (grid.level_positions - grid.knots[-1]) / grid.tail_scale
    return (0.5 + 2 * distances).clip(0, 1)


def _estimate_log_variance(grid: BinGrid, row_weights: Floats) -> float:
    """Return a typical cell's log Σ². For counts, that is the part beyond Poisson's."""
    if grid.is_counted:
        return float(np.log(TYPICAL_DISPERSION * (row_weights @ grid.row_centres) ** 2))
    return float(row_weights @ np.log(grid.row_sds**2 / 2))


def _estimate_log_scale(grid: BinGrid, row_weights: Floats) -> float:
    """Return the log SD of the normal that has the entropy of the cells' positions."""
    is_occupied = row_weights > 0
    widths = np.diff(grid.pilot.transform(grid.row_edges))[is_occupied]
    weights = row_weights[is_occupied]
    return float(weights @ np.log(widths / weights) - np.log(2 * np.pi * np.e) / 2)


def _count_mean_outliers(grid: BinGrid, row_counts: Floats) -> Floats:
    """Return how many cells at each level lie too far from the bulk for G's tails to explain."""
    first_knot, last_knot = grid.knots[[0, -1]]
    bulk_positions = grid.row_positions.clip(first_knot, last_knot)
    spread = np.sqrt(np.cov(bulk_positions, aweights=row_counts + 1e-9, ddof=0))
    is_outlying = abs(grid.row_positions - bulk_positions) > OUTLIER_DISTANCE * spread
    levels = np.searchsorted(grid.level_edges[1:-1], grid.row_centres)
    return np.bincount(levels, row_counts * is_outlying, len(grid.level_centres))


def _count_variance_outliers(grid: BinGrid, observations: Observations, tables: Tables) -> Floats:
    """Return how many cells in each class of a window have an extreme difference."""
    counts = np.zeros(CLASS_COUNT)
    if grid.is_counted:  # their windows span every dispersion already
        return counts
    column_counts = observations.bin_counts.reshape(grid.shape).sum(axis=0)
    residuals = abs(compute_midpoints(get_finite_column_edges(grid)))
    is_outlying = residuals > OUTLYING_RESIDUAL
    if np.average(is_outlying, weights=column_counts) < RARE_FRACTION:
        # A log-normal H explains that few, and a second component would inflate epsilon.
        is_outlying = residuals > RARE_OUTLYING_RESIDUAL
    classes = (LOG_VARIANCE_EXTENT + 2 * np.log(residuals[is_outlying])) / tables.step
    np.add.at(
        counts, classes.round().astype(int).clip(max=CLASS_COUNT - 1), column_counts[is_outlying]
    )
    return counts
