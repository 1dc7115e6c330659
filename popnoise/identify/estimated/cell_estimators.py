"""Σy from single cells: with equal weights, or by maximum likelihood with each cell's errors."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, stats

from popnoise.bias import is_material
from popnoise.data.values import Integers
from popnoise.identify.estimated.error_likelihood import ErrorLikelihood
from popnoise.identify.estimated.triangles import entries, matrices
from popnoise.results import Floats

MAX_UNIT_COUNT = 4000  # more cells or clusters are resampled in this many random pools
BLOCK_SIZE = 2**21  # numbers held at once while cells are summed
HAUSMAN_SIGNIFICANCE = 0.01
MAX_STANDARD_ERROR_RATIO = 3  # equal weights are no alternative if they are less precise than this


@dataclass(frozen=True)
class CellEstimate:
    """An estimate with its influence functions, summed over each unit that is resampled."""

    means: Floats
    covariance: Floats
    noise: Floats
    """The error covariance of a typical cell."""
    unit_sizes: Floats
    mean_influence: Floats
    covariance_influence: Floats
    """On the `entries` of `covariance`. Divided by the cell count, it is a unit's contribution."""
    residuals: Floats
    """A cell adds `gain` times the `entries` of its residual's outer product to the influence."""
    gain: Floats
    weights: Floats
    """Each cell's relative information on each variance, or one column for all variances."""
    likelihood: ErrorLikelihood | None = None

    @property
    def influence(self) -> Floats:
        """Each unit's contribution to the means, and then to the `entries` of the covariance."""
        return np.c_[self.mean_influence, self.covariance_influence] / len(self.residuals)

    @property
    def standard_errors(self) -> Floats:
        """Of the means, and then of the `entries` of the covariance."""
        return np.linalg.norm(self.influence, axis=0)

    def count_effective_units(self, clusters: Integers | None) -> float:
        """Return Kish's effective number of cells or clusters, for the least informed variance."""
        weights = self.weights
        if clusters is not None:
            weights = np.column_stack([np.bincount(clusters, column) for column in weights.T])
        return float(np.min(weights.sum(axis=0) ** 2 / (weights**2).sum(axis=0)))


def estimate_unweighted(
    values: Floats, errors: Floats, clusters: Integers | None, shrunken: bool
) -> CellEstimate:
    """Return the sample covariance less the mean of `errors`, or plus it if `shrunken`."""
    count, means = len(values), values.mean(axis=0)
    centered = np.where(np.ptp(values, axis=0) > 0, values - means, 0)
    corrections = -errors
    if shrunken:
        corrections = errors
    covariance = centered.T @ centered / (count - 1) + matrices(corrections.mean(axis=0))
    sizes, sums, products = _sum_by_unit(centered, corrections, clusters)
    return CellEstimate(
        means=means,
        covariance=covariance,
        noise=matrices(errors.mean(axis=0)),
        unit_sizes=sizes,
        mean_influence=sums,
        covariance_influence=products,
        residuals=centered,
        gain=np.eye(errors.shape[1]),
        weights=np.ones((count, 1)),
    )


def estimate_weighted(values: Floats, errors: Floats, clusters: Integers | None) -> CellEstimate:
    """Return the restricted maximum likelihood estimate for cells that were fitted one by one."""
    count = len(values)
    likelihood = ErrorLikelihood.from_cells(values, matrices(errors))
    step = likelihood.maximize_semidefinite()
    excess = step.target - step.covariance - likelihood.ridge
    expected_products = step.precisions + step.precisions @ excess @ step.precisions
    sizes, sums, products = _sum_by_unit(
        step.weighted_residuals, -entries(expected_products), clusters
    )
    gain = (count - 1) * step.inverse_information
    harmonic_mean_total = likelihood.zero_small_eigenvalues(
        count * step.mean_covariance - likelihood.ridge
    )
    leverages = (step.mean_covariance @ step.precisions @ step.mean_covariance).diagonal(0, 1, 2)
    return CellEstimate(
        means=step.means,
        covariance=step.target,
        noise=harmonic_mean_total - step.target,
        unit_sizes=sizes,
        mean_influence=count * sums @ step.mean_covariance,
        covariance_influence=products @ gain.T,
        residuals=step.weighted_residuals,
        gain=gain,
        weights=(leverages / leverages.max(axis=0)) ** 2,
        likelihood=likelihood,
    )


def is_weighting_biased(weighted: CellEstimate, unweighted: CellEstimate, freedom: float) -> bool:
    """Return whether Hausman's test shows that the cells' errors depend on their true values.

    Only `unweighted` is consistent then. It must also be precise enough to replace `weighted`.
    """
    with np.errstate(over="ignore"):
        if np.any(unweighted.standard_errors > MAX_STANDARD_ERROR_RATIO * weighted.standard_errors):
            return False
    differences = np.r_[
        weighted.means - unweighted.means, entries(weighted.covariance - unweighted.covariance)
    ]
    spreads = np.linalg.norm(weighted.influence - unweighted.influence, axis=0)
    critical_value = stats.t.isf(HAUSMAN_SIGNIFICANCE / 2 / len(differences), freedom)
    significant = np.abs(differences) > critical_value * spreads
    return bool(significant.any()) and is_material(differences, weighted.standard_errors)


def _sum_by_unit(
    residuals: Floats, corrections: Floats, clusters: Integers | None
) -> tuple[Floats, Floats, Floats]:
    """Return each unit's size, sum of residuals, and centered sum of corrected outer products."""
    count = len(residuals)
    units = clusters
    if units is None:
        units = np.arange(count)
    if units.max() >= MAX_UNIT_COUNT:
        units = np.random.default_rng(0).permutation(units.max() + 1)[units] % MAX_UNIT_COUNT
    membership = sparse.csc_array((np.ones(count), units, np.arange(count + 1)))
    i, j = np.tril_indices(residuals.shape[1])
    products = np.zeros((membership.shape[0], len(i)))
    corrections = np.broadcast_to(corrections, (count, len(i)))
    block_rows = BLOCK_SIZE // len(i)
    for start in range(0, count, block_rows):
        rows = slice(start, start + block_rows)
        outer = residuals[rows, i] * residuals[rows, j] * (count / (count - 1))
        products += membership[:, rows] @ (outer + corrections[rows])
    sizes = membership.sum(axis=1)
    return sizes, membership @ residuals, products - np.outer(sizes, products.sum(axis=0) / count)
