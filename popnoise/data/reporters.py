"""Which columns are the reporters, when the user has not said."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from popnoise.data.table import PREVIEW_ROWS, Table
from popnoise.data.values import is_number, to_texts, typed_label
from popnoise.errors import DataError, near_matches
from popnoise.spelling import option

_THING = "(cell|spot|roi|object|image|nucleus|particle|track|event|row|frame|well|field|fov|#)"
_NUMBERING = re.compile(
    rf"^({_THING}|label|time|replicate|barcode)s?$|^{_THING}?[ _.]?(no|nr|num|number|label|id)\.?$"
    r"|[^a-z](id|idx|index)$|^(idx|index|ucid)$|(?-i:[a-z](ID|Id|Index))$|^unnamed: ",
    re.IGNORECASE,
)
_FEWEST_JUDGED = 10
_CHANNEL = re.compile(
    r"(.*[ _.])?(c|ch|chan|channel|wavelength|fluorophore)[ _.]?(id|index|name|no|nr|number)?",
    re.IGNORECASE,
)
MAX_CHANNEL_COUNT = 8
MIN_ROWS_FOR_CATEGORIES = 30
"""From this many rows on, counts that take at most three values include 0."""


def only_pair(table: Table, taken: Sequence[str], gated: Sequence[str]) -> tuple[str, str]:
    """The reporters, when no more than two numeric columns are without another use."""

    def without(columns: Sequence[str], names: Iterable[str]) -> list[str]:
        used = {column for name in names for column in table.matches(name)}
        return [column for column in columns if column not in used]

    table.require_valid_header()
    unused = without(table.columns, [*taken, *gated])
    candidates = without(table.numeric, taken)
    if len(candidates) > 2:
        candidates = without(candidates, gated)
    if any(map(is_number, candidates)):
        raise DataError(
            f"{table.source} has numbers where column names were expected. Add a header row, "
            f"or if these are the names, choose two with {option('--reporters')}."
        )
    if len(candidates) < 2:
        raise DataError(
            f"{table.source} needs two columns of numbers, one for each reporter, and has "
            f"{len(candidates)}. Its columns are {', '.join(map(repr, table.columns[:12]))}. "
            f"For one reporter's total noise, name it with {option('--reporter')}."
        )
    if len(candidates) > 2:
        _require_one_row_per_cell(table, unused)
        labels = {c: table.aliases[c][-1] for c in candidates} if table.limits else {}
        names = [
            f"{c} = {labels[c]}" if labels.get(c, "") not in ("", c) else c for c in candidates
        ]
        raise DataError(
            f"{table.source} has {len(candidates)} numeric columns. Name two with "
            f"{option('--reporters')}. {near_matches('', names, most=60)}"
        )
    for column in candidates:
        if is_identifier_name(column) or counts_rows(table.preview(column)):
            raise DataError(
                f"In {table.source}, {column!r} looks like a row number or an ID, not a reporter. "
                "Each cell needs one row, with a column for each of two reporters. If these are "
                f"the reporters, name them with {option('--reporters')}."
            )
    _require_one_row_per_cell(table, unused)
    for column in candidates:
        if _is_categorical(_sample_column(table, column)):
            raise DataError(
                f"In {table.source}, {column!r} repeats its values like a channel number or a "
                f"condition, so it is not a reporter. {_describe_reshaping()}"
            )
    return candidates[0], candidates[1]


def is_identifier_name(column: str) -> bool:
    return bool(_NUMBERING.search(column))


def _require_one_row_per_cell(table: Table, unused: Sequence[str]) -> None:
    """Refuse a table with a column that is named like a channel and has a channel's values."""
    for column in filter(_CHANNEL.fullmatch, unused):
        values = _sample_column(table, column)
        if not 1 < len(set(values)) <= min(MAX_CHANNEL_COUNT, len(values) // 2):
            continue
        if column not in table.numeric or _is_categorical(values):
            raise DataError(
                f"{table.source} seems to have a row for each cell and channel, with the channel "
                f"in {column!r}. {_describe_reshaping()}"
            )


def _sample_column(table: Table, column: str) -> Sequence[str]:
    """Return the first values, or if they are all equal, values from the whole column."""
    preview = table.preview(column)
    if len(preview) < PREVIEW_ROWS or len(set(preview)) > 1:
        return preview
    rows, cells = table.fetch([column], ())
    return to_texts(cells[column].take(np.arange(0, len(rows), max(len(rows) // PREVIEW_ROWS, 1))))


def _describe_reshaping() -> str:
    return (
        "Each cell needs one row, with a column for each of two reporters. If the table has "
        f"that layout, name them with {option('--reporters')}."
    )


def _is_categorical(preview: Sequence[str]) -> bool:
    """Return whether the values cycle, come in runs or have too few levels for a measurement."""
    values = [x for x in map(typed_label, preview) if isinstance(x, int | float)]
    if len(values) < _FEWEST_JUDGED:
        return False
    counts = Counter(values)
    if len(values) >= MIN_ROWS_FOR_CATEGORIES and 1 < len(counts) <= 3 and 0 not in counts:
        return True
    # The probability that two independent rows have the same value.
    chance = sum((count / len(values)) ** 2 for count in counts.values())
    numbers = np.array(values, float)
    for lag in range(1, min(MAX_CHANNEL_COUNT, len(values) // 3) + 1):
        repeats = numbers[lag:] == numbers[:-lag]
        standard_error = math.sqrt(chance * (1 - chance) / len(repeats))
        if repeats.mean() > max(0.45, chance + 4 * standard_error):
            return True
    return False


def counts_rows(preview: Sequence[str]) -> bool:
    """Whether the values count on, stand still between steps, or use each whole number once."""
    values = [x for x in map(typed_label, preview) if isinstance(x, int | float)]
    if len(values) < _FEWEST_JUDGED:
        return False
    numbers = np.array(values, float)
    steps = np.diff(numbers)
    whole, rising = not (numbers % 1).any(), (steps >= 0).all() and steps.any()
    even = np.mean(np.isclose(steps, usual := np.median(steps), rtol=1e-3)) > 0.6 and usual != 0
    shuffled = len(set(values)) == len(values) > np.ptp(numbers) / 2
    return bool(
        even or (whole and shuffled) or (rising and (usual == 0 or (whole and steps.all())))
    )
