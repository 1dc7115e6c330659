"""The population's departure from the mixture: a gamma factor on each category's probability.

The likelihood integrates the factors out, so the counts are negative binomial. Given the counts
the factors are gamma again. That conditional distribution is written here as a function of
standard normal variables, which NUTS samples with the other parameters.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from popnoise.posterior.mixture.array_backend import Array, Backend
from popnoise.posterior.mixture.bin_moments import AVERAGE_SQUARE, DIFFERENCE_SQUARE
from popnoise.posterior.mixture.expression import CellPopulation
from popnoise.posterior.mixture.observations import Observations
from popnoise.posterior.mixture.parameters import Parameter
from popnoise.results import Floats

SHAPE_OFFSET = 0.02
"""Added to each factor's shape, so that misfit elsewhere does not empty an unobserved tail."""
OUTLIER_LEVEL = 0.01
"""A cell is an outlier if fewer than this many are expected with a difference as large."""
OUTLIER_SHAPE_RATIO = 1e-8  # to the expected count
MIN_LEVERAGE = 0.02
"""Bins in which one cell adds less than this fraction to each sum of squares form one group."""
LEVERAGE_RATIO = 3  # between consecutive bands
BAND_COUNT = 6
LOW_LEVERAGE_KEY = 0


@dataclass(frozen=True, eq=False)
class CategoryGroups:
    """Categories of similar leverage share one gamma variable, by Satterthwaite's approximation.

    The variation within the groups changes the moments little, and has its normal limit.
    """

    observations: Observations
    membership: Floats
    """Whether each category (rows) belongs to each group."""
    error_factor: Floats
    """A square root of the covariance that sampling within the groups adds to the moments."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (
            Parameter("group_error", "Normal", 0, 1, self.membership.shape[1]),
            Parameter("within_group_error", "Normal", 0, 1, len(self.error_factor)),
        )

    def compute_moments(
        self,
        xp: Backend,
        values: Mapping[str, Array],
        population: CellPopulation,
        count_weight: Array,
    ) -> Array:
        """Return the population's mean of each of `compute_powers`.

        The factors are conditional on the counts if `count_weight` is 1, and not if it is 0.
        """
        observations = self.observations
        rates = population.shapes + count_weight * population.expected_counts
        mean_factors = (population.shapes + count_weight * observations.counts) / rates
        means = mean_factors * population.expected_counts
        variances = means * population.expected_counts / rates

        group_variances = variances @ self.membership
        group_shapes = (means @ self.membership) ** 2 / group_variances
        gammas = xp.gammaincinv(group_shapes, xp.ndtr(values["group_error"]))
        factors = mean_factors * ((gammas / group_shapes) @ self.membership.T)
        weights = population.bin_probabilities * spread_factors(observations, factors)
        moments = weights @ observations.moments.T / weights.sum(axis=-1, keepdims=True)

        relative_variance = group_variances.sum(axis=-1, keepdims=True) / observations.counts.sum()
        errors = values["within_group_error"] @ self.error_factor
        return moments + xp.sqrt(relative_variance) * errors


def compute_shape_terms(
    population: CellPopulation, observations: Observations
) -> tuple[Floats, Floats]:
    """Return the weight and the offset of each factor's shape, given a preliminary fit.

    Shapes that depended on the other parameters would bias the mixture towards its sparse bins.
    """
    counts = observations.counts
    expected_counts = population.expected_counts
    bins = np.argsort(-observations.moments[DIFFERENCE_SQUARE])
    tail_counts = counts.sum() * np.cumsum(population.bin_probabilities[bins])
    outlier_bins = bins[(tail_counts < OUTLIER_LEVEL) & (observations.bin_counts[bins] > 0)]
    # A diffuse factor lets an outlier keep its weight, where the mixture would discount it.
    is_outlier = np.isin(np.arange(len(counts)), observations.bin_categories[outlier_bins])
    weights = np.where(is_outlier, 0, expected_counts / counts.sum())
    return weights, np.where(is_outlier, OUTLIER_SHAPE_RATIO * expected_counts, SHAPE_OFFSET)


def spread_factors(observations: Observations, factors: Array) -> Array:
    """Return a factor for each bin, given one for each category."""
    bin_factors = factors[..., observations.bin_categories] * observations.uncensored_fractions
    censored_count = len(observations.censored_fractions)
    if censored_count:
        bin_factors = bin_factors + factors[..., -censored_count:] @ observations.censored_fractions
    return bin_factors


def draw_bin_factors(population: CellPopulation, observations: Observations) -> Floats:
    """Draw each category's factor given the counts, for what the groups are too coarse for."""
    # NumPy never changes this generator's stream, so a stored posterior keeps its numbers.
    rng = np.random.RandomState(0)
    gammas = rng.standard_gamma(population.shapes + observations.counts)
    return spread_factors(observations, gammas / (population.shapes + population.expected_counts))


def compute_predictive_probabilities(population: CellPopulation, counts: Floats) -> Floats:
    """Return the probability of a cell's category, given all the other cells."""
    scales = population.expected_counts / (population.shapes + population.expected_counts)
    total = ((population.shapes + counts) * scales).sum(axis=-1, keepdims=True)
    other_counts = np.maximum(counts - 1, 0)
    return (population.shapes + other_counts) * scales / (total - (counts - other_counts) * scales)


def group_categories(observations: Observations) -> CategoryGroups:
    # Negative keys remain only for the censored categories, so each is a group of its own.
    category_keys = -1 - np.arange(len(observations.counts))
    category_keys[observations.bin_categories] = _classify_bins(observations)
    category_keys[: len(observations.blank_counts)] = LOW_LEVERAGE_KEY  # the dark rows
    keys, groups = np.unique(category_keys, return_inverse=True)
    error_factor = _compute_error_factor(observations, groups[observations.bin_categories])
    return CategoryGroups(observations, np.eye(len(keys))[groups], error_factor)


def _classify_bins(observations: Observations) -> NDArray[np.intp]:
    """Return a key for each bin: its band of leverage, and whether the difference causes that."""
    squares = observations.moments[[AVERAGE_SQUARE, DIFFERENCE_SQUARE]]
    sums_of_squares = squares @ observations.bin_counts
    leverages = squares / np.maximum(sums_of_squares, 1e-100)[:, None]
    band_edges = MIN_LEVERAGE * LEVERAGE_RATIO ** np.arange(BAND_COUNT)
    bands = np.searchsorted(band_edges, leverages.max(axis=0))
    return np.where(bands > 0, 2 * bands + leverages.argmax(axis=0), LOW_LEVERAGE_KEY)


def _compute_error_factor(observations: Observations, bin_groups: NDArray[np.intp]) -> Floats:
    counts = observations.bin_counts
    group_counts = np.maximum(np.bincount(bin_groups, counts), 1)
    deviations = observations.moments.copy()
    for values in deviations:
        group_means = np.bincount(bin_groups, counts * values) / group_counts
        values -= group_means[bin_groups]
    covariance = (deviations * counts) @ deviations.T / max(counts.sum(), 1) ** 2
    # The moments differ in scale, and some are constant with one reporter.
    sds = np.sqrt(np.diagonal(covariance))
    divisors = np.where(sds > 0, sds, 1)
    eigenvalues, directions = np.linalg.eigh(covariance / np.outer(divisors, divisors))
    # The symmetric root is unique, so stored draws keep their meaning on any machine.
    root = (directions * np.sqrt(eigenvalues.clip(0))) @ directions.T
    return root * sds
