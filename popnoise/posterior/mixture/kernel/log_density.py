"""The log posterior and its gradient, over the kept blocks of the quadrature only."""

import math
from typing import Any

import numpy as np

from popnoise.posterior.mixture.design import SCALAR_PREDICTORS
from popnoise.posterior.mixture.edges import COLUMN_COUNT
from popnoise.posterior.mixture.expression import MIN_BIN_WEIGHT, MIN_SPREAD_IN_STEPS
from popnoise.posterior.mixture.kernel.counts import compute_count_likelihood
from popnoise.posterior.mixture.kernel.layout import (
    ALL_CLASS_COUNT,
    SCALAR_COUNT,
    VARIANCE_OUTLIERS,
)
from popnoise.posterior.mixture.kernel.simd import add_multiple, add_products, sum_products
from popnoise.posterior.mixture.kernel.softplus import transform_coordinate
from popnoise.posterior.mixture.kernel.special import (
    compile_function,
    exponentiate,
)
from popnoise.posterior.mixture.kernel.weights import (
    backpropagate_classes,
    backpropagate_levels,
    compute_class_probabilities,
    compute_level_weights,
)
from popnoise.posterior.mixture.reporters import CLASS_COUNT

COMPILED_CONSTANTS = (
    CLASS_COUNT,
    COLUMN_COUNT,
    MIN_BIN_WEIGHT,
    MIN_SPREAD_IN_STEPS,
    SCALAR_PREDICTORS,
)
"""Those from other modules that the machine code holds, and so its cache key too."""


@compile_function
def _mix_classes(class_weights: Any, data: Any, table_size: int) -> Any:
    """Return the mixture's weight in each bin."""
    row_table = np.zeros(table_size)
    blocks, targets = data.row_blocks, data.row_block_targets.reshape(-1, 2)
    for block in range(len(targets)):
        source, target = targets[block, 0], targets[block, 1]
        start = block * CLASS_COUNT
        add_products(CLASS_COUNT, blocks, start, class_weights, source, row_table, target)
    mixture = np.full(len(data.support), MIN_BIN_WEIGHT)
    blocks, targets = data.column_blocks, data.column_block_targets.reshape(-1, 2)
    for block in range(len(targets)):
        weight = row_table[targets[block, 0]]
        add_multiple(COLUMN_COUNT, blocks, block * COLUMN_COUNT, weight, mixture, targets[block, 1])
    return mixture


@compile_function
def _backpropagate_mixture(bin_slopes: Any, data: Any, table_size: int) -> Any:
    """Return the slopes with respect to the class weights."""
    row_table = np.zeros(table_size)
    blocks, targets = data.column_blocks, data.column_block_targets.reshape(-1, 2)
    for block in range(len(targets)):
        target, source = targets[block, 0], targets[block, 1]
        start = block * COLUMN_COUNT
        row_table[target] = sum_products(COLUMN_COUNT, blocks, start, bin_slopes, source)
    slopes = np.zeros(len(data.level_widths) * CLASS_COUNT)
    blocks, targets = data.row_blocks, data.row_block_targets.reshape(-1, 2)
    for block in range(len(targets)):
        target, source = targets[block, 0], targets[block, 1]
        add_products(CLASS_COUNT, blocks, block * CLASS_COUNT, row_table, source, slopes, target)
    return slopes


@compile_function
def _compute_cell_likelihood(predictors: Any, data: Any, gradient: Any) -> float:
    level_count = len(data.level_widths)
    bin_count = len(data.support)
    table_size = bin_count // COLUMN_COUNT * int(data.constants[ALL_CLASS_COUNT])
    feature_start = 3 * level_count + SCALAR_COUNT
    features = data.features.reshape(-1, bin_count)

    rises = np.empty(level_count)
    probits = np.empty(level_count)
    spread_squares = np.empty(level_count)
    level_weights = compute_level_weights(predictors, data, rises, probits)
    probabilities = compute_class_probabilities(predictors, data, spread_squares)
    outliers = math.exp(predictors[3 * level_count + VARIANCE_OUTLIERS])
    class_weights = np.empty(level_count * CLASS_COUNT)
    for level in range(level_count):
        for index in range(CLASS_COUNT):
            weight = probabilities[level, index] + outliers * data.variance_outlier_shape[index]
            class_weights[np.uint64(level * CLASS_COUNT + index)] = level_weights[level] * weight

    bin_weights = _mix_classes(class_weights, data, table_size)
    discrepancy = np.zeros(bin_count)
    for feature in range(len(features)):
        coefficient = predictors[feature_start + feature]
        for index in range(bin_count):
            discrepancy[index] += coefficient * features[feature, index]
    exponentiate(discrepancy)
    for index in range(bin_count):
        discrepancy[index] *= data.support[index]
        bin_weights[index] *= discrepancy[index]

    bin_slopes = np.empty(bin_count)
    log_probability = compute_count_likelihood(predictors, data, bin_weights, bin_slopes, gradient)
    for index in range(bin_count):
        bin_weights[index] *= bin_slopes[index]
        bin_slopes[index] *= discrepancy[index]
    for feature in range(len(features)):
        total = 0.0
        for index in range(bin_count):
            total += bin_weights[index] * features[feature, index]
        gradient[feature_start + feature] = total
    class_slopes = _backpropagate_mixture(bin_slopes, data, table_size)
    level_slopes = backpropagate_classes(
        predictors, data, level_weights, probabilities, spread_squares, class_slopes, gradient
    )
    backpropagate_levels(predictors, data, rises, probits, level_slopes, gradient)
    return log_probability


