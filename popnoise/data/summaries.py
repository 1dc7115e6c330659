"""Rows that hold a statistic of other rows instead of a cell, judged by their values.

A run of rows is a summary if real cells would match as well less than once in 10,000 tries.
Labels that stand out say where to look, and what they spell is never read.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from popnoise.data.row_statistics import (
    STATISTICS,
    last_places,
    match_chances,
    rounding_of,
)
from popnoise.data.values import Integers, distinct_texts
from popnoise.results import Floats, Mask

LONGEST_RUN, MOST_JUDGED, FEWEST_CELLS, MOST_RUNS = 16, 8, 3, 400
FEWEST_UNMARKED = 4
"""Among fewer cells than this, values alone match some statistic too easily."""
CHANCE = 1e-4
WEAK = 0.01
"""A match that is likelier than this is no evidence, however many such rows follow each other."""
KINDS = r"\S", r"\d", r"[^-+\d.,:/\s]{2}|^[^-+\d.,\s]"
"""Whether a label shows anything, has a digit, and has words."""
UNMATCHED = 1e3
"""What a row that matches nothing costs a run, unless its label stands out."""


@dataclass(frozen=True)
class Marks:
    """What a table's columns of labels say about its rows."""

    odd: Mask
    """A label is unlike its column's: a word among numbers, or a lone one among repeated ones."""
    alone: Mask
    """That label also differs from those just above and below."""
    codes: list[Integers]

    @classmethod
    def of(cls, columns: Sequence[pa.ChunkedArray], count: int) -> Self:
        import pyarrow.compute as pc

        odd, alone, every = np.zeros(count, bool), np.zeros(count, bool), list[Integers]()
        for column in columns:
            texts, codes = distinct_texts(column)
            shown, digits, letters = (
                _flags(pc.match_substring_regex(texts, pattern))[codes] for pattern in KINDS
            )
            kinds = shown + 2 * digits + 4 * letters
            repeats, changes = np.bincount(codes)[codes], np.diff(codes, prepend=-1, append=-1) != 0
            single = changes[:-1] & changes[1:]
            rare = (2 * repeats < np.median(repeats)) & single & (letters > 0)
            own = (kinds != np.bincount(kinds).argmax()) | (rare & (np.mean(single) < 0.5))
            own |= rare & (repeats == 1)
            odd, alone, every = odd | own, alone | (own & single), [*every, codes]
        return cls(odd, alone, every)


def _flags(marks: pa.Array) -> Integers:
    return np.array([bool(mark) for mark in marks.to_pylist()], int)


def summary_rows(columns: Sequence[Floats], marks: Marks | None) -> tuple[list[int], list[int]]:
    """The positions of summary rows, and of rows that may be either summaries or cells."""
    count = len(columns[0])
    columns = [x for x in columns if len(np.unique(x[:50])) > 1 or np.ptp(x) != 0][:MOST_JUDGED]
    if count <= FEWEST_CELLS or not columns:
        return [], []
    with np.errstate(all="ignore"):
        if marks is None:
            return _foot(columns)
        found, doubtful = set(_marked(columns, marks)), list[int]()
        for search, direction in ((_subtotals, 1), (_foot, 1), (_foot, -1)):
            order = np.delete(np.arange(count), list(found))[::direction]
            rows, unknown = search([x[order] for x in columns])
            found, doubtful = found | set(order[rows].tolist()), doubtful + order[unknown].tolist()
    if found and count - LONGEST_RUN < min(found) > count / 2:  # below a foot, nothing is a cell
        doubtful += [row for row in range(min(found), count) if row not in found]
    return sorted(found), doubtful


def _factors(chances: Floats, tries: float, weak: float, unmatched: float) -> list[float]:
    """Each row's part in the chance of a run. A statistic counts as a match only once."""
    chances, factors = chances.copy(), []
    for row in chances:
        if np.isnan(row).all():
            factors.append(unmatched)
        else:
            chance = float(np.nanmin(row))
            factors.append(chance * tries if chance * tries < WEAK else weak)
            chances[:, np.nanargmin(row)] = np.nan
    return factors


def _marked(columns: Sequence[Floats], marks: Marks) -> Iterator[int]:
    """Rows with odd labels that summarise the block beside them, the whole table or a group."""
    count, plain = len(marks.odd), np.flatnonzero(~marks.odd)
    edges = np.flatnonzero(np.diff(marks.odd, prepend=False, append=False)).tolist()
    bounds = [0, *edges, count]
    for k in range(1, len(edges), 2):
        before, run, after = (np.arange(*bounds[j : j + 2]) for j in (k - 1, k, k + 1))
        at_end = not len(before) or not len(after)
        if len(edges) > 2 * MOST_RUNS and not at_end:
            continue
        # That a table's only odd labels are its last is evidence, from the second row on.
        only = len(edges) == 2 and at_end and marks.alone[run].all()
        tries = WEAK if only else STATISTICS * (count - len(plain))
        trials = [(before, run), (after, run[::-1])]
        if at_end and len(edges) > 2:
            trials.append((plain, run if len(before) else run[::-1]))
        for cells, rows in trials:
            yield from _beside(columns, cells, rows[:LONGEST_RUN], tries, marks.alone, at_end)
        if at_end and len(run) <= MOST_RUNS:
            yield from _of_groups(columns, marks, run)


