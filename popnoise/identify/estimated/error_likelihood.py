"""The restricted likelihood (REML) of yᵢ ~ N(μ, Σy + Eᵢ), where each Eᵢ is known.

See docs/theory/estimated-covariances.md.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from popnoise.identify.estimated.triangles import entries, matrices
from popnoise.results import Floats

RIDGE = 1e-4  # times each squared scale; keeps Σy + Eᵢ invertible when both are singular
ZERO_EIGENVALUE = 1e-8  # in squared scales; the rounding error is about 1e-16 / RIDGE²
MAX_ITERATIONS, MAX_STEP_HALVINGS = 100, 8
DEVIANCE_TOLERANCE = 1e-5  # the square of a step, in standard errors, that counts as converged
SCALE_CELL_COUNT, SCALE_ITERATIONS = 10, 20


@dataclass(frozen=True)
class ScoringStep:
    """The likelihood's quadratic approximation at `covariance`."""

    covariance: Floats
    deviance: float
    """-2 log likelihood, up to a constant."""
    target: Floats
    """The approximation's maximum. It need not be semidefinite."""
    information: Floats
    """Maps the `entries` of a change in Σy to those of twice the change in the score."""
    inverse_information: Floats
    means: Floats
    mean_covariance: Floats
    precisions: Floats
    """Wᵢ = (Σy + Eᵢ)⁻¹ for each cell."""
    weighted_residuals: Floats
    """Wᵢ (yᵢ - μ) for each cell."""

    @property
    def metric(self) -> Floats:
        """Maps the `entries` of a change in Σy to independent units of standard error."""
        multiplicity = entries(2 - np.eye(len(self.covariance)))
        fisher_information = multiplicity[:, None] * self.information / 2
        return np.linalg.cholesky(fisher_information).T

    def compute_distance(self, covariance: Floats) -> float:
        """Return the squared distance from `self.covariance`, in standard errors."""
        return float(np.sum((self.metric @ entries(covariance - self.covariance)) ** 2))


