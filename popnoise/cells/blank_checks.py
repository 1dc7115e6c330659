"""Check that a blank describes the cells' background, before it is subtracted."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from popnoise.bias import MAX_BIAS_IN_STANDARD_ERRORS, require_accepted
from popnoise.cells.arrays import DataSetsError
from popnoise.cells.blank_outliers import screen_blank_outliers
from popnoise.cells.corrections import regress_on_size
from popnoise.cells.gathering import Gathered
from popnoise.cells.sample import Sample, along
from popnoise.cells.screening import screen_cells
from popnoise.cells.signal_moments import stack_reporters
from popnoise.errors import BiasError
from popnoise.options import Context, Scaling
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask

MIN_OUTLIER_KURTOSIS = 4.5
MAX_SURVEYED_COUNT = 200
MIN_Z_SCORE = 4
"""The evidence that a refusal needs for a slope."""
MIN_CORRELATION_Z_SCORE = 3  # one-sided, and one test for all the groups that share the blank
MAX_SIZE_DISTANCE, MAX_PLAUSIBLE_SIZE_DISTANCE = 4, 10
"""The cells' root-mean-square distance from the blank, in SDs of the blank's covariates."""
MAX_PLAUSIBLE_SIZE_RATIO = 2.5
"""Mean sizes within this ratio are ordinary for cells, and get the larger limit."""
MAX_UNCLEAR_SLOPE_DISTANCE = 20
"""Beyond this, a slope too small to detect in the blank can still bias the means."""

type Index = tuple[int, ...]


def screen_blank(given: Gathered, scaling: Scaling, context: Context) -> Gathered:
    """Return `given` without the rows of its blank that are not background.

    Raises:
        BiasError: The blank leaves the background in doubt, by a material amount.
    """
    if given.blank is None:
        return given
    given = _exclude_blank_rows(given, context)
    assert given.blank is not None
    if given.sample.size is None:
        return given
    if given.blank.size is None:
        return _check_missing_sizes(given, scaling, context.accept)
    if scaling.scaled or scaling.normalize == "mean":  # plain variances do not use the means
        return _check_extrapolation(given, context.accept)
    return given


def _exclude_blank_rows(given: Gathered, context: Context) -> Gathered:
    assert given.blank is not None
    used = given.blank.present
    if used is None:
        used = np.ones(given.blank.first.shape, bool)
    blank = replace(given, sample=given.blank, blank=None, used=used, labels=None, left_out={})
    ignored_codes = {"rows-blocked", "rows-dependent"}  # already reported with the cells' remarks
    if _is_zero_a_count(given.blank):
        ignored_codes |= {"zero-rows"}
        context = replace(context, accept=(*context.accept, "zero-rows"))
    blank = screen_cells(replace(blank, notes=(), warnings=()), context, judge_saturation=False)
    blank = _exclude_outliers(given.sample, blank, context.accept)
    notes, warnings = (
        [remark.about("Blank") for remark in remarks if remark.code not in ignored_codes]
        for remarks in (blank.notes, blank.warnings)
    )
    return replace(
        given,
        blank=blank.sample,
        notes=(*given.notes, *notes),
        warnings=(*given.warnings, *warnings),
    )


def _is_zero_a_count(blank: Sample) -> bool:
    """Return whether the blank takes a few discrete values near zero, as rare counts do."""
    values = blank.first.ravel()[:MAX_SURVEYED_COUNT]
    positive = values[values > 0]
    is_discrete = len(np.unique(positive)) <= len(positive) / 2
    return bool(len(positive) and is_discrete and positive.min() < 2 * positive.std())


def _exclude_outliers(sample: Sample, blank: Gathered, accept: Collection[str]) -> Gathered:
    values, blank_values = stack_reporters(sample), stack_reporters(blank.sample)
    with np.errstate(all="ignore"):
        means = blank.sample.mean(blank_values)
        squares = (blank_values - means[..., None]) ** 2
        kurtosis = blank.sample.mean(squares**2) / blank.sample.mean(squares) ** 2
    excluded = np.zeros(blank.sample.first.shape, bool)
    warnings: dict[str, Remark] = {}

    def screen(index: Index) -> None:
        cell_rows, blank_rows = _get_data_set(values, index), _get_data_set(blank_values, index)
        present = ~np.isnan(blank_rows[0])
        cell_rows = cell_rows.compress(~np.isnan(cell_rows[0]), axis=1)
        screening = screen_blank_outliers(cell_rows, blank_rows[:, present], accept)
        if screening.excluded is not None:
            excluded[index][present] = screening.excluded
        for remark in screening.warnings:
            warnings.setdefault(remark.code, _name_data_set(remark, index))

    _run_per_data_set(screen, np.any(kurtosis > MIN_OUTLIER_KURTOSIS, axis=0))
    blank = blank.exclude_cells(excluded, "outlier")
    return replace(blank, warnings=(*blank.warnings, *warnings.values()))


@np.errstate(all="ignore")  # degenerate samples are refused later, each with its own message
def _check_missing_sizes(given: Gathered, scaling: Scaling, accept: Collection[str]) -> Gathered:
    """Background that grows with size would be removed twice: with size, and with the blank."""
    sample, blank = given.sample, given.blank
    assert blank is not None
    residuals, _ = regress_on_size(sample, "cell")
    explained = sample.moments.shared - residuals.moments.shared
    bound = np.maximum(np.minimum(blank.moments.shared, explained), 0)
    products = [np.multiply(*part.centred()) for part in (residuals, blank)]
    error = np.hypot(
        _compute_mean_error(residuals, products[0]), _compute_mean_error(blank, products[1])
    )
    fisher_z = np.arctanh(blank.moments.correlation.clip(-1, 1))
    is_shared = fisher_z * np.sqrt(blank.n - 3) > MIN_CORRELATION_Z_SCORE
    is_clear = (is_shared | given.single) & _has_clear_slope(sample, residuals).all(axis=0)
    if scaling.scaled or scaling.normalize == "mean":
        scale = abs(np.prod(np.subtract(sample.means, blank.means), axis=0))
    else:
        scale = np.ones_like(bound)
    component = "total" if given.single else "extrinsic"

    def describe(index: Index) -> Remark:
        return Remark("blank-without-sizes", most=(bound / scale)[index], component=component)

    biased = is_clear & (bound > MAX_BIAS_IN_STANDARD_ERRORS * error)
    if not biased.any():
        return replace(given, notes=(*given.notes, Remark("blank-size-independent")))
    return _refuse_unless_accepted(given, biased, describe, accept)


@np.errstate(all="ignore")
def _check_extrapolation(given: Gathered, accept: Collection[str]) -> Gathered:
    """The blank's regression on size is evaluated at the cells' sizes, which it may not reach."""
    sample, blank = given.sample, given.blank
    assert blank is not None
    assert blank.size is not None
    assert sample.size is not None
    residuals, _ = regress_on_size(sample, "cell")
    blank_residuals, slopes = regress_on_size(blank, "blank cell")
    mean_size = blank.mean(blank.size)
    predicted, fitted = (
        np.array([along(slope, size - mean_size[..., None]) for slope in slopes])
        for size in (sample.size, blank.size)
    )
    distance = np.sqrt(sample.mean(predicted**2) / blank.mean(fitted**2))
    log_ratios = abs(np.log(sample.mean(sample.size) / mean_size))
    is_plausible = np.all(log_ratios < np.log(MAX_PLAUSIBLE_SIZE_RATIO), axis=0)
    is_far = distance > np.where(is_plausible, MAX_PLAUSIBLE_SIZE_DISTANCE, MAX_SIZE_DISTANCE)

    fitted = blank.masked(fitted)
    supported = predicted.clip(fitted.min(-1, keepdims=True), fitted.max(-1, keepdims=True))
    signal = np.subtract(sample.means, blank.means) - sample.mean(supported)
    share = abs(sample.mean(predicted - supported) / signal)
    squares = np.array(residuals.centred()) ** 2
    relative_error = _compute_mean_error(residuals, squares) / residuals.mean(squares)
    # Noise is divided by the squared mean, so it changes by twice the mean's relative change.
    is_biased = 2 * share > MAX_BIAS_IN_STANDARD_ERRORS * relative_error
    may_have_slope = _has_clear_slope(blank, blank_residuals) | (
        distance > MAX_UNCLEAR_SLOPE_DISTANCE
    )
    biased = is_far & is_biased & may_have_slope

    def describe(index: Index) -> Remark:
        worst = (int(np.argmax(_get_data_set(share * biased, index))), *index)
        return Remark(
            "blank-extrapolated",
            names=given.covariates,
            distance=distance[worst],
            share=share[worst],
        )

    return _refuse_unless_accepted(given, biased.any(axis=0), describe, accept)


def _compute_mean_error(sample: Sample, values: Floats) -> Floats:
    """Return the standard error of the mean of `values`, as if the cells were independent."""
    return np.sqrt((sample.mean(values**2) - sample.mean(values) ** 2) / sample.n)


def _has_clear_slope(sample: Sample, residuals: Sample) -> Mask:
    """Return for each reporter whether the covariates explain more of it than chance would."""
    assert sample.size is not None
    before, after = (np.vecdot(part.centred(), part.centred()) for part in (sample, residuals))
    return sample.n * np.log(before / after) > MIN_Z_SCORE**2 + 2 * (len(sample.size) - 1)


def _refuse_unless_accepted(
    given: Gathered, biased: Mask, describe: Callable[[Index], Remark], accept: Collection[str]
) -> Gathered:
    warnings = []

    def require(index: Index) -> None:
        warnings.append(_name_data_set(require_accepted(describe(index), accept), index))

    _run_per_data_set(require, biased)
    return replace(given, warnings=(*given.warnings, *warnings[:1]))


def _run_per_data_set(check: Callable[[Index], None], selected: Mask) -> None:
    """Run `check` on the `selected` data sets. Along leading axes, a refusal concerns only one."""
    refusals = {}
    for index in map(tuple, np.argwhere(selected).tolist()):
        try:
            check(index)
        except BiasError as error:
            if not index:
                raise
            refusals[index] = str(error)
    if refusals:
        raise DataSetsError(refusals, selected.size)


def _get_data_set(rows: Floats, index: Index) -> Floats:
    """Return one data set from an array whose first axis is the reporter."""
    return np.array([row[index] for row in rows])


def _name_data_set(remark: Remark, index: Index) -> Remark:
    if not index:
        return remark
    return remark.about(f"Data set {list(index)}")
