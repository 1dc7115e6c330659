"""Rows of a table of cells that would bias Σy: failed fits, placeholders and repeated cells."""

import math
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from popnoise.bias import is_material, require_accepted
from popnoise.data.values import Integers
from popnoise.errors import DataError
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask

ROUNDING_TOLERANCE = 1e-3  # how far an error correlation matrix may be from semidefinite
MIN_EIGENVALUE = 1e-13  # of an error correlation matrix; a smaller one is floating-point noise
COLLAPSED_VARIANCE_RATIO = 1e-12  # to the first decile of the error variances
OUTLIER_SDS = 8
MAX_CONDITIONAL_VARIANCE_RATIO = 10  # to the population variance, which bounds it in theory
MAX_DESIGN_EFFECT = 1.25  # lowers the coverage of a 95% interval to 92%
MIN_DISTINCT_RUN_FRACTION = 0.9
REPEAT_SIGNIFICANCE = 1e-4
MAX_LISTED_ROWS = 11  # one more than a remark shows, so that its list ends with an ellipsis


def find_unobserved_subjects(
    values: Floats, covariances: Floats, shrunken: bool, centered: bool
) -> Mask:
    """Return the placeholder rows that a mixed-effects fit writes for subjects without data."""
    error_free = np.broadcast_to(~covariances.any(axis=(1, 2)), len(values))
    if shrunken and error_free.any() and not np.ptp(values[error_free], axis=0).any():
        return error_free
    return centered & error_free & ~values.any(axis=1)


def find_invalid_errors(covariances: Floats, cell_count: int) -> Mask:
    """Return the cells whose error covariance is not finite, symmetric and semidefinite."""
    finite = np.isfinite(covariances).all(axis=(1, 2))
    correlations = _standardize_covariances(np.where(finite[:, None, None], covariances, 0))[0]
    invalid = ~finite | (
        np.abs(correlations - correlations.mT).max(axis=(1, 2)) > ROUNDING_TOLERANCE
    )
    invalid |= np.linalg.eigvalsh(correlations)[:, 0] < -ROUNDING_TOLERANCE
    if invalid.all():
        raise DataError(
            f"The error covariances are not symmetric and semidefinite in any row, such as the "
            f"first: {covariances[0].tolist()}. Check the order of their entries."
        )
    return np.broadcast_to(invalid, cell_count)


def find_diverged_estimates(values: Floats, covariances: Floats) -> Mask:
    """Return the entries of `values` that are far outliers with an error variance of about zero.

    The pseudo-inverse of the Hessian gives that variance to a parameter whose fit diverged.
    """
    variances = np.abs(covariances.diagonal(0, 1, 2))
    collapsed = variances < COLLAPSED_VARIANCE_RATIO * np.quantile(variances, 0.1, axis=0)
    spreads = stats.median_abs_deviation(values, scale="normal")
    outlying = np.abs(values - np.median(values, axis=0)) > OUTLIER_SDS * spreads
    return collapsed & outlying


def report_diverged_estimates(diverged: Mask, rows: pd.Index, accept: Collection[str]) -> Remark:
    """Return the warning that the `diverged` rows have an output that gets no weight.

    Raises:
        BiasError: They are numerous enough to change a variance materially.
    """
    remark = _describe_rows("estimates-diverged", diverged, rows)
    if _is_fraction_material(diverged):
        return require_accepted(remark, accept)
    return remark


def report_failed_fits(failed: Mask, rows: pd.Index, accept: Collection[str]) -> Remark:
    """Return the warning that the `failed` rows were left out.

    Raises:
        BiasError: They are numerous enough to change a variance materially.
    """
    if _is_fraction_material(failed):
        return require_accepted(_describe_rows("errors-invalid", failed, rows), accept)
    return _describe_rows("fits-failed", failed, rows)


def _describe_rows(code: str, selected: Mask, rows: pd.Index) -> Remark:
    labels = rows[selected].tolist()
    return Remark(code, count=len(labels), total=len(selected), rows=labels)


