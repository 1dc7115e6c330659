"""The weights of G and H, and their gradients."""

import math
from typing import Any

import numpy as np

from popnoise.posterior.mixture.expression import MIN_SPREAD_IN_STEPS
from popnoise.posterior.mixture.kernel.layout import (
    ANCHOR_INDEX,
    CLASS_STEP,
    DECAY,
    MEAN_OUTLIERS,
    SHIFT,
    SHIFT_UNIT,
    VARIANCE_OUTLIERS,
)
from popnoise.posterior.mixture.kernel.special import (
    compile_function,
    exponentiate,
)
from popnoise.posterior.mixture.reporters import CLASS_COUNT


@compile_function
def compute_level_weights(predictors: Any, data: Any, rises: Any, probits: Any) -> Any:
    """Return G's weights, and fill the probit's `rises` and its values at the upper edges."""
    level_count = len(data.level_widths)
    scalars = predictors[3 * level_count :]
    decay = math.exp(scalars[DECAY])
    outliers = math.exp(scalars[MEAN_OUTLIERS])
    probit = -scalars[SHIFT] * math.exp(scalars[SHIFT_UNIT])
    for level in range(level_count):
        slope = math.exp(-predictors[level]) * (1 + decay * data.tail_distances[level])
        rises[level] = data.level_widths[level] * slope
        if level < data.constants[ANCHOR_INDEX]:
            probit -= rises[level]
    weights = np.empty(level_count)
    previous = 0.0
    for level in range(level_count):
        probit += rises[level]
        probits[level] = probit
        cumulative = 0.5 * math.erfc(-probit / math.sqrt(2))
        weights[level] = cumulative - previous + outliers * data.mean_outlier_shape[level]
        previous = cumulative
    return weights


@compile_function
def backpropagate_levels(
    predictors: Any, data: Any, rises: Any, probits: Any, slopes: Any, gradient: Any
) -> None:
    """Fill G's part of `gradient`, from the `slopes` with respect to its weights."""
    level_count = len(data.level_widths)
    scalar_start = 3 * level_count
    decay = math.exp(predictors[scalar_start + DECAY])
    above_total = 0.0
    next_slope = 0.0
    for level in range(level_count - 1, -1, -1):
        density = math.exp(-(probits[level] ** 2) / 2) / math.sqrt(2 * math.pi)
        above_total += density * (slopes[level] - next_slope)
        next_slope = slopes[level]
        gradient[level] = above_total
    gradient[scalar_start + SHIFT] = -above_total * math.exp(predictors[scalar_start + SHIFT_UNIT])
    gradient[scalar_start + SHIFT_UNIT] = (
        gradient[scalar_start + SHIFT] * predictors[scalar_start + SHIFT]
    )
    for level in range(level_count):
        on_rise = gradient[level]
        if level < data.constants[ANCHOR_INDEX]:
            on_rise -= above_total
        gradient[level] = -on_rise * rises[level]
        steepening = decay * data.tail_distances[level]
        gradient[scalar_start + DECAY] += on_rise * rises[level] * steepening / (1 + steepening)
        gradient[scalar_start + MEAN_OUTLIERS] += slopes[level] * data.mean_outlier_shape[level]
    gradient[scalar_start + MEAN_OUTLIERS] *= math.exp(predictors[scalar_start + MEAN_OUTLIERS])


@compile_function
def compute_class_probabilities(predictors: Any, data: Any, spread_squares: Any) -> Any:
    """Return the log-normal part of H at each level, and fill its variances."""
    level_count = len(data.level_widths)
    step = data.constants[CLASS_STEP]
    probabilities = np.empty(level_count * CLASS_COUNT)
    for level in range(level_count):
        spread_square = math.exp(2 * predictors[2 * level_count + level])
        spread_square += (MIN_SPREAD_IN_STEPS * step) ** 2
        spread_squares[level] = spread_square
        median = predictors[level_count + level] - spread_square / 2
        nearest = min(max(median, 0), step * (CLASS_COUNT - 1)) - median
        for index in range(CLASS_COUNT):
            excess = nearest**2 - (step * index - median) ** 2
            probabilities[level * CLASS_COUNT + index] = excess / (2 * spread_square)
    exponentiate(probabilities)
    table = probabilities.reshape(level_count, CLASS_COUNT)
    for level in range(level_count):
        total = 0.0
        for index in range(CLASS_COUNT):
            total += table[level, index]
        for index in range(CLASS_COUNT):
            table[level, index] *= 1 / total
    return table


@compile_function
def backpropagate_classes(
    predictors: Any,
    data: Any,
    level_weights: Any,
    probabilities: Any,
    spread_squares: Any,
    slopes: Any,
    gradient: Any,
) -> Any:
    """Fill H's part of `gradient`, and return the slopes with respect to G's weights."""
    level_count = len(level_weights)
    step = data.constants[CLASS_STEP]
    outliers = math.exp(predictors[3 * level_count + VARIANCE_OUTLIERS])
    level_slopes = np.empty(level_count)
    for level in range(level_count):
        variance = spread_squares[level]
        median = predictors[level_count + level] - variance / 2
        mean_slope = 0.0
        outlier_slope = 0.0
        for index in range(CLASS_COUNT):
            slope = slopes[np.uint64(level * CLASS_COUNT + index)]
            mean_slope += slope * probabilities[level, index]
            outlier_slope += slope * data.variance_outlier_shape[index]
        first_moment = 0.0
        second_moment = 0.0
        for index in range(CLASS_COUNT):
            slope = slopes[np.uint64(level * CLASS_COUNT + index)]
            on_logit = (slope - mean_slope) * probabilities[level, index]
            deviation = step * index - median
            first_moment += on_logit * deviation
            second_moment += on_logit * deviation**2
        weight = level_weights[level]
        on_median = weight * first_moment / variance
        on_variance = weight * second_moment / (2 * variance**2) - on_median / 2
        gradient[level_count + level] = on_median
        gradient[2 * level_count + level] = (
            2 * on_variance * (variance - (MIN_SPREAD_IN_STEPS * step) ** 2)
        )
        gradient[3 * level_count + VARIANCE_OUTLIERS] += weight * outliers * outlier_slope
        level_slopes[level] = mean_slope + outliers * outlier_slope
    return level_slopes
