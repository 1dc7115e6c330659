"""Σy from single cells, with draws from a Bayesian bootstrap."""

from dataclasses import replace

import numpy as np

from popnoise.errors import DataError
from popnoise.identify.estimated.cell_estimators import (
    MAX_UNIT_COUNT,
    CellEstimate,
    estimate_unweighted,
    estimate_weighted,
    is_weighting_biased,
)
from popnoise.identify.estimated.informative_errors import check_informative_errors
from popnoise.identify.estimated.measurement import Measurement
from popnoise.identify.estimated.per_cell_table import CellTable
from popnoise.identify.estimated.triangles import entries, matrices
from popnoise.remarks import Remark
from popnoise.results import Floats

CLEAR_MEAN = 4  # standard errors by which a mean must differ from zero to count as nonzero
FARTHER = 2  # the cell that stands for the unseen tail lies this many times as far out
EQUAL_ERRORS_TOLERANCE = 1e-9  # error covariances that differ only by rounding are one
LEAST_RELIABLE = 1e-6  # with a smaller share of the variance left in them, estimates say nothing


def measure(
    table: CellTable, normalize: str, resamples: int, rng: np.random.Generator
) -> Measurement:
    """See docs/theory/estimated-covariances.md. "mean" divides each output by its mean."""
    estimate, steps = _estimate_covariance(table)
    relative = normalize == "mean"
    if relative:
        estimate_means = _require_positive_means(estimate)
        errors = table.errors / entries(np.outer(estimate_means, estimate_means))
        table = replace(table, values=table.values / estimate_means, errors=errors)
        estimate, steps = _estimate_covariance(table)
        steps.insert(0, Remark("outputs-normalised"))
    count, covariance, noise = len(table.values), estimate.covariance, estimate.noise
    freedom = max(estimate.count_effective_units(table.clusters) - 1, 1)
    moves, influence = _draw_deviations(estimate, relative, resamples, rng)
    if table.clusters is not None:
        moves *= np.sqrt((freedom + 2) / rng.chisquare(freedom, (resamples, 1)))
        informative_sizes = estimate.unit_sizes * count / estimate.count_effective_units(None)
        cluster_means = estimate.mean_influence / informative_sizes[:, None]
        moves += _tail(cluster_means, freedom + 1, resamples, rng)
        steps.append(Remark("clusters-resampled", count=int(table.clusters.max()) + 1))
    if table.shrunken:
        gain, noise = _unshrinking(covariance, covariance - noise, table.errors)
        moves, influence = moves @ gain.T, influence @ gain.T
    counts = {"cells": count, "resamples": resamples, "incomplete": table.incomplete}
    means = None
    if not _is_centered(table, estimate):
        means = estimate.means
    else:
        steps.append(Remark("means-unknown"))
    warnings = check_informative_errors(table, estimate)
    text = "".join(f" {step}" for step in [*table.notes, *steps])
    return Measurement(
        covariance,
        covariance + matrices(moves),
        influence.T @ influence / count**2 * (1 + 1 / freedom),
        Remark("from-cells", **counts, steps=text),
        means,
        noise,
        count,
        table.incomplete,
        table.left_out,
        freedom,
        warnings=[*table.warnings, *warnings],
        likelihood=estimate.likelihood,
    )


def _estimate_covariance(table: CellTable) -> tuple[CellEstimate, list[Remark]]:
    """Return the estimate that suits the errors in `table`, and notes on the method."""
    unweighted = estimate_unweighted(table.values, table.errors, table.clusters, table.shrunken)
    if not table.errors.any():
        return unweighted, []
    if table.shrunken:
        return unweighted, [Remark("errors-added")]
    # With equal errors, the likelihood weights the cells equally.
    if np.allclose(table.errors, table.errors[0], rtol=EQUAL_ERRORS_TOLERANCE, atol=0):
        return unweighted, [Remark("errors-removed")]
    weighted = estimate_weighted(table.values, table.errors, table.clusters)
    freedom = max(weighted.count_effective_units(table.clusters) - 1, 1)
    if is_weighting_biased(weighted, unweighted, freedom):
        return unweighted, [Remark("errors-removed"), Remark("errors-value-dependent")]
    return weighted, [Remark("errors-weighted", count=weighted.count_effective_units(None))]


