"""The arrays that the kernel reads, and the indices of their scalars."""

from typing import Any, NamedTuple

from popnoise.posterior.mixture.design import SCALAR_PREDICTORS

SCALAR_COUNT = len(SCALAR_PREDICTORS)
SHIFT, DECAY, MEAN_OUTLIERS, VARIANCE_OUTLIERS, DARK_ODDS, SHIFT_UNIT, CONCENTRATION = range(
    SCALAR_COUNT
)
"""The offsets of the `SCALAR_PREDICTORS`."""
CLASS_STEP, ANCHOR_INDEX, ALL_CLASS_COUNT, DARK_ROW_COUNT, OCCUPIED_COUNT = range(5)


class KernelData(NamedTuple):
    """Flat arrays. Their first field holds the scalars."""

    constants: Any
    """Indexed by `CLASS_STEP` and the following constants."""
    design_matrix: Any
    design_offset: Any
    level_widths: Any
    tail_distances: Any
    mean_outlier_shape: Any
    variance_outlier_shape: Any
    support: Any
    category_counts: Any
    """Of the dark rows, then of the other categories that hold cells, then of the empty ones."""
    dispersion_weights: Any
    shape_offsets: Any
    entry_fractions: Any
    cluster_loadings: Any
    cluster_terms: Any
    """For each sum of squares: its effect, its count, its value and its sampling variance."""
    prior_rows: Any
    """For each element: whether it is half-normal, its location, its SD and its softplus scale."""
    features: Any
    row_blocks: Any
    column_blocks: Any
    row_block_targets: Any
    """For each block: the offsets of its level's classes in the weights and in the rows' table."""
    column_block_targets: Any
    """For each block: the offset of its row and class in the rows' table, and its first bin."""
    entries: Any
    """A category and a bin for each of the `entry_fractions`."""
