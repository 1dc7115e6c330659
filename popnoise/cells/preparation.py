"""The one path from users' arrays to cells that both the closed form and the posterior use."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from popnoise.bias import require_accepted
from popnoise.cells.arrays import DataSetsError
from popnoise.cells.blank_checks import screen_blank
from popnoise.cells.corrections import correct, subtract_blank_mean
from popnoise.cells.expression import MANY_DARK, ExpressionGate, assess_truncation, build_gate
from popnoise.cells.gathering import Gathered, gathered
from popnoise.cells.maxima import correct_maxima, divide_maxima, log2_maxima
from popnoise.cells.prepared import BY_MEAN, Cells, select_censored
from popnoise.cells.screening import screen_cells
from popnoise.cells.validation import (
    require_positive_means,
    require_two_signals,
)
from popnoise.detector_limits import DetectorLimits
from popnoise.errors import BiasError, DataError, OptionError
from popnoise.keywords import takes_options
from popnoise.options import Context, Scaling
from popnoise.remarks import Remark
from popnoise.spelling import option, option_name

DARK = "not told from the blank"


@takes_options
def prepare(
    first: ArrayLike, second: ArrayLike | None = None, *, scaling: Scaling, context: Context
) -> Cells:
    """The first half of `estimate`: check two reporters, then correct and normalise them.

    Args:
        first: One reporter, as for `estimate`.
        second: The other, if there are two.

    Returns:
        The usable cells, for `estimate_cells`, with a count of the rows left out.

    Raises:
        DataError: The cells are too few, cannot be paired, or hold no two signals.
        OptionError: A correction does not go with the normalisation.

    Example:
        >>> popnoise.prepare([1, 2, 3, 6, None], [2, 1, 4, 5, 3]).left_out
        {'missing reporter': 1}
    """
    return prepared(first, second, scaling, context)


def prepared(
    first: ArrayLike,
    second: ArrayLike | None,
    scaling: Scaling,
    context: Context,
    limits: DetectorLimits | None = None,
) -> Cells:
    """`limits` come with cells from a file, whose reader has already judged saturation."""
    _require_compatible(scaling.normalize, context, single=second is None)
    unusable: dict[tuple[int, ...], str] = {}
    while True:  # each round sets aside all the data sets that fail one check
        try:
            given = gathered(first, second, context, scaling.normalize == "log2-quantile", unusable)
            given = screen_cells(given, context, judge_saturation=limits is None)
            if limits is not None:
                given = replace(given, limits=limits)
            given = screen_blank(given, scaling, context)
            cells = replace(_judged(given, scaling, context), accept=tuple(context.accept))
        except DataSetsError as error:
            known = len(unusable)
            unusable = {**error.reasons, **unusable}
            if not known < len(unusable) < error.count:
                raise DataSetsError(dict(sorted(unusable.items())), error.count) from None
        else:
            return replace(cells, unusable=dict(sorted(unusable.items()))) if unusable else cells


def _judged(given: Gathered, scaling: Scaling, context: Context) -> Cells:
    """The finished cells, with any that look dark pointed out."""
    if given.used.ndim > 1 and (context.expressing or context.third is not None):
        raise OptionError("expressing and third take one data set at a time, not leading axes.")
    if given.blank is None or given.used.ndim > 1:
        return _finished(given, scaling)
    gate = build_gate(given.sample, given.blank)
    dark_share = float(1 - gate.selected.mean())
    if context.expressing:
        cells = _prepare_expressing(given, gate, scaling, context.accept)
        return replace(cells, dark_share=dark_share)
    cells = replace(_finished(given, scaling), dark_share=dark_share)
    if dark_share > MANY_DARK:
        with suppress(DataError, BiasError):  # the comparison is optional
            cells = replace(cells, expressing=_prepare_expressing(given, gate, scaling, ()))
    return cells


def _prepare_expressing(
    given: Gathered, gate: ExpressionGate, scaling: Scaling, accept: Collection[str]
) -> Cells:
    """Return the cells that pass `gate`, with a correction for those that it misclassifies."""
    assert given.blank is not None
    expressing = given.exclude_cells(~gate.selected, DARK)
    if given.sample.size is None:  # the expressing cells' slopes on size do not hold for dark ones
        expressing = replace(expressing, dark=given.sample.take(~gate.selected))
    cells = _finished(expressing, scaling)
    truncation = assess_truncation(given.sample, given.blank, gate)
    warning = truncation.warning
    if truncation.refusal is not None:
        warning = require_accepted(truncation.refusal, accept)
    if truncation.correction is not None:
        if "expressing-truncated" not in accept:
            return cells.with_signal(truncation.correction)
        warning = Remark("expressing-truncated")
    if warning is None:
        return cells
    # Each such warning says that the result is that of the cells above the threshold.
    return replace(cells, dark=None, warnings=(*cells.warnings, warning))


def _finished(given: Gathered, scaling: Scaling) -> Cells:
    """Correct and normalise the usable cells."""
    normalize, scaled, names = scaling.normalize, bool(scaling.scaled), given.names
    logged, raw = normalize == "log2-quantile", given.sample.first
    corrected = correct(given.sample, given.blank)
    sample, blank, slopes = corrected.sample, corrected.blank, corrected.slopes
    means = sample.means
    maxima = correct_maxima(given.limits.maxima, given.sample, sample)

    if logged:
        sample = replace(sample, first=np.log2(sample.first), second=np.log2(sample.second))
        maxima = log2_maxima(maxima)
    by_mean = normalize in BY_MEAN
    factors = np.where(by_mean & (np.array(means) > 0), means, 1.0)
    sample = sample.divided(factors)
    blank = None if blank is None else blank.divided(factors)
    dark = None
    if given.dark is not None and given.blank is not None:
        dark = subtract_blank_mean(given.dark, given.blank).divided(factors)
    require_two_signals(sample, names, given.single)
    if scaled or by_mean:
        require_positive_means(sample, blank, factors, names, logged)
    third_mean = None
    if sample.third is not None:
        third = _finished(given.with_third_second(), scaling)
        sample, third_mean = replace(sample, third=third.second), third.means[1]
        blank = blank and third.blank and replace(blank, third=third.blank.second)
        dark = dark and third.dark and replace(dark, third=third.dark.second)
    censored = None
    if sample.size is None:  # the size correction would give each cell a limit of its own
        censored = select_censored(given.limits.censored, given.used)
    cells = Cells(
        sample=sample,
        blank=blank,
        slopes=None if slopes is None else tuple(slopes / factors[:, None]),
        size_gap=corrected.size_gap,
        used=given.used,
        labels=given.labels,
        means=means if given.used.ndim > 1 else (float(means[0]), float(means[1])),
        names=names,
        normalize=normalize,
        scaled=scaled,
        left_out=given.left_out,
        single=given.single,
        counted=given.single and raw.ndim == 1 and not ((raw < 0) | (raw % 1 > 0)).any(),
        covariates=given.covariates,
        third_name=given.third_name,
        third_mean=third_mean,
        notes=given.notes,
        warnings=given.warnings,
        detector_max=divide_maxima(maxima, factors),
        censored=censored,
        dark=dark,
    )
    if "quantile" in normalize:
        return cells.with_matched_quantiles()
    return cells


def _require_compatible(normalize: str, context: Context, single: bool) -> None:
    chosen, third = option(f"--normalize {normalize}"), option_name("--third")
    if context.size is not None and normalize == "log2-quantile":
        raise OptionError(
            f"Size cannot be taken out under {chosen}: corrected values can be negative and then "
            "have no logarithm. Use 'quantile' or 'mean'."
        )
    if "quantile" in normalize and (single or context.third is not None):
        raise OptionError(f"{chosen} matches exactly two reporters. Use 'mean' or 'none'.")
    if single and context.third is not None:
        raise OptionError(f"{third} needs two reporters beside it.")
    if (background := context.background) is None:
        if context.background_cluster is not None:
            raise OptionError("background_cluster labels the cells of a background. Give that too.")
        if context.expressing:
            raise OptionError(
                f"{option_name('--expressing')} keeps the cells that stand out from a blank. Give "
                f"one, with {option_name('--background')}."
            )
        return
    if "quantile" in normalize:
        raise OptionError(
            f"A background cannot be removed under {chosen}: the blank's variance no longer adds "
            "to the signal's once the scale is bent. Use 'mean' or 'none'."
        )
    if not single and (not hasattr(background, "__len__") or len(background) not in (2, 3)):
        raise OptionError("background must be the blank's arrays: (first, second[, size]).")
    if context.third is not None and context.background_third is None:
        raise OptionError("With a third reporter, the blank needs one too, as background_third.")
