"""Dependence between cells that the order of the rows shows, and clusters that allow for it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from popnoise.bias import require_accepted
from popnoise.cells.gathering import Gathered
from popnoise.cells.sample import BLOCK, Sample
from popnoise.remarks import Remark
from popnoise.results import Floats

MIN_ROW_COUNT = 40
MIN_DESIGN_EFFECT = 1.25
"""Ignoring this factor on the variance lowers the coverage of a 95% interval to 92%."""
TREND_DEGREE = 3
MIN_RANK_SCATTER = 0.05
"""Ranks that scatter less about their trend, as a fraction of the row count, were sorted."""
MIN_SORTED_STEP_SHARE = 0.2
DETECTION_EXPONENT, REFUSAL_EXPONENT = 9, 30
"""The x of a tail bound exp(−x). A refusal stops a whole plate, so it needs more evidence."""
PERIOD_Z_SCORE = 6
"""How far the autocorrelation at a period must exceed that of neighbours, in standard errors."""
BLOCK_LENGTH_IN_HALF_LAGS, MIN_BLOCK_LENGTH_IN_HALF_LAGS = 10, 2
MIN_BLOCK_COUNT, MAX_BLOCK_COUNT = 10, 100
MAX_DESIGN_EFFECT_FOR_SHORT_BLOCKS = 4
"""Blocks that are too short remove part of the dependence, which suffices up to this factor."""


@dataclass(frozen=True)
class SerialDependence:
    """Clear and material dependence between rows."""

    design_effect: float
    """Approximately, the factor on the sampling variance of a variance."""
    half_lag: int
    """The first lag at which the autocorrelation is under half of that at lag 1."""
    period: int | None
    """The lag at which rows are more alike than neighbours are, as in frame after frame."""
    certain: bool
    """Whether the evidence suffices for a refusal."""


def cluster_by_row_order(given: Gathered, accept: Collection[str]) -> Gathered:
    """Use blocks of consecutive rows as clusters, where neighbouring rows are dependent.

    This is the method of batch means. It applies to cells, and to a blank, without clusters.

    Raises:
        BiasError: The dependence is periodic, or too long for the blocks to be independent.
    """
    for field, subject in (("sample", "the cells"), ("blank", "the blank")):
        sample = getattr(given, field)
        if sample is None or sample.cluster is not None:
            continue
        dependence = detect_serial_dependence(sample)
        if dependence is None:
            continue
        widening = dependence.design_effect**0.5
        block_count = _choose_block_count(dependence, sample.n)
        is_blank = sample is given.blank
        if block_count is None and is_blank and not _is_blank_error_material(given, dependence):
            block_count = MIN_BLOCK_COUNT
        if block_count is None or "rows-dependent" in accept:
            remark = _describe_dependence(dependence, is_blank)
            given = replace(given, warnings=(*given.warnings, require_accepted(remark, accept)))
            continue
        sample = replace(sample, cluster=np.arange(sample.n) * block_count // sample.n)
        note = Remark("rows-blocked", widening=widening, blocks=block_count, sample=subject)
        given = replace(given, notes=(*given.notes, note), **{field: sample})
    return given


def _choose_block_count(dependence: SerialDependence, row_count: int) -> int | None:
    """Return None if no blocks of consecutive rows are close to independent."""
    if not dependence.certain:
        return MIN_BLOCK_COUNT
    if dependence.period is not None:
        return None
    block_count = row_count // (BLOCK_LENGTH_IN_HALF_LAGS * dependence.half_lag)
    if block_count >= MIN_BLOCK_COUNT:
        return min(block_count, MAX_BLOCK_COUNT)
    min_row_count = MIN_BLOCK_COUNT * MIN_BLOCK_LENGTH_IN_HALF_LAGS * dependence.half_lag
    weak = dependence.design_effect <= MAX_DESIGN_EFFECT_FOR_SHORT_BLOCKS
    if weak and row_count >= min_row_count:
        return MIN_BLOCK_COUNT
    return None


def _is_blank_error_material(given: Gathered, dependence: SerialDependence) -> bool:
    """Return whether dependence in the blank could widen the cells' intervals materially.

    The errors are relative variances of η², by normal theory, from a sample's variance and mean.
    """
    sample, blank = given.sample, given.blank
    assert blank is not None
    # Means are more dependent than the squares that `design_effect` describes.
    independent_count = blank.n / max(dependence.design_effect, 2 * dependence.half_lag)
    cell_variances, blank_variances = (
        np.array([each.moments.first, each.moments.second]) for each in (sample, blank)
    )
    signal_means = np.subtract(sample.means, blank.means)
    with np.errstate(all="ignore"):
        signal_variances = cell_variances - blank_variances
        cell_error = 2 * (cell_variances / signal_variances) ** 2 / sample.n
        variance_error = 2 * (blank_variances / signal_variances) ** 2
        blank_error = (variance_error + 4 * blank_variances / signal_means**2) / independent_count
    return not np.all(blank_error <= (MIN_DESIGN_EFFECT - 1) * cell_error)


def _describe_dependence(dependence: SerialDependence, is_blank: bool) -> Remark:
    pattern = Remark("neighbouring-rows")
    advice: Remark | str = Remark("or-steady-time")
    if dependence.period is not None:
        pattern, advice = Remark("periodic-rows", period=dependence.period), ""
    values = {"widening": dependence.design_effect**0.5, "pattern": pattern}
    if is_blank:
        blank_advice = Remark("for-blank-arrays")
        return Remark("rows-dependent", advice=blank_advice, **values).about("The blank")
    return Remark("rows-dependent", advice=advice, **values)


def detect_serial_dependence(sample: Sample) -> SerialDependence | None:
    """Test the first rows' rank autocorrelations with Ljung and Box's statistic, at every lag.

    Rows whose ranks correlate by r have squares that correlate by about r², so the statistic also
    estimates the design effect.
    """
    ranks, residuals = _rank_sum_and_difference(sample)
    if not len(ranks):
        return None
    row_count = ranks.shape[1]
    lags = np.arange(1, row_count // 2 + 1)
    # Sorting a table by any column makes a smooth trend, so evidence comes from the residuals.
    _, statistics, design_effects = _measure_autocorrelation(residuals, lags)
    if design_effects.max() <= MIN_DESIGN_EFFECT:
        return None
    certain = bool((statistics > _bound_chi_squared(lags, REFUSAL_EXPONENT)).any())
    # The trend holds much of the dependence of a few long runs, so its size comes from the ranks.
    correlations, _, total_effects = _measure_autocorrelation(ranks, lags)
    design_effect = float(max(design_effects.max(), total_effects.max()))
    correlations = correlations[np.argmax(np.maximum(design_effects, total_effects))]
    # The standard error of an autocorrelation grows with the dependence (Bartlett's formula).
    margin = PERIOD_Z_SCORE * np.sqrt(min(design_effect, 2) / row_count)
    peak = int(np.argmax(correlations))
    period = None
    if correlations[peak] > correlations[0] + margin:
        period = int(lags[peak])
    half_lag = int(lags[np.argmax(correlations < correlations[0] / 2)])
    return SerialDependence(design_effect, half_lag, period, certain)


def _measure_autocorrelation(
    series: Floats, lags: NDArray[np.intp]
) -> tuple[Floats, Floats, Floats]:
    """Return each row's autocorrelations and statistics at `lags`, and its design effect."""
    row_count = series.shape[1]
    products = np.fft.irfft(abs(np.fft.rfft(series, 2 * row_count)) ** 2)
    correlations = products[:, lags] / products[:, :1]
    statistics = np.cumsum(row_count**2 / (row_count - lags) * correlations**2, axis=1)
    significant = statistics > _bound_chi_squared(lags, DETECTION_EXPONENT)
    excesses = np.max((statistics - lags) * significant, axis=1)
    return correlations, statistics, 1 + 2 * excesses / row_count


