"""Whether a gate on an output truncates the population, or only removes outliers."""

import math
from collections.abc import Sequence

import numpy as np

from popnoise.bias import is_material
from popnoise.results import Floats

OUTLIER_SDS = 4  # a removed cell this far from the kept cells' mean is not of their population
MIN_INLIER_COUNT = (
    2  # one cell can move a small sample's variance, but is no evidence of truncation
)


def is_truncation_material(kept: Floats, removed: Floats, logged: Sequence[bool]) -> bool:
    """Return whether restoring the `removed` cells that are no outliers would change a variance.

    Both tables have a column for each output, on its natural scale.
    """
    kept, removed = _transform_rows(kept, logged), _transform_rows(removed, logged)
    if len(kept) < 2:
        return False
    deviations = np.abs(removed - kept.mean(axis=0))
    inliers = removed[(deviations <= OUTLIER_SDS * kept.std(axis=0)).all(axis=1)]
    if len(inliers) < MIN_INLIER_COUNT:
        return False
    restored = np.vstack([kept, inliers])
    squares = (restored - restored.mean(axis=0)) ** 2
    standard_errors = squares.std(axis=0) / math.sqrt(len(restored))
    return is_material(kept.var(axis=0) - restored.var(axis=0), standard_errors)


def _transform_rows(cells: Floats, logged: Sequence[bool]) -> Floats:
    """Return the rows that are finite on the model's scale, on that scale."""
    with np.errstate(all="ignore"):
        values = np.where(logged, np.log(cells), cells)
    return values[np.isfinite(values).all(axis=1)]
