"""Screen gathered cells for saturation, missing-value codes and dependent rows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from popnoise.cells.arrays import DataSetsError, RowNames
from popnoise.cells.gathering import Gathered
from popnoise.cells.missing_codes import (
    MIN_FRACTIONAL_CODE_COUNT,
    screen_first_row,
    screen_missing_codes,
)
from popnoise.cells.row_order import cluster_by_row_order
from popnoise.detector_limits import (
    MAXIMUM_TOLERANCE,
    DetectorLimits,
    expand_detector_max,
    validate_detector_max,
)
from popnoise.errors import BiasError
from popnoise.options import Context
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask
from popnoise.saturation import MIN_PILE_COUNT, Screening, ceiling, is_unset, screen_saturation

MISSING_CODE_REASON = "missing-value code"
"""The key under which `left_out` counts the rows that hold a code."""
SCREENING_CODES = (
    "first-row-outlier",
    "looks-saturated",
    "missing-value-code",
    "rows-dependent",
    "zero-rows",
)
"""With all of these in `accept`, `screen_cells` neither refuses nor excludes any cell."""

type Check = Callable[[Mapping[str, Floats], RowNames], Screening]
"""From one data set's columns and row labels to what is excluded and reported."""


def screen_cells(given: Gathered, context: Context, judge_saturation: bool) -> Gathered:
    """Return the cells that are measurements, with clusters if the order of the rows shows any.

    `judge_saturation` is False for cells from a file, whose reader has applied `saturated`.
    """
    reporter_count = 1 if given.single else 2

    def check_codes(columns: Mapping[str, Floats], rows: RowNames) -> Screening:
        return screen_missing_codes(columns, reporter_count, rows, context.accept)

    columns = _get_signals(given) | _get_covariates(given)
    given = _apply_check(given, columns, _may_hold_codes, check_codes, MISSING_CODE_REASON)
    if judge_saturation:
        given = _screen_saturation(given, context)
    if given.used.ndim > 1:
        return given
    reporters = list(_get_signals(given).values())[:reporter_count]
    first_row = screen_first_row(reporters, _get_rows(given, ()), context.accept)
    given = replace(given, warnings=(*given.warnings, *first_row.warnings))
    return cluster_by_row_order(given, context.accept)


def _screen_saturation(given: Gathered, context: Context) -> Gathered:
    """Apply `saturated` and `detector_max`, and record the reporters' `limits`."""
    signals = _get_signals(given)
    reporters = list(signals)[: 1 if given.single else 2]
    expanded = expand_detector_max(context.detector_max, len(reporters), len(signals))
    maxima = dict(zip(signals, expanded, strict=True))
    for name, values in signals.items():
        validate_detector_max(values, maxima[name], name)

    def check_saturation(columns: Mapping[str, Floats], rows: RowNames) -> Screening:
        ceilings = {name: ceiling(values, maxima[name]) for name, values in columns.items()}
        return screen_saturation(columns, ceilings, context.saturated, context.accept, reporters)

    preselect = partial(_may_saturate, detector_max=min(expanded))
    given = _apply_check(given, signals, preselect, check_saturation, "saturated")
    first, second = reporters[0], reporters[-1]
    limits = DetectorLimits((maxima[first], maxima[second]))
    if given.used.ndim == 1 and is_unset(context.saturated):  # then no cell has been dropped
        censored = np.zeros((2, len(given.used)), bool)
        for row, name in zip(censored, (first, second), strict=True):
            top = ceiling(signals[name], maxima[name])
            if top < math.inf:
                row[given.used] = signals[name] >= top
                limits = replace(limits, censored=censored)
    return replace(given, limits=limits)


def _get_signals(given: Gathered) -> dict[str, Floats]:
    names = [given.names[0]]
    signals = [given.sample.first]
    if not given.single:
        names.append(given.names[1])
        signals.append(given.sample.second)
    if given.sample.third is not None:
        names.append(given.third_name)
        signals.append(given.sample.third)
    if len(set(names)) < len(names):
        names = [f"reporter {number}" for number in range(1, len(names) + 1)]
    return dict(zip(names, signals, strict=True))


def _get_covariates(given: Gathered) -> dict[str, Floats]:
    if given.sample.size is None:
        return {}
    names = [f"the covariate {name}" for name in given.covariates]
    return dict(zip(names, given.sample.size, strict=True))


def _get_rows(given: Gathered, index: tuple[int, ...]) -> RowNames:
    positions = np.flatnonzero(given.used[index])
    if given.labels is None:
        return positions
    return given.labels[positions]


def _may_hold_codes(values: Floats) -> Mask:
    minimum = np.fmin.reduce(values, axis=-1, keepdims=True)
    is_nonpositive = minimum[..., 0] <= 0
    if not is_nonpositive.any():
        return is_nonpositive
    is_repeated = np.count_nonzero(values == minimum, axis=-1) >= MIN_FRACTIONAL_CODE_COUNT
    has_whole_number = ((values <= 0) & (values == np.rint(values))).any(axis=-1)
    return is_nonpositive & (is_repeated | has_whole_number)


def _may_saturate(values: Floats, detector_max: float) -> Mask:
    maximum = np.fmax.reduce(values, axis=-1, keepdims=True)
    has_pile = np.count_nonzero(values == maximum, axis=-1) >= MIN_PILE_COUNT
    return has_pile | (maximum[..., 0] >= detector_max * (1 - MAXIMUM_TOLERANCE))


def _apply_check(
    given: Gathered,
    columns: Mapping[str, Floats],
    preselect: Callable[[Floats], Mask],
    check: Check,
    reason: str,
) -> Gathered:
    """Run `check` on each data set that the vectorised `preselect` flags in any of `columns`.

    Along leading axes a refusal makes one data set unusable, and each remark code is given once.
    """
    flagged = np.logical_or.reduce([preselect(values) for values in columns.values()])
    if not flagged.any():
        return given
    present = given.sample.present
    if present is None:
        present = np.ones(given.sample.first.shape, bool)
    excluded = np.zeros_like(present)
    notes: dict[object, Remark] = {}
    warnings: dict[object, Remark] = {}
    refusals = {}
    for index in map(tuple, np.argwhere(flagged).tolist()):
        selected = {name: values[index][present[index]] for name, values in columns.items()}
        try:
            screening = check(selected, _get_rows(given, index))
        except BiasError as error:
            if not index:
                raise
            refusals[index] = str(error)
            continue
        if screening.excluded is not None:
            excluded[index][present[index]] = screening.excluded
        _collect_remarks(notes, screening.notes, index)
        _collect_remarks(warnings, screening.warnings, index)
    if refusals:
        raise DataSetsError(refusals, flagged.size)
    return replace(
        given.exclude_cells(excluded, reason),
        notes=(*given.notes, *notes.values()),
        warnings=(*given.warnings, *warnings.values()),
    )


def _collect_remarks(
    collected: dict[object, Remark], remarks: tuple[Remark, ...], index: tuple[int, ...]
) -> None:
    for remark in remarks:
        if index:
            collected.setdefault(remark.code, remark.about(f"Data set {list(index)}"))
        else:
            collected[remark] = remark
