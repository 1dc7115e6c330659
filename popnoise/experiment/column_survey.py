"""How the cells' values depend on the design columns, over all groups of a run.

The tests use ranks within each group, with ties broken at random. Their null distribution is
therefore the same for skewed, long-tailed and count data.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from popnoise.cells.row_order import detect_serial_dependence
from popnoise.cells.sample import Sample
from popnoise.data.dataset import Blank, Group
from popnoise.data.design_columns import (
    ColumnRole,
    EncodedColumn,
    classify_column_name,
    combine_codes,
)
from popnoise.data.values import Integers, to_arrow, typed_label
from popnoise.experiment.anova import LevelEffects, analyse_variance
from popnoise.results import Floats

MAX_SURVEYED_CELL_COUNT = 200_000
MIN_SAMPLE_SIZE = 20
"""The fewest cells of a group that is surveyed."""
MIN_LEVEL_SIZE, MAX_SMALL_LEVEL_COUNT = 20, 10
"""A column with more levels than this, and fewer cells in each, cannot name conditions."""
MIN_TREND_SHARE = 0.4
"""The part of a numeric column's effect that is linear in its rank, if it is a measurement."""
MAX_CONSECUTIVE_LEVEL_COUNT = 12
MIN_TAPERED_LEVEL_COUNT, MAX_TAPER = 4, 0.2
"""The rarest value of a measurement has at most `MAX_TAPER` times the mean count."""
SPREAD_SCORES = slice(1, None, 2)
CELL_CYCLE_PHASE = re.compile(r"(early|late|mid|G[012]|S|M|[-_/ ])+", re.IGNORECASE)
MAX_RUN_COUNT_PER_LEVEL = 3
"""Conditions were measured one after the other, so that their rows form few runs."""


def encode_column(
    groups: Sequence[Group | Blank], name: str, positions: Sequence[Integers] | None = None
) -> EncodedColumn:
    """Return the column `name` for the cells of `groups`, or for those at each one's `positions`.

    Equal texts get equal codes in all tables. Tables without the column give missing values.
    """
    members_by_table = defaultdict(list)
    indices = [group.table_indices for group in groups]
    if positions is not None:
        indices = [rows[chosen] for rows, chosen in zip(indices, positions, strict=True)]
    for index, group in enumerate(groups):
        members_by_table[group.design_columns].append(index)
    chunks: dict[int, list[pa.Array]] = {}
    for table, members in members_by_table.items():
        rows = np.concatenate([indices[index] for index in members], dtype=np.int64)
        texts = pa.chunked_array([pa.nulls(len(rows), pa.string())])
        if table is not None and name in table.values:
            texts = table.values[name].take(to_arrow(rows)).cast(pa.string())
        start = 0
        for index in members:
            chunks[index] = texts.slice(start, len(indices[index])).chunks
            start += len(indices[index])
    return EncodedColumn.from_chunks([chunk for k in sorted(chunks) for chunk in chunks[k]])