def _is_fraction_material(selected: Mask) -> bool:
    """Compare the fraction of `selected` rows with the relative standard error of a variance."""
    return is_material(selected.mean(), math.sqrt(2 / len(selected)))


def repair_rounding(covariances: Floats) -> Floats:
    """Return `covariances` with each negative eigenvalue reflected.

    Beside a huge variance, such an eigenvalue shows the size of the rounding error, so setting it
    to zero would claim an exact measurement.
    """
    has_error = covariances.diagonal(0, 1, 2) != 0
    symmetric = (covariances + covariances.mT) / 2 * has_error[:, :, None] * has_error[:, None]
    correlations, sds = _standardize_covariances(symmetric)
    eigenvalues, vectors = np.linalg.eigh(correlations)
    increments = np.maximum(np.abs(eigenvalues), MIN_EIGENVALUE) - eigenvalues
    factors = (sds * has_error)[:, :, None] * vectors * np.sqrt(increments)[:, None]
    return symmetric + factors @ factors.mT


def _standardize_covariances(covariances: Floats) -> tuple[Floats, Floats]:
    """Return the correlation matrices and the SDs. An SD of zero is replaced by the greatest."""
    sds = np.sqrt(np.abs(covariances.diagonal(0, 1, 2)))
    sds = np.where(sds > 0, sds, sds.max(axis=1, keepdims=True))
    sds[sds == 0] = 1
    return covariances / sds[:, :, None] / sds[:, None], sds


def check_conditional_variances(
    values: Floats,
    covariances: Floats,
    rows: pd.Index,
    outputs: Sequence[str],
    accept: Collection[str],
) -> list[Remark]:
    """Refuse shrunken estimates whose conditional variance far exceeds the population's."""
    count = len(values)
    variances = np.broadcast_to(covariances.diagonal(0, 1, 2), values.shape)
    totals = values.var(axis=0) + np.median(variances, axis=0)
    for name, column, total in zip(outputs, variances.T, totals, strict=True):
        excessive = column > MAX_CONDITIONAL_VARIANCE_RATIO * total
        if is_material(column[excessive].sum() / count, total * math.sqrt(2 / count)):
            labels = rows[excessive].tolist()
            remark = Remark("error-dominant", cell=labels[0], rows=labels, output=name)
            return [require_accepted(remark, accept)]
    return []


def check_repeated_rows(
    values: Floats, clusters: Integers | None, rows: pd.Index, accept: Collection[str]
) -> list[Remark]:
    """Refuse runs of identical rows, unless they share a cluster or are ties of discrete data."""
    repeats = (values[1:] == values[:-1]).all(axis=1)
    if clusters is not None:
        repeats &= clusters[1:] != clusters[:-1]
    starts = np.flatnonzero(np.r_[True, ~repeats])
    run_lengths = np.diff(starts, append=len(values))
    design_effect = float(run_lengths @ run_lengths / len(values))
    if design_effect <= MAX_DESIGN_EFFECT:
        return []
    # Discrete values recur in separate runs, and repeat by chance.
    frequencies = np.unique(values, axis=0, return_counts=True)[1] / len(values)
    p_value = stats.binom.sf(repeats.sum() - 1, len(repeats), min(frequencies @ frequencies, 1))
    if len(frequencies) < MIN_DISTINCT_RUN_FRACTION * len(starts) or p_value > REPEAT_SIGNIFICANCE:
        return []
    remark = Remark(
        "rows-repeat",
        share=float(repeats.mean()),
        rows=rows[1:][repeats][:MAX_LISTED_ROWS].tolist(),
        factor=math.sqrt(design_effect),
    )
    steps = np.diff(values, axis=0)
    monotonic = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    if (monotonic & steps.any(axis=0)).any():  # sorting makes ties adjacent too
        return [remark]
    return [require_accepted(remark, accept)]