@compile_function
def _add_cluster_likelihood(log_sds: Any, data: Any, gradient: Any) -> float:
    """Return the log density of the clusters' sums of squares, up to a constant."""
    effect_count = int(math.sqrt(len(data.cluster_loadings)))
    log_density = 0.0
    for term in range(len(data.cluster_terms) // 4):
        row = int(data.cluster_terms[4 * term]) * effect_count
        count = data.cluster_terms[4 * term + 1]
        sum_of_squares = data.cluster_terms[4 * term + 2]
        variance = data.cluster_terms[4 * term + 3]
        for effect in range(effect_count):
            variance += data.cluster_loadings[row + effect] * math.exp(2 * log_sds[effect])
        log_density -= (count * math.log(variance) + sum_of_squares / variance) / 2
        slope = (sum_of_squares / variance - count) / variance
        for effect in range(effect_count):
            gradient[effect] += (
                slope * data.cluster_loadings[row + effect] * math.exp(2 * log_sds[effect])
            )
    return log_density


@compile_function
def _add_log_prior(vector: Any, data: Any, gradient: Any) -> float:
    """Return the log prior of the unconstrained `vector`, with its Jacobian, up to a constant."""
    rows = data.prior_rows.reshape(-1, 4)
    log_density = 0.0
    for index in range(len(rows)):
        is_half_normal, location, sd, _ = rows[index]
        if is_half_normal:
            square = (math.exp(vector[index]) / sd) ** 2
            log_density += vector[index] - square / 2
            gradient[index] += 1 - square
        else:
            score = (vector[index] - location) / sd
            log_density -= score**2 / 2
            gradient[index] -= score / sd
    return log_density


@compile_function
def _compute_log_posterior(vector: Any, data: Any, gradient: Any) -> float:
    """Return the log posterior of the unconstrained `vector` up to a constant, and fill `gradient`.

    The cell-level parameters come first, and the clusters' SDs next.
    """
    predictor_count = len(data.design_offset)
    matrix = data.design_matrix.reshape(-1, predictor_count)
    predictors = data.design_offset.copy()
    for column in range(len(matrix)):
        for index in range(predictor_count):
            predictors[index] += matrix[column, index] * vector[column]
    predictor_gradient = np.zeros(predictor_count)
    log_density = _compute_cell_likelihood(predictors, data, predictor_gradient)
    gradient[:] = 0
    for column in range(len(matrix)):
        total = 0.0
        for index in range(predictor_count):
            total += matrix[column, index] * predictor_gradient[index]
        gradient[column] = total
    log_density += _add_cluster_likelihood(vector[len(matrix) :], data, gradient[len(matrix) :])
    return log_density + _add_log_prior(vector, data, gradient)


@compile_function
def compute_log_density(vector: Any, data: Any, gradient: Any) -> float:
    """Return the log posterior in the sampler's coordinates, and fill `gradient`."""
    scales = data.prior_rows[3::4]
    unconstrained = vector.copy()
    for index in range(len(scales)):
        if scales[index]:
            unconstrained[index] = transform_coordinate(vector[index], scales[index])[0]
    log_density = _compute_log_posterior(unconstrained, data, gradient)
    for index in range(len(scales)):
        if scales[index]:
            _, slope, log_slope_derivative = transform_coordinate(vector[index], scales[index])
            gradient[index] = gradient[index] * slope + log_slope_derivative
            log_density += math.log(slope)
    return log_density