class ColumnSurvey:
    """The design columns of a random sample of a run's cells, with the cells' rank scores."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self._rng = np.random.default_rng(0)
        cell_count = sum(len(group.first) for group in groups if group.design_columns)
        fraction = MAX_SURVEYED_CELL_COUNT / max(cell_count, MAX_SURVEYED_CELL_COUNT)
        self.groups: list[Group] = []
        self.source_indices: list[int] = []
        """The index in `groups` of each surveyed group."""
        self._positions: list[Integers] = []
        self._level_counts: dict[str, Integers] = {}
        for index, group in enumerate(groups):
            if group.design_columns is None:
                continue
            positions = np.flatnonzero(np.isfinite(group.signals).all(axis=0))
            sample_size = max(round(fraction * len(positions)), MIN_SAMPLE_SIZE)
            if len(positions) >= sample_size:
                self.groups.append(group)
                self.source_indices.append(index)
                self._positions.append(np.sort(self._rng.choice(positions, sample_size, False)))
        self.group_indices = np.repeat(np.arange(len(self.groups)), list(map(len, self._positions)))
        tables = dict.fromkeys(filter(None, (group.design_columns for group in self.groups)))
        names = dict.fromkeys(name for table in tables for name in table.values)
        self._numeric = {name for table in tables for name in table.numeric}
        self.columns = {name: encode_column(self.groups, name, self._positions) for name in names}

    @cached_property
    def scores(self) -> Floats:
        """A location score and a spread score of the reporters' sum, and of their difference."""
        return np.hstack([self._score_cells(self.get_signals(k)) for k in range(len(self.groups))])

    @cached_property
    def label_columns(self) -> list[str]:
        """The columns with a repeated value that are not measurements."""
        repeating = [name for name, x in self.columns.items() if 1 < len(x.texts) < len(x.codes)]
        return [name for name in repeating if not self._is_measurement(name)]

    def is_sorted_by_cell_state(self) -> bool:
        """Return whether a cell state's values form one run each, with independent rows in it."""
        for name, column in self.columns.items():
            if not 1 < len(column.texts) <= MAX_SMALL_LEVEL_COUNT or name in self.label_columns:
                continue
            levels = combine_codes(self.group_indices, column.codes)
            starts = np.flatnonzero(np.diff(levels)) + 1
            if len(starts) != levels.max() or len(starts) < len(self.groups):
                continue
            signals = np.hstack([self.get_signals(k) for k in range(len(self.groups))])
            runs = np.split(signals, starts, axis=1)
            if not any(detect_serial_dependence(Sample(run[0], run[-1])) for run in runs):
                return True
        return False

    def sample_cells(self, values: Sequence[Integers]) -> Integers:
        """Return the surveyed cells' elements of `values`, which has an array for each group."""
        pairs = zip(values, self._positions, strict=True)
        return np.concatenate([group_values[positions] for group_values, positions in pairs])

    def get_signals(self, index: int) -> Floats:
        """Return the reporters of the surveyed cells of the surveyed group at `index`."""
        return np.array([signal[self._positions[index]] for signal in self.groups[index].signals])

    def analyse_column(self, name: str, clusters: Integers | None = None) -> LevelEffects:
        return analyse_variance(self.scores, self.group_indices, self.columns[name].codes, clusters)

    def count_levels(self, name: str) -> Integers:
        """Return the number of distinct values of a column in each group."""
        if name not in self._level_counts:
            levels = combine_codes(self.group_indices, self.columns[name].codes)
            level_groups = np.zeros(levels.max() + 1, np.int64)
            level_groups[levels] = self.group_indices
            self._level_counts[name] = np.bincount(level_groups)
        return self._level_counts[name]

    def compute_level_size(self, name: str) -> float:
        """Return the mean number of cells that share a group and a value of a column."""
        return float(sum(len(group.first) for group in self.groups) / self.count_levels(name).sum())

    def is_fine_grained(self, name: str) -> bool:
        """Return whether a column has too many values, with too few cells, to name conditions."""
        if self.count_levels(name).max() <= MAX_SMALL_LEVEL_COUNT:
            return False
        return self.compute_level_size(name) < MIN_LEVEL_SIZE or self._has_one_row_per_frame(name)

    def _has_one_row_per_frame(self, name: str) -> bool:
        """Return whether a column's values occur at most once in each frame, as track IDs do."""
        for other in self.label_columns:
            if other == name or classify_column_name(other) is not ColumnRole.CONDITION:
                continue
            frames = combine_codes(self.group_indices, self.columns[other].codes)
            has_full_frames = len(frames) > MAX_SMALL_LEVEL_COUNT * (frames.max() + 1)
            pair_count = combine_codes(frames, self.columns[name].codes).max() + 1
            if has_full_frames and pair_count == len(frames):
                return True
        return False

    @np.errstate(all="ignore")  # values that overflow are refused later
    def _score_cells(self, signals: Floats) -> Floats:
        signals /= np.where(np.ptp(signals, axis=1) > 0, signals.std(axis=1), 1)[:, None]
        if len(signals) == 2:
            signals = np.array([signals[0] + signals[1], signals[0] - signals[1]])
        scores = []
        for values in signals:
            shuffled = self._rng.permutation(len(values))
            ranks = np.empty(len(values))
            ranks[shuffled[np.argsort(values[shuffled])]] = np.linspace(-1, 1, len(values))
            scores += [ranks, ranks**2]
        return np.array(scores)

    def _is_measurement(self, name: str) -> bool:
        """Return whether a column describes each cell's own state, which is extrinsic noise."""
        role, column = classify_column_name(name), self.columns[name]
        if name in self._numeric:
            if role is ColumnRole.MEASUREMENT:
                return True
            return role.may_be_measurement and self._is_numeric_measurement(name)
        if role is ColumnRole.MEASUREMENT:
            run_count = np.count_nonzero(np.diff(column.codes)) + 1
            if run_count > MAX_RUN_COUNT_PER_LEVEL * self.count_levels(name).sum():
                return True
        texts = column.texts[:MAX_SMALL_LEVEL_COUNT].to_pylist()
        phases = [text for text in texts if text and CELL_CYCLE_PHASE.fullmatch(text)]
        # G1 and G2 alone may number groups, and S and M alone may be sizes.
        letters = set("".join(phases).upper())
        return 2 * len(phases) > len(texts) and "G" in letters and bool(letters & {"S", "M"})

    def _is_numeric_measurement(self, name: str) -> bool:
        """Return whether a numeric column is distributed, and acts, as an area in pixels does.

        Doses act monotonically too, but each has about as many cells as the others.
        """
        column = self.columns[name]
        labels = [typed_label(text or "") for text in column.texts.to_pylist()]
        values = np.array([np.nan if isinstance(label, str) else label for label in labels], float)
        counts, finite = np.bincount(column.codes), np.sort(values[np.isfinite(values)])
        has_rare_value = counts.min() <= max(MAX_TAPER * counts.mean(), 1)
        is_tapered = has_rare_value and len(counts) >= MIN_TAPERED_LEVEL_COUNT
        is_consecutive = len(finite) > MAX_CONSECUTIVE_LEVEL_COUNT
        is_consecutive = is_consecutive and bool(np.median(np.diff(finite)) == 1)
        if not is_tapered and not is_consecutive:
            return False
        ranks = np.argsort(np.argsort(values))[column.codes].astype(float)
        group_sizes = np.bincount(self.group_indices)
        ranks -= (np.bincount(self.group_indices, ranks) / group_sizes)[self.group_indices]
        if not ranks.any():
            return False
        effects = self.analyse_column(name)
        by_chance = effects.between_freedom.sum() / effects.within_freedom.sum().clip(1)
        explained = effects.compute_explained_shares()
        excess = explained - by_chance * (1 - explained)
        strongest = int(np.argmax(excess))
        linear = np.corrcoef(ranks, self.scores[strongest])[0, 1] ** 2
        return bool(linear >= MIN_TREND_SHARE * excess[strongest])