def _beside(
    columns: Sequence[Floats],
    cells: Integers,
    run: Integers,
    tries: float,
    alone: Mask,
    at_end: bool,
) -> list[int]:
    """The part of a run that summarises some cells. Its first rows may be cells themselves."""
    if len(cells) < FEWEST_CELLS:
        return []
    chosen = [x[np.r_[cells, run]] for x in columns]
    if (chances := match_chances(chosen, len(cells), len(run), len(run), stale=True)) is None:
        return []
    starts = [_factors(chances[k, k:], tries, 0.9, 1) for k in range(len(run))]
    if math.prod(best := min(reversed(starts), key=math.prod)) > CHANCE * min(tries, 1):
        return []
    # A lone label among summaries names some other statistic, unless cells may have begun again.
    rows, factors = run[-len(best) :], np.array(best)
    within = at_end | (np.arange(len(rows)) <= np.flatnonzero(factors < 1)[-1])
    return rows[(factors < WEAK) | (alone[rows] & within)].tolist()


def _of_groups(columns: Sequence[Floats], marks: Marks, run: Integers) -> Iterator[int]:
    """Rows at one end of the table that each summarise the cells with some label."""
    for codes in marks.codes:
        groups = np.flatnonzero(np.bincount(codes[~marks.odd], minlength=1) >= FEWEST_CELLS)
        for group in groups if 1 < len(groups) <= MOST_RUNS else ():
            cells = np.flatnonzero((codes == group) & ~marks.odd)
            chosen = [x[np.r_[cells, run]] for x in columns]
            if (chances := match_chances(chosen, len(cells), len(run), 1)) is not None:
                sure = chances[0] * STATISTICS * len(groups) < CHANCE
                yield from run[sure.any(axis=1)].tolist()


def _foot(columns: Sequence[Floats]) -> tuple[list[int], list[int]]:
    """The likeliest run of summary rows at the end, and its rows that may be cells."""
    count = len(columns[0])
    rows = count - (cells := max(count - LONGEST_RUN, FEWEST_UNMARKED))
    if rows > 0 and (chances := match_chances(columns, cells, rows, rows)) is not None:
        empty = np.all([np.isnan(x[cells:]) for x in columns], axis=0)
        starts = [
            np.where(empty[k:], 1, _factors(chances[k, k:], STATISTICS, 1.5, UNMATCHED)).tolist()
            for k in range(rows)
        ]
        if math.prod(best := min(reversed(starts), key=math.prod)) < CHANCE:
            run = range(count - len(best), count)
            return list(run), [row for row, x in zip(run, best, strict=True) if x == UNMATCHED]
    return [], [count - 1] if count > LONGEST_RUN and all(map(_is_rough_sum, columns)) else []


def _is_rough_sum(column: Floats) -> bool:
    rest, last = column[:-1], column[-1]
    return bool(last > 5 * np.fmax.reduce(rest) and 0.8 < last / np.nansum(rest) < 1.25)


def _subtotals(columns: Sequence[Floats]) -> tuple[list[int], list[int]]:
    """Unmarked runs of summary rows between blocks of cells. Each holds a mean or a sum."""
    count, start, found = len(columns[0]), 0, list[int]()
    places = [last_places(x) for x in columns]
    while start < count - FEWEST_CELLS:
        block = [x[start:] for x in columns]
        for cells in _anchors(block, [unit[start:] for unit in places]):
            if not start and cells + LONGEST_RUN >= count:
                return found, []  # the foot of the whole table
            rows = min(LONGEST_RUN, count - start - cells)
            if (chances := match_chances(block, cells, rows, 1)) is None:
                continue
            totals = np.cumprod(_factors(chances[0], STATISTICS, 1.5, UNMATCHED))
            # The run could have started at any row.
            if totals.min() * count < CHANCE and totals[0] < UNMATCHED:
                found += range(start + cells, start := start + cells + int(totals.argmin()) + 1)
                break
        else:
            break
    return found, []


def _anchors(columns: Sequence[Floats], units: Sequence[Floats]) -> list[int]:
    """The first few numbers of rows whose mean or sum follows within four rows."""
    count = len(columns[0])
    hits = np.zeros((2, 4, count), np.int8)
    for values, unit in zip(columns, units, strict=True):
        sums, counts = np.nancumsum(values), np.cumsum(~np.isnan(values))
        rounding = rounding_of(values, unit)
        slack = 1.2 * unit[:100].min() * np.sqrt(counts)
        # Coarse values would equal a mean all the time.
        rounding[rounding > 0.01 * abs(values)] = np.nan
        for kind, divisor in enumerate((np.ones(count), counts)):
            statistic, moved = sums / divisor, slack / divisor
            for lag in range(1, min(5, count)):
                gap = abs(values[lag:] - statistic[:-lag])
                hits[kind, lag - 1, :-lag] += gap <= rounding[lag:] + moved[:-lag]
    enough = (hits >= max(min(2, len(columns)), len(columns) / 2)).any(axis=(0, 1))
    return (np.flatnonzero(enough[FEWEST_CELLS - 1 :])[:20] + FEWEST_CELLS).tolist()
