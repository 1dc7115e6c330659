"""From the moments of the measured values to intrinsic and extrinsic noise."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from popnoise.cells.prepared import Cells
from popnoise.cells.sample import Sample, along
from popnoise.moments.influence import covariance, on_means
from popnoise.moments.intervals import variances_of
from popnoise.moments.student import critical_value
from popnoise.posterior.mixture.array_backend import Array, Backend
from popnoise.posterior.mixture.observations import Observations
from popnoise.posterior.mixture.parameters import Parameter
from popnoise.results import Floats


class NetMoments(NamedTuple):
    average: Array
    difference: Array
    covariance: Array
    """Of the average and the difference."""
    difference_variance: Array
    shared_variance: Array
    """The covariance of the two reporters."""


MOMENT_COUNT = len(NetMoments._fields)
DIFFERENCE_VARIANCE, SHARED_VARIANCE = 3, 4
FROM_POWERS = np.eye(MOMENT_COUNT)[[0, 1, 3, 4, 2]]
FROM_POWERS[SHARED_VARIANCE, 4] = -0.25
UNBLANKED_ERROR = 0.2
"""The prior SD of the background's covariance without a blank, in SEs of a zero covariance."""
LOWEST_SCORE = -7.0  # below this, a normal tail probability loses its precision


@dataclass(frozen=True, eq=False)
class Background:
    """A normal prior on what the measured moments hold besides the signal's.

    It is truncated so that the signal's variances are positive.
    """

    moments: Floats
    error_factor: Floats
    """The Cholesky factor of the prior's covariance."""
    uncertain_indices: list[int]
    origin: Floats
    variance_factor: float
    """The correction for the degrees of freedom that size covariates use."""
    by_mean: bool
    scaled: bool
    is_single: bool

    @property
    def parameter(self) -> Parameter:
        return Parameter("background_error", "Normal", 0, 1, len(self.uncertain_indices))

    def subtract(self, xp: Backend, raw_moments: Array, scores: Array) -> NetMoments:
        """Return the signal's moments, given standard normal `scores` of the background's."""
        average, difference, average_square, product, difference_square = (
            raw_moments[..., index] for index in range(MOMENT_COUNT)
        )
        difference_variance = difference_square - difference**2
        shared_variance = average_square - average**2 - difference_variance / 4
        signal = [
            average + self.origin[0],
            difference + self.origin[1],
            self.variance_factor * (product - average * difference),
            self.variance_factor * difference_variance,
            self.variance_factor * shared_variance,
        ]
        signal = [value - mean for value, mean in zip(signal, self.moments, strict=True)]
        for position, index in enumerate(self.uncertain_indices):
            error = scores[..., position]
            if index >= DIFFERENCE_VARIANCE:
                limit = signal[index] / self.error_factor[position, position]
                margin = _compute_truncated_margin(xp, error, limit)
                signal[index] = margin * self.error_factor[position, position]
                error = limit - margin
            else:
                signal[index] = signal[index] - self.error_factor[position, position] * error
            for later in range(position + 1, len(self.uncertain_indices)):
                shift = self.error_factor[later, position] * error
                signal[self.uncertain_indices[later]] = (
                    signal[self.uncertain_indices[later]] - shift
                )
        return NetMoments(*signal)

    def compute_noise(self, xp: Backend, signal: NetMoments) -> tuple[Array, Array, Array]:
        """Return extrinsic and intrinsic noise, and the factor that scaled them."""
        average, difference, cross, difference_variance, shared_variance = signal
        first_mean = average + difference / 2
        second_mean = average - difference / 2
        factor = 1 + 0 * average
        if self.scaled or self.by_mean:
            factor = 1 / abs(first_mean * second_mean)
        intrinsic = difference_variance / 2
        if self.by_mean and not self.is_single:
            # Each reporter is divided by its mean in the population, not in the sample.
            average_variance = shared_variance + difference_variance / 4
            limit = xp.sqrt(average_variance * difference_variance)
            intrinsic = average**2 * intrinsic + difference**2 * average_variance / 2
            intrinsic = factor * (intrinsic - average * difference * xp.clip(cross, -limit, limit))
        return factor * shared_variance, factor * intrinsic, factor


def _compute_truncated_margin(xp: Backend, score: Array, limit: Array) -> Array:
    """Return `limit` less the matching quantile of a standard normal that is truncated there."""
    bounded = xp.clip(limit, LOWEST_SCORE, np.inf)
    margin = bounded - xp.ndtri(xp.ndtr(score) * xp.ndtr(bounded))
    # Far in the tail, the margin is exponential with a rate of −limit.
    return margin * LOWEST_SCORE / xp.clip(limit, -np.inf, LOWEST_SCORE)


def describe_background(cells: Cells, observations: Observations) -> Background:
    sample = cells.sample
    moments = np.zeros(MOMENT_COUNT)
    errors = FROM_POWERS @ observations.moment_errors @ FROM_POWERS.T
    variance_factor = 1.0
    if cells.blank is not None:
        blank = cells.blank.moments
        moments[2:] = (blank.first - blank.second) / 2, blank.difference, blank.shared
        errors += _compute_blank_errors(cells, cells.blank)
    if sample.size is not None:
        errors[:2, :2] += _compute_size_errors(cells)
        variance_factor = (sample.n - 1) / (sample.n - 1 - len(sample.size))
    if cells.drifts is not None:
        shifts = variances_of(cells).drift_shifts() * cells.scale * np.array([[2], [1]])
        errors[3:, 3:] += shifts @ shifts.T

    noise_variance = sample.moments.difference / 2
    if cells.single:
        noise_variance = 1e-3 * sample.moments.first
    errors[SHARED_VARIANCE, SHARED_VARIANCE] += (UNBLANKED_ERROR * noise_variance) ** 2 / sample.n
    indices = np.flatnonzero(np.diagonal(errors) > 0).tolist()
    errors = errors[np.ix_(indices, indices)]
    errors += 1e-6 * np.diag(np.diagonal(errors))  # a blank of few clusters has a low rank
    return Background(
        moments=moments,
        error_factor=np.linalg.cholesky(errors),
        uncertain_indices=indices,
        origin=observations.origin,
        variance_factor=variance_factor,
        by_mean=cells.by_mean,
        scaled=cells.scaled,
        is_single=cells.single,
    )


def _compute_blank_errors(cells: Cells, blank: Sample) -> Floats:
    """Return the sampling covariance of the blank's moments, widened as Student's t is."""

    def compute_influences(
        part: Sample, block: slice, first: Floats, second: Floats
    ) -> list[Floats]:
        on_first, on_second = on_means(cells, part, block, first, second)
        means = [(on_first + on_second) / 2, on_first - on_second]
        return [*means, (first**2 - second**2) / 2, (first - second) ** 2, first * second]

    widening = critical_value(0.95, blank.degrees_of_freedom) / critical_value(0.95)
    return widening**2 * covariance(blank, compute_influences)


def _compute_size_errors(cells: Cells) -> Floats:
    """Return the error that the sample's mean size adds to the mean average and difference."""

    def compute_influences(
        part: Sample, block: slice, first: Floats, second: Floats
    ) -> list[Floats]:
        assert cells.slopes is not None
        assert part.size is not None
        on_first, on_second = (along(slopes, part.size[:, block]) for slopes in cells.slopes)
        return [(on_first + on_second) / 2, on_first - on_second]

    return covariance(cells.sample, compute_influences)
