"""The normal model's log posterior and its gradient in NumPy, which needs no compilation."""

from collections.abc import Collection

import numpy as np

from popnoise.posterior.fitted_model import rotate_cells
from popnoise.posterior.models import normal
from popnoise.results import Floats


class NormalDensity:
    """A density of `mean` and the logarithms of the other `PARAMETERS`, up to a constant.

    It leaves out the priors of the parameters in `excluded_priors`.
    """

    def __init__(self, model: normal.NormalModel, excluded_priors: Collection[str]) -> None:
        self._model = model
        self._average, difference = rotate_cells(model.cells)
        self._squared_difference = difference**2
        self._has_prior = np.array([name not in excluded_priors for name in normal.PARAMETERS])
        spread = normal.SPREAD_PRIOR_SHAPE / normal.SPREAD_PRIOR_RATE
        logarithms = np.log([model.reporter_sd, model.half_difference_variance, spread])
        self.initial_vector = np.array([model.sample_mean, *logarithms])

    def evaluate(self, vector: Floats, /) -> tuple[float, Floats]:
        log_likelihood, gradient = self._evaluate_likelihood(vector)
        log_priors, prior_slopes = self._evaluate_priors(vector)
        log_density = log_likelihood + log_priors[self._has_prior].sum()
        return log_density, gradient + prior_slopes * self._has_prior

    def _evaluate_likelihood(self, vector: Floats) -> tuple[float, Floats]:
        mean_sd, average_variance, spread = np.exp(vector[1:])
        variances = normal.compute_variances(average_variance, spread, normal.NODE_SCORES)
        average_variances = mean_sd**2 + variances / 2

        # A node's log density is linear in these statistics of a cell.
        deviation = self._average - vector[0]
        statistics = np.array([np.ones_like(deviation), deviation**2, self._squared_difference])
        constants = normal.NODE_LOG_WEIGHTS - np.log(average_variances * variances) / 2
        coefficients = np.array([constants, -0.5 / average_variances, -0.25 / variances])
        log_densities = coefficients.T @ statistics
        peaks = log_densities.max(axis=0)
        log_densities -= peaks
        densities = np.exp(log_densities, out=log_densities)
        totals = densities.sum(axis=0)
        log_likelihood = peaks.sum() + np.log(totals).sum()

        # Sums over cells, weighted by the probability that a cell belongs to each node.
        weighted = np.vstack([statistics, deviation]) / totals
        counts, squared_deviations, squared_differences, deviations = weighted @ densities.T
        by_average_variance = (squared_deviations / average_variances - counts) / 2
        by_average_variance /= average_variances
        by_log_variance = squared_differences / (4 * variances) - counts / 2
        by_log_variance += by_average_variance * variances / 2
        gradient = [
            np.sum(deviations / average_variances),
            2 * mean_sd**2 * by_average_variance.sum(),
            by_log_variance.sum(),
            by_log_variance @ (spread * normal.NODE_SCORES - spread**2),
        ]
        return log_likelihood, np.array(gradient)

    def _evaluate_priors(self, vector: Floats) -> tuple[Floats, Floats]:
        """Return each element's default log prior, with its Jacobian, and its derivative."""
        model = self._model
        mean, log_mean_sd, log_variance, log_spread = vector
        mean_score = (mean - model.sample_mean) / model.reporter_sd
        sd_score = np.exp(log_mean_sd) / (2 * model.reporter_sd)
        variance_score = log_variance - np.log(model.half_difference_variance)
        variance_score /= normal.VARIANCE_PRIOR_LOG_SD
        scaled_spread = normal.SPREAD_PRIOR_RATE * np.exp(log_spread)
        log_priors = [
            -(mean_score**2) / 2,
            log_mean_sd - sd_score**2 / 2,
            -(variance_score**2) / 2,
            normal.SPREAD_PRIOR_SHAPE * log_spread - scaled_spread,
        ]
        slopes = [
            -mean_score / model.reporter_sd,
            1 - sd_score**2,
            -variance_score / normal.VARIANCE_PRIOR_LOG_SD,
            normal.SPREAD_PRIOR_SHAPE - scaled_spread,
        ]
        return np.array(log_priors), np.array(slopes)