def _bound_chi_squared(degrees_of_freedom: NDArray[np.intp], exponent: float) -> Floats:
    """Laurent and Massart's bound, with 3 in place of 2 since the terms are weakly dependent."""
    return degrees_of_freedom + 3 * np.sqrt(exponent * degrees_of_freedom) + 2 * exponent


@np.errstate(all="ignore")  # values that overflow are refused later
def _rank_sum_and_difference(sample: Sample) -> tuple[Floats, Floats]:
    """Return the ranks, and their residuals from a trend, of each that is not sorted."""
    first, second = sample.first[:BLOCK], sample.second[:BLOCK]
    row_count = len(first)
    if row_count < MIN_ROW_COUNT or any(map(_is_sorted, (first, second, first + second))):
        return np.empty((0, row_count)), np.empty((0, row_count))
    first, second = first / first.std(), second / second.std()
    tie_order, trends = _get_tie_order_and_trends(row_count)
    ranks = np.empty((2, row_count))
    for row, values in zip(ranks, (first + second, first - second), strict=True):
        row[tie_order[np.argsort(values[tie_order])]] = np.arange(row_count) - (row_count - 1) / 2
    residuals = ranks - ranks @ trends @ trends.T
    unsorted = residuals.std(axis=1) > MIN_RANK_SCATTER * row_count
    return ranks[unsorted], residuals[unsorted]


def _is_sorted(values: Floats) -> bool:
    """Return whether the steps go nearly all one way."""
    steps = np.diff(values)
    return bool(abs(steps.sum()) > MIN_SORTED_STEP_SHARE * abs(steps).sum())


@lru_cache(256)
def _get_tie_order_and_trends(row_count: int) -> tuple[NDArray[np.intp], Floats]:
    """Return an order that breaks ties at random, and orthonormal polynomials in the row index."""
    trends = np.linalg.qr(np.vander(np.linspace(-1, 1, row_count), TREND_DEGREE + 1)).Q
    return np.random.default_rng(0).permutation(row_count), trends