def _draw_deviations(
    estimate: CellEstimate, relative: bool, resamples: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return each draw's deviation from the covariance's `entries`, and the units' influence."""
    count, center = len(estimate.residuals), entries(estimate.covariance)
    i, j = np.tril_indices(len(estimate.means))
    weights = rng.standard_exponential((resamples, len(estimate.unit_sizes)))
    weights /= (weights @ estimate.unit_sizes)[:, None]
    shifts, influence = weights @ estimate.mean_influence, estimate.covariance_influence
    draws = center + weights @ influence - shifts[:, i] * shifts[:, j] * count / (count - 1)
    draws += _tail(estimate.residuals, count, resamples, rng) @ estimate.gain.T
    if relative:
        draws /= (1 + shifts[:, i]) * (1 + shifts[:, j])
        mean_influence = estimate.mean_influence
        influence = influence - center * (mean_influence[:, i] + mean_influence[:, j])
    return draws - center, influence


def _require_positive_means(estimate: CellEstimate) -> Floats:
    variances = np.diag(estimate.covariance + estimate.noise).clip(0)
    if (estimate.means <= CLEAR_MEAN * np.sqrt(variances / len(estimate.residuals))).any():
        raise DataError(
            f'normalize = "mean" needs means clearly above zero, not '
            f'{estimate.means.round(4).tolist()}. Use normalize = "none".'
        )
    return estimate.means


def _is_centered(table: CellTable, estimate: CellEstimate) -> bool:
    """Return whether an output is a random effect: declared so, or shrunken towards zero."""
    if table.centered or not table.shrunken:
        return table.centered
    standard_errors = np.sqrt(np.diag(estimate.covariance) / len(table.values))
    return bool(np.any(np.abs(estimate.means) < CLEAR_MEAN * standard_errors))


def _tail(centred: Floats, count: float, resamples: int, rng: np.random.Generator) -> Floats:
    """Small samples miss the tails, so each draw gains a cell beyond one of the outlying ones."""
    spread = np.linalg.norm(centred, axis=0)
    standard = centred / np.where(spread > 0, spread, 1)
    leverage = np.vecdot(standard @ np.linalg.pinv(standard.T @ standard), standard).clip(0)
    if not leverage.any():
        return np.zeros_like(entries(centred.T @ centred))
    far = FARTHER * centred[rng.choice(len(centred), resamples, p=leverage / leverage.sum())]
    return entries(far[:, :, None] * far[:, None]) * rng.exponential(1 / count, (resamples, 1))


def _unshrinking(covariance: Floats, observed: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """By how much refitting would magnify a change in Σy, and the errors before shrinkage.

    Cells were shrunk towards the fitted Σy itself, so resampling them alone understates its error.
    """
    size, spread = len(covariance), np.sqrt(np.diag(covariance))
    if (
        not spread.all()
        or np.linalg.eigvalsh(observed / np.outer(spread, spread))[0] < LEAST_RELIABLE
    ):
        raise DataError(
            "Some combination of the shrunken estimates does not vary, so they say nothing about "
            "its variance. Give the fitted covariance and its standard errors instead."
        )
    some = matrices(errors[:: len(errors) // MAX_UNIT_COUNT + 1])
    reliability = (np.eye(size) - some @ np.linalg.inv(covariance)).reshape(len(some), -1)
    pairs = (reliability.T @ reliability / len(some)).reshape([size] * 4)
    passed = np.einsum("iajb,kab->kij", pairs, matrices(np.eye(errors.shape[1])), optimize=True)
    noise = covariance @ np.linalg.solve(observed, covariance) - covariance
    return np.linalg.inv(entries(passed).T), (noise + noise.T) / 2
