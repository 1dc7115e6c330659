"""F's tables without their negligible entries, in the layouts of the expression and the kernel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from popnoise.posterior.mixture.array_backend import Array
from popnoise.posterior.mixture.reporters import CLASS_COUNT, Tables
from popnoise.results import Floats

NEGLIGIBLE_PROBABILITY = 3e-4
MIN_RETAINED_PROBABILITY = 0.02
REFERENCE_SPREAD = 1.5  # an SD of log Σ² that is larger than most populations have


@dataclass(frozen=True, eq=False)
class Quadrature:
    """Blocks of the two factors. Single precision halves the memory that each gradient reads."""

    tables: Tables
    row_blocks: NDArray[np.float32]
    row_indices: NDArray[np.intp]
    """The row and the level of each of the `row_blocks`."""
    column_blocks: NDArray[np.float32]
    column_indices: NDArray[np.intp]
    """The row and the class of each of the `column_blocks`."""

    def mix_classes(self, class_weights: Array) -> Array:
        """Return the weight of each bin, given that of each level and class on the last axes."""
        by_row = self._row_factors @ self._spread_windows(class_weights)
        by_bin = self._column_factors @ by_row.swapaxes(0, 1)
        row_count, column_count, _ = self._column_factors.shape
        bin_count = row_count * column_count
        leading_shape = [-1] * (class_weights.ndim - 2)
        return by_bin.reshape((bin_count, -1)).T.reshape((*leading_shape, bin_count))

    def sum_levels(self, class_weights: Floats, bin_values: Floats) -> Floats:
        """Return, for each draw and level, the weighted sum of `bin_values` over its cells."""
        by_bin = bin_values.T.reshape(*self._column_factors.shape[:2], -1)
        by_row = self._column_factors.mT @ by_bin
        by_level = self._row_factors.mT @ by_row.swapaxes(0, 1)
        return (by_level * self._spread_windows(class_weights)).sum(axis=0).T

    def _spread_windows(self, class_weights: Array) -> Array:
        """Return shape (all classes, levels, draws). Outside a window the row factors are zero."""
        class_count, _, level_count = self._row_factors.shape
        offsets = np.arange(class_count)[:, None] - self.tables.window_starts
        indices = CLASS_COUNT * np.arange(level_count) + offsets.clip(0, CLASS_COUNT - 1)
        return class_weights.reshape((-1, level_count * CLASS_COUNT)).T[indices]

    @cached_property
    def _row_factors(self) -> Floats:
        """The `row_blocks`, with shape (all classes, rows, levels)."""
        factors = np.zeros((self.tables.columns.shape[1], *self.tables.rows.shape[:2]))
        rows, levels = self.row_indices.T[..., None]
        classes = self.tables.window_starts[levels] + np.arange(CLASS_COUNT)
        factors[classes, rows, levels] = self.row_blocks
        return factors

    @cached_property
    def _column_factors(self) -> Floats:
        """The `column_blocks`, with shape (rows, columns, all classes)."""
        factors = np.zeros(self.tables.columns.shape)
        factors[*self.column_indices.T] = self.column_blocks
        return np.ascontiguousarray(factors.mT)


def prune_tables(tables: Tables, largest_log_variance_ratio: float) -> Quadrature:
    """Keep the blocks that matter unless the variances are far above the typical ones."""
    classes = tables.log_origins[:, None] + tables.step * np.arange(CLASS_COUNT)
    excess = np.maximum(classes - tables.typical_log_variances[:, None], 0)
    spread = max(REFERENCE_SPREAD, largest_log_variance_ratio / 2.2)
    rows_given_class = _normalize_rows(tables.rows)
    importance = rows_given_class * np.exp(-((excess / spread) ** 2) / 2)
    is_kept = importance > NEGLIGIBLE_PROBABILITY
    rows, levels, offsets = np.nonzero(is_kept)
    is_used = np.zeros(tables.columns.shape[:2], bool)
    is_used[rows, tables.window_starts[levels] + offsets] = True
    # Consecutive blocks write to different rows, so that no load waits for a store.
    row_indices = np.argwhere(is_kept.any(axis=-1))
    row_indices = row_indices[np.argsort(row_indices[:, 1] - row_indices[:, 0], kind="stable")]
    column_indices = np.argwhere(is_used.T)[:, ::-1]
    return Quadrature(
        tables,
        _to_single_precision(rows_given_class[*row_indices.T]),
        row_indices,
        _to_single_precision(tables.columns[*column_indices.T]),
        column_indices,
    )


def _normalize_rows(rows: Floats) -> Floats:
    """Truncate F to the grid, so that a broad class does not lose its weight."""
    return rows / np.maximum(rows.sum(axis=0), MIN_RETAINED_PROBABILITY)


def _to_single_precision(probabilities: Floats) -> NDArray[np.float32]:
    """Flush tiny values to zero, since subnormal numbers are slow."""
    return np.where(probabilities > 1e-20, probabilities, 0).astype(np.float32)
