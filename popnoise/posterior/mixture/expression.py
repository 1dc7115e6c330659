"""The cell-level model as plain array formulas. `kernel` computes the same much faster."""

from dataclasses import dataclass

import numpy as np

from popnoise.posterior.mixture.array_backend import Array, Backend
from popnoise.posterior.mixture.design import SCALAR_PREDICTORS
from popnoise.posterior.mixture.edges import COLUMN_COUNT
from popnoise.posterior.mixture.likelihood import CellLikelihood
from popnoise.posterior.mixture.observations import Observations
from popnoise.posterior.mixture.reporters import CLASS_COUNT

MIN_BIN_WEIGHT = 1e-16
"""Added to each bin, so that the log density is finite for any parameters."""
MIN_SPREAD_IN_STEPS = 0.5  # a narrower H would fall between the classes


@dataclass(frozen=True, eq=False)
class CellPopulation:
    """The distribution of cells under one draw, or under each of several."""

    class_weights: Array
    """G times H, by level and class, up to a constant."""
    discrepancy: Array
    """The factor on each bin's probability."""
    bin_probabilities: Array
    """Of the mixture with its discrepancy, without dark cells and gamma factors."""
    expected_counts: Array
    """The mean of each category's negative binomial count."""
    shapes: Array
    """The shape, and the rate, of each category's gamma factor."""

    @property
    def mean_class_weights(self) -> Array:
        """The probability of each level and class, averaged over the draws."""
        totals = self.class_weights.sum(axis=(1, 2), keepdims=True)
        return (self.class_weights / totals).mean(axis=0)


def compute_population(xp: Backend, vector: Array, likelihood: CellLikelihood) -> CellPopulation:
    """Return the population for an unconstrained `vector` of the cell-level parameters."""
    design = likelihood.design
    quadrature = likelihood.quadrature
    observations = likelihood.observations
    level_count = len(design.level_widths)
    predictors = vector @ design.matrix.T + design.offset
    log_scales, log_variances, log_spreads = (
        predictors[..., index * level_count : (index + 1) * level_count] for index in range(3)
    )
    scalar_start = 3 * level_count
    feature_start = scalar_start + len(SCALAR_PREDICTORS)
    dark_start = feature_start + len(design.features)
    decay, mean_outliers, variance_outliers, dark_odds, shift_unit, concentration = (
        xp.exp(predictors[..., index, None]) for index in range(scalar_start + 1, feature_start)
    )

    shift = shift_unit * predictors[..., scalar_start, None]

    # G: the probit of its distribution function rises by width / scale across each level.
    rises = design.level_widths * xp.exp(-log_scales) * (1 + decay * design.tail_distances)
    below_anchor = rises[..., : design.anchor_index].sum(axis=-1, keepdims=True)
    cumulative = xp.ndtr(xp.cumsum(rises, axis=-1) - below_anchor - shift)
    differences = cumulative[..., 1:] - cumulative[..., :-1]
    level_weights = xp.concatenate([cumulative[..., :1], differences], axis=-1)
    level_weights = level_weights + mean_outliers * design.mean_outlier_shape

    # H: log-normal at each level, on a window of classes.
    step = quadrature.tables.step
    spread_squares = xp.exp(2 * log_spreads) + (MIN_SPREAD_IN_STEPS * step) ** 2
    medians = log_variances - spread_squares / 2
    deviations = step * np.arange(CLASS_COUNT) - medians[..., None]
    given_level = xp.softmax(-(deviations**2) / (2 * spread_squares[..., None]), axis=-1)
    given_level = given_level + variance_outliers[..., None] * design.variance_outlier_shape
    class_weights = level_weights[..., None] * given_level

    mixture = quadrature.mix_classes(class_weights) + MIN_BIN_WEIGHT
    coefficients = predictors[..., feature_start:dark_start]
    discrepancy = observations.support * xp.exp(coefficients @ design.features)
    weights = mixture * discrepancy
    probabilities = weights / weights.sum(axis=-1, keepdims=True)
    dark_log_weights = predictors[..., dark_start:]
    categories = _sum_categories(xp, observations, probabilities, dark_odds, dark_log_weights)
    return CellPopulation(
        class_weights=class_weights,
        discrepancy=discrepancy,
        bin_probabilities=probabilities,
        expected_counts=observations.counts.sum() * categories,
        shapes=concentration * design.dispersion_weights + design.shape_offsets,
    )


def compute_variance_of_variances(population: CellPopulation, likelihood: CellLikelihood) -> Array:
    """Return Var[Σ²] on the normalised scale."""
    grid = likelihood.grid
    levels = np.arange(len(grid.level_centres))
    variances = likelihood.family.compute_variances(levels, grid.level_centres) / grid.unit**2
    total_weight, first_sum, second_sum = (
        (population.class_weights * variances**power).sum(axis=(-2, -1)) for power in range(3)
    )
    return second_sum / total_weight - (first_sum / total_weight) ** 2


def _sum_categories(
    xp: Backend,
    observations: Observations,
    bin_probabilities: Array,
    dark_odds: Array,
    dark_log_weights: Array,
) -> Array:
    """Return the probability of each observed category."""
    uncensored = bin_probabilities * observations.uncensored_fractions
    dark_row_count = len(observations.blank_counts)
    dark_bin_count = dark_row_count * COLUMN_COUNT
    parts = [uncensored[..., dark_bin_count:]]
    if dark_row_count:
        row_sums = np.repeat(np.eye(dark_row_count), COLUMN_COUNT, axis=0)
        dark = dark_odds * xp.softmax(dark_log_weights, axis=-1)
        parts.insert(0, dark + uncensored[..., :dark_bin_count] @ row_sums)
    if len(observations.censored_fractions):
        parts.append(bin_probabilities @ observations.censored_fractions.T)
    weights = xp.concatenate(parts, axis=-1)
    return weights / weights.sum(axis=-1, keepdims=True)