@dataclass(frozen=True)
class ErrorLikelihood:
    values: Floats
    errors: Floats
    """Shape (cells, outputs, outputs)."""
    scales: Floats
    """The approximate SD of each output among the cells that measure it well."""

    @classmethod
    def from_cells(cls, values: Floats, errors: Floats) -> Self:
        variances = errors.diagonal(0, 1, 2)
        scales = list(map(_estimate_scale, values.T, variances.T, strict=True))
        return cls(values, errors, np.array(scales))

    @property
    def ridge(self) -> Floats:
        return RIDGE * np.diag(self.scales**2)

    def select_outputs(self, indices: ArrayLike) -> Self:
        """Return the marginal likelihood of the outputs at `indices`."""
        kept = np.asarray(indices)
        return type(self)(self.values[:, kept], self.errors[:, kept][:, :, kept], self.scales[kept])

    def evaluate_step(self, covariance: Floats) -> ScoringStep:
        """Return the Fisher scoring step from a semidefinite `covariance`."""
        ridged = covariance + self.ridge
        totals = ridged + self.errors
        # Unit diagonals keep the factors accurate when errors span many orders of magnitude.
        sds = np.sqrt(totals.diagonal(0, 1, 2))
        factors = np.linalg.cholesky(totals / sds[:, :, None] / sds[:, None])
        whiteners = np.linalg.inv(factors) / sds[:, None]
        precisions = whiteners.mT @ whiteners
        mean_covariance = np.linalg.inv(precisions.sum(axis=0))
        weighted_values = np.vecmat(np.matvec(whiteners, self.values), whiteners)
        means = mean_covariance @ weighted_values.sum(axis=0)
        whitened = np.matvec(whiteners, self.values - means)
        residuals = np.vecmat(whitened, whiteners)

        # The terms in `mean_covariance` account for the estimated mean, as n - 1 does for n.
        leverages = precisions @ mean_covariance @ precisions
        residual_precision = precisions.sum(axis=0) - leverages.sum(axis=0)
        # The second term is the expected effect of adding the ridge to the data too.
        deviance = (
            np.sum(whitened**2)
            + np.sum(residual_precision * self.ridge)
            + 2 * np.log(factors.diagonal(0, 1, 2) * sds / self.scales).sum()
            - np.linalg.slogdet(mean_covariance)[1]
        )
        score = residuals.T @ residuals - residual_precision
        known_mean = _sum_products(precisions, precisions)
        mean_operator = _sum_products(mean_covariance[None], mean_covariance[None])
        information = known_mean - 2 * _sum_products(precisions, leverages)
        information += known_mean @ mean_operator @ known_mean
        diagonal = np.sqrt(np.diag(information))
        scaling = np.outer(diagonal, diagonal)
        inverse_information = np.linalg.inv(information / scaling) / scaling
        change = np.linalg.solve(information / scaling, entries(score) / diagonal) / diagonal
        return ScoringStep(
            covariance,
            float(deviance),
            self.zero_small_eigenvalues(ridged + matrices(change)),
            information,
            inverse_information,
            means,
            mean_covariance,
            precisions,
            residuals,
        )

    def maximize(self, start: Floats, project: Callable[[ScoringStep], Floats]) -> ScoringStep:
        """Return the step at the maximum over a convex set that contains `start`.

        `project` returns the point of that set that is nearest to a step's target.
        """
        step = self.evaluate_step(start)
        for _ in range(MAX_ITERATIONS):
            proposal = project(step)
            if step.compute_distance(proposal) < DEVIANCE_TOLERANCE:
                break
            improved = self._search_line(step, proposal)
            if improved is None:
                break
            step = improved
        return step

    def maximize_semidefinite(self, guess: Floats | None = None) -> ScoringStep:
        """Return the step at the maximum over all covariance matrices, searching from `guess`."""
        start = np.diag(self.scales**2)
        if guess is not None:
            start = _clip_eigenvalues(guess, start)
        return self.maximize(
            start, lambda step: _clip_eigenvalues(step.target, step.mean_covariance)
        )

    def zero_small_eigenvalues(self, matrix: Floats) -> Floats:
        """Remove rounding error, so that a combination of outputs that is constant stays so."""
        units = np.outer(self.scales, self.scales)
        eigenvalues, vectors = np.linalg.eigh(matrix / units)
        eigenvalues[np.abs(eigenvalues) < ZERO_EIGENVALUE] = 0
        return (vectors * eigenvalues) @ vectors.T * units

    def _search_line(self, step: ScoringStep, proposal: Floats) -> ScoringStep | None:
        """Return the first step towards `proposal` that lowers the deviance enough, if any."""
        # Fisher scoring overshoots when the cells are not normal, and would then oscillate.
        required_gain = step.compute_distance(proposal) / 4
        for halvings in range(MAX_STEP_HALVINGS):
            length = 0.5**halvings
            trial = self.evaluate_step(step.covariance + length * (proposal - step.covariance))
            if trial.deviance < step.deviance - length * required_gain:
                return trial
        return None


def _clip_eigenvalues(matrix: Floats, reference: Floats) -> Floats:
    """Return the semidefinite matrix nearest to `matrix`, after whitening by `reference`."""
    eigenvalues, vectors = linalg.eigh(matrix, reference)
    factor = reference @ vectors * np.sqrt(eigenvalues.clip(0))
    return factor @ factor.T


def _sum_products(first: Floats, second: Floats) -> Floats:
    """Return the matrix of D ↦ Σᵢ (Aᵢ D Bᵢ + Bᵢ D Aᵢ) / 2 on `entries`, for symmetric Aᵢ, Bᵢ."""
    rows, columns = np.tril_indices(first.shape[-1])
    index = matrices(np.arange(len(rows), dtype=float)).astype(int)
    moments = entries(first).T @ entries(second)
    moments = (moments + moments.T) / 2
    direct = moments[index[rows][:, rows], index[columns][:, columns]]
    crossed = moments[index[rows][:, columns], index[columns][:, rows]]
    return (direct + crossed) / np.where(rows == columns, 2, 1)


def _estimate_scale(values: Floats, error_variances: Floats) -> float:
    """Return the SD of `values`, weighted by the information that each has on the variance."""
    if not np.ptp(values):
        return float(np.sqrt(error_variances.min()) or 1)
    most_precise = np.argsort(error_variances, kind="stable")[:SCALE_CELL_COUNT]
    variance = values.var()
    if np.ptp(values[most_precise]):
        variance = values[most_precise].var()
    floor = RIDGE * variance
    for _ in range(SCALE_ITERATIONS):
        weights = ((variance + error_variances.min()) / (variance + error_variances)) ** 2
        deviations = values - np.average(values, weights=weights)
        variance = max(np.average(deviations**2, weights=weights), floor)
    return float(np.sqrt(variance))
