"""Basis functions of the discrepancy: a log-linear factor on the bins' probabilities.

A smooth error of G, H or F can bias the moments of a large sample while no single bin shows it.
So the moments that define the noise are among the functions.
"""

import numpy as np
from scipy.special import ndtri

from popnoise.posterior.mixture.bin_moments import AVERAGE, AVERAGE_SQUARE, get_finite_column_edges
from popnoise.posterior.mixture.grid import BinGrid
from popnoise.posterior.mixture.observations import Observations
from popnoise.results import Floats

EXTREME_CELL_COUNT = 5
"""Beyond this many of the most extreme cells, a moment's function grows only logarithmically."""
MAX_RESIDUAL = 3.5
MIN_RANK = 0.01
PROJECTION_RIDGE = 12
"""Multiplies the priors' precisions, so that only well-determined directions are projected out."""


def compute_moment_features(observations: Observations, is_single: bool) -> Floats:
    """Return the bins' moments, standardised over the cells."""
    moments = observations.moments
    if is_single:
        moments = moments[[AVERAGE, AVERAGE_SQUARE]]
    cell_count = observations.bin_counts.sum()
    weights = observations.bin_counts / cell_count
    fraction = min(EXTREME_CELL_COUNT / cell_count, 0.1)
    probabilities = [fraction, 1 - fraction]
    features = []
    for values in moments:
        limits = np.quantile(values, probabilities, weights=weights, method="inverted_cdf")
        clipped = values.clip(*limits)
        extent = max(abs(limits - weights @ clipped).max(), 1e-9 * abs(values).max(), 1e-300)
        excess = (values - clipped) / extent
        feature = clipped / extent + np.sign(excess) * np.log1p(abs(excess))
        feature -= weights @ feature
        features.append(feature / max(np.sqrt(weights @ feature**2), 1e-3))
    return np.array(features)


def compute_hermite_features(grid: BinGrid, row_weights: Floats, degree: int) -> Floats:
    """Return a Hermite polynomial of the difference: alone, and times the average's normal score.

    Degrees 1, 3 and 4 change the difference's mean, skewness and kurtosis.
    """
    edges = get_finite_column_edges(grid)
    residuals = ((edges[1:] + edges[:-1]) / 2).clip(-MAX_RESIDUAL, MAX_RESIDUAL)
    polynomial = np.polynomial.HermiteE.basis(degree)(residuals)
    polynomial /= np.sqrt(np.arange(1, degree + 1).prod())
    ranks = np.cumsum(row_weights) - row_weights / 2
    scores = ndtri(ranks.clip(MIN_RANK, 1 - MIN_RANK))
    return np.array([np.tile(polynomial, len(scores)), np.outer(scores, polynomial).ravel()])


def orthogonalize_features(
    features: Floats, scores: Floats, expected_counts: Floats, precisions: Floats, counts: Floats
) -> Floats:
    """Return `features` less their regression on the other parameters' `scores` in each bin.

    This is Plumlee's (2017) orthogonal discrepancy. Without it, the discrepancy and the parameters
    trade off along a curved ridge that NUTS cannot follow.
    """
    weighted_scores = scores * expected_counts
    information = weighted_scores @ scores.T + PROJECTION_RIDGE * np.diag(precisions)
    coefficients = np.linalg.solve(information, weighted_scores @ features.T)
    residuals = features - coefficients.T @ scores
    occupied = residuals[:, counts > 0]
    # Scores grow without bound in bins far from any cell.
    return residuals.clip(occupied.min(axis=1)[:, None], occupied.max(axis=1)[:, None])
