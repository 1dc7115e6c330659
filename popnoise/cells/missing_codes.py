"""Numbers that are no measurement: codes for a missing value, and a first row of units."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from popnoise.bias import require_accepted
from popnoise.cells.arrays import RowNames
from popnoise.remarks import Remark
from popnoise.results import Floats, Mask
from popnoise.saturation import LEAST_CEILING, Screening
from popnoise.sensitivity import is_exclusion_material
from popnoise.spelling import option

MAX_SMALL_COUNT = 3
MAX_CODE_COUNT = 3
MAX_WHOLE_NUMBER_CHANCE = 1e-3
"""That a code's rows all hold a whole number, if they were measured like the other rows."""
MIN_FRACTIONAL_CODE_COUNT = 3
"""A value such as -99.9 must repeat this often to be a code."""
MAX_FAILURE_SHARE = 0.2
"""A larger share of zeros is as likely to be cells that express nothing."""
MAX_LISTED_ROW_COUNT = 1000
TAIL_COUNT = 20
"""The number of extreme values whose range is the scale for the gap to an isolated value."""
MIN_CODE_GAP = 3
"""In units of that range. An exponential tail leaves such a gap with a probability of 1e-4."""
MIN_REPEATED_CODE_GAP = 0.5
"""For a value that repeats. A density that continues to it leaves a gap near 1 / TAIL_COUNT."""
MIN_FIRST_ROW_GAP = 2.5
"""Smaller, since the first of n rows is the most extreme with a probability of only 1/n."""


@dataclass(frozen=True)
class MissingCode:
    """A `value` in `column` that marks the `selected` cells as not measured."""

    column: str
    value: float
    selected: Mask
    remark_code: str = "missing-value-code"
    ambiguous: bool = False
    """Whether the cells may as well express nothing, so that excluding them would be a guess."""


def screen_missing_codes(
    columns: Mapping[str, Floats], reporter_count: int, rows: RowNames, accept: Collection[str]
) -> Screening:
    """Exclude the cells that hold a code for a missing value, if they bias the estimate.

    Args:
        columns: The reporters, then any other measurements, without NaN.
        reporter_count: 1 or 2.
        rows: The label of each cell.
        accept: Remark codes whose cells are to be kept.
    """
    codes = list(_find_codes(columns, reporter_count))
    if not codes:
        return Screening()
    selected = np.logical_or.reduce([code.selected for code in codes])
    material = is_exclusion_material(list(columns.values()), selected)
    excluded = np.zeros_like(selected)
    remarks = []
    for code in codes:
        action = Remark("code-rows-kept")
        if material and code.remark_code not in accept:
            if code.ambiguous:
                require_accepted(_describe_code(code, rows, Remark("code-rows-ambiguous")), accept)
            action = Remark("code-rows-dropped", override=option(f"--accept {code.remark_code}"))
            excluded |= code.selected
        remarks.append(_describe_code(code, rows, action))
    if material:
        return Screening(excluded, warnings=tuple(remarks))
    return Screening(notes=tuple(remarks))


def screen_first_row(
    reporters: Sequence[Floats], rows: RowNames, accept: Collection[str]
) -> Screening:
    """Refuse a first row that is far outside the others, as a row of numeric units is."""
    if not all(_is_first_value_isolated(values) for values in reporters):
        return Screening()
    first_row = np.arange(len(rows)) == 0
    if not is_exclusion_material(reporters, first_row):
        return Screening()
    values = [f"{values[0]:g}" for values in reporters]
    remark = Remark("first-row-outlier", row=rows[:1].tolist()[0], values=values)
    return Screening(warnings=(require_accepted(remark, accept),))


def _describe_code(code: MissingCode, rows: RowNames, action: Remark) -> Remark:
    labels = rows[code.selected]
    listed = labels[:MAX_LISTED_ROW_COUNT].tolist()
    return Remark(
        code.remark_code,
        count=len(labels),
        rows=listed,
        column=code.column,
        value=code.value,
        action=action,
    )


