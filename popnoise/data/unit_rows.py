"""Rows of numbers directly below the header that describe the columns, such as wavelengths."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from popnoise.data.values import NOT_A_NUMBER, Integers, is_number
from popnoise.results import Floats

MAX_UNIT_ROWS = 3
MIN_REFERENCE_ROWS = 15
MAX_INTEGER_FRACTION = 0.02
"""Above this fraction of rows that hold only integers, one more such row is no evidence."""


def count_unit_rows(numbers: Sequence[Floats], other_columns: Iterable[Sequence[str]]) -> int:
    """Return how many leading rows differ from the later rows in two independent ways of three.

    The three are: every value lies outside the range of its column; every value is an integer
    among fractions; a cell of `other_columns` is unlike the rest of its column. `numbers` and
    `other_columns` hold the table's first rows.
    """
    values = np.column_stack(numbers)
    reference = values[MAX_UNIT_ROWS:]
    reference = reference[np.isfinite(reference).all(axis=1)]
    if len(reference) < MIN_REFERENCE_ROWS:
        return 0
    lowest, highest = reference.min(axis=0), reference.max(axis=0)
    has_fractions = np.mean((reference % 1 == 0).all(axis=1)) <= MAX_INTEGER_FRACTION
    texts: list[Sequence[str]] = []
    for index, row in enumerate(values[:MAX_UNIT_ROWS]):
        # A constant column, or an empty cell, is no evidence either way.
        informative = np.isfinite(row) & (lowest < highest)
        if not informative.any():
            return index
        is_outside = ((row < lowest) | (row > highest))[informative].all()
        is_integer = has_fractions and (row[informative] % 1 == 0).all()
        if is_outside and is_integer and informative.sum() > 1:
            continue
        if not (is_outside or is_integer):
            return index
        texts = texts or list(other_columns)
        if not any(_is_unlike_column(column, index) for column in texts):
            return index
    return MAX_UNIT_ROWS


def find_unit_row_copies(numbers: Sequence[Floats], rows: Integers, unit_count: int) -> list[int]:
    """Return the indices of the first `unit_count` rows, and of their copies in a joined file.

    A copy follows a repeated header, which has left a gap in the row numbers `rows`.
    """
    if not unit_count:
        return []
    indices: list[int] = []
    for start in (0, *find_rows_after_gaps(rows)):
        stop = start + unit_count
        if all(np.array_equal(x[start:stop], x[:unit_count], equal_nan=True) for x in numbers):
            indices += range(start, stop)
    return indices


def find_rows_after_gaps(rows: Integers) -> list[int]:
    """Return the indices at which the row numbers `rows` skip a number."""
    return (np.flatnonzero(np.diff(rows) > 1) + 1).tolist()


def _is_unlike_column(column: Sequence[str], index: int) -> bool:
    """Return whether a cell is of a kind of its own, or a lone label among repeated ones."""
    reference = column[MAX_UNIT_ROWS:]
    if len(reference) < MIN_REFERENCE_ROWS:
        return False
    kind = _classify_cell(column[index])
    if kind not in set(map(_classify_cell, reference)):
        return True
    repeats_labels = 5 * len(set(reference)) <= len(reference)
    return kind != "number" and repeats_labels and column.count(column[index]) == 1


def _classify_cell(text: str) -> str:
    if text in NOT_A_NUMBER:
        return "missing"
    if is_number(text):
        return "number"
    if re.search("[0-9]", text):
        return "identifier"
    return "word"
