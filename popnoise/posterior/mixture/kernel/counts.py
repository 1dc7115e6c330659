"""The negative binomial likelihood of the counts, and its gradient."""

import math
from typing import Any

import numpy as np

from popnoise.posterior.mixture.kernel.layout import (
    CONCENTRATION,
    DARK_ODDS,
    DARK_ROW_COUNT,
    OCCUPIED_COUNT,
)
from popnoise.posterior.mixture.kernel.special import (
    compile_function,
    compute_log1p,
    compute_log_rising_factorial,
    exponentiate,
    sum_values,
)


@compile_function
def _compute_negative_binomial(
    means: Any, concentration: float, data: Any, slopes: Any
) -> tuple[float, float]:
    """Return the counts' log probability and its derivative in log `concentration`.

    `slopes` receives the derivatives in the `means`.
    """
    counts = data.category_counts
    weights = data.dispersion_weights
    offsets = data.shape_offsets
    log_probability = 0.0
    concentration_slope = 0.0
    for index in range(len(means)):
        shape = concentration * weights[index] + offsets[index]
        log_zero_probability = -shape * compute_log1p(means[index] / shape)
        shrunken_residual = shape * (counts[index] - means[index]) / (shape + means[index])
        log_probability += log_zero_probability
        concentration_slope += (1 - offsets[index] / shape) * (
            log_zero_probability - shrunken_residual
        )
        slopes[index] = shrunken_residual / means[index]
    for index in range(int(data.constants[OCCUPIED_COUNT])):
        shape = concentration * weights[index] + offsets[index]
        value, slope = compute_log_rising_factorial(shape, counts[index])
        log_probability += value - counts[index] * compute_log1p(shape / means[index])
        concentration_slope += (shape - offsets[index]) * slope
    return log_probability, concentration_slope


@compile_function
def compute_count_likelihood(
    predictors: Any, data: Any, bin_weights: Any, bin_slopes: Any, gradient: Any
) -> float:
    """Return the counts' log probability. Fill `bin_slopes` and the counts' part of `gradient`."""
    scalar_start = 3 * len(data.level_widths)
    dark_row_count = int(data.constants[DARK_ROW_COUNT])
    dark_start = len(predictors) - dark_row_count
    entries = data.entries.reshape(-1, 2)
    cell_count = sum_values(data.category_counts)
    odds = 0.0
    if dark_row_count:
        odds = math.exp(predictors[scalar_start + DARK_ODDS])
    expressing_count = cell_count / (1 + odds)
    dark_count = odds * expressing_count
    cells_per_weight = expressing_count / sum_values(bin_weights)

    means = np.zeros(len(data.category_counts))
    for entry in range(len(entries)):
        weight = data.entry_fractions[entry] * bin_weights[entries[entry, 1]]
        means[entries[entry, 0]] += cells_per_weight * weight
    dark_fractions = predictors[dark_start:].copy()
    exponentiate(dark_fractions)
    dark_total = sum_values(dark_fractions)
    for row in range(dark_row_count):
        dark_fractions[row] /= dark_total
        means[row] += dark_count * dark_fractions[row]

    slopes = np.empty(len(means))
    concentration = math.exp(predictors[scalar_start + CONCENTRATION])
    log_probability, gradient[scalar_start + CONCENTRATION] = _compute_negative_binomial(
        means, concentration, data, slopes
    )

    # The means add up to the number of cells, so only differences between slopes matter.
    total_slope = 0.0
    for index in range(len(means)):
        total_slope += slopes[index] * means[index]
    dark_slope = 0.0
    for row in range(dark_row_count):
        dark_slope += slopes[row] * dark_fractions[row]
    for row in range(dark_row_count):
        gradient[dark_start + row] = dark_count * dark_fractions[row] * (slopes[row] - dark_slope)
    expressing_slope = (total_slope - dark_count * dark_slope) / expressing_count
    gradient[scalar_start + DARK_ODDS] = dark_count * (dark_slope - expressing_slope) / (1 + odds)
    for index in range(len(bin_slopes)):
        bin_slopes[index] = -cells_per_weight * expressing_slope
    for entry in range(len(entries)):
        slope = data.entry_fractions[entry] * slopes[entries[entry, 0]]
        bin_slopes[entries[entry, 1]] += cells_per_weight * slope
    return log_probability