def _find_codes(columns: Mapping[str, Floats], reporter_count: int) -> Iterator[MissingCode]:
    known = np.zeros(len(next(iter(columns.values()))), bool)
    if reporter_count == 2:
        (first_name, first), (second_name, second), *_ = columns.items()
        names = f"each of {first_name} and {second_name}"
        for value, selected in _find_paired_codes(first, second):
            known |= selected
            if value == 0:
                yield MissingCode(names, value, selected, "zero-rows", _is_frequent(selected))
            else:
                yield MissingCode(names, value, selected)
    for index, (name, values) in enumerate(columns.items()):
        is_reporter = index < reporter_count  # zero in a covariate may be a level
        for value in _find_isolated_minima(values[~known], zero_is_code=is_reporter):
            selected = (values == value) & ~known
            if value != 0:
                yield MissingCode(name, value, selected)
            elif reporter_count == 1:
                yield MissingCode(name, value, selected, ambiguous=_is_frequent(selected))
            elif not _is_frequent(selected):
                # Zero in one of two reporters may be a silent allele, and is one if frequent.
                yield MissingCode(name, value, selected, ambiguous=True)


def _is_frequent(selected: Mask) -> bool:
    return bool(selected.mean() > MAX_FAILURE_SHARE)


def _find_paired_codes(first: Floats, second: Floats) -> Iterator[tuple[float, Mask]]:
    """Yield each whole number up to 0 that both reporters hold more often than either alone."""
    paired = first[(first == second) & (first <= 0)]
    values, counts = np.unique(paired[paired % 1 == 0], return_counts=True)
    # Dim integer readings have many such values by chance. Codes are the most frequent.
    for index in np.argsort(-counts)[:3]:
        value = float(values[index])
        in_first, in_second = first == value, second == value
        selected = in_first & in_second
        if np.count_nonzero(in_first ^ in_second) >= counts[index]:
            continue
        if value == 0 and _is_zero_plausible(first[~selected] + second[~selected]):
            continue
        yield value, selected


def _find_isolated_minima(values: Floats, zero_is_code: bool) -> list[float]:
    """Return the lowest few values, if they are codes that the others' tail does not reach."""
    candidates, counts = np.unique(values[values <= 0], return_counts=True)
    is_round = (candidates % 1 == 0) | (counts >= MIN_FRACTIONAL_CODE_COUNT)
    candidate_count = np.count_nonzero(np.logical_and.accumulate(is_round[:MAX_CODE_COUNT]))
    # Beside -1, the code -999 would not look isolated, so the highest candidate is tested first.
    for index in reversed(range(candidate_count)):
        minimum = float(candidates[index])
        if _is_minimum_code(minimum, values[values >= minimum], zero_is_code):
            return candidates[: index + 1].tolist()
    return []


def _is_minimum_code(minimum: float, values: Floats, zero_is_code: bool) -> bool:
    others = values[values > minimum]
    if len(others) < 2:
        return False
    if minimum == 0:
        return zero_is_code and not _is_zero_plausible(others)
    is_only_negative = others.min() >= 0
    repeat_count = len(values) - len(others)
    whole_number_chance = np.mean(others % 1 == 0) ** repeat_count
    if is_only_negative and minimum % 1 == 0 and whole_number_chance < MAX_WHOLE_NUMBER_CHANCE:
        return True
    if is_only_negative and repeat_count > 1:
        return _measure_gap(minimum, others) > MIN_REPEATED_CODE_GAP
    return _measure_gap(minimum, others) > MIN_CODE_GAP


def _is_zero_plausible(others: Floats) -> bool:
    """Return whether `others` are small counts, or are dim values that were clipped at 0."""
    positive = others[others > 0]
    if len(positive) < 2:
        return True
    small = positive.min() <= MAX_SMALL_COUNT or np.median(positive) < LEAST_CEILING
    if small and not (others % 1).any():
        return True
    return bool(others.min() >= 0 and _measure_gap(0, positive) < MIN_REPEATED_CODE_GAP)


def _is_first_value_isolated(values: Floats) -> bool:
    first, others = values[0], values[1:]
    if len(others) < TAIL_COUNT // 2 or others[:64].min() <= first <= others[:64].max():
        return False
    if first > 0 and others.min() > 0:  # on the log scale, a log-normal tail has no wide gaps
        first, others = np.log(first), np.log(others)
    return max(_measure_gap(first, others), _measure_gap(-first, -others)) > MIN_FIRST_ROW_GAP


def _measure_gap(value: float, others: Floats) -> float:
    """Return how far `value` lies below `others`, in ranges of their lowest distinct values."""
    tail = np.unique(others)[:TAIL_COUNT]
    tail_range = tail[-1] - tail[0]
    if tail_range == 0:
        return 0.0
    return float((tail[0] - value) / tail_range)
